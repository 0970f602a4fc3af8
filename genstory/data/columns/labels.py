"""Columns of labels, and of numbers that may serve as labels."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.dates import ISO_DATE, is_date
from genstory.data.columns.options import option
from genstory.data.columns.table import Column, Label
from genstory.errors import DataError, counted

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\u00ad"))
# Cyrillic letters and typographic marks that look like Latin and plain ones.
_LOOKS = str.maketrans("аеорсухАВЕКМНОРСТХ’‘–—‐", "aeopcyxABEKMHOPCTX''---")
# Accents, the joints between words, and the stops and quotes at either end; but no sign or digit.
_SLIPS = re.compile(
    r"[\u0300-\u036f]|(?<=[^\W\d_])[-_. ]+(?=[^\W\d_])|^[\"'“]|[\"”.,;:。]+$|(?<=\w\w)'$"
)


def tidy(text: str) -> str:
    """The text without stray spaces or invisible marks, and with its accents composed.

    >>> tidy(" New\u00a0 York ")
    'New York'
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def fault_at(
    column: Column,
    codes: Array,
    code: int,
    value: object,
    message: str,
    fix: str,
    allowed: str = "",
) -> DataError:
    """An error about the first entry that has that code."""
    at = np.unravel_index(np.argmax(codes == code), codes.shape)
    return DataError(
        f"{value!r} {message}",
        column=column.name,
        row=column.row_number(int(at[0])) if at else None,
        value=value,
        allowed=allowed,
        source=column.source,
        fix=fix,
    )


def with_labels(
    blank: Column, labels: Sequence[Label | None], codes: Array, case: str | None
) -> Column:
    """The column whose entries are `labels[codes]`, tidied.

    Labels that differ only by case are refused if `case` is None; "note" keeps them with a notice.
    """
    tidied = [tidy(label) or None if isinstance(label, str) else label for label in labels]
    column = blank
    changed = next((a for a, b in zip(labels, tidied, strict=True) if b and a != b), None)
    if changed is not None:
        message = f"stray spaces and accents are tidied in its labels, as in {changed!a}."
        column = column.noting("labels_tidied", message)
    firsts: dict[str, str] = {}
    folded = [firsts.setdefault(x.casefold(), x) if isinstance(x, str) else x for x in tidied]
    clash = next((code for code, label in enumerate(tidied) if label != folded[code]), None)
    if clash is not None and case != "keep":
        column = _clashing(column, codes, clash, (tidied[clash], folded[clash]), case)
    tidied = folded if case == "fold" else tidied
    values = np.array(np.array([*tidied, None], dtype=object)[codes], dtype=object)
    column = replace(column, values=values)
    texts = [str(label) for label in tidied if label is not None]
    if texts and all(map(is_date, texts)):
        return as_dates(column, tidied, codes, all(map(ISO_DATE.fullmatch, texts)))
    return _noting_lookalikes(column, list(firsts.values()))


def _noting_lookalikes(column: Column, labels: Sequence[str]) -> Column:
    """north. may be north, or another place: only the user knows."""
    firsts: dict[str, str] = {}
    pairs = [
        f"{_spelled(label, first)} and {_spelled(first, label)}"
        for label in labels
        if (look := _look(label)) and (first := firsts.setdefault(look, label)) != label
    ]
    if not pairs:
        return column
    more = f", as are {counted(len(pairs) - 1, 'more such pair')}" * (len(pairs) > 1)
    message = f"{pairs[0]} are kept as different labels{more}. If they are one, spell them alike."
    return column.noting("lookalike_labels", message)


def _look(label: str) -> str:
    plain = label if label.isascii() else unicodedata.normalize("NFKD", label).translate(_LOOKS)
    return _SLIPS.sub("", plain).casefold()


def _spelled(label: str, other: str) -> str:
    """With escapes, where the eye cannot tell the two apart."""
    return ascii(label) if label.translate(_LOOKS) == other.translate(_LOOKS) else repr(label)


def _clashing(
    column: Column, codes: Array, code: int, pair: tuple[object, object], case: str | None
) -> Column:
    label, first = pair
    if case == "fold":
        return column.noting("case", f"case is ignored, so {label!r} is {first!r}.")
    if case == "note":
        return column.noting("case", f"{label!r} and {first!r} are kept as different labels.")
    fix = (
        f"If they are one label, use {option('case', 'fold')}; "
        f"if they are two, {option('case', 'keep')}."
    )
    message = f"differs from the label {first!r} only by case."
    return replace(column, label_fault=fault_at(column, codes, code, label, message, fix))


def as_dates(column: Column, labels: Sequence[Label | None], codes: Array, is_iso: bool) -> Column:
    """Only ISO dates count as `is_date`, for only they sort as text in the order of time."""
    first = int(codes.flat[np.argmin(column.missing)])
    fix = f"Add a column of days since a start, and use that; or index by it: a[{column.name}]."
    message = "is a date, and the story does arithmetic on it."
    fault = fault_at(column, codes, first, labels[first], message, fix, "numbers")
    return replace(column, is_date=is_iso, number_fault=fault)


def with_spellings(
    column: Column, numbers: Sequence[float], labels: Sequence[Label | None], codes: Array
) -> Column:
    """A column of numbers whose labels a float does not hold: 007, or an ID of twenty digits."""
    spellings: dict[float, Label] = {}
    for code, (number, label) in enumerate(zip(numbers, labels, strict=True)):
        if label is not None and spellings.setdefault(number, label) != label:
            message = f"and {spellings[number]!r} are one number but two labels."
            how = option("types", {column.name: "text"}) if column.source else "pass them as text"
            fix = f"Write them alike; or, to keep them apart, {'use ' * bool(column.source)}{how}."
            return replace(column, label_fault=fault_at(column, codes, code, label, message, fix))
    return replace(column, spellings=spellings)
