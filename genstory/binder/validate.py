"""Hold the data and the story's fixed numbers against what each family allows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, ordered
from genstory.algebra.expression import (
    ZERO,
    Expression,
    apply,
    constant,
    dependents,
    postorder,
    symbols_in,
)
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range
from genstory.data.columns.table import Column
from genstory.errors import DataError, GenstoryError, StoryError
from genstory.library.families.continuous import UNIFORM
from genstory.library.families.family import COUNT, NON_NEGATIVE, Distribution, Domain, Family
from genstory.model.bound import HIGHEST, LOWEST, BoundModel, RandomVariable
from genstory.model.probing import at_some_point
from genstory.model.supports import all_distributions

_IN_CACHE = 50_000  # numbers
_TOLERANCE = 1e-6  # in a sum of shares or in symmetry; typed numbers have few digits
_KINDS = {
    "simplex": "shares that sum to 1",
    "ordered": "rising numbers",
    "covariance": "a symmetric, positive definite matrix",
    "correlation": "a correlation matrix",
}


@dataclass(frozen=True, eq=False)
class _Rule:
    """The values of `subject` must lie in the domain between the bounds."""

    subject: Expression
    what: str
    domain: Domain
    lower: Expression
    upper: Expression
    event: Axes = ()
    fix: str = ""
    family: Family | None = None  # whose argument or outcome the subject is


def validate(model: BoundModel, columns: Mapping[str, Column]) -> None:
    for variable in model.variables:
        # Part of a real vector still counts, since the rest is integrated out.
        is_real = variable.distribution.family.support.kind == "real"
        counted = variable.weight * (1 - variable.missing) if is_real else variable.counted
        if variable.is_observed and not np.any(op.substitute(counted, model.rows).detail):
            fix = "Check the weights, the lags and the missing values, or pass more rows."
            raise StoryError(f"no row of {variable.name} is left to count.", variable.span, fix=fix)
        for rule in _rules(model, variable):
            _check(model, columns, variable, rule)


def check_shares(model: BoundModel) -> None:
    """Probabilities that are made of unknowns must sum to 1 whatever those are."""
    unknowns = {unknown.symbol: unknown for unknown in model.unknowns}
    for variable in model.variables:
        for distribution in all_distributions(variable.distribution):
            family = distribution.family
            for argument in (a for a in family.arguments if a.domain.kind == "simplex"):
                shares = op.substitute(distribution.arguments[argument.name], model.rows)
                total = op.total(at_some_point(shares, unknowns), distribution.axes_of(argument))
                if np.any((abs(total - 1) > _TOLERANCE).detail):
                    raise StoryError(
                        f"{argument.name} of {family.name} must sum to 1, and here need not.",
                        variable.span,
                        fix="Write [p, 1 - p], softmax(…), or one name for the whole vector.",
                    )


def check_edges(model: BoundModel, columns: Mapping[str, Column]) -> None:
    """At the very edge of its support a density may be 0 or infinite, as a Beta's is at 1."""
    unknowns = {unknown.symbol: unknown for unknown in model.unknowns}
    for variable in model.observed:
        if variable.distribution.is_discrete or variable.distribution.family.has_axis:
            continue
        for edge in variable.distribution.bounds():
            if not edge.is_constant or edge.axes or abs(edge.detail) == inf:
                continue
            cut, distribution = variable.censoring, variable.distribution
            on_edge = op.equal(variable.value, edge) * (
                (1 - cut.left) * (1 - cut.right) if cut else 1
            )
            if not np.any(op.substitute(on_edge * variable.counted, model.rows).detail):
                continue
            density = distribution.family.log_density(edge, **distribution.arguments)
            density = at_some_point(op.substitute(density, model.rows), unknowns)
            fix = (
                f"Its density there is 0 or infinite. If the value was rounded, move it inside; "
                f"if {edge.detail:g} is an outcome of its own, mix in Point({edge.detail:g})."
            )
            rule = _Rule(
                variable.value,
                f"an outcome of {distribution.family.name}",
                Domain(open=True),
                *distribution.bounds(),
                fix=fix,
            )
            weight = variable.weight * on_edge * op.equal(abs(density), inf)
            _check(model, columns, replace(variable, weight=weight), rule)


