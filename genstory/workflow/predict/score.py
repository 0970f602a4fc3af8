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
from genstory.workflow.forward.options import ANSWERS, count_of, one_of
from genstory.workflow.forward.rows import Request, Told, class_axis, sample_forward
from genstory.workflow.forward.values import class_labels, row_axis, sample_shape
from genstory.workflow.predict.prediction import no_number, scene_for


def default_target(model: BoundModel) -> RandomVariable:
    """The class on which every other observed line rests, if there is one; else the last line."""
    lines = [variable for variable in model.observed if row_axis(variable.axes)] or list(
        model.observed
    )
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
    size, found = int(np.prod(sample_shape(fitted))), dict[str, dict[str, float | str]]()
    with progress_bar("Scoring", 3 * extended.count, progress) as advance:
        for using in ANSWERS:
            rng = np.random.default_rng(entropy)
            try:
                scene = scene_for(fitted, extended, using, size, rng)
                rows = extended.rows_to_tell(scene, axis)
                losses, errors, weights = _row_scores(scene, axis, rows, variable, rng, advance)
            except DataError:
                raise
            except GenstoryError as error:
                found[using] = {"log_loss": nan, "note": error.message}
                continue
            found[using] = _averages(
                losses, errors, weights, bool(class_labels(scene.model, variable))
            )
            if _has_bounds(scene, axis, variable) and "rmse" in found[using]:
                found[using] |= {"rmse": nan, "note": "a censored row has no value to be near."}
            if (broken := np.isnan(losses) & (weights > 0)).any():
                found[using]["note"] = no_number(
                    fitted, using, name, int(broken.argmax()) + 1
                ).message
    table = pd.DataFrame.from_dict(found, orient="index")
    if "note" in table:
        table["note"] = table.pop("note").fillna("")
    return table.rename_axis(index="using", columns=name)


def _has_bounds(scene: ConditionedModel, axis: Axis, variable: RandomVariable) -> bool:
    """Whether some new row holds only a bound on a value that is predicted uncensored."""
    if not variable.censoring or variable.censoring.limits:
        return False
    flags = op.substitute(variable.censoring.left + variable.censoring.right, scene.values)
    by_row = op.largest(flags, without(flags.axes, (axis,))).array((axis,))
    return bool(by_row[scene.first[axis] :].any())


def _averages(
    losses: Array, errors: Array, weights: Array, is_class: bool
) -> dict[str, float | str]:
    used = weights > 0
    loss, error = (float(np.average(x[used], weights=weights[used])) for x in (losses, errors))
    return {"log_loss": loss, **({"accuracy": 1 - error} if is_class else {"rmse": error**0.5})}


def _row_scores(
    scene: ConditionedModel,
    axis: Axis,
    rows: Array,
    variable: RandomVariable,
    rng: np.random.Generator,
    advance: Advance,
) -> tuple[Array, Array, Array]:
    """Each new row's log loss, its error, and its weight."""
    source, first = variable.symbol, scene.first[axis]
    weights = _weights(scene, axis, variable)
    if not weights[first:].any():
        fix = "Give the held-out rows their outcome, or name another with target=."
        raise DataError("the held-out rows have no value of it.", column=variable.name, fix=fix)
    below = {source}
    for other in scene.draws_on(axis):  # lines that share an unseen cause with it count too
        open_causes = [x for x in needs(other) if x in below or _is_lacking(scene, x, axis)]
        below |= {other.symbol} if open_causes else set()
    others = [x for x in below if x is not source]
    losses, errors = np.full(axis.size, nan), np.full(axis.size, nan)
    hidden = Request(summarise=True, weighed=others, hidden=[source])
    for told in sample_forward(scene, axis, rows, hidden, rng):
        seen = op.take(scene.values[source], {axis: constant(told.rows, (told.axis,))})
        errors[told.rows] = _errors(scene, variable, told, seen)
        for part in sample_forward(scene, axis, told.rows, Request(weighed=below), rng):
            before = op.take(
                told.log_evidence,
                {told.axis: constant(np.searchsorted(told.rows, part.rows), (part.axis,))},
            )
            gain = part.log_evidence - before
            mean = op.logsumexp(gain, (scene.batch,)) - log(scene.batch.size)
            losses[part.rows] = -mean.array((part.axis,))
        advance(len(told.rows))
    return losses[first:], errors[first:], weights[first:]


def _is_lacking(scene: ConditionedModel, source: Expression, axis: Axis) -> bool:
    drawn = any(variable.symbol is source for variable in scene.draws_on(axis))
    return drawn and bool(scene.open_rows(source, axis)[scene.first[axis] :].any())


def _weights(scene: ConditionedModel, axis: Axis, variable: RandomVariable) -> Array:
    """Frequencies where the rows give them, and none for a row that lacks the target."""
    ones = {
        x: op.where(scene.gaps[x], 1, scene.values[x]) for x in scene.gaps if x is variable.weight
    }
    weight = op.substitute(variable.weight, scene.values | ones)
    by_row = op.largest(weight, without(weight.axes, (axis,))).array((axis,))
    return np.asarray(by_row * ~scene.open_rows(variable.symbol, axis))


def _errors(
    scene: ConditionedModel, variable: RandomVariable, told: Told, seen: Expression
) -> Array:
    """The share of wrong labels, or the mean squared error."""
    inner = without(seen.axes, (told.axis,))
    axes = (told.axis, *inner)
    if classes := class_labels(scene.model, variable):
        shares = op.total(told.probabilities[variable.symbol], (scene.batch,))
        array = shares.array((*axes, class_axis(len(classes))))
        wrong = np.where(
            np.isnan(array).any(axis=-1), nan, array.argmax(axis=-1) != seen.array(axes)
        )
    else:
        mean = op.total(told.means[variable.symbol], (scene.batch,)) / scene.batch.size
        wrong = op.square(mean - seen).array(axes)
    return np.asarray(wrong.reshape(told.axis.size, -1).mean(axis=1))
