"""Cut a line into its clauses: the statements on it, and the ranges and conditions after them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from genstory.errors import StoryError
from genstory.syntax.operators import MODIFIERS
from genstory.syntax.tokens import CLOSERS, MAXIMUM_SYMBOLS, Token, depths, ends_value, partners

RELATIONS = ("_TILDE", "_EQUALS", "_PROPORTIONAL")
_ANY_RELATION = (*RELATIONS, "_IN", "COMPARE")
_INDEPENDENT = ("iid", "i.i.d", "ind", "indep", "independent", "independently", "inid", "i.n.d")
_OPENINGS = ("let", "suppose", "assume", "draw", "choose", "sample", "where", "with", "and", "then")
_VERBS = ("be", "is", "are", "follows", "follow")
_OTHERWISE = ("otherwise", "elsewhere", "o.w", "else")
_OF_PROSE = ("_COLON", "STOP", "BAR", "NORM", "SUBWORD", "_OPEN_CURLY")
_MOST_STEPS = 20  # relations on a line that is not measured against MAXIMUM_SYMBOLS
_LONGEST_HEADING = 4  # words, as in "Level 2 (schools):"


@dataclass(frozen=True)
class Clause:
    tokens: list[Token]
    follows_for: bool = False  # then it is a range or a condition, whatever its sign


@dataclass(frozen=True)
class Line:
    clauses: list[Clause]
    indentation: int
    opens_block: bool = False  # `for each i:`


def _outer(tokens: list[Token]) -> list[tuple[int, Token]]:
    return [
        (k, t) for k, (t, depth) in enumerate(zip(tokens, depths(tokens), strict=True)) if not depth
    ]


def _has(tokens: list[Token], *kinds: str) -> bool:
    return any(token.kind in kinds for _, token in _outer(tokens))


def read_lines(lines: Iterable[list[Token]]) -> Iterator[Line]:
    for tokens in _joined(
        x if _is_wordless(x) else _keywords(_without_prose(_short(x))) for x in lines
    ):
        indentation, colon = (
            tokens[0].gap,
            next((k for k, t in _outer(tokens) if t.kind == "_COLON"), 0),
        )
        if tokens[0].kind == "_FOR" and colon:
            yield Line(_clauses(tokens[:colon]), indentation, opens_block=True)
            tokens, indentation = tokens[colon + 1 :], indentation + 1
        if tokens:
            yield Line(_clauses(tokens), indentation)


def _short(tokens: list[Token]) -> list[Token]:
    if len(tokens) > MAXIMUM_SYMBOLS:
        message = f"this line has more than {MAXIMUM_SYMBOLS:,} symbols."
        raise StoryError(message, tokens[0].span, fix="Give its parts names, each on its own line.")
    return tokens


def _is_wordless(tokens: list[Token]) -> bool:
    """Whether operators join all the line's names, so that each is a name, even `if` or `iid`."""
    if not _has(tokens, *_ANY_RELATION) or any(
        t.kind in _OF_PROSE or t.value == "∀" for t in tokens
    ):
        return False
    if (
        sum(token.kind in RELATIONS or token.value == "…" for _, token in _outer(tokens))
        > _MOST_STEPS
    ):
        return False
    for before, token in pairwise(tokens):
        is_number = before.kind in ("NUMBER", "RAISED", "TRANSPOSE") and not token.gap
        is_modifier = before.kind == "_CLOSE" and token.value in MODIFIERS
        follows = ends_value(before) and not is_number and not is_modifier
        if follows and (token.kind in ("NAME", "NUMBER") or (token.kind == "_OPEN" and token.gap)):
            return False
        if token.kind == "_FOR" and not _has(tokens, "_DOTS"):
            return False
    return True


def _without_prose(tokens: list[Token]) -> list[Token]:
    """The line without its heading, its full stop, `let` and `iid`."""
    indentation, tokens = tokens[0].gap, _censoring(_truncation(_without_remarks(tokens)))
    pairs = partners(tokens)
    colon = next((k for k, token in enumerate(tokens) if token.kind == "_COLON"), 0)
    is_heading = 0 < colon <= _LONGEST_HEADING + 2 and not _has(tokens[:colon], *_ANY_RELATION)
    if is_heading and tokens[0].kind == "NAME" and not tokens[0].is_word("for", "if"):
        tokens = tokens[colon + 1 :]
        pairs = partners(tokens)
    if not tokens:
        return []
    closer = pairs.get(0, 0)
    if (
        tokens[0].kind == "_OPEN_SQUARE"
        and _has(tokens[1:closer], "BAR")
        and _has(tokens, "_EQUALS")
    ):
        return _without_prose([replace(tokens[0], kind="NAME", value="p"), *tokens])  # [y | θ] =
    dropped: set[int] = set()
    if closer and _has(tokens[1:closer], "BAR") and _has(tokens[closer + 1 : closer + 2], "_TILDE"):
        dropped |= {0, closer}  # {y | θ} ~
    result = list(tokens)
    for place, token in enumerate(tokens):
        before, after = tokens[max(place - 1, 0)], tokens[min(place + 1, len(tokens) - 1)]
        is_last = place + 1 == len(tokens)
        if token.kind == "STOP":
            result[place] = replace(token, kind="_COMMA")
            dropped |= {place} if is_last or before.is_word(*_INDEPENDENT, "o.w", "w.p") else set()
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
            (token.is_word("the") or (before.kind == "_COMMA" and token.is_word("draw", "sample")))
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
        and _has(tokens, "_TILDE")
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


