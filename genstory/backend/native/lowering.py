"""Rewrite expressions in the few operations that have loops, and sort them into stages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf, log
from typing import cast

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axis
from genstory.algebra.dynamics.equations import System
from genstory.algebra.expression import Expression, apply, node, postorder
from genstory.algebra.operation import ELEMENTWISE, Op
from genstory.algebra.pushing import working_axes
from genstory.codegen.engine import has_formula

TILE = 1024  # rows worked through at a time, so that what is made from them stays in the cache
_LONGEST_TRIANGLE, _LARGEST_MATRIX = 64, 16  # beyond these, NumPy is quicker
_REDUCTIONS = (Op.SUM, "sum_of_log1p", Op.CONTRACT, Op.LARGEST)


def _raw(operation: str, x: Expression, *more: Expression) -> Expression:
    """A node that is not simplified. Its operation may be one that only the loops know."""
    return node(cast(Op, operation), (x, *more), None, x.axes)


def _tail(x: Expression) -> Expression:
    return _raw("exp_minus_abs", x.arguments[0] if x.operation == Op.NEGATIVE else x)


def _sum(x: Expression) -> Expression:
    """A total of log-sigmoids, as in a logistic likelihood, can share its logarithms."""
    (terms,) = x.arguments
    if terms.operation != "log_sigmoid_from" or x.axes:
        return x
    score, bend = terms.arguments
    bends = node(cast(Op, "sum_of_log1p"), bend.arguments, x.detail, ())
    return op.total(op.minimum(score, 0), x.detail) - bends


def _logsumexp(x: Expression) -> Expression:
    top = op.largest(x.arguments[0], x.detail)
    top = op.where(abs(top) < inf, top, 0)
    return op.log(op.total(op.exp(x.arguments[0] - top), x.detail)) + top


def _logaddexp(x: Expression) -> Expression:
    a, b = x.arguments
    return op.maximum(a, b) + op.where(op.equal(a, b), log(2), op.log1p(_tail(a - b)))


def _log_one_minus_exp(x: Expression) -> Expression:
    (a,) = x.arguments
    return op.where(a > -log(2), _raw("log", -apply(Op.EXPM1, a)), op.log1p(-op.exp(a)))


def _cumulative(x: Expression) -> Expression:
    axis, backwards = x.detail
    if axis.size > _LONGEST_TRIANGLE:
        return x
    source = axis.twin(op.SPARE_COPY)
    lag = op.positions(axis) - op.positions(source)
    reached = op.scale(
        lag <= 0 if backwards else lag >= 0, op.rename(x.arguments[0], {axis: source})
    )
    return op.total(reached, (source,))


def _gram(x: Expression) -> Expression:
    return op.matrix_product(x.arguments[0], op.transpose(x.arguments[0], x.detail), x.detail)


def _cholesky(x: Expression) -> Expression:
    (rest,), (row, column), columns = x.arguments, x.detail, []
    if row.size > _LARGEST_MATRIX:
        return x
    for k in range(row.size):
        pivot_column = op.take(rest, {column: k})
        columns.append(
            op.scale(
                op.positions(row) >= k, pivot_column / op.sqrt(op.take(pivot_column, {row: k}))
            )
        )
        rest = rest - columns[-1] * op.rename(columns[-1], {row: column})
    return op.stack(column, columns)


def _inverse(x: Expression) -> Expression:
    """Gauss–Jordan. Triangular and positive definite matrices, as all here are, need no pivots."""
    row, column = x.detail
    if row.size > _LARGEST_MATRIX:
        return x
    sides = [x.arguments[0], op.identity(row, column)]
    for k in range(row.size):
        pivot_column, is_pivot = op.take(sides[0], {column: k}), op.equal(op.positions(row), k)
        lines = [op.take(side, {row: k}) / op.take(pivot_column, {row: k}) for side in sides]
        sides = [
            op.where(is_pivot, a, b - pivot_column * a) for a, b in zip(lines, sides, strict=True)
        ]
    return sides[1]


_REWRITES: dict[str, Callable[[Expression], Expression]] = {
    Op.SIGMOID: lambda x: _raw("sigmoid_from", x.arguments[0], _tail(x.arguments[0])),
    Op.LOG_SIGMOID: lambda x: _raw(
        "log_sigmoid_from", x.arguments[0], _raw("log1p_of_fraction", _tail(x.arguments[0]))
    ),
    Op.SUM: _sum,
    Op.LOGSUMEXP: _logsumexp,
    Op.LOGADDEXP: _logaddexp,
    Op.LOG_ONE_MINUS_EXP: _log_one_minus_exp,
    Op.CUMULATIVE: _cumulative,
    Op.GRAM: _gram,
    Op.CHOLESKY: _cholesky,
    Op.INVERSE: _inverse,
}


def _largest_system(x: Expression, solutions: Sequence[Expression]) -> System:
    """The sensitivity equations give the states too, so that one solve does for both."""
    own: System = x.detail[-1]
    systems = (other.detail[-1] for other in solutions if other.arguments == x.arguments)
    alike = (s for s in systems if replace(s, moving=own.moving, order=own.order) == own)
    larger = [system for system in alike if set(own.blocks) < set(system.blocks)]
    return max(larger, key=lambda system: system.slots.size, default=own)


def lowered(roots: Sequence[Expression]) -> list[Expression]:
    done: dict[Expression, Expression] = {}
    solutions = [x for x in postorder(roots) if x.operation == Op.SOLUTION]
    for x in postorder(roots):
        given = tuple(done[argument] for argument in x.arguments)
        if x in solutions and (system := _largest_system(x, solutions)) is not x.detail[-1]:
            done[x] = x.detail[-1].part_of(system.applied(given))
            continue
        same = node(x.operation, given, x.detail, x.axes) if given else x
        rewritten = _REWRITES[same.operation](same) if same.operation in _REWRITES else same
        done[x] = rewritten if rewritten.axes == x.axes else same
    return [done[root] for root in roots]


def has_loop(x: Expression) -> bool:
    """Whatever has none is worked out by NumPy, between the loops."""
    if x.operation in (Op.TAKE, Op.SCATTER):
        return all(index.is_constant for index in x.arguments[1:])
    structural = x.operation in (*_REDUCTIONS, Op.RENAME, Op.STACK, Op.RECURSION)
    return structural or has_formula(x.operation)


def is_slice(x: Expression) -> bool:
    return x.operation == Op.TAKE and not any(index.axes for index in x.arguments[1:])


def long_axis(nodes: Sequence[Expression]) -> Axis | None:
    rows = {axis for x in nodes for axis in x.axes if axis.kind == ROW and axis.size > 2 * TILE}
    return max(rows, key=lambda axis: (axis.size, axis), default=None)


def _is_tiled(x: Expression, long: Axis | None) -> bool:
    if not any(long in part.axes for part in (x, *x.arguments)) or not has_loop(x):
        return False
    if x.operation in ELEMENTWISE or x.operation in _REDUCTIONS:
        return True
    if x.operation == Op.TAKE and not is_slice(x):
        return long not in x.arguments[0].axes
    return long not in (x.axes if x.operation == Op.SCATTER else working_axes(x))


def stages(nodes: Sequence[Expression], long: Axis | None) -> dict[Expression, int]:
    """The earliest stage of each node. An odd stage goes through the long axis tile by tile."""
    stage_of: dict[Expression, int] = {}
    for x in nodes:
        tiled = _is_tiled(x, long)
        # A sum over the rows is whole only when its stage has ended.
        ready = max(
            (
                stage_of[a] + (stage_of[a] % 2 and long not in a.axes)
                for a in x.arguments
                if a in stage_of
            ),
            default=0,
        )
        stage_of[x] = ready + (ready % 2 != tiled)
    return stage_of
