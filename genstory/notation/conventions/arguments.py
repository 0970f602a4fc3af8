"""Arguments that books order or scale in several ways, told apart by what stands there."""

from collections.abc import Callable
from dataclasses import replace

from genstory.data.columns.table import Column
from genstory.library.families.registry import family_key, find_family
from genstory.names import canonical
from genstory.notation.draft import Draft, constraint
from genstory.notation.laws.families import root_of
from genstory.notation.terms import (
    ONE,
    ZERO,
    between_0_and_1,
    call,
    head_of,
    minus,
    numbered,
    over,
    stem_of,
    times,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Node, Sentence

_CHANCES = ("p", "pi", "theta", "omega", "psi", "phi", "q")
_TO_A_CHANCE = (
    "logit",
    "probit",
    "cloglog",
    "sigmoid",
    "invlogit",
    "logistic",
    "expit",
    "Φ",
    "Phi",
)


def with_usual_arguments(draft: Draft) -> Draft:
    return draft.with_sentences(line for s in draft.sentences for line in _in_sentence(draft, s))


def _in_sentence(draft: Draft, sentence: Sentence) -> list[Sentence]:
    match sentence:
        case Sentence((target,), "~", (Call(name, arguments, ()) as law,)):
            family = find_family(name)
            reading = _READINGS.get((family_key(family.name if family else name), len(arguments)))
        case Sentence(_, "~", (Call(_, ()) as law,)) if named := _by_keywords(law):
            return [replace(sentence, right=(replace(named, span=law.span),))]
        case _:
            return [sentence]
    plain = reading(draft, target, *arguments) if reading else None
    if not plain:
        return [sentence]
    bounds = []
    if reading is _beta_binomial:  # whose arguments are now products, which bound no name
        _, p, size = arguments
        ranges = {
            p: between_0_and_1(p),
            size: Binary(">", size, ZERO),
        }
        bounds = [bound for x, bound in ranges.items() if not _lines(draft, x)]
    line = replace(sentence, right=(replace(plain, span=law.span),))
    return [line, *(constraint(bound, law) for bound in bounds)]


def _by_keywords(law: Call) -> Call | None:
    given = {keyword.name: keyword.value for keyword in law.keywords}
    family = find_family(law.name)
    reading = _KEYWORD_READINGS.get((family_key(family.name) if family else "", *sorted(given)))
    return reading(**given) if reading else None


def _letter(node: Node) -> str:
    """`p` for `p̄_i` and `p₀`."""
    name = head_of(node).removesuffix("star")
    return canonical((numbered(name) or (name,))[0].rstrip("\u0304\u0305"))


def _lines(draft: Draft, node: Node) -> list[Sentence]:
    return [
        s
        for name, lines in draft.lines.items()
        if name.partition("_")[0] == head_of(node)
        for s in lines
    ]


def _is_whole(draft: Draft, node: Node) -> bool:
    size, column = draft.size(node), draft.column(head_of(node)) or _numbered_column(draft, node)
    if size is not None or column is None:
        return size is not None and size >= 1 and not size % 1
    return column.is_numeric and not (column.values[~column.missing] % 1).any()


def _numbered_column(draft: Draft, node: Node) -> Column | None:
    pair = numbered(stem_of(node) or "")
    return draft.column(f"{pair[0]}{pair[1]}") if pair else None


def _is_a_chance(draft: Draft, node: Node) -> bool:
    if not stem_of(node) or draft.column(head_of(node)):
        return False
    heads = (
        x.name for s in _lines(draft, node) for x in (*s.left, *s.right) if isinstance(x, Call)
    )
    return _letter(node) in _CHANCES or any(name in _TO_A_CHANCE for name in heads)


def _binomial(draft: Draft, target: Node, first: Node, second: Node) -> Call | None:
    is_swapped = _is_whole(draft, second) and value_of(second) != 1 and not _is_whole(draft, first)
    is_known = bool(stem_of(first)) and _is_a_chance(draft, first)
    return call("Binomial", second, first) if is_swapped and is_known else None


def _b(draft: Draft, target: Node, first: Node, second: Node) -> Call | None:
    """A column of counts has no Beta law, and one of fractions no Binomial."""
    if not draft.column(head_of(target)):
        return None
    if not _is_whole(draft, target):
        return call("Beta", first, second)
    return _binomial(draft, target, first, second) or call("Binomial", first, second)


def _beta_binomial(draft: Draft, target: Node, n: Node, p: Node, size: Node) -> Call | None:
    is_by_mean = (_is_a_chance(draft, p) or _letter(p) == "mu") and _letter(p) not in ("q", "theta")
    if not is_by_mean or _letter(size) not in ("theta", "kappa", "phi"):
        return None
    return _by_chance(n, p, size)


def _by_chance(size: Node, prob: Node, theta: Node) -> Call:
    return call("BetaBinomial", size, times(prob, theta), times(minus(ONE, prob), theta))


def _inflated(draft: Draft, target: Node, *arguments: Node) -> Call | None:
    """ψ is as often the share that is not inflated."""
    shares = [x for x in arguments[:2] if _is_a_chance(draft, x)]
    if len(shares) != 1 or _letter(shares[0]) == "psi":
        return None
    rest = [x for x in arguments if x is not shares[0]]
    laws = call("Point", ZERO), call("NegativeBinomial" if rest[1:] else "Poisson", *rest)
    return call("Mixture", tree.Vector((shares[0], minus(ONE, shares[0]))), tree.Vector(laws))


def _negative_binomial(draft: Draft, target: Node, successes: Node, p: Node) -> Call | None:
    """It counts failures, if some count is too small to be one of trials."""
    column, size = draft.column(head_of(target)), draft.size(successes)
    if not (column and column.is_numeric and _letter(p) in ("p", "pi") and _is_a_chance(draft, p)):
        return None
    is_free = _letter(successes) == "r" and size is None and draft.facts.is_a_book
    counts_failures = (column.values < (1 if is_free else size or 0)).any()
    return call("NegativeBinomial", n=successes, p=p) if counts_failures else None


def _gamma(draft: Draft, target: Node, mean: Node, shape: Node) -> Call | None:
    is_by_mean = _letter(mean) == "mu" and _letter(shape) in ("nu", "r", "k", "alpha", "shape")
    return call("Gamma", shape, over(shape, mean)) if is_by_mean else None


_READINGS: dict[tuple[str, int], Callable[..., Call | None]] = {
    ("binomial", 2): _binomial,
    ("b", 2): _b,
    ("betabinomial", 3): _beta_binomial,
    ("negativebinomial", 2): _negative_binomial,
    ("zip", 2): _inflated,
    ("zipoisson", 2): _inflated,
    ("zinb", 3): _inflated,
    ("gamma", 2): _gamma,
    ("g", 2): _gamma,
}
_KEYWORD_READINGS: dict[tuple[str, ...], Callable[..., Call]] = {
    ("gamma", "mean", "shape"): lambda mean, shape: call("Gamma", shape, over(shape, mean)),
    ("gamma", "mean", "var"): lambda mean, var: call("Gamma", mu=mean, sigma=root_of(var)),
    ("betabinomial", "prob", "size", "theta"): _by_chance,
}
