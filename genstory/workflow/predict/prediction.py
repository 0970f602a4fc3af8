"""Predictions for new rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from genstory.algebra.axes import BATCH, ROW, Array, Axes, Axis, shape_of, size_of, without
from genstory.algebra.expression import Expression
from genstory.algebra.operation import Op
from genstory.data.columns.table import Label
from genstory.errors import DataError, GenstoryError, Notice, counted, listed
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel
from genstory.model.labelling import element_names, labelled
from genstory.model.solving import SolverWatch
from genstory.progress import progress as progress_bar
from genstory.results import HAS_A_VALUE, PointEstimate
from genstory.workflow.forward.conditioned import ConditionedModel, refuse_circular
from genstory.workflow.forward.curves import approximation_notices, with_curve_draws
from genstory.workflow.forward.newrows import Extended, extend
from genstory.workflow.forward.rows import Request, SampledRows, class_axis, sample_forward
from genstory.workflow.forward.values import (
    batch_axis,
    class_labels,
    decoded,
    is_whole,
    layout,
    point_values,
    posterior_of,
    posterior_values,
    sample_shape,
)
from genstory.workflow.options import ANSWERS, count_of, one_of, tails_of
from genstory.workflow.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type MeanIntervals = Callable[[str, Array, float], tuple[Array, Array]]  # by name, means and level

_KEPT_ELEMENTS = 10_000_000  # beyond this, draws are made again when asked for, and not held


@dataclass(frozen=True, eq=False)
class Target:
    """One name that is predicted."""

    name: str
    symbol: Expression
    inner: Axes  # of one row's value, in the story's order
    labels: tuple[Label, ...] | None  # that its values are positions among
    classes: tuple[Label, ...] | None
    is_whole: bool = False


@dataclass(frozen=True, eq=False)
class Piece:
    """One target at some of the new rows, over (sample, row, element)."""

    target: Target
    rows: Array
    values: Array
    means: Array | None
    shares: Array | None  # with one more axis, of the classes


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Record):
    """The per-row variables that new rows lack, given the columns that they have.

    >>> import genstory as gs
    >>> fit = gs.Story("b ~ Normal(0, 1); y ~ Normal(b*x, 1)").fit({"x": [1, 2], "y": [2, 4]}, 1)
    >>> fit.predict({"x": [4, 5]}, using="mle").summary().loc["y", "mean"].round(3).tolist()
    [8.0, 10.0]
    """

    using: str
    names: tuple[str, ...]
    notices: tuple[Notice, ...]
    _model: BoundModel
    _shape: tuple[int, int, int]  # chains, draws and rows
    _pieces: Callable[[], Iterator[Piece]]
    _inputs: dict[str, Array] = field(default_factory=dict)
    _index: pd.Index | None = None  # of the new rows, if they came from pandas
    _mean_intervals: MeanIntervals | None = field(default=None, kw_only=True)

    @cached_property
    def draws(self) -> xr.Dataset:
        """New values, over chain, draw and row."""
        arrays: dict[Target, Array] = {}
        chains, draws, count = self._shape
        for piece in self._pieces():
            shape = (chains * draws, count, piece.values.shape[2])
            if piece.target not in arrays:
                arrays[piece.target] = np.empty(shape)
            arrays[piece.target][:, piece.rows] = piece.values
        lead = (Axis(BATCH, "chain", chains), Axis(BATCH, "draw", draws), Axis(ROW, "row", count))
        variables = {}
        for target, array in arrays.items():
            axes = (*lead, *target.inner)
            values = decoded(array.reshape(shape_of(axes)), target.labels, target.is_whole)
            variables[target.name] = labelled(self._model, values, axes)
        drawn = xr.Dataset(variables)
        return drawn if self._index is None else drawn.assign_coords(row=self._index.to_numpy())

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """For each name and row: the mean, and equal-tailed intervals for it and for a new value.

        A class has its most probable label, and a column `p(label)` for each label. Rows keep the
        index of a pandas frame, so `summary().loc[name]` can be joined to it.
        """
        return self._table(prob, self._index)

    def _table(self, prob: float, index: pd.Index | None) -> pd.DataFrame:
        tails, parts = tails_of(prob), dict[str, list[pd.DataFrame]]()
        for piece in self._pieces():
            names = element_names(self._model, piece.target.name, piece.target.inner)
            columns = _summarised(piece, tails)
            for place, name in enumerate(names):
                element = {key: values[:, place] for key, values in columns.items()}
                parts.setdefault(name, []).append(pd.DataFrame(element, index=piece.rows))
        tables = {name: self._joined(name, blocks, prob) for name, blocks in parts.items()}
        if index is not None:
            tables = {name: rows.set_axis(index[rows.index]) for name, rows in tables.items()}
        levels = index.names if isinstance(index, pd.MultiIndex) else ["row"]
        table = pd.concat(tables, names=["name", *levels])
        table.attrs["prob"] = prob
        return table

    def plot(self, name: str | None = None, x: str | None = None, prob: float = 0.95) -> "Figure":
        """One name's means and intervals, or class probabilities, against a column or the row."""
        from genstory.figures import results as figures

        table = self._table(prob, None)
        names = list(table.index.unique("name"))
        name = one_of("name", names[-1] if name is None else name, names)
        varying = [key for key, xs in self._inputs.items() if len(set(xs)) > 1 or len(xs) == 1]
        if x is None and len(varying) == 1:
            (x,) = varying
        along = None if x is None else self._inputs[one_of("x", x, self._inputs)]
        rows = table.loc[name].dropna(axis="columns", how="all")
        return figures.prediction(rows, name, x or "row", along, self.using, prob)

    def _joined(self, name: str, blocks: list[pd.DataFrame], prob: float) -> pd.DataFrame:
        rows = pd.concat(blocks).sort_index()
        if self._mean_intervals and "mean" in rows:
            ends = self._mean_intervals(name, rows["mean"].to_numpy(), prob)
            rows["mean_low"], rows["mean_high"] = ends
        return rows

    def _title(self) -> str:
        source = {"mle": "the MLE", "map": "the MAP", "posterior": "the posterior"}[self.using]
        return (
            f"{listed(self.names)} for {counted(self._shape[2], 'new row')}, from {source}; "
            "intervals are 95%, equal-tailed"
        )


