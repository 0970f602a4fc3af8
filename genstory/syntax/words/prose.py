"""The words around a formula: headings, remarks, `let`, `iid` and `truncated to`."""

from dataclasses import replace

from genstory.syntax.tokens import ANY_RELATION, RELATIONS, Token, depths, ends_value, has, partners
from genstory.syntax.words.censoring import as_call, with_censoring

OBSERVED, DIAGONAL = "{observed}", "{diagonal}"  # calls that stand for those words

_INDEPENDENT = (
    "iid",
    "i.i.d",
    "ind",
    "indep",
    "independent",
    "independently",
    "inid",
    "i.n.d",
    "elementwise",
)
_OPENINGS = ("let", "suppose", "assume", "draw", "choose", "sample", "where", "with", "and", "then")
_VERBS = ("be", "is", "are", "follows", "follow")
_LONGEST_HEADING = 4  # words, as in "Level 2 (schools):"


def without_prose(tokens: list[Token]) -> list[Token]:
    """The line without its heading, its full stop, `let` and `iid`."""
    indentation = tokens[0].gap
    for step in (_without_remarks, _truncation, with_censoring, _observed_if, _properties):
        tokens = step(tokens)
    pairs = partners(tokens)
    colon = next((k for k, token in enumerate(tokens) if token.kind == "_COLON"), 0)
    is_heading = 0 < colon <= _LONGEST_HEADING + 2 and not has(tokens[:colon], *ANY_RELATION)
    if is_heading and tokens[0].kind == "NAME" and not tokens[0].is_word("for", "if"):
        tokens = tokens[colon + 1 :]
        pairs = partners(tokens)
    if not tokens:
        return []
    closer = pairs.get(0, 0)
    if (
        tokens[0].kind == "_OPEN_SQUARE"
        and any(token.kind == "BAR" for token in tokens)
        and (has(tokens[1:closer], "BAR") or closer == 2)
        and has(tokens, "_EQUALS", "_PROPORTIONAL")
    ):
        head, inside = replace(tokens[0], kind="NAME", value="p"), tokens[1:closer]  # [y | θ] =
        return without_prose([*as_call(head, "p", inside), *tokens[closer + 1 :]])
    dropped: set[int] = set()
    is_wrapped = has(tokens[1:closer], "BAR") or tokens[0].kind == "_OPEN_CURLY"
    if closer and is_wrapped and has(tokens[closer + 1 : closer + 2], "_TILDE"):
        dropped |= {0, closer}  # {y | θ} ~
    result = list(tokens)
    for place, token in enumerate(tokens):
        before, after = tokens[max(place - 1, 0)], tokens[min(place + 1, len(tokens) - 1)]
        is_last = place + 1 == len(tokens)
        if token.kind == "STOP":
            result[place] = replace(token, kind="_COMMA")
            dropped |= {place} if is_last or before.is_word(*_INDEPENDENT, "o.w", "w.p") else set()
        elif token.is_word("iid", "i.i.d") and place and _stands_for_tilde(tokens, place):
            result[place] = replace(token, kind="_TILDE")
        elif token.is_word(*_INDEPENDENT) and place and _is_idle(tokens, place):
            dropped.add(place)
        elif token.kind in ("_POWER", "_UNDER") and before.kind == "_TILDE":  # ~^{iid}
            dropped |= set(range(place, pairs.get(place + 1, place + 1) + 1))
        elif (
            token.kind in ("SUBWORD", "NAME") and before.kind == "_TILDE" and token.value[0] == "_"
        ):
            dropped.add(place)
        elif place == len(dropped) and not is_last and token.is_word(*_OPENINGS):
            starts_name = after.kind == "NAME" or (after.kind == "_OPEN" and after.gap > 0)
            dropped |= (
                {place}
                if (starts_name and token.value != "where") or after.kind == "NAME"
                else set()
            )
        elif (
            (
                token.is_word("the")
                or (before.kind in ("_COMMA", "_COLON") and token.is_word("draw", "sample"))
            )
            and after.kind == "NAME"
            and not is_last
        ):
            dropped.add(place)
        elif token.is_word(*_VERBS) and place and ends_value(before) and after.kind == "NAME":
            result[place] = replace(token, kind="_TILDE")
    kept = [token for place, token in enumerate(result) if place not in dropped]
    return [replace(kept[0], gap=indentation), *kept[1:]] if kept else []


