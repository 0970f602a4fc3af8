"""Factor a symmetric matrix that is small independent blocks, but for a border: an arrow.

The blocks are solved all at once, and the border by its Schur complement. A dense matrix is all
border. Directions with no curvature are set apart, so the root is that of a generalised inverse.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from genstory.algebra.axes import Array
from genstory.numerics.quadratic.gram import Entries, Sparse, dense
from genstory.numerics.quadratic.roots import Root

# Beside a unit diagonal. With less curvature, rounding would reach a standard error's sixth digit.
LEAST_CURVATURE = 1e-10

_NEGATIVE = 1e-8  # a curvature below minus this is more than rounding
_LARGEST_BLOCK = 100
_FILLED = 0.1  # the share of entries from which the border's coupling is kept dense
_CHUNK = 4_000_000  # entries


@dataclass(frozen=True, eq=False)
class Layout:
    inner: Array  # the coordinates in blocks
    labels: Array  # the block of each
    border: Array


def layout_of(matrix: Entries, groups: Sequence[Array]) -> Layout:
    """Each group of coordinates, from the largest down, joins the blocks if they stay small."""
    is_inner, labels = np.zeros(matrix.scattered.shape[0], dtype=bool), np.zeros(0, dtype=np.intp)
    for group in sorted(groups, key=len, reverse=True):
        if len(group) < 2 or _LARGEST_BLOCK * len(group) < len(labels):
            break
        joined = is_inner.copy()
        joined[group], joined[matrix.places] = True, False
        if not np.array_equal(joined, is_inner):
            parts = connected_components(matrix.scattered[joined][:, joined], directed=False)[1]
            if np.bincount(parts).max() <= _LARGEST_BLOCK:
                is_inner, labels = joined, parts
    return Layout(np.flatnonzero(is_inner), labels, np.flatnonzero(~is_inner))


@dataclass(frozen=True, eq=False)
class Arrow(Root):
    """F = [U | (E − U·Y)·L⁻ᵀ], with U for the blocks and L for the border's Schur complement."""

    units: Array  # the root of the matrix's diagonal
    blocks: Sparse  # U
    embedding: Sparse  # E
    coupling: Array | Sparse  # Y
    lower: Array  # L
    flat: Sparse  # columns along which there is no curvature

    @property
    def size(self) -> int:
        return len(self.units)

    @property
    def rank(self) -> int:
        return int(self.blocks.shape[1]) + len(self.lower)

    def times(self, white: Array) -> Array:
        inner, border = np.split(white, [self.blocks.shape[1]])
        border = _solved(self.lower, border, "T")
        return np.asarray(self.blocks @ (inner - self.coupling @ border) + self.embedding @ border)

    def transposed_times(self, vector: Array) -> Array:
        inner = vector @ self.blocks
        border = _solved(self.lower, vector @ self.embedding - inner @ self.coupling)
        return np.concatenate([inner, border])

    def solve(self, vector: Array) -> Array:
        return self.times(self.transposed_times(vector))

    def _parts(self, slopes: Array | Sparse) -> tuple[Array | Sparse, Array]:
        inner = slopes @ self.blocks
        border = dense(slopes @ self.embedding) - dense(inner @ self.coupling)
        return inner, _solved(self.lower, border.T).T

    def mapped(self, slopes: Array | Sparse) -> Array:
        inner, border = self._parts(slopes)
        return np.hstack([dense(inner), border])

    def variances(self, slopes: Array | Sparse) -> Array:
        step = 1 + _CHUNK // (1 + len(self.lower))
        parts = (self._parts(slopes[at : at + step]) for at in range(0, slopes.shape[0], step))
        sums = ((inner**2).sum(axis=1) + np.square(rest).sum(axis=1) for inner, rest in parts)
        return np.concatenate([np.zeros(0), *sums])


def _solved(lower: Array, sides: Array, way: str = "N") -> Array:
    if not sides.size:
        return sides
    return np.asarray(linalg.solve_triangular(lower, sides, way, lower=True, check_finite=False))


