"""A plan's integral over the latents, by the same method, in ordinary PyTensor operations.

A scan finds the latents' mode, and is not differentiated. One more Newton step from there gives
the mode its derivative by the parameters, as the implicit function theorem has it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.scan.utils import until

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axes, Axis, shape_of
from genstory.algebra.expression import Expression, symbol
from genstory.backend.pymc.graph import Input, Inputs, Tensor, to_tensors
from genstory.library.families.formulas import LOG_ROOT_TWO_PI
from genstory.plan.density.factors import Intractable
from genstory.plan.laplace.integral import Integral
from genstory.plan.laplace.joint import Joint, Piece
from genstory.plan.laplace.quadrature import Rule

MOST_ENTRIES = 25_000_000  # groups × the square of the widest, since each is a dense matrix
_MOST_STEPS = 200
_CONVERGED, _CLOSE = 1e-14, 1e-6  # squared distances from the mode, in standard deviations
_NEGLIGIBLE = -40.0  # the log of a node's share of its integral


@dataclass(frozen=True, eq=False)
class _Groups:
    """The joint density's parts at a flat vector of latents, group by group."""

    joint: Joint
    inputs: Inputs

    @cached_property
    def ranks(self) -> Array:
        """Each latent's place in its group."""
        groups = self.joint.groups
        firsts = np.cumsum([0, *np.bincount(groups)])
        return np.asarray(np.argsort(np.argsort(groups, kind="stable")) - firsts[groups])

    @property
    def width(self) -> int:
        return int(self.ranks.max()) + 1

    def _at(self, piece: Piece, x: Expression, axes: Axes, latents: Tensor, lead: Axes) -> Tensor:
        """One of the piece's expressions, laid out over the leading axes and then flat."""
        padded = pt.concatenate([latents, pt.zeros((*shape_of(lead), 1))], axis=-1)
        local, every = symbol("local", (*lead, *piece.local.axes)), (*lead, *axes)
        gathered = padded[..., piece.places.ravel()].reshape(shape_of(local.axes))
        x = op.substitute(x, {piece.local: local})
        (tensor,) = to_tensors([x], {**self.inputs, local: Input(gathered, local.axes)})
        laid_out = tensor.dimshuffle([x.axes.index(a) if a in x.axes else "x" for a in every])
        return pt.broadcast_to(laid_out, shape_of(every)).reshape((*shape_of(lead), -1))

    def values(self, latents: Tensor, lead: Axes = ()) -> Tensor:
        """Over the groups, and one more for what holds no latent; then over the leading axes."""
        total = pt.zeros((self.joint.count + 1, *shape_of(lead)))
        for piece, members in zip(self.joint.pieces, self.joint.members, strict=True):
            total = total[members].inc(self._at(piece, piece.density, piece.axes, latents, lead).T)
        return total

    def slopes(self, latents: Tensor) -> Tensor:
        total = pt.zeros(self.joint.size + 1)
        for piece in self.joint.pieces:
            slopes = self._at(piece, piece.gradient, piece.local.axes, latents, ())
            total = total[piece.places.ravel()].inc(slopes)
        return total[:-1]

    def information(self, latents: Tensor) -> Tensor:
        """A matrix for each group, filled out with ones on the diagonal."""
        joint, width = self.joint, self.width
        groups, ranks = np.append(joint.groups, joint.count), np.append(self.ranks, 0)
        total = pt.zeros((joint.count + 1) * width**2)
        for piece in joint.pieces:
            rows, columns = np.broadcast_arrays(piece.places[:, None], piece.places)
            group = np.maximum(groups[rows], groups[columns])  # a pinned element's is the last
            cells = (group * width + ranks[rows]) * width + ranks[columns]
            hessian = self._at(piece, piece.hessian, piece.square, latents, ())
            total = total[cells.ravel()].inc(-hessian)
        unused = np.arange(width) >= np.bincount(joint.groups)[:, None]
        return total.reshape((-1, width, width))[:-1] + unused[:, None] * np.eye(width)

    def newton_step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The step, and each group's squared distance from its mode."""
        joint, slopes, information = self.joint, self.slopes(latents), self.information(latents)
        if self.width == 1:
            step = slopes / abs(information[joint.groups, 0, 0])
        else:
            padded = pt.zeros((joint.count, self.width))[joint.groups, self.ranks].set(slopes)
            step = pt.linalg.solve(information, padded, b_ndim=1)[joint.groups, self.ranks]
        distances = pt.zeros(joint.count + 1)[joint.groups].inc(step * slopes)
        # Where a matrix is not definite the step may lead downhill, and is turned round.
        distances = disconnected_grad(distances)
        return pt.switch(distances[joint.groups] < 0, -step, step), abs(distances)

    def log_widths(self, latents: Tensor) -> Tensor:
        """For each group, the log determinant of the conditional covariance's root."""
        information = self.information(latents)
        if self.width == 1:
            return -0.5 * pt.log(information[:, 0, 0])
        return -pt.log(pt.diagonal(pt.linalg.cholesky(information), 0, -2, -1)).sum(axis=-1)


