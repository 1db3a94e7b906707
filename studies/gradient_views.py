"""What a gradient shows and saves."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..law.verdict import beta_in_words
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

SCORES = "Score: trained (down), tested (across)"
COUNTS = "Counts: stimulus (down), response (across)"
METRICS = {1: "city-block", 2: "Euclidean"}


def _in_present_form(result: Json) -> Json:
    """Return a result, with the fields that one of format 1 lacks."""
    if "trained" in result:
        return result
    fitted = np.ix_(result["fitted"], result["fitted"])
    return result | {
        "trained": result["stimuli"],
        "design": "square",
        "space": "latent",
        "observed": floats(result["g"])[fitted],
        "floor_source": "given",
        "floor_ci": None,
        "beta_seed_ci": None,
        "asked": {"floor": result["floor"], "period": result["period"]},
    }


def views(result: Json, log: bool) -> Views:
    """Show the curve in the space that predicts best, its rivals, the map and the scores."""
    result = _in_present_form(result)
    spaces = [name for name in ("latent", "physical") if result[name]]
    if result["space"] == "physical":
        spaces.reverse()
    found: Views = {
        "Gradient": [_curve(result, name, log) for name in spaces[:1]],
        "Rivals": [_rivals(result, name, log) for name in spaces[:1]],
        "Map": _map(result) if result["points"] is not None else [],
        "Transfer": _transfer(result),
    }
    found["Rivals"] += [_curve(result, name, log) for name in spaces[1:]]
    if result["returns"] is not None:
        rows = [label("?" if value is None else value) for value in result["trained"]]
        columns = [label(value) for value in result["stimuli"]]
        if result.get("read_as") == "counts":
            grid = Grid(COUNTS, rows, columns, np.nansum(floats(result["returns"]), axis=0))
        else:
            grid = Grid(SCORES, rows, columns, known_mean(result["returns"]))
        found["Gradient"].append(grid)
    found["Figures"] = [table("", list(_figures(result).items()))]
    return {name: panels for name, panels in found.items() if panels}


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
    if result["floor_source"] == "estimated":
        rows["Floor"] = f"{figure(result['floor'], result['floor_ci'], '.4g')}, estimated"
    elif result["floor_source"] == "given":
        rows["Floor"] = f"{result['floor']:.4g}, given or known"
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
    if bound := result["tolerance"]:
        change = bound["change"]
        reach = f"up to a change of {change:g}" if change else "at no tested change"
        of_what = "" if _has_floor(result) else "of the whole score, "
        rows[f"Keeps {bound['share']:.0%}"] = f"{of_what}{reach}{_held(bound['held'])}"
    return rows


def _held(share: float | None) -> str:
    return "" if share is None else f"; held for {share:.0%} of left-out pairs"


def records(result: Json) -> Iterator[Record]:
    """Yield each score, with all that a refit needs; or for a map of distances, each point."""
    result = _in_present_form(result)
    trained = result["trained"]
    tested = result["stimuli"]
    if result["returns"] is None:
        for name, point in zip(tested, result["points"]):
            yield {"stimulus": name} | {f"dimension_{k}": x for k, x in enumerate(point, 1)}
        return
    first = result.get("settings", {}).get("seed", 0)
    failed = {(each["stimulus"], each["seed"]) for each in result.get("failed", [])}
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


def live_views(rows: Sequence[str], pictures: dict[int, Array]) -> Views:
    """Return the matrix of scores, as far as it has come."""
    matrix = np.full((len(rows), len(rows)), np.nan)
    for row, by_seed in pictures.items():
        matrix[row] = known_mean(by_seed)
    return {"Matrix": [Grid(SCORES, rows, rows, matrix)]}
