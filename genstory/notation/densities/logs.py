"""The log of a formula as a sum of terms, each a coefficient times a function of the variable."""

from collections.abc import Iterator

from genstory.notation.terms import (
    ONE,
    TWO,
    ZERO,
    call,
    linear_parts,
    minus,
    negative,
    number,
    over,
    plus,
    times,
    total,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Name, Node, Unary

X = Name("{x}")  # the variable
type Terms = dict[Node, Node]  # from each function of X, or from ONE, to its coefficient

LOG_X, LOG_REST = call("log", X), call("log", Binary("-", ONE, X))
SQUARE, RECIPROCAL = Binary("^", X, TWO), Binary("/", ONE, X)


def log_terms(formula: Node) -> Terms:
    terms: Terms = {}
    for coefficient, function in _log(formula):
        terms[function] = plus(terms.get(function, ZERO), coefficient)
    return {function: c for function, c in terms.items() if c != ZERO}


def log_of(terms: Terms) -> Node:
    return total(times(coefficient, function) for function, coefficient in terms.items())


def varies(node: Node) -> bool:
    return X in tree.names_in(node)


def _scaled(parts: Iterator[tuple[Node, Node]], by: Node) -> Iterator[tuple[Node, Node]]:
    return ((times(by, coefficient), function) for coefficient, function in parts)


def _log(node: Node) -> Iterator[tuple[Node, Node]]:
    """A product is split only where a factor is sure to be positive, as x^a and exp(…) are."""
    match node:
        case Call("exp", (power,)):
            yield from _sum(power)
        case Binary("*" | "·", left, right) if _is_positive(left) or _is_positive(right):
            yield from _log(left)
            yield from _log(right)
        case Binary("/", left, right) if _is_positive(left) or _is_positive(right):
            yield from _log(left)
            yield from _scaled(_log(right), number(-1))
        case Call("sqrt", (inner,)):
            yield from _scaled(_log(inner), number(0.5))
        case Binary("^", base, power) if not varies(base) and varies(power):
            yield from _scaled(_sum(power), call("log", base))
        case Binary("^", base, power) if not varies(power):
            is_even = (value_of(power) or 1) % 2 == 0 and not _is_positive(base)
            yield from _scaled(_log(call("abs", base) if is_even else base), power)
        case _ if not varies(node):
            yield (ZERO if node == ONE else call("log", node)), ONE
        case _:
            yield ONE, call("log", node)


def _is_positive(node: Node) -> bool:
    """In a density, a lone name, a power and 1 - x are taken to be positive."""
    match node:
        case Binary("*" | "·" | "/", left, right):
            return _is_positive(left) and _is_positive(right)
        case Call("log" | "ln" | "sin" | "cos"):
            return False
        case Binary("+" | "-"):
            return node == Binary("-", ONE, X)
    return not isinstance(node, Unary)


def _sum(node: Node) -> Iterator[tuple[Node, Node]]:
    if not varies(node):
        yield node, ONE
        return
    match node:
        case Unary("-", inner):
            yield from _scaled(_sum(inner), number(-1))
        case Binary("+" | "-" as sign, left, right):
            yield from _sum(left)
            yield from _scaled(_sum(right), number(1 if sign == "+" else -1))
        case Binary("*" | "·", left, right) if not varies(left):
            yield from _scaled(_sum(right), left)
        case Binary("*" | "·", left, right) if not varies(right):
            yield from _scaled(_sum(left), right)
        case Binary("/", left, right) if not varies(right):
            yield from ((over(c, right), function) for c, function in _sum(left))
        case Binary("/", left, right) if (
            not varies(left) and (parts := linear_parts(right, X)) and parts[0] == ZERO
        ):
            yield over(left, parts[1]), RECIPROCAL
        case Binary("·", Unary("ᵀ", left) | left, right) if left == right:
            yield from _sum(Binary("^", left, TWO))
        case Binary("·", Binary("*", factor, Unary("ᵀ", left)), right) if left == right:
            yield from _sum(Binary("*", factor, Binary("^", left, TWO)))
        case Binary("^", base, power) if power == TWO and (parts := linear_parts(base, X)):
            centre = over(negative(parts[0]), parts[1])
            yield (
                (ONE if parts[1] == ONE else Binary("^", parts[1], TWO)),
                Binary("^", minus(X, centre), TWO),
            )
        case Call("sum", (inner,)):  # the elements of a vector are independent
            yield from _sum(inner)
        case Call("log", (inner,)):
            yield from _log(inner)
        case _:
            yield ONE, node
