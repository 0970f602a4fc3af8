"""The order of the rows where there is a series for each label."""

import numpy as np

from genstory.algebra.axes import Array, Axis
from genstory.algebra.dynamics.timeline import Timeline, one_series
from genstory.binder.resolve.scope import Scope
from genstory.binder.shapes.roles import Rows
from genstory.data.columns.table import Column
from genstory.errors import listed

STEP_TOLERANCE = 1e-6  # relative; steps such as 0.1 are equal only up to rounding


def read_timeline(scope: Scope, rows: Rows, axis: Axis) -> Timeline:
    series = scope.script.series
    labels = [rows.columns[label.name] for label in series.labels]
    if not labels or rows.axis_of.get(series.labels[0].name) != axis:
        return one_series(axis)
    codes = np.stack([_complete(column).factorised[1] for column in labels], axis=1)
    members = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    clocks = [name for name in sorted(series.letters) if rows.axis_of.get(name) == axis]
    if not clocks:
        return Timeline.of(axis, members, np.arange(axis.size))
    clock = _complete(rows.columns[clocks[0]])
    times = _times(clock)
    timeline = Timeline.of(axis, members, times)
    later = timeline.depth > 0
    steps = times - times[timeline.before(1)]
    usual = np.min(steps[later & (steps > 0)], initial=np.inf)
    for row in np.flatnonzero(later & ~np.isclose(steps, usual, STEP_TOLERANCE, 0))[:1]:
        whose = listed(f"{c.name} {c.factorised[0][c.factorised[1][row]]!r}" for c in labels)
        if not steps[row]:
            fix = "Give each series one row for each time; or add the label that tells them apart."
            raise clock.fault([row], f"{{}} comes twice for {whose}.", "rising times", fix)
        raise clock.fault(
            [row],
            f"{{}} does not follow the time before it for {whose} by the usual step, "
            "as a lag needs.",
            "a rise in equal steps",
            "Add an empty row for each step that is skipped.",
        )
    return timeline


def _complete(column: Column) -> Column:
    if column.values.ndim != 1 or column.missing.any():
        at = np.argwhere(np.atleast_1d(column.missing | (column.values.ndim != 1)))[0]
        message = "each row needs one value of it, to take its place in a series."
        raise column.fault(at, message, fix="Fill the entry in, or leave the row out.")
    return column


def _times(column: Column) -> Array:
    if column.is_numeric:
        return np.asarray(column.values, float)
    if not (column.is_date or column.is_timeline or column.is_ranked):
        fix = f'Use numbers or dates, or give their order: labels={{"{column.name}": [...]}}.'
        raise column.fault([0], "{} is a label with no known place in time.", "times", fix)
    present, codes = column.factorised
    order = column.labels if column.order or column.is_timeline else sorted(present, key=str)
    places = {label: place for place, label in enumerate(order)}
    return np.array([places[label] for label in present], float)[codes]
