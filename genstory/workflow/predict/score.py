"""How well each of the three answers predicts rows that were not fitted."""

from math import log, nan

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axis, without
from genstory.algebra.expression import Expression, constant
from genstory.errors import DataError, GenstoryError
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, RandomVariable
from genstory.progress import Advance
from genstory.progress import progress as progress_bar
from genstory.workflow.forward.ancestral import needs
from genstory.workflow.forward.conditioned import ConditionedModel
from genstory.workflow.forward.newrows import extend
from genstory.workflow.forward.rows import Request, SampledRows, class_axis, sample_forward
from genstory.workflow.forward.values import class_labels, row_axis, sample_shape
from genstory.workflow.options import ANSWERS, count_of, one_of
from genstory.workflow.predict.prediction import conditioned_on, estimate_of, no_number


def default_target(model: BoundModel) -> RandomVariable:
    """The class on which every other observed line rests, if there is one; else the last line."""
    by_row = [variable for variable in model.observed if row_axis(variable.axes)]
    lines = by_row or list(model.observed)
    gates = {x for variable in lines for x in variable.gate_symbols}
    lines = [variable for variable in lines if variable.symbol not in gates]
    for variable in lines:
        below = {variable.symbol}
        for other in model.variables:
            below |= {other.symbol} if below & set(needs(other)) else set()
        if class_labels(model, variable) and all(line.symbol in below for line in lines):
            return variable
    return lines[-1]


