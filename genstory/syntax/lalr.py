"""Run the grammar's LALR table over a clause's tokens.

Making the table takes longer than a small fit, so `make grammar` keeps it in `grammar.json`.
"""

import json
from collections.abc import Callable, Collection, Sequence
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from genstory.errors import Span
from genstory.syntax.tokens import Token

START, END = "clause", "$END"
_NOWHERE = Span("", 0, 0)  # of a rule with no tokens


class Rule(NamedTuple):
    symbol: str
    length: int
    name: str  # of the builder's method; or with an underscore, its parts go to the rule above
    passes_one: bool  # whether a single part stands for the whole


class _State(NamedTuple):
    shifts: dict[str, int]
    reductions: dict[str, Rule]


class Unexpected(Exception):
    """The token at `position`, or the end, is none of the `expected` kinds."""

    def __init__(self, position: int, expected: Collection[str]) -> None:
        self.position, self.expected = position, expected


@cache
def _states() -> list[_State]:
    table = json.loads(resources.files(__package__).joinpath("grammar.json").read_text("utf-8"))
    return [
        _State(shifts, {kind: Rule(*rule) for rule, kinds in rules for kind in kinds.split()})
        for shifts, rules in table
    ]


def derivation(tokens: Sequence[Token]) -> list[Token | Rule]:
    """The tokens in order, with each rule after its parts."""
    states, stack, steps = _states(), [0], list[Token | Rule]()
    for position, kind in enumerate([*(token.kind for token in tokens), END]):
        while rule := states[stack[-1]].reductions.get(kind):
            steps.append(rule)
            if rule.symbol == START:
                return steps
            del stack[len(stack) - rule.length :]
            stack.append(states[stack[-1]].shifts[rule.symbol])
        shifts, reductions = states[stack[-1]]
        if kind not in shifts:
            raise Unexpected(position, {*shifts, *reductions})
        stack.append(shifts[kind])
        steps.append(tokens[position])
    raise AssertionError("the end is never shifted")


def built(steps: Sequence[Token | Rule], build: Callable[[str, Span, list[Any]], Any]) -> Any:
    """What `build` makes of the rules, from the leaves up. It gets no token whose kind has a _."""
    stack: list[tuple[list[Span], list[Any]]] = []  # the first and last tokens' spans; the values
    for step in steps:
        if not isinstance(step, Rule):
            stack.append(([step.span], [] if step.kind.startswith("_") else [step]))
            continue
        first = len(stack) - step.length
        spans = [span for own, _ in stack[first:] for span in own]
        parts = [part for _, own in stack[first:] for part in own]
        if not (step.name.startswith("_") or (step.passes_one and len(parts) == 1)):
            whole = Span(spans[0].source, spans[0].start, spans[-1].end) if spans else _NOWHERE
            parts = [build(step.name, whole, parts)]
        stack[first:] = [(spans[:1] + spans[-1:], parts)]
    return stack[0][1][0]
