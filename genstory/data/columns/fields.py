"""The fields of one column of a file, to numbers or labels."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns import numbers
from genstory.data.columns.labels import fault_at, tidy, with_labels, with_spellings
from genstory.data.columns.options import Options, option
from genstory.data.columns.table import Column, as_label
from genstory.errors import DataError, counted, listed

type Cell = str | float | None  # a number is one that the file itself stores as a number

_IS_AN_ID = re.compile(r"0\d+|\d{16,}")
_SECTIONS = (".1", ".9", ".10")  # endings that together show a numbering, in which 2.10 is not 2.1


@dataclass(frozen=True)
class Conventions:
    """What the file as a whole says about its fields."""

    options: Options
    marks: frozenset[str] = frozenset()  # the decimal marks seen in any column
    separator: str = ""
    is_quoted: Callable[[str], bool] | None = None
    has_bare_commas: bool = False  # commas separate the fields, and the first rows have no quotes

    @property
    def plain_point(self) -> bool:
        """Whether 1.234 is a little over one, beyond doubt."""
        if self.options.decimal:
            return self.options.decimal == "."
        return self.marks == {"."} or (not self.marks and self.separator != ";")


def as_cell(value: object) -> Cell:
    """A value from a workbook or from JSON."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and abs(value) > numbers.LARGEST_EXACT:
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value if value == value else None
    return str(as_label(value))


def factorise[Item](items: Iterable[Item]) -> tuple[list[Item], Array]:
    """The distinct items as they first come, and each item's place among them."""
    places: dict[Item, int] = {}
    codes = np.fromiter((places.setdefault(item, len(places)) for item in items), dtype=np.intp)
    return list(places), codes


def from_strings(blank: Column, strings: Any, conventions: Conventions) -> Column:
    """As `from_cells`, from an Arrow array of text. Plain numbers never become Python objects."""
    if conventions.options.types.get(blank.name) != "text" and not conventions.options.missing:
        column = _plain_numbers(blank, strings, conventions)
        if column is not None:
            return column
    coded = strings.fill_null("").combine_chunks().dictionary_encode()
    return from_cells(blank, coded.dictionary.to_pylist(), np.asarray(coded.indices), conventions)


