"""A choice of the greatest utility, each with its own standard Gumbel error, is a logit."""

from dataclasses import replace

from genstory.notation.draft import Draft, without_target
from genstory.notation.terms import ONE, ZERO, call, minus, stem_of, terms_of, total
from genstory.syntax.tree import Binary, Call, Node

_NOISE = call("Gumbel", ZERO, ONE)


def without_utilities(draft: Draft) -> Draft:
    for line in draft.sentences:
        if line.relation != "=" or not draft.is_data(stem_of(line.left[0])):
            continue
        utilities = _compared(line.right[0])
        parts = [x for utility in utilities if (x := _parts(draft, utility))]
        if parts and len(parts) == len(utilities):
            means, errors = zip(*parts, strict=True)
            law = (
                call("Bernoulli", call("sigmoid", minus(*means)))
                if means[1:]
                else call("Categorical", call("softmax", *means))
            )
            ranges = (draft.lines[stem_of(utilities[0]) or ""][0]).ranges
            right = (replace(law, span=line.right[0].span),)
            drawn = replace(line, relation="~", right=right, ranges=ranges)
            lines = [drawn if s is line else s for s in draft.sentences]
            for name in (*map(stem_of, utilities), *errors):
                lines = [x for s in lines for x in without_target(s, name or "")]
            draft = draft.with_sentences(lines)
    return draft


def _compared(choice: Node) -> tuple[Node, ...]:
    """Two utilities, the chosen one first; or a vector of them."""
    match choice:
        case Binary(">" | ">=", first, second) | Binary("<" | "<=", second, first):
            return first, second
        case Binary("*" | "·", head, vector) if stem_of(head) == "argmax":
            return (vector,)
    return ()


def _parts(draft: Draft, utility: Node) -> tuple[Node, str | None] | None:
    """What is not random in it, and its error's name; if neither name has another use."""
    line = draft.line_of(stem_of(utility), "=")
    terms = terms_of(line.right[0]) if line and draft.uses[stem_of(utility) or ""] == 1 else []
    errors = [x for x in terms if _is_an_error(draft, stem_of(x) or "")]
    if len(errors) != 1:
        return None
    return total(x for x in terms if x is not errors[0]), stem_of(errors[0])


def _is_an_error(draft: Draft, name: str) -> bool:
    line = draft.line_of(name, "~")
    is_standard = bool(line and not line.modifiers and line.right[0] in (_NOISE, Call("Gumbel")))
    return is_standard and draft.uses[name] == 1 and not draft.is_data(name)
