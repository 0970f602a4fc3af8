"""What a bound on an expression says about the unknowns in it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from math import inf

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ordered, shape_of, size_of
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.algebra.linear import affine, elements_of
from genstory.algebra.ranges import Range, value_range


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
    symbols = symbols_in(x)
    if not symbols:
        return
    form = affine(x, symbols)
    axes = ordered(x.axes, lower.axes, upper.axes)
    found = elements_of(form, axes) if form and form.offset.is_constant else None
    if form and found:
        source, places, slopes = found
        with np.errstate(all="ignore"):
            ends = [(end - form.offset).array(axes).ravel() / slopes for end in (lower, upper)]
        low, high = np.full(size_of(source.axes), -inf), np.full(size_of(source.axes), inf)
        used = slopes != 0
        np.maximum.at(low, places[used], np.minimum(*ends)[used] + 0.0)
        np.minimum.at(high, places[used], np.maximum(*ends)[used] + 0.0)
        yield Limit(source, _compact(low, source), _compact(high, source))
        return
    loosest = constant(value_range(lower)[0]), constant(value_range(upper)[1])
    for part in _passed_on(x, loosest[0].equals(0) and loosest[1].equals(inf), known):
        yield from implied_limits(part, *loosest, known)


def _passed_on(
    x: Expression, sign_only: bool, known: Mapping[Expression, Range]
) -> Collection[Expression]:
    """The parts of x that must keep the same bounds."""
    if x.operation in ("take", "rename"):
        return x.arguments[:1]
    if x.operation in ("where", "stack"):
        return x.arguments[x.operation == "where" :]
    if sign_only and x.operation in ("multiply", "divide"):
        left, right = (value_range(part, known)[0] >= 0 for part in x.arguments)
        return x.arguments[1:] if left else x.arguments[:1] if right else ()
    return ()


def _compact(values: np.ndarray, like: Expression) -> Expression:
    same = bool(np.all(values == values[0]))
    return constant(values[0]) if same else constant(values.reshape(shape_of(like.axes)), like.axes)


def only_squared(source: Expression, roots: Collection[Expression]) -> bool:
    """Whether the sign of an unknown makes no difference, since only its square is used."""
    carriers = {source}
    for x in postorder(roots):
        if any(part in carriers for part in x.arguments):
            scaled = x.operation == "multiply" and any(part.is_constant for part in x.arguments)
            if scaled or (x.operation in ("take", "rename") and x.arguments[0] in carriers):
                carriers.add(x)
            elif x.operation != "square":
                return False
    return not carriers & set(roots)


def tighter(first: Expression, second: Expression, side: int) -> Expression:
    """The stricter of two lower (side 0) or upper (side 1) bounds."""
    loose = (-inf, inf)[side]
    if first.equals(loose) or second.equals(loose) or first is second:
        return second if first.equals(loose) else first
    return (op.maximum, op.minimum)[side](first, second)
