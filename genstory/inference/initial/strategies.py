"""The points from which a maximum is sought. `STRATEGIES`, at the end, lists the ways to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.expression import Expression, symbols_in
from genstory.inference.initial.curves import curve_starts
from genstory.inference.initial.em import Em
from genstory.inference.initial.jumps import AT_ZERO
from genstory.inference.initial.kernels import LENGTH_SHARES, periods_to_try, solved_for
from genstory.inference.initial.moments import (
    Guess,
    distant_centres,
    from_few_rows,
    guess,
    point_from,
)
from genstory.inference.optimize.newton import maximize
from genstory.plan.density.matching import mask_of, values_at
from genstory.plan.density.objective import Objective
from genstory.plan.modes import Marginal, ModePlan, Values

type Strategy = Callable[[StartProblem, list[Array]], list[Array]]  # revises the points so far

_RESTARTS = 12
_SETTLING_STEPS = 5
_UNLIKE_SIZES = 200  # points, each of whose coordinates has a size of its own
FEW_ROWS = 200  # up to here, even a climb with latents integrated out is quick
_COSTLY = 200_000  # rows × tens of coordinates, beyond which two restarts must do


@dataclass(frozen=True, eq=False)
class StartProblem:
    plan: ModePlan
    objective: Objective
    given: Values  # by the user
    restarts: bool  # whether to add random points
    interior: Callable[[Array], Array]  # from a point to one within the inequality constraints
    term: Expression  # what the objective adds to the likelihood

    @cached_property
    def moments(self) -> Guess:
        return guess(self.plan.model, self.given)


def starting_points(problem: StartProblem) -> list[Array]:
    """The most promising point comes first."""
    points: list[Array] = []
    for strategy in STRATEGIES:
        points = strategy(problem, points)
    return points


def _matched_moments(problem: StartProblem, points: list[Array]) -> list[Array]:
    return [*points, point_from(problem.plan, problem.moments.values)]


def _length_scales(problem: StartProblem, points: list[Array]) -> list[Array]:
    plan, sources = problem.plan, {unknown.symbol for unknown in problem.plan.model.latents}
    processes = [x for x in plan.model.curves if x.kernel and x.latents[0] in sources]
    if not processes:
        return points
    given = dict(problem.given)

    def start(more: Values, turn: int = 0) -> Array:
        return point_from(plan, guess(plan.model, {**more, **given}, turn=turn).values)

    for period, options in (pair for curve in processes for pair in periods_to_try(curve)):
        first = values_at(plan.coordinates, start({}))
        tried = [solved_for(op.substitute(period, given), option) for option in options]
        heights = [problem.objective.value(point_from(plan, first | x)) for x in tried if x]
        given |= tried[int(np.argmax(heights))] if heights else {}
    turns = {x.tobytes(): x for x in (start({}, turn) for turn in range(len(LENGTH_SHARES)))}
    return sorted(turns.values(), key=problem.objective.value, reverse=True)


def _fitted_curves(problem: StartProblem, points: list[Array]) -> list[Array]:
    plan, given, settled = problem.plan, problem.given, list[Expression]()
    # Curves are sought without the given values, which would otherwise count as settled.
    curves = guess(plan.model, {}).curves if given else problem.moments.curves

    def completed(point: Array) -> Array:
        """The rest, such as the noise, guessed again around the fitted curves."""
        values = values_at(plan.coordinates, point)
        known = {**given, **{x: values[x] for x in settled}}
        return point_from(plan, guess(plan.model, known).values)

    for curve in curves:
        symbols = symbols_in(curve.expression)
        settled += symbols
        fitted = curve_starts(plan, curve, points[0], any(x in given for x in symbols))
        points = [*map(completed, fitted), *points]
    return points


def _feasible_first(problem: StartProblem, points: list[Array]) -> list[Array]:
    plan, first, rng = problem.plan, points[0], np.random.default_rng(2)

    def candidates() -> Iterator[Array]:
        yield first
        yield point_from(plan, guess(plan.model, {}, to_mean=True).values)
        yield point_from(plan, {})
        yield problem.interior(first)
        for size in np.repeat(10.0 ** np.array([0, -1, 1, -2, 2, -4, 4, 6]), 25):
            jump = rng.normal(size=first.size)
            jump = np.abs(jump) if rng.random() < 0.5 else jump
            centre = first if rng.random() < 0.5 else 0.0
            yield centre + jump * np.where(plan.coordinates.is_transformed, 3.0, size)
        for powers in rng.uniform(-4, 6, (_UNLIKE_SIZES, first.size)):  # a rate and a capacity
            yield np.where(plan.coordinates.is_transformed, 0.0, 10.0**powers)

    def is_feasible(point: Array) -> bool:
        value, gradient = problem.objective.value_and_gradient(point)
        return bool(np.isfinite(value) and np.isfinite(gradient).all())

    return [next(filter(is_feasible, candidates()), first), *points[1:]]


def _mixture_splits(problem: StartProblem, points: list[Array]) -> list[Array]:
    plan = problem.plan
    starts = plan.starts(0) if plan.starts else []
    splits = [point_from(plan, {**values, **problem.given}) for values in starts]
    # The matched moments make all components alike, which is a long way from any peak.
    heights = map(problem.objective.value, splits[:1] if not problem.given else [])
    is_beaten = any(height > problem.objective.value(points[-1]) for height in heights)
    return [*splits, *points[:-1]] if is_beaten else [*points, *splits]


def _prior_centres(problem: StartProblem, points: list[Array]) -> list[Array]:
    """Where the data are far from a prior, a wide noise or a heavy tail may explain them away."""
    plan = problem.plan
    if is_concave(plan) or is_costly(plan, FEW_ROWS):
        return points
    centres = distant_centres(plan.model, values_at(plan.coordinates, points[0]))
    if not centres:
        return points
    # The others move first, or the data would pull it away before they could make room for it.
    start = point_from(plan, guess(plan.model, centres).values)
    others = np.eye(start.size)[:, ~mask_of(plan.coordinates, set(centres))]
    return [*points, maximize(problem.objective, start, others, _SETTLING_STEPS).point]


def _random_restarts(problem: StartProblem, points: list[Array]) -> list[Array]:
    if not problem.restarts:
        return points
    count = _affordable_restarts(problem.plan, has_others=len(points) > 1)
    drawn = _random_points(problem.plan, points[0], count)
    return [*points, *(_with_a_density(problem, points[0], point) for point in drawn)]


def _with_a_density(problem: StartProblem, first: Array, point: Array) -> Array:
    """A jump that makes a variance negative is turned round, and then shortened."""
    if isinstance(problem.plan.likelihood, Marginal) or is_costly(problem.plan):
        return point
    jumps = (point - first, *(np.abs(point - first) * share for share in (1, 0.5, 0.25)))
    feasible = (jump for jump in jumps if np.isfinite(problem.objective.value(first + jump)))
    return np.asarray(first + next(feasible, jumps[0]))


def is_concave(plan: ModePlan) -> bool:
    """As far as the families and the scales tell."""
    families = (variable.distribution.family for variable in plan.model.variables)
    return not plan.coordinates.is_transformed.any() and all(x.one_peak for x in families)


def _by_em(problem: StartProblem, points: list[Array]) -> list[Array]:
    em, own = em_of(problem.plan, problem.term), points[: bool(problem.given)]
    return [*own, *em.improved(points[len(own) :])] or points if em else points


def em_of(plan: ModePlan, term: Expression) -> Em | None:
    return Em(plan.coordinates, plan.fused, term) if plan.fused and plan.fused.tables else None


def most_rows(plan: ModePlan) -> int:
    return max((size_of(variable.axes) for variable in plan.model.variables), default=1)


def is_costly(plan: ModePlan, latent_rows: float = 0) -> bool:
    """Whether a climb takes long. With latents to integrate out, it does past `latent_rows`."""
    rows = most_rows(plan)
    is_integrated = rows > latent_rows and isinstance(plan.likelihood, Marginal)
    return is_integrated or rows * (1 + plan.coordinates.size // 10) > _COSTLY


def _affordable_restarts(plan: ModePlan, has_others: bool) -> int:
    if is_costly(plan):
        return 2
    return _RESTARTS // 3 if has_others else _RESTARTS


def _random_points(plan: ModePlan, first: Array, count: int) -> Iterator[Array]:
    rng, transformed = np.random.default_rng(1), plan.coordinates.is_transformed
    for attempt in range(count):
        if attempt % 3 < 2 and not plan.starts:
            point = point_from(plan, from_few_rows(plan.model, rng))
            if not np.array_equal(point[~transformed], first[~transformed]):
                yield np.where(transformed, first + 0.7 * rng.normal(size=first.size) - 0.7, point)
                continue
        # So small a start is a fitted 0, or else a matter of units: the attempts take turns.
        is_zero = np.abs(first) <= AT_ZERO * (attempt % 2 == 0)
        sizes = np.where(transformed | is_zero, 1.0, np.abs(first))
        yield first + sizes * (0.5 + attempt / 6) * rng.normal(size=first.size)


STRATEGIES: tuple[Strategy, ...] = (
    _matched_moments,  # each argument of each observed line, matched to the data
    _length_scales,  # in its place, one start for each of a process's likely length scales
    _fitted_curves,  # before that, nonlinear least squares for arguments that are not linear
    _feasible_first,  # in place of a first point with no finite objective, any that has one
    _mixture_splits,  # each component, matched to its part of a split of the data
    _prior_centres,  # for a prior that the data contradict, its centre
    _random_restarts,  # matches to a few random rows, and jumps from the first point
    _by_em,  # for a hidden chain, the best that EM reaches from them, after the user's
)
