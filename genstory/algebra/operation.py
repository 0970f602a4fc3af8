"""One record for each operation: its kernel, derivative, range, linearity and inverse."""

import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from math import inf, log, pi
from typing import Any, Literal

import numpy as np

from genstory.algebra import intervals, kernels, special
from genstory.algebra.axes import Axes
from genstory.algebra.intervals import Range
from genstory.algebra.kernels import Kernel

type Rule = Callable[..., Any]

_LOG_ROOT_TWO_PI = 0.5 * log(2 * pi)
_SHAPE_STEP = 2e-3  # relative; a five-point difference then keeps about ten digits


class Symbolic:
    """A value that builds an operation's result itself, as an expression does."""

    __slots__ = ()

    @staticmethod
    @abstractmethod
    def apply(operation: "Op", *operands: Any) -> Any: ...


class Op(StrEnum):
    """An operation's name. An elementwise one can be called, on expressions or on arrays.

    >>> float(Op.HYPOT(3, 4))
    5.0
    """

    CONSTANT = auto()
    SYMBOL = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    NEGATIVE = auto()
    POWER = auto()
    SQUARE = auto()
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    ABS = auto()
    SIGN = auto()
    FLOOR = auto()
    CEIL = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ARCTAN = auto()
    TANH = auto()
    HYPOT = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    LOGADDEXP = auto()
    WHERE = auto()
    EQUAL = auto()
    NOT_EQUAL = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    LOGICAL_AND = auto()
    LOGICAL_OR = auto()
    GAMMALN = auto()
    DIGAMMA = auto()
    NDTR = auto()
    LOG_NDTR = auto()
    NDTRI = auto()
    ERFINV = auto()
    SIGMOID = auto()
    LOG_SIGMOID = auto()
    LOG_ONE_MINUS_EXP = auto()
    SCALE = auto()
    BARRIER = auto()
    POLYGAMMA = auto()
    LOG_GAMMA_BELOW = auto()
    LOG_GAMMA_ABOVE = auto()
    LOG_BETA_BELOW = auto()
    LOG_SKEW_NORMAL_BELOW = auto()
    SUM = auto()
    LARGEST = auto()
    LOGSUMEXP = auto()
    CONTRACT = auto()
    RENAME = auto()
    TAKE = auto()
    SCATTER = auto()
    STACK = auto()
    CUMULATIVE = auto()
    INVERSE = auto()
    CHOLESKY = auto()
    GRAM = auto()
    RECURSION = auto()
    SOLUTION = auto()
    EXTERNAL = auto()
    SOLVE = auto()
    LOG_DETERMINANT = auto()
    DEFINITE_INVERSE = auto()

    def __call__(self, *operands: Any) -> Any:
        for operand in operands:
            if isinstance(operand, Symbolic):
                return operand.apply(self, *operands)
        return ELEMENTWISE[self].kernel(*operands)


@dataclass(frozen=True)
class Operation:
    """All that the algebra knows of an operation.

    `derivative` has a reverse-mode rule for each argument, from (adjoint, result, *arguments) to
    that argument's share of the adjoint; a step function has none. The rules of the operations
    along axes are in `derivative.py`, since they are written with those operations' builders.
    `inverse` has a rule for each argument, from (result, *other arguments) to that argument.
    `linear_in` is "all" for a sum, "either" for a product, "branches" for a choice.
    """

    kernel: Kernel  # of an operation along axes, what makes the kernel from the node's layout
    derivative: tuple[Rule | None, ...] = ()
    range: Callable[..., Range] = lambda *_: intervals.ANY
    linear_in: Literal["all", "first", "either", "branches"] | None = None
    inverse: tuple[Rule, ...] = ()
    is_truth: bool = False  # whether the result is 1 for true and 0 for false


def logit(p: Any) -> Any:
    return Op.LOG(p) - Op.LOG(1 - p)


def _increasing(kernel: Kernel, derivative: Rule, *inverse: Rule) -> Operation:
    """A function that rises over the whole line, so that its range is its value at the ends."""

    def ends(given: Range) -> Range:
        with np.errstate(all="ignore"):
            low, high = kernel(np.array(given))
        return float(low), float(high)

    return Operation(kernel, (derivative,), ends, inverse=inverse)


