"""What a book says twice: `X = x` after a bar, `E(y)` for a law's mean, `x ~ f(x; θ)` beside f."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.laws.families import arguments_of, is_family
from genstory.notation.terms import from_the_top, references, stem_of, substituted
from genstory.syntax import tree
from genstory.syntax.operators import PROBABILITIES
from genstory.syntax.tree import Binary, Call, Conditional, Name, Node, Sentence

_BY_THEIR_MEAN = ("Normal", "Poisson", "Bernoulli", "NegativeBinomial", "Laplace", "Logistic")


def without_restatements(draft: Draft) -> Draft:
    values = dict(_values_of_columns(draft))
    heads = {
        s.left[0].name
        for s in draft.sentences
        if s.relation in ("=", "∝") and isinstance(s.left[0], Call)
    }
    sentences = (
        _probability_first(substituted(s, values))
        for s in draft.sentences
        if not _is_by_formula(s, heads)
    )
    solved = (from_the_top(s, lambda node: _mean(draft, node)) for s in sentences)
    return draft.with_sentences(s for s in solved if s.relation != "=" or s.left != s.right)


def _stem(node: Node) -> str:
    return (stem_of(node) or "").partition("_")[0]


def _values_of_columns(draft: Draft) -> Iterator[tuple[Node, Node]]:
    """After `| X = x`, x is X throughout the story."""
    bars = (n for n in tree.walk(*draft.sentences) if isinstance(n, Conditional | Sentence))
    for condition in (condition for bar in bars for condition in bar.given):
        match condition:
            case Binary("==", upper, lower) if _stem(lower) == _stem(upper).lower() != _stem(upper):
                is_data = draft.column(_stem(upper)) and not draft.column(_stem(lower))
                is_data = is_data and not any(
                    _stem(lower) in n.partition("_")[2] for n in draft.names
                )
                for name in draft.names if is_data else ():
                    if _stem(Name(name)) == _stem(lower) and not draft.line_of(name, "~"):
                        yield Name(name), Name(_stem(upper) + name.removeprefix(_stem(lower)))


def _is_by_formula(sentence: Sentence, heads: set[str]) -> bool:
    law = sentence.right[0] if sentence.relation == "~" and sentence.right else None
    return (
        isinstance(law, Call)
        and law.name in heads & {"f", "p", "g", "π"}
        and not is_family(law.name)
    )


def _probability_first(sentence: Sentence) -> Sentence:
    """`p = P(y = 1)` is `P(y = 1) = p`, and `p = P(y = 1) = …` defines p too."""
    match sentence:
        case Sentence((name,), "=", (Call(head, (Binary("==") | Conditional(),)) as event, *rest)):
            if head in PROBABILITIES and stem_of(name):
                return replace(sentence, left=(event,), right=(name, *rest))
    return sentence


def _mean(draft: Draft, node: Node) -> Node | None:
    """The name that the law of y has for its mean, in place of `E(y | x)`."""
    match node:
        case Call("E" | "𝔼", (Conditional((inner,)) | inner,)) | tree.Index(
            Name("E" | "𝔼"), (inner,)
        ):
            lines = (s for s in draft.sentences if s.relation == "~" and s.right)
            laws = (s.right[0] for s in lines if _stem(s.left[0]) == _stem(inner) != "")
            read = None if draft.has_meaning("E") else arguments_of(next(laws, node))
            if read and read[0].name in _BY_THEIR_MEAN:
                mean = read[1].get(read[0].arguments[0].name)
                return mean if mean is not None and [*references(mean)] == [mean] else None
    return None