def _rules(model: BoundModel, variable: RandomVariable) -> Iterator[_Rule]:
    distribution = variable.distribution
    if variable.is_observed:
        yield _Rule(variable.weight, "a weight", NON_NEGATIVE, ZERO, HIGHEST)
    for part in all_distributions(distribution):
        for argument in part.family.arguments:
            domain, event = argument.domain, part.axes_of(argument)
            what = f"{argument.name} of {part.family.name}"
            yield _Rule(
                part.arguments[argument.name],
                what,
                domain,
                part.bound(domain.lower),
                part.bound(domain.upper),
                event,
                family=part.family,
            )
    for argument, given in variable.converted:
        ends = distribution.bound(argument.domain.lower), distribution.bound(argument.domain.upper)
        yield _Rule(given, f"{argument.name}=", argument.domain, *ends)
    roots = [variable.value, *distribution.expressions()]
    moving = dependents(roots, [x for x in symbols_in(*roots) if x not in model.rows])
    for x in postorder(roots, stop=lambda node: node not in moving):
        if x in moving and x.operation == Op.DIVIDE and x.arguments[1] not in moving:
            x = 1 / x.arguments[1]
        if x not in moving and x.operation != Op.SYMBOL:
            fix = "Check for a log or a root of a negative number, or a division by zero."
            yield _Rule(x, f"in the line for {variable.name}", Domain(), LOWEST, HIGHEST, fix=fix)
    if variable.is_observed:
        yield from _outcome_rules(variable, distribution)


def _outcome_rules(variable: RandomVariable, distribution: Distribution) -> Iterator[_Rule]:
    domain = (
        (COUNT if distribution.is_discrete else Domain())
        if distribution.components
        else distribution.family.support
    )
    fix = "Mend the entry, or choose a family that allows it."
    yield _Rule(
        variable.value,
        f"an outcome of {distribution.family.name}",
        domain,
        *distribution.bounds(),
        distribution.event_axes,
        fix,
        distribution.family,
    )
    if variable.truncation:
        yield _Rule(
            variable.value,
            "a truncated outcome",
            Domain(),
            *variable.truncation,
            fix="Mend the entry, or widen the bounds.",
        )
    if variable.censoring:
        if variable.censoring.limits:
            yield _Rule(
                variable.value,
                "a censored outcome",
                Domain(),
                *variable.censoring.limits,
                fix="Record it as the bound.",
            )
        is_empty = variable.censoring.below <= variable.censoring.above
        both = variable.censoring.left * variable.censoring.right * is_empty
        fix = "Censor each row on one side at most."
        yield _Rule(both, "a row's second censoring flag", Domain(), ZERO, ZERO, fix=fix)
        for flag in (variable.censoring.left, variable.censoring.right):
            fix = "Write a comparison, such as right_if=status == 1."
            yield _Rule(
                flag,
                "a censoring flag",
                Domain("integer"),
                distribution.bound(0.0),
                distribution.bound(1.0),
                fix=fix,
            )
    if distribution.family.is_multinomial:
        n = distribution.arguments["n"]
        yield _Rule(
            op.total(variable.value, distribution.event_axes),
            "the total of the counts",
            COUNT,
            n,
            n,
            fix=f"Write Multinomial(sum({variable.name}), p).",
        )


