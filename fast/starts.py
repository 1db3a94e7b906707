"""NMDS's search over many starts. Stress has many valleys, and most starts end in a poor one.

All starts descend a little way together, on a sample of the pairs. Only the best go on.
"""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.random import Generator

from ..support import Array
from .pairs import Pairs

Descent = Callable[[Array, Pairs, float, int, float], tuple[Array, Array]]  # see metrics.descend


def minimise(
    function: Callable[[Array], tuple[Array, Array]], x: Array, steps: int, tolerance: float
) -> tuple[Array, Array]:
    """Run L-BFGS on the sum of a function's values for all starts. Return x, and those values."""
    values = np.zeros(0)
    last_total = np.inf

    def total_and_slope(flat: Array) -> tuple[float, Array]:
        nonlocal values
        values, slope = function(flat.reshape(x.shape))
        return values.sum(), slope.ravel()

    def stop_when_level(intermediate_result: "scipy.optimize.OptimizeResult") -> None:
        nonlocal last_total
        gain = last_total - intermediate_result.fun
        last_total = intermediate_result.fun
        if gain < tolerance * last_total or last_total < 1e-14:
            raise StopIteration

    found = scipy.optimize.minimize(
        total_and_slope,
        x.ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": steps, "ftol": 0, "gtol": 1e-12},
        callback=stop_when_level,
    )
    x = found.x.reshape(x.shape)
    if values.sum() != found.fun:  # the last trial step was rejected
        values, _ = function(x)
    return x, values


def leading_eigenvectors(
    multiply: Callable[[Array], Array], n: int, count: int, rng: Generator
) -> tuple[Array, Array]:
    """Return a symmetric matrix's largest eigenvalues and their vectors, given its product."""
    if n < 50:
        basis = np.eye(n)
    else:  # a few rounds of subspace iteration are enough for a start
        basis = rng.standard_normal((n, count + 8))
        for _ in range(4):
            basis = np.linalg.qr(multiply(basis)).Q
    values, vectors = np.linalg.eigh(basis.T @ multiply(basis))
    return values[::-1][:count], (basis @ vectors)[:, ::-1][:, :count]


class Search:
    """The search for the points with the least stress."""

    def __init__(
        self,
        descend: Descent,
        pairs: Pairs,
        dims: int,
        p: float,
        starts: int | None,
        rng: Generator,
    ) -> None:
        self.descend = descend
        self.pairs = pairs
        self.rough = pairs  # the pairs on which starts are raced
        self.dims = dims
        self.p = p
        self.starts = starts or int(np.clip(300_000 // len(pairs), 1, 200))
        self.rng = rng

    def race(self, x: Array, p: float, keep: int) -> Array:
        """Descend a little way from each start, and keep the best few."""
        at_once = max(1, 1_000_000 // len(self.rough))
        groups = [x[:, first : first + at_once] for first in range(0, x.shape[1], at_once)]
        moved, stresses = zip(*(self.descend(group, self.rough, p, 40, 1e-4) for group in groups))
        order = np.argsort(np.concatenate(stresses), kind="stable")
        return np.concatenate(moved, axis=1)[:, order[:keep]]

    def finish(self, x: Array) -> tuple[Array, float]:
        """Descend from one start [dimension, point] to the end, on all the pairs."""
        tolerance = 1e-9 if self.pairs.n < 100 else 1e-5
        x, s2 = self.descend(x[:, None], self.pairs, self.p, 1000, tolerance)
        return x[:, 0], float(s2[0])

    def first_points(self, classical: Callable[[int], Array]) -> Array:
        """Return the starts: one classical, and the others random.

        Points cannot pass each other on a line, and city-block stress is full of kinks. So those
        searches begin in a Euclidean space of 2 or more dimensions, and leave it at random angles.
        """
        n = self.pairs.n
        room = max(self.dims, 2) if self.starts > 1 else self.dims
        x = self.rng.standard_normal((room, self.starts, n))
        x[:, 0] = classical(room)
        if len(self.pairs) > 75 * room * n:
            self.rough = self.pairs.sample(25 * room * n, self.rng)
        if self.starts == 1 or (room == self.dims and self.p == 2):
            return x
        x = self.race(x, 2, keep=self.starts // 4 + 1)
        x = x[:, np.arange(self.starts) % x.shape[1]]
        turns = np.linalg.qr(self.rng.standard_normal((self.starts, room, room))).Q
        x = np.einsum("sab,bsn->asn", turns[:, : self.dims], x)
        x[:, 0] = classical(self.dims)
        return np.asarray(x)

    def best(self, classical: Callable[[int], Array]) -> tuple[Array, float]:
        """Return the best points [dimension, point] and their S^2, given the classical start."""
        x = self.first_points(classical)
        if self.starts > 1:
            quarter = self.race(x, self.p, keep=self.starts // 4 + 1)
            x = self.race(quarter, self.p, keep=self.starts // 50 + 1)
        elif self.rough is not self.pairs:
            x = self.race(x, self.p, keep=1)
        finalists = [self.finish(x[:, i]) for i in range(x.shape[1])]
        points, s2 = min(finalists, key=lambda finalist: finalist[1])
        if self.dims == 1:
            return self.reorder(points, s2)
        return points, s2

    def reorder(self, points: Array, s2: float) -> tuple[Array, float]:
        """On a line, lift a few points and drop them elsewhere, until that keeps failing."""
        failures = 0
        while failures < self.starts // 64:
            x = points[:, None].repeat(self.starts, axis=1)
            is_lifted = self.rng.random(x.shape) < 1.5 / self.pairs.n
            x[is_lifted] = self.rng.uniform(1.2 * points.min(), 1.2 * points.max(), is_lifted.sum())
            moved, moved_s2 = self.finish(self.race(x, self.p, keep=1)[:, 0])
            if moved_s2 > 0.9999 * s2 - 1e-12:
                failures += 1
            if moved_s2 < s2:
                points = moved
                s2 = moved_s2
        return points, s2
