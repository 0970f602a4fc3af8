"""From the blocks' diagnoses to a value, a standard error and a status for every element."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, size_of
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.algebra.operation import Op
from genstory.errors import Notice
from genstory.inference.diagnosis.maximum import Diagnosis
from genstory.inference.optimize.discrete_search import FALLING, ON_A_STEP, RISING, TIED
from genstory.inference.point.solution import Solution
from genstory.model.bound import BoundModel, Quantity, Unknown
from genstory.numerics.quadratic.gram import Sparse
from genstory.numerics.quadratic.roots import DenseRoot, IndependentRoots, Root
from genstory.numerics.tolerances import TINY
from genstory.plan.curvature.slopes import CANCELLED, Slopes
from genstory.plan.density.coordinates import Coordinates
from genstory.results import STATUSES

OK, BOUNDARY, LOCAL, NOT_UNIQUE, DIVERGES, UNDEFINED, FAILED = range(len(STATUSES))
_OF_A_STEP = {ON_A_STEP: BOUNDARY, TIED: NOT_UNIQUE, RISING: DIVERGES, FALLING: DIVERGES}
_JUMPS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.SIGN, Op.FLOOR, Op.CEIL)

_UNMOVED = 1e-9  # a value that changes by a smaller share at a bound does not depend on it
_STEADY = 1e-5  # a value that changes by a smaller share along a path has reached its limit
_VANISHED = 1e-6  # in standard errors: an entry of a singular covariance's factor that is zero
_WIDE = 1000  # coordinates of all the blocks
_NEAR_ZERO = 1e-2  # an extrapolated limit that is a smaller share of the last value is zero


@dataclass(frozen=True, eq=False)
class Elements:
    """One quantity's elements, flattened in the story's order."""

    values: Array
    statuses: Array
    root: "Array | _Propagated"

    @cached_property
    def covariance_factor(self) -> Array:
        """A row for each element; NaN where it has no standard error."""
        return self.root if isinstance(self.root, np.ndarray) else self.root.factor()

    @cached_property
    def errors(self) -> Array:
        if isinstance(self.root, np.ndarray):
            return np.asarray(np.linalg.norm(self.root, axis=1))
        return self.root.errors()


@dataclass(frozen=True, eq=False)
class _Propagated:
    """By the delta method, when it is asked for."""

    slopes: Slopes
    root: Root
    is_sure: Array  # to have a standard error
    may_vary: Array  # and has one if it does
    is_fixed: Array  # at a value with no error, whatever its slopes

    def _kept(self, rows: Array) -> Array:
        rows = (
            np.where(self.is_fixed[:, None], 0.0, rows) if rows.size else np.zeros((len(rows), 1))
        )
        has_error = self.is_sure | (self.may_vary & rows.any(axis=1))
        return np.where(has_error[:, None], rows, np.nan)

    @np.errstate(all="ignore")
    def factor(self) -> Array:
        return self._kept(self.slopes.mapped(self.root))

    @np.errstate(all="ignore")
    def errors(self) -> Array:
        if not self.may_vary.any():
            return np.full(self.may_vary.size, np.nan)
        return self._kept(np.sqrt(self.slopes.variances(self.root))[:, None])[:, 0]


@dataclass(frozen=True, eq=False)
class Restricted:
    """What REML adds to a solution, in terms of the columns of its covariance factor."""

    log_likelihood: float
    is_fixed: Array  # for each column, whether it is of the fixed effects
    slopes: Array  # of the fixed effects' curvature, along each of the other columns

    @np.errstate(all="ignore")
    def degrees_of_freedom(self, factor: Array) -> Array:
        """Satterthwaite's (1946), for each row of a factor; infinite for a spread."""
        if factor.shape[1] != self.is_fixed.size:
            return np.full(len(factor), np.nan)
        fixed = factor[:, self.is_fixed]
        variance, rest = np.sum(fixed**2, axis=1), np.sum(factor[:, ~self.is_fixed] ** 2, axis=1)
        wobble = sum((np.sum(fixed @ slope * fixed, axis=1) ** 2 for slope in self.slopes), 0.0)
        df = np.where(rest < CANCELLED * variance, 2 * variance**2 / wobble, np.inf)
        return np.where(np.isnan(variance), np.nan, df)


