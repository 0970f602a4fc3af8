"""In a product, a raised T that nothing defines is a transpose: `w^Tx`, `w^T*x`."""

from dataclasses import replace

from genstory.errors import Span
from genstory.notation.draft import Draft
from genstory.notation.terms import factors_of, head_of, stem_of
from genstory.syntax.symbols import is_letter
from genstory.syntax.tree import BESIDE, Binary, Index, Name, Node, Subscript, Unary


def with_transposes(draft: Draft) -> Draft:
    def is_known(name: str) -> bool:
        return draft.has_meaning(name) or draft.has_meaning(name.partition("_")[0])

    def is_vector(node: Node) -> bool:
        column = draft.column(stem_of(node)) or draft.column(head_of(node))
        return bool(column and column.entry_shape)

    def rule(node: Node) -> Node:
        match node:
            case Binary("^", base, power) if stem_of(base) and (name := stem_of(power)):
                rest = name[1:] if name[0] == "T" and not is_known(name) else ""
                if rest and (is_known(rest) or is_letter(rest) or is_vector(base)):
                    right = _without_first_letter(power)
                    return Binary(BESIDE, _transposed(base), right, span=node.span)
            case Binary(sign, left, right) if sign in ("*", BESIDE):
                ends = (factors_of(left)[-1], right)
                bases = [x.left if _has_raised_t(x) and isinstance(x, Binary) else x for x in ends]
                if any(map(_has_raised_t, ends)) and any(map(is_vector, bases)):
                    return Binary(BESIDE, _last_turned(left), _last_turned(right), span=node.span)
        return node

    return draft if draft.has_meaning("T") else draft.rewritten(rule)


def _has_raised_t(node: Node) -> bool:
    return isinstance(node, Binary) and node.operator == "^" and node.right == Name("T")


def _last_turned(node: Node) -> Node:
    if not isinstance(node, Binary):
        return node
    if _has_raised_t(node):
        return _transposed(node.left)
    return replace(node, right=_last_turned(node.right)) if node.operator in ("*", BESIDE) else node


def _transposed(node: Node) -> Node:
    return Unary("ᵀ", node, span=node.span)


def _without_first_letter(node: Node) -> Node:
    span = Span(node.span.source, node.span.start + 1, node.span.end)
    if isinstance(node, Subscript | Index):
        return replace(node, base=_without_first_letter(node.base), span=span)
    return Name((stem_of(node) or "")[1:], span=span)
