"""Adjusted means and average marginal effects: the outcome's mean, with a column set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axes, Axis, size_of
from genstory.algebra.expression import ONE, Expression, constant, symbols_in
from genstory.binder.resolve.columns import named_column
from genstory.data.columns.table import Label, as_label
from genstory.errors import DataError, GenstoryError, listed, suggestion
from genstory.model.bound import BoundModel, DataInput, Unknown
from genstory.names import canonical
from genstory.workflow.forward.ancestral import needs
from genstory.workflow.forward.values import Values, row_axis
from genstory.workflow.quantities.answer import Answer, PointAnswer, location_of, relocated
from genstory.workflow.quantities.expressions import crossed, without_errors
from genstory.workflow.quantities.intervals import Scale
from genstory.workflow.quantities.outcome import Outcome, outcome_of
from genstory.workflow.quantities.rows import Rows, refuse_reduced

_STEP = 1e-4  # in standard deviations of the column, for a derivative
_SMOOTH = 1e-3  # the share by which a slope may change as its step doubles; more is a jump


@dataclass(frozen=True, eq=False)
class Averages:
    """The outcome's mean over the rows of each group, as the data are changed."""

    answer: Answer
    outcome: Outcome
    by: str | None
    fixed: Values  # the data that `at` sets

    @property
    def model(self) -> BoundModel:
        return self.answer.story.model

    @cached_property
    def groups(self) -> tuple[list[pd.Index], Expression, Expression, Axis]:
        """The groups' labels, each row's group and its share in it, and their axis."""
        rows, variable = self.outcome.axis, self.outcome.variable
        weight = op.substitute(variable.weight, self.model.rows)
        weights = op.largest(weight, set(weight.axes) - {rows}).array((rows,))
        weights = weights * Rows(self.answer.story).is_known(variable.inputs(), rows)
        levels, codes = [], np.zeros(rows.size, dtype=int)
        if self.by is not None:
            column = named_column(self.answer.story.table, self.by)
            labels, codes = column.factorised
            if codes.shape != (rows.size,):
                message = f"it does not give a label for each row of {variable.name}."
                raise DataError(message, column=self.by, fix="Group by a column of the same rows.")
            order = [labels.index(label) for label in column.labels if label in labels]
            weights, codes = weights * (codes >= 0), np.argsort(order)[np.maximum(codes, 0)]
            levels = [pd.Index([labels[k] for k in order], name=self.by)]
        with np.errstate(invalid="ignore"):
            shares = weights / np.bincount(codes, weights)[codes]
        axis = Axis(LABEL, " group", int(codes.max()) + 1)
        return levels, constant(codes, (rows,)), constant(shares, (rows,)), axis

    def at(self, change: Values, factor: Expression = ONE) -> Array:
        """Over the batch, the groups and the elements of a mean; each row's times a factor."""
        return self.of(
            lambda values: factor * self.outcome.mean(values), self.outcome.inner, change
        )

    def of(
        self, f: Callable[[Values], Expression], inner: Axes, change: Values | None = None
    ) -> Array:
        """The average of any function of a row, over the batch, the groups and its elements."""
        _, codes, shares, axis = self.groups
        data = _with_derived(self.model, self.fixed | (change or {}))
        moved = _moved(self.model, self.outcome, set(data))
        rows = Rows(self.answer.story)

        def average(values: Values, batch: Axis) -> Expression:
            before = rows.carried(values, batch, self.outcome.needs)
            each = f(relocated(self.model, before, before | data, moved))
            return op.scatter(op.scale(shares, each), {axis: codes}, (self.outcome.axis,))

        array = self.answer.over_batch(average, (axis, *inner), size_of(inner))
        return array.reshape(len(array), axis.size, -1)

    def table(
        self, arrays: list[Array], level: pd.Index | None, prob: float, scale: Scale
    ) -> pd.DataFrame:
        """`level` labels the arrays."""
        table = self.answer.table(np.stack(arrays, axis=2).reshape(len(arrays[0]), -1), prob, scale)
        levels = [*self.groups[0], *([] if level is None else [level]), *self.outcome.inner_labels]
        table.index = crossed(levels)
        return table


