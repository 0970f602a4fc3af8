"""Where the table lies among a file's rows: under any title and units, and above any notes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from genstory.data.columns.dates import is_date
from genstory.data.columns.fields import Cell, Conventions
from genstory.data.columns.numbers import MISSING, decimal_marks, is_number
from genstory.data.columns.options import Options, option
from genstory.errors import DataError, Notice, listed

SAMPLE_ROWS = 200
_MOST_ABOVE = 60  # rows above the names that are as wide as the data

_UNIT = (
    r"[kcmdµμunpMG]?(?:m|g|s|l|L|mol|Hz|Pa|W|Wh|J|N|V|A|B|cal|bar)|K|°[CF]?|deg ?[CF]?|[CF]|%|‰"
    r"|[$€£¥#1-]|h|d|t|ha|in|ft|mi|lbs?|oz|pp[mb]|rpm|bpm|mph|mmHg|dB|rad|psi|USD|EUR|GBP|IU|U"
    r"|(?i:(?:sec|second|min|minute|hr|hour|day|week|month|year|yr|count|unit|point|score|degree"
    r"|dollar|euro|percent|met(?:er|re)|gram|kilogram|lit(?:er|re)|pound|mile|number)s?|inches)"
)
_UNITS = re.compile(
    rf"\[.*\]|\(\D*\)|(?:{_UNIT})(?:\^?-?\d|[²³])?(?:[/·* ](?:{_UNIT})(?:\^?-?\d|[²³])?)*"
)
_RULE = re.compile(r":?-+:?")
_NOTE = re.compile(r"(?:sources?|notes?|exported|generated)\b.*:|\*+ ", re.I)
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|summe|gesamt|average:?|mean:?|overall|all", re.I)


class Row(NamedTuple):
    number: int  # as an editor counts it
    cells: Sequence[Cell]

    @property
    def texts(self) -> list[str]:
        return ["" if cell is None else str(cell).strip() for cell in self.cells]

    @property
    def filled(self) -> list[str]:
        return [text for text in self.texts if text]

    def text(self, place: int) -> str:
        cell = self.cells[place] if place < len(self.cells) else None
        return "" if cell is None else str(cell).strip()


@dataclass(frozen=True)
class Layout:
    headers: list[str]  # as they are written; empty where a column has none
    header_row: int  # 0 if there is none
    first_row: int  # the data start at this number, or after it
    marks: frozenset[str]  # the decimal marks in the data
    notices: list[Notice]


def find_layout(sample: Sequence[Row], source: str, conventions: Conventions) -> Layout:
    """The layout, from the first rows."""
    rows, options = [row for row in sample if row.filled], conventions.options
    if not rows:
        raise DataError("it is empty.", source=source, fix="Give it a row of names, then the data.")
    header = _chosen_header(rows, source, options, conventions.separator == " ")
    below = [r for r in rows if r.number > header.number and not is_comment(r, len(header.cells))]
    notices, first = [], header.number + 1
    if above := [row for row in rows if row.number < header.number and options.header is None]:
        skipped = f"{rows_named([row.number for row in above])} ({above[0].filled[0][:40]!r})"
        how = f"If the names are elsewhere, use {option('header', above[0].number)}."
        message = f"The names are read from row {header.number}; skipped above it: {skipped}. {how}"
        notices.append(Notice("title", message))
    if below and options.units is not False and (options.units or _holds_units(below)):
        units, first = below[0], below.pop(0).number + 1
        how = f"If it is data, use {option('units', False)}."
        message = f"Row {units.number} is skipped as units ({listed(units.filled)}). {how}"
        notices += [] if options.units else [Notice("units", message)]
    headers = ["" if cell is None else str(cell) for cell in header.cells]
    if _lacks_row_names(header, below) and not (conventions.has_bare_commas and _is_split(below)):
        headers = ["", *headers]
    width = max(len(row.cells) for row in below) if options.header == 0 and below else 0
    columns = ([row.text(place) for row in below] for place in range(len(headers) or width))
    marks = [decimal_marks(texts) for texts in columns if _share(is_number, texts) > 0.5]
    return Layout(headers or [""] * width, header.number, first, frozenset().union(*marks), notices)


def rows_named(numbers: Sequence[int]) -> str:
    return f"{'row' if len(numbers) == 1 else 'rows'} {listed(numbers, 5)}"


def is_comment(row: Row, width: int) -> bool:
    """A line such as "# note", but not a whole row, nor one that starts with #N/A or #12."""
    return len(row.cells) != width and bool(re.match(r"#+(?!\w|#)", row.text(0)))