def factored(matrix: Entries, layout: Layout) -> Arrow | None:
    """None if the matrix has a negative eigenvalue, or is not finite."""
    diagonal, inner, border = matrix.diagonal(), layout.inner, layout.border
    if not (np.all(diagonal >= 0) and np.isfinite(matrix.scattered.data).all()):
        return None
    units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    scale = sparse.diags_array(1 / units, format="csr")
    scaled = scale @ matrix.scattered @ scale
    rows = scaled[inner]
    values, vectors = _block_eigen(rows[:, inner], layout.labels)
    is_curved = values > LEAST_CURVATURE
    blocks = vectors[:, is_curved] @ sparse.diags_array(values[is_curved] ** -0.5)
    across, level = rows[:, border], vectors[:, ~is_curved]
    if np.any(values < -_NEGATIVE) or np.any(np.abs((level.T @ across).data) > _NEGATIVE**0.5):
        return None
    coupling = sparse.csr_array(blocks.T @ across)
    coupling = coupling.toarray() if coupling.nnz > _FILLED * np.prod(coupling.shape) else coupling
    schur = _corner(matrix, scaled, border, units)
    if len(inner):
        schur -= dense(coupling.T @ coupling)
    if (pivoted := _pivoted_cholesky(schur)) is None:
        return None
    lower, kept, null = pivoted
    to_inner, to_border = scale[:, inner], scale[:, border]
    blocks = sparse.csr_array(to_inner @ blocks)
    flat = [to_inner @ level, sparse.csr_array(to_border @ null - blocks @ (coupling @ null))]
    return Arrow(
        units,
        blocks,
        to_border[:, kept],
        coupling[:, kept],
        lower,
        sparse.hstack(flat, format="csr"),
    )


def _corner(matrix: Entries, scaled: Sparse, border: Array, units: Array) -> Array:
    """The scaled matrix's rows and columns of the border."""
    scale = 1 / units[matrix.places]
    block = matrix.block * scale
    block *= scale[:, None]
    if len(block) < len(border):
        block, part = np.zeros((len(border),) * 2), block
        block[np.ix_(*(border.searchsorted(matrix.places),) * 2)] = part
    rest = scaled[border][:, border].tocoo()
    block[rest.row, rest.col] += rest.data
    return np.asarray(block)


def _block_eigen(matrix: Sparse, labels: Array) -> tuple[Array, sparse.csc_array]:
    """Eigenvalues and vectors, with all the blocks of one size solved at once."""
    entries, count = matrix.tocoo(), len(labels)
    sizes, members = np.bincount(labels)[labels], np.argsort(labels, kind="stable")
    values, vectors = np.empty(count), sparse.csc_array((count, count))
    for size in np.flatnonzero(np.bincount(sizes)):
        places, slots = members[sizes[members] == size], np.empty(count, dtype=np.intp)
        slots[places] = np.arange(len(places))
        stack, own = np.zeros((len(places), size)), sizes[entries.row] == size
        stack[slots[entries.row[own]], slots[entries.col[own]] % size] = entries.data[own]
        places = places.reshape(-1, size)
        if size == 1:
            values[places], parts = stack, np.ones(len(stack))
        else:
            values[places], parts = np.linalg.eigh(stack.reshape(-1, size, size))
        indexes = (np.repeat(places, size), np.tile(places, size).ravel())
        vectors = vectors + sparse.csc_array((parts.ravel(), indexes), shape=vectors.shape)
    return values, vectors


def _pivoted_cholesky(matrix: Array) -> tuple[Array, Array, Array] | None:
    """The factor of the independent columns, which those are, and the null vectors."""
    size = len(matrix)
    if not np.isfinite(matrix).all():
        return None
    if matrix.diagonal().max(initial=0.0) <= LEAST_CURVATURE:  # LAPACK takes any first pivot
        factor, order, rank = matrix, np.arange(size), 0
    else:
        factor, order, rank, _ = linalg.lapack.dpstrf(matrix.T, tol=LEAST_CURVATURE, lower=True)
        order = order - 1
    lower, below = np.asfortranarray(factor[:rank, :rank]), factor[rank:, :rank]
    kept, dropped = order[:rank], order[rank:]
    if np.any(np.abs(matrix[np.ix_(dropped, dropped)] - below @ below.T) > _NEGATIVE):
        return None
    null = np.zeros((size, size - rank))
    null[dropped], null[kept] = np.eye(size - rank), -_solved(lower, below.T, "T")
    return lower, kept, null
