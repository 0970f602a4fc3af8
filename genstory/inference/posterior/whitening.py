"""A linear change of coordinates in which a posterior is close to a standard Normal."""

from dataclasses import dataclass, field, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, LABEL, STATE, Array, Axis, arrange
from genstory.algebra.expression import Expression, constant, symbol
from genstory.inference.optimize.newton import maximize
from genstory.plan.density.objective import Derivatives, ExpressionObjective

MOST_DENSE = 200  # coordinates; beyond them a dense matrix costs more than the density
TRUSTED = 0.15  # the misfit below which a short warm-up is enough
USABLE = 3.0  # the misfit above which the correlations in the curvature are not believed
_PROBES, _MOST_SCALES = 12, 12
_EIGENVALUE_JITTER = 1e-15  # the rounding in a matrix with a unit diagonal; keeps its root finite
_LEAST_EIGENVALUE = 1e-14  # of the draws' correlation matrix, so that no direction is lost
_NEAR_MODE = 1e-3  # nats; any nearer, the curvature would hardly change


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """point = centre + scale × white + columns @ white[dense].

    With every coordinate dense it is a full matrix, with none a diagonal, and else an arrowhead.
    """

    centre: Array
    scale: Array
    dense: Array = field(default_factory=lambda: np.zeros(0, dtype=int))
    columns: Array = field(default_factory=lambda: np.zeros((1, 0)))
    misfit: float = np.inf  # the mean square distance of the gradient from a standard Normal's

    def points(self, white: Array) -> Array:
        points = self.scale * white
        points += self.centre
        if self.dense.size:
            points += white[..., self.dense] @ self.columns.T
        return np.asarray(points)

    def slope(self, gradient: Array) -> Array:
        """A gradient by the point as one by the white coordinates."""
        slope = self.scale * gradient
        if self.dense.size:
            slope[self.dense] += gradient @ self.columns
        return np.asarray(slope)

    def applied(self, objective: ExpressionObjective) -> tuple[Expression, Expression]:
        """A symbol for the white coordinates, and the objective as an expression of it."""
        coordinates, axis = objective.coordinates, Axis(LABEL, " white", self.centre.size)
        white = symbol(" white", (axis,))
        point = constant(self.centre, (axis,))
        if self.scale.any():
            point = point + constant(self.scale, (axis,)) * white
        if self.dense.size:
            column = Axis(STATE, " dense", self.dense.size)
            picked = op.take(white, {axis: constant(self.dense, (column,))})
            point = point + op.contract(constant(self.columns, (axis, column)), picked, (column,))
        places = coordinates.at(np.arange(axis.size))
        parts = {free: op.take(point, {axis: place}) for free, place in places.items()}
        return white, op.substitute(objective.expression, parts)

    @property
    def method(self) -> tuple[str, ...]:
        return ("preconditioned by the curvature",) if self.dense.size else ()


def dense_preconditioner(centre: Array, root: Array) -> Preconditioner:
    return Preconditioner(centre, np.zeros(centre.size), np.arange(centre.size), root)


def inverse_root(curvature: Array) -> Array | None:
    """R with R Rᵀ the inverse of the curvature, negative eigenvalues being reflected."""
    size = np.sqrt(np.abs(np.diag(curvature)))
    if not (np.isfinite(curvature).all() and (size > 0).all()):
        return None
    values, vectors = np.linalg.eigh(curvature / size / size[:, None])
    # The symmetric root keeps each white coordinate close to the original.
    return np.asarray(
        (vectors / np.sqrt(np.abs(values) + _EIGENVALUE_JITTER)) @ vectors.T / size[:, None]
    )


def choose_preconditioner(
    objective: ExpressionObjective, start: Array, whiten: bool
) -> Preconditioner:
    """The preconditioner that fits best where it is tried; a diagonal one if none fits."""
    with np.errstate(all="ignore"):
        start = _out_of_spikes(objective, start)
        if start.size <= MOST_DENSE:
            diagonal, candidates = _small(objective, start, whiten)
        else:
            diagonal, candidates = _large(objective, start, whiten)
        best = min(candidates, key=lambda candidate: candidate.misfit, default=diagonal)
        return best if best.misfit < USABLE or _is_ill_conditioned(best) else diagonal


