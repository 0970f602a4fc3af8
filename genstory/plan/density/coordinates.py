"""Some continuous unknowns as one flat vector of unconstrained numbers, and the way back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, Axis, arrange, shape_of, size_of
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.errors import DataError
from genstory.model.bound import BoundModel, Support, Unknown
from genstory.model.limits import tighter
from genstory.model.supports import observed_limits, threshold_limit
from genstory.plan.density.transforms import TRANSFORMS, Transform, covariance


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The flat vector holds each unknown's free symbol in turn, in the layout of arrays."""

    unknowns: tuple[Unknown, ...]
    transforms: tuple[Transform, ...]  # whose values hold no unknown of these coordinates

    @cached_property
    def symbols(self) -> tuple[Expression, ...]:
        return tuple(transform.free for transform in self.transforms)

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        ends = np.cumsum([0, *(size_of(free.axes) for free in self.symbols)]).tolist()
        return tuple(map(slice, ends[:-1], ends[1:]))

    @property
    def size(self) -> int:
        return int(self.slices[-1].stop) if self.slices else 0

    @cached_property
    def owners(self) -> tuple[Unknown, ...]:
        """The unknown to which each coordinate belongs."""
        pairs = zip(self.unknowns, self.symbols, strict=True)
        return tuple(unknown for unknown, free in pairs for _ in range(size_of(free.axes)))

    @cached_property
    def places(self) -> dict[Expression, Expression]:
        """Each free symbol to its elements' places in the flat vector."""
        return self.at(np.arange(self.size))

    @cached_property
    def values(self) -> dict[Expression, Expression]:
        """Each unknown's symbol to its value in these coordinates: substitute it to change over."""
        return {u.symbol: t.value for u, t in zip(self.unknowns, self.transforms, strict=True)}

    @property
    def log_jacobian(self) -> Expression:
        return op.add_all(transform.log_jacobian for transform in self.transforms)

    @cached_property
    def is_transformed(self) -> Array:
        """For each coordinate, whether it is on a log or logit scale."""
        return self.joined([t.is_transformed for t in self.transforms]).astype(bool)

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        return [shape_of(free.axes) for free in self.symbols]

    def split(self, point: Array) -> list[Any]:
        """The arrays of the free symbols."""
        pairs = zip(self.slices, self._shapes, strict=True)
        return [point[part].reshape(shape) if shape else point[part.start] for part, shape in pairs]

    def joined(self, constants: Sequence[Expression], batch: Axes = ()) -> Array:
        """One constant for each free symbol, as a flat vector for each place in the batch."""
        pairs, lead = zip(constants, self.symbols, strict=True), shape_of(batch)
        parts = (x.array((*batch, *free.axes)).reshape(*lead, -1) for x, free in pairs)
        return np.concatenate([np.zeros((*lead, 0)), *parts], axis=-1)

    def at(self, points: Array, batch: Axes = ()) -> dict[Expression, Expression]:
        """The free symbols as constants. Points may have leading dimensions, named by `batch`."""
        return {
            free: constant(
                points[..., part].reshape(shape_of((*batch, *free.axes))), (*batch, *free.axes)
            )
            for free, part in zip(self.symbols, self.slices, strict=True)
        }

    def point_of(self, values: Mapping[Expression, Expression], batch: Axes = ()) -> Array:
        """The flat vector at constant values of the unknowns; not finite outside a support."""
        return self.joined(op.substitute_all([t.inverse for t in self.transforms], values), batch)

    def flat(
        self, parts: Sequence[Expression], arrays: Sequence[Any], batch: Axis | None = None
    ) -> Array:
        """The arrays of one expression for each free symbol, as one vector."""
        lead = (batch,) if batch else ()
        result = np.empty((*shape_of(lead), self.size))
        for part, array, free, where in zip(parts, arrays, self.symbols, self.slices, strict=True):
            full = (*lead, *free.axes)
            arranged = array if part.axes == full else arrange(array, part.axes, full)
            result[..., where] = np.reshape(arranged, (*shape_of(lead), size_of(free.axes)))
        return result


def coordinates_of(
    unknowns: Sequence[Unknown], shears: Mapping[Expression, Array] | None = None
) -> Coordinates:
    transforms = {unknown.symbol: TRANSFORMS[unknown.support.kind](unknown) for unknown in unknowns}
    for unknown in unknowns:
        if shears and unknown.symbol in shears:
            transforms[unknown.symbol] = covariance(unknown, shears[unknown.symbol])
    needs = {x: [s for s in symbols_in(t.value) if s in transforms] for x, t in transforms.items()}
    values: dict[Expression, Expression] = {}
    for source in TopologicalSorter(needs).static_order():
        transform = transforms[source]
        values[source], slope = op.substitute_all([transform.value, transform.log_jacobian], values)
        transforms[source] = replace(transform, value=values[source], log_jacobian=slope)
    return Coordinates(tuple(unknowns), tuple(transforms.values()))


def within_reach(model: BoundModel) -> BoundModel:
    """A filled model with supports cut to where the likelihood is not zero; priors are kept."""
    supports = {unknown.symbol: unknown.support for unknown in model.unknowns}
    thresholds = {x: limit for x in model.variables if (limit := threshold_limit(model, x))}
    for limit in (*observed_limits(model), *thresholds.values()):
        old = supports[limit.symbol]
        lower, upper = tighter(old.lower, limit.lower, 0), tighter(old.upper, limit.upper, 1)
        supports[limit.symbol] = Support(old.kind, lower, upper)
        room = upper - lower
        if room.is_constant and np.any(room.detail < 0):
            raise DataError(
                f"no value that the story allows for {limit.symbol.detail} fits all the data.",
                fix="Widen its prior or the family's bounds, or look for an outlying entry.",
            )
    unknowns = tuple(replace(u, support=supports[u.symbol]) for u in model.unknowns)
    variables = tuple(variable for variable in model.variables if variable not in thresholds)
    return replace(model, unknowns=unknowns, variables=variables)
