"""A story's expressions to algebra, once roles and shapes are known."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Axes, Axis
from genstory.algebra.expression import ZERO, Expression, apply, constant, lift, symbol
from genstory.algebra.pushing import push_rename
from genstory.data.table import Label, as_label
from genstory.errors import StoryError
from genstory.library.functions import OF_A_COLUMN, OF_A_VECTOR, Function
from genstory.model.codings import binary_labels
from genstory.model.columns import not_numeric
from genstory.model.dimensions import position_of
from genstory.model.feeds import Feeds
from genstory.model.roles import Rows
from genstory.model.scope import BUILT_IN
from genstory.model.script import Line, lag_of
from genstory.model.shapes import Shapes, distinct, literal_label, vector_indexes
from genstory.model.values import Value, absent_from, combined, dot
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Text, Unary, Vector

type Groups = tuple[tuple[str, Axis], ...]  # the columns whose labels stand in for the rows

FIRST_INDEX_COPY = 10
_OPERATORS: dict[str, Callable[..., Expression]] = {
    "+": partial(apply, "add"),
    "-": partial(apply, "subtract"),
    "*": partial(apply, "multiply"),
    "·": partial(apply, "multiply"),
    "/": partial(apply, "divide"),
    "^": partial(apply, "power"),
    "==": op.equal,
    "!=": partial(apply, "not_equal"),
    "<": Expression.__lt__,
    "<=": Expression.__le__,
    ">": Expression.__gt__,
    ">=": Expression.__ge__,
    "and": partial(apply, "logical_and"),
    "or": partial(apply, "logical_or"),
}


class Lowering:
    """Shared by all the lines of one story: its symbols, definitions and statistics."""

    def __init__(self, shapes: Shapes, rows: Rows, statistics: Mapping[str, Expression]) -> None:
        self.scope, self.ranks, self.shapes, self.rows = shapes.scope, shapes.ranks, shapes, rows
        self.feeds = Feeds(rows.columns, shapes.labels)
        self.statistics = dict(statistics)
        self._defined: dict[tuple[str, Groups], Value] = {}
        self._index_copies: dict[tuple[Line | None, str], int] = {}
        for name in self.scope.definitions:  # in order, so that a long chain needs no recursion
            self.definition(name, ())

    def axes_of(self, name: str) -> Axes:
        rows = self.rows.axis_of.get(name)
        return (*([rows] if rows else []), *self.shapes.axes_of(name))

    def index_axis(self, line: Line | None, name: str) -> Axis | None:
        """The line's own copy of the axis that an index runs over."""
        axis = self.shapes.index_axis(line, name)
        copy = self._index_copies.setdefault((line, name), len(self._index_copies))
        return axis and axis.twin(FIRST_INDEX_COPY + copy)

    def labels_of(self, name: str) -> tuple[Label, ...] | None:
        """The labels of a name whose values are coded."""
        law, column = self.ranks.laws.get(name), self.rows.columns.get(name)
        axis, line = self.shapes.value_axis(name), self.scope.draws.get(name)
        if law and law.family.labelled and axis:
            return self.shapes.labels[axis.name]
        if column and law and law.family.name == "Bernoulli" and line and not line.transform:
            labels = binary_labels(column, name in self.scope.script.labels)
            return None if labels == (0, 1) else labels
        return column.labels if column and not column.is_numeric else None

    def context(self, line: Line | None, groups: Groups = ()) -> "Context":
        own = ((i.name, self.index_axis(line, i.name)) for i in self.scope.group_indexes(line))
        return Context(self, line, tuple((name, axis) for name, axis in own if axis) or groups)

    def definition(self, name: str, groups: Groups) -> Value:
        line = self.scope.definitions[name]
        groups = groups if name in self.rows.axis_of else ()
        if (name, groups) not in self._defined:
            assert line.value is not None
            context = self.context(line, groups)
            value = context.value(line.value)
            value = value if isinstance(line.value, Name) else context.numeric(value, line.value)
            shape = self.shapes.axes_of(name)
            named = [
                *(i.name for i in self.scope.own_indexes(line)),
                *self.scope.free_indexes(line),
            ]
            runs = [
                self.index_axis(line, index) for index in named[: len(shape) - len(value.shape)]
            ]
            value = replace(value, shape=(*(axis for axis in runs if axis), *value.shape))
            self._defined[name, groups] = value.over(shape)
        return self._defined[name, groups]

    def data(self, name: str, labels: tuple[Label, ...] | None) -> Value:
        """A column, or a definition that is drawn."""
        axes, shape = self.axes_of(name), self.shapes.axes_of(name)
        if name in self.scope.definitions:
            defined = self.context(None).numeric(self.definition(name, ()), Name(name))
            return replace(defined, expression=self.feeds.derived(name, defined.expression, axes))
        source = (
            self.feeds.numbers(name, axes)
            if labels is None
            else self.feeds.codes(name, axes, labels)
        )
        absent = ZERO if name in self.scope.draws else op.largest(self.feeds.missing[source], shape)
        return Value(source, shape, labels, absent, name)


