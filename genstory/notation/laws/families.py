"""Families as books write them: `t_ν(μ, σ²)`, `Inv-χ²`, `N_p`, `N⁺`, `δ_0`, `NIW`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from genstory.errors import StoryError
from genstory.library.families.family import Family
from genstory.library.families.registry import family_key, find_family
from genstory.names import canonical
from genstory.notation.draft import Draft
from genstory.notation.terms import (
    INFINITY,
    ONE,
    PRODUCTS,
    TWO,
    ZERO,
    call,
    conjuncts_of,
    head_of,
    negative,
    number,
    numbered,
    over,
    stem_of,
    times,
)
from genstory.syntax import tree
from genstory.syntax.edits import replacing
from genstory.syntax.operators import INDICATORS
from genstory.syntax.tree import Binary, Call, Name, Node, Sentence, Vector


def is_square(node: Node) -> bool:
    return isinstance(node, Binary) and node.operator == "^" and node.right == TWO


def root_of(variance: Node) -> Node:
    return (
        variance.left
        if isinstance(variance, Binary) and is_square(variance)
        else call("sqrt", variance)
    )


def _inverse_chi_squared(nu: Node, square: Node | None = None) -> Call:
    return call("InverseGamma", over(nu, TWO), over(times(nu, square) if square else ONE, TWO))


def _student(nu: Node, mu: Node = ZERO, spread: Node = ONE) -> Call | None:
    """A book's third argument is a squared scale, and a program's a scale."""
    if is_square(mu) and not is_square(spread):  # T(μ, σ², ν)
        nu, mu, spread = spread, nu, mu
    elif isinstance(nu, Binary) and nu.operator != "/" and isinstance(spread, tree.Number):
        fix = "Name the arguments: StudentT(nu=…, mu=…, sigma=…)."
        raise StoryError("this stands where the degrees of freedom go.", nu.span, fix=fix)
    return call("StudentT", nu, mu, root_of(spread)) if is_square(spread) or spread == ONE else None


def _log_normal(mu: Node, spread: Node) -> Call | None:
    return call("LogNormal", mu, var=spread) if is_square(spread) else None


def _bivariate(first: Node, second: Node, one: Node, two: Node, rho: Node) -> Call:
    """The means, the sds or their squares, and the correlation."""
    a, b = (root_of(x) if is_square(x) else x for x in (one, two))
    between = times(rho, times(a, b))
    squares = [x if x == ONE else Binary("^", x, TWO) for x in (a, b)]
    matrix = Vector((Vector((squares[0], between)), Vector((between, squares[1]))))
    return call("MvNormal", Vector((first, second)), matrix)


def _halved(name: str) -> Callable[..., Call | None]:
    return lambda zero, spread: call(name, spread) if zero == ZERO else None


# By the family's key and the number of arguments, those of a subscript included.
_SPELLINGS: dict[tuple[str, int], Callable[..., Call | None]] = {
    **{(key, n): _student for key in ("t", "studentt", "student") for n in (1, 3)},
    **{
        (key, n): _inverse_chi_squared
        for key in ("invchi2", "inversechi2", "scaledinvchi2", "scaledinversechi2", "scaleinvchi2")
        for n in (1, 2)
    },
    **{(key, 2): _halved("HalfCauchy") for key in ("halfcauchy", "cauchy+", "c+")},
    **{(key, 2): _halved("HalfNormal") for key in ("halfnormal", "normal+", "hn")},
    **{
        (key, 2): lambda zero, v: call("HalfNormal", var=v) if zero == ZERO else None
        for key in ("n+", "halfn")
    },
    **{
        (key, 3): lambda nu, zero, s: (
            call("HalfStudentT", nu, root_of(s) if is_square(s) else s) if zero == ZERO else None
        )
        for key in ("halft", "t+", "halfstudentt")
    },
    **{(key, 2): _log_normal for key in ("ln", "lognormal", "logn", "lognorm")},
    **{(key, 2): lambda mu, v: call("N", mu, v) for key in ("nid", "niid", "iin", "in", "wn")},
    ("logistic", 2): lambda mu, s: call("Logistic", mu, root_of(s)) if is_square(s) else None,
    ("vonmises", 2): lambda mu, kappa: call("VonMises", mu, kappa),
    **{(key, 2): lambda mu, k: call("Wald", mu, k) for key in ("inversegaussian", "invgaussian")},
    ("stdnormal", 0): lambda: call("Normal", ZERO, ONE),
    **{(key, 5): _bivariate for key in ("bivariatenormal", "bvn", "n", "n2")},
    **{(key, 1): lambda p: call("Categorical", p) for key in ("multinomial", "mult", "multi")},
    ("logistic", 0): lambda: call("Logistic", ZERO, ONE),
    ("delta", 1): lambda at: call("Point", at),
}
# Letters that name a family only straight after ~.
_INITIALS = {("Gamma", 2): "Gamma", ("G", 2): "Gamma", ("C", 2): "Cauchy", ("P", 1): "Poisson"}
_INITIALS |= {("E", 1): "Exponential", ("D", 1): "Dirichlet"}
_JOINT = {
    **dict.fromkeys(("normalinversewishart", "normalinvwishart", "niw"), "NIW"),
    **dict.fromkeys(("normalinversegamma", "normalinvgamma", "nig"), "NIG"),
    **dict.fromkeys(("normalgamma", "ng"), "NG"),
    **dict.fromkeys(("normalinvchi2", "ninvchi2", "nix"), "NIX"),
}
# Stan's names: the family, the inverse link, and the place of the argument that takes it.
_LINKED = {
    "bernoullilogit": ("Bernoulli", "sigmoid", 0),
    "binomiallogit": ("Binomial", "sigmoid", 1),
    "categoricallogit": ("Categorical", "softmax", 0),
    "poissonlog": ("Poisson", "exp", 0),
    "negbinomial2": ("NegativeBinomial", "", 0),
    "negbinomial2log": ("NegativeBinomial", "exp", 0),
}
_KEYS = {key for key, _ in _SPELLINGS} | set(_JOINT)
_DIMENSION = re.compile(r"[1-9][0-9]*|[1-9]?[^\W\d][ijt0-9]?")
_WITH_DEGREES = (
    "t",
    "t+",
    "halft",
    "studentt",
    "chi2",
    "wishart",
    "invwishart",
    "inversewishart",
    "iw",
    "delta",
)


def _parts(name: str) -> tuple[str, str]:
    """A family's key, and its subscript."""
    if find_family(name):
        return family_key(name), ""
    stem, subscript = re.fullmatch(
        "(.*?)(?:_([^_⁺]+)|([₀-₉]+))?(?=⁺?$)⁺?", name.replace("_⁺", "⁺")
    ).group(1, 2)  # type: ignore[union-attr]
    lowered = re.search("[₀-₉]+", name)
    subscript = subscript or (family_key(lowered[0]) if lowered else "")
    return family_key(stem + "⁺" * name.endswith("⁺")), subscript


