"""Climb to a maximum by damped Newton steps."""

from dataclasses import dataclass

import numpy as np

from genstory.algebra.axes import Array
from genstory.plan.density.objective import Objective

EPSILON = float(np.finfo(float).eps)
LONGEST_CURVED_STEP = 4.0  # on a log or logit scale
FAR = 45.0  # on such a scale, further than double precision can tell from an edge


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The objective near a point, along directions of which each has unit curvature or less."""

    directions: Array  # columns, in the coordinates
    curvatures: Array  # the eigenvalues of the curvature, scaled to a unit diagonal
    slopes: Array

    def step(self, damping: float, floor: float) -> Array:
        return np.asarray(self.slopes / (np.maximum(np.abs(self.curvatures), floor) + damping))


@dataclass(frozen=True, eq=False)
class NewtonResult:
    point: Array
    value: float
    decrement: float  # what one more Newton step is expected to add
    start: Array


@np.errstate(all="ignore")
def quadratic(
    objective: Objective, point: Array, gradient: Array, frame: Array
) -> Quadratic | None:
    used = frame.any(axis=1)
    curvature, slopes = objective.curvature(point, frame), gradient[used] @ frame[used]
    if not (np.isfinite(curvature).all() and np.isfinite(slopes).all()):
        return None
    size = np.maximum(np.sqrt(np.abs(np.diag(curvature))), 1e-6 * np.abs(slopes))
    scale = 1 / _unit_sizes(size, frame)
    values, vectors = np.linalg.eigh(curvature * scale * scale[:, None])
    return Quadratic((frame * scale) @ vectors, values, (slopes * scale) @ vectors)


def _unit_sizes(sizes: Array, frame: Array) -> Array:
    """A size that is only rounding, beside columns that move the same coordinates, is no unit."""
    units = np.where(sizes > 1e-150, sizes, 1.0)
    for column in np.flatnonzero(sizes < 1e-13 * sizes.max(initial=0.0)):
        peers = sizes[frame[frame[:, column] != 0].any(axis=0)].max(initial=0.0)
        units[column] = peers if sizes[column] < 1e-13 * peers else units[column]
    return units


def rounding(value: float) -> float:
    """The least change in an objective of this size that means anything."""
    return 64 * EPSILON * max(abs(value), 1.0)


def noise(objective: Objective, point: Array) -> float:
    """How far the objective moves when the point moves by rounding alone."""
    value = objective.value(point)
    signs = np.where(np.arange(point.size) % 2, 1.0, -1.0)
    moved = [objective.value(point * (1 + 2 * EPSILON * way)) for way in (1.0, -1.0, signs)]
    finite = [abs(other - value) for other in moved if np.isfinite(other)]
    return max([rounding(value), *finite]) if np.isfinite(value) else 0.0


@np.errstate(all="ignore")
def maximize(
    objective: Objective, start: Array, frame: Array, steps: int = 200, enough: float = 1e-19
) -> NewtonResult:
    """The best point found by moving along the frame's columns. Nothing is verified."""
    point, damping, gain = start, 0.0, np.inf
    value, gradient = objective.value_and_gradient(point)
    floor, curved = 10 * objective.precision, objective.coordinates.is_transformed
    for _ in range(steps if frame.size else 0):
        local = quadratic(objective, point, gradient, frame) if np.isfinite(value) else None
        if local is None:
            return NewtonResult(point, value, np.inf, start)
        # Along a direction with no curvature, a slope at the level of rounding means nothing.
        real = (np.abs(local.curvatures) > 1e2 * floor) | (np.abs(local.slopes) > 1e-9)
        local = Quadratic(local.directions, local.curvatures, np.where(real, local.slopes, 0.0))
        last, gain = gain, 0.5 * float(local.slopes @ local.step(0.0, floor))
        hidden = gain < 1e3 * rounding(value)
        if gain < enough or (hidden and gain > 0.7 * last):
            break
        # So near the top, rounding hides the rise, and the gradient is the better guide.
        least = value - 1e3 * rounding(value) if hidden else value
        found = _search(objective, point, least, local, damping, gain)
        if found is None:
            break
        reached, slopes = objective.value_and_gradient(found[0])
        if not np.isfinite(slopes[frame.any(axis=1)]).all():  # on an edge, by rounding
            break
        (point, damping), value, gradient = found, reached, slopes
        if np.max(np.abs(point - start)[curved], initial=0.0) > FAR:
            break
    return NewtonResult(point, value, gain if frame.size else 0.0, start)


def _search(
    objective: Objective, point: Array, least: float, local: Quadratic, damping: float, gain: float
) -> tuple[Array, float] | None:
    """A point above `least`, and the damping to try next."""
    curved, floor = objective.coordinates.is_transformed, 10 * objective.precision
    for attempt in range(24):
        step = local.directions @ local.step(damping, floor)
        longest = float(np.max(np.abs(step[curved]), initial=0.0))
        step = step * min(1.0, LONGEST_CURVED_STEP / (longest or 1.0))
        reached = objective.value(point + step)
        if least < reached < np.inf:
            # More rise than promised is the sign of a long slope, as towards an edge.
            if reached - least > 1.15 * gain and longest < LONGEST_CURVED_STEP / 2:
                step = 2 * step if reached < objective.value(point + 2 * step) < np.inf else step
            return point + step, damping / 8 if damping > floor else 0.0
        if np.array_equal(point + step, point):
            break
        growth = 4.0 if attempt < 4 else 16.0
        damping = max(growth * damping, float(np.min(np.abs(local.curvatures))), floor)
    return None
