"""A CDF `F(x)`, a survival function `S(t)` or a hazard `h(t | x)` gives a density."""

from collections.abc import Callable
from dataclasses import replace

from genstory.errors import StoryError
from genstory.notation.densities.logs import LOG_X, X, log_of, log_terms, varies
from genstory.notation.terms import (
    ONE,
    TWO,
    ZERO,
    call,
    minus,
    negative,
    over,
    plus,
    product,
    times,
)
from genstory.syntax.tree import Binary, Call, Node, Unary

_SLOPES: dict[str, Callable[[Node], Node]] = {
    "exp": lambda u: call("exp", u),
    "log": lambda u: over(ONE, u),
    "sqrt": lambda u: over(ONE, times(TWO, call("sqrt", u))),
    "sigmoid": lambda u: times(call("sigmoid", u), call("sigmoid", negative(u))),
    "arctan": lambda u: over(ONE, plus(ONE, Binary("^", u, TWO))),
}


def density_from(kind: str, formula: Node) -> Node:
    if kind == "hazard":
        return times(formula, call("exp", negative(_cumulative(formula))))
    slope = _slope(formula)
    return replace(slope if kind == "cdf" else negative(slope), span=formula.span)


def log_survival_from(kind: str, formula: Node) -> Node:
    if kind == "hazard":
        return negative(_cumulative(formula))
    return log_of(log_terms(formula if kind == "survival" else minus(ONE, formula)))


def known_from_hazard(hazard: Node) -> Call | None:
    """A constant hazard is the Exponential's, and a power of time the Weibull's."""
    terms = log_terms(hazard)
    if not varies(hazard):
        return call("Exponential", hazard)
    if terms.keys() - {ONE} != {LOG_X}:
        return None
    shape = plus(terms[LOG_X], ONE)
    return call(
        "Weibull", shape, call("exp", over(minus(call("log", shape), terms.get(ONE, ZERO)), shape))
    )


def _cumulative(hazard: Node) -> Node:
    """The Gompertz law's."""
    terms = log_terms(hazard)
    if terms.keys() - {ONE} != {X}:
        fix = "Write a constant, a power of t or exp(b t), each times any factor; or write S(t)."
        raise StoryError("this hazard cannot be integrated here.", hazard.span, fix=fix)
    return over(
        times(call("exp", terms.get(ONE, ZERO)), call("expm1", times(terms[X], X))), terms[X]
    )


def _slope(node: Node) -> Node:
    if node == X or not varies(node):
        return ONE if node == X else ZERO
    match node:
        case Unary("-", inner):
            return negative(_slope(inner))
        case Binary("+" | "-" as sign, left, right):
            return (plus if sign == "+" else minus)(_slope(left), _slope(right))
        case Binary("*" | "·", left, right):
            return plus(times(_slope(left), right), times(left, _slope(right)))
        case Binary("/", left, right):
            fall = over(times(left, _slope(right)), Binary("^", right, TWO))
            return minus(over(_slope(left), right), fall)
        case Binary("^", base, power) if not varies(power):
            return product([power, Binary("^", base, minus(power, ONE)), _slope(base)])
        case Binary("^", base, power) if not varies(base):
            return product([call("log", base), node, _slope(power)])
        case Call(name, (inner,)) if name in _SLOPES:
            return times(_slope(inner), _SLOPES[name](inner))
    fix = "Write the density itself, as f(x) = …."
    raise StoryError("this cannot be differentiated here.", node.span, fix=fix)
