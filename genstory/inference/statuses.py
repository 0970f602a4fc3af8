"""From the verdicts on the blocks to a value, a standard error and a status for every element."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, arrange, shape_of, size_of
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.inference.solution import FALLING, ON_A_STEP, RISING, TIED, Solution
from genstory.model.bound import BoundModel, Quantity, Unknown
from genstory.plan.coordinates import Coordinates
from genstory.plan.objective import Derivatives
from genstory.results import STATUSES

OK, BOUNDARY, LOCAL, NOT_UNIQUE, DIVERGES, UNDEFINED, FAILED = range(len(STATUSES))
_OF_A_STEP = {ON_A_STEP: BOUNDARY, TIED: NOT_UNIQUE, RISING: DIVERGES, FALLING: DIVERGES}


@dataclass(frozen=True, eq=False)
class Elements:
    """One quantity's elements, flattened in the story's order."""

    values: Array
    statuses: Array
    spread: Array  # a row for each element, whose products are covariances; NaN where none


@dataclass(frozen=True, eq=False)
class Joint:
    """The blocks' solutions side by side."""

    model: BoundModel  # filled
    solutions: Sequence[Solution]
    unsolved: frozenset[Expression]  # the unknowns of blocks that could not be searched

    @cached_property
    def coordinates(self) -> Coordinates:
        parts = [solution.problem.plan.coordinates for solution in self.solutions]
        return Coordinates(
            tuple(u for p in parts for u in p.unknowns),
            tuple(t for p in parts for t in p.transforms),
        )

    @cached_property
    def steps(self) -> dict[Expression, Expression]:
        return {x: value for solution in self.solutions for x, value in solution.steps.items()}

    def vector(self, name: str) -> Array:
        return np.concatenate([np.zeros(0), *(getattr(s.verdict, name) for s in self.solutions)])

    def matrix(self, name: str) -> Array:
        """The blocks' matrices along a diagonal. SciPy's block_diag would import JAX to do it."""
        parts = [getattr(solution.verdict, name) for solution in self.solutions]
        ends = np.cumsum([(0, 0), *(part.shape for part in parts)], axis=0)
        whole = np.zeros(ends[-1])
        for part, first, last in zip(parts, ends, ends[1:], strict=False):
            whole[first[0] : last[0], first[1] : last[1]] = part
        return whole

    def road(self, stage: int) -> Array:
        verdicts = (solution.verdict for solution in self.solutions)
        return np.concatenate(
            [np.zeros(0), *(v.road[stage] if v.road else v.point for v in verdicts)]
        )

    def at(self, x: Expression, axes: Axes, point: Array) -> Array:
        return np.array(op.substitute(x, self.coordinates.at(point)).array(axes)).ravel()

    def slopes(self, x: Expression, axes: Axes) -> Array:
        """The Jacobian of the elements by the coordinates."""
        if x.is_constant:
            return np.zeros((size_of(axes), self.coordinates.size))
        own = size_of(x.axes)
        basis = np.eye(own).reshape(own, *shape_of(x.axes))
        rows = Derivatives(self.coordinates, [x]).pull_back(self.vector("point"), [basis])
        order = arrange(np.arange(own).reshape(shape_of(x.axes)), x.axes, axes).ravel()
        return np.nan_to_num(rows[order])

    @np.errstate(all="ignore")
    def elements(self, quantity: Quantity, owner: Unknown | None, errors: bool = True) -> Elements:
        """`owner` is the parameter that the quantity is, if it is not a definition."""
        count, used = size_of(quantity.axes), symbols_in(quantity.value)
        absent = [x for x in used if x not in self.coordinates.values and x not in self.steps]
        mine = [
            s
            for s in self.solutions
            if any(u.symbol in used for u in s.problem.plan.model.unknowns)
            or set(s.steps) & set(used)
        ]
        if absent or any(solution.verdict.has_failed for solution in mine):
            worst = UNDEFINED if absent and not self.unsolved & set(absent) else FAILED
            return Elements(
                np.full(count, np.nan), np.full(count, worst), np.full((count, 1), np.nan)
            )
        x, axes = (
            op.substitute(quantity.value, {**self.coordinates.values, **self.steps}),
            quantity.axes,
        )
        values, statuses = self.at(x, axes, self.vector("point")), np.full(count, OK)
        plain = all(
            not (v.held or v.open.size or v.kinked.any()) for v in (s.verdict for s in mine)
        )
        slopes = (
            self.slopes(x, axes)
            if errors or not plain
            else np.zeros((count, self.coordinates.size))
        )
        if not plain:
            values, statuses = self._at_limits(x, axes, owner, values, slopes)
        for solution in mine:
            statuses = np.maximum(statuses, LOCAL if solution.unbounded_elsewhere else OK)
            for source in set(solution.steps) & set(used):
                values, statuses = _on_steps(
                    solution.step_statuses[source], source, owner, values, statuses
                )
        spread = slopes @ self.matrix("spread")
        has_error = (statuses == OK) | ((statuses == LOCAL) & np.any(spread != 0, axis=1))
        has_error &= errors and not any(solution.verdict.is_unbounded for solution in mine)
        values = np.where(statuses == NOT_UNIQUE, np.nan, values)
        return Elements(values, statuses, np.where(has_error[:, None], _padded(spread), np.nan))

    def _at_limits(
        self, x: Expression, axes: Axes, owner: Unknown | None, here: Array, slopes: Array
    ) -> tuple[Array, Array]:
        limit, touches = self.vector("limit"), slopes != 0
        if (
            owner and owner.support.kind == "covariance"
        ):  # its factor's other entries may vanish too
            limit = np.where(
                np.abs(limit) < 1e-6 * np.linalg.norm(self.matrix("spread"), axis=1), 0.0, limit
            )
        values = self.at(x, axes, limit)
        values = np.where(
            np.isnan(values),
            self.at(x, axes, np.nan_to_num(limit, posinf=300.0, neginf=-300.0)),
            values,
        )
        values = np.where(np.isnan(values), here, values)
        on_edge = touches[:, np.isinf(limit)].any(axis=1) | ~np.isclose(
            values, here, rtol=1e-9, atol=1e-300
        )
        kind = owner.support.kind if owner else "real"
        if kind == "simplex":
            on_edge &= (values == 0) | (values == 1)
        elif kind in ("covariance", "correlation") and owner:
            matrices = on_edge.reshape(-1, size_of(owner.event_axes))
            on_edge = np.repeat(matrices.any(axis=1), matrices.shape[1])
        opened = _moves(slopes, self.matrix("open"))
        kinked = touches[:, self.vector("kinked") > 0].any(axis=1)
        pinned = kinked & ~opened & ~(_moves(slopes, self.matrix("spread")) & (owner is not None))
        statuses = np.where(on_edge | pinned, BOUNDARY, OK)
        statuses = np.where(
            opened & ~(on_edge & (kind != "real" or owner is None or (values == 0))),
            NOT_UNIQUE,
            statuses,
        )
        driven = opened & ~touches[:, self.vector("loose") > 0].any(axis=1) & ~on_edge
        if driven.any():
            ends = _limit_along([self.at(x, axes, self.road(stage)) for stage in range(3)])
            steady = np.isclose(ends, here, rtol=1e-5, atol=0.0)
            values = np.where(driven & ~steady, ends, values)
            statuses = np.where(driven, np.where(np.isnan(ends), NOT_UNIQUE, BOUNDARY), statuses)
        return values, np.where(np.isinf(values), DIVERGES, statuses)


