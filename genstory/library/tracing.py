"""Turn a user's function, written with NumPy or PyTensor, into an expression."""

import operator
import traceback
from collections.abc import Callable
from functools import partial, reduce
from math import log, pi, sqrt
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.expression import ONE, ZERO, Expression, apply, constant
from genstory.algebra.operation import ELEMENTWISE, Op

type Rule = Callable[..., Expression]

# By the names of NumPy's and SciPy's functions, and of PyTensor's scalar operations.
_RULES: dict[str, Rule] = {
    **{str(name): partial(apply, name) for name in ELEMENTWISE},
    "add": lambda *terms: reduce(operator.add, terms),
    "mul": lambda *factors: reduce(operator.mul, factors),
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_not": partial(op.equal, 0),
    "positive": lambda x: x,
    "reciprocal": lambda x: 1 / x,
    "floor_divide": lambda x, y: apply(Op.FLOOR, x / y),
    "remainder": lambda x, y: x - y * apply(Op.FLOOR, x / y),
    "clip": lambda x, low, high: op.minimum(op.maximum(x, low), high),
    "heaviside": lambda x, middle: op.where(op.equal(x, 0), middle, x > 0),
    "ones_like": lambda x: ONE,
    "zeros_like": lambda x: ZERO,
    "cbrt": lambda x: apply(Op.SIGN, x) * abs(x) ** (1 / 3),
    "exp2": lambda x: 2**x,
    "log2": lambda x: op.log(x) / log(2),
    "log10": lambda x: op.log(x) / log(10),
    "deg2rad": lambda x: x * (pi / 180),
    "sinh": lambda x: (apply(Op.EXPM1, x) - apply(Op.EXPM1, -x)) / 2,
    "cosh": lambda x: (op.exp(x) + op.exp(-x)) / 2,
    "arcsin": lambda x: 2 * apply(Op.ARCTAN, x / (1 + op.sqrt(1 - x * x))),
    "arccos": lambda x: pi / 2 - _RULES["arcsin"](x),
    "arcsinh": lambda x: op.where(x < 0, -1, 1) * op.log(abs(x) + apply(Op.HYPOT, x, 1)),
    "arctanh": lambda x: (op.log1p(x) - op.log1p(-x)) / 2,
    "logit": lambda x: op.log(x) - op.log(1 - x),
    "softplus": lambda x: -op.log_sigmoid(-x),
    "erf": lambda x: 1 - _RULES["erfc"](x),
    "erfc": lambda x: 2 * apply(Op.NDTR, -sqrt(2) * x),
    "betaln": lambda a, b: op.gammaln(a) + op.gammaln(b) - op.gammaln(a + b),
    "xlogy": lambda x, y: op.scale(x, op.log(y)),
}
_SPELLINGS = {
    "abs": "absolute fabs",
    "subtract": "sub",
    "divide": "truediv",
    "negative": "neg",
    "power": "pow float_power",
    "square": "sqr",
    "sigmoid": "expit",
    "log_sigmoid": "log_expit",
    "digamma": "psi",
    "where": "switch",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "neq",
    "logical_and": "bitwise_and and",
    "logical_or": "bitwise_or or",
    "logical_not": "invert",
    "maximum": "fmax scalarmaximum",
    "minimum": "fmin scalarminimum",
    "positive": "identity cast",
    "log_one_minus_exp": "log1mexp",
}
_RULES |= {other: _RULES[name] for name, text in _SPELLINGS.items() for other in text.split()}


class _Number(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for one number. Unlike an expression's, its == compares values."""

    def __init__(self, expression: Expression) -> None:
        self.expression = expression

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "_Number":
        return _applied(ufunc.__name__ + ("" if method == "__call__" else f".{method}"), *inputs)

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> "_Number":
        if function is np.clip:
            x, low, high = given
            given = (x, -np.inf if low is None else low, np.inf if high is None else high)
        return _applied(function.__name__, *given)

    def __getattr__(self, name: str) -> Any:
        """NumPy looks for methods once asarray has wrapped the number."""
        if name not in _RULES:
            raise AttributeError(f"its arguments are single numbers, which have no .{name}")
        return partial(_applied, name, self)

    def __bool__(self) -> bool:
        raise TypeError("an if cannot test its arguments; use numpy.where")

    def __float__(self) -> float:
        raise TypeError("its arguments have no value yet; use numpy in place of math")

    def __getitem__(self, index: object) -> Any:
        raise TypeError("it is applied to one element at a time, so it cannot index")


def _applied(name: str, *inputs: Any) -> _Number:
    if name not in _RULES:
        raise TypeError(f"{name} is not among the elementwise functions that can be followed")
    return _Number(_RULES[name](*map(_expression, inputs)))


def _expression(value: Any) -> Expression:
    value = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(value, _Number):
        return value.expression
    if not isinstance(value, int | float | np.number | np.bool_):
        raise TypeError(f"it must work on single numbers, and met a {type(value).__name__}")
    return constant(value)


def traced(function: Callable[..., Any], *arguments: Expression) -> Expression:
    """What the function does to each element of its arguments.

    >>> float(traced(lambda x: np.where(x == 2, np.log2(x), 0), constant(2)).array())
    1.0
    """
    try:
        return _expression(function(*map(_Number, arguments)))
    except (TypeError, ValueError, NotImplementedError) as error:
        frames = traceback.walk_tb(error.__traceback__)
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
        if not any(module.startswith("pytensor.") for module in modules):
            raise
    return _traced_by_pytensor(function, arguments)


def _traced_by_pytensor(
    function: Callable[..., Any], arguments: tuple[Expression, ...]
) -> Expression:
    import pytensor.tensor as pt

    inputs = [pt.dscalar() for _ in arguments]
    done = dict(zip(inputs, arguments, strict=True))

    def convert(variable: Any) -> Expression:
        if variable not in done and variable.owner is None:
            done[variable] = _expression(getattr(variable, "data", variable))
        elif variable not in done:
            operation = getattr(variable.owner.op, "scalar_op", variable.owner.op)
            name = type(operation).__name__.lower()
            name = "cast to a whole number" if name == "cast" and "int" in variable.dtype else name
            given = (_Number(convert(part)) for part in variable.owner.inputs)
            done[variable] = _applied(name, *given).expression
        return done[variable]

    return convert(pt.as_tensor_variable(function(*inputs)))
