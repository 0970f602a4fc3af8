"""States that an outcome's own shock moves, as in exponential smoothing, start at unknowns."""

from genstory.notation.draft import Draft
from genstory.notation.terms import indexes_of, looks_back, references, stem_of
from genstory.notation.time.starts import is_a_residual, with_a_start
from genstory.syntax.tree import Call, Index, Name, Number, Sentence


def with_free_starts(draft: Draft) -> Draft:
    started = with_a_start(draft)
    states = [name for name in draft.lines if name not in started and _is_smoothed(draft, name)]
    if not states or not draft.facts.is_a_book:
        return draft
    starts = (
        Sentence((Index(Name(x), (Number(0),)),), "~", (Call("Flat"),), span=draft.lines[x][0].span)
        for x in states
    )
    message = (
        "The story gives its states no start, so their values before the first row are fitted."
    )
    return draft.with_sentences((*draft.sentences, *starts)).noted(message, *states)


def _is_smoothed(draft: Draft, name: str) -> bool:
    line = draft.line_of(name, "=")
    used = list(references(*line.right)) if line and len(indexes_of(line.left[0])) == 1 else []
    now = [x for x in used if not looks_back(x)]
    is_recursive = any(stem_of(x) == name and x not in now for x in used)
    return is_recursive and any(is_a_residual(draft, draft.line_of(stem_of(x), "=")) for x in now)
