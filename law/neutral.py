"""Whether a stimulus changes the best behaviour."""

import itertools
from collections.abc import Sequence

import numpy as np

from .. import metrics
from ..envs import Table
from ..support import Array


def neutrality(tasks: Sequence[Sequence[Table]], gamma: float = 0.99) -> Array:
    """Return [i, j], the mean PSM between the same start under stimuli i and j.

    tasks[i] lists the tables that make up the task under stimulus i. At 0 the best behaviour is the
    same under both, so the stimulus is neutral. Equal tasks are solved only once.
    """
    keys = [_content(task) for task in tasks]
    distinct = dict(zip(keys, tasks))
    d = {}
    for one, other in itertools.combinations_with_replacement(distinct, 2):
        parts = zip(distinct[one], distinct[other], strict=True)
        d[one, other] = d[other, one] = np.mean([_between_starts(x, y, gamma) for x, y in parts])
    return np.array([[d[one, other] for other in keys] for one in keys])


def _content(task: Sequence[Table]) -> bytes:
    arrays = ((x.chance, x.successor, x.reward, x.terminal, x.start) for x in task)
    return b"".join(array.tobytes() for array in itertools.chain(*arrays))


def _between_starts(x: Table, y: Table, gamma: float) -> float:
    P_x, R_x = x.matrices()
    P_y, R_y = y.matrices()
    pi_x = metrics.optimal_policy(P_x, R_x, gamma)
    pi_y = metrics.optimal_policy(P_y, R_y, gamma)
    n = min(len(x.start), len(y.start))
    same_state = metrics.psm(P_x, pi_x, P_y, pi_y, gamma).diagonal()[:n]
    return float(same_state @ (x.start[:n] + y.start[:n]) / 2)
