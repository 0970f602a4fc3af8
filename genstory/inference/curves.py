"""Nonlinear least squares from many starts, as the way into a curve fit.

Parameters that enter linearly are solved for at every step (variable projection), so only the
others need a start, and those are sought on the scales of the data that they meet.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis, arrange, ordered
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, postorder, symbol, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.program import Program
from genstory.inference.frames import places_of, straight_symbols
from genstory.inference.newton import EPSILON
from genstory.inference.starts import Curve
from genstory.plan.coordinates import Coordinates

MOST_PARAMETERS = 60
_CHAINS = 8
_TRIES_A_PARAMETER = 30
_HOPS = 8
_HUGE = 1e60


@dataclass(frozen=True, eq=False)
class _Found:
    point: Array
    rms: float


class _Residuals:
    def __init__(self, coordinates: Coordinates, curve: Curve) -> None:
        self.coordinates = coordinates
        mean = op.substitute(curve.expression, coordinates.values)
        residual = op.scale(abs(curve.target) < np.inf, mean - curve.target)
        symbols = [x for x in coordinates.symbols if x in symbols_in(mean)]
        linear = _linear_part(mean, [x for x in straight_symbols(coordinates) if x in symbols])
        self.linear = places_of(coordinates, linear)
        self.curved = places_of(coordinates, [x for x in symbols if x not in linear])
        self.places = np.concatenate([self.linear, self.curved])
        self.scales, self.turns = _data_scales(mean), _turns(mean)
        self.resolution = (
            8
            * EPSILON
            * float(np.max(np.abs(np.nan_to_num(curve.target.detail, posinf=0, neginf=0))))
        )
        self._programs = [self._with_slopes(residual, own) for own in (self.linear, self.places)]

    def _with_slopes(
        self, residual: Expression, places: Array
    ) -> tuple[Program, Expression, tuple[Axis, ...]]:
        """The Jacobian, by differentiating the gradient of weight·residual by the weight."""
        batch, weight = (
            Axis(BATCH, " direction", max(len(places), 1)),
            symbol(" weight", residual.axes),
        )
        symbols = self.coordinates.symbols
        ways = [symbol(f" way {k}", x.axes) for k, x in enumerate(symbols)]
        back = gradients(op.contract(residual, weight, residual.axes), symbols)
        along = op.add_all(op.contract(g, way, way.axes) for g, way in zip(back, ways, strict=True))
        basis = (
            np.eye(self.coordinates.size)[places]
            if len(places)
            else np.zeros((1, self.coordinates.size))
        )
        given = [
            x if x.detail.any() else ZERO for x in self.coordinates.at(basis, (batch,)).values()
        ]
        slopes = op.substitute(gradients(along, [weight])[0], dict(zip(ways, given, strict=True)))
        return Program(symbols, [residual, slopes]), slopes, ordered((batch,), residual.axes)

    def at(self, point: Array, whole: bool = True) -> tuple[Array, Array]:
        """Residuals and their Jacobian: by every parameter, or by the linear ones."""
        program, slopes, axes = self._programs[whole]
        residuals, jacobian = program(*self.coordinates.split(point))
        if not (np.isfinite(residuals).all() and np.abs(residuals).max() < _HUGE):
            return np.full(residuals.size, _HUGE), np.zeros((residuals.size, axes[0].size))
        jacobian = arrange(jacobian, slopes.axes, axes).reshape(axes[0].size, -1).T
        return residuals.ravel(), np.where(np.abs(jacobian) < _HUGE, jacobian, 0.0)

    def projected(self, point: Array) -> tuple[_Found, Array]:
        """The point with its linear parameters solved for, and an orthonormal basis of theirs."""
        point = point.copy()
        point[self.linear] = 0.0
        residuals, design = self.at(point, whole=False)
        norms = np.sqrt(np.einsum("ij,ij->j", design, design))
        left, sizes, right = np.linalg.svd(
            design / np.where(norms > 1e-100, norms, np.inf), full_matrices=False
        )
        basis = left[:, sizes > 1e-11]
        shares, rank = basis.T @ residuals, basis.shape[1]
        if rank:
            point[self.linear] = -(right[:rank].T @ (shares / sizes[:rank])) / np.maximum(
                norms, 1e-100
            )
        return _Found(point, _rms(residuals - basis @ shares)), basis

    def descend(self, start: Array, project: bool, steps: int) -> _Found:
        places = self.curved if project else self.places
        memory: dict[bytes, tuple[Array, Array, Array]] = {}

        def state(own: Array) -> tuple[Array, Array, Array]:
            if own.tobytes() not in memory:
                point = start.copy()
                point[places] = own
                found, basis = self.projected(point) if project else (_Found(point, 0.0), None)
                residuals, jacobian = self.at(found.point)
                if basis is not None:
                    jacobian = jacobian[:, len(self.linear) :]
                    jacobian = jacobian - basis @ (basis.T @ jacobian)
                memory.clear()
                memory[own.tobytes()] = (residuals, jacobian, found.point)
            return memory[own.tobytes()]

        own = start[places]
        if len(state(own)[0]) >= len(places) > 0:
            tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "x_scale": "jac"}
            own = least_squares(
                lambda x: state(x)[0],
                own,
                lambda x: state(x)[1],
                method="lm",
                max_nfev=steps,
                **tight,
            ).x
        return _Found(state(own)[2], _rms(state(own)[0]))

    def proposal(self, place: int, near: float, rng: np.random.Generator) -> float:
        """A value as a location, a width or a rate among the data, or near the present one."""
        low, high = self.scales[rng.integers(len(self.scales))]
        reach, factor = max(abs(low), abs(high)), 10 ** rng.uniform(-1.7, 0.3)
        sign = -1.0 if rng.random() < 0.25 else 1.0
        options = (
            rng.uniform(low, high),
            sign * (high - low) * factor,
            sign * 10 * factor / reach ** rng.choice([1, 1, 1, 2, 3]),
            sign * 10 * factor / (high - low),
            sign * 5 * factor,
        )
        choice = rng.integers(len(options) + 2)
        curved = self.coordinates.is_curved[place]
        if choice >= len(options):
            return float(near + rng.normal() if curved else near * np.exp(rng.normal(0, 0.7)))
        return float(np.log(abs(options[choice]) or 1.0) if curved else options[choice])

    def _few(self, rng: np.random.Generator) -> int:
        return min(int(rng.integers(1, 3)), len(self.curved))

    def hop(self, start: Array, rng: np.random.Generator) -> Array:
        """The best of some points at which one or two parameters are far from the start."""
        places = rng.choice(self.curved, self._few(rng), replace=False)
        points = np.tile(start, (15, 1))
        points[:, places] = [
            [self.proposal(k, float(start[k]), rng) for k in places] for _ in points
        ]
        far = [p for p in points if np.all(np.abs(p - start)[places] > 0.2 * np.abs(start[places]))]
        return np.asarray(min(far or list(points), key=lambda point: self.projected(point)[0].rms))

    def aliases(self, point: Array) -> list[Array]:
        """Evenly spaced data cannot tell a wave from a faster one: here are the slowest."""
        straight = self.curved[~self.coordinates.is_curved[self.curved]]
        found = []
        for turn in self.turns:
            for sign in (1, -1):
                found.append(point.copy())
                found[-1][straight] = sign * ((point[straight] + turn / 2) % turn - turn / 2)
        return found

    def explored(self, start: Array, rng: np.random.Generator) -> _Found:
        """The best of a greedy random walk over the parameters that are not linear."""
        best = _Found(start, np.inf)
        for step in range(_TRIES_A_PARAMETER * min(len(self.curved), 6)):
            point = best.point.copy()
            count = len(self.curved) if step < 10 or best.rms >= _HUGE else self._few(rng)
            for place in rng.choice(self.curved, count, replace=False):
                point[place] = self.proposal(place, float(point[place]), rng)
            best = min(best, self.projected(point)[0], key=lambda found: found.rms)
        return best


def _rms(residuals: Array) -> float:
    return float(np.sqrt(residuals @ residuals / len(residuals)))


def _linear_part(mean: Expression, symbols: list[Expression]) -> list[Expression]:
    chosen: list[Expression] = []
    for candidate in symbols:
        chosen += [candidate] if affine(mean, [*chosen, candidate]) else []
    return chosen


def _turns(mean: Expression) -> set[float]:
    """The frequencies that make whole turns from each data value in a wave to the next."""
    waves = [x for x in postorder([mean]) if x.operation in ("sin", "cos")]
    gaps = (np.diff(np.unique(x.detail)) for x in postorder(waves) if x.is_constant and x.axes)
    return {2 * np.pi / float(own.min()) for own in gaps if own.size}


def _data_scales(mean: Expression) -> list[tuple[float, float]]:
    arrays = (x.detail for x in postorder([mean]) if x.is_constant and x.axes)
    spans = [(float(array.min()), float(array.max())) for array in arrays]
    return [span for span in spans if -np.inf < span[0] < span[1] < np.inf] or [(-1.0, 1.0)]


def curve_starts(coordinates: Coordinates, curve: Curve, start: Array, chosen: bool) -> list[Array]:
    """Distinct least-squares solutions, best first. `chosen` says that the user gave the start."""
    if (
        sum(
            coordinates.split(start)[k].size
            for k, u in enumerate(coordinates.unknowns)
            if u.symbol in symbols_in(curve.expression)
        )
        > MOST_PARAMETERS
    ):
        return []
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        residuals = _Residuals(coordinates, curve)
        found = [residuals.descend(start, project, 600) for project in (False, True) if chosen]
        found += [
            residuals.descend(residuals.explored(start, rng).point, True, 150)
            for _ in range(_CHAINS)
        ]
        # A good fit with one term astray is mended by moving that term alone.
        for _ in range(_HOPS * (min(len(residuals.curved), 6) - 1)):
            best = min(found, key=lambda one: one.rms)
            if best.rms > residuals.resolution:
                found.append(residuals.descend(residuals.hop(best.point, rng), True, 40))
        leader = min(found, key=lambda one: one.rms).point
        found += [residuals.descend(point, True, 40) for point in residuals.aliases(leader)]
    # Among equal fits, as when two terms swap, keep the one nearest the start, or the plainest.
    scale = np.where(start != 0, np.abs(start), 1.0)

    def distance(one: _Found) -> float:
        far = np.sum(
            np.square(np.arcsinh(1e3 * one.point / scale) - np.arcsinh(1e3 * start / scale))[
                residuals.curved
            ]
        )
        return float(far if chosen else np.sum(one.point < 0) + 1e-6 * far)

    distinct: list[Array] = []
    while found and len(distinct) < 3:
        level = min(one.rms for one in found) * (1 + 1e-9) + residuals.resolution
        distinct.append(min((one for one in found if one.rms <= level), key=distance).point)
        found = [one for one in found if one.rms > level]
    return distinct
