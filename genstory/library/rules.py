"""The elementwise functions of NumPy, SciPy and PyTensor, written in the algebra."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from math import log, pi, sqrt

from genstory.algebra import operations as op
from genstory.algebra.expression import ONE, ZERO, Expression, apply
from genstory.algebra.operation import ELEMENTWISE, Op

type Rule = Callable[..., Expression]

# By the names of NumPy's and SciPy's functions, and of PyTensor's scalar operations.
RULES: dict[str, Rule] = {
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
    "arccos": lambda x: pi / 2 - RULES["arcsin"](x),
    "arcsinh": lambda x: op.where(x < 0, -1, 1) * op.log(abs(x) + apply(Op.HYPOT, x, 1)),
    "arctanh": lambda x: (op.log1p(x) - op.log1p(-x)) / 2,
    "logit": lambda x: op.log(x) - op.log(1 - x),
    "softplus": lambda x: -op.log_sigmoid(-x),
    "erf": lambda x: 1 - RULES["erfc"](x),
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
RULES |= {other: RULES[name] for name, text in _SPELLINGS.items() for other in text.split()}
