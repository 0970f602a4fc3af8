"""Find the highest maximum of a smooth block: from one start where one will do, else from many."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import symbols_in
from genstory.inference.diagnosis.boundary import is_unbounded_at_an_edge
from genstory.inference.diagnosis.maximum import Diagnosis, Problem, failure, verify
from genstory.inference.initial.jumps import along_axes, curved_symbols
from genstory.inference.initial.strategies import (
    FEW_ROWS,
    StartProblem,
    is_costly,
    most_rows,
    starting_points,
)
from genstory.inference.optimize.newton import NewtonResult, maximize, noise, quadratic
from genstory.inference.optimize.secant import approached, by_newton, by_secants
from genstory.inference.point.peaks import climbed, highest, is_past_a_valley, with_further_peaks
from genstory.model.bound import BoundModel
from genstory.numerics.tolerances import PLATEAU_CURVATURE
from genstory.plan.density.matching import mask_of, values_at
from genstory.plan.density.objective import ExpressionObjective, Objective
from genstory.plan.modes import Marginal, Values
from genstory.plan.partitioned import foresee_curvature

ROUGH = 1e-5  # the Newton decrement at which maxima can be ranked; only the best is polished
_RIVAL_WITHIN = 10.0  # nats; a peak that is lower still is no answer that anyone expects
_HIGHER = 1e-3  # nats by which another point must beat a maximum
_HIGHER_FAR_OUT = 0.05  # the same far along a divergent path, where terms cancel and leave noise
_SAMPLE_STEPS, _SAMPLE_DECREMENT = 8, 1e-10  # which no climb towards infinity reaches in so few
_VERY_FEW, _FAR_OUT = 50, 8.0  # rows; a step in a log
_INSIDE = 3.0  # a step in a log from where the search began, away from a bound that it reached
_ROUNDED_OFF, _MOST_POLISHED = 1.0, 3  # nats that rounding its kinks may take from a peak; peaks
_SAME_POINT = 1e-2  # standard errors; polishing moves a rough maximum by less
_DEFINITE = 1e-10  # a curvature above this is more than rounding


def has_one_peak(model: BoundModel) -> bool:
    if any(latent.is_discrete for latent in model.latents):
        return False
    families = (variable.distribution.family for variable in model.observed)
    plain = all(family.one_peak for family in families) and not curved_symbols(model)
    plain = plain and not any(variable.distribution.components for variable in model.variables)
    return plain and not any(variable.truncation for variable in model.observed)


def start_points(problem: Problem, given: Values, many: bool) -> list[Array]:
    def interior(point: Array) -> Array:
        return (
            problem.constraints.entered(point, problem.basis.directions)
            if problem.constraints
            else point
        )

    start = StartProblem(problem.plan, problem.objective, given, many, interior, problem.term)
    return (not (many or given) and _from_the_sample(problem, start)) or starting_points(start)


def _from_the_sample(problem: Problem, start: StartProblem) -> list[Array]:
    """Over partitions, where each step is a pass, the first start is the sample's own peak."""
    plan = problem.plan
    if not plan.summed or problem.nonsmooth or not has_one_peak(plan.model):
        return []
    sample, basis = plan.summed.of_the_sample(problem.term), problem.basis.directions
    first, *others = starting_points(replace(start, objective=sample))
    peak = maximize(sample, first, basis, _SAMPLE_STEPS, _SAMPLE_DECREMENT)
    if not peak.decrement < _SAMPLE_DECREMENT:  # the sample is separated, or on a boundary
        return []
    foresee_curvature(problem.objective, peak.point, basis)
    value, gradient = problem.objective.value_and_gradient(peak.point)
    return [peak.point, *others] if np.isfinite([value, *gradient]).all() else []


def local_maxima(
    problem: Problem, given: Values, many: bool, enough: float = ROUGH
) -> list[NewtonResult]:
    return maxima_from(problem, start_points(problem, given, many), enough, many)


def maxima_from(
    problem: Problem, points: list[Array], enough: float = ROUGH, further: bool = True
) -> list[NewtonResult]:
    """Where Newton's method ends from each start, best first; among equals, the earliest start."""
    objective = (
        problem.nonsmooth.rounded(points[0])(1e-1) if problem.nonsmooth else problem.objective
    )
    peaks = [
        replace(climbed(objective, near, problem.basis.directions, enough), start=point)
        for point, near in zip(points, _nearer(problem, points), strict=True)
    ]
    if further and problem.plan.coordinates.size:
        peaks = with_further_peaks(problem, objective, peaks, enough)
    peaks = [peak for peak in peaks if np.isfinite(peak.value)] or peaks[:1]
    best = highest(peaks, ROUGH)
    level = best.value - 10 * max(ROUGH, noise(objective, best.point) if len(peaks) > 1 else 0.0)
    return sorted(
        peaks, key=lambda peak: -(level if level < peak.value <= best.value else peak.value)
    )


