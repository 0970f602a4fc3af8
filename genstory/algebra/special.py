"""Special functions on the log scale, right far in the tails."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from genstory.algebra.axes import Array

_CANCELLING = 1e-5  # below this, a skew Normal's CDF is a difference that loses its digits
_NEAR_ONE, _UNDERFLOW = 0.5, 1e-280

type _Function = Callable[..., Any]


class _Deferred:
    """scipy.special, imported on first use, so that a fault in a story is reported at once."""

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, getattr(import_module("scipy.special"), name))
        return getattr(self, name)


special = _Deferred()


def from_scipy(name: str) -> Callable[[Any], Any]:
    return lambda x: getattr(special, name)(x)


def log_sigmoid(x: Any) -> Any:
    # Built from NumPy's vectorised kernels, which is several times faster than log_expit.
    return np.minimum(x, 0.0) - np.log1p(np.exp(-np.abs(x)))


def sigmoid(x: Any) -> Any:
    return 1.0 / (1.0 + np.exp(-x))


def log_one_minus_exp(x: Any) -> Any:
    return np.where(x > -np.log(2.0), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def scale(weight: Any, x: Any) -> Any:
    """weight × x, and zero where the weight is, whatever x may be."""
    return np.where(weight == 0, 0.0, weight * x)


def barrier(condition: Any) -> Any:
    return np.where(condition, 0.0, -np.inf)


def polygamma(order: Any, x: Any) -> Any:
    return (-1.0) ** (order + 1) * special.gamma(order + 1.0) * special.zeta(order + 1.0, x)


def _logged(share: _Function, complement: _Function, tail: _Function, *arguments: Any) -> Array:
    """The log of a probability: from its complement near one, and from `tail` if it underflows."""
    value, given = np.asarray(share(*arguments)), np.broadcast_arrays(*arguments)
    result, near, far = np.array(np.log(value)), value > _NEAR_ONE, value < _UNDERFLOW
    result[near] = np.log1p(-complement(*(argument[near] for argument in given)))
    if far.any():
        logs = tail(*(argument[far] for argument in given))
        result[far] = np.where(np.isnan(logs), -np.inf, logs)
    return result


def _gamma_front(a: Array, x: Array) -> Any:
    return a * np.log(x) - x - special.gammaln(a)


def log_gamma_below(a: Any, x: Any) -> Array:
    def tail(a: Array, x: Array) -> Any:
        return _gamma_front(a, x) + np.log(special.hyp1f1(1.0, a + 1, x) / a)

    return _logged(special.gammainc, special.gammaincc, tail, a, x)


def log_gamma_above(a: Any, x: Any) -> Array:
    def tail(a: Array, x: Array) -> Any:
        fraction = np.zeros_like(x)  # Legendre's continued fraction, quick this far out
        for k in range(60, 0, -1):
            fraction = k * (a - k) / (x + 2 * k + 1 - a + fraction)
        return _gamma_front(a, x) - np.log(x + 1 - a + fraction)

    return _logged(special.gammaincc, special.gammainc, tail, a, x)


def log_beta_below(a: Any, b: Any, x: Any) -> Array:
    def tail(a: Array, b: Array, x: Array) -> Any:
        front = a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b)
        return front + np.log(special.hyp2f1(a + b, 1.0, a + 1, x))

    return _logged(special.betainc, special.betaincc, tail, a, b, x)


def log_skew_normal_density(z: Any, slant: Any) -> Any:
    return 0.5 * np.log(2 / np.pi) - 0.5 * z * z + special.log_ndtr(slant * z)


def log_skew_normal_below(z: Any, slant: Any) -> Array:
    """Owen's T cancels in the thin tail, where Gauss–Laguerre quadrature takes over."""
    z, slant = np.broadcast_arrays(z, slant)
    value = special.ndtr(z) - 2 * special.owens_t(z, slant)
    result = np.array(np.log(value))
    far = (value < _CANCELLING) & np.isfinite(z)
    if far.any():
        z, slant = z[far][:, None], slant[far][:, None]
        mills = np.exp(-0.5 * (slant * z) ** 2 - special.log_ndtr(slant * z)) / np.sqrt(2 * np.pi)
        rate = slant * mills - z
        nodes, weights = special.roots_laguerre(48)
        heights = log_skew_normal_density(z - nodes / rate, slant) + nodes - np.log(rate)
        result[far] = special.logsumexp(heights, b=weights, axis=1)
    return result
