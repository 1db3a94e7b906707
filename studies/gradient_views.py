"""What a gradient shows and saves."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..law.designs import as_label
from ..law.profiles import usable_scores
from ..law.verdict import beta_in_words
from ..law.width import floor_of
from ..plots import (
    Chart,
    Grid,
    Panel,
    Record,
    Series,
    Views,
    figure,
    floats,
    known_mean,
    label,
    table,
)
from ..support import Array, Json
from .design import in_words

SCORES = "Score: trained (down), tested (across)"
COUNTS = "Counts: stimulus (down), response (across)"
FLOORS = {
    "given": "given or known",
    "estimated": "estimated",
    "chance": "a random policy's return",
    "shared": "shared by the compared runs",
}
METRICS = {1: "city-block", 2: "Euclidean"}


def headline(result: Json) -> list[str]:
    """Open with the finding and the width. For one row of agents, the finding is its robustness."""
    lines = [result["verdict"], *(_width_in_words(each, result) for each in result["widths"])]
    if result["tolerance"] and len(result["trained"]) == 1:
        lines = [_range_in_words(result), *lines[1:], lines[0]]
    if result["metric"]:
        lines.append(_metric_in_words(result))
    if value := result.get("value"):
        lines.append(value["verdict"])
    return [line for line in lines if line]


def _width_in_words(width: Json, result: Json) -> str:
    name = width["parameter"]
    if width["width"] is not None:
        low, high = width["width_ci"]
        below, above = width["by_side"]
        sides = ""
        if below and above and not 0.8 < below / above < 1.25:
            sides = f" It averages {below:.3g} downwards and {above:.3g} upwards."
        return (
            f"The width is {width['width']:.3g} (95% interval {low:.3g} to {high:.3g}): that "
            f"change of {name} takes the score half way to the floor of {floor_of(result):.3g}."
            f"{sides}"
        )
    if width["width_at_least"] is None:
        return ""
    words = f"The width along {name} is at least {width['width_at_least']:.3g}: {width['reason']}"
    if floor_of(result) is not None or result["shape"] == "flat":
        return f"{words}."
    if result.get("chance") is not None and result["readout"] == "return":
        return f"{words}. A random policy scores {result['chance']:.3g}, which --floor can make it."
    return f"{words}, and --floor gives one."


def _range_in_words(result: Json) -> str:
    kept = result["tolerance"]
    name = result.get("stimulus", "the stimulus")
    who = "agent keeps" if len(result["returns"]) == 1 else "agents keep"
    what = f"{kept['share']:.0%} of the trained {result['readout'] or 'score'}"
    if kept["base"]:
        what += f", counted from {kept['counted_from']} ({kept['base']:.3g}),"
    low, high = kept["range"]
    if low == high:
        return f"The {who} {what} at no tested change of {name} from {low:g}."
    whole = ", which is all that was tested" if kept["is_all"] else ""
    return f"The {who} {what} for {name} from {low:g} to {high:g}{whole}."


def _metric_in_words(result: Json) -> str:
    metric = result["metric"]
    first, second = (each["parameter"] for each in result["widths"])
    findings = {
        "city-block": "Changes of the two add up: city-block distance fits better than Euclidean",
        "euclidean": "Changes of the two combine as on a map: Euclidean distance fits better than "
        "city-block",
        None: "The data do not tell city-block distance from Euclidean",
    }
    errors = " and ".join(f"{error:.3f}" for error in metric["held_out"].values())
    return (
        f"{findings[metric['better']]} (held-out errors, city-block first: {errors}). "
        f"A change of 1 in {second} counts as {metric['weight']:.3g} in {first}."
    )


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
    found["Matrix"] = _matrix(result) + (_of("Value", _matrix(value)) if value else [])
    found["Rivals"] = [_rivals(result, name, log) for name in _spaces(result)[:1]] + curves[1:]
    found["Map"] = _map(result) if result["points"] is not None else []
    found["Transfer"] = _transfer(result)
    found["Figures"] = [table("", list(_figures(result).items()))]
    return {name: panels for name, panels in found.items() if panels}


def _of(readout: str, panels: Sequence[Panel]) -> list[Panel]:
    return [
        panel._replace(title=f"{readout}: {panel.title.removeprefix('Score: ').lower()}")
        for panel in panels
    ]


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
        return [
            Grid(
                f"{title}: {first} (down), {second} (across)", down.tolist(), across.tolist(), means
            )
        ]
    along = result["profile"]
    if along is None:
        return []
    name = result.get("stimulus", "stimulus")
    x_label = f"change of {name} from training" if along["as_change"] else name
    series = Series(f"mean over {along['over']}", along["x"], along["score"], band=along["band"])
    return [Chart(title, x_label, [series])]


def _matrix(result: Json) -> list[Panel]:
    if result["returns"] is None:
        return []
    rows = [label("?" if value is None else value) for value in result["trained"]]
    columns = [label(value) for value in result["stimuli"]]
    if result.get("read_as") == "counts":
        return [Grid(COUNTS, rows, columns, np.nansum(floats(result["returns"]), axis=0))]
    return [Grid(SCORES, rows, columns, known_mean(result["returns"]))]


def _has_floor(result: Json) -> bool:
    return result["floor"] is not None or result.get("read_as") == "counts"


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
    if not _has_floor(result):
        title = "Score"
    x_label = "distance round the ring" if fit.get("space") == "ring" else "latent distance"
    if space == "physical":
        x_label = f"change of {result.get('stimulus', 'stimulus')}"
    dots = Series("pairs", d[shown], observed[shown], "dots")
    return Chart(title, x_label, [dots], log and _has_floor(result))


def _curve(result: Json, space: str, log: bool) -> Chart:
    chart = _points(result, space, log)
    fit = result[space]
    if fit["beta_ci"] is not None:
        name = "best curve" if fit["beta"] is None else f"beta {fit['beta']:.2f}"
        chart.series.append(Series(name, fit["grid"], fit["curves"]["free"], band=fit["band"]))
    return chart


def _rivals(result: Json, space: str, log: bool) -> Chart:
    chart = _points(result, space, log)
    fit = result[space]
    if fit["beta_ci"] is not None:
        chart.series.extend(Series(name, fit["grid"], y) for name, y in fit["curves"].items())
    return chart._replace(title="The rival curves")


def _map(result: Json) -> list[Panel]:
    points = floats(result["points"])
    n, dims = points.shape
    titles = {1: "Latent map (height is only the order)", 2: "Latent map"}
    title = titles.get(dims, f"Latent map (2 of {dims} dimensions)")
    height = points[:, 1] if dims > 1 else np.arange(n)
    names = [label(result["stimuli"][i]) for i in result["fitted"]]
    spots = Series("", points[:, 0], height, "text" if n <= 60 else "dots", texts=names)
    panels: list[Panel] = [Chart(title, "dimension 1", [spots])]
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
    return [*panels, Chart(title, "dissimilarity", [Series("", given[i, j], d, "dots")])]


def _transfer(result: Json) -> list[Panel]:
    """Show the mean score in each direction, by how many stimuli lie between."""
    if result["directed"] is None:
        return []
    stimuli = result["stimuli"]
    are_numbers = all(isinstance(value, int | float) for value in stimuli)
    order = np.argsort(stimuli) if are_numbers else np.arange(len(stimuli))
    p = floats(result["directed"])[np.ix_(order, order)]
    steps = np.arange(1, len(order))
    series = [
        Series(way, steps, [float(known_mean(p.diagonal(sign * k))) for k in steps])
        for way, sign in {"to larger": 1, "to smaller": -1}.items()
    ]
    title = "Score above the floor" if _has_floor(result) else "Score"
    panels: list[Panel] = [Chart(f"{title}, by direction", "stimuli apart", series)]
    if "landing_rate" in result:
        names = [label(value) for value in stimuli]
        panels.append(Grid("Landing rate", names, names, known_mean(result["landing_rate"])))
    return panels


def _figures(result: Json) -> dict[str, str]:
    rows = _fit_figures(result) | _transfer_figures(result)
    if result.get("neutrality") is not None:
        most = np.max(result["neutrality"])
        answer = f"no: PSM between the same starts is up to {most:.3g}"
        rows["Neutral"] = answer if most else "yes: PSM between the same starts is 0"
    if result["floor"] is not None:
        source = FLOORS[result["floor_source"]]
        rows["Floor"] = f"{figure(result['floor'], result['floor_ci'], '.4g')}, {source}"
    if (value := result.get("value")) and value["width"] is not None:
        rows["Value's width"] = figure(value["width"], value["width_ci"], ".3g")
    if failed := result.get("failed"):
        agents = [f"{label(x['stimulus'])} (seed {x['seed']}: {x['score']:.3g})" for x in failed]
        rows["Failed agents"] = ", ".join([*agents[:6], "..."] if len(agents) > 6 else agents)
    return rows


def _latent_space(result: Json) -> str:
    if (result["latent"] or {}).get("space") == "ring":
        return "a ring"
    metric = METRICS.get(result["p"], f"Minkowski {result['p']}")
    return f"{result['dims']}-D {metric}"


def _fit_figures(result: Json) -> dict[str, str]:
    rows = {}
    is_physical = result["space"] == "physical"
    if is_physical:
        rows["Space"] = "the stimulus's own" if not result["latent"] else "physical predicts best"
    elif result["dims"] is not None:
        rows["Space"] = _latent_space(result)
    if result["stress"] is not None:
        rows["Map"] = f"{result['dims']}-D, stress {result['stress']:.4f}"
    if result["beta_seed_ci"] is not None:
        low, high = result["beta_seed_ci"]
        rows["Seeds alone"] = f"would put beta within {low:.2f} to {high:.2f}"
    chosen = result["physical" if is_physical else "latent"]
    if result["beta_ci"] is not None and chosen["held_out"]:
        brief = {"exponential": "exp", "gaussian": "gauss", "linear": "line"}
        errors = chosen["held_out"].items()
        rows["Held-out error"] = ", ".join(f"{brief.get(name, name)} {x:.3f}" for name, x in errors)
    if result["triangle"] is not None:
        one, fitted = (result["triangle"][key] or 0 for key in ("shepard", "fitted"))
        rows["Triangle breaks"] = f"{one:.0%} of triples at beta 1, {fitted:.0%} at the fitted beta"
    other = result["latent" if is_physical else "physical"]
    if other and other["beta_ci"]:
        words = beta_in_words(other["beta"], *other["beta_ci"])
        if is_physical:
            rows["Latent fit"] = f"{_latent_space(result)}: {words}"
        else:
            rows["Physical fit"] = words
    return rows


def _transfer_figures(result: Json) -> dict[str, str]:
    rows = {}
    if result["asymmetry"] is not None:
        p = result["asymmetry_p"]
        test = "untested" if p is None else f"p = {p:.2g}"
        if p is not None and p < 0.05:
            side = "larger" if result["asymmetry"] > 0 else "smaller"
            test += f"; {side} values transfer better"
        rows["Asymmetry"] = f"{figure(result['asymmetry'], result['asymmetry_ci'], '+.2f')}, {test}"
    if check := result["prediction"]:
        rows["Prediction"] = f"g to within {check['margin']:.2f}{_held(check['coverage'])}"
    if asked := result.get("predicted"):
        rows["g from {:g} to {:g}".format(*asked["stimuli"])] = figure(asked["g"], asked["g_ci"])
    if (bound := result["tolerance"]) and len(result["trained"]) > 1:
        change = bound["change"]
        reach = f"up to a change of {change:g}" if change else "at no tested change"
        of_what = "" if _has_floor(result) else "of the whole score, "
        rows[f"Keeps {bound['share']:.0%}"] = f"{of_what}{reach}{_held(bound['held'])}"
    return rows


def _held(share: float | None) -> str:
    return "" if share is None else f"; held for {share:.0%} of left-out pairs"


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
            "measure": result.get("measure", "greedy return"),
            **asked,
        }


def live_views(plan: Json, pictures: dict[int, Array]) -> Views:
    """Return the matrix of scores, as far as it has come."""
    if not pictures:
        return {}
    rows = plan["rows"]
    matrix = np.full((len(rows), next(iter(pictures.values())).shape[1]), np.nan)
    for row, by_seed in pictures.items():
        matrix[row] = known_mean(by_seed)
    values = plan["settings"]["values"]
    is_grid = isinstance(plan["settings"].get("vary"), list)
    columns = list(itertools.product(*values)) if is_grid else values
    return {"Matrix": [Grid(SCORES, rows, columns, matrix)]}