def _without_remarks(tokens: list[Token]) -> list[Token]:
    """Without the `1.` of a list before the line, and `(a remark in words)` after it."""
    if tokens[2:] and tokens[0].kind == "NUMBER" and tokens[0].value[-1] == "." and tokens[1].gap:
        tokens = tokens[1:]
    opener = partners(tokens).get(len(tokens) - 1, 0)
    words = tokens[opener + 1 : -1]
    is_prose = sum(len(t.value) > 3 and t.value.isascii() for t in words) > 0 and all(
        t.kind in ("NAME", "_IN", "_FOR", "AND") for t in words
    )
    is_apart = opener > 0 and tokens[opener].kind == "_OPEN" and tokens[opener].gap > 1
    return (
        tokens[:opener]
        if is_prose
        and is_apart
        and ends_value(tokens[opener - 1])
        and has(tokens, "_TILDE")
        and tokens[opener - 1].kind == "_CLOSE"
        else tokens
    )


def _truncation(tokens: list[Token]) -> list[Token]:
    """`truncated to [a, b]` and `truncated below at a`, at the end of a line."""
    at = next((k for k, token in enumerate(tokens[:-2]) if k and token.is_word("truncated")), 0)
    word, rest = tokens[at], tokens[at + 1 :]
    head = tokens[: at - (tokens[at - 1].kind == "_COMMA")]
    opener, closer = word.beside("_OPEN", "("), tokens[-1].beside("_CLOSE", ")")
    if at and rest[0].is_word("to") and partners(rest).get(1) == len(rest) - 1:
        return [*head, word, opener, *rest[2:-1], closer]
    if at and rest[0].is_word("below", "above") and rest[1].is_word("at"):
        side = word.beside("NAME", "lower" if rest[0].is_word("below") else "upper")
        return [*head, word, opener, side, word.beside("_EQUALS", "="), *rest[2:], closer]
    return tokens


def _observed_if(tokens: list[Token]) -> list[Token]:
    """`…, observed only if s = 1` is `…, {observed}(s == 1)`."""
    at = next((k for k, token in enumerate(tokens[:-2]) if k and token.is_word("observed")), 0)
    rest = tokens[at + 1 + tokens[at + 1].is_word("only") :] if at else []
    if not rest[1:] or not rest[0].is_word("if", "when", "iff"):
        return tokens
    head = tokens[: at - 2] if tokens[at - 1].is_word("is") and at > 1 else tokens[:at]
    comma = tokens[at].beside("_COMMA", ",")
    return [*head, comma, *as_call(tokens[at], OBSERVED, rest[1:])]


def _properties(tokens: list[Token]) -> list[Token]:
    """At the end of a line, `Ψ diagonal` is `{diagonal}(Ψ)`, and `dim h = 2` is `h ∈ ℝ^2`."""
    words = [token for token in tokens[-3:] if not token.is_word("is")]
    if words[1:] and words[-1].is_word("diagonal") and words[-2].kind == "NAME":
        return [*tokens[: tokens.index(words[-2])], *as_call(words[-1], DIAGONAL, words[-2:-1])]
    match tokens[-4:]:
        case [word, name, sign, size] if word.is_word("dim") and sign.kind == "_EQUALS":
            space = (sign.beside("_IN", "∈"), sign.beside("NAME", "ℝ"), sign.beside("_POWER", "^"))
            return [*tokens[:-4], replace(name, gap=word.gap), *space, size]
    return tokens


def _stands_for_tilde(tokens: list[Token], place: int) -> bool:
    """`X_1, …, X_n iid Exp(λ)`."""
    before = tokens[:place]
    is_first = not has(before, *RELATIONS) and not any(t.is_word(*_VERBS) for t in before)
    return is_first and not has(tokens, "_TILDE") and ends_value(before[-1])


def _is_idle(tokens: list[Token], place: int) -> bool:
    """Whether `iid` stands where no name could."""
    before, after = tokens[place - 1], tokens[place + 1 : place + 2]
    if before.kind == "_TILDE":
        return bool(after) and after[0].kind in ("NAME", "STOP", "NUMBER")
    ends_clause = not after or after[0].kind in ("STOP", "_COMMA", "_FOR")
    outer_comma = before.kind == "_COMMA" and ends_clause and has(tokens[:place], "_TILDE")
    return ends_value(before) or (outer_comma and not depths(tokens)[place])
