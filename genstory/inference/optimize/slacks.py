"""Slacks: expressions that are zero where a constraint is active, or the objective nonsmooth."""

from collections.abc import Sequence

import numpy as np

from genstory.algebra.axes import Array, shape_of, size_of
from genstory.algebra.expression import Expression
from genstory.algebra.program import Program
from genstory.numerics.tolerances import TINY
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.objective import Derivatives

_NEGLIGIBLE = 1e-9  # of the largest term beside it, a number is only rounding
_RANK_TOLERANCE = 1e-10  # among unit normals; below it, two slacks are the same constraint


class Slacks:
    """The elements of all the expressions, numbered in turn."""

    def __init__(self, coordinates: Coordinates, expressions: Sequence[Expression]) -> None:
        self._coordinates, self._expressions = coordinates, expressions
        self._program = Program(coordinates.symbols, expressions)
        self._slopes = Derivatives(coordinates, expressions)

    def at(self, point: Array) -> Array:
        return np.concatenate([np.ravel(x) for x in self._program(*self._coordinates.split(point))])

    def normals(self, point: Array, active: Array, basis: Array) -> Array:
        """The gradient of each active slack, as a row."""
        ends = np.cumsum([0, *(size_of(slack.axes) for slack in self._expressions)])
        picks = active[:, None] == np.arange(ends[-1])
        weights = [
            1.0 * picks[:, first:last].reshape(len(active), *shape_of(slack.axes))
            for slack, first, last in zip(self._expressions, ends, ends[1:], strict=False)
        ]
        normals = self._slopes.pull_back(point, weights)
        sizes = np.abs(normals) * np.linalg.norm(basis, axis=1)
        # A slack that is zero only to rounding seems to depend a little on its root scale.
        largest = sizes.max(axis=1, keepdims=True, initial=0.0)
        return np.where(sizes > _NEGLIGIBLE * largest, normals, 0.0)

    def projected(self, point: Array, active: Array, basis: Array) -> Array:
        """The nearest point along the basis at which the active slacks are zero, to first order."""
        if not len(active):
            return point
        normals, slacks = self.normals(point, active, basis), self.at(point)[active]
        jacobian = normals @ basis
        lengths = np.maximum(np.linalg.norm(jacobian, axis=1), TINY)
        unit_normals = jacobian / lengths[:, None]
        step = np.linalg.lstsq(unit_normals, slacks / lengths, rcond=_RANK_TOLERANCE)[0]
        moved = point - basis @ step
        for normal, slack in zip(normals, slacks, strict=True):  # a lasso's zero is exactly zero
            (places,) = normal.nonzero()
            if len(places) == 1:
                root = point[places[0]] - slack / normal[places[0]]
                moved[places[0]] = root if abs(root) > _NEGLIGIBLE * abs(point[places[0]]) else 0.0
        return np.asarray(moved)
