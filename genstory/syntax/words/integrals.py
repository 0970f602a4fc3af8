"""`∫_a^b g(u) du` is the call `{integral}(g(u), u, a, b)`."""

from dataclasses import replace

from genstory.errors import StoryError
from genstory.names import canonical
from genstory.syntax.tokens import Token, partners

INTEGRAL = "{integral}"


def with_integrals(tokens: list[Token]) -> list[Token]:
    at = next((k for k, t in enumerate(tokens) if t.kind == "NAME" and t.value[:1] == "∫"), None)
    if at is None:
        return tokens
    sign, pairs = tokens[at], partners(tokens)
    power = at + 1 + (tokens[at + 1 : at + 2] != [] and tokens[at + 1].kind == "_UNDER")
    power = pairs[power] + 1 if power > at + 1 else power
    start = pairs.get(power + 1, power + 1) + 1
    last = next((k for k in range(start, len(tokens)) if _is_a_differential(tokens[k])), 0)
    lower = tokens[at + 2 : power] or [_limit(sign, canonical(sign.value[1:].lstrip("_")))]
    if not last or tokens[power].kind != "_POWER" or not lower[0].value:
        fix = "Write it like ∫_0^B g(u) du."
        raise StoryError("an integral needs both limits and a differential.", sign.span, fix=fix)
    comma, variable = sign.beside("_COMMA", ","), replace(tokens[last], value=tokens[last].value[1])
    inside = [
        *tokens[start:last],
        comma,
        variable,
        comma,
        *lower,
        comma,
        *tokens[power + 1 : start],
    ]
    call = [replace(sign, value=INTEGRAL, form="bare"), sign.beside("_OPEN", "("), *inside]
    return [*tokens[:at], *call, tokens[last].beside("_CLOSE", ")"), *tokens[last + 1 :]]


def _limit(sign: Token, text: str) -> Token:
    return replace(sign, kind="NUMBER" if text.isdecimal() else "NAME", value=text, form="bare")


def _is_a_differential(token: Token) -> bool:
    return token.kind == "NAME" and len(token.value) == 2 and token.value[0] == "d"