def _out_of_spikes(objective: ExpressionObjective, point: Array) -> Array:
    """Widens each scale while the volume gained outweighs the density lost.

    With more coefficients than rows, say, the mode is a spike at sd = 0 that holds no mass.
    """

    def mass(at: Array) -> float:
        return objective.value(at) + float(np.log(_arrowhead_parts(objective, at)[0].scale).sum())

    for place in np.flatnonzero(objective.coordinates.is_transformed)[:_MOST_SCALES]:
        unit = np.eye(1, point.size, place)[0]
        # No coordinate's spread grows faster than the scale does.
        if not objective.value(point + 6 * unit) > objective.value(point) - 6 * (point.size - 1):
            continue
        if mass(point + 6 * unit) > (current := mass(point)) + 5:
            for step in (8, 1):
                while (wider := mass(point + step * unit)) > current:
                    point, current = point + step * unit, wider
    return point


def _is_ill_conditioned(preconditioner: Preconditioner) -> bool:
    """Whether the correlations are so strong that no diagonal one could do as well."""
    if (
        preconditioner.dense.size < preconditioner.centre.size
        or preconditioner.misfit > 10 * USABLE
    ):
        return False
    spreads = np.linalg.norm(preconditioner.columns, axis=1, keepdims=True)
    return bool(np.linalg.cond(preconditioner.columns / spreads) > 100)


def _diagonal(objective: ExpressionObjective, centre: Array, curvatures: Array) -> Preconditioner:
    scale = 1 / np.sqrt(np.abs(curvatures))
    scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1.0)
    return Preconditioner(
        centre, np.where(objective.coordinates.is_transformed, np.minimum(scale, 1.0), scale)
    )


