"""Match and replace the phrases of a line, by regular expressions over its words.

A word is what stands between spaces. One that is no plain word is spelled `§`, a family's name
`@name`, and a family with its arguments `@`.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from genstory.syntax.tokens import Token, depths, lines_of

_MARKS = {"_TILDE": "~", "_EQUALS": "=", "_COMMA": ",", "STOP": ",", "_COLON": ":", "BAR": "|"}
_MARKS |= {"_PROPORTIONAL": "=", "COMPARE": "<", "INDEPENDENT": "⊥"}
_BRACKETS = {"(": "_OPEN", ")": "_CLOSE"}
_PLAIN = re.compile(r"[A-Za-z]+(?:[-.'’][A-Za-z]+)*|[0-9]+")
_LONGEST_SENTENCE = 150  # tokens; a match takes time with the square of them

ANY = r"[^ ~=,:|<⊥]+"  # any word but a mark
COMMA = "(?<!… ), (?!…|[0-9])"  # one that is not inside a range


@dataclass(frozen=True)
class Words:
    """A line's tokens, word by word."""

    groups: tuple[list[Token], ...]
    text: str  # with a space after each

    def tokens(self, start: int = 0, end: int | None = None) -> list[Token]:
        """Those of a stretch of the text."""
        first, count = self.text.count(" ", 0, start), self.text.count(" ", start, end)
        return [token for group in self.groups[first : first + count] for token in group]

    def find(self, pattern: str) -> re.Match[str] | None:
        return re.search(f"(?<![^ ])(?:{pattern})", self.text)

    def replaced(self, found: re.Match[str], template: str) -> list[Token]:
        """The line with the template for the match. In it, `{name}` is that group's tokens."""
        like = self.tokens(found.start())[0]
        made = (token for piece in template.split() for token in self._made(found, piece, like))
        line = [*self.tokens(0, found.start()), *made, *self.tokens(found.end())]
        return [replace(line[0], gap=self.groups[0][0].gap), *line[1:]] if line else []

    def _made(self, found: re.Match[str], piece: str, like: Token) -> list[Token]:
        if piece[0] == "{":
            return self.tokens(*found.span(piece[1:-1])) if found[piece[1:-1]] else []
        if piece in _BRACKETS:
            return [like.beside(_BRACKETS[piece], piece)]
        made = next(lines_of(f"{piece} _" if piece in "~=," else piece))
        made = made[:1] if piece in "~=," else made
        return [replace(token, span=like.span, gap=int(not k)) for k, token in enumerate(made)]


def has_words(tokens: list[Token], cues: frozenset[str]) -> bool:
    """Whether the line is worth matching: no longer than a sentence, and with one of the words."""
    is_short = len(tokens) <= _LONGEST_SENTENCE
    return is_short and any(t.value.lower() in cues and t.form == "bare" for t in tokens)


def words_of(tokens: list[Token], is_family: Callable[[str], bool]) -> Words:
    groups = tuple(_groups(tokens))
    return Words(groups, "".join(_spelling(group, is_family) + " " for group in groups))


def _groups(tokens: list[Token]) -> Iterator[list[Token]]:
    group: list[Token] = []
    for token, depth in zip(tokens, depths(tokens), strict=True):
        is_inside = depth > 0 or token.kind.startswith("_CLOSE")
        is_dotted = token.kind == "STOP" and bool(group) and "." in group[-1].value  # i.i.d.
        is_apart = token.gap or _is_a_mark([token]) or _is_a_mark(group)
        if group and is_apart and not is_inside and not is_dotted:
            yield group
            group = []
        group.append(token)
    yield from [group] if group else []


def _is_a_mark(group: list[Token]) -> bool:
    return len(group) == 1 and group[0].kind in _MARKS


def _spelling(group: list[Token], is_family: Callable[[str], bool]) -> str:
    if _is_a_mark(group):
        return _MARKS[group[0].kind]
    if group[0].value in ("∈", "…"):
        return "<" if group[0].value == "∈" else "…"
    text = "".join(token.value for token in group).removesuffix(".")
    head, bracket, _ = text.partition("(")
    if any(token.form == "quoted" for token in group):
        return "§"
    if bracket:
        return "@" if is_family(head) and text[-1] == ")" else "§"
    if not _PLAIN.fullmatch(text):
        return "§"
    return "@" * (len(text) > 3 and is_family(text)) + (text.lower() if text[1:] else text)
