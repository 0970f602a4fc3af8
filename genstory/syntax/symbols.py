"""Gather the tokens that together are one symbol: `x_{ij}`, `σ²_u`, `y*`, `Half-Cauchy`."""

import re
import unicodedata
from dataclasses import replace

from genstory.names import canonical
from genstory.syntax.tokens import CLOSERS, Token, Vocabulary, ends_value, kind_at, partners

_LONGEST_FAMILY = 9  # tokens, as in Scaled-Inv-χ^{2}
_LOGS = {"log_10": "log10", "log₁₀": "log10", "log_2": "log2", "log₂": "log2", "log_e": "log"}
_AFTER_A_STAR = ("_EQUALS", "_TILDE", "COMPARE", "_COMMA", "BAR", *CLOSERS.values())


def gathered(tokens: list[Token], vocabulary: Vocabulary) -> list[Token]:
    tokens = _within_subscripts(_without_placeholders(tokens, vocabulary))
    return _families(_subscripts(_stars(_subscripts_first(tokens))), vocabulary)


def _without_placeholders(tokens: list[Token], vocabulary: Vocabulary) -> list[Token]:
    """`f(·)` is `f`, and `Norm_{y_i}[…]` is `Norm(…)`."""
    result: list[Token | None] = list(tokens)
    pairs = partners(tokens)
    for place, token in enumerate(tokens[:-3]):
        after = tokens[place + 1]
        if token.kind == "NAME" and after.kind == "_OPEN" and pairs[place + 1] < place + 6:
            end = pairs[place + 1] + 1
            if {t.value for t in tokens[place + 2 : end - 1]} - {","} == {"·"}:
                result[place + 1 : end] = [None] * (end - place - 1)
        elif after.kind == "_UNDER" and token.value.isalpha() and len(token.value) > 2:
            end = pairs[place + 2] + 1
            is_one = end == place + 5 and kind_at(tokens, end) == "_OPEN_SQUARE"
            if is_one and vocabulary.is_family(token.value) and token.value.istitle():
                result[place + 1 : end + 1] = [None] * 4 + [replace(tokens[end], kind="_OPEN")]
                result[pairs[end]] = replace(tokens[pairs[end]], kind="_CLOSE")
    return [token for token in result if token]


def is_letter(name: str) -> bool:
    """Whether the name is one letter, Latin or Greek, with any digits or subscript."""
    stem = re.split("[_0-9₀-₉ᵢⱼₖₙₜ]", name)[0]
    bare = "".join(c for c in unicodedata.normalize("NFD", stem) if not unicodedata.combining(c))
    return len(bare) == 1 or stem.casefold() in _GREEK


_GREEK = {canonical(chr(code)) for code in range(ord("α"), ord("ω") + 1)}


def _within_subscripts(tokens: list[Token]) -> list[Token]:
    """There `k'` is another letter, and `φ_{j|y=1}` is `φ_{j,1}`."""
    result, pairs = list[Token](), partners(tokens)
    end = conditioned = -1
    for place, token in enumerate(tokens):
        end = max(end, pairs[place + 1]) if token.kind == "_UNDER" else end
        if place < end and token.kind == "PRIME" and result[-1].kind == "NAME":
            result[-1] = replace(result[-1], value=result[-1].value + "ʹ")
        elif place < end and token.kind == "BAR":
            result, conditioned = [*result, replace(token, kind="_COMMA")], end
        elif place < conditioned and token.kind == "_EQUALS":
            result.pop()
        else:
            result.append(token)
    return result


def _subscript_end(tokens: list[Token], place: int, pairs: dict[int, int]) -> int | None:
    token = tokens[place]
    if token.kind == "_UNDER":
        return pairs[place + 1] + 1
    is_word = (
        token.kind == "NAME" and token.form == "bare" and re.match("_.|[₀-₉ᵢⱼₖₙₜ]", token.value)
    )
    return place + 1 if token.kind in ("SUBWORD", "PLUS") or (is_word and not token.gap) else None


def _superscript_start(tokens: list[Token], last: int, pairs: dict[int, int]) -> int | None:
    if tokens[last].kind in ("RAISED", "ROW", "STAR", "TRANSPOSE", "PRIME"):
        return last
    first = pairs.get(last, last) - 1
    return first if first > 0 and tokens[first].kind == "_POWER" else None


def _subscripts_first(tokens: list[Token]) -> list[Token]:
    """`σ²_u` is `σ_u²`."""
    pairs, moved = partners(tokens), list(tokens)
    for place in range(2, len(tokens)):
        end = _subscript_end(tokens, place, pairs)
        start = _superscript_start(tokens, place - 1, pairs) if end else None
        is_short = tokens[place].kind != "NAME" or re.fullmatch("_[ijt]+", tokens[place].value)
        if end and is_short and tokens[place - 1].value == "*" and not tokens[place - 1].gap:
            start, moved[place - 1] = place - 1, replace(tokens[place - 1], kind="STAR")  # y*_i
        if end and start:
            moved[start:end] = [*moved[place:end], *moved[start:place]]
    return moved


def _stars(tokens: list[Token]) -> list[Token]:
    """A `*` that has nothing to multiply is part of a name."""
    result = list(tokens)
    for place, token in enumerate(tokens[1:], 1):
        following = tokens[place + 1] if place + 1 < len(tokens) else None
        idle = following is None or following.kind in _AFTER_A_STAR
        if following and following.kind == "BAR" and token.value == "*":  # y*|x ~, but a*|x|
            idle = sum(later.kind == "BAR" for later in tokens[place:]) % 2 == 1
        idle = idle or bool(
            following and ((following.is_word("if") and following.gap) or following.kind == "STOP")
        )
        pair = tokens[place + 1 : place + 3]
        spaced_sign = len(pair) == 2 and pair[0].kind == "SIGN" and pair[0].gap and pair[1].gap
        if token.value == "*" and token.kind == "TIMES" and not token.gap and (idle or spaced_sign):
            result[place] = replace(token, kind="STAR")
    return result


