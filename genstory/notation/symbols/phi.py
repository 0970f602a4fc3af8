"""φ is the standard Normal density in `φ(z)/Φ(z)` and in `f(y) = φ((y - μ)/σ)/σ`."""

import math
from dataclasses import replace
from functools import partial

from genstory.notation.draft import Draft
from genstory.notation.terms import TWO, as_applied, call, negative, over
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Name, Node, Number

_PHI, _CAPITALS = ("φ", "ϕ", "phi"), ("Φ", "Phi")


def with_normal_densities(draft: Draft) -> Draft:
    """Not if φ has a line, or stands anywhere with no bracket after it."""

    def called(name: Name, argument: Node) -> Node | None:
        return Call(name.name, (argument,), span=name.span) if name.name in _PHI else None

    if any(draft.has_meaning(x) or draft.facts.is_function(x) for x in _PHI):
        return draft
    tried = draft.rewritten(partial(as_applied, called))
    calls = [x for x in tree.walk(*tried.sentences) if isinstance(x, Call) and x.arguments]
    of_cdfs = {y for x in calls if x.name in _CAPITALS for y in _either_sign(x.arguments[0])}
    is_shared = any(x.name in _PHI and x.arguments[0] in of_cdfs for x in calls)
    formulas = (x for s in tried.sentences if _is_a_density(s.left[0]) for x in s.right)
    is_standardised = any(map(_is_of_a_score, tree.walk(*formulas)))
    is_density = (is_shared or is_standardised) and tried.names.isdisjoint(_PHI)
    return tried.rewritten(_written_out) if is_density else draft


def _is_a_density(left: Node) -> bool:
    return isinstance(left, Call) and left.name.partition("_")[0] in ("f", "g", "p")


def _either_sign(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Binary) and node.operator not in ("+", "-", "^"):
        return (node, negative(node), replace(node, left=negative(node.left)))
    return (node, negative(node))


def _is_of_a_score(node: Node) -> bool:
    match node:
        case Call(name, (Binary("/"),)):
            return name in _PHI
    return False


def _written_out(node: Node) -> Node:
    match node:
        case Call(name, (z,)) if name in _PHI and not isinstance(z, tree.Conditional):
            kernel = call("exp", negative(over(Binary("^", z, TWO), TWO)))
            return replace(over(kernel, call("sqrt", Number(math.tau))), span=node.span)
    return node
