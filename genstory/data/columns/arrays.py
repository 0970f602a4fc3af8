"""One column from a list, an array or a series. No library is imported to recognise its own."""

import datetime
import sys
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from decimal import Decimal
from math import nan
from numbers import Integral, Real
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.fields import factorise
from genstory.data.columns.labels import as_dates, fault_at, tidy, with_labels, with_spellings
from genstory.data.columns.numbers import LARGEST_EXACT, is_number
from genstory.data.columns.table import Column, Label, as_label
from genstory.errors import DataError

_SEQUENCES = (list, tuple, range)
_ROWS_IN_CACHE = 128  # that are transposed at a time
_SINGLE_DIGITS = 6  # a float32 tells apart all decimals of this many


def is_a(value: object, module: str, *names: str) -> bool:
    """isinstance, for a library that need not have been imported."""
    library = sys.modules.get(module)
    kinds = (getattr(library, name, None) for name in names)
    return any(kind is not None and isinstance(value, kind) for kind in kinds)


def blank_column(name: str, source: str = "", row_numbers: Array | None = None) -> Column:
    """A column that has its place, and no values yet."""
    return Column(name, np.empty(0), source=source, row_numbers=row_numbers)


def as_column(name: str, given: Any, source: str = "") -> Column:
    """Values that are typed already: text stays text, even if it spells a number."""
    blank, values = _unwrapped(blank_column(name, source), given)
    if values.shape[1:] == (1,):
        blank, values = replace(blank, element_labels=None), values[:, 0]
    if values.dtype.kind in "biuf":
        return _from_numbers(blank, values)
    if values.dtype.kind == "M":
        return _from_dates(blank, values)
    if values.dtype.kind == "m":
        values = values.astype("timedelta64[us]")
    return _from_objects(blank, values.astype(object))


