"""Dates as people write them. They stay text; only their order in time is worked out."""

import re
from collections.abc import Collection
from datetime import datetime

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*[.]?"
_TIME = (
    r"(?:[ T,]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[AP])M|Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
)
ISO_DATE = re.compile(
    r"\d{4}-(?:0\d|1[0-2])(?:-[0-3]\d)?(?:[ T]\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?)?"
)
_DATE = re.compile(
    r"(?P<day>\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(?:\d\d){1,2}"
    rf"|(?:\d\d?[ -])?{_MONTH}[ -](?:\d\d?,? )?(?:\d\d){{1,2}}){_TIME}",
    re.I,
)
_FIRST_YEAR = 1969  # of those written with two digits, as in POSIX


def is_date(text: str) -> bool:
    return bool(ISO_DATE.fullmatch(text) or _DATE.fullmatch(text))


def in_time_order(labels: Collection[object]) -> list[str] | None:
    """The labels from earliest to latest; None unless they are dates that have one such order.

    >>> in_time_order(["2/1/2024", "31/12/2023"]), in_time_order(["2/1/2024", "1/2/2024"])
    (['31/12/2023', '2/1/2024'], None)
    """
    if not all(isinstance(label, str) and is_date(label) for label in labels):
        return None
    texts = sorted(map(str, labels))
    if all(map(ISO_DATE.fullmatch, texts)):
        return texts
    orders = []
    for day_first in (True, False):
        try:
            moments = {text: _moment(text, day_first) for text in texts}
        except ValueError:
            continue
        orders.append(sorted(texts, key=moments.__getitem__))
    return orders[0] if orders and orders[0] == orders[-1] else None


def _moment(text: str, day_first: bool) -> tuple[datetime, float]:
    """The minute and its seconds. A ValueError if there is no such day."""
    match = _DATE.fullmatch(text)
    if match is None:
        raise ValueError(text)
    fields = re.findall(r"\d+", match["day"])
    if name := re.search("[a-z]{3}", match["day"].lower()):
        year, month, day = fields[-1], _MONTHS.index(name[0]) + 1, ["1", *fields][-2]
    elif len(fields[0]) == 4:
        year, month, day = fields
    else:
        year, month, day = fields[2], fields[day_first], fields[not day_first]
    full_year = int(year) if len(year) == 4 else _FIRST_YEAR + (int(year) - _FIRST_YEAR) % 100
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "P")
    minute = datetime(full_year, int(month), int(day), hour, int(match["minute"] or 0))
    return minute, float((match["second"] or "0").replace(",", "."))
