"""What a gradient's report says: its opening lines, its further figures, and its details."""

import numpy as np

from ..law.verdict import beta_in_words
from ..law.width import floor_of
from ..plots import figure, label
from ..support import Json

FLOORS = {
    "given": "given or known",
    "estimated": "estimated",
    "chance": "a random policy's return",
    "shared": "shared by the compared runs",
}
METRICS = {1: "city-block", 2: "Euclidean"}
MOST_FAILED = 6


def headline(result: Json) -> list[str]:
    """Open with the finding and the width. For one row of agents, the finding is its robustness."""
    lines = [result["verdict"], *(_width_in_words(each, result) for each in result["widths"])]
    if result["tolerance"] and len(result["trained"]) == 1:
        lines = [_range_in_words(result), *lines[1:], lines[0]]
    if result["metric"]:
        lines.append(_metric_in_words(result))
    if (value := result.get("value")) and value["beta_ci"]:
        sure = beta_in_words(value["beta"], *value["beta_ci"])
        lines.append(f"For the value that the agents expect, {sure}.")
    return [line for line in (result.get("warning"), *lines) if line]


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
    what = f"{100 * kept['share']:g}% of the trained {result['readout'] or 'score'}"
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


def finding(result: Json) -> str:
    """Return the result in a few words, for a list of runs."""
    if "warning" in result:
        return str(result["warning"])
    parts = []
    if result["width"] is not None:
        parts.append(f"width {figure(result['width'], result['width_ci'], '.3g')}")
    elif result["width_at_least"] is not None:
        parts.append(f"width at least {result['width_at_least']:.3g}")
    shape = result["shape"] if result["shape"] != "undetermined" else "shape undetermined"
    parts.append(shape if result["beta"] is None else f"{shape}, beta {result['beta']:.2f}")
    if failed := result.get("failed"):
        parts.append(f"{len(failed)} agents failed")
    return "; ".join(parts)


def figures(result: Json) -> dict[str, str]:
    """Return what else a newcomer should know, each in a sentence."""
    rows = {}
    if (kept := result["tolerance"]) and len(result["trained"]) > 1:
        reach = f"up to a change of {kept['change']:g}" if kept["change"] else "at no tested change"
        whole = "their score" if floor_of(result) is not None else "their whole score"
        rows[f"Keeps {100 * kept['share']:g}%"] = f"agents keep that share of {whole} {reach}"
    if result["asymmetry_p"] is not None:
        side = "larger values" if result["asymmetry"] > 0 else "smaller values"
        if any(isinstance(stimulus, str) for stimulus in result["stimuli"]):
            side = "later rows" if result["asymmetry"] > 0 else "earlier rows"
        finding = "skill carries about as well both ways"
        if result["asymmetry_p"] < 0.05:
            finding = f"skill carries better from {side} than to them"
        digits = "+.2f" if abs(result["asymmetry"]) >= 0.005 else "+.1g"
        size = figure(result["asymmetry"], result["asymmetry_ci"], digits)
        rows["Asymmetry"] = f"{finding}: {size}, p = {result['asymmetry_p']:.2g}"
    if asked := result.get("predicted"):
        pair = "from {:g} to {:g}".format(*asked["stimuli"])
        rows["Predicted"] = f"g {pair} should be {figure(asked['g'], asked['g_ci'])}"
    if failed := result.get("failed"):
        agents = [f"{label(x['stimulus'])} (seed {x['seed']}: {x['score']:.3g})" for x in failed]
        more = f", and {len(agents) - MOST_FAILED} more" if len(agents) > MOST_FAILED else ""
        rows["Failed agents"] = f"those trained on {', '.join(agents[:MOST_FAILED])}{more}"
    return rows


def details(result: Json) -> dict[str, str]:
    """Return the figures of the fit, each with what it means."""
    rows = _of_the_space(result) | _of_the_curve(result)
    if result["floor"] is not None:
        floor = figure(result["floor"], result["floor_ci"], ".4g")
        rows["Floor"] = f"{floor} means that nothing carried over; {FLOORS[result['floor_source']]}"
    if (value := result.get("value")) and value["width"] is not None:
        width = figure(value["width"], value["width_ci"], ".3g")
        rows["Value's width"] = f"{width}, half way to a floor of {value['floor']:.2g}"
    if result["asymmetry"] is not None and result["asymmetry_p"] is None:
        rows["Asymmetry"] = (
            f"{result['asymmetry']:+.2f}, untested; above 0, larger values carry better"
        )
    if check := result["prediction"]:
        margin = f"g for a new stimulus is known to within {check['margin']:.2f}"
        rows["Prediction"] = f"{margin}, which held for {check['coverage']:.0%} of left-out pairs"
    if (kept := result["tolerance"]) and kept["held"] is not None:
        rows["Share kept"] = f"that promise held for {kept['held']:.0%} of left-out pairs"
    if result.get("neutrality") is not None:
        rows["Neutral"] = "yes: the best behaviour is the same under every stimulus"
        if most := np.max(result["neutrality"]):
            rows["Neutral"] = f"no: the best behaviour changes, by a PSM of up to {most:.3g}"
    return rows


def _latent_space(result: Json) -> str:
    if (result["latent"] or {}).get("space") == "ring":
        return "a ring"
    if result["dims"] == 1:
        return "a line"
    metric = METRICS.get(result["p"], f"Minkowski {result['p']}")
    return f"{result['dims']}-D {metric}"


def _of_the_space(result: Json) -> dict[str, str]:
    rows = {}
    is_physical = result["space"] == "physical"
    if is_physical:
        why = ", which predicts better than a latent one" if result["latent"] else ""
        rows["Space"] = f"distance is the stimulus's own{why}"
    elif result["dims"] is not None:
        rows["Space"] = f"the stimuli are best laid out as {_latent_space(result)}"
    if result["stress"] is not None:
        rows["Map"] = f"{result['dims']}-D, with a stress of {result['stress']:.4f}; 0 is perfect"
    other = result["latent" if is_physical else "physical"]
    if other and other["beta_ci"]:
        words = beta_in_words(other["beta"], *other["beta_ci"])
        if is_physical:
            rows["Latent fit"] = f"laid out as {_latent_space(result)}, {words}"
        else:
            rows["Physical fit"] = f"against the stimulus's own distance, {words}"
    return rows


def _of_the_curve(result: Json) -> dict[str, str]:
    rows = {}
    if result["beta_seed_ci"] is not None:
        low, high = result["beta_seed_ci"]
        rows["Seeds alone"] = f"would put beta within {low:.2f} to {high:.2f}; the rest is misfit"
    chosen = result["physical" if result["space"] == "physical" else "latent"]
    if result["beta_ci"] is not None and chosen["held_out"]:
        errors = ", ".join(f"{name} {error:.3f}" for name, error in chosen["held_out"].items())
        rows["Held-out error"] = f"the lowest curve predicts best: {errors}"
    if result["triangle"] is not None:
        one, fitted = (result["triangle"][key] or 0 for key in ("shepard", "fitted"))
        rows["Triangle breaks"] = (
            f"distances that no map can have: {one:.0%} of triples at beta 1, and {fitted:.0%} at "
            "the fitted beta"
        )
    return rows
