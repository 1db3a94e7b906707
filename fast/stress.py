"""Stress and its descent, for many starts at once."""

from typing import Any

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]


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


class _Stress:
    """Stress over a list of pairs, for many configurations x[dimension, configuration, point]."""

    def __init__(
        self, n: int, pairs: Array, values: Array, weights: Array | None, ties: str
    ) -> None:
        order = np.argsort(values)
        self.n, self.ties, self.values = n, ties, values[order]
        self.pairs = pairs.take(order, axis=0)
        self.weights = None if weights is None else weights[order]
        signs = np.tile([1.0, -1.0], len(order))
        rows = np.arange(0, pairs.size + 1, 2, dtype=np.int32)
        self.incidence = scipy.sparse.csr_array((signs, self.pairs.ravel(), rows), (len(order), n))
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

        def stop_when_level(intermediate_result: scipy.optimize.OptimizeResult) -> None:
            nonlocal last
            gain, last = last - intermediate_result.fun, intermediate_result.fun
            if gain < tolerance * last or last < 1e-14:
                raise StopIteration

        options = {"maxiter": steps, "ftol": 0, "gtol": 1e-12}
        best = scipy.optimize.minimize(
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
        return scipy.optimize.isotonic_regression(y[0], weights=None if w is None else w[0]).x[None]
    lift = np.arange(len(y))[:, None] * (y.max() + 1)
    fit = scipy.optimize.isotonic_regression(
        (y + lift).ravel(), weights=None if w is None else w.ravel()
    )
    return fit.x.reshape(y.shape) - lift
