"""Give each line the starts that it needs, and check a story's series against its columns."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from genstory.binder.resolve.lines import Line, Start, lags_in
from genstory.errors import StoryError, suggestion
from genstory.notation.series import Series
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Index, Name

_OF_A_WHOLE_LINE = ("latent", "parameter", "once", "censored", "weighted")


def with_starts(lines: Sequence[Line], starts: Sequence[Start], series: Series) -> list[Line]:
    """A line has the starts of its own first rows, and those before them of what it lags."""
    if not series.letters:
        return list(lines)
    result = []
    for line in lines:
        line = replace(line, starts=(), labels=())
        own = [start for start in starts if start.row > 0 and _is_about(start, line)]
        lagged = dict(lags_in(replace(line, starts=tuple(own))))
        before = [start for start in starts if start.row < 1 and start.line.name in lagged]
        names = {name.name for name in tree.names_in(line.target, *line.indexes, *line.nodes())}
        labels = series.labels if names & series.letters else ()
        result.append(replace(line, starts=(*own, *before), labels=labels))
    return result


def _is_about(start: Start, line: Line) -> bool:
    return start.line.name == line.name and not line.is_implied


def check_starts(lines: Sequence[Line], starts: Sequence[Start]) -> None:
    seen: set[tuple[str, int]] = set()
    for start in starts:
        own, span = start.line, start.line.target.span
        general = next((line for line in lines if start in line.starts), None)
        if (own.name, start.row) in seen:
            fix = "Keep one of the two lines."
            raise StoryError(f"{own.name} already has a start in this row.", span, fix=fix)
        seen.add((own.name, start.row))
        if general is None and start.row < 1:
            fix = f"Remove this line, or use {own.name}[t-1]. The first row is 1."
            raise StoryError(f"no line looks back at {own.name}.", span, fix=fix)
        if general is None:
            fix = (
                f"Write a line for the other rows, with the same left side: {to_text(own.target)}."
            )
            raise StoryError(f"{own.name} has no line that this one could start.", span, fix=fix)
        alike = own.indexes[1:] == (general.indexes[1:] if start.row > 0 else ())
        if own.indexes[1:] and not alike:
            fix = "Give the whole of that row, with no other index: x[1] = [0, 1]."
            raise StoryError("a start has the indexes of its series' line, or none.", span, fix=fix)
        if own.distribution and own.transform != general.transform:
            fix = f"Put the same function of {own.name} on the left of both."
            raise StoryError(f"the two lines for {own.name} draw different things.", span, fix=fix)
        for word in (word for word in _OF_A_WHOLE_LINE if word in own.modifiers):
            fix = f"Put it on the line for {to_text(general.target)}."
            raise StoryError(f"{word} is about a whole series, not its start.", span, fix=fix)


def check_labels(series: Series, columns: Collection[str], headers: Collection[str]) -> None:
    for label in (label for label in series.labels if label.name not in columns):
        letter = min(series.letters)
        raise StoryError(
            f"{label.name} is not a column, so it cannot tell one series from another.",
            label.span,
            fix=f"{suggestion(label.name, headers)} For a vector's element the row comes first: "
            f"x[{letter}-1, {label.name}].".strip(),
        )
    for node in series.unlabelled:
        if isinstance(node.base, Name) and node.base.name not in columns:
            letter, labelled = to_text(node.indexes[0]), series.labelled(node)
            other = to_text(Index(node.base, (Name("period"),)))
            raise StoryError(
                f"{to_text(node)} may have a value in each row, or one for each time.",
                node.span,
                fix=f"Write {to_text(labelled)} for the first. For the second, copy the column "
                f"{letter} under another name, and write {other}.",
            )
