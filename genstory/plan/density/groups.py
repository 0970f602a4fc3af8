"""Rows that an expression cannot tell apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis
from genstory.algebra.expression import Expression, constant, postorder


@dataclass(frozen=True, eq=False)
class Groups:
    """Rows gathered so that each of the `columns` has one value in a group."""

    row: Axis
    columns: frozenset[Expression]
    codes: Array  # each row's group
    members: Array  # one row of each group

    @property
    def axis(self) -> Axis:
        return Axis(ROW, f"{self.row.name} group", len(self.members))

    def holds(self, x: Expression) -> bool:
        """Whether the expression has one value in each group."""
        return self.columns.issuperset(row_constants([x], self.row))

    def value(self, x: Expression) -> Expression:
        """The expression at one row of each group."""
        picked = constant(self.members, (self.axis,)) if len(self.members) > 1 else self.members[0]
        columns = row_constants([x], self.row)
        return op.substitute(x, {column: op.take(column, {self.row: picked}) for column in columns})

    def total(self, x: Expression) -> Expression:
        """A constant's sum over each group."""
        if len(self.members) == 1:
            return op.total(x, (self.row,))
        return op.scatter(x, {self.axis: constant(self.codes, (self.row,))}, (self.row,))

    def spread(self, x: Expression) -> Expression:
        """A constant over the groups, at each row."""
        if self.axis not in x.axes:
            return x
        return op.take(x, {self.axis: constant(self.codes, (self.row,))})

    def summed(self, x: Expression) -> Expression:
        return op.total(x, (self.axis,))


def row_constants(roots: Iterable[Expression], row: Axis) -> list[Expression]:
    return [x for x in postorder(roots) if x.is_constant and row in x.axes]


def groups_of(columns: Sequence[Expression], row: Axis, most: int) -> Groups | None:
    """None if there would be more than `most` groups."""
    codes, count = np.zeros(row.size, dtype=np.intp), 1
    for values in (line for x in columns for line in _lines(x, row)):
        from pandas import factorize

        # Bit patterns keep NaN and the sign of zero apart from everything else.
        column_codes, distinct = factorize(np.ascontiguousarray(values).view(np.int64))
        codes, kept = (
            factorize(codes * len(distinct) + column_codes)
            if count > 1
            else (column_codes, distinct)
        )
        if (count := len(kept)) > most:
            return None
    members = np.zeros(count, dtype=np.intp)
    if count > 1:
        members[codes] = np.arange(row.size)
    return Groups(row, frozenset(columns), codes, members)


def _lines(x: Expression, row: Axis) -> Array:
    return np.moveaxis(x.array(), x.axes.index(row), -1).reshape(-1, row.size)
