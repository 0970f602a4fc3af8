"""Where a block's posterior has its bulk, and whether it is a distribution at all."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO, constant
from genstory.errors import Notice, listed
from genstory.inference.edges import moved
from genstory.inference.frames import restricted
from genstory.inference.newton import climb
from genstory.inference.search import has_one_peak, maximise, rough_summits
from genstory.inference.solution import problem_of, stepping
from genstory.inference.verdict import Problem
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.matching import values_at
from genstory.plan.missing import with_missing_latents
from genstory.plan.modes import Intractable, Values

_TAIL = (10.0, 20.0)  # steps from the mode on the log scale, to where only the tail is left
_REMOTE = 25.0  # nats below the peak, past which no sampler and no vague prior would notice


@dataclass(frozen=True, eq=False)
class _Survey:
    guess: Values
    improper: Notice | None = None
    remote: Notice | None = None


_SURVEYS: WeakKeyDictionary[Unknown, dict[bool, _Survey]] = WeakKeyDictionary()


def block_guess(block: BoundModel, fast: bool = True) -> Values:
    """Values of a filled block's parameters near the posterior's mode, inside their supports."""
    return _survey(block, fast).guess


def why_improper(block: BoundModel, fast: bool = True) -> Notice | None:
    return _survey(block, fast).improper


def remote_tails(model: BoundModel, fast: bool = True) -> list[Notice]:
    """Posteriors that are improper only so far out that their draws are still of use."""
    found = (_survey(block, fast).remote for block in blocks(with_missing_latents(model).filled))
    return [notice for notice in found if notice]


def _survey(block: BoundModel, fast: bool) -> _Survey:
    known = _SURVEYS.setdefault(block.unknowns[0], {})
    if fast not in known:
        known[fast] = _look(block, fast)
    return known[fast]


def _has_no_prior(block: BoundModel, unknown: Unknown) -> bool:
    prior, (low, high) = block.draw_of(unknown), block.ranges[unknown.symbol]
    bounded = (np.isfinite(low) and np.isfinite(high)) or unknown.support.kind == "correlation"
    return not bounded and (prior is None or not prior.law.family.proper)


def _improper(names: list[str], why: str) -> Notice:
    message = (
        f"The posterior of {listed(names)} is improper, so it is not sampled: {why}. Add a prior."
    )
    return Notice("improper", message, tuple(names))


@np.errstate(all="ignore")
def _look(block: BoundModel, fast: bool) -> _Survey:
    flat = [unknown for unknown in block.parameters if _has_no_prior(block, unknown)]
    try:
        options = stepping(block)
        loose = [
            u.name for u in options if u.name in [own.name for own in flat] and not u.is_discrete
        ]
        if loose:
            return _Survey(
                {}, _improper(loose, "it has no prior, and the likelihood is level beyond the data")
            )
        # Whole numbers are summed out, as in sampling; a threshold stays in the middle.
        summed = tuple(replace(u, is_latent=u.is_latent or u.is_discrete) for u in block.unknowns)
        steps = {
            u.symbol: constant(states[len(states) // 2])
            for u, states in options.items()
            if not u.is_discrete
        }
        plan = problem_of(replace(block, unknowns=summed, penalty=ZERO), steps, "map", fast).plan
    except Intractable:
        return _Survey({})
    coordinates = plan.coordinates
    problem = Problem(plan, plan.prior + coordinates.log_jacobian)
    verdict = maximise(problem, {}) if flat else None
    point = (
        verdict.point
        if verdict
        else rough_summits(problem, {}, not has_one_peak(plan.model))[0].point
    )
    guess = {**steps, **values_at(coordinates, point)}
    if verdict is None:
        return _Survey(guess)
    opened = verdict.open
    if problem.kinks and not verdict.road:  # a level stretch between two kinks has ends
        far = [
            max(problem.objective.value(point + t * way) for t in (1e6, -1e6)) for way in opened.T
        ]
        opened = opened[:, np.array(far) > verdict.value - 1]
    escaping = opened.any(axis=1) | np.isinf(verdict.limit)
    owners = {
        u.name: part
        for u, part in zip(coordinates.unknowns, coordinates.slices, strict=True)
        if u.name in [own.name for own in flat]
    }
    names = [name for name, part in owners.items() if escaping[part].any()]
    if names:
        return _Survey(
            guess,
            _improper(names, "there is no prior, and the likelihood has no finite, unique peak"),
        )
    curved = [
        (name, k)
        for name, part in owners.items()
        for k in range(part.start, part.stop)
        if coordinates.is_curved[k]
    ]
    depths = {
        name: depth
        for name, k in curved[:20]
        if not verdict.has_failed and (depth := _level_tail(problem, point, k)) is not None
    }
    if depths and min(depths.values()) < _REMOTE:
        names = [name for name, depth in depths.items() if depth < _REMOTE]
        return _Survey(
            guess,
            _improper(names, "there is no prior, and the likelihood falls too slowly as it grows"),
        )
    message = (
        f"With no prior on {listed(depths)} the posterior is improper, though only at very large "
        "values that fit far worse. The draws describe the main peak; a prior removes the doubt."
    )
    return _Survey(
        guess, remote=Notice("improper_tail", message, tuple(depths)) if depths else None
    )


def _level_tail(problem: Problem, point: Array, place: int) -> float | None:
    """How far below its peak a coordinate's marginal density levels off, if it does."""
    objective = problem.objective
    frame = restricted(problem.frame.directions, np.eye(point.size)[[place]])
    heights = []
    for by in (0.0, *_TAIL):
        summit = climb(objective, moved(point, place, by), frame, 30, 1e-6)
        if not np.isfinite(summit.value):
            return None
        sign, volume = np.linalg.slogdet(objective.curvature(summit.point, frame))
        heights.append(summit.value - (0.5 * volume if sign > 0 else 0.0))
    return heights[0] - heights[2] if heights[2] > heights[1] - 0.5 else None
