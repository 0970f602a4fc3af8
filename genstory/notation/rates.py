"""The line of a rate: its state, and letters that touch states, as in `dC/dt = -kC`."""

import re
from collections.abc import Collection, Iterator, Sequence

from genstory.errors import StoryError
from genstory.notation.terms import factors_of, stem_of
from genstory.syntax import tree
from genstory.syntax.symbols import is_letter
from genstory.syntax.tree import Binary, Call, Name, Node

PRIME = "ʹ"  # a letter, with which the tokens end the name in u'(t)
_COEFFICIENT = re.compile(r"[^\W\d_](?:_?[0-9₀-₉]+)?")


def state_of(target: Node) -> str | None:
    """The u of `du/dt`, `u'(t)` and `u'`."""
    match target:
        case Binary("/", Name(name), Name("dt")) if name.startswith("d") and name[1:]:
            return name[1:]
        case Call(name, (Name("t"),), ()) | Name(name) if name.endswith(PRIME):
            return name[:-1]
    return None


def coefficient_and_states(name: str, states: Collection[str]) -> list[str]:
    """The factors, if the name is one letter and then states of one letter each.

    >>> coefficient_and_states("βSI", ["S", "I"]), coefficient_and_states("Vmax", ["x"])
    (['β', 'S', 'I'], [])
    """
    head = _COEFFICIENT.match(name)
    rest = name[head.end() :] if head else ""
    is_product = rest and all(letter in states for letter in rest) and name not in states
    return [name[: -len(rest)], *rest] if is_product and not is_letter(name) else []


def refuse_touching_states(
    rates: Sequence[Node], states: Collection[str], declared: Collection[str]
) -> None:
    """`kC` may be a product, or a name as Monod's `KS` is."""
    for node, factors in _suspects(rates, states, declared):
        raise StoryError(
            f"{node.name} may be one name, or a product with the state {factors[1]}.",
            node.span,
            fix=f"Write {'*'.join(factors)} for a product, "
            f"or {node.name} ~ Flat() for a parameter.",
        )


def _suspects(
    rates: Sequence[Node], states: Collection[str], declared: Collection[str]
) -> Iterator[tuple[Name | Call, list[str]]]:
    products = [
        {stem_of(factor) for factor in factors_of(node)}
        for node in tree.walk(*map(_unsigned, rates))
        if isinstance(node, Binary)
    ]
    for node in tree.walk(*rates):
        if not isinstance(node, Name | Call) or node.name in declared:
            continue
        parts = coefficient_and_states(node.name, states)
        is_quoted = isinstance(node, Name) and node.form == "quoted"
        # In kA*A the name is that of A's coefficient.
        if parts and not is_quoted and not any({node.name, *parts[1:]} <= p for p in products):
            yield node, parts


def _unsigned(root: Node) -> Node:
    return tree.rewrite(root, lambda node: node.operand if isinstance(node, tree.Unary) else node)
