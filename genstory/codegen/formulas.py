"""Each elementwise operation as LLVM instructions on one double, free of branches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import factorial, inf, nan
from typing import Any

from llvmlite import ir

DOUBLE, WORD = ir.DoubleType(), ir.IntType(64)

# log 2 in two parts, the first so short that a whole multiple of it is exact
_LOG_TWO_HIGH, _LOG_TWO_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
_ROUNDER_BITS, _ROOT_HALF_BITS = 0x4338000000000000, 0x3FE6A09E667F3BCD


@dataclass(frozen=True)
class Number:
    """A double in a function that is being built."""

    builder: Any
    value: Any

    def _of(self, other: "Number | float") -> Any:
        return other.value if isinstance(other, Number) else DOUBLE(other)

    def _with(self, instruction: str, other: "Number | float") -> "Number":
        made = getattr(self.builder, instruction)(self.value, self._of(other), flags=("contract",))
        return Number(self.builder, made)

    def __add__(self, other: "Number | float") -> "Number":
        return self._with("fadd", other)

    def __sub__(self, other: "Number | float") -> "Number":
        return self._with("fsub", other)

    def __mul__(self, other: "Number | float") -> "Number":
        return self._with("fmul", other)

    def __truediv__(self, other: "Number | float") -> "Number":
        return self._with("fdiv", other)

    def __neg__(self) -> "Number":
        return Number(self.builder, self.builder.fneg(self.value))

    def same(self, number: float) -> "Number":
        return Number(self.builder, DOUBLE(number))

    def pick(
        self, test: str, other: "Number | float", yes: "Number | float", no: "Number | float"
    ) -> "Number":
        """`yes if self test other else no`. As in NumPy, only != holds of a NaN."""
        compare = self.builder.fcmp_unordered if test == "!=" else self.builder.fcmp_ordered
        holds = compare(test, self.value, self._of(other))
        return Number(self.builder, self.builder.select(holds, self._of(yes), self._of(no)))

    def call(self, name: str, *more: Any) -> "Number":
        module, given = self.builder.module, [self.value, *more]
        kind = ir.FunctionType(DOUBLE, [value.type for value in given])
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return Number(self.builder, self.builder.call(function, given))


def _polynomial(x: Number, coefficients: list[float]) -> Number:
    """Even and odd powers apart, so that the processor works on both at once."""
    square = x * x
    even, odd = (
        reduce(lambda total, c: total * square + c, part[-2::-1], x.same(part[-1]))
        for part in (coefficients[::2], coefficients[1::2])
    )
    return odd * x + even


def _exp_parts(x: Number) -> tuple[Any, Number]:
    """k and exp(r), where exp(x) is 2^k exp(r). The C library's exp cannot be vectorised."""
    shifted = x * 1.4426950408889634 + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LOG_TWO_HIGH - k * _LOG_TWO_LOW
    power = x.builder.sub(x.builder.bitcast(shifted.value, WORD), WORD(_ROUNDER_BITS))
    return power, r * r * _polynomial(r, [1 / factorial(n) for n in range(2, 14)]) + r + 1.0


def _times_two_to(x: Number, power: Any) -> Number:
    bits = x.builder.shl(x.builder.add(power, WORD(1023)), WORD(52))
    return x * Number(x.builder, x.builder.bitcast(bits, DOUBLE))


def exp(x: Number) -> Number:
    power, rest = _exp_parts(x.pick("<", -746.0, -746.0, x.pick(">", 710.0, 710.0, x)))
    half = x.builder.ashr(power, WORD(1))  # in two steps, to reach the subnormal numbers
    return _times_two_to(_times_two_to(rest, half), x.builder.sub(power, half))


def _exp_minus_abs(x: Number) -> Number:
    """It cannot overflow, which saves a quarter of the steps."""
    size = x.call("llvm.fabs.f64")
    power, rest = _exp_parts(-size.pick(">", 746.0, 746.0, size))
    return _times_two_to(rest, x.builder.add(power, WORD(64))) * 2.0**-64


