"""Refuse arguments whose own words say that they are meant otherwise than they would be read."""

from dataclasses import replace

from genstory.binder.resolve.calls import DistributionCall, keyword_of
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.errors import StoryError
from genstory.library.families.continuous import BETA
from genstory.library.families.discrete import NEGATIVE_BINOMIAL
from genstory.library.families.family import UNIT, Argument
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.edits import replacing
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Node

# Keywords that mean one thing wherever they are used as names; alpha, beta and tau do not.
_UNAMBIGUOUS_KEYWORDS = ("shape", "scale", "rate", "mean", "mu", "df", "p")
_INVERSE_LINKS = {"logit": "sigmoid", "probit": "Phi"}


def refuse_ambiguous_arguments(scope: Scope, distribution: DistributionCall) -> None:
    for component in distribution.components:
        refuse_ambiguous_arguments(scope, component)
    for argument in distribution.arguments:
        node = distribution.given[argument.name]
        if (
            argument.name in distribution.positional
            and argument.role != "location"
            and is_reference(node)
        ):
            _refuse_wrong_place(scope, distribution, argument)
        if argument.domain == UNIT:
            _refuse_link(scope, scope.behind(node))
        else:
            _refuse_loose_comparison(scope, node)


def _refuse_wrong_place(scope: Scope, distribution: DistributionCall, argument: Argument) -> None:
    """In `Gamma(shape, scale)` the second argument would be the rate."""
    family, node = distribution.family, distribution.given[argument.name]
    is_share = family is NEGATIVE_BINOMIAL and scope.family_of(base_name(node)) is BETA
    word = "p" if is_share else canonical(base_name(node))
    repeated = list(distribution.given.values()).count(node) > 1
    if word not in _UNAMBIGUOUS_KEYWORDS or repeated or keyword_of(word, [argument]):
        return
    text = to_text(node)
    if other := _usage_with(distribution, word, text):
        other = f"or else {other}"
    elif word == "rate" and argument.role == "scale":
        other = f"or 1/{text} for a rate"
    else:
        return
    raise StoryError(
        f"{text} stands where {family.name} takes its {distribution.shown(argument)}.",
        node.span,
        fix=f"Write {to_text(distribution.with_keywords())} if that is meant, {other}.",
    )


def _usage_with(distribution: DistributionCall, keyword: str, text: str) -> str | None:
    """A call of the family in which the text is given by that keyword."""
    for form in (None, *distribution.family.forms):
        other = replace(distribution, form=form)
        if taker := keyword_of(keyword, other.arguments):
            given = (
                f"{other.shown(a)}={text if a.name == taker else '…'}" for a in other.arguments
            )
            return f"{distribution.family.name}({', '.join(given)})"
    return None


def _refuse_link(scope: Scope, node: Node) -> None:
    """`Bernoulli(logit(a + b*x))` has the link where its inverse belongs."""
    if isinstance(node, Call) and (inverse := _INVERSE_LINKS.get(node.name)):
        is_redefined = canonical(node.name) in scope.script.functions
        if not is_redefined and scope.unknowns_in(node):
            raise StoryError(
                f"{node.name} takes a probability, and does not give one.",
                node.span,
                fix=f"Write {to_text(Call(inverse, node.arguments))}, which is its inverse.",
                edits=replacing(node.span, inverse + node.span.text.removeprefix(node.name)),
            )


def _refuse_loose_comparison(scope: Scope, node: Node) -> None:
    """`a + b*x > 0` compares the whole sum, which leaves a 0 or a 1."""
    match node:
        case Binary("==", Binary("^"), value) if scope.unknowns_in(node):
            fix = f"Name the argument by a word, as in var={to_text(value)}."
            raise StoryError("this is a comparison, so only ever 0 or 1.", node.span, fix=fix)
        case Binary(operator, Binary("+" | "-"), bound) if operator in tree.COMPARISONS:
            if scope.unknowns_in(node):
                raise StoryError(
                    "this compares the whole sum, so the argument is only ever 0 or 1.",
                    node.span,
                    fix=f"Put brackets round the condition: a + b*(x {operator} {to_text(bound)}). "
                    "If the whole sum is meant, write where(…, 1, 0).",
                )
