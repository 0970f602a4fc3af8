"""Operators on a series are written out as lags: `Δy_t`, `Δ² ln y_t` and `(1 - φB) y_t`."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import product

from genstory.notation.draft import Draft
from genstory.notation.terms import (
    ONE,
    PRODUCTS,
    ZERO,
    factors_of,
    from_the_top,
    head_of,
    minus,
    negative,
    number,
    numbered,
    plus,
    references,
    stem_of,
    substituted,
    terms_of,
    times,
    total,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import BESIDE, Binary, Name, Node, Number, Sentence, Subscript, Unary

type Polynomial = dict[int, Node]  # from each lag to its coefficient

_DIFFERENCE: Polynomial = {0: ONE, 1: number(-1)}
_WITH_OPERATOR = re.compile(r"((?:[α-ωΑ-Ωϑϕ]|[a-z]+)_?[0-9₀-₉]*)?([BL])")
_MOST_LAGS = 60


def without_operators(draft: Draft) -> Draft:
    # A line that defines `I_{t-1}` alone only shortens the others.
    lagged = {
        s.left[0]: s.right[0]
        for s in draft.sentences
        if s.relation == "=" and _lag_of(s.left[0]) and not draft.column(head_of(s.left[0]))
    }
    kept = (substituted(s, lagged) for s in draft.sentences if s.left[0] not in lagged)
    draft = draft.with_sentences(kept) if lagged else draft
    return draft.with_sentences(_in_sentence(draft, sentence) for sentence in draft.sentences)


def _in_sentence(draft: Draft, sentence: Sentence) -> Sentence:
    def rule(node: Node) -> Node | None:
        return _applied(draft, node)

    plain = from_the_top(sentence, rule)
    if plain.relation != "=" or plain.left == sentence.left or len(plain.left + plain.right) != 2:
        return plain
    now, *past = terms_of(plain.left[0])
    if any(_lag_of(node) for node in references(now)):
        return plain
    right = replace(total([*map(negative, past), plain.right[0]]), span=plain.right[0].span)
    return replace(plain, left=(now,), right=(right,))


def _applied(draft: Draft, node: Node) -> Node | None:
    """A product that ends with operators and a series, or a name that starts with Δ."""
    if isinstance(node, Binary) and node.operator not in PRODUCTS:
        return None
    *factors, series = factors_of(node)
    if head_of(series)[:1] == "Δ" != head_of(series) and not draft.column(head_of(series)):
        factors, series = [*factors, Name("Δ")], _renamed(series, lambda name: name[1:])
    sign = ONE
    if factors and isinstance(factors[0], Unary) and factors[0].operator == "-":
        sign, factors[0] = number(-1), factors[0].operand
    if factors[-1:] == [Name("Δ")] and draft.column(f"Δ{head_of(series)}"):
        return _product([*factors[:-1], _renamed(series, lambda name: f"Δ{name}")], sign, node)
    whole: Polynomial = {0: ONE}
    while factors and (operator := _operator(draft, factors[-1], series)):
        whole, factors = _times(whole, operator), factors[:-1]
    if set(whole) == {0} or max(whole) > _MOST_LAGS:
        return None
    lags = total(times(whole[lag], _earlier(series, lag)) for lag in sorted(whole))
    return _product([*factors, replace(lags, span=node.span)], sign, node)


def _product(factors: list[Node], sign: Node, like: Node) -> Node:
    return times(sign, reduce(lambda a, b: Binary(BESIDE, a, b, span=like.span), factors))


def _renamed(series: Node, change: Callable[[str], str]) -> Node:
    if isinstance(series, Subscript):
        return replace(series, base=_renamed(series.base, change))
    return replace(series, name=change(series.name)) if isinstance(series, Name) else series


def _operator(draft: Draft, node: Node, series: Node) -> Polynomial | None:
    if not any(_lag_of(part) is not None for part in references(series)):
        return None
    found = _polynomial(draft, node)
    # In `y_t = α + Δ x_t` it is a coefficient, unless the story differences some outcome.
    is_in_doubt = node == Name("Δ") and bool(node.span.source) and not _differences(draft)
    return found if found and max(found) and not is_in_doubt else None


def _differences(draft: Draft) -> bool:
    left = tree.names_in(*(side for sentence in draft.sentences for side in sentence.left))
    return any(name.name.startswith(("Δ", "∇")) for name in left) and not any(
        sentence.left == (Name("Δ"),) for sentence in draft.sentences
    )


def _polynomial(draft: Draft, node: Node) -> Polynomial | None:
    match node:
        case Name("Δ" | "∇") if not draft.column(node.name):
            return _DIFFERENCE
        case Name(name) if (pair := numbered(name)) and pair[0] in "Δ∇" and pair[1]:  # by season
            is_meant = _differences(draft) and not draft.has_value(name)
            return {0: ONE, pair[1]: number(-1)} if is_meant else {0: node}
        case Name(name) if found := _WITH_OPERATOR.fullmatch(name):
            if draft.has_value(name) or draft.has_value(found[2]):
                return {0: node}
            return {1: Name(found[1], span=node.span) if found[1] else ONE}
        case Binary("+" | "-" as sign, left, right):
            one, two = _polynomial(draft, left), _polynomial(draft, right)
            join = plus if sign == "+" else minus
            lags = sorted({*one, *two}) if one and two else []
            return {k: join(one.get(k, ZERO), two.get(k, ZERO)) for k in lags if one and two}
        case Binary(sign, left, right) if sign in PRODUCTS:
            one, two = _polynomial(draft, left), _polynomial(draft, right)
            return one and two and _times(one, two)
        case Binary("^", base, Number(power)) if power in range(1, _MOST_LAGS + 1):
            one = _polynomial(draft, base)
            if one and isinstance(base, Name) and set(one) == {1}:  # φ₂B²
                return {int(power): one[1]}
            return one and (reduce(_times, [one] * min(int(power), 3)) if power <= 3 else None)
    return {0: node}


def _times(one: Polynomial, other: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for (first, a), (second, b) in product(one.items(), other.items()):
        if first + second <= _MOST_LAGS + 1:
            result[first + second] = plus(result.get(first + second, ZERO), times(a, b))
    return result


def _lag_of(node: Node) -> int | None:
    """0 for `y_t` and 2 for `y_{t-2}`."""
    match node:
        case Name(name) if name.partition("_")[2] in ("t", "it"):
            return 0
        case Subscript(Name(), (*_, Binary("-", Name("t" | "it"), step))) if value_of(step):
            return int(value_of(step) or 0)
    return None


def _earlier(series: Node, lag: int) -> Node:
    def rule(node: Node) -> Node | None:
        if (own := _lag_of(node)) is None:
            return None
        *labels, row = node.indexes if isinstance(node, Subscript) else (node,)
        letters = (
            row.left if isinstance(row, Binary) else Name(str(stem_of(node)).partition("_")[2])
        )
        index = Binary("-", replace(letters, span=node.span), Number(own + lag), span=node.span)
        return Subscript(Name(head_of(node), span=node.span), (*labels, index), span=node.span)

    return from_the_top(series, rule) if lag else series
