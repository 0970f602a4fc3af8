"""Whether the spread in a Normal is a standard deviation, a variance or a covariance."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from genstory.binder.resolve.calls import DistributionCall
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.errors import StoryError
from genstory.library.families.continuous import INVERSE_GAMMA, NORMAL
from genstory.library.families.family import Family, Form
from genstory.library.families.multivariate import MV_NORMAL
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.edits import around
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Name, Node, Number, Unary

_VARIANCE = re.compile(
    r"(?:.+[_.])?var(?:iance)?(?:[_.].+)?|(?:sigma|σ|tau|τ|s)_?(?:sq|squared)", re.IGNORECASE
)
_SIZED_IDENTITY = re.compile("I_?(?:[2-9]|[1-9][0-9]|[dDkKmMnNp])|Id")
_ROOTS = (Number(0.5), Binary("/", Number(1), Number(2)))


def _form(family: Family, name: str) -> Form | None:
    return next((form for form in family.forms if form.arguments[0].name == name), None)


def is_square(node: Node) -> bool:
    return isinstance(node, Binary) and node.operator == "^" and node.right == Number(2)


def _multiple_of_identity(scope: Scope, node: Node, rank: Callable[[Node], int]) -> Node | None:
    """c, for c·I."""
    if scope.is_identity(node):
        return Number(1, span=node.span)
    if not isinstance(node, Binary) or node.operator not in "*·/":
        return None
    operator = "/" if node.operator == "/" else "*"
    sides = [(node.left, node.right), *([(node.right, node.left)] if operator == "*" else [])]
    for matrix, factor in sides:
        inner = _multiple_of_identity(scope, matrix, rank)
        if inner is not None and rank(factor) == 0:
            plain = inner == Number(1) and operator == "*"
            return factor if plain else Binary(operator, inner, factor, span=node.span)
    return None


def with_explicit_spread(
    scope: Scope, distribution: DistributionCall, target_rank: int, rank: Callable[[Node], int]
) -> DistributionCall:
    """The call with its spread's meaning given by a keyword."""
    if distribution.components:
        parts = [
            with_explicit_spread(scope, part, target_rank, rank) for part in distribution.components
        ]
        return replace(distribution, components=tuple(map(_joint, parts) if target_rank else parts))
    if not distribution.family.is_gaussian:
        return distribution
    keyword = distribution.arguments[1].name
    mean, spread = distribution.given["mu"], distribution.given[keyword]
    if keyword == "sigma" and keyword not in distribution.positional:
        return distribution
    meaning = "precision" if keyword == "precision" else "var"
    named = is_reference(spread) and canonical(base_name(spread)).startswith("Sigma")
    undeclared = is_reference(spread) and not scope.has_meaning(base_name(spread))
    factor = _multiple_of_identity(scope, spread, rank)
    may_be_scalar = isinstance(spread, Number) or is_square(spread)
    if factor is None and distribution.family is MV_NORMAL and may_be_scalar:
        factor = None if rank(spread) else spread
    if factor is not None:
        return DistributionCall(
            distribution.call,
            NORMAL,
            {"mu": mean, meaning: factor},
            _form(NORMAL, meaning),
            isotropic=True,
        )
    if distribution.family is MV_NORMAL:
        return distribution
    if rank(spread) == 2 or (named and undeclared and target_rank == 1):
        meaning = "cov" if meaning == "var" else meaning
        return DistributionCall(
            distribution.call, MV_NORMAL, {"mu": mean, meaning: spread}, _form(MV_NORMAL, meaning)
        )
    is_textbook_n = canonical(distribution.call.name).casefold() == "n"
    if keyword == "sigma" and (is_square(spread) or is_textbook_n):
        return DistributionCall(
            distribution.call, NORMAL, {"mu": mean, "var": spread}, _form(NORMAL, "var")
        )
    return distribution


def _joint(distribution: DistributionCall) -> DistributionCall:
    """A component draws its whole vector, so its elements cannot be drawn one by one."""
    if not distribution.isotropic:
        return distribution
    meaning = "cov" if "var" in distribution.given else "precision"
    factor, span = distribution.given[distribution.arguments[1].name], distribution.call.span
    given = {
        "mu": distribution.given["mu"],
        meaning: Binary("*", factor, Name("I", span=span), span=span),
    }
    return DistributionCall(distribution.call, MV_NORMAL, given, _form(MV_NORMAL, meaning))


