"""A linear change of coordinates in which a posterior is close to a standard Normal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, LABEL, STATE, Array, Axis, arrange, shape_of, size_of
from genstory.algebra.expression import Expression, constant, postorder, symbol
from genstory.inference.optimize.newton import maximize
from genstory.numerics.lanczos import ritz_pairs
from genstory.plan.density.objective import Derivatives, ExpressionObjective

MOST_DENSE = 200  # coordinates; beyond them a dense matrix costs more than the density
_MOST_DWARFED = 1000  # the same, where the density is costly too
TRUSTED = 0.15  # the misfit below which a short warm-up is enough
USABLE = 3.0  # the misfit above which the correlations in the curvature are not believed
_PROBES, _MOST_SCALES = 12, 12
_STRAIGHT = 1e6  # over a scale so wide, a slope that loses this many nats is what sets the spread
_SIGNS = 6  # random directions for the diagonal of each long unknown
_LANCZOS_STEPS, _MOST_STRETCHED, _MOST_NARROWINGS = 24, 8, 8
_ODD = 3.0  # the factor in a variance from which a direction repays a stretch of its own
_SHORT, _REACH = 1e-3, 1.5  # in spreads: a step for a curvature, and one for a width
_EIGENVALUE_JITTER = 1e-15  # the rounding in a matrix with a unit diagonal; keeps its root finite
_LEAST_EIGENVALUE = 1e-14  # of the draws' correlation matrix, so that no direction is lost
_NEAR_MODE = 1e-3  # nats; any nearer, the curvature would hardly change


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """point = centre + scale × white + columns @ white[dense].

    With every coordinate dense it is a full matrix, with none a diagonal, and else an arrowhead.
    Before that, `white` grows by a share of itself along each of a few orthonormal `directions`.
    """

    centre: Array
    scale: Array
    dense: Array = field(default_factory=lambda: np.zeros(0, dtype=int))
    columns: Array = field(default_factory=lambda: np.zeros((1, 0)))
    misfit: float = np.inf  # the mean square distance of the gradient from a standard Normal's
    directions: Array = field(default_factory=lambda: np.zeros((0, 1)))  # rows
    growths: Array = field(default_factory=lambda: np.zeros(0))

    def _stretched(self, white: Array) -> Array:
        if not self.growths.size:
            return white
        return np.asarray(white + (white @ self.directions.T * self.growths) @ self.directions)

    def points(self, white: Array) -> Array:
        white = self._stretched(white)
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
        return self._stretched(np.asarray(slope))

    def applied(self, objective: ExpressionObjective) -> tuple[Expression, Expression]:
        """A symbol for the white coordinates, and the objective as an expression of it."""
        coordinates, axis = objective.coordinates, Axis(LABEL, " white", self.centre.size)
        white = source = symbol(" white", (axis,))
        point = constant(self.centre, (axis,))
        if self.growths.size:
            few = Axis(STATE, " stretched", self.growths.size)
            directions = constant(self.directions, (few, axis))
            along = op.contract(directions, white, (axis,)) * constant(self.growths, (few,))
            white = white + op.contract(directions, along, (few,))
        if self.scale.any():
            point = point + constant(self.scale, (axis,)) * white
        if self.dense.size:
            column = Axis(STATE, " dense", self.dense.size)
            picked = op.take(white, {axis: constant(self.dense, (column,))})
            point = point + op.contract(constant(self.columns, (axis, column)), picked, (column,))
        places = coordinates.at(np.arange(axis.size))
        parts = {free: op.take(point, {axis: place}) for free, place in places.items()}
        return source, op.substitute(objective.expression, parts)

    @property
    def method(self) -> tuple[str, ...]:
        return ("preconditioned by the curvature",) if self.dense.size or self.growths.size else ()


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
        if start.size <= MOST_DENSE or (whiten and _is_dwarfed(objective)):
            diagonal, candidates = _small(objective, start, whiten)
        else:
            diagonal, candidates = _large(objective, start, whiten)
        best = min(candidates, key=lambda candidate: candidate.misfit, default=diagonal)
        return best if best.misfit < USABLE or _is_ill_conditioned(best) else diagonal


def _is_dwarfed(objective: ExpressionObjective) -> bool:
    """Whether a full matrix costs no more than a design that holds most of the coordinates."""
    size, nodes = objective.coordinates.size, postorder([objective.expression])
    wide = (x for x in nodes if x.is_constant and x.axes[1:])
    tables = (size_of(x.axes) for x in wide if 2 * min(shape_of(x.axes)) >= size)
    return size <= _MOST_DWARFED and size**2 <= max(tables, default=0)


def _out_of_spikes(objective: ExpressionObjective, point: Array) -> Array:
    """Widens each scale while the volume gained outweighs the density lost.

    With more coefficients than rows, say, the mode is a spike at sd = 0 that holds no mass.
    """

    def mass(at: Array) -> float:
        total = objective.value(at) + float(np.log(_arrowhead_parts(objective, at)[0].scale).sum())
        return total if total < np.inf else -np.inf  # far out, a truncation's mass underflows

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
    if (is_straight := scale > _STRAIGHT * (1 + np.abs(centre))).any():  # beside a Laplace's kink
        slopes = np.abs(objective.value_and_gradient(centre)[1])
        scale = np.where(is_straight & (slopes * scale > _STRAIGHT), 1 / slopes, scale)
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
    objective: ExpressionObjective, start: Array, around: Sequence[Array] = ()
) -> tuple[Preconditioner, Array, Array]:
    """A diagonal preconditioner, the short unknowns' coordinates, and their rows of the curvature.

    The long unknowns, such as random effects, are taken to meet only through the short. The
    curvature is the mean of those `around` the start, if any points are given.
    """
    size, short, long = start.size, list[int](), list[slice]()
    for part in sorted(objective.coordinates.slices, key=lambda part: part.stop - part.start):
        if len(short) + part.stop - part.start <= MOST_DENSE // 4:
            short.extend(range(part.start, part.stop))
        else:
            long.append(part)
    dense, count, rng = np.array(short, dtype=int), len(short), np.random.default_rng(0)
    directions = np.zeros((count + _SIGNS * len(long), size))
    directions[np.arange(count), dense] = 1.0
    # Random signs give the diagonal, and cancel what lies beside it: Hutchinson's estimator.
    for part, rows in zip(long, directions[count:].reshape(-1, _SIGNS, size), strict=True):
        rows[:, part] = rng.choice([-1.0, 1.0], (_SIGNS, part.stop - part.start))
    products = np.mean([_curvature_times(objective, x, directions) for x in around or [start]], 0)
    curvatures = (products * directions).sum(axis=0) / np.square(directions).sum(axis=0)
    return _diagonal(objective, start, curvatures), dense, products[:count]


def _arrowhead(
    objective: ExpressionObjective, diagonal: Preconditioner, dense: Array, products: Array
) -> list[Preconditioner]:
    """One, or none if the curvature does not allow it."""
    scale = diagonal.scale.copy()
    scale[dense] = 0.0
    shifts = -products.T * scale[:, None] ** 2
    shifts[dense] = np.eye(dense.size)
    if not dense.size or (root := inverse_root(products @ shifts)) is None:
        return []
    return [_with_misfit(objective, Preconditioner(diagonal.centre, scale, dense, shifts @ root))]


def _large(
    objective: ExpressionObjective, start: Array, whiten: bool
) -> tuple[Preconditioner, list[Preconditioner]]:
    diagonal, dense, products = _arrowhead_parts(objective, start)
    if not whiten:
        return diagonal, []
    rescaled = _with_misfit(objective, diagonal)
    arrowheads = _arrowhead(objective, diagonal, dense, products)
    away = np.random.default_rng(1).standard_normal(start.size)
    away[dense] = 0.0
    if not any(arrowhead.misfit <= rescaled.misfit for arrowhead in arrowheads):
        # Latents are shrunk at their mode, which misleads as to whatever multiplies them.
        around = [diagonal.points(away), diagonal.points(-away)]
        arrowheads += _arrowhead(objective, *_arrowhead_parts(objective, start, around))
    # Among thousands of coordinates the misfit hardly sees the few that an arrowhead mends.
    close = [x for x in arrowheads if x.misfit < rescaled.misfit + TRUSTED]
    best = min(close or [rescaled], key=lambda candidate: candidate.misfit)
    return diagonal, [_with_outliers(objective, best, away) if best.misfit < USABLE else best]


def _with_outliers(
    objective: ExpressionObjective, base: Preconditioner, away: Array
) -> Preconditioner:
    """Stretched along the few directions in which the posterior is still far from a unit width.

    Crossed effects have such a one: all of one grouping rise as all of the other fall.
    """

    def slope(white: Array) -> Array:
        return base.slope(objective.value_and_gradient(base.points(white))[1])

    def times(direction: Array) -> Array:
        """The curvature, in the mean at two opposite points of the bulk."""
        moved = slope(_SHORT * direction + away) + slope(_SHORT * direction - away)
        return np.asarray((level - moved) / (2 * _SHORT))

    level, rng = slope(away) + slope(-away), np.random.default_rng(2)
    curvatures, vectors = ritz_pairs(times, rng.standard_normal(away.size), _LANCZOS_STEPS)
    oddness = np.abs(np.log(np.abs(curvatures)))
    odd = [k for k in np.argsort(-oddness)[:_MOST_STRETCHED] if oddness[k] > np.log(_ODD)]
    widths = np.array([_width(slope, vectors[:, k], away, abs(curvatures[k]) ** -0.5) for k in odd])
    kept = np.abs(2 * np.log(widths)) > np.log(_ODD)
    if not kept.any():
        return base
    stretched = replace(base, directions=vectors[:, odd].T[kept], growths=widths[kept] - 1)
    stretched = _with_misfit(objective, stretched)
    return stretched if stretched.misfit < base.misfit + TRUSTED else base


def _width(slope: Callable[[Array], Array], direction: Array, away: Array, width: float) -> float:
    """The spread along a direction, by the slope well out: a curvature may hold only nearby."""
    away = away - (away @ direction) * direction
    for _ in range(_MOST_NARROWINGS):
        step = _REACH * width * direction
        fall = sum(slope(side - step) - slope(side + step) for side in (away, -away)) @ direction
        if not (found := (4 * _REACH * width / fall) ** 0.5) > width / 2:
            width /= 2
        else:
            return float(min(found, 2 * width))
    return 1.0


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
