"""Nonlinear least squares from many starts, as the way into a curve fit.

Starts are sought on the scales of the data that the curve meets.
"""

from collections.abc import Iterable
from heapq import nsmallest

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.dynamics.equations import has_solutions, with_effort
from genstory.algebra.expression import Expression, postorder, symbols_in
from genstory.algebra.operation import DYNAMIC
from genstory.inference.initial.residuals import HUGE, CurveFit, Residuals
from genstory.inference.initial.waves import Wave, waves_in
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.matching import MatchTarget
from genstory.plan.modes import ModePlan

_MOST_PARAMETERS = 60
_WALKS = 8
_TRIES_A_PARAMETER = 30
_HOPS_A_PARAMETER = 8
_ROUGH_SOLVER = (1e-6, 500)  # the tolerance and the most steps, for differential equations
_KEPT = 3  # fits of different quality
_TIED = 1e-9  # fits whose rms differ by less than this share are equally good
_DISTINCT = 1e-3  # the `_distance` beyond which two equal fits are two solutions
_LINEAR_BELOW = 1e-3  # the share of a value below which `_distance` is linear, not logarithmic


@np.errstate(all="ignore")
def curve_starts(plan: ModePlan, curve: MatchTarget, start: Array, is_given: bool) -> list[Array]:
    """Distinct least-squares solutions, best first. `is_given`: the start is the user's."""
    coordinates = plan.coordinates
    mean = op.substitute(curve.expression, coordinates.values)
    if sum(size_of(x.axes) for x in symbols_in(mean)) > _MOST_PARAMETERS:
        return []
    is_solved, unfolds = has_solutions(mean), any(x.operation in DYNAMIC for x in postorder([mean]))
    mean = with_effort(mean, *_ROUGH_SOLVER) if is_solved else mean
    residuals = Residuals(coordinates, mean, curve.wanted)
    search = _RandomSearch(coordinates, mean, residuals)
    waves = waves_in(coordinates, mean, residuals.nonlinear)
    fits = [residuals.descend(start, 600, project) for project in (False, True) if is_given]

    def descend(points: Iterable[Array], steps: int) -> None:
        for point in points:
            end = residuals.descend(_unwound(waves, point), steps)
            is_real = all(wave.is_resolved(end.point) for wave in waves)
            fits.append(CurveFit(_unwound(waves, end.point), end.rms if is_real else HUGE))

    # With its latents at their centres, a curve of many parameters is only a rough guide.
    thorough = not plan.model.latents or len(residuals.nonlinear) <= 12
    walks = _WALKS if thorough else 1
    if is_solved:  # each trial is a solve, so a start that the user gave and that runs is enough
        thorough, walks = False, 0 if fits and _best(fits).rms < HUGE else walks
    elif unfolds:
        thorough, walks = (
            False,
            2 if curve.wanted.axes else 1,
        )  # a spread has only its level to meet
    descend((search.walk(start) for _ in range(walks)), 40 if unfolds else 150)
    # A good fit with one term astray is mended by moving that term alone.
    for _ in range(_HOPS_A_PARAMETER * (search.effort - 1) if thorough else 0):
        if _best(fits).rms > residuals.resolution:
            descend([search.hop(_best(fits).point)], 40)
    for wave in waves * 2 if thorough else ():  # from the best frequencies, as a periodogram would
        tunings = wave.tunings(_best(fits).point)
        descend(nsmallest(4, tunings, key=lambda point: residuals.projected(point).rms), 60)
    for wave in waves:
        leader = min(_ties(fits, residuals), key=lambda fit: _excess(waves, fit.point))
        descend(wave.aliases(leader.point), 40)

    def preference(fit: CurveFit) -> tuple[float, ...]:
        """Among equal fits, as when two terms swap: the nearest to the start, or the plainest."""
        far = _distance(fit.point[residuals.nonlinear], start[residuals.nonlinear])
        return (far,) if is_given else (_excess(waves, fit.point), int(np.sum(fit.point < 0)), far)

    ranks: list[list[CurveFit]] = []
    while fits and len(ranks) < _KEPT:
        ranks.append(sorted(_ties(fits, residuals), key=preference))
        fits = [fit for fit in fits if fit not in ranks[-1]]
    best = ranks[0][0].point
    twins = [fit.point for fit in ranks[0] if _distance(fit.point, best) > _DISTINCT]
    return [*(equals[0].point for equals in ranks), *([] if waves else twins[:1])]


