"""Profile intervals: the values of a quantity that the rest can make up for, within a margin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, shape_of
from genstory.algebra.expression import ZERO, Expression, symbols_in
from genstory.algebra.program import Program
from genstory.inference.diagnosis.maximum import Diagnosis, Problem
from genstory.inference.optimize.newton import maximize
from genstory.inference.optimize.search_basis import restricted
from genstory.inference.point.search import maximise
from genstory.inference.point.solution import Kind, problem_of, relevant_blocks, solve_block
from genstory.model.bound import BoundModel
from genstory.model.labelling import labelled
from genstory.names import Named
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.modes import Intractable, Values
from genstory.results import Number

type Path = Callable[[float, Array], Array]  # from a distance and a nearby point, to a point

_DOUBLINGS = 40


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
        for problem, verdict, least, value in self._candidates(quantity.value, margin):
            for at in np.ndindex(ends.shape[1:]):
                element = op.take(value, dict(zip(quantity.axes, at, strict=True)))
                low, high = _ends(problem, verdict, element, least)
                ends[0, *at], ends[1, *at] = np.fmin(ends[0, *at], low), np.fmax(ends[1, *at], high)
        if not quantity.axes:
            return float(ends[0]), float(ends[1])
        return labelled(self.model, ends[0], quantity.axes), labelled(
            self.model, ends[1], quantity.axes
        )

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
        draws, penalty = (
            tuple(d for part in parts for d in part.variables),
            op.add_all([ZERO, *(p.penalty for p in parts)]),
        )
        block = replace(parts[0], unknowns=unknowns, variables=draws, penalty=penalty)
        try:
            best = solve_block(block, self.kind, self.given, self.fast, through_pymc=False)
        except Intractable:
            return
        least = best.verdict.value - margin
        states = [steps for height, steps in best.tried if height >= least]
        for steps in states or [best.steps]:
            problem = problem_of(block, steps, self.kind, self.fast) if states else best.problem
            verdict = maximise(problem, self.given) if states else best.verdict
            if not (verdict.has_failed or verdict.is_unbounded):
                yield (
                    problem,
                    verdict,
                    least,
                    op.substitute(value, {**steps, **problem.plan.coordinates.values}),
                )


@np.errstate(all="ignore")
def _ends(
    problem: Problem, verdict: Diagnosis, element: Expression, least: float
) -> tuple[float, float]:
    coordinates = problem.plan.coordinates
    if element.is_constant:
        return float(element.detail), float(element.detail)
    program = Program(coordinates.symbols, [element])
    inner = np.where(np.isinf(verdict.limit), np.clip(verdict.point, -3.0, 3.0), verdict.point)
    slopes = ExpressionObjective(coordinates, element).value_and_gradient(inner)[1]
    unit = float(np.linalg.norm(slopes @ verdict.covariance_factor))
    (places,) = slopes.nonzero()
    if len(places) == 1:
        path = _along(problem, verdict, places[0], unit / abs(slopes[places[0]]))
    else:
        path = _pulled(problem, verdict, element, inner, unit or float(np.linalg.norm(slopes)))
    points = [_crossing(problem, verdict, path, side, least) for side in (-1, 1)]
    ends = [float(program(*coordinates.split(point))[0]) for point in points]
    here = float(program(*coordinates.split(verdict.point))[0])
    huge = 1e9 * (abs(here) + unit) if len(places) > 1 else np.inf
    low, high = sorted(end if abs(end) < huge else np.inf * np.sign(end) for end in ends)
    return low + 0.0, high + 0.0


def _summit(problem: Problem, term: Expression | None, start: Array, frame: Array) -> Array:
    own = problem if term is None else Problem(problem.plan, problem.term + term)
    if own.kinks is None:
        summit = maximize(own.objective, start, frame, 100, 1e-12)
        is_stuck = own.walls and not summit.decrement < 1e-9
        return own.walls.approach(start, frame).point if own.walls and is_stuck else summit.point
    rounded = own.kinks.rounded(start)
    for width in 10.0 ** -np.arange(1, 8):
        start = maximize(rounded(width), start, frame, 40, 1e-12).point
    return start


def _inside(
    problem: Problem, verdict: Diagnosis, point: Array, skip: int | None = None
) -> list[Array]:
    """Starts: the point, and the same with coordinates held at an edge let back in."""
    held = [place for place in verdict.active if place != skip]
    inner = point.copy()
    inner[held] = np.clip(point[held], -3.0, 3.0)
    return [point, inner] if held else [point]


def _along(problem: Problem, verdict: Diagnosis, place: int, unit: float) -> Path:
    """Move one coordinate, and maximise over the others."""
    whole = np.hstack([problem.frame.directions, problem.frame.null])
    frame = restricted(whole, np.eye(verdict.point.size)[[place]])
    moves = verdict.covariance_factor @ verdict.covariance_factor[place]
    lean = moves / moves[place] if moves[place] > 0 else np.eye(verdict.point.size)[place]
    size = unit if unit > 0 and np.isfinite(unit) else max(0.05 * abs(verdict.point[place]), 1e-3)

    def path(distance: float, near: Array) -> Array:
        target = verdict.point[place] + distance * size
        if np.isinf(distance):
            return np.where(np.arange(near.size) == place, distance, near)
        starts = [near + way * (target - near[place]) for way in (lean, np.eye(near.size)[place])]
        start = max(starts, key=problem.objective.value)
        found = (
            _summit(problem, None, own, frame) for own in _inside(problem, verdict, start, place)
        )
        return max(found, key=problem.objective.value)

    return path


def _pulled(
    problem: Problem, verdict: Diagnosis, element: Expression, inner: Array, unit: float
) -> Path:
    """Pull the element towards a value by a stiff spring: each rest is a point of the profile."""
    centre = op.substitute(element, problem.plan.coordinates.at(verdict.point))
    frame = np.hstack([problem.frame.directions, problem.frame.null])

    def path(distance: float, near: Array) -> Array:
        if np.isinf(distance):
            return near
        spring = -20 * op.square((element - centre) / unit - distance)
        judge = problem.plan.objective(problem.term + spring)
        return max(
            (_summit(problem, spring, own, frame) for own in _inside(problem, verdict, near)),
            key=judge.value,
        )

    return path


def _crossing(problem: Problem, verdict: Diagnosis, path: Path, side: int, least: float) -> Array:
    """The point of the profile, on one side, at which the objective has fallen to `least`."""
    inside, near, distance = 0.0, verdict.point, float(side)
    for _ in range(_DOUBLINGS):
        point = path(distance, near)
        if problem.objective.value(point) < least:
            break
        if np.any(np.abs(point - verdict.point)[problem.plan.coordinates.is_transformed] > 200):
            return path(side * np.inf, point)
        inside, near, distance = distance, point, 2 * distance
    else:
        return path(side * np.inf, near)

    def excess(at: float) -> float:
        return (
            max(problem.objective.value(path(at, near)) - least, -1e6)
            if at != inside
            else 1e-9 + problem.objective.value(near) - least
        )

    return path(brentq(excess, inside, distance, xtol=1e-9, rtol=1e-10), near)
