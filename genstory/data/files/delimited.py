"""CSV and its kin. Arrow parses a regular table; the csv module finds its way through any other."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.arrays import blank_column
from genstory.data.columns.fields import Conventions, from_strings
from genstory.data.columns.numbers import MISSING, is_number
from genstory.data.columns.options import Options, option
from genstory.data.columns.table import Column, Table
from genstory.data.files.grid import FOOTER_ROWS, from_rows, laid_out
from genstory.data.files.layout import SAMPLE_ROWS, Layout, Row, find_footer, find_layout
from genstory.errors import DataError, Notice

# In order of preference: a comma is the likeliest to be there for another reason.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_NO_SEPARATOR = "\x1f"
_NEARLY_ALL = 0.8  # of the lines; the rest may be titles, notes or mistakes
_DECLARATION = re.compile(r'"?sep=(.)"?[;,\t ]*(?=\n)', re.I)
_LINE = re.compile(r".*\n|.+")


def from_delimited(text: str, source: str, options: Options, notices: Sequence[Notice]) -> Table:
    declared = _DECLARATION.match(text)
    text = text[declared.end() :] if declared else text
    size = SAMPLE_ROWS + (options.header or 0)
    separator = options.separator or (declared and declared[1])
    if not separator:
        separator = find_separator(list(islice(_lines(text), size))[(options.header or 1) - 1 :])
        if separator in _SEPARATORS and separator not in ",\t":
            how = f"If not, use {option('separator', ',')}."
            message = f"The fields of {source} are separated by {_SEPARATORS[separator]}. {how}"
            notices = [*notices, Notice("separator", message)]
    is_quoted = partial(_is_quoted, text) if '"NA"' not in text and "NA" in text else None
    is_bare = separator == "," and not any('"' in line for line in islice(_lines(text), size))
    conventions = Conventions(options, frozenset(), separator, is_quoted, is_bare)
    sample = list(islice(_rows(text, separator, source, []), size))
    if len(sample) == size and separator not in (" ", _NO_SEPARATOR):
        layout = find_layout(sample, source, conventions)
        if table := _regular(text, layout, source, conventions, notices):
            return table
    spanning: list[Notice] = []
    rows = list(_rows(text, separator, source, spanning))
    return from_rows(rows, source, conventions, [*notices, *spanning[:1]])


def _is_quoted(text: str, label: str) -> bool:
    return f'"{label}"' in text


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def _reader(lines: Any, separator: str) -> Any:
    if separator in (" ", _NO_SEPARATOR):
        lines = (line.strip() + "\n" for line in lines)
    if separator == " ":  # any run of spaces and tabs
        lines = (line.replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(text: str, separator: str, source: str, notices: list[Notice]) -> Iterator[Row]:
    """Each row with the line that it starts on."""
    # An open quote swallows this last line, which shows that it was never closed.
    reader, number = _reader(_lines(text.removesuffix("\n") + "\n\0"), separator), 1
    try:
        for cells in reader:
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                break
            if reader.line_num > number:
                message = f"A quoted field runs from row {number} to row {reader.line_num}."
                notices.append(Notice("quotes", f"{message} They are read as one row."))
            yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error:  # a field of over 128 KB
        pass
    fix = 'Close it. A quote inside a quoted field is written twice: "5"" nail".'
    raise DataError("a quote opens here and is not closed.", row=number, source=source, fix=fix)


def find_separator(lines: Sequence[str]) -> str:
    """The one that cuts the most lines alike, and into the most numbers.

    csv.Sniffer is misled by titles and by decimal commas.

    >>> find_separator(["Trial 4, site 2", "x;y", "1,5;2,5"])
    ';'
    """
    lines = [line.strip("\n ") for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("# ") or line is lines[0]]
    if _mixes_tabs_and_spaces(lines):
        return " "
    if _is_one_column(lines):
        return _NO_SEPARATOR
    scores = {separator: _score(lines, separator) for separator in _SEPARATORS}
    spaced = scores.pop(" ")
    best = max(scores, key=scores.__getitem__)
    is_title_alone = 2 * sum(best in line for line in lines) < len(lines)
    # Decimal commas stand between digits, and never in the names.
    are_decimals = (
        best == ","
        and spaced > scores[best]
        and not re.search(r"\D,|,\D", "\n".join(["", *lines, ""]))
    )
    if spaced > len(lines) and (is_title_alone or are_decimals or not scores[best]):
        return " "
    return best if scores[best] else _NO_SEPARATOR


def _mixes_tabs_and_spaces(lines: Sequence[str]) -> bool:
    """Whether the names and the rows of numbers are alike in words, but not in their tabs."""
    numeric = [k for k, line in enumerate(lines) if any(map(is_number, line.split()))]
    start = max(set(range(max(numeric, default=0))) - set(numeric), default=0)
    block = lines[start : max(numeric, default=0) + 1]
    tabs, words = {x.rstrip().count("\t") for x in block}, {len(x.split()) for x in block}
    return len(tabs) > 1 and len(words) == 1 and not re.search(r"[;|]|, ", "".join(block))


def _is_one_column(lines: Sequence[str]) -> bool:
    """One name over whole lines that are numbers, such as 2,5 or 1 200."""
    first = next((k for k, line in enumerate(lines) if is_number(line)), 0)
    if not first or re.search(r"[,;\t|]", lines[first - 1]):
        return False
    below = [line for line in lines[first:] if line not in MISSING]
    return sum(map(is_number, below)) > _NEARLY_ALL * len(below)


def _score(lines: Sequence[str], separator: str) -> float:
    try:
        rows = [next(_reader([line], separator)) for line in lines]
    except csv.Error:
        return 0.0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    alike = [row for row in rows if len(row) == width]
    cells = [cell.strip() for row in alike[-20:] for cell in row[:20]]
    if width < 2:
        return 0.0
    # Below a title, nearly every line must be cut, or it is only a character in some labels.
    cut = [len(row) > 1 for row in rows]
    first, share = cut.index(True), sum(map(is_number, cells)) / len(cells)
    is_label = not share and rows[first] in rows[first + 1 :]
    if first and (is_label or sum(cut) < max(_NEARLY_ALL * (len(cut) - first), 2)):
        return 0.0
    return len(alike) * (1 + share)


def _regular(
    text: str, layout: Layout, source: str, conventions: Conventions, notices: Sequence[Notice]
) -> Table | None:
    """The table, if each line below the names is one whole row of data."""
    import pyarrow.compute as pc

    start = sum(map(len, islice(_lines(text), layout.first_row - 1)))
    parsed = _parsed(text[start:].rstrip("\n"), len(layout.headers), conventions.separator)
    if parsed is None:
        return None
    # Rows that may be empty, comments or repeats of the names need a closer look.
    fullest = min(parsed.columns, key=lambda column: column.null_count)
    first = parsed.column(0)
    irregular = [
        pc.match_substring_regex(fullest, r"^\s*$"),
        pc.match_substring_regex(first, r"^\s*#"),
        pc.equal(parsed.column(len(layout.headers) // 2), layout.headers[len(layout.headers) // 2]),
    ]
    if fullest.null_count or any(pc.any(mask).as_py() for mask in irregular):
        return None
    numbers = np.arange(layout.first_row, layout.first_row + len(parsed))
    tail = parsed.slice(max(len(parsed) - FOOTER_ROWS, 0)).to_pylist()
    last = [Row(int(numbers[k - len(tail)]), list(row.values())) for k, row in enumerate(tail)]
    count, below = find_footer(last, len(layout.headers), source, conventions.options)
    kept = max(len(parsed) - count, 0)
    conventions = replace(conventions, marks=layout.marks)
    columns = parsed.slice(0, kept).columns
    makers = [partial(_column, strings, source, numbers[:kept], conventions) for strings in columns]
    used = [strings.null_count < len(strings) for strings in columns]
    return laid_out(layout, makers, used, source, conventions, [*notices, *below])


def _parsed(body: str, width: int, separator: str) -> Any:
    import pyarrow as pa
    from pyarrow import csv as arrow

    if not separator.isascii() or ' "' in body or body.count('"') % 2:
        return None
    names = [str(place) for place in range(width)]
    try:
        parsed = arrow.read_csv(
            io.BytesIO(body.encode()),
            arrow.ReadOptions(column_names=names, use_threads=False),
            arrow.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return parsed if len(parsed) == body.count("\n") + 1 else None


def _column(
    strings: Any, source: str, numbers: Array, conventions: Conventions, name: str
) -> Column:
    return from_strings(blank_column(name, source, numbers), strings, conventions)