def score(
    fitted: Fitted,
    held_out: object,
    target: str | None = None,
    *,
    seed: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Mean −log p(target given the other columns), and accuracy or RMSE, for each answer.

    An answer that has no number has NaN, and the reason in a column `note`.
    """
    extended = extend(fitted, held_out)
    lines = {
        variable.name: variable for variable in extended.model.observed if row_axis(variable.axes)
    }
    name = default_target(extended.model).name if target is None else fitted.script.spelled(target)
    variable = lines[one_of("target", name, lines)]
    axis = row_axis(variable.axes)
    assert axis is not None
    entropy = [fitted.settings.seed if seed is None else count_of("seed", seed, 0), 12]
    size, scores = int(np.prod(sample_shape(fitted))), dict[str, dict[str, float | str]]()
    with progress_bar("Scoring", 3 * extended.count, progress) as advance:
        for using in ANSWERS:
            rng = np.random.default_rng(entropy)
            try:
                conditioned = conditioned_on(fitted, extended, using, size, rng)
                rows = extended.rows_to_sample(conditioned, axis)
                losses, errors, weights = _row_scores(
                    conditioned, axis, rows, variable, rng, advance
                )
            except DataError:
                raise
            except GenstoryError as error:
                scores[using] = {"log_loss": nan, "note": error.message}
                continue
            scores[using] = _averages(
                losses, errors, weights, bool(class_labels(conditioned.model, variable))
            )
            if _has_bounds(conditioned, axis, variable) and "rmse" in scores[using]:
                scores[using] |= {"rmse": nan, "note": "a censored row has no value to be near."}
            if (broken := np.isnan(losses) & (weights > 0)).any():
                row = int(broken.argmax()) + 1
                scores[using]["note"] = no_number(estimate_of(fitted, using), name, row).message
    table = pd.DataFrame.from_dict(scores, orient="index")
    if "note" in table:
        table["note"] = table.pop("note").fillna("")
    return table.rename_axis(index="using", columns=name)


def _has_bounds(conditioned: ConditionedModel, axis: Axis, variable: RandomVariable) -> bool:
    """Whether some new row holds only a bound on a value that is predicted uncensored."""
    if not variable.censoring or variable.censoring.limits:
        return False
    flags = op.substitute(variable.censoring.left + variable.censoring.right, conditioned.values)
    by_row = op.largest(flags, without(flags.axes, (axis,))).array((axis,))
    return bool(by_row[conditioned.first[axis] :].any())


def _averages(
    losses: Array, errors: Array, weights: Array, is_class: bool
) -> dict[str, float | str]:
    used = weights > 0
    loss, error = (float(np.average(x[used], weights=weights[used])) for x in (losses, errors))
    return {"log_loss": loss, **({"accuracy": 1 - error} if is_class else {"rmse": error**0.5})}


def _row_scores(
    conditioned: ConditionedModel,
    axis: Axis,
    rows: Array,
    variable: RandomVariable,
    rng: np.random.Generator,
    advance: Advance,
) -> tuple[Array, Array, Array]:
    """Each new row's log loss, its error, and its weight."""
    source, first = variable.symbol, conditioned.first[axis]
    weights = _weights(conditioned, axis, variable)
    if not weights[first:].any():
        fix = "Give the held-out rows their outcome, or name another with target=."
        raise DataError("the held-out rows have no value of it.", column=variable.name, fix=fix)
    below = {source, *variable.gate_symbols}
    for other in conditioned.draws_on(axis):  # lines that share an unseen cause with it count too
        open_causes = [x for x in needs(other) if x in below or _is_lacking(conditioned, x, axis)]
        below |= {other.symbol} if open_causes else set()
    parts = [source, *variable.gate_symbols]  # a hurdle's Bernoulli would give the outcome away
    others = [x for x in below if x not in parts]
    losses, errors = np.full(axis.size, nan), np.full(axis.size, nan)
    hidden = Request(summarise=True, weighed=others, hidden=parts)
    for window in sample_forward(conditioned, axis, rows, hidden, rng):
        seen = op.take(conditioned.values[source], {axis: constant(window.rows, (window.axis,))})
        errors[window.rows] = _errors(conditioned, variable, window, seen)
        for part in sample_forward(conditioned, axis, window.rows, Request(weighed=below), rng):
            before = op.take(
                window.log_evidence,
                {window.axis: constant(np.searchsorted(window.rows, part.rows), (part.axis,))},
            )
            log_ratio = part.log_evidence - before
            mean = op.logsumexp(log_ratio, (conditioned.batch,)) - log(conditioned.batch.size)
            losses[part.rows] = -mean.array((part.axis,))
        advance(len(window.rows))
    return losses[first:], errors[first:], weights[first:]


def _is_lacking(conditioned: ConditionedModel, source: Expression, axis: Axis) -> bool:
    drawn = any(variable.symbol is source for variable in conditioned.draws_on(axis))
    return drawn and bool(conditioned.open_rows(source, axis)[conditioned.first[axis] :].any())


def _weights(conditioned: ConditionedModel, axis: Axis, variable: RandomVariable) -> Array:
    """Frequencies where the rows give them, and none for a row that lacks the target."""
    if gates := variable.gate_symbols:  # it counts the zeros too
        variable = next(x for x in conditioned.model.observed if x.symbol in gates)
    ones = {
        x: op.where(conditioned.masks[x], 1, conditioned.values[x])
        for x in conditioned.masks
        if x is variable.weight
    }
    weight = op.substitute(variable.weight, conditioned.values | ones)
    by_row = op.largest(weight, without(weight.axes, (axis,))).array((axis,))
    return np.asarray(by_row * ~conditioned.open_rows(variable.symbol, axis))


def _errors(
    conditioned: ConditionedModel, variable: RandomVariable, window: SampledRows, seen: Expression
) -> Array:
    """The share of wrong labels, or the mean squared error."""
    inner = without(seen.axes, (window.axis,))
    axes = (window.axis, *inner)
    if classes := class_labels(conditioned.model, variable):
        shares = op.total(window.probabilities[variable.symbol], (conditioned.batch,))
        array = shares.array((*axes, class_axis(len(classes))))
        wrong = np.where(
            np.isnan(array).any(axis=-1), nan, array.argmax(axis=-1) != seen.array(axes)
        )
    else:
        batch = conditioned.batch
        mean = op.total(window.means[variable.symbol], (batch,)) / batch.size
        wrong = op.square(mean - seen).array(axes)
    return np.asarray(wrong.reshape(window.axis.size, -1).mean(axis=1))
