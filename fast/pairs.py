"""The known pairs of NMDS's points, in order of dissimilarity, for many starts at once."""

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..support import Array, InputError

MOST_POINTS = 6000


class Pairs:
    """Pairs of n points. Anything that is measured on them is [start, pair]."""

    def __init__(
        self, n: int, ends: Array, dissimilarities: Array, weights: Array | None, ties: str
    ) -> None:
        order = np.argsort(dissimilarities)
        self.n = n
        self.ties = ties
        self.ends = ends.take(order, axis=0)  # [pair, 2]: its two points
        self.dissimilarities = dissimilarities[order]
        self.weights = None if weights is None else weights[order]
        # A sparse matrix with a row for each pair: 1 at its first point, and -1 at its second.
        signs = np.tile([1.0, -1.0], len(order))
        row_starts = np.arange(0, ends.size + 1, 2, dtype=np.int32)
        parts = signs, self.ends.ravel(), row_starts
        self.incidence = scipy.sparse.csr_array(parts, (len(order), n))
        self.transposed = self.incidence.T
        # A run is the pairs of one dissimilarity.
        begins_run = np.r_[True, self.dissimilarities[1:] != self.dissimilarities[:-1]]
        ends_run = np.r_[begins_run[1:], True]
        self.tied = np.flatnonzero(~(begins_run & ends_run))
        self.has_ties = len(self.tied) > 0
        if self.has_ties:
            self.run_starts = np.flatnonzero(begins_run)
            self.run_lengths = np.diff(self.run_starts, append=len(order))
            self.run_weights = np.add.reduceat(self.weighted(np.ones(len(order))), self.run_starts)
            self.run_of_tied = np.cumsum(begins_run)[self.tied]

    def __len__(self) -> int:
        return len(self.dissimilarities)

    def sample(self, count: int, rng: Generator) -> "Pairs":
        """Draw some of the pairs."""
        chosen = np.sort(rng.choice(len(self), count, replace=False))
        weights = None if self.weights is None else self.weights[chosen]
        return Pairs(self.n, self.ends[chosen], self.dissimilarities[chosen], weights, self.ties)

    def differences(self, x: Array) -> Array:
        """Return [dimension, start, pair]: the first point less the second."""
        if x.shape[1] == 1:  # for one start, the sparse product is the quicker
            return np.array([self.incidence @ axis[0] for axis in x])[:, None]
        return np.asarray(x.take(self.ends[:, 0], axis=2) - x.take(self.ends[:, 1], axis=2))

    def sum_at_points(self, by_difference: Array) -> Array:
        """Return [dimension, start, point], from the slopes in the differences."""
        return np.array([(self.transposed @ axis.T).T for axis in by_difference])

    def weighted(self, values: Array) -> Array:
        """Multiply by the pairs' weights, if they have any."""
        return values if self.weights is None else values * self.weights

    def rising_fit(self, d: Array) -> Array:
        """Return the monotone regression of each start's distances."""
        return _isotonic(
            d, None if self.weights is None else np.broadcast_to(self.weights, d.shape)
        )

    def rising_fit_with_ties_pooled(self, d: Array) -> Array:
        """Return the same, with one value for each run of ties."""
        means = np.add.reduceat(self.weighted(d), self.run_starts, axis=1) / self.run_weights
        fit = _isotonic(means, np.broadcast_to(self.run_weights, means.shape))
        return fit.repeat(self.run_lengths, axis=1)

    def rising_fit_with_ties_sorted(self, d: Array) -> Array:
        """Return the same, with each run of ties in its best order, which is that of d."""
        # Adding a fraction to a run's number sorts within the runs, all in one call.
        within_run = d[:, self.tied] / (2 * d.max() + 1e-300)
        order = self.tied[np.argsort(self.run_of_tied + within_run)]
        start = np.arange(len(d))[:, None]

        def sorted_within_runs(values: Array) -> Array:
            moved = values.copy()
            moved[:, self.tied] = values[start, order]
            return moved

        weights = None
        if self.weights is not None:
            weights = sorted_within_runs(np.broadcast_to(self.weights, d.shape))
        fit = _isotonic(sorted_within_runs(d), weights)
        fit[start, order] = fit[:, self.tied]
        return fit


