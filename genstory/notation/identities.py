"""Whether two expressions are the same function, judged at a few arbitrary points."""

import operator
import random
from collections.abc import Callable
from math import exp, isclose, log, sqrt

from genstory.notation.terms import PRODUCTS
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Node, Number, Unary

_POINTS, _SAME = 3, 1e-9
_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "/": operator.truediv,
    "^": operator.pow,
    **dict.fromkeys(set(PRODUCTS) - {tree.LOOSE}, operator.mul),
}
_FUNCTIONS: dict[str, Callable[[float], float]] = {"exp": exp, "log": log, "ln": log, "sqrt": sqrt}


def are_equal(one: Node, other: Node) -> bool:
    """Whatever is not arithmetic counts as a variable between 0 and 1.

    >>> from genstory.syntax.parse import parse_expression as read
    >>> are_equal(read("m + m^2/k"), read("m*(1 + m/k)")), are_equal(read("m"), read("m^2"))
    (True, False)
    """
    rng = random.Random(0)
    for _ in range(_POINTS):
        values: dict[Node, float] = {}
        try:
            first, second = (_value(node, values, rng) for node in (one, other))
            if not isclose(first, second, rel_tol=_SAME):
                return False
        except (ArithmeticError, TypeError, ValueError):  # a pole, or a root of a negative
            return False
    return True


def _value(node: Node, values: dict[Node, float], rng: random.Random) -> float:
    match node:
        case Number(value):
            return value
        case Unary("-", inner):
            return -_value(inner, values, rng)
        case Binary(sign, left, right) if sign in _OPERATORS:
            return _OPERATORS[sign](_value(left, values, rng), _value(right, values, rng))
        case Call(name, (inner,), ()) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_value(inner, values, rng))
    return values.setdefault(node, rng.uniform(0.1, 0.9))
