"""Separation and its relatives in a generalised linear model, decided by linear programming.

See Albert and Anderson (1984) for the conditions, and Konis (2007) for the use of linear programs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linprog

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, ordered, size_of
from genstory.algebra.expression import ONE, Expression, symbols_in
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


@dataclass(frozen=True, eq=False)
class Separation:
    direction: Array  # along which the likelihood rises for ever
    undetermined: Array  # columns: the directions that the other rows leave undetermined
    unidentified: Array  # for each coordinate, whether it is undetermined and yet need not diverge
    rows: int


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


def _predictors(plan: ModePlan, term: Expression) -> tuple[list[_Predictor], list[Expression]]:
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
    predictors, symbols = _predictors(plan, term)
    places = places_of(plan.coordinates, symbols)
    if not symbols or sum(size_of(s.value.axes) for s in predictors) * len(places) > _LARGEST:
        return None
    design, sides = map(np.concatenate, zip(*_designs(predictors, symbols), strict=True))
    design = without_outliers(design)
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
    undetermined = whitening(design[~separated])[1] if not separated.all() else np.eye(len(places))
    moving, way = undetermined.any(axis=1), to_places @ direction
    forced = np.array(
        [
            moving[k] and not null[k].any() and _is_forced(cone, to_places[k] * np.sign(way[k]))
            for k in range(len(places))
        ]
    )
    forced = forced if forced.any() else moving & (way != 0)
    embedding = np.eye(plan.coordinates.size)[:, places]
    return Separation(
        embedding @ (way * moving),
        embedding @ undetermined,
        embedding @ (moving & ~forced) > 0,
        int(separated.sum()),
    )


def _furthest(cone: Array, aim: Array) -> Array:
    """The point of the unit box, on the right side of every row, that goes furthest along `aim`."""
    solution = linprog(-aim, A_ub=-cone, b_ub=np.zeros(len(cone)), bounds=(-1, 1))
    return np.zeros(len(aim)) if solution.x is None else np.asarray(solution.x)


def _is_forced(cone: Array, aim: Array) -> bool:
    """Whether every direction that separates the rows goes along `aim`."""
    length = np.linalg.norm(aim)
    return bool(length > 0 and aim @ _furthest(cone, -aim / length) > -_TOLERANCE * length)
