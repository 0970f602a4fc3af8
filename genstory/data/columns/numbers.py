"""Numbers as people write them."""

import re
from collections.abc import Iterable

MISSING = frozenset({"NA", "N/A", "n/a", "N/a", "na", "N.A.", "n.a.", "#N/A", "<NA>"}) | {
    *("NaN", "nan", "NAN", "NULL", "null", "Null", "None", "\\N")
}
TRUTHS = {"true": 1.0, "false": 0.0}
LARGEST_EXACT = 2**53

# Not NFKC, which would make 102 of 10².
_PLAIN = {ord("０") + digit: str(digit) for digit in range(10)} | str.maketrans(
    "−–－＋．，’\u00a0\u202f\u2009", "---+.,'   "
)


def _pattern(decimal: str, groups: str) -> re.Pattern[str]:
    point = re.escape(decimal)
    western = rf"[1-9]\d{{0,2}}([{groups}])\d{{3}}(?:\1\d{{3}})*"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    digits = rf"(?:\d+|{western}{indian})(?:{point}\d*)?|{point}\d+"
    return re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)", re.ASCII | re.I)


_STYLES = {
    ".": (_pattern(".", ", '"), str.maketrans("", "", ", '")),
    ",": (_pattern(",", ". '"), str.maketrans(",", ".", ". '")),
}
SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/0]+[!?]|#{3,}|Err:\d{3}")


def as_number(text: str, decimal: str) -> float | None:
    """The number that the text spells with that decimal mark, if any.

    >>> as_number("1.234,5", ","), as_number("1.234,5", ".")
    (1234.5, None)
    """
    pattern, cleaning = _STYLES[decimal]
    plain = text if text.isascii() else text.translate(_PLAIN)
    return float(plain.translate(cleaning)) if pattern.fullmatch(plain) else None


def is_number(text: str) -> bool:
    return as_number(text, ".") is not None or as_number(text, ",") is not None


def decimal_marks(texts: Iterable[str]) -> frozenset[str]:
    """The decimal marks shown by texts that can be read in only one way: 2,5 but not 2,500."""
    readings = ([mark for mark in _STYLES if as_number(text, mark) is not None] for text in texts)
    return frozenset(marks[0] for marks in readings if len(marks) == 1)
