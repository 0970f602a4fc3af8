"""A story as one line for each name, checked as far as it can be without data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from genstory.errors import StoryError, suggestion
from genstory.library.families import find_family
from genstory.library.family import Family
from genstory.library.functions import FUNCTIONS, Function, find_function
from genstory.model.calls import Written, read_law, read_modifiers
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.parse import parse
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Text, Unary

MAXIMUM_LINES = 2_000


@dataclass(frozen=True, eq=False)
class Line:
    """A draw or a definition of one name."""

    name: str
    target: Node
    indexes: tuple[Name, ...] = ()
    ranges: tuple[tree.Range, ...] = ()
    value: Node | None = None  # of a definition
    law: Written | None = None  # of a draw
    modifiers: Mapping[str, Mapping[str, Node]] = field(default_factory=dict)
    transform: Node | None = None  # the invertible function of the data that is drawn
    is_implied: bool = False  # not written, but needed to read what was
    text: str = ""  # of a definition, as written

    def nodes(self) -> list[Node]:
        """The expressions on the right side."""
        modified = (node for given in self.modifiers.values() for node in given.values())
        return [
            *([self.value] if self.value else []),
            *(self.law.nodes() if self.law else []),
            *modified,
        ]


@dataclass(frozen=True, eq=False)
class Script:
    """All that was given before the data."""

    text: str
    statements: tuple[tree.Statement, ...]
    constants: Mapping[str, Any]
    labels: Mapping[str, Sequence[Any]]
    functions: Mapping[str, Function]
    families: tuple[Family, ...]
    spellings: Mapping[str, str]  # from each name's canonical form to its first spelling

    def function(self, call: Call) -> Function:
        found = self.functions.get(canonical(call.name)) or find_function(call.name)
        if found is not None:
            return found
        if find_family(call.name):
            fix = f"Draw it on a line of its own, with ~ and not =: u ~ {to_text(call)}."
            raise StoryError(f"{call.name} is a distribution, not a function.", call.span, fix=fix)
        names = [*(function.name for function in FUNCTIONS), *self.functions]
        product = f"For a product write {call.name}*(…); pass your own function in functions=."
        close = suggestion(call.name, names) if len(call.name) > 2 else ""
        raise StoryError(f"{call.name} is not a function.", call.span, fix=close or product)

    def spelled(self, name: str) -> str:
        return self.spellings.get(canonical(name), name)

    def normalised[Kind: Node](self, root: Kind) -> Kind:
        """A copy with one spelling for each name and one for a dot product."""
        return tree.rewrite(root, self._normal_form)

    def _normal_form(self, node: Node) -> Node:
        match node:
            case Name(name):
                return replace(node, name=self.spelled(name))
            case tree.Range(index):
                return replace(node, index=self.spelled(index))
            case Call("dot", (left, right), ()):
                return Binary("·", left, right, span=node.span)
            case Index(Index(base, first, False), second, False):
                return Index(base, (*first, *second), span=node.span)
        return node


def read_script(
    text: str,
    constants: Mapping[str, Any] | None = None,
    labels: Mapping[str, Sequence[Any]] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    families: Sequence[Family] = (),
) -> Script:
    statements = parse(text)
    if not any(isinstance(statement, tree.DrawStatement) for statement in statements):
        span = statements[0].span if statements else None
        raise StoryError("the story has no draw.", span, fix="Add one, like y ~ Normal(mu, sigma).")
    if len(statements) > MAXIMUM_LINES:
        raise StoryError(
            f"the story has more than {MAXIMUM_LINES:,} lines.",
            statements[MAXIMUM_LINES].span,
            fix="Use vectors and indexes in place of repeated lines.",
        )
    spellings = {canonical(n.name): n.name for n in reversed(tree.names_in(*statements))}
    own = {canonical(n): Function(n, f, arity=None) for n, f in (functions or {}).items()}
    script = Script(text, statements, {}, {}, own, tuple(families), spellings)
    script = replace(
        script,
        statements=tuple(map(script.normalised, statements)),
        constants={script.spelled(name): value for name, value in (constants or {}).items()},
        labels={script.spelled(name): value for name, value in (labels or {}).items()},
    )
    lines = written_lines(script)
    check_calls(script, [node for line in lines for node in (line.target, *line.nodes())])
    ordered_names(lines)
    return script


def check_calls(script: Script, roots: Iterable[Node]) -> None:
    for call in (node for node in tree.walk(*roots) if isinstance(node, Call)):
        arity = script.function(call).arity
        if call.keywords or not call.arguments or arity not in (None, len(call.arguments)):
            wanted = {None: "one argument or more", 1: "one argument"}.get(
                arity, f"{arity} arguments"
            )
            fix = f"Give it {wanted}, without keywords."
            raise StoryError(f"{call.name} takes {wanted}.", call.span, fix=fix)


def written_lines(script: Script) -> list[Line]:
    """One line for each target. A target that is a function of names goes by its text."""
    lines: list[Line] = []
    for statement in script.statements:
        if isinstance(statement, tree.DefinitionStatement) and not is_pin(statement):
            name, indexes = _named(statement.target)
            line = Line(name, statement.target, indexes, statement.ranges, statement.value)
            lines.append(replace(line, text=to_text(statement)))
        elif isinstance(statement, tree.DrawStatement):
            lines.extend(_draw_line(script, statement, target) for target in statement.targets)
    refuse_repeats(lines)
    return lines


def _draw_line(script: Script, statement: tree.DrawStatement, target: Node) -> Line:
    own = script.normalised(statement)  # a copy, so that `a, b ~` share no axis by accident
    law = None if own.law is None else read_law(own.law, script.families)
    name, indexes = _named(target)
    return Line(name, target, indexes, own.ranges, law=law, modifiers=read_modifiers(own.modifiers))


def is_literal(node: Node) -> bool:
    negative = isinstance(node, Unary) and node.operator == "-" and isinstance(node.operand, Number)
    return isinstance(node, Number | Text) or negative


def is_pin(statement: tree.Statement) -> bool:
    if not isinstance(statement, tree.DefinitionStatement):
        return False
    return isinstance(statement.target, Index) and any(map(is_literal, statement.target.indexes))


def _named(target: Node) -> tuple[str, tuple[Name, ...]]:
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


def current_names(*roots: Node) -> list[Name]:
    """The names that are used, other than at an earlier row."""
    lagged = {
        id(node.base)
        for node in tree.walk(*roots)
        if isinstance(node, Index) and lag_of(node.indexes[0])
    }
    return [name for name in tree.names_in(*roots) if id(name) not in lagged]


def ordered_names(lines: Sequence[Line]) -> list[str]:
    """The names with lines, each after those it uses, and otherwise as written."""
    places = {line.name: line for line in lines}
    defined = {line.name for line in lines if line.value is not None}
    graph: dict[str, list[str]] = {name: [] for name in places}
    for line in lines:
        # A draw may look back at anything; a definition at anything but a definition.
        earlier = [n for n in tree.names_in(*line.nodes()) if n.name in defined and line.value]
        recorded = {id(n) for n in tree.names_in(*line.modifiers.get("censored", {}).values())}
        used = (n for n in (*current_names(*line.nodes()), *earlier) if id(n) not in recorded)
        graph[line.name] += [name.name for name in used if name.name in places]
    sorter = TopologicalSorter(graph)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise StoryError(
            f"{cycle[0]} depends on itself: {' → '.join(cycle)}.",
            places[cycle[0]].target.span,
            fix="Rename one of them. Only a drawn name can use its own past, as in y[t-1].",
        ) from None
    order, ready, written = list[str](), list[str](), {name: k for k, name in enumerate(places)}
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=written.__getitem__, reverse=True)
        order.append(ready.pop())
        sorter.done(order[-1])
    return order
