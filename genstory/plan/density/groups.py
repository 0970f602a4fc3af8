"""Rows that an expression cannot tell apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis, size_of, without
from genstory.algebra.expression import Expression, constant, postorder
from genstory.algebra.operation import Op
from genstory.algebra.pushing import working_axes

_FEW_GROUPS = 32

_FEWEST_TABULATED = 200  # rows
_ROWS_PER_ENTRY = 4  # with fewer, a table saves little
_MOST_OF_A_BRANCH = 0.8  # the share of the rows, beyond which picking them out saves little
_INCOMPLETE = {Op.LOG_GAMMA_BELOW, Op.LOG_GAMMA_ABOVE, Op.LOG_BETA_BELOW, Op.LOG_SKEW_NORMAL_BELOW}
# These cost far more than looking a value up.
_COSTLY = {Op.LOG, Op.LOG1P, Op.LOG_ONE_MINUS_EXP, Op.POWER, Op.GAMMALN, Op.DIGAMMA}
_COSTLY |= {Op.NDTR, Op.LOG_NDTR, Op.NDTRI, *_INCOMPLETE}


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
        parts = list(postorder([x], stop=lambda part: self.row not in part.axes))
        whole = {part: part for part in parts if self.row not in part.axes}  # as a sum over rows is
        columns = {part: op.take(part, {self.row: picked}) for part in parts if part.is_constant}
        return op.substitute(x, columns | whole)

    def total(self, x: Expression) -> Expression:
        """A constant's sum over each group."""
        if len(self.members) == 1:
            return op.total(x, (self.row,))
        others = without(x.axes, (self.row,))
        if self.row in x.axes and len(self.members) <= min(_FEW_GROUPS, size_of(others)):
            # A matrix product, unless that would spread an infinity to the other groups.
            is_member = self.codes == np.arange(len(self.members))[:, None]
            sums = op.contract(x, constant(is_member, (self.axis, self.row)), (self.row,))
            if sums.is_constant and np.isfinite(sums.detail).all():
                return sums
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


def with_shared_constants(roots: Sequence[Expression]) -> list[Expression]:
    """Equal arrays as one node, so that what is made from them is made once."""
    alike: dict[tuple[object, ...], list[Expression]] = {}
    firsts = {}
    for x in postorder(roots):
        if x.is_constant and x.axes:
            bits = x.detail.view(np.int64)
            sample = bits.ravel()[:: bits.size // 64 + 1].tobytes()
            others = alike.setdefault((x.axes, sample), [])
            equals = (y for y in others if np.array_equal(y.detail.view(np.int64), bits))
            if (first := next(equals, None)) is None:
                others.append(x)
            else:
                firsts[x] = first
    return op.substitute_all(roots, firsts)


def tabulated(root: Expression) -> Expression:
    """Each costly part with few distinct values, such as log Γ(y + α), looked up in a table.

    An incomplete gamma or beta function in a branch is worked out for that branch's rows alone.
    """
    rows = {a for x in postorder([root]) for a in x.axes if a.kind == ROW}
    for row in sorted(axis for axis in rows if axis.size >= _FEWEST_TABULATED):
        root = _by_branches(_by_values(root, row), row)
    return root


def _columns_of(
    root: Expression, row: Axis, operations: set[Op]
) -> dict[Expression, frozenset[Expression]]:
    """The data in each node whose rows stand alone, and go through one of the operations."""
    columns: dict[Expression, frozenset[Expression]] = {}
    found: dict[Expression, frozenset[Expression]] = {}
    for x in postorder([root]):
        parts = [part for part in x.arguments if row in part.axes]
        if row not in x.axes or row in working_axes(x) or not columns.keys() >= set(parts):
            continue
        if x.is_constant:
            columns[x] = frozenset([x])
        elif parts:
            columns[x] = frozenset(column for part in parts for column in columns[part])
            if x.operation in operations or any(part in found for part in parts):
                found[x] = columns[x]
    return found


def _by_values(root: Expression, row: Axis) -> Expression:
    costly = _columns_of(root, row, _COSTLY)

    @cache
    def grouped(given: frozenset[Expression]) -> Groups | None:
        if len(given) > 1 and not all(grouped(frozenset([x])) for x in given):
            return None
        return groups_of(list(given), row, row.size // _ROWS_PER_ENTRY)

    def groups_at(x: Expression) -> Groups | None:
        return grouped(costly[x]) if x in costly else None

    tables = {
        x: groups.spread(groups.value(x))
        for x in postorder([root], stop=lambda x: groups_at(x) is not None)
        if (groups := groups_at(x))
    }
    return op.substitute(root, tables)


def _by_branches(root: Expression, row: Axis) -> Expression:
    costly, changed = _columns_of(root, row, _INCOMPLETE), dict[Expression, Expression]()
    for x in postorder([root]) if costly else ():
        given = [changed[part] for part in x.arguments]
        if x.operation == Op.WHERE and given[0].is_constant and given[0].axes == (row,):
            holds = given[0].detail != 0
            for place, taken in ((1, holds), (2, ~holds)):
                if given[place] in costly and 0 < taken.mean() < _MOST_OF_A_BRANCH:
                    # The other rows look up a neighbour's value, which is not used.
                    codes = np.maximum(np.cumsum(taken) - 1, 0)
                    own = Groups(row, costly[given[place]], codes, np.flatnonzero(taken))
                    given[place] = own.spread(own.value(given[place]))
        changed[x] = op.rebuild(x, given)
    return changed.get(root, root)
