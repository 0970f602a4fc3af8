"""Whatever was passed as data, to a table."""

import os
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from genstory.data.table import Column, Table, as_label
from genstory.errors import DataError


def as_table(data: object) -> Table:
    """A dict, a data frame or a path, as a table."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        import pandas as pd

        try:
            data = pd.read_csv(data, float_precision="round_trip")
        except (OSError, ValueError) as error:
            raise DataError(f"cannot be read: {error}", source=str(data)) from None
    if not isinstance(data, Mapping) and not hasattr(data, "columns"):
        raise DataError(
            f"the data are a {type(data).__name__}, which has no column names.",
            fix='Pass a data frame, a path, or a dict such as {"y": values}.',
        )
    given: Any = data
    return Table({str(name): partial(as_column, str(name), value) for name, value in given.items()})


def as_column(name: str, given: Any) -> Column:
    categories = getattr(getattr(given, "dtype", None), "categories", None)
    order = None if categories is None else tuple(map(as_label, categories))
    try:
        values = np.asarray(given, dtype=None if hasattr(given, "dtype") else object)
    except ValueError:
        raise DataError("its entries differ in length.", column=name) from None
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.dtype.kind in "biuf":
        return Column(name, values.astype(float), order, is_boolean=values.dtype.kind == "b")
    items = [None if item is None or item != item else item for item in values.ravel()]
    if all(item is None or isinstance(item, Real | np.bool_) for item in items):
        return Column(name, np.array(items, dtype=float).reshape(values.shape), order)
    labels = [None if item is None else as_label(item) for item in items]
    return Column(name, np.array(labels, dtype=object).reshape(values.shape), order)
