"""The stories that a refusal offers in place of the one that was typed. Each is bound first."""

from collections.abc import Callable

from genstory.errors import GenstoryError
from genstory.syntax.edits import edited

_MOST_BINDINGS = 24  # for one refusal, since a rewrite may have a doubt of its own
_MOST_REWRITES = 6


def offer_rewrites(error: GenstoryError, attempt: Callable[[str], GenstoryError | None]) -> None:
    """Give the error those of its edits that make a story which binds."""
    source = next((span.source for edit in error.edits for span, _ in edit), "")
    pending, rewrites = list(edited(error.edits)), list[str]()
    for _ in range(_MOST_BINDINGS):
        if not pending or len(rewrites) == _MOST_REWRITES:
            break
        text = pending.pop(0)
        if (refusal := attempt(text)) is not None:
            pending += edited(refusal.edits)
        elif text not in rewrites:
            rewrites.append(text)
    before = source.split("\n")
    changed = (
        [line.strip() for line in text.split("\n") if line not in before] for text in rewrites
    )
    error.rewrites, error.rewritten_lines = tuple(rewrites), tuple(map("\n".join, changed))
    error.edits = ()
