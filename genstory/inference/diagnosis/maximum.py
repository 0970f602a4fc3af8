"""Polish a point to a maximum, and find out by evidence what kind of maximum it is."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, shape_of, size_of
from genstory.algebra.expression import Expression, constant
from genstory.inference.diagnosis import boundary
from genstory.inference.diagnosis.boundary import ActiveSet, Side
from genstory.inference.diagnosis.identifiability import (
    Probe,
    Shape,
    divergent_ray,
    leaves_every_bound,
    probe_direction,
    weak_directions,
)
from genstory.inference.diagnosis.separation import Separation, find_separation
from genstory.inference.optimize.barrier import Constraints, find_constraints
from genstory.inference.optimize.newton import (
    NewtonResult,
    Quadratic,
    maximize,
    noise,
    off_a_saddle,
    quadratic,
)
from genstory.inference.optimize.nonsmooth import Nonsmooth, find_nonsmooth, maximize_nonsmooth
from genstory.inference.optimize.search_basis import SearchBasis, design_basis, restricted
from genstory.numerics.quadratic.gram import Sparse, dense
from genstory.numerics.quadratic.roots import Root
from genstory.numerics.tolerances import ROOT_TINY, TINY
from genstory.plan.density.objective import Derivatives, Objective
from genstory.plan.modes import ModePlan

_ROUNDS = 12
LEAST_TOLERANCE = 1e-10  # nats; smaller differences between maxima decide nothing
_CONVERGED = 1e-8  # nats; a larger decrement is not a maximum's
_STEADY = 1e-3  # relative; a standard error that changes no more near a pole has a limit there
_NO_CURVATURE = 1e-13  # an eigenvalue of a Hessian with a unit diagonal that is only rounding
_NOISY = 1e-4  # nats; past this much noise, Newton's steps no longer follow the objective
_LEAST_SHARE = 1e-5  # of the largest, a coordinate's share in a direction that is not rounding


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise the plan's log likelihood plus a term."""

    plan: ModePlan
    term: Expression

    @cached_property
    def objective(self) -> Objective:
        return self.plan.objective(self.term)

    @cached_property
    def basis(self) -> SearchBasis:
        return design_basis(self.plan, self.term)

    @cached_property
    def nonsmooth(self) -> Nonsmooth | None:
        return find_nonsmooth(self.plan, self.term)

    @cached_property
    def constraints(self) -> Constraints | None:
        return find_constraints(self.plan, self.term)

    @cached_property
    def separation(self) -> Separation | None:
        return find_separation(self.plan, self.term)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    point: Array
    value: float
    root: Array | Root  # columns whose outer products sum to the covariance
    flat: Array | Sparse  # columns along which the objective does not fall
    unidentified: Array  # for each coordinate, whether it lies in a ridge
    is_held: Array  # for each coordinate, whether a constraint or a nonsmooth point holds it
    errorless: Array  # for each coordinate, whether the curvature gives it no standard error
    active: dict[int, Side] = field(default_factory=dict)  # the coordinates at a boundary
    divergent_path: tuple[Array, ...] = ()  # three points ever further on the way to infinity
    separated_rows: int = 0
    is_unbounded: bool = False
    rival: NewtonResult | None = None  # another peak that is as high, or nearly
    is_unbounded_elsewhere: bool = False
    has_failed: bool = False
    ridges: int | None = None  # how many flat directions are no divergent path's, if that is known

    @cached_property
    def covariance_factor(self) -> Array:
        return self.root.toarray() if isinstance(self.root, Root) else self.root

    @property
    def flat_directions(self) -> Array:
        return dense(self.flat)

    @property
    def is_interior(self) -> bool:
        return not (self.active or self.flat.shape[1] or self.is_held.any())

    @property
    def limit(self) -> Array:
        point = self.point.copy()
        point[list(self.active)] = np.inf * np.array(list(self.active.values()))
        return point


def failure(point: Array, value: float = -np.inf) -> Diagnosis:
    none, nobody = np.zeros((point.size, 0)), np.zeros(point.size, dtype=bool)
    return Diagnosis(point, value, none, none, nobody, nobody, ~nobody, has_failed=True)


