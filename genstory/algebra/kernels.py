"""What the operations along axes do to NumPy arrays.

A kernel is made once for a node, from its layout, and then called with its arguments' values.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from genstory.algebra.axes import (
    Array,
    Axes,
    Axis,
    arrange,
    ordered,
    padded_shape,
    shape_of,
    size_of,
    without,
)

type Kernel = Callable[..., Any]


def aligned(function: Kernel, given: Sequence[Axes], axes: Axes) -> Kernel:
    trailing = [layout == axes[len(axes) - len(layout) :] for layout in given]
    if all(trailing):
        return function
    shapes = [padded_shape(layout, axes) for layout in given]
    return lambda *arrays: function(*map(np.ndarray.reshape, map(np.asarray, arrays), shapes))


def reduction(function: Kernel) -> Callable[[Axes, Sequence[Axes], Axes], Kernel]:
    def make(over: Axes, given: Sequence[Axes], axes: Axes) -> Kernel:
        positions = tuple(given[0].index(axis) for axis in over)
        return lambda array: function(array, positions)

    return make


def logsumexp(array: Array, positions: tuple[int, ...]) -> Any:
    top = np.maximum.reduce(array, positions, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    return np.log(np.add.reduce(np.exp(array - top), positions)) + top.squeeze(positions)


def contract(over: Axes, given: Sequence[Axes], axes: Axes) -> Kernel:
    """A sum of products, as one matrix product."""
    left, right = given
    shared = tuple(axis for axis in axes if axis in left and axis in right)
    left_only, right_only = without(left, right), without(right, left)
    in_order = left == (*left_only, *over) and right == (*over, *right_only)
    if in_order and len(over) == 1 and len(right) <= 2 and axes == (*left_only, *right_only):
        return np.dot
    if right == (*right_only, *left) and len(left) == 1 and left == over:
        return lambda first, second: np.dot(second, first)
    if shared:
        names = {axis: number for number, axis in enumerate(ordered(left, right))}
        one, two, out = ([names[axis] for axis in group] for group in (left, right, axes))
        if size_of(left_only) == 1 or size_of(right_only) == 1 or size_of(over) < 8:
            return lambda first, second: np.einsum(first, one, second, two, out)
    to_left = _grouped(left, (shared, left_only, over))
    to_right = _grouped(right, (shared, over, right_only))
    made = (*shared, *left_only, *right_only)
    shape, order = shape_of(made), [made.index(axis) for axis in axes]
    return lambda first, second: (to_left(first) @ to_right(second)).reshape(shape).transpose(order)


def _grouped(axes: Axes, groups: Sequence[Axes]) -> Kernel:
    order = [axes.index(axis) for group in groups for axis in group]
    shape = [size_of(group) for group in groups]
    return lambda array: array.transpose(order).reshape(shape)


def rename(pairs: tuple[tuple[Axis, Axis], ...], given: Sequence[Axes], axes: Axes) -> Kernel:
    renamed = [dict(pairs).get(axis, axis) for axis in given[0]]
    order = [renamed.index(axis) for axis in axes]
    return lambda array: array.transpose(order)


def _positions(table: Axes, picked: Axes, indexes: Sequence[Axes], axes: Axes) -> Kernel:
    """From the indexes to each result's place in the flattened table; remembered while fixed."""
    strides = {axis: size_of(table[place + 1 :]) for place, axis in enumerate(table)}
    last: list[tuple[tuple[Any, ...], Array]] = []

    def worked_out(values: Sequence[Any]) -> Array:
        if len(table) == 1 and indexes[0] == axes:
            return np.asarray(values[0]).astype(np.intp)
        places = np.zeros(shape_of(axes), dtype=np.intp)
        for axis in without(table, picked):
            places += arrange(np.arange(axis.size) * strides[axis], (axis,), axes)
        for axis, layout, value in zip(picked, indexes, values, strict=True):
            places += arrange(np.asarray(value).astype(np.intp) * strides[axis], layout, axes)
        return places

    def find(*values: Any) -> Array:
        for known, places in last:
            if all(map(operator.is_, known, values)):
                return places
        places = worked_out(values)
        if not any(isinstance(value, np.ndarray) and value.flags.writeable for value in values):
            last[:] = [(values, places)]
        return places

    return find


def _slice(table: Axes, picked: Axes) -> Kernel:
    """From one position on each picked axis to that part of the table, as a NumPy index."""
    places = [picked.index(axis) if axis in picked else None for axis in table]
    return lambda indexes: tuple(slice(None) if k is None else int(indexes[k]) for k in places)


def take(picked: Axes, given: Sequence[Axes], axes: Axes) -> Kernel:
    if not any(given[1:]):
        part = _slice(given[0], picked)
        return lambda table, *indexes: table[part(indexes)]
    place = given[0].index(picked[0])
    if len(picked) == 1 and axes == (*given[0][:place], *given[1], *given[0][place + 1 :]):
        along = _positions(picked, picked, given[1:], given[1])  # the other axes need none
        return lambda table, index: table.take(along(index), place)
    find = _positions(given[0], picked, given[1:], axes)
    return lambda table, *indexes: table.take(find(*indexes))