@dataclass(frozen=True, eq=False)
class JointSolution:
    """The blocks' solutions side by side."""

    model: BoundModel  # filled
    solutions: Sequence[Solution]
    unsolved: frozenset[Expression]  # the unknowns of blocks that could not be searched
    notices: tuple[Notice, ...] = ()
    meat: Array | None = None  # a root of the sandwich's, between the covariance factor's columns
    restricted: Restricted | None = None
    methods: tuple[str, ...] = ()  # besides the blocks' own

    def degrees_of_freedom(self, elements: Elements) -> Array:
        if self.restricted is None:
            return np.full(len(elements.values), np.inf)
        return self.restricted.degrees_of_freedom(elements.covariance_factor)

    @cached_property
    def coordinates(self) -> Coordinates:
        parts = [solution.problem.plan.coordinates for solution in self.solutions]
        return Coordinates(
            tuple(u for p in parts for u in p.unknowns),
            tuple(t for p in parts for t in p.transforms),
        )

    @property
    def is_wide(self) -> bool:
        """Whether the covariance's root is not to be written out until it is needed."""
        is_lazy = any(isinstance(solution.diagnosis.root, Root) for solution in self.solutions)
        return is_lazy or self.coordinates.size > _WIDE

    @cached_property
    def _root(self) -> Root:
        return _root_of(self.diagnosis)

    @cached_property
    def steps(self) -> dict[Expression, Expression]:
        return {x: value for solution in self.solutions for x, value in solution.steps.items()}

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Of all the blocks' coordinates at once. A block that does not diverge stays put."""
        parts = [solution.diagnosis for solution in self.solutions]
        starts = np.cumsum([0, *(part.point.size for part in parts)]).tolist()
        pairs = zip(parts, starts, strict=False)
        stages = zip(*(part.divergent_path or (part.point,) * 3 for part in parts), strict=True)
        root: Array | Root = IndependentRoots([_root_of(part) for part in parts])
        if self.meat is not None or not self.is_wide:
            root = along_a_diagonal([part.covariance_factor for part in parts])
        flat = (
            sparse.block_diag([sparse.csr_array(part.flat) for part in parts], format="csr")
            if self.is_wide
            else along_a_diagonal([part.flat_directions for part in parts])
        )
        return Diagnosis(
            _joined(part.point for part in parts),
            sum(part.value for part in parts),
            root if self.meat is None else root @ self.meat,
            flat,
            unidentified=_joined(part.unidentified for part in parts) > 0,
            is_held=_joined(part.is_held for part in parts) > 0,
            errorless=_joined(part.errorless for part in parts) > 0,
            active={start + k: side for part, start in pairs for k, side in part.active.items()},
            divergent_path=tuple(map(_joined, stages)),
        )

    def _at(self, x: Expression, axes: Axes, point: Array) -> Array:
        return np.array(op.substitute(x, self.coordinates.at(point)).array(axes)).ravel()

    @np.errstate(all="ignore")
    def elements(self, quantity: Quantity, owner: Unknown | None, errors: bool = True) -> Elements:
        """`owner` is the parameter that the quantity is, if it is not a definition."""
        axes, count, used = quantity.axes, size_of(quantity.axes), set(symbols_in(quantity.value))
        known = {**self.coordinates.values, **self.steps}
        absent, solutions = (
            used - set(known),
            [solution for solution in self.solutions if used & solution.symbols],
        )
        if absent or any(solution.diagnosis.has_failed for solution in solutions):
            worst = UNDEFINED if absent and not self.unsolved & absent else FAILED
            nothing = np.full((count, 1), np.nan)
            return Elements(nothing[:, 0], np.full(count, worst), nothing)
        x = op.substitute(quantity.value, known)
        values, statuses = self._at(x, axes, self.diagnosis.point), np.full(count, OK)
        is_interior = all(solution.diagnosis.is_interior for solution in solutions)
        slopes = Slopes(self.coordinates, x, axes, self.diagnosis.point)
        if not is_interior:
            values, statuses = self._at_limits(x, axes, owner, values, slopes)
        for solution in solutions:
            statuses = np.maximum(statuses, LOCAL if solution.unbounded_elsewhere else OK)
            for source in set(solution.steps) & used:
                codes = solution.step_statuses[source]
                values, statuses = _on_steps(codes, source, owner, values, statuses)
        ones = np.zeros(count, dtype=bool)
        if owner and owner.support.kind == "correlation":
            ones = op.identity(*owner.event_axes).array(axes).ravel() > 0
            values[ones], statuses[ones] = 1.0, OK
        values = np.where(statuses == NOT_UNIQUE, np.nan, values + 0.0)  # adding turns -0 into 0
        if not errors:
            return Elements(values, statuses, np.full((count, 1), np.nan))
        may_vary = np.isin(statuses, (OK, LOCAL)) & (
            ones | ~slopes.touches(self.diagnosis.errorless)
        )
        is_sure = (
            may_vary & (statuses == OK) & (not _has_a_jump(x))
        )  # a jump is level, yet uncertain
        return Elements(values, statuses, _Propagated(slopes, self._root, is_sure, may_vary, ones))

    def _at_limits(
        self, x: Expression, axes: Axes, owner: Unknown | None, here: Array, slopes: Slopes
    ) -> tuple[Array, Array]:
        """Values and statuses, where some coordinates are at bounds, nonsmooth or unidentified."""
        diagnosis = self.diagnosis
        values = self._at_bounds(x, axes, owner, here)
        has_moved = ~np.isclose(values, here, rtol=_UNMOVED, atol=TINY)
        on_boundary = _as_a_whole(
            owner, values, slopes.touches(np.isinf(diagnosis.limit)) | has_moved
        )
        is_flat = slopes.moves(diagnosis.flat)
        pinned = slopes.touches(diagnosis.is_held) & ~is_flat
        if owner is not None and pinned.any():  # it may slide along the nonsmooth set
            parts = (solution.diagnosis for solution in self.solutions)
            pinned &= ~slopes.moves(sparse.block_diag([*map(_ways_to_slide, parts)], format="csr"))
        # A plain parameter whose bound is an unidentified parameter is unidentified too.
        is_plain = owner is not None and owner.support.kind == "real"
        fixed = on_boundary & (values == 0) if is_plain else on_boundary
        statuses = np.select([is_flat & ~fixed, on_boundary | pinned], [NOT_UNIQUE, BOUNDARY], OK)
        driven = is_flat & ~slopes.touches(diagnosis.unidentified) & ~on_boundary
        if driven.any():
            ends = limit_along([self._at(x, axes, stage) for stage in diagnosis.divergent_path])
            steady = np.isclose(ends, here, rtol=_STEADY, atol=0.0)
            values = np.where(driven & ~steady, ends, values)
            statuses = np.where(driven, np.where(np.isnan(ends), NOT_UNIQUE, BOUNDARY), statuses)
        return values, np.where(np.isinf(values), DIVERGES, statuses)

    def _at_bounds(self, x: Expression, axes: Axes, owner: Unknown | None, here: Array) -> Array:
        """With the active coordinates at infinity; or as near as gives a number."""
        limit = self.diagnosis.limit
        if owner and owner.support.kind == "covariance":  # its factor's other entries may vanish
            errors = np.sqrt(self._root.variances(sparse.eye_array(limit.size, format="csr")))
            limit = np.where(np.abs(limit) < _VANISHED * errors, 0.0, limit)
        near = self._at(x, axes, np.nan_to_num(limit, posinf=300.0, neginf=-300.0))
        values = self._at(x, axes, limit)
        return np.select([~np.isnan(values), ~np.isnan(near)], [values, near], here)


