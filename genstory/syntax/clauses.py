"""Cut a line into its clauses: the statements on it, and the ranges and conditions after them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from genstory.errors import StoryError
from genstory.syntax.operators import MODIFIERS
from genstory.syntax.tokens import (
    ANY_RELATION,
    CLOSERS,
    MAXIMUM_SYMBOLS,
    RELATIONS,
    Token,
    depths,
    ends_value,
    has,
    outermost,
    partners,
)
from genstory.syntax.words.prose import DIAGONAL, OBSERVED, without_prose

_OTHERWISE = ("otherwise", "elsewhere", "o.w", "else")
_OF_PROSE = ("_COLON", "STOP", "BAR", "NORM", "SUBWORD", "_OPEN_CURLY")
_MOST_STEPS = 20  # relations on a line that is not measured against MAXIMUM_SYMBOLS


@dataclass(frozen=True)
class Clause:
    tokens: list[Token]
    follows_for: bool = False  # then it is a range or a condition, whatever its sign


@dataclass(frozen=True)
class Line:
    clauses: list[Clause]
    indentation: int
    opens_block: bool = False  # `for each i:`


def read_lines(lines: Iterable[list[Token]]) -> Iterator[Line]:
    for tokens in _joined(
        x if _is_wordless(x) else _keywords(without_prose(_short(x))) for x in lines
    ):
        indentation, colon = (
            tokens[0].gap,
            next((k for k, t in outermost(tokens) if t.kind == "_COLON"), 0),
        )
        if tokens[0].kind == "_FOR" and colon:
            yield Line(_clauses(tokens[:colon]), indentation, opens_block=True)
            tokens, indentation = tokens[colon + 1 :], indentation + 1
        if tokens:
            yield Line([c for clause in _clauses(tokens) for c in _apart(clause)], indentation)


def _apart(clause: Clause) -> list[Clause]:
    """`τ = 1/σ² ~ Gamma(a, b)` defines τ, and draws 1/σ²."""
    tokens = clause.tokens
    signs = [(k, t.kind) for k, t in outermost(tokens) if t.kind in (*RELATIONS, "BAR")]
    if [kind for _, kind in signs] != ["_EQUALS", "_TILDE"] or not ends_value(
        tokens[signs[1][0] - 1]
    ):
        return [clause]
    parts = tokens[: signs[1][0]], tokens[signs[0][0] + 1 :]
    return [replace(clause, tokens=part) for part in parts]


def _short(tokens: list[Token]) -> list[Token]:
    if len(tokens) > MAXIMUM_SYMBOLS:
        message = f"this line has more than {MAXIMUM_SYMBOLS:,} symbols."
        raise StoryError(message, tokens[0].span, fix="Give its parts names, each on its own line.")
    return tokens


def _is_wordless(tokens: list[Token]) -> bool:
    """Whether operators join all the line's names, so that each is a name, even `if` or `iid`."""
    if not has(tokens, *ANY_RELATION) or any(t.kind in _OF_PROSE or t.value == "∀" for t in tokens):
        return False
    if (
        sum(token.kind in RELATIONS or token.value == "…" for _, token in outermost(tokens))
        > _MOST_STEPS
    ):
        return False
    for before, token in pairwise(tokens):
        is_number = before.kind in ("NUMBER", "RAISED", "TRANSPOSE") and not token.gap
        is_modifier = before.kind == "_CLOSE" and token.value in MODIFIERS
        follows = ends_value(before) and not is_number and not is_modifier
        if follows and (token.kind in ("NAME", "NUMBER") or (token.kind == "_OPEN" and token.gap)):
            return False
        if token.kind == "_FOR" and not has(tokens, "_DOTS"):
            return False
    return True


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
        elif token.kind == "AND" and not depth and after[1:] and after[1].is_word(*_OTHERWISE):
            kind = "_COMMA"  # 1 if z > 0 and 0 otherwise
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
    kinds = [token.kind for _, token in outermost(tokens)]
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
    outer, pairs = outermost(tokens), partners(tokens)
    relations = [place for place, token in outer if token.kind in ANY_RELATION]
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
    has_dots = any(t.value == "…" or t.kind == "_DOTS" for t in tokens)
    is_between = [t.value for t in tokens[:-1]] == ["1", "<=", "i", "<="]
    return (has(tokens, "_EQUALS", "_IN") and has_dots) or is_between


def _clauses(tokens: list[Token]) -> list[Clause]:
    clauses: list[Clause] = []
    pending: list[Token] = []  # names that wait for their relation, as in `a, b ~`
    waiting, last = (
        Counter[str](),
        Counter[str](),
    )  # the outer kinds of those, and of the last clause
    after_for, is_a_draw = False, has(tokens, "_TILDE")
    segments = [(lead, part) for lead, part in _segments(tokens) if part]
    for (lead, segment), (next_lead, later) in pairwise([*segments, (None, [])]):
        kinds = Counter(token.kind for _, token in outermost(segment))
        after_for = _is_for(lead) or (after_for and not kinds["_TILDE"] and not _is_a_sum(segment))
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
        ending: tuple[str, ...] = ("_TILDE",) if waiting["BAR"] % 2 else ANY_RELATION
        if is_a_draw and not clauses and not after_for:  # `x > 0, y > 0 ~ …` draws both
            ending = tuple(kind for kind in ending if kind != "COMPARE")
        ends_for = _is_for(lead) and (_is_a_sum(later) or not has(later, "_EQUALS", "_IN"))
        is_whole = segment[0].value in (OBSERVED, DIAGONAL)
        if any(waiting[kind] for kind in ending) or ends_for or _is_for(next_lead) or is_whole:
            clauses.append(Clause(_without_nouns(pending) if after_for else pending, after_for))
            pending, waiting, last = [], Counter(), waiting
    return [*clauses, *([Clause(pending, after_for)] if pending else [])]


def _is_a_sum(tokens: list[Token]) -> bool:
    return any(token.value.startswith(("Σ_", "∑", "sum_")) for token in tokens[:1])


def _is_for(token: Token | None) -> bool:
    return token is not None and token.kind == "_FOR"


def _goes_on(before: Token, kinds: Counter[str], segment: list[Token]) -> bool:
    """Whether the segment is one more value of a list, as in `i = 1, 2, …, n`."""
    if (
        has(segment, *ANY_RELATION, "BAR")
        or kinds["_TILDE"]
        or not (kinds["_EQUALS"] or kinds["_IN"])
    ):
        return False
    is_literal = segment[0].kind in ("NUMBER", "TEXT", "SIGN") or segment[0].value == "…"
    return before.value == "…" or (is_literal and before.kind not in CLOSERS.values())


def _without_nouns(tokens: list[Token]) -> list[Token]:
    """`for each school j` is `for j`."""
    if [t.kind for t in tokens[-3:]] == ["_IN", "NAME", "NAME"] and len(tokens[-2].value) > 2:
        tokens = tokens[:-3]  # for each word n in document d
    nouns = next((k for k, token in enumerate(tokens) if token.kind != "NAME"), len(tokens))
    return tokens[max(nouns - 1, 0) :]
