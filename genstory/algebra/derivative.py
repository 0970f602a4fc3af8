"""Exact derivatives, as expressions that can be differentiated again."""

from collections.abc import Callable, Sequence
from math import log as number_log
from math import pi

from genstory.algebra import operations as op
from genstory.algebra.axes import ordered, without
from genstory.algebra.expression import ONE, ZERO, Expression, apply, dependents, postorder
from genstory.algebra.operations import exp, gammaln, log, sigmoid, square, where

type Rule = Callable[..., Expression]

_LOG_ROOT_TWO_PI = 0.5 * number_log(2 * pi)
FLAT = frozenset(
    "sign floor ceil equal not_equal less less_equal logical_and logical_or barrier".split()
)


def _log_normal(x: Expression) -> Expression:
    return -0.5 * square(x) - _LOG_ROOT_TWO_PI


def _by_shape(position: int) -> Rule:
    """Incomplete gamma and beta functions have no closed derivative in their shapes."""

    def rule(g: Expression, out: Expression, *given: Expression) -> Expression:
        shape = given[position]
        step = 2e-3 * op.minimum(shape, op.sqrt(shape))

        def moved(steps: int) -> Expression:
            shifted = (*given[:position], shape + steps * step, *given[position + 1 :])
            return apply(out.operation, *shifted)

        return op.scale(g, (8 * (moved(1) - moved(-1)) - (moved(2) - moved(-2))) / (12 * step))

    return rule


def _gamma_hazard(out: Expression, a: Expression, x: Expression) -> Expression:
    return exp(op.scale(a - 1, log(x)) - x - gammaln(a) - out)


def _beta_hazard(out: Expression, a: Expression, b: Expression, x: Expression) -> Expression:
    log_beta = gammaln(a) + gammaln(b) - gammaln(a + b)
    return exp(op.scale(a - 1, log(x)) + op.scale(b - 1, log(1 - x)) - log_beta - out)


def _over(g: Expression, x: Expression) -> Expression:
    """g / x, and zero where g is, so that 0·log(0) has a slope."""
    if g.is_constant:
        return g / where(g, x, 1)
    return op.scale(g, 1 / x) if g.operation in ("where", "scale") else g / x


