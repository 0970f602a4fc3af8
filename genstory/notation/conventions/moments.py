"""`E(y) = …` and `var(y) = …` beside the law of y: they give its arguments, or are checked."""

from collections.abc import Callable
from dataclasses import replace

from genstory.errors import StoryError
from genstory.library.families.registry import family_key, find_family
from genstory.notation.draft import Draft
from genstory.notation.identities import are_equal
from genstory.notation.terms import (
    ONE,
    TWO,
    call,
    from_the_top,
    head_of,
    minus,
    number,
    over,
    plus,
    stem_of,
    times,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Conditional, Index, Name, Node, Sentence

type Reading = Callable[..., tuple[Call, Node, Node]]  # from the arguments: law, mean, variance

_MOMENTS = {"E": "mean", "𝔼": "mean", "var": "var", "Var": "var", "V": "var", "VAR": "var"}


def _square(x: Node) -> Node:
    return Binary("^", x, TWO)


def _inflated(share: Node, rate: Node) -> tuple[Call, Node, Node]:
    mean = times(minus(ONE, share), rate)
    return call("ZIP", share, rate), mean, times(mean, plus(ONE, times(share, rate)))


# By a family's key, the ways in which books mean its arguments. The first is the plain language's.
_READINGS: dict[str, tuple[Reading, ...]] = {
    "poisson": (lambda m: (call("Poisson", m), m, m),),
    "bernoulli": (lambda p: (call("Bernoulli", p), p, times(p, minus(ONE, p))),),
    "binomial": (
        lambda n, p: (call("Binomial", n, p), times(n, p), times(times(n, p), minus(ONE, p))),
    ),
    "normal": (
        lambda m, v: (call("N", m, v), m, v),
        lambda m, s: (call("Normal", m, sd=s), m, _square(s)),
    ),
    "negativebinomial": (
        lambda m, k: (call("NegativeBinomial", m, k), m, plus(m, over(_square(m), k))),
        lambda m, a: (call("NegativeBinomial", m, over(ONE, a)), m, plus(m, times(a, _square(m)))),
        lambda m, a: (call("NegativeBinomial", m, over(m, a)), m, plus(m, times(a, m))),
    ),
    "gamma": (
        lambda a, b: (call("Gamma", a, b), over(a, b), over(a, _square(b))),
        lambda a, s: (call("Gamma", a, scale=s), times(a, s), times(a, _square(s))),
        lambda m, k: (call("Gamma", k, over(k, m)), m, over(_square(m), k)),
        lambda m, d: (call("Gamma", over(ONE, d), scale=times(m, d)), m, times(d, _square(m))),
    ),
    "exponential": (
        lambda r: (call("Exponential", r), over(ONE, r), over(ONE, _square(r))),
        lambda m: (call("Exponential", scale=m), m, _square(m)),
    ),
    "zip": (lambda a, b: _inflated(a, b), lambda a, b: _inflated(b, a)),
    "inversegamma": (  # IG is the inverse Gaussian too
        lambda m, d: (call("Wald", mu=m, lam=over(ONE, d)), m, times(d, Binary("^", m, number(3)))),
        lambda m, k: (call("Wald", mu=m, lam=k), m, over(Binary("^", m, number(3)), k)),
    ),
}
_BY_THEIR_MEAN = ("poisson", "bernoulli", "normal", "negativebinomial", "laplace", "logistic")
_INITIALS = {"P": "poisson", "G": "gamma", "B": "binomial", "ZIP": "zip"}


def without_moments(draft: Draft) -> Draft:
    subjects = dict.fromkeys(
        found[1] for x in tree.walk(*draft.sentences) if (found := _moment(draft, x))
    )
    for subject in subjects:
        lines = (s for s in draft.sentences if s.relation == "~" and head_of(s.left[0]) == subject)
        line = next(lines, None)
        if line and line.right and isinstance(line.right[0], Call) and not line.right[0].keywords:
            draft = _settled(draft, line, line.right[0], subject)
    return draft


def _moment(draft: Draft, node: Node) -> tuple[str, str] | None:
    """("mean", "y") for `E(y_i | x_i)`."""
    match node:
        case Call(name, (Conditional((inner,)) | inner,)) | Index(Name(name), (inner,)):
            is_free = name in _MOMENTS and not draft.has_meaning(name)
            return (_MOMENTS[name], head_of(inner)) if is_free and stem_of(inner) else None
    return None


def _settled(draft: Draft, line: Sentence, law: Call, subject: str) -> Draft:
    family = find_family(law.name)
    key = family_key(family.name) if family else _INITIALS.get(law.name, "")
    said = {
        found[0]: s
        for s in draft.sentences
        if s.relation == "=" and (found := _moment(draft, s.left[0])) and found[1] == subject
    }
    given = {kind: s.right[-1] for kind, s in said.items()}
    mean = law.arguments[0] if law.arguments and key in _BY_THEIR_MEAN else None
    if not law.arguments or _moment(draft, law.arguments[0]):  # Y ~ Poisson, Y ~ N(E(Y), σ²)
        row = (stem_of(line.left[0]) or "").removeprefix(subject)
        mean = Name(draft.new_name("μ", "m") + row, span=law.span)
        spread = [given["var"]] if "var" in given and key == "normal" else []
        law = replace(law, arguments=(mean, *(law.arguments[1:] or spread)))
    is_defined_here = mean is not None and bool(stem_of(mean)) and stem_of(mean) not in draft.lines
    is_defined_here = is_defined_here and (len(said["mean"].right) == 1 if "mean" in said else True)
    spent = [s for kind, s in said.items() if kind == "var" or not is_defined_here]
    checked = {kind: s.right[0] for kind, s in said.items() if s in spent}
    plain = _agreeing(draft, key, law, checked, spent) if checked else law

    def rule(node: Node) -> Node | None:
        is_mean = _moment(draft, node) == ("mean", subject)
        return mean if is_mean and mean and stem_of(mean) else None

    lines = (replace(s, right=(plain,)) if s is line else s for s in draft.sentences)
    rest = (x for s in lines for x in (_rest_of(s) if s in spent else [from_the_top(s, rule)]))
    return draft.with_sentences(s for s in rest if s.relation != "=" or s.left != s.right)


def _rest_of(sentence: Sentence) -> list[Sentence]:
    """What `E(y) = μ = …` says besides."""
    first, *others = sentence.right
    return [replace(sentence, left=(first,), right=tuple(others))] if others else []


def _agreeing(
    draft: Draft, key: str, law: Call, given: dict[str, Node], lines: list[Sentence]
) -> Call:
    for reading in _READINGS.get(key, ()):
        if reading.__code__.co_argcount == len(law.arguments):
            plain, *moments = reading(*law.arguments)
            pairs = ((given.get(kind), x) for kind, x in zip(("mean", "var"), moments, strict=True))
            if all(x is None or _is_same(draft, x, moment) for x, moment in pairs):
                return replace(plain, span=law.span)
    fix = "Mend it, or leave it out: the distribution says all."
    span = lines[-1].span if lines else law.span
    raise StoryError(f"this is not known to agree with {law.span.text}.", span, fix=fix)


def _is_same(draft: Draft, one: Node, other: Node) -> bool:
    def written_out(node: Node) -> Node | None:
        line = draft.line_of(stem_of(node), "=") if isinstance(node, Name) else None
        return line.right[-1] if line else None

    return are_equal(one, other) or are_equal(*(from_the_top(x, written_out) for x in (one, other)))
