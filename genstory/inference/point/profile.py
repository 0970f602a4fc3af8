"""The profile likelihood: at each value of a quantity, the greatest over everything else.

A quantity that is not one coordinate is active near a value by a quadratic penalty. Wherever the
penalised maximum lies is exactly on the profile, so the penalty need not be infinite.
An interval solves for two points of the profile, to full precision; a curve joins many rough
ones, within a budget, and needs no maximum to exist.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq, minimize
from scipy.special import ndtri

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, shape_of
from genstory.algebra.expression import ZERO, Expression, symbols_in
from genstory.algebra.program import Program
from genstory.errors import GenstoryError
from genstory.inference.diagnosis.maximum import Diagnosis, Problem
from genstory.inference.optimize.newton import maximize
from genstory.inference.optimize.search_basis import restricted
from genstory.inference.point.search import maximise
from genstory.inference.point.size import TooLarge, refuse_dense
from genstory.inference.point.solution import Kind, problem_of, relevant_blocks, solve_block
from genstory.model.bound import BoundModel
from genstory.model.labelling import labelled
from genstory.names import Named
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.density.objective import ExpressionObjective, Objective
from genstory.plan.modes import Intractable, Values
from genstory.results import Number

type Path = Callable[[float, Array], Array]  # from a distance and a nearby point, to a point

_DOUBLINGS = 40
_INNER = 3.0  # on a log or logit scale: well off either bound, where slopes can be trusted
_AT_BOUND = 200  # on a log or logit scale: the value is its bound, to any precision
_INFINITE = 1e9  # times the quantity's penalised size: an end this far away is no end
_STIFFNESS = 20  # nats for a miss of one standard error
_SOLVED = 1e-12  # nats; a Newton decrement that is rounding
_STUCK = 1e-9  # nats; a larger decrement means that a constraint stopped the search
_RELATIVE_STEP, _LEAST_STEP = 0.05, 1e-3  # the first step where there is no standard error
_INSIDE = 1e-9  # nats; keeps the bracket's inner end on its side of the root
_DEEPEST = -1e6  # nats; Brent's method cannot interpolate through -inf
_ROOT_TOLERANCES = {"xtol": 1e-9, "rtol": 1e-10}  # in standard errors; past any printed digit

_CURVE_POINTS, _FEWEST_POINTS = 17, 4  # sought, and needed for a cubic spline
_MOST_FAILURES = 1  # on one side; each is a long search
_NEGLIGIBLE = 9.0  # nats; beyond such a fall the curve lies on the axis
_LEAST_CURVATURE = 1e-6  # of a unit diagonal; a flat direction still gets a finite step
_MOST_SWING = 0.25  # nats between the spline and the straight line through its points
_ROUGH_SEARCH = {"gtol": 3e-3, "maxiter": 30}  # finer than the eye sees
_CONVERGED_SLOPE = 0.1  # in standard errors; the height is then off by about 0.005 nats
_OUTSIDE_COST = 1e300  # BFGS backs away from this, and stops at inf


def profiler(
    model: BoundModel, kind: Kind, fast: bool = True, given: Values | None = None
) -> Callable[[str, float], tuple[Number, Number]]:
    """`Estimate.interval` for this model."""
    return _Profiler(with_missing_latents(model), kind, fast, given or {})


@dataclass(frozen=True, eq=False)
class _Profiler:
    model: BoundModel
    kind: Kind
    fast: bool
    given: Values

    def __call__(self, name: str, prob: float) -> tuple[Number, Number]:
        quantity = Named((q.name, q) for q in self.model.filled.reported)[name]
        ends = np.full((2, *shape_of(quantity.axes)), np.nan)
        margin = 0.5 * float(ndtri(0.5 + prob / 2)) ** 2
        for problem, diagnosis, least, value in self._candidates(quantity.value, margin):
            for at in np.ndindex(ends.shape[1:]):
                element = op.take(value, dict(zip(quantity.axes, at, strict=True)))
                low, high = _ends(problem, diagnosis, element, least)
                ends[0, *at], ends[1, *at] = np.fmin(ends[0, *at], low), np.fmax(ends[1, *at], high)
        if not quantity.axes:
            return float(ends[0]), float(ends[1])
        lower, upper = (labelled(self.model, end, quantity.axes) for end in ends)
        return lower, upper

    def _candidates(
        self, value: Expression, margin: float
    ) -> Iterator[tuple[Problem, Diagnosis, float, Expression]]:
        """One smooth problem for each state of the discrete parameters within the margin."""
        used = set(symbols_in(value))
        parts = [
            b
            for b in relevant_blocks(self.model, self.kind)
            if used & {u.symbol for u in b.parameters}
        ]
        unknowns = tuple(unknown for part in parts for unknown in part.unknowns)
        if not used <= {unknown.symbol for unknown in unknowns}:
            return
        variables = tuple(variable for part in parts for variable in part.variables)
        penalty = op.add_all([ZERO, *(part.penalty for part in parts)])
        block = replace(parts[0], unknowns=unknowns, variables=variables, penalty=penalty)
        try:
            refuse_dense(block.parameters)
        except TooLarge as reason:
            fix = "Use the Wald interval of summary(), or the posterior."
            raise GenstoryError(f"There is no profile interval: {reason}.", fix=fix) from None
        try:
            best = solve_block(block, self.kind, self.given, self.fast, through_pymc=False)
        except Intractable:
            return
        least = best.diagnosis.value - margin
        states = [steps for height, steps in best.tried if height >= least]
        for steps in states or [best.steps]:
            problem = problem_of(block, steps, self.kind, self.fast) if states else best.problem
            diagnosis = maximise(problem, self.given) if states else best.diagnosis
            if not (diagnosis.has_failed or diagnosis.is_unbounded):
                yield (
                    problem,
                    diagnosis,
                    least,
                    op.substitute(value, {**steps, **problem.plan.coordinates.values}),
                )


@np.errstate(all="ignore")
def _ends(
    problem: Problem, diagnosis: Diagnosis, element: Expression, least: float
) -> tuple[float, float]:
    coordinates = problem.plan.coordinates
    if element.is_constant:
        return float(element.detail), float(element.detail)
    program = Program(coordinates.symbols, [element])
    inner = np.where(
        np.isinf(diagnosis.limit), np.clip(diagnosis.point, -_INNER, _INNER), diagnosis.point
    )
    slopes = ExpressionObjective(coordinates, element).value_and_gradient(inner)[1]
    unit = float(np.linalg.norm(slopes @ diagnosis.covariance_factor))
    (places,) = slopes.nonzero()
    if len(places) == 1:
        path = _coordinate_path(problem, diagnosis, places[0], unit / abs(slopes[places[0]]))
    else:
        path = _penalty_path(
            problem, diagnosis, element, inner, unit or float(np.linalg.norm(slopes))
        )
    points = [_crossing(problem, diagnosis, path, side, least) for side in (-1, 1)]
    ends = [float(program(*coordinates.split(point))[0]) for point in points]
    here = float(program(*coordinates.split(diagnosis.point))[0])
    huge = _INFINITE * (abs(here) + unit) if len(places) > 1 else np.inf
    low, high = sorted(end if abs(end) < huge else np.inf * np.sign(end) for end in ends)
    return low + 0.0, high + 0.0


def _maximum(problem: Problem, term: Expression | None, start: Array, basis: Array) -> Array:
    penalised = problem if term is None else Problem(problem.plan, problem.term + term)
    if penalised.nonsmooth is None:
        result = maximize(penalised.objective, start, basis, 100, _SOLVED)
        is_stuck = penalised.constraints and not result.decrement < _STUCK
        return (
            penalised.constraints.approach(start, basis).point
            if penalised.constraints and is_stuck
            else result.point
        )
    rounded = penalised.nonsmooth.rounded(start)
    for width in 10.0 ** -np.arange(1, 8):
        start = maximize(rounded(width), start, basis, 40, _SOLVED).point
    return start


def _starts(diagnosis: Diagnosis, point: Array, skip: int | None = None) -> list[Array]:
    """Starts: the point, and the same with its active coordinates moved off their bounds."""
    active = [place for place in diagnosis.active if place != skip]
    inner = point.copy()
    inner[active] = np.clip(point[active], -_INNER, _INNER)
    return [point, inner] if active else [point]


def _coordinate_path(problem: Problem, diagnosis: Diagnosis, place: int, unit: float) -> Path:
    """Move one coordinate, and maximise over the others."""
    whole = np.hstack([problem.basis.directions, problem.basis.null])
    basis = restricted(whole, np.eye(diagnosis.point.size)[[place]])
    covariances = diagnosis.covariance_factor @ diagnosis.covariance_factor[place]
    tangent = (
        covariances / covariances[place]
        if covariances[place] > 0
        else np.eye(diagnosis.point.size)[place]
    )
    fallback = max(_RELATIVE_STEP * abs(diagnosis.point[place]), _LEAST_STEP)
    size = unit if unit > 0 and np.isfinite(unit) else fallback

    def path(distance: float, near: Array) -> Array:
        target = diagnosis.point[place] + distance * size
        if np.isinf(distance):
            return np.where(np.arange(near.size) == place, distance, near)
        starts = [
            near + way * (target - near[place]) for way in (tangent, np.eye(near.size)[place])
        ]
        start = max(starts, key=problem.objective.value)
        maxima = (
            _maximum(problem, None, point, basis) for point in _starts(diagnosis, start, place)
        )
        return max(maxima, key=problem.objective.value)

    return path


def _penalty_path(
    problem: Problem, diagnosis: Diagnosis, element: Expression, inner: Array, unit: float
) -> Path:
    """Hold the element near a value by a quadratic penalty, and maximise over everything."""
    centre = op.substitute(element, problem.plan.coordinates.at(diagnosis.point))
    basis = np.hstack([problem.basis.directions, problem.basis.null])

    def path(distance: float, near: Array) -> Array:
        if np.isinf(distance):
            return near
        penalty = -_STIFFNESS * op.square((element - centre) / unit - distance)
        maxima = (_maximum(problem, penalty, start, basis) for start in _starts(diagnosis, near))
        return max(maxima, key=problem.plan.objective(problem.term + penalty).value)

    return path


def _crossing(problem: Problem, diagnosis: Diagnosis, path: Path, side: int, least: float) -> Array:
    """The point of the profile, on one side, at which the objective has fallen to `least`."""
    inside, near, distance = 0.0, diagnosis.point, float(side)
    for _ in range(_DOUBLINGS):
        point = path(distance, near)
        if problem.objective.value(point) < least:
            break
        moved = np.abs(point - diagnosis.point)[problem.plan.coordinates.is_transformed]
        if np.any(moved > _AT_BOUND):
            return path(side * np.inf, point)
        inside, near, distance = distance, point, 2 * distance
    else:
        return path(side * np.inf, near)

    def excess(at: float) -> float:
        if at == inside:
            return _INSIDE + problem.objective.value(near) - least
        return max(problem.objective.value(path(at, near)) - least, _DEEPEST)

    return path(brentq(excess, inside, distance, **_ROOT_TOLERANCES), near)


@dataclass(frozen=True, eq=False)
class LikelihoodSurface:
    """A block's log likelihood over its coordinates, and a point near its top."""

    objective: Objective
    start: Array
    budget: int  # of evaluations for one curve

    @cached_property
    def basis(self) -> Array:
        """Columns along which the log likelihood falls at about the same rate."""
        curvature = self.objective.curvature(self.start, np.eye(self.start.size))
        curvature = np.nan_to_num(curvature, nan=0.0, posinf=0.0, neginf=0.0)
        diagonal = np.abs(np.diag(curvature))
        units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        sizes, directions = np.linalg.eigh(curvature / np.outer(units, units))
        sizes = np.maximum(np.abs(sizes), _LEAST_CURVATURE)
        return np.asarray(directions / np.sqrt(sizes) / units[:, None])


