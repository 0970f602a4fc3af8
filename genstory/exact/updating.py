"""More rows after those of a bound model, read as the first were."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from genstory.binder.bind import bind
from genstory.binder.resolve.script import Script
from genstory.data.columns.append import appended, repeated
from genstory.data.columns.table import ROW_WEIGHT, Column, Table, as_label
from genstory.data.read import as_table
from genstory.errors import DataError, GenstoryError, Notice, listed
from genstory.exact.conjugate.findings import sources
from genstory.model.bound import BoundModel
from genstory.names import canonical


def used_columns(model: BoundModel, table: Table | None) -> dict[str, Column]:
    if table is None:
        raise GenstoryError(
            "these closed forms have lost their data.", fix="Call story.exact again."
        )
    return {header: table[header] for headers in model.headers.values() for header in headers}


def headers_behind(model: BoundModel, symbols: set[object]) -> set[str]:
    names = {x.column for x in model.data_inputs if x.symbol in symbols}
    return {header for name in names if name for header in model.headers.get(name, ())}


def outcomes(model: BoundModel) -> set[str]:
    """The headers of what is observed."""
    return headers_behind(
        model, {*sources(model, *(variable.symbol for variable in model.observed))}
    )


def matching(old: Mapping[str, Column], data: object) -> dict[str, Column]:
    """The new data's columns under the first data's headers; case and spaces are forgiven."""

    def loose(header: str) -> str:
        return canonical(" ".join(header.split())).casefold()

    table = as_table(data)
    spare = {loose(header): header for header in table if header not in old}
    renamed = {header: header if header in table else spare.get(loose(header)) for header in old}
    new = {
        header: table[new_header]
        for header, new_header in renamed.items()
        if new_header is not None
    }
    if not new:
        fix = f"Give the columns {listed(old)}."
        raise DataError("the new data have none of the story's columns.", fix=fix)
    return new


def row_count(columns: Mapping[str, Column]) -> int:
    return max((len(c.values) for c in columns.values() if not c.is_scalar), default=1)


def _updated(old: Column, new: Column, counts: tuple[int, int]) -> Column:
    """One column after another. A single value stands for the given count of rows."""
    if old.entry_shape != new.entry_shape:
        raise DataError(
            f"its entries have shape {new.entry_shape}, and had {old.entry_shape} before.",
            column=new.name,
            source=new.source,
            fix="Give it as in the first data.",
        )
    first = replace(repeated(old, counts[0]), row_numbers=None)
    new_labels = map(as_label, new.labels) if old.order else ()
    return replace(
        appended(first, repeated(new, counts[1]), new_labels),
        is_boolean=old.is_boolean and (new.is_boolean or bool(new.missing.all())),
        spellings={**(old.spellings or {}), **(new.spellings or {})} or None,
        number_fault=old.number_fault or new.number_fault,
        label_fault=old.label_fault or new.label_fault,
    )


def with_rows(
    script: Script,
    model: BoundModel,
    old: Mapping[str, Column],
    new: Mapping[str, Column],
    notices: Sequence[Notice] = (),
) -> tuple[Table, BoundModel]:
    counts, observed = (row_count(old), row_count(new)), outcomes(model)
    columns = dict(old)
    for header, column in new.items():
        first = old[header]
        same = first.is_scalar and column.is_scalar and first.values[()] == column.values[()]
        if header in observed:  # an observed scalar counts once
            columns[header] = _updated(first, column, (1, 1))
        elif not same:
            columns[header] = _updated(first, column, counts)
    table = Table({header: partial(columns.__getitem__, header) for header in columns}, notices)
    return table, bind(script, table, None, model.statistics)


def extended(
    script: Script, model: BoundModel, table: Table | None, data: object
) -> tuple[Table, BoundModel]:
    old = used_columns(model, table)
    new = matching(old, data)
    if table and table.is_reduced:
        new.setdefault(ROW_WEIGHT, Column(ROW_WEIGHT, np.ones(row_count(new))))
    for variable in model.observed:  # lines that share no column may get their rows separately
        headers = headers_behind(
            model, {*sources(model, variable.symbol, variable.weight, *variable.inputs())}
        )
        seen = outcomes(model)
        by_row = {header for header in headers if header in seen or not old[header].is_scalar}
        if by_row & set(new) and (lacking := sorted(by_row - set(new))):
            fix = f"Give all of {listed(sorted(by_row))}."
            raise DataError("the new data lack it.", column=lacking[0], fix=fix)
    return with_rows(script, model, old, new, table.notices if table else ())
