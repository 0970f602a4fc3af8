"""The families that posteriors belong to. `scipy.stats` is slow to import, so it comes last."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from genstory.algebra.axes import Array

PINNED = 1e-300  # the spread of a pinned element: SciPy takes no zero
_MOST_SHOWN = 6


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
    """SciPy's own gives numbers for moments that do not exist."""
    base = type(stats.gengamma)

    def moment(self: Any, n: int, a: Array, c: Array) -> Any:
        return np.where(a + n / c > 0, base._munp(self, n, a, c), np.inf)

    return type("gengamma", (base,), {"_munp": moment})(a=0.0, name="gengamma")


def matrix_laws(make: Callable[..., Any], nu: Array, scale: Array) -> Any:
    if scale.ndim == 2:
        return make(float(nu), scale)
    return Batch(matrix_laws(make, *pair) for pair in zip(nu, scale, strict=True))


def _dirichlet(stats: Any, a: Array) -> Any:
    return stats.dirichlet(a) if a.ndim == 1 else stats.beta(a, a.sum(-1, keepdims=True) - a)


_FROZEN: dict[str, Callable[..., Any]] = {
    "Beta": lambda stats, a, b: stats.beta(a, b),
    "Gamma": lambda stats, a, b: stats.gamma(a, scale=1 / b),
    "InverseGamma": lambda stats, a, b: stats.invgamma(a, scale=b),
    "GeneralizedGamma": lambda stats, a, b, k: _generalized_gamma(stats)(a, k, scale=b ** (-1 / k)),
    "Pareto": lambda stats, a, m: stats.pareto(a, scale=m),
    "Normal": lambda stats, mu, sd: stats.norm(mu, sd),
    "StudentT": lambda stats, nu, mu, sd: stats.t(nu, mu, sd),
    "LogNormal": lambda stats, mu, sd: stats.lognorm(sd, scale=np.exp(mu)),
    "Dirichlet": _dirichlet,
    "Wishart": lambda stats, nu, scale: matrix_laws(stats.wishart, nu, scale),
    "InverseWishart": lambda stats, nu, scale: matrix_laws(stats.invwishart, nu, scale),
}


def shown(value: Any) -> str:
    """A number, or a short array, to the digits that a reader wants."""
    array = np.asarray(value)
    if not array.ndim:
        return f"{array:.0f}" if array % 1 == 0 and abs(array) < 1e12 else f"{array + 0.0:.4g}"
    parts = [shown(part) for part in array[:_MOST_SHOWN]]
    return f"[{', '.join(parts + ['…'] * (len(array) > _MOST_SHOWN))}]"


@dataclass(frozen=True, eq=False)
class Marginal:
    """One name's posterior: a family and its arguments, over the story's axes.

    In GeneralizedGamma(a, b, k), the value to the power k is Gamma(a, b).
    """

    family: str
    arguments: tuple[Array, ...]

    @property
    def is_matrix(self) -> bool:
        return self.family.endswith("Wishart")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.arguments[1 if self.is_matrix else 0].shape)

    def frozen(self) -> Any:
        from scipy import stats

        return _FROZEN[self.family](stats, *(np.array(x)[()] for x in self.arguments))

    def elementwise(self) -> "tuple[Marginal, Array]":
        """Each element's own law, and where it has one: not off a diagonal, nor at a pin."""
        if self.is_matrix:
            nu, scale = self.arguments[0][..., None, None], np.abs(self.arguments[1]) + PINNED
            diagonal = np.broadcast_to(np.eye(scale.shape[-1], dtype=bool), scale.shape)
            if self.family == "Wishart":
                return marginal("Gamma", nu / 2, 0.5 / scale), diagonal
            return marginal("InverseGamma", (nu - scale.shape[-1] + 1) / 2, scale / 2), diagonal
        first, last = self.arguments[0], self.arguments[-1]
        if self.family == "Dirichlet":
            rest = first.sum(-1, keepdims=True) - first
            return marginal("Beta", first, rest), rest > 0
        pinned = self.family in ("Normal", "StudentT", "LogNormal")
        return self, np.asarray(last > PINNED) if pinned else np.ones(self.shape, dtype=bool)

    def element(self, index: Any) -> "Marginal | None":
        """The law of the elements at a NumPy index, if all have one."""
        each, has_law = self.elementwise()
        if not np.all(has_law[index]):
            return None
        return marginal(each.family, *(x[index] for x in each.arguments))

    def __str__(self) -> str:
        rank = 2 if self.is_matrix else int(self.family == "Dirichlet")
        if len(self.shape) > rank:
            return f"{self.family}, one for each {('element', 'vector', 'matrix')[rank]}"
        if self.family == "GeneralizedGamma":
            a, b, k = self.arguments
            inner = f"{'Gamma' if k > 0 else 'InverseGamma'}({shown(a)}, {shown(b)})"
            return f"√{inner}" if abs(k) == 2 else f"{inner}^{shown(1 / abs(k))}"
        return f"{self.family}({', '.join(map(shown, self.arguments))})"


def marginal(family: str, *arguments: Any) -> Marginal:
    """A family of single numbers, its arguments broadcast to one shape."""
    return Marginal(family, tuple(np.broadcast_arrays(*arguments)))


def gamma_power(shape: Array, rate: Array, exponent: float) -> Marginal:
    """The law of θ, where θ^exponent is Gamma(shape, rate)."""
    if abs(exponent) == 1:
        return marginal("Gamma" if exponent > 0 else "InverseGamma", shape, rate)
    return marginal("GeneralizedGamma", shape, rate, exponent)