def _summarised(piece: Piece, tails: tuple[float, float]) -> dict[str, Array]:
    target, columns = piece.target, dict[str, Array]()
    values, means = piece.values, piece.means
    if piece.shares is not None and target.classes:
        shares = piece.shares.mean(axis=0)
        columns["class"] = np.array(target.classes, dtype=object)[shares.argmax(axis=-1)]
        columns |= {f"p({label})": shares[..., k] for k, label in enumerate(target.classes)}
        is_text = any(isinstance(label, str) for label in target.classes)
        if is_text and len(target.classes) != 2:
            return columns
        numbers = np.arange(2.0) if is_text else np.array(target.classes, dtype=float)
        values, means = numbers[values.astype(int)], piece.shares @ numbers
    means = values if means is None else means
    method = "inverted_cdf" if target.is_whole else "linear"
    with np.errstate(invalid="ignore"):
        low, median, high = np.quantile(values, (tails[0], 0.5, tails[1]), axis=0, method=method)  # type: ignore[call-overload]
        mean_low, mean_high = np.quantile(means, tails, axis=0)
        if means is values:  # a spread of values is no interval for their mean
            mean_low = mean_high = np.where(low == high, low, np.nan)
        mean = means.mean(axis=0)
        spread = np.where(np.isfinite(mean), values.std(axis=0), np.abs(mean))
    numeric = {"mean": mean, "mean_low": mean_low, "mean_high": mean_high, "sd": spread}
    return numeric | {"median": median, "low": low, "high": high} | columns


def estimate_of(fitted: Fitted, using: str) -> PointEstimate | None:
    return {"mle": fitted.mle, "map": fitted.map}.get(using)


def conditioned_on(
    fitted: Fitted, extended: Extended, using: str, size: int, rng: np.random.Generator
) -> ConditionedModel:
    batch, estimate = batch_axis(size), estimate_of(fitted, using)
    if estimate is None:
        values = posterior_values(fitted.model, posterior_of(fitted), batch)
    else:
        values = point_values(fitted.model, {**estimate.point, **estimate.latents})
        values = with_curve_draws(fitted.model, values, batch, rng)
    return extended.conditioned(values, batch, rng)


def no_number(estimate: PointEstimate | None, name: str, row: int) -> GenstoryError:
    """Why a row has no prediction, from the estimate or else from the posterior."""
    status, using = ({}, "") if estimate is None else (estimate.status, estimate.kind)
    if lacking := [
        f"{unknown} ({word})" for unknown, word in status.items() if word not in HAS_A_VALUE
    ]:
        return GenstoryError(
            f"{name} cannot be predicted for row {row}: "
            f"the {using.upper()} has no value for {listed(lacking)}.",
            fix='Predict with using="posterior", or see the notices of the fit.',
        )
    return DataError(
        "it cannot be predicted: under the fit, what the row gives is impossible, "
        "or it puts an argument out of range.",
        column=name,
        row=row,
        fix="Check the row. An MLE gives no chance to what it never saw; the posterior does.",
    )


def _targets(extended: Extended, conditioned: ConditionedModel) -> dict[Axis, list[Target]]:
    model, targets = extended.model, dict[Axis, list[Target]]()
    for axis in conditioned.row_axes:
        for variable in conditioned.draws_on(axis):
            if conditioned.open_rows(variable.symbol, axis)[extended.new_rows(axis)].any():
                refuse_circular(model, variable)
                axes, labels = layout(model, variable.symbol)
                target = Target(
                    variable.name,
                    variable.symbol,
                    without(axes, (axis,)),
                    labels,
                    class_labels(model, variable),
                    is_whole(variable),
                )
                targets.setdefault(axis, []).append(target)
        for source, x in conditioned.recovered(
            axis
        ).items():  # y itself, where y[t] - y[t-1] is drawn
            data_input = next(
                data_input for data_input in model.data_inputs if data_input.symbol is source
            )
            if axis in targets and data_input.column and x.operation != Op.TAKE:
                inner = without(data_input.axes, (axis,))
                targets[axis].append(Target(data_input.column, source, inner, None, None))
    if not targets:
        names = listed((variable.name for variable in model.observed), joint="or")
        raise DataError(
            "the new rows have every column that the story draws, so there is nothing to predict.",
            fix=f"Leave out {names}; or use score to see how well they are predicted.",
        )
    return targets


