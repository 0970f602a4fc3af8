"""Take a story's series apart: their labels, their starts, and lines with the row first.

`y[dog, t-1]` becomes `y[t-1]`, and `v[1] = 0.25` becomes a start whose line is `v[t] = 0.25`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from genstory.errors import StoryError, listed
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import (
    Binary,
    Call,
    DefinitionStatement,
    DrawStatement,
    Index,
    Name,
    Node,
    Number,
    Unary,
)

type Line = DrawStatement | DefinitionStatement

MAXIMUM_START = 1_000


@dataclass(frozen=True)
class StartStatement:
    row: int  # 1 is the first, and 0 the one before it
    statement: Line  # about the row `t`
    text: str  # as it was written


@dataclass(frozen=True)
class Series:
    statements: tuple[tree.Statement, ...]
    starts: tuple[StartStatement, ...] = ()
    labels: tuple[Name, ...] = ()  # there is one series for each of their values
    letters: frozenset[str] = frozenset()  # that stand for the row
    unlabelled: tuple[Index, ...] = ()  # each `x[t]` in a story with labels

    def labelled[Kind: Node](self, root: Kind) -> Kind:
        """With the labels back in their places."""

        def put(node: Node) -> Node:
            if isinstance(node, Index) and _letter(node.indexes[0]) in self.letters:
                return replace(node, indexes=(*self.labels, *node.indexes))
            return node

        return tree.rewrite(root, put) if self.labels else root


def read_series(statements: Sequence[tree.Statement]) -> Series:
    """
    >>> from genstory.syntax.parse import parse
    >>> series = read_series(parse("v[dog, 1] = 0; v[dog, t] = v[dog, t-1] + 1"))
    >>> to_text(series.statements[0]), series.starts[0].row, series.labels[0].name
    ('v[t] = v[t - 1] + 1', 1, 'dog')
    """
    steps = list(_steps(statements))
    if not steps:
        return Series(tuple(statements))
    labels = _labels(steps)
    letters = frozenset(str(_letter(node.indexes[place])) for node, place in steps)
    by_row = {
        node.base: Name(letter)
        for node in _indexed(*statements)
        for index in (node.indexes[0], *_after(node, labels)[:1])
        if (letter := _letter(index)) and letter in letters
    }

    def stripped(node: Node) -> Node:
        rest = _after(node, labels) if isinstance(node, Index) and node.base in by_row else ()
        is_row = rest and (_letter(rest[0]) in letters or _row(rest[0]) is not None)
        return replace(node, indexes=rest) if isinstance(node, Index) and is_row else node

    bare = (x for x in _indexed(*statements) if labels and _letter(x.indexes[0]) in letters)
    series = Series((), (), labels, letters, tuple(bare))
    kept, starts = list[tree.Statement](), list[StartStatement]()
    plain = [tree.rewrite(statement, stripped) for statement in statements]
    defined = {
        node.base
        for statement in plain
        if isinstance(statement, DefinitionStatement)
        for node in _indexed(statement.target)
        if _letter(node.indexes[0]) in letters
    }
    for statement, typed in zip(plain, statements, strict=True):
        for part, shown in zip(_apart(statement, by_row), _apart(typed, by_row), strict=True):
            subject = _subject(part, by_row)
            if subject is None or isinstance(part, tree.ConstraintStatement):
                kept.append(part)
                continue
            row = _checked_row(subject)
            if isinstance(part, DrawStatement) and (row < 1 or subject.base in defined):
                drawn, part = _drawn_apart(part, labels, is_latent=subject.base not in defined)
                kept.append(drawn)
            starts.append(StartStatement(row, _at_any_row(part, row, by_row), to_text(shown)))
    kept, starts = _with_earlier_values(kept, starts)
    return replace(series, statements=tuple(kept), starts=tuple(starts))


def _indexed(*roots: Node) -> Iterator[Index]:
    return (node for node in tree.walk(*roots) if isinstance(node, Index))


def _letter(index: Node) -> str | None:
    """The t of `t`, `t-1` and `t+1`."""
    match index:
        case Name(name) | Binary("+" | "-", Name(name)):
            return name
    return None


def _row(index: Node) -> float | None:
    match index:
        case Number(value):
            return value
        case Unary("-", Number(value)):
            return -value
    return None


def _after(node: Index, labels: tuple[Name, ...]) -> tuple[Node, ...]:
    return node.indexes[len(labels) :] if node.indexes[: len(labels)] == labels else ()


def _steps(statements: Sequence[tree.Statement]) -> Iterator[tuple[Index, int]]:
    """The indexes that step through the rows, as a lag or a cumsum does, and their places."""
    for node in tree.walk(*statements):
        if isinstance(node, Index):
            shifts = (k for k, i in enumerate(node.indexes) if isinstance(i, Binary) and _letter(i))
            for place in shifts:
                if all(isinstance(index, Name) for index in node.indexes[:place]):
                    yield node, place
                break
        elif isinstance(node, Call) and node.name == "cumsum":
            summed = (x for x in _indexed(node) if Name("t") in x.indexes)
            yield from ((x, x.indexes.index(Name("t"))) for x in summed)


def _labels(steps: Sequence[tuple[Index, int]]) -> tuple[Name, ...]:
    example, place = max(steps, key=lambda step: step[1])
    labels = tuple(index for index in example.indexes[:place] if isinstance(index, Name))
    for node, place in steps:
        if node.indexes[:place] != labels:
            mended = replace(node, indexes=(*labels, *node.indexes[place:]))
            raise StoryError(
                f"{to_text(example)} has a series for each {listed(map(to_text, labels))}, "
                f"and {to_text(node)} has not.",
                node.span,
                fix=f"Write {to_text(mended)}: all of a story's lags have the same labels.",
            )
    return labels


def _subject(statement: tree.Statement, by_row: dict[Node, Name]) -> Index | None:
    """The `v[1]` on the left side, if there is one."""
    if isinstance(statement, tree.ConstraintStatement):
        return None
    left = statement.targets if isinstance(statement, DrawStatement) else (statement.target,)
    numbered = (x for x in _indexed(*left) if any(_row(i) is not None for i in x.indexes))
    return next((x for x in numbered if x.base in by_row and _row(x.indexes[0]) is not None), None)


def _apart(statement: tree.Statement, by_row: dict[Node, Name]) -> list[tree.Statement]:
    """`level[1], slope[1] ~ …` as a line for each."""
    if isinstance(statement, DrawStatement) and statement.targets[1:]:
        indexes = (i for x in _indexed(*statement.targets) if x.base in by_row for i in x.indexes)
        if any(_row(index) is not None for index in indexes):
            return [replace(statement, targets=(target,)) for target in statement.targets]
    return [statement]


def _checked_row(subject: Index) -> int:
    row = _row(subject.indexes[0]) or 0.0
    if abs(row) > MAXIMUM_START or row != int(row):
        raise StoryError(
            f"{to_text(subject)} is not among the first {MAXIMUM_START:,} rows, or those before.",
            subject.span,
            fix="1 is the first row, whatever a column t holds, and 0 is the one before it.",
        )
    return int(row)


def _drawn_apart(
    draw: DrawStatement, labels: tuple[Name, ...], is_latent: bool
) -> tuple[DrawStatement, DefinitionStatement]:
    """A start that is no row of a drawn series is an unknown of its own, named `v[0]`."""
    (target,) = draw.targets
    name: Node = Name(to_text(target), span=target.span)
    name = Index(name, labels, span=target.span) if labels else name
    given = {modifier.name for modifier in draw.modifiers}
    words = ["latent"] * (is_latent and "parameter" not in given) + ["once"] * (not labels)
    added = tuple(Call(word, span=target.span) for word in words if word not in given)
    drawn = replace(draw, targets=(name,), modifiers=(*draw.modifiers, *added))
    return drawn, DefinitionStatement(target, name, span=draw.span)


def _at_any_row(line: Line, row: int, by_row: dict[Node, Name]) -> Line:
    """In the start of row 2, `y[2]` is `y[t]` and `y[1]` is `y[t-1]`."""

    def moved(node: Node, now: int) -> Node:
        number = _row(node.indexes[0]) if isinstance(node, Index) and node.base in by_row else None
        if not isinstance(node, Index) or number is None or not (number == now or 0 < number < now):
            return node
        span = node.indexes[0].span
        index: Node = replace(by_row[node.base], span=span)
        if number != now:
            index = Binary("-", index, Number(now - number, span=span), span=span)
        return replace(node, indexes=(index, *node.indexes[1:]))

    if isinstance(line, DefinitionStatement):
        line = replace(line, target=tree.rewrite(line.target, lambda node: moved(node, row)))
    return tree.rewrite(line, lambda node: moved(node, max(row, 1)))


def _with_earlier_values(
    statements: list[tree.Statement], starts: list[StartStatement]
) -> tuple[list[tree.Statement], list[StartStatement]]:
    """Wherever `v[0]` is used, as in `v[0] > 0`, it is the value of that start."""
    values = {
        (start.statement.target.base, float(start.row)): start.statement.value
        for start in starts
        if start.row < 1 and isinstance(start.statement, DefinitionStatement)
        if isinstance(start.statement.target, Index)
    }

    def put(node: Node) -> Node:
        if isinstance(node, Index) and len(node.indexes) == 1:
            row = _row(node.indexes[0])
            return node if row is None else values.get((node.base, row), node)
        return node

    return (
        [tree.rewrite(statement, put) for statement in statements],
        [replace(start, statement=tree.rewrite(start.statement, put)) for start in starts],
    )
