"""The nodes of a parsed story. Equality ignores where in the text a node stood."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import cast

from genstory.errors import Span


@dataclass(frozen=True)
class Node:
    span: Span = field(default=Span(), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Number(Node):
    value: float


@dataclass(frozen=True)
class Text(Node):
    value: str


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Vector(Node):
    elements: tuple[Node, ...]


@dataclass(frozen=True)
class Keyword(Node):
    name: str
    value: Node


@dataclass(frozen=True)
class Call(Node):
    name: str
    arguments: tuple[Node, ...] = ()
    keywords: tuple[Keyword, ...] = ()


@dataclass(frozen=True)
class Index(Node):
    base: Node
    indexes: tuple[Node, ...]
    raised: bool = False  # written x^(i), which is a power where i is a column


@dataclass(frozen=True)
class Unary(Node):
    operator: str  # "-", "not" or "ᵀ"
    operand: Node


@dataclass(frozen=True)
class Binary(Node):
    operator: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Range(Node):
    index: str
    first: Node
    last: Node


@dataclass(frozen=True)
class DrawStatement(Node):
    targets: tuple[Node, ...]
    distribution: Call | None  # None is `~ ?`
    modifiers: tuple[Call, ...] = ()
    ranges: tuple[Range, ...] = ()


@dataclass(frozen=True)
class DefinitionStatement(Node):
    target: Node
    value: Node
    ranges: tuple[Range, ...] = ()


@dataclass(frozen=True)
class ConstraintStatement(Node):
    condition: Node


type Statement = DrawStatement | DefinitionStatement | ConstraintStatement

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def _members(node: Node) -> tuple[str, ...]:
    """The fields, but for the span."""
    return type(node).__match_args__


def children(node: Node) -> list[Node]:
    nodes: list[Node] = []
    for name in _members(node):
        value = getattr(node, name)
        nodes += value if isinstance(value, tuple) else (value,) if isinstance(value, Node) else ()
    return nodes


def walk(*roots: Node) -> Iterator[Node]:
    """Every node under the roots, in the order written."""
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(children(node)))


def names_in(*roots: Node) -> list[Name]:
    return [node for node in walk(*roots) if isinstance(node, Name)]


def rewrite[Kind: Node](node: Kind, rule: Callable[[Node], Node]) -> Kind:
    """The tree with the rule applied to each node, from the leaves up."""
    parts = []
    for name in _members(node):
        value = getattr(node, name)
        if isinstance(value, tuple):
            value = tuple([rewrite(item, rule) for item in value])
        parts.append(rewrite(value, rule) if isinstance(value, Node) else value)
    return cast(Kind, rule(type(node)(*parts, span=node.span)))
