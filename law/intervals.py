"""Intervals over seeds."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..metrics import Array


def jackknife(left_out: Array) -> Array:
    """Return the half-width of a 95% interval, from k estimates that each leave one group out.

    >>> round(float(jackknife(np.array([2.5, 2.0, 1.5]))), 3)  # the means of 1, 2, 3 without each
    2.484
    """
    k = len(left_out)
    return scipy.special.stdtrit(k - 1, 0.975) * np.sqrt((k - 1) * left_out.var(0))


def mean_interval(by_seed: ArrayLike) -> tuple[float, list[float] | None]:
    """Return a mean over seeds, and Student's 95% interval if there are two or more.

    >>> mean, (low, high) = mean_interval([1, 2, 3])
    >>> mean, round(high, 3)
    (2.0, 4.484)
    """
    x = np.asarray(by_seed, float)
    if len(x) < 2:
        return float(x.mean()), None
    half = float(jackknife((x.sum() - x) / (len(x) - 1)))
    return float(x.mean()), [float(x.mean() - half), float(x.mean() + half)]