def _has_a_jump(x: Expression) -> bool:
    return any(part.operation in _JUMPS for part in postorder([x]))


def _joined(vectors: Iterable[Array]) -> Array:
    return np.concatenate([np.zeros(0), *vectors])


def along_a_diagonal(parts: list[Array]) -> Array:
    """SciPy's block_diag would import JAX to do it."""
    ends = np.cumsum([(0, 0), *(part.shape for part in parts)], axis=0)
    whole = np.zeros(ends[-1])
    for part, first, last in zip(parts, ends, ends[1:], strict=False):
        whole[first[0] : last[0], first[1] : last[1]] = part
    return whole


def _as_a_whole(owner: Unknown | None, values: Array, on_boundary: Array) -> Array:
    """A share is on the boundary only at 0 or 1; a matrix is on it with all its entries."""
    kind = owner.support.kind if owner else "real"
    if kind == "simplex":
        return np.asarray(on_boundary & ((values == 0) | (values == 1)))
    if owner and kind in ("covariance", "correlation"):
        matrices = on_boundary.reshape(-1, size_of(owner.event_axes))
        return np.repeat(matrices.any(axis=1), matrices.shape[1])
    return on_boundary


def _root_of(diagnosis: Diagnosis) -> Root:
    return diagnosis.root if isinstance(diagnosis.root, Root) else DenseRoot(diagnosis.root)


def _ways_to_slide(diagnosis: Diagnosis) -> Sparse:
    """A root that is not written out is of single coordinates: all that are not held."""
    if isinstance(diagnosis.root, Root):
        return sparse.diags_array(1.0 * ~diagnosis.is_held, format="csr")
    return sparse.csr_array(diagnosis.root)


def limit_along(values: list[Array]) -> Array:
    """The limit of three values along a path, by Aitken's Δ²; infinite unless the steps shrink."""
    with np.errstate(all="ignore"):
        first, second = values[1] - values[0], values[2] - values[1]
        is_moving = np.abs(second) > CANCELLED * np.abs(values[2])
        growing = is_moving & (np.abs(second) >= 0.9 * np.abs(first))
        ahead = np.where(second != first, values[2] - second * second / (second - first), values[2])
        ahead = np.where(np.abs(ahead) < _NEAR_ZERO * np.abs(values[2]), 0.0, ahead)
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
