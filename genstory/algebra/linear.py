"""The one analysis of linear structure: is this affine in those symbols, and with what design?"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Array, Axes, Axis, ordered, shape_of, size_of
from genstory.algebra.expression import (
    ONE,
    ZERO,
    Expression,
    constant,
    dependents,
    postorder,
    symbols_in,
)
from genstory.algebra.operation import OPERATIONS, Op

_FRESH = count()


@dataclass(frozen=True)
class Term:
    """The sum over `summed` of coefficient × the symbol's element at a flat position."""

    symbol: Expression
    position: Expression
    coefficient: Expression
    summed: Axes = ()

    def map(self, change: Callable[[Expression], Expression]) -> "Term":
        return Term(self.symbol, change(self.position), change(self.coefficient), self.summed)

    def times(self, change: Callable[[Expression], Expression]) -> "Term":
        return Term(self.symbol, self.position, change(self.coefficient), self.summed)

    def summed_over(self, axes: Axes) -> "Term":
        fresh = {axis: Axis(STATE, f"summed {next(_FRESH):09}", axis.size) for axis in axes}
        moved = self.map(lambda x: op.rename(x, fresh))
        return Term(self.symbol, moved.position, moved.coefficient, (*self.summed, *fresh.values()))


@dataclass(frozen=True)
class Affine:
    """offset + Σ terms. Offset and coefficients may hold symbols other than the terms'."""

    offset: Expression
    terms: tuple[Term, ...]

    @property
    def symbols(self) -> list[Expression]:
        return list(dict.fromkeys(term.symbol for term in self.terms))

    @property
    def has_constant_design(self) -> bool:
        return all(t.coefficient.is_constant and t.position.is_constant for t in self.terms)

    def at(self, values: Mapping[Expression, Expression]) -> "Affine":
        """The same with values in place of other symbols."""
        terms = tuple(term.map(lambda x: op.substitute(x, values)) for term in self.terms)
        return Affine(op.substitute(self.offset, values), terms)

    def design(self, axes: Sequence[Axis], symbols: Sequence[Expression]) -> sparse.csr_array:
        """One row for each element over `axes`; one column for each element of each symbol."""
        starts = np.cumsum([0, *(size_of(x.axes) for x in symbols)])
        rows = size_of(axes)
        result = sparse.csr_array((rows, starts[-1]))
        for term in self.terms:
            full, width = (*axes, *term.summed), size_of(term.summed)
            columns = term.position.array(full).astype(np.intp).ravel()
            columns += starts[list(symbols).index(term.symbol)]
            parts = (term.coefficient.array(full).flatten(), columns, np.arange(rows + 1) * width)
            result = result + sparse.csr_array(parts, shape=result.shape)
        result.sum_duplicates()
        result.eliminate_zeros()
        return result

    def dense(self, axes: Sequence[Axis], symbols: Sequence[Expression]) -> Array:
        """The design as a plain array, built without the sparse form where it can be."""
        starts = np.cumsum([0, *(size_of(x.axes) for x in symbols)])
        result = np.zeros((size_of(axes), starts[-1]), order="F")
        for term in self.terms:
            if set(term.position.axes) - set(term.summed):
                result += Affine(ZERO, (term,)).design(axes, symbols).toarray()
                continue
            start = starts[list(symbols).index(term.symbol)]
            values = term.coefficient.array((*term.summed, *axes))
            places = term.position.array(term.summed)
            for place in np.ndindex(places.shape):
                result[:, start + int(places[place])] += np.ravel(values[place])
        return result


def flat_positions(symbol: Expression) -> Expression:
    """Each element's place in the symbol's flattened array."""
    return constant(np.arange(size_of(symbol.axes)).reshape(shape_of(symbol.axes)), symbol.axes)


def keeps_linearity(x: Expression, moving: Collection[Expression]) -> bool:
    depends = [argument in moving for argument in x.arguments]
    match _linear_in(x):
        case "first":
            return not any(depends[1:])
        case "either":
            return not all(depends)
        case "branches":
            return not depends[0]
    return _linear_in(x) == "all"


def _linear_in(x: Expression) -> str | None:
    return OPERATIONS[x.operation].linear_in if x.arguments else None


def affine_nodes(roots: Sequence[Expression], symbols: Collection[Expression]) -> set[Expression]:
    """The nodes under the roots that depend on the symbols, and do so linearly."""
    moving, linear = dependents(roots, symbols), set(symbols)
    for current in postorder(roots):
        linear_parts = all(part in linear or part not in moving for part in current.arguments)
        if current in moving and linear_parts and keeps_linearity(current, moving):
            linear.add(current)
    return linear & moving


