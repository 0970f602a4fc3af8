"""An outcome that a condition or a coin takes from one of several draws has the law of that one."""

from dataclasses import replace

from genstory.notation.draft import Draft, without_target
from genstory.notation.identities import are_equal
from genstory.notation.laws.families import arguments_of
from genstory.notation.noise.equations import is_per_row
from genstory.notation.noise.shifts import moved
from genstory.notation.terms import (
    ONE,
    ZERO,
    call,
    linear_parts,
    minus,
    references,
    stem_of,
    substituted,
)
from genstory.syntax.tree import Branch, Cases, Node, Sentence, Vector


def with_own_noises(draft: Draft) -> Draft:
    """`y = a + u_1 if …` beside `y = b + u_2 if …`, before the cases are merged."""
    for name in (name for name in draft.lines if draft.is_data(name)):
        lines = draft.lines[name]
        cases = [s.right[0] for s in lines if s.relation == "=" and isinstance(s.right[0], Cases)]
        branches = [branch for case in cases for branch in case.branches]
        drawn = {branch: found for branch in branches if (found := _drawn(draft, branch))}
        noises = {noise for noise, _ in drawn.values()}
        if len(cases) == len(lines) and len(noises) == len(branches) > 1:
            laws = {branch: replace(branch, value=law) for branch, (_, law) in drawn.items()}
            draft = _without(
                draft.with_sentences(substituted(s, laws) for s in draft.sentences), noises
            )
    return draft


def _drawn(draft: Draft, branch: Branch) -> tuple[str, Node] | None:
    for node in references(branch.value):
        source = _lone_draw(draft, node)
        parts = (
            linear_parts(branch.value, node)
            if source and is_per_row(draft, stem_of(node) or "")
            else None
        )
        if source and parts and (law := moved(source.right[0], *parts)):
            return stem_of(node) or "", replace(law, span=source.right[0].span)
    return None


def _lone_draw(draft: Draft, node: Node) -> Sentence | None:
    name = stem_of(node) or ""
    line = draft.line_of(name, "~")
    return (
        line
        if line and not line.modifiers and draft.uses[name] == 1 and not draft.is_data(name)
        else None
    )


def _without(draft: Draft, names: set[str]) -> Draft:
    for name in names:
        own = draft.lines[name][0]
        draft = draft.with_sentences(
            x for s in draft.sentences for x in (without_target(s, name) if s is own else [s])
        )
    return draft


def as_tossed(draft: Draft) -> Draft:
    """`Y = (1 - Δ) Y_1 + Δ Y_2`, with Δ a hidden coin, is a mixture."""
    for line in draft.sentences:
        if line.relation == "=" and draft.is_data(stem_of(line.left[0])):
            used = list(dict.fromkeys(references(*line.right)))
            coins = [x for x in used if (f := draft.family_of(stem_of(x))) and f.is_binary]
            if len(used) == 3 and len(coins) == 1 and not draft.is_data(stem_of(coins[0])):
                draft = _mixed(draft, line, coins[0], [x for x in used if x != coins[0]]) or draft
    return draft


def _mixed(draft: Draft, line: Sentence, coin: Node, draws: list[Node]) -> Draft | None:
    sides = (substituted(line.right[0], {coin: side}) for side in (ZERO, ONE))
    chosen = [x for side in sides for x in draws if are_equal(side, x)]
    sources = [source for x in chosen if (source := _lone_draw(draft, x))]
    name = stem_of(coin) or ""
    toss = draft.line_of(name, "~")
    read = arguments_of(toss.right[0]) if toss else None
    is_own = draft.uses[name] == sum(x == coin for x in references(*line.right))
    if len(set(sources)) != 2 or not read or "p" not in read[1] or not is_own:
        return None
    shares = Vector((minus(ONE, read[1]["p"]), read[1]["p"]))
    law = replace(
        call("Mixture", shares, Vector(tuple(s.right[0] for s in sources))), span=line.right[0].span
    )
    kept = (s for s in draft.sentences if s.relation or coin not in references(*s.left))
    drawn = draft.with_sentences(
        replace(s, relation="~", right=(law,)) if s is line else s for s in kept
    )
    return _without(drawn, {name, *(stem_of(x) or "" for x in draws)})
