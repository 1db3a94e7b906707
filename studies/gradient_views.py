"""What a gradient shows and saves."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from .. import envs
from ..law.designs import as_label
from ..law.profiles import usable_scores
from ..law.width import floor_of
from ..plots import (
    Chart,
    Grid,
    Panel,
    Record,
    Ruler,
    Series,
    Views,
    floats,
    known_mean,
    label,
    table,
)
from ..plots.panels import Colour, Swatches
from ..simulators import ROOM
from ..support import Array, Json
from . import gradient_words
from .design import in_words

COLOURED_TASKS = ROOM, "MiniWorld-Hallway-v0"
MOST_NAMED = 60  # points in a map


def swatches_of(result: Json) -> Swatches | None:
    """Return the colour of each stimulus, if they are colours."""
    if result.get("task") not in COLOURED_TASKS:
        return None
    colours: dict[str, Swatches] = {"hue": envs.colour, "saturation": _green}
    return colours.get(result["stimulus"])


def _green(saturation: float) -> Colour:
    return envs.colour(120, min(max(saturation, 0), 100))


def _colours(result: Json, stimuli: Sequence[float | None]) -> list[Colour]:
    swatches = swatches_of(result)
    known = [value for value in stimuli if value is not None]
    return list(map(swatches, known)) if swatches else []


def views(result: Json, log: bool) -> Views:
    """Show the scores along the stimulus, the curve that predicts best, its rivals and the map."""
    curves = _curves(result, log)
    along = _along_the_stimulus(result)
    found: Views = {"Gradient": curves[:1], "Width": along}
    if value := result.get("value"):
        found["Gradient"] = [*_of("Return", curves[:1]), *_of("Value", _curves(value, log)[:1])]
        found["Width"] = along + _along_the_stimulus(value)
    if along and (result["design"] != "square" or not curves or len(result["widths"]) == 2):
        found = {"Gradient": found["Width"], "Curve": found["Gradient"]}
    found["Matrix"] = matrix(result) + (matrix(value) if value else [])
    found["Rivals"] = [_rivals(result, name, log) for name in _spaces(result)[:1]] + curves[1:]
    found["Map"] = _map(result) if result["points"] is not None else []
    found["Transfer"] = _transfer(result)
    for name, rows in ("Figures", gradient_words.figures), ("Details", gradient_words.details):
        found[name] = [table("", list(rows(result).items()))] if rows(result) else []
    return {name: panels for name, panels in found.items() if panels}


def _of(readout: str, panels: Sequence[Panel]) -> list[Panel]:
    return [panel._replace(title=f"{readout}: {panel.title.lower()}") for panel in panels]


def _spaces(result: Json) -> list[str]:
    """List the spaces that were fitted, the better first."""
    spaces = [name for name in ("latent", "physical") if result[name]]
    return spaces[::-1] if result["space"] == "physical" else spaces


def _curves(result: Json, log: bool) -> list[Panel]:
    return [_curve(result, space, log) for space in _spaces(result)]


def _along_the_stimulus(result: Json) -> list[Panel]:
    """Return the mean score against the stimulus, or over a grid of two parameters."""
    title = result["measure"].capitalize()
    if len(result["widths"]) == 2:
        points = floats(result["stimuli"])
        (down, row), (across, column) = (np.unique(x, return_inverse=True) for x in points.T)
        means = np.full((len(down), len(across)), np.nan)
        means[row, column] = known_mean(known_mean(usable_scores(result)))
        first, second = (each["parameter"] for each in result["widths"])
        title += " of all agents" if len(result["trained"]) > 1 else ""
        return [Grid(title, down.tolist(), across.tolist(), means, first, second)]
    along = result["profile"]
    if along is None:
        return []
    name = result.get("stimulus", "stimulus")
    x_label = f"change of {name} from training" if along["as_change"] else name
    series = Series(f"mean of {along['over']}", along["x"], along["score"], band=along["band"])
    swatches = None if along["as_change"] else swatches_of(result)
    return [Chart(title, x_label, [series], swatches=swatches)]


def matrix(result: Json) -> list[Panel]:
    """Return the mean scores, or the counts."""
    if result["returns"] is None:
        return []
    rows = ["?" if value is None else value for value in result["trained"]]
    if "mixture" in result:
        rows = ["+".join(map(label, result["mixture"]))]
    if result.get("read_as") == "counts":
        counts = np.nansum(floats(result["returns"]), axis=0)
        return [Grid("Counts", rows, result["stimuli"], counts, "stimulus", "response")]
    title = (result["readout"] or "score").capitalize()
    grid = Grid(title, rows, result["stimuli"], known_mean(result["returns"]), "trained", "tested")
    grid = grid._replace(quantity=result.get("stimulus", "stimulus"))
    row_colours = [] if "mixture" in result else _colours(result, result["trained"])
    return [
        grid._replace(row_colours=row_colours, column_colours=_colours(result, result["stimuli"]))
    ]


def _points(result: Json, space: str, log: bool) -> Chart:
    """Return a chart of what was fitted, against the distances of one space."""
    fit = result[space]
    observed = floats(result["observed"])
    d = floats(fit["distance"])
    shown = d <= fit["grid"][-1] * (1 + 1e-9)
    title = "Share of the trained score"
    if result["design"] == "square":
        shown &= ~np.tri(len(d), dtype=bool)
        title = "Generalization g"
    if floor_of(result) is None:
        title = "Score"
    x_label = "distance round the ring" if fit.get("space") == "ring" else "latent distance"
    if space == "physical":
        x_label = f"change of {result.get('stimulus', 'stimulus')}"
    name = "pairs of stimuli" if result["design"] == "square" else "tests"
    dots = Series(name, d[shown], observed[shown], "dots", group="data")
    return Chart(title, x_label, [dots], log and floor_of(result) is not None)


def _curve(result: Json, space: str, log: bool) -> Chart:
    chart = _points(result, space, log)
    fit = result[space]
    if fit["beta_ci"] is not None:
        name = "best curve" if fit["beta"] is None else f"beta {fit['beta']:.2f}"
        curve = Series(name, fit["grid"], fit["curves"]["free"], band=fit["band"], group="data")
        chart.series.append(curve)
    return chart


def _rivals(result: Json, space: str, log: bool) -> Chart:
    chart = _points(result, space, log)
    fit = result[space]
    if fit["beta_ci"] is not None:
        for name, y in fit["curves"].items():
            group = "data" if name == "free" else name
            chart.series.append(Series(name.replace("free", "best"), fit["grid"], y, group=group))
    return chart._replace(title="The rival curves", y_label=chart.title)


def _map(result: Json) -> list[Panel]:
    points = floats(result["points"])
    n, dims = points.shape
    stimuli = [result["stimuli"][i] for i in result["fitted"]]
    names = list(map(label, stimuli))
    colours = _colours(result, stimuli)
    panels: list[Panel] = [Ruler("Latent map", "latent position", points[:, 0], names, colours)]
    if dims > 1:
        spots = Series("", points[:, 0], points[:, 1], "dots")
        if n <= MOST_NAMED:
            spots = spots._replace(style="text", texts=names, colours=colours)
        title = "Latent map" if dims == 2 else f"Latent map (2 of {dims} dimensions)"
        panels = [Chart(title, "dimension 1", [spots], y_label="dimension 2")]
    if result["observed"] is not None:
        observed = floats(result["observed"])
        given = np.nanmax(observed) - observed
    elif result.get("dissimilarity") is not None:
        given = floats(result["dissimilarity"])
    else:
        return panels
    i, j = np.triu_indices(n, 1)
    d = np.linalg.norm(points[i] - points[j], result["p"], axis=1)
    title = f"Shepard diagram: distance (stress {result['stress']:.3f})"
    pairs = Series("", given[i, j], d, "dots")
    return [*panels, Chart(title, "dissimilarity", [pairs], y_label="distance on the map")]


def _transfer(result: Json) -> list[Panel]:
    """Show the mean score in each direction, by how many stimuli lie between."""
    if result["directed"] is None:
        return []
    stimuli = result["stimuli"]
    are_numbers = all(isinstance(value, int | float) for value in stimuli)
    order = np.argsort(stimuli) if are_numbers else np.arange(len(stimuli))
    p = floats(result["directed"])[np.ix_(order, order)]
    steps = np.arange(1, len(order))
    ways = ("to larger", "to smaller") if are_numbers else ("to later", "to earlier")
    series = [
        Series(way, steps, [float(known_mean(p.diagonal(sign * k))) for k in steps])
        for way, sign in zip(ways, (1, -1))
    ]
    title = "Score" if floor_of(result) is None else "Score above the floor"
    panels: list[Panel] = [Chart(f"{title}, by direction", "stimuli apart", series)]
    if "landing_rate" in result:
        names = [label(value) for value in stimuli]
        panels.append(
            Grid(
                "Landing rate",
                names,
                names,
                known_mean(result["landing_rate"]),
                "trained",
                "tested",
            )
        )
    return panels


def _as_cell(stimulus: object) -> object:
    return f"({in_words(as_label(stimulus))})" if isinstance(stimulus, list) else stimulus


def records(result: Json) -> Iterator[Record]:
    """Yield each score, with all that a refit needs; or for a map of distances, each point."""
    trained = [_as_cell(each) for each in result["trained"]]
    tested = [_as_cell(each) for each in result["stimuli"]]
    if result["returns"] is None:
        for name, point in zip(tested, result["points"]):
            yield {"stimulus": name} | {f"dimension_{k}": x for k, x in enumerate(point, 1)}
        return
    first = result.get("settings", {}).get("seed", 0)
    failed = {(_as_cell(each["stimulus"]), each["seed"]) for each in result.get("failed", [])}
    column = {"counts": "count", "similarity": "similarity"}.get(result.get("read_as", ""), "score")
    asked = {name: result["asked"].get(name) for name in ("floor", "period", "dims", "p")}
    for seed, i, j in np.ndindex(len(result["returns"]), len(trained), len(tested)):
        origin = {} if trained[i] is None else {"train": trained[i]}
        yield origin | {
            "test": tested[j],
            "seed": first + seed,
            column: result["returns"][seed][i][j],
            "learned": (trained[i], first + seed) not in failed,
            "g": result["g"] and result["g"][i][j],
            "measure": result["measure"],
            "mixture": " + ".join(map(label, result.get("mixture", ()))),
            **asked,
        }


def live_views(plan: Json, pictures: dict[int, Array]) -> Views:
    """Return the matrix of scores, as far as it has come."""
    if not pictures:
        return {}
    rows = plan["rows"]
    scores = np.full((len(rows), next(iter(pictures.values())).shape[1]), np.nan)
    for row, by_seed in pictures.items():
        scores[row] = known_mean(by_seed)
    values = plan["settings"]["values"]
    is_grid = isinstance(plan["settings"].get("vary"), list)
    columns = list(itertools.product(*values)) if is_grid else values
    return {"Matrix": [Grid("Score", rows, columns, scores, "trained", "tested")]}
