"""Find the highest maximum of a smooth block: from one start where one will do, else from many."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.expression import Expression, symbols_in
from genstory.algebra.linear import affine
from genstory.inference.curves import curve_starts
from genstory.inference.newton import Summit, climb, noise, quadratic
from genstory.inference.starts import Guess, from_few_rows, point_from
from genstory.inference.verdict import Problem, Verdict, failure, verify
from genstory.model.bound import BoundModel
from genstory.plan.modes import Marginal, ModePlan, Values
from genstory.plan.objective import Objective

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


def _values_at(plan: ModePlan, point: Array, symbols: list[Expression]) -> Values:
    values = plan.coordinates.values
    return dict(
        zip(
            symbols,
            op.substitute_all([values[x] for x in symbols], plan.coordinates.at(point)),
            strict=True,
        )
    )


def _first_starts(plan: ModePlan, given: Values) -> list[Array]:
    guess = Guess(plan.model, dict(given)).run()
    first = point_from(plan, guess.values)
    # Curves are found without the given values, which would otherwise count as settled.
    curves = Guess(plan.model).run().curves if given else guess.curves
    points = [first]
    for curve in curves:
        symbols = symbols_in(curve.expression)
        chosen = any(x in given for x in symbols)
        fitted = curve_starts(plan.coordinates, curve, points[0], chosen)
        refits = (
            Guess(plan.model, dict(_values_at(plan, point, symbols))).run().values
            for point in fitted
        )
        earlier = _values_at(
            plan,
            points[0],
            [x for c in curves[: curves.index(curve)] for x in symbols_in(c.expression)],
        )
        points = [
            *(
                point_from(plan, {**given, **values, **earlier, **_values_at(plan, point, symbols)})
                for values, point in zip(refits, fitted, strict=True)
            ),
            *points,
        ]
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
    problem: Problem, given: Values, thorough: bool = True, enough: float = _ROUGH
) -> list[Summit]:
    """Where climbs from each start end, best first; among equals, the earliest start."""
    plan = problem.plan
    points = _first_starts(plan, given)
    points[0] = _feasible(problem, points[0])
    single = has_one_peak(plan.model)
    if plan.starts:
        points += [point_from(plan, {**values, **given}) for values in plan.starts(0)]
    if not single and thorough:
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


def maximise(problem: Problem, given: Values, through_pymc: bool = False) -> tuple[Verdict, bool]:
    """The verdict on the best maximum, and whether the objective was seen to be unbounded elsewhere."""
    size = problem.plan.coordinates.size
    if not size:
        value = problem.objective.value(np.zeros(0))
        return replace(failure(np.zeros(0), value), has_failed=not np.isfinite(value)), False
    summits, verdicts = rough_summits(problem, given), list[Verdict]()
    for summit in summits:
        if sum(v.is_unbounded or v.has_failed for v in verdicts) >= 2 and summit.gain > _ROUGH:
            continue
        point = (
            _by_pymc(problem.objective, summit.point, problem.frame.directions)
            if through_pymc
            else summit.point
        )
        verdicts.append(verify(problem, point))
        if not (verdicts[-1].is_unbounded or verdicts[-1].has_failed):
            unbounded = any(verdict.is_unbounded for verdict in verdicts)
            beaten = [v for v in verdicts if v.has_failed and v.value > verdicts[-1].value + 1e-3]
            collapsing = problem.plan.collapse is not None
            return (
                (beaten[0], False)
                if beaten and not collapsing and not unbounded
                else (verdicts[-1], unbounded)
            )
    return min(verdicts, key=lambda verdict: verdict.has_failed), False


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
    return found if objective.value(found) >= value else start
