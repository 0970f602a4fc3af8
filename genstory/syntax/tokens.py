"""Cut a story into lines, each a list of tokens, whatever keyboard it was typed on."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from genstory.errors import Span, StoryError
from genstory.syntax.latex import INVISIBLE_TIMES, from_latex, is_latex

MAXIMUM_NESTING = 40
MAXIMUM_SYMBOLS = 5_000  # of a line in a book's notation

_RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_FRACTIONS = "½⅓⅔¼¾"
_LOWERED = "₀-₉ᵢⱼₖₗₘₙₚₛₜ"
_NEVER_IN_A_NAME = f"ᵀⁱ{_RAISED_DIGITS}{_FRACTIONS}"
_LETTER = rf"[^\W\d{_NEVER_IN_A_NAME}]"
RAISED_LETTERS = "ᵃᵇᶜᵈᵉᶠᵍʰʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵁⱽᵂᵅᵝᵞᵟᶿᵠ"
_RAISED = f"{RAISED_LETTERS}{_RAISED_DIGITS}"
# One that is more than a part of the name; a letter after a lowered one; a raised sum.
_SUBSCRIPT = (
    rf"_[{{∞]|[{_LOWERED}]+(?:[₊₋]|,[{_LOWERED}])"
    r"|(?:(?<=[ᵢⱼₖₙₜ])|(?<=[ᵢⱼₖₙₜ][₀-₉]))[A-Za-zα-ωΑ-Ω]"
    rf"|[{RAISED_LETTERS}]+[⁺⁻][{_RAISED}]|(?<=ℝ)[{RAISED_LETTERS}]|(?<=∫₀)[{RAISED_LETTERS}]"
)
_NAME = (
    rf"{_LETTER}(?:(?!{_SUBSCRIPT})[^\W{_NEVER_IN_A_NAME}]|[\u0300-\u036f\u0900-\u0dff]"
    rf"|\.(?!T\b)(?={_LETTER}))*"
)
_PATTERNS = {
    "SKIP": r"[^\S\n]+|#[^\n]*|[\ufeff\u00ad\u200b-\u200f\u2060]|\\\n|(?:```+|~~~+)(?:\w* *(?!.))?",
    "BREAK": r"[\n;]",
    "NUMBER": r"(?:[0-9]+(?:_[0-9]{3})*(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    "FRACTION": f"[{_FRACTIONS}]",
    "PRIME": r"(?<=[\w)\]}])(?<!\band)(?<!\bor)['’′]",
    "TEXT": r""""[^"\n]*"|'[^'\n]*'|[“„][^“”\n]*[“”]|‘[^’\n]*’""",
    "QUOTED": r"`[^`\n]+`",
    "TRANSPOSE": r"ᵀ|\.T\b|\^?⊤|\^T(?=[ ]*[·@(]|(?:[α-ω]|phi)\(|[ ]+(?!(?:for|and|or)\b)[^\W\d])",
    "ROW": r"\^\([ ]*i[ ]*\)|⁽ⁱ⁾|\^\{\(i\)\}",
    "RAISED_INDEX": "⁽[ⁿᵗʲᵏᵐ]⁾",
    "LOWERED": rf"[{_LOWERED}]+(?:(?:,[{_LOWERED}]+)*[₊₋][{_LOWERED}]*|(?:,[{_LOWERED}]+)+)",
    "RAISED_SUM": rf"(?<=\S)(?=[⁻⁺{_RAISED_DIGITS}]*[{RAISED_LETTERS}])(?:[⁻⁺]?[{_RAISED}]+)+",
    "STAR": r"\^\*|\^\{\*\}|[⋆°]",
    "PLUS": r"[⁺₊]|[_^]\+|[_^]\{\+\}",
    "SUBWORD": r"_\{[^\W_](?:[^\W_ᵢⱼₙₜ]| )*\}|_\{∞\}|_∞|(?<=[^\W\d])∞",
    "_UNDER": r"_(?=\{)",
    "RAISED": rf"⁻?[{_RAISED_DIGITS}]+",
    "INVERSE": r"(?:logit|probit|Phi|Φ|sin|tan|(?<=~ )(?:Γ|Gamma|W))"
    r"(?:⁻¹|\^-1|\^\(-1\)|\^\{-1\})(?= *[(\[{])",
    "INVERSE_LOGIT": r"inv(?:erse)?[ -]logit(?= *\()",
    "PROPTO": r"(?<=\) )(?:propto|proportional to)\b",
    "FACTOR": r"[α-ω]_?[0-9₀-₉]*(?=(?:log|ln|exp|sin|cos|sqrt|I|(?<=[0-9₀-₉])[fgh])\()",
    "NAME": rf"{_NAME}|∇(?:_?[0-9₀-₉]+)?|[∞𝟙∑∏∫√…⋯]|\.\.\.|\. \. \.|···",
    "_POWER": r"\^|\*\*",
    "ARROW": r"<-(?![0-9.])",
    "COMPARE": r"==|!=|<=|>=|[<>≤≥≠⩽⩾]",
    "SIGN": r"[-+]",
    "TIMES": r"[*/·@∧]",
    "_DOTS": r"\.\.",
    "_EQUALS": r":?=|[←≡≔]",
    "_PROPORTIONAL": "∝",
    "_IN": "[∈∊]",
    "_FOR": "∀",
    "_COLON": ":",
    "NORM": r"[‖∥]|\|\|",
    "BAR": r"[|∣]",
    "FACTORIAL": "!",
    "STOP": r"\.(?!\w)",
    "INNER": "[⟨〈]",
    "_CLOSE_INNER": "[⟩〉]",
    "_OPEN_CURLY": r"\{",
    "_CLOSE_CURLY": r"\}",
    "APART": INVISIBLE_TIMES,
    "_TILDE": "~",
    "_COMMA": ",",
    "_OPEN": r"\(",
    "_CLOSE": r"\)",
    "_OPEN_SQUARE": r"\[",
    "_CLOSE_SQUARE": r"\]",
    "QUESTION": r"\?",
    "EITHER_SIGN": "±",
    "INDEPENDENT": "[⊥⫫]",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()))
