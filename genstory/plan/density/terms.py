"""The factors of some lines, each in its cheapest form."""

from collections.abc import Collection, Iterable

from genstory.algebra.expression import ONE, Expression, symbols_in
from genstory.model.bound import BoundModel, RandomVariable
from genstory.plan.density.factors import Factor, factor_of
from genstory.plan.density.sufficient_statistics import summed_density


def factors_of(
    variables: Iterable[RandomVariable],
    model: BoundModel,
    removed: Collection[Expression],
    fast: bool,
) -> tuple[list[Factor], tuple[str, ...]]:
    """A line that holds a symbol to be `removed` keeps its elements apart. Also the fast paths."""
    factors, methods = [], list[str]()
    for variable in variables:
        is_free = not any(x in removed for x in symbols_in(variable.value, *variable.inputs()))
        if variable.is_observed and variable.value.is_constant and is_free:
            total, taken = summed_density(variable, model, fast)
            factors.append(Factor(total, (), ONE))
            methods += taken
        else:
            factors.append(factor_of(variable, model))
    return factors, tuple(methods)
