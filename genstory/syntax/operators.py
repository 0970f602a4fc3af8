"""Settle what each bar, brace and gap in a clause is, so that the grammar is unambiguous."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from genstory.errors import StoryError
from genstory.names import canonical
from genstory.syntax.symbols import is_letter
from genstory.syntax.tokens import (
    CLOSERS,
    Token,
    Vocabulary,
    depths,
    ends_value,
    kind_at,
    kinds_within,
    openers_of,
    partners,
)
from genstory.syntax.tree import BESIDE
from genstory.syntax.words.matrices import nested_rows, transposed_calls, whole_rows

PROBABILITIES = ("P", "p", "Pr", "pr", "Prob", "prob", "ℙ")
INDICATORS = ("𝟙", "I", "𝕀", "𝐈", "Ind")
MODIFIERS = ("truncated", "censored", "weighted", "once", "latent", "parameter")
_PREFIXES = "log ln log10 log2 exp logit probit cloglog sin cos tan tanh √".split()
_REDUCTION = re.compile(r"(Σ|∑|sum|Π|∏|prod)(?:_(.+)|([ᵢⱼₖ]))?")
_STARTS_A_VALUE = ("APART", "NAME", "NUMBER", "_OPEN", "_OPEN_SQUARE", "_OPEN_CURLY", "REDUCE")
_USUAL_FUNCTIONS = ("f", "g", "h", "F", "G", "H", "Ψ", "ϕ")
# Letters that touch, and so name no function: `rB_t`, `λβ`.
_TOUCHING = re.compile(r"[^\W\d_]{2}(?:_[ijt]+|[ᵢⱼₜ]+)|[α-ω][₀-₉]?[^\W\d_][₀-₉]?")
_ACTIVATIONS = ("ReLU", "relu", "softmax")  # never indexed, so their brackets call
_BRANCHING = ("_IF", "_CHANCE", "OTHERWISE")


def settled(
    tokens: list[Token], vocabulary: Vocabulary, is_value: Callable[[str], bool]
) -> list[Token]:
    """`is_value` says of a name that some line draws or defines it."""
    tokens = _brackets(_comparisons(_bars(nested_rows(whole_rows(tokens))), vocabulary), vocabulary)
    tokens = _reductions(transposed_calls(tokens, vocabulary))
    return _products(_prefixes(_modifiers(tokens)), vocabulary, is_value)


def _bars(tokens: list[Token]) -> list[Token]:
    """A bar conditions, or is half of `|x|` or `‖w‖`."""
    openers, result = openers_of(tokens), list[Token]()
    left = {key: kinds.count("BAR") for key, kinds in kinds_within(tokens).items()}
    opened: list[tuple[int, Token]] = []
    conditioned: set[int] = set()
    for token, opener in zip(tokens, openers, strict=True):
        if token.kind in CLOSERS.values() and opened and opened[-1][0] > opener:
            break
        is_round = opener >= 0 and tokens[opener].kind == "_OPEN"
        if token.kind not in ("BAR", "NORM") and not (token.kind == "_SEMICOLON" and is_round):
            result.append(token)
            continue
        follows = bool(result) and ends_value(result[-1])
        if follows and opened and (opened[-1][0], opened[-1][1].kind) == (opener, token.kind):
            opened.pop()
            result.append(replace(token, kind="_CLOSE", value="‖" if token.kind == "NORM" else "|"))
        elif token.kind == "_SEMICOLON" or (follows and token.kind == "BAR" and left[opener] % 2):
            result.append(replace(token, kind="_COMMA" if opener in conditioned else "_GIVEN"))
            conditioned.add(opener)
        else:
            opened.append((opener, token))
            name = replace(token, kind="NAME", value="abs" if token.kind == "BAR" else "norm")
            result += [name, token.beside("_OPEN", "(")]
        left[opener] -= token.kind == "BAR"
    if opened:
        fix = "Close it, as in |x|. To condition write y | x ~ …; for either of two, write or."
        raise StoryError(
            f"this {opened[-1][1].value} is never closed.", opened[-1][1].span, fix=fix
        )
    return result


def _comparisons(tokens: list[Token], vocabulary: Vocabulary) -> list[Token]:
    """`=` compares in a condition, and names an argument or defines a name elsewhere."""
    result, within = list(tokens), kinds_within(tokens)
    in_condition = False
    for place, (token, opener) in enumerate(zip(tokens, openers_of(tokens), strict=True)):
        if opener < 0:
            in_condition = token.kind in ("_GIVEN", "_IF") or (
                in_condition and token.kind != "_TILDE"
            )
        head = tokens[opener - 1] if opener > 0 else token
        is_call = head.kind == "NAME" and (
            head.value not in (*PROBABILITIES, *INDICATORS) or vocabulary.is_function(head.value)
        )
        is_call = (
            token.kind == "_EQUALS"
            and is_call
            and tokens[opener].kind == "_OPEN"
            and "_GIVEN" not in within[opener]
        )
        is_keyword = is_call and tokens[place - 1].kind == "NAME"
        is_keyword = is_keyword and tokens[place - 2].kind in ("_OPEN", "_COMMA")
        if token.kind == "_EQUALS" and (in_condition if opener < 0 else not is_keyword):
            result[place] = replace(token, kind="COMPARE", value="==")
    return result


def _brackets(tokens: list[Token], vocabulary: Vocabulary) -> list[Token]:
    """Braces and square brackets become round ones, wherever they only group."""
    result: list[Token | None] = list(tokens)
    pairs, within = partners(tokens), kinds_within(tokens)
    openers = openers_of(tokens)
    branching = {key for key, kinds in within.items() if {*kinds} & {*_BRANCHING}}
    for place, token in enumerate(tokens):
        before = tokens[place - 1] if place else token
        inside = within.get(place, [])
        if token.kind in ("_SEMICOLON", "_COMMA") and openers[place] in branching:
            if tokens[openers[place]].kind == "_OPEN_CURLY" and openers[place] >= 0:
                idle = before.kind in ("_SEMICOLON", "_COMMA", "_OPEN_CURLY")
                idle = idle or all(
                    t.kind in ("_SEMICOLON", "_COMMA")
                    for t in tokens[place : pairs[openers[place]]]
                )
                result[place] = None if idle else replace(token, kind="_ELSE")
        elif token.kind == "_SEMICOLON" and token.value == "\n":
            result[place] = None
        if token.kind not in ("_OPEN_CURLY", "_OPEN_SQUARE"):
            continue
        if token.value == "[" and before.kind == "NAME" and pairs[place] == place + 1:
            result[place : place + 2] = None, None  # all of x is x[] in BUGS
            continue
        name = before.value if before.kind == "NAME" and before.form != "quoted" and place else ""
        is_indicator = name in INDICATORS or (before.kind == "NUMBER" and before.value == "1")
        compares = bool({"COMPARE", "_IN"} & set(inside))
        is_call = name in _PREFIXES or name in ("Φ", "Phi", "invlogit", "expit", "Pr", "sqrt")
        is_call = is_call and (
            token.value == "{" or bool({"SIGN", "TIMES", "COMPARE", "_OPEN"} & {*inside})
        )
        is_call = is_call or name in _ACTIVATIONS or before.span.text == r"\mathrm{sig}"
        is_call = is_call or (is_indicator and compares) or "_GIVEN" in inside
        is_call = is_call or (
            name in ("E", "𝔼", "P")
            and compares
            and (place == 1 or tokens[place - 2].kind == "_EQUALS")
        )
        is_call = is_call or (
            len(name) > 0
            and vocabulary.is_family(name)
            and place > 1
            and (tokens[place - 2].kind == "_TILDE" or ("_" in name and "_COMMA" in inside))
            and token.value == "["
        )
        if token.kind == "_OPEN_CURLY":
            is_set = ("_COMMA" in inside or "_DOTS" in inside) and before.kind != "_UNDER"
            is_set = is_set and not set(inside) & {*_BRANCHING} and name not in ("max", "min")
            groups = not (is_set or before.kind == "_IN")
        else:  # λ[1 - exp(-x)], but not y[t - 1]
            is_lag = inside[:2] == ["NAME", "SIGN"] and (len(inside) == 3 or not token.gap)
            is_lag = is_lag and not (token.gap and "_" in tokens[place + 1].value)
            is_number = before.kind == "NUMBER" or (name == "π" and len(inside) > 3)  # 2π[v + σ²]
            ends = [x.value.partition("_")[:2] for x in tokens[place + 1 : place + 4 : 2]]
            is_a_gap = is_lag and ends[0][1] and ends[0] == ends[-1]
            is_lag = is_lag and not (is_number or is_a_gap)  # K[t_i - t_0]
            is_sum = (
                ("SIGN" in inside[1:] or "_OPEN" in inside)
                and "_COMMA" not in inside
                and not compares
            )
            is_factor = token.gap or is_number or (name and not vocabulary.is_function(name))
            groups = is_call or bool(is_sum and not is_lag and is_factor and ends_value(before))
        if groups:
            result[place] = replace(token, kind="_OPEN")
            result[pairs[place]] = replace(tokens[pairs[place]], kind="_CLOSE")
    return [token for token in result if token]


def _reductions(tokens: list[Token]) -> list[Token]:
    """`Σ_k` is a sum before a term that uses k, and otherwise a name."""
    result, pairs, levels = list[Token](), partners(tokens), depths(tokens)
    place = 0
    while place < len(tokens):
        token = tokens[place]
        sign = (
            _REDUCTION.fullmatch(token.value)
            if token.kind == "NAME" and token.form != "quoted"
            else None
        )
        place += 1
        lower: list[Token] = []
        end = place
        if sign and (sign[2] or sign[3]):
            lower = [replace(token, value=sign[2] or "ijk"["ᵢⱼₖ".index(sign[3])], form="bare")]
        elif sign and kind_at(tokens, end) == "_UNDER":
            lower, end = tokens[end + 2 : pairs[end + 1]], pairs[end + 1] + 1
        elif (
            sign
            and place == 1
            and kind_at(tokens, end) == "NAME"
            and tokens[end].value[-2:-1] == "_"
        ):
            lower = [replace(token, value=tokens[end].value[-1])]  # Σ α_i = 0
        upper: list[Token] = []
        if lower and kind_at(tokens, end) == "TRANSPOSE" and len(lower) > 1:
            upper, end = [replace(tokens[end], kind="NAME", value="T")], end + 1
        elif lower and kind_at(tokens, end) == "_POWER":
            last = pairs.get(end + 1, end + 1) + 1
            upper, end = tokens[end + 1 : last], last
        is_index = kind_at(tokens, end) == "_OPEN_SQUARE" and not tokens[end].gap and not upper
        if not (sign and lower and kind_at(tokens, end) in _STARTS_A_VALUE) or is_index:
            result.append(
                replace(token, value={"∑": "sum", "∏": "prod"}.get(token.value, token.value))
            )
            continue
        ends = (
            k
            for k in range(end, len(tokens))
            if levels[k] < levels[place - 1]
            or (levels[k] == levels[place - 1] and tokens[k].kind == "_COMMA")
        )
        term = (
            tokens[end : next(ends, len(tokens))] if sign[1] in "ΣΠ" and len(lower) == 1 else None
        )
        index = (
            lower[0].value + "ᵢⱼₖ"["ijk".index(lower[0].value)]
            if lower[0].value in ("i", "j", "k")
            else lower[0].value
        )
        if term is not None and not any(
            set(index) & set(t.value.partition("_")[2] or t.value[-1:]) for t in term
        ):
            result.append(token)
            continue
        operator = "sum" if sign[1] in ("Σ", "∑", "sum") else "prod"
        limits = [*lower, *([token.beside("_COMMA", ","), *upper] if upper else [])]
        result += [replace(token, kind="REDUCE", value=operator), *limits, token.beside("_OF", "")]
        place = end
    return result


def _modifiers(tokens: list[Token]) -> list[Token]:
    """After `~`, the name that follows a whole distribution is a modifier, and no factor."""
    result, pairs = list(tokens), partners(tokens)
    after_tilde = modified = False
    for place, (token, depth) in enumerate(zip(tokens, depths(tokens), strict=True)):
        after_tilde = after_tilde or token.kind == "_TILDE"
        if depth or not after_tilde or token.kind != "NAME":
            continue
        before, head = tokens[place - 1], pairs.get(place - 1, 0) - 1
        after_call = before.kind == "_CLOSE" and head > 0 and tokens[head].kind == "NAME"
        after_call = after_call and tokens[head - 1].kind == "_TILDE"
        is_known = token.value in MODIFIERS and ends_value(before)
        if modified or after_call or is_known or before.kind == "QUESTION":
            result[place], modified = replace(token, kind="MODIFIER"), True
    return result


def _operand_end(tokens: list[Token], place: int, pairs: dict[int, int]) -> int:
    """The end of the factor that starts at the place, with its indexes and powers."""
    end = pairs.get(place, place) + 1
    while kind := kind_at(tokens, end):
        is_call = kind == "_OPEN" and not tokens[end].gap and tokens[end - 1].kind == "NAME"
        if kind == "_OPEN_SQUARE" or is_call:
            end = pairs[end] + 1
        elif kind in ("_UNDER", "_POWER"):
            end = pairs.get(end + 1, end + 1) + 1
        elif kind in ("RAISED", "ROW", "FACTORIAL"):
            end += 1
        else:
            break
    return min(end, len(tokens))


def _prefixes(tokens: list[Token]) -> list[Token]:
    """`log x_i` is `log(x_i)`, and `sin 2πt` takes all that stands side by side."""
    pairs_of = pairwise([tokens[0], *tokens])  # a function takes the fraction after it
    tokens = [t for before, t in pairs_of if not (t.kind == "APART" and before.is_word(*_PREFIXES))]
    pairs, opens, closes = partners(tokens), set[int](), dict[int, int]()
    for place, token in enumerate(tokens):
        if token.is_word(*_PREFIXES) and kind_at(tokens, place + 1) in ("NAME", "NUMBER"):
            end = place + 1
            while end < len(tokens) - 1 and tokens[end].is_word(*_PREFIXES) and end < place + 4:
                end += 1
            end = _operand_end(tokens, end, pairs)
            while kind_at(tokens, end) == "NAME" and not tokens[end].is_word(*_PREFIXES):
                is_apart = tokens[end].gap or tokens[end].value in ("abs", "norm")
                if token.value == "√" and tokens[place + 1].kind == "NUMBER" and is_apart:
                    break  # √3 r
                if token.value not in ("sin", "cos", "tan") and tokens[end].gap:
                    fix = f"Put brackets around what {token.value} applies to."
                    raise StoryError(
                        "this can be read in two ways.",
                        token.span.through(tokens[end].span),
                        fix=fix,
                    )
                end = _operand_end(tokens, end, pairs)
            opens.add(place)
            closes[end - 1] = closes.get(end - 1, 0) + 1
    result: list[Token] = []
    for place, token in enumerate(tokens):
        result.append(replace(token, value="sqrt") if token.is_word("√") else token)
        result += [token.beside("_OPEN", "(")] * (place in opens)
        result += [token.beside("_CLOSE", ")")] * closes.get(place, 0)
    return result


def _products(
    tokens: list[Token], vocabulary: Vocabulary, is_value: Callable[[str], bool]
) -> list[Token]:
    """Put in the operator wherever two values stand side by side."""
    result, within, pairs = tokens[:1], kinds_within(tokens), partners(tokens)
    is_left_side = bool({"_EQUALS", "_TILDE", "_PROPORTIONAL"} & set(within[-1]))
    for place, (before, token) in enumerate(pairwise(tokens), 1):
        is_left_side = is_left_side and before.kind not in ("_EQUALS", "_TILDE", "_PROPORTIONAL")
        operator = None
        if before.kind == "APART":
            result.pop()
            operator = BESIDE if result and ends_value(result[-1]) else None
        elif token.kind == "_OPEN" and before.kind == "NAME":
            in_exponent = place > 1 and tokens[place - 2].kind == "_POWER"
            is_factor = not is_left_side and _is_factor(
                before, token, within[place], in_exponent, is_value
            )
            known = vocabulary.is_function(before.value)
            is_law = tokens[place - 2].kind == "_TILDE" and (
                vocabulary.is_family(before.value) or pairs[place] == len(tokens) - 1
            )
            operator = BESIDE if is_factor and not (known or is_law) else None
        elif (
            before.kind == "_CLOSE"
            and before.value == "‖"
            and re.fullmatch("_?[12₁₂]", token.value)
            and token.kind == "NAME"
        ):
            result += [
                token.beside("_UNDER", "_"),
                token.beside("_OPEN", "("),
                replace(token, value=canonical(token.value[-1])),
                token.beside("_CLOSE", ")"),
            ]
            continue
        elif ends_value(before):
            operator = _implied_operator(before, token)
            is_a_base = token.kind == "NUMBER" and kind_at(tokens, place + 1) == "_POWER"
            operator = BESIDE if is_a_base and before.kind != "NUMBER" else operator  # θ 2^θ
        result += [replace(token.beside("TIMES", operator), gap=token.gap)] if operator else []
        result.append(token)
    return result


def _is_factor(
    name: Token,
    opener: Token,
    inside: list[str],
    in_exponent: bool,
    is_value: Callable[[str], bool],
) -> bool:
    """`a(x - b)` is a product, since it needs its brackets; `a(x)` is a call."""
    if {"_COMMA", "_GIVEN", "_EQUALS"} & set(inside) or (
        name.value in INDICATORS and "COMPARE" in inside
    ):
        return False
    if name.value in PROBABILITIES and "COMPARE" in inside:
        return False
    needs_brackets = (
        bool({"SIGN", "TIMES", "COMPARE", "REDUCE"} & set(inside))
        or in_exponent
        or inside.count("NAME") > 1
        or inside[:1] in (["_OPEN"], ["APART"])
        or _TOUCHING.fullmatch(name.value)
    )
    is_symbol = is_letter(name.value) and (name.value not in _USUAL_FUNCTIONS or opener.gap > 0)
    is_symbol = is_symbol or _TOUCHING.fullmatch(name.value) is not None
    is_coefficient = re.fullmatch("(?:[βγδαb]|beta)_?[0-9₀-₉]+", name.value)  # β_1(age)
    return bool(needs_brackets or is_coefficient) and (
        is_symbol or in_exponent or is_value(name.value)
    )


def _implied_operator(before: Token, token: Token) -> str | None:
    if token.kind not in ("NAME", "_OPEN", "REDUCE"):
        is_indicator = token.kind == "NUMBER" and token.value == "1" and before.kind != "NUMBER"
        return BESIDE if is_indicator else None
    if before.kind == "TRANSPOSE":
        return "·"
    return "*" if before.kind in ("NUMBER", "RAISED") or token.value == "I" else BESIDE
