"""Rewrite lines whose left side is not a plain name, so that every line is about one name."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from genstory.binder.resolve.lines import Line, lag_of
from genstory.binder.resolve.script import Script
from genstory.errors import StoryError
from genstory.library.functions import inverse_of
from genstory.names import storable
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Text, Unary, Vector

type _Test = Callable[[Node], bool]

# How to undo `inner op other` and `other op inner`.
_UNDO = {
    "+": ("x - other", "x - other"),
    "-": ("x + other", "other - x"),
    "*": ("x/other", "x/other"),
    "/": ("x*other", "other/x"),
    "^": ("x^(1/other)", "log(x)/log(other)"),
}
_FOR_A_PRIOR = (
    "For a prior on a function of several parameters, give all but one of them a line of their "
    "own, if only sigma ~ HalfFlat(). If one is data, check the column's name."
)


@dataclass(frozen=True, eq=False)
class _Inverse:
    value: Node
    conditions: tuple[Node, ...]  # on the function's value, outside of which it has no inverse


def is_reference(node: Node) -> bool:
    return isinstance(node, Name) or (isinstance(node, Index) and isinstance(node.base, Name))


def base_name(node: Node) -> str:
    base = node.base if isinstance(node, Index) else node
    assert isinstance(base, Name)
    return base.name


def references(script: Script, root: Node, is_fixed: _Test = lambda node: False) -> list[Node]:
    """The names in an expression, each with its indexes; constants and row statistics apart."""
    if is_fixed(root) or (isinstance(root, Call) and root.name in ("mean", "sd")):
        return []
    if is_reference(root):
        return [] if base_name(root) in script.constants else [root]
    parts = (references(script, child, is_fixed) for child in tree.children(root))
    return [reference for part in parts for reference in part]


def _step(
    script: Script, function: Node, subject: Node, is_fixed: _Test
) -> tuple[Node, str, Node] | None:
    """The operand that holds the subject; a formula for it, of `x` and `other`; and `other`."""
    match function:
        case Call(_, (inner,), ()) if inverse := inverse_of(script.function(function)):
            return inner, inverse, inner
        case Call("center" | "centre" | "standardize" | "standardise", (inner,), ()):
            scaled = script.function(function).name == "standardize"
            return inner, "x*sd(other) + mean(other)" if scaled else "x + mean(other)", inner
        case Unary("-", inner):
            return inner, "-x", inner
        case Binary("/", share, Binary("-", Number(1), rest)) if share == rest:
            return share, "x/(1 + x)", share
        case Binary("^", inner, Number(power) as odd) if power > 1 and power % 2 == 1:
            # An odd root keeps the sign.
            return inner, "x*max(abs(x), 1e-300)^(1/other - 1)", odd
        case Binary(operator, left, right) if operator in _UNDO:
            side = 0 if subject in references(script, left, is_fixed) else 1
            inner, other = (left, right)[side], (right, left)[side]
            if subject not in references(script, other, is_fixed):
                return inner, _UNDO[operator][side], other
    return None


def _inverted(
    script: Script, function: Node, subject: Node, value: Node, is_fixed: _Test
) -> _Inverse | None:
    """The subject of `function`, as an expression of the function's value; None if it has none."""
    conditions: list[Node] = []
    while function != subject:
        if (step := _step(script, function, subject, is_fixed)) is None:
            return None
        inner, formula, other = step
        if formula == "x^2":  # a square would take the root's negative values too
            conditions.append(_filled("x >= 0", {"x": value}, function))
        value, function = _filled(formula, {"x": value, "other": other}, function), inner
    return _Inverse(value, tuple(conditions))


def _filled(formula: str, parts: dict[str, Node], at: Node) -> Node:
    def fill(node: Node) -> Node:
        return parts[node.name] if isinstance(node, Name) else replace(node, span=at.span)

    return tree.rewrite(parse_expression(formula), fill)


def plain_lines(
    script: Script,
    line: Line,
    data_names: Collection[str],
    is_fixed: _Test,
    with_lines: Collection[str],
) -> list[Line]:
    """Lines about plain names that together say what this one does."""
    if is_reference(line.target):
        return [line]
    named = references(script, line.target, is_fixed)
    data = [base_name(reference) in data_names for reference in named]
    if line.value is None and named and all(data):
        _refuse_simultaneous(line)
        return _data_lines(script, line, named, is_fixed)
    if line.value is None and isinstance(line.target, Vector) and not any(data):
        return _joint_lines(line, line.target)
    subjects = list(dict.fromkeys(named))
    is_prior = line.value is None and not any(data)
    if is_prior and len(subjects) > 1:  # mu/sigma ~ … is about mu, if sigma has a line
        subjects = [subject for subject in subjects if base_name(subject) not in with_lines]
    line = replace(line, name=storable(line.name))
    value = line.value or line.reference
    inverse = (
        _inverted(script, line.target, subjects[0], value, is_fixed) if len(subjects) == 1 else None
    )
    if inverse is None:
        raise StoryError(
            f"{to_text(line.target)} cannot stand on the left: "
            "it is neither a function of data alone nor an invertible function of one name.",
            line.target.span,
            fix=_FOR_A_PRIOR
            if is_prior and len(subjects) > 1
            else "Move the unknowns to the right side, as in y ~ Normal(a + b*x, sigma).",
        )
    subject = subjects[0]
    indexes = line.indexes if len(named) == 1 or isinstance(subject, Index) else ()
    defined = Line(base_name(subject), subject, indexes, line.ranges, inverse.value, text=line.text)
    if line.value:
        return [defined]
    implied = replace(defined, is_implied=True, conditions=inverse.conditions)
    return [replace(line, target=line.reference), implied]


def names_with_lines(script: Script, lines: Iterable[Line]) -> set[str]:
    """The names that stand alone on a left side, or inside a function there."""
    targets = ({*map(base_name, references(script, line.target))} for line in lines)
    return {name for names in targets if len(names) == 1 for name in names}


def _data_lines(script: Script, line: Line, named: list[Node], is_fixed: _Test) -> list[Line]:
    lagged = any(isinstance(n, Index) and lag_of(n.indexes[0]) for n in named)
    if len(named) == 1 and not lagged:
        transformed = replace(line, name=base_name(named[0]), transform=line.target)
        if inverse := _inverted(script, line.target, named[0], transformed.reference, is_fixed):
            return [replace(transformed, inverse=inverse.value)]
    return [
        Line(line.name, line.target, line.indexes, line.ranges, line.target, is_implied=True),
        line,
    ]


def _refuse_simultaneous(line: Line) -> None:
    """The density of `[p, q] ~ MvNormal([a*q, b*p], S)` would lack its Jacobian."""
    mean = line.distribution.given.get("mu") if line.distribution else None
    if not isinstance(line.target, Vector) or not isinstance(mean, Vector):
        return
    pairs = zip(line.target.elements, mean.elements, strict=False)
    try:
        TopologicalSorter({x: _parts_of(centre) for x, centre in pairs}).prepare()
    except CycleError:
        fix = "Solve the equations, so that each mean has only inputs and earlier outcomes."
        raise StoryError("these outcomes move one another.", mean.span, fix=fix) from None


def _parts_of(root: Node) -> set[Node]:
    """Not those under an index, which may be a lag, nor in a call, which may be a column's mean."""
    inner = () if isinstance(root, Index | Call) else tree.children(root)
    return {root}.union(*map(_parts_of, inner))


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
