"""A joint density or a posterior that is a product of named laws is a line for each of them."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.laws.events import event_of
from genstory.notation.laws.families import is_law
from genstory.notation.terms import factors_of, head_of
from genstory.syntax.tree import Call, Conditional, Node, Reduction, Sentence


def as_factors(draft: Draft) -> Draft:
    return draft.with_sentences(line for s in draft.sentences for line in _lines(draft, s))


def _lines(draft: Draft, sentence: Sentence) -> list[Sentence]:
    if sentence.relation not in ("=", "∝") or not event_of(sentence.left[0]):
        return [sentence]
    factors = list(_factors(sentence.right[-1]))
    inside = [x.arguments[0] for x in factors if isinstance(x, Call) and x.arguments]
    if len(factors) < 2 or len(inside) < len(factors):
        return [sentence]
    lines = []
    for factor, bar in zip(factors, inside, strict=True):
        if isinstance(factor, Call) and is_law(factor) and isinstance(bar, Conditional):
            law = replace(factor, arguments=bar.given)
            lines.append(Sentence(bar.subjects, "~", (law,), span=factor.span))
        elif not _has_a_line(draft, sentence, factor):
            return [sentence]
    return lines


def _factors(node: Node) -> Iterator[Node]:
    for factor in factors_of(node):
        is_a_product = isinstance(factor, Reduction) and factor.operator == "prod"
        yield from (
            _factors(factor.term) if isinstance(factor, Reduction) and is_a_product else [factor]
        )


def _has_a_line(draft: Draft, joint: Sentence, factor: Node) -> bool:
    """In `p(x, z) = p(z) p(x | z)`, whether another line says what that factor is."""
    event = event_of(factor)
    others = (x for s in draft.sentences if s is not joint and s.relation for x in s.left)
    stated = {head_of(y) for x in others for y in getattr(event_of(x), "subjects", (x,))}
    return event is not None and {*map(head_of, event.subjects)} <= stated
