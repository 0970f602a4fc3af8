"""The posterior of one or two continuous numbers, by the trapezoid rule on a sinh-spaced grid.

It shares the story's densities with the sampler, and nothing else: no plan, no derivative.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from genstory.algebra.axes import Array, shape_of, size_of
from genstory.exact.forms.marginals import shown
from genstory.exact.grid.surface import NEGLIGIBLE, Peak, Surface, peaks
from genstory.model.bound import BoundModel

type Kind = Literal["mle", "map"]

MOST_WORK = 60_000_000  # nodes times rows
ACCURACY = 2e-3  # of a probability: the most by which halving the grid may move it
_REACH = 7.0  # the grid runs to sinh(7), or 548, times the posterior's width
_NODES = {1: ((561, 1), (8401, 1)), 2: ((113, 85), (449, 337))}  # the second if the first fails
_SCAN = {1: (161, 3201), 2: (21, 81)}  # nodes that look for peaks: with many rows, and with few
_FEW_ROWS = 500
_SLIGHT = 1e-6  # of the main peak's mass
_AT_THE_BOUNDARY = 1e-4  # of the heaviest node's mass
_FAR_TAIL = 1e-9  # the mass on each side that a finite moment must not need
_LARGEST_POINT = 1e150  # its square, which a variance takes, is still a float


@dataclass(frozen=True, eq=False)
class Curve:
    """The distribution of one number, tabulated."""

    points: Array
    density: Array
    below: Array

    def pdf(self, x: Any) -> Any:
        return np.interp(x, self.points, self.density, 0.0, 0.0)

    def cdf(self, x: Any) -> Any:
        return np.interp(x, self.points, self.below)

    def ppf(self, q: Any) -> Any:
        return np.interp(q, self.below, self.points)

    def expectation(self, values: Array) -> float:
        """NaN if the far tails still count, as they do where it is infinite."""
        parts = (values[1:] + values[:-1]) / 2 * np.diff(self.below)
        far = (self.below[1:] < _FAR_TAIL) | (self.below[:-1] > 1 - _FAR_TAIL)
        far[: len(far) // 14] = far[-len(far) // 14 :] = True
        settled = np.abs(parts[far]).sum() <= ACCURACY * np.abs(parts).sum()
        return float(parts.sum()) if settled else np.nan

    def mean(self) -> float:
        middle = float(self.ppf(0.5))
        return middle + self.expectation(self.points - middle)

    def std(self) -> float:
        return float(np.sqrt(self.expectation((self.points - self.mean()) ** 2)))


@dataclass(frozen=True, eq=False)
class Numerical:
    """One name's posterior by quadrature. A moment that does not settle is NaN."""

    curves: Array  # of Curves, over the story's axes
    label = "by quadrature"

    @property
    def mean(self) -> Any:
        return self._each("mean")

    @property
    def sd(self) -> Any:
        return self._each("std")

    def marginal(self, index: int | tuple[int, ...] = ()) -> Curve:
        curve: Curve = self.curves[index]
        return curve

    def _each(self, method: str) -> Any:
        with np.errstate(all="ignore"):
            moments = np.array([getattr(curve, method)() for curve in self.curves.flat])
        return moments if self.curves.ndim else float(moments[0])

    def __repr__(self) -> str:
        return f"mean {shown(self.mean)}, sd {shown(self.sd)}, {self.label}"


@dataclass(frozen=True, eq=False)
class Integral:
    block: BoundModel
    marginals: Mapping[str, Numerical]
    surface: Surface
    starts: Mapping[str, Array]  # the highest nodes
    basis: Array

    def shortfall(self, kind: Kind, point: Array) -> float:
        """How far the objective at a point is below the best that is found from the grid."""
        with np.errstate(all="ignore"):
            best = self.surface.maximize(kind, self.starts[kind], self.basis)[1]
            likelihood, prior = self.surface.terms(point[None])[:, 0]
        return float(best - likelihood - (prior if kind == "map" else 0))


def integrate(block: BoundModel) -> Integral | None:
    """None unless the block is small and the grid is seen to hold all of it finely enough."""
    size = sum(size_of(unknown.axes) for unknown in block.unknowns)
    rows = sum(
        size_of((*variable.axes, *variable.distribution.event_axes)) for variable in block.variables
    )
    plain = all(
        u.support.kind == "real"
        and u.pins is None
        and u.support.lower.is_constant
        and u.support.upper.is_constant
        for u in block.unknowns
    )
    grids = [nodes for nodes in _NODES.get(size, ()) if size * np.prod(nodes) * rows <= MOST_WORK]
    if not grids or not plain:
        return None
    with np.errstate(all="ignore"):
        surface = Surface(block)
        modes = peaks(surface, _SCAN[size][rows <= _FEW_ROWS])
        fine = (grid for grid in grids if modes and _resolves(grid, modes))
        return next(
            filter(None, (_integral(block, surface, modes[0], grid) for grid in fine)), None
        )


