"""Modes of single elements that the draws never reach, such as either sign of each `u[g]^2`.

There may be too many to sample in turn. But a Gibbs step from a true draw is a true draw, so the
density along one coordinate must have next to no mass beyond the range of the draws.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from genstory.algebra.axes import Array, size_of
from genstory.model.bound import Unknown
from genstory.plan.density.matching import mask_of
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.sampling import SamplingPlan

_LEAST_DRAWS = 400  # the range of fewer leaves out too much by chance
_TRIED, _MOST_SUSPECTS = 4, 4  # draws; and coordinates of one unknown
_STEPS = np.sinh(np.linspace(-8, 8, 65))  # from a draw, in standard deviations of the draws
_AROUND = np.outer((-1, 1), np.geomspace(1e-4, 1, 25)).ravel()  # a peak, in widths of its step
_MISSED = 0.03  # of an element's mass


@np.errstate(all="ignore")
def with_missed_modes(plan: SamplingPlan, points: Array) -> list[Unknown]:
    """The search has seen to a lone number, unless latents have made it thin or impossible."""
    coordinates = plan.coordinates
    has_latents = any(unknown.is_latent for unknown in coordinates.unknowns)
    unsearched = (u for u in coordinates.unknowns if has_latents or size_of(u.axes) > 1)
    doubtful = [*filter(plan.may_have_modes, unsearched)]
    if not doubtful or np.prod(points.shape[:-1]) < _LEAST_DRAWS:
        return []
    rows = points.reshape(-1, points.shape[-1])
    objective, sds = ExpressionObjective(coordinates, plan.density), rows.std(axis=0)
    tried, middle = rows[:: len(rows) // _TRIED][:_TRIED], rows.mean(axis=0)

    def missed(point: Array, place: int, partner: int) -> float:
        # Two elements may each take both signs, and yet only together.
        is_alike = (rows[:, partner] > middle[partner]) == (point[partner] > middle[partner])
        seen = rows[is_alike | (partner == place), place]
        moves = np.arange(len(point)) == place
        nodes = point[place] + sds[place] * _STEPS
        return _beyond(lambda x: objective.value(np.where(moves, x, point)), nodes, seen)

    def has_one(unknown: Unknown) -> bool:
        suspects = _suspects(objective, tried[-1], sds * mask_of(coordinates, {unknown.symbol}))
        pairs = zip(suspects, np.roll(suspects, 1), strict=True)
        return any(np.mean([missed(point, *pair) for point in tried]) > _MISSED for pair in pairs)

    return [*filter(has_one, doubtful)]


def _suspects(objective: ExpressionObjective, point: Array, units: Array) -> Array:
    """The coordinates whose slope shows a second peak as all move at once, the highest first."""
    places = np.flatnonzero(units)
    slopes = np.array([objective.value_and_gradient(point + k * units)[1][places] for k in _STEPS])
    is_peak = (slopes[:-1] > 0) & (slopes[1:] < 0)
    rises = np.nan_to_num(slopes[:-1] + slopes[1:]) / 2 * np.outer(np.diff(_STEPS), units[places])
    heights = np.cumsum(rises, axis=0)
    second = np.sort(np.where(is_peak, heights - heights[len(rises) // 2], -np.inf), axis=0)[-2]
    order = np.argsort(-second)[:_MOST_SUSPECTS]
    return np.asarray(places[order[second[order] > -np.inf]])


def _beyond(log_density: Callable[[float], float], nodes: Array, seen: Array) -> float:
    """The share of the mass outside what was seen, if a peak stands there."""
    heights = np.array([log_density(x) for x in nodes])
    is_peak = heights[1:-1] > np.maximum(heights[:-2], heights[2:])
    steps = [nodes[[k, k + 2]] for k in np.flatnonzero(is_peak)]
    tops = [minimize_scalar(lambda x: -log_density(x), bounds=step).x for step in steps]
    if all(seen.min() <= top <= seen.max() for top in tops):
        return 0.0
    around = (top + np.ptp(step) * _AROUND for top, step in zip(tops, steps, strict=True))
    nodes = np.unique(np.concatenate([nodes, *around]))
    heights = np.array([log_density(x) for x in nodes])
    masses = np.exp(heights - heights.max()) * np.gradient(nodes)
    return float(masses[(nodes < seen.min()) | (nodes > seen.max())].sum() / masses.sum())
