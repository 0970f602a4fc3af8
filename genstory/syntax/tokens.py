"""Cut a story into statements, each a list of tokens, whatever keyboard it was typed on."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from genstory.errors import Span, StoryError

MAXIMUM_NESTING = 40

_RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_NEVER_IN_A_NAME = f"ᵀⁱ{_RAISED_DIGITS}"
_LETTER = rf"[^\W\d{_NEVER_IN_A_NAME}]"
_NAME = (
    rf"{_LETTER}(?:[^\W{_NEVER_IN_A_NAME}]|[\u0300-\u036f\u0900-\u0dff]|\.(?!T\b)(?={_LETTER}))*"
)
_PATTERNS = {
    "SKIP": r"[^\S\n]+|#[^\n]*|[\ufeff\u00ad\u200b-\u200f\u2060]|\\\n|(?:```+|~~~+)(?:\w* *(?!.))?",
    "BREAK": r"[\n;]",
    "NUMBER": r"(?:[0-9]+(?:_[0-9]{3})*(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    "TEXT": r""""[^"\n]*"|'[^'\n]*'|[“„][^“”\n]*[“”]|‘[^’\n]*’""",
    "QUOTED": r"`[^`\n]+`",
    "TRANSPOSE": r"ᵀ|\.T\b|\^?⊤|\^T(?=[ ]*[·@(]|[ ]+(?!(?:for|and|or)\b)[^\W\d])",
    "ROW": r"\^\([ ]*i[ ]*\)|⁽ⁱ⁾",
    "RAISED": rf"⁻?[{_RAISED_DIGITS}]+",
    "INVERSE": r"(?:logit|probit|Phi|Φ)(?:⁻¹|\^-1|\^\(-1\))(?= *\()",
    "NAME": rf"{_NAME}|∞",
    "_POWER": r"\^|\*\*",
    "ARROW": r"<-(?![0-9.])|←",
    "COMPARE": r"==|!=|<=|>=|[<>≤≥≠⩽⩾]",
    "SIGN": r"[-+]",
    "TIMES": r"[*/·@]",
    "_DOTS": r"\.\.",
    "_EQUALS": r":?=",
    "_TILDE": "~",
    "_COMMA": ",",
    "_OPEN": r"\(",
    "_CLOSE": r"\)",
    "_OPEN_SQUARE": r"\[",
    "_CLOSE_SQUARE": r"\]",
    "QUESTION": r"\?",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()))
_PLAIN = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "∼˜〜−–‐×∗÷⋅∙•", "~~~---**/···"
)
_SPELLINGS = {"@": "·", "≤": "<=", "≥": ">=", "⩽": "<=", "⩾": ">=", "≠": "!=", "∞": "inf"}
_INVERSES = {"l": "invlogit", "p": "Phi", "P": "probit", "Φ": "probit"}  # by first letter
_WORDS = {"and": "AND", "or": "OR", "not": "NOT", "for": "_FOR", "in": "_IN"}
_ENDS_A_VALUE = {"NAME", "NUMBER", "TEXT", "RAISED", "ROW", "TRANSPOSE", "_CLOSE", "_CLOSE_SQUARE"}
_CLOSERS = {"_OPEN": "_CLOSE", "_OPEN_SQUARE": "_CLOSE_SQUARE"}
_HINTS = {
    "|": "Leave out the bar and what follows it: write y ~ …, and the right side conditions it. "
    "For an absolute value write abs(x).",
    "{": "Use round brackets to group and square ones for a vector.",
    '"': "Close the quotation on the same line.",
    "'": "Close the quotation on the same line. A transpose is written wᵀx, w^T x or w·x.",
    "`": "Close the quoted column name on the same line.",
    "&": "Write and.",
    "!": "Write not, or != for a comparison.",
    ":": "A range is written 1..3, and a story needs no block headings.",
    "%": "Write the number as a fraction: 0.05 for 5%.",
    "√": "Write sqrt(…).",
    "\\": "A story is not LaTeX: write mu or μ, and ~ for \\sim.",
    "$": "A story is not LaTeX: leave out the dollar signs. A column is named without its table.",
    "∈": "Write for k in 1..3 for a range, or 0 < p < 1 for a constraint.",
    "∑": "Write sum(w[j]*x[j]).",
    "≈": "Write ~ to draw, or = to define.",
    "—": "Write - for a minus, or # before a comment.",
    ".": "A range is written 1..3, and a dot product w·x or w @ x.",
}


