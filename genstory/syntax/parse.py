"""A story's text to its statements."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, reduce
from importlib import resources
from typing import Any

import lark
from lark.lexer import Lexer

from genstory.errors import Span, StoryError
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tokens import Token, statements_of
from genstory.syntax.tree import Binary, Call, Index, Keyword, Name, Node, Number, Unary

MAXIMUM_LENGTH = 200_000
MAXIMUM_DEPTH = 200

_FORMS = "A line is a draw (y ~ Normal(mu, sigma)), a definition (mu = a + b*x) or a constraint."


def parse(text: str) -> tuple[tree.Statement, ...]:
    """The statements of a story.

    >>> to_text(parse("y ∼ 𝒩(wᵀx + b, 0.1²)")[0])
    'y ~ 𝒩(wᵀ·x + b, 0.1^2)'
    """
    if len(text) > MAXIMUM_LENGTH:
        raise StoryError(
            f"the story has {len(text):,} characters, and the limit is {MAXIMUM_LENGTH:,}.",
            fix="Pass long lists of numbers as data or as constants=.",
        )
    source = re.sub("\r\n|[\r\x85\u2028\u2029]", "\n", text)
    return tuple(_statement(tokens) for tokens in statements_of(source))


def parse_expression(text: str) -> Node:
    """One expression, such as a penalty."""
    statements = parse(text)
    if len(statements) != 1 or not isinstance(statements[0], tree.ConstraintStatement):
        raise StoryError(f"{text!r} is not one expression.", fix="Write one like 2*sum(w^2).")
    return statements[0].condition


class _Tokens(Lexer):
    """Hands Lark the tokens that were already cut."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, tokens: list[Token]) -> Iterator[lark.Token]:  # type: ignore[override]
        for token in tokens:
            start, end = token.span.start, token.span.end
            yield lark.Token(token.kind, token, start, 1, start, 1, end, end)


@cache
def _parser() -> lark.Lark:
    grammar = resources.files(__package__).joinpath("grammar.lark").read_text("utf-8")
    return lark.Lark(
        grammar, parser="lalr", lexer=_Tokens, start="statement", propagate_positions=True
    )


def _statement(tokens: list[Token]) -> tree.Statement:
    try:
        parsed = _parser().parse(tokens)
    except lark.UnexpectedToken as error:
        raise _unexpected(error, tokens) from None
    try:
        statement: tree.Statement = _Builder(tokens[0].span.source).transform(parsed)
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    _check_depth(statement)
    return statement


def _unexpected(error: lark.UnexpectedToken, tokens: list[Token]) -> StoryError:
    if error.token.type == "$END":
        last = tokens[-1]
        return StoryError(f"the line ends too soon, after {last.value}.", last.span, fix=_FORMS)
    token: Token = error.token.value
    position = tokens.index(token)
    fix = _remedy(tokens[:position], token, "TIMES" in error.expected)
    return StoryError(f"{token.value} was not expected here.", token.span, fix=fix)


def _remedy(before: list[Token], token: Token, after_value: bool) -> str:
    kinds, last = [earlier.kind for earlier in before], before[-1].value if before else ""
    is_operator = token.kind in ("SIGN", "TIMES")
    if token.value == "truncated" and any(t.value.casefold() == "mixture" for t in before):
        return (
            "Only the whole Mixture can be truncated. A hurdle for counts is two lines: "
            "(y > 0) ~ Bernoulli(p), and y ~ Poisson(rate) truncated(1, inf) weighted(y > 0)."
        )
    if token.value in ("truncated", "censored", "weighted"):
        return f"{token.value} comes after the whole distribution, at the end of a ~ line."
    if token.kind == "_OPEN_SQUARE" and last == "T":
        return "Write truncated(lower, upper), with inf for no bound."
    if "_FOR" in kinds:
        return "End the line with a range such as for k in 1..3."
    if is_operator and not before:
        return "To go on from the line before, end that line with the operator."
    if token.value == "-" and kinds[-2:] == ["_TILDE", "NAME"] and last.istitle() and last[1:]:
        return "A family's name has no hyphen: HalfCauchy, InverseGamma, LogNormal."
    if (is_operator or token.kind == "NUMBER") and "_TILDE" in kinds and "_OPEN" not in kinds:
        return "A distribution follows ~, as in y ~ Normal(a + b*x, sigma); = defines a name."
    if is_operator and "_TILDE" in kinds and kinds[-1] == "_CLOSE":
        return "Only a distribution follows ~. Put arithmetic inside its brackets."
    if token.kind == "_EQUALS" and "_OPEN" in kinds:
        return "To compare, write ==."
    if before and after_value and token.kind in ("NAME", "NUMBER", "_OPEN"):
        return f"Put an operator or a comma between {last} and {token.value}."
    return _FORMS


