"""What a direction with little curvature is: a real peak, a ridge, or a road to infinity.

The information matrix names the suspects. Walking along each, with the other directions
maximised again, decides.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from genstory.algebra.axes import Array
from genstory.inference.optimize.newton import NewtonResult, Quadratic, maximize
from genstory.inference.optimize.search_basis import restricted
from genstory.plan.density.matching import values_at
from genstory.plan.density.objective import Objective

type Settle = Callable[[Array], NewtonResult]  # maximises over the other directions

_MOST_PROBES = 40
_LEAST_DROP = 1e-3  # one standard error away, where a parabola drops by a half


@dataclass(frozen=True, eq=False)
class Walk:
    outcome: Literal["peak", "flat top", "ridge", "runaway", "higher"]
    points: tuple[Array, ...] = ()  # the higher point, some on the ridge, or three along the road


def suspects(objective: Objective, point: Array, local: Quadratic, tolerance: float) -> list[int]:
    value, weak = objective.value(point), max(1e-8, 1e3 * objective.precision)
    steps = local.directions / np.sqrt(np.maximum(local.curvatures, weak))
    scales = np.where(objective.coordinates.is_transformed, 1.0, 1 + np.abs(point))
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
    objective: Objective, point: Array, local: Quadratic, index: int, tolerance: float
) -> Walk:
    """Follow one of the quadratic's directions both ways, with the others maximised again."""
    value, others = objective.value(point), np.delete(local.directions, index, axis=1)
    direction, curvature = local.directions[:, index], float(local.curvatures[index])
    natural = _natural_sizes(objective, point, direction, curvature, others, tolerance)
    step = 0.25 * direction / np.max(np.abs(direction) / natural)

    def settle(start: Array) -> NewtonResult:
        return maximize(objective, start, others, 40, 1e-2 * tolerance)

    is_flat = curvature < max(1e-12, 1e2 * objective.precision)
    for share in (1.0, 1e-3) if is_flat else (1.0,):  # a ridge may be short, as between medians
        sides = [settle(point + way * share * step) for way in (1, -1)]
        level = tuple(side.point for side in sides if side.value >= value - tolerance)
        if level:
            break
    else:
        return _peak_or_higher(objective, point, direction, curvature, value + tolerance)
    if all(_falls_as_a_power(objective, point, way * step, settle, tolerance) for way in (1, -1)):
        return Walk("flat top")
    found = _by_scaling(objective, point, step / natural, others, tolerance)
    found = found or _by_striding(
        objective, NewtonResult(point, value, 0, point), sides, settle, tolerance
    )
    return Walk("ridge", level) if found.outcome == "ridge" else found


def _natural_sizes(
    objective: Objective,
    point: Array,
    direction: Array,
    curvature: float,
    others: Array,
    tolerance: float,
) -> Array:
    """For each coordinate, a change that would be a large one."""
    curved = objective.coordinates.is_transformed
    least = np.minimum(np.linalg.norm(others, axis=1), np.abs(direction))
    reach = float(np.max(np.abs(point[~curved]), initial=0.0))
    if (
        curvature > 1e-8
        and reach
        and not _is_parabola(objective, point, direction / np.sqrt(curvature), tolerance)
    ):
        least = np.minimum(least, 0.1 * reach)  # on a plateau, curvature says nothing of scale
    natural = np.where(curved, 2.0, np.maximum(np.abs(point), least))
    return np.where(natural > 0, natural, 1.0)


def _falls_as_a_power(
    objective: Objective, point: Array, step: Array, settle: Settle, tolerance: float
) -> bool:
    """Whether the fall sets in gradually, as that of -b⁴ does. A short ridge ends all at once."""
    value = objective.value(point)
    steps = (step * 2.0**power for power in range(-10, 30))
    far = next((s for s in steps if value - objective.value(point + s) > 1e4 * tolerance), None)
    if far is None:
        return False
    whole = value - settle(point + far).value
    return (
        whole > 1e2 * tolerance
        and 6 * (half := value - settle(point + far / 2).value) < whole < 1100 * half
    )


def _by_striding(
    objective: Objective,
    here: NewtonResult,
    sides: list[NewtonResult],
    settle: Settle,
    tolerance: float,
) -> Walk:
    """Go on from each side in strides that double, until the objective falls."""
    roads = [[here, side] for side in sides]
    for divergent_path in roads:
        while (
            len(divergent_path) < 9
            and divergent_path[-1].value >= divergent_path[-2].value - tolerance
        ):
            divergent_path.append(
                settle(
                    divergent_path[-1].point
                    + 2 * (divergent_path[-1].point - divergent_path[-2].point)
                )
            )
    endless = [
        divergent_path
        for divergent_path in roads
        if divergent_path[-1].value >= divergent_path[-2].value - tolerance
    ]
    top = max(
        (stop for divergent_path in roads for stop in divergent_path), key=lambda stop: stop.value
    )
    level = max(
        (stop.value for divergent_path in endless for stop in divergent_path), default=here.value
    )
    if top.value > level + tolerance:
        return Walk("higher", (top.point,))
    last = [stop.point for stop in endless[0][-3:]] if len(endless) == 1 else []
    is_away = last and leaves_every_bound(objective, last)
    return Walk("runaway", tuple(last)) if is_away else Walk("ridge")


def leaves_every_bound(objective: Objective, divergent_path: list[Array]) -> bool:
    """Whether some parameter, on the story's own scale, grows by steps that do not shrink."""
    coordinates = objective.coordinates
    stages = [values_at(coordinates, p).values() for p in divergent_path]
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
    straight = ~objective.coordinates.is_transformed & (point != 0)
    involved = np.flatnonzero((shares > 1e-3 * shares.max()) & straight)

    def slide(start: Array, place: int, factor: float, steps: int) -> list[NewtonResult]:
        """The summits on the way; none, if the objective falls before it has risen."""
        frame, way = restricted(np.hstack([others, whole[:, involved]]), whole[[place]]), [start]
        summits = []
        for _ in range(steps):
            here = way[-1]
            starts = (
                np.where(whole[moving].any(axis=0), factor * here, here)
                for moving in ([place], involved)
            )
            summits.append(maximize(objective, max(starts, key=objective.value), frame, 40, 1e-12))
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

    divergent_path = tuple(scaled(factor) for factor in (4.0, 16.0, 64.0))
    free = all(objective.value(further) >= least for further in divergent_path)
    return divergent_path if free and -np.inf < objective.value(scaled(1e-4)) < least else ()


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