def _unwrapped(blank: Column, given: Any) -> tuple[Column, Array]:
    if is_a(given, "pandas", "Series", "DataFrame"):
        blank = replace(blank, index=given.index)
    if is_a(given, "polars", "Series"):
        order = given.dtype.categories if type(given.dtype).__name__ == "Enum" else None
        return _unwrapped(_ordered(blank, order), given.to_arrow())
    if is_a(given, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(blank, given)
    if is_a(given, "pandas", "DataFrame") or is_a(given, "polars", "DataFrame"):
        blank = replace(blank, element_labels=tuple(map(as_label, given.columns)))
        return blank, given.to_numpy()
    if is_a(given, "pandas", "Series", "Index") or is_a(
        given, "pandas.api.extensions", "ExtensionArray"
    ):
        blank = _ordered(blank, getattr(given.dtype, "categories", None))
        blank = replace(blank, is_unordered=not getattr(given.dtype, "ordered", True))
        if getattr(given.dtype, "numpy_dtype", None) == np.float32:
            return blank, given.to_numpy(np.float32, na_value=nan)
        is_plain = isinstance(given.dtype, np.dtype)
        return blank, np.asarray(given if is_plain else given.astype(object))
    if is_a(given, "xarray", "DataArray") and given.ndim == 2 and given.dims[1] in given.coords:
        blank = replace(blank, element_labels=tuple(map(_item, given[given.dims[1]].values)))  # type: ignore[arg-type]
    if is_a(given, "numpy.ma", "MaskedArray"):
        return blank, np.where(np.ma.getmaskarray(given), np.array(None), given.data.astype(object))
    if isinstance(given, Set | Mapping | Iterator) or callable(given):
        message = f"it is a {type(given).__name__}, not a sequence of entries."
        raise DataError(message, column=blank.name, fix="Pass a list or an array.")
    given = given.toarray() if hasattr(given, "toarray") else given
    return blank, np.asarray(given) if hasattr(given, "dtype") else _from_list(blank, given)


def _ordered(blank: Column, categories: Any) -> Column:
    if categories is None or blank.order:
        return blank
    labels = (_item(label) for label in categories)
    tidied = (tidy(label) if isinstance(label, str) else label for label in labels)
    order = tuple(dict.fromkeys(x for x in tidied if x not in (None, "")))
    return replace(blank, order=order, is_categorical=True)


def _from_dates(blank: Column, values: Array) -> Column:
    """NumPy spells the dates as `as_label` does, and far sooner."""
    moments, codes = np.unique(values.astype("datetime64[us]"), return_inverse=True)
    texts = np.strings.replace(np.datetime_as_string(moments), ".000000", "")
    labels = [None if text == "NaT" else text.removesuffix("T00:00:00") for text in texts.tolist()]
    codes = codes.reshape(values.shape)
    if not any(labels):
        return _from_items(blank, labels, codes)
    column = replace(blank, values=np.array(np.array(labels, dtype=object)[codes], dtype=object))
    return as_dates(column, labels, codes, is_iso=True)


def _from_arrow(blank: Column, given: Any) -> tuple[Column, Array]:
    import pyarrow as pa

    array = given.combine_chunks() if isinstance(given, pa.ChunkedArray) else given
    if pa.types.is_dictionary(array.type):
        blank = _ordered(blank, array.dictionary.to_pylist() if array.type.ordered else None)
    if pa.types.is_floating(array.type) or (
        pa.types.is_integer(array.type) and not array.null_count
    ):
        return blank, array.to_numpy(zero_copy_only=False)
    return blank, _from_list(blank, array.to_pylist())


def _from_list(blank: Column, given: Any) -> Array:
    if isinstance(given, _SEQUENCES) and set(map(type, given)) <= {float}:
        return np.array(given, dtype=float)
    try:
        return np.array(given, dtype=object)
    except ValueError:
        raise DataError("its entries differ in shape.", column=blank.name) from None


def _from_numbers(blank: Column, values: Array) -> Column:
    # Always a copy, since the caller may change its array after the fit.
    floats = _widened(values) if values.dtype == np.float32 else _copied(values)
    np.copyto(floats, nan, where=np.isnan(floats))  # NumPy warns at R's NA, a signalling NaN
    floats.flags.writeable = False
    column = replace(blank, values=floats, is_boolean=values.dtype.kind == "b")
    is_whole = values.dtype.kind in "iu" and floats.size
    if is_whole and max(floats.max(), -floats.min()) >= LARGEST_EXACT:
        distinct, codes = np.unique(values, return_inverse=True)
        return with_spellings(column, distinct.astype(float).tolist(), distinct.tolist(), codes)
    return column


def _copied(values: Array) -> Array:
    """With the rows last in memory, as expressions keep them, so that one copy serves both."""
    if values.ndim != 2 or not values.flags.c_contiguous:
        return np.array(values, float)
    floats = np.empty(values.shape, order="F")
    step = max(_ROWS_IN_CACHE, _ROWS_IN_CACHE**2 // max(values.shape[1], 1))
    for at in range(0, len(values), step):
        floats[at : at + step] = values[at : at + step]
    return floats


def _widened(singles: Array) -> Array:
    """Short decimals stay themselves, or x == 0.1 would fail on 0.10000000149."""

    def shortened(some: Array) -> Array | None:
        doubles = some.astype(float)
        with np.errstate(all="ignore"):
            places = np.nan_to_num(_SINGLE_DIGITS - 1 - np.floor(np.log10(np.abs(doubles))))
            scale = 10.0 ** np.clip(places, 0, 22)  # the powers of ten that are exact
            short = np.round(doubles * scale) / scale
        return short if np.array_equal(short.astype(np.float32), some, equal_nan=True) else None

    # Measurements fail on the first few entries, and are spared the pass over all.
    decimals = None if shortened(singles.flat[:100]) is None else shortened(singles)
    return np.asarray(singles if decimals is None else decimals, dtype=float)


def _from_objects(blank: Column, values: Array) -> Column:
    items = [None if item is np.ma.masked else item for item in values.ravel().tolist()]
    kinds = set(map(type, items))
    if any(issubclass(kind, (*_SEQUENCES, np.ndarray)) for kind in kinds):
        stacked = as_column(blank.name, stack(blank, items), blank.source)
        return replace(stacked, order=blank.order, index=blank.index)
    try:
        raw_items, flat = factorise(items)
    except TypeError:
        fix = "Give each entry a number, a label or a list of numbers."
        raise DataError("it holds nested records.", column=blank.name, fix=fix) from None
    distinct, codes = [_item(item) for item in raw_items], flat.reshape(values.shape)
    if not any(isinstance(item, str) and item.strip() for item in distinct):
        labels = [None if isinstance(item, str) else item for item in distinct]
        return _from_items(blank, labels, codes)
    column = with_labels(blank, distinct, codes, "note")
    return replace(column, number_fault=column.number_fault or _why_text(blank, raw_items, codes))


def stack(blank: Column, entries: list[Any]) -> Array:
    """Entries that are vectors, as one array. A missing entry is missing in every element."""
    arrays = [_from_list(blank, entry) for entry in entries]
    shape = next(array.shape for array in arrays if array.ndim)
    stacked = np.full((len(arrays), *shape), None)
    for position, array in enumerate(arrays):
        if array.shape != shape and (array.ndim or _item(array.item()) is not None):
            raise DataError(
                f"its entries differ in length: this one has {array.size}, not {stacked[0].size}.",
                column=blank.name,
                row=position + 1,
                source=blank.source,
                fix="Give every row as many elements, with None for one that is missing.",
            )
        stacked[position] = array
    return stacked


def _from_items(blank: Column, labels: Sequence[Label | None], codes: Array) -> Column:
    try:
        numbers = [nan if label is None else float(label) for label in labels]
    except OverflowError:
        fix = "Rescale it; or, if these are labels, pass them as text."
        raise DataError("it holds a number beyond 1e308.", column=blank.name, fix=fix) from None
    kinds = {type(label) for label in labels if label is not None}
    values = np.asarray(np.array(numbers, dtype=float)[codes])
    column = replace(blank, values=values, is_boolean=kinds == {bool})
    if kinds == {int} and any(abs(number) >= LARGEST_EXACT for number in numbers):
        return with_spellings(column, numbers, labels, codes)
    return column


def _item(value: Any) -> Label | None:
    """A plain label, or None for any library's missing value."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    item = value.item() if isinstance(value, np.generic) else value
    if item is None or type(item).__name__ == "NAType" or item != item:
        return None
    if isinstance(item, bool | str):
        return item if type(item) in (bool, str) else str.__str__(item)
    if isinstance(item, Real | Decimal):
        return int(item) if isinstance(item, Integral) else as_label(float(item))
    return item.decode(errors="replace") if isinstance(item, bytes) else as_label(item)


def _why_text(blank: Column, items: list[Any], codes: Array) -> DataError | None:
    """For values that look like numbers, and are not."""
    present = {code: item for code, item in enumerate(items) if _item(item) is not None}
    code, first = next(iter(present.items()))
    if isinstance(first, datetime.timedelta):
        fix = "Divide it by a unit of time, so that it is a number of days or seconds."
        return fault_at(blank, codes, code, str(first), "is a duration.", fix, "numbers")
    if all(is_number(str(item).strip()) for item in present.values()):
        code = next(code for code, item in present.items() if isinstance(_item(item), str))
        fix = "Convert the column to numbers, or pass the path of its file."
        return fault_at(blank, codes, code, items[code], "is text, not a number.", fix, "numbers")
    return None
