"""The log density of a draw, with its modifiers."""

from collections.abc import Mapping
from math import inf

from genstory.algebra import operations as op
from genstory.algebra.expression import Expression
from genstory.algebra.ranges import Range, value_range
from genstory.model.bound import Draw


def unweighted_density(draw: Draw, known: Mapping[Expression, Range]) -> Expression:
    """The log density of each element, with every constant."""
    law, censoring = draw.law, draw.censoring
    density = law.log_density(draw.value, known) + draw.log_jacobian
    if censoring and draw.truncation:
        lower, upper = draw.truncation
        start = censoring.above + 1 if law.is_discrete else censoring.above
        density = op.where(censoring.left, law.log_between(lower, censoring.below), density)
        density = op.where(censoring.right, law.log_between(start, upper), density)
    elif censoring:
        density = op.where(censoring.left, law.log_below(censoring.below), density)
        density = op.where(censoring.right, law.log_above(censoring.above), density)
    if draw.truncation and law.family.proper:
        density = density - law.log_between(*draw.truncation)
    if draw.truncation and draw.is_observed:
        lower, upper = draw.truncation
        low, high = value_range(draw.value, known)
        if value_range(lower, known)[1] > low or value_range(upper, known)[0] < high:
            density = op.where((lower <= draw.value) * (draw.value <= upper), density, -inf)
    return density


def pointwise_density(draw: Draw, known: Mapping[Expression, Range]) -> Expression:
    """Each element's share of the log density. It may lack axes along which it is constant."""
    return op.scale(draw.counted, unweighted_density(draw, known))


def total_density(draw: Draw, known: Mapping[Expression, Range]) -> Expression:
    return op.total(pointwise_density(draw, known), draw.axes)
