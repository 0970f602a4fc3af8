"""The log of the integral over the latents, by Laplace's method or adaptive quadrature.

See Tierney and Kadane (1986) for the first, and Liu and Pierce (1994) for the second.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, symbol
from genstory.algebra.program import Program
from genstory.library.families.formulas import LOG_ROOT_TWO_PI
from genstory.numerics.sparse_ldl import Factored
from genstory.numerics.tolerances import TINY
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.objective import ExpressionObjective, clean
from genstory.plan.laplace.conditional_mode import (
    CLOSELY,
    ROUGHLY,
    Mode,
    mode_from_last,
    newton_mode,
    quadratic_mode,
)
from genstory.plan.laplace.joint import Joint
from genstory.plan.laplace.quadrature import Nodes, Rule

_NEGLIGIBLE = 1e-18  # a node's share of its integral
_FEW = 2  # directions along which differences of the gradient are as quick as anything
_STILL = 1e-3  # in standard errors, the most that moving nodes may add to the gradient
_UNMOVED = 1e-6  # a move that changes the curvature by less than its own error

# Central differences of the gradient: wide enough to beat its rounding, and still linear.
_FIRST_STEP = 1e-4  # of a coordinate's size
_LONGEST_LOG_STEP = 3e-4  # on a log or logit scale
_LEAST_REACH, _BEST_REACH, _MOST_REACH = 1e-5, 3e-4, 1e-2  # in standard errors


@dataclass(frozen=True, eq=False)
class _Quadrature:
    """A rule's nodes around a mode, and the log of their sum."""

    value: float
    nodes: Array  # over (node, latent)
    shares: Array  # of each node in its latent's integral


