"""Whether a stimulus changes the best behaviour."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import metrics
from ..metrics import Array


def neutrality(tasks: Sequence[Sequence[Any]], gamma: float = 0.99) -> Array:
    """Return [i, j], the mean PSM between the same start under stimuli i and j.

    tasks[i] lists the envs.MDP that make up the task under stimulus i. At 0 the best behaviour is
    the same under both, so the stimulus is neutral. Equal tasks are solved only once.
    """
    keys = [b"".join(x.tobytes() for part in task for x in part[:5]) for task in tasks]
    distinct, solved = list(dict.fromkeys(keys)), []
    for task in (tasks[keys.index(key)] for key in distinct):
        matrices = [part.matrices() for part in task]
        solved.append(
            [
                (p, metrics.optimal_policy(p, r, gamma), part.start)
                for (p, r), part in zip(matrices, task)
            ]
        )
    d = np.zeros((len(distinct),) * 2)
    for i, j in itertools.combinations_with_replacement(range(len(distinct)), 2):
        for (p_x, pi_x, x), (p_y, pi_y, y) in zip(solved[i], solved[j], strict=True):
            n = min(len(x), len(y))
            same = metrics.psm(p_x, pi_x, p_y, pi_y, gamma).diagonal()[:n]
            d[i, j] = d[j, i] = d[i, j] + same @ (x[:n] + y[:n]) / 2 / len(solved[i])
    index = [distinct.index(key) for key in keys]
    return d[np.ix_(index, index)]
