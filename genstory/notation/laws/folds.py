"""The modulus of a centred draw has the half of its law: `u = |U|` with `U ~ N(0, σ²)`."""

from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.laws.families import arguments_of, root_of
from genstory.notation.terms import ZERO, call, indexed, indexes_of, stem_of
from genstory.syntax.tree import Call, Node, Sentence


def without_folds(draft: Draft) -> Draft:
    for line in draft.sentences:
        match line:
            case Sentence((target,), "~", (Call("abs", (Call() as law,)),)):  # u ~ |N(0, σ²)|
                if half := _half(law):
                    drawn = replace(line, right=(half,))
                    draft = draft.with_line(line, drawn)
            case Sentence((target,), "=", (Call("abs", (inner,)),)) if name := stem_of(target):
                source = draft.line_of(stem_of(inner), "~")
                is_own = source and draft.uses[stem_of(inner) or ""] == 1 and len(source.left) == 1
                if (
                    source
                    and is_own
                    and indexes_of(source.left[0])
                    and not draft.is_data(stem_of(inner))
                ):
                    draft = _folded(draft, line, source, name)
    return draft


def _half(law: Node) -> Call | None:
    read = arguments_of(law)
    if not read or not read[0].is_gaussian or read[1]["mu"] != ZERO or "var" not in read[1]:
        return None
    return replace(call("HalfNormal", root_of(read[1]["var"])), span=law.span)


def _folded(draft: Draft, line: Sentence, source: Sentence, name: str) -> Draft:
    if not (law := _half(source.right[0])):
        return draft
    target = indexed(name, indexes_of(source.left[0]), line.left[0])
    drawn = replace(line, left=(target,), relation="~", right=(law,))
    return draft.with_line(line, drawn, source)