class Integral:
    """Laplace's method; or, given a rule, quadrature around the mode of each lone latent."""

    def __init__(self, joint: Joint, rule: Rule | None, starts: Array, has_one_mode: bool) -> None:
        self.joint, self.rule = joint, rule
        self.starts, self._has_one_mode = starts, has_one_mode
        self._last: Mode | None = None
        # A search asks for the value, the gradient and the curvature at one point in turn.
        self._quadrature = lru_cache(1)(self._new_quadrature)
        self._quadrature_slopes = lru_cache(1)(self._new_quadrature_slopes)
        self._laplace_slope = lru_cache(1)(self._new_laplace_slope)

    def with_rule(self, rule: Rule) -> "Integral":
        return Integral(self.joint, rule, self.starts, self._has_one_mode)

    def loss(self, point: Array) -> float:
        """By what factor cancellation magnifies the rounding in the curvature's pivots."""
        with np.errstate(all="ignore"):
            entries = self.joint.information(point, self.starts)
            factored = Factored(self.joint.pattern, entries)
            loss = np.max(entries[self.joint.pattern.diagonal] / factored.pivots)
        return float(loss) if factored.is_definite and np.isfinite(loss) else np.inf

    def mode(self, point: Array) -> Mode | None:
        """The latents' conditional mode; None where there is none."""
        if self._last and np.array_equal(self._last.point, point):
            return self._last
        stopping = ROUGHLY if self.rule and self.rule.is_rough else CLOSELY
        with np.errstate(all="ignore"):
            if self.joint.is_quadratic:
                mode = quadratic_mode(self.joint, point, self.starts)
            elif self._last and self._has_one_mode:
                mode = mode_from_last(self.joint, point, self._last, self.starts, stopping)
                mode = mode or newton_mode(self.joint, point, self.starts, stopping)
            else:
                mode = newton_mode(self.joint, point, self.starts, stopping)
        self._last = mode or self._last
        return mode

    def value(self, point: Array) -> float:
        mode = self.mode(point)
        if mode is None:
            return -np.inf
        if self.rule is None:
            return self._laplace(mode)
        return self._quadrature(mode).value

    @np.errstate(all="ignore")
    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        mode = self.mode(point)
        if mode is None:
            return -np.inf, np.full(len(point), np.nan)
        if self.rule is None:
            return self._laplace(mode), self._laplace_slope(mode)
        direct, moving = self._quadrature_slopes(mode)
        return self._quadrature(mode).value, direct + moving

    @np.errstate(all="ignore")
    def information(self, point: Array, used: Array) -> Array | None:
        """Minus the Hessian of a quadrature in the `used` coordinates, with the nodes held still.

        None if it matters where they are, unless the rule is meant to be rough.
        """
        mode = self.mode(point)
        if mode is None or self.rule is None:
            return None
        quadrature = self._quadrature(mode)
        information = self._at_nodes.information(point, quadrature.nodes, quadrature.shares)
        if information is None:
            return None
        information = information[np.ix_(used, used)]
        if self.rule.is_rough:
            return information if np.isfinite(information).all() else None
        slopes = np.array(self._quadrature_slopes(mode))[:, used]
        root_curvatures = np.sqrt(np.abs(np.diag(information)) + TINY)
        direct, moving = np.abs(slopes / root_curvatures).max(axis=1)
        is_still = moving <= max(_STILL, 0.1 * direct)  # far from the peak, a rough one will do
        return information if is_still and np.isfinite(information).all() else None

    def _new_quadrature_slopes(self, mode: Mode) -> tuple[Array, Array]:
        """The gradient with the nodes held still; and what they add as they move with the mode
        and spread with the curvature."""
        joint, quadrature = self.joint, self._quadrature(mode)
        direct, node_slopes = self._at_nodes.slopes(mode.point, quadrature.nodes, quadrature.shares)
        offsets = quadrature.nodes - mode.latents
        stretch = joint.copies[joint.groups] + np.sum(node_slopes * offsets, axis=0)
        inverse = np.zeros(joint.pattern.count)
        inverse[joint.pattern.diagonal] = stretch / mode.factored.pivots
        return direct, self._through_mode(mode, 0.0, node_slopes.sum(axis=0), inverse)

    def _new_laplace_slope(self, mode: Mode) -> Array:
        joint = self.joint
        inverse = mode.factored.inverse() * joint.copies[joint.groups][joint.pattern.rows]
        return self._through_mode(mode, 1.0, np.zeros(joint.size), inverse)

    def _laplace(self, mode: Mode) -> float:
        joint, volumes = self.joint, LOG_ROOT_TWO_PI - 0.5 * np.log(mode.factored.pivots)
        return clean(
            np.sum(joint.copies * mode.values) + np.sum(joint.copies[joint.groups] * volumes)
        )

    @np.errstate(all="ignore")
    def _new_quadrature(self, mode: Mode) -> _Quadrature:
        assert self.rule is not None
        joint, widths = self.joint, mode.factored.pivots**-0.5
        nodes = mode.latents + self.rule.nodes[:, None] * widths
        values = self._at_nodes.values(mode.point, nodes)[:, joint.groups]
        terms = np.where(values < np.inf, values, -np.inf) + self.rule.log_weights[:, None]
        top = np.nan_to_num(terms.max(axis=0), neginf=0.0)
        sums = top + np.log(np.exp(terms - top).sum(axis=0))
        total = np.sum(joint.copies[joint.groups] * (sums + np.log(widths))) + mode.values[-1]
        shares = np.exp(terms - sums)
        nodes = np.where(shares > _NEGLIGIBLE, nodes, mode.latents)  # far out, slopes overflow
        return _Quadrature(clean(total), nodes, shares)

    @cached_property
    def _at_nodes(self) -> Nodes:
        assert self.rule is not None
        return Nodes(self.joint, len(self.rule.nodes))

    @cached_property
    def _slopes(self) -> tuple[list[Expression], Program, list[Expression], Program]:
        joint, pieces = self.joint, self.joint.pieces
        weights = [symbol(f"inverse {k}", piece.square) for k, piece in enumerate(pieces)]
        shifts = [symbol(f"shift {k}", piece.local.axes) for k, piece in enumerate(pieces)]
        shares = [symbol(f"density share {k}", piece.axes) for k, piece in enumerate(pieces)]
        trace = 0.5 * op.add_all(
            op.contract(p.hessian, w, w.axes) for p, w in zip(pieces, weights, strict=True)
        )
        moved = op.add_all(
            op.contract(p.density, share, p.axes) + op.contract(p.gradient, shift, shift.axes)
            for p, shift, share in zip(pieces, shifts, shares, strict=True)
        )
        inner = gradients(trace, [piece.local for piece in pieces])
        outer = gradients(trace + moved, joint.coordinates.symbols)
        inputs = [*joint.inputs, *weights]
        return inner, Program(inputs, inner), outer, Program([*inputs, *shifts, *shares], outer)

    def _through_mode(self, mode: Mode, share: float, mode_slope: Array, inverse: Array) -> Array:
        """The gradient of share × density + ½ trace(inverse × Hessian) + mode_slope·mode."""
        joint, (inner, by_latents, outer, by_parameters) = self.joint, self._slopes
        given = [*joint.arguments(mode.point, mode.latents), *joint.trace_weights(inverse)]
        shift = mode.factored.solve(mode_slope + joint.by_latent(inner, by_latents(*given)))
        shifts = [piece.gathered(shift) for piece in joint.pieces]
        return joint.coordinates.flat(
            outer, by_parameters(*given, *shifts, *joint.by_element(share * joint.copies))
        )


