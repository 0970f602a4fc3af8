"""What a direction with little curvature is: a real peak, a ridge, or a road to infinity.

The information matrix names the suspects. Walking along each, with the other directions
maximised again, decides.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from genstory.algebra.axes import Array
from genstory.inference.frames import restricted
from genstory.inference.newton import Quadratic, Summit, climb
from genstory.plan.matching import values_at
from genstory.plan.objective import Objective

_MOST_PROBES = 40
_LEAST_DROP = 1e-3  # one standard error away, where a parabola drops by a half


@dataclass(frozen=True, eq=False)
class Walk:
    outcome: Literal["peak", "ridge", "runaway", "higher"]
    points: tuple[Array, ...] = ()  # the higher point; or three ever further along the road


def suspects(objective: Objective, point: Array, local: Quadratic, tolerance: float) -> list[int]:
    value, weak = objective.value(point), max(1e-8, 1e3 * objective.precision)
    steps = local.directions / np.sqrt(np.maximum(local.curvatures, weak))
    scales = np.where(objective.coordinates.is_curved, 1.0, 1 + np.abs(point))
    sizes = (np.abs(steps) / scales[:, None]).max(axis=0, initial=0.0)
    widest = set(np.argsort(-sizes)[:_MOST_PROBES])

    def is_doubtful(k: int) -> bool:
        drop = min(value - objective.value(point + way * steps[:, k]) for way in (1, -1))
        return drop < _LEAST_DROP or (
            sizes[k] > 2 and not _is_parabola(objective, point, steps[:, k], tolerance)
        )

    return [
        k
        for k, own in enumerate(local.curvatures)
        if own < weak or (k in widest and is_doubtful(k))
    ]


def _is_parabola(objective: Objective, point: Array, step: Array, tolerance: float) -> bool:
    """Whether a small share of a standard error costs what the curvature says it should."""
    share = max(1e-2, 10 * np.sqrt(tolerance))
    drops = [
        objective.value(point) - objective.value(point + way * share * step) for way in (1, -1)
    ]
    return all(0.1 * share**2 < drop < 2.5 * share**2 for drop in drops)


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
    least = np.minimum(np.linalg.norm(others, axis=1), np.abs(direction))
    reach = float(np.max(np.abs(point[~curved]), initial=0.0))
    if (
        curvature > 1e-8
        and reach
        and not _is_parabola(objective, point, direction / np.sqrt(curvature), tolerance)
    ):
        least = np.minimum(least, 0.1 * reach)  # on a plateau, curvature says nothing of scale
    natural = np.where(curved, 2.0, np.maximum(np.abs(point), least))
    natural = np.where(natural > 0, natural, 1.0)
    step = 0.25 * direction / np.max(np.abs(direction) / natural)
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
    if scaled := _by_scaling(objective, point, step / natural, others, tolerance):
        return scaled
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
    away = len(endless) == 1 and leaves_every_bound(objective, endless[0][-3:])
    return Walk("runaway", tuple(endless[0][-3:])) if away else Walk("ridge")


def leaves_every_bound(objective: Objective, road: list[Array]) -> bool:
    """Whether some parameter, on the story's own scale, grows by steps that do not shrink."""
    coordinates = objective.coordinates
    stages = [values_at(coordinates, p).values() for p in road]
    first, second, third = (np.concatenate([np.ravel(abs(x).detail) for x in s]) for s in stages)
    with np.errstate(invalid="ignore"):
        growing = (third > 1.05 * second) & (third - second >= 0.9 * (second - first))
    return bool(np.any(growing | np.isinf(third)))


def _by_scaling(
    objective: Objective, point: Array, shares: Array, others: Array, tolerance: float
) -> Walk | None:
    """Scale one coordinate up and down, which follows a bent ridge that straight steps leave."""
    whole, value = np.eye(point.size), objective.value(point)
    shares = np.nan_to_num(np.abs(shares))
    straight = ~objective.coordinates.is_curved & (point != 0)
    involved = np.flatnonzero((shares > 1e-3 * shares.max()) & straight)

    def slide(start: Array, place: int, factor: float, steps: int) -> list[Summit]:
        """The summits on the way; none, if the objective falls before it has risen."""
        frame, way = restricted(np.hstack([others, whole[:, involved]]), whole[[place]]), [start]
        summits = []
        for _ in range(steps):
            here = way[-1]
            starts = (
                np.where(whole[moving].any(axis=0), factor * here, here)
                for moving in ([place], involved)
            )
            summits.append(climb(objective, max(starts, key=objective.value), frame, 40, 1e-12))
            way.append(summits[-1].point)
            if summits[-1].value < value - tolerance:
                return summits if max(s.value for s in summits) > value + tolerance else []
        return summits

    found = None
    for place in involved[:3]:
        steps = min(max(int(np.log2(abs(point[place])) / 2), 0) + 4, 40)
        outwards, inwards = slide(point, place, 2.0, 7), slide(point, place, 0.25, steps)
        mirrored = np.where(whole[involved].any(axis=0), -point, point)
        beyond = slide(mirrored, place, 0.25, steps) if outwards and not inwards else []
        level = max(value, outwards[-1].value if outwards else value)
        best = max([*outwards, *inwards, *beyond], key=lambda summit: summit.value, default=None)
        if best and best.value > level + tolerance:
            return Walk("higher", (best.point,))
        if outwards and inwards:
            return Walk("ridge")
        if outwards:
            found = found or Walk("runaway", tuple(summit.point for summit in outwards[-3:]))
    return found


def along_the_ray(
    objective: Objective, point: Array, involved: Array, least: float
) -> tuple[Array, ...]:
    """A road, if the involved parameters can all grow in proportion at no cost, but not shrink."""
    coordinates = objective.coordinates
    here = values_at(coordinates, point).values()
    moving = [bool(involved[part].any()) for part in coordinates.slices]

    def scaled(factor: float) -> Array:
        values = (
            value * factor if moves else value for value, moves in zip(here, moving, strict=True)
        )
        return coordinates.point_of(dict(zip(coordinates.values, values, strict=True)))

    road = tuple(scaled(factor) for factor in (4.0, 16.0, 64.0))
    free = all(objective.value(further) >= least for further in road)
    return road if free and -np.inf < objective.value(scaled(1e-4)) < least else ()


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