def _check(
    model: BoundModel, columns: Mapping[str, Column], variable: RandomVariable, rule: _Rule
) -> None:
    parts = [rule.subject, rule.lower, rule.upper, variable.counted]
    x, lower, upper, counted = op.substitute_all(parts, model.rows)
    if not x.is_constant:
        return
    lower = lower if lower.is_constant else constant(value_range(lower, model.ranges)[0])
    upper = upper if upper.is_constant else constant(value_range(upper, model.ranges)[1])
    if _plainly_valid(x.detail, lower, upper, rule.domain):
        return
    inside = (lower < x) * (x < upper) if rule.domain.open else (lower <= x) * (x <= upper)
    valid = inside * (abs(x) < inf) * _of_its_kind(x, rule)
    faulty = op.equal(valid, 0) * apply(Op.NOT_EQUAL, counted, 0)
    if not np.any(faulty.detail):
        return
    axes = ordered(faulty.axes, x.axes)
    by_rows = tuple(sorted(axes, key=lambda axis: axis.kind != ROW))
    at = tuple(np.argwhere(np.atleast_1d(faulty.array(by_rows)))[0])[: len(by_rows)]
    value, low, high = (float(part.array(by_rows)[at]) for part in (x, lower, upper))
    raise _error(
        model,
        columns,
        variable,
        rule,
        dict(zip(by_rows, at, strict=True)),
        value,
        _allowed(rule.domain, low, high),
    )


def _plainly_valid(values: Array, lower: Expression, upper: Expression, domain: Domain) -> bool:
    """The usual case, decided from the extremes without a copy of the data."""
    if domain.kind not in ("real", "integer"):
        return False
    low, high = np.min(values), np.max(values)
    margins = (float(low) - float(np.max(lower.detail)), float(np.min(upper.detail)) - float(high))
    if not (
        np.isfinite([low, high]).all() and (min(margins) > 0 if domain.open else min(margins) >= 0)
    ):
        return False
    if domain.kind == "real":
        return True
    parts = np.array_split(np.ravel(values, "K"), 1 + np.size(values) // _IN_CACHE)
    return all(np.array_equal(np.floor(part), part) for part in parts)


def _of_its_kind(x: Expression, rule: _Rule) -> Expression | float:
    kind, event = rule.domain.kind, rule.event
    if kind == "integer":
        return op.equal(apply(Op.FLOOR, x), x)
    if kind == "simplex":
        return abs(op.total(x, event) - 1) < _TOLERANCE
    if kind == "ordered":
        place = op.positions(event[0])
        return (op.take(x, {event[0]: op.maximum(place - 1, 0)}) < x) + op.equal(place, 0)
    if kind in ("covariance", "correlation"):
        symmetric = abs(x - op.transpose(x, event)) <= _TOLERANCE * op.largest(abs(x), event)
        return symmetric * (abs(op.cholesky(x, event)) < inf)
    return 1.0


def _allowed(domain: Domain, low: float, high: float) -> str:
    if domain.kind in _KINDS:
        return _KINDS[domain.kind]
    if low == high:
        return f"{low:g}"
    noun = "whole numbers" if domain.kind == "integer" else "finite numbers"
    words = ("above", "below") if domain.open else ("at least", "at most")
    ends = [
        f"{word} {end:g}" for word, end in zip(words, (low, high), strict=True) if abs(end) < inf
    ]
    return ", ".join((noun, *ends))


def _error(
    model: BoundModel,
    columns: Mapping[str, Column],
    variable: RandomVariable,
    rule: _Rule,
    at: Mapping[object, int],
    value: float,
    allowed: str,
) -> GenstoryError:
    data_inputs = {data_input.symbol: data_input for data_input in model.data_inputs}
    sources = [data_inputs[x] for x in symbols_in(rule.subject) if x in data_inputs]
    while sources and sources[0].formula is not None:
        sources = [data_inputs[x] for x in symbols_in(sources[0].formula)]
    shown = "an undefined value" if np.isnan(value) else f"{value:g}"
    what = rule.what if rule.what.startswith("in ") else f"as {rule.what}"
    if not sources:
        if rule.family is UNIFORM and abs(value) == inf:
            allowed += "; for no bound write Flat() or HalfFlat()"
        return StoryError(
            f"{shown} is not allowed {what}.", variable.span, fix=f"It takes {allowed}."
        )
    data_input = sources[0]
    column, place = columns[str(data_input.column)], [at.get(axis, 0) for axis in data_input.axes]
    direct = rule.subject is data_input.symbol
    message = (
        f"{{}} is not allowed {what}."
        if direct
        else f"{{}} gives {shown}, which is not allowed {what}."
    )
    error: DataError = column.fault(place, message, allowed, rule.fix or "Mend the entry.")
    return error
