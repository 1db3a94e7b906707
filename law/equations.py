"""The law's equations."""

import itertools

import numpy as np

from ..support import Array


def known_mean(x: Array, axis: int | tuple[int, ...] | None = 0) -> Array:
    """Return the mean of what is known; NaN, and no warning, where nothing is."""
    count = (~np.isnan(x)).sum(axis)
    return np.asarray(np.nansum(x, axis) / np.where(count, count, np.nan))


def both_ways(p: Array) -> Array:
    """Return p, in which a direction that is missing takes the value of the other."""
    return np.where(np.isnan(p), p.mT, p)


def shepard_normalize(p: Array) -> Array:
    """Return g[i, j] = sqrt(p[i, j] p[j, i] / (p[i, i] p[j, j])) (Shepard 1987).

    p[i, j] is the score, 0 or more, on stimulus j after training on i. Where one direction is
    missing the other stands for both. A stimulus with no score on itself has no g.

    >>> float(shepard_normalize(np.array([[4.0, 2.0], [0.5, 1.0]]))[0, 1])
    0.5
    """
    p = both_ways(p)
    own = _own_scores(p)
    return np.asarray(np.sqrt(p * p.mT / (own[..., :, None] * own[..., None, :])))


def _own_scores(p: Array) -> Array:
    own = np.diagonal(p, axis1=-2, axis2=-1)
    return np.where(own > 0, own, np.nan)


def curve(z: Array, height: Array | float, beta: Array | float, linear: bool = False) -> Array:
    """Return A exp(-z^beta) at z = d/s, or the linear rival A max(1 - z, 0).

    >>> round(float(curve(np.array(2.0), 1.0, 2.0)), 4)
    0.0183
    """
    if linear:
        return np.asarray(height * np.maximum(1 - z, 0))
    return np.asarray(height * np.exp(-exponent(z, beta)))


def exponent(z: Array, beta: Array | float) -> Array:
    """Return z^beta, cut off long after the curve has reached 0, so that nothing overflows."""
    return np.asarray(np.minimum(np.minimum(z, 1e12) ** beta, 50))


def asymmetry(p: Array) -> Array:
    """Return the mean over i < j of p[j, i] / p[i, i] - p[i, j] / p[j, j].

    Each score is a share of what training on the tested stimulus achieves, so a stimulus that is
    merely harder does not count. Above 0, training on the later stimulus transfers better.

    >>> float(asymmetry(np.array([[4.0, 1.0], [3.0, 2.0]])))
    0.25
    """
    share = p / _own_scores(p)[..., None, :]
    i, j = np.triu_indices(p.shape[-1], 1)
    return known_mean(share[..., j, i] - share[..., i, j], axis=-1)


def triangle_breaks(g: Array, beta: float) -> float:
    """Return the share of triples in which one side of d = (-log g)^(1/beta) is too long.

    A side must pass the other two together by a tenth, since noise breaks half of the exact ties
    on a line. g is kept within 0.01 to 0.99, beyond which it says little about d.

    >>> g = np.exp(-np.array([[0, 1, 4], [1, 0, 1], [4, 1, 0]]))
    >>> triangle_breaks(g, beta=1), triangle_breaks(g, beta=2)
    (1.0, 0.0)
    """
    d = (-np.log(g.clip(0.01, 0.99))) ** (1 / beta)
    i, j, k = np.array(list(itertools.combinations(range(len(g)), 3))).T
    short, middle, long = np.sort([d[i, j], d[j, k], d[i, k]], axis=0)
    is_broken = long > 1.1 * (short + middle)
    return float(known_mean(np.where(np.isnan(long), np.nan, is_broken)))


def physical_distance(
    values: Array, period: float | None = None, others: Array | None = None
) -> Array:
    """Return |a - b| for all pairs, the short way round if the values repeat with a period.

    >>> physical_distance(np.array([10, 170]), period=180).tolist()
    [[0, 20], [20, 0]]
    """
    d: Array = abs(values[:, None] - (values if others is None else others))
    if period is None:
        return d
    return np.asarray(np.minimum(d % period, -d % period))


def mixture_mean(values: Array, period: float | None = None) -> float:
    """Return the mean of a mixture's stimuli. A circle is cut open at their widest gap.

    >>> mixture_mean(np.array([0, 30]), 360), mixture_mean(np.array([350, 30]), 360)
    (15.0, 10.0)
    """
    if period is None or np.ptp(values) <= period / 2:
        return float(np.mean(values))
    around = np.sort(values % period)
    gaps = np.diff(around, prepend=around[-1] - period)
    first = around[gaps.argmax()]
    return float((first + np.mean((around - first) % period)) % period)
