"""Rewrite expressions in the few operations that have loops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf, log
from typing import cast

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, STATE, Axes, Axis, size_of
from genstory.algebra.dynamics.equations import System
from genstory.algebra.expression import Expression, apply, constant, node, postorder
from genstory.algebra.operation import Op
from genstory.codegen.formulas import has_formula
from genstory.plan.density.groups import tabulated, with_shared_constants

_COPIES = 8  # of a table into which runs of equal labels are added
_HIGHEST_POWER = 4  # that is multiplied out
_LONGEST_TRIANGLE, _LARGEST_MATRIX = 64, 16  # beyond these, NumPy is quicker
REDUCTIONS = (Op.SUM, "sum_of_log1p", Op.CONTRACT, Op.LARGEST)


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


def _scaled_exponentials(scores: Expression, over: Axes) -> tuple[Expression, Expression]:
    top = op.largest(scores, over)
    top = op.where(abs(top) < inf, top, 0)
    return op.exp(scores - top), top


def _logsumexp(x: Expression) -> Expression:
    terms, top = _scaled_exponentials(x.arguments[0], x.detail)
    return op.log(op.total(terms, x.detail)) + top


def _normaliser(x: Expression) -> Expression | None:
    """The logsumexp, if this is a softmax."""
    if x.operation != Op.EXP or x.arguments[0].operation != Op.SUBTRACT:
        return None
    scores, whole = x.arguments[0].arguments
    return whole if whole.operation == Op.LOGSUMEXP and whole.arguments[0] is scores else None


def _softmax(scores: Expression, over: Axes) -> Expression:
    """From the exponentials that its logsumexp has made."""
    terms, _ = _scaled_exponentials(scores, over)
    return terms * (1 / op.total(terms, over))


def _divide(x: Expression) -> Expression:
    """A divisor that many rows share is inverted once."""
    above, below = x.arguments
    is_shared = any(axis.kind == ROW and axis not in below.axes for axis in x.axes)
    return above * (1 / below) if is_shared and not below.is_constant else x


def _power(x: Expression) -> Expression:
    base, exponent = x.arguments
    count = next((n for n in range(3, _HIGHEST_POWER + 1) if exponent.equals(n)), 0)
    return op.square(base) * base ** (count - 2) if count else x


def _scatter(x: Expression) -> Expression:
    """Each addition to one element waits for the last, so sorted labels take turns among copies."""
    (values, *indexes), (picked, summed) = x.arguments, x.detail
    if len(summed) != 1 or not all(i.is_constant and i.axes == summed for i in indexes):
        return x
    (rows,), copies = summed, Axis(STATE, " copy", _COPIES)
    repeats = np.all([i.detail[1:] == i.detail[:-1] for i in indexes], axis=0).sum()
    if 2 * repeats < rows.size or _COPIES * size_of(picked) > rows.size:
        return x
    turns = {copies: constant(np.arange(rows.size) % _COPIES, summed)}
    apart = op.scatter(values, turns | dict(zip(picked, indexes, strict=True)), summed)
    return op.total(apart, (copies,))


def _logaddexp(x: Expression) -> Expression:
    a, b = x.arguments
    return op.maximum(a, b) + op.where(op.equal(a, b), log(2), op.log1p(_tail(a - b)))


def _log_one_minus_exp(x: Expression) -> Expression:
    (a,) = x.arguments
    near, far = _raw("log", -apply(Op.EXPM1, a)), _raw("log1p", -op.exp(a))
    return op.where(a > -log(2), near, far)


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
    Op.DIVIDE: _divide,
    Op.POWER: _power,
    Op.SCATTER: _scatter,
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


def _is_choice(x: Expression) -> bool:
    """Whether each row takes one of its own elements, as a Categorical's density does."""
    if x.operation != Op.TAKE or len(x.arguments) != 2:
        return False
    table, index = x.arguments
    is_by_row = any(axis.kind == ROW for axis in index.axes) and x.detail[0] not in index.axes
    return index.is_constant and is_by_row and set(index.axes) <= set(table.axes)


def prepared(density: Expression) -> Expression:
    """The same value, in a form whose gradient is cheaper too."""
    done: dict[Expression, Expression] = {}
    for x in postorder(with_shared_constants([density])):
        done[x] = same = op.rebuild(x, [done[argument] for argument in x.arguments])
        if _is_choice(same):
            (table, index), (axis,) = same.arguments, same.detail
            done[x] = op.total(op.scale(op.equal(op.positions(axis), index), table), (axis,))
    return tabulated(done[x])


def lowered(roots: Sequence[Expression]) -> list[Expression]:
    done: dict[Expression, Expression] = {}
    solutions = [x for x in postorder(roots) if x.operation == Op.SOLUTION]
    for x in postorder(roots):
        given = tuple(done[argument] for argument in x.arguments)
        if x in solutions and (system := _largest_system(x, solutions)) is not x.detail[-1]:
            done[x] = x.detail[-1].part_of(system.applied(given))
            continue
        if (whole := _normaliser(x)) is not None:
            done[x] = _softmax(done[whole.arguments[0]], whole.detail)
            continue
        same = node(x.operation, given, x.detail, x.axes) if given else x
        rewritten = _REWRITES[same.operation](same) if same.operation in _REWRITES else same
        done[x] = rewritten if rewritten.axes == x.axes else same
    return [done[root] for root in roots]


def has_loop(x: Expression) -> bool:
    """Whatever has none is worked out by NumPy, between the loops."""
    if x.operation in (Op.TAKE, Op.SCATTER):
        return all(index.is_constant for index in x.arguments[1:])
    structural = x.operation in (*REDUCTIONS, Op.RENAME, Op.STACK, Op.RECURSION)
    return structural or has_formula(x.operation)


def is_slice(x: Expression) -> bool:
    return x.operation == Op.TAKE and not any(index.axes for index in x.arguments[1:])
