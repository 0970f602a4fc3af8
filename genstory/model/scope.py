"""What each name in a story is: data, a constant, a definition, an index or an unknown."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Literal

from genstory.data.table import Column, Table
from genstory.errors import Notice, Span, StoryError
from genstory.model.columns import Match, match_columns, read_column
from genstory.model.lines import Line, lag_of, ordered_definitions, ordered_names, refuse_repeats
from genstory.model.script import Script, is_literal, is_pin, written_lines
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
    vectors: frozenset[str]  # the data with several elements a row

    @cached_property
    def lines(self) -> list[Line]:
        both = ((self.definitions.get(name), self.draws.get(name)) for name in self.order)
        return [line for pair in both for line in pair if line]

    @cached_property
    def roots(self) -> list[Node]:
        """Every expression, in the order written."""
        lines = sorted(self.lines, key=lambda line: line.target.span.start)
        own = (node for line in lines for node in (line.reference, *line.nodes()))
        return [*own, *self.extras]

    @cached_property
    def range_indexes(self) -> set[str]:
        """The indexes that have values: by a `for`, or by use as both, in `b[k]*x^k`."""
        found = {loop.index for line in self.lines for loop in line.ranges}
        for line in self.lines:
            nodes = (line.reference, *line.nodes())
            indexes = {i for n in tree.walk(*nodes) if isinstance(n, Index) for i in n.indexes}
            both = (name.name for name in values_in(*nodes) if name in indexes)
            found |= {
                name for name in both if name not in ("i", "t") and not self.has_meaning(name)
            }
        return found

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

    def family_of(self, name: str) -> str | None:
        line = self.draws.get(name)
        return line.law.family.name if line and line.law else None

    def is_class(self, name: str) -> bool:
        return self.family_of(name) in ("Bernoulli", "Categorical")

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
        found = [i for child in tree.children(node) for i in self._free(child, line, into_sums)]
        for index in node.indexes if isinstance(node, Index) else ():
            is_own = line is not None and index in line.indexes
            if isinstance(index, Name) and self.index_kind(index, line) == "free" and not is_own:
                found.append(index.name)
        summed = self._summed(found, line) if is_sum else ()
        return [index for index in found if index not in summed]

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
        extreme = self.script.function(node).name in ("min", "max")
        return not (extreme and _holds_vector(node, self.vectors))

    def sums(self, node: Node) -> bool:
        return isinstance(node, Call) and self.script.function(node).name == "sum"

    @cached_property
    def _sources(self) -> dict[str, frozenset[str]]:
        found: dict[str, frozenset[str]] = {}
        for name, line in self.definitions.items():
            used = (found.get(n.name, {n.name}) for n in tree.names_in(*line.nodes()))
            found[name] = frozenset().union(*used)
        return found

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
        while is_reference(node) and base_name(node) in self.definitions:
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


def read_scope(script: Script, table: Table, penalty: Node | None = None) -> Scope:
    extras = [*_conditions(script), *([penalty] if penalty else [])]
    written = written_lines(script)
    matches, notices = match_columns(
        _seekers(script, written, extras), _priors(script, written), table
    )
    if "i" in matches:  # x^(i) is then a power
        script = replace(
            script, statements=tuple(tree.rewrite(s, _as_power) for s in script.statements)
        )
        written = written_lines(script)
    data = _data_names(script, written, set(matches))
    _refuse_redefinitions(script, written, table)
    columns = {
        name: read_column(name, match, table, script.labels) for name, match in matches.items()
    }
    is_fixed = _fixed_numbers(script, written, columns)
    lines = [plain for line in written for plain in plain_lines(script, line, data, is_fixed)]
    refuse_repeats(lines)
    definitions = {line.name: _by_row(line, columns) for line in ordered_definitions(lines)}
    drawn = {line.name: _by_row(line, columns) for line in lines if line.value is None}
    for line in drawn.values():
        _check_draw(line, definitions.get(line.name), data)
    vectors = _vector_names(definitions.values(), columns)

    def is_constant(call: Call) -> bool:
        if not script.is_statistic(call) or any(n.name not in data for n in values_in(call)):
            return False
        return script.function(call).name in ("mean", "sd") or not _holds_vector(call, vectors)

    order = ordered_names(lines, is_constant)
    assumed = (n for match in matches.values() for h in match.headers for n in table[h].notices)
    return Scope(
        script,
        columns,
        matches,
        {name: drawn[name] for name in order if name in drawn and drawn[name].law},
        definitions,
        tuple(order),
        tuple(extras),
        tuple(table),
        (*table.notices, *dict.fromkeys(assumed), *notices),
        frozenset(vectors),
    )


def _holds_vector(root: Node, vectors: Collection[str]) -> bool:
    """Whether an expression of data may have several elements a row."""
    match root:
        case Name(name):
            return name in vectors
        case tree.Vector():
            return True
        case Binary("·") | Call("sum"):
            return False
        case Index(_, indexes) if any(map(is_literal, indexes)):
            return False
    return any(_holds_vector(child, vectors) for child in tree.children(root))


def _vector_names(definitions: Iterable[Line], columns: Mapping[str, Column]) -> set[str]:
    found = {name for name, column in columns.items() if column.entry_shape}
    for line in definitions:
        if line.value and _holds_vector(line.value, found):
            found.add(line.name)
    return found


def _as_power(node: Node) -> Node:
    if isinstance(node, Index) and node.raised:
        return Binary("^", node.base, node.indexes[0], span=node.span)
    return node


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
    found, fixed = set(columns), {*BUILT_IN, *script.constants}
    for line in ordered_definitions(lines):
        if all(node.name in found or node.name in fixed for node in values_in(*line.nodes())):
            found.add(line.name)
    return found


def _fixed_numbers(
    script: Script, lines: Sequence[Line], columns: Mapping[str, Column]
) -> Callable[[Node], bool]:
    """A test for a column's max or min, and for names defined from numbers and statistics."""
    scalars, names = {Name(n) for n, c in columns.items() if not c.entry_shape}, set[Node]()
    drawn = {line.name for line in lines if line.value is None}

    def is_fixed(node: Node) -> bool:
        if isinstance(node, Call):
            return script.is_statistic(node) and node.arguments[0] in scalars
        return isinstance(node, Name) and node in names

    for line in ordered_definitions(lines):
        if line.name not in drawn and not references(script, line.nodes()[0], is_fixed):
            names.add(Name(line.name))
    return is_fixed


