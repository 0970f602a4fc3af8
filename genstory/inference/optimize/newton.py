"""Newton's method with a dense Hessian, damped as by Levenberg and Marquardt.

The Hessian's eigenvalues are taken by their size, so that a step rises even beside a saddle.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.numerics.linalg import product, symmetric_eigen
from genstory.numerics.newton import StoppingRule, damped_newton
from genstory.numerics.tolerances import EPSILON, LOG_SCALE_LIMIT, ROOT_TINY, rounding
from genstory.plan.density.objective import Objective
from genstory.plan.partitioned import foresee, foresee_curvature

FAR = LOG_SCALE_LIMIT

CONVERGED = 1e-19  # nats; a decrement that leaves the point within 1e-9 of a standard error
STALL_RATIO = 0.7  # above 1/e, by which the decrement shrinks on the way to a boundary
LONGEST_LOG_STEP = 4.0  # on a log or logit scale
LONG_SLOPE = 1.15  # times the promised rise
_RUNAWAY_STEP, _CLIPPED_STEP = 12.0, 2.0  # on a log or logit scale
_MOST_DAMPINGS = 24
_SADDLE_STEPS = (0.1, -0.1, 0.5, -0.5, 2.0, -2.0, 8.0, -8.0)  # in standard errors
_NEGLIGIBLE_SLOPE = 1e-9  # along a direction with no curvature, it is only rounding
_CLEAR_CURVATURE = 1e-4  # of either sign; a rough maximum on a ridge shows less
_LEAST_UNIT = 1e-6  # of a slope, so that a direction with no curvature has a scale too
_NEGLIGIBLE_UNIT = 1e-13  # of another column's, it is only rounding


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The objective near a point, along directions of which each has unit curvature or less."""

    directions: Array  # columns, in the coordinates
    curvatures: Array  # the eigenvalues of the curvature, scaled to a unit diagonal
    slopes: Array

    @property
    def is_definite(self) -> bool:
        return bool(np.all(self.curvatures > _CLEAR_CURVATURE))

    def step(self, damping: float, floor: float) -> Array:
        """How far to go along each direction, with no curvature taken as less than `floor`."""
        return np.asarray(self.slopes / (np.maximum(np.abs(self.curvatures), floor) + damping))

    def decrement(self, floor: float) -> float:
        """The rise that the undamped step promises."""
        return 0.5 * float(self.slopes @ self.step(0.0, floor))


@dataclass(frozen=True, eq=False)
class NewtonResult:
    point: Array
    value: float
    decrement: float  # what one more Newton step is expected to add
    start: Array
    local: Quadratic | None = None  # at the last step


@np.errstate(all="ignore")
def divergence(objective: Objective, start: Array) -> Callable[[Any], bool]:
    """A test of whether an iterate has gone, on a log or logit scale, as far as can matter."""

    def has_diverged(iterate: Any) -> bool:
        travelled = np.abs(iterate.point - start)[objective.coordinates.is_transformed]
        return bool(np.max(travelled, initial=0.0) > LOG_SCALE_LIMIT)

    return has_diverged


def maximize(
    objective: Objective,
    start: Array,
    basis: Array,
    steps: int = 200,
    enough: float = CONVERGED,
) -> NewtonResult:
    """The best point that Newton's method reaches along the basis' columns. Nothing is verified."""
    foresee_curvature(objective, start, basis)
    first = _Iterate(start, *objective.value_and_gradient(start), damping=0.0)
    if not basis.size:
        return NewtonResult(start, first.value, 0.0, start)

    rule = StoppingRule(steps, enough, STALL_RATIO)
    end = damped_newton(_DenseSolver(objective, basis), first, rule, divergence(objective, start))
    decrement = end.step.decrement if end.step else np.inf
    return NewtonResult(
        end.iterate.point, end.iterate.value, decrement, start, end.step.local if end.step else None
    )


def off_a_saddle(
    objective: Objective, point: Array, local: Quadratic | None, margin: float
) -> Array | None:
    """A point that is higher by the margin, along the directions that curve upwards, if any."""
    if local is None or not np.any(rising := local.curvatures < -_CLEAR_CURVATURE):
        return None
    steps = local.directions[:, rising] / np.sqrt(-local.curvatures[rising])
    # Unequal shares of them all, since a symmetry that hid one direction may hide the others.
    ways = (steps[:, 0], steps @ np.cos(np.arange(steps.shape[1]) ** 2))
    # On a plateau a standard error is endless, and would end on the plateau at the other bound.
    longest = np.where(
        objective.coordinates.is_transformed, np.abs(point) + LONGEST_LOG_STEP, np.inf
    )
    moves = (length * way for way in ways for length in _SADDLE_STEPS)
    trials = (point + move.clip(-longest, longest) for move in moves)
    best = max(trials, key=objective.value)
    return best if objective.value(point) + margin < objective.value(best) < np.inf else None


@dataclass(frozen=True, eq=False)
class _Iterate:
    point: Array
    value: float
    gradient: Array
    damping: float  # the one to try first


