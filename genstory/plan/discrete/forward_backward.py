"""A discrete unknown whose state in each row depends on its state in the row before."""

from collections.abc import Callable

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axis
from genstory.algebra.dynamics.timeline import Timeline
from genstory.algebra.expression import Expression, constant

type Pick = Callable[[Array], Array]  # from log weights along the last dimension to a position

NEVER = -1e30  # finite, so that an impossible path has a slope of zero rather than NaN


def summed_paths(table: Expression, before: Axis, state: Axis, timeline: Timeline) -> Expression:
    """The log of the sum over all paths, by multiplying neighbouring transitions in pairs.

    The entries of a series' first row do not depend on the state before, so several series
    can be laid end to end.
    """
    rows = timeline.rows
    if not timeline.is_in_order:
        table = op.take(table, {rows: constant(timeline.order, (rows,))})
    table = op.maximum(table, NEVER)
    middle, stay = state.twin(op.SPARE_COPY), op.where(op.identity(before, state), 0, NEVER)
    while rows.size > 1:
        half = Axis(rows.kind, f"{rows.name} pair", (rows.size + 1) // 2)
        second = 2 * op.positions(half) + 1
        left = op.take(table, {rows: second - 1})
        right = op.take(table, {rows: op.minimum(second, rows.size - 1)})
        right = op.where(second < rows.size, right, stay)
        joined = op.rename(left, {state: middle}) + op.rename(right, {before: middle})
        table, rows = op.logsumexp(joined, (middle,)), half
    return op.logsumexp(op.take(table, {rows: 0, before: 0}), (state,))


def chosen_paths(table: Array, pick: Pick) -> tuple[Array, Array]:
    """From a table over (row, draw, before, state): a path for each draw, picked from the last
    row backwards, and each state's log weight in each row, given all the rows."""
    forward, backward = np.empty_like(table[:, :, 0]), np.zeros_like(table[:, :, 0])
    forward[0] = table[0, :, 0]
    for row in range(1, len(table)):
        forward[row] = np.logaddexp.reduce(forward[row - 1, :, :, None] + table[row], axis=1)
    path, draws = np.empty(table.shape[:2], dtype=np.intp), np.arange(table.shape[1])
    path[-1] = pick(forward[-1])
    for row in range(len(table) - 1, 0, -1):
        path[row - 1] = pick(forward[row - 1] + table[row, draws, :, path[row]])
        backward[row - 1] = np.logaddexp.reduce(table[row] + backward[row, :, None, :], axis=2)
    return path, forward + backward
