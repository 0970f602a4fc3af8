"""Which index is the row, which a group, and which an element: `y_ij` is `y`, `u_j` is `u[j]`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from genstory.errors import Span, StoryError
from genstory.notation.draft import Draft, subjects_of
from genstory.notation.terms import (
    from_the_top,
    indexed,
    indexes_of,
    names,
    numbered,
    references,
    stem_of,
    substituted,
)
from genstory.syntax import tree
from genstory.syntax.printing import name_text, to_text
from genstory.syntax.tree import Binary, Index, Name, Node, Sentence, Subscript

_ROW_LETTERS = ("i", "t", "n")
_MOST_OFFERS = 4


@dataclass(frozen=True)
class _Rows:
    signatures: tuple[frozenset[str], ...]  # sets of letters that together pick one row
    letter: str  # the row, in the plain form
    has_lags: bool


def with_rows(draft: Draft) -> Draft:
    if not any(isinstance(node, Subscript) for node in tree.walk(*draft.sentences)):
        return draft
    draft = _groups_by_column(_time_renamed(_elements_renamed(_declared_groups(draft))))
    rows = _rows_of(draft)
    return draft.with_sentences(_in_sentence(draft, rows, s) for s in draft.sentences)


def _subscripts(*roots: Node) -> Iterator[Subscript]:
    return (node for node in tree.walk(*roots) if isinstance(node, Subscript))


def _letter(index: Node) -> str | None:
    """`t`, for `t` and `t-1`."""
    index = index.left if isinstance(index, Binary) and index.operator in ("+", "-") else index
    return index.name if isinstance(index, Name) else None


def _letters(node: Node) -> list[str]:
    return [letter for letter in map(_letter, indexes_of(node)) if letter]


def _renamed(sentence: Sentence, changes: dict[str, str]) -> Sentence:
    def rule(node: Node) -> Node:
        if isinstance(node, tree.Range):
            return replace(node, index=changes.get(node.index, node.index))
        return (
            replace(node, name=changes.get(node.name, node.name))
            if isinstance(node, Name)
            else node
        )

    return tree.rewrite(sentence, rule) if changes else sentence


def _declared_groups(draft: Draft) -> Draft:
    """The line `j = school` says which column an index stands for."""
    used = names(*(index for node in _subscripts(*draft.sentences) for index in node.indexes))
    changes = {
        letter: line.right[0].name
        for letter in used
        if (line := draft.line_of(letter, "=")) and line.left == (Name(letter),)
        if isinstance(line.right[0], Name) and draft.column(line.right[0].name)
    }
    kept = (s for s in draft.sentences if not changes.keys() & set(subjects_of(s)))
    return draft.with_sentences(_renamed(sentence, changes) for sentence in kept)


def _rank(draft: Draft, node: Node) -> int | None:
    column = draft.column(stem_of(node))
    if (
        column is None
        and (pair := numbered(stem_of(node) or ""))
        and stem_of(node) not in draft.lines
    ):
        whole = draft.column(pair[0])  # x_1 is the column x1, or an element of x
        return 0 if draft.column(f"{pair[0]}{pair[1]}") or (whole and whole.entry_shape) else None
    return None if column is None else len(column.entry_shape)


def _elements_renamed(draft: Draft) -> Draft:
    """i is no row in `Σ_i w_i x_i`, `Σ_i φ_i y_{t-i}`, or on the elements of a vector."""
    on_data = [
        (node, rank)
        for node in _subscripts(*draft.sentences)
        if "i" in _letters(node) and (rank := _rank(draft, node)) is not None
    ]
    if any(n.indexes[0] == Name("i") if n.raised else len(n.indexes) > rank for n, rank in on_data):
        return draft
    bound = (n.index for n in tree.walk(*draft.sentences) if isinstance(n, tree.Reduction))
    has_lags = not on_data and any(
        isinstance(i, Binary) for n in _subscripts(*draft.sentences) for i in n.indexes
    )
    drawn = ((draft.line_of(stem_of(n), "~"), draft.family_of(stem_of(n))) for n, _ in on_data)
    is_scalar = any(line and not (f and (f.rank or f.is_gaussian)) for line, f in drawn)
    is_lag_free = not any(
        _letter(i) == "i" and isinstance(i, Binary)
        for n in _subscripts(*draft.sentences)
        for i in n.indexes
    )
    if not (
        Name("i") in bound
        or is_scalar
        or any(n.raised for n, _ in on_data)
        or (has_lags and is_lag_free and not draft.column("i"))
    ):
        return draft
    changes = {"i": draft.new_name(*"jklm")}
    return draft.with_sentences(_renamed(sentence, changes) for sentence in draft.sentences)


def _time_renamed(draft: Draft) -> Draft:
    """In the plain form t is the row that has lags, and never an element."""
    nodes = list(_subscripts(*draft.sentences))
    lags = {_letter(i) for n in nodes for i in n.indexes if isinstance(i, Binary)}
    changes = {}
    if not lags and any(_rank(draft, n) and _letters(n)[1:] == ["t"] for n in nodes):
        changes = {} if draft.column("t") else {"t": draft.new_name(*"jklm")}
    elif len(lags) == 1 and "t" not in draft.names and not draft.column("t"):
        changes = {c: "t" for c in lags if c and c in "knsm" and not draft.has_meaning(c)}
    return draft.with_sentences(_renamed(sentence, changes) for sentence in draft.sentences)


def _groups_by_column(draft: Draft) -> Draft:
    """`α_j ~ …` runs over the counties, where another line has `α_{county[i]}`."""
    columns: dict[tuple[str | None, int], set[str]] = defaultdict(set)
    for node in tree.walk(*(side for sentence in draft.sentences for side in sentence.right)):
        for place, index in enumerate(indexes_of(node)):
            if (name := stem_of(index)) and draft.column(name) and not draft.column(stem_of(node)):
                columns[stem_of(node), place].add(name)

    def aliases(sentence: Sentence) -> dict[str, str]:
        return {
            index.name: next(iter(found))
            for target in _subscripts(*sentence.left)
            for place, index in enumerate(target.indexes)
            if isinstance(index, Name) and not draft.has_meaning(index.name)
            if len(found := columns[stem_of(target), place]) == 1
            and not found & {*_letters(target)}
        }

    return draft.with_sentences(_renamed(s, aliases(s)) for s in draft.sentences)


def _row_letters(draft: Draft, node: Subscript) -> frozenset[str]:
    """Of the letters on a column, those that pick its row."""
    letters, rank = _letters(node), _rank(draft, node)
    if rank == 0:
        return frozenset(letters)
    if node.raised:
        return frozenset(letters[:1])
    usual = [letter for letter in _ROW_LETTERS if letter in letters]
    if rank is None:
        return frozenset(usual[:1])
    family = draft.family_of(stem_of(node))
    if len(letters) > rank:
        return frozenset((usual + [x for x in letters if x not in usual])[: len(letters) - rank])
    return frozenset(letters if family and family.rank else usual[:1])


def _rows_of(draft: Draft) -> _Rows:
    left = (side for sentence in draft.sentences if sentence.relation for side in sentence.left)
    outcomes = [_row_letters(draft, n) for n in _subscripts(*left) if draft.is_data(stem_of(n))]
    taken = frozenset[str]().union(*outcomes)
    inputs = [
        _row_letters(draft, n) for n in _subscripts(*draft.sentences) if _rank(draft, n) is not None
    ]
    others = [s for s in inputs if not s & taken and not any(map(draft.column, s))]
    usual = [frozenset(c) for c in "it" if c not in taken and not draft.has_meaning(c)]
    signatures = tuple(s for s in dict.fromkeys([*outcomes, *others, *usual]) if s)
    shifted = (i for n in _subscripts(*draft.sentences) for i in n.indexes if isinstance(i, Binary))
    lag = next((c for c in map(_letter, shifted) if any(c in s for s in signatures)), None)
    lag = lag or (
        "t"
        if any(
            isinstance(i, Binary) and _letter(i) == "t"
            for n in _subscripts(*draft.sentences)
            for i in n.indexes
        )
        else None
    )
    free = (c for c in "it" if not draft.has_meaning(c))
    return _Rows(signatures, lag or next(free, None) or draft.new_name("n", "r"), lag is not None)


def _in_sentence(draft: Draft, rows: _Rows, sentence: Sentence) -> Sentence:
    targets = {id(node) for node in references(*sentence.left)} if sentence.relation else set()
    on_left = {c for node in _subscripts(*sentence.left) for c in _letters(node)}
    is_by_row = any(signature <= on_left for signature in rows.signatures) or not on_left
    is_by_row = is_by_row or (not sentence.relation and isinstance(sentence.left[0], tree.Call))

    def rule(node: Node) -> Node | None:
        if not isinstance(node, Subscript):
            return None
        name, letters = stem_of(node), set(_letters(node))
        indexes = [from_the_top(index, rule) for index in node.indexes]
        if name is None:
            return Index(from_the_top(node.base, rule), tuple(indexes), span=node.span)
        rank = _rank(draft, node)
        row = next(
            (s for s in sorted(rows.signatures, key=len, reverse=True) if s <= letters),
            frozenset[str](),
        )
        if rank == 0 and not row and (is_by_row or not all(map(draft.column, letters))):
            row = frozenset(letters)
            indexes = [i for i in indexes if _letter(i) or isinstance(i, Binary | tree.Unary)]
        elif rank and not row:
            row = _row_letters(draft, node) if len(letters) > rank else row
        rest = [index for index in indexes if _letter(index) not in row]
        if rank is None:
            _check_groups(draft, rows, node, rest)
            _refuse_one_row(draft, node, name, rest)
        if not row:
            return indexed(name, rest, node)
        is_unknown = rank is None and not draft.has_meaning(name) and not draft.facts.presumed
        if is_unknown and not _is_censoring_time(draft, name):
            fix = f"Check the column's name, or draw it: {name}_i ~ Normal(μ, τ²)."
            raise StoryError(
                f"{name} has a value in each row, but no line and no column.", node.span, fix=fix
            )
        if rows.has_lags and rows.letter in row:  # within each group, as in y[firm, t-1]
            is_lagged = any(
                isinstance(i, Binary)
                for n in _subscripts(*draft.sentences)
                if stem_of(n) == name
                for i in n.indexes
            )
            ordered = sorted(
                (i for i in indexes if _letter(i) in row), key=lambda i: _letter(i) == rows.letter
            )
            if is_lagged or len(row) == 1:
                return indexed(name, [*ordered, *rest], node)
        is_latent = not draft.is_data(name) and sentence.relation == "~"
        shown = id(node) in targets and (
            is_latent or (rank is not None and rows.letter not in "it")
        )
        return indexed(name, [*[Name(rows.letter, span=node.span)] * shown, *rest], node)

    plain = from_the_top(sentence, rule)
    return _with_row_ranges(draft, rows, plain)


def _refuse_one_row(draft: Draft, node: Subscript, name: str, indexes: list[Node]) -> None:
    """`x_i1`, beside `x_ij`, would be an unknown for each i."""
    pair = numbered(name)
    column = draft.column(pair[0]) if pair and name not in draft.lines else None
    if column and not column.entry_shape and any(map(draft.column, map(stem_of, indexes))):
        fix = "Add a column that repeats that value in each of the group's rows."
        raise StoryError(f"{node.span.text} is one row of {column.name}.", node.span, fix=fix)


def _is_censoring_time(draft: Draft, name: str) -> bool:
    """The C of `y = min(T, C)` needs no law."""
    sides = (s.right[0] for s in draft.sentences if s.relation == "=" and s.right)
    least = (side for side in sides if isinstance(side, tree.Call) and side.name == "min")
    return draft.uses[name] > 1 and any(name in map(stem_of, call.arguments) for call in least)


def _with_row_ranges(draft: Draft, rows: _Rows, sentence: Sentence) -> Sentence:
    """A range of the rows goes by the row's one letter; one within groups says nothing."""
    loops = [
        Binary(
            tree.MEMBER,
            Name(r.index, span=r.span),
            tree.Set((r.first, tree.ELLIPSIS, r.last)),
            span=r.span,
        )
        for r in sentence.ranges
    ]
    clauses, left = [*sentence.clauses, *loops], sentence.left
    lone = {letter for signature in rows.signatures if len(signature) == 1 for letter in signature}
    within = {c for s in rows.signatures for c in s if c not in lone and not draft.column(c)}

    def kept(nodes: list[Node]) -> tuple[Node, ...]:
        ranges = [
            (n, n.left if isinstance(n, Binary) and n.operator == tree.MEMBER else None)
            for n in nodes
        ]
        row: dict[Node, Node] = {Name(letter): Name(ROW) for letter in lone}
        return tuple(
            substituted(n, row) if index in row else n
            for n, index in ranges
            if not (isinstance(index, Name) and index.name in within)
        )

    return replace(
        sentence,
        left=left if sentence.relation else kept([*left]),
        clauses=kept(clauses),
        ranges=(),
    )


ROW = "{row}"  # in a range, the index that was found to be the row


def _check_groups(draft: Draft, rows: _Rows, node: Subscript, indexes: list[Node]) -> None:
    """In `u_j` beside `y_ij`, and in `α_{j[i]}`, j must be a column."""
    needed = [c for i in indexes if (c := _letter(i)) and any(c in s for s in rows.signatures)]
    needed += [c for i in node.indexes if isinstance(i, Index | Subscript) and (c := stem_of(i))]
    for letter in needed:
        if draft.has_meaning(letter) or draft.facts.presumed:
            continue
        unused = [h for h in draft.facts.headers if h not in draft.names and draft.is_grouping(h)]
        start = Span(node.span.source, 0, 0)
        raise StoryError(
            f"{letter} is a group in {to_text(node)}, and no column says which group a row is in.",
            node.span,
            fix=f"Add a line such as {letter} = school, with the column's name.",
            edits=[[(start, f"{letter} = {name_text(h)}\n")] for h in unused[:_MOST_OFFERS]],
        )
