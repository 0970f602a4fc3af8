"""Wald intervals on the scale that keeps them within their quantity's range."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from genstory.algebra.axes import Array
from genstory.algebra.expression import Expression, postorder
from genstory.algebra.intervals import Range
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range

_FOLDS = (Op.SQUARE, Op.ABS)
_CLIPS = (Op.MINIMUM, Op.MAXIMUM)


class Link(NamedTuple):
    """From the unit interval to all numbers."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]  # of the inverse


LOGIT = Link(special.logit, special.expit, stats.logistic.pdf)
PROBIT = Link(special.ndtri, special.ndtr, stats.norm.pdf)
CLOGLOG = Link(stats.gumbel_l.ppf, stats.gumbel_l.cdf, stats.gumbel_l.pdf)
_BY_OPERATIONS = {(Op.NDTR,): PROBIT, (Op.NEGATIVE, Op.EXPM1, Op.NEGATIVE, Op.EXP): CLOGLOG}


@dataclass(frozen=True, eq=False)
class Scale:
    """A quantity's range. One bound gives a log scale, and two give the link's."""

    lower: Array | float = -np.inf
    upper: Array | float = np.inf
    link: Link | None = LOGIT  # None where the bounds can be reached: the interval is then clipped

    def at(self, places: Array) -> "Scale":
        """Of some of the elements."""
        lower, upper = (
            np.take(end, places) if np.ndim(end) else end for end in (self.lower, self.upper)
        )
        return Scale(lower, upper, self.link)

    @np.errstate(all="ignore")
    def interval(self, value: Array, reach: Array) -> tuple[Array, Array]:
        """`reach` is the half width on the quantity's own scale."""
        sides = np.array([[-1.0], [1.0]])
        ends = np.clip(value + sides * reach, self.lower, self.upper)
        if self.link:
            linked, slope = self._linked(value)
            ends = np.where(
                np.isfinite(linked), self._unlinked(linked + sides * reach / slope), ends
            )
        return ends[0], ends[1]

    @np.errstate(all="ignore")
    def moved(self, value: Array, before: Array, after: Array) -> Array:
        """The value, shifted on the linked scale as far as from `before` to `after`."""
        shift = self._linked(after)[0] - self._linked(before)[0]
        return np.where(np.isfinite(shift), self._unlinked(self._linked(value)[0] + shift), value)

    @property
    def _cases(self) -> list[Array]:
        """Where there are two bounds, a lower one alone, and an upper one alone."""
        below, above = (np.isfinite(end) & bool(self.link) for end in (self.lower, self.upper))
        return [below & above, below, above]

    def _linked(self, value: Array) -> tuple[Array, Array]:
        """The value on the unbounded scale, and the slope of the way back."""
        link, width = self.link or LOGIT, self.upper - self.lower
        above, below = value - self.lower, self.upper - value
        linked = np.select(
            self._cases, [link.forward(above / width), np.log(above), -np.log(below)], value
        )
        return linked, np.select(self._cases, [width * link.slope(linked), above, below], 1.0)

    def _unlinked(self, linked: Array) -> Array:
        share, lower, upper = (self.link or LOGIT).inverse(linked), self.lower, self.upper
        ways = [lower + (upper - lower) * share, lower + np.exp(linked), upper - np.exp(-linked)]
        return np.select(self._cases, ways, linked)


def scale_of(x: Expression, known: Mapping[Expression, Range]) -> Scale:
    """The scale of an expression whose data are filled in."""

    def reaches_a_bound(node: Expression) -> bool:
        if node.operation in _FOLDS:
            low, high = value_range(node.arguments[0], known)
            return low < 0 < high
        return node.operation in _CLIPS

    link = None if any(map(reaches_a_bound, postorder([x]))) else link_of(x)
    return Scale(*value_range(x, known), link)


def link_of(x: Expression) -> Link:
    """The link whose inverse the expression ends with."""
    outermost = []
    while x.arguments:
        outermost.append(x.operation)
        x = x.arguments[0]
    known = (link for ops, link in _BY_OPERATIONS.items() if tuple(outermost[: len(ops)]) == ops)
    return next(known, LOGIT)


def critical_value(upper_tail: float, df: Array) -> Array:
    """Student's, which is the Normal's where df is infinite."""
    return np.asarray(stats.t.ppf(upper_tail, df))
