"""Predictions from an estimate, with the delta method's interval for each mean."""

from dataclasses import replace
from functools import partial

import numpy as np

from genstory.algebra.axes import ROW, Array, Axis, size_of
from genstory.algebra.expression import Expression, constant
from genstory.errors import GenstoryError, Notice
from genstory.model.labelling import element_names
from genstory.results import Oversized, PointEstimate
from genstory.workflow.forward.curves import with_curve_draws
from genstory.workflow.forward.newrows import extend
from genstory.workflow.forward.values import Values, batch_axis, point_values
from genstory.workflow.options import count_of
from genstory.workflow.predict.prediction import Prediction, forward_prediction
from genstory.workflow.quantities.answer import PointAnswer
from genstory.workflow.quantities.outcome import outcome_of
from genstory.workflow.quantities.rows import Rows

_SEED_STREAM = 11


def predict_at(
    answer: PointAnswer,
    estimate: PointEstimate,
    new: object,
    *,
    draws: int = 4000,
    seed: int = 0,
    progress: bool | None = None,
) -> Prediction:
    extended, entropy = extend(answer.story, new), [count_of("seed", seed, 0), _SEED_STREAM]
    values = point_values(answer.story.model, {**estimate.point, **estimate.latents})
    batch, rng = batch_axis(count_of("draws", draws, 2)), np.random.default_rng(entropy)
    drawn = with_curve_draws(answer.story.model, values, batch, rng)
    conditioned = extended.conditioned(drawn, batch, rng)
    plain = forward_prediction(new, extended, conditioned, estimate, (1, draws), entropy, progress)
    notices = plain.notices
    if set(extended.model.latents) - set(() if drawn is values else extended.model.curve_latents):
        message = "The means' intervals hold the latents fixed. The posterior's do not."
        notices = (*notices, Notice("latents_held", message))
    if isinstance(estimate._covariance, Oversized):
        message = f"The means have no intervals, since {estimate._covariance.message}"
        notices = (*notices, Notice("no_errors", message))
    ends = partial(_mean_intervals, answer, Rows(answer.story, extended))
    return replace(plain, notices=notices, _mean_intervals=ends)


def _mean_intervals(
    answer: PointAnswer, rows: Rows, name: str, means: Array, prob: float
) -> tuple[Array, Array]:
    """For each new row. NaN where the mean rests on what must be drawn, as in a forecast."""
    nothing = np.full(len(means), np.nan)
    base = name.partition("[")[0]
    try:
        outcome = outcome_of(rows.model, base)
        is_known = rows.is_known(outcome.variable.inputs(), outcome.axis)
        if outcome.has_classes:
            return nothing, nothing
        place = element_names(rows.model, base, outcome.inner).index(name)
        part = Axis(ROW, " part", len(means))
        picked = {outcome.axis: constant(rows.places(outcome.axis), (part,))}

        def mean(values: Values, batch: Axis) -> Expression:
            cut, seen = outcome.at_rows(rows.carried(values, batch, outcome.needs), picked)
            return cut.mean(seen)

        array = answer.over_batch(mean, (part, *outcome.inner))
    except GenstoryError:
        return nothing, nothing
    array = array.reshape(len(array), len(means), -1)[:, :, place]
    scale = outcome.scale.at(rows.places(outcome.axis) * size_of(outcome.inner) + place)
    table = answer.table(array, prob, scale)
    # A new group's mean averages over its effect, so the interval moves with it.
    low, high = (
        scale.moved(table[end].to_numpy(), table["estimate"].to_numpy(), means)
        for end in ("low", "high")
    )
    return np.where(is_known, low, np.nan), np.where(is_known, high, np.nan)
