"""Checks on what a story assumes about order: of the rows, and of an outcome's labels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from genstory.algebra.axes import ROW, Array
from genstory.binder.lower.lowering import Lowering
from genstory.binder.lower.time.timelines import STEP_TOLERANCE
from genstory.binder.resolve.lines import lag_of
from genstory.binder.resolve.scope import Scope
from genstory.data.columns.arrays import as_column
from genstory.data.columns.table import Column, Table
from genstory.errors import DataError, Notice, StoryError
from genstory.model.bound import RandomVariable
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Index, Name, Node, Number

_CYCLES = "month|quarter|week|weekday|season|hour|minute|day"
_TIMES = f"{_CYCLES}|t|time|timestamp|date|datetime|year|yr|period|wave|visit|step"
_UNITS = "id|unit|subject|patient|person|participant|firm|company|country|state|site|store|series"
_LEADING = 5  # dates and IDs under other names are looked for in this many of the first columns
_YEARS = (1500, 2200)


def check_steps(story: Lowering) -> None:
    if story.scope.script.series.labels:  # `read_timeline` has that case
        return
    for name in sorted(story.scope.row_indexes & set(story.rows.columns)):
        column = story.rows.columns[name]
        steps = np.diff(np.atleast_1d(column.values).ravel()) if column.is_numeric else np.ones(1)
        if column.is_timeline:
            steps = np.diff(np.atleast_1d(column.factorised[1]).ravel())
        odd = np.flatnonzero(
            ~np.isclose(steps, steps[:1], rtol=STEP_TOLERANCE, atol=0) | ~(steps > 0)
        )
        if odd.size and column.values.ndim == 1:
            raise column.fault(
                [odd[0] + 1],
                "{} does not follow the row before by the usual step, as a lag needs.",
                "a rise in equal steps",
                "Sort the rows, and add an empty row for each step that is skipped.",
            )


def check_label_order(story: Lowering) -> None:
    for name, distribution in story.ranks.distributions.items():
        outcome = story.rows.columns.get(name)
        unordered = outcome and not (outcome.is_numeric or outcome.is_ranked)
        if distribution.family.is_ordinal and outcome and unordered:
            fix = f'Give them from lowest to highest: labels={{"{name}": {list(outcome.labels)}}}.'
            why = ": its categories are only sorted by the alphabet" if outcome.order else ""
            message = f"the labels of {name} have no known order{why}."
            raise StoryError(message, distribution.call.span, fix=fix)


def check_row_ranges(story: Lowering) -> None:
    """`for i in 1..N` may say that a line is about all the rows, but cannot pick some."""
    scope, axis_of = story.scope, story.rows.axis_of
    lengths = {axis_of[n]: len(c.values) for n, c in scope.columns.items() if n in axis_of}
    for line in scope.lines:
        rows = lengths.get(axis_of[line.name]) if line.name in axis_of else None
        for loop in line.ranges:
            if rows is None or loop.index not in scope.row_indexes:
                continue
            lags = (lag_of(n.indexes[0]) for n in tree.walk(*line.nodes()) if isinstance(n, Index))
            lag = max((pair[1] for pair in lags if pair), default=0)
            first, last = _number(scope, loop.first), _number(scope, loop.last)
            fits = (
                first in (None, start, start + lag) and last in (None, start + rows - 1)
                for start in (0, 1)
            )
            if not any(fits):
                raise StoryError(
                    f"{loop.index} is the row, and there are {rows:,} rows, "
                    f"not {to_text(loop.first)}..{to_text(loop.last)}.",
                    loop.span,
                    fix="Leave the range out; or, if the rows are not meant, use another letter.",
                )


def _number(scope: Scope, node: Node) -> float | None:
    given = scope.script.constants.get(node.name) if isinstance(node, Name) else None
    if isinstance(node, Number):
        return node.value
    return float(given) if isinstance(given, int | float | np.number) else None


def order_notices(
    story: Lowering, table: Table, variables: Sequence[RandomVariable]
) -> Iterator[Notice]:
    """A lag takes the row above for the moment before, and the table may show otherwise."""
    scope = story.scope
    if not scope.has_lags or scope.row_indexes & set(scope.columns):  # `check_steps` has that case
        return
    columns = _candidates(story, table)
    if scope.script.series.labels:
        yield from _within_labels(story, columns)
        return
    times = {name: moments for name, c in columns.items() if (moments := _moments(c)) is not None}
    if any(np.all(np.diff(moments) > 0) for moments in times.values()):
        return
    restarts = [np.flatnonzero(np.diff(moments) < 0) + 1 for moments in times.values()]
    seams = {
        name: rows
        for name, column in columns.items()
        if name not in times and (rows := _seams(column)) is not None
        if _is_unit(story, column) or any(np.array_equal(rows, falls) for falls in restarts)
    }
    for name, rows in sorted(seams.items(), key=lambda pair: -len(pair[1])):
        if any(_counts_any(story, variable, rows) for variable in variables):
            yield _crossing(columns[name], int(rows[0]))
            break
    within = max(seams.values(), key=len, default=np.zeros(0, dtype=int))
    has_cycle = any(_is_named(name, _CYCLES) for name in times)
    for name, moments in times.items():
        steps = np.delete(np.diff(moments), within - 1)
        if why := _disorder(name, moments, steps, has_cycle):
            fix = "A lag takes the row above for the moment before: give one series, oldest first."
            yield Notice("row_order", f"By {name}, {why}. {fix}")
            break


def _within_labels(story: Lowering, columns: Mapping[str, Column]) -> Iterator[Notice]:
    series = story.scope.script.series
    timeline = story.timeline(story.rows.axis_of[series.labels[0].name])
    times = {name: moments for name, c in columns.items() if (moments := _moments(c)) is not None}
    rises = {name: (x > x[timeline.before(1)])[timeline.depth > 0] for name, x in times.items()}
    if rises and not any(map(np.all, rises.values())):
        name, letter = next(iter(rises)), min(series.letters)
        message = (
            f"Within a {series.labels[0].name}, the rows are not in the order of {name}. If that "
            f"is the time, write it in place of {letter}, and the rows may come in any order."
        )
        yield Notice("row_order", message)


def _is_named(name: str, words: str) -> bool:
    """Whether one of the words is in the name, as in visit_date, SubjectID or Days."""
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(re.fullmatch(f"(?:{words})s?", part, re.I) for part in parts)


def _candidates(story: Lowering, table: Table) -> Mapping[str, Column]:
    """The columns, used or not, and the index, that may tell the time or the unit of a row."""
    scope = story.scope
    series = next((c for n, c in scope.columns.items() if n in scope.variables), None)
    series = series or next(iter(scope.columns.values()))
    drawn = {h for n in scope.columns if n in scope.variables for h in scope.matches[n].headers}
    used = (header for match in scope.matches.values() for header in match.headers)
    named = (header for header in table if _is_named(header, f"{_TIMES}|{_UNITS}"))
    columns = {}
    for header in dict.fromkeys((*named, *used, *islice(table, _LEADING))):
        with suppress(DataError):  # an unused column can hold anything
            columns[header] = table[header]
    if _holds_times(series.index):
        columns["the index"] = as_column("time", series.index)
    return {
        name: column
        for name, column in columns.items()
        if name not in drawn and not column.label_fault
        if column.values.shape == series.values.shape[:1] and column.values.size > 2
    }


def _holds_times(index: object) -> bool:
    kind = getattr(index, "inferred_type", "")
    if kind == "integer":
        return bool(_YEARS[0] <= np.min(np.asarray(index)) <= np.max(np.asarray(index)) < _YEARS[1])
    return kind in ("datetime64", "datetime", "date", "period")


def _moments(column: Column) -> Array | None:
    """Numbers that rise with time, if the column tells the time."""
    if column.missing.any():
        return None
    if column.is_date:  # such dates sort as text
        return np.asarray(np.unique(column.values.astype(str), return_inverse=True)[1])
    if column.is_timeline:
        return column.factorised[1]
    if not _is_named(column.name, _TIMES):
        return None
    if not column.is_numeric:
        is_quarter = all(re.fullmatch(r"\d{4}[ -]?[QW]\d\d?", str(x)) for x in column.labels)
        return column.factorised[1] if is_quarter else None
    # A time that was measured, such as a reaction's, has no order and no even steps.
    signs, gaps = np.sign(np.diff(column.values)), np.diff(np.unique(column.values))
    is_regular = gaps.size and (abs(signs.mean()) > 0.5 or np.allclose(gaps, gaps[0]))
    is_shared = column.name.lower() == "time" and 4 * gaps.size < column.values.size  # by a panel
    return column.values if is_regular or is_shared else None


def _is_unit(story: Lowering, column: Column) -> bool:
    is_index = column.name in story.scope.columns and story.shapes.value_axis(column.name)
    return bool(is_index or not column.is_numeric or _is_named(column.name, _UNITS))


def _seams(column: Column) -> Array | None:
    """The rows at which a new label starts, if each label has one run of rows."""
    labels, codes = column.factorised
    starts = np.flatnonzero(np.diff(codes)) + 1
    return starts if 1 < len(labels) == len(starts) + 1 <= len(codes) / 2 else None


def _counts_any(story: Lowering, variable: RandomVariable, rows: Array) -> bool:
    """A story that gives the first row of each unit no weight has seen to the matter."""
    axis = next((axis for axis in variable.axes if axis.kind == ROW), None)
    if axis is None or rows[-1] >= axis.size:
        return False
    counted = story.data_inputs.value(variable.counted).array(variable.axes)
    return bool(counted.take(rows, variable.axes.index(axis)).any())


def _crossing(column: Column, row: int) -> Notice:
    labels, codes = column.factorised
    before, after = (labels[code] for code in codes[row - 1 : row + 1])
    message = (
        f"A lag runs on from one {column.name} to the next, as from {before!r} to {after!r} in "
        f"row {column.row_number(row)}. If each is a series of its own, put the label in each "
        f"lag: y[{column.name}, t-1]."
    )
    return Notice("lag_across_groups", message)


def _disorder(name: str, moments: Array, steps: Array, has_cycle: bool) -> str | None:
    """What is wrong with the steps in time from row to row."""
    if _is_named(name, _CYCLES):  # from December to January is a step forward
        steps = np.where(steps == -np.ptp(moments), 1, steps)
    falls, rises = np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)
    if falls > rises:
        return "the rows run backwards"
    repeats = len(np.unique(moments)) < len(moments)
    if repeats and has_cycle:  # a month comes again each year, and a year has many
        return None
    if falls:
        return "the rows are out of order, or hold several series"
    return "several rows in a run share one moment" if np.mean(steps == 0) > 0.4 else None
