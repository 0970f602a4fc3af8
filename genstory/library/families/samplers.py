"""Samplers for the families that SciPy cannot draw from with an argument for each element.

Each takes arrays whose first dimension counts the draws.
"""

import numpy as np
from numpy.random import Generator

from genstory.algebra.axes import Array
from genstory.library.families.family import TINY


def choose(rng: Generator, p: Array) -> Array:
    below = np.cumsum(p, axis=-1)
    return np.asarray(np.sum(below[:, :-1] <= rng.random((len(p), 1)) * below[:, -1:], axis=-1))


def ordered_logistic(rng: Generator, eta: Array, cutpoints: Array) -> Array:
    return np.asarray(np.sum(cutpoints < rng.logistic(eta)[:, None], axis=-1))


def poisson(rng: Generator, mu: Array) -> Array:
    """NumPy stops near 1e19, which a vague prior on a log rate can pass."""
    huge = mu > 1e15
    return np.where(huge, np.rint(rng.normal(mu, np.sqrt(mu))), rng.poisson(np.where(huge, 0, mu)))


def _correlated(rng: Generator, matrix: Array) -> Array:
    noise = rng.standard_normal((*matrix.shape[:-1], 1))
    return np.asarray((_factor(matrix) @ noise)[..., 0])


def _factor(matrix: Array) -> Array:
    """F with F Fᵀ equal to the matrix, even where rounding has made it singular."""
    matrix = matrix[:1] if matrix.strides[0] == 0 else matrix
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0))[:, None, :])


def normal(rng: Generator, mu: Array, cov: Array, size: int) -> Array:
    return np.asarray(mu + _correlated(rng, cov))


def student(rng: Generator, nu: Array, mu: Array, scale: Array, size: int) -> Array:
    return np.asarray(mu + _correlated(rng, scale) * np.sqrt(nu / rng.chisquare(nu))[:, None])


def dirichlet(rng: Generator, a: Array, size: int) -> Array:
    # On the log scale, since Gamma draws with a tiny shape are all zero.
    logs = np.log(rng.standard_gamma(a + 1)) - rng.standard_exponential(a.shape) / a
    return np.asarray(np.exp(logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True)))


def multinomial(rng: Generator, n: Array, p: Array, size: int) -> Array:
    return rng.multinomial(n.astype(np.int64), p / p.sum(axis=-1, keepdims=True))


def _bartlett(rng: Generator, nu: Array, size: int) -> Array:
    factor = np.tril(rng.standard_normal((len(nu), size, size)), -1)
    steps = np.arange(size)
    factor[:, steps, steps] = np.sqrt(np.maximum(rng.chisquare(nu[:, None] - steps), TINY))
    return factor


def _gram(factor: Array) -> Array:
    return np.asarray(factor @ factor.swapaxes(-1, -2))


def wishart(rng: Generator, nu: Array, V: Array, size: int) -> Array:
    return _gram(_factor(V) @ _bartlett(rng, nu, size))


def inverse_wishart(rng: Generator, nu: Array, Psi: Array, size: int) -> Array:
    return _gram(_factor(Psi) @ np.linalg.inv(_bartlett(rng, nu, size)).swapaxes(-1, -2))


def lkj(rng: Generator, eta: Array, size: int) -> Array:
    """The correlations of a Wishart matrix with 2 eta + size − 1 degrees of freedom are LKJ."""
    factor = _bartlett(rng, 2 * eta + size - 1, size)
    matrix = _gram(factor / np.linalg.norm(factor, axis=-1, keepdims=True))
    return np.where(np.eye(size, dtype=bool), 1.0, matrix)
