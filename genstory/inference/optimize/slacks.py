"""Expressions that are zero at a kink or a wall, and the way to hold some of them there."""

from collections.abc import Sequence

import numpy as np

from genstory.algebra.axes import Array, shape_of, size_of
from genstory.algebra.expression import Expression
from genstory.algebra.program import Program
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.objective import Derivatives


class Slacks:
    """The elements of all the expressions, numbered in turn."""

    def __init__(self, coordinates: Coordinates, expressions: Sequence[Expression]) -> None:
        self._coordinates, self._expressions = coordinates, expressions
        self._program = Program(coordinates.symbols, expressions)
        self._slopes = Derivatives(coordinates, expressions)

    def at(self, point: Array) -> Array:
        return np.concatenate([np.ravel(x) for x in self._program(*self._coordinates.split(point))])

    def normals(self, point: Array, held: Array, frame: Array) -> Array:
        """The gradient of each held gap, as a row."""
        ends = np.cumsum([0, *(size_of(gap.axes) for gap in self._expressions)])
        picks = held[:, None] == np.arange(ends[-1])
        weights = [
            1.0 * picks[:, first:last].reshape(len(held), *shape_of(gap.axes))
            for gap, first, last in zip(self._expressions, ends, ends[1:], strict=False)
        ]
        normals = self._slopes.pull_back(point, weights)
        sizes = np.abs(normals) * np.linalg.norm(frame, axis=1)
        # A gap that is zero only to rounding seems to depend a little on its own scale.
        return np.where(sizes > 1e-9 * sizes.max(axis=1, keepdims=True, initial=0.0), normals, 0.0)

    def closed(self, point: Array, held: Array, frame: Array) -> Array:
        """The nearest point along the frame at which the held gaps are zero, to first order."""
        if not len(held):
            return point
        normals, gaps = self.normals(point, held, frame), self.at(point)[held]
        crossing = normals @ frame
        lengths = np.maximum(np.linalg.norm(crossing, axis=1), 1e-300)
        step = np.linalg.lstsq(crossing / lengths[:, None], gaps / lengths, rcond=1e-10)[0]
        moved = point - frame @ step
        for normal, gap in zip(normals, gaps, strict=True):  # a lasso's zero is exactly zero
            (places,) = normal.nonzero()
            if len(places) == 1:
                own = point[places[0]] - gap / normal[places[0]]
                moved[places[0]] = own if abs(own) > 1e-9 * abs(point[places[0]]) else 0.0
        return np.asarray(moved)
