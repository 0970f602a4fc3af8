"""Cases are one line: an index, `where`, or a mixture whose classes are known."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from genstory.data.columns.table import as_label
from genstory.errors import StoryError
from genstory.library.families.registry import find_family
from genstory.notation.draft import Draft
from genstory.notation.laws.families import arguments_of, is_law, is_square
from genstory.notation.terms import (
    ONE,
    TWO,
    ZERO,
    call,
    indexed,
    indexes_of,
    label_of,
    minus,
    names,
    numbered,
    references,
    stem_of,
    substituted,
    times,
    total,
)
from genstory.syntax import tree
from genstory.syntax.builder import MAXIMUM_CASES
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Branch, Call, Cases, Name, Node, Sentence, Unary, Vector

_TESTS: dict[str, Any] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TESTS |= {"and": np.logical_and, "or": np.logical_or}


def without_cases(draft: Draft) -> Draft:
    groups: dict[object, list[Sentence]] = defaultdict(list)
    for place, sentence in enumerate(draft.sentences):
        is_case = len(sentence.right) == 1 and isinstance(sentence.right[0], Cases)
        groups[tuple(stem_of(t) or t for t in sentence.left) if is_case else place].append(sentence)
    labels = dict(draft.labels)
    merged = _summed_out(draft, [_merged(draft, lines, labels) for lines in groups.values()])
    return replace(draft, sentences=tuple(merged), labels=labels).rewritten(
        lambda node: (
            _chosen(draft, node.branches, [b.value for b in node.branches])
            if isinstance(node, Cases)
            else node
        )
    )


def _merged(draft: Draft, lines: list[Sentence], labels: dict) -> Sentence:  # type: ignore[type-arg]
    first = next((line for line in lines if line.relation == "~"), lines[0])
    if not first.right or not isinstance(first.right[0], Cases):
        return first
    branches = [
        b
        for line in lines
        for side in line.right
        for b in tree.children(side)
        if isinstance(b, Branch)
    ]
    if len(branches) > MAXIMUM_CASES:
        fix = "Index a vector by the class, as in mu[group]."
        raise StoryError(f"there are more than {MAXIMUM_CASES} cases.", lines[-1].span, fix=fix)
    branches = [substituted(b, {Name("RHS"): b.value}) for b in branches]  # … if RHS > 0
    branches.sort(key=lambda branch: branch.condition is None)
    clauses = tuple(dict.fromkeys(clause for line in lines for clause in line.clauses))
    values = [branch.value for branch in branches]
    is_drawn = first.relation == "~" or any(map(is_law, values)) or branches[0].is_chance
    law: Node
    if branches[0].is_chance:
        shares = [b.condition for b in branches if b.condition]
        shares += [minus(ONE, total(shares))] * (len(branches) - len(shares))
        is_coin = set(values) == {ZERO, ONE} and len(values) == 2
        law = call("Bernoulli", shares[values.index(ONE)]) if is_coin else _mixture(shares, values)
    else:
        _check_cover(draft, branches, labels)
        law = _law(draft, branches) if is_drawn else _chosen(draft, branches, values)
    right = (replace(law, span=first.right[0].span),)
    return replace(first, relation="~" if is_drawn else "=", right=right, clauses=clauses)


def _summed_out(draft: Draft, sentences: list[Sentence]) -> list[Sentence]:
    """A hidden coin that only picks between two families is the weight of their mixture."""
    for place, sentence in enumerate(sentences):
        match sentence.right:
            case (Call("Mixture", (Vector((Binary("==", coin, side), _)), laws)),) if side in (
                ZERO,
                ONE,
            ):
                name = stem_of(coin) or ""
            case _:
                continue
        line = draft.line_of(name, "~")
        read = arguments_of(line.right[0]) if line and len(line.left) == 1 else None
        elsewhere = names(laws, *(x for s in sentences if s is not sentence for x in s.right))
        if (
            line
            and read
            and read[0].is_binary
            and "p" in read[1]
            and indexes_of(line.left[0]) == (Name("i"),)
            and not draft.is_data(name)
            and name not in elsewhere
        ):
            shares = (minus(ONE, read[1]["p"]), read[1]["p"])[:: 1 if side == ZERO else -1]
            law = replace(call("Mixture", Vector(shares), laws), span=sentence.right[0].span)
            changed = [*sentences[:place], replace(sentence, right=(law,)), *sentences[place + 1 :]]
            return _summed_out(draft, [s for s in changed if s is not line])
    return sentences


def _mixture(shares: Sequence[Node], values: Sequence[Node]) -> Call:
    laws = (value if is_law(value) else call("Point", value) for value in values)
    return call("Mixture", Vector(tuple(shares)), Vector(tuple(laws)))


def _law(draft: Draft, branches: list[Branch]) -> Node:
    laws = [branch.value for branch in branches]
    read = [arguments_of(law) for law in laws]
    first = laws[0]
    if isinstance(first, Call) and all(
        r and read[0] and (r[0], r[1].keys()) == (read[0][0], read[0][1].keys()) for r in read
    ):
        calls = [law for law in laws if isinstance(law, Call)]
        if all(
            (c.name, len(c.arguments)) == (first.name, len(first.arguments))
            and find_family(c.name)
            and c.name != "Mixture"
            for c in calls
        ):
            arguments = zip(*(c.arguments for c in calls), strict=True)
            keywords = (
                replace(k, value=_chosen(draft, branches, [c.keywords[n].value for c in calls]))
                for n, k in enumerate(first.keywords)
            )
            if all([k.name for k in c.keywords] == [k.name for k in first.keywords] for c in calls):
                return Call(
                    first.name,
                    tuple(_chosen(draft, branches, each) for each in arguments),
                    tuple(keywords),
                )
    shares, rest = list[Node](), ONE
    for branch in branches[:-1]:
        shares.append(times(rest, branch.condition or ONE))
        rest = times(rest, minus(ONE, branch.condition or ONE))
    return _mixture([*shares, rest], laws)


def _chosen(draft: Draft, branches: Sequence[Branch], values: Sequence[Node]) -> Node:
    """The value of the first branch whose condition holds."""
    if len(set(values)) == 1:
        return values[0]
    if all(map(is_square, values)):  # so that a variance still looks like one
        return Binary("^", _chosen(draft, branches, [tree.children(v)[0] for v in values]), TWO)
    if element := _by_index(draft, branches, values):
        return element
    if list(values) == [ONE, ZERO]:
        return branches[0].condition or ONE
    if list(values) == [ZERO, ONE] and branches[1].condition:
        return branches[1].condition
    pairs = list(zip(branches, values, strict=True))[-2::-1]
    return reduce(
        lambda rest, pair: call("where", pair[0].condition or ONE, pair[1], rest), pairs, values[-1]
    )


def _classes(branches: Sequence[Branch]) -> tuple[Node, list[str | float]] | None:
    """The one name that every condition compares, and the values that it is compared with."""
    tests = [
        b.condition
        for b in branches
        if isinstance(b.condition, Binary) and b.condition.operator == "=="
    ]
    values = [label for test in tests if (label := label_of(test.right)) is not None]
    is_one = len(values) == len(branches) and len({test.left for test in tests}) == 1
    return (tests[0].left, values) if is_one else None


def _by_index(draft: Draft, branches: Sequence[Branch], values: Sequence[Node]) -> Node | None:
    """`μ_0` where y is 0 and `μ_1` where it is 1 are `μ[y]`, if nothing else names them."""
    classes, stems = _classes(branches), [stem_of(value) or "" for value in values]
    pairs = [numbered(stem) for stem in stems]
    if not classes or not pairs[0] or pairs != [(pairs[0][0], label) for label in classes[1]]:
        return None
    mentions = [node for node in references(*draft.sentences) if stem_of(node) in stems]
    if (
        len(mentions) > len(values)
        or any(map(draft.has_meaning, stems))
        or pairs[0][0] in draft.names
    ):
        return None
    return indexed(pairs[0][0], (classes[0], *indexes_of(values[0])), values[0])


def _holds(draft: Draft, node: Node) -> Any:
    """The condition's value in each row, if the data alone settle it."""
    match node:
        case Binary(sign, left, right) if sign in _TESTS:
            one, two = _holds(draft, left), _holds(draft, right)
            try:
                return None if one is None or two is None else _TESTS[sign](one, two)
            except TypeError:  # labels have no order here
                return None
        case Unary("not", inner):
            return None if (value := _holds(draft, inner)) is None else ~np.asarray(value, bool)
    column = draft.column(stem_of(node)) if not indexes_of(node) else None
    return column.values if column and not column.entry_shape else label_of(node)


