"""Find the highest maximum of a smooth block: from one start where one will do, else from many."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from genstory.algebra.axes import Array, size_of
from genstory.algebra.expression import Expression, symbols_in
from genstory.algebra.linear import affine
from genstory.inference.curves import curve_starts
from genstory.inference.edges import is_unbounded_at_an_edge
from genstory.inference.newton import FAR, Summit, climb, noise, quadratic
from genstory.inference.starts import Guess, from_few_rows, point_from
from genstory.inference.verdict import Problem, Verdict, failure, verify
from genstory.model.bound import BoundModel
from genstory.plan.matching import values_at
from genstory.plan.modes import Marginal, ModePlan, Values
from genstory.plan.objective import ExpressionObjective, Objective

STARTS = 12
_ROUGH = 1e-5
_LINKS = ("exp", "sigmoid", "ndtr", "sqrt", "square", "negative")
# With linear predictors these have one peak in practice; heavy tails and mixtures can have many.
_MANY_PEAKS = ("Cauchy", "StudentT", "MvStudentT", "SkewNormal", "Mixture")


def has_one_peak(model: BoundModel) -> bool:
    if any(latent.is_discrete for latent in model.latents):
        return False
    families = (draw.law.family.name for draw in model.observed)
    arguments = (x for draw in model.draws for x in draw.law.expressions())
    plain = not any(name in _MANY_PEAKS for name in families) and all(map(_is_linked, arguments))
    return plain and not any(draw.truncation for draw in model.observed)


def _is_linked(x: Expression) -> bool:
    """Whether x is a monotone function of something linear."""
    while affine(x, symbols_in(x)) is None:
        moving = [part for part in x.arguments if not part.is_constant]
        softmax = x.operation == "subtract" and x.arguments[1].operation == "logsumexp"
        scaled = x.operation in ("multiply", "divide") and len(moving) == 1 and not moving[0].axes
        exposed = x.operation == "multiply" and len(moving) == 1 and moving[0].operation == "exp"
        if not (
            softmax
            or scaled
            or exposed
            or (x.operation in _LINKS and (x.operation != "square" or not x.axes))
        ):
            return False
        x = moving[0]
    return True


def _first_starts(plan: ModePlan, given: Values) -> list[Array]:
    """The best fits of any curves, and then the plain guess."""
    guess = Guess(plan.model, dict(given)).run()
    # Curves are found without the given values, which would otherwise count as settled.
    curves = Guess(plan.model).run().curves if given else guess.curves
    points, settled = [point_from(plan, guess.values)], list[Expression]()

    def completed(point: Array) -> Array:
        """The rest, such as the noise, guessed again around the fitted curves."""
        values = values_at(plan.coordinates, point)
        return point_from(
            plan, Guess(plan.model, {**given, **{x: values[x] for x in settled}}).run().values
        )

    for curve in curves:
        symbols = symbols_in(curve.expression)
        settled += symbols
        fitted = curve_starts(plan.coordinates, curve, points[0], any(x in given for x in symbols))
        points = [*map(completed, fitted), *points]
    return points


def _more_starts(plan: ModePlan, first: Array, count: int) -> Iterator[Array]:
    rng, curved = np.random.default_rng(1), plan.coordinates.is_curved
    for attempt in range(count):
        if attempt % 3 < 2 and not plan.starts:
            point = point_from(plan, from_few_rows(plan.model, {}, rng))
            if not np.array_equal(point[~curved], first[~curved]):
                yield np.where(curved, first + 0.7 * rng.normal(size=first.size) - 0.7, point)
                continue
        spread = np.where(curved, 1.0, np.where(first != 0, np.abs(first), 1.0)) * (
            0.5 + attempt / 6
        )
        yield first + spread * rng.normal(size=first.size)


def _feasible(problem: Problem, first: Array) -> Array:
    """The start, or failing that any point at which the objective is finite."""
    plan, objective, rng = problem.plan, problem.objective, np.random.default_rng(2)

    def candidates() -> Iterator[Array]:
        yield first
        yield point_from(plan, Guess(plan.model, level=True).run().values)
        yield point_from(plan, {})
        for size in np.repeat(10.0 ** np.array([0, -1, 1, -2, 2, -4, 4, 6]), 25):
            jump = rng.normal(size=first.size)
            jump = np.abs(jump) if rng.random() < 0.5 else jump
            yield first * (rng.random() < 0.5) + jump * np.where(
                plan.coordinates.is_curved, 3.0, size
            )

    def is_usable(point: Array) -> bool:
        value, gradient = objective.value_and_gradient(point)
        return bool(np.isfinite(value) and np.isfinite(gradient).all())

    return next(filter(is_usable, candidates()), first)


def rough_summits(
    problem: Problem, given: Values, many: bool, enough: float = _ROUGH
) -> list[Summit]:
    """Where climbs from each start end, best first; among equals, the earliest start."""
    plan = problem.plan
    points = _first_starts(plan, given)
    points[0] = _feasible(problem, points[0])
    if plan.starts:
        points += [point_from(plan, {**values, **given}) for values in plan.starts(0)]
    if many:
        cost = max((size_of(draw.axes) for draw in plan.model.draws), default=1) * (
            1 + points[0].size // 10
        )
        count = (
            2
            if isinstance(plan.likelihood, Marginal) or cost > 200_000
            else STARTS // (1 + 2 * (len(points) > 1))
        )
        points += _more_starts(plan, points[0], count)
    objective = problem.kinks.rounded(points[0])(1e-1) if problem.kinks else problem.objective
    summits = [climb(objective, point, problem.frame.directions, 80, enough) for point in points]
    summits = [summit for summit in summits if np.isfinite(summit.value)] or summits[:1]
    best = max(summits, key=lambda summit: summit.value)
    level = best.value - 10 * max(_ROUGH, noise(objective, best.point) if len(summits) > 1 else 0.0)
    return sorted(summits, key=lambda summit: -min(summit.value, level))


@np.errstate(all="ignore")
def maximise(problem: Problem, given: Values, through_pymc: bool = False) -> Verdict:
    """The verdict on the best interior maximum; failing that, on the best point of any kind."""
    if not problem.plan.coordinates.size:
        value = problem.objective.value(np.zeros(0))
        return replace(failure(np.zeros(0), value), has_failed=not np.isfinite(value))
    rejected = list[Verdict]()
    # A story that should have one peak gets more starts only if the first finds none.
    for many in (False, True) if has_one_peak(problem.plan.model) else (True,):
        summits = rough_summits(problem, given, many)
        for summit in summits:
            if rejected and summit.gain > _ROUGH:
                continue
            point, frame = summit.point, problem.frame.directions
            point = _by_pymc(problem.objective, point, frame) if through_pymc else point
            verdict = verify(problem, point, summit.start)
            if not (verdict.is_unbounded or verdict.has_failed):
                return _in_context(problem, verdict, rejected, summits)
            rejected.append(verdict)
    return min(rejected, key=lambda verdict: verdict.has_failed)


def _in_context(
    problem: Problem, verdict: Verdict, rejected: list[Verdict], summits: list[Summit]
) -> Verdict:
    """The verdict, given what the other starts found."""
    unbounded = any(other.is_unbounded for other in rejected)
    higher = [other for other in rejected if other.value > verdict.value + 1e-3]
    if higher and not unbounded and problem.plan.collapse is None:
        return higher[0]  # a maximum that some other point beats is not the answer
    unbounded = unbounded or (not verdict.road and _has_a_pole(problem, verdict.point))
    curved = np.eye(verdict.point.size)[:, problem.plan.coordinates.is_curved]
    lower = any(
        np.all(np.diag(problem.objective.curvature(summit.point, curved)) > 0.05)  # not a plateau
        for summit in summits
        if summit.gain <= _ROUGH and summit.value < summits[0].value - 0.5
    )
    return replace(verdict, is_unbounded_elsewhere=unbounded, has_lower_peaks=lower)


def _has_a_pole(problem: Problem, point: Array) -> bool:
    """Whether a prior that is unbounded at an edge outweighs the likelihood there."""
    if problem.term.is_constant:
        return False
    prior = ExpressionObjective(problem.plan.coordinates, problem.term)
    return is_unbounded_at_an_edge(prior, point) and is_unbounded_at_an_edge(
        problem.objective, point
    )


def _by_pymc(objective: Objective, start: Array, frame: Array) -> Array:
    """`pm.find_MAP`, from a good start and in a frame in which the peak is round."""
    from genstory.backend.planned import find_map

    value, gradient = objective.value_and_gradient(start)
    local = quadratic(objective, start, gradient, frame) if np.isfinite(value) else None
    if local is None or not frame.size:
        return start
    white = local.directions / np.sqrt(np.maximum(np.abs(local.curvatures), 1e-8))
    longest = np.abs(white[objective.coordinates.is_curved]).max(axis=0, initial=0.0)
    white = white / np.maximum(longest, 1.0)

    def density(step: Array) -> tuple[float, Array]:
        height, slopes = objective.value_and_gradient(start + white @ step)
        return height - value, slopes @ white

    found = start + white @ find_map(density, white.shape[1])
    near = np.all(np.abs(found - start)[objective.coordinates.is_curved] < FAR)
    return found if near and objective.value(found) >= value else start
