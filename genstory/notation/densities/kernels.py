"""The known family whose density has the same terms in the variable, if there is one."""

from math import inf

from genstory.notation.densities.logs import LOG_REST, LOG_X, RECIPROCAL, Terms, X
from genstory.notation.densities.supports import Support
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
    terms_of,
    value_of,
)
from genstory.syntax.tree import Binary, Call, Node

_LOG_FACTORIAL = call("lgamma", plus(X, ONE))


def known_family(all_terms: Terms, support: Support) -> Call | None:
    terms = {function: c for function, c in all_terms.items() if function != ONE}
    ends = (value_of(support.lower), value_of(support.upper))
    if not terms and None not in ends and inf not in (abs(ends[0] or 0), abs(ends[1] or 0)):
        return call(
            "DiscreteUniform" if support.is_discrete else "Uniform", support.lower, support.upper
        )
    if support.is_discrete:
        return _counts(terms, ends, support.upper)
    if not terms and inf not in (abs(ends[0] or 0), abs(ends[1] or 0)):
        return call("Uniform", support.lower, support.upper)
    if ends == (0, 1) and terms.keys() <= {LOG_X, LOG_REST}:
        return _positive("Beta", *(plus(terms.get(f, ZERO), ONE) for f in (LOG_X, LOG_REST)))
    if ends == (0, inf):
        return _on_the_half_line(terms)
    return _on_the_line(terms) if ends == (-inf, inf) else None


def _positive(name: str, *arguments: Node) -> Call | None:
    """None where an argument is a number that would make the family improper."""
    is_proper = all(value is None or value > 0 for value in map(value_of, arguments))
    return call(name, *arguments) if is_proper else None


def _on_the_half_line(terms: Terms) -> Call | None:
    power = terms.get(LOG_X, ZERO)
    if terms.keys() == {X}:
        return _positive("Exponential", negative(terms[X]))
    if terms.keys() == {X, LOG_X}:
        return _positive("Gamma", plus(power, ONE), negative(terms[X]))
    if terms.keys() == {RECIPROCAL, LOG_X}:
        shape = minus(_opposite(power), ONE)
        return _positive("InverseGamma", shape, negative(terms[RECIPROCAL]))
    return None


def _opposite(node: Node) -> Node:
    result: Node = ZERO
    for term in terms_of(node):
        result = plus(result, negative(term))
    return result


def _on_the_line(terms: Terms) -> Call | None:
    if len(terms) != 1:
        return None
    ((function, coefficient),) = terms.items()
    if (value_of(coefficient) or -1) > 0:
        return None
    match function:
        case Binary("^", inner, power) if (
            power == TWO and (parts := linear_parts(inner, X)) and parts[1] == ONE
        ):
            return call("Normal", negative(parts[0]), var=_variance(negative(coefficient)))
        case Call("abs", (inner,)) if (parts := linear_parts(inner, X)) and parts[1] == ONE:
            return call("Laplace", negative(parts[0]), over(ONE, negative(coefficient)))
    return None


def _variance(half_precision: Node) -> Node:
    """σ², from 1/(2σ²)."""
    match half_precision:
        case Binary("/", top, Binary("*", factor, rest)) if top == ONE and factor == TWO:
            return rest
        case Binary("/", top, rest) if value_of(top) == 0.5:
            return rest
    return over(number(0.5), half_precision)


def _counts(terms: Terms, ends: tuple[float | None, float | None], upper: Node) -> Call | None:
    odds = terms.get(X)
    if odds is None:
        return None
    rest = {function: c for function, c in terms.items() if function != X}
    if ends == (0, 1) and not rest:
        return call("Bernoulli", _from_log_odds(odds))
    if ends == (1, inf) and not rest:
        return call("Geometric", _complement(_exp(odds)))
    if ends == (0, inf) and rest == {_LOG_FACTORIAL: number(-1)}:
        return call("Poisson", _exp(odds))
    failures = call("lgamma", plus(minus(upper, X), ONE))
    if ends[0] == 0 and rest == {_LOG_FACTORIAL: number(-1), failures: number(-1)}:
        return call("Binomial", upper, _from_log_odds(odds))
    return None


def _exp(node: Node) -> Node:
    return node.arguments[0] if isinstance(node, Call) and node.name == "log" else call("exp", node)


def _complement(p: Node) -> Node:
    return (
        p.right if isinstance(p, Binary) and (p.operator, p.left) == ("-", ONE) else minus(ONE, p)
    )


def _from_log_odds(odds: Node) -> Node:
    match odds:
        case Binary("-", Call("log", (p,)), Call("log", (q,))) if q == minus(ONE, p):
            return p
    return call("sigmoid", odds)
