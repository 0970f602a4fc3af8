"""Letters that may be numbers or parameters: π, by what stands beside it, and t."""

import math

from genstory.notation.draft import Draft, constraint
from genstory.notation.terms import (
    ONE,
    PRODUCTS,
    TWO,
    between_0_and_1,
    factors_of,
    references,
    substituted,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Name, Node, Number, Sentence


def with_free_t(draft: Draft) -> Draft:
    """A t with no column that only ever divides is a width, and no time."""
    ratios = (x for x in tree.walk(*draft.sentences) if isinstance(x, Binary) and x.operator == "/")
    uses = [x for x in references(*(ratio.right for ratio in ratios)) if x == Name("t")]
    if not uses or len(uses) != draft.uses["t"] or draft.has_meaning("t"):
        return draft
    return (
        draft.with_sentences((*draft.sentences, _flat(Name("t", span=uses[0].span))))
        if draft.facts.is_a_book
        else draft
    )


def _flat(name: Name) -> Sentence:
    return Sentence((name,), "~", (Call("Flat", span=name.span),), span=name.span)


def with_settled_pi(draft: Draft) -> Draft:
    """It is a share beside `1 - π`, and the number in `2π`, `π r²` and a divisor."""
    nodes = list(tree.walk(*draft.sentences))
    pi = next((x for x in nodes if x in (Name("π"), Name("pi")) and isinstance(x, Name)), None)
    if pi is None or draft.has_meaning(pi.name) or not draft.facts.is_a_book:
        return draft
    if any(isinstance(x, tree.Index | tree.Subscript) and x.base == pi for x in nodes):
        return draft
    if Binary("-", ONE, pi) in nodes:
        if not any(_is_arithmetic(x, pi) for x in nodes):
            return draft
        bounds = between_0_and_1(pi)
        return draft.with_sentences((*draft.sentences, _flat(pi), constraint(bounds, pi)))
    if any(_is_the_number(x, pi) for x in nodes):
        number = {pi: Number(math.pi, span=pi.span)}
        return draft.with_sentences(substituted(s, number) for s in draft.sentences)
    return draft


def _is_arithmetic(node: Node, pi: Name) -> bool:
    """In a definition; as a weight or a probability it needs no line."""
    return isinstance(node, Sentence) and node.relation == "=" and pi in tree.walk(*node.right)


def _is_the_number(node: Node, pi: Name) -> bool:
    match node:
        case Binary("/", _, divisor) if divisor != pi and pi in factors_of(divisor):
            return True
        case Binary(sign) if sign in PRODUCTS and pi in factors_of(node):
            after = factors_of(node)[factors_of(node).index(pi) + 1 :][:1]
            is_an_area = any(
                isinstance(x, Binary) and (x.operator, x.right) == ("^", TWO) for x in after
            )
            return Binary("*", TWO, pi) == node or (is_an_area and len(factors_of(node)) > 2)
    return False