_BUGS_LAW = re.compile(r"\] *~ *d[a-z]+ *\(")  # beside which <- defines
_PLAIN = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "∼˜〜−–‐×∗÷⋅∙•", "~~~---**/···"
)
_SPELLINGS = {"@": "·", "≤": "<=", "≥": ">=", "⩽": "<=", "⩾": ">=", "≠": "!=", "∞": "inf"}
_SPELLINGS |= dict.fromkeys(("⋯", "...", ". . .", "···"), "…")
_INVERSES = {"l": "invlogit", "p": "Phi", "P": "probit", "Φ": "probit"}  # by first letter
_INVERSES |= {"s": "arcsin", "t": "arctan", "W": "InverseWishart"}
_INVERSES |= dict.fromkeys("ΓG", "InverseGamma")
_WORDS = {"and": "AND", "or": "OR", "not": "NOT", "for": "_FOR", "in": "_IN"}
_ENDS_A_VALUE = {"NAME", "NUMBER", "TEXT", "RAISED", "ROW", "TRANSPOSE", "_CLOSE", "_CLOSE_SQUARE"}
_ENDS_A_VALUE |= {"_CLOSE_CURLY", "FACTORIAL", "SUBWORD", "PRIME", "PLUS"}
CLOSERS = {"_OPEN": "_CLOSE", "_OPEN_SQUARE": "_CLOSE_SQUARE", "_OPEN_CURLY": "_CLOSE_CURLY"}
RELATIONS = ("_TILDE", "_EQUALS", "_PROPORTIONAL")
ANY_RELATION = (*RELATIONS, "_IN", "COMPARE")
CLAUSE_WORDS = ("if", "else", "otherwise", "when", "with")
_HINTS = {
    '"': "Close the quotation on the same line.",
    "'": "Close the quotation on the same line. A transpose is written wᵀx, w^T x or w·x.",
    "`": "Close the quoted column name on the same line.",
    "&": "Write and.",
    "%": "Write the number as a fraction: 0.05 for 5%.",
    "≈": "Write ~ to draw, or = to define.",
    "—": "Write - for a minus, or # before a comment.",
    ".": "A range is written 1..3, and a dot product w·x or w @ x.",
}


@dataclass(frozen=True)
class Token:
    kind: str
    value: str
    span: Span
    gap: int = 0  # the spaces before it; at the start of a line, its indentation
    implied: bool = False  # not typed: a product written side by side, or a bracket that it needs
    form: Literal["bare", "braced", "quoted"] = "bare"  # of a name

    def beside(self, kind: str, value: str) -> "Token":
        """A token that this one implies, at its place."""
        return Token(kind, value, self.span, implied=True)

    def is_word(self, *words: str) -> bool:
        return self.kind == "NAME" and self.form == "bare" and self.value.casefold() in words


class Vocabulary(NamedTuple):
    """What the parser must know of the library, to tell a call from a product."""

    is_function: Callable[[str], bool]
    is_family: Callable[[str], bool]


def is_plain_name(name: str) -> bool:
    """Whether the name can stand in a story without backquotes."""
    plain = name == name.translate(_PLAIN) and name not in _WORDS and name not in CLAUSE_WORDS
    return plain and re.fullmatch(_NAME, name) is not None


