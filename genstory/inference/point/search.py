"""Find the highest maximum of a smooth block: from one start where one will do, else from many."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.expression import Expression, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op
from genstory.inference.diagnosis.boundary import is_unbounded_at_an_edge
from genstory.inference.diagnosis.maximum import Diagnosis, Problem, failure, verify
from genstory.inference.initial.curves import curve_starts
from genstory.inference.initial.starts import from_few_rows, guess, point_from
from genstory.inference.optimize.newton import FAR, NewtonResult, maximize, noise, quadratic
from genstory.model.bound import BoundModel
from genstory.plan.density.matching import values_at
from genstory.plan.density.objective import ExpressionObjective, Objective
from genstory.plan.modes import Marginal, ModePlan, Values

_STARTS = 12
_ROUGH = 1e-5
_RIVAL_WITHIN = 10.0  # nats; a peak that is lower still is no answer that anyone expects
_LINKS = (Op.EXP, Op.SIGMOID, Op.NDTR, Op.SQRT, Op.SQUARE, Op.NEGATIVE)


def has_one_peak(model: BoundModel) -> bool:
    if any(latent.is_discrete for latent in model.latents):
        return False
    families = (variable.distribution.family for variable in model.observed)
    arguments = (x for variable in model.variables for x in variable.distribution.expressions())
    plain = all(family.one_peak for family in families) and all(map(_is_linked, arguments))
    return plain and not any(variable.truncation for variable in model.observed)


def _is_linked(x: Expression) -> bool:
    """Whether x is a monotone function of something linear."""
    while affine(x, symbols_in(x)) is None:
        moving = [part for part in x.arguments if not part.is_constant]
        softmax = x.operation == Op.SUBTRACT and x.arguments[1].operation == Op.LOGSUMEXP
        scaled = x.operation in (Op.MULTIPLY, Op.DIVIDE) and len(moving) == 1 and not moving[0].axes
        exposed = x.operation == Op.MULTIPLY and len(moving) == 1 and moving[0].operation == Op.EXP
        linked = x.operation in _LINKS and (x.operation != Op.SQUARE or not x.axes)
        if not (softmax or scaled or exposed or linked):
            return False
        x = moving[0]
    return True


def _first_starts(plan: ModePlan, given: Values) -> list[Array]:
    """The best fits of any curves, and then the plain guess."""
    # Curves are found without the given values, which would otherwise count as settled.
    plain = guess(plan.model, given)
    curves = guess(plan.model, {}).curves if given else plain.curves
    points, settled = [point_from(plan, plain.values)], list[Expression]()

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


def _more_starts(plan: ModePlan, first: Array, count: int) -> Iterator[Array]:
    rng, curved = np.random.default_rng(1), plan.coordinates.is_transformed
    for attempt in range(count):
        if attempt % 3 < 2 and not plan.starts:
            point = point_from(plan, from_few_rows(plan.model, rng))
            if not np.array_equal(point[~curved], first[~curved]):
                yield np.where(curved, first + 0.7 * rng.normal(size=first.size) - 0.7, point)
                continue
        sizes = np.where(curved | (first == 0), 1.0, np.abs(first))
        yield first + sizes * (0.5 + attempt / 6) * rng.normal(size=first.size)


def _affordable_starts(plan: ModePlan, has_others: bool) -> int:
    rows = max((size_of(variable.axes) for variable in plan.model.variables), default=1)
    if isinstance(plan.likelihood, Marginal) or rows * (1 + plan.coordinates.size // 10) > 200_000:
        return 2
    return _STARTS // 3 if has_others else _STARTS


def _feasible(problem: Problem, first: Array) -> Array:
    """The start, or failing that any point at which the objective is finite."""
    plan, objective, rng = problem.plan, problem.objective, np.random.default_rng(2)

    def candidates() -> Iterator[Array]:
        yield first
        yield point_from(plan, guess(plan.model, {}, level=True).values)
        yield point_from(plan, {})
        if problem.walls:
            yield problem.walls.entered(first, problem.frame.directions)
        for size in np.repeat(10.0 ** np.array([0, -1, 1, -2, 2, -4, 4, 6]), 25):
            jump = rng.normal(size=first.size)
            jump = np.abs(jump) if rng.random() < 0.5 else jump
            centre = first if rng.random() < 0.5 else 0.0
            yield centre + jump * np.where(plan.coordinates.is_transformed, 3.0, size)

    def is_usable(point: Array) -> bool:
        value, gradient = objective.value_and_gradient(point)
        return bool(np.isfinite(value) and np.isfinite(gradient).all())

    return next(filter(is_usable, candidates()), first)


def rough_summits(
    problem: Problem, given: Values, many: bool, enough: float = _ROUGH
) -> list[NewtonResult]:
    """Where climbs from each start end, best first; among equals, the earliest start."""
    plan = problem.plan
    points = _first_starts(plan, given)
    points[0] = _feasible(problem, points[0])
    if plan.starts:
        points += [point_from(plan, {**values, **given}) for values in plan.starts(0)]
    if many:
        points += _more_starts(plan, points[0], _affordable_starts(plan, len(points) > 1))
    objective = problem.kinks.rounded(points[0])(1e-1) if problem.kinks else problem.objective
    summits = [maximize(objective, point, problem.frame.directions, 80, enough) for point in points]
    summits = [summit for summit in summits if np.isfinite(summit.value)] or summits[:1]
    best = max(summits, key=lambda summit: summit.value)
    level = best.value - 10 * max(_ROUGH, noise(objective, best.point) if len(summits) > 1 else 0.0)
    return sorted(summits, key=lambda summit: -min(summit.value, level))


@np.errstate(all="ignore")
def maximise(problem: Problem, given: Values, through_pymc: bool = False) -> Diagnosis:
    """The verdict on the best interior maximum; failing that, on the best point of any kind."""
    if not problem.plan.coordinates.size:
        value = problem.objective.value(np.zeros(0))
        return replace(failure(np.zeros(0), value), has_failed=not np.isfinite(value))
    rejected = list[Diagnosis]()
    # A story that should have one peak gets more starts only if the first finds none.
    for many in (False, True) if has_one_peak(problem.plan.model) else (True,):
        summits = rough_summits(problem, given, many)
        for summit in summits:
            if rejected and summit.decrement > _ROUGH:
                continue
            point, frame = summit.point, problem.frame.directions
            point = _by_pymc(problem.objective, point, frame) if through_pymc else point
            verdict = verify(problem, point, summit.start)
            if not (verdict.is_unbounded or verdict.has_failed):
                return _in_context(problem, verdict, rejected, summits)
            rejected.append(verdict)
    best = min(rejected, key=lambda verdict: verdict.has_failed)
    is_a_funnel = best.has_failed and _has_a_funnel(problem, best.point)
    return replace(best, is_unbounded=True) if is_a_funnel else best


def _in_context(
    problem: Problem, verdict: Diagnosis, rejected: list[Diagnosis], summits: list[NewtonResult]
) -> Diagnosis:
    """The verdict, given what the other starts found."""
    unbounded = any(other.is_unbounded for other in rejected)
    margin = (
        0.05 if verdict.divergent_path else 1e-3
    )  # far along a road, terms cancel and leave noise
    higher = [other for other in rejected if other.value > verdict.value + margin]
    if higher and not unbounded and problem.plan.collapse is None:
        return higher[0]  # a maximum that some other point beats is not the answer
    unbounded = unbounded or (not verdict.divergent_path and _has_a_pole(problem, verdict.point))
    rival = next((own for own in summits if _is_a_rival(problem, verdict, own)), None)
    return replace(verdict, is_unbounded_elsewhere=unbounded, rival=rival)


def _is_a_rival(problem: Problem, verdict: Diagnosis, summit: NewtonResult) -> bool:
    """Whether a summit is another true peak, high enough to be a likely answer."""
    objective, drop = problem.objective, verdict.value - summit.value
    if (
        summit.decrement > _ROUGH
        or drop > _RIVAL_WITHIN
        or (verdict.flat_directions.size and drop < 0.5)
    ):
        return False
    between = (verdict.point + share * (summit.point - verdict.point) for share in (0.2, 0.5, 0.8))
    if min(map(objective.value, between)) > summit.value - 1e-2:
        return False
    gradient = objective.value_and_gradient(summit.point)[1]
    local = quadratic(objective, summit.point, gradient, problem.frame.directions)
    curved = np.eye(gradient.size)[:, objective.coordinates.is_transformed]
    on_a_plateau = np.any(np.diag(objective.curvature(summit.point, curved)) <= 0.05)
    return bool(local and np.all(local.curvatures > 1e-10) and not on_a_plateau)


def _has_a_pole(problem: Problem, point: Array) -> bool:
    """Whether a prior that is unbounded at an edge outweighs the likelihood there."""
    if problem.term.is_constant:
        return False
    prior = ExpressionObjective(problem.plan.coordinates, problem.term)
    is_here = all(is_unbounded_at_an_edge(own, point) for own in (prior, problem.objective))
    return is_here or _has_a_funnel(problem, point)


def _has_a_funnel(problem: Problem, point: Array) -> bool:
    """Whether, with a parameter at its prior's centre, that prior's spread can vanish."""
    model, coordinates = problem.plan.model, problem.plan.coordinates
    values, used = values_at(coordinates, point), set(symbols_in(problem.term))
    for unknown, free in zip(coordinates.unknowns, coordinates.symbols, strict=True):
        prior = model.variable_of(unknown)
        if prior is None or free not in used or "mu" not in prior.distribution.arguments:
            continue
        if any(
            not x.is_constant for name, x in prior.distribution.arguments.items() if name != "mu"
        ):
            centre = op.substitute(prior.distribution.arguments["mu"], values)
            neck = coordinates.point_of({**values, unknown.symbol: centre})
            if np.isfinite(neck).all() and is_unbounded_at_an_edge(problem.objective, neck):
                return True
    return False


def _by_pymc(objective: Objective, start: Array, frame: Array) -> Array:
    """`pm.find_MAP`, from a good start and in a frame in which the peak is round."""
    from genstory.backend.pymc.planned import find_map

    value, gradient = objective.value_and_gradient(start)
    local = quadratic(objective, start, gradient, frame) if np.isfinite(value) else None
    if local is None or not frame.size:
        return start
    white = local.directions / np.sqrt(np.maximum(np.abs(local.curvatures), 1e-8))
    longest = np.abs(white[objective.coordinates.is_transformed]).max(axis=0, initial=0.0)
    white = white / np.maximum(longest, 1.0)

    def density(step: Array) -> tuple[float, Array]:
        height, slopes = objective.value_and_gradient(start + white @ step)
        return height - value, slopes @ white

    found = start + white @ find_map(density, white.shape[1])
    near = np.all(np.abs(found - start)[objective.coordinates.is_transformed] < FAR)
    return found if near and objective.value(found) >= value else start
