"""Draws and data as the DataTree that ArviZ takes, with the story's own names and labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes
from genstory.algebra.expression import symbols_in
from genstory.backend.pymc.source.variables import free_variables
from genstory.model.bound import BoundModel
from genstory.model.curves import evaluated
from genstory.model.labelling import labelled
from genstory.plan.discrete.recovery import Responsibility
from genstory.plan.modes import Values
from genstory.results import FOR_PYMC

# How independent blocks' statistics combine; the rest keep the worst block's.
_MERGES: dict[str, Callable[[Any, Any], Any]] = {
    "lp": np.add,
    "energy": np.add,
    "n_steps": np.add,
    "step_size": np.minimum,
    "acceptance_rate": np.minimum,
}


def _over_batch(batch: Axes) -> dict[str, Array]:
    return {axis.name: np.arange(axis.size) for axis in batch}


def posterior_group(model: BoundModel, values: Values, batch: Axes) -> xr.Dataset:
    """Every reported quantity whose unknowns all have draws."""
    whole = {unknown.name for unknown in model.unknowns if unknown.is_discrete}
    draws = {}
    for quantity in model.filled.reported:
        if all(source in values for source in symbols_in(quantity.value)):
            axes = (*batch, *quantity.axes)
            array = op.substitute(quantity.value, values).array(axes)
            draws[quantity.name] = labelled(model, _copy(array, quantity.name in whole), axes)
    return xr.Dataset({**draws, **_for_pymc(model, values, batch)}, coords=_over_batch(batch))


def _copy(array: Array, is_discrete: bool) -> Array:
    """As integers, if they are a discrete unknown's values and all whole."""
    if is_discrete:
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int64, order="C")
        if np.array_equal(whole, array):
            return whole
    return np.array(array, order="C")


def _for_pymc(model: BoundModel, values: Values, batch: Axes) -> dict[str, xr.DataArray]:
    """The PyMC model's free variables that the story does not name, which its samplers read."""
    draws = {}
    for source, free in free_variables(model).items():
        if source in values and (free.places or free.standard or free.unknown.is_hidden):
            axes = (*batch, *free.axes)
            (value,) = evaluated([free.value], {**model.rows, **values})
            array = _copy(value.array(axes), free.unknown.is_discrete)
            named = replace(model, labels={**model.labels, **free.coordinates})
            draws[free.name] = labelled(named, array, axes)
            draws[free.name].attrs[FOR_PYMC] = 1
    return draws


def statistics_group(parts: Sequence[Mapping[str, Array]], batch: Axes) -> xr.Dataset:
    coordinates = _over_batch(batch)
    merged = {"diverging": np.zeros([axis.size for axis in batch], dtype=bool)}
    for name in dict.fromkeys(name for part in parts for name in part):
        by_block = [part[name] for part in parts if name in part]
        merged[name] = reduce(_MERGES.get(name, np.maximum), by_block)
    return xr.Dataset({name: (list(coordinates), x) for name, x in merged.items()}, coordinates)


def responsibility_groups(
    model: BoundModel, shares: Sequence[Responsibility]
) -> dict[str, xr.Dataset]:
    """The posterior probability of each value of the discrete unknowns that were summed out."""
    probabilities = {}
    for share in (share for share in shares if not share.unknown.is_hidden):
        name, labels = share.unknown.name, share.unknown.labels
        states = [labels[state] for state in share.states] if labels else share.states
        like = labelled(model, share.probabilities[..., 0], share.unknown.axes)
        last = {f"{name}_value": states}
        probabilities[name] = xr.DataArray(
            share.probabilities, {**like.coords, **last}, (*like.dims, *last)
        )
    return {"responsibilities": xr.Dataset(probabilities)} if probabilities else {}


def data_groups(model: BoundModel) -> dict[str, xr.Dataset]:
    """Outcomes and inputs. Labels are positions among those in the `labels` attribute."""
    observed = {variable.symbol: variable for variable in model.observed}
    groups: dict[str, dict[str, xr.DataArray]] = {"observed_data": {}, "constant_data": {}}
    for data_input in model.data_inputs:
        variable = observed.get(data_input.symbol)
        name = variable.name if variable else data_input.column
        if name is None or data_input.symbol not in model.rows:
            continue
        array = model.rows[data_input.symbol].array(data_input.axes)
        if variable and variable.missing.detail.any():
            array = np.where(variable.missing.array(data_input.axes), np.nan, array)
        elif data_input.labels is not None or (variable and variable.distribution.is_discrete):
            array = array.astype(np.int64)
        labels = data_input.labels
        if labels is not None and array.dtype.kind == "i" and not _has_text(labels):
            array, labels = np.asarray(labels)[array], None
        column = labelled(model, array, data_input.axes)
        if labels is not None:
            column.attrs["labels"] = [str(label) for label in labels]
        groups["observed_data" if variable else "constant_data"].setdefault(name, column)
    return {group: _dataset(columns) for group, columns in groups.items() if columns}


def _has_text(labels: Sequence[object]) -> bool:
    return any(isinstance(label, str | bool) for label in labels)


def _dataset(columns: Mapping[str, xr.DataArray]) -> xr.Dataset:
    """A DataTree takes no slash in a name, and no variable that is named as a dimension is."""
    taken = {dimension for column in columns.values() for dimension in column.dims}
    names = {name: name.replace("/", "∕") + "_value" * (name in taken) for name in columns}
    return xr.Dataset({names[name]: column for name, column in columns.items()})
