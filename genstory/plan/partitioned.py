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


def _values_and_gradients(points: Sequence[Array], _: object, objective: Objective) -> Array:
    return np.array([np.hstack(objective.value_and_gradient(point)) for point in points])


def _values(points: Array, _: object, objective: Objective) -> Array:
    return np.array([objective.value(point) for point in points])


def _curvature(point: Array, basis: Array, _: object, objective: Objective) -> Array:
    return objective.curvature(point, basis)


class SummedLikelihood:
    """Takes a filled block, with its supports within reach."""

    def __init__(self, block: BoundModel, planner: Planner, fast: bool) -> None:
        assert block.partitions
        if shared := [u.name for u in block.latents if all(x.kind != ROW for x in u.axes)]:
            raise Intractable(f"{listed(shared)} cannot be summed out one partition at a time")
        latents = {unknown.symbol for unknown in block.latents}
        lines = frozenset(_line(v) for v in block.variables if v.is_observed or v.symbol in latents)
        self.source: Source = block.partitions.source
        self._block = _Block(lines, block.parameters, block.partitions.fixed, planner, fast)
        self._known: dict[bytes, Array] = {}

    def fold[T](
        self, function: Callable[[Any, Objective], T], combine: Callable[[Sequence[T]], T] = added
    ) -> T:
        """One pass, with a function of each partition's plan and log likelihood."""
        return self.source.fold(partial(_applied, self._block, function), combine)

    def remember(self, points: Sequence[Array]) -> None:
        """Works out the value and the gradient at any that are new, in one pass."""
        if new := [point for point in points if point.tobytes() not in self._known]:
            sums = self.fold(partial(_values_and_gradients, new))
            self._known |= {point.tobytes(): both for point, both in zip(new, sums, strict=True)}
        while len(self._known) > _REMEMBERED_POINTS:
            del self._known[next(iter(self._known))]

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        self.remember([point])
        both = self._known[point.tobytes()]
        return clean(both[0]), both[1:].copy()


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
        self._likelihood, self._term = likelihood, ExpressionObjective(coordinates, term)

    def value(self, point: Array) -> float:
        """The gradient costs less than the second reading that it often saves."""
        return self.value_and_gradient(point)[0]

    def remember(self, points: Sequence[Array]) -> None:
        self._likelihood.remember(points)

    def values(self, points: Array) -> Array:
        """At each row of `points`, in one pass."""
        sums = self._likelihood.fold(partial(_values, points))
        return np.array([clean(x + self._term.value(p)) for x, p in zip(sums, points, strict=True)])

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._likelihood.value_and_gradient(point)
        more, slopes = self._term.value_and_gradient(point)
        return clean(value + more), gradient + slopes

    def curvature(self, point: Array, basis: Array) -> Array:
        term = self._term.curvature(point, basis)
        if not basis.size:
            return term
        return np.asarray(term + self._likelihood.fold(partial(_curvature, point, basis)))


def foresee(objective: Objective, points: Iterable[Array]) -> None:
    """Tells an objective which values are about to be asked for, so that one pass gives all."""
    if isinstance(objective, SummedObjective):
        objective.remember(list(points))