def scatter(detail: tuple[Axes, Axes], given: Sequence[Axes], axes: Axes) -> Kernel:
    picked, summed = detail
    kept = without(axes, picked)
    source = ordered(kept, summed)
    find = _positions(axes, picked, given[1:], source)
    size, shape = size_of(axes), shape_of(axes)
    part = _slice(axes, picked)

    def place(values: Array, *indexes: Any) -> Array:
        result = np.zeros(shape)
        result[part(indexes)] = values
        return result

    def run(values: Array, *indexes: Any) -> Array:
        full = values if given[0] == source else arrange(values, given[0], source)
        return np.bincount(find(*indexes).ravel(), np.ravel(full), size).reshape(shape)

    return place if given[0] == kept and not summed and not any(given[1:]) else run


def stack(axis: Axis, given: Sequence[Axes], axes: Axes) -> Kernel:
    rest, place = without(axes, (axis,)), axes.index(axis)
    shapes = [padded_shape(layout, rest) for layout in given]

    def run(*arrays: Any) -> Array:
        result = np.empty(shape_of(axes))
        slots = np.moveaxis(result, place, 0) if place else result
        for slot, (array, shape) in enumerate(zip(arrays, shapes, strict=True)):
            slots[slot] = np.reshape(array, shape)
        return result

    return run


def cumulative(detail: tuple[Axis, bool], given: Sequence[Axes], axes: Axes) -> Kernel:
    axis, backwards = detail
    place = axes.index(axis)

    def run(array: Array) -> Array:
        full = array if given[0] == axes else arrange(array, given[0], axes)
        return (
            np.flip(np.flip(full, place).cumsum(place), place) if backwards else full.cumsum(place)
        )

    return run


def of_record(detail: tuple[Any, ...], given: Sequence[Axes], axes: Axes) -> Kernel:
    made: Kernel = detail[-1].kernel(given, axes)
    return made


def of_matrices(function: Kernel) -> Callable[[Axes, Sequence[Axes], Axes], Kernel]:
    def make(pair: Axes, given: Sequence[Axes], axes: Axes) -> Kernel:
        last = (*without(axes, pair), *pair)
        back = [last.index(axis) for axis in axes]
        return lambda array: _or_nan(function, arrange(array, given[0], last)).transpose(back)

    return make


class ExternalFunction(Protocol):
    """A function that another library evaluates and differentiates."""

    def evaluate(self, batch: tuple[int, ...], *arrays: Array) -> Array: ...

    def derivative(self, position: int) -> "ExternalFunction": ...


def external(
    detail: tuple[ExternalFunction, tuple[Axes, ...], Axes], given: Sequence[Axes], axes: Axes
) -> Kernel:
    """The detail has the axes of one value of each argument, and of the result."""
    function, cores, last = detail
    batch = without(axes, last)
    layouts = [(*batch, *c) if without(a, c) else c for a, c in zip(given, cores, strict=True)]
    back = [(*batch, *last).index(axis) for axis in axes]

    def run(*arrays: Any) -> Array:
        laid_out = map(arrange, arrays, given, layouts)
        return function.evaluate(shape_of(batch), *laid_out).transpose(back)

    return run


def log_determinant(pair: Axes, given: Sequence[Axes], axes: Axes) -> Kernel:
    """This and the next two take a positive definite matrix, and work from its Cholesky factor."""
    return lambda _, factor: (
        2 * np.log(arrange(factor, given[1], (*axes, *pair)).diagonal(0, -2, -1)).sum(axis=-1)
    )


def definite_inverse(pair: Axes, given: Sequence[Axes], axes: Axes) -> Kernel:
    from scipy.linalg.lapack import dpotri

    def invert(factor: Array) -> Array:
        if factor.ndim > 2:
            return np.array([invert(each) for each in factor])
        half = dpotri(factor.T, lower=False)[0]
        whole = half + half.T
        np.fill_diagonal(whole, half.diagonal())
        return np.asarray(whole)

    run = of_matrices(invert)(pair, given[1:], axes)
    return lambda _, factor: run(factor)


def solve(pair: Axes, given: Sequence[Axes], axes: Axes) -> Kernel:
    from scipy.linalg.lapack import dpotrs

    each = without(given[1], pair)
    layout = (*each, *without(axes, (*each, pair[0])), pair[0])
    size, back = pair[0].size, [layout.index(axis) for axis in axes]

    if given[1:] == [pair, pair[:1]]:
        return lambda _, factor, vector: dpotrs(factor.T, vector, lower=False)[0]

    def run(_: Array, factor: Array, vector: Array) -> Array:
        factors = arrange(factor, given[1], (*each, *pair)).reshape(-1, size, size)
        sides = arrange(vector, given[2], layout).reshape(len(factors), -1, size)
        parts = [dpotrs(a.T, b.T, lower=False)[0].T for a, b in zip(factors, sides, strict=True)]
        return np.reshape(parts, shape_of(layout)).transpose(back)

    return run


def _or_nan(function: Kernel, matrices: Array) -> Array:
    try:
        return np.asarray(function(matrices))
    except np.linalg.LinAlgError:
        if matrices.ndim == 2:
            return np.full(matrices.shape, np.nan)
        return np.stack([_or_nan(function, matrix) for matrix in matrices])
