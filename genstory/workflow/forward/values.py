"""From a fit's labelled results back to constants for the model's symbols, and onward to labels."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from genstory.algebra.axes import BATCH, ROW, Array, Axes, Axis, shape_of, size_of
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.algebra.linear import affine, elements_of
from genstory.binder.resolve.columns import match_columns, read_column
from genstory.binder.resolve.script import Script
from genstory.data.columns.table import Column, Label, Table
from genstory.errors import GenstoryError
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, RandomVariable, Unknown, dimension_name
from genstory.model.zero_sum import FREE

type Values = dict[Expression, Expression]


def batch_axis(size: int) -> Axis:
    return Axis(BATCH, " sample", size)


def row_axis(axes: Sequence[Axis]) -> Axis | None:
    return next((axis for axis in axes if axis.kind == ROW), None)


def posterior_of(fitted: Fitted) -> xr.Dataset:
    draws = fitted.idata["posterior"].to_dataset() if "posterior" in fitted.idata else xr.Dataset()
    if fitted.model.unknowns and not draws.data_vars:
        fix = "Give every parameter a proper prior; the fit's notices say which lack one."
        raise GenstoryError("this fit has no posterior.", fix=fix)
    return draws


def sample_shape(fitted: Fitted) -> tuple[int, int]:
    return fitted.settings.chains, fitted.settings.draws


def posterior_values(model: BoundModel, posterior: xr.Dataset, batch: Axis) -> Values:
    """Each unknown's draws, chain after chain. One that was not sampled is left out."""
    arrays = {}
    for quantity in model.reported:
        if quantity.name in posterior:
            dims = map(dimension_name, quantity.axes)
            draws = posterior[quantity.name].transpose("chain", "draw", *dims).values
            arrays[quantity.name] = draws.reshape(-1, *draws.shape[2:])[: batch.size]
    return _values(model, arrays, (batch,))


def point_values(model: BoundModel, point: Mapping[str, Any]) -> Values:
    """An estimate's values; NaN where it has none, or nothing if it could be a position."""
    values = _values(model, {name: np.asarray(value) for name, value in point.items()}, ())
    discrete = {unknown.symbol for unknown in model.parameters if unknown.is_discrete}
    return {
        source: constant(np.where(np.isfinite(x.detail), x.detail, np.nan), x.axes)
        for source, x in values.items()
        if source not in discrete or np.isfinite(x.detail).all()
    }


def _values(model: BoundModel, arrays: Mapping[str, Array], lead: Axes) -> Values:
    values: Values = {}
    for unknown in model.unknowns:
        if unknown.is_hidden:
            values |= _joined(model, unknown, arrays, lead)
        elif unknown.name in arrays:
            codes = _coded(unknown.labels, arrays[unknown.name])
            values[unknown.symbol] = constant(codes, (*lead, *unknown.axes))
    return values


def _coded(labels: tuple[Label, ...] | None, array: Array) -> Array:
    if labels is None:
        return array
    is_text = array.dtype.kind in "OUST"
    if not is_text and any(isinstance(label, str) for label in labels):
        return array
    codes = np.full(array.shape, np.nan)
    for place, label in enumerate(labels):
        codes[array.astype(str) == str(label) if is_text else array == label] = place
    return codes


def _joined(model: BoundModel, unknown: Unknown, arrays: Mapping[str, Array], lead: Axes) -> Values:
    """A joint draw, put together from the parts through which it is reported."""
    source = unknown.symbol
    flat = np.full((size_of(lead), size_of(source.axes)), np.nan)
    filled = np.zeros(size_of(source.axes), dtype=bool)
    for part in model.definitions:
        if part.name not in arrays or symbols_in(part.value) != [source]:
            continue
        form = affine(part.value, [source])
        elements = elements_of(form, part.axes) if form and form.offset.equals(0) else None
        if elements and np.all(elements[2] == 1):
            reported = constant(arrays[part.name], (*lead, *part.axes))
            flat[:, elements[1]] = np.reshape(reported.detail, (size_of(lead), -1))
            filled[elements[1]] = True
        elif form and source.detail == part.name + FREE:  # a rotation
            flat[:] = np.reshape(arrays[part.name], (size_of(lead), -1)) @ form.design(
                part.axes, [source]
            )
            filled[:] = True
    axes = (*lead, *source.axes)
    return {source: constant(flat.reshape(shape_of(axes)), axes)} if filled.all() else {}


def layout(model: BoundModel, source: Expression) -> tuple[Axes, tuple[Label, ...] | None]:
    """A symbol's axes in the story's order, and the labels that its values are positions among."""
    named = (*model.unknowns, *model.data_inputs)
    return next((o.axes, o.labels) for o in named if o.symbol is source)  # type: ignore[attr-defined]


def class_labels(model: BoundModel, variable: RandomVariable) -> tuple[Label, ...] | None:
    """The labels of a variable that picks a class."""
    if variable.distribution.family.is_binary and variable.value is variable.symbol:
        return layout(model, variable.symbol)[1] or (0, 1)
    return layout(model, variable.symbol)[1] if variable.distribution.family.labelled else None


def text_labels(model: BoundModel, name: str) -> tuple[Label, ...] | None:
    """The labels of an unknown that results report by position, since they are not numbers."""
    labels = next((u.labels for u in model.unknowns if u.name == name), None)
    return labels if any(isinstance(label, str) for label in labels or ()) else None


def decoded(codes: Array, labels: tuple[Label, ...] | None, is_whole: bool = False) -> Array:
    """Values as the user knows them: labels for positions, and integers for counts."""
    known = np.isfinite(codes)
    if labels is None:
        fits = is_whole and np.all(np.abs(codes) < 2.0**62) and np.all(codes == np.floor(codes))
        return codes.astype(np.int64) if fits else np.array(codes)
    texts = any(isinstance(label, str) for label in labels)
    values = np.array(labels, dtype=object if texts else None)[
        np.where(known, codes, 0).astype(int)
    ]
    return np.asarray(values if known.all() else np.where(known, values, None if texts else np.nan))


def is_whole(variable: RandomVariable) -> bool:
    return variable.distribution.is_discrete and variable.value is variable.symbol


def own_functions(script: Script) -> dict[str, Any]:
    """In the form of `functions=`."""
    return {function.name: function.given for function in script.functions.values()}


def table_of(columns: Mapping[str, Column]) -> Table:
    return Table({name: partial(columns.__getitem__, name) for name in columns})


def used_columns(model: BoundModel, table: Table) -> dict[str, Column]:
    """The columns behind a model, under the story's names."""
    matches = match_columns(list(model.headers), (), table)[0]
    return {name: read_column(name, match, table, {}) for name, match in matches.items()}
