"""Where the table lies among a file's rows: under any title and units, and above any notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from genstory.data.fields import Cell
from genstory.data.numbers import DATE, ISO_DATE, MISSING, decimal_marks, is_number
from genstory.data.options import Options, option
from genstory.errors import DataError, Notice, listed

SAMPLE_ROWS = 200

_UNIT = (
    r"[kcmdµμunpMG]?(?:m|g|s|l|L|mol|Hz|Pa|W|Wh|J|N|V|A|B|cal|bar)|K|°[CF]?|deg ?[CF]?|[CF]|%|‰"
    r"|[$€£¥#1-]|h|d|t|ha|in|ft|mi|lbs?|oz|pp[mb]|rpm|bpm|mph|mmHg|dB|rad|psi|USD|EUR|GBP|IU|U"
    r"|(?i:(?:sec|second|min|minute|hr|hour|day|week|month|year|yr|count|unit|point|score|degree"
    r"|dollar|euro|percent|met(?:er|re)|gram|kilogram|lit(?:er|re)|pound|mile|number)s?|inches)"
)
_UNITS = re.compile(
    rf"\[.*\]|\(\D*\)|(?:{_UNIT})(?:\^?-?\d|[²³])?(?:[/·* ](?:{_UNIT})(?:\^?-?\d|[²³])?)*"
)
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|summe|gesamt|average:?|mean:?|overall", re.I)


@dataclass(frozen=True)
class Row:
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


def find_layout(sample: Sequence[Row], source: str, options: Options) -> Layout:
    """The layout, from the first rows."""
    rows = [row for row in sample if row.filled]
    if not rows:
        raise DataError("it is empty.", source=source, fix="Give it a row of names, then the data.")
    header = _chosen_header(rows, source, options)
    below = [row for row in rows if row.number > header.number and not is_comment(row)]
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
    if _lacks_row_names(header, below):
        headers = ["", *headers]
    width = max(len(row.cells) for row in below) if options.header == 0 and below else 0
    columns = ([row.text(place) for row in below] for place in range(len(headers) or width))
    marks = [decimal_marks(texts) for texts in columns if _share_of_numbers(texts) > 0.5]
    return Layout(headers or [""] * width, header.number, first, frozenset().union(*marks), notices)


def rows_named(numbers: Sequence[int]) -> str:
    return f"{'row' if len(numbers) == 1 else 'rows'} {listed(numbers, 5)}"


def is_comment(row: Row) -> bool:
    """A line such as "# note", but not a row that starts with #N/A or #12."""
    first = row.text(0)
    alone = len(row.filled) == 1 and not re.match(r"#[\w#]", first)
    return first.startswith("#") and alone


def _share_of_numbers(texts: Sequence[str]) -> float:
    present = [text for text in texts if text and text not in MISSING]
    return sum(map(is_number, present)) / max(len(present), 1)


