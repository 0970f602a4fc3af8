"""Values to strict JSON and arrays of numbers, and back. This is part of saved format 1."""

from collections.abc import Mapping
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from genstory.algebra.axes import Array
from genstory.data.columns.table import as_label

type Arrays = dict[str, Array]


def to_plain(value: Any, arrays: Arrays) -> Any:
    """Arrays of numbers are put in `arrays`, and named in their place."""

    def tagged(tag: str, *parts: Any) -> dict[str, Any]:
        return {f"${tag}": [to_plain(part, arrays) for part in parts]}

    match value:
        case None | bool() | str():
            return value
        case np.bool_():
            return bool(value)
        case Integral():
            return int(value)
        case Real():
            return float(value) if isfinite(value) else tagged("float", str(float(value)))
        case np.ndarray() if value.dtype.kind in "iuf" and value.ndim and value.size:
            arrays[name := f"array{len(arrays)}"] = value
            return tagged("array", name)
        case np.ndarray():
            kind = "str" if value.dtype.kind in "UT" else value.dtype.name
            return tagged("entries", kind, value.shape, value.ravel().tolist())
        case xr.DataArray():
            coordinates = {name: value[name].values for name in value.dims if name in value.coords}
            return tagged("labelled", value.values, value.dims, coordinates, value.name)
        case pd.DataFrame():
            return tagged("frame", value.to_numpy(), value.index, value.columns)
        case pd.Series():
            return tagged("series", value.to_numpy(), value.index)
        case pd.Index():
            return tagged("index", value.tolist(), value.name)
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: to_plain(item, arrays) for key, item in value.items()}
        case Mapping():
            return tagged("pairs", *value.items())
    if hasattr(value, "__iter__") and not isinstance(value, bytes):
        return [to_plain(item, arrays) for item in value]
    return as_label(value)


def from_plain(plain: Any, arrays: Arrays) -> Any:
    if isinstance(plain, list):
        return [from_plain(item, arrays) for item in plain]
    if not isinstance(plain, dict):
        return plain
    match {key: from_plain(item, arrays) for key, item in plain.items()}:
        case {"$float": [text]}:
            return float(text)
        case {"$array": [name]}:
            return arrays[name]
        case {"$entries": [kind, shape, entries]}:
            return np.array(entries, dtype=kind).reshape(shape)
        case {"$labelled": [values, dimensions, coordinates, name]}:
            return xr.DataArray(values, coordinates, dimensions, name)
        case {"$frame": [values, index, columns]}:
            return pd.DataFrame(values, index, columns)
        case {"$series": [values, index]}:
            return pd.Series(values, index)
        case {"$index": [labels, name]}:
            return pd.Index(labels, name=name)
        case {"$pairs": pairs}:
            return dict(pairs)
        case other:
            return other