def log(x: Number) -> Number:
    """k log 2 + 2 artanh(s), where x is 2^k (1 + s)/(1 − s) and |s| < 0.172."""
    build, tiny = x.builder, 2.0**-1022
    bits = build.bitcast(x.pick("<", tiny, x * 2.0**54, x).value, WORD)
    power = build.ashr(build.sub(bits, WORD(_ROOT_HALF_BITS)), WORD(52))
    f = Number(build, build.bitcast(build.sub(bits, build.shl(power, WORD(52))), DOUBLE)) - 1.0
    k = Number(build, build.bitcast(build.add(power, WORD(_ROUNDER_BITS)), DOUBLE)) - _ROUNDER
    k = k - x.pick("<", tiny, 54.0, 0.0)
    return x.pick(">", 0.0, x.pick("<", inf, _log_of(k, f), inf), x.pick("==", 0.0, -inf, nan))


def _log_of(k: Number, f: Number) -> Number:
    """log(2^k (1 + f)), for 1 + f within a factor of √2 of one."""
    s = f / (f + 2.0)
    rest = s * s * _polynomial(s * s, [2 / (2 * n + 1) for n in range(1, 11)])
    return k * _LOG_TWO_HIGH + (f - (s * (f - rest) - k * _LOG_TWO_LOW))


def _log1p_of_fraction(x: Number) -> Number:
    return _log_of(x.pick(">", 0.4142, 1.0, 0.0), x.pick(">", 0.4142, x * 0.5 - 0.5, x))


def log1p(x: Number) -> Number:
    whole = x + 1.0
    lost = (x - (whole - 1.0)) / whole
    return log(whole) + lost.pick("==", lost, lost, 0.0)


def _extreme(test: str) -> Callable[[Number, Number], Number]:
    return lambda a, b: a.pick("!=", a, a, a.pick(test, b, a, b))


def _comparison(test: str) -> Callable[[Number, Number], Number]:
    return lambda a, b: a.pick(test, b, 1.0, 0.0)


def _called(name: str) -> Callable[..., Number]:
    return lambda x, *more: x.call(name, *(other.value for other in more))


def _from_scipy(name: str) -> Callable[[Number], Number]:
    return lambda x: x.call(f"scipy.{name}", ir.IntType(32)(0))


FROM_SCIPY = {"gammaln": "gammaln", "digamma": "psi", "ndtri": "ndtri"}
FROM_SCIPY |= {"ndtr": "ndtr", "log_ndtr": "log_ndtr"}
FROM_C = {"power": "pow", "arctan": "atan"} | {x: x for x in "expm1 sin cos tan tanh hypot".split()}

FORMULAS: dict[str, Callable[..., Number]] = {
    "copy": lambda x: x,
    "add": Number.__add__,
    "subtract": Number.__sub__,
    "multiply": Number.__mul__,
    "divide": Number.__truediv__,
    "negative": Number.__neg__,
    "square": lambda x: x * x,
    "exp": exp,
    "log": log,
    "log1p": log1p,
    "abs": _called("llvm.fabs.f64"),
    **{name: _called(f"llvm.{name}.f64") for name in ("sqrt", "floor", "ceil")},
    "sign": lambda x: x.pick(">", 0.0, 1.0, x.pick("<", 0.0, -1.0, x)),
    "minimum": _extreme("<"),
    "maximum": _extreme(">"),
    "where": lambda test, a, b: test.pick("!=", 0.0, a, b),
    "scale": lambda weight, x: weight.pick("==", 0.0, 0.0, weight * x),
    "barrier": lambda test: test.pick("!=", 0.0, 0.0, -inf),
    "equal": _comparison("=="),
    "not_equal": _comparison("!="),
    "less": _comparison("<"),
    "less_equal": _comparison("<="),
    "logical_and": lambda a, b: a.pick("!=", 0.0, b.pick("!=", 0.0, 1.0, 0.0), 0.0),
    "logical_or": lambda a, b: a.pick("!=", 0.0, 1.0, b.pick("!=", 0.0, 1.0, 0.0)),
    # The sigmoid and its log share `tail`, which is exp(−|x|), and `bend`, which is log1p(tail).
    "exp_minus_abs": _exp_minus_abs,
    "log1p_of_fraction": _log1p_of_fraction,
    "sigmoid_from": lambda x, tail: x.pick("<", 0.0, tail, 1.0) / (tail + 1.0),
    "log_sigmoid_from": lambda x, bend: x.pick("<", 0.0, x, 0.0) - bend,
    **{name: _called(c_name) for name, c_name in FROM_C.items()},
    **{name: _from_scipy(scipy_name) for name, scipy_name in FROM_SCIPY.items()},
}
