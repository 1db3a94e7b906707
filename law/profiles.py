"""A gradient along the stimulus itself: the score at each change from the trained value."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ..support import Array, Json
from .designs import as_label, as_points
from .equations import known_mean
from .intervals import jackknife

MOST_NODES = 150
MOST_PARTS = 50  # more seeds than this are left out in groups
SIGNS = -1, 1  # towards smaller values, and towards larger ones


def usable_scores(result: Json) -> Array:
    """Return a result's scores [seed, trained, tested], with NaN for the agents that failed."""
    scores = np.array(result["returns"], float)
    rows = [as_label(label) for label in result["trained"]]
    for agent in result.get("failed", []):
        seed = result["seeds"].index(agent["seed"])
        row = rows.index(as_label(agent["stimulus"]))
        scores[seed, row] = np.nan
    return scores


class Versions(NamedTuple):
    """The mean scores, and then the same without each part of the data, for the jackknife."""

    scores: Array  # [version, trained, tested]
    own: Array  # [version, trained]: on the stimuli of training
    trained: Sequence[Hashable]
    tested: Sequence[Hashable]
    parts: Sequence[Hashable]  # what each later version lacks
    unit: str  # of those parts: seeds, agents or episodes

    @classmethod
    def of(cls, result: Json) -> "Versions":
        """Leave out seeds; or with one seed, its agents; or with too few of those, episodes."""
        scores = usable_scores(result)
        trained = [as_label(label) for label in result["trained"]]
        tested = [as_label(label) for label in result["stimuli"]]
        own = result.get("own")
        if result["design"] == "one agent":
            scores = known_mean(scores, axis=1)[:, None]
            trained = [as_label(result["origin"])]
            own = None
        table = _with_own(scores, own, trained, tested)
        seeds = np.flatnonzero(~np.isnan(scores).all((1, 2)))
        names = [result["seeds"][i] for i in seeds]
        mean = known_mean(table)
        rows = np.flatnonzero(~np.isnan(mean).all(1))
        parts: Sequence[Hashable]
        if len(seeds) > 1:
            unit = "seeds"
            places, rest = _without_each(table[seeds], np.arange(len(seeds)) % MOST_PARTS)
            parts = [names[place] for place in places]
        elif len(rows) > 2:
            unit = "agents"
            groups = np.arange(len(mean)) % MOST_PARTS
            left_out = np.unique(groups[rows])
            rest = np.where(groups[:, None] == left_out[:, None, None], np.nan, mean)
            parts = [trained[row] for row in left_out]
        else:
            unit = "episodes"
            parts, rest = _without_episodes(result, mean, trained, tested)
        if unit != "seeds":
            parts = [(unit, *names, part) for part in parts]
        both = np.concatenate([mean[None], rest])
        return cls(both[..., :-1], both[..., -1], trained, tested, parts, unit)

    def only(self, trained: Sequence[Hashable]) -> "Versions":
        """Return some of the rows."""
        rows = [self.trained.index(label) for label in trained]
        return self._replace(scores=self.scores[:, rows], own=self.own[:, rows], trained=trained)


def _with_own(
    scores: Array, own: object, trained: Sequence[Hashable], tested: Sequence[Hashable]
) -> Array:
    """Add a last column with each agent's own score: as measured, or between its neighbours."""
    if own is None:
        own = np.transpose([_own_in_row(scores[:, i], x, tested) for i, x in enumerate(trained)])
    has_scores = ~np.isnan(scores).all(2)
    return np.dstack([scores, np.where(has_scores, np.array(own, float), np.nan)])


def _own_in_row(by_seed: Array, trained: Hashable, tested: Sequence[Hashable]) -> Array:
    if trained in tested:
        return by_seed[:, tested.index(trained)]
    points = as_points([trained, *tested])
    if points is None or points.shape[1] > 1:
        return np.full(len(by_seed), np.nan)
    at, *x = points[:, 0]
    order = np.argsort(x)
    return np.array([np.interp(at, np.sort(x), row[order], np.nan, np.nan) for row in by_seed])


def _without_each(by_part: Array, parts: Array) -> tuple[list[int], Array]:
    distinct = np.unique(parts)
    if len(distinct) < 2:
        return [], by_part[:0]
    return distinct.tolist(), np.array([known_mean(by_part[parts != part]) for part in distinct])


def _without_episodes(
    result: Json, mean: Array, trained: Sequence[Hashable], tested: Sequence[Hashable]
) -> tuple[list[int], Array]:
    if result.get("by_episode") is None:
        return [], mean[None][:0]
    groups = np.array(result["by_episode"], float)  # [group, trained, tested]
    own = result.get("own_by_episode")
    if result["design"] == "one agent":
        groups = groups.mean(1, keepdims=True)
        own = None
    table = _with_own(groups, own, trained, tested)
    parts, rest = _without_each(table, np.arange(len(table)))
    return parts, rest + mean - table.mean(0)  # the groups may differ in size