@dataclass(frozen=True)
class Token:
    kind: str
    value: str
    span: Span
    implied: bool = False  # a product written side by side

    def __str__(self) -> str:
        """Lark keeps a copy of this; the default would hold the whole story each time."""
        return self.value


def is_plain_name(name: str) -> bool:
    """Whether the name can stand in a story without backquotes."""
    plain = name == name.translate(_PLAIN) and name not in _WORDS
    return plain and re.fullmatch(_NAME, name) is not None


def statements_of(source: str) -> Iterator[list[Token]]:
    """The tokens of each statement. A line goes on inside brackets or after an operator."""
    current: list[Token] = []
    opened: list[Token] = []
    for token in _tokens(source):
        if token.kind != "BREAK":
            _track_brackets(token, opened)
            current.append(_as_word(token, current))
        elif current and not opened and (token.value == ";" or _may_end(current[-1])):
            yield _with_implied_products(current)
            current = []
    if opened:
        raise _unclosed(opened[-1])
    if current:
        yield _with_implied_products(current)


def _tokens(source: str) -> Iterator[Token]:
    plain = source.translate(_PLAIN)
    position = 0
    while position < len(plain):
        matched = _TOKEN.match(plain, position)
        if matched is None or matched.lastgroup is None:
            character = plain[position]
            raise StoryError(
                f"{character!r} has no meaning in a story.",
                Span(source, position, position + 1),
                fix=_HINTS.get(character, "Remove it, or put a column's name in `backquotes`."),
            )
        span, position = Span(source, position, matched.end()), matched.end()
        if matched.lastgroup in ("TEXT", "QUOTED"):
            inside = unicodedata.normalize("NFC", source[span.start + 1 : span.end - 1])
            yield Token("TEXT" if matched.lastgroup == "TEXT" else "NAME", inside, span)
        elif matched.lastgroup == "ARROW":
            fix = "Write = to define a name; to compare with a negative, put a space in: a < -b."
            raise StoryError(f"{matched.group()} can be read in two ways.", span, fix=fix)
        elif matched.lastgroup == "INVERSE":
            yield Token("NAME", _INVERSES[matched.group()[0]], span)
        elif matched.lastgroup != "SKIP":
            text = unicodedata.normalize("NFC", matched.group())
            yield Token(matched.lastgroup, _SPELLINGS.get(text, text), span)


def _as_word(token: Token, before: list[Token]) -> Token:
    """`and`, `or`, `for` and `in` are words only after a value, so that they can be names too."""
    quoted = token.span.source[token.span.start] == "`"
    if token.kind != "NAME" or quoted or token.value not in _WORDS:
        return token
    after_value = bool(before) and _may_end(before[-1])
    return (
        replace(token, kind=_WORDS[token.value]) if after_value != (token.value == "not") else token
    )


def _may_end(token: Token) -> bool:
    return token.kind in _ENDS_A_VALUE or token.kind == "QUESTION"


def _track_brackets(token: Token, opened: list[Token]) -> None:
    if token.kind == "_TILDE" and opened:
        raise _unclosed(opened[-1])
    if token.kind in _CLOSERS:
        opened.append(token)
        if len(opened) > MAXIMUM_NESTING:
            raise StoryError(
                f"brackets are nested more than {MAXIMUM_NESTING} deep.",
                token.span,
                fix="Give the inner parts names, each on a line of its own.",
            )
    elif token.kind in _CLOSERS.values():
        if not opened:
            raise StoryError(
                f"this {token.value} closes nothing.", token.span, fix="Remove it, or open it."
            )
        if _CLOSERS[opened[-1].kind] != token.kind:
            raise _unclosed(opened[-1])
        opened.pop()


def _unclosed(token: Token) -> StoryError:
    closer = ")" if token.value == "(" else "]"
    return StoryError(f"this {token.value} is never closed.", token.span, fix=f"Add a {closer}.")


def _with_implied_products(tokens: list[Token]) -> list[Token]:
    result = tokens[:1]
    for before, token in pairwise(tokens):
        operator = _implied_operator(before, token)
        if operator:
            result.append(Token("TIMES", operator, token.span, implied=True))
        result.append(token)
    return result


def _implied_operator(before: Token, token: Token) -> str | None:
    if token.kind not in ("NAME", "_OPEN"):
        return None
    if before.kind == "TRANSPOSE":
        return "·"
    scales_identity = token.value == "I" and before.kind in _ENDS_A_VALUE
    return "*" if before.kind in ("NUMBER", "RAISED") or scales_identity else None
