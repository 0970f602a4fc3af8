"""Axes before their length and labels are known. Those that meet are joined, by union-find."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from genstory.data.columns.table import Column, Label, sorted_labels
from genstory.errors import DataError, Span, StoryError, listed, suggestion


@dataclass(eq=False)
class Dimension:
    """All that the story and the data say about one axis."""

    span: Span
    owner: str  # what to call it in a message
    size: int | None = None
    fixed: tuple[Label, ...] | None = None  # from a range, a categorical or numbered columns
    texts: tuple[Label, ...] | None = None  # the elements of a written vector
    columns: list[Column] = field(default_factory=list)  # whose labels it must hold
    literals: list[Label] = field(default_factory=list)
    names: list[tuple[int, str]] = field(default_factory=list)  # the lowest number is the best
    is_grouping: bool = False  # indexed by a column
    joined: "Dimension | None" = None

    @property
    def root(self) -> "Dimension":
        node = self
        while node.joined:
            node.joined = node.joined.joined or node.joined  # path halving
            node = node.joined
        return node

    @property
    def is_sized(self) -> bool:
        return bool(self.size or self.fixed or self.columns or self.literals)


def join(first: Dimension, second: Dimension, span: Span) -> Dimension:
    kept, other = first.root, second.root
    if kept is other:
        return kept
    sizes = [(len(d.fixed) if d.fixed else d.size) for d in (kept, other)]
    categorical = kept.columns or other.columns
    if (
        None not in sizes
        and sizes[0] != sizes[1]
        and not (categorical and kept.fixed and other.fixed)
    ):
        raise StoryError(
            f"{kept.owner} has {sizes[0]} elements and {other.owner} has {sizes[1]}, "
            "but here they run over one axis.",
            span,
            fix="Give them the same length, or use separate names.",
        )
    if kept.fixed and other.fixed and categorical:
        kept.fixed = (*kept.fixed, *(label for label in other.fixed if label not in kept.fixed))
    kept.owner = kept.owner if sizes[0] else other.owner if sizes[1] else kept.owner
    kept.size, kept.fixed = kept.size or other.size, kept.fixed or other.fixed
    kept.texts = kept.texts or other.texts
    kept.columns += other.columns
    kept.literals += other.literals
    kept.names += other.names
    kept.is_grouping |= other.is_grouping
    other.joined = kept
    return kept


def resolve_labels(dimension: Dimension) -> tuple[Label, ...]:
    seen = {label for column in dimension.columns for label in column.factorised[0]}
    size, texts = dimension.size, dimension.texts
    if dimension.fixed:
        return _checked_labels(dimension.fixed, dimension.columns)
    if texts and seen <= set(texts) and set(dimension.literals) <= set(texts):
        return texts
    if seen:
        return sorted_labels(seen) if size in (None, len(seen)) else _padded_labels(dimension, seen)
    literals = sorted_labels(set(dimension.literals))
    if size is None and not literals:
        raise StoryError(
            f"nothing says how many elements {dimension.owner} has.",
            dimension.span,
            fix="Give a range, as in mu[k] ~ Normal(0, 5) for k in 1..3, or index it by a column.",
        )
    if size in (None, len(literals)):
        return literals
    assert size is not None
    return texts or tuple(range(size))


def _padded_labels(dimension: Dimension, seen: set[Label]) -> tuple[Label, ...]:
    """Labels for an axis that is longer than the data show: whole numbers from 0 or from 1."""
    size, column = dimension.size or 0, dimension.columns[0]
    fits = [start for start in (0, 1) if seen <= set(range(start, start + size))]
    if len(fits) == 1:
        return tuple(range(fits[0], fits[0] + size))
    raise DataError(
        f"it has {len(seen)} labels ({listed(sorted_labels(seen))}), "
        f"but {dimension.owner} has {size} elements.",
        column=column.name,
        source=column.source,
        fix=f'List all the labels in order, labels={{"{column.name}": [...]}}, or mend the length.',
    )


def _checked_labels(labels: tuple[Label, ...], columns: Sequence[Column]) -> tuple[Label, ...]:
    allowed = set(labels)
    for column in columns:
        present, codes = column.factorised
        for code, label in enumerate(present):
            if label not in allowed:
                at = [
                    int(place[0]) for place in (codes.reshape(codes.shape or 1) == code).nonzero()
                ]
                fix = suggestion(str(label), map(str, labels), "Add it to the labels, or mend it.")
                raise column.fault(at, "{} is not among its labels.", listed(labels, 12), fix)
    return labels


def position_of(label: Label, labels: Sequence[Label], owner: str, span: Span) -> int:
    if label in labels:
        return labels.index(label)
    shown = listed(map(repr, labels), 12)
    close = suggestion(label, map(str, labels)) if isinstance(label, str) else ""
    raise StoryError(
        f"{owner} has no label {label!r}.", span, fix=f"{close} Its labels are {shown}.".strip()
    )
