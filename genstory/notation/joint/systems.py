"""An equation is solved for its outcome: `u_t + a u_{t-1} = η_t`, and one beside `Y = C + I`."""

from dataclasses import replace

from genstory.notation.draft import Draft, constraint
from genstory.notation.terms import (
    ONE,
    ZERO,
    between_0_and_1,
    linear_parts,
    looks_back,
    minus,
    names,
    over,
    references,
    stem_of,
    substituted,
    terms_of,
    total,
)
from genstory.syntax.tree import Binary, Name, Node, Sentence


def solved_for_outcomes(draft: Draft) -> Draft:
    for identity in draft.sentences:
        if _is_an_identity(draft, identity):
            kept = (s for s in draft.sentences if s is not identity)
            changes = {identity.left[0]: identity.right[0]}
            draft = draft.with_sentences(
                replace(s, right=tuple(substituted(x, changes) for x in s.right)) for s in kept
            )
    lines = (line for s in draft.sentences for line in _shares(draft, s))
    return draft.with_sentences(_solved(draft, line) for line in lines)


def _shares(draft: Draft, line: Sentence) -> list[Sentence]:
    """`p + q + r = 1` defines the last of them, and each lies between 0 and 1."""
    *first, last = parts = terms_of(line.left[0])
    are_free = all(isinstance(x, Name) and not draft.has_value(x.name) for x in parts)
    if (line.relation, line.right) != ("=", (ONE,)) or not first or not are_free:
        return [line]
    bounds = (between_0_and_1(x) for x in first)
    defined = replace(line, left=(last,), right=(minus(ONE, total(first)),))
    whole = [Binary("<", total(first), ONE)] * (len(first) > 1)
    return [defined, *(constraint(bound, line) for bound in (*bounds, *whole))]


def _is_an_identity(draft: Draft, line: Sentence) -> bool:
    """A column that is a sum of others, one of which is an outcome that it moves in turn."""
    if line.relation != "=" or not all(
        draft.column(stem_of(x)) for x in (*line.left, *references(*line.right))
    ):
        return False
    others = (s for name in names(*line.right) for s in draft.lines.get(name, []))
    return any(
        s.relation == "=" and line.left[0] in references(*s.right) for s in others if s is not line
    )


def _solved(draft: Draft, line: Sentence) -> Sentence:
    if line.relation != "=" or len(line.right) != 1:
        return line
    outcome, *rest = terms_of(line.left[0])
    is_now = not looks_back(outcome)
    has_unknowns = any(not draft.is_data(stem_of(x)) for x in references(*rest))
    if not (draft.column(stem_of(outcome)) and is_now and (has_unknowns or not rest)):
        return line
    parts = linear_parts(minus(line.right[0], total(rest)), outcome)
    has_vectors = parts and any((c := draft.column(n)) and c.entry_shape for n in names(parts[1]))
    if not parts or has_vectors or (parts[1] == ZERO and not rest):
        return line
    value: Node = over(parts[0], minus(ONE, parts[1]))
    return replace(line, left=(outcome,), right=(replace(value, span=line.right[0].span),))
