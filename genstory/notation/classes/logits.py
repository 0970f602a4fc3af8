"""Logits against a baseline class, `log(P(y = k)/P(y = K)) = η_k`, are one softmax."""

from collections import defaultdict

from genstory.errors import StoryError, listed
from genstory.notation.draft import Draft
from genstory.notation.laws.events import Event, event_of
from genstory.notation.terms import ZERO, call, head_of, label_of, with_letter
from genstory.syntax.tree import Binary, Call, Name, Node, Sentence, Vector

_MOST_CLASSES = 100


def with_baselines(draft: Draft) -> Draft:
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
    law = call("Categorical", call("softmax", Vector(tuple(scores[label] for label in labels))))
    return Sentence(event.subjects, "~", (law,), span=first.span)


def _label(draft: Draft, node: Node | None) -> object:
    return None if node is None else draft.size(node) if isinstance(node, Name) else label_of(node)
