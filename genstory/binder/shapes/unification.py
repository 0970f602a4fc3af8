"""Which axes each name has, by unification of the axes that meet."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count, pairwise

import numpy as np

from genstory.algebra.axes import LABEL, Axes, Axis
from genstory.binder.lint.mistakes import column_offer
from genstory.binder.resolve.calls import DistributionCall
from genstory.binder.resolve.lines import Line, is_literal, without_indexes
from genstory.binder.resolve.scope import Scope
from genstory.binder.shapes.dimensions import Dimension, join, resolve_labels
from genstory.binder.shapes.ranks import Ranks
from genstory.data.columns.table import Column, Label, as_label
from genstory.errors import Span, StoryError
from genstory.library.families.discrete import DISCRETE_UNIFORM
from genstory.notation.curves import basis_size
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Text, Unary, Vector

type Shape = tuple[Dimension, ...]

MAXIMUM_RANGE = 1_000_000
_BY_COLUMN, _BY_DATA, _BY_INDEX, _BY_PARAMETER = range(4)
_CONDITIONS = (*tree.COMPARISONS, "and", "or", "not")


def literal_label(node: Node) -> Label:
    if isinstance(node, Unary):
        return as_label(-float(literal_label(node.operand)))
    assert isinstance(node, Number | Text)
    return as_label(node.value)


class Shapes:
    """The axes of names, of indexes, and of nodes such as `I` and `[1, 2]` that bring their own."""

    def __init__(self, scope: Scope, ranks: Ranks, columns: Mapping[str, Column]) -> None:
        self.scope, self.ranks, self.columns = scope, ranks, columns
        self._all: list[Dimension] = []
        self._names: dict[str, Shape] = {}
        self._values: dict[str, Dimension] = {}  # the labels that a name takes as values
        self._indexes: dict[tuple[Line | None, str], Dimension] = {}
        self._nodes: dict[int, Dimension] = {}
        self._cutpoints: list[tuple[Dimension, Dimension]] = []
        for line in scope.lines:
            self._line(line)
        for node in scope.extras:
            self._extra(node)
        for name in columns:
            self._shape_of(name)
        self._share_index_lengths()
        self.labels: dict[str, tuple[Label, ...]] = {}
        self._axes: dict[Dimension, Axis] = {}
        self._refuse_unsized_indexes()
        self._resolve()

    def axes_of(self, name: str) -> Axes:
        return distinct(self._axes[dimension.root] for dimension in self._shape_of(name))

    def value_axis(self, name: str) -> Axis | None:
        return self._axes[self._values[name].root] if name in self._values else None

    def index_axis(self, line: Line | None, name: str) -> Axis | None:
        dimension = self._indexes.get((line, name))
        return None if dimension is None else self._axes[dimension.root]

    def node_axis(self, node: Node) -> Axis:
        return self._axes[self._nodes[id(node)].root]

    def whole_numbers(self, name: str) -> tuple[Label, ...]:
        """The values of an index that is not coded: a DiscreteUniform's range, else 0 and 1."""
        distribution = self.ranks.distributions.get(name)
        if distribution and distribution.family is DISCRETE_UNIFORM:
            return self._span_of_numbers(distribution.given["lower"], distribution.given["upper"])
        return (0, 1)

    def matched_in_order(self) -> list[tuple[Dimension, tuple[Label, ...]]]:
        """The written vectors that meet a column's text labels in their sorted order."""
        pairs = ((dimension, self.labels[axis.name]) for dimension, axis in self._axes.items())
        return [
            (dimension, labels)
            for dimension, labels in pairs
            if dimension.texts
            and not dimension.fixed
            and labels != dimension.texts
            and any(not column.is_numeric for column in dimension.columns)
        ]

    def is_grouped(self, name: str) -> bool:
        return any(dimension.root.is_grouping for dimension in self._shape_of(name))

    def _new(self, span: Span, owner: str, priority: int, name: str) -> Dimension:
        self._all.append(Dimension(span, owner, names=[(priority, name)]))
        return self._all[-1]

    def _node_dimension(self, node: Node, owner: str) -> Dimension:
        if id(node) not in self._nodes:
            self._nodes[id(node)] = self._new(node.span, owner, _BY_PARAMETER + 1, "element")
        return self._nodes[id(node)]

    def _shape_of(self, name: str) -> Shape:
        if name in self._names:
            return self._names[name]
        rank = self.ranks.of.get(name, 0)
        span = self.scope.span_of(name) if rank else Span()
        priority = (
            _BY_DATA if self.scope.sources_in(Name(name)) <= self.columns.keys() else _BY_PARAMETER
        )
        stem = name if name.isidentifier() else "_".join(filter(str.isidentifier, _words(name)))
        shape = self._names[name] = tuple(
            self._new(span, name, priority, f"{stem}_dim") for _ in range(rank)
        )
        given = self.scope.script.constants.get(name)
        if name in self.columns:
            sizes, labels = self.columns[name].entry_shape, self.columns[name].element_labels
        elif isinstance(given, dict):
            sizes, labels = (len(given),), tuple(map(as_label, given))
        else:
            sizes, labels = np.shape(np.asarray(given, dtype=object)), None
        for dimension, size in zip(shape, sizes, strict=False):
            dimension.size, dimension.fixed, labels = size, labels, None
        return shape

    def _values_of(self, name: str, span: Span) -> Dimension:
        if name not in self._values:
            dimension = self._values[name] = self._new(span, name, _BY_COLUMN, name)
            distribution = self.ranks.distributions.get(name)
            given = self.scope.script.labels.get(name)
            if name in self.columns:
                dimension.columns, dimension.fixed = [self.columns[name]], self.columns[name].order
            elif given is not None:
                dimension.fixed = tuple(map(as_label, given))
            elif not (distribution and distribution.family.labelled):
                dimension.fixed = self.whole_numbers(name)
        return self._values[name]

    def _index(self, line: Line | None, index: Name) -> Dimension:
        key = (line, index.name)
        if key not in self._indexes:
            free = self.scope.index_kind(index, line) == "free"
            dimension = self._new(index.span, f"the index {index.name}", _BY_INDEX, index.name)
            self._indexes[key] = (
                dimension
                if free
                else join(self._values_of(index.name, index.span), dimension, index.span)
            )
        return self._indexes[key]

    def _whole_number(self, node: Node) -> int:
        given = self.scope.script.constants.get(node.name) if isinstance(node, Name) else None
        if isinstance(node, Name) and node.name in self.columns:
            given = self.columns[node.name].values
        value = literal_label(node) if is_literal(node) else as_label(np.asarray(given)[()])
        if not isinstance(value, int):
            fix = "Write a whole number, or name one that is passed in constants=."
            raise StoryError(f"{to_text(node)} is not a fixed whole number.", node.span, fix=fix)
        return value

    def _span_of_numbers(self, first: Node, last: Node) -> tuple[Label, ...]:
        start, end = self._whole_number(first), self._whole_number(last)
        if not 0 <= end - start < MAXIMUM_RANGE:
            fix = f"A range has from 1 to {MAXIMUM_RANGE:,} values, both ends included."
            raise StoryError(f"{start}..{end} is not a usable range.", last.span, fix=fix)
        return tuple(range(start, end + 1))

    def _shape(self, node: Node, line: Line | None) -> Shape:
        match node:
            case Name() if self.scope.is_identity(node):
                return (self._node_dimension(node, "I"),) * 2
            case Name(name):
                return self._shape_of(name)
            case Vector(elements):
                dimension = self._node_dimension(node, to_text(node))
                dimension.root.size = len(elements)
                if tree.names_in(node) and not any(isinstance(e, Vector) for e in elements):
                    dimension.root.texts = element_texts(elements, line)
                return (
                    dimension,
                    *self._common([self._shape(e, line) for e in elements], node.span),
                )
            case Index():
                return self._indexed(node, line)
            case Unary(operator, operand):
                return self._shape(operand, line)[:: -1 if operator == "ᵀ" else 1]
            case Binary(operator, left, right):
                one, two = self._shape(left, line), self._shape(right, line)
                if operator == "·" and one and two:
                    join(one[-1], two[0], node.span)
                    return (*one[:-1], *two[1:])
                return self._common([one, two], node.span)
            case Call():
                return self._call(node, line)
            case tree.Solution():
                return self._common([self._shape(x, line) for x in tree.children(node)], node.span)
            case tree.Applied(_, arguments):
                for argument in arguments:
                    self._shape(argument, line)
        return ()

    def _common(self, shapes: Sequence[Shape], span: Span) -> Shape:
        longest = max(shapes, key=len)
        for shape in shapes:
            for one, two in zip(reversed(longest), reversed(shape), strict=False):
                join(one, two, span)
        return longest

    def _call(self, call: Call, line: Line | None) -> Shape:
        shape = self._common([self._shape(a, line) for a in call.arguments], call.span)
        name = self.scope.script.function(call).name
        if self.scope.script.function(call).kind == "basis":
            dimension = self._node_dimension(call, to_text(call))
            dimension.root.size = basis_size(call, name, self._whole_number(call.arguments[1]))
            return (dimension,)
        if name in ("softmax", "diag") and not shape:
            shape = self._over_index(call.arguments[0], line)
        if call in self.ranks.diagonals:
            return (join(shape[0], shape[1], call.span),)
        return (
            shape * 2 if name in ("diag", "crossprod") else shape if self.ranks.rank(call) else ()
        )

    def _over_index(self, node: Node, line: Line | None) -> Shape:
        names = self.scope.open_indexes(node)
        return (self._index(line, Name(names[-1], span=node.span)),) if names else ()

    def _indexed(self, node: Index, line: Line | None) -> Shape:
        shape, indexes = self._shape(node.base, line), self.ranks.element_indexes(node)
        if len(indexes) > len(shape):
            axes = f"{len(shape) or 'no'} {'axis' if len(shape) < 2 else 'axes'}"
            raise StoryError(
                f"{to_text(node.base)} has {axes} besides the rows, so it cannot take this index.",
                indexes[len(shape)].span,
                fix="Remove the index. The row is written [i], and the row before it [t-1].",
            )
        for index in node.indexes:
            is_row = self.scope.index_kind(index, line) == "row"
            if isinstance(index, Name) and self.ranks.is_within(node.base, index) and not is_row:
                self._values_of(index.name, index.span)
        for dimension, index in zip(shape, indexes, strict=False):
            self._pick(dimension, index, line)
        return shape[len(indexes) :]

    def _pick(self, dimension: Dimension, index: Node, line: Line | None) -> None:
        kind = self.scope.index_kind(index, line)
        source = index.base if isinstance(index, Index) else index
        if kind == "literal":
            dimension.root.literals.append(literal_label(index))
        elif isinstance(index, Name) and kind in ("free", "bound"):
            join(dimension, self._index(line, index), index.span)
        elif isinstance(source, Name) and self._has_labels(source.name):
            self._shape(index, line)
            join(dimension, self._values_of(source.name, index.span), index.span)
        elif self._is_condition(index):
            self._shape(index, line)
            outcomes = self._node_dimension(index, to_text(index))
            outcomes.root.fixed = (0, 1)
            join(dimension, outcomes, index.span)
        else:
            raise StoryError(
                f"{to_text(index)} cannot be an index.",
                index.span,
                fix="An index is a column, a label, a class, a condition or a letter such as k.",
            )
        if isinstance(source, Name) and source.name in self.columns:
            dimension.root.is_grouping = True

    def _has_labels(self, name: str) -> bool:
        distribution = self.ranks.distributions.get(name)
        if name in self.columns or distribution is None:
            return name in self.columns
        family = distribution.family
        return family.is_binary or family.labelled or family is DISCRETE_UNIFORM

    def _is_condition(self, node: Node) -> bool:
        node = self.scope.behind(node) if isinstance(node, Name) else node
        return isinstance(node, Binary | Unary) and node.operator in _CONDITIONS

    def _range(self, loop: tree.Range, line: Line) -> None:
        """A range that no index uses gives the length of the family's own vector, if it has one."""
        used = Name(loop.index) in tree.names_in(line.target, *line.indexes, *line.nodes())
        if loop.index in self.scope.row_indexes or (not used and loop.index in ("i", "n", "t")):
            return
        dimension = self._index(line, Name(loop.index, span=loop.span))
        dimension.root.fixed = self._span_of_numbers(loop.first, loop.last)
        distribution = self.ranks.distributions.get(line.name) if line.distribution else None
        if not used and distribution and distribution.family.has_axis:
            join(
                self._node_dimension(distribution.call, to_text(distribution.call)),
                dimension,
                loop.span,
            )
        elif not used:
            fix = f"Index something by it, as in {line.name}[{loop.index}], or drop the range."
            raise StoryError(f"this line does not use {loop.index}.", loop.span, fix=fix)

    def _line(self, line: Line) -> None:
        for loop in line.ranges:
            self._range(loop, line)
        target = self._shape(line.reference, line)
        for index in self.scope.group_indexes(line):
            self._index(line, index)
        for start in line.starts:
            if start.line.value:
                pair = (Name(start.line.name), start.line.value)
                self._common([self._shape(node, line) for node in pair], start.line.target.span)
            else:
                self._distribution(self.ranks.starts[start], line, target)
        if line.value is not None:
            shape = self._shape(line.value, line)
            spare = self.scope.free_indexes(line)[: len(target) - len(shape)]
            runs = tuple(self._index(line, Name(name, span=line.target.span)) for name in spare)
            self._common([target, (*runs, *shape)], line.target.span)
            return
        if isinstance(line.target, Vector) and line.name in self.scope.unknowns:
            target[-1].root.size = len(line.target.elements)
            target[-1].root.texts = element_texts(line.target.elements, line)
        self._distribution(self.ranks.distributions[line.name], line, target)
        for node in (node for given in line.modifiers.values() for node in given.values()):
            self._common([target, self._shape(node, line)], node.span)

    def _distribution(self, distribution: DistributionCall, line: Line, target: Shape) -> None:
        family, span = distribution.family, distribution.call.span
        outer = target[: len(target) - family.rank]
        if len(target) < family.rank:
            raise StoryError(
                f"{family.name} draws a {('vector', 'matrix')[family.rank - 1]}, "
                f"but {line.name} has one number a row.",
                span,
                fix=f"Gather the columns, {line.name} = [first, second], or pass a list of lists.",
            )
        call = distribution.call
        family_axis = self._node_dimension(call, to_text(call)) if family.has_axis else None
        events = list(target[len(outer) :])
        for argument in distribution.arguments:
            node = distribution.given[argument.name]
            shape = self._shape(node, line)
            shape = shape or (self._over_index(node, line) if argument.rank == 1 else ())
            split = max(len(shape) - argument.rank, 0)
            self._common([outer, shape[:split]], node.span)
            events += shape[split:]
        for dimension in events if family_axis else ():
            assert family_axis is not None
            join(dimension, family_axis, span)
        if family_axis and distribution.components:
            size = self._new(span, "the list of components", _BY_PARAMETER + 1, "component")
            size.size = len(distribution.components)
            join(family_axis, size, span)
        elif family_axis and family.is_ordinal:
            self._cutpoints.append((family_axis, self._values_of(line.name, span)))
        elif family_axis and family.labelled:
            join(family_axis, self._values_of(line.name, span), span)
        for component in distribution.components:
            self._distribution(component, line, target)

    def _extra(self, node: Node) -> None:
        match node:
            case tree.DefinitionStatement(target, value):
                self._common([self._shape(target, None), self._shape(value, None)], node.span)
            case tree.ConstraintStatement(
                Call("ordered", (whole,)) | Binary("==", Call("margins", (whole,)))
            ):
                self._shape(whole, None)
            case tree.ConstraintStatement(condition):
                self._shape(condition, None)
            case _:
                self._shape(node, None)

    def _share_index_lengths(self) -> None:
        """An index with no length of its own takes that of the same letter on another line."""
        sized = {name: d for (_, name), d in reversed(self._indexes.items()) if d.root.is_sized}
        for (_, name), dimension in self._indexes.items():
            if name in sized and not dimension.root.is_sized:
                join(sized[name], dimension, dimension.span)

    def _refuse_unsized_indexes(self) -> None:
        """An index that nothing gives a length is most often a misspelt column."""
        unused = self.scope.unused_headers()
        for (_, name), dimension in self._indexes.items():
            if len(name) > 1 and unused and not dimension.root.is_sized:
                raise StoryError(
                    f"the index {name} is not a column, and nothing says how many values it has.",
                    self.scope.span_of(name),
                    fix=f"{column_offer(self.scope, name)} Or end a line with for {name} in 1..3.",
                )

    def _resolve(self) -> None:
        for cuts, classes in self._cutpoints:
            if not classes.root.is_sized:
                classes.root.size = len(resolve_labels(cuts.root)) + 1
            labels = resolve_labels(classes.root)
            between = self._new(cuts.span, f"the gaps in {classes.owner}", _BY_COLUMN, "cutpoint")
            between.fixed = tuple(f"{a}|{b}" for a, b in pairwise(labels))
            if not between.fixed:
                fix = f'List them all: labels={{"{classes.owner}": [...]}}.'
                raise StoryError(f"{classes.owner} has only one label.", classes.span, fix=fix)
            join(cuts, between, cuts.span)
        taken = {
            *self.scope.unknowns,
            *self.scope.definitions,
            *self.scope.variables,
            "chain",
            "draw",
            "row",
        }
        for dimension in dict.fromkeys(dimension.root for dimension in self._all):
            stem = min(dimension.names, key=lambda pair: pair[0])[1].replace("/", "_")
            second = [] if stem in self.labels else [f"{stem}_label"]
            options = chain([stem], second, (f"{stem}_{n}" for n in count(2)))
            name = next(option for option in options if option not in taken)
            taken.add(name)
            self.labels[name] = resolve_labels(dimension)
            self._axes[dimension] = Axis(LABEL, name, len(self.labels[name]))


def _words(name: str) -> list[str]:
    return "".join(c if c.isalnum() else " " for c in name).split()


def element_texts(elements: Sequence[Node], line: Line | None) -> tuple[Label, ...]:
    indexes = line.indexes if line else ()
    plain = (without_indexes(element, indexes) for element in elements)
    texts = [e.name if isinstance(e, Name) else to_text(e) for e in plain]
    counts = {text: count(1) for text in texts}
    return tuple(text if (n := next(counts[text])) == 1 else f"{text} ({n})" for text in texts)


def distinct(axes: Iterable[Axis]) -> Axes:
    """The axes in order, a repeated one as its next twin."""
    plain = [axis.twin(0) for axis in axes]
    return tuple(axis.twin(plain[:place].count(axis)) for place, axis in enumerate(plain))
