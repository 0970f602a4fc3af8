"""A condition on parameters outlives the line that it ends, which may be rewritten away."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.notation.draft import Draft, constraint
from genstory.notation.terms import names
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Sentence


def with_conditions_apart(draft: Draft) -> Draft:
    def lines(line: Sentence) -> Iterator[Sentence]:
        apart = [
            x
            for x in line.clauses
            if isinstance(x, Binary) and x.operator in (*tree.COMPARISONS, "and")
            if not any(map(draft.is_data, names(x)))
        ]
        yield replace(line, clauses=tuple(x for x in line.clauses if x not in apart))
        yield from (constraint(condition, condition) for condition in apart)

    return draft.with_sentences(x for sentence in draft.sentences for x in lines(sentence))
