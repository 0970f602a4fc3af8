"""The profile likelihood of any function of a block's parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from scipy import optimize
from scipy.interpolate import CubicSpline

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import Expression
from genstory.plan.objective import ExpressionObjective, Objective

_PROFILE_POINTS = 17
_NEGLIGIBLE = 9.0  # a fall in log likelihood beyond which the curve lies on the axis


@dataclass(frozen=True, eq=False)
class Surface:
    """A block's log likelihood over its coordinates, and a point near its top."""

    objective: Objective
    start: Array

    @cached_property
    def frame(self) -> Array:
        """Columns along which the log likelihood falls at about the same rate."""
        curvature = self.objective.curvature(self.start, np.eye(self.start.size))
        curvature = np.nan_to_num(curvature, nan=0.0, posinf=0.0, neginf=0.0)
        diagonal = np.abs(np.diag(curvature))
        units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        sizes, directions = np.linalg.eigh(curvature / np.outer(units, units))
        return np.asarray(directions / np.sqrt(np.maximum(np.abs(sizes), 1e-6)) / units[:, None])


def profile(surface: Surface, x: Expression, grid: Array) -> Array | None:
    """The greatest log likelihood at each value of x.

    A stiff spring pulls x towards each target. Wherever it settles is exactly on the profile.
    """
    coordinates = surface.objective.coordinates
    measure = ExpressionObjective(coordinates, op.substitute(x, coordinates.values))
    step = (grid[-1] - grid[0]) / (_PROFILE_POINTS - 1)
    targets = np.linspace(grid[0] + step / 8, grid[-1] - step / 8, _PROFILE_POINTS)  # off any bound
    centre = measure.value(surface.start)
    found: dict[float, float] = {}
    for side in ([centre, *targets[targets > centre]], targets[targets < centre][::-1]):
        point = surface.start
        for target in side:
            settled = _settled(surface, measure, point, target, step / 4)
            if settled is not None:
                place, height = measure.value(settled), surface.objective.value(settled)
                # Where x is pressed against a bound, the slope is too small to steer by.
                point = settled if abs(place - target) < step else point
                if all(abs(place - other) > step / 8 for other in found):
                    found[place] = height
                if height < max(found.values()) - _NEGLIGIBLE:
                    break
    if len(found) < 4:
        return None
    places = np.array(sorted(found))
    heights = np.array([found[place] for place in places])
    return _joined(places, heights, grid, step / 2)


def _joined(places: Array, heights: Array, grid: Array, reach: float) -> Array:
    """A spline, held near its two neighbours so that a steep end cannot make it swing."""
    curve = CubicSpline(places, heights)(grid)
    curve[(grid < places[0] - reach) | (grid > places[-1] + reach)] = np.nan
    straight = np.interp(grid, places, heights)
    return np.asarray(np.clip(curve, straight - 0.25, straight + 0.25))


def _settled(
    surface: Surface, measure: Objective, point: Array, target: float, slack: float
) -> Array | None:
    # The frame is squeezed along the spring, so that the search starts well scaled.
    pull = measure.value_and_gradient(point)[1] @ surface.frame / slack
    length = float(pull @ pull)
    if not 0 < length < inf:
        return None
    frame = (
        surface.frame - np.outer(surface.frame @ pull, pull) * (1 - (1 + length) ** -0.5) / length
    )
    cost = _cost(surface.objective, measure, point, frame, target, slack)
    options = {"gtol": 3e-3, "maxiter": 60}
    result = optimize.minimize(cost, np.zeros(point.size), jac=True, method="BFGS", options=options)
    settled = np.isfinite(result.fun) and np.abs(result.jac).max() < 0.1
    return point + frame @ result.x if settled else None


def _cost(
    objective: Objective,
    measure: Objective,
    point: Array,
    frame: Array,
    target: float,
    slack: float,
) -> Callable[[Array], tuple[float, Array]]:
    def cost(move: Array) -> tuple[float, Array]:
        height, slope = objective.value_and_gradient(point + frame @ move)
        place, pull = measure.value_and_gradient(point + frame @ move)
        stretch = (place - target) / slack
        value, gradient = stretch**2 / 2 - height, (stretch * pull / slack - slope) @ frame
        fine = np.isfinite(value) and np.isfinite(gradient).all()
        return (value, gradient) if fine else (1e300, np.ones(move.size))

    return cost
