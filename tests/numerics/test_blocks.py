import numpy as np
from scipy import linalg

import genstory as gs
from genstory.numerics.linalg import product, symmetric_eigen


def test_shuffled_blocks_have_the_eigenvalues_of_the_whole():
    rng = np.random.default_rng(0)
    parts = [rng.normal(size=(size, size)) for size in rng.integers(1, 4, 300)]
    matrix = linalg.block_diag(*(x + x.T for x in parts), np.zeros((2, 2)))
    order = rng.permutation(len(matrix))
    matrix = matrix[np.ix_(order, order)]
    values, vectors = symmetric_eigen(matrix)
    np.testing.assert_allclose(values, linalg.eigvalsh(matrix), atol=1e-12)
    np.testing.assert_allclose(product(vectors * values, vectors.T), matrix, atol=1e-12)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(matrix)), atol=1e-12)


def test_many_independent_rates_have_their_closed_forms():
    counts = np.random.default_rng(0).poisson(9, (4, 520)) + 1
    mle = gs.Story("k[j] ~ Poisson(r[j])").mle({"k": counts})
    np.testing.assert_allclose(mle["r"], counts.mean(axis=0), rtol=1e-8)
    np.testing.assert_allclose(mle.se["r"], np.sqrt(counts.mean(axis=0) / 4), rtol=1e-7)