def _unwound(waves: list[Wave], point: Array) -> Array:
    for wave in waves:
        point = wave.unwound(point)
    return point


def _excess(waves: list[Wave], point: Array) -> float:
    """The whole half turns that the waves make from one data value to the next."""
    return sum(wave.stride(point) // np.pi for wave in waves)


def _best(fits: Iterable[CurveFit]) -> CurveFit:
    return min(fits, key=lambda fit: fit.rms)


def _ties(fits: list[CurveFit], residuals: Residuals) -> list[CurveFit]:
    level = _best(fits).rms * (1 + _TIED) + residuals.resolution
    return [fit for fit in fits if fit.rms <= level]


def _distance(point: Array, other: Array) -> float:
    """On a log scale that passes through zero."""
    scale = _LINEAR_BELOW * np.where(other != 0, np.abs(other), 1.0)
    return float(np.sum(np.square(np.arcsinh(point / scale) - np.arcsinh(other / scale))))


class _RandomSearch:
    """Seeded random moves of the parameters that are not linear."""

    def __init__(self, coordinates: Coordinates, mean: Expression, residuals: Residuals) -> None:
        self._is_logged, self._residuals = coordinates.is_transformed, residuals
        self._places, self._rng = residuals.nonlinear, np.random.default_rng(0)
        arrays = (x.detail for x in postorder([mean]) if x.is_constant and x.axes)
        spans = ((float(array.min()), float(array.max())) for array in arrays)
        self._spans = [span for span in spans if -np.inf < span[0] < span[1] < np.inf] or [
            (-1.0, 1.0)
        ]
        self.effort = min(len(self._places), 6)

    def walk(self, start: Array) -> Array:
        """The end of a greedy random walk, whose first steps move every parameter."""
        best = CurveFit(start, np.inf)
        for step in range(_TRIES_A_PARAMETER * self.effort):
            point = best.point.copy()
            for place in self._some(every=step < 10 or best.rms >= HUGE):
                point[place] = self._proposal(place, float(point[place]))
            best = _best((best, self._residuals.projected(point)))
        return best.point

    def hop(self, start: Array) -> Array:
        """The best of some points at which one or two parameters are far from the start."""
        places, points = self._some(), np.tile(start, (15, 1))
        points[:, places] = [[self._proposal(k, float(start[k])) for k in places] for _ in points]
        far = [p for p in points if np.all(np.abs(p - start)[places] > 0.2 * np.abs(start[places]))]
        return np.asarray(min(far or list(points), key=lambda p: self._residuals.projected(p).rms))

    def _some(self, every: bool = False) -> Array:
        count = len(self._places)
        count = count if every else min(int(self._rng.integers(1, 3)), count)
        return self._rng.choice(self._places, count, replace=False)

    def _proposal(self, place: int, near: float) -> float:
        rng, is_logged = self._rng, self._is_logged[place]
        low, high = self._spans[rng.integers(len(self._spans))]
        reach, factor = max(abs(low), abs(high)), 10 ** rng.uniform(-1.7, 0.3)
        factor *= -1.0 if rng.random() < 0.25 else 1.0
        options = (
            rng.uniform(low, high),  # a location
            (high - low) * factor,  # a width
            10 * factor / reach ** rng.choice([1, 1, 1, 2, 3]),  # the coefficient of a power
            10 * factor / (high - low),  # a rate
            5 * factor,  # a pure number
        )
        choice = rng.integers(len(options) + 2)
        if choice >= len(options):
            return float(near + rng.normal() if is_logged else near * np.exp(rng.normal(0, 0.7)))
        return float(np.log(abs(options[choice]) or 1.0) if is_logged else options[choice])
