"""A block's log likelihood, gradient and curvature, as sums over partitions of the rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import numpy as np

from genstory.algebra.axes import ROW, Array
from genstory.algebra.expression import ZERO, Expression
from genstory.errors import GenstoryError, listed
from genstory.model.blocks import involved
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.model.partitions import IN_MEMORY, Source, added
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.factors import Intractable
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.density.objective import ExpressionObjective, Objective, clean

type Planner = Callable[[BoundModel, bool], Any]  # `mode_plan`, which calls this module

_REMEMBERED_POINTS = 256  # the diagnosis returns to a few points many times
_REMEMBERED_CURVATURES = 4
# Where a partition's model is kept between passes, so are its latest plan and compiled objective.
_LATEST: "WeakKeyDictionary[BoundModel, tuple[str, Any, Objective]]" = WeakKeyDictionary()


def _line(variable: RandomVariable) -> tuple[str, str]:
    return variable.name, str(variable.symbol.detail)


@dataclass(frozen=True, eq=False)
class _Block:
    """What picks the same block out of any partition's model."""

    lines: frozenset[tuple[str, str]]
    parameters: tuple[Unknown, ...]
    fixed: Mapping[Expression, Expression]
    planner: Planner
    fast: bool
    key: str = field(default_factory=lambda: uuid4().hex)

    def planned(self, partition: BoundModel) -> tuple[Any, Objective]:
        latest = _LATEST.get(partition)
        if latest is None or latest[0] != self.key:
            plan = self._plan(partition)
            latest = _LATEST[partition] = (self.key, plan, plan.objective(ZERO))
        return latest[1:]

    def _plan(self, partition: BoundModel) -> Any:
        model = with_missing_latents(partition).filled.substituted(self.fixed)
        lines = tuple(variable for variable in model.variables if _line(variable) in self.lines)
        used = {unknown for variable in lines for unknown in involved(model, variable)}
        latents = tuple(unknown for unknown in model.latents if unknown in used)
        unknowns = (*self.parameters, *latents)
        block = replace(model, unknowns=unknowns, variables=lines, definitions=(), penalty=ZERO)
        # The fast paths of plain rows cost a pass of their own, which one evaluation cannot repay.
        plan = self.planner(block, self.fast and bool(latents))
        pairs = zip(plan.coordinates.unknowns, self.parameters, strict=True)
        if moved := [ours.name for ours, theirs in pairs if not _has_same_bounds(ours, theirs)]:
            message = f"the bounds of {listed(moved)} differ from one partition to another."
            raise GenstoryError(message, fix=IN_MEMORY)
        return plan


def _has_same_bounds(one: Unknown, other: Unknown) -> bool:
    ends = ((one.support.lower, other.support.lower), (one.support.upper, other.support.upper))
    return all(
        a is b
        or (a.is_constant and b.is_constant and np.all(a.array(one.axes) == b.array(one.axes)))
        for a, b in ends
    )


@np.errstate(all="ignore")
def _applied[T](block: _Block, function: Callable[[Any, Objective], T], partition: BoundModel) -> T:
    return function(*block.planned(partition))


def _values(points: Sequence[Array], _: object, objective: Objective) -> Array:
    return np.array([objective.value(point) for point in points])


def _derivatives(point: Array, basis: Array, _: object, objective: Objective) -> Array:
    """The value, the gradient and the curvature along the basis, end to end."""
    return np.hstack(
        [*objective.value_and_gradient(point), objective.curvature(point, basis).ravel()]
    )


@dataclass(frozen=True, eq=False)
class _Known:
    value: float
    gradient: Array | None = None
    columns: Mapping[bytes, int] = field(default_factory=dict)  # of the curvature's basis
    curvature: Array = field(default_factory=lambda: np.zeros((0, 0)))


