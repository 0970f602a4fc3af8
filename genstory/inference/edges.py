"""Whether a coordinate on a log or logit scale does best at its limit, by comparison."""

from dataclasses import dataclass

import numpy as np

from genstory.algebra.axes import Array
from genstory.inference.newton import noise
from genstory.plan.objective import Objective

_OUTWARDS = (1.0, 3.0, 8.0, 18.0, 36.0)
_INWARDS = np.arange(2.0, 62.0, 2.0)
_WELL_HELD = 0.05  # a curvature above which a coordinate is not on a plateau
_AT_ROUNDING = 0.05  # a fit whose log density moves this much by rounding is exact


@dataclass(frozen=True, eq=False)
class Move:
    point: Array
    held: dict[int, int]  # coordinates now at a limit, each with its side
    unbounded: bool = False


def moved(point: Array, place: int, by: float) -> Array:
    result = point.copy()
    result[place] += by
    return result


def exact_fit(objective: Objective, point: Array, free: Array) -> Move | None:
    """A spread that has shrunk to the size of rounding errors is zero."""
    if noise(objective, point) < _AT_ROUNDING:
        return None
    for place in free:
        wider = moved(point, place, 18.0)
        if noise(objective, wider) < 1e-6 and objective.value_and_gradient(wider)[1][place] < -0.1:
            return Move(wider, {int(place): -1}, unbounded=True)
    return None


def next_move(objective: Objective, point: Array, free: Array, tolerance: float) -> Move | None:
    """Hold the coordinates that lose nothing at a limit, or leave a plateau for higher ground."""
    value, gradient = objective.value_and_gradient(point)
    curvature = np.diag(objective.curvature(point, np.eye(point.size)[:, free]))
    doubtful = ~(curvature > _WELL_HELD) | (
        np.abs(gradient[free]) > 0.1 * np.sqrt(np.abs(curvature))
    )
    held, unbounded, start = dict[int, int](), False, point
    for place in free[doubtful]:
        ends = {side: _limit(objective, point, place, side, value - tolerance) for side in (-1, 1)}
        inner = [
            moved(point, place, side * by)
            for side in (-1, 1)
            if ends[side] is None
            for by in _INWARDS
        ]
        plateau = any(end is not None for end in ends.values())
        best = max(inner, key=objective.value) if inner and plateau else point
        reached = [(side, end) for side, end in ends.items() if end is not None]
        if (
            len(reached) == 1
            and objective.value(best) <= objective.value(reached[0][1]) + tolerance
        ):
            held[int(place)], point = reached[0]
            unbounded |= held[int(place)] * objective.value_and_gradient(point)[1][place] > 1e-3
        elif objective.value(best) > value + tolerance:
            point = best
        value = objective.value(point)
    return None if point is start and not held else Move(point, held, unbounded)


def _limit(objective: Objective, point: Array, place: int, side: int, least: float) -> Array | None:
    """A point near the limit, if the objective stays above `least` all the way there."""
    reached = None
    for by in _OUTWARDS:
        further = moved(point, place, side * by)
        value, gradient = objective.value_and_gradient(further)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            # Past what floating point can hold, unless the objective was still changing.
            return reached if by > 8 or value == np.inf else None
        if value < least:
            # A density without bound turns down only where rounding ends the climb.
            return (
                reached
                if reached is not None and by > 8 and _is_steep(objective, reached, place, side)
                else None
            )
        reached = further
        if by > 1 and abs(gradient[place]) < 1e-15:
            break
    return point if reached is not None and _is_steep(objective, reached, place, side) else reached


def _is_steep(objective: Objective, point: Array, place: int, side: int) -> bool:
    return bool(side * objective.value_and_gradient(point)[1][place] > 1e-3)


def released(
    objective: Objective, point: Array, held: dict[int, int], tolerance: float
) -> Move | None:
    """A better point inside, for a coordinate held before the others had settled."""
    value = objective.value(point)
    for place, side in held.items():
        best = max(
            (moved(point, place, -side * by) for by in np.arange(4.0, 100.0, 3.0)),
            key=objective.value,
        )
        if objective.value(best) > value + tolerance:
            return Move(best, {place: 0})
    return None
