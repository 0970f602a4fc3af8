"""What a direction with little curvature is: a true peak, a ridge, or a path to infinity.

The information matrix names the weak directions. The profile likelihood along each decides, as in
Raue et al. (2009).
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from genstory.algebra.axes import Array
from genstory.inference.optimize.newton import NewtonResult, Quadratic, maximize
from genstory.inference.optimize.search_basis import restricted
from genstory.plan.density.matching import values_at
from genstory.plan.density.objective import Objective
from genstory.plan.partitioned import foresee

type Profile = Callable[[Array], NewtonResult]  # maximises over the other directions

_MOST_PROBES = 40
_LEAST_DROP = 1e-3  # one standard error away, where a parabola drops by a half
# Curvatures are eigenvalues of an information matrix with a unit diagonal.
_WEAK_CURVATURE = 1e-8  # half of its digits are lost, so only a profile can tell
_NO_CURVATURE = 1e-12  # no more than rounding leaves along a ridge
_SHORT_RIDGE = 1e-3  # of a first step; a ridge may be short, as between medians
_INVOLVED = 1e-3  # of the largest, a coordinate's share in a direction that counts
_CONVERGED = 1e-12  # nats; well below any tolerance with which a profile is compared
_SHRUNK = 1e-4  # a factor on the parameters that undoes any approach to infinity


class Shape(Enum):
    """Of the profile likelihood along one direction."""

    PEAK = auto()
    FLAT_TOP = auto()  # a maximum with no curvature, as that of -b⁴
    RIDGE = auto()
    DIVERGENT = auto()
    NO_MAXIMUM = auto()  # some other point is higher


@dataclass(frozen=True, eq=False)
class Probe:
    shape: Shape
    points: tuple[Array, ...] = ()  # the higher point, some on the ridge, or three on the path


def weak_directions(
    objective: Objective, point: Array, local: Quadratic, tolerance: float
) -> list[int]:
    """The quadratic's directions along which its curvature is not to be believed."""
    value, weak = objective.value(point), max(_WEAK_CURVATURE, 1e3 * objective.precision)
    steps = local.directions / np.sqrt(np.maximum(local.curvatures, weak))
    scales = np.where(objective.coordinates.is_transformed, 1.0, 1 + np.abs(point))
    sizes = (np.abs(steps) / scales[:, None]).max(axis=0, initial=0.0)
    widest = set(np.argsort(-sizes)[:_MOST_PROBES])
    foresee(objective, (point + way * steps[:, k] for k in widest for way in (1, -1)))

    return [
        k
        for k, curvature in enumerate(local.curvatures)
        if curvature < weak
        or (k in widest and is_doubtful(objective, point, value, steps[:, k], tolerance))
    ]


def is_doubtful(
    objective: Objective, point: Array, value: float, step: Array, tolerance: float
) -> bool:
    """Whether a step of one standard error fails to cost what a peak's would."""
    drop = min(value - objective.value(point + way * step) for way in (1, -1))
    scales = np.where(objective.coordinates.is_transformed, 1.0, 1 + np.abs(point))
    is_long = bool(np.any(np.abs(step) > 2 * scales))
    return drop < _LEAST_DROP or (is_long and not _is_parabola(objective, point, step, tolerance))


def _is_parabola(objective: Objective, point: Array, step: Array, tolerance: float) -> bool:
    """Whether a small share of a standard error costs what the curvature says it should."""
    share = max(1e-2, 10 * np.sqrt(tolerance))
    drops = [
        objective.value(point) - objective.value(point + way * share * step) for way in (1, -1)
    ]
    return all(0.1 * share**2 < drop < 2.5 * share**2 for drop in drops)


