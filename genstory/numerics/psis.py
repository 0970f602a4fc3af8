"""Leave-one-out by Pareto smoothed importance sampling (Vehtari et al. 2024), many rows at once.

ArviZ gives the same numbers, but fits one row's tail at a time.
"""

import numpy as np
from scipy import special

from genstory.algebra.axes import Array
from genstory.numerics.tolerances import EPSILON

_SHORTEST_TAIL = 5
_PRIOR_SHAPE, _PRIOR_DRAWS = 0.5, 10  # a weak prior on the shape


def tail_length(draws: int, efficiency: float) -> int:
    """`efficiency` is the number of effective draws for each draw."""
    return int(3 * (draws / efficiency) ** 0.5 if draws * efficiency > 225 else draws / 5)


@np.errstate(all="ignore")
def leave_one_out(terms: Array, length: int) -> tuple[Array, Array]:
    """Each row's elpd and Pareto k, from its log likelihood at each draw: rows × draws."""
    if length < _SHORTEST_TAIL:
        plain = np.log(terms.shape[1]) - log_sum(-terms)
        return plain, np.full(len(terms), np.inf)
    # The lowest likelihoods have the greatest weights, and the order of the rest does not matter.
    ranked = np.partition(terms, length, axis=1)
    tail = np.sort(ranked[:, :length], axis=1)[:, ::-1]
    least = tail[:, -1:]
    weights, others = np.exp(least - tail), np.exp(least - ranked[:, length:])
    cutoff = others[:, :1]
    shape, scale = _generalised_pareto(weights - cutoff)
    logs = -np.log1p(-np.arange(0.5, length) / length)
    quantiles = cutoff + scale[:, None] * logs * special.exprel(shape[:, None] * logs)
    smoothed = np.where(np.isfinite(shape)[:, None], np.minimum(quantiles, 1), weights)
    # A weight that is not smoothed cancels its likelihood, and leaves the same for every draw.
    above = np.column_stack([np.log(smoothed) + tail, np.log(others.shape[1]) + least])
    return log_sum(above) - np.log(smoothed.sum(axis=1) + others.sum(axis=1)), shape


@np.errstate(all="ignore")
def log_sum(logs: Array) -> Array:
    """Along each row; SciPy's logsumexp makes several more copies."""
    top = logs.max(axis=1)
    top = np.where(np.isfinite(top), top, 0.0)
    return np.asarray(top + np.log(np.exp(logs - top[:, None]).sum(axis=1)))


def _generalised_pareto(excess: Array) -> tuple[Array, Array]:
    """The shape and scale of each rising row (Zhang and Stephens 2009); NaN for a tied one."""
    n = excess.shape[1]
    count, quartile = 30 + int(n**0.5), excess[:, int(n / 4 - 0.5), None]
    grid = (1 - np.sqrt(count / np.arange(0.5, count))) / (3 * quartile) + 1 / excess[:, -1:]
    shapes = np.column_stack([np.log1p(-b[:, None] * excess).mean(axis=1) for b in grid.T])
    heights = n * (np.log(-grid / shapes) - shapes - 1)
    shares = np.exp(heights - log_sum(heights)[:, None])
    shares = np.where(shares < 10 * EPSILON, 0.0, shares)
    best = (grid * shares).sum(axis=1) / shares.sum(axis=1)
    shape = np.log1p(-best[:, None] * excess).mean(axis=1)
    shrunk = (n * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (n + _PRIOR_DRAWS)
    is_tied = quartile[:, 0] <= excess[:, 0]
    return np.select([is_tied, np.isnan(shrunk)], [np.nan, np.inf], shrunk), -shape / best