def averages(
    answer: Answer, outcome: str | None, by: str | None, at: Mapping[str, Any] | None
) -> Averages:
    refuse_reduced(answer.story, "an average over the rows")
    if not isinstance(at, Mapping | None):
        raise GenstoryError("at maps columns to values.", fix='Write at={"age": 40}.')
    line = outcome_of(answer.story.model, outcome)
    fixed = {
        x: y
        for name, value in (at or {}).items()
        for x, y in _set(_inputs(line, name), value).items()
    }
    return Averages(answer, line, by, fixed)


def means(of: Averages, name: str, values: Any, prob: float) -> pd.DataFrame:
    inputs = _inputs(of.outcome, name)
    levels = _levels(of, inputs) if values is None else tuple(map(as_label, np.atleast_1d(values)))
    if levels is None:
        fix = f'Give some of its values, as in means("{name}", values=[1, 2]), or use effects.'
        raise GenstoryError(f"{name} holds numbers, and so has no labels to set it to.", fix=fix)
    scale = of.outcome.scale
    scale = Scale(float(np.min(scale.lower)), float(np.max(scale.upper)), scale.link)
    arrays = [of.at(_set(inputs, level)) for level in levels]
    return _checked(of, inputs, of.table(arrays, pd.Index(levels, name=name), prob, scale))


def effects(of: Averages, name: str, prob: float) -> pd.DataFrame:
    inputs = _inputs(of.outcome, name)
    if (levels := _levels(of, inputs)) is None:
        arrays, level = [_slopes(of, inputs[0], name)], pd.Index([name], name="effect")
    else:
        if len(levels) < 2:
            raise DataError(
                "it has one label only.", column=name, fix="Choose a column that varies."
            )
        first, *others = (of.at(_set(inputs, level)) for level in levels)
        arrays = [other - first for other in others]
        level = pd.Index([f"{other} - {levels[0]}" for other in levels[1:]], name=name)
    return _checked(
        of, inputs, of.table(arrays, None if of.by and levels is None else level, prob, Scale())
    )


def _checked(of: Averages, inputs: list[DataInput], table: pd.DataFrame) -> pd.DataFrame:
    """A mean for each label of a random effect is mostly that effect, whose mode has no error."""
    groupings = {unknown.axes[0].name for unknown in of.model.latents if unknown.axes}
    is_of_modes = isinstance(of.answer, PointAnswer) and inputs[0].column in groupings
    return without_errors(table, "latent") if is_of_modes else table


def _slopes(of: Averages, source: DataInput, name: str) -> Array:
    data = of.model.rows[source.symbol]
    here, step = of.fixed.get(source.symbol, data), _STEP * (float(np.std(data.detail)) or 1.0)
    steps = constant(step)
    if np.all(here.detail > 0):  # which a log or a root may need
        steps = op.minimum(steps, _STEP * here)

    def slopes(size: Expression) -> Array:
        up, down = (of.at({source.symbol: here + side * size}, 0.5 / size) for side in (1, -1))
        return np.asarray(up - down)

    fine, coarse = slopes(steps), slopes(2 * steps)
    spread = np.nanmax(np.abs(fine), initial=0.0)
    if np.any(np.abs(fine - coarse) > _SMOOTH * spread) or not np.any(fine):
        raise GenstoryError(
            f"the mean has no slope in {name}: it is flat, or it jumps.",
            fix=f'Compare some values instead: means("{name}", values=[1, 2]).',
        )
    return fine


