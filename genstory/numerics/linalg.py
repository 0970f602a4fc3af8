"""Dense linear algebra that NumPy has no one call for."""

import numpy as np

from genstory.algebra.axes import Array

_BLOCK = 2048  # rows factored at a time, in the cache
_LARGE = 500  # rows and columns, from which a cubic cost outweighs looking for zeros
_SPARSE = 0.01  # the share of entries that are not zero


def qr_factor(columns: Array) -> Array:
    """A short R with RᵀR = CᵀC, by tall-skinny QR: that of stacked factors is that of all rows."""
    step = max(_BLOCK, 4 * columns.shape[1])
    while len(columns) > step:
        starts = range(0, len(columns), step)
        columns = np.vstack([np.linalg.qr(columns[at : at + step], mode="r") for at in starts])
    return np.linalg.qr(columns, mode="r")


def symmetric_eigen(matrix: Array) -> tuple[Array, Array]:
    """As `np.linalg.eigh`; but a large matrix's independent blocks are each solved alone."""
    if not _is_sparse(matrix):
        return np.linalg.eigh(matrix)
    from scipy.sparse import csgraph, csr_array

    parts = csgraph.connected_components(csr_array(matrix), directed=False)[1]
    sizes, members = np.bincount(parts)[parts], np.argsort(parts, kind="stable")
    values, vectors = np.empty(len(matrix)), np.zeros(matrix.shape)
    for size in np.unique(sizes):  # all the blocks of one size at once
        places = members[sizes[members] == size].reshape(-1, size)
        blocks = places[:, :, None], places[:, None, :]
        values[places], vectors[blocks] = np.linalg.eigh(matrix[blocks])
    rising = np.argsort(values, kind="stable")
    return values[rising], vectors[:, rising]


def product(left: Array, right: Array) -> Array:
    """`left @ right`, without the work on the zeros of a large and sparse `right`."""
    if not (_is_sparse(right) and np.isfinite(left).all()):  # 0 × inf must stay NaN
        return np.asarray(left @ right)
    from scipy.sparse import csc_array

    return np.asarray(left @ csc_array(right))


def _is_sparse(matrix: Array) -> bool:
    return min(matrix.shape) >= _LARGE and int(np.count_nonzero(matrix)) < _SPARSE * matrix.size
