"""A range that covers some of a column's values picks rows: `t = 1, …, τ` and `t = 2, …, T`."""

from dataclasses import replace
from math import inf

from genstory.notation.draft import Draft, subjects_of
from genstory.notation.terms import call, indexes_of, names
from genstory.syntax import tree
from genstory.syntax.tree import ELLIPSIS, Binary, Name, Node, Sentence


def with_stretches(draft: Draft) -> Draft:
    return draft.with_sentences(_in_sentence(draft, sentence) for sentence in draft.sentences)


def _in_sentence(draft: Draft, sentence: Sentence) -> Sentence:
    for clause in sentence.clauses if sentence.relation else ():
        match clause:
            case Binary(tree.MEMBER, Name(letter) as time, tree.Set((first, *rest))) if (
                ELLIPSIS in rest[:-1] and (draft.column(letter) or letter in ("i", "t"))
            ):
                column = draft.column(letter)
                kept = tuple(c for c in sentence.clauses if c != clause)
                others = replace(sentence, clauses=kept)
                least = (
                    column.values[~column.missing].min(initial=inf)
                    if column and column.is_numeric
                    else inf
                )
                is_late = (draft.size(first) or 0) > least
                if found := _picked(draft, others, time, first, rest[-1], is_late):
                    return found
    return sentence


def _picked(
    draft: Draft, sentence: Sentence, time: Name, first: Node, last: Node, is_late: bool
) -> Sentence | None:
    span, subject = time.span, next(iter(subjects_of(sentence)), "")
    after, before = Binary(">=", time, first, span=span), Binary("<=", time, last, span=span)
    alike = [s for s in draft.lines.get(subject, []) if s.left == sentence.left]
    is_apart = len({s.clauses for s in alike}) > 1
    if len(alike) > 1 and is_apart:  # a change point
        ends = [x for x, end in ((after, first), (before, last)) if _is_inner(draft, end, alike)]
        both = Binary("and", after, before, span=span)
        return replace(sentence, given=(*sentence.given, ends[0] if len(ends) == 1 else both))
    if not is_late:
        return None
    steps = (i for x in tree.walk(*sentence.right) for i in indexes_of(x) if isinstance(i, Binary))
    if time.name in names(*steps) or not draft.is_data(subject.partition("_")[0]):
        return sentence  # its first rows are those of a start
    return replace(sentence, modifiers=(*sentence.modifiers, call("weighted", after)))


def _is_inner(draft: Draft, end: Node, lines: list[Sentence]) -> bool:
    """Whether the end is where another line's range begins or stops."""
    ends = [
        e
        for s in lines
        for c in s.clauses
        for x in tree.walk(c)
        if isinstance(x, tree.Set)
        for e in (x.elements[0], x.elements[-1])
    ]
    if (size := draft.size(end)) is not None:
        return any(abs((draft.size(other) or size) - size) == 1 for other in ends)
    return sum(bool(names(end) & names(other)) for other in ends) > 1
