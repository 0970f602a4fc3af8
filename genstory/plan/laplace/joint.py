"""The log density as a function of the continuous latents, with its sparse curvature.

Each element of a factor, usually a row, touches a few latents. They are gathered into slots, so
that one pass gives every element's own small gradient and Hessian.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from genstory.algebra import operations as op
from genstory.algebra.axes import (
    STATE,
    Array,
    Axes,
    Axis,
    arrange,
    ordered,
    shape_of,
    size_of,
    without,
)
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, constant, symbol, symbols_in
from genstory.algebra.program import Program
from genstory.numerics.sparse_ldl import Pattern
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.factors import Factor, Intractable, Values, localised

_MOST_ENTRIES = 40_000_000  # elements × slots², in one factor


@dataclass(frozen=True, eq=False)
class Piece:
    """A factor in terms of `local`, which holds the latent at `places` in each slot."""

    density: Expression
    local: Expression
    slots: Axis
    axes: Axes
    places: Array  # (slot, element); one past the last latent for an element that is pinned

    @cached_property
    def gradient(self) -> Expression:
        return gradients(op.total(self.density, self.axes), [self.local])[0]

    @cached_property
    def hessian(self) -> Expression:
        direction = symbol("direction", self.local.axes)
        along = op.contract(self.gradient, direction, self.local.axes)
        product = gradients(along, [self.local])[0]
        return op.substitute(product, {direction: op.identity(self.slots, self.slots.twin())})

    @property
    def square(self) -> Axes:
        return (self.slots, self.slots.twin(), *self.axes)

    def gathered(self, latents: Array) -> Array:
        """From latents along the last dimension to `local`'s array, after any leading ones."""
        padded = np.concatenate([latents, np.zeros((*latents.shape[:-1], 1))], axis=-1)
        return padded.take(self.places, axis=-1).reshape(
            *latents.shape[:-1], *shape_of(self.local.axes)
        )


def piece_of(factor: Factor, places: Values, name: str) -> Piece:
    """Takes the place in the flat vector of each element of each latent symbol."""
    factor, references = localised(factor, places)
    slots: dict[bytes, int] = {}
    columns, chosen = list[Array](), {}
    for reference in references:
        inner = without(reference.axes, factor.axes)
        if size_of(inner) ** 2 * size_of(factor.axes) > _MOST_ENTRIES:
            raise Intractable("each row depends on too many latents at once to integrate them out.")
        where = op.substitute(reference, places).array((*inner, *factor.axes)).astype(np.intp)
        numbers = []
        for column in where.reshape(size_of(inner), -1):
            numbers.append(slots.setdefault(column.tobytes(), len(slots)))
            columns += [column] * (numbers[-1] == len(columns))
        chosen[reference] = constant(np.reshape(numbers, shape_of(inner)), inner)
    axis = Axis(STATE, " slot", len(columns))
    local = symbol(name, (axis, *factor.axes))
    change = {reference: op.take(local, {axis: numbers}) for reference, numbers in chosen.items()}
    return Piece(
        op.substitute(factor.weighted, change), local, axis, factor.axes, np.array(columns)
    )