def refuse_ambiguous_spread(scope: Scope, distribution: DistributionCall) -> None:
    for component in distribution.components:
        refuse_ambiguous_spread(scope, component)
    family = distribution.family
    if family.is_gaussian:
        _refuse_sized_identity(scope, distribution.given[distribution.arguments[1].name])
    for argument in distribution.arguments:
        if argument.role != "scale" or argument.name not in distribution.positional:
            continue
        node = distribution.given[argument.name]
        text = to_text(node)
        if family.takes_variance and _is_precision(scope, node):
            like, other = "a precision", f"precision={text} if it is one, var={text}"
        elif _holds_a_square(scope, node) or (family.takes_variance and _is_variance(scope, node)):
            like, other = "a variance", f"var={text}" if family.takes_variance else f"sqrt({text})"
        else:
            continue
        others = [("var=", "")] if family.takes_variance else [("sqrt(", ")")]
        others += [("precision=", "")] * (like == "a precision")
        taken = "a standard deviation" if family.takes_variance else "a scale"
        keyword = "sd" if family.takes_variance else argument.name
        raise StoryError(
            f"{text} looks like {like}, but {family.name} takes {taken} here.",
            node.span,
            fix=f"Write {other} if it is a variance, or {keyword}={text} if it is not.",
            edits=[around(node.span, *ends) for ends in (*others, (f"{keyword}=", ""))],
        )


def _refuse_sized_identity(scope: Scope, spread: Node) -> None:
    for node in tree.names_in(spread):
        if _SIZED_IDENTITY.fullmatch(canonical(node.name)) and not scope.has_meaning(node.name):
            raise StoryError(
                f"{node.name} has no line and no data, so it would be fitted as a parameter.",
                node.span,
                fix=f"Write I for any identity, or {node.name} ~ Flat() for a parameter.",
            )


def _parts(scope: Scope, root: Node, enters: Callable[[Node], bool]) -> Iterator[Node]:
    """The nodes under the root and under its definitions, as far down as `enters` allows."""
    pending, seen = [root], set[str]()
    while pending:
        node = pending.pop()
        yield node
        if is_reference(node):
            if (name := base_name(node)) in scope.definitions and name not in seen:
                seen.add(name)
                pending.extend(scope.definitions[name].nodes())
        elif enters(node):
            pending.extend(tree.children(node))


def _is_root(node: Node) -> bool:
    rooted = isinstance(node, Binary) and node.operator == "^" and node.right in _ROOTS
    return rooted or (isinstance(node, Call) and node.name == "sqrt")


def _hides_squares(node: Node) -> bool:
    """A root undoes a square, and in `exp(a + b*x^2)` one is only a term of the log scale."""
    return _is_root(node) or (isinstance(node, Call) and node.name == "exp")


def _holds_a_square(scope: Scope, root: Node) -> bool:
    """Not one that only undoes a left side, as that of `sqrt(s) ~ …` does."""
    implied = {id(line.value) for line in scope.definitions.values() if line.conditions}
    return any(
        is_square(node) or (isinstance(node, Binary) and node == Binary("*", node.left, node.left))
        for node in _parts(scope, root, lambda node: not _hides_squares(node))
        if id(node) not in implied
    )


def _is_variance(scope: Scope, root: Node) -> bool:
    """Whether a name that its prior or its spelling marks as a variance is used unrooted."""
    parts = _parts(scope, root, lambda node: isinstance(node, Binary) and node.operator in "+*/")
    names = map(base_name, filter(is_reference, parts))
    return any(scope.family_of(n) is INVERSE_GAMMA or _VARIANCE.fullmatch(n) for n in names)


def _is_precision(scope: Scope, node: Node) -> bool:
    if is_reference(node) and base_name(node) in ("precision", "prec"):
        return True
    match scope.behind(node):
        case Binary("^", _, Unary("-", Number(2))):
            return True
        case Binary("/", Number(1), divisor):
            return _holds_a_square(scope, divisor)
    return False
