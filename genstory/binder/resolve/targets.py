"""Rewrite lines whose left side is not a plain name, so that every line is about one name."""

from collections.abc import Callable, Collection
from dataclasses import replace

from genstory.binder.resolve.lines import Line, lag_of
from genstory.binder.resolve.script import Script
from genstory.errors import StoryError
from genstory.library.functions import inverse_of
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Text, Unary, Vector

# How to undo `inner op other` and `other op inner`.
_UNDO = {
    "+": ("x - other", "x - other"),
    "-": ("x + other", "other - x"),
    "*": ("x/other", "x/other"),
    "/": ("x*other", "other/x"),
    "^": ("x^(1/other)", "log(x)/log(other)"),
}


def is_reference(node: Node) -> bool:
    return isinstance(node, Name) or (isinstance(node, Index) and isinstance(node.base, Name))


def base_name(node: Node) -> str:
    base = node.base if isinstance(node, Index) else node
    assert isinstance(base, Name)
    return base.name


def references(
    script: Script, root: Node, is_fixed: Callable[[Node], bool] = lambda node: False
) -> list[Node]:
    """The names in an expression, each with its indexes; constants and row statistics apart."""
    if is_fixed(root) or (isinstance(root, Call) and root.name in ("mean", "sd")):
        return []
    if is_reference(root):
        return [] if base_name(root) in script.constants else [root]
    parts = (references(script, child, is_fixed) for child in tree.children(root))
    return [reference for part in parts for reference in part]


def _inverted(script: Script, function: Node, subject: Node, value: Node) -> Node | None:
    """The subject of `function`, as an expression of the function's value; None if it has none."""
    while function is not subject:
        others: dict[str, Node] = {}
        match function:
            case Call(_, (inner,), ()) if inverse := inverse_of(script.function(function)):
                formula = inverse
            case Call("center" | "centre" | "standardize" | "standardise", (inner,), ()):
                scaled = script.function(function).name == "standardize"
                formula = "x*sd(other) + mean(other)" if scaled else "x + mean(other)"
                others = {"other": inner}
            case Unary("-", inner):
                formula = "-x"
            case Binary(operator, left, right) if operator in _UNDO:
                side = 0 if any(node is subject for node in tree.walk(left)) else 1
                inner, others = (left, right)[side], {"other": (right, left)[side]}
                formula = _UNDO[operator][side]
            case _:
                return None
        value, function = _filled(formula, {"x": value, **others}, function), inner
    return value


def _filled(formula: str, parts: dict[str, Node], at: Node) -> Node:
    def fill(node: Node) -> Node:
        return parts[node.name] if isinstance(node, Name) else replace(node, span=at.span)

    return tree.rewrite(parse_expression(formula), fill)


def plain_lines(
    script: Script, line: Line, data_names: Collection[str], is_fixed: Callable[[Node], bool]
) -> list[Line]:
    """Lines about plain names that together say what this one does."""
    if is_reference(line.target):
        return [line]
    named = references(script, line.target, is_fixed)
    data = [base_name(reference) in data_names for reference in named]
    if line.value is None and named and all(data):
        return _data_lines(script, line, named)
    if line.value is None and isinstance(line.target, Vector) and not any(data):
        return _joint_lines(line, line.target)
    drawn = line.reference
    inverse = (
        _inverted(script, line.target, named[0], line.value or drawn) if len(named) == 1 else None
    )
    if inverse is None:
        raise StoryError(
            f"{to_text(line.target)} cannot stand on the left: "
            "it is neither a function of data alone nor an invertible function of one name.",
            line.target.span,
            fix="Move the unknowns to the right side, as in y ~ Normal(a + b*x, sigma).",
        )
    defined = Line(
        base_name(named[0]), named[0], line.indexes, line.ranges, inverse, text=line.text
    )
    return (
        [defined]
        if line.value
        else [replace(line, target=drawn), replace(defined, is_implied=True)]
    )


def _data_lines(script: Script, line: Line, named: list[Node]) -> list[Line]:
    lagged = any(isinstance(n, Index) and lag_of(n.indexes[0]) for n in named)
    if len(named) == 1 and not lagged:
        transformed = replace(line, name=base_name(named[0]), transform=line.target)
        if inverse := _inverted(script, line.target, named[0], transformed.reference):
            return [replace(transformed, inverse=inverse)]
    return [
        Line(line.name, line.target, line.indexes, line.ranges, line.target, is_implied=True),
        line,
    ]


def _joint_lines(line: Line, target: Vector) -> list[Line]:
    parts = []
    for element in target.elements:
        indexes = element.indexes if isinstance(element, Index) else ()
        if not is_reference(element) or indexes != line.indexes:
            raise StoryError(
                "a joint draw lists plain names, all with the same indexes.",
                element.span,
                fix="Write it like [a[g], b[g]] ~ MvNormal(m, Sigma).",
            )
        name, span = base_name(element), element.span
        picked = Index(Name(line.name, span=span), (*indexes, Text(name, span=span)), span=span)
        parts.append(Line(name, element, line.indexes, line.ranges, picked, is_implied=True))
    return [line, *parts]
