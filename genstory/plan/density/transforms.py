"""Each kind of support as a smooth image of unconstrained numbers.

Every bound of a support lies at an infinite coordinate, so a maximum on a bound and one at
infinity look alike to an optimiser.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axes, Axis, ordered, shape_of, without
from genstory.algebra.expression import ONE, ZERO, Expression, apply, constant, symbol
from genstory.algebra.operation import Op
from genstory.model.bound import Unknown


@dataclass(frozen=True, eq=False)
class Transform:
    free: Expression  # the symbol of the unconstrained coordinates
    value: Expression  # the unknown, from `free` and from any unknowns in its bounds
    log_jacobian: Expression
    inverse: Expression  # `free`, from the unknown's own symbol
    is_transformed: Expression  # a constant: whether a coordinate is on a log or logit scale


def _free(unknown: Unknown, axes: Axes) -> Expression:
    return symbol(f"{unknown.name} (free)", axes)


def _finite(bound: Expression) -> Expression:
    return abs(bound) < np.inf if bound.is_constant else ONE


def _logit(x: Expression) -> Expression:
    return op.log(x) - op.log1p(-x)


def _interval(unknown: Unknown) -> Transform:
    x, lower, upper = unknown.symbol, unknown.support.lower, unknown.support.upper
    free = u = _free(unknown, x.axes)
    is_free, pick = ONE, dict[Axis, Expression]()
    if unknown.pins is not None:
        mask = np.isnan(unknown.pins)
        axis, is_free = Axis(LABEL, f"free {unknown.name}", int(mask.sum())), constant(mask, x.axes)
        free = _free(unknown, (axis,))
        places = np.maximum(mask.cumsum() - 1, 0).reshape(mask.shape)
        u = op.take(free, {axis: constant(places, x.axes)}) if axis.size else ZERO
        pick = {
            source_axis: constant(at, (axis,))
            for source_axis, at in zip(x.axes, mask.nonzero(), strict=True)
        }
    below, above = _finite(lower), _finite(upper)
    low, high = op.where(below, lower, 0), op.where(above, upper, 1)
    bounded = op.maximum(below, above)

    def by_case(
        both: Expression, one: Expression, other: Expression, none: Expression
    ) -> Expression:
        return op.where(below, op.where(above, both, one), op.where(above, other, none))

    grown = op.exp(op.where(bounded, u, 0))
    value = by_case(low + (high - low) * op.sigmoid(u), low + grown, high - grown, u)
    slope = by_case(op.log(high - low) + op.log_sigmoid(u) + op.log_sigmoid(-u), u, u, ZERO)
    inverse = by_case(_logit((x - low) / (high - low)), op.log(x - low), op.log(high - x), x)
    if unknown.pins is not None:
        value = op.where(is_free, value, constant(np.nan_to_num(unknown.pins), x.axes))
    return Transform(
        free,
        value,
        op.total(is_free * slope, x.axes),
        op.take(inverse, pick),
        op.take(bounded, pick),
    )


def _before(x: Expression, axis: Axis, first: Expression = ZERO) -> Expression:
    """Each element's predecessor along the axis."""
    place = op.positions(axis)
    return op.where(place, op.take(x, {axis: op.maximum(place - 1, 0)}), first)


def _simplex(unknown: Unknown) -> Transform:
    """Stick-breaking, on the log scale; the origin is the uniform vector."""
    x, (axis,) = unknown.symbol, unknown.event_axes
    short = Axis(LABEL, f"free {unknown.name}", axis.size - 1)
    free = _free(unknown, (*without(x.axes, (axis,)), short))
    if not short.size:
        return Transform(free, ONE, ZERO, ZERO, ONE)
    place = op.positions(axis)
    shift = op.log(op.maximum(short.size - place, 1))
    u = op.take(free, {short: op.minimum(place, short.size - 1)}) - shift
    left = op.cumulative(_before(op.log_sigmoid(-u), axis), axis)
    logs = left + op.where(place < short.size, op.log_sigmoid(u), 0)
    later = op.take(op.cumulative(x, axis, backwards=True), {axis: op.positions(short) + 1})
    inverse = op.take(op.log(x) + shift, {axis: op.positions(short)}) - op.log(later)
    return Transform(free, op.exp(logs), op.total(logs, x.axes), inverse, ONE)


def simplex_variances(unknown: Unknown, value: Expression, own: Expression) -> Expression:
    """Of the shares by the delta method, from those of coordinates that are uncorrelated."""
    (axis,) = unknown.event_axes
    (short,) = without(own.axes, unknown.symbol.axes)
    place, left = op.positions(axis), op.cumulative(value, axis, backwards=True)
    own = op.where(place < short.size, op.take(own, {short: op.minimum(place, short.size - 1)}), 0)
    broken = op.where(left, value / left, 0)
    earlier = op.cumulative(_before(op.square(broken) * own, axis), axis)
    return op.square(value) * (earlier + op.square(1 - broken) * own)


