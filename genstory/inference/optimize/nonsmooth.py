"""Maxima at a kink: a lasso's zeros, a median, a broken stick, a norm's zero.

Each kink is rounded off, less and less; those that the maximum closes in on are then held exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, apply, constant, postorder
from genstory.algebra.operation import Op
from genstory.inference.optimize.newton import maximize, rounding
from genstory.inference.optimize.search_basis import restricted
from genstory.inference.optimize.slacks import Slacks
from genstory.plan.density.objective import Objective
from genstory.plan.modes import ModePlan

_WIDTHS = 10.0 ** -np.arange(15)
_NARROW_ENOUGH = 1e-6
_NORMS = (Op.ABS, Op.SQRT)
# Each kind of kink rounded off, from a width and its arguments.
_SMOOTH: dict[str, Callable[..., Expression]] = {
    Op.ABS: lambda width, x: apply(Op.HYPOT, x, width),
    Op.SQRT: lambda width, squares: op.sqrt(squares + op.square(width)),
    Op.MAXIMUM: lambda width, a, b: 0.5 * (a + b + apply(Op.HYPOT, a - b, width)),
    Op.MINIMUM: lambda width, a, b: 0.5 * (a + b - apply(Op.HYPOT, a - b, width)),
}


@dataclass(frozen=True, eq=False)
class Kinks:
    plan: ModePlan
    term: Expression
    nodes: tuple[Expression, ...]

    @property
    def gaps(self) -> list[Expression]:
        """What is zero at each kink."""
        return [gap for x in self.nodes for gap in _gaps(x)]

    def rounded(self, point: Array) -> Callable[[float], Objective]:
        """Objectives with the kinks rounded to a width, in units that suit this point."""
        roots = _roots(self.plan, self.term)
        pulls = gradients(op.add_all(roots), self.nodes)
        values = self.plan.coordinates.at(point)
        pulls, sizes = (
            op.substitute_all(x, values) for x in (pulls, [_size(x) for x in self.nodes])
        )
        units = {x: _unit(x, *own) for x, *own in zip(self.nodes, pulls, sizes, strict=True)}

        def at_width(width: float) -> Objective:
            smooth: dict[Expression, Expression] = {}
            for x in self.nodes:  # inner kinks come first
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


def _gaps(x: Expression) -> list[Expression]:
    if x.operation == Op.SQRT:
        return _squared_parts(x.arguments[0])
    return [x.arguments[0] if x.operation == Op.ABS else x.arguments[0] - x.arguments[1]]


def _size(x: Expression) -> Expression:
    """The distance from the kink, up to its sign."""
    return x if x.operation == Op.SQRT else _gaps(x)[0]


def _unit(x: Expression, pull: Expression, size: Expression) -> Expression:
    steady = x.operation in _NORMS and np.all(pull.detail < 0) and np.all(np.isfinite(pull.detail))
    return -1 / pull if steady else constant(0.1 * float(np.mean(np.abs(size.detail))) or 1.0)


def find_kinks(plan: ModePlan, term: Expression) -> Kinks | None:
    inputs = [x for variable in plan.model.variables for x in variable.distribution.expressions()]
    # The families' own formulas use min and max only to guard a branch that is not taken.
    written = set(
        postorder(op.substitute_all([*inputs, plan.model.penalty], plan.coordinates.values))
    )
    penalised = set(postorder([term]))
    nodes = tuple(
        x
        for x in postorder(_roots(plan, term))
        if x.operation == Op.ABS
        or (x.operation in (Op.MINIMUM, Op.MAXIMUM) and x in written)
        or (x.operation == Op.SQRT and x in written and x in penalised and _gaps(x))
    )
    return Kinks(plan, term, nodes) if nodes else None


def settle_kinks(
    kinks: Kinks, objective: Objective, point: Array, frame: Array
) -> tuple[Array, Array]:
    """The maximum, and one row for each kink that holds there: its gap's gradient."""
    gaps = Slacks(kinks.plan.coordinates, kinks.gaps)
    rounded, held = kinks.rounded(point), np.full(1, -1)
    before: Array | None = None
    for width in _WIDTHS[0 if all(x.operation in _NORMS for x in kinks.nodes) else 1 :]:
        smooth = rounded(width)
        # Near a kink the path is straight in the width, so its next point can be foreseen.
        ahead = point if before is None else point + 0.1 * (point - before)
        before, start = point, max((point, ahead), key=smooth.value)
        point = maximize(smooth, start, frame, 60, 1e-6 * width).point
        now, earlier = np.abs(gaps.at(point)), np.abs(gaps.at(before))
        last, held = held, np.flatnonzero((now <= 0.4 * earlier) | (now < 1e-13 * now.max()))
        if width > _NARROW_ENOUGH or (not np.array_equal(last, held) and width > 1e-9):
            continue
        exact = point
        for _ in range(3):
            exact = gaps.closed(exact, held, frame)
            along = restricted(frame, gaps.normals(exact, held, frame))
            exact = maximize(objective, exact, along, 30).point
        value = objective.value(point)
        if objective.value(exact) >= value - 10 * rounding(value):
            return exact, gaps.normals(exact, held, frame)
    return point, np.zeros((0, point.size))
