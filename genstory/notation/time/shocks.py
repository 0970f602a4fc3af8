"""A state's shock may be dated by the step's start: `x_k = x_{k-1} + q_{k-1}`."""

from genstory.notation.draft import Draft
from genstory.notation.terms import ONE, indexes_of, names, references, stem_of, substituted
from genstory.syntax.tree import Binary, Index, Name, Node


def with_present_shocks(draft: Draft) -> Draft:
    """Its date is then only a name, if nothing else refers to it or to its law by date."""
    for name in draft.lines:
        line = draft.line_of(name, "~")
        if not line or draft.is_data(name) or draft.uses[name] != 1:
            continue
        uses = (x for s in draft.sentences if s.relation == "=" for x in references(*s.right))
        match next((x for x in uses if stem_of(x) == name), None):
            case Index(base, (Binary("-", Name() as time, lag),)) as use if (
                lag == ONE and time.name not in names(*line.right) and indexes_of(line.left[0])
            ):
                now: dict[Node, Node] = {use: Index(base, (time,), span=use.span)}
                draft = draft.with_sentences(substituted(s, now) for s in draft.sentences)
    return draft
