"""Gamma and Beta variables as a location and a scale on the log and logit scales.

Their standard forms tend to a standard Normal as the shapes grow, and keep their digits on the
way, so a frailty with no variance is as smooth as a Normal effect with no spread.
"""

from collections.abc import Callable
from dataclasses import dataclass

from genstory.algebra import operations as op
from genstory.algebra.expression import ONE, ZERO, Expression, apply
from genstory.algebra.operation import Op
from genstory.library.families.family import POSITIVE, REAL, Argument, Family
from genstory.library.families.formulas import LOG_ROOT_TWO_PI

type Function = Callable[[Expression], Expression]

_SERIES_BELOW = 1e-3  # for a shorter step the exact form cancels, and the series is exact enough
_STIRLING_FROM = 40.0  # from here four terms of Stirling's series are exact to rounding


@dataclass(frozen=True)
class Link:
    """Between a value and the line on which it has a location."""

    to_line: Function
    to_value: Function
    log_slope: Function  # of the value, at a point on the line


IDENTITY = Link(lambda x: x, lambda line: line, lambda _: ZERO)
LOG = Link(op.log, op.exp, lambda line: line)
LOGIT = Link(
    lambda x: op.log(x) - op.log1p(-x),
    op.sigmoid,
    lambda line: op.log_sigmoid(line) + op.log_sigmoid(-line),
)


def _stirling_error(a: Expression) -> Expression:
    large, small = op.maximum(a, _STIRLING_FROM), op.minimum(a, _STIRLING_FROM)
    inverse = op.square(1 / large)
    series = (1 / 12 - inverse * (1 / 360 - inverse * (1 / 1260 - inverse / 1680))) / large
    direct = op.gammaln(small) - (small - 0.5) * op.log(small) + small - LOG_ROOT_TWO_PI
    return op.where(a > _STIRLING_FROM, series, direct)


def _fall(x: Expression, step: Expression, exact: Function, *ratios: Expression) -> Expression:
    """How far the log density is below its peak. `ratios` are the third to the fifth cumulant
    over the second, for the series that serves where the exact form cancels."""
    is_near = op.square(step) < _SERIES_BELOW**2
    near = op.where(is_near, step, 0)
    series = 0.5 + near * (ratios[0] / 6 + near * (ratios[1] / 24 + near * ratios[2] / 120))
    return op.where(is_near, op.square(x) * series, exact(op.where(is_near, 0, step)))


def gamma_scale(alpha: Expression) -> Expression:
    return op.exp(-0.5 * op.log(alpha))


def beta_scale(alpha: Expression, beta: Expression) -> Expression:
    return op.sqrt(1 / alpha + 1 / beta)


def _log_gamma(x: Expression, alpha: Expression) -> Expression:
    ones = [ONE] * 3
    fall = _fall(x, x * gamma_scale(alpha), lambda v: alpha * (apply(Op.EXPM1, v) - v), *ones)
    return -fall - (_stirling_error(alpha) + LOG_ROOT_TWO_PI)


def _logit_beta(x: Expression, alpha: Expression, beta: Expression) -> Expression:
    both = alpha + beta
    p, q = alpha / both, beta / both

    def exact(v: Expression) -> Expression:
        share, down = op.where(v < 0, p, q), op.where(v < 0, v, -v)  # by symmetry; no overflow
        return both * (op.log1p(share * apply(Op.EXPM1, down)) - share * down)

    ratios = (q - p, 1 - 6 * p * q, (q - p) * (1 - 12 * p * q))
    errors = _stirling_error(both) - _stirling_error(alpha) - _stirling_error(beta)
    return errors - LOG_ROOT_TWO_PI - _fall(x, x * beta_scale(alpha, beta), exact, *ratios)


_ALPHA, _BETA = Argument("alpha", POSITIVE), Argument("beta", POSITIVE)
STANDARD_GAMMA = Family("standard Gamma", (_ALPHA,), REAL, _log_gamma, pymc=None)
STANDARD_BETA = Family("standard Beta", (_ALPHA, _BETA), REAL, _logit_beta, pymc=None)
