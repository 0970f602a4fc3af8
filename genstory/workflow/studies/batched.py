"""Fit many data sets at once: one expression, with one more axis, and Newton steps in lockstep.

It takes only stories with one smooth maximum, and marks each data set that it cannot verify.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Array, Axes, Axis, arrange, ordered, shape_of, size_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import (
    Expression,
    dependents,
    postorder,
    symbol,
    symbols_in,
)
from genstory.algebra.operation import Op
from genstory.algebra.program import Program
from genstory.model.bound import BoundModel, Quantity
from genstory.model.density import total_density
from genstory.numerics.newton import StoppingRule, backtrack, damped_newton
from genstory.plan.density.coordinates import coordinates_of
from genstory.workflow.forward.values import Values, batch_axis

MOST_COORDINATES = 24
_SAMPLES, _DEGREES, _LEAST_EFFECTIVE = 1000, 7, 300  # of importance sampling from a Student's t
_ELEMENTS = 1_000_000  # of the widest array, at a time
_DIFFERENCE = 1e-4  # in standard errors: well above rounding, and still linear

_CONVERGED = 5e-13  # nats; a decrement that leaves the point within 1e-6 of a standard error
_SHORT_STEP = 1e-7  # of a coordinate's size; on the way to a boundary, steps never get so short
_STOPPING = StoppingRule(most_steps=30, tolerance=_CONVERGED)
_MOST_TRIALS = 12  # in one line search
_LONGEST_LOG_STEP = 2.0  # on a log or logit scale
_ROUNDING = 1e-11  # relative; a smaller fall in the objective is no fall
_LEAST_DIAGONAL = 1e-100  # of a Hessian that can be scaled to a unit diagonal without overflow
_CLEARLY_DEFINITE = 1e-8  # the least eigenvalue of such a Hessian, if its inverse is to be trusted
_LEAST_EIGENVALUE = 1e-9  # bounds the step along a direction with no curvature

_LINKS = {Op.SYMBOL, Op.ADD, Op.SUBTRACT, Op.NEGATIVE, Op.EXP, Op.SIGMOID, Op.NDTR, Op.SQRT}
_LINKS |= {Op.LOGSUMEXP, Op.SUM, Op.STACK, Op.TAKE, Op.RENAME}


def is_batchable(model: BoundModel) -> bool:
    """Whether the story is a generalised linear model of few parameters, on a fixed support."""
    unknowns = [unknown.symbol for unknown in model.unknowns]
    if model.latents or not model.penalty.equals(0) or any(u.is_discrete for u in model.unknowns):
        return False
    if not 0 < sum(size_of(x.axes) for x in unknowns) <= MOST_COORDINATES:
        return False
    ends = [end for u in model.unknowns for end in (u.support.lower, u.support.upper)]
    for variable in model.variables:
        allowed = ("likelihood",) if variable.is_observed else ("likelihood", "prior")
        is_regular = variable.distribution.family.regular_as in allowed
        if not is_regular or np.any(variable.missing.detail):
            return False
        if not variable.is_observed and model.unknowns_in(variable.inputs()):
            return False
        ends += variable.truncation or ()
    roots = [x for variable in model.observed for x in variable.distribution.expressions()]
    moving = dependents(roots, unknowns)
    used = set(unknowns) <= moving
    return used and not symbols_in(*ends) and all(_is_link(x, moving) for x in moving)


def _is_link(x: Expression, moving: set[Expression]) -> bool:
    if x.operation in (Op.MULTIPLY, Op.CONTRACT, Op.DIVIDE, Op.SCALE):
        return not all(part in moving for part in x.arguments)
    if x.operation == Op.SQUARE:  # a variance
        return x.arguments[0].operation == Op.SYMBOL
    return x.operation in _LINKS


@dataclass(frozen=True, eq=False)
class Maxima:
    points: Array  # over (data set, coordinate)
    covariances: Array
    verified: Array


class Batch:
    """The objective of one kind of answer, over data sets whose `rows` have a batch axis."""

    def __init__(self, model: BoundModel, rows: Values, size: int, kind: str) -> None:
        self.model, self.rows, self.batch = model, rows, batch_axis(size)
        self.coordinates = coordinates = coordinates_of(model.unknowns)
        counted = [
            variable for variable in model.variables if variable.is_observed or kind != "mle"
        ]
        density = op.add_all(total_density(variable, model.ranges) for variable in counted)
        self.density = op.substitute(density, coordinates.values)
        if kind == "posterior":
            self.density = self.density + coordinates.log_jacobian
        self._along = Axis(STATE, " coordinate", coordinates.size)
        self._free = {
            x: symbol(x.detail, ordered(x.axes, (self.batch,))) for x in coordinates.symbols
        }
        slopes = gradients(self.density, coordinates.symbols)
        self._value = self._program([self.density])
        self._all = self._program([self.density, *slopes, *self._hessian_blocks(slopes)])

    def _hessian_blocks(self, parts: Sequence[Expression]) -> list[Expression]:
        """The Hessian's blocks: the gradient of the slope along each coordinate."""
        free = self.coordinates.symbols
        weights = [symbol(f"weight {k}", x.axes) for k, x in enumerate(free)]
        slope = op.add_all(op.contract(x, w, w.axes) for x, w in zip(parts, weights, strict=True))
        units = self.coordinates.at(np.eye(self._along.size), (self._along,))
        change = {weight: units[x] for weight, x in zip(weights, free, strict=True)}
        return op.substitute_all(gradients(slope, free), change)

    def _program(self, outputs: list[Expression]) -> tuple[list[Expression], Program]:
        many = op.substitute_all(outputs, {**self.rows, **self._free})
        return many, Program(list(self._free.values()), many)

    def _run(
        self, compiled: tuple[list[Expression], Program], points: Array
    ) -> list[tuple[Array, Axes]]:
        pairs = zip(self.coordinates.slices, self._free.values(), strict=True)
        arrays = compiled[1](*(points[:, part].reshape(shape_of(x.axes)) for part, x in pairs))
        return [(array, x.axes) for array, x in zip(arrays, compiled[0], strict=True)]

    def _flat(self, parts: Sequence[tuple[Array, Axes]], lead: Axes) -> Array:
        pairs = zip(parts, self.coordinates.symbols, strict=True)
        whole = (arrange(*part, (*lead, *x.axes)) for part, x in pairs)
        return np.concatenate([x.reshape(*shape_of(lead), -1) for x in whole], axis=-1)

    def values(self, points: Array) -> Array:
        """Each data set's objective, at its row of the points."""
        return arrange(*self._run(self._value, points)[0], (self.batch,))

    def derivatives(self, points: Array) -> tuple[Array, Array, Array]:
        """Each data set's objective, gradient and Hessian."""
        values, *parts = self._run(self._all, points)
        count = len(self._free)
        return (
            arrange(*values, (self.batch,)),
            self._flat(parts[:count], (self.batch,)),
            self._flat(parts[count:], (self.batch, self._along)),
        )

    def maximize(self, start: Array) -> Maxima:
        """Verified where the steps have shrunk to nothing and the curvature is clearly definite.

        Towards a boundary or infinity the steps keep their length, so those are never verified.
        """
        points = np.tile(np.nan_to_num(start, posinf=0, neginf=0), (self.batch.size, 1))
        end = damped_newton(_BatchedSolver(self), points, _STOPPING)
        assert end.step is not None
        points, last, verified = end.iterate, end.step, end.step.has_converged
        points[verified] += last.directions[verified]
        covariances = np.where(
            verified[:, None, None], last.inverses, np.eye(self.coordinates.size)
        )
        return Maxima(points, covariances, verified)

    def quantities(
        self, wanted: Sequence[Quantity], points: Array, lead: Axes, rows: Values
    ) -> Array:
        """The elements of the quantities at points over the leading axes."""
        values = op.substitute_all([q.value for q in wanted], self.coordinates.values)
        values = op.substitute_all(values, {**rows, **self.coordinates.at(points, lead)})
        arrays = (x.array((*lead, *q.axes)) for x, q in zip(values, wanted, strict=True))
        return np.concatenate([x.reshape(*shape_of(lead), -1) for x in arrays], axis=-1)

    def standard_errors(self, wanted: Sequence[Quantity], maxima: Maxima) -> Array:
        """By the delta method, with central differences a small share of a standard error wide."""
        roots = _DIFFERENCE * np.linalg.cholesky(maxima.covariances).transpose(0, 2, 1)
        lead = (self.batch, self._along)
        above, below = (
            self.quantities(wanted, maxima.points[:, None] + sign * roots, lead, self.rows)
            for sign in (1, -1)
        )
        with np.errstate(all="ignore"):
            return np.asarray(np.linalg.norm((above - below) / (2 * _DIFFERENCE), axis=1))

    def posterior(
        self,
        wanted: Sequence[Quantity],
        maxima: Maxima,
        tails: tuple[float, float],
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Means and interval ends by importance sampling about the maxima, and which to trust."""
        size, draws = self.coordinates.size, Axis(STATE, " draw", _SAMPLES)
        widest = max(size_of(x.axes) for x in postorder([self.density]))
        step = max(_ELEMENTS // (_SAMPLES * widest), 1)
        summaries, trusted = [], []
        for start in range(0, self.batch.size, step):
            part = batch_axis(min(step, self.batch.size - start))
            chunk, lead = slice(start, start + step), (part, draws)
            rows = {
                x: op.take(y, {self.batch: op.positions(part) + start})
                for x, y in self.rows.items()
            }
            shape = (part.size, _SAMPLES // 2)
            half = rng.standard_normal((*shape, size))
            half /= np.sqrt(rng.chisquare(_DEGREES, (*shape, 1)) / _DEGREES)
            white = np.concatenate([half, -half], axis=1)
            proposal = -(_DEGREES + size) / 2 * np.log1p((white**2).sum(axis=-1) / _DEGREES)
            roots = np.linalg.cholesky(maxima.covariances[chunk]).transpose(0, 2, 1)
            points = maxima.points[chunk, None] + white @ roots
            density = op.substitute(self.density, {**rows, **self.coordinates.at(points, lead)})
            with np.errstate(all="ignore"):
                weights = special.softmax(density.array(lead) - proposal, axis=1)
                trusted.append(1 / (weights**2).sum(axis=1) >= _LEAST_EFFECTIVE)
                values = self.quantities(wanted, points, lead, rows)
                summaries.append(_mean_and_interval(values, weights, tails))
        return np.concatenate(summaries, axis=1), np.concatenate(trusted) & maxima.verified


def _mean_and_interval(values: Array, weights: Array, tails: tuple[float, float]) -> Array:
    """Of values over (data set, draw, element), with weights over the first two."""
    # NumPy refuses weights that are NaN. Such a data set is not trusted, and its mean is NaN.
    usable = np.broadcast_to(np.nan_to_num(weights, nan=1.0)[:, :, None], values.shape)
    ends = np.quantile(values, tails, axis=1, weights=usable, method="inverted_cdf")
    return np.stack([np.einsum("bs,bse->be", weights, values), *ends])


@dataclass(frozen=True, eq=False)
class _Step:
    """Each array has a row for each data set."""

    values: Array
    directions: Array
    inverses: Array  # of minus the Hessian
    decrements: Array  # infinite wherever a small one would not show a maximum
    resolution: float = 0.0  # a data set that stalls is not verified

    @property
    def decrement(self) -> float:
        return float(self.decrements.max(initial=0.0))

    @property
    def has_converged(self) -> Array:
        return self.decrements < _CONVERGED


@dataclass(frozen=True, eq=False)
class _BatchedSolver:
    """Each data set has a small dense Hessian and a step length. One that has converged waits."""

    batch: Batch

    def newton_step(self, points: Array) -> _Step:
        values, slopes, hessians = self.batch.derivatives(points)
        inverses, is_definite = _inverted(-hessians)
        directions = np.nan_to_num(np.einsum("bij,bj->bi", inverses, slopes))
        is_short = (np.abs(directions) <= _SHORT_STEP * np.maximum(np.abs(points), 1)).all(axis=1)
        decrements = 0.5 * np.einsum("bi,bi->b", directions, slopes)
        is_regular = is_definite & is_short & np.isfinite(values)
        return _Step(values, directions, inverses, np.where(is_regular, decrements, np.inf))

    def damped(self, points: Array, step: _Step) -> Array:
        moves = np.where(step.has_converged[:, None], 0, step.directions)
        longest = np.abs(moves[:, self.batch.coordinates.is_transformed]).max(axis=1, initial=0)
        moves = moves / np.maximum(longest / _LONGEST_LOG_STEP, 1)[:, None]
        least = step.values - _ROUNDING * (1 + np.abs(step.values))

        def attempt(lengths: Array) -> tuple[Array, Array]:
            values = self.batch.values(points + lengths[:, None] * moves)
            return values, ~(values >= least) & moves.any(axis=1)

        lengths = backtrack(attempt, len(points), _MOST_TRIALS).lengths[:, None]
        return np.asarray(points + np.where(lengths > 0, lengths * moves, 0))


def _inverted(curvatures: Array) -> tuple[Array, Array]:
    """Inverses with the eigenvalues made positive, and where they were clearly so already."""
    size = curvatures.shape[-1]
    diagonal = np.abs(np.einsum("bii->bi", curvatures))
    usable = np.isfinite(curvatures).all(axis=(1, 2)) & (diagonal > _LEAST_DIAGONAL).all(axis=1)
    scales = 1 / np.sqrt(np.where(usable[:, None], diagonal, 1))
    unit = np.where(
        usable[:, None, None], curvatures * scales[:, None] * scales[:, :, None], np.eye(size)
    )
    values, vectors = np.linalg.eigh(unit)
    vectors = vectors * scales[:, :, None]
    sizes = np.maximum(np.abs(values), _LEAST_EIGENVALUE)
    inverse = (vectors / sizes[:, None]) @ vectors.transpose(0, 2, 1)
    return inverse, usable & (values[:, 0] > _CLEARLY_DEFINITE)
