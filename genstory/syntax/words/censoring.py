"""Censoring, as books say it in words."""

from dataclasses import replace

from genstory.syntax.tokens import Token

CENSORED = "{censored}"  # a call that holds the condition under which a row's time is censored


def with_censoring(tokens: list[Token]) -> list[Token]:
    at = next((k for k, token in enumerate(tokens) if k and token.is_word("censored")), 0)
    if not at or any(token.kind == "_OPEN" for token in tokens[at + 1 : at + 2]):
        return tokens
    return _of_a_flag(tokens, at) or _of_a_time(tokens, at) or tokens


def _of_a_flag(tokens: list[Token], at: int) -> list[Token] | None:
    """`δ_i = 1 if the death is observed, 0 if it is censored`."""
    equals = next((k for k, token in enumerate(tokens[:8]) if token.kind == "_EQUALS"), 0)
    codes = [
        token
        for token, word in zip(tokens[equals:at], tokens[equals + 1 :], strict=False)
        if token.kind == "NUMBER" and word.value in ("if", "for", "when")
    ]
    if not equals or not codes or any(token.is_word("left", "interval") for token in tokens):
        return None
    return as_call(tokens[at], CENSORED, [*tokens[: equals + 1], codes[-1]])


def _of_a_time(tokens: list[Token], at: int) -> list[Token] | None:
    """`right-censored if δ = 0` at the end of a line, and `t is right censored if δ = 0`."""
    start, word = at - 1 - (at > 1 and tokens[at - 1].value == "-"), tokens[at]
    if start < 1 or not tokens[start].is_word("right", "left") or len(tokens) < at + 3:
        return None
    if not tokens[at + 1].is_word("if", "when"):
        return None
    if tokens[start - 1].is_word("is") and tokens[start].is_word("right"):
        return as_call(word, CENSORED, tokens[at + 2 :])
    head = tokens[: start - (tokens[start - 1].kind == "_COMMA")]
    call = as_call(word, word.value, tokens[at + 2 :])
    side = word.beside("NAME", f"{tokens[start].value.lower()}_if"), word.beside("_EQUALS", "=")
    return [*head, *call[:2], *side, *call[2:]]


def as_call(word: Token, name: str, condition: list[Token]) -> list[Token]:
    inside = (
        replace(t, kind="COMPARE", value="==") if t.kind == "_EQUALS" else t for t in condition
    )
    ends = word.beside("_OPEN", "("), condition[-1].beside("_CLOSE", ")")
    return [replace(word, value=name), ends[0], *inside, ends[1]]
