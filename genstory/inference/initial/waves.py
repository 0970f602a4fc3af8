"""The sines and cosines in a curve, whose frequencies have a peak for every extra turn."""

from collections.abc import Iterator

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.expression import Expression, postorder
from genstory.algebra.operation import Op
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.modes import ModePlan

_WAVES = (Op.SIN, Op.COS)
_MOST_TUNINGS = 2_000
_TUNINGS_UNDER_A_PRIOR = 100  # few rows are also fitted by faster waves, which a prior weighs
_MOST_RETUNED_ROWS = 300  # the whole objective is worked out at four frequencies for each row
_SAME_RATIO = 1e-3  # doubling a frequency doubles the span of the phases, to within this
_SAME_OFFSET = 1e-6  # per turn; an offset moves all phases alike, to within this
_LARGEST_PHASE = 1e8  # beyond this a sine has lost half its digits


class Wave:
    """`places` are the coordinates that may be its frequency or its period."""

    def __init__(self, coordinates: Coordinates, phase: Expression, places: Array) -> None:
        self._coordinates, self._phase, self._places = coordinates, phase, places

    def _phases(self, point: Array) -> Array:
        return np.ravel(op.substitute(self._phase, self._coordinates.at(point)).detail)

    def _scaled(self, point: Array, place: int, factor: float) -> Array:
        result, is_logged = point.copy(), self._coordinates.is_transformed[place]
        result[place] = point[place] + np.log(factor) if is_logged else point[place] * factor
        return result

    def _faster(self, point: Array, ratios: Array) -> Iterator[Array]:
        """Points at which the wave is so many times as fast; none if no parameter does that."""
        span = np.ptp(self._phases(point))
        for place in self._places:
            doubled = np.ptp(self._phases(self._scaled(point, place, 2.0)))
            for power in (1, -1):
                if span > 0 and np.isclose(doubled / span, 2.0**power, rtol=_SAME_RATIO):
                    yield from (self._scaled(point, place, ratio**power) for ratio in ratios)
                    return

    def unwound(self, point: Array) -> Array:
        """The same wave without whole turns in its offset, which would only cost digits."""
        for place in self._places:
            offsets = self._phases(self._scaled(point, place, 2.0)) - self._phases(point)
            turns = offsets.mean() / (2 * np.pi)
            if np.ptp(offsets) < _SAME_OFFSET * abs(turns) < np.inf:
                is_logged = self._coordinates.is_transformed[place]
                whole = np.trunc(turns) if is_logged else np.round(turns)
                return self._scaled(point, place, 1 - whole / turns)
        return point

    def is_resolved(self, point: Array) -> bool:
        """Whether the phases are small enough for their sines to be more than rounding."""
        return bool(np.all(np.abs(self._phases(point)) < _LARGEST_PHASE))

    def stride(self, point: Array) -> float:
        """The least change of phase from one data value to another."""
        steps = np.diff(np.unique(self._phases(point)))
        return float(np.nan_to_num(steps.min())) if steps.size else 0.0

    def tunings(self, point: Array, least: int = 0) -> Iterator[Array]:
        """Every frequency that the data can show, a quarter of a turn over their span apart."""
        phases = np.unique(self._phases(point))
        spans = np.pi / 2 * np.arange(1, min(max(2 * len(phases), least), _MOST_TUNINGS))
        return self._faster(point, spans / np.ptp(phases))

    def aliases(self, point: Array) -> Iterator[Array]:
        """Evenly spaced data cannot tell a wave from a slower one, which may run backwards."""
        stride = self.stride(point)
        ratio = abs((stride + np.pi) % (2 * np.pi) - np.pi) / stride if stride > np.pi else 0.0
        candidates = self._faster(point, np.array([ratio, -ratio] if ratio else []))
        return (alias for alias in candidates if np.isfinite(alias).all())


def waves_in(coordinates: Coordinates, mean: Expression, places: Array) -> list[Wave]:
    nodes = (x for x in postorder([mean]) if x.operation in _WAVES and x.axes)
    phases = dict.fromkeys(x.arguments[0] for x in nodes)
    return [Wave(coordinates, phase, places) for phase in phases]


def retuned(plan: ModePlan, point: Array, places: Array, has_prior: bool) -> Iterator[Array]:
    """With one wave at each other frequency, of either sign, wherever in a line it stands."""
    coordinates, observed = plan.coordinates, plan.model.observed
    if plan.model.latents or any(size_of(line.axes) > _MOST_RETUNED_ROWS for line in observed):
        return
    for argument in (x for line in observed for x in line.distribution.expressions()):
        if any(x.operation in _WAVES for x in postorder([argument])):
            for wave in waves_in(coordinates, op.substitute(argument, coordinates.values), places):
                for other in wave.tunings(point, _TUNINGS_UNDER_A_PRIOR * has_prior):
                    yield from (other, np.where(other == point, point, -other))
