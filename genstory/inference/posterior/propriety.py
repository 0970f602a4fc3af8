"""Where a block's posterior has its bulk, and whether it is a distribution at all."""

from dataclasses import dataclass, replace
from itertools import chain, compress
from weakref import WeakKeyDictionary

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO, constant
from genstory.errors import Notice, listed
from genstory.inference.diagnosis.maximum import Diagnosis, Problem
from genstory.inference.optimize.discrete_search import stepping
from genstory.inference.optimize.newton import NewtonResult
from genstory.inference.point.map_search import search_wide
from genstory.inference.point.search import best_of, has_one_peak, local_maxima
from genstory.inference.point.size import TooLarge, is_wide
from genstory.inference.point.solution import problem_of
from genstory.inference.posterior.multimodal.modes import Mode, weighty_modes
from genstory.inference.posterior.tails import (
    REMOTE,
    has_a_light_prior,
    heaviest_tail,
    may_level_off,
)
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.matching import values_at
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.density.objective import Objective
from genstory.plan.modes import Intractable, Unanchored, Values

_RUNAWAY = 20.0  # a move of a coordinate that may be the start of an endless one
_MOST_TAILS = 20  # coordinates on a log scale, and as many others


@dataclass(frozen=True, eq=False)
class _Propriety:
    guess: Values
    improper: Notice | None = None
    remote: Notice | None = None
    modes: tuple[Mode, ...] = ()


_ASSESSED: WeakKeyDictionary[Unknown, dict[bool, _Propriety]] = WeakKeyDictionary()


def block_guess(block: BoundModel, fast: bool = True) -> Values:
    """Values of a filled block's parameters near the posterior's mode, inside their supports."""
    return _propriety(block, fast).guess


def block_modes(block: BoundModel, fast: bool = True) -> tuple[Mode, ...]:
    """The modes that carry weight, if there are several. The guess is at the first."""
    modes = _propriety(block, fast).modes
    return modes if modes[1:] else ()


def block_density(block: BoundModel, fast: bool = True) -> Objective:
    """The parameters' log posterior in their coordinates, with all else summed out."""
    return _problem(block, {}, fast)[0].objective


def why_improper(block: BoundModel, fast: bool = True) -> Notice | None:
    return _propriety(block, fast).improper


def remote_tails(model: BoundModel, fast: bool = True) -> list[Notice]:
    """Posteriors that are improper only so far out that their draws are still of use."""
    notices = (
        _propriety(block, fast).remote for block in blocks(with_missing_latents(model).filled)
    )
    return [notice for notice in notices if notice]


def _propriety(block: BoundModel, fast: bool) -> _Propriety:
    known = _ASSESSED.setdefault(block.unknowns[0], {})
    if fast not in known:
        known[fast] = _assess(block, fast)
    return known[fast]


def _has_no_prior(block: BoundModel, unknown: Unknown) -> bool:
    prior, (low, high) = block.variable_of(unknown), block.ranges[unknown.symbol]
    bounded = (np.isfinite(low) and np.isfinite(high)) or unknown.support.kind == "correlation"
    return not bounded and (prior is None or not prior.distribution.family.proper)


def _improper(names: list[str], why: str, priors: str = "") -> Notice:
    """`why` is what the likelihood does."""
    message = (
        f"The posterior of {listed(names)} is improper, so it is not sampled: there is no prior, "
        f"and the likelihood {why}. Add a prior{priors and ', such as '}{priors}."
    )
    return Notice("improper", message, tuple(names))


def _wide_prior(unknown: Unknown, values: Array) -> str:
    """A line whose scale is a few times the values at the peak."""
    scale = f"{float(f'{3 * np.abs(values).max() or 1:.1g}'):g}"
    is_positive = unknown.support.lower.equals(0)
    return f"{unknown.name} ~ " + (f"HalfNormal({scale})" if is_positive else f"Normal(0, {scale})")


def _remote(names: list[str]) -> Notice:
    message = (
        f"With no prior on {listed(names)} the posterior is improper, though only at very large "
        "values that fit far worse. The draws describe the main peak; a prior removes the doubt."
    )
    return Notice("improper_tail", message, tuple(names))


def _unassessed(names: list[str]) -> Notice:
    message = (
        f"With no prior on {listed(names)} the posterior may be improper, and there are too many "
        "parameters to check. A prior removes the doubt."
    )
    return Notice("improper_tail", message, tuple(names))


def _thresholds(block: BoundModel) -> dict[Unknown, Array]:
    return {u: states for u, states in stepping(block).items() if not u.is_discrete}