def _truth(test: Kernel) -> Operation:
    return Operation(lambda a, b: test(a, b) * 1.0, range=lambda *_: (0.0, 1.0), is_truth=True)


def _non_negative(*_: Range) -> Range:
    return 0.0, inf


def _log_normal(x: Any) -> Any:
    return -0.5 * Op.SQUARE(x) - _LOG_ROOT_TWO_PI


def _by_shape(position: int) -> Rule:
    """Incomplete gamma and beta functions have no closed derivative in their shapes."""

    def rule(g: Any, out: Any, *given: Any) -> Any:
        shape = given[position]
        step = _SHAPE_STEP * Op.MINIMUM(shape, Op.SQRT(shape))

        def moved(steps: int) -> Any:
            return out.operation(*given[:position], shape + steps * step, *given[position + 1 :])

        return Op.SCALE(g, (8 * (moved(1) - moved(-1)) - (moved(2) - moved(-2))) / (12 * step))

    return rule


def _gamma_hazard(out: Any, a: Any, x: Any) -> Any:
    return Op.EXP(Op.SCALE(a - 1, Op.LOG(x)) - x - Op.GAMMALN(a) - out)


def _beta_hazard(out: Any, a: Any, b: Any, x: Any) -> Any:
    log_beta = Op.GAMMALN(a) + Op.GAMMALN(b) - Op.GAMMALN(a + b)
    return Op.EXP(Op.SCALE(a - 1, Op.LOG(x)) + Op.SCALE(b - 1, Op.LOG(1 - x)) - log_beta - out)


def _over(g: Any, x: Any) -> Any:
    """g / x, and zero where g is, so that 0·log(0) has a slope."""
    if g.is_constant:
        return g / Op.WHERE(g, x, 1)
    return Op.SCALE(g, 1 / x) if g.operation in (Op.WHERE, Op.SCALE, Op.SCATTER) else g / x


