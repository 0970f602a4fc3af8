"""Polish a point to a maximum, and find out by evidence what kind of maximum it is."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, shape_of, size_of
from genstory.algebra.expression import Expression, constant
from genstory.inference.diagnosis import boundary as edges
from genstory.inference.diagnosis.identifiability import (
    Walk,
    along_the_ray,
    leaves_every_bound,
    suspects,
    walk,
)
from genstory.inference.diagnosis.separation import Separation, find_separation
from genstory.inference.optimize.barrier import Walls, find_walls
from genstory.inference.optimize.newton import NewtonResult, Quadratic, maximize, noise, quadratic
from genstory.inference.optimize.nonsmooth import Kinks, find_kinks, settle_kinks
from genstory.inference.optimize.search_basis import SearchBasis, design_frame, restricted
from genstory.plan.density.objective import Derivatives, Objective
from genstory.plan.modes import ModePlan

_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise the plan's log likelihood plus a term."""

    plan: ModePlan
    term: Expression

    @cached_property
    def objective(self) -> Objective:
        return self.plan.objective(self.term)

    @cached_property
    def frame(self) -> SearchBasis:
        return design_frame(self.plan, self.term)

    @cached_property
    def kinks(self) -> Kinks | None:
        return find_kinks(self.plan, self.term)

    @cached_property
    def walls(self) -> Walls | None:
        return find_walls(self.plan, self.term)

    @cached_property
    def separation(self) -> Separation | None:
        return find_separation(self.plan, self.term)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    point: Array
    value: float
    covariance_factor: Array  # columns whose outer products sum to the covariance
    flat_directions: Array  # columns along which the objective does not fall
    unidentified: Array  # for each coordinate, whether it lies in a ridge
    kinked: Array  # for each coordinate, whether a kink or a wall holds it in some way
    errorless: Array  # for each coordinate, whether the curvature gives it no standard error
    active: dict[int, int] = field(default_factory=dict)  # coordinates at a limit, with the side
    divergent_path: tuple[Array, ...] = ()  # three points ever further on the way to infinity
    separated_rows: int = 0
    is_unbounded: bool = False
    rival: NewtonResult | None = None  # another peak that is as high, or nearly
    is_unbounded_elsewhere: bool = False
    has_failed: bool = False

    @property
    def is_interior(self) -> bool:
        return not (self.active or self.flat_directions.size or self.kinked.any())

    @property
    def limit(self) -> Array:
        point = self.point.copy()
        point[list(self.active)] = np.inf * np.array(list(self.active.values()))
        return point


def failure(point: Array, value: float = -np.inf) -> Diagnosis:
    none, nobody = np.zeros((point.size, 0)), np.zeros(point.size, dtype=bool)
    return Diagnosis(point, value, none, none, nobody, nobody, ~nobody, has_failed=True)


def verify(problem: Problem, start: Array, origin: Array) -> Diagnosis:
    """`origin` is where the climb to `start` began."""
    verdict = _polished(problem, start, origin, problem.frame.directions)
    if verdict.has_failed and problem.walls and np.isfinite(problem.objective.value(start)):
        return _against_walls(problem, problem.walls, origin)
    return verdict


def _against_walls(problem: Problem, walls: Walls, origin: Array) -> Diagnosis:
    """A plain climb stops at the first wall that it meets, wherever the maximum is."""
    frame = problem.frame.directions
    end = walls.approach(origin, frame)
    if not len(end.touched):
        return _polished(problem, end.point, origin, frame)
    normals = walls.gaps.normals(end.point, end.touched, frame)
    kept_off = Problem(problem.plan, problem.term + end.barrier)
    found = _polished(kept_off, end.point, origin, restricted(frame, normals))
    if found.has_failed or found.is_unbounded:
        return found
    point, walled = walls.onto(found.point, end.touched, frame), normals.any(axis=0)
    return replace(
        found,
        point=point,
        value=problem.objective.value(point),
        covariance_factor=np.where(walled[:, None], 0.0, found.covariance_factor),
        kinked=found.kinked | walled,
    )


