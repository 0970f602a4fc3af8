"""The MAP's search: by `pm.find_MAP` wherever that is enough, and by our own where it is not.

A block with many parameters is first searched by its structure, for the MLE too.
"""

from dataclasses import replace

import numpy as np

from genstory.algebra.axes import Array, size_of
from genstory.errors import listed
from genstory.inference.diagnosis.maximum import Diagnosis, Problem
from genstory.inference.initial.strategies import is_concave, is_costly
from genstory.inference.optimize.newton import FAR, NewtonResult, maximize, quadratic
from genstory.inference.point.search import (
    ROUGH,
    best_of,
    has_one_peak,
    in_context,
    is_one_peak,
    maxima_from,
    maximise,
    start_points,
)
from genstory.inference.structured.problem import Structured, structured
from genstory.inference.structured.search import (
    Frame,
    frame_at,
    maximum_from,
    quick_start,
    threads_for,
)
from genstory.plan.curvature.products import Unstructured
from genstory.plan.density.objective import Objective
from genstory.plan.modes import Values

BY_PYMC = "the MAP is searched for by pm.find_MAP, and polished by Newton's method"

_KINK, _BOUND = "the density has a kink", "it lies on a bound"
_SHORT, _NO_PEAK = "PyMC's stopped short", "it is no single peak"
_REACHED = 1e-3  # nats; a search that ends this near to a peak has found it
_LEAST_CURVATURE = 1e-8  # keeps a flat direction finite when it is whitened
_FLOOR = -1e3  # nats below the start; SciPy's line search backs away from this, but not from -inf
_POLISHING_STEPS = 5


def by_own_search(names: tuple[str, ...], reason: str) -> str:
    return f"the MAP of {listed(names)} is found by genstory's own search, since {reason}"


@np.errstate(all="ignore")
def search_map(problem: Problem, given: Values) -> tuple[Diagnosis, tuple[str, ...]]:
    """The diagnosis of the MAP, and in words which search found it."""
    if not problem.plan.coordinates.size:
        return maximise(problem, given), ()
    reason: str | None
    if problem.nonsmooth:
        diagnosis, reason = maximise(problem, given), _KINK
    else:
        diagnosis, reason = _smooth_search(problem, given)
    if diagnosis.has_failed:
        return diagnosis, ()
    return diagnosis, _in_words(problem, reason)


def _in_words(problem: Problem, reason: str | None) -> tuple[str, ...]:
    names = tuple(u.name for u in problem.plan.coordinates.unknowns if not u.is_hidden)
    return (by_own_search(names, reason) if reason else BY_PYMC,)


def search_wide(
    problem: Problem, given: Values, through_pymc: bool
) -> tuple[Diagnosis, tuple[str, ...]] | None:
    """As `search_map`, with no dense Hessian; None if the answer is left in any doubt."""
    if not has_one_peak(problem.plan.model):
        return None
    try:
        wide = structured(problem)
        first, *others = _wide_starts(wide, given)
        with threads_for(wide, first):
            if through_pymc and not wide.penalties and (frame := frame_at(wide, first)):
                first = _pymc_end(problem.objective, first, frame)
            found = [maximum_from(wide, start) for start in (first, *others)]
    except Unstructured:
        return None
    best = found[0]
    if best is None or not all(x and abs(x.value - best.value) < ROUGH for x in found):
        return None
    reason = None if best.value - problem.objective.value(first) < _REACHED else _SHORT
    reason = _NO_PEAK if best.flat.shape[1] else reason
    reason = _KINK if wide.penalties else _BOUND if best.active else reason
    return in_context(problem, best, [], []), _in_words(problem, reason) if through_pymc else ()


