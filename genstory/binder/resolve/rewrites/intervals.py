"""An outcome that is known only to lie in an interval: `censored(between=[left, right])`.

It needs no column. It is defined as a value in the interval, which stands for it in a row that is
censored, and is the very value in a row whose ends are equal.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.script import Script
from genstory.data.columns.table import Column
from genstory.errors import StoryError
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Name, Node, Number


def intervals(lines: Sequence[Line]) -> Iterator[tuple[Line, Node, Node]]:
    for line in lines:
        if "after" in (given := line.modifiers.get("censored", {})):
            yield line, given["after"], given["by"]


def with_interval_outcomes(script: Script, lines: Sequence[Line]) -> tuple[Script, set[str]]:
    """The script with those definitions, and the names that they define."""
    definitions = []
    for line, after, by in intervals(lines):
        names = tree.names_in(line.target)
        outcome = next((name for name in names if name not in line.indexes), names[0])
        if outcome in tree.names_in(after, by):
            fix = "Give the outcome a name of its own: it needs no column."
            raise StoryError(f"{outcome.name} cannot be its own bound.", outcome.span, fix=fix)
        is_closed = Binary("<", by, Number(inf, span=by.span), span=by.span)
        is_zero = Binary("==", after, Number(0, span=by.span), span=by.span)
        inside = Binary("+", after, is_zero, span=by.span)  # 0 may have no density and no log
        value = Call("where", (is_closed, by, inside), span=by.span)
        definitions.append(script.normalised(tree.DefinitionStatement(outcome, value)))
    defined = {name.name for line in definitions for name in tree.names_in(line.target)}
    return replace(script, statements=(*script.statements, *definitions)), defined


def with_open_ends(lines: Sequence[Line], columns: Mapping[str, Column]) -> dict[str, Column]:
    """The columns, with infinity for an empty end. A row with two open ends has no value."""
    opened = dict(columns)
    for _, *ends in intervals(lines):
        sides = {
            end.name: (columns[end.name], side)
            for end, side in zip(ends, (-inf, inf), strict=True)
            if isinstance(end, Name) and end.name in columns and columns[end.name].is_numeric
        }
        values = [np.where(column.missing, side, column.values) for column, side in sides.values()]
        if len(values) == 2 and values[0].shape == values[1].shape:
            _refuse_reversed(*(column for column, _ in sides.values()))
            is_open = np.isinf(values[0]) & np.isinf(values[1])
            values = [np.where(is_open, np.nan, end) for end in values]
        opened |= {n: replace(columns[n], values=x) for n, x in zip(sides, values, strict=True)}
    return opened


def _refuse_reversed(after: Column, by: Column) -> None:
    if np.any(is_reversed := after.values > by.values):
        fix = "Put the lower end first, or mend the entry."
        raise after.fault(
            np.argwhere(np.atleast_1d(is_reversed))[0],
            f"{{}} is above the {by.name} of its row.",
            fix=fix,
        )