ELEMENTWISE: dict[Op, Operation] = {
    Op.ADD: Operation(
        operator.add,
        (lambda g, *_: g, lambda g, *_: g),
        lambda a, b: (a[0] + b[0], a[1] + b[1]),
        "all",
        (operator.sub, operator.sub),
    ),
    Op.SUBTRACT: Operation(
        operator.sub,
        (lambda g, *_: g, lambda g, *_: -g),
        lambda a, b: (a[0] - b[1], a[1] - b[0]),
        "all",
        (operator.add, lambda y, a: a - y),
    ),
    Op.MULTIPLY: Operation(
        operator.mul,
        (lambda g, out, a, b: g * b, lambda g, out, a, b: g * a),
        intervals.product,
        "either",
        (operator.truediv, operator.truediv),
    ),
    Op.DIVIDE: Operation(
        operator.truediv,
        (lambda g, out, a, b: g / b, lambda g, out, a, b: -(g * out) / b),
        lambda a, b: intervals.product(a, intervals.reciprocal(b)),
        "first",
        (operator.mul, lambda y, a: a / y),
    ),
    Op.NEGATIVE: Operation(
        operator.neg, (lambda g, *_: -g,), lambda a: (-a[1], -a[0]), "first", (Op.NEGATIVE,)
    ),
    Op.POWER: Operation(
        np.power,
        (
            lambda g, out, a, b: Op.SCALE(g, Op.SCALE(b, a ** (b - 1))),
            lambda g, out, a, b: Op.SCALE(g, Op.SCALE(out, Op.LOG(a))),
        ),
        lambda a, b: intervals.sign_only(a),
    ),
    Op.SQUARE: Operation(
        lambda x: x * x, (lambda g, out, x: (2 * g) * x,), _non_negative, inverse=(Op.SQRT,)
    ),
    Op.SQRT: Operation(
        np.sqrt, (lambda g, out, x: _over(0.5 * g, out),), _non_negative, inverse=(Op.SQUARE,)
    ),
    Op.EXP: _increasing(np.exp, lambda g, out, x: g * out, Op.LOG),
    Op.EXPM1: _increasing(np.expm1, lambda g, out, x: g * Op.EXP(x), Op.LOG1P),
    Op.LOG: Operation(np.log, (lambda g, out, x: _over(g, x),), inverse=(Op.EXP,)),
    Op.LOG1P: Operation(np.log1p, (lambda g, out, x: _over(g, 1 + x),), inverse=(Op.EXPM1,)),
    Op.ABS: Operation(np.abs, (lambda g, out, x: g * Op.SIGN(x),), _non_negative),
    Op.SIGN: Operation(np.sign),
    Op.FLOOR: Operation(np.floor),
    Op.CEIL: Operation(np.ceil),
    Op.SIN: Operation(np.sin, (lambda g, out, x: g * Op.COS(x),), lambda _: (-1.0, 1.0)),
    Op.COS: Operation(np.cos, (lambda g, out, x: -g * Op.SIN(x),), lambda _: (-1.0, 1.0)),
    Op.TAN: Operation(np.tan, (lambda g, out, x: g * (1 + Op.SQUARE(out)),)),
    Op.ARCTAN: _increasing(np.arctan, lambda g, out, x: g / (1 + Op.SQUARE(x)), Op.TAN),
    Op.TANH: _increasing(
        np.tanh, lambda g, out, x: g * (4 * Op.SIGMOID(2 * x) * Op.SIGMOID(-2 * x))
    ),
    Op.HYPOT: Operation(
        np.hypot,
        (lambda g, out, a, b: g * (a / out), lambda g, out, a, b: g * (b / out)),
        _non_negative,
    ),
    Op.MINIMUM: Operation(
        np.minimum,
        (lambda g, out, a, b: Op.WHERE(a <= b, g, 0), lambda g, out, a, b: Op.WHERE(b < a, g, 0)),
        lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    ),
    Op.MAXIMUM: Operation(
        np.maximum,
        (lambda g, out, a, b: Op.WHERE(b <= a, g, 0), lambda g, out, a, b: Op.WHERE(a < b, g, 0)),
        lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    ),
    Op.LOGADDEXP: Operation(
        np.logaddexp,
        (lambda g, out, a, b: g * Op.EXP(a - out), lambda g, out, a, b: g * Op.EXP(b - out)),
    ),
    Op.WHERE: Operation(
        np.where,
        (
            None,
            lambda g, out, test, *_: Op.WHERE(test, g, 0),
            lambda g, out, test, *_: Op.WHERE(test, 0, g),
        ),
        lambda test, a, b: intervals.hull(a, b),
        "branches",
    ),
    Op.EQUAL: _truth(np.equal),
    Op.NOT_EQUAL: _truth(np.not_equal),
    Op.LESS: _truth(np.less),
    Op.LESS_EQUAL: _truth(np.less_equal),
    Op.LOGICAL_AND: _truth(np.logical_and),
    Op.LOGICAL_OR: _truth(np.logical_or),
    Op.GAMMALN: Operation(special.from_scipy("gammaln"), (lambda g, out, x: g * Op.DIGAMMA(x),)),
    Op.DIGAMMA: Operation(
        special.from_scipy("digamma"), (lambda g, out, x: g * Op.POLYGAMMA(1, x),)
    ),
    Op.POLYGAMMA: Operation(
        special.polygamma, (None, lambda g, out, order, x: g * Op.POLYGAMMA(order + 1, x))
    ),
    Op.NDTR: _increasing(
        special.from_scipy("ndtr"), lambda g, out, x: g * Op.EXP(_log_normal(x)), Op.NDTRI
    ),
    Op.LOG_NDTR: _increasing(
        special.from_scipy("log_ndtr"), lambda g, out, x: g * Op.EXP(_log_normal(x) - out)
    ),
    Op.NDTRI: Operation(
        special.from_scipy("ndtri"),
        (lambda g, out, x: g * Op.EXP(-_log_normal(out)),),
        inverse=(Op.NDTR,),
    ),
    Op.ERFINV: Operation(
        special.from_scipy("erfinv"),
        (lambda g, out, x: g * (0.5 * pi**0.5) * Op.EXP(Op.SQUARE(out)),),
    ),
    Op.SIGMOID: _increasing(special.sigmoid, lambda g, out, x: g * (out * Op.SIGMOID(-x)), logit),
    Op.LOG_SIGMOID: _increasing(special.log_sigmoid, lambda g, out, x: g * Op.SIGMOID(-x)),
    Op.LOG_ONE_MINUS_EXP: Operation(
        special.log_one_minus_exp, (lambda g, out, x: Op.EXP(x) * _over(g, Op.EXPM1(x)),)
    ),
    Op.SCALE: Operation(
        special.scale,
        (lambda g, out, w, x: Op.SCALE(g, x), lambda g, out, w, x: Op.SCALE(w, g)),
        linear_in="either",
    ),
    Op.BARRIER: Operation(special.barrier),
    Op.LOG_GAMMA_BELOW: Operation(
        special.log_gamma_below,
        (_by_shape(0), lambda g, *given: Op.SCALE(g, _gamma_hazard(*given))),
    ),
    Op.LOG_GAMMA_ABOVE: Operation(
        special.log_gamma_above,
        (_by_shape(0), lambda g, *given: -Op.SCALE(g, _gamma_hazard(*given))),
    ),
    Op.LOG_BETA_BELOW: Operation(
        special.log_beta_below,
        (_by_shape(0), _by_shape(1), lambda g, *given: Op.SCALE(g, _beta_hazard(*given))),
    ),
    Op.LOG_SKEW_NORMAL_BELOW: Operation(
        special.log_skew_normal_below,
        (
            lambda g, out, z, a: 2 * g * Op.EXP(_log_normal(z) + Op.LOG_NDTR(a * z) - out),
            lambda g, out, z, a: (
                -g * Op.EXP(-0.5 * Op.SQUARE(z) * (1 + a * a) - out) / (pi * (1 + a * a))
            ),
        ),
    ),
}
ALONG_AXES: dict[Op, Operation] = {
    Op.SUM: Operation(kernels.reduction(np.add.reduce), (), intervals.sign_only, "first"),
    Op.LARGEST: Operation(kernels.reduction(np.maximum.reduce), (), lambda a: a),
    Op.LOGSUMEXP: Operation(kernels.reduction(kernels.logsumexp)),
    Op.CONTRACT: Operation(
        kernels.contract, (), lambda a, b: intervals.sign_only(intervals.product(a, b)), "either"
    ),
    Op.RENAME: Operation(kernels.rename, (), lambda a: a, "first"),
    Op.TAKE: Operation(kernels.take, (), lambda a, *_: a, "first"),
    Op.SCATTER: Operation(kernels.scatter),
    Op.STACK: Operation(kernels.stack, (), intervals.hull, "all"),
    Op.CUMULATIVE: Operation(kernels.cumulative, (), intervals.sign_only, "first"),
    Op.INVERSE: Operation(kernels.of_matrices(np.linalg.inv)),
    Op.CHOLESKY: Operation(kernels.of_matrices(np.linalg.cholesky)),
    Op.GRAM: Operation(kernels.of_matrices(lambda factor: factor @ factor.swapaxes(-1, -2))),
    Op.RECURSION: Operation(kernels.of_record),
    Op.SOLUTION: Operation(kernels.of_record),
    Op.EXTERNAL: Operation(kernels.external),
    Op.SOLVE: Operation(kernels.solve),
    Op.LOG_DETERMINANT: Operation(kernels.log_determinant),
    Op.DEFINITE_INVERSE: Operation(kernels.definite_inverse),
}
OPERATIONS = ELEMENTWISE | ALONG_AXES
# The last item of such a node's detail is a record from `dynamics/`, with its kernel and its rules.
DYNAMIC = (Op.RECURSION, Op.SOLUTION)
STEP_FUNCTIONS = frozenset(name for name, record in ELEMENTWISE.items() if not record.derivative)
TRUTHS = frozenset(name for name, record in ELEMENTWISE.items() if record.is_truth)


def kernel(operation: Op, detail: Any, given: Sequence[Axes], axes: Axes) -> Kernel:
    """The function from the arguments' arrays, laid out as `given`, to one laid out as `axes`."""
    if operation in ELEMENTWISE:
        return kernels.aligned(ELEMENTWISE[operation].kernel, given, axes)
    made: Kernel = ALONG_AXES[operation].kernel(detail, given, axes)
    return made


def inverted(operation: Op, result: Any, *others: Any, position: int = 0) -> Any:
    """The argument at `position` that gives the result, beside the other arguments.

    >>> float(inverted(Op.DIVIDE, 2.0, 10.0, position=1))
    5.0
    """
    return ELEMENTWISE[operation].inverse[position](result, *others)
