"""`γ_1k = 0` pins a whole row of `γ_jk`, and `γ_j1 = 0` a column."""

import re
from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import ZERO, indexes_of, numbered, references, stem_of
from genstory.syntax.tree import Index, Name, Number, Sentence, Subscript

_DIGIT_FIRST = re.compile(r"(?:_\{?[0-9]|[₀-₉]).")


def with_pinned_rows(draft: Draft) -> Draft:
    used = references(*(side for sentence in draft.sentences for side in sentence.right))
    tables = {stem_of(x) for x in used if len(indexes_of(x)) == 2 and not draft.is_data(stem_of(x))}

    def pinned(line: Sentence) -> Sentence:
        match line:
            case Sentence((Subscript(Name(name), (Name(),)) as left,), "=", (value,)) if (
                value == ZERO and (pair := numbered(name)) and pair[0] in tables
            ):
                span = left.span
                indexes = Number(pair[1], span=span), Name(draft.new_name(*"klmq"), span=span)
                order = 1 if _DIGIT_FIRST.search(span.text) else -1
                element = Index(Name(pair[0], span=span), indexes[::order], span=span)
                return line if draft.uses[name] else replace(line, left=(element,))
        return line

    return draft.with_sentences(map(pinned, draft.sentences))
