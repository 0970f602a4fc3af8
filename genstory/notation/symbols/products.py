"""A product written side by side is `*` or `·`, by the shapes of its two sides."""

import re
from dataclasses import replace
from functools import cache

from genstory.errors import Edit, Span, StoryError
from genstory.names import canonical
from genstory.notation.draft import Draft
from genstory.notation.terms import PRODUCTS, indexes_of, names, stem_of
from genstory.syntax import tree
from genstory.syntax.edits import around
from genstory.syntax.printing import to_text
from genstory.syntax.symbols import is_letter
from genstory.syntax.tree import BESIDE, LOOSE, Binary, Call, Name, Node, Unary

_MOST_DEFINITIONS = 20  # in a chain, through which a shape is followed


def with_operators(draft: Draft) -> Draft:
    @cache
    def rank_of(name: str, depth: int) -> int | None:
        """The axes of a name besides the rows, where they are sure."""
        column, family = draft.column(name), draft.family_of(name)
        line = draft.line_of(name, "~") or draft.line_of(name, "=")
        if column:
            return len(column.entry_shape)
        if name in draft.sizes:
            return 1
        if name == "I" or canonical(name).startswith("Sigma"):
            return 2
        if line is None and canonical(name).partition("_")[0] == "sigma":
            return 0
        if line is None or depth > _MOST_DEFINITIONS:
            return None
        own = len([i for t in line.left if stem_of(t) == name for i in _picks(t)])
        if line.relation == "=":
            return own + (rank(line.right[0], depth + 1) or 0) or None
        spread = {canonical(n) for n in names(*line.right)}
        if family and (
            family.rank
            or (family.is_gaussian and any(n == "I" or n.startswith("Sigma") for n in spread))
        ):
            return own + (family.rank or 1)
        return own or (0 if family and family.support.lower == 0 else None)

    def rank(node: Node, depth: int = 0) -> int | None:
        if (name := stem_of(node)) is not None:
            whole = rank_of(name, depth)
            return whole and max(whole - len(_picks(node)), 0)
        match node:
            case tree.Vector():
                return 1
            case Unary(_, inner):
                return rank(inner, depth)
            case Binary("·", left, right):
                return max((rank(left, depth) or 1) + (rank(right, depth) or 1) - 2, 0)
            case Binary("^", left, _):
                return rank(left, depth) or 0
            case Binary(sign, left, right) if sign != BESIDE:
                return max(rank(left, depth) or 0, rank(right, depth) or 0)
            case Call("diag"):
                return 2
        return 0

    def rule(node: Node) -> Node:
        if not isinstance(node, Binary) or node.operator not in (BESIDE, LOOSE):
            return node
        if node.operator == LOOSE:
            raise _loose(node)
        last = (
            node.left.right
            if isinstance(node.left, Binary) and node.left.operator in PRODUCTS
            else node.left
        )
        _refuse_two_words(draft, last, node.right)
        one, two = rank(node.left) or rank(last), rank(node.right)
        is_matrix = (stem_of(last) or "a")[0].isupper()
        has_data = any(map(draft.column, names(node)))
        if (
            not has_data
            and any(
                r is None and draft.family_of(stem_of(x))
                for r, x in ((one, last), (two, node.right))
            )
            and not is_matrix
        ):
            return replace(node, operator="*")  # w z, where z is drawn as one number
        if one is None and two == 2 and not is_matrix:  # λ Σ
            return replace(node, operator="*")
        return replace(node, operator="·" if 0 not in (one, two) and (one or two) else "*")

    return draft.rewritten(rule)


def _picks(node: Node) -> list[Node]:
    rows = (Name("i"), Name("t"))
    return [i for i in indexes_of(node) if i not in rows and not isinstance(i, Binary)]


def _refuse_two_words(draft: Draft, left: Node, right: Node) -> None:
    """`body mass` is a header with a space in it, or a slip, sooner than two parameters."""
    if (
        isinstance(left, Name)
        and isinstance(right, Call)
        and re.fullmatch("[a-z]{3,}", left.name)
        and not (is_letter(left.name) or draft.has_meaning(left.name))
    ):
        fix = f"For a product write {left.name}*{right.name}(…)."
        raise StoryError(f"{left.name} {right.name} is not a function.", left.span, fix=fix)
    if not isinstance(left, Name) or not isinstance(right, Name):
        return
    span, header = left.span.through(right.span), f"{left.name} {right.name}"
    unknown = [n.name for n in (left, right) if not draft.has_meaning(n.name)]
    if header in draft.facts.headers:
        fix, edits = f"Write `{header}`.", [[(span, f"`{header}`")]]
    elif len(unknown) == 2 and not all(map(is_letter, unknown)) and not draft.facts.presumed:
        fix, edits = f"Put an operator or a comma between {left.name} and {right.name}.", []
    else:
        return
    raise StoryError(f"{header} may be one name, or a product.", span, fix=fix, edits=edits)


def _loose(node: Binary) -> StoryError:
    """The error for `1/2x` and `e^-k x`, with the brackets of each meaning."""
    inner = node.left
    while isinstance(inner, Unary) or (isinstance(inner, Binary) and inner.operator in PRODUCTS):
        inner = inner.operand if isinstance(inner, Unary) else inner.right
    source = node.span.source

    def bracketed(start: int, end: int) -> Edit:
        return around(Span(source, start, end), "(", ")")

    fix, edits = "Put brackets around what belongs together.", []
    if isinstance(inner, Binary):
        inside = Binary(inner.operator, inner.left, Binary("*", inner.right, node.right))
        fix = f"Write {to_text(inside)} or ({to_text(inner)})*{to_text(node.right)}."
        edits = [
            bracketed(inner.right.span.start, node.span.end),
            bracketed(inner.span.start, inner.span.end),
        ]
    elif isinstance(inner, Call):  # e^… is already exp(…)
        power = inner.arguments[0].span
        edits = [bracketed(power.start, node.span.end), bracketed(power.start, inner.span.end)]
    message = "this product, written side by side, can be read in two ways."
    return StoryError(message, node.right.span, fix=fix, edits=edits)
