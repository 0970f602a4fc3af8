"""Lower a call of a function: of elements, of a whole vector, or of a column over the rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axes, without
from genstory.algebra.expression import ONE, Expression
from genstory.binder.lint.mistakes import refuse_absent_column
from genstory.binder.lower.context import Context, StoryContext
from genstory.binder.lower.curves.inputs import fixed_basis
from genstory.binder.lower.time.recursions import running_sum, timeline_of
from genstory.binder.lower.values import FIRST_INDEX_COPY, Value, combined
from genstory.binder.resolve.rewrites.priors import nodes_behind
from genstory.binder.shapes.ranks import factors_of
from genstory.binder.shapes.unification import distinct
from genstory.errors import StoryError
from genstory.library.functions import EXTREMES, OF_A_COLUMN, OF_A_VECTOR, Function, find_function
from genstory.model.bound import Summand
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Call, Index, Name, Node, names_in

_LEAST_RELATIVE_SD = 1e-14  # of the mean; a smaller sd is the rounding error of a constant column


def applied(context: Context, call: Call) -> Value:
    scope, function = context.scope, context.scope.script.function(call)
    inner, name = call.arguments[0], function.name
    if name == "cumsum":
        return _cumulative(context, call)
    if function.kind == "basis":
        return fixed_basis(context, call, name)
    lone = len(call.arguments) == 1
    vector = lone and name in OF_A_VECTOR and context.story.ranks.rank(inner) > 0
    if vector and (name != "mean" or not scope.is_of_columns(call)):
        value = context.number(inner)
        return Value(OF_A_VECTOR[name](value.expression, value.shape), absent=value.absent)
    if function.kind == "rows" or (lone and name in OF_A_COLUMN):
        return _over_rows(context, call, name)
    if function.kind == "element":
        arguments = [context.number(argument) for argument in call.arguments]
        return combined(partial(_of_elements, function, call), arguments)
    return _of_vector(context, call, function)


def _cumulative(context: Context, call: Call) -> Value:
    story, (inner,) = context.story, call.arguments
    value, series = context.number(inner), story.scope.script.series
    names_the_row = any(name.name in story.scope.row_indexes for name in names_in(inner))
    timeline = timeline_of(story, value.expression)
    if timeline and (series.labels or value.shape) and not names_the_row:
        rows = to_text(series.labelled(Index(Name("x"), (Name(min(series.letters or "t")),))))
        message = "this sum may run in more than one way."
        raise StoryError(message, call.span, fix=f"For a sum over the rows write cumsum({rows}).")
    if timeline:
        return running_sum(context, inner, value, timeline)
    along = value.shape or context.index_axes(story.scope.open_indexes(inner))
    if len(along) != 1:
        refuse_absent_column(story.scope, inner, "for cumsum(…)")
        fix = "Give it a column, something per row such as e[t], or a vector."
        raise StoryError("cumsum has nothing to run over here.", inner.span, fix=fix)
    return replace(value, expression=op.cumulative(value.expression, along[0]))


def _of_elements(function: Function, call: Call, *arguments: Expression) -> Expression:
    try:
        return function.build(*arguments)
    except Exception as error:  # a user's function may raise anything
        raise StoryError(
            f"{call.name} could not be applied here: {error}.",
            call.span,
            fix="Write it with arithmetic and the elementwise functions of NumPy or PyTensor.",
        ) from error


def _of_vector(context: Context, call: Call, function: Function) -> Value:
    story, line, inner = context.story, context.line, call.arguments[0]
    value = context.number(inner)
    runs = context.index_axes(story.scope.open_indexes(inner))
    if story.scope.sums(call):
        runs = context.index_axes(story.scope.summed_indexes(call))
        if line and not (runs or value.shape):  # p[k] = e[k]/sum(e[k])
            target_axes = context.index_axes(
                index.name for index in story.scope.target_indexes(line)
            )
            runs = tuple(axis for axis in target_axes if axis in value.expression.axes)[-1:]
        if runs or value.shape:
            reduced = function.build(value.expression, (*runs, *value.shape))
            return Value(reduced, absent=value.absent)
        if line is None:  # a penalty on a parameter that turns out to be one number
            return value
    value = value if value.shape else replace(value, shape=runs[-1:]).tidied()
    if function.name == "diag" and value.is_square_matrix:
        diagonal = function.build(value.expression, value.shape)
        return Value(diagonal, value.shape[:1], absent=value.absent).tidied()
    if len(value.shape) != 1 and not (function.name == "softmax" and value.shape):
        fix = "Give it a vector, such as [a, b], or an expression with a free index, w[k]."
        raise StoryError(f"{call.name} takes a vector, and this is not one.", inner.span, fix=fix)
    shape = distinct(value.shape * 2) if function.name == "diag" else value.shape
    return Value(function.build(value.expression, value.shape), shape, absent=value.absent)


def _over_rows(context: Context, call: Call, name: str) -> Value:
    story, inner = context.story, call.arguments[0]
    by_row = story.context_by_row(context.line).number(inner)
    rows = tuple(axis for axis in by_row.expression.axes if axis.kind == ROW)
    if story.scope.unknowns_in(call) or not rows:
        if not rows and not by_row.expression.axes:
            refuse_absent_column(story.scope, inner, f"for {call.name}(…)")
        fix = "Apply it to a column, or to an expression of columns."
        if name in OF_A_VECTOR:
            fix += f" For a vector's elements leave the index out: {name}(w)."
        raise StoryError(f"{call.name} runs over the rows of data alone.", call.span, fix=fix)
    if name == "crossprod" and without(by_row.expression.axes, (*rows, *by_row.shape[:1])):
        fix = "Give it one number or one vector for each row, with no index."
        raise StoryError(f"{to_text(inner)} is not a design.", inner.span, fix=fix)
    # Each line has its own copy of an index's axis, and a statistic is shared by all.
    indexed = tuple(axis for axis in by_row.expression.axes if axis.copy >= FIRST_INDEX_COPY)
    plain = dict(
        zip(indexed, distinct((*by_row.shape, *indexed))[len(by_row.shape) :], strict=True)
    )

    def statistic(kind: str) -> Value:
        key = f"{kind}({to_text(inner)})"
        if key not in story.statistics:
            present = op.equal(story.data_inputs.missing_in(by_row.expression) + by_row.absent, 0)
            counts = present * _frequencies(story, call, rows)
            computed = OF_A_COLUMN[kind](story.data_inputs.value(by_row.expression), rows, counts)
            story.statistics[key] = op.rename(computed, plain)
            value, counts = op.rename(by_row.expression, plain), op.rename(counts, plain)
            story.summands[key] = Summand(kind, value, counts, _has_a_statistic(story, inner))
        on_line_axes = op.rename(story.statistics[key], {new: old for old, new in plain.items()})
        return Value(on_line_axes, distinct(by_row.shape * (2 if kind == "crossprod" else 1)))

    if name in OF_A_COLUMN:
        return statistic(name)
    centred = combined(Expression.__sub__, [context.number(inner), statistic("mean")])
    if name == "center":
        return centred
    spread, size = statistic("sd"), abs(statistic("mean").expression)
    if not np.all((spread.expression > _LEAST_RELATIVE_SD * size).detail):
        message = f"{to_text(inner)} does not vary, so it cannot be standardized."
        raise StoryError(message, call.span, fix="Leave it out of the story, or use it as it is.")
    return combined(Expression.__truediv__, [centred, spread])


def _has_a_statistic(story: StoryContext, node: Node) -> bool:
    calls = (x for x in nodes_behind([node], story.scope.definitions) if isinstance(x, Call))
    functions = ((find_function(call.name), len(call.arguments)) for call in calls)
    return any(
        f and (f.kind == "rows" or (f.name in EXTREMES and count == 1)) for f, count in functions
    )


def _frequencies(story: StoryContext, call: Call, rows: Axes) -> Expression:
    """How many rows each stands for: the factors of weighted(…) that all observed lines share.

    A weight that only some lines have, as in a hurdle, picks those lines' rows and repeats none.
    """
    scope, counts = story.scope, ONE
    lines = [
        line
        for name, line in scope.variables.items()
        if scope.is_observed(name) and story.rows.axis_of.get(name) in rows
    ]
    weights = [line.modifiers.get("weighted", {}).get("weights") for line in lines]
    if not weights or None in weights or scope.script.edition == 1:
        return counts
    given = [weight for weight in weights if weight]
    if call in nodes_behind(given, scope.definitions) or scope.unknowns_in(*given):
        return counts  # the weights rest on this very statistic, or are about to be refused
    shared = [x for x in factors_of(given[0]) if all(x in factors_of(other) for other in given)]
    for factor in given[:1] if len(set(given)) == 1 else shared:
        value = story.context_by_row(lines[0]).number(factor)
        if set(value.expression.axes) <= set(rows):
            counts = counts * story.data_inputs.value(value.expression) * op.equal(value.absent, 0)
    return abs(counts)  # a negative weight is refused later, by its row
