"""The small signs of mathematics: `e^x`, `‖w‖²`, `𝟙(…)`, `x̄`, `I_n`, `x!`, `Σ_j` and `∈`."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from genstory.notation.draft import Draft
from genstory.notation.terms import (
    ONE,
    PRODUCTS,
    TWO,
    call,
    indexes_of,
    minus,
    plus,
    stem_of,
    total,
)
from genstory.syntax import tree
from genstory.syntax.operators import INDICATORS
from genstory.syntax.tree import Binary, Call, Name, Node, Number, Sentence, Subscript, Unary

_IDENTITY = re.compile("I_(?:[0-9]+|[dDkKmMnNpPqJLT])|I[2-9₂-₉]")


def _log_gamma(x: Node) -> Node:
    return call("lgamma", x)


def _log_factorial(x: Node) -> Node:
    return _log_gamma(plus(x, ONE))


def _choose(n: Node, k: Node) -> Node:
    return call(
        "exp", minus(minus(_log_factorial(n), _log_factorial(k)), _log_factorial(minus(n, k)))
    )


_FUNCTIONS: dict[tuple[str, int], Callable[..., Node]] = {
    ("norm", 1): lambda x: call("sqrt", call("sum", Binary("^", x, TWO))),
    ("factorial", 1): lambda x: call("exp", _log_factorial(x)),
    ("Γ", 1): lambda x: call("exp", _log_gamma(x)),
    ("B", 2): lambda a, b: call(
        "exp", minus(total(map(_log_gamma, (a, b))), _log_gamma(plus(a, b)))
    ),
    ("choose", 2): _choose,
    ("C", 2): _choose,
    ("arcsin", 1): lambda x: call(
        "arctan", Binary("/", x, call("sqrt", minus(ONE, Binary("^", x, TWO))))
    ),
    ("Λ", 1): lambda x: call("sigmoid", x),
    **{(name, 1): lambda x: call("sigmoid", x) for name in ("sigm", "sig")},
    **{(name, 1): lambda x: call("max", x, Number(0)) for name in ("ReLU", "relu")},
    **{(name, 1): lambda x: call("log", x) for name in ("Ln", "Log")},
    ("offset", 1): lambda x: x,
    ("cloglog", 1): lambda p: call("log", tree.Unary("-", call("log", minus(ONE, p)))),
}
FUNCTION_NAMES = ("Γ", "sigm", "norm", "arcsin", "Λ")


def plain_signs(draft: Draft) -> Draft:
    def is_free(name: str) -> bool:
        return not draft.has_meaning(name)

    def rule(node: Node) -> Node:
        plain = _sign(node, draft, is_free)
        return node if plain is None else replace(plain, span=node.span)

    def inside(root: Node) -> Node:
        return tree.rewrite(tree.rewrite(root, _listed_values), rule)

    def in_sentence(sentence: Sentence) -> Sentence:
        is_law = sentence.relation == "~" and all(isinstance(x, Call) for x in sentence.right)
        right = (tree.with_children(x, inside) if is_law else inside(x) for x in sentence.right)
        columns = (
            x.operand if isinstance(x, Unary) and x.operator == "ᵀ" else x for x in sentence.left
        )
        left = tuple(tree.rewrite(side, rule) for side in columns)
        return replace(
            sentence, left=left, right=tuple(right), given=tuple(map(inside, sentence.given))
        )

    return draft.with_sentences(map(in_sentence, draft.sentences))


def _sign(node: Node, draft: Draft, is_free: Callable[[str], bool]) -> Node | None:
    match node:
        case Binary("^", Name("e"), power) if (
            is_free("e") or _is_noise_only(draft) or _is_index(draft)
        ):
            return call("exp", power)
        case Binary("^", Call("sqrt", (Call("sum") as squares,)), Number(2)):
            return squares
        case Subscript(
            Call("sqrt", (Call("sum", (Binary("^", vector),)),)) as length, (Name(order),)
        ):
            return {"1": call("sum", call("abs", vector)), "2": length}.get(order)
        case Call(name, (Binary(sign) as condition,)) if (
            name in INDICATORS and not draft.facts.is_function(name)
        ):
            return condition if sign in (*tree.COMPARISONS, "and", "or") else None
        case Binary(sign, left, right) if sign in PRODUCTS and _is_condition(right):
            if left == ONE:
                return right
            if isinstance(left, Binary) and left.operator in PRODUCTS and left.right == ONE:
                return Binary("*", left.left, right)
        case Binary(sign, before, right) if (
            sign in PRODUCTS and (turned := _transposed(draft, before, right)) is not None
        ):
            return Binary("·", turned, right)
        case Subscript(inner, (Name("+"),)):
            return call("max", inner, Number(0))
        case Call("dot", (left, right), ()):
            return Binary("·", left, right)
        case Call("sin" | "cos" | "tan"):
            return with_pi(node, draft)
        case Call(name, arguments, ()) if (name, len(arguments)) in _FUNCTIONS:
            return (
                None
                if draft.facts.is_function(name)
                else _FUNCTIONS[name, len(arguments)](*arguments)
            )
        case Name(name) if _IDENTITY.fullmatch(name) and is_free(name) and is_free("I"):
            return Name("I")
        case Subscript(Name("I"), (Name(size),)) if is_free("I") and size not in "it":
            return Name("I")
        case Name(name) if is_free(name) and not name.isascii():
            bare = unicodedata.normalize(
                "NFC", re.sub("[\u0304\u0305]", "", unicodedata.normalize("NFD", name))
            )
            return (
                call("mean", Name(bare, span=node.span))
                if bare != name and draft.column(bare)
                else None
            )
        case Binary("^", tree.Vector((Call() as inner,))):
            return replace(node, left=inner)
        case tree.Vector((Binary(sign) as inner,)) if sign in (
            "+",
            "-",
            "/",
            tree.BESIDE,
            *tree.COMPARISONS,
        ):
            return inner
    return None


def _transposed(draft: Draft, node: Node, vector: Node) -> Node | None:
    """Before a column of vectors, the t of `β^t` is a transpose."""
    column = draft.column(stem_of(vector))
    match node:
        case Binary("^", Name() as base, Name("t")) if column and column.entry_shape:
            return None if draft.is_data(base.name) else Unary("ᵀ", base, span=node.span)
    return None


def _is_noise_only(draft: Draft) -> bool:
    """Beside an error term `e_i`, a bare `e^…` is still the exponential."""
    return (
        not draft.column("e")
        and all(
            indexes_of(t) for s in draft.lines.get("e", []) for t in s.left if stem_of(t) == "e"
        )
        and "e" in draft.lines
    )


def _is_index(draft: Draft) -> bool:
    return any(Name("e") in indexes_of(node) for node in tree.walk(*draft.sentences))


def _is_condition(node: Node) -> bool:
    return isinstance(node, Binary) and node.operator in (*tree.COMPARISONS, "and", "or")


def _listed_values(node: Node) -> Node:
    """As a condition, `g ∈ {1, 2}` is `g == 1 or g == 2`, and `x ∈ (0, 1]` two inequalities."""
    match node:
        case Binary(tree.MEMBER, subject, tree.Set(values)) if tree.ELLIPSIS not in values:
            tests = (Binary("==", subject, value, span=node.span) for value in values)
            return reduce(lambda a, b: Binary("or", a, b, span=node.span), tests)
        case Binary(tree.MEMBER, subject, tree.Vector((lower, upper)) as interval):
            typed = interval.span.text
            above = Binary(
                "<=" if typed[:1] == "[" or typed.startswith("\\left[") else "<",
                lower,
                subject,
                span=node.span,
            )
            below = Binary("<=" if typed[-1:] == "]" else "<", subject, upper, span=node.span)
            return Binary("and", above, below, span=node.span)
    return node


def with_pi(root: Node, draft: Draft) -> Node:
    """π is a number in a density's formula, if nothing else names it."""

    def rule(node: Node) -> Node:
        is_pi = (
            isinstance(node, Name) and node.name in ("π", "pi") and not draft.has_meaning(node.name)
        )
        return Number(math.pi, span=node.span) if is_pi else node

    return tree.rewrite(root, rule)
