"""A symmetric matrix kept as a sum of weighted products of designs, AᵀWB.

A design is sparse, but for the dense matrices of data that it passes through. The sum can then be
applied to a vector at the cost of a gradient, or be written out by BLAS and sparse products.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from genstory.algebra.axes import Array

type Sparse = sparse.csr_array
# For each dense map, a matrix on its results; and under None, one on the coordinates themselves.
type Design = Mapping[DenseMap | None, Sparse]
type _Part = tuple[Array, Array | Sparse]  # some rows of a design: their columns, and the entries

_CHUNK = 4_000_000  # entries of a design that are made dense at a time
_FILLED = 0.25  # the share of entries from which BLAS is quicker than a sparse product
_LARGE_BLOCK = 100  # columns, from which a dense block is kept dense


@dataclass(frozen=True, eq=False)
class DenseMap:
    """From the coordinates to sets of weights, and from each set to its product with the data."""

    data: Array  # (weight, row)
    weights: Sparse  # (set × weight, coordinate)

    @property
    def sets(self) -> int:
        return int(self.weights.shape[0]) // len(self.data)

    @cached_property
    def by_row(self) -> Array:
        return np.ascontiguousarray(self.data.T)

    def times(self, vector: Array) -> Array:
        return np.ravel((self.weights @ vector).reshape(self.sets, -1) @ self.data)

    def transposed_times(self, vector: Array) -> Array:
        return np.asarray(np.ravel(vector.reshape(self.sets, -1) @ self.data.T) @ self.weights)

    def squares_times(self, vector: Array) -> Array:
        """The same, with each entry squared."""
        by_set, step = vector.reshape(self.sets, -1), 1 + _CHUNK // 100 // self.data.shape[1]
        starts = range(0, len(self.data), step)
        sums = np.hstack([by_set @ np.square(self.data[at : at + step]).T for at in starts])
        return np.asarray(np.ravel(sums) @ self.weights.power(2))

    def restricted(self, columns: Array) -> "DenseMap":
        weights = self.weights[:, columns]
        is_used = np.diff(weights.indptr).reshape(self.sets, -1).any(axis=0)
        is_used[0] = True
        return DenseMap(self.data[is_used], weights[np.tile(is_used, self.sets)])

    def picked(self, picks: Sparse) -> tuple[Array, Array]:
        """`picks` times this map: the coordinates that it reaches, and its entries there."""
        width, count = len(self.data), picks.shape[0]
        sets, rows = np.divmod(picks.indices, self.data.shape[1])
        is_used = np.bincount(sets, minlength=self.sets) > 0
        used = int(is_used.sum())
        places = np.repeat(np.arange(count) * used, np.diff(picks.indptr))
        places += (np.cumsum(is_used) - 1)[sets]
        shape = (count * used, self.data.shape[1])
        entries = sparse.csr_array((picks.data, (places, rows)), shape=shape) @ self.by_row
        entries = entries.reshape(count, used * width)
        weights = self.weights[np.repeat(is_used, width)]
        if np.all(np.diff(weights.indptr) == 1) and np.all(np.diff(weights.indices) > 0):
            entries *= weights.data
            return weights.indices, entries
        columns = np.unique(weights.indices)
        return columns, entries @ weights[:, columns]


@dataclass(frozen=True, eq=False)
class Product:
    """The symmetric part of leftᵀ diag(weights) right."""

    left: Design
    weights: Array
    right: Design
    is_offset: bool = False  # negative, and yet outweighed by the product before it

    @property
    def is_square(self) -> bool:
        return self.left is self.right

    def root(self, size: int) -> Array:
        """Of a square with no negative weight: the R for which it is RᵀR."""
        rows = np.zeros((len(self.weights), size))
        for columns, entries in _parts(self.left, None, size):
            rows[:, columns] += dense(entries)
        rows *= np.sqrt(self.weights)[:, None]
        return rows


@dataclass(frozen=True, eq=False)
class Entries:
    """A symmetric matrix: a sparse one, plus a dense block at some rows and columns."""

    scattered: Sparse
    places: Array
    block: Array

    def diagonal(self) -> Array:
        diagonal = np.asarray(self.scattered.diagonal())
        diagonal[self.places] += self.block.diagonal()
        return diagonal

    def part(self, places: Array) -> "Entries":
        """These rows and columns alone, in rising order."""
        (kept,) = np.isin(self.places, places).nonzero()
        block, own = self.block[np.ix_(kept, kept)], places.searchsorted(self.places[kept])
        return Entries(self.scattered[places][:, places], own, block)

    def between(self, rows: Array, columns: Array) -> Array:
        whole = np.asarray(self.scattered[rows][:, columns].toarray())
        across, down = (np.isin(self.places, x) for x in (rows, columns))
        own = (rows.searchsorted(self.places[across]), columns.searchsorted(self.places[down]))
        whole[np.ix_(*own)] += self.block[np.ix_(across, down)]
        return whole

    def toarray(self) -> Array:
        whole = np.asarray(self.scattered.toarray())
        whole[np.ix_(self.places, self.places)] += self.block
        return whole


@dataclass(frozen=True, eq=False)
class Gram:
    size: int
    products: tuple[Product, ...]

    @cached_property
    def maps(self) -> list[DenseMap]:
        designs = (design for each in self.products for design in (each.left, each.right))
        return list(dict.fromkeys(key for design in designs for key in design if key))

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(each.weights).all() for each in self.products)

    def images(self, vector: Array) -> dict[DenseMap | None, Array]:
        return {None: vector, **{key: key.times(vector) for key in self.maps}}

    @cached_property
    def _identities(self) -> set[int]:
        """The matrices that only pass a map's results on, by their ids."""
        designs = (design for each in self.products for design in (each.left, each.right))
        matrices = {id(x): x for design in designs for x in design.values()}
        return {key for key, x in matrices.items() if _is_identity(x)}

    def times(self, vector: Array) -> Array:
        images, sums = self.images(vector), dict[DenseMap | None, Array]()
        for each in self.products:
            ways = [(each.left, each.right), (each.right, each.left)][: 2 - each.is_square]
            for first, second in ways:
                middle = reduce(np.add, (self._by(x, images[key]) for key, x in first.items()))
                middle = middle * (each.weights if each.is_square else each.weights / 2)
                for key, matrix in second.items():
                    part = middle if id(matrix) in self._identities else middle @ matrix
                    sums[key] = sums[key] + part if key in sums else part
        parts = (key.transposed_times(x) if key else x for key, x in sums.items())
        return np.asarray(sum(parts, np.zeros(self.size)))

    def _by(self, matrix: Sparse, vector: Array) -> Array:
        return vector if id(matrix) in self._identities else np.asarray(matrix @ vector)

    def rough_diagonal(self) -> Array:
        """Of the squares, as if no coordinate reached a row in two ways: enough to scale by."""
        sums: dict[DenseMap | None, Array] = {}
        for each in (each for each in self.products if each.is_square):
            for key, matrix in each.left.items():
                sums[key] = sums.get(key, 0.0) + each.weights @ matrix.power(2)
        parts = (key.squares_times(x) if key else x for key, x in sums.items())
        return np.asarray(sum(parts, np.zeros(self.size)))

    def semidefinite(self) -> "Gram":
        """A matrix near this one that has no negative eigenvalue, as Gauss and Newton's is."""
        squares = (each for each in self.products if each.is_square)
        kept = (x if x.is_offset else replace(x, weights=np.abs(x.weights)) for x in squares)
        return Gram(self.size, tuple(kept))

    def restricted(self, columns: Array) -> "Gram":
        """These rows and columns alone, in rising order."""
        if len(columns) == self.size:
            return self
        maps = {key: key.restricted(columns) for key in self.maps}

        def narrowed(design: Design) -> Design:
            return {key and maps[key]: x if key else x[:, columns] for key, x in design.items()}

        products = []
        for each in self.products:
            left = narrowed(each.left)
            right = left if each.is_square else narrowed(each.right)
            products.append(replace(each, left=left, right=right))
        return Gram(len(columns), tuple(products))

    @property
    def dense_work(self) -> float:
        """About how many multiplications it takes to write the matrix out and factor it."""
        widths = [(len(x.weights), _width(x.left)) for x in self.products if x.is_square]
        return float(sum(rows * width**2 + width**3 / 3 for rows, width in widths))

    @property
    def widest(self) -> int:
        """About the size of the largest dense block."""
        widths = (_width(each.left) for each in self.products if each.is_square)
        return min(max(widths, default=0), self.size)

    def entries(self) -> Entries:
        blocks: dict[bytes, tuple[Array, Array]] = {}
        triples = [(np.zeros(0), np.zeros(0, np.intp), np.zeros(0, np.intp))]
        for rows, columns, block in (x for each in self.products for x in _blocks(each, self.size)):
            if rows is columns and len(rows) >= _LARGE_BLOCK and isinstance(block, np.ndarray):
                known = blocks.setdefault(rows.tobytes(), (rows, block))[1]
                if known is not block:
                    known += block
            else:
                part = sparse.coo_array(block)
                triples.append((part.data, rows[part.row], columns[part.col]))
        values, *indexes = map(np.concatenate, zip(*triples, strict=True))
        half = sparse.csr_array((0.5 * values, tuple(indexes)), shape=(self.size, self.size))
        return Entries(half + half.T, *_joined(list(blocks.values())))


