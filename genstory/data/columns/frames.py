"""Data that are in memory already: dicts, records, and the frames of several libraries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from genstory.data.columns.arrays import as_column, is_a
from genstory.data.columns.headers import named_table
from genstory.data.columns.table import Column, Table
from genstory.errors import DataError, listed


def from_memory(data: Any, source: str = "") -> Table:
    if is_a(data, "xarray", "DataArray") and data.name is not None:
        data = data.to_dataset()
    if is_a(data, "xarray", "Dataset"):
        return _from_dataset(data)
    pairs = columns_of(data)
    makers = [partial(as_column, given=values, source=source) for _, values in pairs]
    return named_table([str(name) for name, _ in pairs], makers, source)


def columns_of(data: Any) -> list[tuple[Any, Any]]:
    """Each column's name and its values."""
    if is_a(data, "pandas", "Series") and data.name is not None:
        data = data.to_frame()
    if is_a(data, "pandas", "DataFrame"):
        levels = [name for name in data.index.names if name is not None and name not in data]
        return [*data.items(), *((name, data.index.get_level_values(name)) for name in levels)]
    if isinstance(data, Mapping):
        return list(data.items())
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return list(zip(data.column_names, data.columns, strict=True))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    if isinstance(data, Sequence) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return [(name, [row.get(name) for row in data]) for name in names]
    return _from_other(data)


def _from_other(data: Any) -> list[tuple[Any, Any]]:
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return columns_of(frame.collect().to_native())
    if isinstance(frame, nw.DataFrame):
        if frame.implementation.is_polars():
            return [(series.name, series) for series in data]
        return columns_of(frame.to_arrow())
    raise DataError(
        f"the data are of type {type(data).__name__}, which has no column names.",
        fix='Pass a data frame, a path, or a dict such as {"y": values}.',
    )


def _from_dataset(dataset: Any) -> Table:
    """The rows are the dimension that most variables have."""
    counts = Counter(dimension for array in dataset.data_vars.values() for dimension in array.dims)
    rows = max(counts, key=counts.__getitem__, default=None)
    inner = {d for array in dataset.data_vars.values() if rows in array.dims for d in array.dims}
    names = list(dataset.variables)
    makers = [partial(_from_variable, dataset[name], rows, inner) for name in names]
    return named_table([str(name) for name in names], makers)


def _from_variable(variable: Any, rows: Any, inner: set[Any], name: str) -> Column:
    if rows in variable.dims:
        return as_column(name, variable.transpose(rows, ...))
    if inner & set(variable.dims):
        raise DataError(
            f"it runs over {listed(variable.dims)}, but the rows run over {rows}.",
            column=name,
            fix="Pass dataset.to_dataframe() for a row to each cell, or put it in constants=.",
        )
    return as_column(name, variable)
