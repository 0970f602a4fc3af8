"""Logs that a state makes infinite whatever the parameters are, as z = 0 does to log(z p).

Such a log has no slope, and would spoil that of the sum over the states.
"""

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE
from genstory.algebra.expression import ONE, ZERO, Expression, constant, postorder
from genstory.algebra.operation import Op

_POLES = {Op.LOG: 0.0, Op.LOG1P: -1.0}
# Where one of these has a NaN for an argument, so has its result, unless no value would matter.
_EXACT = frozenset({Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATIVE, Op.POWER, Op.SQUARE, Op.DIVIDE})
_UNKNOWN = constant(np.nan)


@np.errstate(all="ignore")
def with_fixed_poles(density: Expression) -> Expression:
    """The same values, with each such log a constant."""
    known: dict[Expression, Expression] = {}
    done: dict[Expression, Expression] = {}
    for x in postorder([density]):
        known[x] = _known(x, [known[part] for part in x.arguments])
        done[x] = op.rebuild(x, [done[part] for part in x.arguments])
        if x.operation in _POLES and _has_states(x):
            is_pole = op.equal(known[x.arguments[0]], _POLES[x.operation])
            if is_pole.detail.any():
                safe = op.where(is_pole, ONE, done[x.arguments[0]])
                done[x] = op.where(is_pole, -np.inf, x.operation(safe))
    return done[density]


def _has_states(x: Expression) -> bool:
    return any(axis.kind == STATE for axis in x.axes)


def _known(x: Expression, parts: list[Expression]) -> Expression:
    """The elements that no unknown moves; NaN elsewhere."""
    if x.is_constant:
        return x
    is_choice = x.operation == Op.WHERE and x.arguments[0].is_constant
    if not (_has_states(x) and (is_choice or x.operation in _EXACT)):
        return _UNKNOWN
    value: Expression = x.operation(*parts)
    for factor in parts[: {Op.MULTIPLY: 2, Op.DIVIDE: 1}.get(x.operation, 0)]:
        value = op.where(op.equal(factor, 0), ZERO, value)
    return value
