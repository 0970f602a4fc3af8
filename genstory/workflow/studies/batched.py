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
from genstory.plan.density.coordinates import coordinates_of
from genstory.workflow.forward.values import Values, batch_axis

MOST_COORDINATES = 24
_MOST_STEPS = 30
_SAMPLES, _DEGREES, _LEAST_EFFECTIVE = 1000, 7, 300
_ELEMENTS = 1_000_000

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
        if variable.distribution.family.regular_as not in allowed or np.any(
            variable.missing.detail
        ):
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
class Peaks:
    points: Array  # over (data set, coordinate)
    covariances: Array
    verified: Array


class Batch:
    """The objective of one kind of answer, over data sets whose `rows` have a batch axis."""

    def __init__(self, model: BoundModel, rows: Values, size: int, kind: str) -> None:
        self.model, self.rows, self.batch = model, rows, batch_axis(size)
        self.coordinates = coordinates = coordinates_of(model.unknowns)
        lines = [variable for variable in model.variables if variable.is_observed or kind != "mle"]
        density = op.add_all(total_density(variable, model.ranges) for variable in lines)
        self.density = op.substitute(density, coordinates.values)
        if kind == "posterior":
            self.density = self.density + coordinates.log_jacobian
        self._along = Axis(STATE, " coordinate", coordinates.size)
        self._free = {
            x: symbol(x.detail, ordered(x.axes, (self.batch,))) for x in coordinates.symbols
        }
        slopes = gradients(self.density, coordinates.symbols)
        self._value = self._program([self.density])
        self._all = self._program([self.density, *slopes, *self._rates(slopes)])

    def _rates(self, parts: Sequence[Expression]) -> list[Expression]:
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
        self, made: tuple[list[Expression], Program], points: Array
    ) -> list[tuple[Array, Axes]]:
        pairs = zip(self.coordinates.slices, self._free.values(), strict=True)
        arrays = made[1](*(points[:, part].reshape(shape_of(x.axes)) for part, x in pairs))
        return [(array, x.axes) for array, x in zip(arrays, made[0], strict=True)]

    def _flat(self, parts: Sequence[tuple[Array, Axes]], lead: Axes) -> Array:
        pairs = zip(parts, self.coordinates.symbols, strict=True)
        whole = (arrange(*part, (*lead, *x.axes)) for part, x in pairs)
        return np.concatenate([x.reshape(*shape_of(lead), -1) for x in whole], axis=-1)

    def _height(self, points: Array) -> Array:
        return arrange(*self._run(self._value, points)[0], (self.batch,))

    def maximize(self, start: Array) -> Peaks:
        """Verified where the steps have shrunk to nothing and the curvature is clearly definite.

        Towards an edge or infinity the steps keep their length, so those are never verified.
        """
        size, count = self.coordinates.size, len(self._free)
        points = np.tile(np.nan_to_num(start, posinf=0, neginf=0), (self.batch.size, 1))
        done = np.zeros(self.batch.size, dtype=bool)
        covariances = np.tile(np.eye(size), (self.batch.size, 1, 1))
        with np.errstate(all="ignore"):
            for _ in range(_MOST_STEPS):
                value, *parts = self._run(self._all, points)
                slopes = self._flat(parts[:count], (self.batch,))
                inverse, definite = _inverted(-self._flat(parts[count:], (self.batch, self._along)))
                steps = np.nan_to_num(np.einsum("bij,bj->bi", inverse, slopes))
                small = np.abs(steps) <= 1e-7 * np.maximum(np.abs(points), 1)
                gain = np.einsum("bi,bi->b", steps, slopes)
                height = arrange(*value, (self.batch,))
                arrived = (
                    ~done & definite & small.all(axis=1) & (gain < 1e-12) & np.isfinite(height)
                )
                covariances[arrived] = inverse[arrived]
                points[arrived] += steps[arrived]
                done |= arrived
                if done.all():
                    break
                points = self._stepped(points, np.where(done[:, None], 0, steps), height)
        return Peaks(points, covariances, done)

    def _stepped(self, points: Array, steps: Array, height: Array) -> Array:
        longest = np.abs(steps[:, self.coordinates.is_transformed]).max(axis=1, initial=0)
        steps = steps / np.maximum(longest / 2, 1)[:, None]
        for _ in range(12):
            fell = ~(self._height(points + steps) >= height - 1e-11 * (1 + np.abs(height)))
            fell &= steps.any(axis=1)
            if not fell.any():
                break
            steps[fell] /= 4
        return np.asarray(points + np.where(fell[:, None], 0, steps))

    def quantities(
        self, wanted: Sequence[Quantity], points: Array, lead: Axes, rows: Values
    ) -> Array:
        """The elements of the quantities at points over the leading axes."""
        values = op.substitute_all([q.value for q in wanted], self.coordinates.values)
        values = op.substitute_all(values, {**rows, **self.coordinates.at(points, lead)})
        arrays = (x.array((*lead, *q.axes)) for x, q in zip(values, wanted, strict=True))
        return np.concatenate([x.reshape(*shape_of(lead), -1) for x in arrays], axis=-1)

    def standard_errors(self, wanted: Sequence[Quantity], peaks: Peaks) -> Array:
        """By the delta method, with central differences a small share of a standard error wide."""
        roots = 1e-4 * np.linalg.cholesky(peaks.covariances).transpose(0, 2, 1)
        lead = (self.batch, self._along)
        above, below = (
            self.quantities(wanted, peaks.points[:, None] + sign * roots, lead, self.rows)
            for sign in (1, -1)
        )
        with np.errstate(all="ignore"):
            return np.asarray(np.linalg.norm((above - below) / 2e-4, axis=1))

    def posterior(
        self,
        wanted: Sequence[Quantity],
        peaks: Peaks,
        tails: tuple[float, float],
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Means and interval ends by importance sampling about the peaks, and which to trust."""
        size, draws = self.coordinates.size, Axis(STATE, " draw", _SAMPLES)
        widest = max(size_of(x.axes) for x in postorder([self.density]))
        step = max(_ELEMENTS // (_SAMPLES * widest), 1)
        found, trusted = [], []
        for start in range(0, self.batch.size, step):
            part = batch_axis(min(step, self.batch.size - start))
            own, lead = slice(start, start + step), (part, draws)
            rows = {
                x: op.take(y, {self.batch: op.positions(part) + start})
                for x, y in self.rows.items()
            }
            shape = (part.size, _SAMPLES // 2)
            half = rng.standard_normal((*shape, size))
            half /= np.sqrt(rng.chisquare(_DEGREES, (*shape, 1)) / _DEGREES)
            white = np.concatenate([half, -half], axis=1)
            proposal = -(_DEGREES + size) / 2 * np.log1p((white**2).sum(axis=-1) / _DEGREES)
            roots = np.linalg.cholesky(peaks.covariances[own]).transpose(0, 2, 1)
            points = peaks.points[own, None] + white @ roots
            density = op.substitute(self.density, {**rows, **self.coordinates.at(points, lead)})
            with np.errstate(all="ignore"):
                weights = special.softmax(density.array(lead) - proposal, axis=1)
                trusted.append(1 / (weights**2).sum(axis=1) >= _LEAST_EFFECTIVE)
                found.append(_weighted(self.quantities(wanted, points, lead, rows), weights, tails))
        return np.concatenate(found, axis=1), np.concatenate(trusted) & peaks.verified


def _weighted(values: Array, weights: Array, tails: tuple[float, float]) -> Array:
    order = np.argsort(values, axis=1)
    shares = np.take_along_axis(weights[:, :, None], order, axis=1).cumsum(axis=1)
    places = (np.minimum((shares < q).sum(axis=1, keepdims=True), _SAMPLES - 1) for q in tails)
    ends = [np.take_along_axis(values, np.take_along_axis(order, at, 1), 1)[:, 0] for at in places]
    return np.stack([np.einsum("bs,bse->be", weights, values), *ends])


def _inverted(curvatures: Array) -> tuple[Array, Array]:
    """Inverses with the eigenvalues made positive, and where they were clearly so already."""
    size = curvatures.shape[-1]
    diagonal = np.abs(np.einsum("bii->bi", curvatures))
    usable = np.isfinite(curvatures).all(axis=(1, 2)) & (diagonal > 1e-100).all(axis=1)
    scales = 1 / np.sqrt(np.where(usable[:, None], diagonal, 1))
    unit = np.where(
        usable[:, None, None], curvatures * scales[:, None] * scales[:, :, None], np.eye(size)
    )
    values, vectors = np.linalg.eigh(unit)
    vectors = vectors * scales[:, :, None]
    inverse = (vectors / np.maximum(np.abs(values), 1e-9)[:, None]) @ vectors.transpose(0, 2, 1)
    return inverse, usable & (values[:, 0] > 1e-8)
