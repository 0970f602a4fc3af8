"""Maxima under inequality constraints on several parameters at once, as a + b*x ≥ 0 is for a rate.

The barrier method (Boyd and Vandenberghe 2004, §11.3) keeps the search inside, less and less.
The constraints that its central path closes in on are then taken as active.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO, Expression, postorder
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range
from genstory.inference.optimize.newton import maximize
from genstory.inference.optimize.slacks import Slacks
from genstory.model.bound import RandomVariable
from genstory.numerics.tolerances import rounding
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.modes import ModePlan

_STRENGTHS = 10.0 ** -np.arange(1, 11)
_MARGINS = (1e-1, 1e-3, 1e-6)  # shares of a typical slack
_CLOSED_IN = 0.05  # of its size at a barrier 10,000 times as strong
_ROUGH = 1e-6  # nats; a decrement that will do for a point that is only a start
_CENTRED = 1e-3  # of the barrier's strength, a decrement that is on the central path


@dataclass(frozen=True, eq=False)
class PathEnd:
    """Where the central path ends."""

    point: Array  # just inside the constraints
    barrier: Expression  # the term with which that point is a maximum
    active: Array  # the places of the slacks that vanish


@dataclass(frozen=True, eq=False)
class Constraints:
    plan: ModePlan
    term: Expression
    expressions: tuple[Expression, ...]  # what must not be negative

    @cached_property
    def slacks(self) -> Slacks:
        return Slacks(self.plan.coordinates, self.expressions)

    def _relative_slacks(self, point: Array) -> list[Expression]:
        """Each slack, in units of its typical size at this point."""
        here = op.substitute_all(self.expressions, self.plan.coordinates.at(point))
        sizes = (float(np.mean(np.abs(slack.detail))) or 1.0 for slack in here)
        return [slack / size for slack, size in zip(self.expressions, sizes, strict=True)]

    def entered(self, point: Array, basis: Array) -> Array:
        """A point near this one that is strictly feasible, if the basis reaches one."""
        relative = self._relative_slacks(point)
        for margin in _MARGINS:
            if np.all(self.slacks.at(point) > 0):
                break
            violations = (op.total(op.square(op.minimum(x - margin, 0)), x.axes) for x in relative)
            clearance = ExpressionObjective(
                self.plan.coordinates, -op.add_all(violations) / margin**2
            )
            point = maximize(clearance, point, basis, 30, _ROUGH).point
        return point

    def _barrier(self, point: Array) -> Expression:
        """It levels off far from a constraint, and so drives no parameter to infinity."""
        return op.add_all(
            op.total(op.log(x) - op.log1p(x), x.axes) for x in self._relative_slacks(point)
        )

    def approach(self, start: Array, basis: Array) -> PathEnd:
        point = self.entered(start, basis)
        barrier, path = self._barrier(point), []
        for strength in _STRENGTHS:
            objective = self.plan.objective(self.term + strength * barrier)
            point = maximize(objective, point, basis, 100, _CENTRED * strength).point
            path.append(self.slacks.at(point))
        active = np.flatnonzero(path[-1] < _CLOSED_IN * path[-5])
        return PathEnd(point, _STRENGTHS[-1] * barrier, active)

    def away_from(self, point: Array, basis: Array) -> Array:
        """The point; or if a constraint is nearly active there, a high one well inside."""
        here = op.substitute_all(self._relative_slacks(point), self.plan.coordinates.at(point))
        if all(np.min(slack.detail) > _MARGINS[1] for slack in here):
            return point
        start = self.entered(point, basis)
        objective = self.plan.objective(self.term + _STRENGTHS[0] * self._barrier(start))
        result = maximize(objective, start, basis, 100, _ROUGH)
        return result.point if np.isfinite(result.value) else point

    def projected(self, point: Array, active: Array, basis: Array) -> Array:
        """The point exactly on the active constraints, unless rounding puts that past one."""
        objective = self.plan.objective(self.term)
        exact = self.slacks.projected(point, active, basis)
        value = objective.value(point)
        return exact if objective.value(exact) >= value - rounding(value) else point


def _inequalities(variable: RandomVariable) -> list[tuple[Expression, Expression]]:
    """Pairs of which the first may not exceed the second."""
    distribution = variable.distribution
    pairs = [
        (ZERO, x.arguments[0])
        for x in postorder(distribution.expressions())
        if x.operation == Op.SQRT
    ]
    for component in distribution.components or (distribution,):
        for argument in component.family.arguments:
            x, domain = component.arguments[argument.name], argument.domain
            if domain.kind == "real":
                pairs += [(component.bound(domain.lower), x), (x, component.bound(domain.upper))]
    is_all_counted = variable.counted.is_constant and np.all(variable.counted.detail)
    if is_all_counted and not distribution.components:
        truncations = [variable.truncation] if variable.truncation else []
        for lower, upper in (distribution.bounds(), *truncations):
            pairs += [(lower, variable.value), (variable.value, upper)]
    return pairs


def find_constraints(plan: ModePlan, term: Expression) -> Constraints | None:
    """The constraints that the parameters' supports do not keep to."""
    model, expressions = plan.model, []
    for low, high in (pair for variable in model.observed for pair in _inequalities(variable)):
        is_open = low.equals(-np.inf) or high.equals(np.inf)
        is_kept = is_open or value_range(low, model.ranges)[1] <= value_range(high, model.ranges)[0]
        used = () if is_kept else model.unknowns_in([low, high])
        if used and not any(unknown.is_latent for unknown in used):
            expressions.append(op.substitute(high - low, plan.coordinates.values))
    return Constraints(plan, term, tuple(dict.fromkeys(expressions))) if expressions else None
