"""A family cut to a range, as a component of a mixture may be."""

from functools import cache
from math import inf

from genstory.algebra import operations as op
from genstory.algebra.expression import Expression, constant
from genstory.algebra.operation import Op
from genstory.library.families.family import Distribution, Domain, Family


@cache
def truncated(family: Family, lower: float, upper: float) -> Family:
    """The family with the same arguments, given that its value lies from lower to upper."""
    low, high = constant(lower), constant(upper)

    def whole(arguments: dict[str, Expression]) -> Distribution:
        return Distribution(family, arguments)

    def log_share(start: Expression, end: Expression, **arguments: Expression) -> Expression:
        return whole(arguments).log_between(start, end) - whole(arguments).log_between(low, high)

    def log_density(x: Expression, **arguments: Expression) -> Expression:
        inside = (low <= x) * (x <= high)  # outside, a stand-in keeps the gradient free of NaN
        x = op.where(inside, x, low if lower > -inf else high)
        return whole(arguments).log_density(x, {}) - whole(arguments).log_between(low, high)

    first, last = (Op.CEIL(low), Op.FLOOR(high)) if family.is_discrete else (low, high)
    support = Domain(
        family.support.kind,
        lambda **arguments: op.maximum(whole(arguments).bounds()[0], first),
        lambda **arguments: op.minimum(whole(arguments).bounds()[1], last),
    )
    is_exact = family.pymc and (
        family.pymc.tails == "both" or (family.pymc.tails and (lower, upper) == (1, inf))
    )
    return Family(
        family.name,
        family.arguments,
        support,
        log_density,
        log_cdf=lambda x, **arguments: log_share(low, x, **arguments),
        log_sf=lambda x, **arguments: log_share(x + float(family.is_discrete), high, **arguments),
        guess=family.guess,
        tails_sum_to=family.tails_sum_to,
        one_peak=False,
        pymc=family.pymc if is_exact else None,
        truncation=(family, lower, upper),
    )