def _problem(
    block: BoundModel, thresholds: dict[Unknown, Array], fast: bool
) -> tuple[Problem, Values]:
    """Whole numbers are summed out, as in sampling; a threshold is held in the middle."""
    summed = tuple(replace(u, is_latent=u.is_latent or u.is_discrete) for u in block.unknowns)
    steps = {u.symbol: constant(states[len(states) // 2]) for u, states in thresholds.items()}
    plan = problem_of(replace(block, unknowns=summed, penalty=ZERO), steps, "map", fast).plan
    return Problem(plan, plan.prior + plan.coordinates.log_jacobian), steps


@np.errstate(all="ignore")
def _assess(block: BoundModel, fast: bool) -> _Propriety:
    flat = {unknown.name for unknown in block.parameters if _has_no_prior(block, unknown)}
    try:
        thresholds = _thresholds(block)
        if names := [unknown.name for unknown in thresholds if unknown.name in flat]:
            return _Propriety({}, _improper(names, "is level beyond the data"))
        problem, steps = _problem(block, thresholds, fast)
    except Unanchored as why:
        names = [unknown.name for unknown in block.unknowns if not unknown.is_hidden]
        message = f"The posterior of {listed(names)} is improper, so it is not sampled: {why}."
        return _Propriety({}, Notice("improper", message, tuple(names)))
    except TooLarge:
        return _Propriety({}, remote=_unassessed(sorted(flat)) if flat else None)
    except Intractable:
        return _Propriety({})
    coordinates, many = problem.plan.coordinates, not has_one_peak(problem.plan.model)
    is_smooth = not (problem.nonsmooth or problem.constraints or thresholds)
    is_plain = fast and not flat and is_smooth and is_wide(block)
    if is_plain and (found := search_wide(problem, {}, through_pymc=False)):
        return _Propriety(values_at(coordinates, found[0].point))
    peaks = _without_artefacts(problem, local_maxima(problem, {}, many))
    retries = (local_maxima(problem, {}, True) for _ in range(not many))
    diagnosis = best_of(problem, chain([peaks], retries)) if flat and coordinates.size else None
    modes = weighty_modes(problem, peaks) if peaks[1:] and not thresholds else ()
    point = (diagnosis or peaks[0]).point
    if modes and (modes[1:] or modes[0].height < peaks[0].value - 1):  # the highest may hold little
        point = modes[0].near.centre
    if problem.constraints:
        point = problem.constraints.away_from(point, problem.basis.directions)
    propriety = _Propriety({**steps, **values_at(coordinates, point)}, modes=modes)
    return (
        _with_notices(propriety, problem, diagnosis, flat, peaks[0].start)
        if diagnosis
        else propriety
    )


def _without_artefacts(problem: Problem, peaks: list[NewtonResult]) -> list[NewtonResult]:
    """A vast coefficient can make a peak out of the rounding of a kink."""
    if not problem.nonsmooth or not peaks[1:]:
        return peaks
    gaps = np.array([peak.value - problem.objective.value(peak.point) for peak in peaks])
    return [*compress(peaks, ~(gaps > np.nanmin(gaps) + REMOTE))]


def _with_notices(
    propriety: _Propriety, problem: Problem, diagnosis: Diagnosis, flat: set[str], start: Array
) -> _Propriety:
    """`flat` names the parameters that have no prior. `start` is where the search began."""
    coordinates = problem.plan.coordinates
    owners = {k: u for k, u in enumerate(coordinates.owners) if u.name in flat}
    escaping = _escaping(problem, diagnosis)
    if names := list(dict.fromkeys(u.name for k, u in owners.items() if escaping[k])):
        return replace(propriety, improper=_improper(names, "has no finite, unique peak"))
    doubtful = may_level_off(problem.plan.model)
    places = [k for k in owners if coordinates.is_transformed[k]][:_MOST_TAILS]
    places += [
        k for k, u in owners.items() if not coordinates.is_transformed[k] and u.symbol in doubtful
    ][:_MOST_TAILS]
    point, errors = diagnosis.point, np.linalg.norm(diagnosis.covariance_factor, axis=1)
    if diagnosis.has_failed:  # as when it has run up a ridge that has no end
        point, errors = start, np.abs(start) / 8
        places = [k for k in places if abs(diagnosis.point[k] - start[k]) > _RUNAWAY]
    tails = ((owners[k].name, heaviest_tail(problem, point, k, errors[k])) for k in places)
    level = [(name, tail.depth) for name, tail in tails if tail.is_level]
    if names := list(dict.fromkeys(name for name, depth in level if depth < REMOTE)):
        unknowns = (u for u in coordinates.unknowns if u.name in names and u.support.kind == "real")
        priors = "; ".join(
            _wide_prior(u, values_at(coordinates, point)[u.symbol].array()) for u in unknowns
        )
        notice = _improper(names, "falls too slowly far from its peak", priors)
        return replace(propriety, improper=notice)
    return replace(propriety, remote=_remote(list(dict(level)))) if level else propriety


@np.errstate(all="ignore")
def tail_indexes(block: BoundModel, unknown: Unknown, elements: Array, fast: bool) -> Array | None:
    """Of some elements of a parameter: moments of lower order exist. None if it is not known."""
    guess, is_plain = (
        block_guess(block, fast),
        unknown.support.kind == "real" and unknown.pins is None,
    )
    if np.isfinite(block.ranges[unknown.symbol]).all() or has_a_light_prior(block, unknown):
        return np.full(len(elements), np.inf)
    if not is_plain or unknown.symbol not in guess or _thresholds(block):
        return None
    problem = _problem(block, {}, fast)[0]
    coordinates = problem.plan.coordinates
    point, identity = coordinates.point_of(guess), np.eye(coordinates.size)
    errors = np.sqrt(np.abs(np.diag(np.linalg.pinv(problem.objective.curvature(point, identity)))))
    free = coordinates.symbols[list(coordinates.values).index(unknown.symbol)]
    places = coordinates.places[free].array(unknown.axes).ravel().astype(int)[elements].tolist()
    return np.array([heaviest_tail(problem, point, k, errors[k], 3 * REMOTE).index for k in places])


def _escaping(problem: Problem, diagnosis: Diagnosis) -> Array:
    """For each coordinate, whether it can go to infinity at no cost."""
    directions, value = diagnosis.flat_directions, problem.objective.value
    # A flat direction may end at a constraint, or at a point with no derivative.
    if (problem.nonsmooth or problem.constraints) and not diagnosis.divergent_path:
        far = [
            max(value(diagnosis.point + t * direction) for t in (1e6, -1e6))
            for direction in directions.T
        ]
        directions = directions[:, np.array(far) > diagnosis.value - 1]
    return np.asarray(directions.any(axis=1) | np.isinf(diagnosis.limit))
