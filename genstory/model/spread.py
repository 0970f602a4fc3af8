"""Whether the spread in a Normal is a standard deviation, a variance or a covariance."""

import re
from collections.abc import Callable
from dataclasses import replace

from genstory.errors import StoryError
from genstory.library.continuous import NORMAL
from genstory.library.family import Family, Form
from genstory.library.multivariate import MV_NORMAL
from genstory.model.calls import Written
from genstory.model.scope import Scope
from genstory.model.targets import base_name, is_reference
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Name, Node, Number

_VARIANCE = re.compile(r"var|variance|(?:sigma|σ|tau|τ|s)_?(?:sq|squared)", re.IGNORECASE)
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


def settle(scope: Scope, law: Written, target_rank: int, rank: Callable[[Node], int]) -> Written:
    """The law with its spread's meaning said outright."""
    if law.components:
        parts = [settle(scope, part, target_rank, rank) for part in law.components]
        return replace(law, components=tuple(map(_joint, parts) if target_rank else parts))
    if law.family not in (NORMAL, MV_NORMAL):
        return law
    keyword = law.arguments[1].name
    mean, spread = law.given["mu"], law.given[keyword]
    if keyword == "sigma" and keyword not in law.positional:
        return law
    meaning = "precision" if keyword == "precision" else "var"
    named = is_reference(spread) and canonical(base_name(spread)).startswith("Sigma")
    lineless = is_reference(spread) and not scope.has_meaning(base_name(spread))
    factor = _multiple_of_identity(scope, spread, rank)
    if (
        factor is None
        and law.family is MV_NORMAL
        and (isinstance(spread, Number) or is_square(spread))
    ):
        factor = None if rank(spread) else spread
    if factor is not None:
        return Written(
            law.call, NORMAL, {"mu": mean, meaning: factor}, _form(NORMAL, meaning), isotropic=True
        )
    if law.family is MV_NORMAL:
        return law
    if rank(spread) == 2 or (named and lineless and target_rank == 1):
        meaning = "cov" if meaning == "var" else meaning
        return Written(
            law.call, MV_NORMAL, {"mu": mean, meaning: spread}, _form(MV_NORMAL, meaning)
        )
    if keyword == "sigma" and (is_square(spread) or canonical(law.call.name).casefold() == "n"):
        return Written(law.call, NORMAL, {"mu": mean, "var": spread}, _form(NORMAL, "var"))
    return law


def _joint(law: Written) -> Written:
    """A component draws its whole vector, so its elements cannot be drawn one by one."""
    if not law.isotropic:
        return law
    meaning = "cov" if "var" in law.given else "precision"
    factor, span = law.given[law.arguments[1].name], law.call.span
    given = {"mu": law.given["mu"], meaning: Binary("*", factor, Name("I", span=span), span=span)}
    return Written(law.call, MV_NORMAL, given, _form(MV_NORMAL, meaning))


def refuse_doubtful_spread(scope: Scope, law: Written) -> None:
    for component in law.components:
        refuse_doubtful_spread(scope, component)
    takes_variance = _form(law.family, "var") is not None
    for argument in law.arguments:
        if argument.role != "scale" or argument.name not in law.positional:
            continue
        node = law.given[argument.name]
        text = to_text(node)
        if _holds_a_square(scope, node) or (takes_variance and _is_known_as_variance(scope, node)):
            other = f"var={text}" if takes_variance else f"sqrt({text})"
            own = "sd" if takes_variance else argument.name
            raise StoryError(
                f"{text} looks like a variance, but {law.family.name} takes "
                f"{'a standard deviation' if takes_variance else 'a scale'} here.",
                node.span,
                fix=f"Write {other} if it is a variance, or {own}={text} if it is not.",
            )


def _holds_a_square(scope: Scope, root: Node) -> bool:
    pending, seen = [root], set[str]()
    while pending:
        node = pending.pop()
        rooted = isinstance(node, Binary) and node.operator == "^" and node.right in _ROOTS
        if rooted or (isinstance(node, Call) and node.name == "sqrt"):
            continue
        product = isinstance(node, Binary) and node.operator == "*" and node.left == node.right
        if is_square(node) or product:
            return True
        if isinstance(node, Name) and node.name in scope.definitions and node.name not in seen:
            seen.add(node.name)
            pending.extend(scope.definitions[node.name].nodes())
        pending.extend(tree.children(node))
    return False


def _is_known_as_variance(scope: Scope, node: Node) -> bool:
    if not is_reference(node):
        return False
    name = base_name(node)
    line = scope.draws.get(name)
    inverse_gamma = bool(line and line.law and line.law.family.name == "InverseGamma")
    return inverse_gamma or _VARIANCE.fullmatch(name) is not None
