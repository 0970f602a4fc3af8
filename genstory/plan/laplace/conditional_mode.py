"""The latents' mode given the parameters, by Newton's method with a sparse Hessian."""

from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra.axes import Array
from genstory.numerics.newton import StoppingRule, backtrack, damped_newton
from genstory.numerics.sparse_ldl import Factored
from genstory.plan.laplace.joint import Joint

# These two are squared distances from the mode in standard deviations: twice the decrement.
_CONVERGED = 1e-20
_CLOSE = 1e-6  # from here a Newton step gains less than rounding can hide
_CLOSE_PER_NAT = 1e-4  # the share by which `_CLOSE` grows with the size of the log density
_ARMIJO = 1e-4  # the least share that a step must gain of what its slope promises
_ROUNDING = 1e-13  # relative, in one group's log density
CLOSELY = StoppingRule(most_steps=100, tolerance=_CONVERGED / 2, stall_ratio=0.25)
ROUGHLY = replace(CLOSELY, tolerance=_CLOSE / 2)  # enough to centre the nodes of a rough rule
_MOST_TRIALS = 150  # for all the line searches together
_REFINEMENTS = 4
_SMALL_FALL = 10.0  # nats in a group's density, within which its last mode is still a good start


@dataclass(frozen=True, eq=False)
class Mode:
    point: Array
    latents: Array
    values: Array  # of each group
    factored: Factored


def newton_mode(joint: Joint, point: Array, start: Array, rule: StoppingRule) -> Mode | None:
    """The mode that Newton's method reaches from these latents; None if it reaches none."""
    return _from_iterate(joint, point, _iterate(joint, point, start), rule)


def mode_from_last(
    joint: Joint, point: Array, last: Mode, start: Array, rule: StoppingRule
) -> Mode | None:
    """From the mode at another point, but for the groups that are better off at `start`."""
    warm = _iterate(joint, point, last.latents)
    if not np.all(warm.values > last.values - _SMALL_FALL):
        is_better = warm.values > joint.value_and_gradient(point, start)[0]
        if not is_better[:-1].all():
            warm = _iterate(joint, point, np.where(is_better[joint.groups], last.latents, start))
    return _from_iterate(joint, point, warm, rule)


def _iterate(joint: Joint, point: Array, latents: Array) -> "_Iterate":
    return _Iterate(latents, *joint.value_and_gradient(point, latents), _MOST_TRIALS)


def _from_iterate(joint: Joint, point: Array, first: "_Iterate", rule: StoppingRule) -> Mode | None:
    end = damped_newton(_SparseSolver(joint, point), first, rule)
    if not (end.has_converged and end.step and end.step.factored.is_definite):
        return None
    return Mode(point.copy(), end.iterate.latents, end.iterate.values, end.step.factored)


def quadratic_mode(joint: Joint, point: Array, latents: Array) -> Mode | None:
    """A quadratic peaks after one solve; iterative refinement then mends the rounding."""
    factored = Factored(joint.pattern, joint.information(point, latents))
    if not factored.is_definite:
        return None
    for _ in range(_REFINEMENTS):
        values, slopes = joint.value_and_gradient(point, latents)
        step = factored.solve(slopes)
        if (distance := step @ slopes) < _CONVERGED:
            break
        latents, evaluated = latents + step, latents
    else:
        if not distance < _CLOSE * (1 + _CLOSE_PER_NAT * abs(values.sum())):
            return None
        latents = evaluated
    return Mode(point.copy(), latents, values, factored) if np.isfinite(values).all() else None


@dataclass(frozen=True, eq=False)
class _Iterate:
    latents: Array
    values: Array  # of each group
    slopes: Array
    trials_left: int


@dataclass(frozen=True, eq=False)
class _Step:
    direction: Array
    factored: Factored
    distances: Array  # of each group from its mode, squared
    decrement: float  # of the furthest group
    resolution: float = _CLOSE / 2


@dataclass(frozen=True, eq=False)
class _SparseSolver:
    """One LDLᵀ factor serves all the groups, and each has a step length to itself."""

    joint: Joint
    point: Array

    def newton_step(self, iterate: _Iterate) -> _Step | None:
        joint, slopes = self.joint, iterate.slopes
        if not (np.isfinite(iterate.values).all() and np.isfinite(slopes).all()):
            return None
        factored = Factored(joint.pattern, joint.information(self.point, iterate.latents))
        direction = factored.solve(slopes)
        distances = np.bincount(joint.groups, direction * slopes, joint.count + 1)
        furthest = float(distances.max())
        if not np.isfinite(furthest):
            return None
        return _Step(direction, factored, distances, furthest / 2)

    def damped(self, iterate: _Iterate, step: _Step) -> _Iterate | None:
        if not iterate.trials_left:
            return None
        joint, noise = self.joint, _ROUNDING * np.abs(iterate.values)
        allowance = np.where(step.distances < _CLOSE, _CLOSE, 0) + noise

        def attempt(lengths: Array) -> tuple[tuple[Array, Array, Array], Array]:
            latents = iterate.latents + lengths[joint.groups] * step.direction
            values, slopes = joint.value_and_gradient(self.point, latents)
            least = iterate.values + _ARMIJO * lengths * step.distances - allowance
            return (latents, values, slopes), ~(values >= least)

        search = backtrack(attempt, joint.count + 1, iterate.trials_left)
        if not search.lengths.all():
            return None
        following = _Iterate(*search.last_trial, iterate.trials_left - search.trials)
        has_risen = np.any(following.values - iterate.values > noise)
        # A rise that should show and does not means that rounding has spoilt the curvature.
        return following if has_risen or step.decrement <= step.resolution else None
