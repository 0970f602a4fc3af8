"""The log density of a random variable, with its modifiers."""

from collections.abc import Mapping
from math import inf

from genstory.algebra import operations as op
from genstory.algebra.expression import Expression
from genstory.algebra.intervals import Range
from genstory.algebra.ranges import value_range
from genstory.model.bound import HIGHEST, LOWEST, RandomVariable


def unweighted_density(
    variable: RandomVariable, known: Mapping[Expression, Range], bare: Expression | None = None
) -> Expression:
    """The log density of each element, with every constant. `bare` stands for the family's."""
    distribution, censoring = variable.distribution, variable.censoring
    density = distribution.log_density(variable.value, known) if bare is None else bare
    density = density + variable.log_jacobian
    if censoring and variable.truncation:
        lower, upper = variable.truncation
        start = censoring.above + 1 if distribution.is_discrete else censoring.above
        density = op.where(
            censoring.left, distribution.log_between(lower, censoring.below), density
        )
        density = op.where(censoring.right, distribution.log_between(start, upper), density)
    elif censoring:
        if _may_hold(censoring.left):
            density = op.where(censoring.left, distribution.log_cdf(censoring.below), density)
        if _may_hold(censoring.right):
            density = op.where(censoring.right, distribution.log_sf(censoring.above), density)
    if censoring and not censoring.limits and _may_hold(both := censoring.left * censoring.right):
        start = censoring.above + 1 if distribution.is_discrete else censoring.above
        lower, upper = variable.truncation or (LOWEST, HIGHEST)
        start = op.maximum(op.where(both, start, -inf), lower)  # elsewhere, a harmless stand-in
        end = op.minimum(op.where(both, censoring.below, inf), upper)
        density = op.where(both, distribution.log_between(start, end), density)
    if variable.truncation and distribution.family.proper:
        mass = distribution.log_between(*variable.truncation)
        if not all(end.is_constant for end in distribution.bounds()):
            mass = op.where(mass > -inf, mass, inf)  # an unknown can move the support off the range
        density = density - mass
    if variable.truncation and variable.is_observed:
        lower, upper = variable.truncation
        low, high = value_range(variable.value, known)
        if value_range(lower, known)[1] > low or value_range(upper, known)[0] < high:
            density = op.where((lower <= variable.value) * (variable.value <= upper), density, -inf)
    if variable.gate is not None:
        density = op.where(variable.gate, density, op.log(op.equal(variable.symbol, 0)))
    return density


def _may_hold(condition: Expression) -> bool:
    return not condition.is_constant or bool(condition.detail.any())


def pointwise_density(variable: RandomVariable, known: Mapping[Expression, Range]) -> Expression:
    """Each element's share of the log density. It may lack axes along which it is constant."""
    return op.scale(variable.counted, unweighted_density(variable, known))


def total_density(variable: RandomVariable, known: Mapping[Expression, Range]) -> Expression:
    return op.total(pointwise_density(variable, known), variable.axes)
