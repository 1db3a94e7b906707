"""How far the stimulus may change: the width of a gradient, and the range that keeps a share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..support import Array, InputError, Json
from .designs import as_points
from .equations import physical_distance
from .forecasts import tolerance
from .intervals import Estimate
from .profiles import SIGNS, Side, Versions, profile, sides_of, smooth

STEPS = 32  # between two tested changes, at which the joined curve is read


def half_way(change: Array, share: Array) -> Array:
    """Return the change at which each share[version] first falls to a half, or inf.

    >>> d = np.arange(6.0)
    >>> half_way(d, np.array([np.exp(-d / 2), 1 - d / 20])).round(2).tolist()  # 2 log 2 = 1.39
    [1.39, inf]
    """
    fine = np.interp(np.arange(STEPS * (len(change) - 1) + 1) / STEPS, range(len(change)), change)
    found = np.full(len(share), np.inf)
    for version, curve in enumerate(smooth(change, share, fine)):
        if (curve <= 0.5).any():
            after = (curve <= 0.5).argmax()
            ends = [after, max(after - 1, 0)]
            found[version] = np.interp(0.5, curve[ends], fine[ends])
    return found


class Crossing(NamedTuple):
    """Where one side falls half way."""

    by_version: Array
    doubt: float  # how far off it may be, since it lies between two tested changes


def crossings(sides: dict[int, Side], floor: float) -> dict[int, Crossing]:
    """Return the crossing of each side that has one."""
    found = {}
    for sign, side in sides.items():
        share = side.share(floor)
        at = half_way(side.change, share)
        if at[0] == np.inf or (side.own[0] <= floor).any():
            continue
        after = max(int((share[0] <= 0.5).argmax()), 1)
        gap = side.change[after] - side.change[after - 1]
        fall = min(abs(share[0, after - 1] - share[0, after]), 1)
        # A whole fall between two neighbours could lie anywhere there. A gentle one is well placed.
        doubt = gap * fall**2 / 2 if len(at) > 1 else gap / 2
        found[sign] = Crossing(np.minimum(at, side.change[-1]), doubt)
    return found


def mean_width(found: Iterable[Crossing], versions: Versions) -> Estimate:
    """Average the sides that cross."""
    by_version, doubts = zip(*found)
    return Estimate.of(np.mean(by_version, axis=0), versions.parts, float(np.mean(doubts)))


def lower_bound(versions: Versions, sides: dict[int, Side], floor: float | None) -> float:
    """Return the least that a width can be. An unknown floor is no higher than the lowest score."""
    lowest = float(np.nanmin(versions.scores[0]))
    if found := crossings(sides, lowest if floor is None else floor):
        return mean_width(found.values(), versions).value
    return max(float(side.change[-1]) for side in sides.values())


def above_the_floor(versions: Versions, floor: float | None) -> Versions:
    """Leave out the rows that have no height to lose."""
    if floor is None or not (versions.own[0] > floor).any():
        return versions
    return versions.only([x for x, own in zip(versions.trained, versions.own[0]) if own > floor])


def _width_along(axis: int, result: Json, versions: Versions) -> tuple[Json, str]:
    """Return the fields of one parameter's width, and the reason if it is unknown."""
    fields: Json = {"width": None, "width_ci": None, "width_at_least": None}
    floor = floor_of(result)
    sides = sides_of(versions, axis, result["period"], result.get("mixture") or ())
    if np.isnan(versions.scores[0]).all():
        return fields, "no agent is left"
    if not sides:
        return fields, "no agent has a score both on its trained value and beside it"
    if floor is not None and not (versions.own[0] > floor).any():
        return fields, "the score on the trained value is not above the floor"
    if floor is None and result["shape"] == "flat":
        floor = -1e300
    found = {} if floor is None else crossings(sides, floor)
    if floor is None or not found:
        fields["width_at_least"] = lower_bound(versions, sides, floor)
        is_open = floor is None
        return fields, "the floor is unknown" if is_open else "the score never falls half way"
    width = mean_width(found.values(), versions)
    for other in result["floor_ci"] if result["floor_ci"] is not None else ():
        moved = lower_bound(versions, {sign: sides[sign] for sign in found}, other) - width.value
        width = width._replace(doubt=float(np.hypot(width.doubt, moved / np.sqrt(2))))
    low, high = width.interval() or (0, np.inf)
    fields["by_side"] = [found[sign].by_version[0] if sign in found else None for sign in SIGNS]
    return fields | {"width": width.value, "width_ci": [max(low, 0), high]}, ""