@dataclass(frozen=True, eq=False)
class _Step:
    local: Quadratic
    decrement: float
    resolution: float


class _DenseSolver:
    def __init__(self, objective: Objective, basis: Array) -> None:
        self._objective, self._basis = objective, basis
        self._floor = 10 * objective.precision  # a smaller curvature is not known to be one

    def newton_step(self, iterate: _Iterate) -> _Step | None:
        if not np.isfinite(iterate.value):
            return None
        local = quadratic(self._objective, iterate.point, iterate.gradient, self._basis)
        if local is None:
            return None
        has_curvature = np.abs(local.curvatures) > 1e2 * self._floor
        is_real = has_curvature | (np.abs(local.slopes) > _NEGLIGIBLE_SLOPE)
        local = replace(local, slopes=np.where(is_real, local.slopes, 0.0))
        return _Step(local, local.decrement(self._floor), 1e3 * rounding(iterate.value))

    def damped(self, iterate: _Iterate, step: _Step) -> _Iterate | None:
        accepted = self._rising_point(iterate, step)
        if accepted is None:
            return None
        point, damping = accepted
        value, gradient = self._objective.value_and_gradient(point)
        if not np.isfinite(gradient[self._basis.any(axis=1)]).all():  # rounded onto a boundary
            return None
        return _Iterate(point, value, gradient, damping / 8 if damping > self._floor else 0.0)

    def _rising_point(self, iterate: _Iterate, step: _Step) -> tuple[Array, float] | None:
        """Damp more and more until the objective rises: the point, and the damping that it took."""
        value_at, is_transformed = self._objective.value, self._objective.coordinates.is_transformed
        point, damping, local = iterate.point, iterate.damping, step.local
        # Where rounding hides the rise, the gradient is the better guide: allow a small fall.
        least = iterate.value - (step.resolution if step.decrement < step.resolution else 0.0)
        for attempt in range(_MOST_DAMPINGS):
            move = local.directions @ local.step(damping, self._floor)
            longest = float(np.max(np.abs(move[is_transformed]), initial=0.0))
            clipped = np.where(is_transformed, move.clip(-_CLIPPED_STEP, _CLIPPED_STEP), move)
            move = move * min(1.0, LONGEST_LOG_STEP / (longest or 1.0))
            if longest > _RUNAWAY_STEP:  # a coordinate that hardly matters must not hold all back
                move = max(move, clipped, key=lambda trial: value_at(point + trial))
            if not attempt:  # which is nearly always taken
                foresee_curvature(self._objective, point + move, self._basis)
            reached = value_at(point + move)
            if least < reached < np.inf:
                # More rise than promised is the sign of a long slope, as towards a boundary.
                is_long = reached - least > LONG_SLOPE * step.decrement > rounding(reached)
                if is_long and longest < LONGEST_LOG_STEP / 2:
                    move = 2 * move if reached < value_at(point + 2 * move) < np.inf else move
                return point + move, damping
            if np.array_equal(point + move, point):
                break
            growth = 4.0 if attempt < 4 else 16.0
            damping = max(growth * damping, float(np.min(np.abs(local.curvatures))), self._floor)
        return None


@np.errstate(all="ignore")
def quadratic(
    objective: Objective, point: Array, gradient: Array, basis: Array
) -> Quadratic | None:
    """The second-order model along the basis' columns; None where it is not finite."""
    used = basis.any(axis=1)
    curvature, slopes = objective.curvature(point, basis), gradient[used] @ basis[used]
    if not (np.isfinite(curvature).all() and np.isfinite(slopes).all()):
        return None
    size = np.maximum(np.sqrt(np.abs(np.diag(curvature))), _LEAST_UNIT * np.abs(slopes))
    scale = 1 / _unit_sizes(size, basis)
    values, vectors = symmetric_eigen(curvature * scale * scale[:, None])
    return Quadratic(product(basis * scale, vectors), values, (slopes * scale) @ vectors)


def _unit_sizes(sizes: Array, basis: Array) -> Array:
    """A size that is only rounding, beside columns that move the same coordinates, is no unit."""
    units = np.where(sizes > ROOT_TINY, sizes, 1.0)
    for column in np.flatnonzero(sizes < _NEGLIGIBLE_UNIT * sizes.max(initial=0.0)):
        peers = sizes[basis[basis[:, column] != 0].any(axis=0)].max(initial=0.0)
        units[column] = peers if sizes[column] < _NEGLIGIBLE_UNIT * peers else units[column]
    return units


def noise(objective: Objective, point: Array) -> float:
    """How far the objective moves when the point moves by rounding alone."""
    value = objective.value(point)
    signs = np.where(np.arange(point.size) % 2, 1.0, -1.0)
    near = [point * (1 + 2 * EPSILON * way) for way in (1.0, -1.0, signs)]
    foresee(objective, near)
    moved = [objective.value(other) for other in near]
    finite = [abs(other - value) for other in moved if np.isfinite(other)]
    return max([rounding(value), *finite]) if np.isfinite(value) else 0.0
