"""Match the calls in a story to families and modifiers, and their arguments to keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import cast

from genstory.binder.resolve.foreign import read_foreign
from genstory.errors import Span, StoryError, listed, suggestion
from genstory.library.families.family import Argument, Family, Form
from genstory.library.families.multivariate import MIXTURE
from genstory.library.families.registry import FAMILIES, family_key, find_family, name_of, names_of
from genstory.library.hints import family_advice
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Keyword, Name, Node, Number

type Extra = Sequence[Family | type]

_MODIFIERS = {
    "truncated": ("lower", "upper"),
    "censored": ("lower", "upper", "left_if", "right_if", "after", "by"),
    "weighted": ("weights",),
    "once": (),
    "latent": (),
    "parameter": (),
}
_WITH_ZEROS = {"hurdle": True, "zeroinflated": False}  # whether a count's own zeros are cut off
_SLIP = 0.92  # a name this like one of the library's is misspelt: none of PyMC's comes so near
_PLAIN_WORDS = ("shape", "rate", "minimum", "scale", "loc")


@dataclass(frozen=True, eq=False)
class DistributionCall:
    """A distribution as it was written."""

    call: Call
    family: Family
    given: Mapping[str, Node]  # by the names of `arguments`
    form: Form | None = None
    components: tuple["DistributionCall", ...] = ()
    positional: frozenset[str] = field(default_factory=frozenset)
    isotropic: bool = False  # a multiple of I, which is independent Normals about a vector mean
    truncation: tuple[Node, ...] = ()  # the two bounds of a component

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return _arguments(self.family, self.form)

    def shown(self, argument: Argument) -> str:
        """The keyword for an argument that says most plainly what it is."""
        if argument.name == "sigma" and self.family.takes_variance:
            return "sd"
        if argument.name in ("alpha", "beta", "b", "s", "m", "lam"):
            return next((word for word in _PLAIN_WORDS if word in argument.aliases), argument.name)
        return argument.name

    def with_keywords(self) -> Call:
        """The call with its family's own name and a keyword for each argument."""
        if self.components:
            parts = tree.Vector(tuple(part.with_keywords() for part in self.components))
            return Call("Mixture", (self.given["w"], parts))
        keywords = [Keyword(self.shown(a), self.given[a.name]) for a in self.arguments]
        if self.isotropic:
            name, factor = keywords[1].name, keywords[1].value
            matrix = Name("I") if factor == Number(1) else Binary("*", factor, Name("I"))
            keywords[1] = Keyword("cov" if name == "var" else name, matrix)
        call = Call(self.family.name, (), tuple(keywords))
        return Call("truncated", (call, *self.truncation)) if self.truncation else call

    def nodes(self) -> list[Node]:
        inner = (node for part in self.components for node in part.nodes())
        return [*self.given.values(), *self.truncation, *inner]


def _arguments(family: Family, form: Form | None) -> tuple[Argument, ...]:
    if form is None:
        return family.arguments
    return (*(a for a in family.arguments if a.name not in form.replaces), *form.arguments)


def _named(call: Call, extra: Extra) -> Family | type:
    """The user's, or the library's; failing those PyMC's, which takes a while to import."""
    key, typed = family_key(call.name), call.name.rpartition(".")[2]
    custom = {family_key(n): f for f in extra for n in names_of(f)}
    if family := custom.get(key) or find_family(call.name):
        return family
    slips = get_close_matches(typed, [family.name for family in FAMILIES], 1, _SLIP)
    if not (fix := family_advice(typed) or suggestion(typed, slips)):
        from genstory.library.foreign.families import pymc_classes

        foreign = {name: x for name, x in pymc_classes().items() if not family_advice(name)}
        for name, distribution in foreign.items():
            if family_key(name) == key:
                return cast(type, distribution)
        names = [name_of(known) for known in (*FAMILIES, *extra)]
        aliases = [alias for known in FAMILIES for alias in known.aliases if len(alias) > 4]
        every = f"The families are {listed(sorted(names), 99)}; and those of PyMC."
        fix = suggestion(typed, [*names, *foreign]) or suggestion(typed, aliases, every)
    raise StoryError(f"{call.name} is not a distribution.", _head(call), fix=fix)


