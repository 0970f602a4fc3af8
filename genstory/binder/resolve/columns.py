"""Find the column behind each name in a story."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from genstory.data.columns.table import Column, Table, as_label
from genstory.errors import DataError, Notice, listed, suggestion
from genstory.names import canonical

_NUMBERED = re.compile(r"(.+?)(?:[_.]?([0-9]{1,9})|\[([0-9]{1,9})\])")


@dataclass(frozen=True)
class Match:
    """The headers behind one name: one, or the numbered elements of a vector."""

    headers: tuple[str, ...]
    numbers: tuple[int, ...] | None = None


def _loose(name: str) -> str:
    return canonical(" ".join(name.split())).casefold()


def _index(table: Table, loose: bool) -> dict[str, list[tuple[int | None, str]]]:
    key = _loose if loose else canonical
    candidates: dict[str, list[tuple[int | None, str]]] = {}
    for header in table:
        candidates.setdefault(name := key(header), []).append((None, header))
        if numbered := _NUMBERED.fullmatch(name):
            candidates.setdefault(numbered[1], []).append((int(numbered[2] or numbered[3]), header))
    return candidates


def _match(name: str, candidates: list[tuple[int | None, str]], may_gather: bool) -> Match | None:
    whole = [header for number, header in candidates if number is None]
    parts = sorted((number, header) for number, header in candidates if number is not None)
    numbers = tuple(number for number, _ in parts)
    if name in whole or len(whole) == 1:
        return Match((name if name in whole else whole[0],))
    if not whole and (not may_gather or not parts or numbers[0] > 1):
        return None
    if whole or len(set(numbers)) < len(numbers):
        rivals = listed(map(repr, whole or [header for _, header in parts]))
        raise DataError(
            f"{name} could be any of the columns {rivals}.",
            fix="Name the one you mean exactly, or list them: x = [first, second].",
        )
    return Match(tuple(header for _, header in parts), numbers)


def match_columns(
    names: Collection[str], priors: Collection[str], table: Table
) -> tuple[dict[str, Match], list[Notice]]:
    """Exact matches first. Case and stray spaces are then forgiven, but never for a prior."""
    exact = _index(table, loose=False)
    attempts = {name: _match(name, exact.get(canonical(name), []), True) for name in names}
    matches = {name: match for name, match in attempts.items() if match}
    named = {m.headers[0] for m in matches.values() if m.numbers is None}  # mu0, beside mu
    matches = {
        n: m
        for n, m in matches.items()
        if m.numbers is None or m.headers[1:] or m.headers[0] not in named
    }
    claimed = {header for match in matches.values() for header in match.headers}
    loose, notices = _index(table, loose=True), []
    for name in [n for n in names if n not in matches and n not in priors]:
        candidates = [pair for pair in loose.get(_loose(name), []) if pair[1] not in claimed]
        if len(name) == 1 and claimed:
            candidates = [c for c in candidates if c[1].strip().startswith(name)]
        if match := _match(name, candidates, True):
            matches[name] = match
            headers = listed(map(repr, match.headers))
            notices.append(Notice("header", f"{name} is read from {headers}.", (name,)))
    return matches, notices


def read_column(
    name: str, match: Match, table: Table, labels: Mapping[str, Sequence[object]]
) -> Column:
    columns = [table[header] for header in match.headers]
    column = columns[0] if match.numbers is None else _gathered(name, columns, match.numbers)
    given = labels.get(name)
    if given is None:
        return column
    order = tuple(dict.fromkeys(map(as_label, given)))
    return replace(column, order=order, is_categorical=False, is_unordered=False)


def as_one_row(column: Column) -> Column:
    """With its entries as the elements of one vector."""
    numbers = None if column.entry_shape else tuple(range(1, len(column.values) + 1))
    values = column.values[None]
    return replace(column, values=values, element_labels=numbers, row_numbers=None, index=None)


def _gathered(name: str, columns: list[Column], numbers: tuple[int, ...]) -> Column:
    first = columns[0]
    for column in columns[1:]:
        if column.values.shape != first.values.shape:
            raise unequal_lengths(first, column, f"they make up {name}")
        check_indexes(first, column)
        if column.is_numeric != first.is_numeric:
            raise not_numeric(first if column.is_numeric else column)
    # The rows stay last in memory, where expressions keep them.
    values = np.stack([np.atleast_1d(column.values) for column in columns]).swapaxes(0, 1)
    return replace(
        first, name=name, values=values, element_labels=numbers, order=None, spellings=None
    )


def unequal_lengths(first: Column, second: Column, why: str) -> DataError:
    sizes = [len(np.atleast_1d(column.values)) for column in (first, second)]
    return DataError(
        f"it has {sizes[1]} rows and {first.name} has {sizes[0]}, but {why}.",
        column=second.name,
        source=second.source,
        fix="Give them one entry a row each. Pass any other fixed array in constants=.",
    )


def check_indexes(first: Column, second: Column) -> None:
    """pandas would pair two Series by index, and NumPy by position.

    Indexes with no label in common leave only the position.
    """
    if first.index is None or second.index is None or second.index.equals(first.index):
        return
    if second.index.to_flat_index().isin(first.index.to_flat_index()).any():
        raise DataError(
            f"its index differs from that of {first.name}, or is in another order, "
            "so the rows could pair in two ways.",
            column=second.name,
            fix="Pass pd.DataFrame(data) to pair by index, or .to_numpy() to pair by position.",
        )


def not_numeric(column: Column) -> DataError:
    """The error for a column of labels in arithmetic, pointing at the first that is no number."""
    if column.number_fault:
        return column.number_fault

    def is_number(value: object) -> bool:
        try:
            float(str(value))
        except ValueError:
            return value is None
        return True

    at = next((at for at, value in np.ndenumerate(column.values) if not is_number(value)), None)
    place = at or (0,) * column.values.ndim
    name, example = column.name, column.values[place]
    if column.is_date:
        fix = f"Add a column of days since a start, and use that; or index by it: a[{name}]."
        return column.fault(
            place, "{} is a date, and the story does arithmetic on it.", "numbers", fix
        )
    fix = (
        f'If these are labels, compare them, ({name} == "{example}"), or index by them, a[{name}].'
    )
    fix += " If not, mend the entry or leave it empty."
    return column.fault(place, "{} is not a number.", "numbers", fix)


def named_column(table: Table, name: str) -> Column:
    """The column that an option names, matched as a story's names are."""
    matches = match_columns([str(name)], (), table)[0]
    if not matches:
        fix = suggestion(str(name), table, f"The columns are {listed(table, 20)}.")
        raise DataError(f"the data have no column {name}.", fix=fix)
    return read_column(str(name), matches[str(name)], table, {})
