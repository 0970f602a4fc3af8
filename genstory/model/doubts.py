"""Notices about what is allowed, but worth a second look."""

import re
from collections.abc import Iterator

from genstory.errors import Notice, listed
from genstory.model.calls import Written
from genstory.model.scope import Scope
from genstory.model.shapes import Shapes
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Name, Number


def doubts(shapes: Shapes) -> Iterator[Notice]:
    scope, laws = shapes.scope, shapes.ranks.laws
    yield from _counted_from_zero(shapes)
    used = set(scope.unknowns_in(*(node for line in scope.lines for node in line.nodes())))
    for name, line in scope.draws.items():
        if scope.is_observed(name) and not scope.unknowns_in(*line.nodes()):
            yield Notice(
                "no_unknown",
                f"{name} is observed, and its line has no unknown. If that line is a prior, "
                "add once to it, and the column is ignored.",
                (name,),
            )
        elif name in scope.places and name not in used:
            message = f"Nothing depends on {name}, so the data say nothing about it."
            yield Notice("unused", message, (name,))
        yield from _doubtful_spread(scope, laws[name])
    unused = scope.unused_headers()
    for name in scope.unknowns:
        if unused and name not in scope.draws and re.fullmatch(r"[xX]_?[0-9]*", name):
            message = f"{name} is not a column, so it is fitted. Unused columns: {listed(unused)}."
            yield Notice("not_a_column", message, (name,))
    mentioned = {name.name for name in tree.names_in(*scope.script.statements, *scope.extras)}
    for name, value in scope.script.constants.items():
        if name not in mentioned and not isinstance(value, str):
            yield Notice("unused", f"The story does not use the constant {name}.", (name,))


def _counted_from_zero(shapes: Shapes) -> Iterator[Notice]:
    picked: dict[str, set[float]] = {}
    for node in tree.walk(*shapes.scope.roots):
        match node:
            case tree.Index(Name(name), (Number(place),)) if shapes.ranks.of.get(name):
                picked.setdefault(name, set()).add(place)
    for name, places in picked.items():
        axis = shapes.axes_of(name)[0]
        labels = shapes.labels[axis.name]
        if min(places) == 1 and labels == tuple(range(axis.size)) and not shapes.is_grouped(name):
            message = f"{name} is numbered from 0, so {name}[1] is its second element."
            yield Notice("numbered_from_zero", message, (name,))


def _doubtful_spread(scope: Scope, law: Written) -> Iterator[Notice]:
    if law.family.name != "Normal" or "sigma" not in law.positional:
        return
    spread, keyword = law.given["sigma"], None
    match spread:
        case Name(name) if re.fullmatch(r"(sigma|tau|s)_?2", canonical(name)):
            first = name[:-1] + "1"
            keyword = None if first in scope.places or scope.has_meaning(first) else f"var={name}"
        case Binary("/", Number(1), Name(name)) if name in scope.places:
            keyword = f"precision={name}"
    if keyword:
        text = to_text(spread)
        message = f"{text} is read as a standard deviation. If it is a variance, write {keyword}."
        yield Notice("spread", message, tuple(scope.unknowns_in(spread)))