def _polished(problem: Problem, start: Array, origin: Array, directions: Array) -> Diagnosis:
    """Climb, hold what does best at a kink or an edge, and climb again, until nothing changes."""
    objective, point, held, unbounded = problem.objective, start, dict[int, int](), False
    whole, curved = np.eye(start.size), np.flatnonzero(objective.coordinates.is_transformed)
    for _ in range(_ROUNDS):
        frame, normals = restricted(directions, whole[list(held)]), whole[:0]
        if problem.kinks:
            point, normals = settle_kinks(problem.kinks, objective, point, frame)
            frame = restricted(frame, normals)
        summit = maximize(objective, point, frame)
        if not np.isfinite(summit.value):
            break
        point, tolerance = summit.point, max(1e-10, 10 * noise(objective, summit.point))
        free = np.array([k for k in curved if k not in held and frame[k].any()], dtype=np.intp)
        move = None
        if tolerance > 10 * edges.AT_ROUNDING:
            move = edges.exact_fit(objective, point, free)
            if move is None:
                return _past_rounding(problem, origin, point)
        move = move or edges.next_move(objective, point, free, tolerance)
        move = move or edges.funnel(summit, origin, free)
        move = move or (None if unbounded else edges.released(objective, point, held, tolerance))
        if move:
            point, unbounded = move.point, unbounded or move.unbounded
            held = {place: side for place, side in (held | move.active).items() if side}
            continue
        if unbounded and summit.decrement < 1e-3:
            return _at_a_pole(problem, point, frame, held)
        idle = whole[edges.idle(objective, point, free, tolerance) if held else []]
        found = _interior(problem, point, restricted(frame, idle), tolerance)
        if isinstance(found, Diagnosis):
            opened, loose = (
                np.hstack([found.flat_directions, idle.T]),
                found.unidentified | idle.any(axis=0),
            )
            found = replace(
                found,
                active=held,
                kinked=normals.any(axis=0),
                flat_directions=opened,
                unidentified=loose,
            )
            return replace(found, is_unbounded=unbounded, errorless=found.errorless | unbounded)
        point = found
    return failure(point, objective.value(point))


def _at_a_pole(problem: Problem, point: Array, frame: Array, held: dict[int, int]) -> Diagnosis:
    """What shrinks as the edge is neared is zero at it, be it a value or a standard error."""
    point = _without_shares_poles(problem, point, frame, list(held))
    nearer = point.copy()
    nearer[list(held)] += 2.0 * np.array(list(held.values()))
    nearer = maximize(problem.objective, nearer, frame, 20).point
    vanishing = (
        np.abs(nearer) < 0.1 * np.abs(point)
    ) & ~problem.objective.coordinates.is_transformed
    (spread, level), (narrower, _) = (
        _spread(problem.objective, at, frame) for at in (point, nearer)
    )
    errors, nearer_errors = (np.linalg.norm(x, axis=1) for x in (spread, narrower))
    steady = np.isclose(errors, nearer_errors, rtol=1e-3, atol=0.0)
    opened = np.hstack([problem.frame.null, level])
    return Diagnosis(
        np.where(vanishing, 0.0, point),
        np.inf,
        spread * steady[:, None],
        opened,
        unidentified=opened.any(axis=1),
        kinked=vanishing,
        errorless=~steady,
        active=held,
        is_unbounded=True,
    )


def _spread(objective: Objective, point: Array, frame: Array) -> tuple[Array, Array]:
    """The columns of a covariance, and the directions that have no curvature at all."""
    local = quadratic(objective, point, objective.value_and_gradient(point)[1], frame)
    if local is None:
        return frame[:, :0], frame[:, :0]
    firm, level = local.curvatures > 1e-13, np.abs(local.curvatures) <= 1e-13
    spread = local.directions[:, firm] / np.sqrt(local.curvatures[firm])
    return spread, _cleaned(objective, point, local.directions[:, level])


def _without_shares_poles(problem: Problem, point: Array, frame: Array, held: list[int]) -> Array:
    """The best point with each vanishing share of a simplex fixed, whatever the labels' order.

    Holding its coordinate would fix it only as a fraction of the shares that follow it.
    """
    coordinates = problem.plan.coordinates
    slopes, term = problem.objective.value_and_gradient(point)[1][held], problem.term
    for unknown in (own for own in coordinates.unknowns if own.support.kind == "simplex"):
        logs, axes = op.log(coordinates.values[unknown.symbol]), unknown.symbol.axes
        basis = np.eye(size_of(axes)).reshape(-1, *shape_of(axes))
        rates = Derivatives(coordinates, [logs]).pull_back(point, [basis])[:, held]
        powers = np.linalg.lstsq(np.round(rates).T, slopes, rcond=None)[0]
        term = term - op.contract(constant(powers.reshape(shape_of(axes)), axes), logs, axes)
    return (
        point
        if term is problem.term
        else maximize(problem.plan.objective(term), point, frame).point
    )


def _past_rounding(problem: Problem, origin: Array, end: Array) -> Diagnosis:
    """The objective rose until only rounding stopped it: at a finite point, or towards infinity."""
    objective, divergent_path = problem.objective, [origin]
    for _ in range(100):
        further = maximize(objective, divergent_path[-1], problem.frame.directions, 1).point
        if noise(objective, further) > 1e-4:
            break
        divergent_path.append(further)
    verdict = replace(failure(end, np.inf), has_failed=False, is_unbounded=True)
    if len(divergent_path) < 3 or not leaves_every_bound(objective, divergent_path[-3:]):
        return replace(verdict, kinked=np.ones(end.size, dtype=bool))
    step = divergent_path[-1] - divergent_path[-2]
    sizes = np.where(objective.coordinates.is_transformed, 1, np.abs(divergent_path[-1]))
    step = np.where(np.abs(step) > 1e-2 * sizes, step, 0)
    return replace(
        verdict,
        point=divergent_path[-1],
        divergent_path=tuple(divergent_path[-3:]),
        flat_directions=step[:, None],
    )


