"""The posterior of one or two continuous numbers, by the trapezoid rule on a stretched grid.

It shares the story's densities with the sampler, and nothing else: no plan, no derivative.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import ndimage, optimize, special
from scipy.interpolate import CubicSpline

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis, shape_of, size_of
from genstory.algebra.expression import symbol
from genstory.algebra.program import Program
from genstory.exact.layout import Layout
from genstory.exact.marginals import shown
from genstory.model.bound import BoundModel
from genstory.model.density import total_density
from genstory.plan.coordinates import within_reach

type Kind = Literal["mle", "map"]

MOST_WORK = 60_000_000  # nodes times rows
ACCURACY = 2e-3  # of a probability: the most by which halving the grid may move it
_REACH = 7.0  # the grid runs to sinh(7), or 548, times the posterior's width
_NODES = {1: ((561, 1), (8401, 1)), 2: ((113, 85), (449, 337))}  # the second if the first fails
_AT_ONCE = 32
_AT_THE_EDGE = 1e-4  # of the heaviest node's mass
_NEGLIGIBLE = 30.0  # below the top, on the log scale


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
        far = (self.below[1:] < 1e-9) | (self.below[:-1] > 1 - 1e-9)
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
            found = np.array([getattr(curve, method)() for curve in self.curves.flat])
        return found if self.curves.ndim else float(found[0])

    def __repr__(self) -> str:
        return f"mean {shown(self.mean)}, sd {shown(self.sd)}, {self.label}"


class Surface:
    """A block's log densities, over coordinates that run along the whole line."""

    def __init__(self, block: BoundModel) -> None:
        self.layout = Layout(block.unknowns)
        supports = {u.symbol: u.support for u in within_reach(block).unknowns}
        self.lower = self.layout.flat({x: s.lower for x, s in supports.items()})
        self.upper = self.layout.flat({x: s.upper for x, s in supports.items()})
        totals = [
            op.add_all(total_density(d, block.ranges) for d in block.draws if d.is_observed == seen)
            for seen in (True, False)
        ]
        self._programs = {}
        for count in (1, _AT_ONCE):
            axis = Axis(BATCH, "node", count)
            many = {x: symbol(x.detail, (axis, *x.axes)) for x in self.layout.symbols}
            self._programs[count] = Program(list(many.values()), op.substitute_all(totals, many))

    def values(self, free: Array, k: int) -> tuple[Array, Array]:
        """One coordinate on the story's scale, and the log of its slope."""
        low, high = self.lower[k], self.upper[k]
        if np.isfinite(low) and np.isfinite(high):
            slope = np.log(high - low) + special.log_expit(free) + special.log_expit(-free)
            return low + (high - low) * special.expit(free), slope
        if np.isfinite(low) or np.isfinite(high):
            return (low + np.exp(free) if np.isfinite(low) else high - np.exp(-free)), (
                free if np.isfinite(low) else -free
            )
        return free, np.zeros_like(free)

    def terms(self, points: Array) -> Array:
        """The log likelihood and the log prior at each row of points, on the story's scale."""
        step = 1 if len(points) == 1 else _AT_ONCE
        padded = np.resize(points, (-(-len(points) // step) * step, points.shape[1]))
        found = np.empty((2, len(padded)))
        for start in range(0, len(padded), step):
            some = padded[start : start + step]
            given = [
                some[:, part].reshape(step, *shape_of(x.axes))
                for x, part in self.layout.slices.items()
            ]
            found[0, start : start + step], found[1, start : start + step] = self._programs[step](
                *given
            )
        return np.where(np.isfinite(found), found, -np.inf)[:, : len(points)]

    def heights(self, free: Array) -> dict[str, Array]:
        """What the MLE and the MAP maximise, and the posterior's density in free coordinates."""
        flat = free.reshape(-1, free.shape[-1])
        values, slopes = zip(*map(self.values, flat.T, range(flat.shape[1])), strict=True)
        likelihood, prior = self.terms(np.column_stack(values)).reshape(2, *free.shape[:-1])
        density = likelihood + prior + np.reshape(sum(slopes), free.shape[:-1])
        return {"mle": likelihood, "map": likelihood + prior, "density": density}

    def climb(self, kind: str, start: Array, frame: Array) -> tuple[Array, float]:
        """A nearby maximum and its height. The frame's columns are steps of a fitting size."""
        size = len(start)
        found = optimize.minimize(
            lambda z: min(-float(self.heights((start + frame @ z)[None])[kind][0]), 1e300),
            np.zeros(size),
            method="Nelder-Mead",
            options={"initial_simplex": np.eye(size + 1, size, -1), "xatol": 1e-3, "fatol": 1e-7},
        )
        return start + frame @ found.x, -float(found.fun)


@dataclass(frozen=True, eq=False)
class Integral:
    block: BoundModel
    marginals: Mapping[str, Numerical]
    surface: Surface
    starts: Mapping[str, Array]  # the highest nodes
    frame: Array

    def shortfall(self, kind: Kind, point: Array) -> float:
        """How far the objective at a point is below the best that is found from the grid."""
        with np.errstate(all="ignore"):
            best = self.surface.climb(kind, self.starts[kind], self.frame)[1]
            likelihood, prior = self.surface.terms(point[None])[:, 0]
        return float(best - likelihood - (prior if kind == "map" else 0))


def integrate(block: BoundModel) -> Integral | None:
    """None unless the block is small and the grid is seen to hold all of it finely enough."""
    size = sum(size_of(unknown.axes) for unknown in block.unknowns)
    rows = sum(size_of((*draw.axes, *draw.law.event_axes)) for draw in block.draws)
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
        located = _located(surface, size)
        found = (_integral(block, surface, *located, grid) for grid in grids) if located else ()
        return next(filter(None, found), None)


def _integral(
    block: BoundModel, surface: Surface, centre: Array, covariance: Array, counts: tuple[int, int]
) -> Integral | None:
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
    seen[::4, ::4] = coarse >= coarse.max() - _NEGLIGIBLE
    near = ndimage.maximum_filter(seen, size=9)
    heights = {kind: np.full(near.shape, -np.inf) for kind in ("mle", "map", "density")}
    for kind, found in surface.heights(nodes[near]).items():
        heights[kind][near] = found
    return heights


def _located(surface: Surface, size: int) -> tuple[Array, Array] | None:
    """The highest peak found from a coarse scan, and a covariance that fits its width."""
    line = np.sinh(np.linspace(-8, 8, 161 if size == 1 else 21))
    scan = np.stack(np.meshgrid(*[line] * size), axis=-1).reshape(-1, size)
    heights = surface.heights(scan)["density"]
    if not np.isfinite(heights.max()):
        return None
    centre, frame = scan[np.argmax(heights)], np.eye(size)
    centre = surface.climb("density", centre, np.diag(0.3 + 0.2 * np.abs(centre)))[0]
    ladder = 2.0 ** np.arange(-45, 45)
    for _ in range(3):
        top = surface.heights(centre[None])["density"][0]
        for k in range(size):  # each step becomes about one standard deviation
            sides = centre + np.multiply.outer(np.outer([1, -1], ladder), frame[:, k])
            falls = top - surface.heights(sides)["density"].mean(axis=0)
            if not np.any(falls > 0.5):
                return None
            frame[:, k] *= ladder[np.argmax(falls > 0.5)] / 1.4
        ladder = 2.0 ** np.arange(-8, 24)
        if size == 2:
            frame = frame @ _uncorrelated(surface, centre, frame, top)
        centre = surface.climb("density", centre, frame)[0]
    covariance = frame @ frame.T
    usable = np.all(np.isfinite(covariance)) and np.linalg.det(covariance) > 0
    return (centre, covariance) if usable else None


def _uncorrelated(surface: Surface, centre: Array, frame: Array, top: float) -> Array:
    """The change of frame that undoes the curvature, by differences."""
    steps = 0.1 * np.array([[1, 0], [0, 1], [1, 1], [1, -1]]) @ frame.T
    falls = top - surface.heights(centre + np.stack([steps, -steps]))["density"].mean(axis=0)
    mixed = (falls[2] - falls[3]) / 4
    curvature = np.array([[falls[0], mixed], [mixed, falls[1]]]) * 200
    if not np.all(np.isfinite(curvature)) or np.linalg.eigvalsh(curvature)[0] <= 0:
        return np.eye(2)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(curvature)).T)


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
    # Mass at the grid's rim, or where floats give out, means that the posterior may be improper.
    reach = (3, min(3, cells.shape[1]))
    at_edge = ndimage.maximum_filter(np.isinf(logs), size=reach, mode="constant", cval=True)
    if not (cells[at_edge].max() <= _AT_THE_EDGE and coarse.any()):
        return None
    below = _cumulative(masses)
    if not np.abs(below - _cumulative(coarse)).max() <= ACCURACY:
        return None
    steps = np.linspace(-_REACH, _REACH, len(below))
    width = (free[-1] - free[0]) / (2 * np.sinh(_REACH))
    points, slopes = surface.values(free[len(free) // 2] + width * np.sinh(steps), k)
    density = np.gradient(below, steps) / (width * np.cosh(steps)) * np.exp(-slopes)
    kept = np.isfinite(points) & np.isfinite(density) & (np.abs(points) < 1e150)
    return Curve(points[kept], density[kept], below[kept])
