"""JSON: records, one record a line, or columns as Stan keeps them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.arrays import blank_column, stack
from genstory.data.columns.fields import Conventions, as_cell, factorise, from_cells
from genstory.data.columns.headers import file_headers, named_table
from genstory.data.columns.options import Options
from genstory.data.columns.table import Column, Table
from genstory.data.files.grid import from_rows
from genstory.data.files.layout import Row
from genstory.errors import DataError, Notice

_SHAPES = 'Write records, [{"x": 1}, {"x": 2}], or columns, {"x": [1, 2]}.'


class _Twice:
    """Stands for the values of a key that one object has twice."""


def from_json(text: str, source: str, options: Options, notices: Sequence[Notice]) -> Table:
    document, lines = _documents(text, source)
    if isinstance(document, dict) and {"columns", "data"} <= document.keys():
        names, rows = document["columns"], document["data"]
        document = [names, *rows] if _all(list, rows) and isinstance(names, list) else document
    if isinstance(document, dict):
        inner = [key for key, value in document.items() if _all(dict, value)]
        if len(inner) == 1 and not any(_is_column(value) for value in document.values()):
            document = document[inner[0]]
            notices = [*notices, Notice("records", f"The rows are those under {inner[0]!r}.")]
    if _all(list, document):
        grid = [Row(k, list(map(as_cell, row))) for k, row in enumerate(document, 1)]
        return from_rows(grid, source, Conventions(options), notices)
    columns = _columns(document, source)
    headers, tidied = file_headers(list(columns), source, options)
    makers = [partial(_column, entries, source, lines, options) for entries in columns.values()]
    return named_table(headers, makers, source, [*notices, *tidied])


def _all(kind: type, items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(x, kind) for x in items)


def _is_column(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, int | float) for item in value)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        members |= {key: _Twice for key, count in counts.items() if count > 1}
    return members


def _documents(text: str, source: str) -> tuple[Any, Array | None]:
    """The document; or the records of JSON Lines, and the line of each."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    number = 0
    try:
        try:
            return decoder.decode(text), None
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
        records = {}
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                records[number] = decoder.decode(line)
        return list(records.values()), np.array(list(records))
    except json.JSONDecodeError as error:
        message = (
            f"line {number or error.lineno}, character {error.colno} is not JSON: {error.msg}."
        )
    except (RecursionError, ValueError):
        message = "it is nested too deeply, or holds a number of thousands of digits."
    raise DataError(message, source=source, fix=_SHAPES)


def _columns(document: Any, source: str) -> dict[str, Any]:
    if _all(dict, document):
        records = [dict(_flattened(record)) for record in document]
        names = dict.fromkeys(name for record in records for name in record)
        return {name: [record.get(name) for record in records] for name in names}
    if not isinstance(document, dict) or not document:
        raise DataError("it holds no named columns.", source=source, fix=_SHAPES)
    values = list(document.values())
    if _all(dict, values):  # as pandas writes: each column is an object, by row
        rows = dict.fromkeys(row for column in values for row in column)
        if all(row.isdigit() for row in rows):
            return {name: [column.get(row) for row in rows] for name, column in document.items()}
        if all(name.isdigit() for name in document):
            return _columns(values, source)
    return dict(_flattened(document))


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _column(given: Any, source: str, lines: Array | None, options: Options, name: str) -> Column:
    blank = blank_column(name, source, lines)
    if not isinstance(given, list):
        values = np.array(given, dtype=object)
    elif any(isinstance(entry, list) for entry in given):
        values = stack(blank, given)
    else:
        values = np.array(given, dtype=object)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    items = values.ravel().tolist()
    if _Twice in items:
        fix = "Rename one of the two in the file."
        raise DataError("one object has this key twice.", column=name, source=source, fix=fix)
    if any(isinstance(item, dict | list) for item in items):
        raise DataError("its entries differ in shape.", column=name, source=source, fix=_SHAPES)
    distinct, codes = factorise(map(as_cell, items))
    return from_cells(blank, distinct, codes.reshape(values.shape), Conventions(options))
