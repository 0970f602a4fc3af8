"""Coordinates that separate their rows by themselves, as a group's does if its counts are all 0."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, ordered
from genstory.algebra.expression import ONE, Expression, symbols_in
from genstory.algebra.linear import Term, flat_positions
from genstory.inference.diagnosis.separation import linear_predictors
from genstory.inference.optimize.search_basis import places_of, straight_symbols
from genstory.inference.structured.problem import Structured
from genstory.numerics.quadratic.gram import Design, Gram, Product, applied
from genstory.numerics.quadratic.iterative import rough_least_squares
from genstory.plan.curvature.slopes import CANCELLED
from genstory.plan.density.coordinates import Coordinates

_FITTED = 45.0  # on the scale of a linear predictor


@dataclass(frozen=True, eq=False)
class _Rows:
    design: Design
    margins: Expression  # how far each row's predictor is on its own side
    axes: Axes
    sides: Array  # which way each row's predictor gains, or 0
    is_live: Array


@dataclass(frozen=True, eq=False)
class LoneSeparation:
    steps: Array  # for each coordinate: 0, or a step that moves all its rows their way by 1 or more
    parts: tuple[_Rows, ...] = ()

    @cached_property
    def _counts(self) -> list[Array]:
        """For each row, how many coordinates separate it."""
        marked = 1.0 * (self.steps != 0)
        return [(part.design[None] != 0) @ marked * part.is_live for part in self.parts]

    @property
    def rows(self) -> int:
        return sum(int(np.count_nonzero(counts)) for counts in self._counts)

    def nearer(self, coordinates: Coordinates, point: Array) -> Array:
        """With each no further out than fits its rows to every digit, so that it has a slope."""
        room = np.full(point.size, np.inf)
        for part, counts in zip(self.parts, self._counts, strict=True):
            margins = op.substitute(part.margins, coordinates.at(point)).array(part.axes).ravel()
            matrix = part.design[None].tocoo()
            is_kept = (counts[matrix.row] > 0) & (matrix.data != 0)
            rows, sizes = matrix.row[is_kept], np.abs(matrix.data[is_kept])
            np.minimum.at(
                room, matrix.col[is_kept], (margins[rows] - _FITTED) / counts[rows] / sizes
            )
        return np.asarray(point - np.sign(self.steps) * np.where(self.steps, room, 0.0))

    def is_forced(self, ridge: Array) -> Array | None:
        """Whether each has a row that neither another of them nor the ridge can fit for it.

        None if the ridge moves their rows in a way that they cannot undo, since the signs of its
        column then decide.
        """
        own, changes, is_away = np.zeros(ridge.size), [], self.steps != 0
        for part, counts in zip(self.parts, self._counts, strict=True):
            gram = Gram(ridge.size, (Product(part.design, counts, part.design),))
            change, terms = (applied(part.design, gram.images(x)) for x in (ridge, np.abs(ridge)))
            change = np.where(np.abs(change) <= CANCELLED * np.abs(terms), 0.0, change)
            own += ((counts == 1) & (change == 0)) @ abs(part.design[None])
            changes.append((part.design[None][counts > 0][:, is_away], change[counts > 0]))
        design = sparse.vstack([rows for rows, _ in changes], format="csr")
        change = np.concatenate([each for _, each in changes])
        left = change - design @ rough_least_squares(design, change)
        if np.any(np.abs(left) > CANCELLED * np.abs(change).max()):
            return None
        return np.asarray((own > 0) & is_away) if ridge.any() or own[is_away].any() else None


def lone_separation(wide: Structured) -> LoneSeparation:
    """Among coordinates with sparse columns. Any other separation fails the verification."""
    plan, term, designs = wide.problem.plan, wide.problem.term, wide.curvature.designs
    size, others = plan.coordinates.size, {*symbols_in(term), *designs.weights}
    if others.issuperset(straight_symbols(plan.coordinates)):
        return LoneSeparation(np.zeros(size))
    predictors, symbols = linear_predictors(plan, term)

    def found() -> Iterator[_Rows]:
        for x in (x for x in predictors if set(symbols_in(x.value)) & set(symbols) - others):
            axes = ordered(x.value.axes, x.side.axes, x.counted.axes)
            design = designs.of_term(Term(x.value, flat_positions(x.value), ONE), axes, np.ones(()))
            if None in design:
                sides, counts = (part.array(axes).ravel() for part in (x.side, x.counted))
                yield _Rows(design, x.side * x.value, axes, sides, counts != 0)

    parts = tuple(found())
    entries, gains, least = np.zeros(size), np.zeros(size), np.full(size, np.inf)
    for part in parts:
        matrix = part.design[None].tocoo()
        is_kept = part.is_live[matrix.row] & (matrix.data != 0)
        rows, columns, values = matrix.row[is_kept], matrix.col[is_kept], matrix.data[is_kept]
        entries += np.bincount(columns, minlength=size)
        gains += np.bincount(columns, np.sign(values) * part.sides[rows], size)
        np.minimum.at(least, columns, np.abs(values))
    places = places_of(plan.coordinates, [x for x in symbols if x not in {*designs.weights}])
    is_lone = np.isin(np.arange(size), places) & (np.abs(gains) == entries)
    return LoneSeparation(np.sign(gains) * is_lone / least, parts if is_lone.any() else ())
