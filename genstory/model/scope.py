"""What each name in a story is: data, a constant, a definition, an index or an unknown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Literal

from genstory.data.table import Column, Table
from genstory.errors import Notice, Span, StoryError
from genstory.model.columns import Match, match_columns, read_column
from genstory.model.script import (
    Line,
    Script,
    is_literal,
    is_pin,
    lag_of,
    ordered_names,
    refuse_repeats,
    written_lines,
)
from genstory.model.targets import base_name, is_reference, plain_lines, references
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node

type IndexKind = Literal["row", "lag", "literal", "free", "bound", "value"]

BUILT_IN = {"inf": inf, "Inf": inf, "true": 1.0, "True": 1.0, "false": 0.0, "False": 0.0}


@dataclass(frozen=True, eq=False)
class Scope:
    script: Script
    columns: Mapping[str, Column]
    matches: Mapping[str, Match]
    draws: Mapping[str, Line]  # each after those it uses
    definitions: Mapping[str, Line]
    order: tuple[str, ...]
    extras: tuple[Node, ...]  # constraints, pins and the penalty
    headers: tuple[str, ...]
    notices: tuple[Notice, ...]

    @property
    def lines(self) -> list[Line]:
        both = ((self.definitions.get(name), self.draws.get(name)) for name in self.order)
        return [line for pair in both for line in pair if line]

    @cached_property
    def roots(self) -> list[Node]:
        """Every expression, in the order written."""
        lines = sorted(self.lines, key=lambda line: line.target.span.start)
        own = (node for line in lines for node in (reference_to(line), *line.nodes()))
        return [*own, *self.extras]

    @cached_property
    def range_indexes(self) -> set[str]:
        return {loop.index for line in self.lines for loop in line.ranges}

    @cached_property
    def row_indexes(self) -> set[str]:
        """i and t, and any free index that can only mean the rows of a column."""
        found = {name for name in "it" if not self.has_meaning(name)} - self.range_indexes
        for node in tree.walk(*self.roots):
            if not isinstance(node, Index) or not isinstance(node.base, Name):
                continue
            first, column = node.indexes[0], self.columns.get(node.base.name)
            if lag := lag_of(first):
                found.add(lag[0])
            elif isinstance(first, Name) and not self.has_meaning(first.name) and column:
                found |= {first.name} if len(node.indexes) > len(column.entry_shape) else set()
        return found

    @cached_property
    def has_lags(self) -> bool:
        return any(isinstance(n, Index) and lag_of(n.indexes[0]) for n in tree.walk(*self.roots))

    @cached_property
    def unknowns(self) -> tuple[str, ...]:
        """Those with a line first, as written; then the rest, as they first appear."""
        lines = sorted(self.draws.values(), key=lambda line: line.target.span.start)
        names = [*(line.name for line in lines), *(name.name for name in values_in(*self.roots))]
        return tuple(name for name in dict.fromkeys(names) if self._is_unknown(name))

    def has_meaning(self, name: str) -> bool:
        known = (self.columns, self.draws, self.definitions, self.script.constants)
        return any(name in names for names in known)

    def is_built_in(self, name: str) -> bool:
        return (name in BUILT_IN or name == "I") and not self.has_meaning(name)

    def is_identity(self, node: Node) -> bool:
        return node == Name("I") and self.is_built_in("I")

    def _is_unknown(self, name: str) -> bool:
        if name in self.columns or name in self.definitions or name in self.script.constants:
            return False
        return name in self.draws or not (self.is_built_in(name) or name in self.range_indexes)

    def is_observed(self, name: str) -> bool:
        return name in self.draws and (name in self.columns or name in self.definitions)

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

    def own_indexes(self, line: Line) -> list[Name]:
        """The indexes on the line's left side, other than the row."""
        return [index for index in line.indexes if self.index_kind(index, line) != "row"]

    def group_indexes(self, line: Line | None) -> list[Name]:
        """The columns over whose labels the line runs, in place of the rows."""
        if line is None or len(self.own_indexes(line)) < len(line.indexes):
            return []
        bound = (index for index in line.indexes if self.index_kind(index, line) == "bound")
        return [index for index in bound if index.name in self.columns]

    def free_indexes(self, line: Line) -> list[str]:
        """Free indexes on the right side that the left side lacks."""
        indexed = (node for node in tree.walk(*line.nodes()) if isinstance(node, Index))
        summed = {
            id(n) for call in tree.walk(*line.nodes()) if self.sums(call) for n in tree.walk(call)
        }
        found = (index for node in indexed if id(node) not in summed for index in node.indexes)
        free = (i for i in found if isinstance(i, Name) and self.index_kind(i, line) == "free")
        return list(dict.fromkeys(index.name for index in free if index not in line.indexes))

    def sums(self, node: Node) -> bool:
        return isinstance(node, Call) and self.script.function(node).name == "sum"

    @cached_property
    def _sources(self) -> dict[str, frozenset[str]]:
        found: dict[str, frozenset[str]] = {}
        for name, line in self.definitions.items():
            used = (found.get(n.name, {n.name}) for n in tree.names_in(*line.nodes()))
            found[name] = frozenset().union(*used)
        return found

    def unknowns_in(self, *roots: Node) -> list[str]:
        """The unknowns that expressions use, directly or through definitions."""
        names = tree.names_in(*roots)
        used = frozenset[str]().union(*(self._sources.get(n.name, {n.name}) for n in names))
        return [name for name in self.unknowns if name in used]

    def unused_headers(self) -> list[str]:
        used = {header for match in self.matches.values() for header in match.headers}
        return [header for header in self.headers if header not in used]

    def span_of(self, name: str) -> Span:
        return next(node.span for node in tree.names_in(*self.roots) if node.name == name)


