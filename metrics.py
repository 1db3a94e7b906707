"""Distances: between stimuli, by non-metric multidimensional scaling.

    nmds      points whose distances follow the order of the dissimilarities (Kruskal 1964)
    stress    how far given points are from doing so

Only the order matters, so any rising function of true distances is embedded exactly:

>>> x = np.array([0.0, 1.0, 3.0, 7.0, 12.0])
>>> round(nmds(abs(x[:, None] - x) ** 3, dims=1).stress, 4)
0.0
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, sparse
from scipy.sparse import csgraph

__all__ = ["Embedding", "nmds", "stress"]

Array = NDArray[Any]

MAX_POINTS = 6000


class Embedding(NamedTuple):
    points: Array  # (n, dims), centred, at a root-mean-square distance of 1 from the centre
    stress: float  # Kruskal's stress-1 of these points
    collapsed: bool  # the points have fallen into clumps, so their distances mean little


def minkowski(difference: Array, p: float) -> Array:
    """Return d = (sum |difference|^p)^(1/p), summing over the first axis.

    >>> [float(minkowski(np.array([3.0, -4.0]), p)) for p in (1, 2)]
    [7.0, 5.0]
    """
    if p == 2:
        return np.sqrt(np.einsum("k...,k...->...", difference, difference))
    return (abs(difference) ** p).sum(0) ** (1 / p)


def minkowski_slope(difference: Array, d: Array, p: float) -> Array:
    """Return the derivative of the Minkowski distance d with respect to the difference.

    >>> minkowski_slope(np.array([3.0, -4.0]), np.array(5.0), 2)
    array([ 0.6, -0.8])
    """
    ratio = difference / (d + 1e-300)
    return ratio if p == 2 else np.sign(ratio) * abs(ratio) ** (p - 1)


def classical_scaling(dissimilarity: Array, dims: int, rng: Generator) -> Array:
    """Return the leading eigenvectors of -D^2 / 2, doubly centred, as points (Torgerson 1952).

    >>> points = classical_scaling(np.array([[0.0, 2], [2, 0]]), 1, np.random.default_rng(0))
    >>> abs(points).round(6).tolist()
    [[1.0], [1.0]]
    """
    squared = dissimilarity**2
    if np.isnan(squared).any():
        np.nan_to_num(squared, copy=False, nan=float(np.nanmean(squared)))

    def times(v: Array) -> Array:
        v = squared @ (v - v.mean(0))
        return (v.mean(0) - v) / 2

    basis = np.eye(len(squared)) if len(squared) < 50 else None
    if basis is None:  # a few rounds of subspace iteration are enough for a start
        basis = rng.standard_normal((len(squared), dims + 8))
        for _ in range(4):
            basis = np.linalg.qr(times(basis))[0]
    values, vectors = np.linalg.eigh(basis.T @ times(basis))
    return (basis @ vectors * np.sqrt(values.clip(1e-6 * values[-1] + 1e-12)))[:, ::-1][:, :dims]


class _Stress:
    """Stress over a list of pairs, for many configurations x[dimension, configuration, point]."""

    def __init__(self, n: int, pairs: Array, values: Array, weights: Array | None, ties: str):
        order = np.argsort(values)
        self.n, self.ties, self.values = n, ties, values[order]
        self.pairs = pairs.take(order, axis=0)
        self.weights = None if weights is None else weights[order]
        signs, rows = np.tile([1.0, -1.0], len(order)), np.arange(0, pairs.size + 1, 2, np.int32)
        self.incidence = sparse.csr_array((signs, self.pairs.ravel(), rows), (len(order), n))
        self.gather = self.incidence.T
        new = np.r_[True, self.values[1:] != self.values[:-1]]
        self.first = None if new.all() else np.flatnonzero(new)  # where each run of ties begins
        self.tied = np.flatnonzero(~(new & np.r_[new[1:], True]))
        self.run = np.cumsum(new)[self.tied] if len(self.tied) else self.tied

    def sample(self, count: int, rng: Generator) -> "_Stress":
        at = np.sort(rng.choice(len(self.values), count, replace=False))
        weights = None if self.weights is None else self.weights[at]
        return _Stress(self.n, self.pairs[at], self.values[at], weights, self.ties)

    def differences(self, x: Array) -> Array:
        if x.shape[1] == 1:
            return np.array([self.incidence @ axis[0] for axis in x])[:, None]
        return x.take(self.pairs[:, 0], axis=2) - x.take(self.pairs[:, 1], axis=2)

    def disparities(self, d: Array) -> Array:
        """Return the least-squares fit to d that rises with the dissimilarities."""
        w = None if self.weights is None else np.broadcast_to(self.weights, d.shape)
        if self.first is None:
            return _isotonic(d, w)
        if self.ties == "secondary":  # tied pairs share one disparity
            w = np.ones_like(d) if w is None else w
            total, mass = (np.add.reduceat(v, self.first, axis=1) for v in (w * d, w))
            return _isotonic(total / mass, mass).repeat(np.diff(np.r_[self.first, d.shape[1]]), 1)
        # Primary: tied pairs may take any order, and the best is that of their distances.
        order = self.tied[np.argsort(self.run + d[:, self.tied] / (2 * d.max() + 1e-300))]
        row, ordered = np.arange(len(d))[:, None], d.copy()
        ordered[:, self.tied] = d[row, order]
        if w is not None:
            w, given = w.copy(), w
            w[:, self.tied] = given[row, order]
        fit = _isotonic(ordered, w)
        fit[row, order] = fit[:, self.tied]
        return fit

    def __call__(self, x: Array, p: float) -> tuple[Array, Array]:
        """Return S^2 = sum w (d - disparity)^2 / sum w d^2 for each configuration, and dS^2/dx."""
        difference = self.differences(x)
        d = minkowski(difference, p)
        miss = self.disparities(d)
        np.subtract(d, miss, out=miss)
        w = self.weights
        size = np.vecdot(d, d if w is None else w * d) + 1e-300
        squared = np.vecdot(miss, miss if w is None else w * miss) / size
        miss -= squared[:, None] * d
        if w is not None:
            miss *= w
        if p == 2:  # the same as below, in half the passes over memory
            d += 1e-300
            difference *= np.divide(miss, d, out=miss)
        else:
            difference = miss * minkowski_slope(difference, d, p)
        slope = np.array([(self.gather @ axis.T).T for axis in difference])
        return squared, slope * (2 / size[:, None])

    def descend(self, x: Array, p: float, steps: int, tolerance: float = 0) -> tuple[Array, Array]:
        """Run L-BFGS on all the configurations at once; return them and their S^2, best first."""
        x = x - x.mean(2, keepdims=True)
        x /= np.sqrt((x**2).sum((0, 2), keepdims=True)) + 1e-300
        last, found = np.inf, np.zeros(0)

        def objective(flat: Array) -> tuple[float, Array]:
            nonlocal found
            found, slope = self(flat.reshape(x.shape), p)
            return found.sum(), slope.ravel()

        def stop_when_level(intermediate_result: optimize.OptimizeResult) -> None:
            nonlocal last
            gain, last = last - intermediate_result.fun, intermediate_result.fun
            if gain < tolerance * last or last < 1e-14:
                raise StopIteration

        options = {"maxiter": steps, "ftol": 0, "gtol": 1e-12}
        best = optimize.minimize(
            objective, x.ravel(), jac=True, method="L-BFGS-B", options=options,
            callback=stop_when_level,
        )  # fmt: skip
        x = best.x.reshape(x.shape)
        if found.sum() != best.fun:  # the last trial step was rejected
            found = self(x, p)[0]
        order = np.argsort(found, kind="stable")
        return x[:, order], found[order]


def _isotonic(y: Array, w: Array | None) -> Array:
    """Fit each row with a rising sequence. Rows are lifted apart, so that one call fits all."""
    if len(y) == 1:
        return optimize.isotonic_regression(y[0], weights=None if w is None else w[0]).x[None]
    lift = np.arange(len(y))[:, None] * (y.max() + 1)
    fit = optimize.isotonic_regression((y + lift).ravel(), weights=None if w is None else w.ravel())
    return fit.x.reshape(y.shape) - lift


def _read(dissimilarity: ArrayLike, weights: ArrayLike | None, ties: str) -> tuple[Array, _Stress]:
    """Check the input; return the matrix with NaN for what is missing, and its stress function."""
    shape = np.shape(dissimilarity)
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 3:
        raise ValueError(f"dissimilarities must be a square matrix of 3 or more rows, not {shape}")
    if (n := shape[0]) > MAX_POINTS:
        raise ValueError(f"NMDS takes at most {MAX_POINTS:,} points, not {n:,}")
    if ties not in ("primary", "secondary"):
        raise ValueError(f"ties must be 'primary' or 'secondary', not {ties!r}")
    matrix = np.asarray(dissimilarity, float)
    upper = ~np.tri(n, dtype=bool)

    def symmetric(matrix: Array, name: str) -> Array:
        above, below = matrix[upper], matrix.T[upper]
        if not np.array_equal(above, below):
            if (abs(above - below) > 1e-6 * np.nanmax(abs(above), initial=0)).any():
                raise ValueError(f"{name} must be symmetric: average the two directions first")
            above = np.fmax(above, below)
        if (above < 0).any() or np.isinf(above).any():
            raise ValueError(f"{name} must be finite and 0 or more; mark a missing one with NaN")
        return above

    values, w = symmetric(matrix, "dissimilarities"), None
    if weights is not None:
        if np.shape(weights) != shape:
            raise ValueError(f"weights must have the shape {shape}, not {np.shape(weights)}")
        w = symmetric(np.asarray(weights, float), "weights")
        values[~(w > 0)] = np.nan
    pairs = np.stack([axis[upper] for axis in np.broadcast_arrays(*np.ogrid[:n, :n])], 1, dtype="i")
    known = ~np.isnan(values)
    if not known.all() or np.isnan(matrix).any():
        matrix = np.zeros(shape)
        matrix[upper] = matrix.T[upper] = values
        pairs, values, w = pairs[known], values[known], None if w is None else w[known]
        if csgraph.connected_components(sparse.csr_array(~np.isnan(matrix)))[0] > 1:
            raise ValueError("the known dissimilarities must link every point to the others")
    if np.ptp(values) == 0:
        raise ValueError("the dissimilarities are all equal, so they have no order to embed")
    if (matrix.diagonal() >= values.max()).all():
        raise ValueError("the diagonal is the largest entry: these look like similarities")
    return matrix, _Stress(n, pairs, values, w, ties)


def stress(
    dissimilarity: ArrayLike,
    points: ArrayLike,
    ties: str = "primary",
    p: float = 2,
    weights: ArrayLike | None = None,
) -> float:
    """Return Kruskal's stress-1, sqrt(sum w (d - disparity)^2 / sum w d^2).

    Here distances 3, 2, 1 should rise, so all three disparities are 2: sqrt(2 / 14).

    >>> round(stress([[0, 1, 2], [1, 0, 3], [2, 3, 0]], [[0], [3], [2]]), 3)
    0.378
    """
    x = np.asarray(points, float).T[:, None]
    return float(np.sqrt(_read(dissimilarity, weights, ties)[1](x, p)[0][0]))


def nmds(
    D: ArrayLike,
    dims: int = 2,
    ties: str = "primary",
    p: float = 2,
    starts: int | None = None,
    seed: int = 0,
    weights: ArrayLike | None = None,
) -> Embedding:
    """Place points so that their Minkowski-p distances follow the order of D.

    NaN or a weight of 0 marks a missing cell; 0 is a real value. Tied dissimilarities may get
    different distances under primary ties, and should not under secondary ties. The first start
    is classical and the rest are random: by default 200 on small data, falling to the classical
    one alone from about 550 points.
    """
    matrix, problem = _read(D, weights, ties)
    n, pairs, rng = len(matrix), len(problem.values), np.random.default_rng(seed)
    if not 1 <= dims < n:
        raise ValueError(f"dims must be between 1 and {n - 1}, not {dims}")
    if not 1 <= p < np.inf:
        raise ValueError(f"p must be finite and at least 1, not {p}")
    starts = int(np.clip(300_000 // pairs, 1, 200)) if starts is None else starts
    if starts < 1:
        raise ValueError(f"starts must be at least 1, not {starts}")

    # Points cannot pass each other on a line, and city-block stress is full of kinks. So a search
    # begins in a Euclidean space of 2 or more dimensions, which it leaves at random angles.
    room = max(dims, 2) if starts > 1 else dims
    x = rng.standard_normal((room, starts, n))
    x[:, 0] = classical_scaling(matrix, room, rng).T
    rough = problem.sample(25 * room * n, rng) if pairs > 75 * room * n else problem
    group = max(1, 1_000_000 // len(rough.values))

    def race(x: Array, p: float, keep: int) -> Array:
        runs = [
            rough.descend(x[:, i : i + group], p, 40, 1e-4) for i in range(0, x.shape[1], group)
        ]
        x, squared = (np.concatenate(part, axis) for part, axis in zip(zip(*runs), (1, 0)))
        return x[:, np.argsort(squared, kind="stable")[:keep]]

    if starts > 1 and (room > dims or p != 2):
        x = race(x, 2, starts // 4 + 1)
        turns = np.linalg.qr(rng.standard_normal((starts, room, room)))[0][:, :dims]
        x = np.einsum("sab,bsn->asn", turns, x[:, np.arange(starts) % x.shape[1]])
        x[:, 0] = classical_scaling(matrix, dims, rng).T
    if starts > 1:
        x = race(race(x, p, starts // 4 + 1), p, starts // 50 + 1)
    elif rough is not problem:
        x = race(x, p, 1)
    tolerance = 1e-9 if n < 100 else 1e-6
    finals = [problem.descend(x[:, [i]], p, 1000, tolerance) for i in range(x.shape[1])]
    best, squared = min(finals, key=lambda final: final[1][0])
    misses = 0
    while dims == 1 and misses < starts // 64:  # lift a few points and drop them elsewhere
        x = best.repeat(starts, axis=1)
        lifted = rng.random(x.shape) < 1.5 / n
        x[lifted] = rng.uniform(1.2 * best.min(), 1.2 * best.max(), lifted.sum())
        moved, lower = problem.descend(race(x, p, 1), p, 1000, tolerance)
        misses += lower[0] > 0.9999 * squared[0] - 1e-12
        best, squared = (moved, lower) if lower[0] < squared[0] else (best, squared)

    points = best[:, 0].T - best[:, 0].mean(1)
    if p == 2:  # only Euclidean distances survive a turn onto the principal axes
        points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    points *= np.where(points[0] > 0, -1, 1) / np.sqrt((points**2).sum(1).mean())
    return Embedding(points, float(np.sqrt(squared[0])), _collapsed(rough, points, p))


def _collapsed(problem: _Stress, points: Array, p: float) -> bool:
    """Say whether a tenth of the pairs coincide although their dissimilarity is above 0."""
    d = minkowski(problem.differences(points.T[:, None]), p)[0]
    return bool(np.mean((d < 0.02 * d.mean()) & (problem.values > 0)) >= 0.1)