def _censoring(tokens: list[Token]) -> list[Token]:
    """`right-censored if δ = 0`, at the end of a line."""
    at = next((k for k, token in enumerate(tokens[:-2]) if k and token.is_word("censored")), 0)
    start = at - 1 - (at > 1 and tokens[at - 1].value == "-")
    if start < 1 or not tokens[start].is_word("right", "left") or tokens[at + 1].value != "if":
        return tokens
    word, head = tokens[at], tokens[: start - (tokens[start - 1].kind == "_COMMA")]
    side = word.beside("NAME", f"{tokens[start].value.lower()}_if"), word.beside("_EQUALS", "=")
    condition = (
        replace(t, kind="COMPARE", value="==") if t.kind == "_EQUALS" else t
        for t in tokens[at + 2 :]
    )
    closer = tokens[-1].beside("_CLOSE", ")")
    return [*head, word, word.beside("_OPEN", "("), *side, *condition, closer]


def _is_idle(tokens: list[Token], place: int) -> bool:
    """Whether `iid` stands where no name could."""
    before, after = tokens[place - 1], tokens[place + 1 : place + 2]
    if before.kind == "_TILDE":
        return bool(after) and after[0].kind in ("NAME", "STOP", "NUMBER")
    ends_clause = not after or after[0].kind in ("STOP", "_COMMA", "_FOR")
    outer_comma = before.kind == "_COMMA" and ends_clause and _has(tokens[:place], "_TILDE")
    return ends_value(before) or (outer_comma and not depths(tokens)[place])


def _keywords(tokens: list[Token]) -> list[Token]:
    """Mark the words of a sentence, wherever they could not be names."""
    result: list[Token] = []
    skipped = 0
    for place, (token, depth) in enumerate(zip(tokens, depths(tokens), strict=True)):
        if place < skipped:
            continue
        before, after = result[-1] if result else None, tokens[place + 1 : place + 3]
        follows = before is not None and (ends_value(before) or before.kind in ("BAR", "NORM"))
        leads = bool(after) and after[0].kind in ("NAME", "NUMBER", "BAR")
        pause = before is None or before.kind in ("_COMMA", "_SEMICOLON", "_IF", "_ELSE")
        is_free = follows or (pause and leads)
        kind = ""
        if token.is_word("with") and after and after[0].is_word("probability", "prob"):
            kind, skipped = "_CHANCE", place + 2
        elif token.is_word("w.p") and before:
            kind = "_CHANCE"
        elif token.is_word("if", "when") and (is_free or (pause and before)):
            kind = "_IF"
        elif token.is_word(*_OTHERWISE) and before and (follows or pause):
            opens = after and after[0].kind in ("NAME", "NUMBER", "_OPEN", "SIGN")
            kind = "_ELSE" if opens else "OTHERWISE"
        elif (token.is_word("for") and is_free) or token.kind == "_FOR":
            kind = "_IF" if depth else "_FOR"
            skipped = place + 2 if leads and after[0].is_word("each", "all", "every") else 0
        elif token.is_word("given") and follows:
            kind = "BAR"
        elif token.is_word("where", "with", "and") and is_free and not depth:
            is_call = bool(after) and after[0].kind == "_OPEN" and not after[0].gap
            kind = "" if is_call else "_COMMA"
        elif token.kind == "_COLON" and after and (depth or (before and before.kind == "NUMBER")):
            kind = "_DOTS"
        while kind in ("_IF", "_CHANCE", "OTHERWISE", "_ELSE", "_COMMA") and result:
            if result[-1].kind not in ("_COMMA", "_IF"):
                break
            result.pop()
        result.append(replace(token, kind=kind) if kind else token)
    return result


def _is_branch(tokens: list[Token]) -> bool:
    """Whether the tokens are a further branch, such as `0 otherwise`, and no statement."""
    kinds = [token.kind for _, token in _outer(tokens)]
    first = next((k for k in kinds if k in (*RELATIONS, "_IF", "_CHANCE", "OTHERWISE")), None)
    return first in ("_IF", "_CHANCE", "OTHERWISE")


def _joined(lines: Iterable[list[Token]]) -> Iterator[list[Token]]:
    """A line that is only a further branch, or starts with `=`, goes on from the one before."""
    current: list[Token] = []
    for tokens in filter(None, lines):
        if current and tokens[0].kind in ("_EQUALS", "_TILDE") and _is_branch(tokens[1:]):
            tokens = tokens[1:]
        if current and _is_branch(tokens):
            current = _short([*current, tokens[0].beside("_COMMA", ","), *tokens])
        elif current and tokens[0].kind == "_EQUALS":
            current = _short([*current, *tokens])
        else:
            yield from [current] if current else []
            current = tokens
    yield from [current] if current else []