class _BudgetSpent(Exception):
    """The curve has had all the evaluations that it may."""


def profile_curve(surface: LikelihoodSurface, element: Expression, grid: Array) -> Array | None:
    """The profile log likelihood of the element over a grid; NaN where the search failed."""
    coordinates = surface.objective.coordinates
    quantity = ExpressionObjective(coordinates, op.substitute(element, coordinates.values))
    step = (grid[-1] - grid[0]) / (_CURVE_POINTS - 1)
    targets = np.linspace(grid[0] + step / 8, grid[-1] - step / 8, _CURVE_POINTS)  # off any bound
    centre = quantity.value(surface.start)
    heights: dict[float, float] = {}
    for side in (targets[targets >= centre], targets[targets < centre][::-1]):
        with suppress(_BudgetSpent):
            for place, height in _continuation(surface, quantity, side, step):
                if all(abs(place - other) > step / 8 for other in heights):
                    heights[place] = height
                if height < max(heights.values()) - _NEGLIGIBLE:
                    break
    if len(heights) < _FEWEST_POINTS:
        return None
    places, values = np.array(sorted(heights.items())).T
    return _interpolated(places, values, grid, step / 2)


def _continuation(
    surface: LikelihoodSurface, quantity: Objective, targets: Array, step: float
) -> Iterator[tuple[float, float]]:
    """Points of the profile, each search starting where the one before ended."""
    calls = count()

    def rationed(point: Array) -> tuple[float, Array]:
        if next(calls) >= surface.budget // 2:
            raise _BudgetSpent
        return surface.objective.value_and_gradient(point)

    point, failures = surface.start, 0
    for target in targets:
        maximum = _rough_maximum(rationed, surface.basis, quantity, point, target, step / 4)
        failures += maximum is None
        if failures > _MOST_FAILURES:
            return
        if maximum is not None:
            place = quantity.value(maximum)
            # Where the quantity is pressed against a bound, the slope is too small to steer by.
            point = maximum if abs(place - target) < step else point
            yield place, surface.objective.value(maximum)


