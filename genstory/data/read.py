"""Whatever was passed as data, to a table."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import IO, TYPE_CHECKING, Any

from genstory.data.columns.arrays import is_a
from genstory.data.columns.frames import from_memory
from genstory.data.columns.options import Options, read_options
from genstory.data.columns.table import Table
from genstory.data.files.text import read_bytes, source_name
from genstory.data.shown import as_frame, from_frame
from genstory.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

type File = str | os.PathLike[str] | IO[Any]


def as_table(data: object) -> Table:
    """A dict, a data frame, a path or an open file, as a table."""
    if isinstance(data, Table):
        return data
    if is_a(data, "pandas", "DataFrame"):
        return from_frame(data)
    if _is_file(data):
        return file_table(data, {})
    return from_memory(data)


def file_table(file: Any, options: Mapping[str, Any]) -> Table:
    """The table in a file. Its columns are typed when they are asked for."""
    from genstory.data.files.formats import from_bytes

    return from_bytes(*_opened(file, read_options(options)))


def read_table(path: File, **options: Any) -> "pd.DataFrame":
    """Read a text, Excel, JSON, Parquet, Stata, SPSS or R file as `Story.fit` does.

    "-" is standard input. The frame fits just as the path would. `frame.attrs["notices"]` lists
    what was assumed, and any column left as text because it could be read in two ways.
    The options settle these:

    separator, decimal, encoding: as ";", "," and "cp1252".
    header: the row that holds the names, counted from 1; 0 if there is none.
    units: whether the row under the names holds units.
    footer: how many rows at the end are not data.
    missing: more marks that mean no value, as ["-", "-99"].
    types: "number" or "text" by column, as {"zip": "text"}.
    case: "keep" or "fold", for labels that differ only by case.
    rename: names by column number, as {3: "weight"}.
    sheet: the name of a workbook's sheet, or of a data frame in an .RData file.

    >>> from io import StringIO
    >>> read_table(StringIO("site;depth\\nNA;1,5\\nSE;2,25\\n"))
      site  depth
    0   NA   1.50
    1   SE   2.25
    """
    from genstory.data.files.formats import from_bytes

    raw, source, chosen = _opened(path, read_options(options))
    table = from_bytes(raw, source, chosen)

    @cache
    def texts() -> Table:
        return from_bytes(raw, source, replace(chosen, types=_AllText(), case="keep"))

    return as_frame(table, source, lambda name: texts()[name])


class _AllText(dict[str, str]):
    def get(self, *_: Any) -> Any:
        return "text"


def _is_file(data: object) -> bool:
    return isinstance(data, str | os.PathLike) or callable(getattr(data, "read", None))


def _opened(file: Any, options: Options) -> tuple[bytes, str, Options]:
    if not _is_file(file):
        fix = "Pass a path or an open file. A frame or a dict goes straight to story.fit."
        raise DataError(f"a {type(file).__name__} is not a file.", fix=fix)
    if isinstance(file, str | os.PathLike):
        return read_bytes(file), source_name(file), options
    source = str(getattr(file, "name", "the data"))
    try:
        contents = file.read()
    except (OSError, ValueError) as error:
        message = f"it cannot be read: {error}."
        raise DataError(message, source=source, fix="Pass its path instead.") from None
    if isinstance(contents, str):
        return contents.encode(errors="replace"), source, replace(options, encoding="utf-8")
    return contents, source, options
