"""The data behind an observed line, and that line at other values of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis, shape_of
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.errors import GenstoryError, listed, suggestion
from genstory.model.bound import BoundModel, DataInput, RandomVariable
from genstory.names import canonical
from genstory.report.tables.words import element_label, number
from genstory.workflow.forward.conditioned import looks_back
from genstory.workflow.forward.values import row_axis


@dataclass(frozen=True, eq=False)
class Input:
    """One number a row: a column, or one element of a column of vectors."""

    data_input: DataInput
    index: tuple[int, ...]
    label: str
    values: Array

    @property
    def levels(self) -> Array:
        return np.unique(self.values)

    @property
    def is_factor(self) -> bool:
        return self.data_input.labels is not None or len(self.levels) <= 2

    @property
    def typical(self) -> float:
        return self.typical_in(slice(None))

    def typical_in(self, rows: Array | slice) -> float:
        """The commonest level in these rows, or their mean."""
        levels, counts = np.unique(self.values[rows], return_counts=True)
        return float(levels[counts.argmax()] if self.is_factor else self.values[rows].mean())

    def is_typical_of(self, rows: Array) -> bool:
        """Whether these rows have the level that is commonest overall, or span the overall mean."""
        values, typical = self.values[rows], self.typical
        return bool(
            typical in values if self.is_factor else values.min() <= typical <= values.max()
        )

    def text(self, value: float) -> str:
        labels = self.data_input.labels
        return f"{self.label} = {labels[int(value)] if labels else number(value)}"


def data_input_of(model: BoundModel, symbol: Expression) -> DataInput:
    return next(data_input for data_input in model.data_inputs if data_input.symbol is symbol)


def outcomes(model: BoundModel, name: str | None, with_rows: bool = True) -> list[RandomVariable]:
    """The named observed line; or all, the last of the story first. Those with rows come first."""
    variables = [variable for variable in model.observed[::-1] if row_axis(variable.axes)]
    variables += (
        []
        if with_rows
        else [variable for variable in model.observed[::-1] if variable not in variables]
    )
    if name is None and variables:
        return variables
    names = [variable.name for variable in variables]
    matches = [
        variable for variable in variables if canonical(variable.name) == canonical(str(name))
    ]
    if not matches:
        choices = f"Choose among {listed(names)}." if names else 'Use kind="comparison".'
        what = "the story has no outcome" if name is None else f"{name} is not an outcome"
        raise GenstoryError(
            f"{what}{' with rows' * with_rows}.", fix=suggestion(str(name), names, choices)
        )
    return matches


def row_weights(model: BoundModel, variable: RandomVariable) -> Array:
    """How many times each row counts: not at all, unless all of its value is there."""
    rows = row_axis(variable.axes)
    assert rows is not None
    counts = op.substitute(variable.counted, model.rows)
    return np.asarray(-op.largest(-counts, set(counts.axes) - {rows}).array((rows,)))


def complete_rows(model: BoundModel, variable: RandomVariable) -> Array:
    """The rows that count and have all their inputs: a missing value's data are a stand-in."""
    rows, used = row_axis(variable.axes), set(symbols_in(*variable.inputs()))
    parents = (other for other in model.observed if other.symbol in used and other is not variable)
    missing = op.add_all(op.largest(p.missing, set(p.missing.axes) - {rows}) for p in parents)
    assert rows is not None
    return np.asarray((row_weights(model, variable) > 0) & (missing.array((rows,)) == 0))


def expanded(model: BoundModel, x: Expression, kept: Iterable[Expression] = ()) -> Expression:
    """The expression in terms of columns, where it used data made from them.

    An exact process is then indexed by its inputs themselves, and needs `between_inputs`.
    """
    made = {
        f.symbol: f.formula for f in model.data_inputs if f.formula is not None and not f.groups
    }
    made |= {f.symbol: f.lookup for f in model.data_inputs if f.lookup is not None}
    for symbol in kept:
        made.pop(symbol, None)
    while set(symbols_in(x)) & set(made):
        x = op.substitute(x, made)
    return x


def inputs_in(
    model: BoundModel, roots: Sequence[Expression], rows: Axis, kept: Array
) -> list[Input]:
    """The inputs in the expressions, over the rows that are kept."""
    used, inputs = set(symbols_in(*roots)), []
    for data_input in model.data_inputs:
        if data_input.symbol in used and rows in data_input.axes:
            inner = tuple(axis for axis in data_input.axes if axis != rows)
            values = model.rows[data_input.symbol].array((*inner, rows))
            for index in np.ndindex(shape_of(inner)):
                labels = (model.coordinate(axis)[k] for axis, k in zip(inner, index, strict=True))
                label = element_label(data_input.column or str(data_input.symbol.detail), labels)
                inputs.append(Input(data_input, index, label, values[index][kept]))
    return inputs


def named(inputs: Sequence[Input], name: str) -> Input:
    labels = [column.label for column in inputs]
    for column in inputs:
        if canonical(column.label) == canonical(str(name)):
            return column
    choices = f"Choose among {listed(labels)}." if labels else "It has none."
    fix = suggestion(str(name), labels, choices)
    raise GenstoryError(f"{name} is not an input that can be plotted here.", fix=fix)


def ties_rows(model: BoundModel, roots: Sequence[Expression]) -> bool:
    """Whether the expressions use other rows, or a latent that only the fitted rows have."""
    lagged = any(map(looks_back, postorder(roots)))
    return lagged or any(a.kind == ROW for u in model.unknowns_in(roots) for a in u.axes)


def placed(
    model: BoundModel, inputs: Sequence[Input], given: Mapping[Input, Expression]
) -> dict[Expression, Expression]:
    """The data symbols, with the inputs at the given values and the others at typical ones."""
    change = dict(model.rows)
    for data_input in dict.fromkeys(column.data_input for column in inputs):
        axes = tuple(axis for axis in data_input.axes if axis.kind != ROW)
        typical, moved = np.zeros(shape_of(axes)), []
        for column in (column for column in inputs if column.data_input is data_input):
            if column in given:
                mask = np.zeros(shape_of(axes))
                mask[column.index] = 1
                moved.append(constant(mask, axes) * given[column])
            else:
                typical[column.index] = column.typical
        change[data_input.symbol] = op.add_all([constant(typical, axes), *moved])
    return change


def held_note(inputs: Sequence[Input], moving: Iterable[Input | None]) -> str:
    held = [column.text(column.typical) for column in inputs if column not in set(moving)]
    return f"Held at the mean or the commonest value: {listed(held, 4)}." if held else ""