def columns_of(outcome: Outcome) -> list[str]:
    """The columns that have effects: all but the outcome, its trials and the latents' groups."""
    model, distribution = outcome.model, outcome.variable.distribution
    lines = [v for v in model.variables if v.symbol in outcome.needs and not v.is_observed]
    used = {*outcome.needs, *(x for line in lines for x in needs(line))}
    used |= {
        x.formula
        for x in model.data_inputs
        if x.groups and x.symbol in used and x.formula is not None
    }
    used -= {
        distribution.arguments[a.name] for a in distribution.family.arguments if a.role == "trials"
    }
    others = {outcome.variable.name, *(axis.name for u in model.latents for axis in u.axes)}
    columns = (x.column for x in model.data_inputs if x.symbol in used and x.column)
    return [name for name in dict.fromkeys(columns) if name not in others]


def _inputs(outcome: Outcome, name: str) -> list[DataInput]:
    """The data symbols of a column: it may stand as numbers and as labels too."""
    model = outcome.model
    inputs = [
        x for x in model.data_inputs if x.column and canonical(x.column) == canonical(str(name))
    ]
    columns = [
        x.column for x in model.data_inputs if x.column and x.column != outcome.variable.name
    ]
    if not inputs or inputs[0].column == outcome.variable.name:
        fix = suggestion(str(name), columns, f"Choose among {listed(dict.fromkeys(columns))}.")
        raise GenstoryError(
            f"{name} is not a column that {outcome.variable.name} depends on.", fix=fix
        )
    if any(len(x.axes) > 1 for x in inputs):
        fix = f"Name its elements as columns, and gather them: {name} = [first, second]."
        raise GenstoryError(f"{name} is a vector, and this takes one number a row.", fix=fix)
    return inputs


def _levels(of: Averages, inputs: list[DataInput]) -> tuple[Label, ...] | None:
    """The column's labels; 0 and 1 count as labels."""
    if labels := next((x.labels for x in inputs if x.labels), None):
        return labels
    return (0, 1) if set(np.unique(of.model.rows[inputs[0].symbol].detail)) == {0, 1} else None


def _set(inputs: list[DataInput], value: object) -> Values:
    label = as_label(value)

    def coded(source: DataInput) -> float:
        if source.labels is None and isinstance(label, Real):
            return float(label)
        if source.labels is None or label not in source.labels:
            allowed = listed(source.labels, 12) if source.labels else "one number"
            message = f"it cannot be set to {value!r}."
            raise DataError(message, column=source.column, allowed=allowed, fix="Mend the value.")
        return source.labels.index(label)

    return {source.symbol: constant(coded(source)) for source in inputs}


def _with_derived(model: BoundModel, change: Values) -> Values:
    """The change, and what follows from it for the data that are worked out from columns."""
    change = dict(change)
    for derived in model.data_inputs:
        if derived.formula is None or not set(symbols_in(derived.formula)) & set(change):
            continue
        if derived.lookup is not None:
            raise GenstoryError(
                "an exact Gaussian process has values at the fitted inputs alone.",
                fix="Use evaluate or predict with new rows, or give the GP terms=.",
            )
        x = op.substitute(derived.formula, {**model.rows, **change})
        if derived.groups and (rows := row_axis(x.axes)):
            codes = {axis: model.rows[code] for axis, code in derived.groups}
            x = op.scatter(x, codes, (rows,)) / op.scatter(ONE, codes, (rows,))
        change[derived.symbol] = x
    return change


def _moved(model: BoundModel, outcome: Outcome, changed: set[Expression]) -> tuple[Unknown, ...]:
    """The unknowns through whose locations the change reaches the outcome."""
    wanted, moved = set(outcome.needs), []
    for variable in reversed(model.variables):
        wanted |= (
            set(needs(variable))
            if variable.symbol in wanted and not variable.is_observed
            else set()
        )
    unknowns = {unknown.symbol: unknown for unknown in model.unknowns if unknown.symbol in wanted}
    for line in model.variables:
        if (unknown := unknowns.get(line.symbol)) is None or not changed & set(needs(line)):
            continue
        if location_of(line) is None:
            raise GenstoryError(
                f"the column acts through {unknown.name}, which is held at its fitted value.",
                fix="Compare predictions for new rows that differ in that column.",
            )
        moved.append(unknown)
        changed = changed | {unknown.symbol}
    return tuple(moved)
