"""Come close to a maximum by gradients alone, where a Hessian costs many of them.

The curvature is taken once, by forward differences, and then updated as in BFGS. The end is only a
start for Newton's method, which has the last word.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from genstory.algebra.axes import Array
from genstory.inference.optimize.newton import maximize
from genstory.plan.density.objective import Objective

_STEPS = 60
_ROUGHLY, _CLOSELY = 1e-4, 1e-15  # decrements, in nats: of an approximation, and of the objective
_SAME_PEAK = 1e-2  # the squared distance in standard errors
_FIRST_STEP = 1e-5  # of a coordinate's size
_LEAST_REACH, _BEST_REACH, _MOST_REACH = 1e-6, 1e-3, 0.3  # of a difference, in standard errors
_LEAST_CURVATURE = 1e-4  # an eigenvalue with a unit diagonal, below which differences say nothing
_FLATTENED = 1e-5  # the share of the first curvature that is left on the way to a boundary


class Near(NamedTuple):
    """A point beside a peak."""

    point: Array
    curvature: Array  # along the basis; positive definite


class _Secant:
    """An objective whose curvature, along one basis, is learnt from the steps of a search."""

    precision = 1e-12

    def __init__(self, objective: Objective, basis: Array, matrix: Array) -> None:
        self.coordinates, self.value = objective.coordinates, objective.value
        self._objective, self._basis, self.matrix = objective, basis, matrix
        self._undo = np.linalg.pinv(basis)
        self._last: tuple[Array, Array] | None = None

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._objective.value_and_gradient(point)
        if self._last:
            step, fall = self._undo @ (point - self._last[0]), (self._last[1] - gradient)
            fall, expected = fall @ self._basis, self.matrix @ step
            if 0 < step @ fall < np.inf:
                self.matrix = self.matrix + np.outer(fall, fall / (step @ fall))
                self.matrix -= np.outer(expected, expected / (step @ expected))
        self._last = point, gradient
        return value, gradient

    def curvature(self, point: Array, basis: Array) -> Array:
        return self.matrix


def _first_curvature(objective: Objective, point: Array, basis: Array) -> Array | None:
    gradient, changes = objective.value_and_gradient(point)[1], []
    sizes = np.where(objective.coordinates.is_transformed, 1.0, 1 + np.abs(point))
    for direction in basis.T:
        step = _FIRST_STEP / np.max(np.abs(direction) / sizes)
        for _ in range(2):
            change = (gradient - objective.value_and_gradient(point + step * direction)[1]) / step
            reach = step * np.sqrt(abs(change @ direction))
            if not (0 < reach < _LEAST_REACH or _MOST_REACH < reach < np.inf):
                break
            step *= _BEST_REACH / reach
        changes.append(change @ basis)
    return _definite(np.array(changes))


def _definite(matrix: Array) -> Array | None:
    """With each eigenvalue taken by its size."""
    units = np.sqrt(np.abs(np.diag(matrix)))
    scaled = matrix / units / units[:, None]
    if not np.isfinite(scaled).all():
        return None
    values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    root = units[:, None] * vectors * np.sqrt(np.maximum(np.abs(values), _LEAST_CURVATURE))
    return np.asarray(root @ root.T)


def _climbed(
    objective: Objective, start: Array, basis: Array, matrix: Array, enough: float
) -> Near | None:
    """None unless the end has the look of an interior maximum."""
    secant = _Secant(objective, basis, matrix)
    end = maximize(secant, start, basis, _STEPS, enough)
    if not end.decrement < _ROUGHLY:
        return None
    try:
        least = linalg.eigvalsh(secant.matrix, matrix)[0]
    except (linalg.LinAlgError, ValueError):
        return None
    return Near(end.point, secant.matrix) if least > _FLATTENED else None


def by_secants(rough: Objective, start: Array, basis: Array) -> Near | None:
    first = _first_curvature(rough, start, basis)
    return None if first is None else _climbed(rough, start, basis, first, _ROUGHLY)


def by_newton(rough: Objective, start: Array, basis: Array) -> Near | None:
    end = maximize(rough, start, basis, _STEPS, _ROUGHLY)
    matrix = _definite(rough.curvature(end.point, basis)) if end.decrement < _ROUGHLY else None
    return None if matrix is None else Near(end.point, matrix)


@np.errstate(all="ignore")
def approached(
    objective: Objective,
    climb: Callable[[Array, Array], Near | None],
    starts: Sequence[Array],
    basis: Array,
) -> list[Array]:
    """For each start, a point beside the peak above it, by way of a `climb` that is cheaper.

    A start that leads to a boundary or to infinity is kept, for Newton's method to follow.
    """
    ends, seen = list[Array](), list[tuple[Array, Array]]()
    undo = np.linalg.pinv(basis)
    for start in starts:
        if (near := climb(start, basis)) is None:
            ends.append(start)
            continue
        gaps = ((undo @ (near.point - other), end) for other, end in seen)
        end = next((end for gap, end in gaps if gap @ near.curvature @ gap < _SAME_PEAK), None)
        if end is None and (
            close := _climbed(objective, near.point, basis, near.curvature, _CLOSELY)
        ):
            seen.append((near.point, end := close.point))
        ends.append(start if end is None else end)
    return ends