def probe_direction(
    objective: Objective, point: Array, local: Quadratic, index: int, tolerance: float
) -> Probe:
    """Follow one of the quadratic's directions both ways, with the others maximised again."""
    value, others = objective.value(point), np.delete(local.directions, index, axis=1)
    direction, curvature = local.directions[:, index], float(local.curvatures[index])
    natural = _natural_sizes(objective, point, direction, curvature, others, tolerance)
    step = 0.25 * direction / np.max(np.abs(direction) / natural)

    def profile(start: Array) -> NewtonResult:
        return maximize(objective, start, others, 40, 1e-2 * tolerance)

    is_flat = curvature < max(_NO_CURVATURE, 1e2 * objective.precision)
    for share in (1.0, _SHORT_RIDGE) if is_flat else (1.0,):
        sides = [profile(point + way * share * step) for way in (1, -1)]
        level = tuple(side.point for side in sides if side.value >= value - tolerance)
        if level:
            break
    else:
        return _peak_or_higher(objective, point, direction, curvature, value + tolerance)
    if all(_falls_as_a_power(objective, point, way * step, profile, tolerance) for way in (1, -1)):
        return Probe(Shape.FLAT_TOP)
    here = NewtonResult(point, value, 0, point)
    probe = _by_scaling(objective, point, step / natural, others, tolerance)
    probe = probe or _by_doubling(objective, here, sides, profile, tolerance)
    return Probe(Shape.RIDGE, level) if probe.shape is Shape.RIDGE else probe


def _natural_sizes(
    objective: Objective,
    point: Array,
    direction: Array,
    curvature: float,
    others: Array,
    tolerance: float,
) -> Array:
    """For each coordinate, a change that would be a large one."""
    is_transformed = objective.coordinates.is_transformed
    least = np.minimum(np.linalg.norm(others, axis=1), np.abs(direction))
    reach = float(np.max(np.abs(point[~is_transformed]), initial=0.0))
    if (
        curvature > _WEAK_CURVATURE
        and reach
        and not _is_parabola(objective, point, direction / np.sqrt(curvature), tolerance)
    ):
        least = np.minimum(least, 0.1 * reach)  # on a plateau, curvature says nothing of scale
    natural = np.where(is_transformed, 2.0, np.maximum(np.abs(point), least))
    return np.where(natural > 0, natural, 1.0)


def _falls_as_a_power(
    objective: Objective, point: Array, step: Array, profile: Profile, tolerance: float
) -> bool:
    """Whether the fall sets in gradually, as that of -b⁴ does. A short ridge ends all at once."""
    value = objective.value(point)
    steps = (step * 2.0**power for power in range(-10, 30))
    far = next((s for s in steps if value - objective.value(point + s) > 1e4 * tolerance), None)
    if far is None:
        return False
    whole = value - profile(point + far).value
    if not whole > 1e2 * tolerance:
        return False
    half = value - profile(point + far / 2).value
    return 6 * half < whole < 1100 * half


def _by_doubling(
    objective: Objective,
    here: NewtonResult,
    sides: list[NewtonResult],
    profile: Profile,
    tolerance: float,
) -> Probe:
    """Go on from each side in steps that double, until the objective falls."""

    def has_not_fallen(path: list[NewtonResult]) -> bool:
        return path[-1].value >= path[-2].value - tolerance

    paths = [[here, side] for side in sides]
    for path in paths:
        while len(path) < 9 and has_not_fallen(path):
            path.append(profile(path[-1].point + 2 * (path[-1].point - path[-2].point)))
    endless = [path for path in paths if has_not_fallen(path)]
    top = max((stop for path in paths for stop in path), key=lambda stop: stop.value)
    level = max((stop.value for path in endless for stop in path), default=here.value)
    if top.value > level + tolerance:
        return Probe(Shape.NO_MAXIMUM, (top.point,))
    last = [stop.point for stop in endless[0][-3:]] if len(endless) == 1 else []
    is_away = last and leaves_every_bound(objective, last)
    return Probe(Shape.DIVERGENT, tuple(last)) if is_away else Probe(Shape.RIDGE)


