"""Intervals over seeds."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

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


class Estimate(NamedTuple):
    """A figure, with how each part of the data pulls at it. The squares sum to its variance."""

    value: float
    pulls: Mapping[Hashable, float]
    doubt: float = 0.0  # a further reach of its interval, which more data would not narrow

    @classmethod
    def of(cls, by_version: Array, parts: Sequence[Hashable], doubt: float = 0.0) -> "Estimate":
        """Take the figure for all the data, and then for the data without each of the parts."""
        value, *left_out = by_version
        if not parts:
            return cls(float(value), {}, doubt)
        pulls = np.sqrt(1 - 1 / len(parts)) * (np.mean(left_out) - np.array(left_out))
        return cls(float(value), dict(zip(parts, pulls)), doubt)

    def variance(self) -> float:
        """Return the jackknife's variance."""
        return float(sum(pull**2 for pull in self.pulls.values()))

    def interval(self, freedom: float | None = None) -> list[float] | None:
        """Return the 95% interval, if anything shows how sure the figure is."""
        if not self.pulls and not self.doubt:
            return None
        noise = (
            student(freedom or len(self.pulls) - 1) * self.variance() ** 0.5 if self.pulls else 0
        )
        half = float(np.hypot(noise, self.doubt))
        return [self.value - half, self.value + half]

    def minus(self, other: "Estimate") -> tuple[float, list[float] | None]:
        """Return a difference and its interval. Parts that both have, such as seeds, are paired.

        >>> a = Estimate.of(np.array([2.0, 2.5, 2.0, 1.5]), [0, 1, 2])  # the mean of 1, 2, 3
        >>> b = Estimate.of(np.array([3.0, 3.5, 3.0, 2.5]), [0, 1, 2])
        >>> b.minus(a)
        (1.0, [1.0, 1.0])
        """
        value = self.value - other.value
        if not (self.pulls and other.pulls):
            return value, None
        counts = np.array([len(self.pulls), len(other.pulls)])
        if len(self.pulls.keys() & other.pulls.keys()) > 1:
            parts = [*self.pulls, *other.pulls]
            pulls = {part: self.pulls.get(part, 0) - other.pulls.get(part, 0) for part in parts}
            freedom = counts.min() - 1
        else:  # Welch's test
            pulls = dict(enumerate([*self.pulls.values(), *other.pulls.values()]))
            variances = np.array([self.variance(), other.variance()]) + 1e-100
            freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
        doubt = float(np.hypot(self.doubt, other.doubt))
        return value, Estimate(value, pulls, doubt).interval(freedom)
