"""The profile likelihood of any function of a block's parameters."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from math import inf

import numpy as np
from scipy import optimize
from scipy.interpolate import CubicSpline

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import Expression
from genstory.plan.density.objective import ExpressionObjective, Objective

_PROFILE_POINTS = 17
_MOST_FAILURES = 1  # on one side; each is a long search
_NEGLIGIBLE = 9.0  # a fall in log likelihood beyond which the curve lies on the axis


@dataclass(frozen=True, eq=False)
class Surface:
    """A block's log likelihood over its coordinates, and a point near its top."""

    objective: Objective
    start: Array
    budget: int  # of evaluations for one profile

    @cached_property
    def frame(self) -> Array:
        """Columns along which the log likelihood falls at about the same rate."""
        curvature = self.objective.curvature(self.start, np.eye(self.start.size))
        curvature = np.nan_to_num(curvature, nan=0.0, posinf=0.0, neginf=0.0)
        diagonal = np.abs(np.diag(curvature))
        units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        sizes, directions = np.linalg.eigh(curvature / np.outer(units, units))
        return np.asarray(directions / np.sqrt(np.maximum(np.abs(sizes), 1e-6)) / units[:, None])


class _Spent(Exception):
    """The profile has had all the evaluations that it may."""


def profile(surface: Surface, x: Expression, grid: Array) -> Array | None:
    """The greatest log likelihood at each value of x; NaN where it was not found.

    A stiff spring pulls x towards each target. Wherever it settles is exactly on the profile.
    """
    coordinates = surface.objective.coordinates
    measure = ExpressionObjective(coordinates, op.substitute(x, coordinates.values))
    step = (grid[-1] - grid[0]) / (_PROFILE_POINTS - 1)
    targets = np.linspace(grid[0] + step / 8, grid[-1] - step / 8, _PROFILE_POINTS)  # off any bound
    centre = measure.value(surface.start)
    found: dict[float, float] = {}
    for side in (targets[targets >= centre], targets[targets < centre][::-1]):
        with suppress(_Spent):
            for place, height in _walk(surface, measure, side, step):
                if all(abs(place - other) > step / 8 for other in found):
                    found[place] = height
                if height < max(found.values()) - _NEGLIGIBLE:
                    break
    if len(found) < 4:
        return None
    places = np.array(sorted(found))
    heights = np.array([found[place] for place in places])
    return _joined(places, heights, grid, step / 2)


def _walk(
    surface: Surface, measure: Objective, targets: Array, step: float
) -> Iterator[tuple[float, float]]:
    """Points of the profile, each found from the one before."""
    calls = count()

    def rationed(point: Array) -> tuple[float, Array]:
        if next(calls) >= surface.budget // 2:
            raise _Spent
        return surface.objective.value_and_gradient(point)

    point, failures = surface.start, 0
    for target in targets:
        settled = _settled(rationed, surface.frame, measure, point, target, step / 4)
        failures += settled is None
        if failures > _MOST_FAILURES:
            return
        if settled is not None:
            place = measure.value(settled)
            # Where x is pressed against a bound, the slope is too small to steer by.
            point = settled if abs(place - target) < step else point
            yield place, surface.objective.value(settled)


def _joined(places: Array, heights: Array, grid: Array, reach: float) -> Array:
    """A spline, held near its two neighbours so that a steep end cannot make it swing."""
    curve = CubicSpline(places, heights)(grid)
    curve[(grid < places[0] - reach) | (grid > places[-1] + reach)] = np.nan
    straight = np.interp(grid, places, heights)
    return np.asarray(np.clip(curve, straight - 0.25, straight + 0.25))


def _settled(
    likelihood: Callable[[Array], tuple[float, Array]],
    frame: Array,
    measure: Objective,
    point: Array,
    target: float,
    slack: float,
) -> Array | None:
    # The frame is squeezed along the spring, so that the search starts well scaled.
    along = measure.value_and_gradient(point)[1] @ frame / slack
    length = float(along @ along)
    if not 0 < length < inf:
        return None
    frame = frame - np.outer(frame @ along, along) * (1 - (1 + length) ** -0.5) / length

    def cost(move: Array) -> tuple[float, Array]:
        height, slope = likelihood(point + frame @ move)
        place, pull = measure.value_and_gradient(point + frame @ move)
        stretch = (place - target) / slack
        value, gradient = stretch**2 / 2 - height, (stretch * pull / slack - slope) @ frame
        fine = np.isfinite(value) and np.isfinite(gradient).all()
        return (value, gradient) if fine else (1e300, np.ones(move.size))

    options = {"gtol": 3e-3, "maxiter": 30}
    result = optimize.minimize(cost, np.zeros(point.size), jac=True, method="BFGS", options=options)
    return point + frame @ result.x if np.abs(result.jac).max() < 0.1 else None
