"""Ways off a singular matrix that no single coordinate offers.

Where a variance is zero its correlations are free, so a search can settle with one of the wrong
sign, at a point that is a maximum along every coordinate and yet not among the matrices near it.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import combinations

import numpy as np

from genstory.algebra.axes import Array
from genstory.plan.density.objective import Objective

_PROBE_RISE = 1e-6  # a change in the objective that is well above rounding, and still linear
_LEAST_DIAGONAL = 1e-40  # of a Cholesky factor, so that its log is finite
_UNITS = 10.0 ** np.arange(-15, 15, 0.5)
_LENGTHS = 2.0 ** np.arange(-2, 12)
_INWARDS = np.arange(3.0, 100.0, 2.0)


def off_a_singular_matrix(
    objective: Objective, point: Array, active: Collection[int], tolerance: float
) -> Array | None:
    """A higher point near one whose `active` coordinates are at a boundary, if there is one."""
    coordinates, others = objective.coordinates, list[Array]()
    for unknown, part in zip(coordinates.unknowns, coordinates.slices, strict=True):
        if len(unknown.axes) != 2:
            continue
        kind, size = unknown.support.kind, unknown.axes[0].size
        if kind == "covariance" and any(part.start <= place < part.stop for place in active):
            others += _rank_one_updates(objective.value, point, part, size)
        elif kind == "correlation":
            scales = [k for k in active if point[k] < 0 and not part.start <= k < part.stop]
            others += _mirrored(point, part, size, scales)
    best = max(others, key=objective.value, default=None)
    is_higher = best is not None and objective.value(best) > objective.value(point) + tolerance
    return best if is_higher else None


def _rank_one_updates(
    value: Callable[[Array], float], point: Array, part: slice, size: int
) -> Iterator[Array]:
    """Points with S + v·vᵀ for S, along the v in which the objective rises fastest."""
    lower, factor, base = np.tril_indices(size), np.zeros((size, size)), value(point)
    on = lower[0] == lower[1]
    factor[lower] = np.where(on, np.exp(point[part] * on), point[part])

    def plus(*vectors: Array) -> Array:
        upper = np.linalg.qr(np.vstack([factor.T, *vectors]), mode="r")
        entries, moved = (upper.T * np.where(np.diag(upper) < 0, -1, 1))[lower], point.copy()
        moved[part] = np.where(on, np.log(np.maximum(entries, _LEAST_DIAGONAL)), entries)
        return moved

    def rise(vector: Array) -> float:
        return value(plus(vector)) - base

    units = [
        next((unit * axis for unit in _UNITS if not abs(rise(unit * axis)) < _PROBE_RISE), 0 * axis)
        for axis in np.eye(size)
    ]
    slopes = np.diag([rise(unit) for unit in units])
    for j, k in combinations(range(size), 2):
        slopes[k, j] = (rise(units[j] + units[k]) - rise(units[j] - units[k])) / 4
    if np.isfinite(slopes).all():
        rates, directions = np.linalg.eigh(slopes)
        steepest = directions[:, -1] @ units
        yield from (plus(length * steepest) for length in _LENGTHS if rates[-1] > 0)


def _mirrored(point: Array, part: slice, size: int, scales: Collection[int]) -> Iterator[Array]:
    """Points with one variable's correlations negated, and one vanished scale brought back."""
    rows, columns = np.tril_indices(size, -1)
    for place in scales:
        for k in range(size if size > 2 else 1):
            for by in _INWARDS[point[place] + _INWARDS < 15]:
                moved = point.copy()
                moved[part] *= np.where((rows == k) | (columns == k), -1, 1)
                moved[place] += by
                yield moved
