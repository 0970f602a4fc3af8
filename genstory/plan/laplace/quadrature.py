"""Quadrature rules, and the joint density with its derivatives at their nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import roots_hermitenorm

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis, arrange
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import symbol, symbols_in
from genstory.algebra.program import Program
from genstory.numerics.tolerances import TINY
from genstory.plan.density.factors import Factor, Intractable
from genstory.plan.laplace.joint import Joint, Piece, piece_of, summed_at

_NODE_CELLS = 100_000  # nodes × elements at a time, which stays in the cache
_ROUGH_NODES = 5
_MOST_SCORES = 20_000_000  # groups × parameters


@dataclass(frozen=True, eq=False)
class Rule:
    """∫ f ≈ Σ exp(log weight) × f(node), for f that peaks at zero with a width near one."""

    nodes: Array
    log_weights: Array
    is_rough: bool = False  # whether it only leads a search towards the peak


def hermite_rule(count: int) -> Rule:
    """Gauss-Hermite quadrature, which is exact for a polynomial times a Normal density."""
    nodes, weights = roots_hermitenorm(count)
    return Rule(nodes, np.log(weights) + nodes**2 / 2)


def rough_rule() -> Rule:
    return replace(hermite_rule(_ROUGH_NODES), is_rough=True)


def sinh_rule(count: int, reach: float) -> Rule:
    """Equal steps in asinh(x / 2), which follow a skewed or heavy tail far out."""
    steps, width = np.linspace(-1, 1, count, retstep=True)
    end = np.arcsinh(reach / 2)
    return Rule(2 * np.sinh(end * steps), np.log(2 * np.cosh(end * steps) * end * width))


class Nodes:
    """The joint density at many values of the latents, a few at a time to bound the memory.

    Nodes and their shares of each integral are arrays over (node, latent).
    """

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

    def _with_shares(self, nodes: Array, shares: Array) -> Iterator[tuple[Array, Array]]:
        """Chunks of the nodes, and of their shares over (node, group)."""
        by_group = np.full((self.count, self.joint.count + 1), 1 / self.count)
        by_group[:, self.joint.groups] = shares
        return zip(self._chunks(nodes), self._chunks(by_group * self.joint.copies), strict=True)

    def values(self, point: Array, nodes: Array) -> Array:
        chunks = (self._values(*self.joint.arguments(point, part)) for part in self._chunks(nodes))
        return np.concatenate(
            [self.joint.by_group(self.densities, x, (self.axis,)) for x in chunks]
        )

    def slopes(self, point: Array, nodes: Array, shares: Array) -> tuple[Array, Array]:
        """The gradient of Σ share × density, by the parameters and by each node."""
        joint, split = self.joint, len(self.joint.coordinates.symbols)
        direct, by_node = np.zeros(len(point)), []
        for part, weights in self._with_shares(nodes, shares):
            outputs = self._slopes(*joint.arguments(point, part), *joint.by_element(weights))
            direct += joint.coordinates.flat(self.gradient[:split], outputs[:split])
            by_node.append(joint.by_latent(self.gradient[split:], outputs[split:], (self.axis,)))
        return direct, np.concatenate(by_node)

    @cached_property
    def _scorers(self) -> "dict[int, _Scorer] | None":
        """For each piece that holds a parameter; None if their elements cannot be kept apart."""
        joint, scorers = self.joint, {}
        if joint.count * joint.coordinates.size > _MOST_SCORES:
            return None
        for k, piece in enumerate(joint.pieces):
            if set(joint.coordinates.symbols).isdisjoint(symbols_in(piece.density)):
                continue
            try:
                factor = Factor(piece.density, piece.axes)
                slotted = piece_of(factor, joint.coordinates.places, "parameters")
            except Intractable:
                return None
            if slotted.axes != piece.axes:
                return None
            scorers[k] = _Scorer(piece, slotted, self.axis)
        return scorers

    def information(self, point: Array, nodes: Array, shares: Array) -> Array | None:
        """Minus the Hessian by the parameters with the nodes held still, in one pass over them.

        It is the mean of the joint density's, less the variance of each group's score (Louis 1982).
        """
        if self._scorers is None:
            return None
        joint, size, lead = self.joint, len(point), (self.axis,)
        shape = (joint.count + 1, size)
        information, mean = np.zeros((size, size)), np.zeros(shape)
        for part, weights in self._with_shares(nodes, shares):
            scores, by_element = np.zeros((self.axis.size, *shape)), joint.by_element(weights)
            for k, scorer in self._scorers.items():
                slopes, hessian = scorer.at(point, part, by_element[k])
                places = joint.members[k] * size + scorer.places
                scores += summed_at(places.ravel(), slopes, lead, mean.size).reshape(scores.shape)
                information -= hessian
            weighted = scores * weights[:, :, None]
            information -= weighted.reshape(-1, size).T @ scores.reshape(-1, size)
            mean += weighted.sum(axis=0)
        return np.asarray(information + mean.T @ (mean / np.maximum(joint.copies, TINY)[:, None]))


class _Scorer:
    """A piece's derivatives by the few parameters that each of its elements touches.

    `slotted` is the same piece with those parameters gathered into slots.
    """

    def __init__(self, piece: Piece, slotted: Piece, nodes: Axis) -> None:
        self._piece, self._slotted, self.places = piece, slotted, slotted.places
        many = symbol(piece.local.detail, (nodes, *piece.local.axes))
        share = symbol("share", (nodes, *piece.axes))
        density, self._scores = op.substitute_all(
            [slotted.density, slotted.gradient], {piece.local: many}
        )
        self._hessian = replace(slotted, density=op.contract(density, share, (nodes,))).hessian
        self._program = Program([slotted.local, many, share], [self._scores, self._hessian])
        self._layout = (nodes, *slotted.local.axes)

    def at(self, point: Array, nodes: Array, shares: Array) -> tuple[Array, Array]:
        """The scores over (node, slot, element), and the Hessian of Σ share × density."""
        slotted, size = self._slotted, len(point)
        scores, hessian = self._program(
            slotted.gathered(point), self._piece.gathered(nodes), shares
        )
        cells = self.places[:, None] * size + self.places
        entries = arrange(hessian, self._hessian.axes, slotted.square).ravel()
        return (
            arrange(scores, self._scores.axes, self._layout),
            np.bincount(cells.ravel(), entries, size**2).reshape(size, size),
        )