def _with_misfit(objective: ExpressionObjective, preconditioner: Preconditioner) -> Preconditioner:
    probes = np.random.default_rng(0).standard_normal((_PROBES, preconditioner.centre.size))
    errors = []
    for white in probes:
        value, gradient = objective.value_and_gradient(preconditioner.points(white))
        error = np.mean((preconditioner.slope(gradient) + white) ** 2)
        errors.append(error if np.isfinite(value + error) else np.inf)
    return replace(preconditioner, misfit=float(np.sort(errors)[2 * _PROBES // 3]))


def _small(
    objective: ExpressionObjective, start: Array, whiten: bool
) -> tuple[Preconditioner, list[Preconditioner]]:
    identity = np.eye(start.size)
    curvature = objective.curvature(start, identity)
    diagonal, candidates = _diagonal(objective, start, np.diag(curvature)), []
    if not whiten:
        return diagonal, []
    if (root := inverse_root(curvature)) is not None:
        candidates.append(_with_misfit(objective, dense_preconditioner(start, root)))
    if not candidates or candidates[0].misfit > TRUSTED / 10:
        mode = maximize(objective, start, identity, steps=25, enough=_NEAR_MODE).point
        root = inverse_root(objective.curvature(mode, identity))
        if root is not None and _out_of_spikes(objective, mode) is mode:
            candidates.append(_with_misfit(objective, dense_preconditioner(mode, root)))
    return diagonal, candidates


def _arrowhead_parts(
    objective: ExpressionObjective, start: Array
) -> tuple[Preconditioner, Array, Array]:
    """A diagonal preconditioner, the short unknowns' coordinates, and their rows of the curvature.

    The long unknowns, such as random effects, are taken to meet only through the short.
    """
    size, short, long = start.size, list[int](), list[slice]()
    for part in sorted(objective.coordinates.slices, key=lambda part: part.stop - part.start):
        if len(short) + part.stop - part.start <= MOST_DENSE // 4:
            short.extend(range(part.start, part.stop))
        else:
            long.append(part)
    dense, count = np.array(short, dtype=int), len(short)
    directions = np.zeros((count + len(long), size))
    directions[np.arange(count), dense] = 1.0
    for row, part in enumerate(long, count):
        directions[row, part] = 1.0
    products = _curvature_times(objective, start, directions)
    diagonal = _diagonal(objective, start, (products * directions).sum(axis=0))
    return diagonal, dense, products[:count]


def _large(
    objective: ExpressionObjective, start: Array, whiten: bool
) -> tuple[Preconditioner, list[Preconditioner]]:
    diagonal, dense, products = _arrowhead_parts(objective, start)
    count = dense.size
    if not whiten:
        return diagonal, []
    rescaled, scale = _with_misfit(objective, diagonal), diagonal.scale.copy()
    scale[dense] = 0.0
    shifts = -products.T * scale[:, None] ** 2
    shifts[dense] = np.eye(count)
    if count and (root := inverse_root(products @ shifts)) is not None:
        arrowhead = _with_misfit(objective, Preconditioner(start, scale, dense, shifts @ root))
        # Among thousands of coordinates the misfit hardly sees the few that an arrowhead mends.
        is_close = arrowhead.misfit < rescaled.misfit + TRUSTED
        return diagonal, [arrowhead] if is_close else [rescaled, arrowhead]
    return diagonal, [rescaled]


def _curvature_times(objective: ExpressionObjective, point: Array, directions: Array) -> Array:
    coordinates, batch = objective.coordinates, Axis(BATCH, " direction", len(directions))
    parts = coordinates.at(directions, (batch,))
    weights = [
        arrange(summed.detail, summed.axes, (batch, *slope.axes))
        for slope, free in zip(objective.gradient, coordinates.symbols, strict=True)
        for summed in [op.total(parts[free], set(free.axes) - set(slope.axes))]
    ]
    return -Derivatives(coordinates, objective.gradient).pull_back(point, weights)


def learned_preconditioner(
    points: Array, whiten: bool, otherwise: Preconditioner
) -> Preconditioner:
    """From the covariance within the chains of earlier draws, over (chain, draw)."""
    size, centre = points.shape[-1], points.mean(axis=(0, 1))
    spread = (points - points.mean(axis=1, keepdims=True)).reshape(-1, size)
    scale = spread.std(axis=0)
    if len(spread) < 100 or not (np.isfinite(scale).all() and (scale > 0).all()):
        return replace(otherwise, misfit=np.inf)
    if whiten and size <= min(MOST_DENSE, len(spread) // 20):
        unit = spread / scale
        values, vectors = np.linalg.eigh(unit.T @ unit / len(unit))
        root = (vectors * np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))) @ vectors.T
        return dense_preconditioner(centre, scale[:, None] * root)
    return Preconditioner(centre, scale)


def dispersed(
    objective: ExpressionObjective, preconditioner: Preconditioner, rng: np.random.Generator
) -> Array | None:
    """A white start wider than the posterior, drawn in until the density there is not absurd.

    nutpie takes its first step sizes from the slope, so the start must not be on a plateau.
    """
    size, start = preconditioner.centre.size, None
    white, central = rng.uniform(-2.5, 2.5, size), objective.value(preconditioner.centre)
    reach = np.ones(size)
    for _ in range(200):
        with np.errstate(all="ignore"):
            value, gradient = objective.value_and_gradient(preconditioner.points(white))
            slope = preconditioner.slope(gradient)
        usable, level = np.isfinite(value) and np.isfinite(slope).all(), slope == 0
        start = white if usable and not level.any() else start
        if not usable or value < central - 50 - 5 * size:
            white, reach = 0.5 * white, 0.5 * reach
        elif level.any():
            reach[level] *= 2
            white = np.where(level, reach * rng.uniform(-2.5, 2.5, size), white)
        else:
            break
    return start