def _numeric_places(rows: Sequence[Row]) -> list[int]:
    late = rows[len(rows) // 2 :]
    places = range(max(len(row.cells) for row in rows))
    return [k for k in places if _share_of_numbers([row.text(k) for row in late]) >= 0.5]


def _is_value(text: str) -> bool:
    return is_number(text) or bool(ISO_DATE.fullmatch(text) or DATE.fullmatch(text))


def _is_prose(row: Row) -> bool:
    first = row.filled[0]
    return first.endswith(":") or ": " in first or first.startswith("#") or first.count(" ") > 1


def _chosen_header(rows: Sequence[Row], source: str, options: Options) -> Row:
    if options.header == 0:
        return Row(0, [])
    if options.header is None:
        found = _likely_header([row for row in rows if not is_comment(row)] or rows)
    else:
        found = next((row for row in rows if row.number == options.header), None)
    if found is None:
        message = "there are no column names here."
        fix = f"Add a row of names, or say which row has them: {option('header', 1)}."
        fix += f" With {option('header', 0)} the columns are named column1, column2 and so on."
        raise DataError(message, row=options.header or rows[0].number, source=source, fix=fix)
    return found


def _likely_header(rows: Sequence[Row]) -> Row | None:
    """The first row as wide as the data, of the last block that comes before any number."""
    late = rows[len(rows) // 2 :]
    counts = Counter(k for row in late for k, text in enumerate(row.texts) if text)
    width = max(sum(count * 2 >= len(late) for count in counts.values()), 1)
    numeric = _numeric_places(rows)
    candidates: list[Row] = []
    for position, row in enumerate(rows):
        filled, rest = row.filled, rows[position + 1 :]
        is_wide = len(filled) >= width or (
            len(filled) >= max(width - 1, width // 2 + 1) or _lacks_row_names(row, rest)
        )
        is_wide = is_wide or (len(filled) == width - 1 and not row.text(0))
        is_detail = len(filled) == 2 and (_is_prose(row) or _is_value(filled[1]))
        if not is_wide or (is_detail and _block_ends_in_names(rows, position, numeric, width)):
            continue
        if any(is_number(row.text(place)) for place in numeric):
            # Years and doses can be names, beside a word.
            return _best(candidates) or (None if all(map(_is_value, filled)) else row)
        if candidates and _holds_units(rows[position:]):
            break
        candidates.append(row)
        if not numeric and not (len(filled) < 3 and _is_title(row, rest)):
            return row
    return _best(candidates) or rows[0]


def _is_title(row: Row, rest: Sequence[Row]) -> bool:
    """Over a table of labels only: prose, or a row set apart from one that is like no other."""
    if len(rest) < 2:
        return False
    is_apart = row.number + 1 < rest[0].number == rest[1].number - 1
    later = {text for other in rest[1:] for text in other.filled}
    is_unlike = later.isdisjoint(rest[0].filled)
    return (is_apart and is_unlike) or (_is_prose(row) and (is_apart or is_unlike))


def _block_ends_in_names(
    rows: Sequence[Row], position: int, numeric: Sequence[int], width: int
) -> bool:
    """Whether a row such as "Exported, 2024-05-01" has the real names soon after it."""
    if any(_are_names(row, width) for row in rows[:position] if not _is_prose(row)):
        return False
    for row in rows[position + 1 : position + 12]:
        if _are_names(row, width) and (numeric or not _is_prose(row)):
            return _is_prose(rows[position]) or not _holds_units([row, *rows[position + 2 :]])
        if all(map(_is_value, row.filled)):
            break
    return False


def _are_names(row: Row, width: int) -> bool:
    filled = row.filled
    return len(filled) >= width and not any(_is_value(t) or t in MISSING for t in filled)


def _best(candidates: Sequence[Row]) -> Row | None:
    """The first of the last unbroken run, but for prose. Any after it are data, to be judged."""
    if not candidates:
        return None
    run = [candidates[-1]]
    for row in reversed(candidates[:-1]):
        is_data = any(text in MISSING or text.startswith("#") for text in run[0].filled)
        if row.number + 1 != run[0].number and not is_data:
            break
        run.insert(0, row)
    widest = max(len(row.filled) for row in run)
    plain = (row for row in run if len(row.filled) > 2 or not _is_prose(row))
    return next((row for row in plain if len(row.filled) >= widest or not row.text(0)), run[0])


def _holds_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has a unit, or nothing, over each column of numbers."""
    if len(rows) < 2:
        return False
    over = [rows[0].text(place) for place in _numeric_places(rows[1:])]
    units = [text for text in over if text and text != "-"]
    return bool(units) and all(not is_number(text) and _UNITS.fullmatch(text) for text in units)


def _lacks_row_names(header: Row, below: Sequence[Row]) -> bool:
    """R's write.table gives no name, and no separator, to the column of row names."""
    if not below or not header.cells or any(len(r.cells) != len(header.cells) + 1 for r in below):
        return False
    firsts = [row.text(0) for row in below]
    if len(set(firsts)) < len(firsts) or not any(row.texts[-1] for row in below):
        return False
    return firsts == [str(k) for k in range(1, len(firsts) + 1)] or not any(map(is_number, firsts))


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
        is_note = _is_prose(row) and not any(_is_prose(r) for r in last if len(r.filled) > 1)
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
