"""A story's expressions to algebra, once roles and shapes are known."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axes, Axis, refuse_huge, without
from genstory.algebra.dynamics.equations import Record
from genstory.algebra.dynamics.timeline import Timeline
from genstory.algebra.expression import ZERO, Expression, apply, constant, symbol
from genstory.algebra.operation import Op
from genstory.algebra.pushing import Renamings
from genstory.binder.lint.mistakes import refuse_absent_column
from genstory.binder.lower.codings import binary_labels
from genstory.binder.lower.curves.lines import Curves
from genstory.binder.lower.data_inputs import DataInputs
from genstory.binder.lower.function_calls import applied
from genstory.binder.lower.indexing import compared_labels, indexed, looked_up, within
from genstory.binder.lower.time.recursions import chosen, solved, start_value
from genstory.binder.lower.time.solutions import local_symbol, solved_at
from genstory.binder.lower.time.timelines import read_timeline
from genstory.binder.lower.values import FIRST_INDEX_COPY, Groups, Value, absent_from, combined, dot
from genstory.binder.resolve.columns import not_numeric
from genstory.binder.resolve.lines import Line, is_literal
from genstory.binder.resolve.scope import BUILT_IN
from genstory.binder.shapes.dimensions import position_of
from genstory.binder.shapes.roles import Rows, row_names
from genstory.binder.shapes.unification import Shapes, distinct, literal_label
from genstory.data.columns.table import Label, as_label
from genstory.errors import GenstoryError, StoryError
from genstory.library.families.family import pair_of
from genstory.model.bound import Summand
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Unary, Vector

_OPERATORS: dict[str, Callable[..., Expression]] = {
    "+": partial(apply, Op.ADD),
    "-": partial(apply, Op.SUBTRACT),
    "*": partial(apply, Op.MULTIPLY),
    "·": partial(apply, Op.MULTIPLY),
    "/": partial(apply, Op.DIVIDE),
    "^": partial(apply, Op.POWER),
    "==": op.equal,
    "!=": partial(apply, Op.NOT_EQUAL),
    "<": Expression.__lt__,
    "<=": Expression.__le__,
    ">": Expression.__gt__,
    ">=": Expression.__ge__,
    "and": partial(apply, Op.LOGICAL_AND),
    "or": partial(apply, Op.LOGICAL_OR),
}


class Lowering:
    """Shared by all the lines of one story: its symbols, definitions and statistics."""

    def __init__(self, shapes: Shapes, rows: Rows, statistics: Mapping[str, Expression]) -> None:
        self.scope, self.ranks, self.shapes, self.rows = shapes.scope, shapes.ranks, shapes, rows
        self.data_inputs = DataInputs(rows.columns, shapes.labels, self.scope.bounds)
        self.statistics, self.summands = dict(statistics), dict[str, Summand]()
        self._defined: dict[tuple[str, Groups], Value] = {}
        self._contexts: dict[tuple[Line | None, Groups], LineLowering] = {}
        self._index_copies: dict[Line | None, dict[str, int]] = {}
        self.renamings: Renamings = {}
        self.records: dict[tuple[str, ...], Record] = {}
        self.unfolding: Collection[str] = ()
        self.timelines: dict[Axis, Timeline] = {}
        self.curves = Curves(self)
        for name in self.scope.definitions:  # in order, so that a long chain needs no recursion
            if name in self.scope.recursions and (name, ()) not in self._defined:
                self._unfold(self.scope.recursions[name])
            self.definition(name, ())

    def timeline(self, rows: Axis) -> Timeline:
        if rows not in self.timelines:
            self.timelines[rows] = read_timeline(self.scope, self.rows, rows)
        return self.timelines[rows]

    def _unfold(self, lines: Sequence[Line]) -> None:
        """Each line in terms of the past, and then all of them for every row."""
        self.unfolding = names = [line.name for line in lines]
        for line in lines:
            self._defined[line.name, ()] = self._define(line, ())
        values = solved(self, lines, [self._defined[name, ()] for name in names])
        self._defined |= {(name, ()): value for name, value in zip(names, values, strict=True)}
        self._contexts = {key: x for key, x in self._contexts.items() if key[0] not in lines}
        self.unfolding = ()

    def axes_of(self, name: str) -> Axes:
        rows = self.rows.axis_of.get(name)
        return (*([rows] if rows else []), *self.shapes.axes_of(name))

    def index_axis(self, line: Line | None, name: str) -> Axis | None:
        """The index's own copy of the axis that it runs over."""
        axis = self.shapes.index_axis(line, name)
        copies = self._index_copies.setdefault(line, {})
        copy = copies.setdefault(name, len(copies))
        # Groups reach into per-row definitions, and must not meet those lines' own indexes.
        return axis and axis.twin(FIRST_INDEX_COPY + 2 * copy + (name in self.scope.columns))

    def labels_of(self, name: str) -> tuple[Label, ...] | None:
        """The labels of a name whose values are coded."""
        distribution, column = self.ranks.distributions.get(name), self.rows.columns.get(name)
        axis, line = self.shapes.value_axis(name), self.scope.variables.get(name)
        if distribution and distribution.family.labelled and axis:
            return self.shapes.labels[axis.name]
        is_binary = distribution is not None and distribution.family.is_binary
        if column and is_binary and line and not line.transform:
            labels = binary_labels(column, name in self.scope.script.labels)
            return None if labels == (0, 1) else labels
        if distribution:  # every other family draws numbers
            return None
        return column.labels if column and not column.is_numeric else None

    def context(self, line: Line | None, groups: Groups = ()) -> "LineLowering":
        pairs = ((i.name, self.index_axis(line, i.name)) for i in self.scope.group_indexes(line))
        return self._context(line, tuple((name, axis) for name, axis in pairs if axis) or groups)

    def context_by_row(self, line: Line | None) -> "LineLowering":
        """The context in which a line about groups still sees columns row by row."""
        return self._context(line, ())

    def _context(self, line: Line | None, groups: Groups) -> "LineLowering":
        return self._contexts.setdefault((line, groups), LineLowering(self, line, groups))

    def definition(self, name: str, groups: Groups) -> Value:
        """Within groups, a per-row definition has one value for each."""
        groups = groups if name in self.rows.axis_of else ()
        if groups and name in self.scope.recursions:
            fix = "Use it in a line about rows."
            raise StoryError(f"{name} has a value for each row.", self.scope.span_of(name), fix=fix)
        pending = [name]  # a loop, since a chain of definitions may be long
        while (name, groups) not in self._defined:
            used = row_names(self.scope, self.scope.definitions[pending[-1]], self.rows.axis_of)
            plain = (
                n for n in used if n in self.scope.definitions and n not in self.scope.variables
            )
            waiting = (n for n in plain if (n, groups) not in self._defined and n not in pending)
            if first := next(waiting, None):
                pending.append(first)
            else:
                line = self.scope.definitions[pending.pop()]
                self._defined[line.name, groups] = self._define(line, groups)
        return self._defined[name, groups]

    def _define(self, line: Line, groups: Groups) -> Value:
        assert line.value is not None
        context, shape = self.context(line, groups), self.shapes.axes_of(line.name)
        value = context.value(line.value)
        value = value if isinstance(line.value, Name) else context.numeric(value, line.value)
        named = [*(i.name for i in self.scope.target_indexes(line)), *self.scope.free_indexes(line)]
        runs = context.index_axes(named[: len(shape) - len(value.shape)])
        value = replace(value, shape=(*runs, *value.shape)).over(shape, self.renamings)
        for start in (start for start in line.starts if start.row > 0):
            first = start_value(context, start, value)
            named_too = runs if start.line.indexes[1:] else ()
            first = replace(first, shape=(*named_too, *first.shape)).over(shape, self.renamings)
            depths = self.timeline(self.rows.axis_of[line.name]).depths
            value = chosen(op.equal(depths, start.row - 1), first, value)
        for axis in without(value.expression.axes, (*shape, *(axis for _, axis in groups))):
            if axis.kind != ROW:
                raise StoryError(
                    f"the right side runs over {axis.name}, and {line.name} does not.",
                    line.value.span,
                    fix="Put that index on the left too, or sum over it with sum(…).",
                )
        return value

    def data(self, name: str, labels: tuple[Label, ...] | None) -> Value:
        """A column, or a definition that is drawn."""
        axes, shape = self.axes_of(name), self.shapes.axes_of(name)
        if name in self.scope.definitions:
            defined = self.context(None).numeric(self.definition(name, ()), Name(name))
            return replace(
                defined, expression=self.data_inputs.derived(name, defined.expression, axes)
            )
        source = (
            self.data_inputs.numbers(name, axes)
            if labels is None
            else self.data_inputs.codes(name, axes, labels)
        )
        absent = (
            ZERO
            if name in self.scope.variables
            else op.largest(self.data_inputs.missing[source], shape)
        )
        return Value(source, shape, labels, absent, name)


