"""Refuse stories that could be read, but almost surely not as they were meant."""

import re
from collections.abc import Iterator, Mapping, Sequence

from genstory.errors import StoryError, listed, nearest, suggestion
from genstory.library.family import SIMPLEX, UNIT
from genstory.model.calls import Written
from genstory.model.lines import lag_of
from genstory.model.scope import Scope, values_in
from genstory.names import canonical, one_edit_apart
from genstory.syntax import tree
from genstory.syntax.printing import name_text, to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Unary

_AXIS_NAMES = ("chain", "draw", "row")
_FUNCTIONS = ("exp", "log", "ln", "sqrt", "sin", "cos", "tan", "tanh", "logit", "sigmoid")
_PRODUCT = re.compile(r"([^\W\d](?:_?[0-9])?)([^\W\d].*)")
_SHORT_WORDS = ("mu", "nu", "xi", "pi", "sd", "se")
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
    lineless = [name for name in scope.unknowns if name not in scope.draws]
    _refuse_false_lags(scope)
    _refuse_misspellings(scope, lineless)
    _refuse_other_readings(scope, lineless)
    _refuse_strays(scope)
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


def _refuse_strays(scope: Scope) -> None:
    used = {name.name for line in scope.lines for name in tree.names_in(line.target, *line.nodes())}
    for name in (*scope.unknowns, *scope.definitions):
        if name in _AXIS_NAMES:
            message = f"results use the name {name} for an axis."
            raise StoryError(
                message, scope.span_of(name), fix=f"Rename it, to {name}_ for example."
            )
        if name not in used and name not in scope.draws and name not in scope.definitions:
            others = [other for other in scope.unknowns if other in used]
            fix = suggestion(name, others, f"The parameters are {listed(others) or 'none'}.")
            raise StoryError(f"{name} is in no draw or definition.", scope.span_of(name), fix=fix)
    for name, line in scope.definitions.items():
        mentioned = tree.names_in(*line.nodes())
        for index in scope.own_indexes(line):
            free = not scope.has_meaning(index.name) and index.name not in scope.range_indexes
            if free and not mentioned:
                raise StoryError(
                    f"{index.name} is a free index, so this would fix every element of {name}.",
                    index.span,
                    fix=f'To pin one element quote its label: {name}["{index.name}"].',
                )


def _refuse_misspellings(scope: Scope, lineless: Sequence[str]) -> None:
    used = {n.name for line in scope.lines for n in tree.names_in(*line.nodes())}
    idle = [name for name in scope.draws if name not in used and not scope.is_observed(name)]
    twins, unused = {_bare(name): name for name in idle}, scope.unused_headers()
    for name in lineless:
        near = (other for other in (*unused, *idle) if one_edit_apart(name, other))
        if close := twins.get(_bare(name)) or (len(name) >= 4 and next(near, None)):
            what = "name" if close in idle else "column"
            raise StoryError(
                f"{name} has no line and no data, and the {what} {close} is not used.",
                scope.span_of(name),
                fix=f"Did you mean {name_text(close)}? If {name} is a parameter, "
                f"say so with {name} ~ Flat().",
            )


def _bare(name: str) -> str:
    return canonical(name).replace("_", "").casefold()


