"""Bases of piecewise polynomials: R's bs, ns and poly, and the penalised cubic spline's."""

from collections.abc import Callable
from dataclasses import dataclass
from math import factorial

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axis
from genstory.algebra.expression import Expression, constant

_CUBIC = 3
MOST_COLUMNS = 200
HIGHEST_DEGREE = 20


class TooFewValues(Exception):
    """The column's values cannot carry the basis. The message says why."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Each piece starts at a knot, and the first also serves all that lies below the second."""

    knots: Array
    coefficients: Array  # over (piece, power of the distance from its knot, function)

    def at(self, x: Expression, axis: Axis) -> Expression:
        """The functions along the axis. `x` may be a column's symbol, or hold unknowns."""
        pieces = Axis(LABEL, " piece", len(self.knots))
        later = pieces._replace(size=pieces.size - 1)
        piece = op.total(constant(self.knots[1:], (later,)) <= x, (later,)) if later.size else 0
        distance = x - op.take(constant(self.knots, (pieces,)), {pieces: piece})
        highest, *lower = (
            op.take(constant(table, (pieces, axis)), {pieces: piece})
            for table in self.coefficients.swapaxes(0, 1)[::-1]
        )
        for coefficient in lower:
            highest = coefficient + distance * highest
        return highest

    def values(self, x: Array) -> Array:
        """Over (value, function).

        >>> poly(np.arange(3.0), 1).values(np.array([2.0])).round(4).tolist()
        [[0.7071]]
        """
        rows, axis = Axis(LABEL, "x", len(x)), Axis(LABEL, "function", self.coefficients.shape[2])
        return self.at(constant(x, (rows,)), axis).array((rows, axis))

    def times(self, matrix: Array) -> "Basis":
        return Basis(self.knots, self.coefficients @ matrix)


def _b_splines(ends: tuple[float, float], inner: Array) -> tuple[Basis, Array]:
    """Cubic B-splines that go on as cubics, and their second derivatives at the two ends."""
    from scipy.interpolate import BSpline

    if len(inner) and (inner[0] <= ends[0] or inner[-1] >= ends[1] or not np.diff(inner).all()):
        raise TooFewValues("so many of its values are tied that two knots coincide")
    knots = np.concatenate([[ends[0]] * (_CUBIC + 1), inner, [ends[1]] * (_CUBIC + 1)])
    splines = BSpline(knots, np.eye(len(inner) + _CUBIC + 1), _CUBIC)
    starts = np.array([ends[0], ends[0], *inner, ends[1]])
    powers = [splines(starts, nu) / factorial(nu) for nu in range(_CUBIC + 1)]
    return Basis(starts, np.stack(powers, axis=1)), splines(ends, 2)


def _natural(basis: Basis, curvatures: Array) -> Basis:
    """The combinations that have no curvature at the ends, and go on as straight lines."""
    natural = basis.coefficients @ np.linalg.qr(curvatures.T, mode="complete")[0][:, 2:]
    natural[[0, -1], 2:] = 0
    return Basis(basis.knots, natural)


def _require_values(x: Array, count: int) -> None:
    if (distinct := len(np.unique(x))) < count:
        raise TooFewValues(f"it needs {count} distinct values, and there are {distinct}")


def _quantiles(x: Array, count: int) -> Array:
    return np.quantile(x, np.linspace(0, 1, count + 2)[1:-1])


def bs(x: Array, df: int) -> Basis:
    _require_values(x, df + 1)
    basis = _b_splines((x.min(), x.max()), _quantiles(x, df - _CUBIC))[0]
    return Basis(basis.knots, basis.coefficients[..., 1:])


def ns(x: Array, df: int) -> Basis:
    _require_values(x, df + 1)
    basis, curvatures = _b_splines((x.min(), x.max()), _quantiles(x, df - 1))
    return _natural(Basis(basis.knots, basis.coefficients[..., 1:]), curvatures[:, 1:])


def poly(x: Array, degree: int) -> Basis:
    """Orthonormal over the values, each with a positive leading coefficient."""
    _require_values(x, degree + 1)
    centre, half = (x.max() + x.min()) / 2, np.ptp(x) / 2
    triangle = np.linalg.qr(np.vander((x - centre) / half, degree + 1, increasing=True), mode="r")
    powers = np.linalg.inv(triangle * np.sign(np.diag(triangle))[:, None])[:, 1:]
    return Basis(np.array([centre]), (powers / half ** np.arange(degree + 1)[:, None])[None])


# Each with the least and the most functions that it can have.
FIXED_BASES: dict[str, tuple[Callable[[Array, int], Basis], int, int]] = {
    "bs": (bs, _CUBIC, MOST_COLUMNS),
    "ns": (ns, 1, MOST_COLUMNS),
    "poly": (poly, 1, HIGHEST_DEGREE),
}


def penalised(x: Array, count: int) -> tuple[Basis, Array]:
    """The wiggles of a natural cubic spline with that many knots, and each one's share of the sd.

    The prior is exp(-λ∫g″²), as in mgcv's cubic regression spline. Over the values the wiggles are
    orthogonal to one another and to a straight line, and each has a mean square of 1. The squares
    of the shares sum to 1. See Demmler and Reinsch (1975).
    """
    _require_values(x, count)
    knots = np.quantile(np.unique(x), np.linspace(0, 1, count))
    basis = _natural(*_b_splines((knots[0], knots[-1]), knots[1:-1]))
    # A second derivative is linear between knots, so two Gauss points integrate its square.
    widths, pieces = np.diff(knots)[:, None], basis.coefficients[1:-1]
    roots = [
        np.sqrt(widths / 2) * (2 * pieces[:, 2] + 6 * pieces[:, 3] * widths * (0.5 + side))
        for side in (-(12**-0.5), 12**-0.5)
    ]
    _, roughness, directions = np.linalg.svd(np.vstack(roots), full_matrices=False)
    basis = basis.times(directions[:-2].T / roughness[:-2])
    centre, spread = x.mean(), x.std()
    wiggles, line = basis.values(x), np.column_stack([np.ones(len(x)), (x - centre) / spread])
    level, slope = trend = line.T @ wiggles / len(x)
    basis.coefficients[:, 0] -= level + slope * ((basis.knots - centre) / spread)[:, None]
    basis.coefficients[:, 1] -= slope / spread
    _, sizes, turn = np.linalg.svd(np.linalg.qr(wiggles - line @ trend, mode="r"))
    basis = basis.times(turn.T / sizes * len(x) ** 0.5)
    # Signs that are the same on every machine keep a saved fit's weights meaningful.
    signs = np.sign(np.cos(np.arange(1, len(basis.knots) + 1)) @ basis.coefficients[:, 0])
    return basis.times(np.diag(signs)), sizes / np.linalg.norm(sizes)
