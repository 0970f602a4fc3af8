"""A Greek letter with the row's index, that two outcomes share, is a parameter for each row."""

from genstory.names import canonical
from genstory.notation.draft import Draft
from genstory.notation.terms import references, stem_of
from genstory.syntax.tree import Call, Name, Sentence, Subscript

_LETTERS = ("alpha", "mu", "tau", "theta", "lambda")


def with_nuisances(draft: Draft) -> Draft:
    """With one outcome a row it could fit anything, and is more likely a column that is lacking."""
    left = (x for s in draft.sentences if s.relation == "~" for x in s.left)
    rows = [getattr(x, "indexes", ()) for x in left if draft.column(stem_of(x))]
    if len(rows) < 2 or set(rows) != {(Name("i"),)} or draft.column("i"):
        return draft
    used = [x for s in draft.sentences for x in references(*s.right) if isinstance(x, Subscript)]
    shared = (x for x in dict.fromkeys(used) if x.indexes in rows and used.count(x) > 1)
    free = (
        x
        for x in shared
        if canonical(name := stem_of(x) or "") in _LETTERS and not draft.has_meaning(name)
    )
    role = (Call("parameter"),)
    lines = (Sentence((x,), "~", (Call("Flat"),), modifiers=role, span=x.span) for x in free)
    return draft.with_sentences((*draft.sentences, *lines))
