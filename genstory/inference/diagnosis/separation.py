"""Separation and its relatives in a generalised linear model, decided by linear programming.

See Albert and Anderson (1984) for the conditions, and Konis (2007) for the use of linear programs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import linprog

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, ordered, size_of
from genstory.algebra.expression import ONE, ZERO, Expression, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op
from genstory.inference.optimize.search_basis import (
    places_of,
    straight_symbols,
    whitening,
    without_outliers,
)
from genstory.library.families.discrete import (
    BERNOULLI,
    BINOMIAL,
    CATEGORICAL,
    NEGATIVE_BINOMIAL,
    POISSON,
)
from genstory.model.bound import RandomVariable
from genstory.numerics.tolerances import TINY
from genstory.plan.modes import ModePlan

_TOLERANCE = 1e-7  # on rows of unit length, that of the linear programming solver
_LARGEST = 50_000_000  # entries of a design
_CANCELLED = 1e-9  # of a sum's terms; a smaller sum is rounding
_MOST_ROUNDS, _MOST_ADDED = 40, 5  # passes over partitions; rows from each, for one direction

type _Rows = tuple[Array, Array, int]  # a design, its sides, and a count


@dataclass(frozen=True, eq=False)
class Separation:
    direction: Array  # along which the likelihood rises for ever
    undetermined: Array  # columns: the directions that the other rows leave undetermined
    unidentified: Array  # for each coordinate, whether it is undetermined and yet need not diverge
    rows: int
    alternatives: tuple[Array, ...] = ()  # other such directions, which show what need not diverge


@dataclass(frozen=True, eq=False)
class _Predictor:
    """A linear predictor, whose elements gain by rising (side 1), falling (-1) or neither (0)."""

    value: Expression
    side: Expression
    counted: Expression


def _predictor(variable: RandomVariable) -> tuple[str, _Predictor] | None:
    """The argument through which the rows can separate, by name, and its linear predictor."""
    distribution, y = variable.distribution, variable.value
    family, p = distribution.family, distribution.arguments.get("p")
    if variable.truncation or variable.censoring or not y.is_constant:
        return None
    if family in (BERNOULLI, BINOMIAL) and p is not None and p.operation in (Op.SIGMOID, Op.NDTR):
        n = distribution.arguments.get("n", ONE)
        side = op.equal(y, n) - op.equal(y, 0)
        predictor = _Predictor(p.arguments[0], side, variable.counted * n)
        return ("p", predictor) if n.is_constant else None
    if family in (POISSON, NEGATIVE_BINOMIAL):
        log_mean = op.log(distribution.arguments["mu"])
        return "mu", _Predictor(log_mean, -op.equal(y, 0), variable.counted)
    if family is CATEGORICAL and p is not None and distribution.axis and p.operation == Op.EXP:
        logs = p.arguments[0]
        if logs.operation == Op.SUBTRACT and logs.arguments[1].operation == Op.LOGSUMEXP:
            lead = op.take(logs.arguments[0], {distribution.axis: y}) - logs.arguments[0]
            is_other = 1 - op.equal(y, op.positions(distribution.axis))
            return "p", _Predictor(lead, ONE, variable.counted * is_other)
    return None


def linear_predictors(
    plan: ModePlan, term: Expression
) -> tuple[list[_Predictor], list[Expression]]:
    """The linear predictors, and the free symbols that matter through them alone."""
    values, untransformed = plan.coordinates.values, straight_symbols(plan.coordinates)
    predictors, others = [], [term]
    for variable in plan.model.variables:
        if variable.is_observed or variable.symbol not in values:
            rest = list(variable.inputs())
            if variable.is_observed and (link := _predictor(variable)):
                argument, predictor = link
                predictor = replace(predictor, value=op.substitute(predictor.value, values))
                form = affine(predictor.value, untransformed)
                if form and form.has_constant_design:
                    predictors.append(predictor)
                    rest = [x for x in rest if x is not variable.distribution.arguments[argument]]
            others += op.substitute_all(rest, values)
    elsewhere = symbols_in(*others)
    used = symbols_in(*(predictor.value for predictor in predictors))
    return predictors, [x for x in untransformed if x in used and x not in elsewhere]


def _designs(
    predictors: list[_Predictor], symbols: list[Expression]
) -> Iterator[tuple[Array, Array]]:
    for predictor in predictors:
        axes = ordered(predictor.value.axes, predictor.side.axes, predictor.counted.axes)
        form = affine(predictor.value, symbols)
        assert form is not None
        live = predictor.counted.array(axes).ravel() != 0
        yield form.dense(axes, symbols)[live], predictor.side.array(axes).ravel()[live]


def find_separation(plan: ModePlan, term: Expression) -> Separation | None:
    predictors, symbols = linear_predictors(plan, term)
    places = places_of(plan.coordinates, symbols)
    rows = sum(size_of(s.value.axes) for s in predictors)
    growth = plan.summed.source.growth if plan.summed else 1
    if not symbols or rows * growth * len(places) > _LARGEST:
        return None
    design, sides = map(np.concatenate, zip(*_designs(predictors, symbols), strict=True))
    embedding = np.eye(plan.coordinates.size)[:, places]
    if plan.summed is None:
        return _separation(design, sides, embedding)
    # Constraint generation: rows that contradict the answer join the sample, until none does.
    for _ in range(_MOST_ROUNDS):
        separation = _separation(design, sides, embedding)
        claim = separation or _no_separation(design, embedding)
        task = partial(_contradictions, symbols, claim, embedding)
        more, more_sides, count = plan.summed.fold(task, _gathered)
        if not len(more):
            return separation and replace(separation, rows=count)
        design, sides = np.vstack([design, more]), np.concatenate([sides, more_sides])
    return None


def _no_separation(design: Array, embedding: Array) -> Separation:
    nowhere = np.zeros(len(embedding))
    return Separation(nowhere, embedding @ whitening(design)[1], nowhere > 0, 0)


def _contradictions(
    symbols: list[Expression], claim: Separation, embedding: Array, plan: ModePlan, _: object
) -> _Rows:
    """The rows of a partition that most contradict a claim, and how many it separates."""
    predictors = linear_predictors(plan, ZERO)[0]
    design, sides = map(np.concatenate, zip(*_designs(predictors, symbols), strict=True))

    def along(direction: Array) -> Array:
        """Each row's change as a share of its terms; zero where they only cancel."""
        step = direction @ embedding
        share = design @ step / np.maximum(np.abs(design) @ np.abs(step), TINY)
        return np.where(np.abs(share) > _CANCELLED, share, 0.0)

    gains = sides * along(claim.direction)
    faults = [np.abs(along(free)) * (gains <= 0) * (1 - gains) for free in claim.undetermined.T]
    for other in claim.alternatives:
        change = along(other)
        faults.append(np.where(sides == 0, np.abs(change), -sides * change))
    worst = (k for fault in faults for k in np.argsort(-fault)[:_MOST_ADDED] if fault[k] > 0)
    chosen = sorted(set(worst))
    return design[chosen], sides[chosen], int(np.sum(gains > 0))


