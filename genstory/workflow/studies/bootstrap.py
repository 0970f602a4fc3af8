"""The spread of the MLE and the MAP over resampled rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import Axis
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.binder.resolve.script import Script
from genstory.errors import GenstoryError, Notice, counted, listed
from genstory.figures.colours import TITLES
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel
from genstory.workflow.forward.conditioned import lagged_symbols
from genstory.workflow.forward.options import count_of, seed_of, some_of, tails_of
from genstory.workflow.forward.partitions import refuse_reduced
from genstory.workflow.forward.record import Record
from genstory.workflow.forward.values import Values, batch_axis, point_values, row_axis
from genstory.workflow.studies.parallel import Executor, run_tasks, shares
from genstory.workflow.studies.replicate import (
    Answers,
    DataSets,
    estimand_names,
    estimands,
    tally,
    task_size,
)
from genstory.workflow.studies.replicate import answers as answers_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Record):
    """`estimates` has a row for each resample, with NaN where it had no estimate.

    >>> import genstory as gs
    >>> fit = gs.Story("x ~ Normal(mu, 1)").fit({"x": [1, 2, 4, 8]}, seed=1)
    >>> fit.bootstrap(200, seed=1).estimates["mu", "mle"].shape
    (200,)
    """

    estimates: pd.DataFrame
    seed: int
    notices: tuple[Notice, ...]
    _fitted: pd.DataFrame

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Beside each estimate and its standard error: bias, spread and a percentile interval."""
        low, high = tails_of(prob)
        resampled = self.estimates
        return self._fitted.assign(
            bias=resampled.mean() - self._fitted["estimate"],
            bootstrap_se=resampled.std(),
            low=resampled.quantile(low),
            high=resampled.quantile(high),
            no_estimate=resampled.isna().sum(),
        )

    def plot(self) -> "Figure":
        """A histogram for each name, with a line at the fit's estimate."""
        from genstory.figures import results as figures

        return figures.bootstrap(self.estimates, self._fitted["estimate"])

    def _title(self) -> str:
        return f"{counted(len(self.estimates), 'resample')} of the rows; 95% percentile intervals"


def _frequencies(model: BoundModel, axis: Axis) -> Expression | None:
    """The column that says how many observations each row stands for."""
    weights = {variable.weight for variable in model.observed if axis in variable.axes}
    columns = {x for weight in weights for x in symbols_in(weight)}
    if not columns:
        return None
    counts = model.rows[min(columns, key=lambda x: str(x.detail))].detail
    if len(columns) > 1 or weights != columns or np.any(counts != np.round(counts)):
        fix = "Weight every observed line by one column of whole counts."
        raise GenstoryError("these weights do not say how many observations to resample.", fix=fix)
    return columns.pop()


def _resampled(script: Script, model: BoundModel, count: int, rng: np.random.Generator) -> DataSets:
    batch, rows, picks = batch_axis(count), dict(model.rows), dict[Axis, Expression]()
    for axis in dict.fromkeys(
        filter(None, (row_axis(variable.axes) for variable in model.observed))
    ):
        if (column := _frequencies(model, axis)) is None:
            picks[axis] = constant(rng.integers(axis.size, size=(count, axis.size)), (batch, axis))
        else:
            counts = rows[column].array((axis,))
            drawn = rng.multinomial(int(counts.sum()), counts / counts.sum(), count)
            rows[column] = constant(drawn, (batch, axis))
    sets = DataSets(script, model, count, {x: op.take(y, picks) for x, y in rows.items()})
    roots = [
        x
        for variable in model.variables
        for x in (*variable.inputs(), variable.weight, variable.missing)
    ]
    fixed = [x for x in postorder(roots) if x.is_constant and set(x.axes) & set(picks)]
    if not fixed:
        return sets

    def rebound(place: int) -> BoundModel:
        """Marks of what is missing go with their rows."""
        picked = {axis: op.take(x, {batch: place}) for axis, x in picks.items()}
        moved = model.substituted({x: op.take(x, picked) for x in fixed})
        variables = tuple(
            replace(variable, missing=op.take(variable.missing, picked))
            for variable in moved.variables
        )
        return replace(moved, variables=variables, rows=sets.rows_at(place))

    return DataSets(script, model, count, None, rebound)


def _replications(
    script: Script,
    model: BoundModel,
    starts: dict[str, Values],
    count: int,
    seed: Sequence[int],
    fast: bool,
) -> dict[str, Answers]:
    rng = np.random.default_rng(seed)
    sets = _resampled(script, model, count, rng)
    return {
        kind: answers_of(sets, kind, x, tails_of(0.95), rng, fast) for kind, x in starts.items()
    }


def bootstrap(
    fitted: Fitted,
    replications: int = 1000,
    *,
    answers: str | Sequence[str] = ("mle", "map"),
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Bootstrap:
    total, seed = count_of("replications", replications, 2), seed_of(seed)
    kinds, model = some_of("answers", answers, ("mle", "map")), replace(fitted.model)
    refuse_reduced(fitted, "a bootstrap")
    if lagged_symbols(model) or not any(row_axis(variable.axes) for variable in model.observed):
        raise GenstoryError(
            "the bootstrap needs independent rows, and this story has lags or no rows.",
            fix="Draw new data from the estimate instead: gs.study(story, fit.mle, [n]).",
        )
    points = {kind: fitted.mle if kind == "mle" else fitted.map for kind in kinds}
    starts = {kind: point_values(model, point) for kind, point in points.items()}
    work = partial(_replications, fitted.script, model, starts)
    tasks = [
        (partial(work, count, [seed, place], fitted.settings.fast), count)
        for place, count in enumerate(shares(total, task_size(model)))
    ]
    results = run_tasks("Resampling", tasks, executor, progress)
    wanted, notices = estimands(model), list[Notice]()
    by_kind = {kind: Answers.joined([result[kind] for result in results]) for kind in kinds}
    for kind, replicated in by_kind.items():
        if words := tally(replicated.statuses):
            notices.append(
                Notice("replications", f"{TITLES[kind]}: of {total:,} resamples, {words}.")
            )
    if effects := [u.name for u in model.latents if not row_axis(u.axes)]:
        message = (
            "Rows were resampled and groups were not, so the spread leaves out that of "
            f"{listed(effects)} over new groups. gs.study(story, fit.mle) draws them afresh."
        )
        notices.append(Notice("groups", message, tuple(effects)))
    index = pd.MultiIndex.from_product(
        [estimand_names(model, wanted), kinds], names=["name", "estimator"]
    )
    estimates = np.stack(
        [replicated.numbers[0] for replicated in by_kind.values()], axis=-1
    ).reshape(total, -1)
    originals = {
        column: np.stack(
            [np.concatenate([np.ravel(by_name[q.name]) for q in wanted]) for by_name in parts],
            axis=-1,
        ).ravel()
        for column, parts in (
            ("estimate", points.values()),
            ("se", [x.se for x in points.values()]),
        )
    }
    return Bootstrap(
        pd.DataFrame(estimates, columns=index), seed, tuple(notices), pd.DataFrame(originals, index)
    )
