"""Take expressions apart and put them together, with the arithmetic of plain numbers done."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Subscript, Text, Unary

ZERO: Node = Number(0)
ONE: Node = Number(1)
TWO: Node = Number(2)
INFINITY = Name("inf")
PRODUCTS = ("*", "·", tree.BESIDE, tree.LOOSE)
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_LONGEST_RUN = 3  # letters in a subscript; a longer one is a word
_NUMBERED = re.compile("(.*?[^_0-9₀-₉])_?([0-9]{1,3}|[₀-₉]{1,3})")


def number(value: float) -> Node:
    return Unary("-", Number(-value)) if value < 0 else Number(abs(value))


def value_of(node: Node | None) -> float | None:
    """The value of an expression of plain numbers."""
    match node:
        case Number(value):
            return value
        case Name("inf"):
            return float("inf")
        case Unary("-", operand) if (inner := value_of(operand)) is not None:
            return -inner
        case Binary(sign, left, right) if sign in _ARITHMETIC:
            if (second := value_of(right)) is not None and (first := value_of(left)) is not None:
                return _ARITHMETIC[sign](first, second) if second or sign != "/" else None
    return None


def label_of(node: Node) -> str | float | None:
    return node.value if isinstance(node, Text) else value_of(node)


def _folded(node: Node) -> Node:
    value = value_of(node)
    return number(value) if value is not None and abs(value) < float("inf") else node


def negative(node: Node) -> Node:
    match node:
        case Unary("-", inner):
            return inner
        case Binary("*" | "/", Unary("-", inner)):
            return replace(node, left=inner)
    return _folded(Unary("-", node))


def plus(left: Node, right: Node) -> Node:
    """`(a - 1) + 1` is `a`."""
    if ZERO in (left, right):
        return right if left == ZERO else left
    match left, value_of(right):
        case Binary("+" | "-" as sign, rest, Number(first)), float() | int() as second:
            return plus(rest, number(second + (first if sign == "+" else -first)))
    if isinstance(right, Unary) and right.operator == "-":
        return _folded(Binary("-", left, right.operand))
    return _folded(Binary("+", left, right))


def minus(left: Node, right: Node) -> Node:
    return ZERO if left == right else plus(left, negative(right))


def times(left: Node, right: Node) -> Node:
    if ZERO in (left, right):
        return ZERO
    if ONE in (left, right):
        return right if left == ONE else left
    if isinstance(left, Unary) and left.operator == "-":
        return negative(times(left.operand, right))
    if isinstance(right, Unary) and right.operator == "-":
        return negative(times(left, right.operand))
    return _folded(Binary("*", left, right))


def over(left: Node, right: Node) -> Node:
    if right == ONE or left == ZERO:
        return left
    if isinstance(right, Binary) and right.operator == "/":
        return over(times(left, right.right), right.left)
    return _folded(Binary("/", left, right))


def total(nodes: Iterable[Node]) -> Node:
    return reduce(plus, nodes, ZERO)


def product(nodes: Iterable[Node]) -> Node:
    return reduce(times, nodes, ONE)


def call(name: str, *arguments: Node, **keywords: Node) -> Call:
    return Call(name, arguments, tuple(tree.Keyword(*pair) for pair in keywords.items()))


def terms_of(node: Node) -> list[Node]:
    """What is added together, each with its sign."""
    match node:
        case Binary("+", left, right):
            return [*terms_of(left), *terms_of(right)]
        case Binary("-", left, right):
            return [*terms_of(left), *map(negative, terms_of(right))]
    return [node]


def factors_of(node: Node) -> list[Node]:
    if isinstance(node, Binary) and node.operator in PRODUCTS:
        return [*factors_of(node.left), *factors_of(node.right)]
    return [node]


def conjuncts_of(node: Node) -> list[Node]:
    if isinstance(node, Binary) and node.operator == "and":
        return [*conjuncts_of(node.left), *conjuncts_of(node.right)]
    return [node]


def stem_of(node: Node) -> str | None:
    """The name that a reference is to, without its indexes."""
    while isinstance(node, Index | Subscript):
        node = node.base
    return node.name if isinstance(node, Name) else None


def indexes_of(node: Node) -> tuple[Node, ...]:
    return node.indexes if isinstance(node, Index | Subscript) else ()


def looks_back(node: Node) -> bool:
    """Whether the reference has a lag, as `y[t-1]` has."""
    return any(isinstance(index, Binary) for index in indexes_of(node))


def between_0_and_1(node: Node) -> Node:
    return Binary("and", Binary("<", ZERO, node), Binary("<", node, ONE))


def indexed(name: str, indexes: Iterable[Node], like: Node) -> Node:
    base, chosen = Name(name, span=like.span), tuple(indexes)
    return Index(base, chosen, span=like.span) if chosen else base


def references(*roots: Node) -> Iterator[Node]:
    """The names that are used for their values, each with its indexes."""
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        if stem_of(node) is not None:
            yield node
        else:
            pending.extend(reversed(tree.children(node)))


def head_of(node: Node) -> str:
    """The x of `x_ij` and of `x_{t-1}`, before the subscripts are read."""
    return (stem_of(node) or "").partition("_")[0]


def with_letter[Kind: Node](root: Kind, letter: str, value: str) -> Kind:
    """With an index renamed or given a value, before the subscripts are read: `β_k1` to `β_21`."""

    def rule(node: Node) -> Node:
        if not isinstance(node, Name):
            return node
        stem, bar, text = node.name.partition("_")
        if node.name == letter:
            return (
                Number(int(value), span=node.span)
                if value.isdecimal()
                else replace(node, name=value)
            )
        is_a_run = len(re.sub("[0-9]", "", text)) <= _LONGEST_RUN
        return replace(node, name=stem + bar + text.replace(letter, value)) if is_a_run else node

    return tree.rewrite(root, rule)


def names(*roots: Node) -> set[str]:
    return {name.name for name in tree.names_in(*roots)}


def numbered(name: str) -> tuple[str, int] | None:
    """("β", 1) for `β_1`, `β1` and `β₁`."""
    found = _NUMBERED.fullmatch(name)
    return (found[1], int(found[2].translate(_DIGITS))) if found else None


_DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")


def from_the_top[Kind: Node](root: Kind, rule: Callable[[Node], Node | None]) -> Kind:
    """The tree with the outermost nodes that the rule answers for replaced."""
    answer = rule(root)
    if answer is not None:
        return answer  # type: ignore[return-value]
    return tree.with_children(root, lambda child: from_the_top(child, rule))


def as_applied(apply: Callable[[Name, Node], Node | None], node: Node) -> Node:
    """`a f(x - 1)²` was parsed as a product. `apply` may answer for the name and its bracket."""

    def joined(left: Node, right: Node) -> Node | None:
        match left, right:
            case Unary("-", inner), _:
                return (operand := joined(inner, right)) and replace(left, operand=operand)
            case Binary(sign, _, last), _ if sign in (*PRODUCTS, "/"):
                return (factor := joined(last, right)) and replace(left, right=factor)
            case Name(), Binary("^", inner) if base := apply(left, inner):
                return replace(right, left=base)
        return apply(left, right) if isinstance(left, Name) else None

    if isinstance(node, Binary) and node.operator in (tree.BESIDE, tree.LOOSE):
        return joined(node.left, node.right) or node
    return node


def substituted[Kind: Node](root: Kind, changes: Mapping[Any, Node]) -> Kind:
    kinds = {type(node) for node in changes}
    return from_the_top(root, lambda node: changes.get(node) if type(node) in kinds else None)


def linear_parts(root: Node, variable: Node) -> tuple[Node, Node] | None:
    """(a, b), if the expression is a + b·variable."""
    if root == variable:
        return ZERO, ONE
    if variable not in tree.walk(root):
        return root, ZERO
    match root:
        case Unary("-", inner) if parts := linear_parts(inner, variable):
            return negative(parts[0]), negative(parts[1])
        case Call("where", (test, first, second)) if variable not in tree.walk(test):
            if (one := linear_parts(first, variable)) and (two := linear_parts(second, variable)):
                shift, scale = (
                    a if a == b else call("where", test, a, b)
                    for a, b in zip(one, two, strict=True)
                )
                return shift, scale
        case Binary(sign, left, right):
            one, two = linear_parts(left, variable), linear_parts(right, variable)
            if one and two and sign in ("+", "-"):
                join = plus if sign == "+" else minus
                return join(one[0], two[0]), join(one[1], two[1])
            if one and two and two[1] == ZERO and sign in ("*", "·", "/"):
                join = over if sign == "/" else times
                return join(one[0], right), join(one[1], right)
            if one and two and one[1] == ZERO and sign in ("*", "·"):
                return times(left, two[0]), times(left, two[1])
    return None
