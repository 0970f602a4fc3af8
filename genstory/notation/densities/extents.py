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
    before = node.span.source[: node.right.span.start][-2:]
    is_symbol = not isinstance(node.right, Call) and before[-1:] not in ")({"
    joined = _into_divisor(node.left, node.right) if is_symbol else None
    if joined and not before[-1].isspace() and before[0] != "\\":
        return replace(joined, span=node.span)
    in_doubt = joined and isinstance(node.left, Binary) and isinstance(node.left.right, Number)
    return node if in_doubt else replace(node, operator=BESIDE)  # x²/2 σ²


def _into_divisor(left: Node, factor: Node) -> Node | None:
    match left:
        case Binary("/", top, bottom):
            return Binary("/", top, Binary("*", bottom, factor, span=bottom.span), span=left.span)
        case Binary(sign, _, last) if sign in PRODUCTS and (inner := _into_divisor(last, factor)):
            return replace(left, right=inner)
        case Unary("-", last) if inner := _into_divisor(last, factor):
            return replace(left, operand=inner)
    return None