def _other_reading(scope: Scope, name: str, parent: Node | None) -> str | None:
    """What a name with no line and no data was probably meant to be, and how to write that."""
    in_arithmetic = isinstance(parent, Binary | Unary | Call)
    module, _, last = name.rpartition(".")
    if (canonical(name) in _TAKEN_FOR and in_arithmetic) or module in ("np", "numpy", "math"):
        laws = (line.law for line in scope.draws.values() if line.law)
        probability = any(Name(name) in _probabilities(law) for law in laws)
        return None if probability else _TAKEN_FOR.get(canonical(last), f"Write {last}")
    if name in _FUNCTIONS and isinstance(parent, Binary | Index):
        return f"Write {name}(…) for the function"
    is_power = isinstance(parent, Binary) and parent.operator == "^" and parent.right == Name(name)
    if (
        is_power
        and name[0] == "T"
        and (name == "T" or scope.is_in_data(name[1:]) or scope.has_meaning(name[1:]))
    ):
        return f"Write ᵀ{name[1:]}, or ·{name[1:] or 'x'}, for a transpose or a dot product"
    is_term = isinstance(parent, Binary) and parent.operator in ("+", "-")
    product = _PRODUCT.fullmatch(name)
    if product and name not in _SHORT_WORDS and (is_term or not name.isascii()):
        factor, column = product.groups()
        if (
            scope.is_in_data(column)
            and column not in scope.columns
            and (len(column) == 1 or not factor.isascii() or factor in scope.draws)
        ):
            return f"Write {factor}*{column} for a product"
    return None


def _refuse_other_readings(scope: Scope, lineless: Sequence[str]) -> None:
    names = set(lineless)
    values = {id(node) for node in values_in(*scope.roots) if node.name in names}
    pairs = ((child, node) for node in tree.walk(*scope.roots) for child in tree.children(node))
    for node, parent in (*((root, None) for root in scope.roots), *pairs):
        if not isinstance(node, Name) or id(node) not in values:
            continue
        if remedy := _other_reading(scope, node.name, parent):
            raise StoryError(
                f"{node.name} has no line and no data, so it would be fitted as a parameter.",
                node.span,
                fix=f"{remedy}, or {node.name} ~ Flat() for a parameter.",
            )


def _refuse_false_lags(scope: Scope) -> None:
    for node in (node for node in tree.walk(*scope.roots) if isinstance(node, Index)):
        for index in node.indexes:
            if not (isinstance(index, Binary) and index.operator in ("+", "-")):
                continue
            lag, base = lag_of(index), to_text(node.base)
            drawn = lag and scope.has_meaning(lag[0]) and lag[0] not in scope.columns
            if not lag or drawn or (base in scope.places and base not in scope.draws):
                raise StoryError(
                    f"{to_text(index)} cannot index {base}.",
                    index.span,
                    fix=f"Indexing is by label, so {base}[{to_text(index.left)}] needs no shift. "
                    "A lag looks back a whole number of rows, at data or a drawn series: y[t-1].",
                )


def refuse_doubtful_shapes(scope: Scope, ranks: Mapping[str, int]) -> None:
    """In `a = mu + tau*z`, then `a[county]`, any of the three could vary by county."""
    nodes = [node for node in tree.walk(*scope.roots) if isinstance(node, Index)]
    indexed = {node.base for node in nodes}
    for node in nodes:
        line = scope.definitions.get(node.base.name) if isinstance(node.base, Name) else None
        group = node.indexes[0]
        by_column = isinstance(group, Name) and group.name in scope.columns
        if line is None or line.indexes or not by_column or ranks[line.name] != 1:
            continue
        names = [n for n in dict.fromkeys(values_in(*line.nodes())) if n.name in scope.places]
        guessed = [n.name for n in names if ranks[n.name] and n not in indexed]
        rows = scope.sources_in(*line.nodes()) & scope.columns.keys()
        if guessed and len(names) > 1 and not rows and not isinstance(line.value, Call):
            raise StoryError(
                f"{guessed[0]} may be one number, or one for each {to_text(group)}.",
                line.target.span,
                fix=f"Write {to_text(node)} on the left, and [{to_text(group)}] after each name "
                "on the right that varies with it.",
            )


def _probabilities(law: Written) -> Iterator[Node]:
    for argument in law.arguments:
        node = law.given[argument.name]
        for part in node.elements if isinstance(node, tree.Vector) else (node,):
            if argument.domain in (UNIT, SIMPLEX):
                yield part.base if isinstance(part, Index) else part
    for component in law.components:
        yield from _probabilities(component)
