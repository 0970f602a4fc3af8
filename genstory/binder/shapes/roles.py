"""Which names have one value a row, and which rows go together."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from genstory.algebra.axes import ROW, Axis
from genstory.binder.lint.mistakes import column_offer
from genstory.binder.resolve.columns import check_indexes, unequal_lengths
from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.scope import Scope
from genstory.data.columns.table import Column
from genstory.errors import DataError, Notice, StoryError, counted, listed
from genstory.model.blocks import connected
from genstory.names import canonical
from genstory.notation.curves import CURVE
from genstory.syntax import tree
from genstory.syntax.edits import around
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Index, Name, Node, Number


@dataclass(frozen=True, eq=False)
class Rows:
    axis_of: Mapping[str, Axis]  # for each name that is per row
    columns: Mapping[str, Column]  # without the rows that are left out
    notices: tuple[Notice, ...]


def rows_behind(
    scope: Scope, node: Node, line: Line | None, per_row: Collection[str]
) -> Iterator[str]:
    """The per-row names that an expression's rows come from."""
    if isinstance(node, Name) and node.name in per_row:
        yield node.name
    elif isinstance(node, Index):
        yield from rows_behind(scope, node.base, line, per_row)
        for index in node.indexes:
            if scope.index_kind(index, line) == "value":
                yield from rows_behind(scope, index, line, per_row)
    elif not scope.is_over_rows(node):
        for child in tree.children(node):
            yield from rows_behind(scope, child, line, per_row)


def row_names(scope: Scope, line: Line, per_row: Collection[str]) -> list[str]:
    return [name for node in line.nodes() for name in rows_behind(scope, node, line, per_row)]


def _per_row_names(scope: Scope) -> set[str]:
    per_row = {name for name, column in scope.columns.items() if not column.is_scalar}
    for node in tree.walk(*scope.roots):
        if isinstance(node, Index) and isinstance(node.base, Name):
            name = node.base.name
            if (
                scope.index_kind(node.indexes[0], None) in ("row", "lag")
                and name not in scope.columns
            ):
                per_row.add(name)
    for line in scope.lines:
        if line.name in scope.columns or scope.group_indexes(line):
            continue
        inherited = bool(row_names(scope, line, per_row))
        if "once" in line.modifiers and (inherited or line.name in per_row):
            fix = "Remove once, or remove what is per row from the line."
            raise StoryError(f"{line.name} has a value for each row.", line.target.span, fix=fix)
        parents = scope.unknowns_in(*line.nodes())
        fitted = not all(map(scope.is_class, parents))
        mixing = scope.is_class(line.name) and fitted and not line.indexes
        if inherited or (mixing and "once" not in line.modifiers and line.name in scope.places):
            per_row.add(line.name)
    return per_row


def _refuse_ambiguous_roles(scope: Scope, per_row: set[str], ranks: Mapping[str, int]) -> None:
    parents = {name: scope.unknowns_in(*line.nodes()) for name, line in scope.variables.items()}
    uses = Counter(parent for names in parents.values() for parent in names)
    for name, line in scope.variables.items():
        explicit = name in per_row or line.indexes or {"once", CURVE} & set(line.modifiers)
        if explicit or name not in scope.places:
            continue
        if (
            line.distribution
            and line.distribution.family.is_multinomial
            and line.distribution.given["n"] == Number(1)
        ):
            raise StoryError(
                f"{name} may be drawn once, or be each row's class.",
                line.target.span,
                fix=f"For a class write {name} ~ Categorical(…) and index by it, as in mu[{name}]; "
                "or end the line with once.",
            )
        if ranks.get(name) or scope.script.marks_rows:
            continue
        only_child = any(uses[parent] == 1 for parent in parents[name])
        if (not parents[name]) if scope.is_class(line.name) else only_child:
            call = line.distribution.call if line.distribution else line.target
            raise StoryError(
                f"{name} may be drawn once, or afresh for each row.",
                line.target.span,
                fix=f"Write {name}[i] on the left for one a row, or end the line with once.",
                edits=[around(line.target.span, "", "[i]"), around(call.span, "", " once")],
            )


def _refuse_rows_as_groups(scope: Scope, per_row: set[str], ranks: Mapping[str, int]) -> None:
    """In `theta[i] ~ …` the index is the row, though its writer may mean a person or a weight."""
    for node in tree.walk(*scope.roots):
        match node:
            case Index(Name(name), (first, *_)) if name in per_row and name in scope.places:
                line = scope.variables.get(name)
                group = first.base if isinstance(first, Index) else first
                by_column = isinstance(group, Name) and group.name in scope.columns
                picks = by_column and scope.index_kind(first, None) == "value"
                if picks and not (line and _is_vector_valued(scope, line)):
                    raise StoryError(
                        f"{name} has a value for each row, so {to_text(group)} cannot index it.",
                        line.target.span if line else node.span,
                        fix=f"For one value a group write {name}[{to_text(group)}] on the left, "
                        "and index that line's columns likewise.",
                    )
    for name, line in scope.variables.items():
        plain = line.indexes and not _is_vector_valued(scope, line) and name in scope.places
        given = any(ranks.get(n.name) or n.name in per_row for n in tree.names_in(*line.nodes()))
        row = line.indexes[0].name if line.indexes else ""
        if plain and ranks.get(name) and row in ("j", "k") and scope.has_lags:
            fix = (
                f"A lag cannot run along a vector. For a vector that drifts by row write {name}[t]."
            )
            raise StoryError(f"{row} is the row, since it has a lag.", line.target.span, fix=fix)
        if plain and ranks.get(name) and not given:
            raise StoryError(
                f"{row} is the row, so each row would have its own vector {name}.",
                line.target.span,
                fix=f"Write {name}[j] for the elements of one vector, "
                f"or {name}[{row}, j] for a vector in each row.",
            )


