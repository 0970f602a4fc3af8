"""A comma inside a subscript that has no braces: `z_i,t-1` and `D_obs,i`.

Elsewhere `N(mu_i,1)` has two arguments, so the story must show the habit where it can be nothing
else: on a left side, or before a lag.
"""

from collections.abc import Iterator
from dataclasses import replace

from genstory.syntax.tokens import RELATIONS, Token

_LETTERS = ("i", "j", "k", "t")


def with_braces(lines: list[list[Token]]) -> list[list[Token]]:
    series = {t.value[:-2] for line in lines for t in line if t.value.endswith("_t")}
    stems = {stem for line in lines for stem in _sure_stems(line, series)}
    return [list(_braced(line, stems)) for line in lines] if stems else lines


def _end(tokens: list[Token], at: int) -> int:
    """Of the subscript that the name at this place would have; 0 if it can have none."""
    match tokens[at : at + 3]:
        case [Token("NAME", name, form="bare"), Token("_COMMA", gap=0), Token(_, index, gap=0)] if (
            "_" in name[1:-1] and (index in _LETTERS or index.isdecimal())
        ):
            step = [(token.kind, token.gap) for token in tokens[at + 3 : at + 5]]
            return at + (5 if index in _LETTERS and step == [("SIGN", 0), ("NUMBER", 0)] else 3)
    return 0


def _sure_stems(tokens: list[Token], series: set[str]) -> Iterator[str]:
    for at, token in enumerate(tokens):
        end = _end(tokens, at)
        is_left = not at and any(t.kind in (*RELATIONS, "BAR") for t in tokens[end : end + 1])
        has_unit = token.value[-2:] in ("_i", "_j")  # or else `b_1,k ~` draws b_1 and k
        rows = ("i", "t") if token.value.partition("_")[0] in series else ("i",)
        if end and (has_unit or tokens[at + 2].value in rows) and (is_left or end == at + 5):
            yield token.value.partition("_")[0]


def _braced(tokens: list[Token], stems: set[str]) -> Iterator[Token]:
    at = 0
    while at < len(tokens):
        token, end = tokens[at], _end(tokens, at)
        stem, _, first = token.value.rpartition("_")
        if not end or not (tokens[at + 2].kind == "NAME" or stem in stems):
            yield token
            at += 1
            continue
        is_a_word = first not in _LETTERS and not first.isdecimal()
        inside = [] if is_a_word else [replace(token, value=first, gap=0), tokens[at + 1]]
        yield token if is_a_word else replace(token, value=stem)
        yield from (token.beside("_UNDER", "_"), token.beside("_OPEN_CURLY", "{"), *inside)
        yield from (*tokens[at + 2 : end], tokens[end - 1].beside("_CLOSE_CURLY", "}"))
        at = end
