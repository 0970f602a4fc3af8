"""A density that is put together: from pieces, with an integral, or for an equation's noise."""

from dataclasses import replace
from itertools import permutations

from genstory.notation.draft import Draft, subjects_of
from genstory.notation.identities import are_equal
from genstory.notation.laws.events import Event, event_of
from genstory.notation.laws.families import is_law
from genstory.notation.laws.probabilities import DENSITY
from genstory.notation.terms import (
    ONE,
    ZERO,
    call,
    factors_of,
    head_of,
    linear_parts,
    minus,
    names,
    over,
    plus,
    product,
    references,
    stem_of,
    substituted,
    times,
)
from genstory.syntax import tree
from genstory.syntax.tree import (
    Binary,
    Branch,
    Call,
    Cases,
    Conditional,
    Node,
    Sentence,
    Vector,
)
from genstory.syntax.words.integrals import INTEGRAL


def with_zeros_apart(draft: Draft) -> Draft:
    """`P(y = 0) = …`, and a formula for the other counts."""
    events = [(s, e) for s in draft.sentences if s.relation == "=" and (e := event_of(s.left[0]))]
    for line, event in events:
        match line.right:
            case (Cases((Branch(first, Binary("==", count, at)), Branch(rest))),) if at == ZERO:
                drawn = _counts(draft, line, event, first, rest, count)
                return draft.with_line(line, drawn)
    for (zero, one), (line, event) in permutations(events, 2):
        is_same = head_of(one.subjects[0]).lower() == head_of(event.subjects[0]).lower()
        count = event.value or event.subjects[0]
        if (
            is_same
            and (one.sign, one.value) == ("==", ZERO)
            and stem_of(count) in names(*line.right)
        ):
            drawn = _counts(draft, line, event, zero.right[0], line.right[0], count)
            return draft.with_line(line, drawn, zero)
    return draft


def _counts(
    draft: Draft, line: Sentence, event: Event, zero: Node, rest: Node, count: Node
) -> Sentence:
    subject = count if draft.column(head_of(count)) else event.subjects[0]
    factors = factors_of(rest)
    law = next((x for x in factors if isinstance(x, Call) and is_law(x)), None)
    if law and isinstance(bar := law.arguments[0], Conditional):
        share = product(x for x in factors if x is not law)
        at_zero = replace(law, arguments=(replace(bar, subjects=(ZERO,)),))
        if are_equal(zero, plus(minus(ONE, share), times(share, at_zero))):
            laws = Vector((call("Point", ZERO), replace(law, arguments=bar.given)))
            mixture = call("Mixture", Vector((_complement(share), share)), laws)
            return Sentence((subject,), "~", (replace(mixture, span=rest.span),), span=line.span)
    whole = call("where", Binary("==", subject, ZERO), zero, substituted(rest, {count: subject}))
    values = Binary(tree.MEMBER, subject, tree.Set((ZERO, tree.ELLIPSIS)), span=line.span)
    law = Call(DENSITY, (replace(whole, span=rest.span),), span=rest.span)
    return Sentence((subject,), "~", (law,), clauses=(values,), span=line.span)


def _complement(share: Node) -> Node:
    is_one = isinstance(share, Binary) and (share.operator, share.left) == ("-", ONE)
    return share.right if isinstance(share, Binary) and is_one else minus(ONE, share)


def without_integrals(draft: Draft) -> Draft:
    """`f(x) = g(x)/∫_a^b g(u) du` is `f(x) ∝ g(x)`, between a and b."""

    def normalised(line: Sentence) -> Sentence:
        event = event_of(line.left[0]) if line.relation == "=" else None
        match line.right:
            case (Binary("/", top, Call(name, (inside, variable, lower, upper))),) if (
                event and name == INTEGRAL
            ):
                subject = event.subjects[0]
                if substituted(inside, {variable: subject}) == top:
                    ends = (Binary("<", lower, subject), Binary("<", subject, upper))
                    others = (c for c in line.clauses if subject not in tree.walk(c))
                    return replace(line, relation="∝", right=(top,), clauses=(*others, *ends))
        return line

    named = {
        s.left[0]: s.right[0]
        for s in draft.sentences
        if s.relation == "=" and isinstance(s.right[0], Call) and s.right[0].name == INTEGRAL
    }
    kept = (substituted(s, named) for s in draft.sentences if s.left[0] not in named)
    return draft.with_sentences(map(normalised, kept))


def with_noise_moved(draft: Draft) -> Draft:
    """With a formula for the density of W, `log T = μ + σ W` has one for log T."""
    for source in draft.sentences:
        match source:
            case Sentence((target,), "~", (Call(name) as law,)) if name == DENSITY:
                noise = stem_of(target)
                users = [s for s in draft.sentences if s is not source and noise in names(*s.right)]
                if (
                    len(users) == 1
                    and not draft.is_data(noise)
                    and (drawn := _moved(draft, users[0], noise, law))
                ):
                    return draft.with_line(users[0], drawn, source)
    return draft


def _moved(draft: Draft, line: Sentence, noise: str | None, law: Call) -> Sentence | None:
    uses = [x for x in references(*line.right) if stem_of(x) == noise]
    parts = linear_parts(line.right[0], uses[0]) if uses else None
    if line.relation != "=" or not parts or not any(map(draft.is_data, subjects_of(line))):
        return None
    standard = over(minus(line.left[0], parts[0]), parts[1])
    changes = {x: standard for x in references(law) if stem_of(x) == noise}
    formula = over(substituted(law.arguments[0], changes), parts[1])
    return replace(line, relation="~", right=(replace(law, arguments=(formula,)),))