def _is_vector_valued(scope: Scope, line: Line) -> bool:
    nodes = list(tree.walk(*line.nodes()))
    shaped = any(isinstance(node, tree.Vector) or scope.is_identity(node) for node in nodes)
    matrix = any(canonical(name.name).startswith("Sigma") for name in tree.names_in(*line.nodes()))
    return bool(
        scope.target_indexes(line)
        or (line.distribution and line.distribution.family.rank)
        or shaped
        or matrix
    )


def _refuse_unobserved_leaves(scope: Scope, per_row: set[str]) -> None:
    needed = {name for name in scope.variables if scope.is_observed(name)}
    pending = list(needed)
    while pending:
        parents = set(scope.unknowns_in(*scope.variables[pending.pop()].nodes())) - needed
        needed |= parents
        pending += [name for name in parents if name in scope.variables]
    for name in reversed([*scope.variables]):
        if name in per_row and name not in needed:
            raise StoryError(
                f"{name} is drawn for each row, has no data, and nothing observed depends on it.",
                scope.variables[name].target.span,
                fix=column_offer(scope, name),
            )


def _inputs(scope: Scope) -> set[str]:
    """The columns that some `~` line needs and that no line can fill in."""
    behind: dict[str, set[str]] = {
        name: {name} for name in scope.columns if name not in scope.variables
    }
    for name, line in scope.definitions.items():
        if name not in scope.variables:
            behind[name] = set().union(
                *(behind.get(n.name, ()) for n in tree.names_in(*line.nodes()))
            )
    used = (
        n for line in scope.variables.values() for n in tree.names_in(*line.indexes, *line.nodes())
    )
    return set().union(*(behind.get(name.name, ()) for name in used))


def read_rows(scope: Scope, ranks: Mapping[str, int]) -> Rows:
    per_row = _per_row_names(scope)
    _refuse_rows_as_groups(scope, per_row, ranks)
    _refuse_unobserved_leaves(scope, per_row)
    lengths = _lengths(scope, per_row)
    if max(lengths.values(), default=1) > 1:
        _refuse_ambiguous_roles(scope, per_row, ranks)
    columns, notices, axes = dict(scope.columns), list[Notice](), dict[int, Axis]()
    for number, length in enumerate(dict.fromkeys(lengths.values()), start=1):
        members = {name: columns[name] for name in columns if lengths.get(name) == length}
        kept, notice = _complete_rows(scope, members, length)
        columns |= kept
        notices += notice
        size = len(next(iter(kept.values())).values) if kept else length
        axes[length] = Axis(ROW, "row" if number == 1 else f"row_{number}", size)
    return Rows({name: axes[length] for name, length in lengths.items()}, columns, tuple(notices))


def _lengths(scope: Scope, per_row: set[str]) -> dict[str, int]:
    aligned = [
        [n for n in (line.name, *(i.name for i in scope.group_indexes(line))) if n in per_row]
        + row_names(scope, line, per_row)
        for line in scope.lines
    ]
    sizes = [len(c.values) for c in scope.columns.values() if not c.is_scalar]
    lengths: dict[str, int] = {}
    for part in connected([*aligned, *([name] for name in sorted(per_row))]):
        columns = [scope.columns[name] for name in part if name in scope.columns]
        indexed = [column for column in columns if column.index is not None]
        for column in columns:
            if len(column.values) != len(columns[0].values):
                raise unequal_lengths(columns[0], column, "they meet in a line of the story")
            if not len(column.values):
                fix = "Pass at least one row."
                raise DataError(
                    "it has no rows.", column=column.name, source=column.source, fix=fix
                )
        for column in indexed[1:]:
            check_indexes(indexed[0], column)
        lengths |= dict.fromkeys(part, len(columns[0].values) if columns else max(sizes, default=1))
    return lengths


def _complete_rows(
    scope: Scope, columns: dict[str, Column], length: int
) -> tuple[dict[str, Column], list[Notice]]:
    inputs = _inputs(scope)
    missing = {
        name: column.missing.reshape(length, -1).any(axis=1)
        for name, column in columns.items()
        if name in inputs
    }
    lacking = tuple(name for name, mask in missing.items() if mask.any())
    if not lacking:
        return columns, []
    keep = ~np.logical_or.reduce(list(missing.values()))
    if not keep.any():
        raise DataError(
            f"every row lacks {listed(lacking, joint='or')}, so none is left to fit.",
            column=lacking[0],
            fix="Fill the column in, or leave it out of the story.",
        )
    count = length - int(keep.sum())
    names = listed(lacking, joint="or")
    message = f"Left out: {counted(count, 'row')} of {length:,}, for lack of {names}."
    if not scope.has_lags:  # with lags the rows keep their places, and get no weight
        columns = {name: column.take(keep) for name, column in columns.items()}
    return columns, [Notice("rows_left_out", message, lacking)]