def is_family(name: str) -> bool:
    key = _parts(name)[0]
    return key in _KEYS or family_key(name) in _LINKED or find_family(key) is not None


def is_law(node: Node) -> bool:
    """`σ(…)`, `exp(…)` and `logistic(…)` are functions, though families go by those names too."""
    is_function = (
        isinstance(node, Call)
        and node.name in ("exp", "logistic", "ln", "Γ")
        and len(node.arguments) == 1
    )
    return isinstance(node, Call) and is_family(node.name) and not is_function


def plain_families(draft: Draft) -> Draft:
    return draft.with_sentences(line for s in draft.sentences for line in _in_sentence(s))


def _in_sentence(sentence: Sentence) -> Iterator[Sentence]:
    if sentence.relation != "~" or not sentence.right:
        yield sentence
        return
    law = sentence.right[0]
    if isinstance(law, Call) and _parts(law.name)[0] in _JOINT and not find_family(law.name):
        yield from _joint(sentence, law)
        return
    modifiers = tuple(_truncation(modifier, sentence) for modifier in sentence.modifiers)
    match law:
        case Binary(sign, Call() as inner, Call() | Binary() as cut) if sign in PRODUCTS and is_law(
            inner
        ):
            cut = cut if isinstance(cut, Call) else call("I", cut)
            if (modifier := _truncation(cut, sentence)).name == "truncated":
                law, modifiers = inner, (modifier, *modifiers)
    yield replace(sentence, right=(_laws(law, sentence.left),), modifiers=modifiers)


