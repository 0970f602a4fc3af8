"""Climb from many starts, and then look beyond the best peak for others."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf

import numpy as np

from genstory.algebra.axes import Array
from genstory.inference.diagnosis.maximum import Problem
from genstory.inference.initial import jumps
from genstory.inference.initial.moments import point_from
from genstory.inference.initial.strategies import FEW_ROWS, em_of, is_costly, most_rows
from genstory.inference.initial.waves import retuned
from genstory.inference.optimize.newton import NewtonResult, maximize, off_a_saddle
from genstory.plan.density.matching import mask_of
from genstory.plan.density.objective import Objective
from genstory.plan.partitioned import foresee

_STEPS = 80
_MOST_SADDLES = 8
_MOST_ROUNDS = 3  # each from a peak that the round before has raised
_HIGHER = 1e-2  # nats by which two peaks differ in height
_VALLEY_DEPTH = 1e-2  # nats that the objective must dip between two distinct peaks
_NEAR_IMAGE = 20.0  # nats; an image no lower than this may be that of a symmetry
_MOST_DISSENT = 1 / 3  # of the starts, the share that may end lower without raising a doubt
_PRIOR_DRAWS = 24
_MOST_CLIMBS = 4  # of each kind, in one round


def climbed(objective: Objective, start: Array, basis: Array, enough: float) -> NewtonResult:
    """Newton's method, carried on past saddles, at which a symmetric start leaves it."""
    peak = maximize(objective, start, basis, _STEPS, enough)
    for _ in range(_MOST_SADDLES):
        higher = off_a_saddle(objective, peak.point, peak.local, _HIGHER)
        if higher is None or peak.decrement > enough:
            break
        peak = maximize(objective, higher, basis, _STEPS, enough)
    return replace(peak, start=start)


def highest(peaks: list[NewtonResult], enough: float) -> NewtonResult:
    """Of those that have converged, if any has: a search that collapses ends higher still."""
    return max(peaks, key=lambda peak: (peak.decrement <= enough, peak.value))


def is_past_a_valley(objective: Objective, peak: Array, point: Array, height: float) -> bool:
    """The hill-valley test of Ursem (1999), for a point that is no higher than the peak."""
    between = [peak + share * (point - peak) for share in (0.5, 0.8, 0.2)]
    foresee(objective, between)
    return any(objective.value(place) < height - _VALLEY_DEPTH for place in between)


def with_further_peaks(
    problem: Problem, objective: Objective, peaks: list[NewtonResult], enough: float
) -> list[NewtonResult]:
    """`objective` is the problem's, with any kinks rounded off."""
    peaks, level = list(peaks), -np.inf
    for round_ in range(_MOST_ROUNDS):
        best = highest(peaks, enough)
        if not best.value > level + _HIGHER:
            break
        level = best.value
        for start in _further_starts(problem, objective, best, peaks, round_):
            peaks.append(climbed(objective, start, problem.basis.directions, enough))
    return peaks


def _further_starts(
    problem: Problem, objective: Objective, best: NewtonResult, peaks: list[NewtonResult], seed: int
) -> Iterator[Array]:
    """Each is judged against `peaks` as they stand when it is asked for."""
    plan, coordinates = problem.plan, problem.plan.coordinates
    curved = mask_of(coordinates, jumps.curved_symbols(plan.model))

    def unexplored(points: Iterable[Array], least: float = -np.inf) -> Iterator[Array]:
        heights = sorted(((objective.value(x), x) for x in points), key=lambda pair: -pair[0])
        left = _MOST_CLIMBS if curved.any() else _MOST_CLIMBS // 2
        for height, point in (pair for pair in heights if least < pair[0] < np.inf):
            tops = {round(peak.value / _HIGHER): peak for peak in peaks if peak.value >= height}
            near = sorted(peaks, key=lambda peak: float(np.abs(peak.point - point).sum()))[:1]
            others = (peak.point for peak in (*near, *tops.values()))
            if left and all(is_past_a_valley(objective, top, point, height) for top in others):
                left -= 1
                yield point

    em = em_of(plan, problem.term)  # which has dropped the starts that would raise a doubt
    if plan.starts and (em or _is_in_doubt(best, peaks)) and not is_costly(plan, inf):
        splits = [point_from(plan, values) for values in plan.starts(seed + 1)]
        yield from em.improved(splits, [best.point]) if em else splits
    swaps, has_prior = list(jumps.swaps(coordinates, best.point)), not problem.term.is_constant
    # Without a prior, the images of a mixture or a factor are just as high, and no news.
    if (has_prior and plan.starts) or (curved.any() and (has_prior or not is_costly(plan))):
        images = [*swaps, *jumps.images(coordinates, best.point)]
        yield from unexplored(images, best.value - _NEAR_IMAGE)
    if not is_costly(plan):
        scan = jumps.along_axes(coordinates, best.point, curved)
        yield from unexplored(scan, best.value - _NEAR_IMAGE)
        if most_rows(plan) <= FEW_ROWS:
            yield from unexplored(
                jumps.scattered(coordinates, best, curved), best.value - _NEAR_IMAGE
            )
        tunings = retuned(plan, best.point, np.flatnonzero(curved), has_prior)
        margin = -_NEAR_IMAGE if has_prior else _HIGHER  # a lower peak has its share
        yield from unexplored(tunings, best.value + margin)
    if not has_prior or is_costly(plan, FEW_ROWS):
        return
    # The other parameters may have to move too, so no height rules a swap out.
    swaps = [x for x in swaps if curved[x != best.point].all() and not (seed or plan.starts)]
    yield from sorted(swaps, key=objective.value)[-_MOST_CLIMBS:]
    yield from unexplored(jumps.prior_points(plan, best.point, _PRIOR_DRAWS))


def _is_in_doubt(best: NewtonResult, peaks: list[NewtonResult]) -> bool:
    """Whether a mixture's starts have disagreed, or have left a component idle."""
    disagree = float(np.mean([peak.value < best.value - _HIGHER for peak in peaks])) > _MOST_DISSENT
    return disagree or best.local is None or not best.local.is_definite