def verify(problem: Problem, start: Array, origin: Array) -> Diagnosis:
    """`origin` is where the search that reached `start` began."""
    diagnosis = _polished(problem, start, origin, problem.basis.directions)
    if diagnosis.has_failed and problem.constraints and np.isfinite(problem.objective.value(start)):
        return _with_constraints(problem, problem.constraints, origin)
    return diagnosis


def _with_constraints(problem: Problem, constraints: Constraints, origin: Array) -> Diagnosis:
    """An unconstrained search stops at the first constraint, wherever the maximum is."""
    basis = problem.basis.directions
    end = constraints.approach(origin, basis)
    if not len(end.active):
        return _polished(problem, end.point, origin, basis)
    normals = constraints.slacks.normals(end.point, end.active, basis)
    with_barrier = Problem(problem.plan, problem.term + end.barrier)
    diagnosis = _polished(with_barrier, end.point, origin, restricted(basis, normals))
    if diagnosis.has_failed or diagnosis.is_unbounded:
        return diagnosis
    point, is_constrained = (
        constraints.projected(diagnosis.point, end.active, basis),
        normals.any(axis=0),
    )
    return replace(
        diagnosis,
        point=point,
        value=problem.objective.value(point),
        root=np.where(is_constrained[:, None], 0.0, diagnosis.covariance_factor),
        is_held=diagnosis.is_held | is_constrained,
    )


def _polished(problem: Problem, start: Array, origin: Array, directions: Array) -> Diagnosis:
    """Maximise, update the active set, and maximise again, until nothing changes."""
    objective, point, active, unbounded = problem.objective, start, dict[int, Side](), False
    identity, transformed = np.eye(start.size), np.flatnonzero(objective.coordinates.is_transformed)
    for _ in range(_ROUNDS):
        basis, normals = restricted(directions, identity[list(active)]), identity[:0]
        if problem.nonsmooth:
            point, normals = maximize_nonsmooth(problem.nonsmooth, objective, point, basis)
            basis = restricted(basis, normals)
        result = maximize(objective, point, basis)
        if not np.isfinite(result.value):
            break
        point, tolerance = result.point, max(LEAST_TOLERANCE, 10 * noise(objective, result.point))
        free = np.array([k for k in transformed if k not in active and basis[k].any()], np.intp)
        added: ActiveSet | None = None
        if tolerance > 10 * boundary.AT_ROUNDING:
            added = boundary.exact_fit(objective, point, free)
            if added is None:
                return _past_rounding(problem, origin, point)
        added = added or boundary.newly_active(objective, point, free, tolerance)
        added = added or boundary.collapsed_scales(result, origin, free)
        if added:
            point, active = added.point, active | added.active
            unbounded = unbounded or added.unbounded
            continue
        if not unbounded and (inside := boundary.released(objective, point, active, tolerance)):
            point, active = inside.point, inside.active
            continue
        if unbounded and result.decrement < boundary.STILL_RISING:
            return _at_a_pole(problem, point, basis, active)
        idle = identity[boundary.irrelevant(objective, point, free, tolerance) if active else []]
        interior = _interior(problem, point, restricted(basis, idle), tolerance)
        if isinstance(interior, Diagnosis):
            return replace(
                interior,
                active=active,
                is_held=normals.any(axis=0),
                flat=np.hstack([interior.flat_directions, idle.T]),
                unidentified=interior.unidentified | idle.any(axis=0),
                is_unbounded=unbounded,
                errorless=interior.errorless | unbounded,
            )
        point = interior
    return failure(point, objective.value(point))


def _at_a_pole(problem: Problem, point: Array, basis: Array, active: dict[int, Side]) -> Diagnosis:
    """What shrinks as the boundary is neared is zero at it, be it a value or a standard error."""
    point = _without_simplex_poles(problem, point, basis, list(active))
    nearer = point.copy()
    nearer[list(active)] += 2.0 * np.array(list(active.values()))
    nearer = maximize(problem.objective, nearer, basis, 20).point
    is_shrinking = np.abs(nearer) < 0.1 * np.abs(point)
    vanishing = is_shrinking & ~problem.objective.coordinates.is_transformed
    factor, level = _covariance_factor(problem.objective, point, basis)
    nearer_factor, _ = _covariance_factor(problem.objective, nearer, basis)
    errors, nearer_errors = (np.linalg.norm(x, axis=1) for x in (factor, nearer_factor))
    steady = np.isclose(errors, nearer_errors, rtol=_STEADY, atol=0.0)
    flat = np.hstack([problem.basis.null, level])
    return Diagnosis(
        np.where(vanishing, 0.0, point),
        np.inf,
        factor * steady[:, None],
        flat,
        unidentified=flat.any(axis=1),
        is_held=vanishing,
        errorless=~steady,
        active=active,
        is_unbounded=True,
    )


