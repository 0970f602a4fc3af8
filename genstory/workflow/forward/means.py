"""The expected value of a line whose inputs are constants, on the scale of its data."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from math import inf, nan

import numpy as np
from scipy import special, stats

from genstory.algebra import operations as op
from genstory.algebra.axes import ordered
from genstory.algebra.expression import ZERO, Expression, constant
from genstory.library.families.continuous import NORMAL
from genstory.library.families.family import Distribution
from genstory.library.families.moments import numerical_mean
from genstory.library.families.sampling import can_draw
from genstory.model.bound import HIGHEST, LOWEST, RandomVariable
from genstory.workflow.forward.ancestral import recorded

type Function = Callable[[Expression], Expression]
type Points = Iterator[tuple[Expression, Expression]]  # values, and the mass at each

_NODES = 40
_SHELL, _FARTHEST = 8, 32  # in standard Normal scores
_NEGLIGIBLE = 1e-9  # a share of the mass or of the mean, below any digit that is shown
_UNSUMMED = 1e-10  # the share of a count's mass that its sum may leave out
_MOST_COUNTS = 20_000


def expectation(variable: RandomVariable) -> Expression:
    """Infinite where a tail makes it so, and NaN where there is none or no way to it."""
    if variable.gate is not None:
        return op.where(variable.gate, expectation(replace(variable, gate=None)), 0)
    distribution = variable.distribution
    limits = variable.censoring.limits if variable.censoring else None
    if variable.inverse is None and not (limits or variable.truncation):
        return _plain(distribution)
    if distribution.event_axes:
        return constant(nan)
    return _average(variable, lambda x: x)


def variance(variable: RandomVariable) -> Expression:
    distribution, family = variable.distribution, variable.distribution.family
    limits = variable.censoring.limits if variable.censoring else None
    if variable.inverse is None and not (limits or variable.truncation) and family.scipy:
        axes = ordered(*(x.axes for x in distribution.arguments.values()))
        arrays = {name: x.array(axes) for name, x in distribution.arguments.items()}
        return constant(family.scipy(stats, **arrays).var(), axes)
    mean = expectation(variable)
    return _average(variable, lambda x: op.square(x - mean))


def _average(variable: RandomVariable, f: Function) -> Expression:
    """Of a function of what the data would hold."""
    limits = variable.censoring.limits if variable.censoring else None
    lower, upper = variable.truncation or (LOWEST, HIGHEST)
    breakpoints = [op.minimum(op.maximum(end, lower), upper) for end in limits or ()]
    total, mass = _integral(
        variable.distribution, [lower, *breakpoints, upper], lambda x: f(recorded(variable, x))
    )
    return op.where(_has_a_pole(variable, lower, upper), nan, total / mass)


def _has_a_pole(variable: RandomVariable, lower: Expression, upper: Expression) -> Expression:
    """Whether there is mass on both sides of a zero that is infinite in the data, as 1/y's is."""
    with np.errstate(all="ignore"):
        at_zero = recorded(variable, ZERO)
    if np.isfinite(at_zero.detail).all() or variable.distribution.is_discrete:
        return ZERO
    sides = (
        op.exp(tail(ZERO)) for tail in (variable.distribution.log_cdf, variable.distribution.log_sf)
    )
    return (
        op.equal(abs(at_zero), inf) * (lower < 0) * (upper > 0) * (op.minimum(*sides) > _NEGLIGIBLE)
    )


def _components(distribution: Distribution) -> list[tuple[Expression, Distribution]]:
    assert distribution.axis is not None
    weights = distribution.arguments["w"]
    return [
        (op.take(weights, {distribution.axis: k}), part)
        for k, part in enumerate(distribution.components)
    ]


def _plain(distribution: Distribution) -> Expression:
    if distribution.components:
        return op.add_all(
            op.scale(weight, _plain(part)) for weight, part in _components(distribution)
        )
    if distribution.family.truncation:
        return _integral(distribution, [LOWEST, HIGHEST], lambda x: x)[0]
    if distribution.family.mean:
        return distribution.family.mean(**distribution.arguments, axis=distribution.axis)
    if distribution.family.has_axis or not can_draw(distribution):
        return constant(nan)
    if distribution.family.scipy is None:
        return numerical_mean(distribution)
    axes = ordered(*(x.axes for x in distribution.arguments.values()))
    arrays = {name: x.array(axes) for name, x in distribution.arguments.items()}
    with np.errstate(all="ignore"):
        return constant(distribution.family.scipy(stats, **arrays).mean(), axes)


