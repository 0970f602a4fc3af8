"""A condition on parameters outlives the line that it ends, which may be rewritten away."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.notation.draft import Draft, conditions_of, constraint
from genstory.syntax.tree import Sentence


def with_conditions_apart(draft: Draft) -> Draft:
    def lines(line: Sentence) -> Iterator[Sentence]:
        apart = conditions_of(draft, line)
        yield replace(line, clauses=tuple(x for x in line.clauses if x not in apart))
        yield from (constraint(condition, condition) for condition in apart)

    return draft.with_sentences(x for sentence in draft.sentences for x in lines(sentence))