class LogIntegral(Protocol):
    def value(self, point: Array) -> float: ...

    def value_and_gradient(self, point: Array) -> tuple[float, Array]: ...

    def information(self, point: Array, used: Array) -> Array | None: ...


@dataclass(frozen=True, eq=False)
class _Curvature:
    point: Array
    basis: Array
    matrix: Array

    def at(self, point: Array, basis: Array) -> Array | None:
        """The matrix along some of the same columns, if the point has hardly moved."""
        if not self._is_near(point):
            return None
        known = {column.tobytes(): k for k, column in enumerate(self.basis.T)}
        places = np.array([known.get(column.tobytes(), -1) for column in basis.T], dtype=np.intp)
        return None if np.any(places < 0) else self.matrix[np.ix_(places, places)]

    def _is_near(self, point: Array) -> bool:
        """Both in the coordinates and in standard errors."""
        move = point - self.point
        if not move.any():
            return True
        if not np.all(np.abs(move) <= _UNMOVED * (1 + np.abs(point))):
            return False
        steps = np.linalg.lstsq(self.basis, move)[0]
        rounding = 4 * np.spacing(np.abs(point) + np.abs(move).max())
        is_along = np.all(np.abs(self.basis @ steps - move) <= rounding)
        return bool(is_along and steps**2 @ np.abs(np.diag(self.matrix)) < _UNMOVED**2)


class MarginalObjective:
    """An integral plus an expression. Failing all else, its curvature is from differences."""

    precision = 1e-7

    def __init__(self, coordinates: Coordinates, integral: LogIntegral, rest: Expression) -> None:
        self.coordinates, self._integral = coordinates, integral
        self._rest = ExpressionObjective(coordinates, rest)
        self._known: _Curvature | None = None

    def value(self, point: Array) -> float:
        return clean(self._integral.value(point) + self._rest.value(point))

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._integral.value_and_gradient(point)
        more, slope = self._rest.value_and_gradient(point)
        return clean(value + more), gradient + slope

    def curvature(self, point: Array, basis: Array) -> Array:
        # A search ends with steps too short to change it, and its diagnosis asks again.
        matrix = self._known.at(point, basis) if self._known else None
        if matrix is None:
            matrix = self._of_integral(point, basis)
            self._known = _Curvature(point.copy(), basis.copy(), matrix)
        return np.asarray(self._rest.curvature(point, basis) + matrix)

    def _of_integral(self, point: Array, basis: Array) -> Array:
        used = basis.any(axis=1)
        information = self._integral.information(point, used) if basis.shape[1] > _FEW else None
        if information is None:
            changes = [-self._change(point, direction)[used] for direction in basis.T]
            product = np.reshape(changes, (basis.shape[1], int(used.sum()))) @ basis[used]
        else:
            product = basis[used].T @ information @ basis[used]
        return np.asarray(0.5 * (product + product.T))

    def _change(self, point: Array, direction: Array) -> Array:
        """The gradient's rate of change, over about a thousandth of a standard error."""
        moved = direction != 0
        if not moved.any():
            return np.zeros(len(point))
        with np.errstate(all="ignore"):
            scales = np.where(self.coordinates.is_transformed, 1.0, 1 + np.abs(point))
            longest = _LONGEST_LOG_STEP / np.max(
                np.abs(direction) * self.coordinates.is_transformed
            )
            step = min(_FIRST_STEP / np.max(np.abs(direction) / scales), longest)
            for _ in range(4):
                ahead, behind = (
                    self._integral.value_and_gradient(point + length * direction)[1]
                    for length in (step, -step)
                )
                change = (ahead - behind) / (2 * step)
                reach = step * np.sqrt(abs(change[moved] @ direction[moved]))
                is_wide_enough = reach > _LEAST_REACH or reach == 0 or step > longest / 10
                if is_wide_enough and reach < _MOST_REACH:
                    break
                if np.isfinite(reach):
                    step = min(step * min(_BEST_REACH / reach, 1e4), longest)
                else:
                    step = step / 100
        return np.asarray(change)