def _laws(node: Node, drawn: tuple[Node, ...]) -> Node:
    """The law, or each law in a sum of them."""
    match node:
        case Name(name) if _parts(name)[0] == "delta" and _parts(name)[1]:
            return _spelled(Call(name, span=node.span))
        case Call(name, (tree.Conditional(subjects, given),)):
            kept = subjects if _are_arguments(name, subjects, len(given), drawn) else ()
            return _spelled(replace(node, arguments=(*kept, *given)))
        case Call(name, (Binary("==", subject, at),)) if name in INDICATORS and subject in drawn:
            return replace(call("Point", at), span=node.span)
        case Call():
            return _spelled(node, drawn)
        case Binary() | tree.Cases() | tree.Branch() | tree.Reduction():
            return tree.with_children(node, lambda child: _laws(child, drawn))
    return node


def _are_arguments(name: str, first: tuple[Node, ...], rest: int, drawn: tuple[Node, ...]) -> bool:
    """`Multinomial(n; p)` and `N(μ; σ²)` start with an argument, and not with the value."""
    family = find_family(name)
    if not family or {*first[:1]} & {*drawn}:
        return False
    is_value = {head_of(x).lower() for x in first} & {head_of(x).lower() for x in drawn}
    return family.has_trials or (len(first) + rest == len(family.arguments) and not is_value)


def _spelled(law: Call, drawn: tuple[Node, ...] = ()) -> Node:
    key, subscript = _parts(law.name)
    arguments = law.arguments
    name = _INITIALS.get((canonical(law.name), len(arguments)), law.name)
    if canonical(law.name) == "B" and len(arguments) == 2:
        head = replace(law.span, end=law.span.start + 1)
        edits = replacing(head, "Binomial", "Beta") if head.text == "B" else []
        raise StoryError("B may be two families.", head, fix="Write Binomial or Beta.", edits=edits)
    family = find_family(law.name)
    stems = {(numbered(stem_of(x) or "") or (x,))[0] for x in arguments}
    if family and family.is_multinomial and len(arguments) > 2 and len(stems) == 1:
        return replace(law, name="Categorical")
    if family and family.is_multinomial and len(arguments) > 2:
        arguments = (arguments[0], Vector(arguments[1:], span=law.span))
    match arguments:  # N(μ, σ² = 4)
        case (mean, Binary("==", square, value)) if (
            is_square(square) and family and family.takes_variance
        ):
            return replace(call(law.name, mean, var=value), span=law.span)
    if linked := _linked(law):
        return linked
    if subscript in map(stem_of, drawn) and key not in _WITH_DEGREES:  # Norm_y[μ, σ²]
        return _spelled(replace(law, name=law.name.rpartition("_")[0]))
    if subscript and key not in _WITH_DEGREES and not _is_dimension(key, subscript):
        return law  # another family, as `Poisson_trunc` would be
    if subscript and is_family(law.name):
        degrees = (
            number(float(subscript)) if subscript.isdecimal() else Name(subscript, span=law.span)
        )
        arguments = (degrees, *arguments) if key in _WITH_DEGREES else arguments
        name = law.name.rpartition("_")[0] or law.name.rstrip("₀₁₂₃₄₅₆₇₈₉")
    if (
        key == "t"
        and subscript
        and len(arguments) == 3
        and not is_square(arguments[2])
        and arguments[2] != ONE
    ):
        fix = "Write the last argument as a square, σ², or write StudentT(ν, μ, σ)."
        raise StoryError("this may be a scale or its square.", arguments[2].span, fix=fix)
    spelling = _SPELLINGS.get((key, len(arguments)))
    plain = (
        spelling(*arguments) if spelling and not law.keywords and law.name != "StudentT" else None
    )
    return replace(plain or replace(law, name=name, arguments=arguments), span=law.span)