def _resolves(counts: tuple[int, int], modes: list[Peak]) -> bool:
    """Whether a grid round the first peak has nodes close enough on each other one that counts."""
    main, step = modes[0], 2 * _REACH / (counts[len(modes[0].centre) - 1] - 1)
    for peak in (peak for peak in modes[1:] if peak.log_mass > main.log_mass + np.log(_SLIGHT)):
        distance = main.distance(peak.centre)
        width = np.linalg.norm(np.linalg.solve(main.basis, peak.basis), -2)
        if distance > np.sinh(_REACH - 1) or step * np.hypot(1, distance) > 2 * width:
            return False
    return True


def _integral(
    block: BoundModel, surface: Surface, peak: Peak, counts: tuple[int, int]
) -> Integral | None:
    centre, covariance = peak.centre, peak.basis @ peak.basis.T
    size = len(centre)
    curves = np.empty(size, dtype=object)
    for k in range(size):
        nodes, log_weights = _grid(centre, covariance, k, counts)
        heights = _heights(surface, nodes, log_weights)
        curves[k] = _curve(surface, k, nodes[:, 0, k], heights["density"] + log_weights)
        if curves[k] is None:
            return None
    starts = {kind: nodes.reshape(-1, size)[np.argmax(heights[kind])] for kind in ("mle", "map")}
    marginals = {
        u.name: Numerical(curves[surface.layout.slices[u.symbol]].reshape(shape_of(u.axes)))
        for u in block.unknowns
    }
    return Integral(block, marginals, surface, starts, np.linalg.cholesky(covariance))


def _heights(surface: Surface, nodes: Array, log_weights: Array) -> dict[str, Array]:
    """A table is filled in only near where every fourth node shows any mass."""
    if nodes.shape[1] == 1:
        return surface.heights(nodes)
    coarse = surface.heights(nodes[::4, ::4])["density"] + log_weights[::4, ::4]
    seen = np.zeros(nodes.shape[:2], dtype=bool)
    seen[::4, ::4] = coarse >= coarse.max() - NEGLIGIBLE
    near = ndimage.maximum_filter(seen, size=9)
    heights = {kind: np.full(near.shape, -np.inf) for kind in ("mle", "map", "density")}
    for kind, values in surface.heights(nodes[near]).items():
        heights[kind][near] = values
    return heights


def _grid(centre: Array, covariance: Array, k: int, counts: tuple[int, int]) -> tuple[Array, Array]:
    """Nodes whose k-th coordinate is the same along each row, and their log weights."""
    size = len(centre)
    outer, inner = (np.linspace(-_REACH, _REACH, n) * (n > 1) for n in counts)
    along = covariance[k] / np.sqrt(covariance[k, k])
    across = np.sqrt(np.maximum(np.diag(covariance) - along**2, 0)) * (np.arange(size) != k)
    nodes = centre + np.sinh(outer)[:, None, None] * along + np.sinh(inner)[:, None] * across
    return nodes, np.log(np.outer(np.cosh(outer), np.cosh(inner)))


def _cumulative(masses: Array) -> Array:
    steps = np.linspace(-_REACH, _REACH, len(masses))
    below = CubicSpline(steps, masses).antiderivative()(np.linspace(-_REACH, _REACH, 8401))
    return np.asarray(np.maximum.accumulate(np.clip(below / below[-1], 0, 1)))


def _curve(surface: Surface, k: int, free: Array, logs: Array) -> Curve | None:
    cells = np.exp(logs - logs.max())
    masses = cells.sum(axis=1)
    coarse = cells[::2, ::2].sum(axis=1)
    # Mass at the grid's boundary, or where floats give out, suggests an improper posterior.
    reach = (3, min(3, cells.shape[1]))
    at_boundary = ndimage.maximum_filter(np.isinf(logs), size=reach, mode="constant", cval=True)
    if not (cells[at_boundary].max() <= _AT_THE_BOUNDARY and coarse.any()):
        return None
    below = _cumulative(masses)
    if not np.abs(below - _cumulative(coarse)).max() <= ACCURACY:
        return None
    steps = np.linspace(-_REACH, _REACH, len(below))
    width = (free[-1] - free[0]) / (2 * np.sinh(_REACH))
    points, slopes = surface.values(free[len(free) // 2] + width * np.sinh(steps), k)
    density = np.gradient(below, steps) / (width * np.cosh(steps)) * np.exp(-slopes)
    kept = np.isfinite(points) & np.isfinite(density) & (np.abs(points) < _LARGEST_POINT)
    return Curve(points[kept], density[kept], below[kept])
