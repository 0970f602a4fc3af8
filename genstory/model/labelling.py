"""Constants to labelled arrays in the story's own order, and users' values back to constants."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.algebra.axes import ROW, Array, Axes, Axis, shape_of
from genstory.algebra.expression import Expression, constant
from genstory.data.columns.table import Label, as_label
from genstory.errors import GenstoryError, listed, suggestion
from genstory.model.bound import BoundModel, Unknown, dimension_name
from genstory.model.zero_sum import FREE, free_numbers
from genstory.names import canonical

if TYPE_CHECKING:
    import xarray as xr

_ROUNDING = 0.01  # of their total size, by which effects that were typed may miss a sum of zero


def labelled(
    model: BoundModel, array: Array, axes: Axes, name: str | None = None
) -> "xr.DataArray":
    """An array over the axes, with their labels as coordinates."""
    import xarray as xr

    def coordinate(axis: Axis) -> Array:
        labels = model.coordinate(axis) if axis.kind != ROW and axis.name in model.labels else None
        if labels is None:
            return np.arange(axis.size)
        texts = any(isinstance(label, str) for label in labels)
        return np.array([str(label) for label in labels] if texts else labels)

    coordinates = {dimension_name(axis): coordinate(axis) for axis in axes}
    return xr.DataArray(array, coords=coordinates, dims=list(coordinates), name=name)


def read_values(
    model: BoundModel, given: Mapping[str, Any], what: str
) -> dict[Expression, Expression]:
    """Values by name as constants by symbol. Names of definitions are passed over."""
    by_name = {canonical(unknown.name): unknown for unknown in model.unknowns}
    defined = {canonical(quantity.name) for quantity in model.definitions}
    rotated = {
        canonical(quantity.name): (quantity, free)
        for quantity in model.definitions
        if (free := by_name.get(canonical(quantity.name + FREE))) and free.is_hidden
    }
    values = {}
    for name, value in given.items():
        if canonical(name) in rotated:
            quantity, free = rotated[canonical(name)]
            effects = _array(model, replace(free, name=name, axes=quantity.axes), value, what)
            if abs(effects.sum()) > _ROUNDING * np.abs(effects).sum():
                fix = "Subtract their mean, and add it to the intercept."
                raise GenstoryError(f"{what} for {name} must sum to zero.", fix=fix)
            values[free.symbol] = constant(free_numbers(effects), free.axes)
        elif canonical(name) in by_name:
            unknown = by_name[canonical(name)]
            values[unknown.symbol] = constant(_array(model, unknown, value, what), unknown.axes)
        elif canonical(name) not in defined:
            names = [unknown.name for unknown in model.unknowns]
            fix = suggestion(name, names, f"The unknowns are {listed(names)}.")
            raise GenstoryError(
                f"{what} names {name}, which is not an unknown of the story.", fix=fix
            )
    return values


def _position(value: Label, labels: tuple[Label, ...]) -> int:
    """Results give a text label as its position, so that is taken back too."""
    texts = all(isinstance(label, str) for label in labels)
    if texts and isinstance(value, int) and 0 <= value < len(labels):
        return value
    return labels.index(value)


def _array(model: BoundModel, unknown: Unknown, value: Any, what: str) -> Array:
    shape = shape_of(unknown.axes)
    labels = model.coordinate(unknown.axes[0]) if unknown.axes else ()
    try:
        if hasattr(value, "items") and unknown.axes:  # a dict or a Series, by label
            by_label = {as_label(label): entry for label, entry in value.items()}
            value = [by_label[label] for label in labels]
        if (classes := unknown.labels) is not None:
            value = np.vectorize(lambda x: _position(as_label(x), classes))(value)
        return np.broadcast_to(np.asarray(value, dtype=float), shape)
    except (KeyError, TypeError, ValueError):
        wanted = f"an array of shape {shape}, over {listed(labels)}" if shape else "one value"
        if unknown.labels:
            wanted += f", from {listed(map(repr, unknown.labels))}"
        raise GenstoryError(
            f"{what} for {unknown.name} does not fit it.", fix=f"Give {wanted}."
        ) from None


def element_names(model: BoundModel, name: str, axes: Axes) -> list[str]:
    """`w[age]`, `w[height]`, … in the order of a flattened array."""
    cells = product(*(model.coordinate(axis) for axis in axes))
    return [f"{name}[{', '.join(map(str, cell))}]" if axes else name for cell in cells]
