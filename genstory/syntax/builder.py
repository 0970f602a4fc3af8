"""The tree of a clause, from what the grammar found in it."""

import unicodedata
from dataclasses import replace
from functools import reduce
from typing import Any

from genstory.errors import Span, StoryError
from genstory.syntax import tree
from genstory.syntax.tokens import Token
from genstory.syntax.tree import Binary, Call, Index, Keyword, Name, Node, Number, Unary

MAXIMUM_CASES = 100


class Builder:
    """One method for each rule of the grammar."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.enclosed: dict[int, Node] = {}

    def __call__(self, rule: str, span: Span, parts: list[Any]) -> Any:
        return getattr(self, rule)(span, parts)

    def items(self, span: Span, parts: list[Any]) -> tuple[Any, ...]:
        return tuple(parts)

    left = given = arguments = items

    def clause(self, span: Span, parts: list[Any]) -> Node:
        relation, right, modifiers = parts[2] if parts[2:] else ("", (), ())
        return tree.Sentence(parts[0], relation, right, parts[1], modifiers=modifiers, span=span)

    def unknown(self, span: Span, parts: list[Any]) -> None:
        return None

    def draw(self, span: Span, parts: list[Any]) -> Any:
        law = parts[0]
        law = Call(law.name, span=law.span) if isinstance(law, Name) else law
        return "~", (law,) if law else (), tuple(parts[1:])

    def equation(self, span: Span, parts: list[Any]) -> Any:
        return "=", tuple(parts), ()

    def proportion(self, span: Span, parts: list[Any]) -> Any:
        return "∝", tuple(parts), ()

    def listing(self, span: Span, parts: list[Any]) -> Node:
        return tree.Set(tuple(parts), span=span)

    def set(self, span: Span, parts: list[Any]) -> Node:
        return tree.Set(parts[0], span=span)

    def run(self, span: Span, parts: list[Any]) -> Node:
        return tree.Set((parts[-2], tree.ELLIPSIS, parts[-1]), span=span)

    def member(self, span: Span, parts: list[Any]) -> Node:
        return Binary(tree.MEMBER, parts[0], parts[1], span=span)

    def member_of_run(self, span: Span, parts: list[Any]) -> Node:
        return self.member(span, [parts[0], self.run(span, parts)])

    def cases(self, span: Span, parts: list[Any]) -> Node:
        if len(parts) > MAXIMUM_CASES:
            fix = "Index a vector by the class, as in mu[group]."
            raise StoryError(f"there are more than {MAXIMUM_CASES} cases.", span, fix=fix)
        branches = (p if isinstance(p, tree.Branch) else tree.Branch(p, span=p.span) for p in parts)
        return tree.Cases(tuple(branches), span=span)

    def branch(self, span: Span, parts: list[Any]) -> Node:
        return tree.Branch(parts[0], parts[1], span=span)

    def otherwise(self, span: Span, parts: list[Any]) -> Node:
        return tree.Branch(parts[0], span=span)

    def chance(self, span: Span, parts: list[Any]) -> Node:
        return tree.Branch(parts[0], parts[1], is_chance=True, span=span)

    def reduction(self, span: Span, parts: list[Any]) -> Node:
        sign, (index, *last), term = parts
        first = None
        if isinstance(index, Binary) and index.operator == "==":
            first, index = index.right, index.left
        if not isinstance(index, Name) or len(last) > 1:
            fix = "Write it like Σ_j w_j x_j, or Σ_{j=1}^{d} w_j x_j."
            raise StoryError("this does not run over one index.", sign.span, fix=fix)
        end = last[0] if last else None
        return tree.Reduction(sign.value, index, first, end, term, span=span)

    def subscript(self, span: Span, parts: list[Any]) -> Node:
        return tree.Subscript(parts[0], parts[1], span=span)

    def factorial(self, span: Span, parts: list[Any]) -> Node:
        return Call("factorial", (parts[0],), span=span)

    def conditional_call(self, span: Span, parts: list[Any]) -> Node:
        inside = tree.Conditional(parts[1], parts[2], span=span)
        return Call(parts[0].value, (inside,), span=span)

    def set_call(self, span: Span, parts: list[Any]) -> Node:
        return Call(parts[0].value, (parts[1],), span=span)

    def number(self, span: Span, parts: list[Any]) -> Node:
        value = float(parts[0].value)
        if value == float("inf"):
            raise StoryError("this number is too large.", parts[0].span, fix="Write inf.")
        return Number(value, span=parts[0].span)

    def text(self, span: Span, parts: list[Any]) -> Node:
        return tree.Text(parts[0].value, span=parts[0].span)

    def name(self, span: Span, parts: list[Any]) -> Node:
        return Name(parts[0].value, form=parts[0].form, span=parts[0].span)

    def vector(self, span: Span, parts: list[Any]) -> Node:
        return tree.Vector(parts[0], span=span)

    def round_vector(self, span: Span, parts: list[Any]) -> Node:
        return tree.Vector((parts[0], *parts[1]), span=span)

    def bracketed(self, span: Span, parts: list[Any]) -> Any:
        self.enclosed[id(parts[0])] = parts[0]
        return parts[0]

    def keyword(self, span: Span, parts: list[Any]) -> Node:
        return Keyword(parts[0].value, parts[1], span=span)

    def call(self, span: Span, parts: list[Any]) -> Node:
        name, given = parts[0], parts[1] if parts[1:] else ()
        first = next((k for k, part in enumerate(given) if isinstance(part, Keyword)), len(given))
        given = [  # in Binomial(n = 10, p), p names itself
            Keyword(x.name, x, span=x.span) if k > first and isinstance(x, Name) else x
            for k, x in enumerate(given)
        ]
        arguments = tuple(part for part in given if not isinstance(part, Keyword))
        keywords = tuple(part for part in given if isinstance(part, Keyword))
        if tuple(given) != arguments + keywords:
            raise StoryError(
                "an argument without a name follows one with a name.",
                arguments[-1].span,
                fix="Name it too, or move it to the front.",
            )
        return Call(name.value, arguments, keywords, span=span)

    modifier = call

    def index(self, span: Span, parts: list[Any]) -> Node:
        return Index(parts[0], parts[1], span=span)

    def row(self, span: Span, parts: list[Any]) -> Node:
        row = Name("i", span=parts[1].span)
        return Index(parts[0], (row,), raised=True, span=span)

    def transpose(self, span: Span, parts: list[Any]) -> Node:
        return Unary("ᵀ", parts[0], span=span)

    def raised(self, span: Span, parts: list[Any]) -> Node:
        token = parts[1]
        digits = unicodedata.normalize("NFKC", token.value.lstrip("⁻"))
        if float(digits) == float("inf"):
            raise StoryError("this power is too large.", token.span, fix="Write a smaller one.")
        power: Node = Number(float(digits), span=token.span)
        if token.value.startswith("⁻"):
            power = Unary("-", power, span=token.span)
        return Binary("^", parts[0], power, span=span)

    def power(self, span: Span, parts: list[Any]) -> Node:
        base, power = parts
        before = self.source[power.span.start - 3 : power.span.start]
        if before == "^{(" and isinstance(power, Name) and len(power.name) == 1:
            return tree.Subscript(base, (power,), raised=True, span=span)
        return Binary("^", base, power, span=span)

    def unary(self, span: Span, parts: list[Any]) -> Any:
        operator, operand = parts
        if operator.value == "+":
            return operand
        return Unary(operator.value, operand, span=span)

    def binary(self, span: Span, parts: list[Any]) -> Node:
        left, operator, right = parts
        match left, right:  # a component of a mixture, with its own bounds
            case Call(), Call("truncated") if operator.implied:
                return replace(right, arguments=(left, *right.arguments), span=span)
        if operator.value == "∧":
            return Call("min", (left, right), span=span)
        is_loose = operator.implied and self._is_loose(left, operator, right)
        return Binary(tree.LOOSE if is_loose else operator.value, left, right, span=span)

    def comparison(self, span: Span, parts: list[Any]) -> Node:
        links = [
            Binary(operator.value, left, right, span=span)
            for left, operator, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False)
        ]
        return reduce(lambda both, link: Binary("and", both, link, span=span), links)

    def _is_loose(self, left: Node, operator: Token, right: Node) -> bool:
        """`1/2x`, `e^2x` and `e^-k x` are each read two ways."""
        if id(left) in self.enclosed or right == Name("I") or operator.value == "·":
            return False
        is_new = operator.value == tree.BESIDE
        match left:
            case Binary("/"):
                return True
            case Binary("^", base, power) if is_new:
                is_negative = isinstance(power, Unary) and not isinstance(power.operand, Number)
                return id(power) not in self.enclosed and (is_negative or base == Name("e"))
            case Binary("^"):
                return self.source[operator.span.start - 1] in "0123456789"
            case Binary("*" | "·" | tree.BESIDE, _, last) | Unary("-", last) if is_new:
                return self._is_loose(last, operator, right)
        return False
