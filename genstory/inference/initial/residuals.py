"""A curve's residuals, and their least squares from one start.

Parameters that enter linearly can be solved for at every step (variable projection; Golub and
Pereyra 1973), so that only the others need a start.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis, arrange, ordered
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, symbol, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.program import Program
from genstory.inference.optimize.search_basis import places_of, straight_symbols
from genstory.numerics.tolerances import EPSILON
from genstory.plan.density.coordinates import Coordinates

HUGE = 1e60  # stands for a residual that is not finite
_LEAST_NORM = 1e-100  # a column that is shorter has underflowed, and counts as zero
_RANK_TOLERANCE = 1e-11  # singular values of unit columns below this are rounding
# Starts are compared by their fit, so each runs until only rounding is left.
_TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "x_scale": "jac"}


@dataclass(frozen=True, eq=False)
class CurveFit:
    point: Array
    rms: float


class _Linearised:
    """The residuals with their Jacobian by some of the coordinates."""

    def __init__(self, coordinates: Coordinates, residual: Expression, places: Array) -> None:
        # The Jacobian is the derivative, by the weight, of the gradient of weight·residual.
        symbols, weight = coordinates.symbols, symbol(" weight", residual.axes)
        tangents = [symbol(f" way {k}", x.axes) for k, x in enumerate(symbols)]
        back = gradients(op.contract(residual, weight, residual.axes), symbols)
        along = op.add_all(
            op.contract(g, tangent, tangent.axes) for g, tangent in zip(back, tangents, strict=True)
        )
        size = coordinates.size
        basis = np.eye(size)[places] if len(places) else np.zeros((1, size))
        batch = Axis(BATCH, " direction", len(basis))
        given = [x if x.detail.any() else ZERO for x in coordinates.at(basis, (batch,)).values()]
        slopes = op.substitute(
            gradients(along, [weight])[0], dict(zip(tangents, given, strict=True))
        )
        self._coordinates, self._program = coordinates, Program(symbols, [residual, slopes])
        self._slope_axes, self._axes = slopes.axes, ordered((batch,), residual.axes)

    def __call__(self, point: Array) -> tuple[Array, Array]:
        residuals, jacobian = self._program(*self._coordinates.split(point))
        width = self._axes[0].size
        if not np.all(np.abs(residuals) < HUGE):
            return np.full(residuals.size, HUGE), np.zeros((residuals.size, width))
        jacobian = arrange(jacobian, self._slope_axes, self._axes).reshape(width, -1).T
        return residuals.ravel(), np.where(np.abs(jacobian) < HUGE, jacobian, 0.0)


class Residuals:
    """`mean` is in the coordinates. `linear` and `nonlinear` are places among them."""

    def __init__(self, coordinates: Coordinates, mean: Expression, target: Expression) -> None:
        residual = op.scale(abs(target) < np.inf, mean - target)
        used = [x for x in coordinates.symbols if x in symbols_in(mean)]
        linear = _linear_part(mean, [x for x in straight_symbols(coordinates) if x in used])
        self.linear = places_of(coordinates, linear)
        self.nonlinear = places_of(coordinates, [x for x in used if x not in linear])
        self._all = np.concatenate([self.linear, self.nonlinear])
        self._by_linear = _Linearised(coordinates, residual, self.linear)
        self._by_all = _Linearised(coordinates, residual, self._all)
        largest = np.max(np.abs(np.nan_to_num(target.detail, posinf=0, neginf=0)))
        self.resolution = 8 * EPSILON * float(largest)  # an rms that is only rounding

    def projected(self, point: Array) -> CurveFit:
        """The point with its linear parameters solved for."""
        return self._projection(point)[0]

    def _projection(self, point: Array) -> tuple[CurveFit, Array]:
        """The same, with an orthonormal basis of what the linear parameters can fit."""
        point = point.copy()
        point[self.linear] = 0.0
        residuals, design = self._by_linear(point)
        norms = np.sqrt(np.einsum("ij,ij->j", design, design))
        scaled = design / np.where(norms > _LEAST_NORM, norms, np.inf)
        left, sizes, right = np.linalg.svd(scaled, full_matrices=False)
        basis = left[:, sizes > _RANK_TOLERANCE]
        shares, rank = basis.T @ residuals, basis.shape[1]
        if rank:
            solution = right[:rank].T @ (shares / sizes[:rank])
            point[self.linear] = -solution / np.maximum(norms, _LEAST_NORM)
        return CurveFit(point, _rms(residuals - basis @ shares)), basis

    def _state(self, point: Array, project: bool) -> tuple[Array, Array, Array]:
        """The residuals, their Jacobian by the parameters that are searched, and the point."""
        if not project:
            return (*self._by_all(point), point)
        fit, basis = self._projection(point)
        residuals, jacobian = self._by_all(fit.point)
        jacobian = jacobian[:, len(self.linear) :]
        return residuals, jacobian - basis @ (basis.T @ jacobian), fit.point

    def descend(self, start: Array, steps: int, project: bool = True) -> CurveFit:
        """Levenberg–Marquardt."""
        places = self.nonlinear if project else self._all
        latest: dict[bytes, tuple[Array, Array, Array]] = {}

        def state(searched: Array) -> tuple[Array, Array, Array]:
            if searched.tobytes() not in latest:
                point = start.copy()
                point[places] = searched
                latest.clear()
                latest[searched.tobytes()] = self._state(point, project)
            return latest[searched.tobytes()]

        searched = start[places]
        if len(state(searched)[0]) >= len(places) > 0:
            values, slopes = lambda x: state(x)[0], lambda x: state(x)[1]
            searched = least_squares(
                values, searched, slopes, method="lm", max_nfev=steps, **_TIGHT
            ).x
        residuals, _, point = state(searched)
        return CurveFit(point, _rms(residuals))


def _rms(residuals: Array) -> float:
    return float(np.sqrt(residuals @ residuals / len(residuals)))


def _linear_part(mean: Expression, symbols: list[Expression]) -> list[Expression]:
    chosen: list[Expression] = []
    for candidate in symbols:
        chosen += [candidate] if affine(mean, [*chosen, candidate]) else []
    return chosen
