"""An expression's Hessian and Jacobian at a point, as numbers, without their zeros."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, arrange, size_of, without
from genstory.algebra.expression import ONE, Expression, postorder, symbol, symbols_in
from genstory.algebra.linear import Affine, Term, affine
from genstory.algebra.operation import Op
from genstory.algebra.program import Program
from genstory.numerics.quadratic.gram import DenseMap, Design, Gram, Product, Sparse
from genstory.plan.curvature.products import (
    MOST_ENTRIES,
    Tangents,
    Unstructured,
    curvature_pairs,
    reach_of,
    term_key,
)
from genstory.plan.density.coordinates import Coordinates

_FEWEST_WEIGHTS = 8  # in a product with data; fewer are as quick in a sparse matrix


class Designs:
    """The design of each linear predictor, made once."""

    def __init__(self, symbols: Sequence[Expression], keeps_dense: bool = True) -> None:
        self._symbols, self._keeps_dense = symbols, keeps_dense
        self._maps: dict[Expression, DenseMap] = {}
        self._designs: dict[Expression, Design] = {}

    @property
    def weights(self) -> list[Expression]:
        """The free symbols that multiply a dense matrix of data."""
        return symbols_in(*self._maps)

    def of_term(self, term: Term, axes: Axes, coefficients: Array) -> Design:
        """One row for each element over the axes. The coefficients are the term's, as numbers."""
        full, rows = (*axes, *term.summed), size_of(axes)
        if not term.position.is_constant or size_of(full) > MOST_ENTRIES:
            raise Unstructured
        parts = (
            arrange(coefficients, term.coefficient.axes, full).flatten(),
            term.position.array(full).astype(np.int32).ravel(),
            np.arange(rows + 1, dtype=np.int32) * size_of(term.summed),
        )
        picks = sparse.csr_array(parts, shape=(rows, size_of(term.symbol.axes)))
        if term.symbol in self._maps or self._add_map(term.symbol):
            return {self._maps[term.symbol]: picks}
        return {key: picks @ matrix for key, matrix in self._of(term.symbol).items()}

    def _of(self, predictor: Expression) -> Design:
        if predictor not in self._designs:
            nodes = postorder([predictor], stop=self._add_map)
            dense = {x: symbol(f" map {k}", x.axes) for k, x in enumerate(nodes) if x in self._maps}
            form = _affine(op.substitute(predictor, dense), [*self._symbols, *dense.values()])
            sources: dict[DenseMap | None, Sequence[Expression]] = {None: self._symbols}
            sources |= {self._maps[x]: [own] for x, own in dense.items()}
            self._designs[predictor] = {
                key: replace(form, terms=terms).design(predictor.axes, symbols)
                for key, symbols in sources.items()
                if (terms := tuple(term for term in form.terms if term.symbol in symbols))
            }
        return self._designs[predictor]

    def _add_map(self, x: Expression) -> bool:
        """Whether the node is a matrix of data times weights."""
        if x in self._maps or x.operation != Op.CONTRACT or not self._keeps_dense:
            return x in self._maps
        weights, data = sorted(x.arguments, key=lambda part: part.is_constant)
        sets, rows = without(weights.axes, x.detail), without(data.axes, x.detail)
        if not rows or (*sets, *rows) != x.axes or size_of(x.detail) < _FEWEST_WEIGHTS:
            return False
        self._maps[x] = DenseMap(
            data.array((*x.detail, *rows)).reshape(size_of(x.detail), -1),
            _affine(weights, self._symbols).design((*sets, *x.detail), self._symbols),
        )
        return True


def _affine(x: Expression, symbols: Sequence[Expression]) -> Affine:
    if any(reach_of(part) > MOST_ENTRIES for part in postorder([x])):
        raise Unstructured
    form = affine(x, symbols)
    if form is None or not form.has_constant_design:
        raise Unstructured
    return form


class Curvature:
    """Minus the Hessian of a number, as a function of the point. Raises `Unstructured`."""

    def __init__(self, coordinates: Coordinates, total: Expression) -> None:
        self._coordinates, self.designs = coordinates, Designs(coordinates.symbols)
        self._pairs = curvature_pairs(total, coordinates.symbols)
        self._is_square = [term_key(x.left) == term_key(x.right) for x in self._pairs]
        parts = [(x.weight, x.left.coefficient, x.right.coefficient) for x in self._pairs]
        self._program = Program(coordinates.symbols, [x for part in parts for x in part])
        self._fixed: dict[tuple[Term, Axes], Design] = {}
        for pair in self._pairs:  # so that what is unstructured shows now
            for term in (pair.left, pair.right):
                self._design(term, pair.axes, np.ones([a.size for a in term.coefficient.axes]))

    def _design(self, term: Term, axes: Axes, coefficients: Array) -> Design:
        if term.coefficient is not ONE:
            return self.designs.of_term(term, axes, coefficients)
        if (term, axes) not in self._fixed:
            self._fixed[term, axes] = self.designs.of_term(term, axes, coefficients)
        return self._fixed[term, axes]

    def __call__(self, point: Array) -> Gram:
        arrays, products = iter(self._program(*self._coordinates.split(point))), []
        for pair, is_square in zip(self._pairs, self._is_square, strict=True):
            weights = arrange(next(arrays), pair.weight.axes, pair.axes).ravel()
            left, others = self._design(pair.left, pair.axes, next(arrays)), next(arrays)
            right = left if is_square else self._design(pair.right, pair.axes, others)
            is_offset = pair.is_offset and bool(np.all(weights <= 0))
            products.append(Product(left, weights, right, is_offset))
        return Gram(self._coordinates.size, tuple(products))


def sparse_jacobian(coordinates: Coordinates, x: Expression, axes: Axes, point: Array) -> Sparse:
    """A row for each element over the axes. Raises `Unstructured`."""
    terms = Tangents([x], coordinates.symbols).of(x)
    program = Program(coordinates.symbols, [term.coefficient for term in terms])
    designs = Designs(coordinates.symbols, keeps_dense=False)
    jacobian = sparse.csr_array((size_of(axes), coordinates.size))
    for term, coefficients in zip(terms, program(*coordinates.split(point)), strict=True):
        jacobian = jacobian + designs.of_term(term, axes, np.nan_to_num(coefficients))[None]
    return jacobian