def read_distribution(call: Call, extra: Extra = ()) -> DistributionCall:
    key = family_key(call.name)
    if key in _WITH_ZEROS and key not in (family_key(name_of(family)) for family in extra):
        return _mixture(_with_zeros(call, extra), extra)
    family = _named(call, extra)
    if not isinstance(family, Family):
        family, call = read_foreign(call, family)
    if call.name == "neg_binomial" and call.arguments:
        fix = (
            "Write NegativeBinomial(alpha/beta, alpha) for Stan's neg_binomial(alpha, beta), "
            "or NegativeBinomial(mu, alpha) for a mean and a dispersion."
        )
        raise StoryError("neg_binomial can be read in two ways.", _head(call), fix=fix)
    if family is MIXTURE:
        return _mixture(call, extra)
    if [argument.rank for argument in family.arguments] == [1] and len(call.arguments) > 1:
        call = replace(call, arguments=(tree.Vector(call.arguments, span=call.span),))
    for form in (None, *family.forms):
        given = _match(call, _arguments(family, form), len(form.arguments) if form else 0)
        if given is not None:
            positional = frozenset(list(given)[: len(call.arguments)])
            return DistributionCall(call, family, given, form, positional=positional)
    raise _mismatch(call, family)


def _head(call: Call) -> Span:
    return Span(call.span.source, call.span.start, call.span.start + len(call.name))


def keyword_of(name: str, arguments: Sequence[Argument]) -> str | None:
    """The argument that goes by that name."""
    wanted = canonical(name)
    for fold in (str, str.casefold):
        for argument in arguments:
            if fold(wanted) in map(fold, (argument.name, *argument.aliases)):
                return argument.name
    return None


def _match(call: Call, arguments: Sequence[Argument], named_only: int) -> dict[str, Node] | None:
    """Each argument's node, if the call gives each exactly once."""
    given = {a.name: node for a, node in zip(arguments, call.arguments, strict=False)}
    for keyword in call.keywords:
        given[keyword_of(keyword.name, arguments) or ""] = keyword.value
    count = len(call.arguments) + len(call.keywords)
    whole = count == len(arguments) and set(given) == {argument.name for argument in arguments}
    return given if whole and len(call.arguments) <= len(arguments) - named_only else None


def _mismatch(call: Call, family: Family) -> StoryError:
    every = [*family.arguments, *(a for form in family.forms for a in form.arguments)]
    signatures = [
        f"{family.name}({', '.join(_spelled(a, form) for a in _arguments(family, form))})"
        for form in (None, *family.forms)
    ]
    usage = f"Write {listed(signatures, joint='or')}."
    for keyword in call.keywords:
        if keyword_of(keyword.name, every) is None:
            names = [name for argument in every for name in (argument.name, *argument.aliases)]
            fix = f"{suggestion(keyword.name, names)} {usage}".strip()
            return StoryError(f"{family.name} has no {keyword.name}=.", keyword.span, fix=fix)
    count, wanted = len(call.arguments) + len(call.keywords), len(family.arguments)
    if count == wanted:
        return StoryError(f"these arguments of {family.name} clash.", call.span, fix=usage)
    plural = "" if wanted == 1 else "s"
    message = f"{family.name} takes {wanted} argument{plural}, and here it has {count}."
    return StoryError(message, call.span, fix=usage)


def _spelled(argument: Argument, form: Form | None) -> str:
    return f"{argument.name}=…" if form and argument in form.arguments else argument.name


def _with_zeros(call: Call, extra: Extra) -> Call:
    """`Hurdle(p, D)` and `ZeroInflated(p, D)`, as the mixtures that they stand for."""
    given = _match(call, (Argument("p", aliases=("psi",)), Argument("dist")), 0)
    if not given or not isinstance(part := given["dist"], Call):
        fix = f"Write {call.name}(p, Poisson(rate)), where p is the chance of the second part."
        raise StoryError(f"{call.name} takes a probability and a distribution.", call.span, fix=fix)
    p, span, read = given["p"], call.span, _component(part, extra)
    one, zero = Number(1, span=span), Call("Point", (Number(0, span=span),), span=span)
    if _WITH_ZEROS[family_key(call.name)] and read.family.is_discrete and not read.truncation:
        part = Call("truncated", (part, one, Name("inf", span=span)), span=span)
    rest = Binary("-", Number(1, span=span), tree.rewrite(p, lambda node: node), span=p.span)
    weights, parts = tree.Vector((rest, p), span=p.span), tree.Vector((zero, part), span=span)
    return Call("Mixture", (weights, parts), span=span)


