from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from genstory.numerics.markov import Steps


def by_every_path(kinds, table):
    """The log of the sum, and the mean and covariance of the entries that a path uses."""
    states, first = table.shape[1], len(table) - len(kinds)
    paths = np.array(list(product(range(states), repeat=len(kinds))))
    counts, every = np.zeros((len(paths), *table.shape)), np.arange(len(paths))
    for step, kind in enumerate(kinds):
        counts[every, kind * states + (paths[:, step - 1] if step else 0), paths[:, step]] += 1
        counts[every, first + step, paths[:, step]] += 1
    counts = counts.reshape(len(paths), -1)
    logs = counts @ table.ravel()
    mean = softmax(logs) @ counts
    return logsumexp(logs), mean, (counts - mean).T * softmax(logs) @ (counts - mean)


@pytest.mark.parametrize(
    "kinds", [[0], [0, 1], [0, 1, 1, 2, 1, 0, 1], [1, 0, 0, 0, 0, 1] + [0] * 5]
)
@pytest.mark.parametrize(
    ("rare", "spread"), [(0, 1), (-200, 1), (-200, 400), (-1e30, 1), (-1e30, 900)]
)
def test_the_sum_and_its_derivatives_are_those_of_every_path(kinds, rare, spread):
    rng, states = np.random.default_rng(0), 3 if len(kinds) < 9 else 2
    moves = rng.normal(size=(max(kinds) + 1, states, states)) + rare * np.tri(states, k=-1)
    table = np.vstack([*moves, spread * rng.normal(size=(len(kinds), states))])
    value, mean, covariance = by_every_path(kinds, table)
    with np.errstate(all="ignore"):
        paths = Steps(np.array(kinds)).paths(table)
        assert paths.value == pytest.approx(value, rel=1e-13)
        np.testing.assert_allclose(paths.gradient.ravel(), mean, atol=1e-11)
        hessian = paths.hessian_times(np.eye(table.size).reshape(-1, *table.shape))
    np.testing.assert_allclose(hessian.reshape(table.size, -1), covariance, atol=1e-11)
