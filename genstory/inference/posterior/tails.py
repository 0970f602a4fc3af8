"""How a parameter's marginal posterior falls far out, and so whether it has a mass or a mean.

The other coordinates are integrated out by Laplace's method (Tierney and Kadane 1986).
"""

from dataclasses import dataclass

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.algebra.linear import affine
from genstory.inference.diagnosis.boundary import moved
from genstory.inference.diagnosis.maximum import Problem
from genstory.inference.initial.jumps import curved_symbols
from genstory.inference.optimize.newton import maximize, noise
from genstory.inference.optimize.search_basis import restricted
from genstory.inference.point.search import has_one_peak
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.objective import Objective

REMOTE = 25.0  # nats below the peak, past which no sampler and no vague prior would notice

_LOG_STEPS = (10.0, 20.0)  # from the mode on the log scale, to where only the tail is left
_MATRIX_STEPS = (3.0, 6.0)  # further out, a covariance's curvature is lost in rounding
_GROWTH = 4.0
_STRAIGHT_STEPS = 8.0 * _GROWTH ** np.arange(6)  # in standard errors
_SHORT_LOG_STEPS = np.log(_GROWTH) * np.arange(1, 10)
_CONVERGED = 1e-4  # nats; far less than the half nat by which a tail is judged
_NOISY = 1e-2  # nats
_FAR_OUT, _STEEP = (1e15, 1e16), 3.5  # a density that falls as x^-3.5 there has two moments
_LEVEL = 0.05  # an index below this is zero


@dataclass(frozen=True)
class Tail:
    index: float  # the mass beyond x falls as x^-index, so only lower moments exist
    depth: float  # nats below the peak, where it was measured

    @property
    def is_level(self) -> bool:
        return self.index < _LEVEL


LIGHT = Tail(np.inf, np.inf)


def heaviest_tail(
    problem: Problem, point: Array, place: int, error: float, reach: float = REMOTE
) -> Tail:
    """Of a coordinate with that standard error, whose values have no bound on one side or both."""
    coordinates = problem.plan.coordinates
    basis = restricted(problem.basis.directions, np.eye(point.size)[[place]])
    owner = coordinates.owners[place]
    if coordinates.is_transformed[place]:
        steps = _MATRIX_STEPS if owner.support.kind == "covariance" else _LOG_STEPS
        tails = [_log_tail(problem, point, place, basis, steps)]
        # Long strides lose a valley that bends.
        is_bent = owner.support.kind == "real" and owner.symbol in curved_symbols(
            problem.plan.model
        )
        walks = [_SHORT_LOG_STEPS] if is_bent and not tails[0].is_level else []
    else:
        tails = [LIGHT]
        walks = [way * error * _STRAIGHT_STEPS for way in (1, -1) if 0 < error < np.inf]
    tails += [_walked_tail(problem, point, place, basis, walk, reach) for walk in walks]
    return min(tails, key=lambda tail: (0.0, tail.depth) if tail.is_level else (tail.index, 0.0))


def _log_volume(problem: Problem, point: Array, basis: Array, otherwise: float) -> float:
    sign, size = np.linalg.slogdet(problem.objective.curvature(point, basis))
    return float(-0.5 * size) if sign > 0 and np.isfinite(size) else otherwise


def _log_tail(
    problem: Problem, point: Array, place: int, basis: Array, steps: tuple[float, float]
) -> Tail:
    heights = []
    for by in (0.0, *steps):
        maximum = maximize(problem.objective, moved(point, place, by), basis, 30, _CONVERGED)
        if not np.isfinite(maximum.value):
            return LIGHT
        heights.append(maximum.value + _log_volume(problem, maximum.point, basis, 0.0))
    return Tail((heights[1] - heights[2]) / (steps[1] - steps[0]), heights[0] - heights[2])


def _walked_tail(
    problem: Problem, point: Array, place: int, basis: Array, distances: Array, reach: float
) -> Tail:
    """Follows the profile outwards, until it is lower than `reach`.

    With each of the distances the value grows by the same factor.
    """
    objective, is_log = problem.objective, problem.plan.coordinates.is_transformed
    top, volume = objective.value(point), _log_volume(problem, point, basis, 0.0)
    before, here, masses = point, point, list[float]()
    for distance in distances:
        by, last = point[place] + distance - here[place], here - before
        ahead = last * by / last[place] if last[place] else last
        # The others may stay, move in step, or grow or shrink by a power of this one.
        powers = (here * factor for factor in (_GROWTH, 1 / _GROWTH, np.nan_to_num(here / before)))
        guesses = [
            here,
            here + ahead,
            *(np.where(is_log, here + last, x) for x in (here + ahead, *powers)),
        ]
        starts = (moved(x, place, here[place] + by - x[place]) for x in guesses)
        maximum = maximize(objective, max(starts, key=objective.value), basis, 30, _CONVERGED)
        if not np.isfinite(maximum.value) or noise(objective, maximum.point) > _NOISY:
            return _before_overflow(objective, top, here, maximum.start, place)
        if top - maximum.value > reach:
            return LIGHT
        before, here = here, maximum.point
        volume = _log_volume(problem, here, basis, volume)
        masses.append(maximum.value + volume + (0.0 if is_log[place] else np.log(abs(distance))))
    index = (masses[-3] - masses[-1]) / (2 * np.log(_GROWTH))
    return Tail(float(index), top - maximum.value)


def _before_overflow(objective: Objective, top: float, near: Array, far: Array, place: int) -> Tail:
    """Under exp, rounding ends the walk early. Is the density level just short of there?"""
    for share in 0.8 ** np.arange(1, 20):
        point = near + share * (far - near)
        value, gradient = objective.value_and_gradient(point)
        if np.isfinite(value) and noise(objective, point) < _CONVERGED:
            is_level = abs(gradient[place] * (point - near)[place]) < _LEVEL
            return Tail(0.0, top - value) if is_level and top - value < REMOTE else LIGHT
    return LIGHT


def has_a_light_prior(model: BoundModel, unknown: Unknown) -> bool:
    """Whether the prior alone falls fast enough to give a mean and an sd."""
    prior = model.variable_of(unknown)
    if prior is None or prior.distribution.event_axes or symbols_in(*prior.inputs()):
        return False
    for way in (1, -1):
        near, far = (prior.distribution.log_density(constant(way * x), {}) for x in _FAR_OUT)
        if np.any((far > near - _STEEP * np.log(_FAR_OUT[1] / _FAR_OUT[0])).detail):
            return False
    return True


def may_level_off(model: BoundModel) -> set[Expression]:
    """The unknowns that are anything but coefficients of a generalised linear model.

    In such a model, a likelihood that has a peak falls without limit along every ray.
    """
    if not has_one_peak(model):
        return {unknown.symbol for unknown in model.unknowns}
    doubtful = set[Expression]()
    for variable in model.variables:
        family = variable.distribution.family
        for argument in family.arguments:
            x = variable.distribution.arguments[argument.name]
            is_linear = argument.role == "location" and affine(x, symbols_in(x)) is not None
            is_a_mean = argument.name in ("p", "mu", "eta") and family.is_discrete
            if not (is_linear or is_a_mean):
                doubtful.update(symbols_in(x))
    return doubtful