def _plain_numbers(blank: Column, strings: Any, conventions: Conventions) -> Column | None:
    """None unless each field is empty, a mark, or a number with no groups and only one reading."""
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = pc.ascii_trim_whitespace(strings)
    is_mark = pc.is_in(texts, pa.array(numbers.MISSING))
    marks = texts.filter(is_mark).to_pylist()
    texts = pc.if_else(pc.or_(is_mark, pc.equal(texts, "")), None, texts)
    stated = conventions.options.decimal
    is_comma = stated == "," or (not stated and conventions.marks == {","})
    commas: Any = texts.filter(pc.match_substring(texts, ",")) if is_comma else []
    plain = pc.replace_substring(texts, ",", ".") if len(commas) else texts
    try:
        values = np.asarray(plain.cast(pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        return None
    if np.isnan(values).sum() > texts.null_count:  # Arrow takes more spellings of NaN
        return None
    has_point = not conventions.plain_point and pc.any(pc.match_substring(texts, ".")).as_py()
    may_be_ids = texts.filter(values == np.floor(values))
    if (
        has_point
        or all(pc.any(pc.ends_with(texts, ending)).as_py() for ending in _SECTIONS)
        or pc.any(pc.match_substring_regex(may_be_ids, f"^({_IS_AN_ID.pattern})$")).as_py()
    ):
        return None
    column = replace(blank, values=values)
    if len(commas) and not stated:
        column = _noting_decimal(column, commas[0].as_py(), ",")
    return _noting_marks(column, marks, len(marks))


def _noting_decimal(column: Column, text: str, decimal: str) -> Column:
    number = as_label(numbers.as_number(text, decimal))
    return column.noting("decimal", f"{text!r} is read as {number}, and others likewise.")


def _noting_marks(column: Column, marks: Sequence[Cell], count: int) -> Column:
    spelled = listed(map(repr, dict.fromkeys(marks)), joint="or")
    message = f"{spelled} is read as missing, in {counted(count, 'row')}."
    return column.noting("missing_marks", message) if marks else column


def from_cells(
    blank: Column, distinct: Sequence[Cell], codes: Array, conventions: Conventions
) -> Column:
    """The column whose fields are `distinct[codes]`."""
    options = conventions.options
    cells = [tidy(cell) or None if isinstance(cell, str) else cell for cell in distinct]
    if options.missing:
        cells = _without(cells, options.missing)
    wanted = options.types.get(blank.name)
    if wanted == "text":
        return _labels(blank, distinct, cells, codes, conventions)
    kept = [None if cell in numbers.MISSING else cell for cell in cells]
    words = [k for k, c in enumerate(kept) if isinstance(c, str) and not numbers.is_number(c)]
    is_boolean = bool(words) and all(c is None or str(c).lower() in numbers.TRUTHS for c in kept)
    if words and not is_boolean:
        fault = _word_fault(blank, kept, codes, words, is_wanted=wanted == "number")
        column = _labels(blank, distinct, cells, codes, conventions)
        if fault is None:
            return column
        message = f"it holds numbers and text such as {fault.value!r}, so all are labels."
        return replace(column, number_fault=fault).noting("mixed", message)
    if is_boolean:
        truths = np.array([numbers.TRUTHS.get(str(cell).lower(), nan) for cell in kept])
        column = replace(blank, values=np.asarray(truths[codes]), is_boolean=True)
    else:
        column = _numbers(blank, kept, codes, conventions)
    marks = [code for code, cell in enumerate(cells) if cell in numbers.MISSING]
    return _noting_marks(column, [cells[code] for code in marks], int(np.isin(codes, marks).sum()))


def _without(cells: Sequence[Cell], marks: Sequence[str]) -> list[Cell]:
    """-99 as a mark also covers -99.0 and -99,0."""
    sentinels = {numbers.as_number(mark, ".") for mark in marks} - {None}

    def is_marked(cell: Cell) -> bool:
        if not isinstance(cell, str):
            return cell in sentinels
        plain = re.sub(r"[.,]0{1,2}$|[.,]0{4,}$", "", cell)
        return cell in marks or (bool(sentinels) and plain in marks)

    return [None if is_marked(cell) else cell for cell in cells]


def _word_fault(
    blank: Column, cells: Sequence[Cell], codes: Array, words: Sequence[int], is_wanted: bool
) -> DataError | None:
    """What is wrong with a column of numbers that holds these words, if that is what it is."""
    broken = [k for k in words if numbers.SPREADSHEET_ERROR.fullmatch(str(cells[k]))]
    code, counts = (broken or words)[0], np.bincount(codes.ravel(), minlength=len(cells))
    present = sum(count for count, cell in zip(counts, cells, strict=True) if cell is not None)
    if not broken and not is_wanted and counts[words].sum() * 2 > present:
        return None
    fix = f"Mend the entry. If it means no value, use {option('missing', [cells[code]])}."
    if not broken and codes.ndim == 1 and codes[0] == code and counts[code] == 1:
        fix += f" If this row holds units, use {option('units', True)}"
        fix += f"; if it holds the names, header={blank.row_number(0)}."
    message = "is a spreadsheet's error, not a value." if broken else "is not a number."
    fault = fault_at(blank, codes, code, cells[code], message, fix, "" if broken else "numbers")
    if broken or is_wanted:
        raise fault
    return fault


def _labels(
    blank: Column,
    written: Sequence[Cell],
    cells: Sequence[Cell],
    codes: Array,
    conventions: Conventions,
) -> Column:
    marks = [str(cell) for cell in cells if cell in numbers.MISSING]
    if marks == ["NA"] and _is_bare(cells, conventions):
        cells = [None if cell == "NA" else cell for cell in cells]
        message = "NA is read as missing, since every other label is in quotes, as R writes them."
        blank = blank.noting("missing_marks", message)
    elif marks and conventions.options.types.get(blank.name) != "text":
        how = option("missing", marks[:1])
        message = f"{marks[0]!r} is kept as a label. If it means no value, use {how}."
        blank = blank.noting("missing_marks", message)
    labels = [
        None if cell is None else text if isinstance(text, str) else str(as_label(text))
        for text, cell in zip(written, cells, strict=True)
    ]
    return with_labels(blank, labels, codes, conventions.options.case)


def _is_bare(cells: Sequence[Cell], conventions: Conventions) -> bool:
    """Whether NA alone lacks quotes, among labels that would not need them."""
    quoted = conventions.is_quoted
    others = [str(cell) for cell in cells[:20] if cell not in (None, "NA")]
    needless = any(conventions.separator not in label for label in others)
    return quoted is not None and needless and not quoted("NA") and all(map(quoted, others))


def _numbers(
    blank: Column, cells: Sequence[Cell], codes: Array, conventions: Conventions
) -> Column:
    texts = {code: cell for code, cell in enumerate(cells) if isinstance(cell, str)}
    decimal = conventions.options.decimal or _decimal(blank, texts, codes, conventions)
    values = [nan if cell is None or isinstance(cell, str) else float(cell) for cell in cells]
    for code, text in texts.items():
        number = numbers.as_number(text, decimal)
        if number is None:
            message = f"does not have the decimal mark of the other numbers, {decimal!r}."
            fix = (
                f"Write the numbers alike; for labels, use {option('types', {blank.name: 'text'})}."
            )
            raise fault_at(blank, codes, code, text, message, fix)
        values[code] = number
    column = replace(blank, values=np.asarray(np.array(values, dtype=float)[codes]))
    unusual = re.compile(r"[,' ’]" if decimal == "." else r"[.,' ’]")
    example = next((code for code, text in texts.items() if unusual.search(text)), None)
    if example is not None and not conventions.options.decimal:
        column = _noting_decimal(column, texts[example], decimal)
    is_typed = conventions.options.types.get(blank.name) == "number"
    if not is_typed and (any(map(_IS_AN_ID.fullmatch, texts.values())) or _has_sections(texts)):
        labels = [None if cell is None else str(as_label(cell)) for cell in cells]
        return with_spellings(column, values, labels, codes)
    return column


def _has_sections(texts: dict[int, str]) -> bool:
    """Whether they count on as 2.1, …, 2.9, 2.10 do, and never have a fraction such as .05."""
    written = set(texts.values())
    stems = (text.removesuffix(".10") for text in written if text.endswith(".10"))
    counts_on = any(all(stem + ending in written for ending in _SECTIONS) for stem in stems)
    return counts_on and not any(re.search(r"\.0\d", text) for text in written)


def _decimal(blank: Column, texts: dict[int, str], codes: Array, conventions: Conventions) -> str:
    """The column's own numbers decide, then the rest of the file's. Nothing else is guessed."""
    for text in texts.values():
        if evident := numbers.decimal_marks([text]):
            return min(evident)
    code = next((code for code, text in texts.items() if "." in text or "," in text), None)
    if code is None:
        return "."
    text, marks = texts[code], conventions.marks
    has_comma = any("," in other for other in texts.values())
    if not has_comma and conventions.plain_point:
        return "."
    # A list such as "1,5" in a comma-separated file is too little to make 1234 of 1.234.
    if len(marks) == 1 and ("," in text or conventions.separator != ","):
        return min(marks)
    point, comma = (as_label(numbers.as_number(text, mark)) for mark in ".,")
    fix = f"For {point} use {option('decimal', '.')}; for {comma}, {option('decimal', ',')}."
    raise fault_at(blank, codes, code, text, f"could be {point} or {comma}.", fix)
