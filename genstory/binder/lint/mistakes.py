"""Refuse stories that could be read, but almost surely not as they were meant."""

from genstory.binder.lint.lookalikes import refuse_lookalikes
from genstory.binder.resolve.lines import is_literal, lag_of
from genstory.binder.resolve.scope import Scope, values_in
from genstory.errors import StoryError, listed, nearest, suggestion
from genstory.notation.curves import CURVE
from genstory.syntax import tree
from genstory.syntax.printing import name_text, to_text
from genstory.syntax.tree import Binary, Index, Node

_AXIS_NAMES = ("chain", "draw", "row")


def refuse_mistakes(scope: Scope) -> None:
    _refuse_observed_curves(scope)
    if not any(map(scope.is_observed, scope.variables)):
        line = list(scope.variables.values())[-1] if scope.variables else None
        raise StoryError(
            "nothing is observed: no drawn name is a column of the data.",
            line.target.span if line else None,
            fix=column_offer(scope, line.name) if line else "Give the outcome a distribution.",
        )
    _refuse_false_lags(scope)
    refuse_lookalikes(scope)
    _refuse_stray_names(scope)
    _refuse_unused_definitions(scope)
    _refuse_group_statistics(scope)
    _refuse_listed_conditions(scope)
    for name in scope.script.labels:
        if name not in scope.columns and name not in scope.variables:
            fix = f"The columns that the story uses are {listed(scope.columns)}."
            raise StoryError(f"labels= names {name}, which the story does not use.", fix=fix)


def _refuse_observed_curves(scope: Scope) -> None:
    """`y ~ GP(…)`, as a book has it, leaves out the inputs and the noise."""
    used = {name.name for line in scope.lines for name in tree.names_in(*line.nodes())}
    for name, line in scope.variables.items():
        if CURVE in line.modifiers and name in scope.headers and name not in used:
            fix = f"Give the curve another name, and add the noise: {name} ~ Normal(f(x), sigma)."
            raise StoryError(
                f"{name} is a column, and a curve is latent.", line.target.span, fix=fix
            )


def column_offer(scope: Scope, name: str) -> str:
    unused = scope.unused_headers()
    likely = nearest(name, unused) or (unused[0] if len(unused) == 1 else None)
    if likely:
        return f"Did you mean the column {name_text(likely)}? Write it in place of {name}."
    columns = listed(map(name_text, unused or scope.headers), 20)
    return f"Use a column's name in place of {name}: {columns or 'but the data have none'}."


def refuse_absent_column(scope: Scope, node: Node, use: str) -> None:
    """Where only data can stand, a name with no line is a column that the data lack."""
    for name in (name for name in scope.unknowns_in(node) if name not in scope.variables):
        columns = listed(map(name_text, scope.headers), 20)
        close = suggestion(name, scope.unused_headers())
        raise StoryError(
            f"the data have no column {name} {use}.",
            next((n.span for n in tree.names_in(node) if n.name == name), node.span),
            fix=f"{close} The columns are {columns}.".strip(),
        )


def _refuse_stray_names(scope: Scope) -> None:
    used = {name.name for line in scope.lines for name in tree.names_in(line.target, *line.nodes())}
    for name in (*scope.unknowns, *scope.definitions):
        if name in _AXIS_NAMES:
            message = f"results use the name {name} for an axis."
            raise StoryError(
                message, scope.span_of(name), fix=f"Rename it, to {name}_ for example."
            )
        if name not in used and name not in scope.variables and name not in scope.definitions:
            others = [other for other in scope.unknowns if other in used]
            fix = suggestion(name, others, f"The parameters are {listed(others) or 'none'}.")
            raise StoryError(f"{name} is in no draw or definition.", scope.span_of(name), fix=fix)
    for name, line in scope.definitions.items():
        mentioned = tree.names_in(*line.nodes())
        for index in scope.target_indexes(line):
            free = not scope.has_meaning(index.name) and index.name not in scope.range_indexes
            if free and not mentioned:
                raise StoryError(
                    f"{index.name} is a free index, so this would fix every element of {name}.",
                    index.span,
                    fix=f'To pin one element quote its label: {name}["{index.name}"].',
                )


def _refuse_unused_definitions(scope: Scope) -> None:
    """`m = a + b*x`, then `y ~ Normal(mu, s)`, would fit a mu and leave x out."""
    mentioned = {name.name for line in scope.lines for name in tree.names_in(*line.nodes())}
    needed = scope.sources_in(*(node for line in scope.variables.values() for node in line.nodes()))
    for name, line in scope.definitions.items():
        if name in mentioned or name in scope.variables or line.is_implied:
            continue
        idle = [unknown for unknown in scope.unknowns_in(*line.nodes()) if unknown not in needed]
        if idle and any(value.name in scope.columns for value in values_in(*line.nodes())):
            free = [n for n in scope.unknowns if n in needed and n not in scope.variables]
            likely = nearest(name, free)
            raise StoryError(
                f"no line uses {name}, so the data say nothing about {listed(idle)}.",
                line.target.span,
                fix=(f"Did you mean {likely}? " if likely else "")
                + f"Use {name} in a ~ line, or remove it.",
            )


def _refuse_group_statistics(scope: Scope) -> None:
    """`xbar[g] = mean(x)` would give every group the mean of all the rows."""
    for line in scope.definitions.values():
        groups = scope.group_indexes(line)
        if groups and line.value and scope.is_over_rows(line.value):
            raise StoryError(
                f"{to_text(line.value)} is over all the rows, not within each {groups[0].name}.",
                line.value.span,
                fix=f"Add a column that holds each {groups[0].name}'s value; "
                "or, for all the rows, drop the index on the left.",
            )


def _refuse_listed_conditions(scope: Scope) -> None:
    """`g == 1 or 2` always holds."""
    for node in tree.walk(*scope.roots):
        match node:
            case Binary("and" | "or" as word, Binary(operator, subject) as first, second):
                if operator in tree.COMPARISONS and is_literal(second):
                    whole = Binary(word, first, Binary(operator, subject, second))
                    message = f"{to_text(second)} is not a condition."
                    raise StoryError(message, second.span, fix=f"Write {to_text(whole)}.")


def _refuse_false_lags(scope: Scope) -> None:
    for node in (node for node in tree.walk(*scope.roots) if isinstance(node, Index)):
        for index in node.indexes:
            if not (isinstance(index, Binary) and index.operator in ("+", "-")):
                continue
            lag, base = lag_of(index), to_text(node.base)
            drawn = lag and scope.has_meaning(lag[0]) and lag[0] not in scope.columns
            if lag and not drawn and lag[0] in ("t", "i") and base not in scope.definitions:
                refuse_absent_column(scope, node.base, "to lag")
            if not lag or drawn or (base in scope.places and base not in scope.variables):
                raise StoryError(
                    f"{to_text(index)} cannot index {base}.",
                    index.span,
                    fix=f"Indexing is by label, so {base}[{to_text(index.left)}] needs no shift. "
                    "A lag looks back a whole number of rows, at data or a series: y[t-1].",
                )
