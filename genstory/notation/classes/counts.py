"""One draw of a Multinomial, whose counts the data hold as a column: `(y_1, y_2, y_3) ~ …`."""

from dataclasses import replace

from genstory.library.families.registry import find_family
from genstory.notation.draft import Draft
from genstory.notation.terms import numbered, stem_of
from genstory.syntax.tree import Call, Name, Node, Sentence, Vector


def with_whole_counts(draft: Draft) -> Draft:
    found = {id(s): name for s in draft.sentences if (name := _counted(draft, s))}
    sentences = (
        replace(s, left=(Name(found[id(s)], span=s.left[0].span),)) if id(s) in found else s
        for s in draft.sentences
    )
    return replace(draft.with_sentences(sentences), vectors=draft.vectors | {*found.values()})


def _counted(draft: Draft, sentence: Sentence) -> str | None:
    match sentence:
        case Sentence(targets, "~", (Call(name, (trials, _)),)) if (
            family := find_family(name)
        ) and family.is_multinomial:
            parts = targets[0].elements if isinstance(targets[0], Vector) else targets
        case _:
            return None
    stems = {_stem(part) if parts[1:] else stem_of(part) for part in parts}
    column = draft.column(stem := stems.pop()) if len(stems) == 1 else None
    if not column or column.entry_shape or column.is_scalar or not column.is_numeric:
        return None
    is_whole = len(parts) == len(column.values) or column.values.sum() == draft.size(trials)
    return stem if is_whole else None


def _stem(node: Node) -> str | None:
    return (numbered(stem_of(node) or "") or (None,))[0]
