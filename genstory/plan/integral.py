"""The log of the integral over the latents, by Laplace's method or adaptive quadrature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, roots_hermitenorm

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, symbol
from genstory.algebra.program import Program
from genstory.library.formulas import LOG_ROOT_TWO_PI
from genstory.plan.coordinates import Coordinates
from genstory.plan.elimination import Factored
from genstory.plan.joint import Joint
from genstory.plan.objective import ExpressionObjective, clean

_MOST_STEPS, _MOST_TRIALS, _REFINEMENTS = 100, 150, 4
_CONVERGED = 1e-20  # the squared distance from the mode, in standard deviations
_CLOSE = 1e-6  # from here a Newton step gains less than rounding can hide
_NODE_CELLS = 400_000
_NEGLIGIBLE = 1e-30


@dataclass(frozen=True, eq=False)
class Rule:
    """∫ f ≈ Σ exp(log weight) × f(node), for f that peaks at zero with a width near one."""

    nodes: Array
    log_weights: Array


def hermite_rule(count: int) -> Rule:
    nodes, weights = roots_hermitenorm(count)
    return Rule(nodes, np.log(weights) + nodes**2 / 2)


def sinh_rule(count: int, reach: float) -> Rule:
    """Equal steps in asinh(x / 2), which follow a skewed or heavy tail far out."""
    steps, width = np.linspace(-1, 1, count, retstep=True)
    end = np.arcsinh(reach / 2)
    return Rule(2 * np.sinh(end * steps), np.log(2 * np.cosh(end * steps) * end * width))


@dataclass(frozen=True, eq=False)
class Mode:
    latents: Array
    values: Array  # of each group
    factored: Factored


class Integral:
    """Laplace's method; or, given a rule, quadrature around the mode of each lone latent."""

    def __init__(self, joint: Joint, rule: Rule | None, starts: Array, has_one_mode: bool) -> None:
        self.joint, self.rule = joint, rule
        self._starts, self._has_one_mode = starts, has_one_mode
        self._last: tuple[bytes, Mode] | None = None

    def with_rule(self, rule: Rule) -> "Integral":
        return Integral(self.joint, rule, self._starts, self._has_one_mode)

    def loss(self, point: Array) -> float:
        """By what factor cancellation magnifies the rounding in the curvature's pivots."""
        with np.errstate(all="ignore"):
            entries = self.joint.information(point, self._starts)
            factored = Factored(self.joint.pattern, entries)
            loss = np.max(entries[self.joint.pattern.diagonal] / factored.pivots)
        return float(loss) if factored.is_definite and np.isfinite(loss) else np.inf

    def mode(self, point: Array) -> Mode | None:
        """The latents' conditional mode; None where there is none."""
        if self._last and self._last[0] == point.tobytes():
            return self._last[1]
        with np.errstate(all="ignore"):
            if self.joint.is_quadratic:
                found = self._solve(point)
            elif self._last and self._has_one_mode:
                warm = self._better_start(point, self._last[1].latents)
                found = self._climb(point, warm) or self._climb(point, self._starts)
            else:
                found = self._climb(point, self._starts)
        self._last = (point.tobytes(), found) if found else self._last
        return found

    def _better_start(self, point: Array, warm: Array) -> Array:
        joint = self.joint
        cold, hot = (joint.value_and_gradient(point, x)[0] for x in (self._starts, warm))
        return np.where((hot > cold)[joint.groups], warm, self._starts)

    def _solve(self, point: Array) -> Mode | None:
        """A quadratic peaks after one Newton step; more steps only mend the rounding."""
        joint, latents = self.joint, self._starts
        factored = Factored(joint.pattern, joint.information(point, latents))
        for _ in range(_REFINEMENTS if factored.is_definite else 0):
            values, slopes = joint.value_and_gradient(point, latents)
            step = factored.solve(slopes)
            if (gain := step @ slopes) < _CONVERGED:
                break
            latents, last = latents + step, latents
        else:
            if not (factored.is_definite and gain < _CLOSE * (1 + 1e-4 * abs(values.sum()))):
                return None
            latents = last
        return Mode(latents, values, factored) if np.isfinite(values).all() else None

    def _climb(self, point: Array, latents: Array) -> Mode | None:
        """Newton's method, with a step length for each group."""
        joint, before = self.joint, np.inf
        values, slopes = joint.value_and_gradient(point, latents)
        trials = iter(range(_MOST_TRIALS))  # one budget for all the line searches
        for _ in range(_MOST_STEPS):
            if not (np.isfinite(values).all() and np.isfinite(slopes).all()):
                return None
            factored = Factored(joint.pattern, joint.information(point, latents))
            step = factored.solve(slopes)
            gains = np.bincount(joint.groups, step * slopes, joint.count + 1)
            gain = float(gains.max())
            if not np.isfinite(gain):
                return None
            if gain < _CONVERGED or before / 4 < gain < _CLOSE:  # the second is rounding's floor
                return Mode(latents, values, factored) if factored.is_definite else None
            lengths, before = np.ones(joint.count + 1), gain
            for _ in trials:
                moved = latents + lengths[joint.groups] * step
                reached, slopes = joint.value_and_gradient(point, moved)
                slack = np.where(gains < _CLOSE, _CLOSE, 0) + 1e-13 * np.abs(values)
                short = ~(reached >= values + 1e-4 * lengths * gains - slack)
                if not short.any():
                    break
                lengths[short] /= 4
            else:
                return None
            if gain > _CLOSE and not np.any(reached - values > 1e-13 * np.abs(values)):
                return None  # rounding has spoilt the curvature
            latents, values = moved, reached
        return None

    def value(self, point: Array) -> float:
        mode = self.mode(point)
        if mode is None:
            return -np.inf
        if self.rule is None:
            return self._laplace(mode)
        return self._quadrature(point, mode, self.rule)[0]

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        mode, joint = self.mode(point), self.joint
        copies = joint.copies[joint.groups]
        if mode is None:
            return -np.inf, np.full(len(point), np.nan)
        with np.errstate(all="ignore"):
            if self.rule is None:
                value, pull = self._laplace(mode), np.zeros(joint.size)
                inverse = mode.factored.inverse() * copies[joint.pattern.rows]
                return value, self._through_mode(point, mode, 1.0, pull, inverse)
            value, nodes, shares = self._quadrature(point, mode, self.rule)
            nodes = np.where(shares > _NEGLIGIBLE, nodes, mode.latents)  # far out, slopes overflow
            direct, pulls = self._at_nodes.slopes(point, nodes, shares * copies)
            # The nodes move with the mode and spread with the curvature.
            stretch = copies + np.sum(pulls * (nodes - mode.latents), axis=0)
            inverse = np.zeros(joint.pattern.count)
            inverse[joint.pattern.diagonal] = stretch / mode.factored.pivots
            return value, direct + self._through_mode(point, mode, 0.0, pulls.sum(axis=0), inverse)

    def _laplace(self, mode: Mode) -> float:
        joint, volumes = self.joint, LOG_ROOT_TWO_PI - 0.5 * np.log(mode.factored.pivots)
        return clean(
            np.sum(joint.copies * mode.values) + np.sum(joint.copies[joint.groups] * volumes)
        )

    def _quadrature(self, point: Array, mode: Mode, rule: Rule) -> tuple[float, Array, Array]:
        """The value; the nodes, over (node, latent); and each node's share of its integral."""
        widths = mode.factored.pivots**-0.5
        nodes = mode.latents + rule.nodes[:, None] * widths
        with np.errstate(all="ignore"):
            values = self._at_nodes.values(point, nodes)[:, self.joint.groups]
            terms = np.where(values < np.inf, values, -np.inf) + rule.log_weights[:, None]
            sums = logsumexp(terms, axis=0)
            total = np.sum(self.joint.copies[self.joint.groups] * (sums + np.log(widths)))
            total += mode.values[-1]
            return clean(total), nodes, np.exp(terms - sums)

    @cached_property
    def _at_nodes(self) -> "_Nodes":
        assert self.rule is not None
        return _Nodes(self.joint, len(self.rule.nodes))

    @cached_property
    def _slopes(self) -> tuple[list[Expression], Program, list[Expression], Program]:
        joint, pieces = self.joint, self.joint.pieces
        weights = [symbol(f"inverse {k}", piece.square) for k, piece in enumerate(pieces)]
        shifts = [symbol(f"shift {k}", piece.local.axes) for k, piece in enumerate(pieces)]
        owns = [symbol(f"own share {k}", piece.axes) for k, piece in enumerate(pieces)]
        trace = 0.5 * op.add_all(
            op.contract(p.hessian, w, w.axes) for p, w in zip(pieces, weights, strict=True)
        )
        moved = op.add_all(
            op.contract(p.density, own, p.axes) + op.contract(p.gradient, shift, shift.axes)
            for p, shift, own in zip(pieces, shifts, owns, strict=True)
        )
        inner = gradients(trace, [piece.local for piece in pieces])
        outer = gradients(trace + moved, joint.coordinates.symbols)
        inputs = [*joint.inputs, *weights]
        return inner, Program(inputs, inner), outer, Program([*inputs, *shifts, *owns], outer)

    def _through_mode(
        self, point: Array, mode: Mode, own: float, pull: Array, inverse: Array
    ) -> Array:
        """The gradient of own × density + ½ trace(inverse × Hessian) + pull·mode."""
        joint, (inner, by_latents, outer, by_parameters) = self.joint, self._slopes
        given = [*joint.arguments(point, mode.latents), *joint.spread(inverse)]
        shift = mode.factored.solve(pull + joint.by_latent(inner, by_latents(*given)))
        shifts = [piece.gathered(shift) for piece in joint.pieces]
        return joint.coordinates.flat(
            outer, by_parameters(*given, *shifts, *joint.by_element(own * joint.copies))
        )


