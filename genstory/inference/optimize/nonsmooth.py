"""Maxima where there is no derivative: a lasso's zeros, a median, a broken stick, a norm's zero.

By smoothing and continuation: each nonsmooth operation is smoothed over a width that shrinks. The
slacks that the maximum closes in on are then active at exactly zero.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, apply, constant, postorder
from genstory.algebra.operation import Op
from genstory.inference.optimize.newton import maximize
from genstory.inference.optimize.search_basis import restricted
from genstory.inference.optimize.slacks import Slacks
from genstory.numerics.tolerances import rounding
from genstory.plan.density.objective import Objective
from genstory.plan.modes import ModePlan

_WIDTHS = 10.0 ** -np.arange(15)
_NARROW_ENOUGH = 1e-6  # a width at which the active set is believed, once it stops changing
_NARROWEST_NEEDED = 1e-9  # a width at which it is tried even so
_CONVERGED = 1e-6  # of the width, a decrement that keeps the search on the path
_ZERO_SLACK = 1e-13  # of the largest, a slack is zero to rounding
_FALL = 1e-3  # nats
_NORMS = (Op.ABS, Op.SQRT)
# Each operation smoothed, from a width and its arguments.
_SMOOTH: dict[Op, Callable[..., Expression]] = {
    Op.ABS: lambda width, x: apply(Op.HYPOT, x, width),
    Op.SQRT: lambda width, squares: op.sqrt(squares + op.square(width)),
    Op.MAXIMUM: lambda width, a, b: 0.5 * (a + b + apply(Op.HYPOT, a - b, width)),
    Op.MINIMUM: lambda width, a, b: 0.5 * (a + b - apply(Op.HYPOT, a - b, width)),
}


@dataclass(frozen=True, eq=False)
class Nonsmooth:
    plan: ModePlan
    term: Expression
    nodes: tuple[Expression, ...]

    @property
    def slacks(self) -> list[Expression]:
        """What is zero wherever one of the nodes has no derivative."""
        return [slack for x in self.nodes for slack in _slacks(x)]

    def rounded(self, point: Array) -> Callable[[float], Objective]:
        """Objectives with the nodes smoothed over a width, in units that suit this point."""
        roots = _roots(self.plan, self.term)
        slopes = gradients(op.add_all(roots), self.nodes)
        # A penalty is linear in its norm. Any other slope may be near zero by chance.
        slopes = [
            ZERO if x in postorder([s]) else s for x, s in zip(self.nodes, slopes, strict=True)
        ]
        values = self.plan.coordinates.at(point)
        slopes, sizes = (
            op.substitute_all(x, values) for x in (slopes, [_size(x) for x in self.nodes])
        )
        units = dict(zip(self.nodes, map(_unit, self.nodes, slopes, sizes), strict=True))

        def at_width(width: float) -> Objective:
            smooth: dict[Expression, Expression] = {}
            for x in self.nodes:  # inner nodes come first
                parts = tuple(op.substitute_all(x.arguments, smooth))
                smooth[x] = _SMOOTH[x.operation](width * units[x], *parts)
            term, *likelihood = op.substitute_all(roots, smooth)
            plan = replace(self.plan, likelihood=likelihood[0]) if likelihood else self.plan
            return plan.objective(term)

        return at_width


def _roots(plan: ModePlan, term: Expression) -> list[Expression]:
    return [term, *([plan.likelihood] if isinstance(plan.likelihood, Expression) else [])]


def _squared_parts(x: Expression) -> list[Expression]:
    """What x is a sum of the squares of; nothing, if it is anything else."""
    if x.operation == Op.SQUARE or (x.operation == Op.CONTRACT and len(set(x.arguments)) == 1):
        return [x.arguments[0]]
    parts = (
        [_squared_parts(part) for part in x.arguments] if x.operation in (Op.ADD, Op.SUM) else []
    )
    return [inner for part in parts for inner in part] if all(parts) else []


def _slacks(x: Expression) -> list[Expression]:
    if x.operation == Op.SQRT:
        return _squared_parts(x.arguments[0])
    return [x.arguments[0] if x.operation == Op.ABS else x.arguments[0] - x.arguments[1]]


def _size(x: Expression) -> Expression:
    """The distance from the nonsmooth point, up to its sign."""
    return x if x.operation == Op.SQRT else _slacks(x)[0]


def _unit(x: Expression, slope: Expression, size: Expression) -> Expression:
    """What a width of one means: a nat for a penalised norm, else a tenth of a typical slack."""
    is_penalty = (
        x.operation in _NORMS and np.all(slope.detail < 0) and np.all(np.isfinite(slope.detail))
    )
    return -1 / slope if is_penalty else constant(0.1 * float(np.mean(np.abs(size.detail))) or 1.0)


def find_nonsmooth(plan: ModePlan, term: Expression) -> Nonsmooth | None:
    inputs = [x for variable in plan.model.variables for x in variable.distribution.expressions()]
    # The families' formulas use min and max only to guard a branch that is not taken.
    written = set(
        postorder(op.substitute_all([*inputs, plan.model.penalty], plan.coordinates.values))
    )
    penalised = set(postorder([term]))
    nodes = tuple(
        x
        for x in postorder(_roots(plan, term))
        if x.operation == Op.ABS
        or (x.operation in (Op.MINIMUM, Op.MAXIMUM) and x in written)
        or (x.operation == Op.SQRT and x in written and x in penalised and _slacks(x))
    )
    return Nonsmooth(plan, term, nodes) if nodes else None


def maximize_nonsmooth(
    nonsmooth: Nonsmooth, objective: Objective, point: Array, basis: Array
) -> tuple[Array, Array]:
    """The maximum, and one row for each slack that is zero there: its gradient."""
    widths = _WIDTHS[0 if all(x.operation in _NORMS for x in nonsmooth.nodes) else 1 :]
    end = _along_widths(nonsmooth, objective, point, basis, widths)
    # Wide rounding can merge two peaks, and lead to the lower.
    has_fallen = objective.value(end[0]) < objective.value(point) - _FALL
    return _along_widths(nonsmooth, objective, point, basis, widths[3:]) if has_fallen else end


def _along_widths(
    nonsmooth: Nonsmooth, objective: Objective, point: Array, basis: Array, widths: Array
) -> tuple[Array, Array]:
    slacks = Slacks(nonsmooth.plan.coordinates, nonsmooth.slacks)
    at_width, active = nonsmooth.rounded(point), np.full(1, -1)
    before: Array | None = None
    for width in widths:
        smooth = at_width(width)
        # Near its end the path is straight in the width, so its next point can be foreseen.
        ahead = point if before is None else point + 0.1 * (point - before)
        before, start = point, max((point, ahead), key=smooth.value)
        point = maximize(smooth, start, basis, 60, _CONVERGED * width).point
        now, earlier = np.abs(slacks.at(point)), np.abs(slacks.at(before))
        is_vanishing = (now <= 0.4 * earlier) | (now < _ZERO_SLACK * now.max())
        last, active = active, np.flatnonzero(is_vanishing)
        is_changing = not np.array_equal(last, active)
        if width > _NARROW_ENOUGH or (is_changing and width > _NARROWEST_NEEDED):
            continue
        exact = point
        for _ in range(3):
            exact = slacks.projected(exact, active, basis)
            along = restricted(basis, slacks.normals(exact, active, basis))
            exact = maximize(objective, exact, along, 30).point
        value = objective.value(point)
        if objective.value(exact) >= value - 10 * rounding(value):
            return exact, slacks.normals(exact, active, basis)
    return point, np.zeros((0, point.size))
