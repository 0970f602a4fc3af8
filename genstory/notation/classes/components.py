"""A mixture of formulas, `p(x) = Σ_k π_k f_k(x)`, draws a class and then x from its formula."""

from dataclasses import replace
from functools import reduce

from genstory.library.families.registry import find_family
from genstory.notation.draft import Draft, constraint
from genstory.notation.laws.events import event_of
from genstory.notation.laws.families import is_law
from genstory.notation.terms import call, factors_of, head_of, names, terms_of
from genstory.syntax import tree
from genstory.syntax.tree import (
    ELLIPSIS,
    Binary,
    Call,
    Conditional,
    Name,
    Node,
    Reduction,
    Sentence,
)


def with_hidden_classes(draft: Draft) -> Draft:
    draft = draft.with_sentences(s for s in draft.sentences if not _is_said_of_weights(draft, s))
    draft = draft.with_sentences(_as_classes(draft, s) for s in draft.sentences)
    for line in draft.sentences:
        match line:
            case Sentence((left,), "=", (Reduction("sum", Name(letter)) as whole,)) if event_of(
                left
            ):
                return _drawn(draft, line, whole, letter) or draft
    return draft


def _as_classes(draft: Draft, line: Sentence) -> Sentence:
    """Beside `z ~ Multinomial(φ)`, `Σ_{j=1}^k φ_j = 1` says only how many classes z has."""
    match line:
        case Sentence((Reduction("sum", _, first, last, term),), "=", (tree.Number(1),)):
            for other in draft.sentences:
                match other:
                    case Sentence((z,), "~", (Call(_, (Name(p),)) as law,)) if p == head_of(
                        term
                    ) and _takes_shares(law):
                        ends = (first or tree.Number(1), ELLIPSIS, last or Name("{size}"))
                        listed = Binary(tree.MEMBER, z, tree.Set(ends), span=line.span)
                        return constraint(listed, line)
        case Sentence(_, "~", (Call(_, (Name(p),)) as law,)) if _takes_shares(law):
            idle = [Binary(">=", x, tree.Number(0)) for x in tree.names_in(line) if head_of(x) == p]
            return replace(line, clauses=tuple(c for c in line.clauses if c not in idle))
    return line


def _takes_shares(law: Call) -> bool:
    family = find_family(law.name)
    return bool(family and (family.is_multinomial or family.is_categorical))


def _weights(draft: Draft) -> set[Node]:
    sums = (
        x
        for x in tree.walk(*(x for s in draft.sentences for x in s.right))
        if isinstance(x, Reduction)
    )
    return {factors_of(x.term)[0] for x in sums if any(map(is_law, factors_of(x.term)))}


def _chances(draft: Draft) -> set[Node]:
    """The A_ij of `P(x_t = j | x_{t-1} = i) = A_ij`."""
    return {s.right[0] for s in draft.sentences if s.relation == "=" and event_of(s.left[0])}


def _is_said_of_weights(draft: Draft, sentence: Sentence) -> bool:
    """`0 ≤ π_k ≤ 1` and `Σ_k π_k = 1` hold for any mixture."""
    match sentence:
        case Sentence((Reduction("sum", term=term),), "=", (tree.Number(1),)):
            return term in _weights(draft) | _chances(draft)
        case Sentence((Binary("+") as whole,), "=", (tree.Number(1),)):
            return {*map(head_of, terms_of(whole))} <= {*map(head_of, _weights(draft))} - {""}
        case Sentence((condition,), ""):
            numbers = {x.value for x in tree.walk(condition) if isinstance(x, tree.Number)}
            return (
                numbers <= {0, 1}
                and bool(names(condition))
                and {*tree.names_in(condition)} <= _weights(draft)
            )
    return False


def _drawn(draft: Draft, line: Sentence, whole: Reduction, letter: str) -> Draft | None:
    (weight, *rest), event = factors_of(whole.term), event_of(line.left[0])
    is_a_weight = isinstance(weight, Name) and weight.name.partition("_")[2] == letter
    if not event or not is_a_weight or not rest or any(map(is_law, rest)) or not whole.last:
        return None
    own = next((s for s in draft.sentences if s.relation == "=" and [*s.left] == rest), None)
    formula = (
        own.right[0]
        if own
        else reduce(lambda a, b: Binary(tree.BESIDE, a, b, span=whole.span), rest)
    )
    row = "".join(name.partition("_")[2] for name in names(*event.subjects))
    hidden = Name(f"{draft.new_name('z', 'c')}_{row}".rstrip("_"), span=weight.span)
    values = tree.Set((whole.first or tree.Number(1), ELLIPSIS, whole.last), span=whole.span)
    listed = Binary(tree.MEMBER, whole.index, values, span=whole.span)
    law = replace(call("Categorical", weight), span=weight.span)
    given = Conditional(event.subjects, (Binary("==", hidden, whole.index, span=whole.span),))
    lines = (
        Sentence((hidden,), "~", (law,), clauses=(listed,), span=line.span),
        replace(line, left=(Call("p", (given,), span=line.left[0].span),), right=(formula,)),
    )
    kept = (s for s in draft.sentences if s is not own)
    return draft.with_sentences(x for s in kept for x in (lines if s is line else [s]))
