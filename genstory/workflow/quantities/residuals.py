"""Fitted values, and residuals of four kinds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO, Expression, constant
from genstory.errors import GenstoryError
from genstory.library.families.family import Argument, Distribution
from genstory.model.density import unweighted_density
from genstory.workflow.forward.ancestral import at_values
from genstory.workflow.forward.means import variance
from genstory.workflow.forward.values import Values
from genstory.workflow.options import count_of, one_of
from genstory.workflow.quantities.answer import Answer
from genstory.workflow.quantities.expressions import crossed
from genstory.workflow.quantities.outcome import Outcome, outcome_of
from genstory.workflow.quantities.rows import Rows, refuse_reduced

_REACH = 40.0  # on a log or logit scale, how far the saturated model's argument is sought
_THIRDS = 90  # of a ternary search; they narrow it to rounding
_QUANTILE = 'Use kind="quantile".'


def _average(answer: Answer, outcome: Outcome, f: Callable[[Values], Expression]) -> Array:
    """Over the rows and the elements of a mean."""
    rows, axes = Rows(answer.story), (outcome.axis, *outcome.inner)
    flat = answer.average(lambda values, batch: f(rows.carried(values, batch, outcome.needs)), axes)
    return flat.reshape(outcome.axis.size, -1)


def _shown(answer: Answer, outcome: Outcome, array: Array, name: str) -> Any:
    """A Series, or a frame with a column for each element; NaN where a row lacks an input."""
    rows = Rows(answer.story)
    array = np.where(rows.is_known(outcome.variable.inputs(), outcome.axis)[:, None], array, np.nan)
    if outcome.inner:
        return pd.DataFrame(array, rows.index(outcome.axis), crossed(outcome.inner_labels))
    return pd.Series(array[:, 0], rows.index(outcome.axis), name=name)


def fitted(answer: Answer, name: str | None) -> Any:
    refuse_reduced(answer.story, "a fitted value")
    outcome = outcome_of(answer.story.model, name)
    return _shown(answer, outcome, _average(answer, outcome, outcome.mean), outcome.variable.name)


def residuals(answer: Answer, kind: str, name: str | None, seed: int) -> Any:
    refuse_reduced(answer.story, "a residual")
    outcome, kind = outcome_of(answer.story.model, name), one_of("kind", kind, _KINDS)
    variable = outcome.variable.substituted(outcome.model.rows)
    if outcome.has_classes and kind != "quantile":
        message = f"{variable.name} is a label, which has no mean to subtract."
        raise GenstoryError(
            message, fix=_QUANTILE if variable.distribution.has_tails else "Use fitted."
        )
    if kind == "quantile":
        outcome = replace(outcome, by_class=False)
        array = _quantile(answer, outcome, np.random.default_rng(count_of("seed", seed, 0)))
    else:
        array = _KINDS[kind](answer, outcome)
    lacks, censoring = variable.missing + op.equal(variable.weight, 0), variable.censoring
    if censoring and not censoring.limits and kind != "quantile":  # only a bound was seen
        lacks = lacks + censoring.left + censoring.right
    return _shown(answer, outcome, np.where(_laid_out(outcome, lacks) > 0, np.nan, array), kind)


def _laid_out(outcome: Outcome, x: Expression) -> Array:
    axes = (outcome.axis, *outcome.inner)
    return op.substitute(x, outcome.model.rows).array(axes).reshape(outcome.axis.size, -1)


def _response(answer: Answer, outcome: Outcome) -> Array:
    return np.asarray(
        _laid_out(outcome, outcome.variable.symbol) - _average(answer, outcome, outcome.mean)
    )


def _pearson(answer: Answer, outcome: Outcome) -> Array:
    if outcome.variable.distribution.event_axes:
        message = f"{outcome.variable.name} is drawn as a vector, which has no one sd."
        raise GenstoryError(message, fix='Use kind="response".')
    spread = _average(answer, outcome, lambda values: variance(at_values(outcome.variable, values)))
    with np.errstate(all="ignore"):
        return np.asarray(_response(answer, outcome) / np.sqrt(spread))


def _deviance(answer: Answer, outcome: Outcome) -> Array:
    """The saturated model gives each row its own best value of the argument that sets the mean."""
    variable, axes = outcome.variable, (outcome.axis, *outcome.inner)
    argument = _of_the_mean(outcome)

    def averaged(x: Expression) -> Expression:
        array = _average(answer, outcome, lambda values: op.substitute(x, values))
        return constant(array.reshape([axis.size for axis in axes]), axes)

    line = variable.substituted(
        {x: averaged(x) for x in variable.inputs()} | dict(outcome.model.rows)
    )
    here = line.distribution.arguments[argument.name]

    def density(x: Expression) -> Expression:
        arguments = {**line.distribution.arguments, argument.name: x}
        changed = replace(line, distribution=replace(line.distribution, arguments=arguments))
        return unweighted_density(changed, {})

    with np.errstate(all="ignore"):
        gain = _greatest(density, _path(line.distribution, argument, line.value)) - density(here)
    return np.asarray(
        np.sign(_response(answer, outcome)) * np.sqrt(2 * np.maximum(_laid_out(outcome, gain), 0))
    )


def _of_the_mean(outcome: Outcome) -> Argument:
    distribution = outcome.variable.distribution
    free = [
        a for a in distribution.family.arguments if a.role != "trials" and a.domain.kind == "real"
    ]
    if distribution.components or distribution.family.has_axis or not free:
        message = f"{distribution.family.name} has no saturated model, so no deviance residual."
        raise GenstoryError(message, fix=_QUANTILE)
    return min(
        free,
        key=lambda a: (
            a.role != "location" and a.name != "mu",
            outcome.axis not in distribution.arguments[a.name].axes,
            a.role != "scale",
        ),
    )


def _path(
    distribution: Distribution, argument: Argument, value: Expression
) -> Callable[[Expression], Expression]:
    """From -1 to 1, across all the values that the argument may need."""
    here = distribution.arguments[argument.name]
    lower, upper = map(distribution.bound, (argument.domain.lower, argument.domain.upper))
    if lower.equals(-np.inf):
        return lambda t: here + t * (_REACH + 2 * abs(value - here))
    if upper.equals(np.inf):
        return lambda t: lower + (here - lower) * op.exp(_REACH * t)
    return lambda t: lower + (upper - lower) * op.sigmoid(_REACH * t)


def _greatest(
    f: Callable[[Expression], Expression], path: Callable[[Expression], Expression]
) -> Expression:
    low, high = constant(-1.0), constant(1.0)
    for _ in range(_THIRDS):
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        rises = f(path(left)) < f(path(right))
        low, high = op.where(rises, left, low), op.where(rises, high, right)
    return f(path(low))


def _quantile(answer: Answer, outcome: Outcome, rng: np.random.Generator) -> Array:
    """Dunn and Smyth (1996): uniform within a count's jump, or a censored value's tail."""
    variable = outcome.variable.substituted(outcome.model.rows)
    cut = variable.censoring
    left, right = (cut.left, cut.right) if cut else (ZERO, ZERO)
    before = variable.distribution.just_below(variable.value)
    start = op.where(right, cut.above if cut else before, op.where(left, -np.inf, before))
    end = op.where(left, cut.below if cut else before, op.where(right, np.inf, variable.value))
    axes = (outcome.axis, *outcome.inner)
    share = constant(rng.uniform(size=[axis.size for axis in axes]), axes)

    def tail(values: Values, side: int) -> Expression:
        first, last = (outcome.tails(values, op.substitute(x, values))[side] for x in (start, end))
        return first + share * (last - first)

    below, above = (_average(answer, outcome, lambda values, k=k: tail(values, k)) for k in (0, 1))  # type: ignore[misc]
    signs = 1 - 2 * _average(answer, outcome, outcome.is_falling)
    return np.asarray(signs * np.where(below < above, special.ndtri(below), -special.ndtri(above)))


_KINDS: dict[str, Any] = {
    "response": _response,
    "pearson": _pearson,
    "deviance": _deviance,
    "quantile": _quantile,
}
