"""Whether a coordinate on a log or logit scale does best at its boundary, by comparing values.

This is an active-set method: such a coordinate is held far out, and released if that was a loss.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from genstory.algebra.axes import Array
from genstory.inference.diagnosis.singular import off_a_singular_matrix
from genstory.inference.optimize.newton import NewtonResult, noise
from genstory.numerics.tolerances import LOG_SCALE_LIMIT, PLATEAU_CURVATURE
from genstory.plan.density.objective import Objective
from genstory.plan.partitioned import foresee

AT_ROUNDING = 0.05  # a fit whose log density moves this much by rounding is exact
STILL_RISING = 1e-3  # nats; at a true maximum the next step gains almost nothing

_OUTWARDS = (1.0, 3.0, 8.0, 18.0, 36.0, 54.0, 72.0, 90.0, 108.0)
_INWARDS = np.arange(2.0, 110.0, 2.5)
_HELD_LOG_DROP = 14.0  # a millionth of the start: near zero, yet the rest can be solved
_QUIET = 1e-10  # nats; noise so small shows a scale that is well above rounding
_STEEP = 1e-3  # a slope far out on a log scale; a bounded density's has died away there
_LEVEL = 1e-8  # a slope that leaves nothing to gain further out
AT_REST = 1e-15  # a slope that is only rounding
LOUD = 1e-6  # nats; with more noise, a curvature may be that of rounding
_STEADY_FACTOR = 0.1  # on the log scale
_FALLEN = 25.0  # nats in one move inwards
_MOST_PROBED = 20  # coordinates


class Side(IntEnum):
    """Which boundary a coordinate is at; as a number, the sign of a move towards it."""

    LOWER = -1
    UPPER = 1


@dataclass(frozen=True, eq=False)
class ActiveSet:
    point: Array
    active: dict[int, Side]  # the coordinates that are at a boundary
    unbounded: bool = False


def moved(point: Array, place: int, by: float) -> Array:
    shifted = point.copy()
    shifted[place] += by
    return shifted


def exact_fit(objective: Objective, point: Array, free: Array) -> ActiveSet | None:
    """A scale that has shrunk to the size of rounding errors is zero."""
    for place in free:
        widened = (moved(point, place, by) for by in np.arange(4.0, 120.0, 4.0))
        wider = next((trial for trial in widened if noise(objective, trial) < _QUIET), None)
        if wider is not None and _is_steep(objective, wider, place, Side.LOWER):
            roomy = moved(wider, place, 12.0)  # where the rest is well enough conditioned to solve
            chosen = roomy if _is_steep(objective, roomy, place, Side.LOWER) else wider
            return ActiveSet(chosen, {int(place): Side.LOWER}, unbounded=True)
    return None


def collapsed_scales(result: NewtonResult, start: Array, free: Array) -> ActiveSet | None:
    """Scales that go to 0 as the density grows without bound.

    The test is the Newton decrement (Boyd and Vandenberghe 2004, §9.5.1), still large far out.
    """
    collapsed = [int(i) for i in free if result.point[i] < start[i] - LOG_SCALE_LIMIT]
    if not collapsed or result.decrement < STILL_RISING:
        return None
    point = result.point.copy()
    point[collapsed] = start[collapsed] - _HELD_LOG_DROP
    return ActiveSet(point, dict.fromkeys(collapsed, Side.LOWER), unbounded=True)


def is_unbounded_at_an_edge(objective: Objective, point: Array) -> bool:
    """Whether, past a valley, the objective rises for ever along some coordinate."""
    for place in np.flatnonzero(objective.coordinates.is_transformed)[:_MOST_PROBED]:
        for side in Side:
            far = moved(point, place, 60.0 * side)
            if np.isfinite(objective.value(far)) and _is_steep(objective, far, place, side):
                return True
    return False


def newly_active(
    objective: Objective, start: Array, free: Array, tolerance: float
) -> ActiveSet | None:
    """Hold the coordinates that lose nothing at a boundary, or get off a plateau."""
    value, gradient = objective.value_and_gradient(start)
    curvature = np.diag(objective.curvature(start, np.eye(start.size)[:, free]))
    is_sloping = np.abs(gradient[free]) > 0.1 * np.sqrt(np.abs(curvature))
    point, active, unbounded = start, dict[int, Side](), False
    for place in free[~(curvature > PLATEAU_CURVATURE) | is_sloping | (tolerance > LOUD)]:
        ends = {side: _limit(objective, point, place, side, value - tolerance) for side in Side}
        reached = [(side, end) for side, end in ends.items() if end is not None]
        best = point
        if not reached and (last := _before_the_noise(objective, point, place)):
            point, active = last.point, active | last.active
        elif len(reached) == 1:
            side, end = reached[0]
            best = _best_inside(objective, point, place, -side * _INWARDS)
        if len(reached) == 1 and objective.value(best) <= objective.value(end) + tolerance:
            active[int(place)], point = side, end
            unbounded |= _is_steep(objective, point, place, side)
        elif reached and objective.value(best) > value + tolerance:
            point = best
        value = objective.value(point)
    return None if point is start and not active else ActiveSet(point, active, unbounded)


def _best_inside(objective: Objective, point: Array, place: int, moves: Array) -> Array:
    """The best of ever longer moves, which end where the objective has plainly fallen away."""
    heights = list[float]()
    foresee(objective, (moved(point, place, by) for by in moves))
    for by in moves:
        heights.append(objective.value(moved(point, place, by)))
        if len(heights) > 2 and -np.inf < heights[-1] < heights[-2] < heights[-3] - _FALLEN:
            break
    return moved(point, place, moves[np.argmax(heights)])


def _limit(
    objective: Objective, point: Array, place: int, side: Side, least: float
) -> Array | None:
    """A point near the boundary, if the objective stays above `least` all the way there."""
    resting, last = None, point
    for by in _OUTWARDS:
        further = moved(point, place, side * by)
        value, gradient = objective.value_and_gradient(further)
        usable = np.isfinite(value) and np.isfinite(gradient).all()
        is_over = not usable or value < least
        if by > 8 and is_over and _rises_steadily(objective, last, place, side):
            return point  # a density without bound, which only rounding has ended
        if not usable and (
            by > 8 or least <= value < np.inf or _has_levelled_off(objective, last, place, side)
        ):
            break
        if is_over:
            return None
        last = further
        if resting is None and (abs(gradient[place]) < AT_REST or by >= 36):
            resting = further
    if _is_steep(objective, last, place, side):
        # Near enough to the boundary that the rest have their limits, and no nearer than need be.
        return moved(point, place, side * max(25.0 - side * point[place], 0.0))
    return last if resting is None else resting


def _before_the_noise(objective: Objective, point: Array, place: int) -> ActiveSet | None:
    """Where rounding hides the boundary, a slope that shrinks by a steady factor shows the limit.

    The coordinate is held at the last point at which that slope can be told from the noise.
    """
    for side in Side:
        inwards = (moved(point, place, -side * by) for by in _INWARDS[:8])
        last = next((x for x in inwards if side * _slope(objective, x, place) > _STEEP), None)
        if last is None:
            continue
        slopes = [side * _slope(objective, last, place)]
        while len(slopes) < LOG_SCALE_LIMIT:
            further = moved(last, place, side)
            slope = side * _slope(objective, further, place)
            if not 100 * noise(objective, further) < slope < slopes[-1] / 2:
                break
            last, slopes = further, [*slopes, slope]
        factors = np.diff(np.log(slopes))[-3:]
        if len(factors) == 3 and np.ptp(factors) < _STEADY_FACTOR and slopes[-1] < _STEEP / 10:
            return ActiveSet(last, {int(place): side})
    return None


def _slope(objective: Objective, point: Array, place: int) -> np.float64:
    return np.float64(objective.value_and_gradient(point)[1][place])


def _has_levelled_off(objective: Objective, point: Array, place: int, side: Side) -> bool:
    """Level and far out, as a correlation is just before it rounds to one and has no density."""
    return bool(abs(_slope(objective, point, place)) < _LEVEL and side * point[place] > 10)


def _rises_steadily(objective: Objective, point: Array, place: int, side: Side) -> bool:
    """As a power of the distance to a boundary does; a peak's flank gets steeper or flatter."""
    here, before = (_slope(objective, moved(point, place, -side * by), place) for by in (0, 2))
    return bool(side * here > _STEEP and 0.5 < before / here < 2)


def _is_steep(objective: Objective, point: Array, place: int, side: Side) -> bool:
    return bool(side * _slope(objective, point, place) > _STEEP)


def irrelevant(objective: Objective, point: Array, free: Array, tolerance: float) -> list[int]:
    """The coordinates that no longer matter, as a correlation does not once a scale is zero."""
    value = objective.value(point)

    def is_level(place: int, to: float) -> bool:
        return abs(objective.value(moved(point, place, to - point[place])) - value) <= tolerance

    return [int(place) for place in free if all(is_level(place, to) for to in (0, -2, 2, -6, 6))]


def released(
    objective: Objective, point: Array, active: dict[int, Side], tolerance: float
) -> ActiveSet | None:
    """A better point inside and what is still active there, if a coordinate was held too soon."""
    value = objective.value(point)
    for place, side in active.items():
        best = _best_inside(objective, point, place, -side * np.arange(4.0, 100.0, 3.0))
        if objective.value(best) > value + tolerance:
            return ActiveSet(best, {k: at for k, at in active.items() if k != place})
    higher = off_a_singular_matrix(objective, point, active, tolerance)
    return None if higher is None else ActiveSet(higher, {})