def ends_value(token: Token) -> bool:
    return token.kind in _ENDS_A_VALUE


def depths(tokens: Sequence[Token]) -> list[int]:
    """How many brackets each token is in. A bracket is outside itself."""
    depth, result = 0, []
    for token in tokens:
        depth -= token.kind in CLOSERS.values()
        result.append(depth)
        depth += token.kind in CLOSERS
    return result


def outermost(tokens: list[Token]) -> list[tuple[int, Token]]:
    """The tokens that are in no bracket, with their places."""
    return [
        (k, t) for k, (t, depth) in enumerate(zip(tokens, depths(tokens), strict=True)) if not depth
    ]


def has(tokens: list[Token], *kinds: str) -> bool:
    return any(token.kind in kinds for _, token in outermost(tokens))


def partners(tokens: Sequence[Token]) -> dict[int, int]:
    """For the place of each bracket, that of its other half."""
    opened: list[int] = []
    pairs: dict[int, int] = {}
    for place, token in enumerate(tokens):
        if token.kind in CLOSERS:
            opened.append(place)
        elif token.kind in CLOSERS.values() and opened:
            pairs[place] = opened.pop()
            pairs[pairs[place]] = place
    return pairs


def lines_of(source: str) -> Iterator[list[Token]]:
    """The tokens of each line. A line goes on inside brackets or after an operator."""
    current: list[Token] = []
    opened: list[tuple[Token, bool]] = []  # each with whether it may be a half-open interval
    loops = 0  # `for (i in 1:N) {`, whose brace ends no line
    for token in _tokens(source):
        if token.kind == "_OPEN_CURLY" and _is_loop(current):
            current, loops = [current[0], *current[2:-1], replace(token, kind="_COLON")], loops + 1
        elif token.kind == "_OPEN_CURLY" and [t.value for t in current] == ["model"]:
            current, loops = [], loops + 1
        elif token.kind == "_CLOSE_CURLY" and loops and not opened:
            loops -= 1
        elif token.kind != "BREAK":
            current.append(_as_word(_tracked(token, current, opened), current))
        elif opened and (token.value == ";" or opened[-1][0].kind == "_OPEN_CURLY"):
            current.append(replace(token, kind="_SEMICOLON"))
        elif token.value == ";" and _awaits_tilde(current):  # y | x; θ ~
            current.append(replace(token, kind="_COMMA"))
        elif current and not opened and (token.value == ";" or _may_end(current[-1])):
            yield current
            current = []
    if opened:
        raise _unclosed(opened[-1][0])
    if current:
        yield current


def _tokens(source: str) -> Iterator[Token]:
    text, starts, ends = source, range(len(source)), range(1, len(source) + 1)
    if is_latex(source):
        pieces = from_latex(source)
        text = "".join(piece.text for piece in pieces)
        starts = [piece.start for piece in pieces for _ in piece.text]  # type: ignore[assignment]
        ends = [piece.end for piece in pieces for _ in piece.text]  # type: ignore[assignment]
    plain = text.translate(_PLAIN)
    is_bugs = "<-" in plain and _BUGS_LAW.search(plain) is not None
    position = gap = 0
    while position < len(plain):
        matched = _TOKEN.match(plain, position)
        if matched is None or matched.lastgroup is None:
            character = plain[position]
            raise StoryError(
                f"{character!r} has no meaning in a story.",
                Span(source, starts[position], ends[position]),
                fix=_HINTS.get(character, "Remove it, or put a column's name in `backquotes`."),
            )
        kind, (start, position) = matched.lastgroup, matched.span()
        if kind == "SKIP":
            gap += len(matched[0].expandtabs(4)) if matched[0].isspace() else 0
            continue
        kind = "_EQUALS" if kind == "ARROW" and is_bugs else kind
        token = Token(kind, matched[0], Span(source, starts[start], ends[position - 1]), gap)
        yield from _spelled(token, text[start:position])
        gap = 0