def _covariance_factor(objective: Objective, point: Array, basis: Array) -> tuple[Array, Array]:
    """The columns of a covariance, and the directions that have no curvature at all."""
    local = quadratic(objective, point, objective.value_and_gradient(point)[1], basis)
    if local is None:
        return basis[:, :0], basis[:, :0]
    is_curving, level = local.curvatures > _NO_CURVATURE, np.abs(local.curvatures) <= _NO_CURVATURE
    factor = local.directions[:, is_curving] / np.sqrt(local.curvatures[is_curving])
    return factor, _cleaned(objective, point, local.directions[:, level])


def _without_simplex_poles(
    problem: Problem, point: Array, basis: Array, active: list[int]
) -> Array:
    """The best point with each vanishing share of a simplex fixed, whatever the labels' order.

    Holding its coordinate would fix it only as a fraction of the shares that follow it.
    """
    coordinates = problem.plan.coordinates
    slopes, term = problem.objective.value_and_gradient(point)[1][active], problem.term
    for unknown in (u for u in coordinates.unknowns if u.support.kind == "simplex"):
        logs, axes = op.log(coordinates.values[unknown.symbol]), unknown.symbol.axes
        units = np.eye(size_of(axes)).reshape(-1, *shape_of(axes))
        rates = Derivatives(coordinates, [logs]).pull_back(point, [units])[:, active]
        powers = np.linalg.lstsq(np.round(rates).T, slopes, rcond=None)[0]
        term = term - op.contract(constant(powers.reshape(shape_of(axes)), axes), logs, axes)
    if term is problem.term:
        return point
    return maximize(problem.plan.objective(term), point, basis).point


def _past_rounding(problem: Problem, origin: Array, end: Array) -> Diagnosis:
    """The objective rose until only rounding stopped it: at a finite point, or towards infinity."""
    objective, path = problem.objective, [origin]
    for _ in range(100):
        further = maximize(objective, path[-1], problem.basis.directions, 1).point
        if noise(objective, further) > _NOISY:
            break
        path.append(further)
    diagnosis = replace(failure(end, np.inf), has_failed=False, is_unbounded=True)
    if len(path) < 3 or not leaves_every_bound(objective, path[-3:]):
        return replace(diagnosis, is_held=np.ones(end.size, dtype=bool))
    step = path[-1] - path[-2]
    sizes = np.where(objective.coordinates.is_transformed, 1, np.abs(path[-1]))
    step = np.where(np.abs(step) > 1e-2 * sizes, step, 0)
    return replace(
        diagnosis,
        point=path[-1],
        divergent_path=tuple(path[-3:]),
        flat=step[:, None],
    )


@dataclass(eq=False)
class _FlatDirections:
    """The directions found so far along which the objective does not fall."""

    columns: Array
    unidentified: Array
    divergent_path: tuple[Array, ...] = ()
    on_ridges: list[Array] = field(default_factory=list)

    def add(self, direction: Array, probe: Probe, point: Array) -> None:
        if probe.shape is Shape.RIDGE:
            self.unidentified = self.unidentified | direction.any(axis=1)
            self.on_ridges += probe.points
        else:  # two paths through one coordinate are the same path, found twice
            new = ~self.columns.any(axis=1) | (not self.divergent_path)
            pairs = zip(self.divergent_path or (point,) * 3, probe.points, strict=True)
            self.divergent_path = tuple(np.where(new, further, before) for before, further in pairs)
        self.columns = np.hstack([self.columns, direction])

    def add_bends(self, point: Array, errors: Array) -> None:
        """A ridge or a path that bends moves coordinates which its tangent here does not."""
        others = (errors > 0) & ~self.columns.any(axis=1)
        bent = np.any([np.abs(other - point) > 0.02 * errors for other in self.on_ridges], axis=0)
        path = self.divergent_path
        driven = np.abs(path[2] - path[1]) > errors if path else False
        self.unidentified = self.unidentified | (others & bent)
        self.columns = np.hstack([self.columns, np.eye(point.size)[:, others & (bent | driven)]])