def leaves_every_bound(objective: Objective, path: list[Array]) -> bool:
    """Whether some parameter, on the story's scale, grows by steps that do not shrink."""
    coordinates = objective.coordinates
    stages = [values_at(coordinates, p).values() for p in path]
    first, second, third = (np.concatenate([np.ravel(abs(x).detail) for x in s]) for s in stages)
    with np.errstate(invalid="ignore"):
        growing = (third > 1.05 * second) & (third - second >= 0.9 * (second - first))
    return bool(np.any(growing | np.isinf(third)))


def _by_scaling(
    objective: Objective, point: Array, shares: Array, others: Array, tolerance: float
) -> Probe | None:
    """Scale one coordinate up and down, which follows a bent ridge that straight steps leave."""
    identity, value = np.eye(point.size), objective.value(point)
    shares = np.nan_to_num(np.abs(shares))
    is_scalable = ~objective.coordinates.is_transformed & (point != 0)
    involved = np.flatnonzero((shares > _INVOLVED * shares.max()) & is_scalable)

    def slide(start: Array, place: int, factor: float, steps: int) -> list[NewtonResult]:
        """The maxima on the path; none, if the objective falls before it has risen."""
        basis = restricted(np.hstack([others, identity[:, involved]]), identity[[place]])
        path, maxima = [start], []
        for _ in range(steps):
            here = path[-1]
            starts = (
                np.where(identity[moving].any(axis=0), factor * here, here)
                for moving in ([place], involved)
            )
            better = max(starts, key=objective.value)
            maxima.append(maximize(objective, better, basis, 40, _CONVERGED))
            path.append(maxima[-1].point)
            if maxima[-1].value < value - tolerance:
                return maxima if max(s.value for s in maxima) > value + tolerance else []
        return maxima

    divergence = None
    for place in involved[:3]:
        steps = min(max(int(np.log2(abs(point[place])) / 2), 0) + 4, 40)
        outwards, inwards = slide(point, place, 2.0, 7), slide(point, place, 0.25, steps)
        mirrored = np.where(identity[involved].any(axis=0), -point, point)
        beyond = slide(mirrored, place, 0.25, steps) if outwards and not inwards else []
        level = max(value, outwards[-1].value if outwards else value)
        best = max([*outwards, *inwards, *beyond], key=lambda maximum: maximum.value, default=None)
        if best and best.value > level + tolerance:
            return Probe(Shape.NO_MAXIMUM, (best.point,))
        if outwards and inwards:
            return Probe(Shape.RIDGE)
        if outwards and divergence is None:
            divergence = Probe(Shape.DIVERGENT, tuple(maximum.point for maximum in outwards[-3:]))
    return divergence


def divergent_ray(
    objective: Objective, point: Array, involved: Array, least: float
) -> tuple[Array, ...]:
    """A path, if the involved parameters can all grow in proportion at no cost, but not shrink."""
    coordinates = objective.coordinates
    here = values_at(coordinates, point).values()
    moving = [bool(involved[part].any()) for part in coordinates.slices]

    def scaled(factor: float) -> Array:
        values = (
            value * factor if moves else value for value, moves in zip(here, moving, strict=True)
        )
        return coordinates.point_of(dict(zip(coordinates.values, values, strict=True)))

    path = tuple(scaled(factor) for factor in (4.0, 16.0, 64.0))
    free = all(objective.value(further) >= least for further in path)
    return path if free and -np.inf < objective.value(scaled(_SHRUNK)) < least else ()


def _peak_or_higher(
    objective: Objective, point: Array, direction: Array, curvature: float, least: float
) -> Probe:
    """Negative curvature is a saddle, however short the way up."""
    steps = (way * length * direction for length in 10.0 ** np.arange(-3, 3) for way in (1, -1))
    best = max((point + step for step in steps), key=objective.value)
    if curvature <= 0 and objective.value(best) > least:
        return Probe(Shape.NO_MAXIMUM, (best,))
    return Probe(Shape.PEAK)
