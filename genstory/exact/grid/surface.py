"""The log densities of a block of one or two numbers, and the peaks of its posterior."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize, special

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis, shape_of
from genstory.algebra.expression import symbol
from genstory.algebra.program import Program
from genstory.exact.forms.layout import Layout
from genstory.model.bound import BoundModel
from genstory.model.density import total_density
from genstory.plan.density.coordinates import within_reach

NEGLIGIBLE = 30.0  # below the top, on the log scale
_AT_ONCE = 32
_MOST_STARTS = 6
# Far inside what the checks allow: in steps of the basis, and in the log density.
_TOLERANCES = {"xatol": 1e-3, "fatol": 1e-7}


class Surface:
    """A block's log densities, over coordinates that run along the whole line."""

    def __init__(self, block: BoundModel) -> None:
        self.layout = Layout(block.unknowns)
        supports = {u.symbol: u.support for u in within_reach(block).unknowns}
        self.lower = self.layout.flat({x: s.lower for x, s in supports.items()})
        self.upper = self.layout.flat({x: s.upper for x, s in supports.items()})
        totals = [
            op.add_all(
                total_density(d, block.ranges) for d in block.variables if d.is_observed == seen
            )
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
        if np.isfinite(low):
            return low + np.exp(free), free
        if np.isfinite(high):
            return high - np.exp(-free), -free
        return free, np.zeros_like(free)

    def terms(self, points: Array) -> Array:
        """The log likelihood and the log prior at each row of points, on the story's scale."""
        step = 1 if len(points) == 1 else _AT_ONCE
        padded = np.resize(points, (-(-len(points) // step) * step, points.shape[1]))
        logs = np.empty((2, len(padded)))
        for start in range(0, len(padded), step):
            some = padded[start : start + step]
            given = [
                some[:, part].reshape(step, *shape_of(x.axes))
                for x, part in self.layout.slices.items()
            ]
            block = slice(start, start + step)
            logs[0, block], logs[1, block] = self._programs[step](*given)
        return np.where(np.isfinite(logs), logs, -np.inf)[:, : len(points)]

    def heights(self, free: Array) -> dict[str, Array]:
        """What the MLE and the MAP maximise, and the posterior's density in free coordinates."""
        flat = free.reshape(-1, free.shape[-1])
        values, slopes = zip(*map(self.values, flat.T, range(flat.shape[1])), strict=True)
        likelihood, prior = self.terms(np.column_stack(values)).reshape(2, *free.shape[:-1])
        density = likelihood + prior + np.reshape(sum(slopes), free.shape[:-1])
        return {"mle": likelihood, "map": likelihood + prior, "density": density}

    def maximize(self, kind: str, start: Array, basis: Array) -> tuple[Array, float]:
        """A nearby maximum and its height, by Nelder and Mead (1965).

        The basis's columns are steps of a fitting size.
        """
        size = len(start)
        search = optimize.minimize(
            lambda z: min(-float(self.heights((start + basis @ z)[None])[kind][0]), 1e300),
            np.zeros(size),
            method="Nelder-Mead",
            options={"initial_simplex": np.eye(size + 1, size, -1), **_TOLERANCES},
        )
        return start + basis @ search.x, -float(search.fun)


class Peak(NamedTuple):
    centre: Array
    basis: Array  # its columns are steps of about one standard deviation
    height: float

    @property
    def log_mass(self) -> float:
        return self.height + float(np.linalg.slogdet(self.basis)[1])

    def distance(self, point: Array) -> float:
        """In standard deviations."""
        return float(np.linalg.norm(np.linalg.solve(self.basis, point - self.centre)))


def peaks(surface: Surface, nodes: int) -> list[Peak]:
    """Maximised from the local maxima of a scan with that many nodes along each coordinate."""
    size, steps = surface.layout.size, np.linspace(-8, 8, nodes)
    scan = np.stack(np.meshgrid(*[np.sinh(steps)] * size), axis=-1)
    heights = surface.heights(scan)["density"]
    is_maximum = np.isfinite(heights) & (heights == ndimage.maximum_filter(heights, size=3))
    maxima: list[Peak] = []
    for start in scan[is_maximum][np.argsort(-heights[is_maximum])][:_MOST_STARTS]:
        stride = np.diag(np.hypot(1, start)) * min(steps[1] - steps[0], 0.3)
        centre, height = surface.maximize("density", start, stride)
        if any(height < old.height - NEGLIGIBLE or old.distance(centre) < 1 for old in maxima):
            continue
        if peak := _measured(surface, centre):
            maxima.append(peak)
        elif all(height > old.height for old in maxima):
            return []
    return sorted(maxima, key=lambda peak: -peak.log_mass)


def _measured(surface: Surface, centre: Array) -> Peak | None:
    """None if the density does not fall away on every side."""
    size = len(centre)
    basis, ladder = np.eye(size), 2.0 ** np.arange(-45, 45)
    top = float(surface.heights(centre[None])["density"][0])
    for _ in range(3):
        for k in range(size):
            sides = centre + np.multiply.outer(np.outer([1, -1], ladder), basis[:, k])
            falls = top - surface.heights(sides)["density"].mean(axis=0)
            if not np.any(falls > 0.5):
                return None
            basis[:, k] *= ladder[np.argmax(falls > 0.5)] / 1.4
        ladder = 2.0 ** np.arange(-8, 24)
        if size == 2:
            basis = basis @ _uncorrelated(surface, centre, basis, top)
        centre, top = surface.maximize("density", centre, basis)
    covariance = basis @ basis.T
    usable = np.all(np.isfinite(covariance)) and np.linalg.det(covariance) > 0
    return Peak(centre, basis, top) if usable else None


def _uncorrelated(surface: Surface, centre: Array, basis: Array, top: float) -> Array:
    """The change of basis that undoes the curvature, by differences."""
    steps = 0.1 * np.array([[1, 0], [0, 1], [1, 1], [1, -1]]) @ basis.T
    falls = top - surface.heights(centre + np.stack([steps, -steps]))["density"].mean(axis=0)
    mixed = (falls[2] - falls[3]) / 4
    curvature = np.array([[falls[0], mixed], [mixed, falls[1]]]) * 200
    if not np.all(np.isfinite(curvature)) or np.linalg.eigvalsh(curvature)[0] <= 0:
        return np.eye(2)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(curvature)).T)
