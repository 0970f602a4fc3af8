"""The cheapest exact form of an observed line's log density."""

from collections.abc import Mapping
from contextlib import nullcontext
from weakref import WeakKeyDictionary

import numpy as np
from threadpoolctl import threadpool_limits

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, STATE, Axis, without
from genstory.algebra.expression import ONE, Expression, apply, constant, postorder
from genstory.algebra.intervals import Range
from genstory.algebra.operation import Op
from genstory.algebra.pushing import working_axes
from genstory.errors import counted
from genstory.library.families.multivariate import MV_NORMAL
from genstory.model.bound import BoundModel, RandomVariable
from genstory.model.density import total_density, unweighted_density
from genstory.numerics.linalg import qr_factor
from genstory.plan.density.groups import (
    Groups,
    groups_of,
    row_constants,
    tabulated,
    with_shared_constants,
)
from genstory.plan.density.squares import reduced_squares

type Shorter = tuple[Expression, str] | None

FEWEST_ROWS = 100  # below this the plain sum is as quick
_THREADED_FROM = 500  # rows from which BLAS might use threads, and so round by their number
_LARGEST_OFFSET = 1e4  # in spreads; from a mean that is farther out, a step would lose digits

# The MLE, the MAP and the posterior of a fit share one pass over the rows.
_REMEMBERED: "WeakKeyDictionary[RandomVariable, dict[object, Shorter]]" = WeakKeyDictionary()


def summed_density(
    variable: RandomVariable, model: BoundModel, fast: bool
) -> tuple[Expression, tuple[str, ...]]:
    """Equal to `total_density`, in the unknowns' own symbols; and the fast paths, in words."""
    if not fast:
        return total_density(variable, model.ranges), ()
    if reduced := _remembered(variable, model):
        return reduced[0], (reduced[1],)
    return tabulated(*with_shared_constants([total_density(variable, model.ranges)])), ()


def fast_paths(model: BoundModel) -> tuple[str, ...]:
    """How the rows of each observed line are reduced, in words."""
    filled = model.filled
    return tuple(
        reduced[1] for variable in filled.observed if (reduced := _remembered(variable, filled))
    )


def _remembered(variable: RandomVariable, model: BoundModel) -> Shorter:
    rows = [axis for axis in variable.axes if axis.kind == ROW]
    if not variable.is_observed or len(rows) != 1 or rows[0].size < FEWEST_ROWS:
        return None
    used = model.unknowns_in([variable.value, *variable.inputs()])
    key = tuple((unknown.symbol, model.ranges[unknown.symbol]) for unknown in used)
    known = _REMEMBERED.setdefault(variable, {})
    if key not in known:
        with threadpool_limits(1) if rows[0].size > _THREADED_FROM else nullcontext():
            reduced = _shorter(variable, rows[0], model.ranges)
        known[key] = reduced and (
            reduced[0],
            f"{variable.name}: {counted(rows[0].size, 'row')} {reduced[1]}",
        )
    return known[key]


def _shorter(variable: RandomVariable, row: Axis, ranges: Mapping[Expression, Range]) -> Shorter:
    density, weight = unweighted_density(variable, ranges), variable.counted
    if density.is_constant or not weight.is_constant or not _rows_stand_alone(density, row):
        return None
    reduced = (
        _quadratic(variable, row, ranges)
        or _statistics(density, weight, groups_of([], row, 1))
        or _statistics(density, weight, _by_arguments(variable, row))
        or _repeated(density, weight, row)
    )
    return reduced and (op.total(reduced[0], without(variable.axes, (row,))), reduced[1])


def _rows_stand_alone(density: Expression, row: Axis) -> bool:
    """No unknown for each row, and nothing that reaches from one row to another."""
    return not any(
        row in x.axes if x.operation == Op.SYMBOL else row in working_axes(x)
        for x in postorder([density])
    )