def _check_cover(draft: Draft, branches: list[Branch], labels: dict) -> None:  # type: ignore[type-arg]
    conditions = [branch.condition for branch in branches if branch.condition]
    if len(set(conditions)) < len(conditions) or len(branches) - len(conditions) > 1:
        raise StoryError("this case is given twice.", branches[-1].span, fix="Keep one.")
    classes = _classes(branches)
    name = stem_of(classes[0]) if classes else None
    family = draft.family_of(name)
    if classes and name and family and not draft.is_data(name) and not family.is_binary:
        labels.setdefault(name, tuple(map(as_label, sorted(classes[1], key=str))))
    if len(conditions) < len(branches):
        return
    held = [_holds(draft, condition) for condition in conditions]
    columns = [c for node in references(*conditions) if (c := draft.column(stem_of(node)))]
    is_coded = classes and family and family.is_binary and columns and not columns[0].is_numeric
    if (
        columns
        and all(value is not None for value in held)
        and not (is_coded and set(classes[1] if classes else ()) == {0, 1})
    ):
        lacking = ~reduce(operator.or_, (np.asarray(value, bool) for value in held)) & ~reduce(
            operator.or_, (c.missing for c in columns)
        )
        if lacking.any():
            allowed = "; ".join(map(to_text, conditions))
            raise columns[0].fault(
                list(np.argwhere(np.atleast_1d(lacking))[0]),
                "the story has no case for {}.",
                allowed,
                "Add a line for it, or one that ends with otherwise.",
            )
    elif len(branches) == 1:
        fix = "Add a line for the other values, or one that ends with otherwise."
        raise StoryError(
            f"the story has no case but {to_text(conditions[0])}.", conditions[0].span, fix=fix
        )
