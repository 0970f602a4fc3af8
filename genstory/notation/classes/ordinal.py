"""Ordered classes whose cuts have an index: `y = j if α_{j-1} < z ≤ α_j`, and `Φ(…) - Φ(…)`."""

from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.laws.events import event_of
from genstory.notation.laws.families import arguments_of
from genstory.notation.laws.probabilities import CUMULATIVE, ordered
from genstory.notation.noise.equations import as_drawn
from genstory.notation.terms import (
    INFINITY,
    ONE,
    call,
    head_of,
    negative,
    stem_of,
    substituted,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Branch, Call, Cases, Index, Name, Node, Sentence, Subscript

_BY_NOISE = {"Normal": "OrderedProbit", "Logistic": "OrderedLogistic"}


def with_differences(draft: Draft) -> Draft:
    """`P(y = j) = F(α_j - η) - F(α_{j-1} - η)` is `P(y ≤ j) = F(α_j - η)`."""
    return _without_outer_cuts(draft.with_sentences(map(_cumulative, draft.sentences)), draft)


def _cumulative(sentence: Sentence) -> Sentence:
    event = event_of(sentence.left[0]) if sentence.relation == "=" else None
    match event, sentence.right:
        case _, (Binary("-", Call(name, (upper,)), Call(other, (lower,))),) if (
            event and isinstance(event.value, Name) and name == other and name in CUMULATIVE
        ):
            step = (Binary("-", event.value, ONE),)
            cuts = [x for x in tree.walk(lower) if isinstance(x, Subscript) and x.indexes == step]
            same = {cut: Name(f"{head_of(cut)}_{event.value.name}") for cut in cuts}
            if cuts and substituted(lower, same) == upper:
                return ordered(event, sentence, CUMULATIVE[name], upper)
    return sentence


def with_indexed_cuts(draft: Draft) -> Draft:
    for line in draft.sentences:
        match line.right:
            case (Cases((Branch(Name() as letter, Binary("and", low, high)),)),):
                if found := _between(draft, line, letter, low, high):
                    return _without_outer_cuts(found, draft)
    return draft


def _between(draft: Draft, line: Sentence, letter: Name, low: Node, high: Node) -> Draft | None:
    match low, high:
        case Binary("<" | "<=", Index(cuts, (before,)), z), Binary("<" | "<=", same, upper):
            steps = (before, z, upper) == (Binary("-", letter, ONE), same, Index(cuts, (letter,)))
        case _:
            return None
    name = stem_of(z)
    if defined := draft.line_of(name, "="):
        draft = as_drawn(draft, defined) or draft
    source = draft.line_of(name, "~")
    read = arguments_of(source.right[0]) if source and steps else None
    if not read or read[0].name not in _BY_NOISE or list(read[1].values())[1:] != [ONE]:
        return None
    law = replace(call(_BY_NOISE[read[0].name], read[1]["mu"], cuts), span=line.right[0].span)
    drawn = replace(line, relation="~", right=(law,), ranges=(), clauses=())
    return draft.with_line(line, drawn, source)


def _without_outer_cuts(draft: Draft, before: Draft) -> Draft:
    """`α_0 = -∞` and `α_J = ∞` go without saying."""
    if draft.sentences == before.sentences:
        return before
    ends = ((INFINITY,), (negative(INFINITY),))
    return draft.with_sentences(s for s in draft.sentences if s.right not in ends)
