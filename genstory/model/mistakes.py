"""Refuse stories that could be read, but almost surely not as they were meant."""

from collections.abc import Iterator

from genstory.errors import Notice, StoryError, listed, nearest
from genstory.library.family import SIMPLEX, UNIT
from genstory.model.calls import Written
from genstory.model.scope import Scope, values_in
from genstory.names import one_edit_apart
from genstory.syntax import tree
from genstory.syntax.printing import name_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Unary

_TAKEN_FOR = {
    "pi": "Write 3.141592653589793 for the number",
    "e": "Write exp(…) for a power of Euler's number",
    "i": "Add a column if the row's number is meant",
    "t": "Add a column if time is meant",
}


def refuse_mistakes(scope: Scope) -> None:
    if not any(map(scope.is_observed, scope.draws)):
        line = list(scope.draws.values())[-1] if scope.draws else None
        raise StoryError(
            "nothing is observed: no drawn name is a column of the data.",
            line.target.span if line else None,
            fix=column_offer(scope, line.name) if line else "Give the outcome a distribution.",
        )
    for name in scope.unknowns:
        if name not in scope.draws:
            _refuse_misspelling(scope, name)
            _refuse_reserved(scope, name)
    for name in scope.script.labels:
        if name not in scope.columns and name not in scope.draws:
            fix = f"The columns that the story uses are {listed(scope.columns)}."
            raise StoryError(f"labels= names {name}, which the story does not use.", fix=fix)


def column_offer(scope: Scope, name: str) -> str:
    unused = scope.unused_headers()
    likely = nearest(name, unused) or (unused[0] if len(unused) == 1 else None)
    if likely:
        return f"Did you mean the column {name_text(likely)}? Write it in place of {name}."
    columns = listed(map(name_text, unused or scope.headers), 20)
    return f"Use a column's name in place of {name}: {columns or 'but the data have none'}."


def _refuse_misspelling(scope: Scope, name: str) -> None:
    used = {n.name for line in scope.lines for n in tree.names_in(*line.nodes())}
    idle = [
        n for n in scope.order if n not in used and not scope.is_observed(n) and n in scope.draws
    ]
    for others, what in ((scope.unused_headers(), "column"), (idle, "name")):
        close = [other for other in others if len(name) >= 4 and one_edit_apart(name, other)]
        if close:
            raise StoryError(
                f"{name} has no line and no data, and the {what} {close[0]} is not used.",
                scope.span_of(name),
                fix=f"Did you mean {name_text(close[0])}? If {name} is a parameter, "
                f"say so with {name} ~ Flat().",
            )
    for node in tree.walk(*scope.roots):
        if isinstance(node, Binary) and node.operator == "^" and node.right == Name(name):
            if name.startswith("T") and scope.has_meaning(name[1:]):
                fix = f"Write ^T {name[1:]} with a space, or ·{name[1:]}."
                raise StoryError(f"^{name} reads as a power.", node.right.span, fix=fix)


def _refuse_reserved(scope: Scope, name: str) -> None:
    if name not in _TAKEN_FOR:
        return
    laws = (line.law for line in scope.draws.values() if line.law)
    if any(Name(name) == found for law in laws for found in _probabilities(law)):
        return
    for node in tree.walk(*scope.roots):
        if isinstance(node, Binary | Unary | Call) and Name(name) in tree.children(node):
            if any(found.name == name for found in values_in(*scope.roots)):
                raise StoryError(
                    f"{name} has no line and no data, so it would be fitted as a parameter.",
                    next(child.span for child in tree.children(node) if child == Name(name)),
                    fix=f"{_TAKEN_FOR[name]}, or {name} ~ Flat() for a parameter.",
                )


def _probabilities(law: Written) -> Iterator[Node]:
    for argument in law.arguments:
        node = law.given[argument.name]
        for part in node.elements if isinstance(node, tree.Vector) else (node,):
            if argument.domain in (UNIT, SIMPLEX):
                yield part.base if isinstance(part, Index) else part
    for component in law.components:
        yield from _probabilities(component)


def doubts(scope: Scope) -> Iterator[Notice]:
    """What is allowed, but worth a second look."""
    used = set(scope.unknowns_in(*(node for line in scope.lines for node in line.nodes())))
    for name, line in scope.draws.items():
        if scope.is_observed(name) and not scope.unknowns_in(*line.nodes()):
            yield Notice(
                "no_unknown",
                f"{name} is observed, and its line has no unknown. If that line is a prior, "
                "add once to it, and the column is ignored.",
                (name,),
            )
        elif name in scope.unknowns and name not in used:
            message = f"Nothing depends on {name}, so the data say nothing about it."
            yield Notice("unused", message, (name,))
