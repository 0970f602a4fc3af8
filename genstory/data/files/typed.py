"""Files that hold their own types: Parquet, Arrow, Stata, SPSS, SAS transport and R's."""

import io
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from genstory.data.columns.arrays import as_column, blank_column, is_a
from genstory.data.columns.fields import Conventions, as_cell, factorise, from_cells
from genstory.data.columns.frames import columns_of
from genstory.data.columns.headers import file_headers, named_table
from genstory.data.columns.labels import tidy
from genstory.data.columns.options import Options, option
from genstory.data.columns.table import Column, Table, as_label
from genstory.errors import DataError, listed

type ValueLabels = Mapping[Any, str]  # what each code of a column stands for
type Contents = tuple[Any, Mapping[str, ValueLabels]]  # a table in memory, and its value labels


def _parquet(raw: bytes, _: Options) -> Contents:
    from pyarrow import BufferReader, parquet

    return _with_pandas_notes(parquet.ParquetFile(BufferReader(raw)).read()), {}


def _arrow(raw: bytes, _: Options) -> Contents:
    from pyarrow import ipc

    return _with_pandas_notes(ipc.open_file(raw).read_all()), {}


def _with_pandas_notes(table: Any) -> Any:
    """pandas keeps its index and the order of its categories in notes of its own."""
    return table.to_pandas() if table.schema.pandas_metadata else table


def _readstat(kind: str, raw: bytes, options: Options) -> Contents:
    import pyreadstat

    frame, notes = getattr(pyreadstat, f"read_{kind}")(io.BytesIO(raw), encoding=options.encoding)
    return frame, notes.variable_value_labels


def _r_data(raw: bytes, options: Options) -> Contents:
    from rdata import conversion, parser

    classes = {
        **conversion.DEFAULT_CLASS_MAP,
        "Date": partial(_r_moments, "D"),
        "POSIXct": partial(_r_moments, "s"),
    }
    is_workspace = raw.startswith(b"RD")
    with warnings.catch_warnings(action="ignore"):  # a tibble is read as the data frame that it is
        parsed = parser.parse_data(raw, extension=".rda" if is_workspace else ".rds")
        saved = conversion.convert(parsed, classes, default_encoding=options.encoding)
    if is_workspace:
        frames = {name: x for name, x in saved.items() if is_a(x, "pandas", "DataFrame")}
        if len(frames) > 1 and options.sheet not in frames:
            fix = f"Choose one: {option('sheet', str(next(iter(frames))))}."
            raise DataError(f"it holds the data frames {listed(frames)}.", fix=fix)
        saved = frames.get(options.sheet, next(iter(frames.values()), saved))
    if not (isinstance(saved, Mapping) or is_a(saved, "pandas", "DataFrame")):
        fix = "Save a data frame, or a list of named vectors."
        raise DataError("the R object in it has no column names.", fix=fix)
    return saved, {}


def _r_moments(unit: str, since_1970: Any, _: object) -> Any:
    import pandas as pd

    return pd.to_datetime(np.ma.filled(since_1970.astype(float), np.nan), unit=unit).to_numpy()


_READERS: dict[bytes, tuple[str, Callable[[bytes, Options], Contents]]] = {
    rb"PAR1\x15": ("a Parquet file", _parquet),
    rb"ARROW1\0": ("an Arrow file", _arrow),
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": ("a Stata file", partial(_readstat, "dta")),
    rb"\$FL[23]": ("an SPSS file", partial(_readstat, "sav")),
    rb"HEADER RECORD\*{7}LIB": ("a SAS transport file", partial(_readstat, "xport")),
    rb"(RDX[23]\n)?X\n\0\0\0[\x02\x03]|RDA[23]\r?\nA": ("a file of R data", _r_data),
}


def from_typed(raw: bytes, source: str, options: Options) -> Table | None:
    """The table, if the file is of one of these formats."""
    what, read = next((x for magic, x in _READERS.items() if re.match(magic, raw)), ("", None))
    if read is None:
        return None
    try:
        data, value_labels = read(raw, options)
    except DataError as error:
        error.source = source
        raise
    except ModuleNotFoundError as error:
        fix = f"Install genstory's formats extra, or pip install {error.name}."
        message = f"it is {what}, and reading it needs {error.name}."
        raise DataError(message, source=source, fix=fix) from None
    except Exception as error:  # a damaged file raises almost anything
        message = f"it is {what}, but damaged or cut short ({error})."
        raise DataError(message, source=source, fix="Copy or export it again.") from None
    pairs = columns_of(data)
    headers, notices = file_headers([str(name) for name, _ in pairs], source, options)
    makers = [partial(_column, x, value_labels.get(name, {}), source, options) for name, x in pairs]
    return named_table(headers, makers, source, notices)


def _column(
    given: object, value_labels: ValueLabels, source: str, options: Options, name: str
) -> Column:
    column, wanted = as_column(name, given, source), options.types.get(name)
    meanings = {code: tidy(label) for code, label in value_labels.items() if tidy(label)}
    if not meanings or not column.is_numeric:
        return _retyped(column, options)
    unanswered = [code for code, label in meanings.items() if label in options.missing]
    values = np.where(np.isin(column.values, unanswered), np.nan, column.values)
    column = _retyped(replace(column, values=values), replace(options, types={}))
    if wanted == "number":
        return column
    labelled = _with_value_labels(column, meanings)
    return _retyped(labelled, options) if wanted else labelled


def _with_value_labels(column: Column, meanings: ValueLabels) -> Column:
    """As in Stata and SPSS, the codes serve in arithmetic and their labels name the groups."""
    codes = np.unique(column.values[~column.missing]).tolist()
    used = {code: meanings[code] for code in codes if code in meanings}
    if not used:
        return column
    key = listed(f"{code:g} is {label!r}" for code, label in used.items())
    if len(set(used.values())) == len(codes):
        message = f"{key}. Arithmetic uses these codes."
        return replace(column, spellings=used).noting("value_labels", message)
    how = f"If one means no value, use {option('missing', [as_label(max(used, key=abs))])}."
    return column.noting("value_labels", f"{key}, and these codes count as numbers. {how}")


def _retyped(column: Column, options: Options) -> Column:
    """The file's types stand unless an option speaks of them."""
    wanted = options.types.get(column.name)
    if not (wanted or options.missing or options.case):
        return column
    if not column.is_numeric and not wanted:
        options = replace(options, types={column.name: "text"})
    spelled = column.spellings or {}
    items = (spelled.get(x, x) for x in column.values.ravel().tolist())
    distinct, codes = factorise(as_cell(as_label(x) if x is not None else x) for x in items)
    blank = blank_column(column.name, column.source)
    typed = from_cells(blank, distinct, codes.reshape(column.values.shape), Conventions(options))
    if np.array_equal(typed.missing, column.missing) and not wanted and options.case != "fold":
        return column
    if wanted:
        return typed
    return replace(
        typed,
        order=column.order and tuple(x for x in column.order if x in typed.factorised[0]),
        is_boolean=column.is_boolean,
        is_unordered=column.is_unordered,
    )
