"""Exponentials, logarithms and powers without branches, since the C library's take no vectors."""

from math import factorial, inf, nan
from typing import Any

from genstory.codegen.numbers import Formula, Number

TINY = 2.0**-1022  # the least normal number
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
# log 2 in two parts, the first so short that a whole multiple of it is exact
_LOG_TWO_HIGH, _LOG_TWO_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER_BITS, _ROOT_HALF_BITS = 0x4338000000000000, 0x3FE6A09E667F3BCD
_LARGEST_EXPONENT = 700.0  # whose power of two is still finite


def _exp_parts(x: Number) -> tuple[Any, Number]:
    """k and exp(r) − 1, where exp(x) is 2^k exp(r)."""
    shifted = x * 1.4426950408889634 + ROUNDER
    k = shifted - ROUNDER
    r = x - k * _LOG_TWO_HIGH - k * _LOG_TWO_LOW
    power = x.builder.sub(shifted.bits, x.word(_ROUNDER_BITS))
    return power, r * r * r.polynomial([1 / factorial(n) for n in range(2, 14)]) + r


def _two_to(like: Number, power: Any) -> Number:
    return like.from_bits(like.builder.shl(like.builder.add(power, like.word(1023)), like.word(52)))


def clipped(x: Number, low: float, high: float) -> Number:
    """NaN stays NaN. Each test is in the form that is one instruction."""
    below = x.same(high).pick("<", x, high, x)
    return x.same(low).pick(">", below, low, below)


def exp(x: Number) -> Number:
    power, rest = _exp_parts(clipped(x, -746.0, 710.0))
    half = x.builder.ashr(power, x.word(1))  # in two steps, to reach the subnormal numbers
    first = _two_to(x, half)
    return (rest * first + first) * _two_to(x, x.builder.sub(power, half))


def exp_of_negative(x: Number) -> Number:
    """Of x ≤ 0. It cannot overflow, which saves a quarter of the steps."""
    power, rest = _exp_parts(x.same(-746.0).pick(">", x, -746.0, x))
    raised = _two_to(x, x.builder.add(power, x.word(64)))
    return (rest * raised + raised) * 2.0**-64


def _expm1(x: Number) -> Number:
    power, rest = _exp_parts(clipped(x, -40.0, _LARGEST_EXPONENT))
    whole = _two_to(x, power)
    return rest * whole + (whole - 1.0)


def expm1(single: Formula, x: Number) -> Number:
    return _expm1(x).provided(x.holds("<", _LARGEST_EXPONENT), single, x)


def tanh(single: Formula, x: Number) -> Number:
    rise = _expm1(abs(x) * 2.0)
    return (rise / (rise + 2.0)).intrinsic("copysign", x)


def _log_parts(x: Number) -> tuple[Number, Number]:
    """k and f, where a normal number is 2^k (1 + f), and 1 + f is within a factor √2 of one."""
    build, bits = x.builder, x.bits
    power = build.ashr(build.sub(bits, x.word(_ROOT_HALF_BITS)), x.word(52))
    f = x.from_bits(build.sub(bits, build.shl(power, x.word(52)))) - 1.0
    return x.from_bits(build.add(power, x.word(_ROUNDER_BITS))) - ROUNDER, f


def _artanh_rest(s: Number) -> Number:
    """2 artanh(s)/s − 2, for |s| < 0.172."""
    square = s * s
    return square * square.polynomial([2 / (2 * n + 1) for n in range(1, 11)])


def _log_of(k: Number, f: Number) -> Number:
    s = f / (f + 2.0)
    return k * _LOG_TWO_HIGH + (f - (s * (f - _artanh_rest(s)) - k * _LOG_TWO_LOW))


def log_of_normal(x: Number) -> Number:
    """Of a number that is positive, finite and not subnormal."""
    return _log_of(*_log_parts(x))


def log(x: Number) -> Number:
    k, f = _log_parts(x.pick("<", TINY, x * 2.0**54, x))
    usual = _log_of(k - x.pick("<", TINY, 54.0, 0.0), f)
    return x.pick(">", 0.0, x.pick("<", inf, usual, inf), x.pick("==", 0.0, -inf, nan))


def log1p_of_fraction(x: Number) -> Number:
    return _log_of(x.pick(">", 0.4142, 1.0, 0.0), x.pick(">", 0.4142, x * 0.5 - 0.5, x))


def log1p(x: Number) -> Number:
    whole = x + 1.0
    usual = log_of_normal(whole) + (x - (whole - 1.0)) / whole
    return whole.pick(">", 0.0, x.pick("<", inf, usual, inf), whole.pick("==", 0.0, -inf, nan))


def rounding_of(product: Number, a: Number, b: Number) -> Number:
    """What the product of a and b lost."""
    return a.intrinsic("fma", b, -product)


def power(single: Formula, base: Number, exponent: Number) -> Number:
    """The exponential magnifies the logarithm's rounding, so that is carried in two parts."""
    k, f = _log_parts(base)
    inverse = f.same(1.0) / (f + 2.0)
    s = f * inverse
    s_low = (-s).intrinsic("fma", f, f - s * 2.0) * inverse
    whole, leading = k * _LOG_TWO_HIGH, s * 2.0
    first = whole + leading
    rest = (whole - first + leading) + (k * _LOG_TWO_LOW + s_low * (s * leading + 2.0))
    rest = rest + s * _artanh_rest(s)
    high = first + rest
    product = exponent * high
    lost = rounding_of(product, exponent, high) + exponent * (first - high + rest)
    usual = exp(product) * (abs(product).pick("<", 746.0, lost, 0.0) + 1.0)
    is_usual = base.builder.and_(base.within(TINY, inf), exponent.within(-inf, inf))
    return usual.provided(is_usual, single, base, exponent)
