"""The probability that the outcome exceeds each of some times."""

from typing import Any

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Array, Axis
from genstory.algebra.expression import Expression, constant
from genstory.errors import GenstoryError
from genstory.fitted import refuse_partitioned
from genstory.workflow.forward.values import Values
from genstory.workflow.quantities.answer import Answer
from genstory.workflow.quantities.expressions import crossed
from genstory.workflow.quantities.intervals import Scale
from genstory.workflow.quantities.outcome import Outcome, outcome_of
from genstory.workflow.quantities.rows import rows_of


def time_axis(times: Any) -> tuple[Axis, pd.Index]:
    index = pd.Index(np.atleast_1d(times), name="time") if np.ndim(times) < 2 else pd.Index([])
    if not len(index) or index.dtype.kind not in "iuf" or index.hasnans:
        raise GenstoryError("times is not a list of numbers.", fix="Write times=[30, 90, 365].")
    return Axis(LABEL, " time", len(index)), index


def exceeding(outcome: Outcome, values: Values, times: Expression) -> Expression:
    """P(outcome > time), as if nothing were censored."""
    variable = outcome.variable
    drawn = op.substitute(variable.value, values | {variable.symbol: times})
    below, above = outcome.tails(values, drawn)
    is_early = constant(np.isnan(drawn.detail), drawn.axes)  # as the log of a negative time is
    return op.where(is_early, 1, op.where(outcome.is_falling(values), below, above))


def survival(
    answer: Answer, new: object, times: Any, name: str | None, prob: float
) -> pd.DataFrame:
    if new is None:
        refuse_partitioned(answer.story, "a survival curve for each row")
    rows, (axis, index) = rows_of(answer, new), time_axis(times)
    outcome = outcome_of(rows.model, name)
    if outcome.inner:
        message = f"{outcome.variable.name} is not one number, so it has no survival curve."
        raise GenstoryError(message, fix="Use predict.")
    is_known = rows.is_known(outcome.variable.inputs(), outcome.axis)
    part = Axis(ROW, " part", len(is_known))
    picked = {outcome.axis: constant(rows.places(outcome.axis), (part,))}

    def curves(values: Values, batch: Axis) -> Expression:
        values = rows.carried(values, batch, outcome.needs)
        return exceeding(*outcome.at_rows(values, picked), constant(index.to_numpy(float), (axis,)))

    array = np.where(
        np.repeat(is_known, axis.size), answer.over_batch(curves, (part, axis)), np.nan
    )
    table = answer.table(array, prob, Scale(0.0, 1.0))
    rows_index = rows.index(outcome.axis)
    table.index = crossed(
        [
            rows_index.rename(rows_index.name or "row") if rows_index.nlevels == 1 else rows_index,
            index,
        ]
    )
    return table


def kaplan_meier(
    times: Array, is_event: Array, entries: Array, weights: Array
) -> tuple[Array, Array]:
    """The distinct times, and the share that survive each. SciPy's takes no weights or late entry.

    >>> kaplan_meier(np.array([1, 2, 3]), np.array([1, 0, 1]), np.zeros(3), np.ones(3))[1].round(2)
    array([0.67, 0.67, 0.  ])
    """
    kept = weights > 0
    distinct, places = np.unique(times[kept], return_inverse=True)
    first = np.minimum(np.searchsorted(distinct, entries[kept], side="right"), places)
    entering, leaving, events = (
        np.bincount(at, x[kept], len(distinct))
        for at, x in ((first, weights), (places, weights), (places, weights * is_event))
    )
    at_risk = np.cumsum(entering - leaving) + leaving
    return distinct, np.cumprod(np.maximum(1 - events / at_risk, 0))
