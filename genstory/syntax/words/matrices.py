"""The shorthand of matrices: `A[z, :]`, `[a, b; c, d]` and `φᵀ(x)`."""

from dataclasses import replace
from itertools import pairwise

from genstory.syntax.tokens import (
    CLOSERS,
    Token,
    Vocabulary,
    kind_at,
    kinds_within,
    openers_of,
    partners,
)


def whole_rows(tokens: list[Token]) -> list[Token]:
    """`A[z, :]` is `A[z]`, and `{±1}` is `{-1, 1}`."""
    result: list[Token] = []
    for before, token, after in zip(
        [tokens[0], *tokens], tokens, [*tokens[1:], tokens[-1]], strict=False
    ):
        if before.kind == "_COMMA" and token.value in (":", "·") and after.kind in CLOSERS.values():
            result.pop()
        elif (
            token.value == "±"
            and before.kind in ("_OPEN_CURLY", "_EQUALS")
            and after.kind == "NUMBER"
        ):
            result += [replace(token, kind="SIGN", value="-"), after, token.beside("_COMMA", ",")]
        else:
            result.append(token)
    return result


def nested_rows(tokens: list[Token]) -> list[Token]:
    """`[a, b; c, d]` is `[[a, b], [c, d]]`."""
    within, pairs, result = kinds_within(tokens), partners(tokens), list[Token]()
    for place, (token, opener) in enumerate(zip(tokens, openers_of(tokens), strict=True)):
        first = {"_CLOSE_SQUARE": pairs.get(place, -1), "_SEMICOLON": opener}.get(token.kind, place)
        has_rows = {"_SEMICOLON", "_COMMA"} <= {*within[first]} and "BAR" not in within[first]
        if first < 0 or not has_rows or tokens[first].kind != "_OPEN_SQUARE":
            result.append(token)
        elif token.kind == "_SEMICOLON":
            result += [tokens[pairs[first]], replace(token, kind="_COMMA"), tokens[first]]
        else:
            result += [token, token]
    return result


def transposed_calls(tokens: list[Token], vocabulary: Vocabulary) -> list[Token]:
    """`φᵀ(x)` is `φ(x)ᵀ`, where the story defines that function."""
    result, pairs = list(tokens), partners(tokens)
    for place, (name, mark) in enumerate(pairwise(tokens)):
        is_call = mark.kind == "TRANSPOSE" and kind_at(tokens, place + 2) == "_OPEN"
        if is_call and vocabulary.is_function(name.value) and pairs[place + 2] == place + 4:
            result[place + 1 : place + 5] = [*tokens[place + 2 : place + 5], mark]
    return result