class LineLowering:
    """Lowers the expressions of one line."""

    def __init__(self, story: Lowering, line: Line | None, groups: Groups) -> None:
        self.story, self.scope, self.line, self.groups = story, story.scope, line, groups
        self._values: dict[int, tuple[Node, Value]] = {}

    def index_axes(self, names: Iterable[str]) -> Axes:
        return tuple(axis for name in names if (axis := self.story.index_axis(self.line, name)))

    def number(self, node: Node) -> Value:
        return self.numeric(self.value(node), node)

    def numeric(self, value: Value, node: Node) -> Value:
        labels, distribution = value.labels, self.story.ranks.distributions.get(value.column or "")
        if labels is None:
            return value
        if not any(isinstance(label, str) for label in labels):
            return replace(value, expression=looked_up(labels, value.expression), labels=None)
        if distribution and distribution.family.is_binary:
            return replace(value, labels=None)
        if value.column:
            raise not_numeric(self.story.rows.columns[value.column])
        fix = f'Compare it, ({to_text(node)} == "{labels[0]}"), or use it as an index.'
        raise StoryError(f"{to_text(node)} is a label, not a number.", node.span, fix=fix)

    def value(self, node: Node) -> Value:
        if id(node) not in self._values:
            try:
                value = self._value(node)
                refuse_huge(value.expression.axes)
            except GenstoryError as error:
                if type(error) is not GenstoryError:
                    raise
                raise StoryError(error.message, node.span, fix=error.fix) from None
            self._values[id(node)] = (node, value)
        return self._values[id(node)][1]

    def _value(self, node: Node) -> Value:
        match node:
            case Number(number):
                return Value(constant(number))
            case Name():
                return self.name(node)
            case Vector(elements):
                parts = [self.number(element) for element in elements]
                shape = distinct(
                    (self.story.shapes.node_axis(node), *max((p.shape for p in parts), key=len))
                )
                stacked = op.stack(shape[0], [part.over(shape).expression for part in parts])
                return Value(stacked, shape, absent=absent_from(parts))
            case Index():
                return indexed(self, node)
            case Unary("ᵀ", operand):
                value = self.number(operand)
                return replace(value, shape=value.shape[::-1]).tidied()
            case Unary(operator, operand):
                function = Expression.__neg__ if operator == "-" else partial(op.equal, 0)
                return combined(function, [self.number(operand)])
            case Binary():
                return self._binary(node)
            case Call():
                return applied(self, node)
            case tree.Local():
                return Value(local_symbol(node))
            case tree.Solution():
                return solved_at(self, node)
            case tree.Applied():
                return self.story.curves.at(self, node)
        fix = 'Compare it with a column, (sex == "female"); quote a column with `backquotes`.'
        raise StoryError(f"the label {to_text(node)} is not a number.", node.span, fix=fix)

    def label(self, node: Node, labels: tuple[Label, ...], owner: str) -> Value:
        """A label's position."""
        if not is_literal(node):
            fix = f"Write one of its labels, such as {labels[0]!r}."
            raise StoryError(f"{to_text(node)} is not a label of {owner}.", node.span, fix=fix)
        return Value(constant(position_of(literal_label(node), labels, owner, node.span)))

    def name(self, node: Name, labels: tuple[Label, ...] | None = None) -> Value:
        story, name = self.story, node.name
        if self.scope.is_identity(node):
            pair = pair_of(story.shapes.node_axis(node))
            return Value(op.identity(*pair), pair)
        if self.scope.is_built_in(name):
            return Value(constant(BUILT_IN[name]))
        if name in self.scope.script.constants:
            return self._constant(node)
        if name in self.scope.columns or self.scope.is_observed(name):
            coding = story.labels_of(name)
            drawn = name in self.scope.variables and coding is not None
            return within(
                story, story.data(name, coding if drawn or labels is None else labels), self.groups
            )
        if name in self.scope.definitions:
            return story.definition(name, self.groups)
        if name in story.curves.lines:
            return story.curves.named(node)
        if name in self.scope.places:
            if self.groups and name in story.rows.axis_of:
                fix = f"Index {name} by {self.groups[0][0]} too, or use it in a line about rows."
                raise StoryError(f"{name} is per row, but this line is not.", node.span, fix=fix)
            return Value(
                symbol(name, story.axes_of(name)), story.shapes.axes_of(name), story.labels_of(name)
            )
        axis = story.index_axis(self.line, name)
        if axis is None:
            fix = "Give this line the range too, or use another name."
            fix = "Add a column of the rows' numbers." if name in self.scope.row_indexes else fix
            raise StoryError(f"the index {name} has no value here.", node.span, fix=fix)
        return Value(op.positions(axis), labels=story.shapes.labels[axis.name])

    def _constant(self, node: Name) -> Value:
        given, shape = self.scope.script.constants[node.name], self.story.shapes.axes_of(node.name)
        if isinstance(given, dict):
            by_label = {as_label(label): value for label, value in given.items()}
            labels = self.story.shapes.labels[shape[0].name]
            if lacking := [label for label in labels if label not in by_label]:
                message = f"the constant {node.name} has no number for {lacking[0]!r}."
                raise StoryError(message, node.span, fix="Give it one for every label.")
            given = [by_label[label] for label in labels]
        values = np.asarray(given, dtype=float)
        return Value(constant(values, shape), shape)

    def _check_class(self, drawn: Node, label: Node) -> None:
        """`z == 2` would never hold where the classes are 0 and 1."""
        labels = self.value(drawn).labels
        if labels and is_literal(label) and self.scope.unknowns_in(drawn):
            position_of(literal_label(label), labels, to_text(drawn), label.span)

    def _binary(self, node: Binary) -> Value:
        if node.operator in tree.COMPARISONS and (sides := compared_labels(self, node)):
            return combined(_OPERATORS[node.operator], sides)
        if isinstance(node.left, tree.Text) or isinstance(node.right, tree.Text):
            refuse_absent_column(self.scope, node, "to compare with a label")
        left, right = self.number(node.left), self.number(node.right)
        if node.operator in ("==", "!="):
            self._check_class(node.left, node.right)
        if node.operator == "·" and node.right == Unary("ᵀ", node.left) and len(left.shape) < 2:
            text = to_text(node.left)
            fix = (
                f"Write S[j, k] = {text}[j]*{text}[k] for a matrix, or {text}·{text} for a number."
            )
            raise StoryError("this may be an outer or an inner product.", node.span, fix=fix)
        if node.operator == "·" and left.shape and right.shape:
            return dot(left, right)
        if node.operator == "^" and right.expression.equals(-1) and left.is_square_matrix:
            return replace(left, expression=op.inverse(left.expression, left.shape))
        ranks = sorted((len(left.shape), len(right.shape)))
        if node.operator == "*" and ranks[0] > 0 and ranks[1] > 1:
            fix = "Write · for the matrix product, or index both sides for an elementwise one."
            raise StoryError("* with a matrix can be read in two ways.", node.span, fix=fix)
        return combined(_OPERATORS[node.operator], [left, right])
