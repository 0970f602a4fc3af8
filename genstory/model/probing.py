"""Learn what an expression is by trying it at one arbitrary point."""

from collections.abc import Iterator, Mapping

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, shape_of
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbols_in
from genstory.algebra.ranges import value_range
from genstory.model.bound import HIGHEST, Unknown
from genstory.model.limits import Limit


def at_some_point(x: Expression, unknowns: Mapping[Expression, Unknown]) -> Expression:
    return op.substitute(x, some_point(x, unknowns))


def some_point(
    x: Expression, unknowns: Mapping[Expression, Unknown], seed: int = 0
) -> dict[Expression, Expression]:
    rng = np.random.default_rng(seed)
    return {source: _some_value(unknowns[source], rng) for source in symbols_in(x)}


def _some_value(unknown: Unknown, rng: np.random.Generator) -> Expression:
    support, event = unknown.support, unknown.event_axes
    share = constant(rng.uniform(0.1, 0.4, shape_of(unknown.axes)), unknown.axes)
    low, high = value_range(support.lower)[0], value_range(support.upper)[1]
    if support.kind == "simplex":
        return share / op.total(share, event)
    if support.kind in ("covariance", "correlation"):
        return op.where(
            op.identity(*event), 1, (share + op.transpose(share, event)) / event[0].size
        )
    if unknown.is_discrete:
        return 0 * share + float(np.clip(0, np.ceil(low), high))
    if low > -np.inf:
        return low + share * min(high - low, 1)
    return share + min(high - 1, 0)


def covariance_limits(
    matrix: Expression, pair: Axes, unknowns: Mapping[Expression, Unknown]
) -> Iterator[Limit]:
    """The standard deviations and correlations in a covariance that is written out from them."""
    point = some_point(matrix, unknowns)

    def parts(change: Mapping[Expression, Expression]) -> tuple[Expression, Expression]:
        value = op.substitute(matrix, {**point, **change})
        variances = op.diagonal(value, pair)
        return variances, value / op.sqrt(variances * op.rename(variances, {pair[0]: pair[1]}))

    variances, correlations = parts({})
    for source, value in point.items():
        if unknowns[source].support.kind != "real" or len(source.axes) > 1:
            continue
        doubled = parts({source: 2 * value})
        growth = (doubled[0] / variances).array()
        moved = ~np.isclose(doubled[1].array(), correlations.array())
        if not np.allclose(growth, 1):
            if np.all(np.isclose(growth, 4) | np.isclose(growth, 1)) and not moved.any():
                yield Limit(source, ZERO, HIGHEST)
        elif not source.axes and np.isclose(abs(correlations.array()[moved]), value.array()).any():
            yield Limit(source, -ONE, ONE)