def _gathered(parts: Sequence[_Rows]) -> _Rows:
    designs, sides, counts = zip(*parts, strict=True)
    return np.vstack(designs), np.concatenate(sides), sum(counts)


def _separation(design: Array, sides: Array, embedding: Array) -> Separation | None:
    """`embedding` takes the design's columns to the coordinates."""
    design, width = without_outliers(design), design.shape[1]
    spanning, null = whitening(design)
    white = design @ spanning
    white /= np.maximum(np.linalg.norm(white, axis=1, keepdims=True), TINY)
    cone = np.unique(np.round(white * sides[:, None], 12)[sides != 0], axis=0)
    level = whitening(white[sides == 0])[1] if np.any(sides == 0) else np.eye(white.shape[1])
    level = np.linalg.qr(level)[0]
    if not level.size or not cone.size:
        return None
    cone = cone @ level
    direction, unseparated = np.zeros(level.shape[1]), np.ones(len(cone), dtype=bool)
    while unseparated.any():
        step = _furthest(cone, cone[unseparated].sum(axis=0))
        if not np.any(cone[unseparated] @ step > _TOLERANCE):
            break
        direction, unseparated = direction + step, unseparated & (cone @ step <= _TOLERANCE)
    separated = (white @ (level @ direction)) * sides > _TOLERANCE
    if not separated.any():
        return None
    to_places = spanning @ level
    undetermined = whitening(design[~separated])[1] if not separated.all() else np.eye(width)
    moving, way = undetermined.any(axis=1), to_places @ direction
    forced, alternatives = np.zeros(width, dtype=bool), []
    for k in np.flatnonzero(moving & ~null.any(axis=1) & (way != 0) & to_places.any(axis=1)):
        against = _against(cone, to_places[k] * np.sign(way[k]))
        forced[k] = against is None
        alternatives += [] if against is None else [embedding @ (to_places @ against)]
    forced = forced if forced.any() else moving & (way != 0)
    return Separation(
        embedding @ (way * moving),
        embedding @ undetermined,
        embedding @ (moving & ~forced) > 0,
        int(separated.sum()),
        tuple(alternatives),
    )


def _furthest(cone: Array, aim: Array) -> Array:
    """The point of the unit box, on the right side of every row, that goes furthest along `aim`."""
    solution = linprog(-aim, A_ub=-cone, b_ub=np.zeros(len(cone)), bounds=(-1, 1))
    return np.zeros(len(aim)) if solution.x is None else np.asarray(solution.x)


def _against(cone: Array, aim: Array) -> Array | None:
    """A direction that separates the rows and yet goes against `aim`, if there is one."""
    unit = aim / np.linalg.norm(aim)
    direction = _furthest(cone, -unit)
    return None if unit @ direction > -_TOLERANCE else direction
