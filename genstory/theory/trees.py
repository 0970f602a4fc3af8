"""Decision trees that split on one coordinate at a time."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import comb, inf, log2

import numpy as np

from genstory.algebra.axes import Array
from genstory.errors import GenstoryError
from genstory.theory.bounds import Between, first_where, sauer, whole
from genstory.theory.classes import (
    Hypothesis,
    HypothesisClass,
    coordinate_name,
    digits_for,
    known,
    midway,
)

type Tree = bool | tuple[int, float, Tree, Tree]  # coordinate, threshold, below, the rest

_DEEPEST = 1000


@dataclass(frozen=True)
class DecisionTrees(HypothesisClass):
    """Trees with at most `depth` tests on a path; with no depth, all trees.

    >>> DecisionTrees(depth=2, dim=1).vc_dimension, DecisionTrees().vc_dimension
    (4, inf)
    >>> DecisionTrees(depth=1, dim=1).witness([1, 2, 3], [1, 1, 0])
    1 if x < 2.5 else 0
    """

    depth: int | None = None
    dim: int = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", whole("dim", self.dim))
        if self.depth is not None:
            object.__setattr__(self, "depth", whole("depth", self.depth))
            if self.depth > _DEEPEST:
                raise GenstoryError(f"depth is above {_DEEPEST}.", fix="For no limit give None.")

    @property
    def vc_dimension(self) -> float | Between:
        return inf if self.depth is None else known(*self._dimension_bounds(self.depth))

    def _dimension_bounds(self, depth: int) -> tuple[int, int]:
        # One split shatters m points just if its 2·dim chains cover the widest layer of subsets.
        stump = first_where(lambda m: comb(m, m // 2) > 2 * self.dim) - 1
        lower, leaves = stump << (depth - 1), 1 << depth  # a stump in each of many slabs
        if depth == 1 or self.dim == 1:
            return lower, lower
        # Each inner node has at most dim·m tests, and each leaf two labels.
        beyond = first_where(lambda m: m > lower and m > leaves + (leaves - 1) * log2(self.dim * m))
        return lower, beyond - 1

    def _growth(self, m: int) -> int | Between:
        if self.depth is None:
            return 1 << m
        shattered, most = self._dimension_bounds(self.depth)
        if m <= shattered:
            return 1 << m
        leaves = 1 << self.depth
        on_a_line = 2 * sauer(m - 1, leaves - 1)  # where the label changes
        if self.dim == 1:
            return on_a_line
        upper = min(sauer(m, most), (self.dim * (m - 1)) ** (leaves - 1) * 2**leaves + 2)
        return known(max(on_a_line, 1 << shattered), upper)

    def _witness(self, points: Array, labels: Array) -> Hypothesis | None:
        @cache
        def grown(rows: tuple[int, ...], depth: int) -> Tree | None:
            chosen = np.array(rows)
            if labels[chosen].all() or not labels[chosen].any():
                return bool(labels[rows[0]])
            for place, values in enumerate(points[chosen].T if depth else ()):
                cuts = [midway(*pair) for pair in pairwise(np.unique(values))]
                for cut in sorted(cuts, key=lambda c: abs(np.mean(values < c) - 0.5)):
                    below = grown(tuple(chosen[values < cut]), depth - 1)
                    rest = None if below is None else grown(tuple(chosen[values >= cut]), depth - 1)
                    if below is not None and rest is not None:
                        return (place, cut, below, rest)
            return None

        seen: dict[tuple[float, ...], bool] = {}
        if any(seen.setdefault(tuple(x), y) != y for x, y in zip(points, labels, strict=True)):
            return None
        tree = grown(tuple(range(len(points))), self.depth or len(points))
        if tree is None:
            return None
        text = _text(tree, self.dim, digits_for(points))
        return Hypothesis(text, self.dim, lambda x: _labels(tree, x))


def _labels(tree: Tree, points: Array) -> Array:
    if isinstance(tree, bool):
        return np.full(len(points), tree)
    place, cut, below, rest = tree
    return np.where(points[:, place] < cut, _labels(below, points), _labels(rest, points))


def _text(tree: Tree, dim: int, digits: int) -> str:
    if isinstance(tree, bool):
        return str(int(tree))
    place, cut, *sides = tree
    below, rest = (
        str(int(x)) if isinstance(x, bool) else f"({_text(x, dim, digits)})" for x in sides
    )
    return f"{below} if {coordinate_name(place, dim)} < {cut:.{digits}g} else {rest}"
