"""Is one gradient wider than another? Both are read on the stimulus's own axis, from one floor."""

from collections.abc import Sequence

import numpy as np

from ..support import Json
from .designs import as_label, as_points
from .equations import known_mean
from .intervals import Estimate
from .profiles import Versions, sides_of
from .width import above_the_floor, crossings, lower_bound, mean_width, parameters_of

FIGURES = "width_difference", "width_difference_ci", "mean_difference", "mean_difference_ci"


def shared_floor(results: Sequence[Json]) -> float | None:
    """Return the lowest floor that is given or known, or else the mean of those estimated."""
    known = [each["floor"] for each in results if each["floor_source"] == "given"]
    estimated = [each["floor"] for each in results if each["floor"] is not None]
    if known:
        return float(min(known))
    return float(np.mean(estimated)) if estimated else None


def obstacle(first: Json, later: Json) -> str | None:
    """Return the reason for which two results cannot be compared, if there is one."""
    for each in first, later:
        if each["kind"] != "gradient" or each["returns"] is None:
            return f"{each.get('study', 'a map')} is no gradient of scores"
    for key, verb in {"readout": "reads", "task": "is in"}.items():
        if first.get(key) and later.get(key) and first[key] != later[key]:
            return f"one {verb} {first[key]}, and the other {later[key]}"
    limits = [each.get("settings", {}).get("episode_limit") for each in (first, later)]
    if limits[0] != limits[1]:
        return "their episodes have different limits"
    one, other = sorted((each.get("stimulus", "stimulus") for each in (first, later)), key=len)
    if "stimulus" not in (one, other) and one not in (other, other.split()[-1]):
        return f"one varies {one}, and the other {other}"
    if any(stimulus in later["stimuli"] for stimulus in first["stimuli"]):
        return None
    points = [as_points(each["stimuli"]) for each in (first, later)]
    if points[0] is None or points[1] is None or points[0].shape[1] != points[1].shape[1]:
        return "they were tested on different stimuli"
    if points[0].max() < points[1].min() or points[1].max() < points[0].min():
        return "they were tested on ranges that do not meet"
    return None


def compare(first: Json, later: Json, floor: float | None) -> Json:
    """Return the differences of width and of mean score, as later minus first."""
    found: Json = dict.fromkeys(FIGURES) | {"reason": obstacle(first, later), "notes": []}
    if found["reason"]:
        return found
    results = first, later
    pair = like_for_like(results)
    narrowed = [x for x, each in zip(pair, results) if len(x.trained) != len(each["trained"])]
    if narrowed:
        rows = ", ".join(map(str, narrowed[0].trained))
        found["notes"].append(f"Only the agents trained on {rows} are compared.")
    simulators = [each.get("simulator") for each in results]
    if all(simulators) and simulators[0] != simulators[1]:
        found["notes"].append("Their tasks differ: {} and {}.".format(*simulators))
    if floor is not None and any(each["floor"] != floor for each in results):
        found["notes"].append(f"Both are read from one floor, {floor:.3g}.")
    found["floor"] = floor
    found["over"] = pair[1].unit if pair[0].unit == pair[1].unit else None
    found["paired"] = len(set(pair[0].parts) & set(pair[1].parts)) > 1
    found["failed"] = [len(each.get("failed", [])) for each in results]
    found["agents"] = [len(each["returns"]) * len(each["trained"]) for each in results]
    found |= _mean_difference(pair)
    points = as_points(first["stimuli"])
    names = [] if points is None else parameters_of(first, points.shape[1])
    found["widths"] = [
        _width_difference(axis, results, pair, floor) | {"parameter": name}
        for axis, name in enumerate(names)
    ]
    if len(names) == 1:
        found |= {name: found["widths"][0][name] for name in FIGURES[:2]}
    return found


def like_for_like(results: Sequence[Json]) -> list[Versions]:
    """Return each result's versions, on the trained stimuli that all share if there are any."""
    found = [Versions.of(each) for each in results]
    trained_on = [
        [as_label(x) for x in result.get("mixture") or versions.trained]
        for result, versions in zip(results, found)
    ]
    shared = [x for x in trained_on[0] if all(x in others for others in trained_on)]
    return [
        versions.only(shared) if shared and "mixture" not in result else versions
        for result, versions in zip(results, found)
    ]


def _mean_difference(pair: Sequence[Versions]) -> Json:
    shared = [stimulus for stimulus in pair[0].tested if stimulus in pair[1].tested]
    tables = [each.scores[..., [each.tested.index(x) for x in shared]] for each in pair]
    if pair[0].trained == pair[1].trained:  # a row that one run failed to learn counts in neither
        in_both = ~np.isnan(tables[0][0] + tables[1][0])
        tables = [np.where(in_both, table, np.nan) for table in tables]
    means = []
    for table, versions in zip(tables, pair):
        if versions.unit == "seeds":  # a row's only seed is still that row's mean
            table = np.where(np.isnan(table), table[0], table)
        means.append(Estimate.of(known_mean(table, axis=(1, 2)), versions.parts))
    difference, interval = means[1].minus(means[0])
    if np.isnan(difference):
        return {}
    return {"mean_difference": difference, "mean_difference_ci": interval}


def _width_difference(
    axis: int, results: Sequence[Json], pair: Sequence[Versions], floor: float | None
) -> Json:
    found: Json = dict.fromkeys([*FIGURES[:2], "width", "width_at_least"])
    period = results[0]["period"] or results[1]["period"]
    pair = [above_the_floor(versions, floor) for versions in pair]
    sides = [
        sides_of(versions, axis, period, result.get("mixture") or ())
        for versions, result in zip(pair, results)
    ]
    if any(np.isnan(versions.scores[0]).all() for versions in pair):
        return found | {"reason": "in one of them no agent learned"}
    if not all(sides):
        return found | {"reason": "one has no scores beside its trained value"}
    if floor is not None and not all((versions.own[0] > floor).any() for versions in pair):
        return found | {"reason": f"the floor of {floor:g} is above a trained score"}
    crossed = [{} if floor is None else crossings(each, floor) for each in sides]
    in_both = sorted(crossed[0].keys() & crossed[1].keys())
    if not in_both:
        bounds = [lower_bound(versions, each, floor) for versions, each in zip(pair, sides)]
        found["width"] = [bound if known else None for bound, known in zip(bounds, crossed)]
        return found | {"width_at_least": bounds}
    first, later = (
        mean_width([each[sign] for sign in in_both], versions)
        for each, versions in zip(crossed, pair)
    )
    difference, interval = later.minus(first)
    if crossed[0].keys() != crossed[1].keys():  # a mean of two sides is unlike the width of one
        found["side"] = "larger" if in_both == [1] else "smaller"
    found["width"] = [first.value, later.value]
    return found | {"width_difference": difference, "width_difference_ci": interval}