def _has_hole(result: Json, versions: Versions) -> bool:
    """Say whether agents lose half their score somewhere between the stimuli of their mixture."""
    points = as_points([*result.get("mixture", ()), *result["stimuli"]])
    if "mixture" not in result or points is None or points.shape[1] > 1:
        return False
    members, tested = np.split(points[:, 0], [len(result["mixture"])])
    centre = np.array(result["trained"], float)
    reach = physical_distance(centre, result["period"], members).max()
    is_between = physical_distance(centre, result["period"], tested)[0] < reach
    scores = versions.scores[0, 0]
    floor = result["floor"] if result["floor"] is not None else result.get("chance")
    if floor is None or result["readout"] == "value":
        return False
    return bool((scores[is_between] < (floor + versions.own[0, 0]) / 2).any())


def floor_of(result: Json) -> float | None:
    """Return a result's floor, which for counts is 0."""
    return 0.0 if result.get("bias") is not None else result["floor"]


def add_width(result: Json) -> None:
    """Add the width, the profile that it is read from, and for few rows the range that is kept."""
    points = as_points(result["stimuli"]) if result.get("has_values", True) else None
    if points is None:
        result["notes"].append("A width needs stimuli that are numbers.")
        return
    everything = Versions.of(result)
    versions = above_the_floor(everything, floor_of(result))
    result["profile"] = profile(versions, result["period"], as_change=len(versions.trained) > 1)
    if "own" not in result and any(
        row not in versions.tested and not np.isnan(own)
        for row, own in zip(versions.trained, versions.own[0])
    ):
        result["notes"].append("A trained value was not tested, so its neighbours give its score.")
    if _has_hole(result, everything):
        result["warning"] = (
            "The score collapses between the trained values. The width ignores that."
        )
    if "mixture" in result:
        result["notes"].append(
            "The row is labelled by its mixture's mean, from which the width runs. The curve is "
            "fitted against the distance from the nearest trained value."
        )
    widths = []
    for axis, name in enumerate(parameters_of(result, points.shape[1])):
        fields, reason = _width_along(axis, result, versions)
        widths.append(fields | {"parameter": name, "reason": reason})
        if reason:
            result["notes"].append(f"There is no width along {name}, since {reason}.")
    result["widths"] = widths
    if len(widths) == 1:
        result |= {name: x for name, x in widths[0].items() if name.startswith("width")}
        if result["tolerance"] is None:
            result["tolerance"] = _kept_range(result, versions, 0.9)


def parameters_of(result: Json, count: int) -> list[str]:
    """Name what is varied."""
    if count == 1:
        return [result.get("stimulus", "stimulus")]
    return list(result.get("parameters") or ["the first parameter", "the second parameter"])


def kept(result: Json, share: float) -> Json:
    """Return the largest tested `change` that keeps a share of the score above the floor."""
    if not 0 < share <= 1:
        raise InputError(f"the share must be above 0 and at most 1, not {share}")
    if result.get("tolerance") is None:
        raise InputError("the tolerated change needs one numbered stimulus, and a floor")
    if "range" in result["tolerance"]:
        versions = above_the_floor(Versions.of(result), floor_of(result))
        return _kept_range(result, versions, share) or {}
    change = physical_distance(np.array(result["stimuli"], float), result["period"])
    return tolerance(np.array(result["directed"], float), change, share)


def _kept_range(result: Json, versions: Versions, share: float) -> Json | None:
    """Walk out to each side until a tested stimulus keeps too little."""
    base, counted_from = floor_of(result), "the floor"
    if base is None and (versions.own[0] > 0).any():
        base, counted_from = 0.0, "0"
    elif base is None and result["readout"] == "return":
        base, counted_from = result.get("chance"), "a random policy's"
    sides = sides_of(versions, 0, result["period"])
    if base is None or not sides or not (versions.own[0] > base).any():
        return None
    reach = {-1: 0.0, 1: 0.0}
    limited = []
    for sign, side in sides.items():
        is_kept = np.logical_and.accumulate(side.share(base)[0] >= share - 1e-12)
        reach[sign] = float(side.change[is_kept].max(initial=0))
        if not is_kept.all():
            limited.append(reach[sign])
    origin = versions.trained[0] if len(versions.trained) == 1 else 0
    assert isinstance(origin, int | float)
    return {
        "share": share,
        "change": min(limited, default=max(reach.values())),
        "range": [float(f"{origin + sign * change:.9g}") for sign, change in reach.items()],
        "is_all": not limited,
        "base": base,
        "counted_from": counted_from,
        "held": None,
    }
