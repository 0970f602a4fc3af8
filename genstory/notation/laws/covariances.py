"""A capital letter as the spread of a Normal vector is a covariance matrix: `b ~ N(0, D)`."""

from dataclasses import replace

from genstory.library.families.continuous import NORMAL
from genstory.library.families.registry import find_family
from genstory.names import canonical
from genstory.notation.draft import Draft
from genstory.notation.terms import factors_of, indexes_of, stem_of
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Name, Sentence, Vector


def with_covariances(draft: Draft) -> Draft:
    dots = (n for n in tree.walk(*draft.sentences) if isinstance(n, Binary) and n.operator == "·")
    sides = (s.operand if isinstance(s, tree.Unary) else s for n in dots for s in (n.left, n.right))
    vectors = {*map(stem_of, sides), *draft.sizes}
    return draft.with_sentences(_in_sentence(draft, s, vectors) for s in draft.sentences)


def _in_sentence(draft: Draft, sentence: Sentence, vectors: set[str | None]) -> Sentence:
    match sentence:
        case Sentence((target,), "~", (Call(name, (_, spread), ()) as law,)):
            matrix, column = stem_of(factors_of(spread)[-1]) or "", draft.column(stem_of(target))
        case _:
            return sentence
    is_free = not draft.has_meaning(matrix) and matrix[:1].isupper() and matrix != "I"
    is_free = is_free and not (stem_of(spread) and canonical(matrix).startswith("Sigma"))
    has_elements = any(
        isinstance(i, Name) and i.name in "jkd" and not draft.column(i.name)
        for i in indexes_of(target)
    )
    is_vector = bool(column.entry_shape) if column else stem_of(target) in vectors - {None}
    if (
        find_family(name) is NORMAL
        and is_free
        and (isinstance(target, Vector) or (is_vector and not has_elements))
    ):
        return replace(sentence, right=(replace(law, name="MvNormal"),))
    return sentence