def _piece(
    conditioned: ConditionedModel, axis: Axis, sampled: SampledRows, target: Target
) -> Piece:
    first, source = conditioned.first[axis], target.symbol
    new = sampled.rows >= first
    lead = (conditioned.batch, sampled.axis, *target.inner)

    def laid_out(x: Expression, *more: Axis) -> Array:
        shape = (conditioned.batch.size, sampled.axis.size, size_of(target.inner), *shape_of(more))
        return x.array((*lead, *more)).reshape(shape)[:, new]

    if source in sampled.values:
        values = laid_out(sampled.values[source])
    else:  # these rows give it, though others do not
        stored = conditioned.values[source].array((axis, *target.inner))[sampled.rows[new]]
        values = np.broadcast_to(
            stored.reshape(len(stored), -1),
            (conditioned.batch.size, len(stored), size_of(target.inner)),
        )
    means = laid_out(sampled.means[source]) if source in sampled.means else None
    shares = None
    if source in sampled.probabilities and target.classes:
        shares = laid_out(sampled.probabilities[source], class_axis(len(target.classes)))
    elif target.classes:
        shares = 1.0 * (values[..., None] == np.arange(len(target.classes)))
    return Piece(target, sampled.rows[new] - first, values, means, shares)


def predict(
    fitted: Fitted,
    new: object,
    using: str = "posterior",
    *,
    seed: int | None = None,
    progress: bool | None = None,
) -> Prediction:
    """`new` is a table or a number of rows. With no seed, the fit's own gives the same again."""
    using = one_of("using", using, ANSWERS)
    entropy = [fitted.settings.seed if seed is None else count_of("seed", seed, 0), 11]
    extended, shape = extend(fitted, new), sample_shape(fitted)
    conditioned = conditioned_on(
        fitted, extended, using, shape[0] * shape[1], np.random.default_rng(entropy)
    )
    return forward_prediction(
        new, extended, conditioned, estimate_of(fitted, using), shape, entropy, progress
    )


def forward_prediction(
    new: object,
    extended: Extended,
    conditioned: ConditionedModel,
    estimate: PointEstimate | None,
    shape: tuple[int, int],
    entropy: list[int],
    progress: bool | None,
) -> Prediction:
    """The prediction from an estimate's values, or else from the posterior's."""
    using = "posterior" if estimate is None else estimate.kind
    targets = _targets(extended, conditioned)

    watch = SolverWatch(extended.model)

    def pieces() -> Iterator[Piece]:
        rng = np.random.default_rng([*entropy, 1])
        with progress_bar("Predicting", extended.count * len(targets), progress) as advance:
            for axis, on_axis in targets.items():
                rows = extended.rows_to_sample(conditioned, axis)
                for sampled in sample_forward(
                    conditioned, axis, rows, Request(summarise=True), rng
                ):
                    if sampled.rows[-1] >= conditioned.first[axis]:
                        yield from (
                            checked(_piece(conditioned, axis, sampled, target))
                            for target in on_axis
                        )
                        advance(len(sampled.rows))

    def checked(piece: Piece) -> Piece:
        broken = np.isnan(piece.values).any(axis=(0, 2))
        if broken.any():
            watch.refuse_failures()
            raise no_number(estimate, piece.target.name, int(piece.rows[broken.argmax()]) + 1)
        return piece

    every = [target for on_axis in targets.values() for target in on_axis]
    width = sum(size_of(target.inner) * (2 + len(target.classes or ())) for target in every)
    source: Callable[[], Iterator[Piece]] = pieces
    if conditioned.batch.size * extended.count * width <= _KEPT_ELEMENTS:
        source = list(pieces()).__iter__
    else:
        next(pieces())  # so that a fault in the rows is raised here
    inputs = {
        name: column.values
        for name, column in extended.given.items()
        if column.is_numeric and column.values.ndim == 1 and not column.missing.any()
    }
    names = tuple(target.name for target in every)
    size = (*shape, extended.count)
    index = _index_of(new, extended)
    notices = (*extended.notices, *approximation_notices(extended.model, conditioned.values))
    return Prediction(using, names, notices, extended.model, size, source, inputs, index)


def _index_of(new: object, extended: Extended) -> pd.Index | None:
    in_memory = (column for column in extended.given.values() if not column.source)
    indexes = (getattr(new, "index", None), *(column.index for column in in_memory))
    return next((x for x in indexes if isinstance(x, pd.Index) and len(x) == extended.count), None)