# For each argument: (adjoint, result, *arguments) to that argument's share of the adjoint.
_ELEMENTWISE: dict[str, tuple[Rule | None, ...]] = {
    "add": (lambda g, *_: g, lambda g, *_: g),
    "subtract": (lambda g, *_: g, lambda g, *_: -g),
    "multiply": (lambda g, out, a, b: g * b, lambda g, out, a, b: g * a),
    "divide": (lambda g, out, a, b: g / b, lambda g, out, a, b: -(g * out) / b),
    "negative": (lambda g, *_: -g,),
    "power": (
        lambda g, out, a, b: op.scale(g, op.scale(b, a ** (b - 1))),
        lambda g, out, a, b: g * op.scale(out, log(a)),
    ),
    "square": (lambda g, out, x: (2 * g) * x,),
    "sqrt": (lambda g, out, x: _over(0.5 * g, out),),
    "exp": (lambda g, out, x: g * out,),
    "expm1": (lambda g, out, x: g * exp(x),),
    "log": (lambda g, out, x: _over(g, x),),
    "log1p": (lambda g, out, x: _over(g, 1 + x),),
    "abs": (lambda g, out, x: g * apply("sign", x),),
    "sin": (lambda g, out, x: g * apply("cos", x),),
    "cos": (lambda g, out, x: -g * apply("sin", x),),
    "tan": (lambda g, out, x: g * (1 + square(out)),),
    "arctan": (lambda g, out, x: g / (1 + square(x)),),
    "tanh": (lambda g, out, x: g * (4 * sigmoid(2 * x) * sigmoid(-2 * x)),),
    "hypot": (lambda g, out, a, b: g * (a / out), lambda g, out, a, b: g * (b / out)),
    "minimum": (lambda g, out, a, b: where(a <= b, g, 0), lambda g, out, a, b: where(b < a, g, 0)),
    "maximum": (lambda g, out, a, b: where(b <= a, g, 0), lambda g, out, a, b: where(a < b, g, 0)),
    "logaddexp": (lambda g, out, a, b: g * exp(a - out), lambda g, out, a, b: g * exp(b - out)),
    "where": (
        None,
        lambda g, out, test, *_: where(test, g, 0),
        lambda g, out, test, *_: where(test, 0, g),
    ),
    "scale": (lambda g, out, w, x: op.scale(g, x), lambda g, out, w, x: op.scale(w, g)),
    "sigmoid": (lambda g, out, x: g * (out * sigmoid(-x)),),
    "log_sigmoid": (lambda g, out, x: g * sigmoid(-x),),
    "log_one_minus_exp": (lambda g, out, x: -_over(g, apply("expm1", -x)),),
    "gammaln": (lambda g, out, x: g * apply("digamma", x),),
    "digamma": (lambda g, out, x: g * apply("polygamma", 1, x),),
    "polygamma": (None, lambda g, out, order, x: g * apply("polygamma", order + 1, x)),
    "ndtr": (lambda g, out, x: g * exp(_log_normal(x)),),
    "log_ndtr": (lambda g, out, x: g * exp(_log_normal(x) - out),),
    "ndtri": (lambda g, out, x: g * exp(-_log_normal(out)),),
    "log_gamma_below": (_by_shape(0), lambda g, *given: op.scale(g, _gamma_hazard(*given))),
    "log_gamma_above": (_by_shape(0), lambda g, *given: -op.scale(g, _gamma_hazard(*given))),
    "log_beta_below": (
        _by_shape(0),
        _by_shape(1),
        lambda g, *given: op.scale(g, _beta_hazard(*given)),
    ),
    "log_skew_normal_below": (
        lambda g, out, z, a: 2 * g * exp(_log_normal(z) + op.log_ndtr(a * z) - out),
        lambda g, out, z, a: -g * exp(-0.5 * square(z) * (1 + a * a) - out) / (pi * (1 + a * a)),
    ),
}


def gradients(result: Expression, by: Sequence[Expression]) -> list[Expression]:
    """The derivative of the sum of the result's elements by each of the given nodes."""
    moving = dependents([result], by)
    adjoints = {result: ONE}
    for current in reversed(list(postorder([result], stop=lambda x: x not in moving))):
        if current not in adjoints or current not in moving or current.operation in FLAT:
            continue
        for position, argument in enumerate(current.arguments):
            share = _share(adjoints[current], current, position) if argument in moving else ZERO
            if share is not ZERO:
                adjoints[argument] = adjoints.get(argument, ZERO) + share
    return [adjoints.get(source, ZERO) for source in by]


def _share(g: Expression, out: Expression, position: int) -> Expression:
    if out.operation not in _ELEMENTWISE:
        return _STRUCTURAL[out.operation](g, out, position)
    rule = _ELEMENTWISE[out.operation][position]
    if rule is None:
        return ZERO
    return op.total(rule(g, out, *out.arguments), without(out.axes, out.arguments[position].axes))


def _contract(g: Expression, out: Expression, position: int) -> Expression:
    own, other = out.arguments[position], out.arguments[1 - position]
    return op.contract(g, other, without(out.axes, own.axes))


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


_STRUCTURAL: dict[str, Callable[[Expression, Expression, int], Expression]] = {
    "sum": lambda g, out, _: g,
    "logsumexp": lambda g, out, _: g * exp(out.arguments[0] - out),
    "rename": lambda g, out, _: op.rename(g, {new: old for old, new in out.detail}),
    "largest": _largest,
    "contract": _contract,
    "take": _take,
    "scatter": _scatter,
    "stack": _stack,
    "cumulative": _cumulative,
    "inverse": _inverse,
    "cholesky": _cholesky,
    "gram": _gram,
}