def _component(call: Call, extra: Extra) -> DistributionCall:
    match call:
        case Call("truncated", (Call() as inner, *ends)):
            bounds = read_modifiers([replace(call, arguments=tuple(ends))])["truncated"]
            lowest = tree.Unary("-", Name("inf", span=call.span), span=call.span)
            pair = bounds.get("lower", lowest), bounds.get("upper", Name("inf", span=call.span))
            return replace(read_distribution(inner, extra), truncation=pair)
    return read_distribution(call, extra)


def _mixture(call: Call, extra: Extra) -> DistributionCall:
    given = _match(call, (*MIXTURE.arguments, Argument("components", aliases=("comp_dists",))), 0)
    parts = given and given["components"]
    calls = (
        [e for e in parts.elements if isinstance(e, Call)] if isinstance(parts, tree.Vector) else []
    )
    if not given or not isinstance(parts, tree.Vector) or len(calls) != len(parts.elements):
        raise StoryError(
            "a Mixture takes weights and a list of distributions.",
            call.span,
            fix="Write Mixture(w, [Normal(m1, s1), Normal(m2, s2)]).",
        )
    components = tuple(_component(part, extra) for part in calls)
    for component in components:
        if component.family.labelled or not component.family.proper or component.family.rank > 1:
            raise StoryError(
                f"{component.family.name} cannot be a component of a Mixture.",
                component.call.span,
                fix="Draw a class, z ~ Categorical(w), and index the parameters by it.",
            )
        if any(inner.family.is_point_mass for inner in component.components):
            fix = "List the Point among the outer Mixture's components."
            raise StoryError("a Point cannot be in an inner Mixture.", component.call.span, fix=fix)
    return DistributionCall(call, MIXTURE, {"w": given["w"]}, components=components)


def _with_ends_named(call: Call) -> Call:
    """`between=[left, right]` is `after=left, by=right`."""
    keywords: list[Keyword] = []
    for keyword in call.keywords:
        ends = (
            keyword.value.elements if isinstance(keyword.value, tree.Vector) else (keyword.value,)
        )
        names = ("after", "by", *["between"] * len(ends))
        keywords += map(Keyword, names, ends) if keyword.name == "between" else [keyword]
    return replace(call, keywords=tuple(keywords))


def read_modifiers(calls: Sequence[Call]) -> dict[str, dict[str, Node]]:
    """Each modifier's arguments, by keyword."""
    modifiers: dict[str, dict[str, Node]] = {}
    for call in calls:
        if call.name not in _MODIFIERS:
            known = f"After a distribution may come {listed([*_MODIFIERS, 'for'], joint='or')}."
            fix = suggestion(call.name, _MODIFIERS, f"{known} Or start a new line.")
            raise StoryError(f"{call.name} is not a modifier.", _head(call), fix=fix)
        if call.name in modifiers:
            raise StoryError(f"{call.name} is said twice.", call.span, fix="Keep one.")
        names, call = _MODIFIERS[call.name], _with_ends_named(call)
        given = dict(zip(names[:2], call.arguments, strict=False))
        given |= {keyword.name: keyword.value for keyword in call.keywords}
        counts = len(given) == len(call.arguments) + len(call.keywords)
        lone_bound = len(call.arguments) == len(given) == 1 and len(names) > 1
        if not counts or set(given) - set(names) or bool(given) != bool(names) or lone_bound:
            keywords = f", or name some of {listed(f'{n}=' for n in names)}" * (len(names) > 1)
            usage = f"{call.name}({', '.join(names[:2])})" if names else call.name
            raise StoryError(
                f"{call.name} does not take these arguments.",
                call.span,
                fix=f"Write {usage}{keywords}.",
            )
        if {"after", "by"} & set(given) and set(given) != {"after", "by"}:
            fix = "Write censored(between=[left, right]), and leave an open end empty."
            raise StoryError(
                "an interval has two ends, and no other censoring.", call.span, fix=fix
            )
        modifiers[call.name] = given
    if "latent" in modifiers and "parameter" in modifiers:
        raise StoryError(
            "a draw is latent or a parameter, not both.", calls[-1].span, fix="Keep one."
        )
    return modifiers