def _check_depth(root: Node) -> None:
    level = [root]
    for _ in range(MAXIMUM_DEPTH):
        level = [child for node in level for child in tree.children(node)]
        if not level:
            return
    raise StoryError(
        f"this line chains more than {MAXIMUM_DEPTH} operations.",
        root.span,
        fix="Gather the columns in a vector, x = [a, b, …], and write w·x.",
    )


@lark.v_args(meta=True)
class _Builder(lark.visitors.Transformer_NonRecursive[Any, Any]):
    """One method for each rule of the grammar."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.source = source
        self.enclosed: set[int] = set()

    def __default_token__(self, token: lark.Token) -> Any:
        return token.value

    def _span(self, meta: Any) -> Span:
        return Span(self.source, meta.start_pos, meta.end_pos)

    def statement(self, meta: Any, parts: list[Any]) -> Any:
        return parts[0]

    def items(self, meta: Any, parts: list[Any]) -> tuple[Any, ...]:
        return tuple(parts)

    targets = modifiers = ranges = items

    def unknown(self, meta: Any, parts: list[Any]) -> None:
        return None

    def draw(self, meta: Any, parts: list[Any]) -> Node:
        return tree.DrawStatement(*parts, span=self._span(meta))

    def definition(self, meta: Any, parts: list[Any]) -> Node:
        return tree.DefinitionStatement(*parts, span=self._span(meta))

    def constraint(self, meta: Any, parts: list[Any]) -> Node:
        return tree.ConstraintStatement(parts[0], span=self._span(meta))

    def range(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Range(parts[0].value, parts[1], parts[2], span=self._span(meta))

    def number(self, meta: Any, parts: list[Any]) -> Node:
        value = float(parts[0].value)
        if value == float("inf"):
            raise StoryError("this number is too large.", parts[0].span, fix="Write inf.")
        return Number(value, span=parts[0].span)

    def text(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Text(parts[0].value, span=parts[0].span)

    def name(self, meta: Any, parts: list[Any]) -> Node:
        return Name(parts[0].value, span=parts[0].span)

    def vector(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Vector(parts[0], span=self._span(meta))

    def round_vector(self, meta: Any, parts: list[Any]) -> Node:
        return tree.Vector((parts[0], *parts[1]), span=self._span(meta))

    def bracketed(self, meta: Any, parts: list[Any]) -> Any:
        self.enclosed.add(id(parts[0]))
        return parts[0]

    def keyword(self, meta: Any, parts: list[Any]) -> Node:
        return Keyword(parts[0].value, parts[1], span=self._span(meta))

    def call(self, meta: Any, parts: list[Any]) -> Node:
        name, *given = parts
        arguments = tuple(part for part in given if not isinstance(part, Keyword))
        keywords = tuple(part for part in given if isinstance(part, Keyword))
        if tuple(given) != arguments + keywords:
            raise StoryError(
                "an argument without a name follows one with a name.",
                arguments[-1].span,
                fix="Name it too, or move it to the front.",
            )
        return Call(name.value, arguments, keywords, span=self._span(meta))

    bare_call = call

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
        return Binary("^", parts[0], parts[1], span=self._span(meta))

    def unary(self, meta: Any, parts: list[Any]) -> Any:
        operator, operand = parts
        if operator.value == "+":
            return operand
        return Unary(operator.value, operand, span=self._span(meta))

    def binary(self, meta: Any, parts: list[Any]) -> Node:
        left, operator, right = parts
        if operator.implied and id(left) not in self.enclosed:
            _refuse_loose_product(left, operator, right)
        return Binary(operator.value, left, right, span=self._span(meta))

    def comparison(self, meta: Any, parts: list[Any]) -> Node:
        span = self._span(meta)
        links = [
            Binary(operator.value, left, right, span=span)
            for left, operator, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False)
        ]
        return reduce(lambda both, link: Binary("and", both, link, span=span), links)


def _refuse_loose_product(left: Node, operator: Token, right: Node) -> None:
    """`1/2x` and `e^2x` are each read two ways."""
    if not isinstance(left, Binary) or right == Name("I") or operator.value != "*":
        return
    before = operator.span.source[operator.span.start - 1]
    if left.operator == "/" or (left.operator == "^" and before in "0123456789"):
        inside = Binary(left.operator, left.left, Binary("*", left.right, right))
        raise StoryError(
            "this product, written side by side, can be read in two ways.",
            operator.span,
            fix=f"Write {to_text(inside)} or ({to_text(left)})*{to_text(right)}.",
        )
