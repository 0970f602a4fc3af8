"""`a = b = c` defines each name in it, and says nothing more by its other steps."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import references, stem_of
from genstory.syntax.tree import Call, Node, Sentence


def without_chains(draft: Draft) -> Draft:
    return draft.with_sentences(line for s in draft.sentences for line in _steps(draft, s))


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


def _is_expectation(node: Node) -> bool:
    return (node.name if isinstance(node, Call) else stem_of(node)) in ("E", "𝔼")