def _isotonic(y: Array, weights: Array | None) -> Array:
    """Fit each row with a rising sequence. Rows are lifted apart, so that one call fits all."""
    flat_weights = None if weights is None else weights.ravel()
    if len(y) == 1:
        return np.asarray(scipy.optimize.isotonic_regression(y[0], weights=flat_weights).x[None])
    lift = np.arange(len(y))[:, None] * (y.max() + 1)
    fit = scipy.optimize.isotonic_regression((y + lift).ravel(), weights=flat_weights)
    return np.asarray(fit.x.reshape(y.shape) - lift)


def unmasked(values: ArrayLike) -> Array:
    """Return an array of floats, with NaN wherever a masked array is masked.

    >>> unmasked(np.ma.masked_equal([1, -9], -9))
    array([ 1., nan])
    """
    return np.asarray(np.ma.filled(np.ma.asarray(values, float), np.nan))


def read_dissimilarities(
    dissimilarity: ArrayLike, weights: ArrayLike | None, ties: str
) -> tuple[Array, Pairs]:
    """Check NMDS's input. Return the matrix, with NaN for what is missing, and its known pairs."""
    shape = np.shape(dissimilarity)
    _check_form(shape, weights, ties)
    n = shape[0]
    matrix = unmasked(dissimilarity)
    upper = ~np.tri(n, dtype=bool)
    values = _one_triangle(matrix, upper, "dissimilarities")
    w = None
    if weights is not None:
        w = _one_triangle(unmasked(weights), upper, "weights")
        values[~(w > 0)] = np.nan
    ends = np.stack([axis[upper] for axis in np.broadcast_arrays(*np.ogrid[:n, :n])], 1, dtype="i")
    known = ~np.isnan(values)
    if not known.all() or np.isnan(matrix).any():
        matrix = np.zeros(shape)
        matrix[upper] = matrix.T[upper] = values
        ends = ends[known]
        values = values[known]
        w = None if w is None else w[known]
        links = scipy.sparse.csr_array(~np.isnan(matrix))
        if scipy.sparse.csgraph.connected_components(links, return_labels=False) > 1:
            raise InputError("the known dissimilarities must link every point to the others")
    if np.ptp(values) == 0:
        raise InputError("the dissimilarities are all equal, so they have no order to embed")
    if (matrix.diagonal() >= values.max()).all():
        raise InputError("the diagonal is the largest entry: these look like similarities")
    return matrix, Pairs(n, ends, values, w, ties)


def _check_form(shape: tuple[int, ...], weights: ArrayLike | None, ties: str) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 3:
        raise InputError(f"dissimilarities must be a square matrix of 3 or more rows, not {shape}")
    if shape[0] > MOST_POINTS:
        raise InputError(f"NMDS takes at most {MOST_POINTS:,} points, not {shape[0]:,}")
    if ties not in ("primary", "secondary"):
        raise InputError(f"ties must be 'primary' or 'secondary', not {ties!r}")
    if weights is not None and np.shape(weights) != shape:
        raise InputError(f"weights must have the shape {shape}, not {np.shape(weights)}")


def _one_triangle(matrix: Array, upper: Array, name: str) -> Array:
    """Return each pair's value, from whichever side of the diagonal has it."""
    above: Array = matrix[upper]
    below = matrix.T[upper]
    if not np.array_equal(above, below):
        if (abs(above - below) > 1e-6 * np.nanmax(abs(above), initial=0)).any():
            raise InputError(f"{name} must be symmetric: average the two directions first")
        above = np.fmax(above, below)
    if (above < 0).any() or np.isinf(above).any():
        raise InputError(f"{name} must be finite and 0 or more; mark a missing one with NaN")
    return above
