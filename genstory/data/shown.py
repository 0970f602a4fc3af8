"""A file's table as a pandas frame to look at, which still fits as the file would."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from genstory.data.columns.frames import from_memory
from genstory.data.columns.numbers import LARGEST_EXACT
from genstory.data.columns.table import Column, Table
from genstory.errors import DataError


class Origin(str):
    """The file's name in `frame.attrs`, and behind it the table that was read.

    pandas copies attrs at every step and writes them to Parquet as JSON: being text suits both.
    """

    table: Table
    frame: Any

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def as_frame(table: Table, source: str, as_text: Callable[[str], Column]) -> Any:
    """A column that cannot be typed is shown as its text, and refused if a story uses it."""
    import pandas as pd

    columns, notices = {}, [str(notice) for notice in table.notices]
    for name in table:
        try:
            columns[name] = column = table[name]
            notices += map(str, column.notices)
            if column.label_fault:
                raise column.label_fault
        except DataError as error:
            notices.append(" ".join(str(error).split("\n")))
            with suppress(DataError):
                columns[name] = as_text(name)
    series = {name: _series(column) for name, column in columns.items() if not column.is_scalar}
    frame = pd.DataFrame(series, index=None if series else [0])
    for position, (name, column) in enumerate(columns.items()):
        if column.is_scalar:
            frame.insert(position, name, _series(column).iloc[0])
    origin = Origin(source)
    origin.table, origin.frame = table, frame.copy()
    frame.attrs = {"source": origin, "notices": notices}
    return frame


def _series(column: Column) -> Any:
    import pandas as pd

    values = np.atleast_1d(column.values)
    if values.ndim > 1:
        return pd.Series(list(values), dtype=object)
    if column.order or column.spellings:
        labels, codes = column.factorised
        entries = np.array([*labels, None], dtype=object)[np.atleast_1d(codes)].tolist()
        if not column.order:
            return pd.Series(entries)
        return pd.Series(pd.Categorical(entries, column.order, not column.is_unordered))
    if not column.is_numeric:
        return pd.Series(values.tolist())
    if column.is_boolean:
        return pd.Series(values).astype("boolean" if column.missing.any() else bool)
    is_whole = bool(np.all((np.abs(values) < LARGEST_EXACT) & (values == np.round(values))))
    return pd.Series(values.astype(int) if is_whole else values)


def from_frame(frame: Any) -> Table:
    """A column that is still as it was read keeps its notices, its errors and its row numbers."""
    current, origin = from_memory(frame), frame.attrs.get("source")
    if not isinstance(origin, Origin):
        return current
    frame = frame.copy(deep=False)  # so that later edits do not reach columns not yet typed
    unshown = [name for name in origin.table if name not in origin.frame and name not in current]
    makers = {name: partial(_column, frame, current, origin, name) for name in current}
    refusals = {name: partial(origin.table.__getitem__, name) for name in unshown}
    return Table(makers | refusals, origin.table.notices)


def _column(frame: Any, current: Table, origin: Origin, name: str) -> Column:
    if name not in getattr(origin, "frame", ()) or name not in frame:
        return current[name]
    shown = origin.frame
    positions = shown.index.get_indexer(frame.index.to_flat_index())
    if (positions < 0).any() or not _alike(frame[name], shown[name].iloc[positions]):
        return current[name]
    column = origin.table[name]
    if frame.index.equals(shown.index):
        return column
    is_short = not column.is_scalar and len(column.values) < len(shown)  # and so was padded
    if is_short:
        return column.take(positions[positions < len(column.values)])
    return replace(column.take(positions), index=frame.index)


def _alike(now: Any, before: Any) -> bool:
    """Categories in another order are a change, though pandas calls them equal."""
    orders = [list(getattr(series.dtype, "categories", ())) for series in (now, before)]
    return now.ndim == 1 and orders[0] == orders[-1] and bool(now.array.equals(before.array))
