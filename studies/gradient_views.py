"""What a gradient shows and saves."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..plots import (
    Chart,
    Grid,
    Record,
    Series,
    Views,
    Words,
    figure,
    floats,
    known_mean,
    label,
    table,
)
from ..support import Array, Json

SCORES = "Score: trained (down), tested (across)"


def _fitted(title: str, x_label: str, g: Array, fit: Json, log: bool, rivals: bool) -> Chart:
    pairs = np.triu_indices(len(g), 1)
    series = [Series("pairs", floats(fit["distance"])[pairs], g[pairs], "dots")]
    if fit["beta"] is not None:
        curves = fit["curves"]
        series.append(
            Series(
                f"beta {fit['beta']:.2f}",
                fit["grid"],
                curves["free"],
                band=None if rivals else fit["band"],
            )
        )
        series += [
            Series(name, fit["grid"], y) for name, y in curves.items() if rivals and name != "free"
        ]
    return Chart(title, x_label, series, log)


def views(result: Json, log: bool) -> Views:
    labels, kept = [label(value) for value in result["stimuli"]], result["fitted"]
    name, latent = result.get("stimulus", "stimulus"), result["latent"]
    found: Views = {"Gradient": []}
    g = None if result["g"] is None else floats(result["g"])[np.ix_(kept, kept)]
    if latent and g is not None:
        found["Gradient"].append(
            _fitted("Generalization g", "latent distance", g, latent, log, False)
        )
        found["Rivals"] = [
            _fitted("g and the rival curves", "latent distance", g, latent, log, True)
        ]
        if result["physical"]:
            found["Rivals"].append(
                _fitted(
                    "g against physical distance",
                    f"change of {name}",
                    g,
                    result["physical"],
                    log,
                    False,
                )
            )
    if result["points"] is not None:
        points = floats(result["points"])
        x, y = points[:, 0], points[:, 1] if result["dims"] > 1 else np.arange(len(points))
        title = "Latent map" + {1: " (height is only the order)", 2: ""}.get(
            result["dims"], f" (2 of {result['dims']} dimensions)"
        )
        spots = Series(
            "", x, y, "text" if len(x) <= 60 else "dots", texts=[labels[i] for i in kept]
        )
        found["Map"] = [Chart(title, "dimension 1", [spots])]
        given = 1 - g if g is not None else result.get("dissimilarity")
        if given is not None:
            i, j = (index[:: len(x) ** 2 // 20_000 + 1] for index in np.triu_indices(len(x), 1))
            d = np.linalg.norm(points[i] - points[j], result["p"], axis=1)
            diagram = [Series("", floats(given)[i, j], d, "dots")]
            found["Map"].append(
                Chart(
                    f"Shepard diagram: distance (stress {result['stress']:.3f})",
                    "dissimilarity",
                    diagram,
                )
            )
    if g is not None:
        mean = known_mean(result["returns"])
        found["Gradient"].append(
            Grid("Score: trained (down), tested (across)", labels, labels, mean)
        )
        numeric = all(isinstance(value, int | float) for value in result["stimuli"])
        order = np.argsort(result["stimuli"]) if numeric else np.arange(len(labels))
        p, steps = floats(result["directed"])[np.ix_(order, order)], np.arange(1, len(order))
        ways = [
            Series(way, steps, [known_mean(p.diagonal(sign * k)[:, None])[0] for k in steps])
            for way, sign in (("to larger", 1), ("to smaller", -1))
        ]
        found["Transfer"] = [Chart("Score above the floor, by direction", "stimuli apart", ways)]
        if "landing_rate" in result:
            found["Transfer"].append(
                Grid("Landing rate", labels, labels, known_mean(result["landing_rate"]))
            )
    return {view: panels for view, panels in found.items() if panels} | {
        "Figures": [_gradient_figures(result)]
    }


def _gradient_figures(result: Json) -> Words:
    rows = {}
    if result["points"] is not None:
        metric = {1: "city-block", 2: "Euclidean"}.get(result["p"], f"Minkowski {result['p']}")
        rows["Space"] = f"{result['dims']}-D {metric}, stress {result['stress']:.4f}"
    if result["beta"] is not None:
        brief = {"exponential": "exp", "gaussian": "gauss", "linear": "line"}
        errors = result["latent"]["held_out"].items()
        rows["Held-out error"] = ", ".join(f"{brief.get(name, name)} {e:.3f}" for name, e in errors)
        one, fitted = (result["triangle"][key] or 0 for key in ("shepard", "fitted"))
        rows["Triangle breaks"] = f"{one:.0%} of triples at beta 1, {fitted:.0%} at the fitted beta"
    if fit := result["physical"]:
        rows["Physical fit"] = f"{fit['shape']}, beta {figure(fit['beta'], fit['beta_ci'])}"
    if result["asymmetry"] is not None:
        test = "untested"
        if (p := result["asymmetry_p"]) is not None:
            side = "larger" if result["asymmetry"] > 0 else "smaller"
            test = f"p = {p:.2g}" + f"; {side} values transfer better" * (p < 0.05)
        rows["Asymmetry"] = f"{figure(result['asymmetry'], result['asymmetry_ci'], '+.2f')}, {test}"

    def held(share: float | None) -> str:
        return "" if share is None else f"; held for {share:.0%} of left-out pairs"

    if check := result["prediction"]:
        rows["Prediction"] = f"g to within {check['margin']:.2f}" + held(check["coverage"])
    if asked := result.get("predicted"):
        rows["g from {:g} to {:g}".format(*asked["stimuli"])] = figure(asked["g"], asked["g_ci"])
    if bound := result["tolerance"]:
        reach = (
            f"up to a change of {bound['change']:g}" if bound["change"] else "at no tested change"
        )
        rows[f"Keeps {bound['share']:.0%}"] = reach + held(bound["held"])
    if result.get("neutrality") is not None:
        most = np.max(result["neutrality"])
        answer, size = ("no", f"up to {most:.3g}") if most else ("yes", "0")
        rows["Neutral"] = f"{answer}: PSM between the same starts is {size}"
    if "floor" in result:
        rows["Floor"] = f"{result['floor']:.4g}, with {result['clipped']} cells clipped"
    if failed := result.get("failed"):
        agents = [f"{label(f['stimulus'])} (seed {f['seed']}: {f['score']:.3g})" for f in failed]
        rows["Failed agents"] = ", ".join(agents[:6]) + ", ..." * (len(agents) > 6)
    return table("", list(rows.items()))


def records(result: Json) -> Iterator[Record]:
    """Yield each score, or for a map of distances each point."""
    labels = result["stimuli"]
    if result["returns"] is None:
        for name, point in zip(labels, result["points"]):
            yield {"stimulus": name} | {f"dimension_{k}": x for k, x in enumerate(point, 1)}
        return
    first = result.get("settings", {}).get("seed", 0)
    failed = {(f["stimulus"], f["seed"]) for f in result.get("failed", [])}
    for seed, i, j in np.ndindex(len(result["returns"]), len(labels), len(labels)):
        yield {
            "train": labels[i],
            "test": labels[j],
            "seed": first + seed,
            "score": result["returns"][seed][i][j],
            "learned": (labels[i], first + seed) not in failed,
            "g": result["g"][i][j],
        }


def live_views(rows: Sequence[str], pictures: dict[int, Array]) -> Views:
    """Return the matrix of scores, as far as it has come."""
    matrix = np.full((len(rows), len(rows)), np.nan)
    for row, by_seed in pictures.items():
        matrix[row] = known_mean(by_seed)
    return {"Matrix": [Grid(SCORES, rows, rows, matrix)]}
