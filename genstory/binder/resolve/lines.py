"""A line about one name, and the topological order of the lines."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from genstory.binder.resolve.calls import DistributionCall
from genstory.errors import StoryError
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Text, Unary


@dataclass(frozen=True, eq=False)
class Line:
    """A `~` line or a definition of one name."""

    name: str
    target: Node
    indexes: tuple[Name, ...] = ()
    ranges: tuple[tree.Range, ...] = ()
    value: Node | None = None  # of a definition
    distribution: DistributionCall | None = None  # of a `~` line
    modifiers: Mapping[str, Mapping[str, Node]] = field(default_factory=dict)
    transform: Node | None = None  # the invertible function of the data that is drawn
    inverse: Node | None = None  # the data, where the name stands for the transform's value
    conditions: tuple[Node, ...] = ()  # what an implied definition needs, as a root's inverse does
    is_implied: bool = False  # not written, but needed to read what was
    text: str = ""  # of a definition, as written
    starts: tuple["Start", ...] = ()  # of its own first rows, and of the names that it lags
    labels: tuple[Name, ...] = ()  # for each of which it has a series

    @property
    def reference(self) -> Node:
        """The left side as a plain name with its indexes."""
        name = Name(self.name, span=self.target.span)
        return Index(name, self.indexes, span=name.span) if self.indexes else name

    def nodes(self) -> list[Node]:
        """The expressions on the right side."""
        modified = (node for given in self.modifiers.values() for node in given.values())
        return [
            *([self.value] if self.value else []),
            *(self.distribution.nodes() if self.distribution else []),
            *modified,
            *(node for start in self.starts for node in start.line.nodes()),
            *self.labels,
        ]


@dataclass(frozen=True, eq=False)
class Start:
    """A line for one row of each series: 1 is the first, and 0 the one before it."""

    row: int
    line: Line
    text: str


def refuse_repeats(lines: Iterable[Line]) -> None:
    seen: dict[tuple[str, bool], Line] = {}
    for line in lines:
        first = seen.setdefault((line.name, line.value is None), line)
        if first is not line:
            verb = "drawn" if line.value is None else "defined"
            raise StoryError(
                f"{line.name} is already {verb} on line {first.target.span.line}.",
                line.target.span,
                fix="Keep one of the two lines, or rename one.",
            )


def lag_of(index: Node) -> tuple[str, int] | None:
    """(t, 2) for `t-2`."""
    match index:
        case Binary("-", Name(name), Number(steps)) if steps >= 1 and steps == int(steps):
            return name, int(steps)
    return None


def _lag(node: Node) -> tuple[str, int] | None:
    if isinstance(node, Index) and isinstance(node.base, Name) and (lag := lag_of(node.indexes[0])):
        return node.base.name, lag[1]
    return None


def lags_in(line: Line) -> list[tuple[str, int]]:
    """(y, 2) for each `y[t-2]`."""
    return list(dict.fromkeys(filter(None, map(_lag, tree.walk(*line.nodes())))))


def _parents(line: Line, is_constant: Callable[[Call], bool]) -> Iterator[str]:
    """The names that must come first: not the past, nor what only describes the data."""
    records = (line.modifiers.get(name, {}).values() for name in ("censored", "weighted"))
    skipped = {id(node) for nodes in records for node in nodes}
    if line.distribution and line.distribution.family.is_multinomial:
        n = line.distribution.given["n"]
        if isinstance(n, Call) and n.name == "sum" and Name(line.name) in tree.names_in(n):
            skipped.add(id(n))
    pending = line.nodes()
    while pending:
        node = pending.pop()
        if id(node) in skipped or (isinstance(node, Call) and is_constant(node)):
            continue
        if isinstance(node, Name):
            yield node.name
        elif isinstance(node, Index) and lag_of(node.indexes[0]):
            pending.extend(node.indexes[1:])
        else:
            pending.extend(tree.children(node))


def ordered_names(lines: Sequence[Line], is_constant: Callable[[Call], bool]) -> list[str]:
    """The names with lines, each after those it depends on, and otherwise as written."""
    return _sorted(lines, lambda line: _parents(line, is_constant))


def ordered_definitions(lines: Sequence[Line]) -> list[Line]:
    """The definitions, each after those it mentions, as far as recursions allow."""
    return [line for group in definition_groups(lines) for line in group]


def definition_groups(lines: Iterable[Line]) -> list[list[Line]]:
    """In order: each definition alone, or with those that need its past as it needs theirs."""
    by_name = {line.name: line for line in lines if line.value}
    uses = {
        name: [n.name for n in tree.names_in(*line.nodes()) if n.name in by_name]
        for name, line in by_name.items()
    }
    if not any(name in by_name for line in by_name.values() for name, _ in lags_in(line)):
        return [[by_name[name]] for name in _sorted([*by_name.values()], lambda ln: uses[ln.name])]
    reach: dict[str, set[str]] = {}
    for name in _sorted([*by_name.values()], _in_the_same_row):
        reached, pending = {name}, [name]
        while pending:
            pending += (new := set(uses[pending.pop()]) - reached)
            reached |= new
        reach[name] = reached
    groups: dict[frozenset[str], list[Line]] = {}
    for name in sorted(reach, key=lambda name: len(reach[name])):
        groups.setdefault(frozenset(reach[name]), []).append(by_name[name])
    return list(groups.values())


def _in_the_same_row(line: Line) -> Iterator[str]:
    nodes = list(tree.walk(*line.nodes()))
    past = {id(node.base) for node in nodes if isinstance(node, Index) and _lag(node)}
    return (node.name for node in nodes if isinstance(node, Name) and id(node) not in past)


def _sorted(lines: Sequence[Line], uses: Callable[[Line], Iterable[str]]) -> list[str]:
    places = {line.name: line for line in lines}
    graph: dict[str, list[str]] = {name: [] for name in places}
    for line in lines:
        graph[line.name] += [name for name in uses(line) if name in places]
    sorter = TopologicalSorter(graph)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) < 10 else [*cycle[:4], "…", *cycle[-4:]]
        raise StoryError(
            f"{cycle[0]} depends on itself: {' → '.join(shown)}.",
            places[cycle[0]].target.span,
            fix="Use another name on one side. A series can use its past, as in y[t-1].",
        ) from None
    written = {name: place for place, name in enumerate(places)}
    order, ready = list[str](), list[tuple[int, str]]()
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (written[name], name))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order


def is_literal(node: Node) -> bool:
    negative = isinstance(node, Unary) and node.operator == "-" and isinstance(node.operand, Number)
    return isinstance(node, Number | Text) or negative


def is_pin(statement: tree.Statement) -> bool:
    if not isinstance(statement, tree.DefinitionStatement):
        return False
    return isinstance(statement.target, Index) and any(map(is_literal, statement.target.indexes))


def name_and_indexes(target: Node) -> tuple[str, tuple[Name, ...]]:
    if isinstance(target, Name):
        return target.name, ()
    if isinstance(target, Index) and isinstance(target.base, Name):
        indexes = tuple(index for index in target.indexes if isinstance(index, Name))
        if len(indexes) < len(target.indexes) or len(set(indexes)) < len(indexes):
            name = target.base.name
            raise StoryError(
                f"a line is about all of {name}, so each index on its left is a name of its own.",
                target.span,
                fix=f"Write {name}[k] ~ …; for different priors, draw separate names and gather "
                f"them with {name} = [first, second].",
            )
        return target.base.name, indexes
    if not tree.names_in(target):
        raise StoryError("the left side names nothing.", target.span, fix="Put a name there.")
    indexed = next((node for node in tree.walk(target) if isinstance(node, Index)), None)
    indexes = tuple(i for i in indexed.indexes if isinstance(i, Name)) if indexed else ()
    return to_text(without_indexes(target, indexes)), indexes


def without_indexes(root: Node, indexes: tuple[Node, ...]) -> Node:
    return tree.rewrite(
        root, lambda x: x.base if isinstance(x, Index) and x.indexes == indexes else x
    )
