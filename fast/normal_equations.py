"""The normal equations of a model for the cells of a matrix, without forming its Jacobian.

Cell (i, j) depends on the parameters of stimulus i, on those of stimulus j, and on a few shared
ones. So nearly all of the Jacobian is 0, and J'WJ costs no more than its own size.
"""

import numpy as np

from ..support import Array


def normal_equations(
    by_row: Array, by_column: Array, by_shared: Array, weight: Array, residual: Array
) -> tuple[Array, Array]:
    """Return J'WJ and J'Wr for each version of the data.

    by_row[a, version, i, j] is the slope of cell (i, j) in parameter a of stimulus i, and by_column
    the same for stimulus j. The parameters are ordered as [a, stimulus], and then the shared ones.
    """
    kinds, versions, n, _ = by_row.shape
    shared = np.concatenate([by_shared, residual[None]])  # the residual rides along, last
    flat = shared.reshape(len(shared), versions, -1).swapaxes(0, 1)
    size = kinds * n
    both = np.empty((versions, size + len(by_shared), size + len(shared)))
    both[:, size:, size:] = (flat[:, :-1] * weight.reshape(versions, 1, -1)) @ flat.mT
    if kinds:
        # With the axes (version, stimulus, parameter, other stimulus), each sum is a product.
        row = by_row.transpose(1, 2, 0, 3)
        column = by_column.transpose(1, 3, 0, 2)
        weighted_row = row * weight[:, :, None]
        weighted_column = column * weight.mT[:, :, None]
        across = np.einsum("riaj,brij->raibj", weighted_row, by_column)
        own = weighted_row @ row.mT + weighted_column @ column.mT
        np.einsum("raibi->riab", across)[:] += own / 2
        across = across.reshape(versions, size, size)
        np.add(across, across.mT, out=both[:, :size, :size])
        mixed = weighted_row @ shared.transpose(1, 2, 3, 0)
        mixed += weighted_column @ shared.transpose(1, 3, 2, 0)
        both[:, :size, size:] = mixed.swapaxes(1, 2).reshape(versions, size, -1)
        both[:, size:, :size] = both[:, :size, size:-1].mT
    return both[..., :-1], both[..., -1]
