"""Lower what rests on labels: indexes, a column's value within a group, and comparisons."""

import re
from collections.abc import Sequence
from dataclasses import replace

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Axis
from genstory.algebra.expression import ZERO, Expression, constant, symbols_in
from genstory.algebra.pushing import push_rename
from genstory.binder.lower.context import Context, StoryContext
from genstory.binder.lower.time.recursions import own_past, with_earlier_values
from genstory.binder.lower.values import Groups, Value
from genstory.binder.resolve.lines import lag_of
from genstory.binder.shapes.dimensions import position_of
from genstory.binder.shapes.unification import distinct, literal_label
from genstory.data.columns.table import Label
from genstory.errors import StoryError
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Index, Name, Node, Text

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def looked_up(table: Sequence[Label], position: Expression) -> Expression:
    if tuple(table) == tuple(range(len(table))):
        return position
    axis = Axis(LABEL, "label", len(table))
    return op.take(constant(table, (axis,)), {axis: position})


def _recoded(value: Value, old_labels: Sequence[Label], labels: Sequence[Label]) -> Value:
    """Positions among some labels as positions among others."""
    places = {label: place for place, label in enumerate(labels)}
    table = [places.get(label, 0) for label in old_labels]
    return replace(value, expression=looked_up(table, value.expression))


def within(story: StoryContext, value: Value, groups: Groups) -> Value:
    """A column's one value for each group."""
    rows = [axis for axis in value.expression.axes if axis.kind == ROW]
    if not groups or not rows:
        return value
    plain = distinct((*value.shape, *(axis for _, axis in groups)))[len(value.shape) :]
    codes = [
        (axis, position(story.context(None), Name(name), axis).expression)
        for (name, _), axis in zip(groups, plain, strict=True)
    ]
    source = story.data_inputs.within(value.expression, codes, rows[0])
    names = dict(zip(plain, (axis for _, axis in groups), strict=True))
    return replace(value, expression=op.rename(source, names), absent=ZERO)


def position(context: Context, index: Node, axis: Axis) -> Value:
    """Where on the axis an index points."""
    story, labels = context.story, context.story.shapes.labels[axis.name]
    source = index.base if isinstance(index, Index) else index
    name = source.name if isinstance(source, Name) else ""
    if isinstance(source, Name) and name in story.scope.columns:
        value = context.name(source, labels)
        value = indexed(context, index, value) if isinstance(index, Index) else value
    else:
        value = context.value(index)
    if value.shape:
        message = f"{to_text(index)} is a vector, so it cannot be an index."
        raise StoryError(message, index.span, fix=f"Pick one element, as in {to_text(index)}[j].")
    if value.labels is not None:
        return _recoded(value, value.labels, labels)
    numbers = story.shapes.whole_numbers(name)
    return _recoded(
        replace(value, expression=value.expression - float(numbers[0])), numbers, labels
    )


def indexed(context: Context, node: Index, base: Value | None = None) -> Value:
    story, name = context.story, node.base.name if isinstance(node.base, Name) else ""
    lag = lag_of(node.indexes[0])
    if lag and name in story.unfolding:
        base = own_past(story, name, lag[1])
    value = base or context.value(node.base)
    picking = story.ranks.element_indexes(node)
    for place, index in enumerate(node.indexes):
        if story.scope.index_kind(index, context.line) in ("row", "lag"):
            value = _at_row(context, value, node, index, place)
        elif index not in picking and not context.groups:
            _check_within(story, value, index)
    if not picking:
        return value
    names: dict[Axis, Axis] = {}
    places: dict[Axis, Expression] = {}
    absent = value.absent
    for axis, index in zip(value.shape, picking, strict=False):
        kind = story.scope.index_kind(index, context.line)
        line_axis = dict(context.groups).get(index.name) if isinstance(index, Name) else None
        if isinstance(index, Name) and kind in ("free", "bound"):
            line_axis = story.index_axis(context.line, index.name)
        if line_axis:
            names[axis] = line_axis
        elif kind == "literal":
            labels, owner = story.shapes.labels[axis.name], to_text(node.base)
            places[axis] = constant(position_of(literal_label(index), labels, owner, index.span))
        else:
            pointer = position(context, index, axis)
            places[axis], absent = pointer.expression, absent + pointer.absent
    picked = op.take(push_rename(value.expression, names, story.renamings), places)
    rest = value.shape[len(picking) :]
    return replace(value, expression=picked, shape=rest, absent=absent).tidied()


