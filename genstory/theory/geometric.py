"""Half-lines, intervals, rectangles and halfspaces."""

from dataclasses import dataclass, field
from math import comb

import numpy as np

from genstory.algebra.axes import Array
from genstory.theory.bounds import Between, sauer, whole
from genstory.theory.classes import (
    Hypothesis,
    HypothesisClass,
    coordinate_name,
    digits_for,
    known,
    midway,
)

_LEAST_MARGIN = 1e-9  # of the points' range; any less is rounding
# The linear program must be solved more finely than the least margin.
_TOLERANCES = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def _widened(limit: float, others: Array) -> float:
    """A lower limit moved halfway to the next value below it."""
    below = others[others < limit]
    return midway(below.max(), limit) if below.size else limit - 0.5


def _agreeing(hypothesis: Hypothesis, points: Array, labels: Array) -> Hypothesis | None:
    return hypothesis if np.array_equal(hypothesis.rule(points), labels) else None


@dataclass(frozen=True)
class HalfLines(HypothesisClass):
    """1 where x ≥ a.

    >>> HalfLines().vc_dimension, HalfLines().growth(5)
    (1, 6)
    """

    dim: int = field(default=1, init=False, repr=False)

    @property
    def vc_dimension(self) -> int:
        return 1

    def _growth(self, m: int) -> int:
        return m + 1

    def _witness(self, points: Array, labels: Array) -> Hypothesis | None:
        beyond = np.nextafter(points.max() + 0.5, np.inf)
        threshold = _widened(points[labels].min(), points) if labels.any() else beyond
        text = f"x ≥ {threshold:.{digits_for(points)}g}"
        return _agreeing(Hypothesis(text, 1, lambda x: x[:, 0] >= threshold), points, labels)


@dataclass(frozen=True)
class Rectangles(HypothesisClass):
    """1 inside a box whose sides are parallel to the axes.

    >>> Rectangles(2).vc_dimension, Rectangles(2).shatters([[0, 1], [1, 0], [0, -1], [-1, 0]])
    (4, True)
    """

    dim: int = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", whole("dim", self.dim))

    @property
    def vc_dimension(self) -> int:
        return 2 * self.dim

    def _growth(self, m: int) -> int | Between:
        if m <= 2 * self.dim:
            return 1 << m
        runs = comb(m + 1, 2)  # along one axis
        lower = max(runs + 1, 4**self.dim + m - 2 * self.dim)
        return known(lower, min(sauer(m, 2 * self.dim), runs**self.dim + 1))

    def _witness(self, points: Array, labels: Array) -> Hypothesis | None:
        if not labels.any():
            return Hypothesis("nowhere", self.dim, lambda x: np.zeros(len(x), dtype=bool))
        # The tightest box holds no more than any other; widening it passes no coordinate.
        low = np.array([_widened(x[labels].min(), x) for x in points.T])
        high = -np.array([_widened(x[labels].min(), x) for x in -points.T]) + 0.0
        digits = digits_for(points)
        sides = (
            f"{low[k]:.{digits}g} ≤ {coordinate_name(k, self.dim)} ≤ {high[k]:.{digits}g}"
            for k in range(self.dim)
        )
        text = ", ".join(sides)
        hypothesis = Hypothesis(text, self.dim, lambda x: ((low <= x) & (x <= high)).all(1))
        return _agreeing(hypothesis, points, labels)


@dataclass(frozen=True)
class Intervals(Rectangles):
    """1 where a ≤ x ≤ b.

    >>> Intervals().vc_dimension, Intervals().growth(5)
    (2, 16)
    """

    dim: int = field(default=1, init=False, repr=False)


@dataclass(frozen=True)
class Halfspaces(HypothesisClass):
    """1 where w·x + b > 0. A labelling is sought by linear programming.

    >>> [Halfspaces(2).growth(m) for m in range(1, 6)]
    [2, 4, 8, 14, 22]
    >>> Halfspaces(2).count([[0, 0], [1, 1], [2, 2]])
    6
    """

    dim: int = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", whole("dim", self.dim))

    @property
    def vc_dimension(self) -> int:
        return self.dim + 1

    def _growth(self, m: int) -> int:
        """Cover's count, for points in general position."""
        return 2 * sauer(m - 1, self.dim) if m > 1 else 2

    def _witness(self, points: Array, labels: Array) -> Hypothesis | None:
        from scipy.optimize import linprog

        if labels.all() or not labels.any():
            text = "everywhere" if labels[0] else "nowhere"
            return Hypothesis(text, self.dim, lambda x: np.full(len(x), labels[0]))
        centre, spread = points.mean(axis=0), np.ptp(points, axis=0)
        spread[spread == 0] = 1
        ones = np.ones((len(points), 1))
        signed = (2.0 * labels - 1)[:, None] * np.hstack([(points - centre) / spread, ones])
        # The unknowns are the weights, the bias, and the margin, which is maximised.
        solved = linprog(
            [0] * (self.dim + 1) + [-1],
            np.hstack([-signed, ones]),
            np.zeros(len(points)),
            bounds=[(-1, 1)] * self.dim + [(None, None)] * 2,
            options=_TOLERANCES,
        ).x[:-1]
        if np.min(signed @ solved) <= _LEAST_MARGIN:
            return None
        weights, bias = solved[:-1] / spread, solved[-1]
        digits = digits_for(points)
        terms = [
            f"{w:.{digits}g} {coordinate_name(k, self.dim)}" for k, w in enumerate(weights + 0.0)
        ]
        text = " + ".join([*terms, f"{bias - weights @ centre:.{digits}g}"]).replace("+ -", "- ")
        return Hypothesis(f"{text} > 0", self.dim, lambda x: (x - centre) @ weights + bias > 0)
