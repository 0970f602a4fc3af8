"""The typed errors and notices, and their one renderer."""

import codecs
import difflib
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

EXCERPT_WIDTH = 100
_SPELL_OUT = "genstory.spell_out"
_PLAIN_SIGNS = {"✓": "ok:", "✗": "FAILED:", "−": "-", "–": "-", "×": "*", "·": "@", "±": "+/-"}
_PLAIN_SIGNS |= {"≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "∞": "inf", "√": "sqrt", "∑": "sum"}
_PLAIN_SIGNS |= {"→": "->", "∈": "in", "²": "^2", "ᵀ": "'", "⁻": "^-", "∝": "propto", "…": "..."}


@dataclass(frozen=True)
class Span:
    """A stretch of a story's text, as offsets into it."""

    source: str = ""
    start: int = 0
    end: int = 0

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    def through(self, last: "Span") -> "Span":
        return Span(self.source, self.start, max(self.end, last.end))

    @property
    def line(self) -> int:
        return self.source.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.rfind("\n", 0, self.start)

    @property
    def excerpt(self) -> str:
        return self.source.split("\n")[self.line - 1]


type Edit = Sequence[tuple[Span, str]]  # stretches of a story, each with the text to put there


@dataclass(frozen=True)
class Notice:
    """Something that was assumed or found, which the user should know.

    >>> str(Notice("missing", "2 rows lack x and are left out.", ("x",)))
    '2 rows lack x and are left out.'
    """

    kind: str
    message: str
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.message


class GenstoryError(ValueError):
    """Any fault in what was given to genstory. It says what is wrong and how to mend it.

    >>> print(GenstoryError("draws is 0.", fix="Ask for at least one draw."))
    draws is 0.
    Fix: Ask for at least one draw.
    """

    rewrites: tuple[str, ...] = ()  # whole stories that run, one for each likely meaning
    edits: Sequence[Edit] = ()  # what may become rewrites, once they are bound to the data
    rewritten_lines: tuple[str, ...] = ()  # of each rewrite, the lines that differ

    def __init__(self, message: str, *, fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix

    def _lines(self) -> list[str]:
        return [self.message]

    def __str__(self) -> str:
        lines = [*self._lines(), *([f"Fix: {self.fix}"] if self.fix else [])]
        for number, changed in enumerate(self.rewritten_lines):
            lines.append("Or:" if number else "This runs on your data (see .rewrites):")
            lines += [f"    {line}" for line in changed.split("\n")]
        return encodable("\n".join(map(printable, lines)))

    def __reduce__(self) -> tuple[Any, ...]:
        return (type(self)._restore, (self.message,), self.__dict__)

    @classmethod
    def _restore(cls, message: str) -> Self:
        return cls(message)

    def _render_traceback_(self) -> list[str]:
        """In IPython the message stands alone: genstory's own frames would only hide it."""
        return [f"{type(self).__name__}: {self}"]


class StoryError(GenstoryError):
    """A fault in a story, with its `line`, `column` and `excerpt`.

    >>> import genstory as gs
    >>> try:
    ...     gs.Story("y ~ Bernouli(p)")
    ... except gs.StoryError as error:
    ...     print(error.line, error.column, error.fix)
    1 5 Did you mean Bernoulli?
    """

    def __init__(
        self, message: str, span: Span | None = None, *, fix: str = "", edits: Sequence[Edit] = ()
    ) -> None:
        super().__init__(message, fix=fix)
        self.edits = edits
        self.span = span if span and span.source else None
        self.line = self.span.line if self.span else None
        self.column = self.span.column if self.span else None
        self.excerpt = self.span.excerpt if self.span else ""

    def _lines(self) -> list[str]:
        if self.span is None:
            return [self.message]
        return [f"line {self.line}, column {self.column}: {self.message}", *_pointed(self.span)]


class DataError(GenstoryError):
    """A fault in the data, with its `column`, `row`, `value` and what is `allowed`.

    >>> import genstory as gs
    >>> try:
    ...     gs.Story("y ~ Poisson(rate)").mle({"y": [1, 1.5]})
    ... except gs.DataError as error:
    ...     print(error.column, error.row, error.value)
    y 2 1.5
    """

    def __init__(
        self,
        message: str,
        *,
        column: str | None = None,
        row: int | None = None,
        value: object = None,
        allowed: str = "",
        source: str = "",
        fix: str = "",
    ) -> None:
        super().__init__(message, fix=fix)
        self.column = column
        self.row = row
        self.value = value
        self.allowed = allowed
        self.source = source

    def _lines(self) -> list[str]:
        column = "" if self.column is None else f"column {self.column}"
        row = "" if self.row is None else f"row {self.row}"
        place = ", ".join(filter(None, (self.source, column, row)))
        first = f"{place}: {self.message}" if place else self.message
        return [first, *([f"Allowed: {self.allowed}"] if self.allowed else [])]


def _pointed(span: Span) -> list[str]:
    text = span.excerpt.replace("\t", " ")
    offset = span.column - 1
    first = max(len(text) - len(text.lstrip()), offset - EXCERPT_WIDTH // 2, 0)
    first = min(first, offset)
    shown = text[first : first + EXCERPT_WIDTH]
    before = shown[: offset - first]
    marked = shown[offset - first : offset - first + span.end - span.start]
    return [f"    {shown}", "    " + " " * _width(before) + "^" * max(1, _width(marked))]


def _width(text: str) -> int:
    visible = (c for c in printable(text) if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in text
    )


def shortened(text: str, most: int) -> str:
    """The text with its middle left out, since long labels often differ only at one end."""
    if len(text) <= most:
        return text
    return f"{text[: most - most // 2 - 1]}…{text[-(most // 2) :]}"


def encodable(text: str) -> str:
    """The text in the characters that standard output has: on Windows, a pipe has no ✓ or θ."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, _SPELL_OUT).decode(encoding)


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    plain = unicodedata.normalize("NFKC", character)
    if greek := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(plain[0], "")):
        plain = (greek[2].lower() if greek[1] == "SMALL" else greek[2].title()).replace("md", "mbd")
    plain = _PLAIN_SIGNS.get(character, plain)
    return plain if plain.isascii() else ascii(character)[1:-1], error.start + 1


codecs.register_error(_SPELL_OUT, _spelled_out)


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate most like the word, if any is close."""
    by_case = {candidate.casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(word.casefold(), by_case, n=1, cutoff=0.6)
    return by_case[matches[0]] if matches else None


def suggestion(word: str, candidates: Iterable[str], otherwise: str = "") -> str:
    """A fix that offers the nearest candidate."""
    closest = nearest(word, candidates)
    return f"Did you mean {closest}?" if closest else otherwise


def listed(items: Iterable[object], most: int = 8, joint: str = "and") -> str:
    """Items as a phrase: `a, b and c`, cut short when there are many."""
    words = [str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most} more"
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {joint} {words[-1]}"


def counted(number: int, noun: str) -> str:
    """`1 row`, `3 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