def _spelled(token: Token, typed: str) -> Iterator[Token]:
    """The token in its one spelling."""
    kind, text = token.kind, unicodedata.normalize("NFC", token.value)
    if kind in ("TEXT", "QUOTED"):
        inside = unicodedata.normalize("NFC", typed[1:-1])
        yield replace(token, kind="TEXT" if kind == "TEXT" else "NAME", value=inside, form="quoted")
    elif kind == "ARROW":
        fix = "Write = to define a name; to compare with a negative, put a space in: a < -b."
        raise StoryError(f"{text} can be read in two ways.", token.span, fix=fix)
    elif kind == "INVERSE":
        yield replace(token, kind="NAME", value=_INVERSES[text[0]])
    elif kind == "SUBWORD" and "∞" in text:
        yield replace(token, value="_{inf}")
    elif kind in ("INVERSE_LOGIT", "FACTOR"):  # the β₁ of β₁log(x)
        yield replace(token, kind="NAME", value=text if kind == "FACTOR" else "invlogit")
    elif kind == "PROPTO":
        yield replace(token, kind="_PROPORTIONAL", value="∝")
    elif kind == "INNER":
        yield from (replace(token, kind="NAME", value="dot"), token.beside("_OPEN", "("))
    elif kind == "_CLOSE_INNER":
        yield replace(token, kind="_CLOSE")
    elif kind == "FRACTION":
        yield replace(token, kind="NUMBER", value=repr(unicodedata.numeric(text)))
    elif kind in ("LOWERED", "RAISED_INDEX", "RAISED_SUM"):  # yₜ₋₁ is y_{t-1}, and x⁽ⁿ⁾ is x^{(n)}
        braced = ("_{%s}" if kind == "LOWERED" else "^{%s}") % unicodedata.normalize("NFKC", text)
        yield from (replace(part, span=token.span) for part in _tokens(braced))
    else:
        yield replace(token, value=_SPELLINGS.get(text, text))


def _as_word(token: Token, before: list[Token]) -> Token:
    """`and`, `or`, `for` and `in` are words only after a value, so that they can be names too."""
    if token.kind != "NAME" or token.form == "quoted" or token.value not in _WORDS:
        return token
    after_value = bool(before) and (
        ends_value(before[-1])
        or before[-1].kind == "QUESTION"
        or (before[-1].kind == "BAR" and token.value != "not")
    )
    return (
        replace(token, kind=_WORDS[token.value]) if after_value != (token.value == "not") else token
    )


def _is_loop(tokens: list[Token]) -> bool:
    is_for = len(tokens) > 3 and tokens[0].is_word("for")
    return is_for and (tokens[1].kind, tokens[-1].kind) == ("_OPEN", "_CLOSE")


def _awaits_tilde(tokens: list[Token]) -> bool:
    if len(tokens) > MAXIMUM_SYMBOLS:
        return False
    kinds = [token.kind for token, depth in zip(tokens, depths(tokens), strict=True) if not depth]
    return kinds.count("BAR") == 1 and "_TILDE" not in kinds


def _may_end(token: Token) -> bool:
    return ends_value(token) or token.kind in ("QUESTION", "BAR", "NORM", "STOP", "_COLON", "STAR")


def _tracked(token: Token, before: list[Token], opened: list[tuple[Token, bool]]) -> Token:
    """The token, once it is noted among the brackets that are open."""
    if token.kind == "_TILDE" and opened:
        raise _unclosed(opened[-1][0])
    if token.kind in CLOSERS:
        opened.append(
            (token, bool(before) and (before[-1].kind == "_IN" or before[-1].is_word("to")))
        )
        if len(opened) > MAXIMUM_NESTING:
            raise StoryError(
                f"brackets are nested more than {MAXIMUM_NESTING} deep.",
                token.span,
                fix="Give the inner parts names, each on a line of its own.",
            )
    elif token.kind in CLOSERS.values():
        if not opened:
            raise StoryError(
                f"this {token.value} closes nothing.", token.span, fix="Remove it, or open it."
            )
        opener, is_interval = opened.pop()
        if CLOSERS[opener.kind] != token.kind and not is_interval:
            raise _unclosed(opener)
        return replace(token, kind=CLOSERS[opener.kind])
    return token


def _unclosed(token: Token) -> StoryError:
    closer = {"(": ")", "[": "]"}.get(token.value, "}")
    return StoryError(f"this {token.value} is never closed.", token.span, fix=f"Add a {closer}.")


def openers_of(tokens: list[Token]) -> list[int]:
    """For each token, the place of the bracket that it is directly in, or -1."""
    opened, result = [-1], []
    for place, token in enumerate(tokens):
        if token.kind in CLOSERS.values() and len(opened) > 1:
            opened.pop()
        result.append(opened[-1])
        opened += [place] if token.kind in CLOSERS else []
    return result


def kinds_within(tokens: list[Token]) -> dict[int, list[str]]:
    kinds: dict[int, list[str]] = {k: [] for k in range(-1, len(tokens))}
    for token, opener in zip(tokens, openers_of(tokens), strict=True):
        kinds[opener].append(token.kind)
    return kinds


def kind_at(tokens: list[Token], place: int) -> str:
    return tokens[place].kind if place < len(tokens) else ""
