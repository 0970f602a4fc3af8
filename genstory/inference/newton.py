"""Climb to a maximum by damped Newton steps."""

from dataclasses import dataclass

import numpy as np

from genstory.algebra.axes import Array
from genstory.plan.objective import Objective

EPSILON = float(np.finfo(float).eps)
LONGEST_CURVED_STEP = 4.0  # on a log or logit scale


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The objective near a point, along directions of which each has unit curvature or less."""

    directions: Array  # columns, in the coordinates
    curvatures: Array  # the eigenvalues of the curvature, scaled to a unit diagonal
    slopes: Array

    def step(self, damping: float, floor: float) -> Array:
        return np.asarray(self.slopes / (np.maximum(np.abs(self.curvatures), floor) + damping))


@dataclass(frozen=True, eq=False)
class Summit:
    point: Array
    value: float
    gain: float  # what one more Newton step is expected to add


def quadratic(
    objective: Objective, point: Array, gradient: Array, frame: Array
) -> Quadratic | None:
    used = frame.any(axis=1)
    curvature, slopes = objective.curvature(point, frame), gradient[used] @ frame[used]
    if not (np.isfinite(curvature).all() and np.isfinite(slopes).all()):
        return None
    size = np.maximum(np.sqrt(np.abs(np.diag(curvature))), 1e-6 * np.abs(slopes))
    scale = 1 / np.where(size > 1e-150, size, 1.0)
    values, vectors = np.linalg.eigh(curvature * scale * scale[:, None])
    return Quadratic((frame * scale) @ vectors, values, (slopes * scale) @ vectors)


def rounding(value: float) -> float:
    """The least change in an objective of this size that means anything."""
    return 64 * EPSILON * max(abs(value), 1.0)


def climb(
    objective: Objective, start: Array, frame: Array, steps: int = 200, enough: float = 1e-19
) -> Summit:
    """The best point found by moving along the frame's columns. Nothing is verified."""
    point, damping, gain = start, 0.0, np.inf
    value, gradient = objective.value_and_gradient(point)
    floor = 10 * objective.precision
    for _ in range(steps if frame.size else 0):
        local = quadratic(objective, point, gradient, frame) if np.isfinite(value) else None
        if local is None:
            return Summit(point, value, np.inf)
        # Along a direction with no curvature, a slope at the level of rounding means nothing.
        real = (np.abs(local.curvatures) > 1e3 * floor) | (np.abs(local.slopes) > 1e-9)
        local = Quadratic(local.directions, local.curvatures, np.where(real, local.slopes, 0.0))
        last, gain = gain, 0.5 * float(local.slopes @ local.step(0.0, floor))
        if gain < enough or (gain < 1e3 * rounding(value) and gain > 0.7 * last):
            break
        found = _search(objective, point, value, local, damping, gain)
        if found is None:
            break
        point, damping = found
        value, gradient = objective.value_and_gradient(point)
    return Summit(point, value, gain if frame.size else 0.0)


def _search(
    objective: Objective, point: Array, value: float, local: Quadratic, damping: float, gain: float
) -> tuple[Array, float] | None:
    curved, floor = objective.coordinates.is_curved, 10 * objective.precision
    # So near the top, rounding hides the rise, and the gradient is the better guide.
    slack = 1e3 * rounding(value) if gain < 1e3 * rounding(value) else 0.0
    for _ in range(40):
        step = local.directions @ local.step(damping, floor)
        longest = float(np.max(np.abs(step[curved]), initial=0.0))
        step = step * min(1.0, LONGEST_CURVED_STEP / (longest or 1.0))
        reached = objective.value(point + step)
        if value - slack < reached < np.inf:
            if reached - value > 1.15 * gain and longest < LONGEST_CURVED_STEP / 2 and not slack:
                step = 2 * step if reached < objective.value(point + 2 * step) < np.inf else step
            return point + step, damping / 8 if damping > floor else 0.0
        if np.array_equal(point + step, point):
            break
        damping = max(
            4 * damping,
            float(np.min(np.abs(local.curvatures))),
            floor,
            damping * min(1e3, 1e-3 / (damping or 1.0)) if _ > 6 else 0.0,
        )
    return None
