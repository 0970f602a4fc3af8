"""Where a block's posterior has its bulk, and whether it is a distribution at all."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO, constant
from genstory.errors import Notice, listed
from genstory.inference.diagnosis.boundary import moved
from genstory.inference.diagnosis.maximum import Diagnosis, Problem
from genstory.inference.optimize.discrete_search import stepping
from genstory.inference.optimize.newton import maximize
from genstory.inference.optimize.search_basis import restricted
from genstory.inference.point.search import has_one_peak, local_maxima, maximise
from genstory.inference.point.solution import problem_of
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.matching import values_at
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.modes import Intractable, Values

_TAIL = (10.0, 20.0)  # steps from the mode on the log scale, to where only the tail is left
_MATRIX_TAIL = (3.0, 6.0)  # further out, a covariance's curvature is lost in rounding
_REMOTE = 25.0  # nats below the peak, past which no sampler and no vague prior would notice
_CONVERGED = 1e-6  # nats; far less than the half nat by which a tail is judged


@dataclass(frozen=True, eq=False)
class _Propriety:
    guess: Values
    improper: Notice | None = None
    remote: Notice | None = None


_ASSESSED: WeakKeyDictionary[Unknown, dict[bool, _Propriety]] = WeakKeyDictionary()


def block_guess(block: BoundModel, fast: bool = True) -> Values:
    """Values of a filled block's parameters near the posterior's mode, inside their supports."""
    return _propriety(block, fast).guess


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


def _improper(names: list[str], why: str) -> Notice:
    """`why` is what the likelihood does."""
    message = (
        f"The posterior of {listed(names)} is improper, so it is not sampled: there is no prior, "
        f"and the likelihood {why}. Add a prior."
    )
    return Notice("improper", message, tuple(names))


def _remote(names: list[str]) -> Notice:
    message = (
        f"With no prior on {listed(names)} the posterior is improper, though only at very large "
        "values that fit far worse. The draws describe the main peak; a prior removes the doubt."
    )
    return Notice("improper_tail", message, tuple(names))


@np.errstate(all="ignore")
def _assess(block: BoundModel, fast: bool) -> _Propriety:
    flat = {unknown.name for unknown in block.parameters if _has_no_prior(block, unknown)}
    try:
        thresholds = {u: states for u, states in stepping(block).items() if not u.is_discrete}
        if names := [unknown.name for unknown in thresholds if unknown.name in flat]:
            return _Propriety({}, _improper(names, "is level beyond the data"))
        # Whole numbers are summed out, as in sampling; a threshold stays in the middle.
        summed = tuple(replace(u, is_latent=u.is_latent or u.is_discrete) for u in block.unknowns)
        steps = {u.symbol: constant(states[len(states) // 2]) for u, states in thresholds.items()}
        plan = problem_of(replace(block, unknowns=summed, penalty=ZERO), steps, "map", fast).plan
    except Intractable:
        return _Propriety({})
    problem = Problem(plan, plan.prior + plan.coordinates.log_jacobian)
    diagnosis = maximise(problem, {}) if flat else None
    point = (diagnosis or local_maxima(problem, {}, not has_one_peak(plan.model))[0]).point
    if problem.constraints:
        point = problem.constraints.away_from(point, problem.basis.directions)
    propriety = _Propriety({**steps, **values_at(plan.coordinates, point)})
    return _with_notices(propriety, problem, diagnosis, flat) if diagnosis else propriety


def _with_notices(
    propriety: _Propriety, problem: Problem, diagnosis: Diagnosis, flat: set[str]
) -> _Propriety:
    """`flat` names the parameters that have no prior."""
    coordinates = problem.plan.coordinates
    pairs = zip(coordinates.unknowns, coordinates.slices, strict=True)
    owners = {
        k: u.name for u, part in pairs if u.name in flat for k in range(part.start, part.stop)
    }
    escaping = _escaping(problem, diagnosis)
    if names := list(dict.fromkeys(name for k, name in owners.items() if escaping[k])):
        return replace(propriety, improper=_improper(names, "has no finite, unique peak"))
    transformed = (
        [] if diagnosis.has_failed else [k for k in owners if coordinates.is_transformed[k]][:20]
    )
    matrices = {u.name for u in coordinates.unknowns if u.support.kind == "covariance"}
    steps = {name: _MATRIX_TAIL if name in matrices else _TAIL for name in flat}
    tails = (
        (owners[k], _level_tail(problem, diagnosis.point, k, steps[owners[k]])) for k in transformed
    )
    depths = {name: depth for name, depth in tails if depth is not None}
    if names := [name for name, depth in depths.items() if depth < _REMOTE]:
        return replace(propriety, improper=_improper(names, "falls too slowly as it grows"))
    return replace(propriety, remote=_remote(list(depths))) if depths else propriety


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


def _level_tail(
    problem: Problem, point: Array, place: int, steps: tuple[float, float]
) -> float | None:
    """How far below its peak a coordinate's marginal density levels off, if it does.

    The other coordinates are integrated out by Laplace's method (Tierney and Kadane 1986).
    """
    objective = problem.objective
    basis = restricted(problem.basis.directions, np.eye(point.size)[[place]])
    heights = []
    for by in (0.0, *steps):
        maximum = maximize(objective, moved(point, place, by), basis, 30, _CONVERGED)
        if not np.isfinite(maximum.value):
            return None
        sign, volume = np.linalg.slogdet(objective.curvature(maximum.point, basis))
        heights.append(maximum.value - (0.5 * volume if sign > 0 else 0.0))
    return heights[0] - heights[2] if heights[2] > heights[1] - 0.5 else None
