"""`a = b = c` defines each name in it, and says nothing more by its other steps."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import references, stem_of, value_of
from genstory.syntax import tree
from genstory.syntax.operators import PROBABILITIES
from genstory.syntax.symbols import is_letter
from genstory.syntax.tree import Call, Name, Node, Sentence


def without_chains(draft: Draft) -> Draft:
    kept = (s for s in draft.sentences if not _only_gathers(draft, s))
    return draft.with_sentences(line for s in kept for line in _steps(draft, s))


def _only_gathers(draft: Draft, sentence: Sentence) -> bool:
    """The b_i of `b_i = (b_0i, b_1i)ᵀ ~ …`, if nothing else has it."""
    is_drawn = any(s.relation == "~" and s.left == sentence.right for s in draft.sentences)
    is_vector = any(isinstance(node, tree.Vector) for node in tree.walk(*sentence.right))
    name = stem_of(sentence.left[0]) or ""
    is_idle = not draft.uses[name] and not draft.column(name.partition("_")[0])
    return sentence.relation == "=" and is_drawn and is_vector and is_idle


def _steps(draft: Draft, sentence: Sentence) -> Iterator[Sentence]:
    if len(sentence.right) < 2:
        yield sentence
        return
    *middle, value = sentence.right
    middle = [node for node in middle if not _is_expectation(node)]
    named = [
        node for node in middle if stem_of(node) and not draft.has_meaning(stem_of(node) or "")
    ]
    if _is_expectation(sentence.left[0]):  # E[y] = μ = …
        yield from (replace(sentence, left=(node,), right=(value,)) for node in middle[:1])
        return
    events = [x for x in middle if isinstance(x, Call) and x.name in PROBABILITIES]
    pins = [x for x in middle if x in named or isinstance(x, tree.Subscript | tree.Reduction)]
    if value_of(value) is not None and middle in (pins, events):  # α_1 = β_1 = 0
        yield from (replace(sentence, left=(x,), right=(value,)) for x in (*sentence.left, *middle))
        return
    if _only_names_a_link(draft, sentence):
        yield from _steps(
            draft, replace(sentence, left=sentence.right[:1], right=sentence.right[1:])
        )
        return
    named = [node for node in named if node != sentence.left[0]]
    on_left = {stem_of(node) for node in references(*sentence.left)}
    links = [
        n
        for n in middle
        if isinstance(n, Call)
        and len(n.arguments) == 1
        and stem_of(n.arguments[0]) not in {*on_left, None}
    ]
    yield replace(sentence, right=(named[0] if named else value,))
    others = named or [link for link in links if draft.uses[stem_of(link.arguments[0]) or ""] > 1]
    yield from (Sentence((node,), "=", (value,), span=sentence.span) for node in others)


def _only_names_a_link(draft: Draft, sentence: Sentence) -> bool:
    """The L of `L = log(p/(1 - p)) = …`, if nothing else has it."""
    first, link = sentence.left[0], sentence.right[0]
    name = first.name if isinstance(first, Call) else stem_of(first) or ""
    others = (n for s in draft.sentences for n in tree.walk(*s.right) if isinstance(n, Call | Name))
    is_idle = is_letter(name) and name not in PROBABILITIES and all(n.name != name for n in others)
    is_link = isinstance(link, Call) and link.name in ("log", "ln", "logit", "probit")
    return is_idle and is_link and not draft.column(name.partition("_")[0])


def _is_expectation(node: Node) -> bool:
    return (node.name if isinstance(node, Call) else stem_of(node)) in ("E", "𝔼")
