"""Rows of cells, from a text file or a sheet, to a table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.arrays import blank_column
from genstory.data.columns.fields import Cell, Conventions, factorise, from_cells, from_strings
from genstory.data.columns.headers import Maker, file_headers, named_table
from genstory.data.columns.options import option
from genstory.data.columns.table import Column, Table
from genstory.data.files.layout import (
    SAMPLE_ROWS,
    Layout,
    Row,
    find_footer,
    find_layout,
    is_comment,
    rows_named,
)
from genstory.errors import DataError, Notice, counted

FOOTER_ROWS = 20
_LEAST_SUMMED = 4  # fewer entries add up to the next by chance
_SUM_TOLERANCE = 1e-9  # relative; a spreadsheet's sum differs from ours only by rounding


def from_rows(
    rows: Sequence[Row], source: str, conventions: Conventions, notices: Sequence[Notice]
) -> Table:
    options = conventions.options
    layout = find_layout(rows[: SAMPLE_ROWS + (options.header or 0)], source, conventions)
    width = len(layout.headers)
    body, skipped = _data_rows((row for row in rows if row.number >= layout.first_row), layout)
    count, below = find_footer(body[-FOOTER_ROWS:], width, source, options)
    body = body[: max(len(body) - count, 0)]
    last = body[-1].number if body else 0
    notes = [
        Notice("rows_skipped", f"Skipped as {why}: {rows_named(inner)}.")
        for why, numbers in skipped.items()
        if (inner := [number for number in numbers if number < last])
    ]
    notes += _check_widths(body, layout, source, conventions.separator)
    numbers = np.array([row.number for row in body], dtype=int)
    cells = [[r.cells[k] if k < len(r.cells) else None for r in body] for k in range(width)]
    conventions = replace(conventions, marks=layout.marks)
    makers = [partial(_column, column, source, numbers, conventions) for column in cells]
    used = [any(cell not in (None, "") for cell in column) for column in cells]
    return laid_out(layout, makers, used, source, conventions, [*notices, *notes, *below])


def _column(
    cells: Sequence[Cell], source: str, numbers: Array, conventions: Conventions, name: str
) -> Column:
    blank = blank_column(name, source, numbers)
    if conventions.separator and len(cells) > SAMPLE_ROWS:  # so all are text, and many
        import pyarrow as pa

        return from_strings(blank, pa.chunked_array([cells], pa.string()), conventions)
    return from_cells(blank, *factorise(cells), conventions)


def _data_rows(rows: Iterable[Row], layout: Layout) -> tuple[list[Row], dict[str, list[int]]]:
    body: list[Row] = []
    skipped: dict[str, list[int]] = {"empty": [], "comments": [], "repeats of the names": []}
    is_single = len(layout.headers) == 1
    for row in rows:
        first = row.text(0)
        # In a single column, "" is how a missing value is written, and a blank line is no row.
        if not first and not row.filled and not (is_single and list(row.cells) == [""]):
            skipped["empty"].append(row.number)
        elif first.startswith("#") and is_comment(row, len(layout.headers)):
            skipped["comments"].append(row.number)
        elif not is_single and row.cells == layout.headers:
            skipped["repeats of the names"].append(row.number)
        else:
            body.append(row)
    return body, skipped


def _check_widths(body: Sequence[Row], layout: Layout, source: str, separator: str) -> list[Notice]:
    width = len(layout.headers)
    named = max((k for k, header in enumerate(layout.headers, 1) if header.strip()), default=width)
    # A field that is split in two pushes the last one under a header's trailing separator.
    allowed = named if len({len(row.cells) for row in body}) > 1 else width
    aligned = f" If tabs and spaces only line the columns up, use {option('separator', ' ')}."
    aligned *= separator == "\t"
    for row in body:
        if len(row.cells) > allowed and any(row.texts[allowed:]):
            fix = f"Put quotes round any field that holds a {separator!r}, or name every column."
            fix += f" If the names are in another row, use {option('header', row.number)}."
            message = f"it has {len(row.cells)} fields, for {counted(named, 'column name')}."
            raise DataError(message, row=row.number, source=source, fix=fix + aligned)
    if short := [row.number for row in body if len(row.cells) < named]:
        message = f"Too few fields in {rows_named(short)}: the last columns are read as missing."
        return [Notice("short_rows", message + aligned)]
    return []


def laid_out(
    layout: Layout,
    makers: Sequence[Maker],
    used: Sequence[bool],
    source: str,
    conventions: Conventions,
    notices: Sequence[Notice],
) -> Table:
    """The table of these columns. One with neither a name nor a value is no column."""
    headers, tidied = file_headers(layout.headers, source, conventions.options)
    places = [place for place, header in enumerate(headers) if header or used[place]]
    unnamed = [
        Notice("header", f"Column {place + 1} has no name, and is called column{place + 1}.")
        for place in places
        if not headers[place] and layout.header_row
    ]
    return named_table(
        [headers[place] or f"column{place + 1}" for place in places],
        [partial(_noting_total, makers[place], conventions) for place in places],
        source,
        [*layout.notices, *notices, *tidied, *unnamed],
        layout.header_row or None,
        [place + 1 for place in places],
    )


def _noting_total(maker: Maker, conventions: Conventions, name: str) -> Column:
    """A spreadsheet's row of sums often has no label to give it away."""
    column = maker(name)
    if not column.is_numeric or conventions.options.footer is not None or not column.values.size:
        return column
    above, last = column.values[:-1], column.values[-1]
    with np.errstate(all="ignore"):
        is_sum = abs(np.nansum(above) - last) < _SUM_TOLERANCE * abs(last)
        if not is_sum or np.sum(above * last > 0) < _LEAST_SUMMED or np.any(above * last < 0):
            return column
    how = f"If it is a total, leave it out: {option('footer', 1)}."
    row = column.row_number(len(above))
    return column.noting("total", f"the last entry, in row {row}, is the sum of the others. {how}")
