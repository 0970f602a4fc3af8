"""The gamma and Normal functions of vectors. Each leaves rare arguments to `single`."""

from functools import reduce
from math import inf, log, pi

from numpy import euler_gamma

from genstory.codegen import elementary
from genstory.codegen.elementary import ROUNDER, exp_of_negative, log_of_normal
from genstory.codegen.numbers import Formula, Number

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STIRLING_FROM = 8.5
_SHIFT = 10  # from which the digamma function's series holds
_LEAST, _MOST = 1e-300, 1e300
_TAIL_CENTRE = 5.0
_TAIL_UNDERFLOW = 40.0
# (z + 5) exp(z²/2) Φ(−z) in powers of (z − 5)/(z + 5), interpolated at 24 Chebyshev nodes
# fmt: off
_TAIL = [
    0.769193049750063, -0.6653825028900568, 0.49530561596998063,
    -0.31353315667128584, 0.16502036617018967, -0.06911863870695671,
    0.02079506680331947, -0.002993376760347635, -0.0007978694284287862,
    0.0005448989774454366, -5.9375585163440916e-05, -4.976236467507681e-05,
    1.6680843519640492e-05, 3.979457180792049e-06, -2.768861633372941e-06,
    -3.337060350835977e-07, 4.334561019475754e-07, 3.87533092243584e-08,
    -6.740161179772032e-08, -7.068045653980906e-09, 9.268659037027118e-09,
    1.322102962781694e-09, -7.842796363635921e-10, -1.4191921893580604e-10,
]
# fmt: on


def gammaln(single: Formula, x: Number) -> Number:
    """Stirling's series; or for a small x, Taylor's about 2 and the recurrence."""
    from scipy.special import zetac

    nearest = x + ROUNDER - ROUNDER
    t = x - nearest
    taylor = [1 - euler_gamma, *((-1) ** k * float(zetac(k)) / k for k in range(2, 27))]
    factors = (nearest.pick(">", k, t + k, 1.0) for k in range(2, int(_STIRLING_FROM)))
    rising = nearest.pick(
        "<", 1.0, x * x + x, nearest.pick("<", 2.0, x, reduce(Number.__mul__, factors))
    )
    logged = log_of_normal(x.pick("<", _STIRLING_FROM, rising, x))
    small = t * t.polynomial(taylor) + nearest.pick("<", 2.0, -logged, logged)
    inverse = x.same(1.0) / x
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    rest = (inverse * inverse).polynomial(series) * inverse + (0.5 * log(2 * pi) - 0.5)
    large = (x - 0.5) * (logged - 1.0) + rest
    return x.pick("<", _STIRLING_FROM, small, large).provided(x.within(_LEAST, _MOST), single, x)


def digamma(single: Formula, x: Number) -> Number:
    """ψ(x) = ψ(x + n) − Σ 1/(x + k), with the terms paired from both ends over one divisor."""
    last = _SHIFT - 1
    ends = x * (x + last)
    above, below = x.same(1.0), ends
    for k in range(1, _SHIFT // 2):
        pair = ends + k * (last - k)
        above, below = above * pair + below, below * pair
    passed = x.pick("<", _SHIFT, (x * 2.0 + last) * above / below, 0.0)
    far = x.pick("<", _SHIFT, x + _SHIFT, x)
    inverse = x.same(1.0) / far
    square = inverse * inverse
    series = square * square.polynomial([b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])
    usual = log_of_normal(far) - (inverse * 0.5 + series + passed)
    return usual.provided(x.within(_LEAST, inf), single, x)


def _normal_tail(x: Number) -> tuple[Number, Number]:
    """Φ(−|x|), and the same times exp(x²/2)."""
    size = abs(x)
    inverse = x.same(1.0) / (size + _TAIL_CENTRE)
    scaled = (inverse * (-2 * _TAIL_CENTRE) + 1.0).polynomial(_TAIL) * inverse
    size = size.pick(">", _TAIL_UNDERFLOW, _TAIL_UNDERFLOW, size)
    square = size * size
    mended = scaled - scaled * (elementary.rounding_of(square, size, size) * 0.5)
    return exp_of_negative(square * -0.5) * mended, scaled


def ndtr(single: Formula, x: Number) -> Number:
    tail, _ = _normal_tail(x)
    return x.pick("<", 0.0, tail, -tail + 1.0)


def log_ndtr(single: Formula, x: Number) -> Number:
    tail, scaled = _normal_tail(x)
    whole = -tail + 1.0
    rest = x.pick("<", 0.0, x * -0.5 * x, (-tail - (whole - 1.0)) / whole)
    usual = log_of_normal(x.pick("<", 0.0, scaled, whole)) + rest
    return usual.provided(x.holds(">", -_MOST), single, x)
