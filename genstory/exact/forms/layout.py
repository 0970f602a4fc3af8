"""Some unknowns as one flat vector, and sums over the rows into it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, Axis, shape_of, size_of, without
from genstory.algebra.expression import Expression, constant, postorder
from genstory.algebra.operation import Op
from genstory.algebra.pushing import working_axes
from genstory.model.bound import RandomVariable, Unknown

type Values = dict[Expression, Expression]

SLICE = 2**17  # elements worked on at once, which keeps memory near the data's own size


class NoClosedForm(Exception):
    """Its text says why, as a clause."""


@dataclass(frozen=True, eq=False)
class Layout:
    """The unknowns' elements one after another, as the columns of a design are."""

    unknowns: tuple[Unknown, ...]

    @cached_property
    def symbols(self) -> list[Expression]:
        return [unknown.symbol for unknown in self.unknowns]

    @cached_property
    def slices(self) -> dict[Expression, slice]:
        ends = np.cumsum([0, *(size_of(x.axes) for x in self.symbols)]).tolist()
        return dict(zip(self.symbols, map(slice, ends[:-1], ends[1:]), strict=True))

    @cached_property
    def size(self) -> int:
        return sum(size_of(x.axes) for x in self.symbols)

    def values(self, flat: Array, batch: Axes = ()) -> Values:
        axes = {x: (*batch, *x.axes) for x in self.symbols}
        return {
            x: constant(flat[..., part].reshape(shape_of(axes[x])), axes[x])
            for x, part in self.slices.items()
        }

    def flat(self, values: Mapping[Expression, Expression], batch: Axes = ()) -> Array:
        lead = shape_of(batch)
        parts = (values[x].array((*batch, *x.axes)).reshape(*lead, -1) for x in self.symbols)
        return np.concatenate([np.zeros((*lead, 0)), *parts], axis=-1)

    def part(self, flat: Array, unknown: Unknown) -> Array:
        """One unknown's elements, in the story's order of axes."""
        axes = unknown.symbol.axes
        elements = flat[self.slices[unknown.symbol]].reshape(shape_of(axes))
        return constant(elements, axes).array(unknown.axes)

    def sums(self, place: Expression, amount: Expression, axes: Axes) -> Array:
        """The amounts over the axes, each added at its place."""
        if amount.equals(0) or not self.size:
            return np.zeros(self.size)
        reduced = op.total(amount, without(axes, place.axes)).array(place.axes)
        return np.bincount(whole(place), np.ravel(reduced), self.size)


def whole(place: Expression, axes: Axes | None = None) -> Array:
    """Positions as a flat array of integers."""
    return place.array(axes).astype(np.intp).ravel()


def everywhere(test: Expression) -> bool:
    return bool(np.all(test.detail))


def row_axis(variable: RandomVariable) -> Axis | None:
    return next((axis for axis in variable.axes if axis.kind == ROW), None)


def row_slices(variable: RandomVariable, width: int = 1) -> Iterator[RandomVariable]:
    """The variable a few rows at a time. `width` is the room that each element will take."""
    rows = row_axis(variable)
    room = size_of((*variable.axes, *variable.distribution.event_axes)) * width
    if rows is None or room <= SLICE or not can_be_sliced(variable, rows):
        yield variable
        return
    step = max(SLICE * rows.size // room, 8 * width)
    for start in range(0, rows.size, step):
        yield some_rows(variable, rows, start, min(step, rows.size - start))


def _nodes(variable: RandomVariable) -> Iterator[Expression]:
    cut = variable.censoring
    roots = [
        variable.value,
        variable.weight,
        variable.missing,
        variable.log_jacobian,
        *variable.inputs(),
    ]
    return postorder(roots + ([cut.left, cut.right, cut.below, cut.above] if cut else []))


def can_be_sliced(variable: RandomVariable, rows: Axis) -> bool:
    """Whether no unknown runs over the rows, and nothing that holds one works along them."""
    return not any(
        rows in (x.axes if x.operation == Op.SYMBOL else working_axes(x)) for x in _nodes(variable)
    )


def some_rows(variable: RandomVariable, rows: Axis, start: int, count: int) -> RandomVariable:
    def shortened(axes: Axes) -> Axes:
        return tuple(rows._replace(size=count) if axis == rows else axis for axis in axes)

    def cut(x: Expression) -> Expression:
        index = (*[slice(None)] * x.axes.index(rows), slice(start, start + count))
        return constant(x.detail[index], shortened(x.axes))

    change = {x: cut(x) for x in _nodes(variable) if x.is_constant and rows in x.axes}
    missing = change.get(variable.missing, variable.missing)
    return replace(variable.substituted(change), axes=shortened(variable.axes), missing=missing)
