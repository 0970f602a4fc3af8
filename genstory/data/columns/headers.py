"""Columns' names: tidied, given where there are none, and refused where two are one."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from genstory.data.columns.labels import tidy
from genstory.data.columns.options import Options, option
from genstory.data.columns.table import Column, Table
from genstory.errors import DataError, Notice, listed, suggestion

type Maker = Callable[[str], Column]  # takes the column's name


def named_table(
    headers: Sequence[str],
    makers: Sequence[Maker],
    source: str = "",
    notices: Sequence[Notice] = (),
    row: int | None = None,
    places: Sequence[int] = (),
) -> Table:
    """Two columns x become `x (column 1)` and `x (column 3)`, and plain x is refused when used."""
    counts, places = Counter(headers), places or range(1, len(headers) + 1)
    named: dict[str, Callable[[], Column]] = {}
    for number, header, maker in zip(places, headers, makers, strict=True):
        name = header if counts[header] == 1 else f"{header} (column {number})"
        named[name] = partial(maker, name)
    for header in (header for header, count in counts.items() if count > 1):
        numbers = [k for k, other in zip(places, headers, strict=True) if other == header]
        named[header] = partial(_refuse_duplicates, header, numbers, source, row)
    return Table(named, notices)


def _refuse_duplicates(name: str, numbers: Sequence[int], source: str, row: int | None) -> Column:
    how = f": {option('rename', {numbers[-1]: 'other'})}" if source else ""
    raise DataError(
        f"columns {listed(numbers)} have this one name.",
        column=name,
        row=row,
        source=source,
        fix=f"Rename all but one{how}.",
    )


def file_headers(
    written: Sequence[str], source: str, options: Options
) -> tuple[list[str], list[Notice]]:
    """The names of a file's columns, with the options checked against them."""
    headers = [tidy(header) for header in written]
    notices = []
    if spaced := [repr(a) for a, b in zip(written, headers, strict=True) if b and a != b]:
        notices.append(Notice("header", f"Stray spaces are tidied in the names {listed(spaced)}."))
    for number, name in options.rename.items():
        if not 1 <= number <= len(headers):
            fix = f"Give a number from 1 to {len(headers)}."
            raise DataError(f"there is no column {number} to rename.", source=source, fix=fix)
        headers[number - 1] = str(name)
    for name in options.types:
        if name not in headers:
            fix = suggestion(str(name), headers, f"The columns are {listed(headers)}.")
            raise DataError(f"types names {name}, which is no column.", source=source, fix=fix)
    return headers, notices
