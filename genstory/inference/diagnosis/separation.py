"""Separation and its relatives in a generalised linear model, decided by linear programming."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, ordered, size_of
from genstory.algebra.expression import ONE, Expression, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op
from genstory.inference.optimize.search_basis import places_of, straight_symbols, whitening
from genstory.model.bound import RandomVariable
from genstory.plan.modes import ModePlan

_TOLERANCE = 1e-7
_LARGEST = 50_000_000  # entries of a design


@dataclass(frozen=True, eq=False)
class Separation:
    direction: Array  # along which the likelihood rises for ever
    undetermined: Array  # columns: the directions that the other rows leave open
    loose: Array  # for each coordinate, whether it is open and yet need not diverge
    rows: int


@dataclass(frozen=True, eq=False)
class _Score:
    """A linear predictor, whose elements gain by rising (side 1), falling (-1) or neither (0)."""

    value: Expression
    side: Expression
    counted: Expression


def _score(variable: RandomVariable) -> tuple[str, _Score] | None:
    distribution, y = variable.distribution, variable.value
    name, p = distribution.family.name, distribution.arguments.get("p")
    if variable.truncation or variable.censoring or not y.is_constant:
        return None
    if name in ("Bernoulli", "Binomial") and p is not None and p.operation in (Op.SIGMOID, Op.NDTR):
        n = distribution.arguments.get("n", ONE)
        side = op.equal(y, n) - op.equal(y, 0)
        return ("p", _Score(p.arguments[0], side, variable.counted * n)) if n.is_constant else None
    if name in ("Poisson", "NegativeBinomial"):
        return "mu", _Score(op.log(distribution.arguments["mu"]), -op.equal(y, 0), variable.counted)
    if name == "Categorical" and p is not None and distribution.axis and p.operation == Op.EXP:
        logs = p.arguments[0]
        if logs.operation == Op.SUBTRACT and logs.arguments[1].operation == Op.LOGSUMEXP:
            lead = op.take(logs.arguments[0], {distribution.axis: y}) - logs.arguments[0]
            return "p", _Score(
                lead, ONE, variable.counted * (1 - op.equal(y, op.positions(distribution.axis)))
            )
    return None


def _scores(plan: ModePlan, term: Expression) -> tuple[list[_Score], list[Expression]]:
    """The linear predictors, and the free symbols that matter through them alone."""
    values, straight = plan.coordinates.values, straight_symbols(plan.coordinates)
    scores, others = [], [term]
    for variable in plan.model.variables:
        if variable.is_observed or variable.symbol not in values:
            found = _score(variable) if variable.is_observed else None
            value = found and op.substitute(found[1].value, values)
            form = None if value is None else affine(value, straight)
            linear = found if form and form.has_constant_design else None
            if linear and value is not None:
                scores.append(_Score(value, linear[1].side, linear[1].counted))
            rest = [
                x
                for x in variable.inputs()
                if not linear or x is not variable.distribution.arguments[linear[0]]
            ]
            others += op.substitute_all(rest, values)
    elsewhere, used = symbols_in(*others), symbols_in(*(score.value for score in scores))
    return scores, [x for x in straight if x in used and x not in elsewhere]


def _designs(scores: list[_Score], symbols: list[Expression]) -> Iterator[tuple[Array, Array]]:
    for score in scores:
        axes, form = (
            ordered(score.value.axes, score.side.axes, score.counted.axes),
            affine(score.value, symbols),
        )
        assert form is not None
        live = score.counted.array(axes).ravel() != 0
        yield form.dense(axes, symbols)[live], score.side.array(axes).ravel()[live]


def find_separation(plan: ModePlan, term: Expression) -> Separation | None:
    scores, symbols = _scores(plan, term)
    places = places_of(plan.coordinates, symbols)
    if not symbols or sum(size_of(s.value.axes) for s in scores) * len(places) > _LARGEST:
        return None
    design, sides = map(np.concatenate, zip(*_designs(scores, symbols), strict=True))
    spanning, null = whitening(design)
    white = design @ spanning
    white /= np.maximum(np.linalg.norm(white, axis=1, keepdims=True), 1e-300)
    cone = np.unique(np.round(white * sides[:, None], 12)[sides != 0], axis=0)
    level = whitening(white[sides == 0])[1] if np.any(sides == 0) else np.eye(white.shape[1])
    level = np.linalg.qr(level)[0]
    if not level.size or not cone.size:
        return None
    cone = cone @ level
    direction, open_rows = np.zeros(level.shape[1]), np.ones(len(cone), dtype=bool)
    while open_rows.any():
        step = _furthest(cone, cone[open_rows].sum(axis=0))
        if not np.any(cone[open_rows] @ step > _TOLERANCE):
            break
        direction, open_rows = direction + step, open_rows & (cone @ step <= _TOLERANCE)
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
    whole = np.eye(plan.coordinates.size)[:, places]
    return Separation(
        whole @ (way * moving),
        whole @ undetermined,
        whole @ (moving & ~forced) > 0,
        int(separated.sum()),
    )


def _furthest(cone: Array, aim: Array) -> Array:
    """The point of the unit box, on the right side of every row, that goes furthest along `aim`."""
    found = linprog(-aim, A_ub=-cone, b_ub=np.zeros(len(cone)), bounds=(-1, 1))
    return np.zeros(len(aim)) if found.x is None else np.asarray(found.x)


def _is_forced(cone: Array, aim: Array) -> bool:
    """Whether every direction that separates the rows goes along `aim`."""
    length = np.linalg.norm(aim)
    return bool(length > 0 and aim @ _furthest(cone, -aim / length) > -_TOLERANCE * length)
