"""New rows after those of a column."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.table import Column, Label


def repeated(column: Column, count: int) -> Column:
    """A single value as that many rows. A column that has rows is left as it is."""
    return replace(column, values=np.repeat(column.values, count)) if column.is_scalar else column


def as_labels(column: Column) -> Array:
    """The entries as labels, with None where missing."""
    if not column.is_numeric:
        return column.values
    labels, codes = column.factorised
    return np.array([*labels, None], dtype=object)[codes]


def appended(old: Column, new: Column, new_labels: Iterable[Label]) -> Column:
    """The old rows and then the new, as labels unless both are numbers.

    If the old column's labels have an order, those of `new_labels` that it lacks come last.
    """
    is_alike = old.is_numeric == new.is_numeric
    return replace(
        old,
        values=np.concatenate([c.values if is_alike else as_labels(c) for c in (old, new)]),
        order=old.order and tuple(dict.fromkeys((*old.order, *new_labels))),
        index=None,
        source=new.source,  # only the new rows can be at fault
        row_numbers=np.concatenate([_row_numbers(old), _row_numbers(new)]),
    )


def _row_numbers(column: Column) -> Array:
    if column.row_numbers is None:
        return np.arange(1, len(column.values) + 1)
    return column.row_numbers