def _share(test: Callable[[str], bool], texts: Sequence[str]) -> float:
    present = [text for text in texts if text and text not in MISSING]
    return sum(map(test, present)) / max(len(present), 1)


def _places_of(test: Callable[[str], bool], rows: Sequence[Row]) -> list[int]:
    """The columns in which most entries pass. Later rows are the likelier to be data."""
    late = rows[len(rows) // 2 :]
    places = range(max(len(row.cells) for row in late))
    return [k for k in places if _share(test, [row.text(k) for row in late]) >= 0.5]


def _is_value(text: str) -> bool:
    return is_number(text) or is_date(text)


def _is_prose(row: Row) -> bool:
    first = row.filled[0]
    return first.endswith(":") or ": " in first or first.startswith("#") or first.count(" ") > 1


def _chosen_header(rows: Sequence[Row], source: str, options: Options, is_spaced: bool) -> Row:
    if options.header == 0:
        return Row(0, [])
    if options.header is None:
        width = Counter(len(row.cells) for row in reversed(rows[-20:])).most_common(1)[0][0]
        uncommented = [row for row in rows if not is_comment(row, width)]
        # Units, or a word for no value, explain a second row of words better than a title does.
        is_explained = options.units or any({*r.texts} & {*options.missing} for r in rows[1:2])
        header = _likely_header(uncommented or rows, is_spaced and not is_explained)
    else:
        header = next((row for row in rows if row.number == options.header), None)
    if header is None:
        message = "there are no column names here."
        fix = f"Add a row of names, or say which row has them: {option('header', 1)}."
        fix += f" With {option('header', 0)} the columns are named column1, column2 and so on."
        raise DataError(message, row=options.header or rows[0].number, source=source, fix=fix)
    return header


def _likely_header(rows: Sequence[Row], is_spaced: bool) -> Row | None:
    """The first row as wide as the data, unless one below it shows that it is a title.

    Cut at its spaces, a title can have any width.
    """
    late = rows[len(rows) // 2 :]
    counts = Counter(k for row in late for k, text in enumerate(row.texts) if text)
    width = sum(count * 2 > len(late) for count in counts.values())
    typed = _places_of(_is_value, rows)
    wide = [k for k in range(len(rows)) if _is_wide(rows[k], rows[k + 1 :], width)] or [0]
    best = rows[wide[0]]
    for position in wide[1:_MOST_ABOVE]:
        row, before = rows[position], rows[position - 1]
        is_apart = row.number > before.number + 1
        if typed and all(_is_value(before.text(k)) for k in typed) and len(best.filled) > 2:
            break
        if not _are_names(row, rows[position + 1 :], typed):
            if all(map(_is_value, row.filled)):
                break
        elif (is_spaced and typed) or _is_title(best, row, is_apart, len(typed), before is best):
            best = row
    return None if all(map(_is_value, best.filled)) else best


def _is_wide(row: Row, below: Sequence[Row], width: int) -> bool:
    """A name may be lacking for the row names, or for a few columns of many."""
    count = len(row.filled)
    if count == width - 1 and (not row.text(0) or _lacks_row_names(row, below)):
        return True
    return count >= min(width, max(width // 2 + 1, 3))


def _are_names(row: Row, below: Sequence[Row], typed: Sequence[int]) -> bool:
    """Words that come nowhere below, with one over each column of numbers or dates."""
    if not below or any(_is_value(t) or t in MISSING or t[0] == "#" for t in row.filled):
        return False
    named = typed[1:] if len(typed) > 1 and typed[0] == 0 else typed  # row names may have none
    is_whole = all(map(row.text, named))
    return is_whole and not _holds_units([row, *below]) and not _recurs(row, below)


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    words = [(place, text) for place, text in enumerate(row.texts) if text]
    return any(other.text(place) == text for other in below for place, text in words)


def _is_title(row: Row, names: Row, is_apart: bool, typed: int, is_next: bool) -> bool:
    """Whether the row gives way to a later one that could be the names."""
    if not typed:  # among labels, any row could
        return (is_apart and is_next) or bool(re.fullmatch(r".*:|#.*:.*", row.filled[0]))
    is_detail = len(row.filled) < 3 and (_is_prose(row) or _is_value(row.filled[-1]))
    is_narrow = len(row.filled) + (not row.text(0)) < len(names.filled)
    is_list = len(row.filled) == typed == 2 and not is_next  # of keys and their values
    return is_apart or is_detail or is_list or is_narrow or row.filled[0].startswith("#")


def _holds_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has a unit, or nothing, over each column of numbers; or is dashes."""
    if len(rows) < 2:
        return False
    over = [rows[0].text(place) for place in _places_of(is_number, rows[1:])]
    units = [text for text in over if text and text != "-"]
    are_units = all(not is_number(text) and _UNITS.fullmatch(text) for text in units)
    is_rule = bool(over) and all(map(_RULE.fullmatch, rows[0].filled))
    return (is_rule or (bool(units) and are_units)) and not _recurs(rows[0], rows[1:])


def _lacks_row_names(header: Row, below: Sequence[Row]) -> bool:
    """R's write.table gives no name, and no separator, to the column of row names."""
    if not below or not header.cells or any(len(r.cells) != len(header.cells) + 1 for r in below):
        return False
    firsts = [row.text(0) for row in below]
    if len(set(firsts)) < len(firsts) or not any(row.texts[-1] for row in below):
        return False
    # Sorting and filtering leave the rows their old numbers; a row drawn twice is 7 and 7.1.
    stems = [text.partition(".") for text in firsts]
    are_counts = all(
        re.fullmatch(r"[1-9]\d*", x) and (not dot or x in firsts) for x, dot, _ in stems
    )
    return are_counts or not any(map(is_number, firsts))


def _is_split(rows: Sequence[Row]) -> bool:
    """Whether two neighbouring fields could, in every row, be one number with a decimal comma."""
    return any(
        all(re.fullmatch(r"-?\d+,\d+", f"{row.text(k)},{row.text(k + 1)}") for row in rows)
        for k in range(len(rows[0].cells) - 1)
    )


def find_footer(
    last: Sequence[Row], width: int, source: str, options: Options
) -> tuple[int, list[Notice]]:
    """How many of the last rows, none of them empty, are not data."""
    if options.footer is not None:
        return options.footer, []
    count = 0
    for position in range(len(last) - 1, 0, -1):
        row = last[position]
        if width < 2 or len(row.filled) > 1 or not row.text(0) or _is_value(row.text(0)):
            break
        is_apart = row.number > last[position - 1].number + 1
        is_cited = _NOTE.match(row.text(0)) and not any(_is_prose(r) for r in last[:position])
        is_note = is_cited or (_is_prose(row) and len(row.cells) < width)
        count = len(last) - position if is_apart or is_note else count
    data, notes = last[: len(last) - count], last[len(last) - count :]
    total = data[-1].filled[0] if len(data) > 2 and data[-1].filled else ""
    if _TOTAL.fullmatch(total) and width > 1 and all(total not in r.texts for r in data[:-1]):
        fix = f"To leave it out use {option('footer', count + 1)}; to keep it, footer={count}."
        message = f"{total!r} looks like a summary of the rows above, not one of them."
        raise DataError(message, row=data[-1].number, value=total, source=source, fix=fix)
    if not notes:
        return 0, []
    skipped = f"{rows_named([row.number for row in notes])} ({notes[0].filled[0][:40]!r})"
    message = f"Skipped below the table: {skipped}. To keep all, use {option('footer', 0)}."
    return count, [Notice("footer", message)]
