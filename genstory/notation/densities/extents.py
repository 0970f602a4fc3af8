"""In a density's formula, what touches a divisor divides too: `x²/2σ²`. A space ends it."""

from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.laws.probabilities import DENSITY, KERNEL
from genstory.notation.terms import PRODUCTS
from genstory.syntax import tree
from genstory.syntax.tree import BESIDE, LOOSE, Binary, Call, Node, Number, Unary


def with_extents(draft: Draft) -> Draft:
    def rule(node: Node) -> Node:
        is_formula = isinstance(node, Call) and node.name in (DENSITY, KERNEL)
        return tree.rewrite(node, _settled) if is_formula else node

    return draft.rewritten(rule)


def _settled(node: Node) -> Node:
    if not isinstance(node, Binary) or node.operator != LOOSE:
        return node
    start = node.right.span.start
    before = node.span.source[start - 1 : start]
    touches = not before.isspace() and before not in ")({" and not isinstance(node.right, Call)
    is_half = isinstance(node.left, Binary) and isinstance(node.left.left, Number) and before == "("
    if touches and not is_half and (joined := _into_divisor(node.left, node.right)):
        return replace(joined, span=node.span)
    return replace(node, operator=BESIDE)


def _into_divisor(left: Node, factor: Node) -> Node | None:
    match left:
        case Binary("/", top, bottom):
            return Binary("/", top, Binary("*", bottom, factor, span=bottom.span), span=left.span)
        case Binary(sign, _, last) if sign in PRODUCTS and (inner := _into_divisor(last, factor)):
            return replace(left, right=inner)
        case Unary("-", last) if inner := _into_divisor(last, factor):
            return replace(left, operand=inner)
    return None
