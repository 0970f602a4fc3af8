"""Where a line begins `σ²(x) =`, each `σ²(…)` is `σ(…)²`; and `ln² x` is `ln(x)²`."""

from genstory.syntax.tokens import Token, partners


def with_squares_outside(lines: list[list[Token]]) -> list[list[Token]]:
    names = {
        line[0].value
        for line in (x[x[0].is_word("log", "ln") :] for x in lines if x[1:])
        if (size := _square(line, 0)) and [t.kind for t in line[size + 2 : size + 5]] == _DEFINED
    }
    called = (_with_brackets(line) for line in lines)
    return [_moved(line, names | _FUNCTIONS) for line in called]


def _with_brackets(tokens: list[Token]) -> list[Token]:
    result: list[Token] = []
    for token in tokens:
        is_squared = [t.value in _FUNCTIONS for t in result[-2:-1]] == [True]
        if token.kind == "NAME" and token.gap and is_squared and result[-1].value == "²":
            result += [token.beside("_OPEN", "("), token, token.beside("_CLOSE", ")")]
        else:
            result.append(token)
    return result


_FUNCTIONS = {"ln", "log", "sin", "cos"}
_DEFINED = ["NAME", "_CLOSE", "_EQUALS"]


def _square(tokens: list[Token], at: int) -> int:
    """How many tokens the square has that stands between this name and a bracket."""
    values = [token.value for token in tokens[at + 1 : at + 6]]
    spellings = (["²"], ["^", "2"], ["^", "{", "2", "}"])
    return next((len(x) for x in spellings if values[: len(x) + 1] == [*x, "("]), 0)


def _moved(tokens: list[Token], names: set[str]) -> list[Token]:
    result, pairs = list(tokens), partners(tokens)
    for at, token in enumerate(tokens):
        if token.value in names and (size := _square(tokens, at)):
            opener, end = at + size + 1, pairs[at + size + 1] + 1
            result[at + 1 : end] = [*tokens[opener:end], *tokens[at + 1 : opener]]
    return result