def is_affine(root: Expression) -> bool:
    """In all its symbols. This builds no design."""
    symbols = symbols_in(root)
    return not symbols or root in affine_nodes([root], symbols)


def affine(root: Expression, symbols: Collection[Expression]) -> Affine | None:
    """The expression as an affine function of the symbols, if it is one."""
    moving = dependents([root], symbols)
    if root not in moving:
        return Affine(root, ())
    if root not in affine_nodes([root], symbols):
        return None
    terms_of: dict[Expression, list[Term]] = {}
    for current in postorder([root], stop=lambda x: x not in moving or x in symbols):
        if current in symbols:
            terms_of[current] = [Term(current, flat_positions(current), ONE)]
        elif current in moving:
            parts = enumerate(current.arguments)
            terms = [
                term_through(current, k, term) for k, x in parts for term in terms_of.get(x, ())
            ]
            terms_of[current] = merged_terms(terms)
    return Affine(op.substitute(root, dict.fromkeys(symbols, ZERO)), tuple(terms_of[root]))


def merged_terms(terms: list[Term]) -> list[Term]:
    """Like terms are added, or a chain of definitions that reuse one another would double."""
    merged: dict[tuple[object, ...], Term] = {}
    for term in terms:
        key = (term.symbol, term.position, term.summed)
        merged[key] = merged[key].times(term.coefficient.__add__) if key in merged else term
    return list(merged.values())


def term_through(x: Expression, place: int, term: Term) -> Term:
    """The term of an argument as a term of the node."""
    match x.operation:
        case Op.TAKE | Op.RENAME:
            return term.map(lambda part: op.rebuild(x, (part, *x.arguments[1:])))
        case Op.SUM:
            return term.summed_over(x.detail)
        case Op.CONTRACT:
            return term.times(x.arguments[1 - place].__mul__).summed_over(x.detail)
        case Op.CUMULATIVE:
            axis, backwards = x.detail
            source = axis.twin(op.SPARE_COPY)
            lag = op.positions(axis) - op.positions(source)
            reaches = lag <= 0 if backwards else lag >= 0
            moved = term.map(lambda part: op.rename(part, {axis: source}))
            return moved.times(reaches.__mul__).summed_over((source,))
    kept = {"all": 0, "branches": 1}.get(_linear_in(x) or "", len(x.arguments))
    others = [a if k < kept else ZERO for k, a in enumerate(x.arguments)]
    return term.times(lambda part: op.rebuild(x, (*others[:place], part, *others[place + 1 :])))


def linear_pieces(roots: Sequence[Expression], symbols: Collection[Expression]) -> list[Expression]:
    """The largest parts that are affine in the symbols, with a design of plain numbers.

    The roots depend on the symbols through these parts alone.
    """
    nodes = list(postorder(roots))
    others = [x for x in nodes if x.operation == Op.SYMBOL and x not in symbols]
    foreign, linear = dependents(roots, others), affine_nodes(roots, symbols)
    plain = set(symbols)
    for current in nodes:
        if current in linear and current.arguments:
            additive = _linear_in(current) == "all"
            if all(
                part in plain if part in linear else additive or part not in foreign
                for part in current.arguments
            ):
                plain.add(current)
    used = [part for x in nodes if x not in plain for part in x.arguments]
    return [part for part in dict.fromkeys([*used, *roots]) if part in plain]


def elements_of(form: Affine, axes: Sequence[Axis]) -> tuple[Expression, Array, Array] | None:
    """(symbol, flat position, slope) over the axes, if each element rests on one of one symbol."""
    if len(form.symbols) != 1 or not form.has_constant_design:
        return None
    design = form.design(ordered(axes), form.symbols)
    counts = np.diff(design.indptr)
    if counts.max(initial=0) > 1:
        return None
    places, slopes = np.zeros(len(counts), dtype=np.intp), np.zeros(len(counts))
    places[counts == 1], slopes[counts == 1] = design.indices, design.data
    return form.symbols[0], places, slopes


def linear_parts(
    roots: Sequence[Expression], sources: Sequence[Expression]
) -> dict[Expression, bool]:
    """For each node that moves with the sources, whether it is linear in them, plus a constant."""
    linear = affine_nodes(roots, sources)
    return {x: x in linear for x in dependents(roots, sources)}