def integral_tensor(integral: Integral, inputs: Inputs) -> Tensor:
    """`inputs` has a tensor for each of the parameters' coordinates."""
    joint, groups = integral.joint, _Groups(integral.joint, inputs)
    if joint.count * groups.width**2 > MOST_ENTRIES:
        raise Intractable(
            f"{groups.width:,} latents depend on one another, which takes "
            f"{joint.count * groups.width**2:,} numbers, and the limit is {MOST_ENTRIES:,}"
        )
    near = pt.as_tensor(integral.starts)
    near = near if joint.is_quadratic else disconnected_grad(_mode(joint, inputs, near))
    step, distances = groups.newton_step(near)
    mode = near + step
    values, log_widths = groups.values(mode), groups.log_widths(mode)
    if integral.rule is None:
        by_group = values[:-1] + log_widths + LOG_ROOT_TWO_PI * np.bincount(joint.groups)
    else:
        by_group = _quadrature(groups, integral.rule, mode, log_widths)
    total = (joint.copies[:-1] * by_group).sum() + values[-1]
    total = total if joint.is_quadratic else pt.switch(distances.max() < _CLOSE, total, -np.inf)
    return pt.switch(total < np.inf, total, -np.inf)


def _mode(joint: Joint, inputs: Inputs, start: Tensor) -> Tensor:
    """By Newton's method, in which each group shortens its step until that leads upward."""

    def iterate(latents: Tensor, lengths: Tensor, *given: Tensor) -> Any:
        pairs = zip(inputs.items(), given, strict=True)
        groups = _Groups(joint, {x: Input(tensor, old.axes) for (x, old), tensor in pairs})
        step, distances = groups.newton_step(latents)
        trial = latents + lengths[joint.groups] * step
        rises = (groups.values(trial) >= groups.values(latents)) | (distances < _CLOSE)
        following = [
            pt.switch(rises[joint.groups], trial, latents),
            pt.switch(rises, 1, lengths / 3),
        ]
        shaped = [
            pt.specify_shape(x, old.type.shape) for x, old in zip(following, first, strict=True)
        ]
        return shaped, until(~(distances.max() > _CONVERGED))

    first: Sequence[Tensor] = [start, pt.as_tensor(np.ones(joint.count + 1))]
    path, _ = pytensor.scan(
        iterate,
        outputs_info=first,
        non_sequences=[given.tensor for given in inputs.values()],
        n_steps=_MOST_STEPS,
        return_updates=False,
    )
    return path[-1]


def _quadrature(groups: _Groups, rule: Rule, mode: Tensor, log_widths: Tensor) -> Tensor:
    """Each group has one latent. Far out the slopes overflow, so those nodes are left out."""
    members, lead = groups.joint.groups, (Axis(BATCH, " node", len(rule.nodes)),)
    nodes = mode + rule.nodes[:, None] * pt.exp(log_widths[members])
    trial = disconnected_grad(groups.values(nodes, lead))[:-1] + rule.log_weights
    trial = pt.switch(trial < np.inf, trial, -np.inf)
    counts = trial - trial.max(axis=1, keepdims=True) > _NEGLIGIBLE
    terms = groups.values(pt.switch(counts[members].T, nodes, mode), lead)[:-1] + rule.log_weights
    return pt.logsumexp(pt.switch(counts, terms, -np.inf), axis=1) + log_widths
