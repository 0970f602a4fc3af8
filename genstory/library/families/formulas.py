"""Pieces that several families' densities share."""

from math import log, pi

from genstory.algebra import operations as op
from genstory.algebra.expression import Expression, Operand, apply, lift
from genstory.algebra.operation import Op

LOG_TWO = log(2)
LOG_PI = log(pi)
LOG_ROOT_TWO_PI = 0.5 * log(2 * pi)
_MOST_DEGREES = 1e9  # a smooth cap: past it the tail is the Normal's, and its formula only rounds
_LEAST_SQUARE = 1e-30  # keeps the slope of a tail finite at the centre
_STIRLING_FROM = 40.0


def times_log(weight: Expression, x: Expression) -> Expression:
    """weight × log x, with 0 × log 0 as 0."""
    return op.scale(weight, op.log(x))


def log_beta(a: Expression, b: Expression) -> Expression:
    return op.gammaln(a) + op.gammaln(b) - op.gammaln(a + b)


def log_choose(n: Expression, k: Expression) -> Expression:
    return op.gammaln(n + 1) - op.gammaln(k + 1) - op.gammaln(n - k + 1)


def log_rising_excess(a: Expression, k: Operand) -> Expression:
    """log Γ(a + k) − log Γ(a) − k log a, which keeps its digits as a grows without limit."""
    steps = lift(k)
    large, small = op.maximum(a, _STIRLING_FROM), op.minimum(a, _STIRLING_FROM)
    leading = (large + steps - 0.5) * op.log1p(steps / large) - steps
    series = leading + _stirling_error(large + steps) - _stirling_error(large)
    direct = op.gammaln(small + steps) - op.gammaln(small) - steps * op.log(small)
    return op.where(a > _STIRLING_FROM, series, direct)


def _stirling_error(x: Expression) -> Expression:
    inverse = 1 / op.square(x)
    return (1 / 12 - inverse * (1 / 360 - inverse * (1 / 1260 - inverse / 1680))) / x


def normal(x: Expression, mu: Operand, sigma: Expression) -> Expression:
    return -0.5 * op.square(x - mu) / op.square(sigma) - (op.log(sigma) + LOG_ROOT_TWO_PI)


def student(x: Expression, nu: Operand, mu: Operand, sigma: Expression) -> Expression:
    nu = lift(nu)
    front = log_rising_excess(nu / 2, 0.5) - LOG_ROOT_TWO_PI - op.log(sigma)
    return front - (nu + 1) / 2 * op.log1p(op.square((x - mu) / sigma) / nu)


def student_outside(z: Expression, nu: Operand) -> Expression:
    """log P(|T| > |z|)."""
    square = op.maximum(op.square(z), _LEAST_SQUARE)
    nu = 1 / op.sqrt(op.square(1 / lift(nu)) + _MOST_DEGREES**-2)
    near = op.log_one_minus_exp(apply(Op.LOG_BETA_BELOW, 0.5, nu / 2, square / (nu + square)))
    far = apply(Op.LOG_BETA_BELOW, nu / 2, 0.5, nu / (nu + op.maximum(square, 1.0)))
    return op.where(square < 1, op.maximum(near, -700.0), far)


def student_below(z: Expression, nu: Operand) -> Expression:
    tail = student_outside(z, nu) - LOG_TWO
    return op.where(z < 0, tail, op.log_one_minus_exp(tail))


def laplace_below(z: Expression) -> Expression:
    return op.where(z < 0, z - LOG_TWO, op.log1p(-0.5 * op.exp(-op.maximum(z, 0))))