class _Nodes:
    """The joint density at many values of the latents, a few at a time to bound the memory."""

    def __init__(self, joint: Joint, count: int) -> None:
        cells = max(piece.places.size for piece in joint.pieces)
        fitting = [n for n in range(1, count + 1) if count % n == 0 and n * cells <= _NODE_CELLS]
        self.joint, self.count = joint, count
        self.axis = axis = Axis(BATCH, " node", max(fitting, default=1))
        many = {p.local: symbol(p.local.detail, (axis, *p.local.axes)) for p in joint.pieces}
        shares = [symbol(f"share {k}", (axis, *p.axes)) for k, p in enumerate(joint.pieces)]
        self.densities = op.substitute_all([piece.density for piece in joint.pieces], many)
        pairs = zip(self.densities, shares, strict=True)
        mean = op.add_all(op.contract(density, share, share.axes) for density, share in pairs)
        inputs = [*joint.coordinates.symbols, *many.values()]
        self.gradient = gradients(mean, inputs)
        self._values = Program(inputs, self.densities)
        self._slopes = Program([*inputs, *shares], self.gradient)

    def _chunks(self, array: Array) -> list[Array]:
        return np.split(array, self.count // self.axis.size)

    def values(self, point: Array, nodes: Array) -> Array:
        found = (self._values(*self.joint.arguments(point, part)) for part in self._chunks(nodes))
        return np.concatenate([self.joint.by_group(self.densities, x, (self.axis,)) for x in found])

    def slopes(self, point: Array, nodes: Array, shares: Array) -> tuple[Array, Array]:
        """The gradient of Σ share × density, by the parameters and by each node."""
        joint, split = self.joint, len(self.joint.coordinates.symbols)
        by_group = np.full((self.count, joint.count + 1), 1 / self.count)
        by_group[:, joint.groups] = shares
        direct, pulls = np.zeros(len(point)), []
        for part, own in zip(self._chunks(nodes), self._chunks(by_group), strict=True):
            found = self._slopes(*joint.arguments(point, part), *joint.by_element(own))
            direct += joint.coordinates.flat(self.gradient[:split], found[:split])
            pulls.append(joint.by_latent(self.gradient[split:], found[split:], (self.axis,)))
        return direct, np.concatenate(pulls)


class MarginalObjective:
    """An integral plus an expression. Its curvature is a difference of exact gradients."""

    precision = 1e-7

    def __init__(self, coordinates: Coordinates, integral: Integral, rest: Expression) -> None:
        self.coordinates, self._integral = coordinates, integral
        self._rest = ExpressionObjective(coordinates, rest)

    def value(self, point: Array) -> float:
        return clean(self._integral.value(point) + self._rest.value(point))

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._integral.value_and_gradient(point)
        more, slope = self._rest.value_and_gradient(point)
        return clean(value + more), gradient + slope

    def curvature(self, point: Array, frame: Array) -> Array:
        used = frame.any(axis=1)
        changes = [self._change(point, direction)[used] for direction in frame.T]
        product = np.reshape(changes, (frame.shape[1], int(used.sum()))) @ frame[used]
        return np.asarray(self._rest.curvature(point, frame) - 0.5 * (product + product.T))

    def _change(self, point: Array, direction: Array) -> Array:
        """The gradient's rate of change, over about a thousandth of a standard error."""
        moved = direction != 0
        if not moved.any():
            return np.zeros(len(point))
        with np.errstate(all="ignore"):
            scales = np.where(self.coordinates.is_curved, 1.0, 1 + np.abs(point))
            longest = 3e-4 / np.max(np.abs(direction) * self.coordinates.is_curved)
            step = min(1e-4 / np.max(np.abs(direction) / scales), longest)
            for _ in range(4):
                ahead, behind = (
                    self._integral.value_and_gradient(point + length * direction)[1]
                    for length in (step, -step)
                )
                change = (ahead - behind) / (2 * step)
                reach = step * np.sqrt(abs(change[moved] @ direction[moved]))
                if 1e-5 < reach < 1e-2 or reach == 0 or (reach < 1e-2 and step > longest / 10):
                    break
                step = (
                    min(step * min(3e-4 / reach, 1e4), longest)
                    if np.isfinite(reach)
                    else step / 100
                )
        return np.asarray(change)