def dense(matrix: Array | Sparse) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def applied(design: Design, images: Mapping[DenseMap | None, Array]) -> Array:
    first, *others = (matrix @ images[key] for key, matrix in design.items())
    return np.asarray(sum(others, first))


def _is_identity(matrix: Sparse) -> bool:
    if not matrix.shape[0] == matrix.shape[1] == matrix.nnz:
        return False
    return bool(np.all(matrix.diagonal() == 1))


def _width(design: Design) -> int:
    """The most coordinates that one row reaches."""
    counts = ((key, int(np.diff(x.indptr).max(initial=0))) for key, x in design.items())
    return sum(len(key.data) * min(count, key.sets) if key else count for key, count in counts)


def _joined(blocks: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    if len(blocks) == 1:
        return blocks[0]
    places = np.unique(np.concatenate([np.zeros(0, np.intp), *(rows for rows, _ in blocks)]))
    whole = np.zeros((len(places),) * 2)
    for rows, block in blocks:
        whole[np.ix_(*(places.searchsorted(rows),) * 2)] += block
    return places, whole


def _blocks(product: Product, size: int) -> Iterator[tuple[Array, Array, Array | Sparse]]:
    """Rows, columns and entries, whose sum has the product as its symmetric part."""
    count, designs = len(product.weights), (product.left, product.right)
    # A chunk that keeps to one set of weights has no zeros for the others.
    step = min((key.data.shape[1] for design in designs for key in design if key), default=count)
    step = max(min(step, _CHUNK // max(1, *map(_width, designs))), 1)
    for at in range(0, count, step):
        rows = slice(at, at + step) if step < count else None
        weights, left = product.weights[at : at + step], _parts(product.left, rows, size)
        right = left if product.is_square else _parts(product.right, rows, size)
        for i, (first, one) in enumerate(left):
            for j, (second, other) in enumerate(right):
                if not product.is_square or i <= j:
                    twice = product.is_square and i < j
                    yield first, second, _weighted(one, weights * (1 + twice), other)


def _parts(design: Design, rows: slice | None, size: int) -> list[_Part]:
    parts: list[_Part] = []
    for key, whole in design.items():
        matrix = whole if rows is None else whole[rows]
        if key:
            parts.append(key.picked(matrix))
            continue
        counts = np.bincount(matrix.indices, minlength=size)
        is_filled = counts >= _FILLED * matrix.shape[0]
        full, rest = np.flatnonzero(is_filled), np.flatnonzero(~is_filled & (counts > 0))
        if len(full) < 4 or matrix.shape[0] < 4:  # too few for BLAS to matter
            parts.append((np.arange(size), matrix))
        else:
            parts += [(full, matrix[:, full].toarray()), (rest, matrix[:, rest])]
    return parts


def _weighted(left: Array | Sparse, weights: Array, right: Array | Sparse) -> Array | Sparse:
    if not isinstance(left, np.ndarray):
        data = left.data * np.repeat(weights, np.diff(left.indptr))
        return sparse.csr_array((data, left.indices, left.indptr), shape=left.shape).T @ right
    if not isinstance(right, np.ndarray):
        return _weighted(right, weights, left).T
    for sign in (1, -1) if left is right else ():
        if np.all(sign * weights >= 0):  # BLAS does half the work for a matrix times itself
            root = left * np.sqrt(sign * weights)[:, None]
            square = root.T @ root
            square *= sign
            return square
    return (left * weights[:, None]).T @ right