class Context:
    """Lowers the expressions of one line."""

    def __init__(self, story: Lowering, line: Line | None, groups: Groups) -> None:
        self.story, self.scope, self.line, self.groups = story, story.scope, line, groups

    def number(self, node: Node) -> Value:
        return self.numeric(self.value(node), node)

    def numeric(self, value: Value, node: Node) -> Value:
        labels, law = value.labels, self.story.ranks.laws.get(value.column or "")
        if labels is None:
            return value
        if not any(isinstance(label, str) for label in labels):
            return replace(value, expression=_looked_up(labels, value.expression), labels=None)
        if law and law.family.name == "Bernoulli":
            return replace(value, labels=None)
        if value.column:
            raise not_numeric(self.story.rows.columns[value.column])
        fix = f'Compare it, ({to_text(node)} == "{labels[0]}"), or use it as an index.'
        raise StoryError(f"{to_text(node)} is a label, not a number.", node.span, fix=fix)

    def value(self, node: Node) -> Value:
        match node:
            case Number(number):
                return Value(constant(number))
            case Name():
                return self._name(node)
            case Vector(elements):
                parts = [self.number(element) for element in elements]
                shape = distinct(
                    (self.story.shapes.node_axis(node), *max((p.shape for p in parts), key=len))
                )
                stacked = op.stack(shape[0], [part.over(shape).expression for part in parts])
                return Value(stacked, shape, absent=absent_from(parts))
            case Index():
                return self._indexed(node)
            case Unary("ᵀ", operand):
                value = self.number(operand)
                return replace(value, shape=value.shape[::-1]).tidied()
            case Unary(operator, operand):
                function = Expression.__neg__ if operator == "-" else partial(op.equal, 0)
                return combined(function, [self.number(operand)])
            case Binary():
                return self._binary(node)
            case Call():
                return self._call(node, self.scope.script.function(node))
        fix = 'Compare it with a column, (sex == "female"); quote a column with `backquotes`.'
        raise StoryError(f"the label {to_text(node)} is not a number.", node.span, fix=fix)

    def _name(self, node: Name, labels: tuple[Label, ...] | None = None) -> Value:
        story, name = self.story, node.name
        if self.scope.is_identity(node):
            axis = story.shapes.node_axis(node)
            return Value(op.identity(axis, axis.twin()), (axis, axis.twin()))
        if self.scope.is_built_in(name):
            return Value(constant(BUILT_IN[name]))
        if name in self.scope.script.constants:
            return self._constant(node)
        if name in self.scope.columns or self.scope.is_observed(name):
            own = story.labels_of(name)
            drawn = name in self.scope.draws and own is not None
            return self._within(
                story.data(name, own if drawn or labels is None else labels), self.groups
            )
        if name in self.scope.definitions:
            return story.definition(name, self.groups)
        if name in self.scope.unknowns:
            if self.groups and name in story.rows.axis_of:
                fix = f"Index {name} by {self.groups[0][0]} too, or use it in a line about rows."
                raise StoryError(f"{name} is per row, but this line is not.", node.span, fix=fix)
            return Value(
                symbol(name, story.axes_of(name)), story.shapes.axes_of(name), story.labels_of(name)
            )
        axis = story.index_axis(self.line, name)
        if axis is None:
            fix = "Give this line the range too, or use another name."
            raise StoryError(f"the index {name} has no value here.", node.span, fix=fix)
        return Value(op.positions(axis), labels=story.shapes.labels[axis.name])

    def _constant(self, node: Name) -> Value:
        given, shape = self.scope.script.constants[node.name], self.story.shapes.axes_of(node.name)
        if isinstance(given, dict):
            by_label = {as_label(label): value for label, value in given.items()}
            given = [by_label.get(label) for label in self.story.shapes.labels[shape[0].name]]
        try:
            values = np.asarray(given, dtype=float)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if np.isnan(values).any():
            fix = "Pass a number, an array of numbers, or a dict with a number for every label."
            raise StoryError(f"the constant {node.name} is not numeric.", node.span, fix=fix)
        return Value(constant(values, shape), shape)

    def _within(self, value: Value, groups: Groups) -> Value:
        rows = [axis for axis in value.expression.axes if axis.kind == ROW]
        if not groups or not rows:
            return value
        by_row = Context(self.story, None, ())
        plain = distinct((*value.shape, *(axis for _, axis in groups)))[len(value.shape) :]
        codes = [
            (axis, by_row.position(Name(name), axis).expression)
            for (name, _), axis in zip(groups, plain, strict=True)
        ]
        source = self.story.feeds.within(value.expression, codes, rows[0])
        names = dict(zip(plain, (axis for _, axis in groups), strict=True))
        return replace(value, expression=op.rename(source, names), absent=ZERO)

    def position(self, index: Node, axis: Axis) -> Value:
        """Where on the axis an index points."""
        labels = self.story.shapes.labels[axis.name]
        if isinstance(index, Name) and index.name in self.scope.columns:
            value = self._name(index, labels)
        elif (
            isinstance(index, Index)
            and isinstance(index.base, Name)
            and index.base.name in self.scope.columns
        ):
            value = self._indexed(index, self._name(index.base, labels))
        else:
            value = self.value(index)
        if value.shape:
            fix = f"Pick one element, as in {to_text(index)}[j]."
            raise StoryError(
                f"{to_text(index)} is a vector, so it cannot be an index.", index.span, fix=fix
            )
        own = value.labels
        if own is None:  # a condition or a whole number
            axis_of = self.story.shapes.value_axis(index.name) if isinstance(index, Name) else None
            law = self.story.ranks.laws.get(index.name) if isinstance(index, Name) else None
            numbers = axis_of and law and law.family.name == "DiscreteUniform"
            first = float(labels[0]) if numbers else 0.0
            own, value = (
                labels if numbers else (0, 1),
                replace(value, expression=value.expression - first),
            )
        if own == labels:
            return value
        places = [labels.index(label) if label in labels else 0 for label in own]
        return replace(value, expression=_looked_up(places, value.expression))

    def _indexed(self, node: Index, base: Value | None = None) -> Value:
        value = base or self.value(node.base)
        picking = self.story.ranks.element_indexes(node)
        for place, index in enumerate(node.indexes):
            kind = self.scope.index_kind(index, self.line)
            if kind in ("row", "lag"):
                value = self._at_row(value, node, index, place)
            elif index not in picking and not self.groups:
                self._check_within(value, index)
        if not picking:
            return value
        names: dict[Axis, Axis] = {}
        places: dict[Axis, Expression] = {}
        absent = value.absent
        for axis, index in zip(value.shape, picking, strict=False):
            kind = self.scope.index_kind(index, self.line)
            own = dict(self.groups).get(index.name) if isinstance(index, Name) else None
            if isinstance(index, Name) and kind in ("free", "bound"):
                own = self.story.index_axis(self.line, index.name)
            if own:
                names[axis] = own
            elif kind == "literal":
                labels = self.story.shapes.labels[axis.name]
                places[axis] = constant(
                    position_of(literal_label(index), labels, to_text(node.base), index.span)
                )
            else:
                found = self.position(index, axis)
                places[axis], absent = found.expression, absent + found.absent
        picked = op.take(push_rename(value.expression, names), places)
        return replace(
            value, expression=picked, shape=value.shape[len(picking) :], absent=absent
        ).tidied()

    def _check_within(self, value: Value, index: Node) -> None:
        assert isinstance(index, Name)
        axis = self.story.shapes.value_axis(index.name)
        if (
            axis
            and value.expression in self.story.feeds.made
            and not self.story.rows.columns[index.name].order
        ):
            if len(self.story.rows.columns[index.name].labels) == axis.size:
                self._within(value, ((index.name, axis),))

    def _at_row(self, value: Value, node: Index, index: Node, place: int) -> Value:
        rows = [axis for axis in value.expression.axes if axis.kind == ROW]
        lag = lag_of(index)
        if place or (lag and not rows):
            fix = "The row comes first, as in x[i, j] or y[t-1], and only on what has rows."
            raise StoryError(f"{to_text(node.base)} has no rows here.", index.span, fix=fix)
        if lag is None:
            return value
        now = op.positions(rows[0])
        earlier = {rows[0]: op.maximum(now - lag[1], 0)}
        absent = op.take(value.absent, earlier) + (now < lag[1])
        return replace(value, expression=op.take(value.expression, earlier), absent=absent)

    def _binary(self, node: Binary) -> Value:
        if node.operator in tree.COMPARISONS and (found := self._label_comparison(node)):
            return found
        left, right = self.number(node.left), self.number(node.right)
        if node.operator == "·" and left.shape and right.shape:
            return dot(left, right)
        if (
            node.operator == "*"
            and left.shape
            and right.shape
            and len(left.shape + right.shape) > 2
        ):
            fix = "Write · for the matrix product, or index both sides for an elementwise one."
            raise StoryError("* with a matrix can be read in two ways.", node.span, fix=fix)
        return combined(_OPERATORS[node.operator], [left, right])

    def _label_comparison(self, node: Binary) -> Value | None:
        sides = (node.left, node.right)
        if not all(isinstance(side, Text | Name | Index) for side in sides):
            return None
        values = [None if isinstance(side, Text) else self.value(side) for side in sides]
        texts = [
            v is None or any(isinstance(label, str) for label in v.labels or ()) for v in values
        ]
        known = next((v for v in values if v and v.labels), None)
        if not all(texts):
            return None
        column = self.story.rows.columns.get(known.column or "") if known else None
        if known is None or (
            node.operator not in ("==", "!=") and not (column and (column.order or column.is_date))
        ):
            fix = "Compare labels with == or !=, or give their order in labels=."
            raise StoryError("these labels have no order to compare by.", node.span, fix=fix)
        labels = list(dict.fromkeys(label for v in values if v for label in v.labels or ()))
        coded = [
            replace(v, expression=_looked_up([*map(labels.index, v.labels or ())], v.expression))
            if v
            else Value(
                constant(position_of(literal_label(side), labels, known.column or "it", side.span))
            )
            for v, side in zip(values, sides, strict=True)
        ]
        return combined(_OPERATORS[node.operator], coded)

    def _call(self, call: Call, function: Function) -> Value:
        inner, name = call.arguments[0], function.name
        lone = len(call.arguments) == 1
        fitted = bool(self.scope.unknowns_in(call))
        vector = lone and name in OF_A_VECTOR and self.story.ranks.rank(inner) > 0
        if vector and (fitted or name != "mean"):
            value = self.number(inner)
            return Value(OF_A_VECTOR[name](value.expression, value.shape), absent=value.absent)
        if function.kind == "rows" or (lone and name in OF_A_COLUMN):
            return self._over_rows(call, name)
        if function.kind == "element":
            return combined(
                partial(_traced, function, call), [self.number(a) for a in call.arguments]
            )
        value = self.number(inner)
        free = vector_indexes(self.story.ranks, inner, self.line)
        own = [
            n for n in free if name != "sum" or not self.line or Name(n) not in self.line.indexes
        ]
        runs = tuple(axis for index in own if (axis := self.story.index_axis(self.line, index)))
        if name == "sum" and (runs or value.shape):
            return Value(op.total(value.expression, (*runs, *value.shape)), absent=value.absent)
        if name == "sum" and self.line is None:
            return value
        value = value if value.shape else replace(value, shape=runs[-1:]).tidied()
        if len(value.shape) != 1 and not (name == "softmax" and value.shape):
            fix = "Give it a vector, such as [a, b], or an expression with a free index, w[k]."
            raise StoryError(
                f"{call.name} takes a vector, and this is not one.", inner.span, fix=fix
            )
        shape = distinct(value.shape * 2) if name == "diag" else value.shape
        return Value(function.build(value.expression, value.shape), shape, absent=value.absent)

    def _over_rows(self, call: Call, name: str) -> Value:
        inner = call.arguments[0]
        by_row = Context(self.story, self.line, ()).number(inner)
        rows = tuple(axis for axis in by_row.expression.axes if axis.kind == ROW)
        if self.scope.unknowns_in(call) or not rows:
            fix = "Apply it to a column, or to an expression of columns."
            raise StoryError(f"{call.name} runs over the rows of data alone.", call.span, fix=fix)

        def statistic(kind: str) -> Value:
            key, feeds = f"{kind}({to_text(inner)})", self.story.feeds
            if key not in self.story.statistics or any(
                a.copy >= FIRST_INDEX_COPY for a in by_row.expression.axes
            ):
                present = op.equal(feeds.gaps(by_row.expression) + by_row.absent, 0)
                self.story.statistics[key] = OF_A_COLUMN[kind](
                    feeds.value(by_row.expression), rows, present
                )
            return Value(self.story.statistics[key], by_row.shape)

        if name in OF_A_COLUMN:
            return statistic(name)
        centred = combined(_OPERATORS["-"], [self.number(inner), statistic("mean")])
        if name == "standardize" and not np.all(statistic("sd").expression.detail > 0):
            fix = "Leave it out of the story, or use it as it is."
            raise StoryError(
                f"{to_text(inner)} does not vary, so it cannot be standardized.", call.span, fix=fix
            )
        return (
            centred if name == "center" else combined(_OPERATORS["/"], [centred, statistic("sd")])
        )


def _looked_up(table: tuple[Label, ...] | list[int], position: Expression) -> Expression:
    if tuple(table) == tuple(range(len(table))):
        return position
    axis = Axis(LABEL, "label", len(table))
    return op.take(constant(table, (axis,)), {axis: position})


def _traced(function: Function, call: Call, *arguments: Expression) -> Expression:
    try:
        return lift(function.build(*arguments))
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise StoryError(
            f"{call.name} could not be applied here: {error}",
            call.span,
            fix="Write the function with arithmetic and NumPy's elementwise functions.",
        ) from None
