"""The inputs at which a story uses a curve or a basis, and the numbers that shape one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Array, Axis, ordered
from genstory.algebra.expression import Expression, constant
from genstory.binder.lint.mistakes import refuse_absent_column
from genstory.binder.lower.context import Context, StoryContext
from genstory.binder.lower.values import Value, absent_from
from genstory.binder.shapes.unification import distinct
from genstory.data.columns.table import Label, as_label
from genstory.errors import StoryError, counted
from genstory.library.curves.bases import FIXED_BASES, TooFewValues
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Applied, Call, Node


def read_inputs(context: Context, nodes: Sequence[Node], owner: str) -> list[Value]:
    values = []
    for node in nodes:
        if unknowns := context.scope.unknowns_in(node):
            refuse_absent_column(context.scope, node, f"for {owner}(…)")
            message = f"an input of {owner} must be data, and {unknowns[0]} is unknown."
            raise StoryError(message, node.span, fix="Use a column, or an expression of columns.")
        values.append(context.number(node))
        if values[-1].shape:
            fix = f"Give each element as an input of its own, as in {owner}(x1, x2)."
            raise StoryError(f"{to_text(node)} is a vector.", node.span, fix=fix)
    return values


def numbers_of(story: StoryContext, inputs: Sequence[Value], node: Node) -> tuple[Array, Array]:
    """The inputs over (element, input), and which elements have them all."""
    axes, data = ordered(*(x.expression.axes for x in inputs)), story.data_inputs
    if not all(data.value(x.expression).is_constant for x in inputs):
        message = f"an input of {to_text(node)} is not data: it unfolds with the story."
        raise StoryError(message, node.span, fix="Use a column, or an expression of columns.")
    lacking = op.add_all(data.missing_in(x.expression) for x in inputs) + absent_from(inputs)
    table = np.column_stack([data.value(x.expression).array(axes).ravel() for x in inputs])
    present = data.value(lacking).array(axes).ravel() == 0
    if not np.isfinite(table[present]).all():
        fix = "Check for a log or a root of a negative number, or a division by zero."
        raise StoryError(f"an input of {to_text(node)} is not finite.", node.span, fix=fix)
    return table + 0.0, present


def uses_of(story: StoryContext, name: str) -> Iterator[tuple[Context, Applied]]:
    for line in story.scope.lines:
        for node in tree.walk(*line.nodes()):
            if isinstance(node, Applied) and node.function.name == name:
                yield story.context(line), node


def all_inputs(story: StoryContext, name: str) -> Array:
    """Wherever the curve is used, over (element, input)."""
    tables: list[Array] = []
    for context, node in uses_of(story, name):
        table, present = numbers_of(story, read_inputs(context, node.arguments, name), node)
        if tables and table.shape[1] != tables[0].shape[1]:
            inputs = counted(tables[0].shape[1], "input")
            fix = "Give it the same number everywhere, or draw a second curve."
            raise StoryError(f"{name} has {inputs} elsewhere.", node.span, fix=fix)
        tables.append(table[present])
    if not sum(map(len, tables)):
        fix = f"Use it at a column, as in y ~ Normal({name}(x), sigma)."
        raise StoryError(f"the curve {name} has no inputs.", story.scope.span_of(name), fix=fix)
    return np.concatenate(tables)


def as_fitted(story: StoryContext, key: str, table: Array) -> Array:
    """The inputs of the first binding, so that new rows keep its knots and its box."""
    axes = (Axis(ROW, " element", len(table)), Axis(LABEL, " input", table.shape[1]))
    kept = story.statistics.setdefault(key, constant(table, axes))
    return kept.array(kept.axes[::-1])


def point_labels(points: Array) -> tuple[Label, ...]:
    if points.shape[1] == 1:
        return tuple(map(as_label, points[:, 0]))
    return tuple(f"({', '.join(str(as_label(x)) for x in point)})" for point in points)


def one_number(context: Context, node: Node, what: str) -> Expression:
    """The same in every row. It may hold unknowns."""
    return numbers(context, node, what, 1)[0]


def numbers(context: Context, node: Node, what: str, count: int) -> tuple[Expression, ...]:
    """One for each of that many inputs, from a number or a vector."""
    value = context.number(node)
    if any(axis.kind == ROW for axis in value.expression.axes):
        fix = "Put what varies by row in the line that uses the curve: a + b*x + f(x)."
        raise StoryError(f"{what} cannot vary by row.", node.span, fix=fix)
    x = context.story.data_inputs.value(value.expression)
    if not x.axes:
        return (x,) * count
    if len(x.axes) > 1 or x.axes[0].size != count:
        fix = "Write one number" + (f", or a vector of {count}." if count > 1 else ".")
        raise StoryError(f"{to_text(node)} has the wrong size for {what}.", node.span, fix=fix)
    return tuple(op.take(x, {x.axes[0]: k}) for k in range(count))


def setting(context: Context, node: Node, what: str, least: float, most: float) -> float:
    """A fixed number in a range; a whole one, if `least` is."""
    x, is_whole = one_number(context, node, what), isinstance(least, int)
    if not (x.is_constant and least <= x.detail <= most) or (is_whole and x.detail % 1):
        kind = "whole number" if is_whole else "number"
        fix = f"Give a fixed {kind} from {least:g} to {most:,g}."
        raise StoryError(f"{what} cannot be {to_text(node)}.", node.span, fix=fix)
    return float(x.detail)


@contextmanager
def enough_values(what: str, node: Node, fix: str) -> Iterator[None]:
    try:
        yield
    except TooFewValues as why:
        raise StoryError(f"{what} does not suit its input: {why}.", node.span, fix=fix) from None


def fixed_basis(context: Context, call: Call, name: str) -> Value:
    """`bs(x, 6)`, `ns(x, 4)` or `poly(x, 3)`."""
    shape = distinct((context.story.shapes.node_axis(call),))
    inputs = read_inputs(context, call.arguments[:1], name)
    table, present = numbers_of(context.story, inputs, call)
    x = as_fitted(context.story, f"the knots of {to_text(call)}", table[present])[:, 0]
    with enough_values(to_text(call), call, "Ask for fewer functions."):
        basis = FIXED_BASES[name][0](x, shape[0].size)
    return Value(basis.at(inputs[0].expression, shape[0]), shape, absent=inputs[0].absent)
