"""The marginal posterior of one name."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.exact.forms import posteriors
from genstory.exact.forms.posteriors import PosteriorFamily

PINNED = 1e-300  # the spread of a pinned element: SciPy takes no zero
_MOST_SHOWN = 6


def shown(value: Any) -> str:
    """A number, or a short array, to the digits that a reader wants."""
    array = np.asarray(value)
    if not array.ndim:
        return f"{array:.0f}" if array % 1 == 0 and abs(array) < 1e12 else f"{array + 0.0:.4g}"
    parts = [shown(part) for part in array[:_MOST_SHOWN]]
    return f"[{', '.join(parts + ['…'] * (len(array) > _MOST_SHOWN))}]"


@dataclass(frozen=True, eq=False)
class Marginal:
    """One name's posterior: a family and its arguments, over the story's axes."""

    family: PosteriorFamily
    arguments: tuple[Array, ...]

    @property
    def is_matrix(self) -> bool:
        return self.family.rank == 2

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.arguments[1 if self.is_matrix else 0].shape)

    def frozen(self) -> Any:
        from scipy import stats

        return self.family.freeze(stats, *(np.array(x)[()] for x in self.arguments))

    def elementwise(self) -> "tuple[Marginal, Array]":
        """Each element's distribution, and where it has one: not off a diagonal, nor at a pin."""
        if self.is_matrix:
            nu, scale = self.arguments[0][..., None, None], np.abs(self.arguments[1]) + PINNED
            diagonal = np.broadcast_to(np.eye(scale.shape[-1], dtype=bool), scale.shape)
            if self.family == posteriors.WISHART:
                return marginal(posteriors.GAMMA, nu / 2, 0.5 / scale), diagonal
            shape = (nu - scale.shape[-1] + 1) / 2
            return marginal(posteriors.INVERSE_GAMMA, shape, scale / 2), diagonal
        first, last = self.arguments[0], self.arguments[-1]
        if self.family == posteriors.DIRICHLET:
            rest = first.sum(-1, keepdims=True) - first
            return marginal(posteriors.BETA, first, rest), rest > 0
        if self.family.can_be_pinned:
            return self, np.asarray(last > PINNED)
        return self, np.ones(self.shape, dtype=bool)

    def element(self, index: Any) -> "Marginal | None":
        """The distribution of the elements at a NumPy index, if all have one."""
        each, has_marginal = self.elementwise()
        if not np.all(has_marginal[index]):
            return None
        return marginal(each.family, *(x[index] for x in each.arguments))

    def __str__(self) -> str:
        rank = self.family.rank
        if len(self.shape) > rank:
            return f"{self.family.name}, one for each {('element', 'vector', 'matrix')[rank]}"
        if self.family == posteriors.GENERALIZED_GAMMA:
            a, b, k = self.arguments
            inner = f"{'Gamma' if k > 0 else 'InverseGamma'}({shown(a)}, {shown(b)})"
            return f"√{inner}" if abs(k) == 2 else f"{inner}^{shown(1 / abs(k))}"
        return f"{self.family.name}({', '.join(map(shown, self.arguments))})"


def marginal(family: PosteriorFamily, *arguments: Any) -> Marginal:
    """A family of single numbers, its arguments broadcast to one shape."""
    return Marginal(family, tuple(np.broadcast_arrays(*arguments)))


def gamma_power(shape: Array, rate: Array, exponent: float) -> Marginal:
    """The distribution of θ, where θ^exponent is Gamma(shape, rate)."""
    if abs(exponent) == 1:
        return marginal(posteriors.GAMMA if exponent > 0 else posteriors.INVERSE_GAMMA, shape, rate)
    return marginal(posteriors.GENERALIZED_GAMMA, shape, rate, exponent)
