"""Exact derivatives by reverse mode, as expressions that can be differentiated again."""

from collections.abc import Callable, Sequence

from genstory.algebra import operations as op
from genstory.algebra.axes import ordered, without
from genstory.algebra.expression import ONE, ZERO, Expression, dependents, postorder
from genstory.algebra.operation import DYNAMIC, ELEMENTWISE, STEP_FUNCTIONS, Op
from genstory.algebra.operations import exp


def gradients(result: Expression, by: Sequence[Expression]) -> list[Expression]:
    """The derivative of the sum of the result's elements by each of the given nodes."""
    moving = dependents([result], by)
    adjoints = {result: ONE}
    for current in reversed(list(postorder([result], stop=lambda x: x not in moving))):
        if current not in adjoints or current not in moving or current.operation in STEP_FUNCTIONS:
            continue
        for position, argument in enumerate(current.arguments):
            share = _share(adjoints[current], current, position) if argument in moving else ZERO
            if share is not ZERO:
                adjoints[argument] = adjoints.get(argument, ZERO) + share
    return [adjoints.get(source, ZERO) for source in by]


def _share(g: Expression, out: Expression, position: int) -> Expression:
    if out.operation not in ELEMENTWISE:
        return _ALONG_AXES[out.operation](g, out, position)
    rule = ELEMENTWISE[out.operation].derivative[position]
    if rule is None:
        return ZERO
    return op.total(rule(g, out, *out.arguments), without(out.axes, out.arguments[position].axes))


def _contract(g: Expression, out: Expression, position: int) -> Expression:
    argument, other = out.arguments[position], out.arguments[1 - position]
    return op.contract(g, other, without(out.axes, argument.axes))


def _take(g: Expression, out: Expression, position: int) -> Expression:
    if position:
        return ZERO
    table, *indexes = out.arguments
    summed = without(out.axes, without(table.axes, out.detail))
    return op.scatter(g, dict(zip(out.detail, indexes, strict=True)), summed)


def _scatter(g: Expression, out: Expression, position: int) -> Expression:
    if position:
        return ZERO
    values, *indexes = out.arguments
    picked, summed = out.detail
    taken = op.take(g, dict(zip(picked, indexes, strict=True)))
    return op.total(taken, without(ordered(without(out.axes, picked), summed), values.axes))


def _stack(g: Expression, out: Expression, position: int) -> Expression:
    spread = without(out.axes, (out.detail, *out.arguments[position].axes))
    return op.total(op.take(g, {out.detail: position}), spread)


def _cumulative(g: Expression, out: Expression, position: int) -> Expression:
    axis, backwards = out.detail
    return op.total(op.cumulative(g, axis, not backwards), without(out.axes, out.arguments[0].axes))


def _largest(g: Expression, out: Expression, position: int) -> Expression:
    winners = op.equal(out.arguments[0], out)
    return g * winners / op.total(winners, out.detail)


def _inverse(g: Expression, out: Expression, position: int) -> Expression:
    turned = op.transpose(out, out.detail)
    return -op.matrix_product(op.matrix_product(turned, g, out.detail), turned, out.detail)


def _cholesky(g: Expression, out: Expression, position: int) -> Expression:
    pair = out.detail
    rows, columns = map(op.positions, pair)
    lower = (columns < rows) + 0.5 * op.equal(rows, columns)
    middle = lower * op.matrix_product(op.transpose(out, pair), g, pair)
    undo = op.inverse(out, pair)
    share = op.matrix_product(op.matrix_product(op.transpose(undo, pair), middle, pair), undo, pair)
    return 0.5 * (share + op.transpose(share, pair))


def _gram(g: Expression, out: Expression, position: int) -> Expression:
    return op.matrix_product(g + op.transpose(g, out.detail), out.arguments[0], out.detail)


def _external(g: Expression, out: Expression, position: int) -> Expression:
    function, cores, last = out.detail
    derivative, core = function.derivative(position), cores[position]
    if last:
        share = op.external(derivative, (*out.arguments, g), (*cores, last), core)
    else:
        share = op.scale(g, op.external(derivative, out.arguments, cores, core))
    every = ordered(without(out.axes, last), core)
    return op.total(share, without(every, out.arguments[position].axes))


def _solve(g: Expression, out: Expression, position: int) -> Expression:
    (matrix, _, vector), pair = out.arguments, out.detail
    if position == 1:
        return ZERO
    back = op.solve(matrix, g, pair)
    if position:
        return op.total(back, without(out.axes, vector.axes))
    return op.contract(-back, op.rename(out, {pair[0]: pair[1]}), without(out.axes, matrix.axes))


def _log_determinant(g: Expression, out: Expression, position: int) -> Expression:
    return ZERO if position else g * op.definite_inverse(out.arguments[0], out.detail)


_ALONG_AXES: dict[Op, Callable[[Expression, Expression, int], Expression]] = {
    Op.SUM: lambda g, out, _: g,
    Op.LOGSUMEXP: lambda g, out, _: g * exp(out.arguments[0] - out),
    Op.RENAME: lambda g, out, _: op.rename(g, {new: old for old, new in out.detail}),
    Op.LARGEST: _largest,
    Op.CONTRACT: _contract,
    Op.TAKE: _take,
    Op.SCATTER: _scatter,
    Op.STACK: _stack,
    Op.CUMULATIVE: _cumulative,
    Op.INVERSE: _inverse,
    Op.CHOLESKY: _cholesky,
    Op.GRAM: _gram,
    **dict.fromkeys(DYNAMIC, lambda g, out, position: out.detail[-1].share(g, out, position)),
    Op.EXTERNAL: _external,
    Op.SOLVE: _solve,
    Op.LOG_DETERMINANT: _log_determinant,
    Op.DEFINITE_INVERSE: lambda g, out, position: ZERO if position else _inverse(g, out, 0),
}