def _rising(unknown: Unknown) -> Transform:
    x, (axis,) = unknown.symbol, unknown.event_axes
    lower, upper = unknown.support.lower, unknown.support.upper
    below, above = (bool(np.all(_finite(bound).detail)) for bound in (lower, upper))
    u, later = _free(unknown, x.axes), op.positions(axis) > 0
    if below and above:
        room = op.cumulative(op.log_sigmoid(-u), axis)
        slope = op.log(upper - lower) + room + op.log_sigmoid(u)
        last = _before(x, axis, lower)
        value = lower - (upper - lower) * apply(Op.EXPM1, room)
        return Transform(
            u, value, op.total(slope, x.axes), _logit((x - last) / (upper - last)), ONE
        )
    if above:
        following = op.take(x, {axis: op.minimum(op.positions(axis) + 1, axis.size - 1)})
        increments = op.where(op.positions(axis) < axis.size - 1, following, upper) - x
        value = upper - op.cumulative(op.exp(u), axis, backwards=True)
        return Transform(u, value, op.total(u, x.axes), op.log(increments), ONE)
    logged, start = (ONE, lower) if below else (later, ZERO)
    value = start + op.cumulative(op.where(logged, op.exp(op.where(logged, u, 0)), u), axis)
    inverse = op.where(logged, op.log(x - _before(x, axis, start)), x)
    return Transform(u, value, op.total(logged * u, x.axes), inverse, logged)


def _triangle(
    unknown: Unknown, offset: int
) -> tuple[Expression, Expression, dict[Axis, Expression]]:
    """Coordinates for a lower triangle: their symbol, their matrix, and where each one sits."""
    pair = unknown.event_axes
    rows, columns = np.tril_indices(pair[0].size, offset)
    axis = Axis(LABEL, f"free {unknown.name}", len(rows))
    free = _free(unknown, (*without(unknown.symbol.axes, pair), axis))
    places = np.zeros(shape_of(pair))
    places[rows, columns] = np.arange(len(rows))
    matrix = op.take(free, {axis: constant(places, pair)}) if len(rows) else ZERO
    return free, matrix, {pair[0]: constant(rows, (axis,)), pair[1]: constant(columns, (axis,))}


def covariance(unknown: Unknown, shear: Array | None = None) -> Transform:
    """A Cholesky factor, with the logs of its diagonal; after a unit lower triangle, if given."""
    x, pair = unknown.symbol, unknown.event_axes
    free, u, pick = _triangle(unknown, 0)
    row, column = map(op.positions, pair)
    on = op.equal(row, column)
    factor = op.where(on, op.exp(op.where(on, u, 0)), op.where(column < row, u, 0))
    slope = on * ((pair[0].size + 1 - row) * u + np.log(2.0))
    cholesky = op.cholesky(x, pair)
    if shear is not None:
        factor = op.matrix_product(constant(shear, pair), factor, pair)
        cholesky = op.matrix_product(constant(np.linalg.inv(shear), pair), cholesky, pair)
    inverse = op.take(op.where(on, op.log(cholesky), cholesky), pick)
    return Transform(
        free, op.gram(factor, pair), op.total(slope, x.axes), inverse, op.take(on, pick)
    )


def _correlation(unknown: Unknown) -> Transform:
    """Partial correlations, which fill a Cholesky factor whose rows have length one."""
    x, pair = unknown.symbol, unknown.event_axes
    free, u, pick = _triangle(unknown, -1)
    row, column = map(op.positions, pair)
    under = column < row
    shrink = op.where(under, op.log_sigmoid(2 * u) + op.log_sigmoid(-2 * u) + np.log(4.0), 0)
    left = op.exp(0.5 * op.cumulative(_before(shrink, pair[1]), pair[1]))
    factor = left * op.where(under, apply(Op.TANH, u), op.equal(row, column))
    slope = 0.5 * (pair[0].size - column) * shrink
    cholesky = op.cholesky(x, pair)
    partial = cholesky / op.sqrt(op.cumulative(op.square(cholesky), pair[1], backwards=True))
    inverse = op.take(0.5 * _logit((partial + 1) / 2), pick)
    return Transform(free, op.gram(factor, pair), op.total(slope, ordered(x.axes)), inverse, ONE)


TRANSFORMS: dict[str, Callable[[Unknown], Transform]] = {
    "real": _interval,
    "simplex": _simplex,
    "ordered": _rising,
    "covariance": covariance,
    "correlation": _correlation,
}
