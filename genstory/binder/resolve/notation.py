"""A script's plain form, which may depend on the data: `x_j` is a column, or an element of x."""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from genstory.binder.resolve.columns import match_columns, read_column
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.script import Script, as_typed, from_notation, is_plain
from genstory.data.columns.table import Column, Table
from genstory.errors import DataError, GenstoryError
from genstory.notation.draft import Facts
from genstory.notation.expansion import is_always_notation, is_too_long
from genstory.syntax import tree

_FEW_VALUES = 20_000


def in_plain_form(script: Script, table: Table, runs: Callable[[Script], bool] | None) -> Script:
    """A story that `runs` as it stands keeps its plain names. Without that test, as in a
    simulation, the table holds only inputs, and the outcomes are presumed."""
    if script.is_settled:
        return script
    if is_too_long(script.typed) and is_plain(script.typed):
        return as_typed(script)
    consulted: set[str] = set()
    facts = script.facts(_finder(script, table, consulted), tuple(table), presumed=runs is None)
    literal = _literal(script) if is_plain(script.typed) else None
    if literal and runs is None and not any(_names_an_input(script, table)):
        return literal
    stands = cache(lambda: _stands(literal, facts, runs))
    if literal and runs and _is_short(script, facts) and stands():
        return literal
    try:
        rewritten = replace(from_notation(script, facts), consulted=tuple(sorted(consulted)))
    except GenstoryError:
        if literal and stands():
            return literal
        raise
    if literal is None or runs is None:
        return rewritten
    if rewritten.statements == literal.statements and not rewritten.vectors:
        return literal
    return literal if stands() else rewritten


def _stands(literal: Script | None, facts: Facts, runs: Callable[[Script], bool] | None) -> bool:
    """Whether the story means what it says without any rewrite."""
    if literal is None or (runs and not runs(literal)):
        return False
    return not is_always_notation(literal.typed, facts)


def _is_short(script: Script, facts: Facts) -> bool:
    """Whether to bind the data once more costs less than to try the rewrites."""
    columns = (facts.column(name.name) for name in tree.names_in(*script.typed))
    return all(column.values.size <= _FEW_VALUES for column in columns if column)


def _literal(script: Script) -> Script | None:
    try:
        return as_typed(script)
    except GenstoryError:
        return None


def _names_an_input(script: Script, table: Table) -> list[bool]:
    names = {name.name for name in tree.names_in(*script.typed)} - set(table)
    return [name[:-2] in table for name in names if name.endswith(("_i", "_t"))]


def _finder(script: Script, table: Table, consulted: set[str]) -> Callable[[str], Column | None]:
    """Case is forgiven as the binder forgives it, except in a likely parameter."""
    sentences = list(map(tree.as_sentence, script.typed))
    typed = {name.name for name in tree.names_in(*sentences)}
    used = {name.name for s in sentences for name in tree.names_in(*s.right)}
    stems = {name.rpartition("_")[0] for name in typed} - {""}
    exact = match_columns([*typed, *stems], {*typed, *stems}, table)[0]
    loose = match_columns([*typed, *stems], {n for n in used if len(n) == 1} - stems, table)[0]

    @cache
    def column(name: str) -> Column | None:
        match = (
            exact.get(name) or loose.get(name) or match_columns([name], [name], table)[0].get(name)
        )
        consulted.update(match.headers if match else ())
        if match and match.numbers and not match.headers[1:] and table[match.headers[0]].is_scalar:
            return None  # the number σ_0 is no vector σ
        # Columns x_1 and x_2 that are unlike make up no x; the binder says so if one is needed.
        with suppress(*(DataError,) if match and match.numbers else ()):
            return read_column(name, match, table, script.labels) if match else None
        return None

    return column


def _without_system(node: tree.Node) -> tree.Node:
    return node.time if isinstance(node, tree.Solution) else node


def typed_lines(scope: Scope) -> dict[str, tuple[str, ...]]:
    """For each line that was rewritten, by its name, the typed lines that it was made from."""
    script = scope.script
    plain = set(script.statements)
    typed = sorted(script.typed, key=lambda statement: statement.span.start)
    changed = [script.normalised(statement) not in plain for statement in typed]
    starts, sources = [statement.span.start for statement in typed], {}
    for line in (line for line in scope.lines if any(changed) and not line.is_implied):
        # Starts and differential equations are shown on lines of their own.
        own = (tree.rewrite(x, _without_system) for x in replace(line, starts=()).nodes())
        spans = (node.span for node in tree.walk(line.target, *own) if node.span.source)
        places = sorted({bisect_right(starts, span.start) - 1 for span in spans} - {-1})
        if any(changed[place] for place in places):
            sources[line.name] = tuple(" ".join(typed[k].span.text.split()) for k in places)
    return sources
