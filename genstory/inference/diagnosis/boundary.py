"""Whether a coordinate on a log or logit scale does best at its limit, by comparison."""

from dataclasses import dataclass

import numpy as np

from genstory.algebra.axes import Array
from genstory.inference.diagnosis.singular import off_a_singular_matrix
from genstory.inference.optimize.newton import FAR, NewtonResult, noise
from genstory.plan.density.objective import Objective

_OUTWARDS = (1.0, 3.0, 8.0, 18.0, 36.0, 54.0, 72.0, 90.0, 108.0)
_INWARDS = np.arange(2.0, 110.0, 2.5)
_WELL_HELD = 0.05  # a curvature above which a coordinate is not on a plateau
AT_ROUNDING = 0.05  # a fit whose log density moves this much by rounding is exact


@dataclass(frozen=True, eq=False)
class ActiveSet:
    point: Array
    active: dict[int, int]  # coordinates now at a limit, each with its side
    unbounded: bool = False


def moved(point: Array, place: int, by: float) -> Array:
    result = point.copy()
    result[place] += by
    return result


def exact_fit(objective: Objective, point: Array, free: Array) -> ActiveSet | None:
    """A spread that has shrunk to the size of rounding errors is zero."""
    for place in free:
        widened = (moved(point, place, by) for by in np.arange(4.0, 120.0, 4.0))
        wider = next((own for own in widened if noise(objective, own) < 1e-10), None)
        if wider is not None and _is_steep(objective, wider, place, -1):
            roomy = moved(wider, place, 12.0)  # where the rest is well enough conditioned to solve
            held = roomy if _is_steep(objective, roomy, place, -1) else wider
            return ActiveSet(held, {int(place): -1}, unbounded=True)
    return None


def funnel(summit: NewtonResult, origin: Array, free: Array) -> ActiveSet | None:
    """A spread that is still falling, with what it governs, after a very long way."""
    fallen = [int(place) for place in free if summit.point[place] < origin[place] - FAR]
    if not fallen or summit.decrement < 1e-3:
        return None
    point = summit.point.copy()
    point[fallen] = origin[fallen] - 14.0
    return ActiveSet(point, dict.fromkeys(fallen, -1), unbounded=True)


def is_unbounded_at_an_edge(objective: Objective, point: Array) -> bool:
    """Whether, past a valley, the objective rises for ever along some coordinate."""
    curved = np.flatnonzero(objective.coordinates.is_transformed)[:20]
    ends = ((moved(point, place, 60.0 * side), place, side) for place in curved for side in (-1, 1))
    return any(np.isfinite(objective.value(end[0])) and _is_steep(objective, *end) for end in ends)


def next_move(
    objective: Objective, point: Array, free: Array, tolerance: float
) -> ActiveSet | None:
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
    return None if point is start and not held else ActiveSet(point, held, unbounded)


def _limit(objective: Objective, point: Array, place: int, side: int, least: float) -> Array | None:
    """A point near the limit, if the objective stays above `least` all the way there."""
    resting, last = None, point
    for by in _OUTWARDS:
        further = moved(point, place, side * by)
        value, gradient = objective.value_and_gradient(further)
        usable = np.isfinite(value) and np.isfinite(gradient).all()
        is_over = not usable or value < least
        if by > 8 and is_over and _rises_steadily(objective, last, place, side):
            return point  # a density without bound, which only rounding has ended
        if not usable and (
            by > 8 or least <= value < np.inf or _is_spent(objective, last, place, side)
        ):
            break
        if not usable or value < least:
            return None
        last = further
        if resting is None and (abs(gradient[place]) < 1e-15 or by >= 36):
            resting = further
    if _is_steep(objective, last, place, side):
        # Near enough to the edge that the rest have their limits, and no nearer than need be.
        return moved(point, place, side * max(25.0 - side * point[place], 0.0))
    return last if resting is None else resting


def _is_spent(objective: Objective, point: Array, place: int, side: int) -> bool:
    """Level and far out, as a correlation is just before it rounds to one and has no density."""
    slope = objective.value_and_gradient(point)[1][place]
    return bool(side * point[place] > 10 and abs(slope) < 1e-8)


def _rises_steadily(objective: Objective, point: Array, place: int, side: int) -> bool:
    """As a power of the distance to an edge does; the flank of a peak gets steeper or flatter."""
    here, before = (
        objective.value_and_gradient(moved(point, place, -side * by))[1][place] for by in (0, 2)
    )
    return bool(side * here > 1e-3 and 0.5 < before / here < 2)


def _is_steep(objective: Objective, point: Array, place: int, side: int) -> bool:
    return bool(side * objective.value_and_gradient(point)[1][place] > 1e-3)


def idle(objective: Objective, point: Array, free: Array, tolerance: float) -> list[int]:
    """The coordinates that no longer matter, as a correlation does not once a spread is zero."""
    value = objective.value(point)

    def is_level(place: int, to: float) -> bool:
        return abs(objective.value(moved(point, place, to - point[place])) - value) <= tolerance

    return [int(place) for place in free if all(is_level(place, to) for to in (0, -2, 2, -6, 6))]


def released(
    objective: Objective, point: Array, held: dict[int, int], tolerance: float
) -> ActiveSet | None:
    """A better point inside, for a coordinate held before the others had settled."""
    value = objective.value(point)
    for place, side in held.items():
        best = max(
            (moved(point, place, -side * by) for by in np.arange(4.0, 100.0, 3.0)),
            key=objective.value,
        )
        if objective.value(best) > value + tolerance:
            return ActiveSet(best, {place: 0})
    higher = off_a_singular_matrix(objective, point, held, tolerance)
    return None if higher is None else ActiveSet(higher, dict.fromkeys(held, 0))