def _wide_starts(wide: Structured, given: Values) -> list[Array]:
    """Those of the dense search wherever the start may decide which peak is reached."""
    problem, plan = wide.problem, wide.problem.plan
    rows = sum(size_of(x.axes) for x in plan.model.observed if not x.distribution.is_discrete)
    may_fit_exactly = 0 < rows <= plan.coordinates.size
    if is_concave(plan) or (is_costly(plan) and not may_fit_exactly):
        start = quick_start(wide, given)
        if np.isfinite(problem.objective.value(start)):
            return [start]
    return start_points(problem, given, False)


def _smooth_search(problem: Problem, given: Values) -> tuple[Diagnosis, str | None]:
    """With the reason, if any, why the answer is not the point of `pm.find_MAP`."""
    many = not has_one_peak(problem.plan.model)
    points = start_points(problem, given, many)
    found = _pymc_peak(problem, points[0] if given else max(points, key=problem.objective.value))
    # Where there may be several peaks, Newton's method looks for the others from every start.
    others = maxima_from(problem, points, further=many) if many or points[1:] else []
    if found:
        diagnosis = best_of(problem, [_ranked(problem.objective, found, others)])
        if _is_regular(diagnosis):
            peak = replace(found, point=diagnosis.point, value=diagnosis.value)
            is_found = _is_same(problem.objective, found, peak)
            return diagnosis, None if is_found else "it reached a better peak than PyMC's"
    diagnosis = best_of(problem, [others]) if many else maximise(problem, given)
    if diagnosis.active or diagnosis.is_held.any():
        return diagnosis, _BOUND
    return diagnosis, _SHORT if _is_regular(diagnosis) else _NO_PEAK


def _is_regular(diagnosis: Diagnosis) -> bool:
    return diagnosis.is_interior and not (diagnosis.has_failed or diagnosis.is_unbounded)


def _is_same(objective: Objective, one: NewtonResult, other: NewtonResult) -> bool:
    return abs(one.value - other.value) < _REACHED and is_one_peak(objective, one.point, other)


def _ranked(
    objective: Objective, found: NewtonResult, others: list[NewtonResult]
) -> list[NewtonResult]:
    """The peaks, best first. `found` stands for its own, and yields to a mirror image of it."""
    for place, other in enumerate(others):
        if _is_same(objective, found, other):
            return [*others[:place], found, *others[place + 1 :]]
        if other.value < found.value - _REACHED:
            return [*others[:place], found, *others[place:]]
    return [*others, found]


def _pymc_peak(problem: Problem, start: Array) -> NewtonResult | None:
    """The peak that `pm.find_MAP` reaches from the start; None if it stops anywhere else."""
    objective, basis = problem.objective, problem.basis.directions
    is_transformed = objective.coordinates.is_transformed
    value, gradient = objective.value_and_gradient(start)
    local = quadratic(objective, start, gradient, basis) if np.isfinite(value) else None
    if local is None or not basis.size:
        return None
    white = local.directions / np.sqrt(np.maximum(np.abs(local.curvatures), _LEAST_CURVATURE))
    white = white / np.abs(white[is_transformed]).max(axis=0, initial=1.0)
    end = _pymc_end(objective, start, Frame(white.shape[1], white.__matmul__, white.__rmatmul__))
    peak = maximize(objective, end, basis, _POLISHING_STEPS, ROUGH)
    has_arrived = peak.decrement < ROUGH and peak.value - objective.value(end) < _REACHED
    return replace(peak, start=start) if has_arrived else None


def _pymc_end(objective: Objective, start: Array, frame: Frame) -> Array:
    from genstory.backend.pymc.planned import find_map

    value, is_transformed = objective.value(start), objective.coordinates.is_transformed

    def density(step: Array) -> tuple[float, Array]:
        move = frame.move(step)
        if np.all(np.abs(move[is_transformed]) < FAR):
            height, slopes = objective.value_and_gradient(start + move)
            if _FLOOR < height - value < np.inf and np.isfinite(slopes).all():
                return height - value, frame.pull_back(slopes)
        return _FLOOR, np.zeros_like(step)

    return start + frame.move(find_map(density, frame.size))
