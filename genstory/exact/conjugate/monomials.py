"""Is this c·θᵏ·(1 − θ)ᵐ, for one element θ of the unknowns? Built on the linear analysis."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, shape_of
from genstory.algebra.expression import ONE, ZERO, Expression, apply, constant, postorder
from genstory.algebra.linear import affine, affine_nodes
from genstory.algebra.operation import Op
from genstory.exact.forms.layout import Layout, everywhere

_ROUNDING = 1e-13  # relative: two coefficients this close are equal


class Line(NamedTuple):
    """offset + slope × the element at `place`. All three are constants."""

    offset: Expression
    slope: Expression
    place: Expression


class Monomial(NamedTuple):
    """coefficient × θ^power × (1 − θ)^complement, with θ the element at `place`."""

    coefficient: Expression
    place: Expression = ZERO
    power: Expression = ZERO
    complement: Expression = ZERO

    @property
    def moves(self) -> Expression:
        return apply(Op.LOGICAL_OR, self.power, self.complement)

    def raised(self, k: Expression | float) -> "Monomial":
        return Monomial(self.coefficient**k, self.place, self.power * k, self.complement * k)


def line(x: Expression, layout: Layout) -> Line | None:
    """The expression as a line, if each of its elements rests on at most one unknown number."""
    form = affine(x, layout.symbols)
    if form is None or not form.has_constant_design or not form.offset.is_constant:
        return None
    if not form.terms:
        return Line(form.offset, ZERO, ZERO)
    term = form.terms[0]
    if len(form.terms) == 1 and not term.summed:
        return Line(form.offset, term.coefficient, term.position + layout.slices[term.symbol].start)
    design = form.design(x.axes, layout.symbols)
    counts = np.diff(design.indptr)
    if counts.max(initial=0) > 1:
        return None
    entries = np.zeros((2, len(counts)))
    entries[:, counts == 1] = design.data, design.indices
    slope, place = (constant(row.reshape(shape_of(x.axes)), x.axes) for row in entries)
    return Line(form.offset, slope, place)


def monomial(x: Expression, layout: Layout) -> Monomial | None:
    linear = affine_nodes([x], layout.symbols)
    monomials: dict[Expression, Monomial] = {}
    for current in postorder([x], stop=linear.__contains__):
        if current.is_constant:
            result: Monomial | None = Monomial(current)
        elif current in linear:
            result = _from_line(line(current, layout))
        else:
            rule = _RULES.get(current.operation)
            arguments = (monomials[part] for part in current.arguments)
            result = rule(current, *arguments) if rule else None
        if result is None:
            return None
        monomials[current] = result
    return monomials[x]


def compact(x: Expression) -> Expression:
    """A constant without its axes, if all its elements are equal."""
    first = np.ravel(x.detail)[0]
    return constant(first) if np.all(x.detail == first) else x


def _from_line(linear: Line | None) -> Monomial | None:
    if linear is None:
        return None
    offset, slope, place = linear
    moves = 1 - op.equal(slope, 0)
    plain = compact(moves * op.equal(offset, 0))
    mirrored = compact(moves * (abs(offset + slope) <= _ROUNDING * abs(slope)))
    if not everywhere(op.equal(plain + mirrored, moves)):
        return None
    return Monomial(op.where(plain, slope, offset), place, plain, mirrored)


def _product(a: Monomial, b: Monomial) -> Monomial | None:
    if not everywhere(op.equal(a.moves * b.moves * (a.place - b.place), 0)):
        return None
    place = a.place if everywhere(a.moves) else op.where(b.moves, b.place, a.place)
    return Monomial(
        a.coefficient * b.coefficient, place, a.power + b.power, a.complement + b.complement
    )


def _either(a: Monomial, b: Monomial) -> Monomial | None:
    """A sum in which a 0/1 factor leaves one term for each element."""
    is_second = op.equal(a.coefficient, 0)
    if not everywhere(is_second + op.equal(b.coefficient, 0)):
        return None
    return Monomial(*(compact(op.where(is_second, *pair)) for pair in zip(b, a, strict=True)))


def _one_plus_odds(x: Expression, a: Monomial, b: Monomial) -> Monomial | None:
    """1 + θ/(1 − θ) is 1/(1 − θ), and 1 + (1 − θ)/θ is 1/θ."""
    odds = b if x.arguments[0].equals(1) else a if x.arguments[1].equals(1) else None
    if odds is None or not everywhere(op.equal(odds.power * odds.complement, -1)):
        return None
    if not everywhere(op.equal(abs(odds.power), 1) * (abs(odds.coefficient - 1) <= _ROUNDING)):
        return None
    return Monomial(ONE, odds.place, op.minimum(odds.power, 0), op.minimum(odds.complement, 0))


def _rearranged(x: Expression, *parts: Monomial) -> Monomial | None:
    """An operation that only picks among values: its other arguments must be known."""
    picked = {Op.WHERE: (1, 2), Op.STACK: range(len(parts))}.get(x.operation, (0,))
    if not all(k in picked or given.is_constant for k, given in enumerate(x.arguments)):
        return None

    def field(number: int) -> Expression:
        given = [part[number] if k in picked else x.arguments[k] for k, part in enumerate(parts)]
        return compact(op.rebuild(x, given))

    return Monomial(*map(field, range(4)))


def scaled_matrix(matrix: Monomial, pair: Axes) -> Monomial | None:
    """The same, with a place and a power for each row, if only rows that share them meet."""
    place, power = op.diagonal(matrix.place, pair), op.diagonal(matrix.power, pair)
    same = op.equal(matrix.power, power) * op.equal(power * (matrix.place - place), 0)
    if not matrix.complement.equals(0) or not everywhere(same + op.equal(matrix.coefficient, 0)):
        return None
    return Monomial(matrix.coefficient, compact(place), compact(power))


def _inverse(x: Expression, inner: Monomial) -> Monomial | None:
    matrix = scaled_matrix(inner, x.detail)
    if matrix is None:
        return None
    return Monomial(op.inverse(matrix.coefficient, x.detail), matrix.place, -matrix.power)


_RULES: dict[Op, Callable[..., Monomial | None]] = {
    Op.MULTIPLY: lambda x, a, b: _product(a, b),
    Op.DIVIDE: lambda x, a, b: _product(a, b.raised(-1)),
    Op.SQRT: lambda x, a: a.raised(0.5),
    Op.SQUARE: lambda x, a: a.raised(2),
    Op.POWER: lambda x, a, b: a.raised(b.coefficient) if x.arguments[1].is_constant else None,
    Op.ADD: lambda x, a, b: _one_plus_odds(x, a, b) or _either(a, b),
    Op.INVERSE: _inverse,
    **dict.fromkeys((Op.TAKE, Op.RENAME, Op.STACK, Op.WHERE), _rearranged),
}