def _integral(
    distribution: Distribution, ends: list[Expression], f: Function
) -> tuple[Expression, Expression]:
    """The integrals of f and of 1 from the first end to the last; f is smooth between ends."""
    if distribution.components:
        parts = [(weight, _integral(part, ends, f)) for weight, part in _components(distribution)]
        total, mass = (op.add_all(op.scale(w, pair[k]) for w, pair in parts) for k in (0, 1))
        return total, mass
    if distribution.family.truncation:
        whole, lower, upper = distribution.untruncated()
        clipped = [op.minimum(op.maximum(end, lower), upper) for end in ends]
        share = (ends[0] <= upper) * (ends[-1] >= lower) / op.exp(whole.log_between(lower, upper))
        total, mass = _integral(whole, clipped, f)
        return op.scale(share, total), op.scale(share, mass)
    if distribution.family.is_point_mass:
        place = distribution.arguments["a"]
        inside = (ends[0] <= place) * (place <= ends[-1])
        return op.scale(inside, f(place)), inside
    if distribution.family.scipy is None or distribution.family.has_axis:
        return constant(nan), constant(nan)
    with np.errstate(all="ignore"):
        return (
            _summed(_counts(distribution, ends), f)
            if distribution.is_discrete
            else _outwards(distribution, ends, f)
        )


def _summed(points: Points, f: Function) -> tuple[Expression, Expression]:
    total = mass = ZERO
    for x, weight in points:
        total, mass = total + op.scale(weight, f(x)), mass + weight
    return total, mass


def _outwards(
    distribution: Distribution, ends: list[Expression], f: Function
) -> tuple[Expression, Expression]:
    """The bulk, and then the tails for as long as they add to it: for ever, if it is infinite."""
    total, mass = _summed(_quantiles(distribution, ends, 0, _SHELL, _NODES), f)
    for near in range(_SHELL, _FARTHEST + 1, _SHELL):
        probe = _summed(_quantiles(distribution, ends, near, near + 1, 1), f)[0]
        matters = abs(probe) > _NEGLIGIBLE * abs(total)
        if near == _FARTHEST or not np.any(matters.detail):
            break
        total = total + _summed(_quantiles(distribution, ends, near, near + _SHELL, _NODES), f)[0]
    return op.where(matters, probe * inf, total), mass


def _counts(distribution: Distribution, ends: list[Expression]) -> Points:
    assert distribution.family.scipy is not None
    axes = ordered(*(x.axes for x in (*distribution.arguments.values(), *ends)))
    frozen = distribution.family.scipy(
        stats, **{name: x.array(axes) for name, x in distribution.arguments.items()}
    )
    first = np.maximum(np.ceil(ends[0].array(axes)), distribution.bounds()[0].array(axes))
    first = np.maximum(
        first, np.minimum(frozen.mean() - 12 * frozen.std(), ends[-1].array(axes) - 50)
    )
    start = constant(np.floor(first), axes)
    left = op.exp(distribution.log_between(ends[0], ends[-1]))
    enough = _UNSUMMED * left
    for step in range(_MOST_COUNTS):
        x = start + step
        weight = op.where(x <= ends[-1], op.exp(distribution.log_density(x, {})), 0)
        yield x, weight
        left = left - weight
        if not np.any((left > enough).detail):
            return
    yield constant(nan), left > enough


def _quantiles(
    distribution: Distribution, ends: list[Expression], near: float, far: float, count: int
) -> Points:
    """Gauss–Legendre nodes on the scale of Normal scores, from near to far on both sides."""
    assert distribution.family.scipy is not None
    axes = ordered(*(x.axes for x in (*distribution.arguments.values(), *ends)))
    frozen = distribution.family.scipy(
        stats, **{name: x.array(axes) for name, x in distribution.arguments.items()}
    )
    scores = []
    for end in ends:
        below, above = (
            tail(end).array(axes) for tail in (distribution.log_cdf, distribution.log_sf)
        )
        scores.append(np.where(below < above, special.ndtri_exp(below), -special.ndtri_exp(above)))
    least, most = np.minimum(scores[-1], 0), np.maximum(scores[0], 0)
    shells = [(least - far, least - near), (most + near, most + far)]
    for shell in shells if near else [(least - far, most + far)]:
        for low, high in pairwise(np.clip(score, *shell) for score in scores):
            for node, weight in zip(*np.polynomial.legendre.leggauss(count), strict=True):
                z = (low + high + node * (high - low)) / 2
                if distribution.family is NORMAL:
                    mu, sigma = distribution.arguments["mu"], distribution.arguments["sigma"]
                    x = mu + sigma * constant(z, axes)
                else:
                    tail = special.ndtr(-np.abs(z))
                    x = constant(np.where(z < 0, frozen.ppf(tail), frozen.isf(tail)), axes)
                yield x, constant(weight * (high - low) / 2 * stats.norm.pdf(z), axes)
