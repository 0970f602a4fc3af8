"""A PyMC program as a small tree of calls, which is either applied or printed.

The tree is Python's own, for its printer. It is never compiled: `applied` walks the few kinds of
node that are built here, and a story's text is in it only as strings and as checked identifiers.
"""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import isinf, isnan
from typing import Any

from genstory.algebra.axes import Array
from genstory.algebra.expression import Expression
from genstory.data.columns.table import Label
from genstory.names import canonical

type Code = ast.expr

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}
_RESERVED = (
    "np",
    "pm",
    "pt",
    "pytensor",
    "dict",
    "model",
    "data",
    "coords",
    "transforms",
    "CorrelationTransform",
)


@dataclass(frozen=True)
class Statement:
    code: Code
    target: str | None = None
    comment: str = ""
    parameters: tuple[str, ...] | None = None  # if it defines a function, which returns the code
    body: tuple["Statement", ...] = ()


@dataclass
class Listing:
    """A program as it is being written: its coordinates, its data and the model's statements."""

    coords: dict[str, tuple[Label, ...] | range] = field(default_factory=dict)
    data: dict[str, Array] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)
    names: set[str] = field(default_factory=lambda: {"chain", "draw"})
    identifiers: set[str] = field(default_factory=lambda: {*_RESERVED, *keyword.kwlist})
    objects: dict[str, Any] = field(default_factory=dict)  # users' classes and functions

    # In a program that must run without genstory, the data; else the solutions that it asks for.
    rows: Mapping[Expression, Expression] | None = None
    solutions: dict[str, Expression] = field(default_factory=dict)

    def fresh(self, wanted: str) -> str:
        """A name that PyMC takes, and that no other variable or dimension has."""
        return _unused(wanted.replace("/", "÷").replace("::", ":").strip(":") or "x", self.names)

    def identifier(self, name: str) -> str:
        word = re.sub("[^A-Za-z0-9_]+", "_", canonical(name).replace("^", "")).strip("_")
        return _unused(word if word.isidentifier() else f"v{word}", self.identifiers)

    def assign(self, name: str, value: Code, comment: str = "") -> Code:
        target = self.identifier(name)
        self.statements.append(Statement(value, target, comment))
        return ast.Name(target)

    def nested(self) -> "Listing":
        """The body of a function, which shares the data and sees none of the variables."""
        body = Listing(self.coords, self.data, [], self.names, objects=self.objects)
        body.identifiers |= {"value", "size"}
        return body

    def define(self, name: str, parameters: Sequence[str], body: "Listing", result: Code) -> Code:
        target = self.identifier(name)
        self.statements.append(Statement(result, target, "", (*parameters,), (*body.statements,)))
        return ast.Name(target)

    def imported(self, name: str, value: Any) -> Code:
        """No variable's identifier starts with an underscore."""
        known = (key for key, other in self.objects.items() if other is value)
        key = next(known, f"_{name}_{len(self.objects)}")
        self.objects[key] = value
        return ast.Name(key)

    def stored(self, name: str, array: Array) -> Code:
        self.data[name] = array
        return item(ast.Name("data"), name)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def code(value: Any) -> Code:
    """A plain value as code."""
    match value:
        case ast.expr():
            return value
        case list():
            return ast.List([code(part) for part in value])
        case tuple():
            return ast.Tuple([code(part) for part in value])
        case slice():
            ends = (None if end is None else code(end) for end in (value.start, value.stop))
            return ast.Slice(*ends)
        case float() | int() if value < 0:
            return ast.UnaryOp(ast.USub(), code(-value))
        case float() if isinf(value) or isnan(value):
            return dotted(f"np.{value}")
        case float():
            return ast.Constant(float(value))
    return ast.Constant(value)


def dotted(path: str) -> Code:
    head, _, last = path.rpartition(".")
    return ast.Attribute(dotted(head), last) if head else ast.Name(last)


def call(function: str | Code, /, *arguments: Any, **keywords: Any) -> Code:
    named = [ast.keyword(name, code(value)) for name, value in keywords.items()]
    callee = dotted(function) if isinstance(function, str) else function
    return ast.Call(callee, [code(argument) for argument in arguments], named)


def method(owner: Code, name: str, /, *arguments: Any, **keywords: Any) -> Code:
    return call(ast.Attribute(owner, name), *arguments, **keywords)


def item(owner: Code, *indexes: Any) -> Code:
    return ast.Subscript(owner, code(indexes[0] if len(indexes) == 1 else indexes))


def returning(value: Any) -> Code:
    """A function that gives this value, whatever it is passed."""
    return ast.Lambda(ast.arguments([], [], ast.arg("_"), [], [], None, []), code(value))


def binary(sign: type[ast.operator | ast.cmpop], left: Any, right: Any) -> Code:
    made = sign()
    if isinstance(made, ast.cmpop):
        return ast.Compare(code(left), [made], [code(right)])
    return ast.BinOp(code(left), made, code(right))


def executed(listing: Listing, names: Mapping[str, Any], results: Sequence[Code] = ()) -> list[Any]:
    """Applies the statements in turn, and gives the results' values after them."""
    scope = _scope_after(listing.statements, {**names, **listing.objects})
    return [applied(result, scope) for result in results]


def _scope_after(statements: Sequence[Statement], names: Mapping[str, Any]) -> dict[str, Any]:
    scope = dict(names)
    for statement in statements:
        is_function = statement.parameters is not None
        value = (
            partial(_called, statement, names) if is_function else applied(statement.code, scope)
        )
        if statement.target:
            scope[statement.target] = value
    return scope


def _called(function: Statement, names: Mapping[str, Any], *arguments: Any) -> Any:
    given = dict(zip(function.parameters or (), arguments, strict=True))
    return applied(function.code, _scope_after(function.body, {**names, **given}))


def applied(node: Code | None, names: Mapping[str, Any]) -> Any:
    """The value of the code."""

    def value(part: Code | None) -> Any:
        return applied(part, names)

    match node:
        case None:
            return None
        case ast.Constant(constant):
            return constant
        case ast.Name(name):
            return names[name]
        case ast.Attribute(owner, name):
            return getattr(value(owner), name)
        case ast.Call(function, arguments, keywords):
            named = {str(word.arg): value(word.value) for word in keywords}
            return value(function)(*map(value, arguments), **named)
        case ast.Lambda(_, body):
            return lambda *_: value(body)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            return _OPERATORS[type(sign)](value(left), value(right))
        case ast.UnaryOp(ast.USub(), operand):
            return -value(operand)
        case ast.Subscript(owner, index):
            return value(owner)[value(index)]
        case ast.Slice(start, stop):
            return slice(value(start), value(stop))
        case ast.List(parts):
            return [*map(value, parts)]
    assert isinstance(node, ast.Tuple)
    return tuple(map(value, node.elts))
