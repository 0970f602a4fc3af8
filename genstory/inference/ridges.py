"""What a direction with little curvature is: a real peak, a ridge, or a road to infinity.

The information matrix names the suspects. Walking along each, with the other directions
maximised again, decides.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from genstory.algebra.axes import Array
from genstory.inference.newton import Quadratic, climb
from genstory.plan.objective import Objective

_MOST_PROBES = 40
_LEAST_DROP = 1e-3  # one standard error away, where a parabola drops by a half


@dataclass(frozen=True, eq=False)
class Walk:
    outcome: Literal["peak", "ridge", "runaway", "higher"]
    points: tuple[Array, ...] = ()  # the higher point; or three ever further along the road


def suspects(objective: Objective, point: Array, local: Quadratic) -> list[int]:
    value, weak = objective.value(point), max(1e-8, 1e3 * objective.precision)
    steps = local.directions / np.sqrt(np.maximum(local.curvatures, weak))
    sizes = (
        np.abs(steps) / np.where(objective.coordinates.is_curved, 1.0, 1 + np.abs(point))[:, None]
    )
    widest = set(np.argsort(-sizes.max(axis=0, initial=0.0))[:_MOST_PROBES])

    def is_flat(k: int) -> bool:
        return any(
            objective.value(point + way * steps[:, k]) > value - _LEAST_DROP for way in (1, -1)
        )

    return [
        k for k, own in enumerate(local.curvatures) if own < weak or (k in widest and is_flat(k))
    ]


def walk(
    objective: Objective,
    point: Array,
    local: Quadratic,
    index: int,
    others: Array,
    tolerance: float,
) -> Walk:
    curved, value = objective.coordinates.is_curved, objective.value(point)
    direction, curvature = local.directions[:, index], float(local.curvatures[index])
    units = np.linalg.norm(others, axis=1)
    natural = np.where(curved, 2.0, np.maximum(np.abs(point), np.minimum(units, np.abs(direction))))
    step = 0.25 * direction / np.max(np.abs(direction) / np.where(natural > 0, natural, 1.0))
    flat = curvature < max(1e-12, 1e2 * objective.precision)

    def settled(start: Array) -> tuple[Array, float]:
        summit = climb(objective, start, others, 40, 1e-2 * tolerance)
        return summit.point, summit.value

    for share in (1.0, 1e-3) if flat else (1.0,):  # a ridge may be short, as between two medians
        sides = [settled(point + way * share * step) for way in (1, -1)]
        open_sides = [side for side in sides if side[1] >= value - tolerance]
        if open_sides:
            break
    else:
        return _peak_or_higher(objective, point, direction, curvature, value + tolerance)
    roads = []
    for first, height in sides:
        road, heights = [point, first], [value, height]
        while len(road) < 9 and heights[-1] >= heights[-2] - tolerance:
            further, height = settled(road[-1] + 2 * (road[-1] - road[-2]))
            road, heights = [*road, further], [*heights, height]
        roads.append((road, heights))
    endless = [road for road, heights in roads if heights[-1] >= heights[-2] - tolerance]
    top, highest = max(
        ((p, h) for road, heights in roads for p, h in zip(road, heights, strict=True)),
        key=lambda x: x[1],
    )
    level = max(objective.value(p) for road in endless for p in road) if endless else value
    if highest > level + tolerance:
        return Walk("higher", (top,))
    return Walk("runaway", tuple(endless[0][-3:])) if len(endless) == 1 else Walk("ridge")


def _peak_or_higher(
    objective: Objective, point: Array, direction: Array, curvature: float, least: float
) -> Walk:
    """Negative curvature is a saddle, however short the way up."""
    steps = (way * length * direction for length in 10.0 ** np.arange(-3, 3) for way in (1, -1))
    best = max((point + step for step in steps), key=objective.value)
    return (
        Walk("higher", (best,))
        if curvature <= 0 and objective.value(best) > least
        else Walk("peak")
    )
