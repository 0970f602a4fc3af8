"""The families that posteriors belong to, and how SciPy holds each.

`scipy.stats` is slow to import, so it is handed in when a distribution is asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from genstory.algebra.axes import Array


@dataclass(frozen=True)
class PosteriorFamily:
    """Unlike a story's family, it takes arrays by position and need not be in the library."""

    name: str
    freeze: Callable[..., Any] = field(compare=False)  # (scipy.stats, *arguments)
    rank: int = 0  # of a value
    can_be_pinned: bool = False  # whether the last argument is a spread, which a pin lacks


class Batch(tuple[Any, ...]):
    """Frozen distributions side by side, of a family of which SciPy holds one at a time."""

    def std(self) -> Array:
        return np.sqrt(self.var())

    def mean(self) -> Array:
        return np.array([distribution.mean() for distribution in self])

    def var(self) -> Array:
        return np.array([distribution.var() for distribution in self])


@cache
def _generalized_gamma(stats: Any) -> Any:
    """SciPy's `gengamma` gives numbers for moments that do not exist."""
    base = type(stats.gengamma)

    def moment(self: Any, n: int, a: Array, c: Array) -> Any:
        return np.where(a + n / c > 0, base._munp(self, n, a, c), np.inf)

    return type("gengamma", (base,), {"_munp": moment})(a=0.0, name="gengamma")


def _each_matrix(make: Callable[..., Any], nu: Array, scale: Array) -> Any:
    if scale.ndim == 2:
        return make(float(nu), scale)
    return Batch(_each_matrix(make, *pair) for pair in zip(nu, scale, strict=True))


def _dirichlet(stats: Any, a: Array) -> Any:
    return stats.dirichlet(a) if a.ndim == 1 else stats.beta(a, a.sum(-1, keepdims=True) - a)


BETA = PosteriorFamily("Beta", lambda stats, a, b: stats.beta(a, b))
GAMMA = PosteriorFamily("Gamma", lambda stats, a, b: stats.gamma(a, scale=1 / b))
INVERSE_GAMMA = PosteriorFamily("InverseGamma", lambda stats, a, b: stats.invgamma(a, scale=b))
GENERALIZED_GAMMA = PosteriorFamily(  # the value to the power k is Gamma(a, b)
    "GeneralizedGamma", lambda stats, a, b, k: _generalized_gamma(stats)(a, k, scale=b ** (-1 / k))
)
PARETO = PosteriorFamily("Pareto", lambda stats, a, m: stats.pareto(a, scale=m))
NORMAL = PosteriorFamily("Normal", lambda stats, mu, sd: stats.norm(mu, sd), can_be_pinned=True)
STUDENT_T = PosteriorFamily(
    "StudentT", lambda stats, nu, mu, sd: stats.t(nu, mu, sd), can_be_pinned=True
)
LOG_NORMAL = PosteriorFamily(
    "LogNormal", lambda stats, mu, sd: stats.lognorm(sd, scale=np.exp(mu)), can_be_pinned=True
)
DIRICHLET = PosteriorFamily("Dirichlet", _dirichlet, rank=1)
WISHART = PosteriorFamily(
    "Wishart", lambda stats, nu, scale: _each_matrix(stats.wishart, nu, scale), rank=2
)
INVERSE_WISHART = PosteriorFamily(
    "InverseWishart", lambda stats, nu, scale: _each_matrix(stats.invwishart, nu, scale), rank=2
)
