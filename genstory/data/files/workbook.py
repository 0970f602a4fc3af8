"""One sheet of an Excel workbook."""

import io
import warnings
from typing import Any

from genstory.data.columns.fields import Cell, Conventions, as_cell
from genstory.data.columns.options import Options, option
from genstory.data.columns.table import Table
from genstory.data.files.grid import from_rows
from genstory.data.files.layout import Row
from genstory.errors import DataError, Notice, listed, suggestion

OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"  # how an .xls file starts, and an encrypted .xlsx
_UNCALCULATED = "#UNCALCULATED!"


def from_workbook(raw: bytes, source: str, options: Options) -> Table:
    sheet, notices = _chosen(_opened(raw, source, values=True), source, options)
    grid = [[as_cell(value) for value in row] for row in sheet.iter_rows(values_only=True)]
    if any(None in row for row in grid) and not raw.startswith(OLD_WORKBOOK):
        _mark_uncalculated(grid, sheet, _opened(raw, source, values=False)[sheet.title])
    merged = [cells for cells in sheet.merged_cells.ranges if cells.max_row > cells.min_row]
    for cells in merged:
        for row in grid[cells.min_row : cells.max_row]:
            row[cells.min_col - 1] = grid[cells.min_row - 1][cells.min_col - 1]
    if merged:
        message = f"Merged cells give their value to each of their rows: {listed(merged, 4)}."
        notices.append(Notice("merged", message))
    rows = [Row(number, cells) for number, cells in enumerate(grid, 1)]
    return from_rows(rows, source, Conventions(options), notices)


def _opened(raw: bytes, source: str, values: bool) -> Any:
    import openpyxl

    try:
        if raw.startswith(OLD_WORKBOOK):
            return _from_xls(raw, openpyxl.Workbook())
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            return openpyxl.load_workbook(io.BytesIO(raw), data_only=values)
    except Exception as error:  # a damaged workbook raises almost anything
        message = f"it cannot be read as an Excel workbook ({error})."
        fix = "Save it again, as .xlsx or CSV, with no password."
        raise DataError(message, source=source, fix=fix) from None


def _from_xls(raw: bytes, book: Any) -> Any:
    """The old format's sheets, copied into an empty workbook of the new."""
    import xlrd
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

    old = xlrd.open_workbook(file_contents=raw, formatting_info=True, logfile=io.StringIO())
    epoch = MAC_EPOCH if old.datemode else WINDOWS_EPOCH
    readers = {
        xlrd.XL_CELL_TEXT: str,
        xlrd.XL_CELL_NUMBER: float,
        xlrd.XL_CELL_BOOLEAN: bool,
        xlrd.XL_CELL_ERROR: xlrd.error_text_from_code.get,
        xlrd.XL_CELL_DATE: lambda days: from_excel(days, epoch),
    }
    book.remove(book.active)
    for given in old.sheets():
        sheet = book.create_sheet(given.name)
        sheet.sheet_state = "hidden" if given.visibility else "visible"
        for row in given.get_rows():
            sheet.append([readers[x.ctype](x.value) if x.ctype in readers else None for x in row])
        for top, bottom, left, right in given.merged_cells:
            sheet.merge_cells(None, top + 1, left + 1, bottom, right)
    return book


def _chosen(book: Any, source: str, options: Options) -> tuple[Any, list[Notice]]:
    names = [sheet.title for sheet in book.worksheets]
    if options.sheet is not None:
        if options.sheet not in names:
            fix = suggestion(str(options.sheet), names, f"The sheets are {listed(names)}.")
            raise DataError(f"it has no sheet {options.sheet!r}.", source=source, fix=fix)
        return book[options.sheet], []
    shown = [
        sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and sheet.max_row > 1
    ]
    if not shown:
        raise DataError("no sheet holds a table.", source=source, fix="Give it names and data.")
    # A cover or a page of notes has one column.
    sheet = next((sheet for sheet in shown if sheet.max_column > 1), shown[0])
    others = [other.title for other in shown if other is not sheet]
    if not others:
        return sheet, []
    how = f"For another, use {option('sheet', others[0])}."
    message = f"The sheet {sheet.title!r} is read, and not {listed(map(repr, others))}. {how}"
    return sheet, [Notice("sheet", message)]


def _mark_uncalculated(grid: list[list[Cell]], values: Any, formulas: Any) -> None:
    """A formula that no spreadsheet has worked out would otherwise pass for an empty cell."""
    for row in formulas.iter_rows():
        for cell in (cell for cell in row if cell.data_type == "f"):
            stored = values.cell(cell.row, cell.column)
            if stored.value is None and stored.data_type == "n":
                grid[cell.row - 1][cell.column - 1] = _UNCALCULATED
