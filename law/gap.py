"""The action-generalization gap: how far one learning curve trails another."""

from collections.abc import Mapping

import numpy as np

from ..support import Array, Json
from .intervals import jackknife


def action_gap(steps: Array, curves: Mapping[str, Array]) -> Json:
    """Compare learning curves, each [seed, step], named baseline, dqn, oracle and perhaps learned.

    The gap is the area between the oracle's and DQN's mean curves, as a share of the box that
    holds those two and the baseline. `closed` is the share of it that the learned K wins back.
    The threshold lies 80% of the way from the baseline's start to its best.

    >>> curves = {"baseline": [[0, 4, 4]], "oracle": [[0, 4, 4]], "dqn": [[0, 0, 4]]}
    >>> found = action_gap(np.array([0, 10, 20]), {k: np.array(v) for k, v in curves.items()})
    >>> float(found["gap"]), found["steps_to_threshold"]["dqn"]
    (0.5, 20)
    """
    means = {name: _versions(by_seed) for name, by_seed in curves.items()}
    area = {name: np.trapezoid(mean, steps) / np.ptp(steps) for name, mean in means.items()}
    box = np.ptp([means["baseline"], means["dqn"], means["oracle"]], axis=(0, 2))
    lead = area["oracle"] - area["dqn"]
    gap, gap_ci = _estimate(lead / np.where(box > 0, box, 1))

    closed = closed_ci = None
    is_clear = (lead > 0).all() and (gap_ci is None or gap_ci[0] > 0)
    if "learned" in area and is_clear:
        closed, closed_ci = _estimate((area["learned"] - area["dqn"]) / lead)

    baseline = means["baseline"][0]
    threshold = baseline[0] + 0.8 * (baseline.max() - baseline[0])
    reached = {name: steps[mean[0] >= threshold].tolist() for name, mean in means.items()}
    return {
        "gap": gap,
        "gap_ci": gap_ci,
        "closed": closed,
        "closed_ci": closed_ci,
        "threshold": threshold,
        "steps_to_threshold": {name: min(when, default=None) for name, when in reached.items()},
    }


def _versions(by_seed: Array) -> Array:
    """Return the mean curve of all seeds, and then, if there are several, without each."""
    versions = [by_seed.mean(0)]
    if len(by_seed) > 1:
        versions.extend((by_seed.sum(0) - by_seed) / (len(by_seed) - 1))
    return np.array(versions)


def _estimate(versions: Array) -> tuple[float, list[float] | None]:
    value = float(versions[0])
    if len(versions) == 1:
        return value, None
    half = float(jackknife(versions[1:]))
    return value, [value - half, value + half]
