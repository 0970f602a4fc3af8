"""The multivariate Normal's density, known by its exponent `-½ (x - μ)ᵀ Σ⁻¹ (x - μ)`."""

from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.identities import are_equal
from genstory.notation.laws.events import event_of
from genstory.notation.terms import ONE, call, number, substituted
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Name, Sentence, Unary


def as_normal_vectors(draft: Draft) -> Draft:
    return draft.with_sentences(_drawn(sentence) or sentence for sentence in draft.sentences)


def _drawn(sentence: Sentence) -> Sentence | None:
    event = event_of(sentence.left[0]) if sentence.relation in ("=", "∝") else None
    if not event or len(event.subjects) != 1:
        return None
    subject, formula = event.subjects[0], sentence.right[-1]
    powers = [x for x in tree.walk(formula) if isinstance(x, Call) and x.name == "exp"]
    if len(powers) != 1 or subject in tree.walk(substituted(formula, {powers[0]: ONE})):
        return None
    parts = list(tree.walk(powers[0]))
    gaps = [x for x in parts if isinstance(x, Binary) and (x.operator, x.left) == ("-", subject)]
    inverses = [
        x for x in parts if isinstance(x, Binary) and (x.operator, x.right) == ("^", number(-1))
    ]
    if len(gaps) != 2 or gaps[0] != gaps[1] or len(inverses) != 1:
        return None
    turned = (Unary("ᵀ", gaps[0]), Binary("^", gaps[0], Name("t")), Binary("^", gaps[0], Name("T")))
    rest = substituted(powers[0].arguments[0], dict.fromkeys((*turned, gaps[0], inverses[0]), ONE))
    if not are_equal(rest, number(-0.5)):
        return None
    law = replace(call("MvNormal", gaps[0].right, inverses[0].left), span=formula.span)
    return replace(sentence, left=(subject,), relation="~", right=(law,), given=event.given)
