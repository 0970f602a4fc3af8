"""The order in which rows follow one another, in one series or in several."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axis
from genstory.algebra.expression import Expression, constant


@dataclass(frozen=True, eq=False)
class Timeline:
    """
    >>> timeline = Timeline.of(Axis(3, "row", 4), np.array([0, 1, 0, 1]), np.array([2, 1, 1, 2]))
    >>> timeline.depth.tolist(), timeline.before(1).tolist()
    ([1, 0, 0, 1], [2, -1, -1, 1])
    """

    rows: Axis
    order: Array  # the rows, series by series and oldest first
    depth: Array  # of each row, how many come before it in its series

    @staticmethod
    def of(rows: Axis, series: Array, times: Array) -> "Timeline":
        """From the number of each row's series, and its time."""
        order, places = np.lexsort((times, series)), np.arange(rows.size)
        firsts = np.maximum.accumulate(places * (np.diff(series[order], prepend=-1) != 0))
        depth = np.empty_like(order)
        depth[order] = places - firsts
        return Timeline(rows, order, depth)

    @cached_property
    def places(self) -> Array:
        """Of each row in `order`."""
        return np.argsort(self.order)

    @cached_property
    def is_in_order(self) -> bool:
        return bool(np.all(np.diff(self.order) == 1))

    @cached_property
    def first(self) -> Array:
        """Each row's series, as the row that begins it."""
        return np.asarray(self.order[self.places - self.depth])

    @cached_property
    def reversed(self) -> "Timeline":
        after = np.bincount(self.first)[self.first] - 1 - self.depth
        return Timeline(self.rows, self.order[::-1].copy(), after)

    @cached_property
    def depths(self) -> Expression:
        return constant(self.depth, (self.rows,))

    def before(self, steps: int) -> Array:
        """The row that many steps earlier; -1 where the series had not begun."""
        return np.where(self.depth < steps, -1, self.order[np.maximum(self.places - steps, 0)])

    def earlier(self, steps: int) -> Expression:
        """The row that many steps earlier; the series' first, where it had not begun."""
        return constant(self.order[self.places - np.minimum(self.depth, steps)], (self.rows,))

    def lagged(self, x: Expression, steps: int = 1) -> Expression:
        """The value that many steps earlier; zero where the series had not begun."""
        return op.where(self.depths < steps, 0, op.take(x, {self.rows: self.earlier(steps)}))


@lru_cache(8)
def one_series(rows: Axis) -> Timeline:
    """Each row follows the one above it."""
    return Timeline(rows, np.arange(rows.size), np.arange(rows.size))
