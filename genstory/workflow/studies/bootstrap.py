"""The spread of the MLE and the MAP over resampled rows, or groups of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axis
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.binder.bind import bind
from genstory.binder.resolve.script import Script
from genstory.data.columns.table import Column
from genstory.errors import DataError, GenstoryError, Notice, counted, listed
from genstory.figures.colours import TITLES
from genstory.fitted import Fitted
from genstory.inference.adjusted.method import cluster_codes
from genstory.inference.point.estimate import estimate
from genstory.model.bound import BoundModel
from genstory.workflow.forward.conditioned import is_ordered
from genstory.workflow.forward.partitions import refuse_reduced
from genstory.workflow.forward.values import (
    Values,
    batch_axis,
    point_values,
    row_axis,
    table_of,
    used_columns,
)
from genstory.workflow.options import count_of, seed_of, some_of, tails_of
from genstory.workflow.record import Record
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
    by: str | None = None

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
        what = f"each {self.by}'s rows together" if self.by else "the rows"
        return f"{counted(len(self.estimates), 'resample')} of {what}; 95% percentile intervals"


def _frequencies(model: BoundModel, axis: Axis) -> Expression | None:
    """The column that says how many observations each row stands for."""
    weights = {variable.weight for variable in model.observed if axis in variable.axes}
    columns = {x for weight in weights for x in symbols_in(weight)}
    if not columns:
        return None
    are_conditions = (np.isin(op.substitute(x, model.rows).detail, (0, 1)).all() for x in weights)
    if weights != columns and all(are_conditions):  # as a hurdle's are: they go with their rows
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


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows of each group, and the columns from which a resample is bound afresh."""

    members: list[Array]
    columns: dict[str, Column]
    nested: tuple[str, ...]  # the latents' groupings: a group that is drawn twice becomes two
    penalty: str | None

    def resampled(
        self, script: Script, model: BoundModel, count: int, rng: np.random.Generator
    ) -> DataSets:
        picks = rng.integers(len(self.members), size=(count, len(self.members)))

        def rebound(place: int) -> BoundModel:
            groups = [self.members[k] for k in picks[place]]
            rows, copies = (
                np.concatenate(groups),
                np.repeat(np.arange(len(groups)), list(map(len, groups))),
            )
            columns = {name: replace(c.take(rows), index=None) for name, c in self.columns.items()}
            for name in self.nested:
                labels, codes = columns[name].factorised
                columns[name] = Column(
                    name, np.where(codes < 0, np.nan, copies * len(labels) + codes)
                )
            unlisted = {name: x for name, x in script.labels.items() if name not in self.nested}
            return bind(
                replace(script, labels=unlisted), table_of(columns), self.penalty, model.statistics
            )

        return DataSets(script, model, count, None, rebound)


def _groups(fitted: Fitted, by: str) -> Groups:
    model, codes = fitted.model, cluster_codes(fitted.table, by)
    columns = used_columns(model, fitted.table)
    if any(len(column.values) != len(codes) for column in columns.values() if not column.is_scalar):
        fix = "Put the story's columns and the groups in one table."
        raise DataError("it does not give a group for each row.", column=by, fix=fix)
    if codes.max() < 1:
        raise DataError("it has one group only.", column=by, fix="Resample rows: leave by out.")
    groupings = {axis.name for unknown in model.latents for axis in unknown.axes} & set(columns)
    pairs = {name: set(zip(columns[name].factorised[1], codes, strict=True)) for name in groupings}
    nested = tuple(name for name, seen in pairs.items() if len(seen) == len(dict(seen)))
    nested = tuple(n for n in nested if all(a.name != n for q in estimands(model) for a in q.axes))
    for source in model.data_inputs:  # a label that a resample lacks keeps its place
        if source.labels and source.column and source.column not in nested:
            columns[source.column] = replace(
                columns[source.column], order=source.labels, is_categorical=False
            )
    order = np.argsort(codes, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    return Groups(members, columns, nested, fitted.penalty)


def _replications(
    script: Script,
    model: BoundModel,
    groups: Groups | None,
    starts: dict[str, Values],
    count: int,
    seed: Sequence[int],
    fast: bool,
) -> dict[str, Answers]:
    rng = np.random.default_rng(seed)
    sets = (groups.resampled if groups else _resampled)(script, model, count, rng)
    return {
        kind: answers_of(sets, kind, x, tails_of(0.95), rng, fast) for kind, x in starts.items()
    }


def bootstrap(
    fitted: Fitted,
    replications: int = 1000,
    *,
    by: str | None = None,
    answers: str | Sequence[str] = ("mle", "map"),
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Bootstrap:
    total, seed = count_of("replications", replications, 2), seed_of(seed)
    kinds, model = some_of("answers", answers, ("mle", "map")), replace(fitted.model)
    refuse_reduced(fitted, "a bootstrap")
    if is_ordered(model) or not any(row_axis(variable.axes) for variable in model.observed):
        raise GenstoryError(
            "the bootstrap needs independent rows, and this story has lags or no rows.",
            fix="Draw new data from the estimate instead: gs.study(story, fit.mle, [n]).",
        )
    if smooth := [curve.name for curve in model.curves if curve.points.size]:
        raise GenstoryError(
            f"resampling repeats rows, which {listed(smooth)} would take for real bends.",
            fix="Use the posterior, or draw new data from the estimate with gs.study.",
        )
    points = {kind: fitted.mle if kind == "mle" else fitted.map for kind in kinds}
    notices, groups = list[Notice](), None if by is None else _groups(fitted, by)
    if fitted.mle.reml and "mle" in points:
        points["mle"] = estimate(model, "mle", fast=fitted.settings.fast)
        notices.append(Notice("ml", "The MLE here is the plain one, not REML's."))
    starts = {kind: point_values(model, point) for kind, point in points.items()}
    work = partial(_replications, fitted.script, model, groups, starts)
    tasks = [
        (partial(work, count, [seed, place], fitted.settings.fast), count)
        for place, count in enumerate(shares(total, task_size(model)))
    ]
    results = run_tasks("Resampling", tasks, executor, progress)
    wanted = estimands(model)
    by_kind = {kind: Answers.joined([result[kind] for result in results]) for kind in kinds}
    for kind, replicated in by_kind.items():
        if words := tally(replicated.statuses):
            notices.append(
                Notice("replications", f"{TITLES[kind]}: of {total:,} resamples, {words}.")
            )
    resampled = set(groups.nested if groups else ())
    kept = (u for u in model.latents if not resampled & {axis.name for axis in u.axes})
    if effects := [u.name for u in kept if not row_axis(u.axes)]:
        message = (
            "Rows were resampled and groups were not, so the spread leaves out that of "
            f"{listed(effects)} over new groups. Resample them with by=."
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
        pd.DataFrame(estimates, columns=index),
        seed,
        tuple(notices),
        pd.DataFrame(originals, index),
        by,
    )