def _check_within(story: StoryContext, value: Value, index: Node) -> None:
    """In a line about rows u[county] is u, but it must still be one value a county."""
    assert isinstance(index, Name)
    axis, groups = story.shapes.value_axis(index.name), story.rows.columns[index.name]
    if axis is None or len(groups.factorised[0]) != axis.size:
        return
    for source in symbols_in(value.expression):
        if source in story.data_inputs.made and (
            source is value.expression or _is_plain(story, source)
        ):
            within(story, Value(source), ((index.name, axis),))


def _is_plain(story: StoryContext, source: Expression) -> bool:
    return story.data_inputs.made[source].column is not None and len(source.axes) == 1


def _at_row(context: Context, value: Value, node: Index, index: Node, place: int) -> Value:
    rows = [axis for axis in value.expression.axes if axis.kind == ROW]
    if isinstance(node.base, Name) and node.base.name in context.story.rows.axis_of:
        rows = [context.story.rows.axis_of[node.base.name]]
    lag = lag_of(index)
    if place or (lag and not rows):
        fix = "The row comes first, as in x[i, j] or y[t-1], and only on what has rows."
        raise StoryError(f"{to_text(node.base)} has no rows here.", index.span, fix=fix)
    if lag is None:
        return value
    timeline, name = context.story.timeline(rows[0]), getattr(node.base, "name", "")
    if name not in context.story.unfolding:
        earlier = {rows[0]: timeline.earlier(lag[1])}
        absent = op.take(value.absent, earlier) + (timeline.depths < lag[1])
        value = replace(value, expression=op.take(value.expression, earlier), absent=absent)
    return with_earlier_values(context, name, lag[1], timeline, value)


def _as_spelled(context: Context, value: Value) -> Value:
    data_input = context.story.data_inputs.made.get(value.expression)
    if data_input is None or data_input.column is None or data_input.labels:
        return value
    column = context.story.rows.columns[data_input.column]
    return context.name(Name(data_input.column), column.labels) if column.spellings else value


def compared_labels(context: Context, node: Binary) -> list[Value] | None:
    """The two sides as positions among the same labels, if both are text."""
    sides = (node.left, node.right)
    if not all(isinstance(side, Text | Name | Index) for side in sides):
        return None
    values = [None if isinstance(side, Text) else context.value(side) for side in sides]
    if None in values:  # a column of numbers such as 007 has text labels too
        values = [value and _as_spelled(context, value) for value in values]
    if not all(v is None or any(isinstance(x, str) for x in v.labels or ()) for v in values):
        return None
    known = next((value for value in values if value), None)
    column = context.story.rows.columns.get(known.column or "") if known else None
    has_order = bool(column and (column.is_ranked or column.is_date))
    if known is None or (node.operator not in ("==", "!=") and not has_order):
        fix = "Compare a column with == or !=, or give its labels' order in labels=."
        raise StoryError("these labels have no order to compare by.", node.span, fix=fix)
    labels = list(dict.fromkeys(label for v in values if v for label in v.labels or ()))
    if column and column.is_date and not column.order:  # any date will do, seen or not
        texts = (side.value for side in sides if isinstance(side, Text))
        labels = sorted({*map(str, labels), *filter(_DATE.match, texts)})
    owner = known.column or "it"
    return [
        _recoded(value, value.labels or (), labels)
        if value
        else Value(constant(position_of(literal_label(side), labels, owner, side.span)))
        for value, side in zip(values, sides, strict=True)
    ]