def _segments(tokens: list[Token]) -> Iterator[tuple[Token | None, list[Token]]]:
    """The stretches between outer commas, `for`s and wide gaps, each with the token before it."""
    outer, pairs = _outer(tokens), partners(tokens)
    relations = [place for place, token in outer if token.kind in _ANY_RELATION]
    statements = [k for k, token in outer if token.kind in RELATIONS]
    commas = [place for place, token in outer if token.kind == "_COMMA"]
    start, lead, has_relation, in_condition = 0, None, False, False
    for place, token in outer:
        following = bisect_right(relations, place)
        pause = bisect_right(commas, place)
        more = (
            following < len(relations)
            and relations[following] < [*commas[pause : pause + 1], len(tokens)][0]
        )
        is_and = token.kind == "AND" and not in_condition and statements[-1:] > [place]
        starts = has_relation and place > start and ends_value(tokens[place - 1])
        starts = starts and token.value not in MODIFIERS
        inside = tokens[place + 1 : pairs.get(place, 0)] if token.kind == "_OPEN" else []
        if token.kind in ("_COMMA", "_FOR") or (is_and and has_relation):
            yield lead, tokens[start:place]
            start, lead, in_condition = place + 1, token, False
        elif starts and token.gap and pairs.get(place) == len(tokens) - 1 and _is_range(inside):
            yield lead, tokens[start:place]
            yield from _segments(inside)
            return
        elif (
            starts
            and token.gap > 1
            and token.kind in ("NAME", "NUMBER")
            and more
            and not in_condition
        ):
            yield lead, tokens[start:place]
            start, lead = place, token.beside("_COMMA", ",")
        has_relation = has_relation or token.kind in (*RELATIONS, "_IN")
        in_condition = in_condition or token.kind == "_IF"
    yield lead, tokens[start:]


def _is_range(tokens: list[Token]) -> bool:
    return _has(tokens, "_EQUALS", "_IN") and any(
        t.value == "…" or t.kind == "_DOTS" for t in tokens
    )


def _clauses(tokens: list[Token]) -> list[Clause]:
    clauses: list[Clause] = []
    pending: list[Token] = []  # names that wait for their relation, as in `a, b ~`
    waiting, last = (
        Counter[str](),
        Counter[str](),
    )  # the outer kinds of those, and of the last clause
    after_for, is_a_draw = False, _has(tokens, "_TILDE")
    segments = [(lead, part) for lead, part in _segments(tokens) if part]
    for (lead, segment), (next_lead, later) in pairwise([*segments, (None, [])]):
        kinds = Counter(token.kind for _, token in _outer(segment))
        after_for = _is_for(lead) or (after_for and not kinds["_TILDE"])
        comma = lead or segment[0].beside("_COMMA", ",")
        if clauses and not pending and not _is_for(lead):
            is_branch = _is_branch(segment)
            if is_branch and not (last["_IF"] or last["_CHANCE"]):
                if [token.value for token in segment[:-1]] == ["0"]:  # after a density's support
                    continue
            elif is_branch or _goes_on(clauses[-1].tokens[-1], last, segment):
                clauses[-1].tokens.extend(
                    [replace(comma, kind="_ELSE") if is_branch else comma, *segment]
                )
                last += kinds
                continue
        pending += [comma, *segment] if pending else segment
        waiting += kinds
        # After a conditioning bar, `y = 0` is not yet the clause's relation.
        ending: tuple[str, ...] = ("_TILDE",) if waiting["BAR"] % 2 else _ANY_RELATION
        if is_a_draw and not clauses and not after_for:  # `x > 0, y > 0 ~ …` draws both
            ending = tuple(kind for kind in ending if kind != "COMPARE")
        ends_for = _is_for(lead) and not _has(later, "_EQUALS", "_IN")
        if any(waiting[kind] for kind in ending) or ends_for or _is_for(next_lead):
            clauses.append(Clause(_without_nouns(pending) if after_for else pending, after_for))
            pending, waiting, last = [], Counter(), waiting
    return [*clauses, *([Clause(pending, after_for)] if pending else [])]


def _is_for(token: Token | None) -> bool:
    return token is not None and token.kind == "_FOR"


def _goes_on(before: Token, kinds: Counter[str], segment: list[Token]) -> bool:
    """Whether the segment is one more value of a list, as in `i = 1, 2, …, n`."""
    if (
        _has(segment, *_ANY_RELATION, "BAR")
        or kinds["_TILDE"]
        or not (kinds["_EQUALS"] or kinds["_IN"])
    ):
        return False
    is_literal = segment[0].kind in ("NUMBER", "TEXT", "SIGN") or segment[0].value == "…"
    return before.value == "…" or (is_literal and before.kind not in CLOSERS.values())


def _without_nouns(tokens: list[Token]) -> list[Token]:
    """`for each school j` is `for j`."""
    nouns = next((k for k, token in enumerate(tokens) if token.kind != "NAME"), len(tokens))
    return tokens[max(nouns - 1, 0) :]
