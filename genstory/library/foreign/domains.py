"""The ranges of a distribution's arguments and values, which PyMC does not declare.

They are read off the combinations of some probing values at which its log density is finite.
"""

from dataclasses import dataclass
from functools import partial
from math import inf, pi

import numpy as np
from pymc.distributions import transforms
from pymc.distributions.transforms import _default_transform

from genstory.algebra.axes import BATCH, LABEL, Array, Axis
from genstory.algebra.expression import ZERO, Expression, constant, lift
from genstory.library.families.family import COVARIANCE, REAL, SIMPLEX, Domain, pair_of
from genstory.library.foreign.graphs import PROBE_SIZE, Formula, Signature, log_density
from genstory.library.foreign.interpreter import Tensor

_NEAR = 1e-6
_EDGES = (-1.0, 0.0, 1.0)
_REALS = (-30, -3, -0.5, 0.5, 0.5, 3, 30, *(x + k * _NEAR for x in _EDGES for k in (-1, 0, 1)))
_WHOLES = (-30, -2, -1, 0, 1, 1, 2, 2, 3, 30)
_PROBES = Axis(BATCH, "probe", 20_000)
_AXIS = Axis(LABEL, "element", PROBE_SIZE)
# A matrix is tried as each of these, since few random ones would be valid.
_MATRICES = ((1 - np.eye(PROBE_SIZE), REAL), (np.eye(PROBE_SIZE), COVARIANCE))


@dataclass(frozen=True)
class Domains:
    support: Domain
    arguments: tuple[Domain, ...]


def domains_of(signature: Signature) -> Domains:
    rv = signature.built(PROBE_SIZE)[0]
    are_whole = ["int" in rv.dtype, *(name in signature.whole for name in signature.names)]
    ranks, rng = (rv.ndim, *signature.ranks), np.random.default_rng(0)
    probes = [
        rng.choice(_WHOLES if whole else _REALS, (_PROBES.size, *(PROBE_SIZE,) * min(rank, 1)))
        for whole, rank in zip(are_whole, ranks, strict=True)
    ]
    for matrix, of_matrices in _MATRICES:
        x, *given = (
            constant(matrix, pair_of(_AXIS))
            if rank == 2
            else constant(p, (_PROBES, _AXIS)[: p.ndim])
            for p, rank in zip(probes, ranks, strict=True)
        )
        arguments = dict(zip(signature.names, given, strict=True))
        density = Formula(signature, log_density)(x, _AXIS, **arguments)
        if (valid := np.isfinite(density.array((_PROBES,)))).any():
            support, *domains = (
                of_matrices if rank == 2 else _domain(values[valid], whole)
                for values, whole, rank in zip(probes, are_whole, ranks, strict=True)
            )
            return Domains(_declared(signature, rv) or support, tuple(domains))
    raise ValueError("no values were found at which it has a density")


def _domain(valid: Array, is_whole: bool) -> Domain:
    """An end is an edge only if the valid values come right up to it."""
    are_shares = not is_whole and valid.ndim == 2 and valid.min() >= 0
    if are_shares and np.allclose(valid.sum(axis=1), 1, atol=1e-3):
        return SIMPLEX
    least, most = valid.min(), valid.max()
    lower = next((edge for edge in _EDGES if edge <= least <= edge + _NEAR), -inf)
    upper = next((edge for edge in _EDGES if edge - _NEAR <= most <= edge), inf)
    is_open = np.isfinite([lower, upper]).any() and lower < least and most < upper
    return Domain("integer" if is_whole else "real", lower, upper, bool(is_open))


def _transform(rv: Tensor) -> object:
    return _default_transform(rv.owner.op, rv)


def _declared(signature: Signature, rv: Tensor) -> Domain | None:
    """The support, where PyMC's default transform knows more than probing can."""
    transform = _transform(rv)
    if transform is transforms.circular:
        return Domain("real", -pi, pi)
    if not isinstance(transform, transforms.IntervalTransform):
        return None
    lower, upper = (partial(_bound, Formula(signature, end)) for end in (_lower, _upper))
    return Domain("real", lower, upper)


def _bound(formula: Formula, **arguments: Expression) -> Expression:
    return lift(formula(ZERO, **arguments))  # type: ignore[arg-type]


def _end(side: int, rv: Tensor, value: Tensor) -> Tensor:
    end = _transform(rv).args_fn(*rv.owner.inputs)[side]  # type: ignore[attr-defined]
    return np.float64((-inf, inf)[side]) if end is None else end


_lower, _upper = partial(_end, 0), partial(_end, 1)
