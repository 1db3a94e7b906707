"""What a table's numbers are: scores, counts, similarities or distances."""

import numpy as np

from ..support import Array, InputError
from .equations import known_mean

KINDS = {
    "scores": "scores",
    "counts": "counts of responses",
    "similarity": "similarities",
    "dissimilarity": "distances",
}
ASK = "say which with --kind scores, counts, similarity or dissimilarity"


def guess_kind(values: Array) -> tuple[str, str]:
    """Return the kind of square values[seed, i, j] and the reason, or refuse if it is unclear.

    >>> guess_kind(np.array([[[0.0, 3], [3, 0]]]))
    ('dissimilarity', 'the diagonal is 0')
    """
    mean = known_mean(values)
    own = mean.diagonal()
    others = np.where(np.eye(len(mean)), np.nan, mean)
    if np.isnan(own).all():
        raise InputError(f"with no diagonal these could be similarities or distances: {ASK}")
    is_symmetric = not (abs(values - values.mT) > 1e-9).any()
    if not np.nan_to_num(own).any() or _is_least_on_the_diagonal(own, others):
        return _with_a_small_diagonal(mean, own, others)
    if len(values) == 1 and (reason := why_counts(blanks_as_zeros(mean))):
        return "counts", reason
    if len(values) > 1:
        return "scores", "there are seeds"
    if not is_symmetric:
        return "scores", "the matrix is not symmetric"
    if np.nanmean(own) < np.nanmean(mean) - 1e-9 * abs(np.nanmean(mean)):
        raise InputError(f"the diagonal is small, as for distances, but not the least: {ASK}")
    return "similarity", "the matrix is symmetric with a large diagonal"


def blanks_as_zeros(counts: Array) -> Array:
    """Fill the blanks of a pivot table, which counts down to 1 and then writes nothing.

    >>> blanks_as_zeros(np.array([9, 1, np.nan])), blanks_as_zeros(np.array([9, 0, np.nan]))
    (array([9., 1., 0.]), array([ 9.,  0., nan]))
    """
    if np.nanmin(counts, initial=np.inf) in (1, 2):
        return np.nan_to_num(counts)
    return counts


def _is_least_on_the_diagonal(own: Array, others: Array) -> bool:
    known = others[~np.isnan(others)]
    return bool(len(known) > 2 and np.nanmean(own) < np.quantile(known, 0.05) - 0.25 * known.std())


def _with_a_small_diagonal(mean: Array, own: Array, others: Array) -> tuple[str, str]:
    is_zero = not np.nan_to_num(own).any()
    reason = "the diagonal is 0" if is_zero else "the diagonal is the least"
    lopsided = np.nan_to_num(known_mean((others - others.T) ** 2, axis=None))
    is_lopsided = lopsided > 0.1 * np.nanvar(others) if not np.isnan(others).all() else False
    if is_lopsided or np.nan_to_num(known_mean(others, axis=None)) < 0:
        raise InputError(f"{reason}, as for distances, but the rest is not like them: {ASK}")
    if is_zero and _large_means_alike(mean[:200, :200]):
        return "similarity", "the diagonal is 0, but pairs with large values have like rows"
    return "dissimilarity", reason


def _large_means_alike(matrix: Array) -> bool:
    """Alike stimuli relate alike to all the others. See whether large values go with that."""
    x = np.ma.masked_invalid(np.where(np.eye(len(matrix)), np.nan, matrix))
    i, j = np.triu_indices(len(x), 1)
    if len(x) < 8 or not x.std():
        return False
    return bool(np.ma.corrcoef(x[i, j], abs(x[i] - x[j]).mean(1))[0, 1] < -0.4)


def why_counts(matrix: Array) -> str:
    """Return the reason for which one square matrix is counts of responses, or "" if it is not.

    Counts share out a row's trials, so the diagonal varies at least as much as the rows' totals.
    Scores, and percentages of "same", instead have a steady diagonal in rows of any total.

    >>> why_counts(np.array([[90, 8, 2], [5, 40, 5], [1, 30, 169]]))
    'whole numbers, largest on the diagonal'
    >>> why_counts(np.array([[95, 80, 5], [70, 96, 75], [2, 20, 94]]))
    ''
    """
    if not (matrix >= 0).all() or not matrix.any():
        return ""
    n = len(matrix)
    totals = matrix.sum(1)
    own = matrix.diagonal()
    if own.mean() <= 1.5 * (matrix.sum() - own.sum()) / (n * n - n):
        return ""
    is_symmetric = np.array_equal(matrix, matrix.T)
    if (matrix % 1).any():
        rounding = max(0.002 * n, 0.011 * n**0.5)  # of shares that are written to two places
        for whole in 1, 100:
            if not is_symmetric and (abs(totals / whole - 1) < rounding).all():
                return f"each row sums to {whole}"
        return ""
    if is_symmetric and (np.ptp(own) == 0 or np.ptp(totals) > 0):
        return ""
    if totals.std() / totals.mean() > 1.5 * own.std() / own.mean():
        return ""
    return "whole numbers, largest on the diagonal"
