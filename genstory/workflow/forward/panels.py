"""New rows of a story with a series for each label."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, without
from genstory.algebra.dynamics.timeline import Timeline
from genstory.data.columns.append import as_labels
from genstory.data.columns.table import Column
from genstory.errors import DataError, listed
from genstory.model.bound import BoundModel
from genstory.notation.series import Series


def continued_times(
    series: Series, name: str, columns: Mapping[str, Column], masks: Array
) -> Column:
    """The column of times, in which each new row comes one step after the last of its series."""
    column, old = columns[name], len(columns[name].values) - len(masks)
    if not (column.is_numeric and masks.all()):
        fix = f"Give {name} in every new row" + (", or in none." if column.is_numeric else ".")
        raise DataError("a new row lacks its time.", column=name, fix=fix)
    keys = list(zip(*(as_labels(columns[label.name]) for label in series.labels), strict=True))
    values, numbers = column.values.copy(), {key: k for k, key in enumerate(keys)}
    step = 1.0
    last: dict[int, float] = {}
    for row in np.argsort(values[:old], kind="stable"):
        step = values[row] - last.get(numbers[keys[row]], values[row] - step)
        last[numbers[keys[row]]] = values[row]
    for row in range(old, len(values)):
        before = last.get(numbers[keys[row]], values[:old].min() - step)
        values[row] = last[numbers[keys[row]]] = before + step
    return replace(column, values=values)


def refuse_unlabelled(series: Series, lacking: Mapping[str, Array]) -> None:
    for name in (label.name for label in series.labels if lacking[label.name].any()):
        raise DataError(
            "a new row lacks it, and so belongs to no series.",
            column=name,
            fix=f'Give each new row its label: {{"{name}": [first, first, second]}} goes two steps '
            "on in one series, and one in another.",
        )


def check_continuation(series: Series, model: BoundModel, longer: BoundModel, count: int) -> None:
    """New rows come after the old ones of their series, and a new series has a way to begin."""
    labels = listed(label.name for label in series.labels)
    for timeline in longer.timelines.values() if labels else ():
        old = timeline.rows.size - count
        before = model.timeline(timeline.rows._replace(size=old))
        if not np.array_equal(timeline.depth[:old], before.depth):
            fix = "Fit the story to those rows too."
            raise DataError(f"a new row comes before the fitted rows of its {labels}.", fix=fix)
        _refuse_lawless(longer, timeline, old, labels)


def _refuse_lawless(model: BoundModel, timeline: Timeline, old: int, labels: str) -> None:
    rows = (timeline.rows,)
    for variable in (variable for variable in model.variables if timeline.rows in variable.axes):
        lacks = variable.missing if variable.is_observed else 1
        lawless = op.equal(op.substitute(variable.weight, model.rows), 0) * lacks
        by_row = op.largest(lawless, without(lawless.axes, rows)).array(rows)
        is_bad = (by_row > 0) & (timeline.first >= old)
        if (pins := model.fixed_rows.get(variable.symbol)) is not None:
            is_bad &= np.isnan(pins).reshape(-1, timeline.rows.size).any(axis=0)
        if is_bad.any():
            name, give = variable.name, "Give its first values in the new rows; or f"
            raise DataError(
                f"a new {labels} begins here, and the story does not say how {name} starts.",
                row=int(is_bad.argmax()) - old + 1,
                fix=f"{give if variable.is_observed else 'F'}it again with a line for the first "
                f"row, {name}[{labels}, 1] ~ ….",
            )
