"""Starting values for a curve's spread, length scales and periods."""

from collections.abc import Iterator

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.expression import Expression, constant
from genstory.algebra.operation import ELEMENTWISE, Op, inverted
from genstory.library.curves.kernels import LENGTH, LINEAR, PERIOD, PERIODIC
from genstory.model.curves import Curve

# Of an input's range. The likelihood often has one peak for a smooth curve and one for a rough one.
LENGTH_SHARES = (0.15, 0.03, 0.6)
_MOST_PERIODS = 300
_PERIODS_A_CYCLE = 4  # that are tried between n and n + 1 cycles over the range


def typical_values(curve: Curve, size: float, turn: int) -> Iterator[tuple[Expression, float]]:
    """Each expression of a curve that varies by about `size`, with a value for it."""
    if curve.kernel is None:
        yield curve.spread, size
        return
    ranges, terms = _ranges(curve), curve.kernel.terms
    for place, term in enumerate(terms):
        squares = float(np.mean(np.square(curve.points))) or 1.0
        lines = sum(factor.form is LINEAR for factor in term.factors)
        yield term.variance, size**2 / len(terms) / squares**lines
        for factor in term.factors:
            share = LENGTH_SHARES[(turn + place) % len(LENGTH_SHARES)]
            for length, span in zip(factor.given(LENGTH), ranges, strict=False):
                yield length, 4 * share if factor.form is PERIODIC else share * span
            yield from zip(factor.given(PERIOD), ranges / 3, strict=False)


def _ranges(curve: Curve) -> Array:
    spans = np.ptp(curve.points, axis=0)
    return np.where(spans > 0, spans, 1.0)


def periods_to_try(curve: Curve) -> Iterator[tuple[Expression, Array]]:
    """The likelihood has a peak at every period that nearly fits."""
    most = min(len(curve.points) * _PERIODS_A_CYCLE // 2, _MOST_PERIODS)
    cycles = 1 + np.arange(most) / _PERIODS_A_CYCLE
    for factor in curve.kernel.factors if curve.kernel else ():
        for period, span in zip(factor.given(PERIOD), _ranges(curve), strict=False):
            if not period.is_constant:
                yield period, span / cycles


def solved_for(x: Expression, value: float) -> dict[Expression, Expression]:
    """Values of the symbols at which x has about that value. Factors share it equally."""
    if x.operation == Op.SYMBOL:
        return {x: constant(value)} if np.isfinite(value) else {}
    if x.operation == Op.TAKE:
        return solved_for(x.arguments[0], value)
    moving = [k for k, part in enumerate(x.arguments) if not part.is_constant]
    if x.operation == Op.MULTIPLY and len(moving) == 2:
        return solved_for(x.arguments[0], value**0.5) | solved_for(x.arguments[1], value**0.5)
    if (
        len(moving) != 1
        or x.axes
        or x.operation not in ELEMENTWISE
        or not ELEMENTWISE[x.operation].inverse
    ):
        return {}
    others = (part.detail for part in x.arguments if part.is_constant)
    with np.errstate(all="ignore"):
        inner = inverted(x.operation, np.float64(value), *others, position=moving[0])
    return solved_for(x.arguments[moving[0]], float(inner))
