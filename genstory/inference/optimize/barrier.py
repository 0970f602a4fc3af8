"""Maxima against a wall: a limit on several parameters at once, as a + b*x ≥ 0 is for a rate.

A barrier keeps the search off the walls, less and less; those that it closes in on are then held.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO, Expression, postorder
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range
from genstory.inference.optimize.newton import maximize, rounding
from genstory.inference.optimize.slacks import Slacks
from genstory.model.bound import RandomVariable
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.modes import ModePlan

_STRENGTHS = 10.0 ** -np.arange(1, 11)
_MARGINS = (1e-1, 1e-3, 1e-6)  # shares of a typical gap
_CLOSED_IN = 0.05  # of its size at a barrier 10,000 times as strong


@dataclass(frozen=True, eq=False)
class Approach:
    """Where the barrier's path ends."""

    point: Array  # just inside the walls
    barrier: Expression  # the term with which that point is a maximum
    touched: Array  # the places of the gaps that closed


@dataclass(frozen=True, eq=False)
class Walls:
    plan: ModePlan
    term: Expression
    room: tuple[Expression, ...]  # what must not be negative

    @cached_property
    def gaps(self) -> Slacks:
        return Slacks(self.plan.coordinates, self.room)

    def _shares(self, point: Array) -> list[Expression]:
        """Each gap, in units of its typical size at this point."""
        here = op.substitute_all(self.room, self.plan.coordinates.at(point))
        sizes = (float(np.mean(np.abs(gap.detail))) or 1.0 for gap in here)
        return [gap / size for gap, size in zip(self.room, sizes, strict=True)]

    def entered(self, point: Array, frame: Array) -> Array:
        """A point near this one that is clear of every wall, if the frame reaches one."""
        shares = self._shares(point)
        for margin in _MARGINS:
            if np.all(self.gaps.at(point) > 0):
                break
            lack = (op.total(op.square(op.minimum(x - margin, 0)), x.axes) for x in shares)
            clearance = ExpressionObjective(self.plan.coordinates, -op.add_all(lack) / margin**2)
            point = maximize(clearance, point, frame, 30, 1e-6).point
        return point

    def _barrier(self, point: Array) -> Expression:
        """It levels off far from a wall, and so drives no parameter to infinity."""
        return op.add_all(op.total(op.log(x) - op.log1p(x), x.axes) for x in self._shares(point))

    def approach(self, start: Array, frame: Array) -> Approach:
        point = self.entered(start, frame)
        barrier, path = self._barrier(point), []
        for strength in _STRENGTHS:
            objective = self.plan.objective(self.term + strength * barrier)
            point = maximize(objective, point, frame, 100, 1e-3 * strength).point
            path.append(self.gaps.at(point))
        touched = np.flatnonzero(path[-1] < _CLOSED_IN * path[-5])
        return Approach(point, _STRENGTHS[-1] * barrier, touched)

    def away_from(self, point: Array, frame: Array) -> Array:
        """The point; or if it is against a wall, a high one that is clear of them all."""
        here = op.substitute_all(self._shares(point), self.plan.coordinates.at(point))
        if all(np.min(share.detail) > _MARGINS[1] for share in here):
            return point
        start = self.entered(point, frame)
        objective = self.plan.objective(self.term + _STRENGTHS[0] * self._barrier(start))
        found = maximize(objective, start, frame, 100, 1e-6)
        return found.point if np.isfinite(found.value) else point

    def onto(self, point: Array, touched: Array, frame: Array) -> Array:
        """The point exactly on the walls that it touches, unless rounding puts that past one."""
        objective, exact = self.plan.objective(self.term), self.gaps.closed(point, touched, frame)
        value = objective.value(point)
        return exact if objective.value(exact) >= value - rounding(value) else point


def _limits(variable: RandomVariable) -> list[tuple[Expression, Expression]]:
    """Pairs of which the first may not exceed the second."""
    distribution = variable.distribution
    pairs = [
        (ZERO, x.arguments[0])
        for x in postorder(distribution.expressions())
        if x.operation == Op.SQRT
    ]
    for own in distribution.components or (distribution,):
        for argument in own.family.arguments:
            x, domain = own.arguments[argument.name], argument.domain
            if domain.kind == "real":
                pairs += [(own.bound(domain.lower), x), (x, own.bound(domain.upper))]
    if (
        not distribution.components
        and variable.counted.is_constant
        and np.all(variable.counted.detail)
    ):
        for lower, upper in (
            distribution.bounds(),
            *([variable.truncation] if variable.truncation else []),
        ):
            pairs += [(lower, variable.value), (variable.value, upper)]
    return pairs


def find_walls(plan: ModePlan, term: Expression) -> Walls | None:
    """The limits that the parameters' own supports do not keep to."""
    model, room = plan.model, []
    for low, high in (pair for variable in model.observed for pair in _limits(variable)):
        is_open = low.equals(-np.inf) or high.equals(np.inf)
        is_kept = is_open or value_range(low, model.ranges)[1] <= value_range(high, model.ranges)[0]
        used = () if is_kept else model.unknowns_in([low, high])
        if used and not any(unknown.is_latent for unknown in used):
            room.append(op.substitute(high - low, plan.coordinates.values))
    return Walls(plan, term, tuple(dict.fromkeys(room))) if room else None