def _subscripts(tokens: list[Token]) -> list[Token]:
    """A subscript that is one word, and a star, become part of the name."""
    result: list[Token] = []
    pairs, name_at = partners(tokens), dict[int, int]()
    for place, token in enumerate(tokens):
        last = result[-1] if result else token
        on_name = bool(result) and last.kind == "NAME" and last.form != "quoted"
        span = last.span.through(token.span)
        if token.kind == "_UNDER" and on_name:
            name_at[pairs[place + 1]] = len(result) - 1
        if token.kind == "SUBWORD" and on_name:
            word = token.value[2:-1].replace(" ", "")
            result[-1] = replace(last, value=f"{last.value}_{word}", span=span, form="braced")
        elif on_name and token.kind == "NAME" and _subscript_end(tokens, place, pairs):
            result[-1] = replace(last, value=last.value + token.value, span=span)
        elif token.kind == "STAR" and (on_name or place - 1 in name_at):
            at = name_at.get(place - 1, len(result) - 1)
            starred = re.sub("^([^_ᵢⱼₜ]*)", r"\1star", result[at].value)
            result[at] = replace(
                result[at], value=starred, span=span if on_name else result[at].span
            )
        elif token.kind == "_OPEN" and on_name and last.value[-1] == "_" and is_letter(last.value):
            result[-1] = replace(last, value=last.value[:-1])  # y_(t-1)
            result += [token.beside("_UNDER", "_"), token]
        elif token.kind == "SUBWORD" or (
            last.kind == "_CLOSE"
            and _subscript_end(tokens, place, pairs)
            and token.value[0] == "_"
            and token.kind == "NAME"
        ):
            letters = replace(token, kind="NAME", value=re.sub("[_{} ]", "", token.value))
            opener, closer = token.beside("_OPEN", "("), token.beside("_CLOSE", ")")
            result += [token.beside("_UNDER", "_"), opener, letters, closer]
        elif token.kind == "PRIME" and on_name and _is_a_rate(tokens, place):
            result[-1] = replace(last, value=last.value + "ʹ", span=span)
        elif token.kind == "PLUS" and last.kind == "_CLOSE":  # (x - κ)₊
            letters = replace(token, kind="NAME", value="+")
            opener, closer = token.beside("_OPEN", "("), token.beside("_CLOSE", ")")
            result += [token.beside("_UNDER", "_"), opener, letters, closer]
        elif token.kind == "PLUS" and on_name:
            result[-1] = replace(last, value=last.value + "⁺", span=span)
        else:
            result.append(replace(token, kind="TRANSPOSE") if token.kind == "PRIME" else token)
    return [
        replace(t, value=_LOGS[t.value], form="bare")
        if t.value in _LOGS
        and t.form != "quoted"
        and t.kind == "NAME"
        and following.kind in ("NAME", "_OPEN")
        else t
        for t, following in zip(result, [*result[1:], *result[-1:]], strict=True)
    ]


def _is_a_rate(tokens: list[Token], place: int) -> bool:
    """Whether the line begins `u'(t) =` or `u' =`, and so is a differential equation."""
    following = [token.value for token in tokens[place + 1 : place + 5]]
    return place == 1 and (following == [*"(t)="] or following[:1] == ["="])


def _families(tokens: list[Token], vocabulary: Vocabulary) -> list[Token]:
    """A family's name of several words, or with a square in it, is one name."""
    result: list[Token] = []
    place = 0
    while place < len(tokens):
        token, end = tokens[place], place + 1
        starts = token.kind == "NAME" and token.form != "quoted" and len(token.value) < 20
        name, after_tilde = token.value, bool(result) and result[-1].kind == "_TILDE"
        if starts and not after_tilde and vocabulary.is_function(name) and end < len(tokens):
            starts = tokens[end].kind != "NAME"  # log N(t) is a logarithm
        for last in range(place + 1, min(place + _LONGEST_FAMILY, len(tokens))) if starts else ():
            part = _part_of_a_family(tokens[last], tokens[last - 1], name)
            if part is None:
                break
            stem, bar, subscript = name.partition("_")
            name = f"{stem}2{bar}{subscript}" if part == "2" else name + part
            following = tokens[last + 1].kind if last + 1 < len(tokens) else ""
            whole = ends_value(tokens[last]) and following != "_CLOSE_CURLY"
            opens = following == "_OPEN" or (after_tilde and following == "_OPEN_SQUARE")
            called = opens or (after_tilde and canonical(name).startswith("chi"))
            if whole and called and vocabulary.is_family(name):
                span = token.span.through(tokens[last].span)
                token, end = replace(token, value=name, span=span), last + 1
        result.append(token)
        place = end
    return result


def _part_of_a_family(token: Token, before: Token, name: str) -> str | None:
    is_chi = canonical(name).partition("_")[0].casefold().endswith("chi")
    if is_chi and token.value in ("²", "2"):
        return "2"
    if (is_chi and token.kind in ("_POWER", "_OPEN_CURLY")) or (
        token.kind == "_CLOSE_CURLY" and before.value == "2"
    ):
        return ""
    if "_" in name or (not name[-1].isalpha() and name[-1] != "-"):
        return None
    if token.value == "-" and not token.gap and before.kind == "NAME":
        return "-"
    is_word = token.kind == "NAME" and token.form != "quoted"
    if is_word and before.value == "-":
        return token.value
    return f"-{token.value}" if is_word and before.kind == "NAME" and len(name) > 2 else None
