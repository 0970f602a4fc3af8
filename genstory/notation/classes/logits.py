"""Logits against a baseline class, `log(P(y = k)/P(y = K)) = η_k`, are one softmax.

So is `P(y = k) = exp(η_k)/(1 + Σ_l exp(η_l))`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from genstory.errors import StoryError, listed
from genstory.notation.draft import Draft
from genstory.notation.laws.events import Event, event_of
from genstory.notation.terms import (
    ONE,
    ZERO,
    call,
    head_of,
    label_of,
    minus,
    names,
    numbered,
    plus,
    stem_of,
    terms_of,
    value_of,
    with_letter,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Name, Node, Number, Reduction, Sentence, Vector

_MOST_CLASSES = 100
_MOST_STEPS = 20  # each class's score holds all the logits before it


def with_baselines(draft: Draft) -> Draft:
    for sentence in draft.sentences:
        draft = _with_denominator(draft, sentence)
    groups: dict[Node, list[tuple[Event, Event, Sentence]]] = defaultdict(list)
    for sentence in draft.sentences:
        if odds := _odds(draft, sentence):
            groups[odds[0].subjects[0]].append((*odds, sentence))
    firsts = {id(lines[0][2]): [_drawn(draft, lines)] for lines in groups.values()}
    spent = {id(line): list[Sentence]() for lines in groups.values() for *_, line in lines} | firsts
    return draft.with_sentences(line for s in draft.sentences for line in spent.get(id(s), [s]))


def _odds(draft: Draft, sentence: Sentence) -> tuple[Event, Event] | None:
    match sentence:
        case Sentence((Call("log" | "ln", (Binary("/", top, bottom),)),), "=", (_,)):
            one, two = event_of(top), event_of(bottom)
            if one and two and one.sign == two.sign == "==" and one.subjects == two.subjects:
                column = draft.column(head_of(one.subjects[0]))
                return (one, two) if column and len(column.labels) > 2 else None
    return None


def _drawn(draft: Draft, lines: list[tuple[Event, Event, Sentence]]) -> Sentence:
    event, baseline, first = lines[0]
    column = draft.column(head_of(event.subjects[0]))
    labels = column.labels if column else ()
    if len(lines) == 1 and (steps := _adjacent(event, baseline, first.right[0], labels)):
        return _softmax(event, steps, first)
    last = baseline.value in (Name("K"), Name("J"), Name("C"), Name("M")) and labels[-1]
    scores = {last or _label(draft, baseline.value): ZERO}
    for event, other, line in lines if len(labels) <= _MOST_CLASSES else ():
        letter = event.value.name if isinstance(event.value, Name) else ""
        for label in (
            [x for x in labels if x not in scores] if letter else [_label(draft, event.value)]
        ):
            is_new = label not in scores and other.value == baseline.value
            key = label if is_new else None
            scores[key] = (
                with_letter(line.right[0], letter, str(label)) if letter else line.right[0]
            )
    if set(scores) != set(labels):
        fix = f"Give each of {listed(map(str, labels))} but one a line, all against that one."
        raise StoryError("these logits do not cover the classes once each.", first.span, fix=fix)
    return _softmax(event, [scores[label] for label in labels], first)


def _softmax(event: Event, scores: Iterable[Node], like: Sentence) -> Sentence:
    law = call("Categorical", call("softmax", Vector(tuple(scores))))
    return Sentence(event.subjects, "~", (law,), span=like.span)


def _adjacent(top: Event, bottom: Event, logit: Node, labels: Sequence[Any]) -> list[Node]:
    """Each class's score, from `log(P(y = j + 1)/P(y = j))` or its reverse."""
    for low, high, step in ((bottom, top, plus), (top, bottom, minus)):
        if isinstance(low.value, Name) and high.value == Binary("+", low.value, ONE):
            logits = (with_letter(logit, low.value.name, str(x)) for x in labels[:-1])
            return [*accumulate(logits, step, initial=ZERO)] if len(labels) <= _MOST_STEPS else []
    return []


def _label(draft: Draft, node: Node | None) -> object:
    return None if node is None else draft.size(node) if isinstance(node, Name) else label_of(node)


def _with_denominator(draft: Draft, line: Sentence) -> Draft:
    event = event_of(line.left[0]) if line.relation == "=" else None
    column = draft.column(head_of(event.subjects[0])) if event else None
    match line.right[-1:], event:
        case (Binary("/", top, bottom),), Event(sign="==", value=Name(letter)) if (
            column and column.is_numeric and len(column.labels) <= _MOST_CLASSES
        ):
            others = [term for term in terms_of(bottom) if term != ONE]
        case _:
            return draft
    each = {x: with_letter(top, letter, str(x)) for x in column.labels}
    listed = _summed(each, top, letter, others)
    rest = [label for label in each if label not in listed]
    if len(rest) != 1 or len(others) != len(terms_of(bottom)) - 1 or _score(top) is None:
        return draft
    scores = Vector(tuple(_score(each[x]) or ZERO if x in listed else ZERO for x in each))
    idle = {numbered(name) for name in names(each[rest[0]]) - names(scores)}

    def is_implied(s: Sentence) -> bool:
        is_pin = s.right == (ZERO,) and numbered(stem_of(s.left[0]) or "") in idle - {None}
        return is_pin or (s.right == (Binary("/", ONE, bottom),) and bool(event_of(s.left[0])))

    kept = (s for s in draft.sentences if not is_implied(s))
    return draft.with_sentences(
        _softmax(event, scores.elements, s) if s is line else s for s in kept
    )


def _score(node: Node) -> Node | None:
    match node:
        case Call("exp", (score,)) | Binary("^", Name("e"), score):
            return score
    return None


def _summed(each: dict[Any, Node], top: Node, letter: str, terms: list[Node]) -> list[Any]:
    """The classes whose numerators make up the terms; none, if there is any other term."""
    match terms:
        case [Reduction("sum", Name(index), Number(first), last, term)] if last and (
            with_letter(term, index, letter) == top
        ):
            ends_early = isinstance(last, Binary) and min(each) >= first  # at K - 1
            end = value_of(last) or max(each) - ends_early
            return [label for label in each if first <= label <= end]
    found = [x for x, term in each.items() if _spelled(term) in map(_spelled, terms)]
    return found if len(found) == len(terms) else []


def _spelled(root: Node) -> Node:
    """With `β₂` as `β_2`."""

    def rule(node: Node) -> Node:
        pair = numbered(node.name) if isinstance(node, Name) else None
        return Name(f"{pair[0]}_{pair[1]}") if pair else node

    return tree.rewrite(root, rule)
