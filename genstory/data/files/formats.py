"""A file of any format to a table. Its contents say what it is, whatever its name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from dataclasses import replace
from functools import partial

import numpy as np

from genstory.data.columns.arrays import as_column
from genstory.data.columns.fields import Conventions, as_cell, factorise, from_cells
from genstory.data.columns.frames import columns_of
from genstory.data.columns.headers import file_headers, named_table
from genstory.data.columns.options import Options
from genstory.data.columns.table import Column, Table, as_label
from genstory.data.files.delimited import from_delimited
from genstory.data.files.records import from_json
from genstory.data.files.text import decode
from genstory.data.files.workbook import from_workbook
from genstory.errors import DataError, listed

_COMPRESSIONS = {
    rb"\x1f\x8b": gzip.decompress,
    rb"BZh\d1AY&SY": bz2.decompress,
    rb"\xfd7zXZ": lzma.decompress,
}
_REFUSED = {
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Excel workbook", "Save it as .xlsx or CSV."),
    rb"\x89HDF|CDF[\x01\x02]": (
        "a NetCDF file",
        "Pass xarray.open_dataset(path) as the data; a saved fit is opened by genstory.load.",
    ),
    rb"(?i)\s*<(!doctype|html|\?xml)": ("a web page or XML", "Export the table itself, as CSV."),
    rb"%PDF": ("a PDF", "Export the table as CSV."),
}
_DAMAGE = (zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_FENCE = re.compile(r"(\s*```\w* *\n)(.*\n)```\s*", re.DOTALL)
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')


def from_bytes(raw: bytes, source: str, options: Options) -> Table:
    raw = _unpacked(raw, source)
    if raw.startswith(b"PK\x03\x04"):
        return from_workbook(raw, source, options)
    if raw.startswith((b"PAR1\x15", b"ARROW1\0")):
        return _from_arrow(raw, source, options)
    for magic, (what, fix) in _REFUSED.items():
        if re.match(magic, raw):
            raise DataError(f"it is {what}, not a table that can be read.", source=source, fix=fix)
    text, notices = decode(raw, source, options.encoding)
    del raw
    if fenced := _FENCE.fullmatch(text):  # pasted from a page; the rows keep their numbers
        text = "\n" * fenced[1].count("\n") + fenced[2]
    is_json = _JSON.match(text) or re.search(r"\.(nd)?jsonl?(\.\w+)?$", source, re.I)
    return (from_json if is_json else from_delimited)(text, source, options, notices)


def _unpacked(raw: bytes, source: str) -> bytes:
    try:
        for magic, decompress in _COMPRESSIONS.items():
            if re.match(magic, raw):
                return decompress(raw)
        if not raw.startswith(b"PK\x03\x04"):
            return raw
        archive = zipfile.ZipFile(io.BytesIO(raw))
        names = [name for name in archive.namelist() if not re.match(r"__MACOSX|.*/$", name)]
        if "[Content_Types].xml" in names:
            return raw
        if len(names) == 1:
            return archive.read(names[0])
    except (OSError, EOFError, RuntimeError, ValueError, *_DAMAGE) as error:
        message = f"it is compressed, and damaged or cut short ({error})."
        raise DataError(message, source=source, fix="Copy or export it again.") from None
    fix = "Unpack it, and pass one table: CSV, JSON, Parquet or .xlsx."
    raise DataError(f"it is an archive of {listed(names, 4)}.", source=source, fix=fix)


def _from_arrow(raw: bytes, source: str, options: Options) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        stream = pa.BufferReader(raw)
        is_parquet = raw.startswith(b"PAR1")
        table = (
            parquet.ParquetFile(stream).read()
            if is_parquet
            else pa.ipc.open_file(stream).read_all()
        )
        # pandas keeps its index and the order of its categories in notes of its own.
        pairs = columns_of(table.to_pandas() if table.schema.pandas_metadata else table)
    except (pa.ArrowException, OSError, ValueError) as error:
        message = f"it is damaged or cut short ({error})."
        raise DataError(message, source=source, fix="Copy or export it again.") from None
    headers, notices = file_headers([str(name) for name, _ in pairs], source, options)
    makers = [partial(_typed_column, values, source, options) for _, values in pairs]
    return named_table(headers, makers, source, notices)


def _typed_column(given: object, source: str, options: Options, name: str) -> Column:
    """The file has types of its own, which stand unless an option speaks of them."""
    column = as_column(name, given, source)
    wanted = options.types.get(name)
    if not (wanted or options.missing or options.case):
        return column
    if not column.is_numeric and not wanted:
        options = replace(options, types={name: "text"})
    spelled = column.spellings or {}
    items = (spelled.get(x, x) for x in column.values.ravel().tolist())
    distinct, codes = factorise(as_cell(as_label(x) if x is not None else x) for x in items)
    blank = Column(name, np.empty(0), source=source)
    typed = from_cells(blank, distinct, codes.reshape(column.values.shape), Conventions(options))
    if np.array_equal(typed.missing, column.missing) and not wanted and options.case != "fold":
        return column
    kept = column.order and tuple(x for x in column.order if x in typed.factorised[0])
    return replace(
        typed, order=None if wanted else kept, is_boolean=column.is_boolean and not wanted
    )