def _padded(spread: Array) -> Array:
    """At least one column, so that a row can be marked as having no standard error."""
    return spread if spread.shape[1] else np.zeros((len(spread), 1))


def _moves(slopes: Array, directions: Array) -> Array:
    """Whether each element changes along any direction, by more than terms that cancel."""
    return np.asarray(
        np.any(np.abs(slopes @ directions) > 1e-6 * (np.abs(slopes) @ np.abs(directions)), axis=1)
    )


def _limit_along(values: list[Array]) -> Array:
    """The limit of three values on a road: infinite unless the steps shrink."""
    with np.errstate(all="ignore"):
        first, second = values[1] - values[0], values[2] - values[1]
        growing = (np.abs(second) >= 0.9 * np.abs(first)) & (
            np.abs(second) > 1e-6 * np.abs(values[2])
        )
        ahead = np.where(second != first, values[2] - second * second / (second - first), values[2])
        ahead = np.where(np.abs(ahead) < 1e-2 * np.abs(values[2]), 0.0, ahead)
        return np.where(
            np.isinf(values[2]), values[2], np.where(growing, np.inf * np.sign(second), ahead)
        )


def _on_steps(
    codes: Array, source: Expression, owner: Unknown | None, values: Array, statuses: Array
) -> tuple[Array, Array]:
    if owner is None:
        worst = max(_OF_A_STEP[int(code)] for code in np.ravel(codes))
        return values, np.maximum(statuses, min(worst, NOT_UNIQUE))
    codes = constant(codes, source.axes).array(owner.axes).ravel()
    values = np.where(codes == RISING, np.inf, np.where(codes == FALLING, -np.inf, values))
    return values, np.maximum(statuses, [_OF_A_STEP[int(code)] for code in codes])
