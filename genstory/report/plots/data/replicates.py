"""Replicates of an outcome, drawn from the posterior predictive distribution."""

from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis, shape_of, size_of
from genstory.algebra.expression import Expression, constant, postorder
from genstory.errors import GenstoryError
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, RandomVariable
from genstory.report.plots.data import inputs as data
from genstory.report.plots.data.values import with_fewer_draws
from genstory.report.tables.words import element_label
from genstory.workflow.forward.ancestral import at_values, needs, sample
from genstory.workflow.forward.groups import completed, conditioned_fit, needed
from genstory.workflow.forward.means import expectation
from genstory.workflow.forward.values import row_axis

FEWEST_REPLICATES = 40
_MOST_REPLICATES = 1000
_MOST_NUMBERS = 4_000_000  # in all the replicates together
_MOST_OBSERVATIONS = 100_000

type Replicates = dict[str, tuple[Array, Array]]  # by element: the data, and a row a replicate


def observations(model: BoundModel, variable: RandomVariable) -> tuple[Array, bool]:
    """The row of each observation, so a weighted row many times; and whether that is a share."""
    rows = row_axis(variable.axes)
    if rows is None:
        return np.zeros(1, dtype=int), False
    weights = data.row_weights(model, variable)
    if not weights.any():
        fix = 'Use kind="comparison".'
        raise GenstoryError(f"no row has the whole of {variable.name}.", fix=fix)
    total = max(round(weights.sum()), np.count_nonzero(weights))
    count = min(total, _MOST_OBSERVATIONS)
    places = (np.arange(count) + 0.5) * weights.sum() / count
    return np.searchsorted(weights.cumsum(), places), bool(count < total)


def replicates_of(
    fitted: Fitted, variable: RandomVariable, picks: Array, most: int, means: bool
) -> tuple[Replicates, int]:
    """The first elements of the outcome, over the observations; and how many there are.

    With `means`, a replicate holds expected values in place of sampled ones.
    """
    model, rows = fitted.model, row_axis(variable.axes)
    along = Axis(ROW, " observation", len(picks))
    inner = tuple(axis for axis in data.data_input_of(model, variable.symbol).axes if axis != rows)

    def picked(x: Expression) -> Expression:
        return op.take(x, {rows: constant(picks, (along,))}) if rows else x

    size = size_of(inner) * max(along.size, rows.size if rows else 1)
    count = min(max(_MOST_NUMBERS // size, FEWEST_REPLICATES), _MOST_REPLICATES)
    conditioned = conditioned_fit(with_fewer_draws(fitted, count))
    rng = np.random.default_rng(fitted.settings.seed)
    line = at_values(variable, needed(completed(conditioned, rng), needs(variable)))
    roots = [*line.inputs(), *([] if line.inverse is None else [line.inverse])]
    change = {x: picked(x) for x in postorder(roots) if x.is_constant}
    line = replace(
        line.substituted(change),
        axes=tuple(axis for axis in line.axes if axis != rows),
        inverse=None if line.inverse is None else op.substitute(line.inverse, change),
    )
    outcome = expectation(line) if means else sample(line, (conditioned.batch, along), rng)
    replicated = outcome.array((conditioned.batch, *inner, along))
    observed = picked(model.rows[variable.symbol]).array((*inner, along))
    replicates = {}
    for index in list(np.ndindex(shape_of(inner)))[:most]:
        labels = (model.coordinate(axis)[k] for axis, k in zip(inner, index, strict=True))
        replicates[element_label(variable.name, labels)] = (observed[index], replicated[:, *index])
    return replicates, size_of(inner)
