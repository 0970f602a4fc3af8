"""The nodes of a parsed story. Equality ignores where in the text a node stood."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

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
    # `x_{ij}` is braced, and a name in backquotes is never taken apart.
    form: Literal["bare", "braced", "quoted"] = field(default="bare", compare=False, kw_only=True)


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
class Applied(Node):
    """`f(x)`, where the story draws the function `f`."""

    function: Name
    arguments: tuple[Node, ...]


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
class Local(Node):
    """In a rate of change: a state, or the running time."""

    name: str


@dataclass(frozen=True)
class Solution(Node):
    """`u(time)`, with the differential equations that it solves. Nothing is parsed to this."""

    state: str
    time: Node
    origin: float  # the time of the starts
    states: tuple[Node, ...]
    rates: tuple[Node, ...]
    starts: tuple[Node, ...]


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


# The nodes below are a book's notation. `genstory.notation` rewrites them as those above.


@dataclass(frozen=True)
class Subscript(Node):
    """`y_{t-1}` and `x^{(n)}`."""

    base: Node
    indexes: tuple[Node, ...]
    raised: bool = False


@dataclass(frozen=True)
class Conditional(Node):
    """`y = 1 | x`, between the brackets of a call."""

    subjects: tuple[Node, ...]
    given: tuple[Node, ...]


@dataclass(frozen=True)
class Branch(Node):
    value: Node
    condition: Node | None = None  # None is `otherwise`
    is_chance: bool = False  # the condition is the branch's probability


@dataclass(frozen=True)
class Cases(Node):
    branches: tuple[Branch, ...]


@dataclass(frozen=True)
class Set(Node):
    """`{0.3, 0.5}` and `1, …, n`."""

    elements: tuple[Node, ...]


@dataclass(frozen=True)
class Reduction(Node):
    """`Σ_{j=1}^{d} w_j x_j`."""

    operator: str  # "sum" or "prod"
    index: Node
    first: Node | None
    last: Node | None
    term: Node


@dataclass(frozen=True)
class Sentence(Node):
    """Any statement, with all that a book may put around it."""

    left: tuple[Node, ...]
    relation: str  # "~", "=", "∝", or "" for a condition
    right: tuple[Node, ...] = ()  # several for `a = b = c`, and none for `~ ?`
    given: tuple[Node, ...] = ()  # after the bar
    clauses: tuple[Node, ...] = ()  # conditions that follow, such as `0 < x < 1` and `i ∈ {…}`
    plates: tuple[Node, ...] = ()  # the indexes of the `for each` blocks that it stands in
    modifiers: tuple[Call, ...] = ()
    ranges: tuple[Range, ...] = ()


type Parsed = Statement | Sentence

BESIDE = " "  # the operator of a product written side by side
LOOSE = "?"  # the same, where its extent is in doubt, as in 1/2x
MEMBER = "∈"
ELLIPSIS = Name("…")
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
    return cast(Kind, rule(with_children(node, lambda child: rewrite(child, rule))))


def with_children[Kind: Node](node: Kind, change: Callable[[Node], Node]) -> Kind:
    """A copy of the node, with each child changed."""
    parts: dict[str, Any] = {}
    for name in _members(node):
        value = getattr(node, name)
        if isinstance(value, tuple):
            parts[name] = tuple([change(item) for item in value])
        elif isinstance(value, Node):
            parts[name] = change(value)
    return replace(node, **parts)


def is_plain(root: Node) -> bool:
    """Whether the tree has none of a book's notation."""
    return not any(
        isinstance(node, Subscript | Conditional | Cases | Set | Reduction | Sentence)
        or (isinstance(node, Binary) and node.operator in (BESIDE, LOOSE, MEMBER))
        or (isinstance(node, Name) and (node.form == "braced" or node == ELLIPSIS))
        for node in walk(root)
    )


def as_sentence(statement: Parsed) -> Sentence:
    span = statement.span
    match statement:
        case DrawStatement(targets, distribution, modifiers, ranges):
            right = (distribution,) if distribution else ()
            return Sentence(targets, "~", right, modifiers=modifiers, ranges=ranges, span=span)
        case DefinitionStatement(target, value, ranges):
            return Sentence((target,), "=", (value,), ranges=ranges, span=span)
        case ConstraintStatement(condition):
            return Sentence((condition,), "", span=span)
    return statement


def as_statement(sentence: Sentence) -> Parsed:
    """The plain statement that says the same, if there is one."""
    span = sentence.span
    if sentence.given or sentence.clauses or sentence.plates:
        return sentence
    match sentence:
        case Sentence(targets, "~", () | (Call(),) as right):
            call = cast(Call, right[0]) if right else None
            return DrawStatement(targets, call, sentence.modifiers, sentence.ranges, span=span)
        case Sentence((target,), "=", (value,), modifiers=()):
            return DefinitionStatement(target, value, sentence.ranges, span=span)
        case Sentence((condition,), "", ranges=()):
            return ConstraintStatement(condition, span=span)
    return sentence