def reference_to(line: Line) -> Node:
    """The line's left side as a plain name with its indexes."""
    name = Name(line.name, span=line.target.span)
    return Index(name, line.indexes, span=name.span) if line.indexes else name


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


def read_scope(script: Script, table: Table, penalty: Node | None = None) -> Scope:
    extras = [*_conditions(script), *([penalty] if penalty else [])]
    written = written_lines(script)
    matches, notices = match_columns(
        _seekers(script, written, extras), _priors(script, written), table
    )
    if "i" in matches:
        script = replace(
            script, statements=tuple(tree.rewrite(s, _as_power) for s in script.statements)
        )
        written = written_lines(script)
    data = _data_names(script, written, set(matches))
    _refuse_redefinitions(script, written, table)
    lines = [plain for line in written for plain in plain_lines(script, line, data.__contains__)]
    refuse_repeats(lines)
    columns = {
        name: read_column(name, match, table, script.labels) for name, match in matches.items()
    }
    for line in lines:
        _check_line(line, lines, data)
    order = ordered_names(lines)
    by_kind = {(line.name, line.value is None): _by_row(line, columns) for line in lines}
    draws = {n: by_kind[n, True] for n in order if (n, True) in by_kind and by_kind[n, True].law}
    definitions = {name: by_kind[name, False] for name in order if (name, False) in by_kind}
    all_notices = (*table.notices, *notices)
    return Scope(
        script,
        columns,
        matches,
        draws,
        definitions,
        tuple(order),
        tuple(extras),
        tuple(table),
        all_notices,
    )


def _as_power(node: Node) -> Node:
    raised = isinstance(node, Index) and node.raised
    return (
        Binary("^", node.base, node.indexes[0], span=node.span)
        if isinstance(node, Index) and raised
        else node
    )


def _conditions(script: Script) -> list[Node]:
    pins: list[Node] = [statement for statement in script.statements if is_pin(statement)]
    limits = (s for s in script.statements if isinstance(s, tree.ConstraintStatement))
    return [*pins, *limits]


def _seekers(script: Script, lines: Sequence[Line], extras: Sequence[Node]) -> list[str]:
    """The names that a column may stand behind."""
    own = {
        base_name(reference)
        for line in lines
        if line.value or {"once", "latent", "parameter"} & set(line.modifiers)
        for reference in references(script, line.target)
    }
    own |= {loop.index for line in lines for loop in line.ranges} | set(script.constants)
    roots = [*(node for line in lines for node in (line.target, *line.nodes())), *extras]
    return [
        name for name in dict.fromkeys(n.name for n in tree.names_in(*roots)) if name not in own
    ]


def _priors(script: Script, lines: Sequence[Line]) -> set[str]:
    fixed = {*BUILT_IN, "I", *script.constants}
    laws = (line for line in lines if line.law)
    known = {ln.name for ln in laws if all(n.name in fixed for n in values_in(*ln.nodes()))}
    return known | fixed


def _data_names(script: Script, lines: Sequence[Line], columns: set[str]) -> set[str]:
    """The columns, and the definitions made of nothing else."""
    found, by_name = set(columns), {line.name: line for line in lines if line.value}
    fixed = {*BUILT_IN, *script.constants}
    for name in ordered_names(list(by_name.values())):
        used = {node.name for node in values_in(*by_name[name].nodes())}
        if used <= found | fixed:
            found.add(name)
    return found


def _refuse_redefinitions(script: Script, lines: Sequence[Line], table: Table) -> None:
    for line in lines:
        for reference in references(script, line.target) if line.value else ():
            if (name := base_name(reference)) in table:
                raise StoryError(
                    f"{name} is a column of the data, so it cannot be defined too.",
                    reference.span,
                    fix=f"Give the definition another name; or, if {name} is observed with noise, "
                    f"draw it: {name} ~ Normal(…, sigma).",
                )
        if line.name in script.constants:
            fix = "Remove it from constants=, or remove this line."
            raise StoryError(f"{line.name} is also in constants=.", line.target.span, fix=fix)


def _check_line(line: Line, lines: Sequence[Line], data: set[str]) -> None:
    if line.value is not None:
        return
    definition = next((other for other in lines if other.name == line.name and other.value), None)
    if (
        definition
        and line.name not in data
        and (not definition.is_implied or is_reference(definition.target))
    ):
        lacking = [n.name for n in values_in(*definition.nodes()) if n.name not in data]
        raise StoryError(
            f"{line.name} is both drawn and defined, which only data can be, "
            f"and {lacking[0]} has no data.",
            line.target.span,
            fix="Keep one of the two lines, or check the column's name.",
        )
    if line.law is None and line.name not in data and definition is None:
        raise StoryError(
            f"{line.name} ~ ? conditions on {line.name}, but the data have no such column.",
            line.target.span,
            fix=f"Check the column's name. For a parameter with no prior write {line.name} ~ Flat().",
        )


def _by_row(line: Line, columns: Mapping[str, Column]) -> Line:
    """`y[school] ~ …` is about rows when each school has just one."""
    if line.name not in columns or not line.indexes or line.indexes[0].name not in columns:
        return line
    groups = columns[line.indexes[0].name]
    one_each = len(groups.factorised[0]) == groups.values.size
    return replace(line, indexes=line.indexes[1:]) if one_each else line