def _by_arguments(variable: RandomVariable, row: Axis) -> Groups | None:
    columns = row_constants([x for x in variable.inputs() if not x.is_constant], row)
    return groups_of(columns, row, row.size // 3) if columns else None


def _repeated(density: Expression, weight: Expression, row: Axis) -> Shorter:
    groups = groups_of(row_constants([density], row), row, row.size // 2)
    if groups is None:
        return None
    total = groups.summed(op.scale(groups.total(weight), groups.value(density)))
    return total, f"counted as {counted(len(groups.members), 'distinct row')}"


def _statistics(density: Expression, weight: Expression, groups: Groups | None) -> Shorter:
    """An exponential family's density is linear in its statistics, so the sums move inside it."""
    if groups is None:
        return None
    count, seen = len(groups.members), set[Expression]()
    words = ["reduced to sufficient statistics" + (f" of {count:,} groups" if count > 1 else "")]

    def total(x: Expression, weight: Expression) -> Expression | None:
        """Σ weight × x over each group's rows."""
        if x.is_constant:
            return groups.total(op.scale(weight, x))
        if groups.holds(x):
            return op.scale(groups.total(weight), groups.value(x))
        if x in seen:  # definitions that reuse one another could double the work at every step
            return None
        seen.add(x)
        first, last = x.arguments[0], x.arguments[-1]
        if x.operation in (Op.ADD, Op.SUBTRACT, Op.NEGATIVE):
            parts = [total(part, weight) for part in x.arguments]
            usable = [part for part in parts if part is not None]
            return apply(x.operation, *usable) if len(usable) == len(parts) else None
        if x.operation in (Op.MULTIPLY, Op.SCALE, Op.DIVIDE):
            return product(x, first, last, weight)
        if x.operation == Op.SUM and not set(x.detail) & set(weight.axes):
            inner = total(first, weight)
            return None if inner is None else op.total(inner, x.detail)
        if x.operation == Op.SQUARE:
            centred = _centred_squares(first, weight, groups)
            if centred is not None or count > 1:
                return centred
            if squares := reduced_squares(first, weight, groups.row):
                words.append(squares[1])
                return squares[0]
        return None

    def product(x: Expression, a: Expression, b: Expression, w: Expression) -> Expression | None:
        for factor, rest in ((b, a),) if x.operation == Op.DIVIDE else ((a, b), (b, a)):
            if factor.is_constant and groups.row in factor.axes:
                moved = op.scale(w, 1 / factor if x.operation == Op.DIVIDE else factor)
                return total(rest, moved) if np.isfinite(moved.detail).all() else None
            if groups.holds(factor):
                inner, outer = total(rest, w), groups.value(factor)
                if inner is None:
                    return None
                pair = (outer, inner) if factor is a else (inner, outer)
                return apply(x.operation, *pair)
        return None

    # Rows that do not count hold stand-ins, at which a factor might not be finite.
    if count > 1 and not groups.total(weight).detail.all():
        return None
    summed = total(density, weight)
    return None if summed is None else (groups.summed(summed), words[-1])


def _centred_squares(x: Expression, weight: Expression, groups: Groups) -> Expression | None:
    """Σ w (y − m)² as W (ȳ − m)² + Σ w (y − ȳ)², which cancels nothing."""
    if x.operation != Op.SUBTRACT or (weight.detail < 0).any():
        return None
    data, place = x.arguments
    if not (data.is_constant and groups.holds(place) and np.isfinite(data.detail).all()):
        return None
    # From one of the data, so that equal data have no spread at all.
    origin, mass = groups.value(data), groups.total(weight)
    moved = data - groups.spread(origin)
    mean = groups.total(weight * moved) / op.where(mass, mass, ONE)
    scatter = groups.total(weight * op.square(moved - groups.spread(mean)))
    return mass * op.square(origin - groups.value(place) + mean) + scatter


def _quadratic(variable: RandomVariable, row: Axis, ranges: Mapping[Expression, Range]) -> Shorter:
    """An MvNormal's log density is quadratic: any rows with the same moments have the same sum."""
    distribution, weight = variable.distribution, variable.counted
    if (
        distribution.family is not MV_NORMAL
        or distribution.axis is None
        or variable.truncation
        or variable.censoring
    ):
        return None
    fixed = variable.value.is_constant and variable.log_jacobian.is_constant
    if not fixed or set(variable.axes) - {row, distribution.axis} or set(weight.axes) - {row}:
        return None
    if (
        any(row in x.axes for x in distribution.expressions())
        or 4 * distribution.axis.size > row.size
    ):
        return None
    data, weights = variable.value.array((row, distribution.axis)), weight.array((row,))
    if not (np.isfinite(data).all() and (mass := float(weights.sum())) > 0):
        return None
    mean = data[0] + weights @ (data - data[0]) / mass
    steps = qr_factor((data - mean) * np.sqrt(weights * distribution.axis.size / mass)[:, None])
    if (np.abs(mean) > _LARGEST_OFFSET * np.abs(steps).max(axis=0)).any():
        return None
    axis = Axis(STATE, " moment", 2 * len(steps))
    points = constant(mean + np.vstack([steps, -steps]), (axis, distribution.axis))
    total = op.total(distribution.log_density(points, ranges), (axis,)) * (mass / axis.size)
    jacobian = op.total(op.scale(weight, variable.log_jacobian), (row,))
    return total + jacobian, "reduced to their mean and covariance"
