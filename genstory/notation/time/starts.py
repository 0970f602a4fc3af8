"""Starts that books leave unsaid: earlier shocks are 0, and a first variance is the sample's."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.errors import listed
from genstory.notation.draft import Draft
from genstory.notation.laws.families import arguments_of, root_of
from genstory.notation.terms import (
    TWO,
    ZERO,
    call,
    indexes_of,
    names,
    number,
    references,
    stem_of,
    value_of,
)
from genstory.notation.time.counters import ROW_NUMBER
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Index, Name, Node, Sentence

_MOST_STARTS = 30
_DEEPEST = 3  # definitions inside one another


def with_usual_starts(draft: Draft) -> Draft:
    draft = draft.with_sentences(_certain(draft, sentence) for sentence in draft.sentences)
    if not draft.facts.is_a_book or with_a_start(draft) - {ROW_NUMBER}:
        return draft
    starts = [start for name in draft.lines for start in _starts(draft, name)]
    if not starts or len(starts) > _MOST_STARTS:
        return draft
    said = listed(to_text(tree.as_statement(start)) for start in starts)
    message = (
        f"The story gives its recursion no start, so it has {said}. Write your own to change that."
    )
    whole = draft.with_sentences((*draft.sentences, *starts))
    return whole.noted(message, *dict.fromkeys(str(stem_of(s.left[0])) for s in starts))


def with_a_start(draft: Draft) -> set[str | None]:
    left = references(*(x for s in draft.sentences for x in s.left))
    return {stem_of(x) for x in left if any(value_of(i) is not None for i in indexes_of(x))}


def _certain(draft: Draft, sentence: Sentence) -> Sentence:
    """`z[i, 1] = 1`, where z is a chain of zeros and ones, is a draw that is sure to be 1."""
    match sentence:
        case Sentence((Index(Name(name), (*_, row)),), "=", (value,)) if value_of(row) == 1:
            family = draft.family_of(name)
            if family and family.is_binary and value_of(value) in (0, 1):
                law = replace(call("Bernoulli", value), span=value.span)
                return replace(sentence, relation="~", right=(law,))
    return sentence


def _starts(draft: Draft, name: str) -> Iterator[Sentence]:
    line = draft.lines[name][0]
    target = (
        next(node for node in references(*line.left) if stem_of(node) == name)
        if line.left
        else None
    )
    if line.relation != "=" or not isinstance(target, Index) or draft.is_data(name):
        return
    loop = [draft.lines[other][0] for other in _loop(draft, name)]
    if not loop:
        return
    lags = [(stem_of(x), _lag(x)) for x in references(*(x for s in loop for x in s.right))]
    own = max((lag for stem, lag in lags if stem == name), default=0)
    given = max((lag for stem, lag in lags if draft.is_data(stem)), default=0)
    if own and (variance := _first_variance(draft, name)):
        rows, value = range(1, _reach(draft, name, {name}) + 1), variance
    elif own and is_a_residual(draft, line):
        rows, value = range(given - own + 1, given + 1), ZERO
    else:
        return
    for row in rows:
        start = replace(target, indexes=(*target.indexes[:-1], number(row)))
        yield Sentence((start,), "=", (value,), span=line.span)


def _used(draft: Draft, name: str) -> set[str]:
    """The defined names on which the name's own definition rests."""
    found, pending = set[str](), [name]
    while pending:
        lines = (s for s in draft.lines.get(pending.pop(), []) if s.relation == "=")
        new = {n for s in lines for n in names(*s.right) if n in draft.lines} - found
        found, pending = found | new, [*pending, *new]
    return {n for n in found if draft.lines[n][0].relation == "="}


def _loop(draft: Draft, name: str) -> list[str]:
    return [other for other in sorted(_used(draft, name)) if name in _used(draft, other)]


def _reach(draft: Draft, name: str, seen: set[str]) -> int:
    """How many rows the definition looks back, through other definitions too."""
    reach = 0
    for node in dict.fromkeys(references(*draft.lines[name][0].right)):
        inner = stem_of(node) or ""
        goes_on = inner not in seen and len(seen) < _DEEPEST and draft.line_of(inner, "=")
        reach = max(reach, _lag(node) + (_reach(draft, inner, seen | {inner}) if goes_on else 0))
    return reach


def _lag(node: Node) -> int:
    steps = (
        value_of(i.right) for i in indexes_of(node) if isinstance(i, Binary) and i.operator == "-"
    )
    return int(next(steps, 0) or 0)


def is_a_residual(draft: Draft, line: Sentence | None) -> bool:
    """It is an outcome of its own row, less something."""
    used = references(*line.right) if line else ()
    now = (x for x in used if not _lag(x) and draft.is_data(stem_of(x)))
    return any(draft.line_of(stem_of(x), "~") for x in now)


def _first_variance(draft: Draft, name: str) -> Node | None:
    """The sample's variance or sd, whichever of an outcome's the name is."""
    for line in draft.sentences:
        outcome = stem_of(line.left[0]) if line.relation == "~" and line.right else None
        read = arguments_of(line.right[0]) if outcome and draft.is_data(outcome) else None
        sd: Node = call("sd", Name(outcome or "", span=line.span))
        given = read[1] if read else {}
        scale = root_of(given["var"]) if "var" in given else given.get("sigma")
        if isinstance(scale, tree.Call) and scale.name == "sqrt":
            scale, sd = scale.arguments[0], Binary("^", sd, TWO)
        if scale is not None and stem_of(scale) == name:
            return sd
    return None