class Joint:
    """Latents fall into groups that share no element, and the density is a sum over the groups."""

    def __init__(
        self, coordinates: Coordinates, pieces: Sequence[Piece], size: int, copies: Array | None
    ) -> None:
        self.coordinates, self.pieces, self.size = coordinates, tuple(pieces), size
        self.inputs = [*coordinates.symbols, *(piece.local for piece in pieces)]
        rows = np.concatenate([np.repeat(p.places, p.slots.size, axis=0).ravel() for p in pieces])
        columns = np.concatenate([np.tile(p.places, (p.slots.size, 1)).ravel() for p in pieces])
        self._lower = np.flatnonzero((rows >= columns) & (rows < size))
        self._doubled = np.where(rows == columns, 1.0, 2.0)[self._lower]
        rows, columns = rows[self._lower], columns[self._lower]
        self.pattern = Pattern(size, rows, columns)
        links = sparse.coo_array((np.ones(len(rows), dtype=bool), (rows, columns)), (size, size))
        self.count, self.groups = connected_components(links, directed=False)
        padded = np.append(self.groups, self.count)  # one more group, of elements with no latent
        self.members = [padded[piece.places.min(axis=0)] for piece in pieces]
        self.copies = np.ones(self.count + 1)  # how many times each group's integral counts
        self.copies[self.groups] = 1.0 if copies is None else copies

    @cached_property
    def is_quadratic(self) -> bool:
        return not {p.local for p in self.pieces} & set(
            symbols_in(*(p.hessian for p in self.pieces))
        )

    @cached_property
    def _first(self) -> Program:
        return Program(self.inputs, [x for p in self.pieces for x in (p.density, p.gradient)])

    @cached_property
    def _second(self) -> Program:
        return Program(self.inputs, [piece.hessian for piece in self.pieces])

    def arguments(self, point: Array, latents: Array) -> list[Any]:
        return [*self.coordinates.split(point), *(p.gathered(latents) for p in self.pieces)]

    def by_element(self, values: Array) -> list[Array]:
        """From the groups along the last dimension to each piece's elements."""
        return [
            values.take(members, axis=-1).reshape((*values.shape[:-1], *shape_of(piece.axes)))
            for piece, members in zip(self.pieces, self.members, strict=True)
        ]

    def by_group(
        self, parts: Sequence[Expression], arrays: Sequence[Array], lead: Axes = ()
    ) -> Array:
        """Each piece's values for its elements, summed within each group."""
        given = zip(self.pieces, self.members, parts, arrays, strict=True)
        return np.asarray(
            sum(
                summed_at(
                    members, arrange(array, part.axes, (*lead, *piece.axes)), lead, self.count + 1
                )
                for piece, members, part, array in given
            )
        )

    def by_latent(
        self, parts: Sequence[Expression], arrays: Sequence[Array], lead: Axes = ()
    ) -> Array:
        """Each piece's values for its slots, summed for each latent."""
        sums = sum(
            summed_at(
                p.places.ravel(),
                arrange(array, part.axes, (*lead, *p.local.axes)),
                lead,
                self.size + 1,
            )
            for p, part, array in zip(self.pieces, parts, arrays, strict=True)
        )
        return np.asarray(sums)[..., :-1]

    def value_and_gradient(self, point: Array, latents: Array) -> tuple[Array, Array]:
        """The density of each group, and its slope along each latent."""
        outputs = self._first(*self.arguments(point, latents))
        values = self.by_group([piece.density for piece in self.pieces], outputs[::2])
        return values, self.by_latent([piece.gradient for piece in self.pieces], outputs[1::2])

    def information(self, point: Array, latents: Array) -> Array:
        """Minus the Hessian, as entries of the pattern."""
        hessians = zip(self.pieces, self._second(*self.arguments(point, latents)), strict=True)
        flat = np.concatenate([arrange(a, p.hessian.axes, p.square).ravel() for p, a in hessians])
        return -np.bincount(self.pattern.entries, flat[self._lower], self.pattern.count)

    def trace_weights(self, entries: Array) -> list[Array]:
        """Weights whose sum against the pieces' Hessians is the trace of entries × Hessian."""
        ends = np.cumsum([size_of(piece.square) for piece in self.pieces])
        flat = np.zeros(ends[-1])
        flat[self._lower] = entries[self.pattern.entries] * self._doubled
        parts = zip(self.pieces, np.split(flat, ends[:-1]), strict=True)
        return [part.reshape(shape_of(ordered(piece.square))) for piece, part in parts]


def summed_at(places: Array, values: Array, lead: Axes, size: int) -> Array:
    """For each leading index, the sum of the values at each place."""
    sums = [np.bincount(places, row, size) for row in values.reshape(size_of(lead), -1)]
    return np.reshape(sums, (*shape_of(lead), size))
