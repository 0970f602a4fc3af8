"""From the verdicts on the blocks to a value, a standard error and a status for every element."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, arrange, shape_of, size_of
from genstory.algebra.expression import ZERO, Expression, constant, symbols_in
from genstory.inference.diagnosis.maximum import Diagnosis
from genstory.inference.optimize.discrete_search import FALLING, ON_A_STEP, RISING, TIED
from genstory.inference.point.solution import Solution
from genstory.model.bound import BoundModel, Quantity, Unknown
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.objective import Derivatives
from genstory.results import STATUSES

OK, BOUNDARY, LOCAL, NOT_UNIQUE, DIVERGES, UNDEFINED, FAILED = range(len(STATUSES))
_OF_A_STEP = {ON_A_STEP: BOUNDARY, TIED: NOT_UNIQUE, RISING: DIVERGES, FALLING: DIVERGES}


@dataclass(frozen=True, eq=False)
class Elements:
    """One quantity's elements, flattened in the story's order."""

    values: Array
    statuses: Array
    spread: Array  # a row for each element, whose products are covariances; NaN where none

    @property
    def errors(self) -> Array:
        return np.asarray(np.linalg.norm(self.spread, axis=1))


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

    @cached_property
    def verdict(self) -> Diagnosis:
        """Of all the blocks' coordinates at once. A block with no road stays at its point."""
        parts = [solution.verdict for solution in self.solutions]
        starts = np.cumsum([0, *(own.point.size for own in parts)]).tolist()
        pairs = zip(parts, starts, strict=False)
        stages = zip(*(own.divergent_path or (own.point,) * 3 for own in parts), strict=True)
        return Diagnosis(
            _joined(own.point for own in parts),
            sum(own.value for own in parts),
            _along_a_diagonal([own.covariance_factor for own in parts]),
            _along_a_diagonal([own.flat_directions for own in parts]),
            unidentified=_joined(own.unidentified for own in parts) > 0,
            kinked=_joined(own.kinked for own in parts) > 0,
            errorless=_joined(own.errorless for own in parts) > 0,
            active={start + k: side for own, start in pairs for k, side in own.active.items()},
            divergent_path=tuple(map(_joined, stages)),
        )

    def _at(self, x: Expression, axes: Axes, point: Array) -> Array:
        return np.array(op.substitute(x, self.coordinates.at(point)).array(axes)).ravel()

    def _slopes(self, x: Expression, axes: Axes) -> Array:
        """The Jacobian of the elements by the coordinates."""
        if x.is_constant:
            return np.zeros((size_of(axes), self.coordinates.size))
        own = size_of(x.axes)
        basis = np.eye(own).reshape(own, *shape_of(x.axes))
        rows = Derivatives(self.coordinates, [x]).pull_back(self.verdict.point, [basis])
        order = arrange(np.arange(own).reshape(shape_of(x.axes)), x.axes, axes).ravel()
        return np.nan_to_num(rows[order])

    @np.errstate(all="ignore")
    def elements(self, quantity: Quantity, owner: Unknown | None, errors: bool = True) -> Elements:
        """`owner` is the parameter that the quantity is, if it is not a definition."""
        axes, count, used = quantity.axes, size_of(quantity.axes), set(symbols_in(quantity.value))
        known = {**self.coordinates.values, **self.steps}
        absent, mine = used - set(known), [own for own in self.solutions if used & own.symbols]
        if absent or any(solution.verdict.has_failed for solution in mine):
            worst = UNDEFINED if absent and not self.unsolved & absent else FAILED
            nothing = np.full((count, 1), np.nan)
            return Elements(nothing[:, 0], np.full(count, worst), nothing)
        x = op.substitute(quantity.value, known)
        values, statuses = self._at(x, axes, self.verdict.point), np.full(count, OK)
        is_interior = all(solution.verdict.is_interior for solution in mine)
        slopes = self._slopes(x if errors or not is_interior else ZERO, axes)
        if not is_interior:
            values, statuses = self._at_limits(x, axes, owner, values, slopes)
        for solution in mine:
            statuses = np.maximum(statuses, LOCAL if solution.unbounded_elsewhere else OK)
            for source in set(solution.steps) & used:
                codes = solution.step_statuses[source]
                values, statuses = _on_steps(codes, source, owner, values, statuses)
        if owner and owner.support.kind == "correlation":
            ones = op.identity(*owner.event_axes).array(axes).ravel() > 0
            values[ones], statuses[ones], slopes[ones] = 1.0, OK, 0.0
        spread = (
            slopes @ self.verdict.covariance_factor
            if self.verdict.covariance_factor.size
            else np.zeros((count, 1))
        )
        has_error = (statuses == OK) | ((statuses == LOCAL) & spread.any(axis=1))
        has_error &= errors & ~_touches(slopes, self.verdict.errorless)
        values = np.where(statuses == NOT_UNIQUE, np.nan, values + 0.0)  # adding turns -0 into 0
        return Elements(values, statuses, np.where(has_error[:, None], spread, np.nan))

    def _at_limits(
        self, x: Expression, axes: Axes, owner: Unknown | None, here: Array, slopes: Array
    ) -> tuple[Array, Array]:
        """Values and statuses, where some coordinates are at edges, at kinks or left open."""
        verdict = self.verdict
        values = self._on_edges(x, axes, owner, here)
        has_moved = ~np.isclose(values, here, rtol=1e-9, atol=1e-300)
        on_edge = _as_a_whole(owner, values, _touches(slopes, np.isinf(verdict.limit)) | has_moved)
        opened = _moves(slopes, verdict.flat_directions)
        slides = _moves(slopes, verdict.covariance_factor) & (owner is not None)  # along its kink
        pinned = _touches(slopes, verdict.kinked) & ~opened & ~slides
        # A plain parameter on an edge that is another, open parameter is as open as that one.
        is_plain = owner is not None and owner.support.kind == "real"
        fixed = on_edge & (values == 0) if is_plain else on_edge
        statuses = np.select([opened & ~fixed, on_edge | pinned], [NOT_UNIQUE, BOUNDARY], OK)
        driven = opened & ~_touches(slopes, verdict.unidentified) & ~on_edge
        if driven.any():
            ends = _limit_along([self._at(x, axes, stage) for stage in verdict.divergent_path])
            steady = np.isclose(ends, here, rtol=1e-5, atol=0.0)
            values = np.where(driven & ~steady, ends, values)
            statuses = np.where(driven, np.where(np.isnan(ends), NOT_UNIQUE, BOUNDARY), statuses)
        return values, np.where(np.isinf(values), DIVERGES, statuses)

    def _on_edges(self, x: Expression, axes: Axes, owner: Unknown | None, here: Array) -> Array:
        """With the held coordinates at infinity; or as near as gives a number."""
        limit = self.verdict.limit
        if owner and owner.support.kind == "covariance":  # its factor's other entries may vanish
            errors = np.linalg.norm(self.verdict.covariance_factor, axis=1)
            limit = np.where(np.abs(limit) < 1e-6 * errors, 0.0, limit)
        near = self._at(x, axes, np.nan_to_num(limit, posinf=300.0, neginf=-300.0))
        values = self._at(x, axes, limit)
        return np.select([~np.isnan(values), ~np.isnan(near)], [values, near], here)


def _joined(vectors: Iterable[Array]) -> Array:
    return np.concatenate([np.zeros(0), *vectors])


def _along_a_diagonal(parts: list[Array]) -> Array:
    """SciPy's block_diag would import JAX to do it."""
    ends = np.cumsum([(0, 0), *(part.shape for part in parts)], axis=0)
    whole = np.zeros(ends[-1])
    for part, first, last in zip(parts, ends, ends[1:], strict=False):
        whole[first[0] : last[0], first[1] : last[1]] = part
    return whole


def _as_a_whole(owner: Unknown | None, values: Array, on_edge: Array) -> Array:
    """A share is on an edge only at 0 or 1; a matrix is on one with all its entries."""
    kind = owner.support.kind if owner else "real"
    if kind == "simplex":
        return np.asarray(on_edge & ((values == 0) | (values == 1)))
    if owner and kind in ("covariance", "correlation"):
        matrices = on_edge.reshape(-1, size_of(owner.event_axes))
        return np.repeat(matrices.any(axis=1), matrices.shape[1])
    return on_edge


def _touches(slopes: Array, marked: Array) -> Array:
    """Whether each element depends on any of the marked coordinates."""
    return np.asarray(slopes[:, marked].any(axis=1))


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
