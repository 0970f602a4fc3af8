"""What each name in a story is: data, a constant, a definition, an index or an unknown."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Literal

from genstory.binder.resolve.columns import Match
from genstory.binder.resolve.lines import Line, definition_groups, is_literal, lag_of, lags_in
from genstory.binder.resolve.script import Script
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.data.columns.table import Column
from genstory.errors import Notice, Span
from genstory.library.families.family import Family
from genstory.library.functions import EXTREMES, REDUCTIONS
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node

type IndexKind = Literal["row", "lag", "literal", "free", "bound", "value"]

BUILT_IN = {"inf": inf, "Inf": inf, "true": 1.0, "True": 1.0, "false": 0.0, "False": 0.0}


@dataclass(frozen=True, eq=False)
class Scope:
    script: Script
    columns: Mapping[str, Column]
    matches: Mapping[str, Match]
    variables: Mapping[str, Line]  # the `~` lines, each after those it uses
    definitions: Mapping[str, Line]
    order: tuple[str, ...]
    extras: tuple[Node, ...]  # constraints, pins and the penalty
    headers: tuple[str, ...]
    notices: tuple[Notice, ...]
    vectors: frozenset[str]  # the data with several elements a row

    @cached_property
    def lines(self) -> list[Line]:
        both = ((self.definitions.get(name), self.variables.get(name)) for name in self.order)
        return [line for pair in both for line in pair if line]

    @cached_property
    def roots(self) -> list[Node]:
        """Every expression, in the order written."""
        lines = sorted(self.lines, key=lambda line: line.target.span.start)
        nodes = (node for line in lines for node in (line.reference, *line.nodes()))
        return [*nodes, *self.extras]

    @cached_property
    def range_indexes(self) -> set[str]:
        """The indexes that have values: by a `for`, or by use as both, in `b[k]*x^k`."""
        names = {loop.index for line in self.lines for loop in line.ranges}
        for line in self.lines:
            nodes = (line.reference, *line.nodes())
            indexes = {i for n in tree.walk(*nodes) if isinstance(n, Index) for i in n.indexes}
            both = (name.name for name in values_in(*nodes) if name in indexes)
            names |= {
                name for name in both if name not in ("i", "t") and not self.has_meaning(name)
            }
        return names

    @cached_property
    def row_indexes(self) -> set[str]:
        """i and t, and any free index that can only mean the rows of a column."""
        names = {name for name in "it" if not self.has_meaning(name)} - self.range_indexes
        names |= self.script.series.letters & {"t"}
        for node in tree.walk(*self.roots):
            if not isinstance(node, Index) or not isinstance(node.base, Name):
                continue
            first, column = node.indexes[0], self.columns.get(node.base.name)
            if lag := lag_of(first):
                names.add(lag[0])
            elif isinstance(first, Name) and not self.has_meaning(first.name) and column:
                names |= {first.name} if len(node.indexes) > len(column.entry_shape) else set()
        return names

    @cached_property
    def has_lags(self) -> bool:
        nodes = list(tree.walk(*self.roots))
        sums = (n for n in nodes if isinstance(n, Call) and n.name == "cumsum")
        by_row = {*self.columns, *self.row_indexes}
        return any(isinstance(n, Index) and lag_of(n.indexes[0]) for n in nodes) or any(
            self.sources_in(total) & by_row for total in sums
        )

    @cached_property
    def recursions(self) -> dict[str, list[Line]]:
        """For each definition that needs its own past, the lines that unfold together with it."""
        return {
            line.name: group
            for group in definition_groups(self.definitions.values())
            if group[1:] or group[0].name in dict(lags_in(group[0]))
            for line in group
        }

    @cached_property
    def bounds(self) -> frozenset[str]:
        """The names behind the limits of truncation and of censoring, other than outcomes."""
        given = (x for line in self.variables.values() for x in line.modifiers.values())
        limits = (x[end] for x in given for end in ("lower", "upper", "after", "by") if end in x)
        return self.sources_in(*limits).difference(self.variables)

    @cached_property
    def unknowns(self) -> tuple[str, ...]:
        """Those with a line first, as written; then the rest, as they first appear."""
        lines = sorted(self.variables.values(), key=lambda line: line.target.span.start)
        names = [*(line.name for line in lines), *(name.name for name in values_in(*self.roots))]
        return tuple(name for name in dict.fromkeys(names) if self._is_unknown(name))

    def has_meaning(self, name: str) -> bool:
        known = (self.columns, self.variables, self.definitions, self.script.constants)
        return any(name in names for names in known)

    def is_built_in(self, name: str) -> bool:
        return (name in BUILT_IN or name == "I") and not self.has_meaning(name)

    def is_identity(self, node: Node) -> bool:
        return node == Name("I") and self.is_built_in("I")

    def _is_unknown(self, name: str) -> bool:
        if name in self.columns or name in self.definitions or name in self.script.constants:
            return False
        return name in self.variables or not (self.is_built_in(name) or name in self.range_indexes)

    def is_observed(self, name: str) -> bool:
        return name in self.variables and (name in self.columns or name in self.definitions)

    def family_of(self, name: str) -> Family | None:
        line = self.variables.get(name)
        return line.distribution.family if line and line.distribution else None

    def is_class(self, name: str) -> bool:
        family = self.family_of(name)
        return family is not None and family.is_categorical

    def index_kind(self, index: Node, line: Line | None) -> IndexKind:
        """A bound index is a column or a class that the line's left side runs over."""
        if is_literal(index):
            return "literal"
        if lag_of(index):
            return "lag"
        if not isinstance(index, Name):
            return "value"
        if index.name in self.row_indexes:
            return "row"
        if not self.has_meaning(index.name) or index.name in self.range_indexes:
            return "free"
        return "bound" if line and index in line.indexes else "value"

    def target_indexes(self, line: Line) -> list[Name]:
        """The indexes on the line's left side, other than the row."""
        return [index for index in line.indexes if self.index_kind(index, line) != "row"]

    def group_indexes(self, line: Line | None) -> list[Name]:
        """The columns over whose labels the line runs, in place of the rows."""
        if line is None or len(self.target_indexes(line)) < len(line.indexes):
            return []
        bound = (index for index in line.indexes if self.index_kind(index, line) == "bound")
        return [index for index in bound if index.name in self.columns]

    @cached_property
    def _owners(self) -> dict[int, Line]:
        return {id(node): line for line in self.lines for node in tree.walk(*line.nodes())}

    def free_indexes(self, line: Line) -> list[str]:
        """Free indexes on the right side that the left side lacks and no sum takes up."""
        return list(dict.fromkeys(i for node in line.nodes() for i in self._free(node, line)))

    def open_indexes(self, root: Node) -> list[str]:
        """The same within one expression: those over which a function of a vector may run."""
        return list(dict.fromkeys(self._free(root, self._owners.get(id(root)))))

    def summed_indexes(self, call: Call) -> list[str]:
        line = self._owners.get(id(call))
        return self._summed(self._free(call.arguments[0], line), line)

    def _free(self, node: Node, line: Line | None, into_sums: bool = True) -> list[str]:
        is_sum = self.sums(node)
        if is_sum and not into_sums:
            return []
        free = [i for child in tree.children(node) for i in self._free(child, line, into_sums)]
        for index in node.indexes if isinstance(node, Index) else ():
            is_on_left = line is not None and index in line.indexes
            if (
                isinstance(index, Name)
                and self.index_kind(index, line) == "free"
                and not is_on_left
            ):
                free.append(index.name)
        summed = self._summed(free, line) if is_sum else ()
        return [index for index in free if index not in summed]

    def _summed(self, inside: list[str], line: Line | None) -> list[str]:
        """Of several indexes, a sum takes those used only within it; of those, the repeated."""
        if len(set(inside)) > 1:
            nodes = line.nodes() if line else []
            outside = {i for node in nodes for i in self._free(node, line, into_sums=False)}
            inside = [index for index in inside if index not in outside] or inside
            inside = [index for index in inside if inside.count(index) > 1] or inside
        return list(dict.fromkeys(inside))

    def is_over_rows(self, node: Node) -> bool:
        """Whether the node sums up its rows; min and max of a vector are per row."""
        if not (isinstance(node, Call) and self.script.is_statistic(node)):
            return False
        if self.unknowns_in(node):
            return False
        extreme = self.script.function(node).name in EXTREMES
        return not (extreme and holds_vector(node, self.vectors))

    def sums(self, node: Node) -> bool:
        return isinstance(node, Call) and self.script.function(node).name in REDUCTIONS

    @cached_property
    def _sources(self) -> dict[str, frozenset[str]]:
        sources: dict[str, frozenset[str]] = {}
        for name, line in self.definitions.items():
            group = self.recursions.get(name, [line])
            names = {n.name for n in tree.names_in(*(x for ln in group for x in ln.nodes()))}
            names -= {member.name for member in group}
            sources[name] = frozenset().union(*(sources.get(other, {other}) for other in names))
        return sources

    @cached_property
    def places(self) -> dict[str, int]:
        """Of the unknowns."""
        return {name: place for place, name in enumerate(self.unknowns)}

    def sources_in(self, *roots: Node) -> frozenset[str]:
        """The names that expressions use, with those behind each definition in its place."""
        names = tree.names_in(*roots)
        return frozenset[str]().union(*(self._sources.get(n.name, {n.name}) for n in names))

    def unknowns_in(self, *roots: Node) -> list[str]:
        """The unknowns that expressions use, directly or through definitions."""
        return sorted(self.sources_in(*roots) & self.places.keys(), key=self.places.__getitem__)

    def is_of_columns(self, node: Node) -> bool:
        """Whether an expression uses a column, and no unknown."""
        return not self.unknowns_in(node) and not self.sources_in(node).isdisjoint(self.columns)

    def behind(self, node: Node) -> Node:
        """The expression that a defined name stands for; any other node is itself."""
        plain = (
            self.definitions.keys() - self.recursions.keys()
            if self.recursions
            else self.definitions
        )
        while is_reference(node) and base_name(node) in plain:
            node = self.definitions[base_name(node)].nodes()[0]
        return node

    def is_in_data(self, name: str) -> bool:
        """Whether the data have a column of that name, used or not, or its numbered parts."""
        return any(name + end in self.headers for end in ("", "1", "_1", ".1", "[1]"))

    def unused_headers(self) -> list[str]:
        used = {header for match in self.matches.values() for header in match.headers}
        return [header for header in self.headers if header not in used]

    @cached_property
    def _spans(self) -> dict[str, Span]:
        return {node.name: node.span for node in reversed(tree.names_in(*self.roots))}

    def span_of(self, name: str) -> Span:
        return self._spans.get(name, Span())


def values_in(*roots: Node) -> Iterator[Name]:
    """The names that are used for their values, and not just as an index."""
    indexes: set[int] = set()
    for node in tree.walk(*roots):
        if isinstance(node, Index):
            indexes |= {
                id(i.left if isinstance(i, Binary) and lag_of(i) else i) for i in node.indexes
            }
        elif isinstance(node, Name) and id(node) not in indexes:
            yield node


def holds_vector(root: Node, vectors: Collection[str]) -> bool:
    """Whether an expression of data may have several elements a row."""
    match root:
        case Name(name):
            return name in vectors
        case tree.Vector() | Call("bs" | "ns" | "poly", (_, _)):
            return True
        case Binary("·") | Call("sum" | "prod"):
            return False
        case Index(_, indexes) if any(map(is_literal, indexes)):
            return False
    return any(holds_vector(child, vectors) for child in tree.children(root))
