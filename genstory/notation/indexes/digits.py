"""Digits make plain names, such as `β_0`, unless a column or another line counts them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from genstory.library.families.family import SIMPLEX
from genstory.library.families.registry import find_family
from genstory.notation.draft import Draft
from genstory.notation.terms import (
    from_the_top,
    indexed,
    indexes_of,
    names,
    numbered,
    references,
    stem_of,
    substituted,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Sentence, Vector


def counted_digits(draft: Draft) -> Draft:
    members: dict[str, dict[int, str]] = defaultdict(dict)  # for each stem, its numbered names
    for name in sorted(draft.names):
        if (
            (pair := numbered(name))
            and not draft.column(name)
            and name not in draft.facts.constants
        ):
            members[pair[0]][pair[1]] = name
    if not members:
        return draft
    draft = draft.with_sentences(_one_simplex(draft, sentence) for sentence in draft.sentences)
    draft = draft.with_sentences(line for s in draft.sentences for line in _each(draft, s, members))
    changes = {
        name: change
        for stem, group in members.items()
        for digit, name in group.items()
        if (change := _element(draft, stem, digit, group))
    }

    def rule(node: Node) -> Node | None:
        if stem_of(node) not in changes:
            return None
        name, digits = changes[stem_of(node) or ""]
        return indexed(
            name, [*indexes_of(node), *(Number(d, span=node.span) for d in digits)], node
        )

    return draft.with_sentences(from_the_top(sentence, rule) for sentence in draft.sentences)


def _one_simplex(draft: Draft, sentence: Sentence) -> Sentence:
    """`Categorical(π_1, π_2, π_3)` has one vector π, if nothing else names its elements."""
    law = sentence.right[0] if sentence.relation == "~" and sentence.right else None
    family = find_family(law.name) if isinstance(law, Call) else None
    if (
        not isinstance(law, Call)
        or not family
        or family.arguments[-1:] == ()
        or family.arguments[-1].domain != SIMPLEX
    ):
        return sentence
    fixed, shares = law.arguments[: family.has_trials], law.arguments[family.has_trials :]
    shares = shares[0].elements if len(shares) == 1 and isinstance(shares[0], Vector) else shares
    listed = [share.name for share in shares if isinstance(share, Name)]
    pairs = [
        numbered(name) for name in listed if not draft.has_meaning(name) and draft.uses[name] == 1
    ]
    if (
        len(shares) < 2
        or not pairs
        or not pairs[0]
        or pairs != [(pairs[0][0], pairs[0][1] + k) for k in range(len(shares))]
    ):
        return sentence
    (stem, first), letter = pairs[0], draft.new_name(*"klm")
    values = tree.Set((Number(first), tree.ELLIPSIS, Number(first + len(shares) - 1)))
    whole = Index(Name(stem, span=law.span), (Name(letter, span=law.span),), span=law.span)
    clause = Binary(tree.MEMBER, Name(letter), values, span=law.span)
    right = (
        replace(
            law,
            arguments=(
                *fixed,
                Name(stem, span=law.span) if draft.is_data(stem_of(sentence.left[0])) else whole,
            ),
        ),
    )
    is_sized = any(draft.is_data(stem_of(node)) for node in references(*sentence.left))
    return replace(sentence, right=right, clauses=sentence.clauses + (clause,) * (not is_sized))


def _element(
    draft: Draft, stem: str, digit: int, group: dict[int, str]
) -> tuple[str, list[int]] | None:
    """The column or the element that a numbered name stands for."""
    column, name = draft.column(stem), group[digit]
    if name in draft.lines and _is_series(draft, stem):
        return stem, [digit]
    if name in draft.lines and not any(line.relation == "~" for line in draft.lines[name]):
        is_pin = not draft.uses[name] and draft.uses[stem] > 0 and not column
        return (stem, [digit]) if is_pin or _is_picked(draft, stem) else None
    twin = next((n for n in (f"{stem}{digit}", f"{stem}_{digit}") if draft.column(n)), None)
    if twin:
        return twin, []
    if column and column.entry_shape and "_" in name:
        return stem, [digit if column.element_labels or 0 in group else digit - 1]
    is_whole = draft.line_of(stem, "~") and not draft.uses[stem] and not draft.is_data(stem)
    if name not in draft.lines and (is_whole or (_is_picked(draft, stem) and "_" in name)):
        return stem, [digit]
    return None


def _is_series(draft: Draft, stem: str) -> bool:
    lagged = (n for n in tree.walk(*draft.sentences) if isinstance(n, Index) and stem_of(n) == stem)
    return stem in draft.lines and any(isinstance(i, Binary) for n in lagged for i in n.indexes)


def _is_picked(draft: Draft, stem: str) -> bool:
    """Whether a class picks among the elements, as in `μ_z`."""
    uses = (
        (n for n in tree.walk(*draft.sentences) if isinstance(n, Index) and stem_of(n) == stem)
        if stem in draft.names
        else ()
    )
    return any(
        draft.family_of(stem_of(node.indexes[0]))
        and draft.is_grouping(stem_of(node.indexes[0]) or "")
        for node in uses
    )


def _each(
    draft: Draft, sentence: Sentence, members: dict[str, dict[int, str]]
) -> Iterator[Sentence]:
    """`β_j ~ …` is the prior of β_0, β_1 and the rest, where the story names them so."""
    match sentence:
        case Sentence(
            (
                Index(Name(stem), (Name(letter),) | (Name(letter), Name("i" | "j")))
                | Binary("^", Index(Name(stem), (Name(letter),))) as target,
            ),
            "~",
        ):
            is_free = stem in members and not draft.has_meaning(letter) and not draft.is_data(stem)
        case _:
            is_free = False
    if not is_free or letter in ("i", "t"):
        yield sentence
        return
    first, last = _limits(draft, sentence, letter)
    is_used = draft.uses[stem] > 0
    chosen = [d for d, name in members[stem].items() if name not in draft.lines]
    chosen = [d for d in chosen if (first is None or first <= d) and (last is None or d <= last)]
    if is_used:  # beside a sum of slopes, the range must take the intercept in
        chosen = [0] if 0 in chosen and first == 0 and not _is_picked(draft, stem) else []
    others = tuple(clause for clause in sentence.clauses if letter not in names(clause))
    for digit in chosen:
        changes = {
            node: indexed(
                members.get(stem_of(node) or "", {}).get(digit, f"{stem_of(node)}_{digit}"),
                indexes_of(node)[1:],
                node,
            )
            for node in references(target, *sentence.right)
            if indexes_of(node)[:1] == (Name(letter),)
        }
        yield substituted(replace(sentence, clauses=others, ranges=()), changes)
    if is_used or not chosen:
        yield replace(sentence, clauses=others, ranges=()) if chosen else sentence


def _limits(draft: Draft, sentence: Sentence, letter: str) -> tuple[float | None, float | None]:
    alone = (s.left[0] for s in draft.sentences if not s.relation and s.left)
    for clause in (*sentence.clauses, *sentence.ranges, *alone):
        match clause:
            case Binary(tree.MEMBER, Name(index), tree.Set((first, *_, last))) | tree.Range(
                index, first, last
            ) if index == letter:
                return value_of(first), draft.size(last)
    return None, None