def _refuse_redefinitions(script: Script, lines: Sequence[Line], table: Table) -> None:
    for line in lines:
        for reference in references(script, line.target) if line.value else ():
            if (name := base_name(reference)) in table:
                raise StoryError(
                    f"{name} is a column of the data, so it cannot be defined too.",
                    reference.span,
                    fix=f"Move {name} to the right side."
                    if len(references(script, line.target)) > 1
                    else f"Give the definition another name; or, if {name} is observed with "
                    f"noise, draw it: {name} ~ Normal(…, sigma).",
                )
        if line.name in script.constants:
            fix = "Remove it from constants=, or remove this line."
            raise StoryError(f"{line.name} is also in constants=.", line.target.span, fix=fix)


def _check_draw(line: Line, definition: Line | None, data: set[str]) -> None:
    written = definition and (not definition.is_implied or is_reference(definition.target))
    if definition and written and line.name not in data:
        lacking = [n.name for n in values_in(*definition.nodes()) if n.name not in data]
        raise StoryError(
            f"{line.name} is both drawn and defined, which only data can be, "
            f"and {lacking[0] if lacking else 'it'} has no data.",
            line.target.span,
            fix="Keep one of the two lines, or check the column's name.",
        )
    if line.law is None and line.name not in data and definition is None:
        raise StoryError(
            f"{line.name} ~ ? conditions on {line.name}, but the data have no such column.",
            line.target.span,
            fix=f"Check the column's name. A parameter with no prior is {line.name} ~ Flat().",
        )


def _by_row(line: Line, columns: Mapping[str, Column]) -> Line:
    """`y[school] ~ …` is about rows when each school has just one."""
    if line.name not in columns or not line.indexes or line.indexes[0].name not in columns:
        return line
    groups = columns[line.indexes[0].name]
    one_each = len(groups.factorised[0]) == groups.values.size
    return replace(line, indexes=line.indexes[1:]) if one_each else line
