"""A weighted sum of distributions is a `Mixture`."""

from dataclasses import replace

from genstory.errors import StoryError
from genstory.notation.draft import Draft
from genstory.notation.laws.families import is_law
from genstory.notation.terms import (
    call,
    factors_of,
    indexes_of,
    numbered,
    product,
    stem_of,
    substituted,
    terms_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import Call, Name, Node, Number, Sentence, Vector

MAXIMUM_COMPONENTS = 100


def as_mixtures(draft: Draft) -> Draft:
    return draft.with_sentences(_in_sentence(draft, sentence) for sentence in draft.sentences)


def _in_sentence(draft: Draft, sentence: Sentence) -> Sentence:
    if sentence.relation != "~" or not sentence.right:
        return sentence
    law = sentence.right[0]
    if isinstance(law, Call) and law.name == "sum" and len(law.arguments) == 1:
        return _summed(draft, sentence, law)
    if isinstance(law, Call):
        return sentence
    parts = [_weighted(term, law) for term in terms_of(law)]
    if len(parts) == 1:
        raise _not_a_law(law, has_law=True)
    weights = [weight for weight, _ in parts]
    pairs = [numbered(stem_of(weight) or "") for weight in weights]
    is_one_vector = all(p and pairs[0] and p[0] == pairs[0][0] for p in pairs) and not any(
        draft.has_meaning(stem_of(w) or "") for w in weights
    )
    shares = (
        Name(pairs[0][0], span=weights[0].span)
        if is_one_vector and pairs[0]
        else Vector(tuple(weights))
    )
    if len({stem_of(w) for w in weights}) == 1 and all(indexes_of(w) for w in weights):
        shares = Name(stem_of(weights[0]) or "", span=weights[0].span)
    mixture = call("Mixture", shares, Vector(tuple(component for _, component in parts)))
    return replace(sentence, right=(replace(mixture, span=law.span),))


def _weighted(term: Node, whole: Node) -> tuple[Node, Node]:
    factors = factors_of(term)
    laws = [factor for factor in factors if is_law(factor)]
    if len(laws) != 1 or len(factors) == 1:
        raise _not_a_law(whole, has_law=any(map(is_law, tree.walk(whole))))
    return product(factor for factor in factors if factor is not laws[0]), laws[0]


def _not_a_law(whole: Node, has_law: bool) -> StoryError:
    fix = "A distribution follows ~, as in y ~ Normal(a + b*x, sigma); = defines a name."
    if has_law:
        fix = "Put arithmetic inside the brackets. A mixture is p N(a, 1) + (1 - p) N(b, 1)."
    return StoryError(
        "this is not a distribution, nor a weighted sum of them.", whole.span, fix=fix
    )


def _summed(draft: Draft, sentence: Sentence, law: Call) -> Sentence:
    """`Σ_k π_k N(μ_k, σ_k²)`, whose range was put at the line's end."""
    weight, component = _weighted(law.arguments[0], law)
    letter = next((i for i in indexes_of(weight)[-1:] if isinstance(i, Name)), Name(""))
    loops = (r for s in (sentence, *draft.sentences) for r in s.ranges if r.index == letter.name)
    loop = next(loops, None)
    first, last = (draft.size(loop.first), draft.size(loop.last)) if loop else (None, None)
    if first is None or last is None or not 0 < last - first < MAXIMUM_COMPONENTS:
        fix = f"Write Σ_{{k=1}}^{{3}}, or add a line K = 3. The limit is {MAXIMUM_COMPONENTS}."
        raise StoryError("nothing says how many components there are.", law.span, fix=fix)
    each = (
        substituted(component, {letter: Number(k, span=letter.span)})
        for k in range(int(first), int(last) + 1)
    )
    mixture = call("Mixture", weight, Vector(tuple(each)))
    return replace(sentence, right=(replace(mixture, span=law.span),))
