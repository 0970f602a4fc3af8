"""The tree of a clause, from what the grammar found in it."""

import unicodedata
from dataclasses import replace
from functools import reduce
from typing import Any

import lark

from genstory.errors import Span, StoryError
from genstory.syntax import tree
from genstory.syntax.tokens import Token
from genstory.syntax.tree import Binary, Call, Index, Keyword, Name, Node, Number, Unary

MAXIMUM_CASES = 100


@lark.v_args(meta=True)
class Builder(lark.visitors.Transformer_NonRecursive[Any, Any]):
    """One method for each rule of the grammar."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.source = source
        self.enclosed: dict[int, Node] = {}

    def __default_token__(self, token: lark.Token) -> Any:
        return token.value

    def _span(self, meta: Any) -> Span:
        return Span(self.source, meta.start_pos, meta.end_pos)

    def items(self, meta: Any, parts: list[Any]) -> tuple[Any, ...]:
        return tuple(parts)

    left = given = arguments = items

    def clause(self, meta: Any, parts: list[Any]) -> Node:
        relation, right, modifiers = parts[2] if parts[2:] else ("", (), ())
        span = self._span(meta)
        return tree.Sentence(parts[0], relation, right, parts[1], modifiers=modifiers, span=span)

    def unknown(self, meta: Any, parts: list[Any]) -> None:
        return None

    def draw(self, meta: Any, parts: list[Any]) -> Any:
        law = parts[0]
        law = Call(law.name, span=law.span) if isinstance(law, Name) else law
        return "~", (law,) if law else (), tuple(parts[1:])

    def equation(self, meta: Any, parts: list[Any]) -> Any:
        return "=", tuple(parts), ()

    def proportion(self, meta: Any, parts: list[Any]) -> Any:
        return "∝", tuple(parts), ()

    def listing(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Set(tuple(parts), span=self._span(meta))

    def set(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Set(parts[0], span=self._span(meta))

    def run(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Set((parts[-2], tree.ELLIPSIS, parts[-1]), span=self._span(meta))

    def member(self, meta: Any, parts: list[Any]) -> Node:
        return Binary(tree.MEMBER, parts[0], parts[1], span=self._span(meta))

    def member_of_run(self, meta: Any, parts: list[Any]) -> Node:
        return self.member(meta, [parts[0], self.run(meta, parts)])

    def cases(self, meta: Any, parts: list[Any]) -> Node:
        if len(parts) > MAXIMUM_CASES:
            fix = "Index a vector by the class, as in mu[group]."
            raise StoryError(
                f"there are more than {MAXIMUM_CASES} cases.", self._span(meta), fix=fix
            )
        branches = (p if isinstance(p, tree.Branch) else tree.Branch(p, span=p.span) for p in parts)
        return tree.Cases(tuple(branches), span=self._span(meta))

    def branch(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Branch(parts[0], parts[1], span=self._span(meta))

    def otherwise(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Branch(parts[0], span=self._span(meta))

    def chance(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Branch(parts[0], parts[1], is_chance=True, span=self._span(meta))

    def reduction(self, meta: Any, parts: list[Any]) -> Node:
        sign, (index, *last), term = parts
        first = None
        if isinstance(index, Binary) and index.operator == "==":
            first, index = index.right, index.left
        if not isinstance(index, Name) or len(last) > 1:
            fix = "Write it like Σ_j w_j x_j, or Σ_{j=1}^{d} w_j x_j."
            raise StoryError("this does not run over one index.", sign.span, fix=fix)
        end = last[0] if last else None
        return tree.Reduction(sign.value, index, first, end, term, span=self._span(meta))

    def subscript(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Subscript(parts[0], parts[1], span=self._span(meta))

    def factorial(self, meta: Any, parts: list[Any]) -> Node:
        return Call("factorial", (parts[0],), span=self._span(meta))

    def conditional_call(self, meta: Any, parts: list[Any]) -> Node:
        inside = tree.Conditional(parts[1], parts[2], span=self._span(meta))
        return Call(parts[0].value, (inside,), span=self._span(meta))

    def set_call(self, meta: Any, parts: list[Any]) -> Node:
        return Call(parts[0].value, (parts[1],), span=self._span(meta))

    def number(self, meta: Any, parts: list[Any]) -> Node:
        value = float(parts[0].value)
        if value == float("inf"):
            raise StoryError("this number is too large.", parts[0].span, fix="Write inf.")
        return Number(value, span=parts[0].span)

    def text(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Text(parts[0].value, span=parts[0].span)

    def name(self, meta: Any, parts: list[Any]) -> Node:
        return Name(parts[0].value, form=parts[0].form, span=parts[0].span)

    def vector(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Vector(parts[0], span=self._span(meta))

    def round_vector(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Vector((parts[0], *parts[1]), span=self._span(meta))

    def bracketed(self, meta: Any, parts: list[Any]) -> Any:
        self.enclosed[id(parts[0])] = parts[0]
        return parts[0]

    def keyword(self, meta: Any, parts: list[Any]) -> Node:
        return Keyword(parts[0].value, parts[1], span=self._span(meta))

    def call(self, meta: Any, parts: list[Any]) -> Node:
        name, given = parts[0], parts[1] if parts[1:] else ()
        arguments = tuple(part for part in given if not isinstance(part, Keyword))
        keywords = tuple(part for part in given if isinstance(part, Keyword))
        if tuple(given) != arguments + keywords:
            raise StoryError(
                "an argument without a name follows one with a name.",
                arguments[-1].span,
                fix="Name it too, or move it to the front.",
            )
        return Call(name.value, arguments, keywords, span=self._span(meta))

    modifier = call

    def index(self, meta: Any, parts: list[Any]) -> Node:
        return Index(parts[0], parts[1], span=self._span(meta))

    def row(self, meta: Any, parts: list[Any]) -> Node:
        row = Name("i", span=parts[1].span)
        return Index(parts[0], (row,), raised=True, span=self._span(meta))

    def transpose(self, meta: Any, parts: list[Any]) -> Node:
        return Unary("ᵀ", parts[0], span=self._span(meta))

    def raised(self, meta: Any, parts: list[Any]) -> Node:
        token = parts[1]
        digits = unicodedata.normalize("NFKC", token.value.lstrip("⁻"))
        if float(digits) == float("inf"):
            raise StoryError("this power is too large.", token.span, fix="Write a smaller one.")
        power: Node = Number(float(digits), span=token.span)
        if token.value.startswith("⁻"):
            power = Unary("-", power, span=token.span)
        return Binary("^", parts[0], power, span=self._span(meta))

    def power(self, meta: Any, parts: list[Any]) -> Node:
        base, power = parts
        span = self._span(meta)
        before = self.source[power.span.start - 3 : power.span.start]
        if before == "^{(" and isinstance(power, Name) and len(power.name) == 1:
            return tree.Subscript(base, (power,), raised=True, span=span)
        return Binary("^", base, power, span=span)

    def unary(self, meta: Any, parts: list[Any]) -> Any:
        operator, operand = parts
        if operator.value == "+":
            return operand
        return Unary(operator.value, operand, span=self._span(meta))

    def binary(self, meta: Any, parts: list[Any]) -> Node:
        left, operator, right = parts
        match left, right:  # a component of a mixture, with its own bounds
            case Call(), Call("truncated") if operator.implied:
                return replace(right, arguments=(left, *right.arguments), span=self._span(meta))
        if operator.value == "∧":
            return Call("min", (left, right), span=self._span(meta))
        is_loose = operator.implied and self._is_loose(left, operator, right)
        return Binary(
            tree.LOOSE if is_loose else operator.value, left, right, span=self._span(meta)
        )

    def comparison(self, meta: Any, parts: list[Any]) -> Node:
        span = self._span(meta)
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
