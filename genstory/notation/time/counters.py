"""The row's letter as a number, where no column has it: the i of `i = 1, …, k`, the t of `β t`."""

from dataclasses import replace

import numpy as np

from genstory.library.families.continuous import UNIFORM
from genstory.library.families.discrete import DISCRETE_UNIFORM
from genstory.library.families.registry import find_family
from genstory.notation.draft import Draft
from genstory.notation.terms import (
    ONE,
    ZERO,
    from_the_top,
    minus,
    number,
    plus,
    references,
    stem_of,
    substituted,
)
from genstory.syntax import tree
from genstory.syntax.tree import Call, Index, Name, Node, Sentence, Subscript

ROW_NUMBER = "row_number"
_LETTERS = ("i", "t")


def with_row_numbers(draft: Draft) -> Draft:
    outcomes = [x for s in draft.sentences for x in references(*s.left) if draft.column(stem_of(x))]
    rows = {x.indexes for x in outcomes if isinstance(x, Subscript)}
    letter = next((Name(c) for c in _LETTERS if rows == {(Name(c),)}), None)
    values = references(*(x for s in draft.sentences for x in (*s.right, *s.given)))
    used = next((x for x in values if x == letter), None)
    if (
        letter is None
        or used is None
        or draft.has_meaning(letter.name)
        or _is_summed(draft, letter)
    ):
        return draft
    counter, span = Name(draft.new_name(ROW_NUMBER), span=used.span), used.span
    column = draft.column(stem_of(outcomes[0]))
    count = {
        Name(n): number(len(np.atleast_1d(column.values)))
        for n in "nNT"
        if column and not draft.has_meaning(n)
    }

    def rule(node: Node) -> Node | None:
        if isinstance(node, Call) and find_family(node.name) in (UNIFORM, DISCRETE_UNIFORM):
            return substituted(node, count)
        if isinstance(node, Subscript | Index):
            return node
        return Subscript(counter, (letter,), span=node.span) if node == letter else None

    def changed(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        return tuple(from_the_top(node, rule) for node in nodes)

    now, before = (Subscript(counter, (i,), span=span) for i in (letter, minus(letter, ONE)))
    lines = [replace(s, right=changed(s.right), given=changed(s.given)) for s in draft.sentences]
    steps = ((now, plus(before, ONE)), (Index(counter, (ZERO,), span=span), ZERO))
    counted = (Sentence((left,), "=", (right,), span=span) for left, right in steps)
    message = f"{letter.name} has no column, so it is the row's number, from 1."
    return draft.with_sentences((*lines, *counted)).noted(message, counter.name)


def _is_summed(draft: Draft, letter: Name) -> bool:
    return any(
        isinstance(x, tree.Reduction) and x.index == letter for x in tree.walk(*draft.sentences)
    )
