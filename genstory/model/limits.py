"""What a bound on an expression says about the unknowns in it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from math import inf

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Axis, ordered, shape_of, size_of
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.algebra.intervals import Range
from genstory.algebra.linear import affine, elements_of
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range


@dataclass(frozen=True, eq=False)
class Limit:
    """Constant bounds on one unknown, over its own axes or none."""

    symbol: Expression
    lower: Expression
    upper: Expression


def implied_limits(
    x: Expression, lower: Expression, upper: Expression, known: Mapping[Expression, Range]
) -> Iterator[Limit]:
    """The bounds on single unknowns that keep x within constant bounds, where its use is direct."""
    loosest = constant(value_range(lower)[0]), constant(value_range(upper)[1])
    sign_only = loosest[0].equals(0) and loosest[1].equals(inf)
    pending, seen = [x], {x}
    while pending:
        current = pending.pop()
        ends = (lower, upper) if current is x else loosest
        if limit := direct_limit(current, *ends):
            yield limit
        else:
            pending += [part for part in _passed_on(current, sign_only, known) if part not in seen]
            seen.update(pending)


def undone(x: Expression, lower: float, upper: float) -> tuple[Expression, float, float]:
    """Bounds on a log, an exponential or a reciprocal, as bounds on what is inside it."""
    while x.arguments:
        inner = x.arguments[-1]
        with np.errstate(divide="ignore", over="ignore"):
            if x.operation == Op.LOG:
                lower, upper = np.exp([lower, upper])
            elif x.operation == Op.EXP and upper > 0:
                lower, upper = np.log([max(lower, 0.0), upper])
            elif x.operation == Op.DIVIDE and x.arguments[0].equals(1) and 0 <= lower < upper < inf:
                lower, upper = 1 / np.array([upper, lower])
            else:
                break
        x = inner
    return x, float(lower), float(upper)


def direct_limit(x: Expression, lower: Expression, upper: Expression) -> Limit | None:
    symbols = symbols_in(x)
    if len(symbols) != 1:
        return None
    if x.operation == Op.MULTIPLY and not (symbols[0].axes or lower.axes or upper.axes):
        x = _at_extremes(x)
    if x.operation == Op.TAKE and not (lower.axes or upper.axes):
        x = _picked_once(x)
    form = affine(x, symbols)
    axes = ordered(x.axes, lower.axes, upper.axes)
    fixed = form and form.offset.is_constant and np.isfinite(form.offset.detail).all()
    elements = elements_of(form, axes) if form and fixed else None
    if form and elements and np.isfinite(elements[2]).all():
        source, places, slopes = elements
        with np.errstate(all="ignore"):
            ends = [(end - form.offset).array(axes).ravel() / slopes for end in (lower, upper)]
        low, high = np.full(size_of(source.axes), -inf), np.full(size_of(source.axes), inf)
        used = slopes != 0
        np.maximum.at(low, places[used], np.minimum(*ends)[used] + 0.0)
        np.minimum.at(high, places[used], np.maximum(*ends)[used] + 0.0)
        return Limit(source, _compact(low, source), _compact(high, source))
    return None


def _at_extremes(product: Expression) -> Expression:
    """A number times a long column is bounded by the column's least and greatest entries."""
    number, column = sorted(product.arguments, key=lambda part: part.is_constant)
    if number.axes or not column.is_constant:
        return product
    return number * constant(value_range(column), (Axis(STATE, "extreme", 2),))


def _picked_once(picked: Expression) -> Expression:
    """What many rows pick is bounded as it would be by one of them."""
    table, index, *others = picked.arguments
    if others or not index.is_constant or set(index.axes) & set(table.axes):
        return picked
    distinct = np.unique(index.detail)
    once = constant(distinct, (Axis(STATE, "distinct", len(distinct)),))
    return op.take(table, {picked.detail[0]: once})


def _passed_on(
    x: Expression, sign_only: bool, known: Mapping[Expression, Range]
) -> Collection[Expression]:
    """The parts of x that must keep the same bounds."""
    if x.operation in (Op.TAKE, Op.RENAME):
        return x.arguments[:1]
    if x.operation in (Op.WHERE, Op.STACK):
        return x.arguments[x.operation == Op.WHERE :]
    if sign_only and x.operation in (Op.MULTIPLY, Op.DIVIDE):
        left, right = (value_range(part, known)[0] >= 0 for part in x.arguments)
        return x.arguments[1:] if left else x.arguments[:1] if right else ()
    return ()


def _compact(values: np.ndarray, like: Expression) -> Expression:
    same = bool(np.all(values == values[0]))
    return constant(values[0]) if same else constant(values.reshape(shape_of(like.axes)), like.axes)


def only_squared(
    sources: Collection[Expression], roots: Collection[Expression]
) -> list[Expression]:
    """The unknowns whose sign makes no difference, since only their square is used."""
    carried = {source: source for source in sources}  # nodes that change sign with an unknown
    squared, signed = set[Expression](), set[Expression]()
    for x in postorder(roots):
        for part in (part for part in x.arguments if part in carried):
            scaled = x.operation == Op.MULTIPLY and any(other.is_constant for other in x.arguments)
            if scaled or (x.operation in (Op.TAKE, Op.RENAME) and part is x.arguments[0]):
                carried[x] = carried[part]
            else:
                (squared if x.operation == Op.SQUARE else signed).add(carried[part])
    signed |= {carried[root] for root in roots if root in carried}
    return [source for source in sources if source in squared and source not in signed]


def tighter(first: Expression, second: Expression, side: int) -> Expression:
    """The stricter of two lower (side 0) or upper (side 1) bounds."""
    loose = (-inf, inf)[side]
    if first.equals(loose) or second.equals(loose) or first is second:
        return second if first.equals(loose) else first
    return (op.maximum, op.minimum)[side](first, second)