def _rough_maximum(
    likelihood: Callable[[Array], tuple[float, Array]],
    basis: Array,
    quantity: Objective,
    point: Array,
    target: float,
    slack: float,
) -> Array | None:
    """The penalised maximum by BFGS, which spares the Hessians of a marginal likelihood."""
    # The basis is squeezed along the penalty's gradient, so that the search starts well scaled.
    along = quantity.value_and_gradient(point)[1] @ basis / slack
    length = float(along @ along)
    if not 0 < length < np.inf:
        return None
    basis = basis - np.outer(basis @ along, along) * (1 - (1 + length) ** -0.5) / length

    def cost(move: Array) -> tuple[float, Array]:
        height, slope = likelihood(point + basis @ move)
        place, direction = quantity.value_and_gradient(point + basis @ move)
        miss = (place - target) / slack
        value, gradient = miss**2 / 2 - height, (miss * direction / slack - slope) @ basis
        is_finite = np.isfinite(value) and np.isfinite(gradient).all()
        return (value, gradient) if is_finite else (_OUTSIDE_COST, np.ones(move.size))

    result = minimize(cost, np.zeros(point.size), jac=True, method="BFGS", options=_ROUGH_SEARCH)
    return point + basis @ result.x if np.abs(result.jac).max() < _CONVERGED_SLOPE else None


def _interpolated(places: Array, heights: Array, grid: Array, reach: float) -> Array:
    """A spline, held near its two neighbours so that a steep end cannot make it swing."""
    curve = CubicSpline(places, heights)(grid)
    curve[(grid < places[0] - reach) | (grid > places[-1] + reach)] = np.nan
    straight = np.interp(grid, places, heights)
    return np.asarray(np.clip(curve, straight - _MOST_SWING, straight + _MOST_SWING))
