"""A choice of the greater of two utilities, each with its own standard Gumbel error, is a logit."""

from dataclasses import replace

from genstory.notation.draft import Draft, without_target
from genstory.notation.terms import ONE, ZERO, call, minus, stem_of, terms_of, total
from genstory.syntax.tree import Binary, Call, Node, Sentence

_NOISE = call("Gumbel", ZERO, ONE)


def without_utilities(draft: Draft) -> Draft:
    for line in draft.sentences:
        match line:
            case Sentence((y,), "=", (Binary(">" | ">=" | "<" | "<=" as sign, a, b) as test,)) if (
                draft.is_data(stem_of(y))
            ):
                one, two = (_parts(draft, x) for x in ((a, b) if ">" in sign else (b, a)))
                if one and two:
                    law = call("Bernoulli", call("sigmoid", minus(one[0], two[0])))
                    drawn = replace(line, relation="~", right=(replace(law, span=test.span),))
                    lines = [drawn if s is line else s for s in draft.sentences]
                    for name in (stem_of(a), stem_of(b), one[1], two[1]):
                        lines = [x for s in lines for x in without_target(s, name or "")]
                    draft = draft.with_sentences(lines)
    return draft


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
