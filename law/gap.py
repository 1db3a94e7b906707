"""The action-generalization gap."""

from typing import Any

import numpy as np

from ..metrics import Array
from .intervals import jackknife


def action_gap(steps: Array, curves: dict[str, Array]) -> dict[str, Any]:
    """Compare learning curves, each [seed, step], named baseline, dqn, oracle and perhaps learned.

    The gap is the area between the oracle's and DQN's mean curves, as a share of the box that
    holds those two and the baseline. `closed` is the share of it that the learned K wins back.
    The threshold lies 80% of the way from the baseline's start to its best.

    >>> curves = {"baseline": [[0, 4, 4]], "oracle": [[0, 4, 4]], "dqn": [[0, 0, 4]]}
    >>> found = action_gap(np.array([0, 10, 20]), {k: np.array(v) for k, v in curves.items()})
    >>> float(found["gap"]), found["steps_to_threshold"]["dqn"]
    (0.5, 20)
    """
    names, seeds = list(curves), np.stack(list(curves.values()), axis=1)
    rest = (seeds.sum(0) - seeds) / (len(seeds) - 1) if len(seeds) > 1 else seeds[:0]
    means = np.concatenate([seeds.mean(0, keepdims=True), rest])  # all seeds, then without each
    area = dict(zip(names, np.trapezoid(means, steps).T / np.ptp(steps)))
    boxed = [names.index(name) for name in ("baseline", "dqn", "oracle")]
    box = np.ptp(means[:, boxed], axis=(1, 2))

    def figure(name: str, versions: Array) -> dict[str, Any]:
        interval = versions[0] + jackknife(versions[1:]) * np.array([-1, 1]) if len(rest) else None
        return {name: versions[0], f"{name}_ci": None if interval is None else list(interval)}

    lead = area["oracle"] - area["dqn"]
    found = figure("gap", lead / np.where(box > 0, box, 1))
    found |= {"closed": None, "closed_ci": None}
    if "learned" in area and (lead > 0).all() and (not len(rest) or found["gap_ci"][0] > 0):
        found |= figure("closed", (area["learned"] - area["dqn"]) / lead)
    baseline = means[0, names.index("baseline")]
    threshold = baseline[0] + 0.8 * (baseline.max() - baseline[0])
    reached = {
        name: next(iter(steps[y >= threshold].tolist()), None) for name, y in zip(names, means[0])
    }
    return found | {"threshold": threshold, "steps_to_threshold": reached}
