"""The data symbols of a model, made as the story asks for them, with their values."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, Axis, ordered, shape_of, size_of, without
from genstory.algebra.expression import ZERO, Expression, constant, symbol, symbols_in
from genstory.binder.resolve.columns import not_numeric
from genstory.data.columns.table import Column, Label
from genstory.errors import DataError, listed
from genstory.model.bound import DataInput


class DataInputs:
    def __init__(
        self,
        columns: Mapping[str, Column],
        labels: Mapping[str, tuple[Label, ...]],
        bounds: Collection[str] = (),
    ) -> None:
        """`bounds` are the columns in which infinity means no bound."""
        self.columns, self.labels, self.bounds = columns, labels, bounds
        self.made: dict[Expression, DataInput] = {}
        self.rows: dict[Expression, Expression] = {}
        self.missing: dict[Expression, Expression] = {}
        self._keys: dict[object, Expression] = {}

    def value(self, x: Expression) -> Expression:
        """The expression with the data put in."""
        return op.substitute(x, self.rows)

    def missing_in(self, x: Expression) -> Expression:
        """Where the expression rests on a missing value; a constant."""
        with_nan = {
            s: op.where(self.missing[s], np.nan, self.rows[s])
            for s in symbols_in(x)
            if s in self.missing
        }
        if all(self.missing[source].equals(0) for source in with_nan):
            return ZERO
        propagated = op.substitute(x, {**self.rows, **with_nan})
        is_missing = np.isnan(propagated.detail) & ~np.isnan(self.value(x).detail)
        return constant(is_missing, propagated.axes)

    def numbers(self, name: str, axes: Axes) -> Expression:
        column = self.columns[name]
        if not column.is_numeric:
            raise not_numeric(column)
        is_new = (name, None) not in self._keys
        if is_new and name not in self.bounds and np.isinf(column.values).any():
            at = np.argwhere(np.atleast_1d(np.isinf(column.values)))[0]
            raise column.fault(
                at, "{} is not finite.", "finite numbers", "Mend the entry or leave it empty."
            )
        return self._from_column(name, axes, None, column.values)

    def codes(self, name: str, axes: Axes, labels: tuple[Label, ...]) -> Expression:
        """Each entry's position among the labels."""
        column = self.columns[name]
        present, codes = column.factorised
        places = {label: place for place, label in enumerate(labels)}
        for code, label in enumerate(present):
            if label not in places:
                at = np.argwhere(np.atleast_1d(codes) == code)[0]
                raise column.fault(
                    at, "{} is not among its labels.", listed(labels, 12), "Mend the entry."
                )
        return self._from_column(
            name, axes, labels, np.array([*map(places.get, present), np.nan])[codes]
        )

    def _from_column(
        self, name: str, axes: Axes, labels: tuple[Label, ...] | None, values: Array
    ) -> Expression:
        if (name, labels) not in self._keys:
            column = self.columns[name]
            if column.missing.all():
                fix = "Fill it in, or leave it out of the story."
                raise DataError(
                    "it has no values.", column=column.name, source=column.source, fix=fix
                )
            data_input = DataInput(self._symbol(name, axes), axes, name, labels)
            self._keys[name, labels] = self._add(data_input, values, column.missing)
        return self._keys[name, labels]

    def derived(self, name: str, formula: Expression, axes: Axes) -> Expression:
        """A symbol of its own for a definition that is drawn."""
        if name not in self._keys:
            data_input = DataInput(self._symbol(name, axes), axes, formula=formula)
            missing = self.missing_in(formula).array(axes).astype(bool)
            self._keys[name] = self._add(data_input, self.value(formula).array(axes), missing)
        return self._keys[name]

    def fixed(self, name: str, values: Array, axis: Axis) -> Expression:
        """Numbers that are data, though no column."""
        return self._add(DataInput(self._symbol(name, (axis,)), (axis,)), values, np.array(False))

    def lookup(self, name: str, inputs: Expression, positions: Array, axes: Axes) -> Expression:
        """The positions of the stacked inputs among those of a Gaussian process."""
        key = (name, inputs, positions.tobytes())
        if key not in self._keys:
            labels = tuple(range(int(positions.max()) + 1))
            source, behind = self._symbol(name, axes), op.total(inputs, without(inputs.axes, axes))
            made = DataInput(source, axes, None, labels, behind, lookup=inputs)
            self._keys[key] = self._add(made, positions, np.array(False))
        return self._keys[key]

    def within(
        self, source: Expression, groups: Sequence[tuple[Axis, Expression]], rows: Axis
    ) -> Expression:
        """A column's one value within each group."""
        key = (source, tuple(groups))
        if key in self._keys:
            return self._keys[key]
        group_axes = tuple(axis for axis, _ in groups)
        inner = without(source.axes, (rows,))
        codes = [self.value(code).array((rows,)).astype(int) for _, code in groups]
        cells = np.ravel_multi_index(codes, shape_of(group_axes))
        values = self.rows[source].array((rows, *inner))
        table = np.zeros((size_of(group_axes), *shape_of(inner)))
        table[cells[::-1]] = values[::-1]
        data_input, group = self.made[source], listed(axis.name for axis in group_axes)
        varies, empty = (
            np.argwhere(table[cells] != values),
            np.setdiff1d(np.arange(len(table)), cells),
        )
        name = data_input.column or str(source.detail)
        if len(varies) and data_input.column:
            fix = f"Use it in a line about rows, or give each {group} one value."
            raise self.columns[name].fault(
                varies[0],
                f"{{}} differs from an earlier value in the same {group}.",
                f"one value for each {group}",
                fix,
            )
        if len(varies) or len(empty):
            fix = f"Give each {group} a row and one value."
            raise DataError(f"it has no one value for each {group}.", column=name, fix=fix)
        axes = (*group_axes, *inner)
        made = DataInput(
            self._symbol(f"{name}_by_{group_axes[0].name}", axes),
            axes,
            None,
            data_input.labels,
            source,
            tuple(groups),
        )
        self._keys[key] = self._add(made, table.reshape(shape_of(axes)), np.array(False))
        return self._keys[key]

    def _symbol(self, name: str, axes: Axes) -> Expression:
        taken = {made.detail for made in self.made}
        while name in taken:
            name += "_"
        return symbol(name, ordered(axes))

    def _add(self, data_input: DataInput, values: Array, missing: Array) -> Expression:
        has_missing = bool(missing.any())
        if has_missing:  # any real entry will do as a stand-in
            values = np.where(missing, values[~missing].flat[0], values)
        self.made[data_input.symbol] = data_input
        self.rows[data_input.symbol] = constant(values, data_input.axes)
        self.missing[data_input.symbol] = (
            constant(missing, data_input.axes) if has_missing else ZERO
        )
        return data_input.symbol
