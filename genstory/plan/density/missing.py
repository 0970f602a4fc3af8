"""Missing values that matter to other values become latents."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import without
from genstory.algebra.expression import ZERO, Expression, constant, symbol, symbols_in
from genstory.algebra.pushing import push_takes_to
from genstory.model.bound import HIGHEST, LOWEST, BoundModel, RandomVariable, Support, Unknown
from genstory.model.limits import tighter
from genstory.plan.density.factors import references


def with_missing_latents(model: BoundModel) -> BoundModel:
    """The model with a hidden latent for each column whose missing values cannot be dropped.

    Those are the ones that a line depends on, and those in part of a vector. Takes a model
    that is not filled, since filling puts stand-ins in their place.
    """
    used = set(symbols_in(*(x for variable in model.variables for x in variable.inputs())))
    incomplete = [d for d in model.observed if np.any(d.missing.detail)]
    chosen = [d.symbol for d in incomplete if d.symbol in used or _is_partly_missing(d)]
    if not chosen:
        return model
    model = _without_leading_missing(model, chosen)
    for source in chosen:
        model = _with_latent(model, source)
    return model


def missing_name(variable: RandomVariable) -> str:
    return f"{variable.name} (missing)"


def _is_partly_missing(variable: RandomVariable) -> bool:
    whole = op.largest(variable.missing, variable.distribution.event_axes)
    is_real = (
        not variable.distribution.is_discrete
        and variable.distribution.family.support.kind == "real"
    )
    return is_real and bool(np.any((whole - variable.missing).detail))


def _without_leading_missing(model: BoundModel, sources: Sequence[Expression]) -> BoundModel:
    """A value missing in a row of no weight has no distribution, so rows that use it drop out."""
    others = {x: values for x, values in model.rows.items() if x not in sources}
    while True:
        unmodelled = {
            variable.symbol: variable.missing
            * op.equal(op.substitute(variable.weight, model.rows), 0)
            for variable in model.observed
            if variable.symbol in sources
        }
        variables = []
        for variable in model.variables:
            inputs = [
                push_takes_to(x, sources) for x in op.substitute_all(variable.inputs(), others)
            ]
            hits = (op.substitute(r, unmodelled) for x in inputs for r in references(x, sources))
            lacks = op.add_all(op.largest(hit, without(hit.axes, variable.axes)) for hit in hits)
            changes = np.any((lacks * op.substitute(variable.weight, model.rows)).detail)
            variables.append(
                replace(variable, weight=variable.weight * (lacks <= 0)) if changes else variable
            )
        if tuple(variables) == model.variables:
            return model
        model = replace(model, variables=tuple(variables))


def _support(variable: RandomVariable) -> Support:
    lower, upper = variable.distribution.bounds()
    if variable.truncation:
        lower, upper = (
            tighter(lower, variable.truncation[0], 0),
            tighter(upper, variable.truncation[1], 1),
        )
    if variable.inverse is not None:
        one, other = (
            op.substitute(variable.inverse, {variable.symbol: end}) for end in (lower, upper)
        )
        lower, upper = op.minimum(one, other), op.maximum(one, other)
        if lower.is_constant and np.isnan(lower.detail).any():  # the root of a negative end
            lower, upper = ZERO, HIGHEST
    return Support("integer" if variable.distribution.is_discrete else "real", lower, upper)


def _with_latent(model: BoundModel, source: Expression) -> BoundModel:
    variable = next(variable for variable in model.observed if variable.symbol is source)
    missing = variable.missing * (op.substitute(variable.weight, model.rows) > 0)
    if not np.any(missing.detail):
        return model
    name = missing_name(variable)
    latent = symbol(name, source.axes)
    pins = op.where(missing, constant(np.nan), model.rows[source]).array(source.axes)
    data_input = next(data_input for data_input in model.data_inputs if data_input.symbol is source)
    unknown = Unknown(
        name, latent, data_input.axes, _support(variable), True, pins, data_input.labels, True
    )
    censoring = variable.censoring
    lower, upper = (censoring and censoring.limits) or (LOWEST, HIGHEST)
    recorded = tighter(tighter(latent, lower, 0), upper, 1)
    changed = model.substituted({source: recorded})
    completed = replace(variable, missing=ZERO, censoring=None).substituted({source: latent})
    if censoring:
        left, right = (1 - missing) * censoring.left, (1 - missing) * censoring.right
        completed = replace(completed, censoring=replace(censoring, left=left, right=right))
    variables = tuple(completed if other.symbol is source else other for other in changed.variables)
    return replace(model, unknowns=(*changed.unknowns, unknown), variables=variables)