@dataclass(eq=False)
class _Openings:
    """The directions found so far along which the objective does not fall."""

    columns: Array
    loose: Array
    divergent_path: tuple[Array, ...] = ()
    on_ridges: list[Array] = field(default_factory=list)

    def add(self, direction: Array, found: Walk, point: Array) -> None:
        if found.outcome == "ridge":
            self.loose = self.loose | direction.any(axis=1)
            self.on_ridges += found.points
        else:  # two roads through one coordinate are the same road, found twice
            new = ~self.columns.any(axis=1) | (not self.divergent_path)
            pairs = zip(self.divergent_path or (point,) * 3, found.points, strict=True)
            self.divergent_path = tuple(np.where(new, further, before) for before, further in pairs)
        self.columns = np.hstack([self.columns, direction])

    def add_bends(self, point: Array, errors: Array) -> None:
        """A ridge or a road that bends moves coordinates which its tangent here does not."""
        others = (errors > 0) & ~self.columns.any(axis=1)
        bent = np.any([np.abs(own - point) > 0.02 * errors for own in self.on_ridges], axis=0)
        driven = (
            np.abs(self.divergent_path[2] - self.divergent_path[1]) > errors
            if self.divergent_path
            else False
        )
        self.loose = self.loose | (others & bent)
        self.columns = np.hstack([self.columns, np.eye(point.size)[:, others & (bent | driven)]])


def _interior(problem: Problem, point: Array, frame: Array, tolerance: float) -> Diagnosis | Array:
    """The verdict on the directions that are left; or a higher point, to start again from."""
    objective, null = problem.objective, problem.frame.null
    value, gradient = objective.value_and_gradient(point)
    local = quadratic(objective, point, gradient, frame)
    if local is None:
        return failure(point, value)
    weak, opened = suspects(objective, point, local, tolerance), _Openings(null, null.any(axis=1))
    separation = problem.separation if weak else None
    if separation:
        # Rows that are fitted perfectly say nothing more, so the rest decide the other directions.
        shares = np.linalg.lstsq(problem.frame.directions, separation.undetermined, rcond=None)[0]
        frame = restricted(frame, shares.T @ np.linalg.pinv(problem.frame.directions, rcond=0.0))
        local = quadratic(objective, point, gradient, frame) or local
        weak = suspects(objective, point, local, tolerance)
        divergent_path = tuple(point + 10.0**power * separation.direction for power in (4, 6, 8))
        columns = np.hstack([null, separation.undetermined])
        opened = _Openings(columns, opened.loose | separation.loose, divergent_path)
    firm, flat_topped = np.ones(len(local.curvatures), dtype=bool), np.zeros(point.size, dtype=bool)
    for index in weak:
        found = walk(objective, point, local, index, 10 * tolerance)
        if found.outcome == "higher":
            return found.points[0]
        firm[index] = found.outcome == "peak"
        direction = _cleaned(objective, point, local.directions[:, [index]])
        if found.outcome == "flat top":
            flat_topped |= direction.any(axis=1)
        elif found.outcome != "peak":
            opened.add(direction, found, point)
        if found.outcome == "runaway":
            value = max(value, objective.value(found.points[-1]))
    involved = opened.columns[:, null.shape[1] :].any(axis=1)
    if not separation and involved.any() and opened.loose.any():
        ray = along_the_ray(objective, point, involved, value - 10 * tolerance)
        opened = _Openings(opened.columns, null.any(axis=1), ray) if ray else opened
    own = Quadratic(local.directions[:, firm], local.curvatures[firm], local.slopes[firm])
    gain = 0.5 * float(own.slopes @ own.step(0.0, 1e-300))
    if np.any(own.curvatures <= 0) or (
        gain > max(1e-8, 10 * tolerance) and not opened.divergent_path
    ):
        return failure(point, value)
    spread = own.directions / np.sqrt(own.curvatures)
    opened.add_bends(point, np.linalg.norm(spread, axis=1))
    return Diagnosis(
        point,
        value,
        spread,
        opened.columns,
        opened.loose,
        kinked=np.zeros(point.size, dtype=bool),
        errorless=flat_topped,
        divergent_path=opened.divergent_path,
        separated_rows=separation.rows if separation else 0,
    )


def _cleaned(objective: Objective, point: Array, directions: Array) -> Array:
    """The directions without the coordinates that are in them only by rounding."""
    places = np.flatnonzero(directions.any(axis=1))
    stiffness = np.sqrt(np.abs(np.diag(objective.curvature(point, np.eye(point.size)[:, places]))))
    shares = np.zeros(directions.shape)
    shares[places] = (
        np.abs(directions[places]) * np.where(stiffness > 1e-150, stiffness, 1.0)[:, None]
    )
    least = max(1e-5, 30 * np.sqrt(objective.precision)) * shares.max(axis=0, initial=0.0)
    return np.asarray(directions * (shares > least))