def _linked(law: Call) -> Call | None:
    """Stan's `bernoulli_logit(η)` is `Bernoulli(sigmoid(η))`."""
    name, inverse, place = _LINKED.get(family_key(law.name), ("", "", 0))
    if not name or law.keywords or place >= len(law.arguments):
        return None
    arguments = list(law.arguments)
    if inverse:
        arguments[place] = replace(call(inverse, arguments[place]), span=arguments[place].span)
    return replace(law, name=name, arguments=tuple(arguments))


def _is_dimension(key: str, subscript: str) -> bool:
    """Whether the subscript only says how long a vector is, as in `N_p` and `Dir_K`."""
    family = find_family(key)
    has_vectors = key in _JOINT or bool(family and (family.has_axis or family.is_gaussian))
    return has_vectors and _DIMENSION.fullmatch(subscript) is not None


def _truncation(modifier: Call, sentence: Sentence) -> Call:
    """`N(0, 1) I(θ > 0)` and `N(0, 1) T(0, ∞)`."""
    if modifier.name not in (*INDICATORS, "T") or len(sentence.left) != 1:
        return modifier
    ends = list(modifier.arguments)
    if len(ends) == 1:
        ends = [negative(INFINITY), INFINITY]
        for part in conjuncts_of(modifier.arguments[0]):
            if not isinstance(part, Binary) or part.operator not in ("<", "<=", ">", ">="):
                return modifier
            low, high = (part.left, part.right)[:: 1 if "<" in part.operator else -1]
            if sentence.left[0] not in (low, high):
                return modifier
            ends = [ends[0], high] if low == sentence.left[0] else [low, ends[1]]
    return replace(call("truncated", *ends), span=modifier.span)


def _joint(sentence: Sentence, law: Call) -> Iterator[Sentence]:
    """A mean and its spread, drawn together, are the spread and then the mean."""
    targets = sentence.left[0].elements if isinstance(sentence.left[0], Vector) else sentence.left
    kind = _JOINT[_parts(law.name)[0]]
    if len(targets) != 2 or len(law.arguments) != 4:
        fix = "Write (μ, Σ) ~ NIW(μ0, κ, Ψ, ν), or (μ, σ²) ~ NIG(μ0, κ, a, b)."
        raise StoryError(
            f"{law.name} draws two names, and takes four arguments.", law.span, fix=fix
        )
    (mean, spread), (centre, count, third, fourth) = targets, law.arguments
    if kind == "NIX":
        fix = "Write σ² ~ Inv-χ²(ν, s²) and μ ~ N(μ0, σ²/κ)."
        raise StoryError(
            f"books order the arguments of {law.name} in several ways.", law.span, fix=fix
        )
    laws = {
        "NIW": (
            call("InverseWishart", fourth, third),
            call("MvNormal", centre, over(spread, count)),
        ),
        "NIG": (
            call("InverseGamma", third, fourth),
            call("Normal", centre, var=over(spread, count)),
        ),
        "NG": (
            call("Gamma", third, fourth),
            call("Normal", centre, precision=times(count, spread)),
        ),
    }
    for target, plain in zip((spread, mean), laws[kind], strict=True):
        yield replace(sentence, left=(target,), right=(replace(plain, span=law.span),))


def arguments_of(law: Node) -> tuple[Family, dict[str, Node]] | None:
    """The family and its arguments by name, with a Normal's spread as `sigma` or as `var`."""
    family = find_family(law.name) if isinstance(law, Call) else None
    if (
        not isinstance(law, Call)
        or family is None
        or len(law.arguments) + len(law.keywords) != len(family.arguments)
    ):
        return None
    given = {a.name: node for a, node in zip(family.arguments, law.arguments, strict=False)}
    if (
        family.takes_variance
        and "sigma" in given
        and (is_square(given["sigma"]) or family_key(law.name) == "n")
    ):
        given["var"] = given.pop("sigma")
    known = [*family.arguments, *(a for form in family.forms for a in form.arguments)]
    for keyword in law.keywords:
        given[
            next((a.name for a in known if keyword.name in (a.name, *a.aliases)), keyword.name)
        ] = keyword.value
    return family, given