class SummedLikelihood:
    """Takes a filled block, with its supports within reach; and the plan of its sample alone."""

    def __init__(self, block: BoundModel, sample: Any, planner: Planner, fast: bool) -> None:
        assert block.partitions
        self.of_the_sample: Callable[[Expression], Objective] = sample.objective
        if shared := [u.name for u in block.latents if all(x.kind != ROW for x in u.axes)]:
            raise Intractable(f"{listed(shared)} cannot be summed out one partition at a time")
        latents = {unknown.symbol for unknown in block.latents}
        lines = frozenset(_line(v) for v in block.variables if v.is_observed or v.symbol in latents)
        self.source: Source = block.partitions.source
        self._block = _Block(lines, block.parameters, block.partitions.fixed, planner, fast)
        self._known: dict[bytes, _Known] = {}

    def fold[T](
        self, function: Callable[[Any, Objective], T], combine: Callable[[Sequence[T]], T] = added
    ) -> T:
        """One pass, with a function of each partition's plan and log likelihood."""
        return self.source.fold(partial(_applied, self._block, function), combine)

    def has_value(self, point: Array) -> bool:
        return point.tobytes() in self._known

    def values(self, points: Sequence[Array]) -> list[float]:
        """Those that are new come from one pass."""
        known = {point.tobytes(): self._known.get(point.tobytes()) for point in points}
        if new := [point for point in points if known[point.tobytes()] is None]:
            for point, value in zip(new, self.fold(partial(_values, new)), strict=True):
                known[point.tobytes()] = self._kept(point, _Known(clean(value)))
        return [found.value for point in points if (found := known[point.tobytes()])]

    def derivatives(self, point: Array, basis: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and the curvature along the basis, from one pass at most."""
        known, columns = self._known.get(point.tobytes()), [x.tobytes() for x in basis.T]
        if known is None or known.gradient is None or not known.columns.keys() >= set(columns):
            sums = self.fold(partial(_derivatives, point, basis))
            value, gradient, curvature = np.split(sums, [1, 1 + point.size])
            places = {column: place for place, column in enumerate(columns)}
            square = curvature.reshape(len(columns), len(columns))
            known = self._kept(point, _Known(clean(value[0]), gradient, places, square))
        assert known.gradient is not None
        at = np.array([known.columns[column] for column in columns], dtype=np.intp)
        return known.value, known.gradient, known.curvature[np.ix_(at, at)]

    def _kept(self, point: Array, known: _Known) -> _Known:
        if known.columns:  # curvatures are large, and only the latest few are asked for again
            older = [key for key, other in self._known.items() if other.columns]
            for key in older[: 1 - _REMEMBERED_CURVATURES]:
                self._known[key] = _Known(self._known[key].value, self._known[key].gradient)
        self._known.pop(point.tobytes(), None)
        self._known[point.tobytes()] = known
        if len(self._known) > _REMEMBERED_POINTS:
            del self._known[next(iter(self._known))]
        return known


class SummedObjective:
    """The log likelihood of all the partitions, plus a term."""

    def __init__(
        self,
        likelihood: SummedLikelihood,
        coordinates: Coordinates,
        precision: float,
        term: Expression,
    ) -> None:
        self.coordinates, self.precision = coordinates, precision
        self.likelihood, self._term = likelihood, ExpressionObjective(coordinates, term)

    def value(self, point: Array) -> float:
        """A new point gets its gradient too, which costs less than the pass that it often saves."""
        if not self.likelihood.has_value(point):
            return self.value_and_gradient(point)[0]
        return float(self.values([point])[0])

    def values(self, points: Sequence[Array] | Array) -> Array:
        """In one pass."""
        sums = self.likelihood.values(list(points))
        return np.array([clean(x + self._term.value(p)) for x, p in zip(sums, points, strict=True)])

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        value, gradient, _ = self.likelihood.derivatives(point, np.zeros((point.size, 0)))
        more, slopes = self._term.value_and_gradient(point)
        return clean(value + more), gradient + slopes

    def curvature(self, point: Array, basis: Array) -> Array:
        term = self._term.curvature(point, basis)
        return (
            np.asarray(term + self.likelihood.derivatives(point, basis)[2]) if basis.size else term
        )


def foresee(objective: Objective, points: Iterable[Array]) -> None:
    """Tells an objective which values are about to be asked for, so that one pass gives all."""
    if isinstance(objective, SummedObjective):
        objective.likelihood.values(list(points))


def foresee_curvature(objective: Objective, point: Array, basis: Array) -> None:
    """Likewise, for the value and both derivatives at a point."""
    if isinstance(objective, SummedObjective):
        objective.likelihood.derivatives(point, basis)
