"""A file of any format to a table. Its contents say what it is, whatever its name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib

from genstory.data.columns.options import Options
from genstory.data.columns.table import Table
from genstory.data.files.delimited import from_delimited
from genstory.data.files.records import from_json
from genstory.data.files.text import decode
from genstory.data.files.typed import from_typed
from genstory.data.files.workbook import OLD_WORKBOOK, from_workbook
from genstory.errors import DataError, listed

_COMPRESSIONS = {
    rb"\x1f\x8b": gzip.decompress,
    rb"BZh\d1AY&SY": bz2.decompress,
    rb"\xfd7zXZ": lzma.decompress,
}
_REFUSED = {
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
    if raw.startswith((b"PK\x03\x04", OLD_WORKBOOK)):
        return from_workbook(raw, source, options)
    if (table := from_typed(raw, source, options)) is not None:
        return table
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
