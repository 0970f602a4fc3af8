"""Starts for a hidden Markov chain, improved by EM and thinned out (Biernacki et al. 2003).

The M-step is Newton's, so any family and any prior will do. It is cheap because the transitions
and the emissions are maximised apart.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.algebra.program import Program
from genstory.inference.optimize.newton import maximize
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.objective import ExpressionObjective, clean
from genstory.plan.fused.discrete import FusedSums

_MOST_ITERATIONS = 30
_SETTLED = 0.02  # nats in one iteration; Newton's method does the rest sooner
_PATIENCE = 20  # iterations at its latest gain, in which a start must be able to catch up
_WITHIN = 20.0  # nats below the best, at which a peak is still of interest
_VALLEY_DEPTH = 1e-2  # nats


class _Expected:
    """The weights of a table, as a node whose array changes with each E-step."""

    array: Array

    def evaluate(self, batch: tuple[int, ...], *arrays: Array) -> Array:
        return self.array

    def derivative(self, position: int) -> "_Expected":
        raise AssertionError("it has no arguments")


class Em:
    def __init__(self, coordinates: Coordinates, fused: FusedSums, term: Expression) -> None:
        self._coordinates, self._fused, self._term = coordinates, fused, term
        self._expected = [_Expected() for _ in fused.tables]

    @cached_property
    def _expectation(self) -> tuple[Program, list[Expression]]:
        weights = gradients(self._fused.total, self._fused.tables)
        outputs = [self._fused.total + self._term, *weights]
        return Program(self._coordinates.symbols, outputs), weights

    @cached_property
    def _parts(self) -> list[tuple[ExpressionObjective, Array]]:
        """The expected log likelihood's independent parts, and the coordinates of each."""
        triples = zip(self._fused.tables, self._expectation[1], self._expected, strict=True)
        parts = [
            op.contract(x, op.external(held, (), (), w.axes), x.axes) for x, w, held in triples
        ]
        used = [set(symbols_in(x)) for x in parts]
        parts = [op.add_all(parts)] if used[1:] and set.intersection(*used) else parts
        coordinates, rest = self._coordinates, self._fused.rest + self._term
        masks = (
            coordinates.joined([constant(x in symbols_in(part)) for x in coordinates.symbols])
            for part in parts
        )
        return [
            (ExpressionObjective(coordinates, part + rest), np.eye(coordinates.size)[:, mask > 0])
            for part, mask in zip(parts, masks, strict=True)
        ]

    def _height(self, point: Array) -> float:
        """The objective, with the E-step as a side effect."""
        value, *arrays = self._expectation[0](*self._coordinates.split(point))
        for held, array in zip(self._expected, arrays, strict=True):
            held.array = array
        return clean(value)

    def _climbed(self, point: Array, level: float) -> tuple[Array, float, bool]:
        """The point, its height and whether it has settled; it gives up far below the level."""
        height = self._height(point)
        for _ in range(_MOST_ITERATIONS):
            moved = point
            for objective, basis in self._parts:
                moved = maximize(objective, moved, basis, 1).point
            gain = self._height(moved) - height
            if not np.isfinite(gain):
                break
            point, height = moved, height + gain
            if gain < _SETTLED or height + _PATIENCE * gain < level - _WITHIN:
                return point, height, gain < _SETTLED
        return point, height, False

    @np.errstate(all="ignore")
    def improved(self, points: Sequence[Array], peaks: Sequence[Array] = ()) -> list[Array]:
        """Best first, without those that end far below a peak, or on its hill."""
        # Only what has settled sets the level, since a state that collapses rises without end.
        settled, kept = [(peak, self._height(peak)) for peak in peaks], []
        for start in sorted(points, key=self._height, reverse=True):
            level = max((height for _, height in settled), default=-np.inf)
            point, height, has_settled = self._climbed(start, level)
            is_known = has_settled and any(
                self._height((point + peak) / 2) > min(height, top) - _VALLEY_DEPTH
                for peak, top in settled
                if top > height - _SETTLED * _PATIENCE
            )
            if not (is_known or height < level - _WITHIN):
                kept.append((height, point))
                settled += [(point, height)] * has_settled
        level = max((height for _, height in settled), default=-np.inf) - _WITHIN
        return [x for height, x in sorted(kept, key=lambda pair: -pair[0]) if height >= level]
