"""Which draws are latents, which the likelihood integrates out, and which only look like them."""

from collections.abc import Collection, Iterator

from genstory.binder.resolve.rewrites.priors import COMPONENT
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.binder.shapes.ranks import factors_of
from genstory.binder.shapes.unification import Shapes
from genstory.errors import Notice, StoryError
from genstory.library.families.family import REAL
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Node, Number, Unary


def random_effects(shapes: Shapes) -> set[str]:
    """The draws for each group whose spread or centre is fitted, inside their line or outside."""
    scope = shapes.scope
    observed = (line for line in scope.variables.values() if scope.is_observed(line.name))
    direct = set(scope.unknowns_in(*(node for line in observed for node in line.nodes())))
    drawn = _by_group(shapes)
    pooled = {x for x in drawn if not direct >= {*scope.unknowns_in(*scope.variables[x].nodes())}}
    if scope.script.edition == 1:
        return pooled
    return pooled | {x for x in drawn if _is_centred(scope, x) and _has_a_scale(shapes, x)}


def effect_notices(shapes: Shapes) -> Iterator[Notice]:
    """Deviations from a fitted level, which are maximised over since their spread is not fitted."""
    scope, integrated = shapes.scope, random_effects(shapes)
    sums = [_terms(scope, node) for node in tree.walk(*scope.roots) if _is_a_sum(node)]
    for name in _by_group(shapes):
        line = scope.variables[name]
        if name in integrated or line.modifiers or not _is_centred(scope, name):
            continue
        alone = ([base_name(term) for term in terms if is_reference(term)] for terms in sums)
        if any(name in names and {*names} & scope.places.keys() - {name} for names in alone):
            message = (
                f"{name} is a parameter, so the MLE and the MAP maximise over it. If it is a "
                "random effect, end its line with latent, and they integrate it out."
            )
            yield Notice("not_latent", message, (name,))


def refuse_shared_indicators(shapes: Shapes, per_row: Collection[str]) -> None:
    """One indicator for a whole vector would put all of its elements at the Point, or none."""
    scope = shapes.scope
    for name, line in scope.definitions.items():
        indicator = scope.variables.get(name + COMPONENT)
        if indicator is None or indicator.target.span != line.target.span:
            continue
        by_row = name in per_row and indicator.name not in per_row
        if by_row or shapes.ranks.of[name] > len(scope.target_indexes(line)):
            message = f"{name} has several elements, and its prior has a Point."
            fix = f"Give it an index: {name}[{'i' if by_row else 'j'}] ~ …."
            raise StoryError(message, line.target.span, fix=fix)


def _by_group(shapes: Shapes) -> list[str]:
    scope = shapes.scope
    names = (name for name in scope.unknowns if name in scope.variables and shapes.is_grouped(name))
    return [name for name in names if "parameter" not in scope.variables[name].modifiers]


def _is_centred(scope: Scope, name: str) -> bool:
    distribution = scope.variables[name].distribution
    if distribution is None or not (location := distribution.family.argument_with("location")):
        return False
    centre = distribution.given.get(location)
    zeros = centre.elements if isinstance(centre, tree.Vector) else (centre,)
    return distribution.family.support == REAL and set(zeros) == {Number(0)}


def _has_a_scale(shapes: Shapes, name: str) -> bool:
    """As u has in `tau*u[g]`, `u[g]/sqrt(precision)` and `L·u[g]`."""
    scope = shapes.scope

    def is_scale(node: Node) -> bool:
        unknowns = scope.unknowns_in(node)
        is_plain = scope.sources_in(node).isdisjoint(scope.columns)
        return bool(unknowns) and is_plain and not any(map(shapes.is_grouped, unknowns))

    def is_effect(node: Node) -> bool:
        return is_reference(node) and base_name(node) == name

    for node in tree.walk(*scope.roots):
        if isinstance(node, Binary) and node.operator in ("*", "·", "/"):
            factors = [*factors_of(node.left), *factors_of(node.right), node.right]
            above = factors_of(node.left) if node.operator == "/" else factors
            if any(map(is_effect, above)) and any(map(is_scale, factors)):
                return True
    return False


def _is_a_sum(node: Node) -> bool:
    return isinstance(node, Binary) and node.operator in ("+", "-")


def _terms(scope: Scope, node: Node) -> list[Node]:
    node = scope.behind(node)
    if _is_a_sum(node) or (isinstance(node, Unary) and node.operator == "-"):
        return [term for part in tree.children(node) for term in _terms(scope, part)]
    return [node]
