"""The rows that a quantity is worked out on: those that were fitted, or new ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axis, shape_of, without
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.algebra.pushing import push_takes_to
from genstory.data.columns.table import Column
from genstory.errors import DataError, GenstoryError, listed
from genstory.fitted import BoundStory
from genstory.model.bound import BoundModel
from genstory.plan.density.factors import references
from genstory.workflow.forward.conditioned import is_lag
from genstory.workflow.forward.curves import expected_at_new_inputs
from genstory.workflow.forward.newrows import Extended, extend
from genstory.workflow.forward.values import Values, row_axis, used_columns
from genstory.workflow.quantities.answer import Answer, PosteriorAnswer, location_of, require

_SEED_STREAM = 13  # keeps the draws for new labels apart from the fit's other random numbers


@dataclass(frozen=True, eq=False)
class Rows:
    story: BoundStory
    extended: Extended | None = None
    rng: np.random.Generator | None = None  # draws new labels' effects; else they are typical

    @property
    def model(self) -> BoundModel:
        return self.extended.model if self.extended else self.story.model

    def places(self, axis: Axis) -> Array:
        return self.extended.new_rows(axis) if self.extended else np.arange(axis.size)

    def index(self, axis: Axis) -> pd.Index:
        """The labels that pandas gave the rows, or their positions."""
        count = len(self.places(axis))
        columns = self.extended.given if self.extended else self._columns
        indexes = (c.index for c in columns.values() if c.index is not None)
        return next((index for index in indexes if len(index) == count), pd.RangeIndex(count))

    def carried(self, values: Values, batch: Axis, needed: Sequence[Expression]) -> Values:
        """The data, and the answer's values over this model's labels."""
        if self.extended is None:
            return require(values | dict(self.model.rows), needed)
        per_row = [u.name for u in self.model.latents if u.symbol in needed and row_axis(u.axes)]
        if per_row:
            message = f"new rows have no value of {listed(per_row)}, which is drawn for each row."
            raise GenstoryError(message, fix="Use predict, which draws it.")
        if self.rng is not None:
            return require(self.extended.conditioned(values, batch, self.rng).values, needed)
        values, unseen = expected_at_new_inputs(
            self.model, *self.extended.carried(values), batch, values
        )
        for variable in self.model.variables:
            if variable.symbol in unseen and (location := location_of(variable)) is not None:
                typical = op.substitute(location, values)
                values[variable.symbol] = op.where(
                    unseen[variable.symbol], typical, values[variable.symbol]
                )
        return require(values, needed)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return used_columns(self.story.model, self.story.table)

    @cached_property
    def _masks(self) -> Values:
        """Where the data have stand-ins."""
        if self.extended:
            return self.extended.masks
        inputs = ((x, self._columns.get(x.column or "")) for x in self.model.data_inputs)
        masks = {
            x.symbol: constant(column.missing.reshape(shape_of(x.axes)), x.axes)
            for x, column in inputs
            if column and x.axes and column.missing.any()
        }
        return masks | {v.symbol: v.missing for v in self.model.observed if v.missing.axes}

    def is_known(self, roots: Sequence[Expression], axis: Axis) -> Array:
        """For each row, whether the data hold all that the expressions take."""
        sources = [x for x in symbols_in(*roots) if x in self._masks and axis in x.axes]
        others = {x: y for x, y in self.model.rows.items() if x not in sources}
        pushed = (push_takes_to(x, sources) for x in op.substitute_all(roots, others))
        hits = (op.substitute(r, self._masks) for x in pushed for r in references(x, sources))
        lacks = op.add_all(op.largest(hit, without(hit.axes, (axis,))) for hit in hits)
        for lag in filter(is_lag, postorder(roots)):  # a row with no past points at itself
            earlier = (
                op.substitute(lag.arguments[1 + lag.detail.index(axis)], others)
                if axis in lag.detail
                else None
            )
            if earlier is not None and earlier.is_constant and earlier.axes == (axis,):
                lacks = lacks + constant(_has_no_past(earlier.array()), (axis,))
        known = lacks.array((axis,))[self.places(axis)] == 0
        if self.extended and not known.any():
            names = listed(dict.fromkeys(str(x.detail) for x in sources))
            raise DataError(f"the new rows lack {names}.", fix="Add what they lack as columns.")
        return np.asarray(known)


def _has_no_past(earlier: Array) -> Array:
    """The rows whose lag was cut short at the first row."""
    steps = np.arange(len(earlier)) - earlier
    return np.asarray((earlier == 0) & (steps < steps[-1]))


def rows_of(answer: Answer, new: object, story: BoundStory | None = None) -> Rows:
    """`story` is the answer's own with more definitions, if it needs them."""
    story = story or answer.story
    if new is None:
        return Rows(story)
    if isinstance(answer, PosteriorAnswer):
        rng = np.random.default_rng([answer.story.settings.seed, _SEED_STREAM])
        return Rows(story, extend(story, new), rng)
    return Rows(story, extend(story, new))


def refuse_reduced(story: BoundStory, what: str) -> None:
    if story.table.is_reduced:
        message = f"{what} needs the rows, and this answer kept only {story.table.kept}."
        raise GenstoryError(message, fix="Fit rows that are held in memory.")
