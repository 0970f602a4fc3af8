"""Links that are drawn together, `(logit p, logit q) ~ N(μ, Σ)`, are names of their own."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import indexed, indexes_of, stem_of
from genstory.syntax.tree import Call, Node, Sentence, Vector


def with_named_links(draft: Draft) -> Draft:
    return draft.with_sentences(line for s in draft.sentences for line in _lines(draft, s))


def _lines(draft: Draft, sentence: Sentence) -> Iterator[Sentence]:
    def named(node: Node) -> Node:
        match node:
            case Call(link, (inner,)) if (name := stem_of(inner)) and not draft.is_data(name):
                return indexed(draft.new_name(f"{link}_{name}"), indexes_of(inner), node)
        return node

    match sentence:
        case Sentence((Vector(parts) as whole,), "~"):
            yield replace(sentence, left=(replace(whole, elements=tuple(map(named, parts))),))
            links = (part for part in parts if named(part) is not part)
            yield from (Sentence((x,), "=", (named(x),), span=x.span) for x in links)
        case _:
            yield sentence