def _nearer(problem: Problem, points: list[Array]) -> list[Array]:
    """Where an integral makes each Hessian costly, gradients do most of the climb."""
    plan, basis = problem.plan, problem.basis.directions
    marginal = plan.likelihood if isinstance(plan.likelihood, Marginal) else None
    if not (marginal and marginal.rough and basis.size and is_costly(plan, FEW_ROWS)):
        return points
    if problem.nonsmooth:
        return points
    # A quadrature has its Hessian from one pass, and Laplace's method only from differences.
    climb = by_newton if marginal.integral and marginal.integral.rule else by_secants
    return approached(
        problem.objective, partial(climb, marginal.rough(problem.term)), points, basis
    )


@np.errstate(all="ignore")
def maximise(problem: Problem, given: Values) -> Diagnosis:
    """The diagnosis of the best interior maximum; failing that, of the best point of any kind."""
    if not problem.plan.coordinates.size:
        value = problem.objective.value(np.zeros(0))
        return replace(failure(np.zeros(0), value), has_failed=not np.isfinite(value))
    # A story that should have one peak gets more starts only if the first finds none.
    if has_one_peak(problem.plan.model):
        found = best_of(problem, (local_maxima(problem, given, many) for many in (False, True)))
        return _or_a_limit(problem, found)
    peaks = local_maxima(problem, given, many=True)
    found = _looked_beyond(problem, best_of(problem, [peaks]), peaks)
    return _or_the_far_side(problem, found, peaks[0].start)


def _better(found: Diagnosis, other: Diagnosis, margin: float = 0.0) -> Diagnosis:
    """The other, if it is a maximum too, and higher."""
    is_a_maximum = not (other.has_failed or other.is_unbounded)
    return other if is_a_maximum and other.value > found.value + margin else found


def _or_a_limit(problem: Problem, found: Diagnosis) -> Diagnosis:
    """On a few rows a dispersion may have a peak, and yet fit better where it vanishes."""
    plan = problem.plan
    if not found.is_interior or found.has_failed or is_costly(plan) or most_rows(plan) > _VERY_FEW:
        return found
    steps = _FAR_OUT * np.eye(found.point.size)[plan.coordinates.is_transformed]
    limits = [*(found.point + steps), *(found.point - steps)]
    higher = [x for x in limits if found.value + _HIGHER < problem.objective.value(x) < np.inf]
    other = best_of(problem, [maxima_from(problem, higher, further=False)]) if higher else found
    return _better(found, other)


def _or_the_far_side(problem: Problem, found: Diagnosis, start: Array) -> Diagnosis:
    """On a few rows a spread that does best at zero may do better past a valley."""
    is_few = most_rows(problem.plan) <= _VERY_FEW and not is_costly(problem.plan, _VERY_FEW)
    if not (found.active and is_few) or found.has_failed or found.is_unbounded:
        return found
    point, places = found.point.copy(), list(found.active)
    point[places] = start[places] - _INSIDE * np.array(list(found.active.values()))
    peaks = maxima_from(problem, [point], further=False)
    is_higher = peaks[0].value > found.value + _HIGHER
    return _better(found, best_of(problem, [peaks])) if is_higher else found


def _looked_beyond(problem: Problem, found: Diagnosis, peaks: list[NewtonResult]) -> Diagnosis:
    """If polishing left every rough peak behind, nothing has yet been sought around its end."""
    if found.has_failed or found.is_unbounded or found.divergent_path or is_costly(problem.plan):
        return found
    if any(problem.objective.value(peak.point) > found.value - _HIGHER for peak in peaks):
        return found
    further = best_of(problem, [maxima_from(problem, [found.point])])
    return _better(found, further, _HIGHER)


def best_of(problem: Problem, rounds: Iterable[list[NewtonResult]]) -> Diagnosis:
    """Verifies each round's peaks in turn, until one is a maximum."""
    rejected = list[Diagnosis]()
    for peaks in rounds:
        for peak in peaks:
            if rejected and peak.decrement > ROUGH:
                continue
            diagnosis = _scanned(problem, _unrounded(problem, peak, peaks))
            if not (diagnosis.is_unbounded or diagnosis.has_failed):
                return in_context(problem, diagnosis, rejected, peaks)
            rejected.append(diagnosis)
    best = min(rejected, key=lambda diagnosis: diagnosis.has_failed)
    is_a_funnel = best.has_failed and _has_a_funnel(problem, best.point)
    return replace(best, is_unbounded=True) if is_a_funnel else best


def _unrounded(problem: Problem, peak: NewtonResult, peaks: list[NewtonResult]) -> Diagnosis:
    """Peaks were ranked with their kinks rounded off, so one that came close may be the higher."""
    diagnosis = verify(problem, peak.point, peak.start)
    if not problem.nonsmooth or diagnosis.has_failed or is_costly(problem.plan, _VERY_FEW):
        return diagnosis
    close = (x for x in peaks if _HIGHER < peak.value - x.value < _ROUNDED_OFF)
    distinct = {round(x.value / _HIGHER): x for x in close if x.decrement <= ROUGH}
    for other in islice(distinct.values(), _MOST_POLISHED):
        diagnosis = _better(diagnosis, verify(problem, other.point, other.start), _HIGHER)
    return diagnosis