class Side(NamedTuple):
    """The scores to one side of the trained value, pooled over the agents that have them."""

    change: Array  # [node], rising
    score: Array  # [version, node]
    own: Array  # [version, node]: the own score of the same agents

    def share(self, floor: float) -> Array:
        """Return how much of the way from the floor to the own score is kept."""
        return np.asarray((self.score - floor) / np.maximum(self.own - floor, 1e-12))


def smooth(x: Array, y: Array, at: Array) -> Array:
    """Join y[..., x] by cubics that never overshoot, where chords would cut a curve's corner."""
    if len(x) == 1:
        return np.where(at == x[0], y[..., :1], np.nan)
    return np.asarray(scipy.interpolate.PchipInterpolator(x, y, axis=-1, extrapolate=False)(at))


def signed_changes(trained: Array, tested: Array, period: float | None, sign: int) -> Array:
    """Return change[trained, tested] in one direction, which is below 0 in the other.

    Stimuli that cover only an arc of their circle are taken as a line, since nothing is known of
    the way through the gap.

    >>> signed_changes(np.array([0]), np.array([0, 90, 180, 270]), 360, -1).tolist()
    [[0.0, -1.0, 180.0, 90.0]]
    """
    if period is None:
        return np.asarray(sign * (tested - trained[:, None]))
    around = np.unique(np.concatenate([trained, tested]) % period)
    gaps = np.diff(around, append=around[0] + period)
    if len(gaps) > 1 and gaps.max() > 2 * np.sort(gaps)[-2]:
        first = around[(gaps.argmax() + 1) % len(around)]
        change = sign * ((tested - first) % period - ((trained - first) % period)[:, None])
    else:
        change = sign * (tested - trained[:, None]) % period
    return np.where(change <= period / 2, change, -1.0)


def sides_of(
    versions: Versions, axis: int, period: float | None, mixture: Sequence[object] = ()
) -> dict[int, Side]:
    """Return the sides that were tested, along one parameter with any other as in training.

    With a `mixture`, each side begins at its outermost member.
    """
    points = as_points([*versions.trained, *versions.tested, *map(as_label, mixture)])
    if points is None:
        return {}
    rows = len(versions.trained)
    trained, tested, members = np.split(points, [rows, rows + len(versions.tested)])
    others = np.delete(tested, axis, 1), np.delete(trained, axis, 1)[:, None]
    is_in_line = np.isclose(*others, rtol=1e-9, atol=0).all(-1)
    found = {}
    for sign in SIGNS:
        change = signed_changes(
            trained[:, axis], np.append(tested[:, axis], members[:, axis]), period, sign
        )
        change = _rounded(change)
        start = change[:, len(tested) :].max(initial=0)
        change = np.where(is_in_line, change[:, : len(tested)], -1)
        if side := _pooled(versions, change, start):
            found[sign] = side
    return found


def _rounded(change: Array) -> Array:
    """Make 0.3 - 0.1 and 0.5 - 0.3 one change."""
    unit = 10.0 ** np.floor(np.log10(np.where(change == 0, 1, abs(change))))
    return np.asarray((change / unit).round(8) * unit)


def _pooled(versions: Versions, change: Array, start: float) -> Side | None:
    is_known = (change >= start) & ~np.isnan(versions.scores[0] + versions.own[0, :, None])
    nodes = np.unique(np.append(change[is_known], start))
    if len(nodes) < 2:
        return None
    if len(nodes) > MOST_NODES:
        nodes = np.unique(np.quantile(nodes, np.linspace(0, 1, MOST_NODES), method="nearest"))
    scores = np.full((*versions.own.shape, len(nodes)), np.nan)
    for row in np.flatnonzero(is_known.any(1)):
        x = np.append(change[row, is_known[row]], start)
        y = np.hstack([versions.scores[:, row, is_known[row]], versions.own[:, row, None]])
        x, first = np.unique(x, return_index=True)  # a score at the start replaces the own one
        y = np.where(np.isnan(y), y[0], y)
        scores[:, row] = smooth(x, y[:, first], nodes)
    own = np.where(np.isnan(scores), np.nan, versions.own[..., None])
    pooled = known_mean(np.where(np.isnan(own), np.nan, [scores, own]), axis=2)
    score, own = np.where(np.isnan(pooled), pooled[:, :1], pooled)
    return Side(nodes, score, own)


def profile(versions: Versions, period: float | None, as_change: bool) -> Json | None:
    """Return the mean score with its 95% band: by stimulus for one row, or else by change."""
    points = as_points(versions.tested)
    if points is None or points.shape[1] > 1:
        return None
    if as_change:
        sides = sides_of(versions, 0, period)
        if not sides:
            return None
        x = np.concatenate([sign * side.change for sign, side in sides.items()])
        scores = np.hstack([side.score for side in sides.values()])
    else:
        x = points[:, 0]
        scores = known_mean(versions.scores, axis=1)
        scores = np.where(np.isnan(scores), scores[0], scores)
    x, first = np.unique(x, return_index=True)
    mean = scores[0, first]
    half = jackknife(scores[1:, first]) if versions.parts else None
    band = None if half is None else np.array([mean - half, mean + half])
    return {
        "as_change": as_change,
        "x": x + 0.0,
        "score": mean,
        "band": band,
        "over": versions.unit,
    }