def _interior(problem: Problem, point: Array, basis: Array, tolerance: float) -> Diagnosis | Array:
    """The diagnosis along the directions that are left; or a higher point, to start again from."""
    objective, null = problem.objective, problem.basis.null
    value, gradient = objective.value_and_gradient(point)
    local = quadratic(objective, point, gradient, basis)
    if local is None:
        return failure(point, value)
    if (higher := off_a_saddle(objective, point, local, _NOISY + 10 * tolerance)) is not None:
        return higher
    weak = weak_directions(objective, point, local, tolerance)
    flat = _FlatDirections(null, null.any(axis=1))
    separation = problem.separation if weak else None
    if separation:
        # Rows that are fitted perfectly say nothing more, so the rest decide the other directions.
        basis = restricted(basis, _normals(problem.basis, separation.undetermined))
        local = quadratic(objective, point, gradient, basis) or local
        weak = weak_directions(objective, point, local, tolerance)
        divergent_path = tuple(point + 10.0**power * separation.direction for power in (4, 6, 8))
        columns = np.hstack([null, separation.undetermined])
        flat = _FlatDirections(columns, flat.unidentified | separation.unidentified, divergent_path)
    is_peak = np.ones(len(local.curvatures), dtype=bool)
    flat_topped = np.zeros(point.size, dtype=bool)
    for index in weak:
        probe = probe_direction(objective, point, local, index, 10 * tolerance)
        if probe.shape is Shape.NO_MAXIMUM:
            return probe.points[0]
        is_peak[index] = probe.shape is Shape.PEAK
        direction = _cleaned(objective, point, local.directions[:, [index]])
        if probe.shape is Shape.FLAT_TOP:
            flat_topped |= direction.any(axis=1)
        elif probe.shape is not Shape.PEAK:
            flat.add(direction, probe, point)
        if probe.shape is Shape.DIVERGENT:
            value = max(value, objective.value(probe.points[-1]))
    involved = flat.columns[:, null.shape[1] :].any(axis=1)
    if not separation and involved.any() and flat.unidentified.any():
        ray = divergent_ray(objective, point, involved, value - 10 * tolerance)
        flat = _FlatDirections(flat.columns, null.any(axis=1), ray) if ray else flat
    rest = Quadratic(local.directions[:, is_peak], local.curvatures[is_peak], local.slopes[is_peak])
    is_rising = rest.decrement(TINY) > max(_CONVERGED, 10 * tolerance)
    if np.any(rest.curvatures <= 0) or (is_rising and not flat.divergent_path):
        return failure(point, value)
    factor = rest.directions / np.sqrt(rest.curvatures)
    flat.add_bends(point, np.linalg.norm(factor, axis=1))
    return Diagnosis(
        point,
        value,
        factor,
        flat.columns,
        flat.unidentified,
        is_held=np.zeros(point.size, dtype=bool),
        errorless=flat_topped,
        divergent_path=flat.divergent_path,
        separated_rows=separation.rows if separation else 0,
    )


def _normals(basis: SearchBasis, columns: Array) -> Array:
    """Rows that hold the basis still along the columns. Their null part is not in it to be held."""
    shares = np.linalg.lstsq(np.hstack([basis.directions, basis.null]), columns, rcond=None)[0]
    own = shares[: basis.directions.shape[1]]
    kept = np.linalg.norm(basis.directions @ own, axis=0)
    own = own[:, kept > _LEAST_SHARE**2 * np.linalg.norm(columns, axis=0)]
    return np.asarray(own.T @ np.linalg.pinv(basis.directions, rcond=0.0))


def _cleaned(objective: Objective, point: Array, directions: Array) -> Array:
    """The directions without the coordinates that are in them only by rounding."""
    places = np.flatnonzero(directions.any(axis=1))
    stiffness = np.sqrt(np.abs(np.diag(objective.curvature(point, np.eye(point.size)[:, places]))))
    shares = np.zeros(directions.shape)
    units = np.where(stiffness > ROOT_TINY, stiffness, 1.0)
    shares[places] = np.abs(directions[places]) * units[:, None]
    least = max(_LEAST_SHARE, 30 * np.sqrt(objective.precision)) * shares.max(axis=0, initial=0.0)
    return np.asarray(directions * (shares > least))
