"""Intervals over seeds."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..support import Array
from .equations import known_mean

MOST_GROUPS = 10


def student(freedom: float) -> float:
    """Return how many standard errors a 95% interval reaches to each side.

    >>> round(student(4), 3)
    2.776
    """
    return float(scipy.special.stdtrit(freedom, 0.975))


def jackknife(left_out: Array) -> Array:
    """Return the half-width of a 95% interval, from k estimates that each leave one group out.

    >>> round(float(jackknife(np.array([2.5, 2.0, 1.5]))), 3)  # the means of 1, 2, 3 without each
    2.484
    """
    k = len(left_out)
    return np.asarray(student(k - 1) * np.sqrt((k - 1) * left_out.var(0)))


def without_each_seed(by_seed: Array) -> Array:
    """Return the mean over seeds without each one, or without each tenth of many. One gives none.

    >>> without_each_seed(np.array([1.0, 2.0, 6.0])).tolist()
    [4.0, 3.5, 1.5]
    """
    if len(by_seed) < 2:
        return by_seed[:0]
    group = np.arange(len(by_seed)) % MOST_GROUPS
    return np.array([known_mean(by_seed[group != k]) for k in range(group.max() + 1)])


def mean_interval(by_seed: ArrayLike) -> tuple[float, list[float] | None]:
    """Return a mean over seeds, and Student's 95% interval if there are two or more.

    >>> mean, (low, high) = mean_interval([1, 2, 3])
    >>> mean, round(high, 3)
    (2.0, 4.484)
    """
    x = np.asarray(by_seed, float)
    mean = float(x.mean())
    if len(x) < 2:
        return mean, None
    half = float(jackknife((x.sum() - x) / (len(x) - 1)))
    return mean, [mean - half, mean + half]