def _scanned(problem: Problem, diagnosis: Diagnosis) -> Diagnosis:
    """Rounding the kinks off may have hidden a higher peak nearby."""
    plan, value = problem.plan, problem.objective.value
    if not problem.nonsmooth or diagnosis.has_failed or is_costly(plan):
        return diagnosis
    curved = mask_of(plan.coordinates, curved_symbols(plan.model))
    if diagnosis.divergent_path and not curved.any():  # a truncation's plateau may adjoin a peak
        curved = diagnosis.flat_directions.any(axis=1) & ~plan.coordinates.is_transformed
    centre = np.where(curved & bool(diagnosis.divergent_path), 0.0, diagnosis.point)
    best = max(along_axes(plan.coordinates, centre, curved), key=value, default=None)
    margin = _HIGHER if diagnosis.divergent_path else ROUGH
    if best is None or not diagnosis.value + margin < value(best) < np.inf:
        return diagnosis
    return _better(diagnosis, verify(problem, best, diagnosis.point))


def in_context(
    problem: Problem, diagnosis: Diagnosis, rejected: list[Diagnosis], peaks: list[NewtonResult]
) -> Diagnosis:
    """The diagnosis, given where the other starts led."""
    unbounded = any(other.is_unbounded for other in rejected)
    margin = _HIGHER_FAR_OUT if diagnosis.divergent_path else _HIGHER
    higher = [other for other in rejected if other.value > diagnosis.value + margin]
    if higher and not unbounded and problem.plan.collapse is None:
        return higher[0]  # a maximum that some other point beats is not the answer
    unbounded = unbounded or (
        not diagnosis.divergent_path and _has_a_pole(problem, diagnosis.point)
    )
    rival = next((other for other in peaks if _is_a_rival(problem, diagnosis, other)), None)
    return replace(diagnosis, is_unbounded_elsewhere=unbounded, rival=rival)


def is_one_peak(objective: Objective, point: Array, peak: NewtonResult) -> bool:
    """Whether no valley parts the peak from a point that is at least as high."""
    return not is_past_a_valley(objective, point, peak.point, peak.value)


def _is_a_rival(problem: Problem, diagnosis: Diagnosis, peak: NewtonResult) -> bool:
    """Whether a local maximum is another true peak, high enough to be a likely answer."""
    objective, drop = problem.objective, diagnosis.value - peak.value
    if (
        peak.decrement > ROUGH
        or drop > _RIVAL_WITHIN
        or (diagnosis.flat_directions.size and drop < 0.5)
    ):
        return False
    if _was_polished(diagnosis, peak) or is_one_peak(objective, diagnosis.point, peak):
        return False
    gradient = objective.value_and_gradient(peak.point)[1]
    local = quadratic(objective, peak.point, gradient, problem.basis.directions)
    transformed = np.eye(gradient.size)[:, objective.coordinates.is_transformed]
    on_a_plateau = np.any(
        np.diag(objective.curvature(peak.point, transformed)) <= PLATEAU_CURVATURE
    )
    return bool(local and np.all(local.curvatures > _DEFINITE) and not on_a_plateau)


def _was_polished(diagnosis: Diagnosis, peak: NewtonResult) -> bool:
    errors = np.linalg.norm(diagnosis.covariance_factor, axis=1)
    is_near = np.all(np.abs(peak.point - diagnosis.point) <= _SAME_POINT * errors)
    return bool(is_near and abs(diagnosis.value - peak.value) < 10 * ROUGH)


def _has_a_pole(problem: Problem, point: Array) -> bool:
    """Whether a prior that is unbounded on the boundary outweighs the likelihood there."""
    if problem.term.is_constant:
        return False
    prior = ExpressionObjective(problem.plan.coordinates, problem.term)
    is_here = all(
        is_unbounded_at_an_edge(objective, point) for objective in (prior, problem.objective)
    )
    return is_here or _has_a_funnel(problem, point)


def _has_a_funnel(problem: Problem, point: Array) -> bool:
    """Whether, with a parameter at its prior's centre, that prior's spread can vanish."""
    model, coordinates = problem.plan.model, problem.plan.coordinates
    values, used = values_at(coordinates, point), set(symbols_in(problem.term))
    for unknown, free in zip(coordinates.unknowns, coordinates.symbols, strict=True):
        prior = model.variable_of(unknown)
        if prior is None or free not in used or "mu" not in prior.distribution.arguments:
            continue
        if any(
            not x.is_constant for name, x in prior.distribution.arguments.items() if name != "mu"
        ):
            centre = op.substitute(prior.distribution.arguments["mu"], values)
            neck = coordinates.point_of({**values, unknown.symbol: centre})
            if np.isfinite(neck).all() and is_unbounded_at_an_edge(problem.objective, neck):
                return True
    return False
