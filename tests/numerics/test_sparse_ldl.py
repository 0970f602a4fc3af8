import numpy as np
import pytest

from genstory.numerics.sparse_ldl import Factored, Pattern

RANDOM = np.random.default_rng(0)
LINKS = {
    "diagonal": (50, np.zeros((0, 2), dtype=int)),
    "band": (300, np.array([(k + lag, k) for lag in (1, 2) for k in range(300 - lag)])),
    "nested": (330, np.array([(300 + k // 10, k) for k in range(300)])),
    "crossed": (420, np.array([(400 + j, k) for k in range(400) for j in RANDOM.choice(20, 2)])),
    "scattered": (200, np.sort(RANDOM.integers(200, size=(300, 2)))[:, ::-1]),
    "dense": (30, np.column_stack(np.tril_indices(30, -1))),
}


def matrix_of(name):
    size, links = LINKS[name]
    rows, columns = np.vstack([links, np.column_stack([np.arange(size)] * 2)]).T
    matrix = np.zeros((size, size))
    matrix[rows, columns] = matrix[columns, rows] = np.cos(rows * 7.0 + columns)
    matrix += np.diag(np.abs(matrix).sum(axis=1) + 0.1)
    pattern = Pattern(size, rows, columns)
    entries = np.zeros(pattern.count)
    entries[pattern.entries] = matrix[rows, columns]
    return pattern, entries, matrix, (rows, columns)


@pytest.mark.parametrize("name", LINKS)
def test_the_factor_agrees_with_dense_algebra(name):
    pattern, entries, matrix, places = matrix_of(name)
    factored, vector = Factored(pattern, entries), np.sin(np.arange(len(matrix)))
    assert factored.is_definite
    assert np.log(factored.pivots).sum() == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(factored.solve(vector), np.linalg.solve(matrix, vector), atol=1e-12)
    inverse = np.linalg.inv(matrix)[places]
    np.testing.assert_allclose(factored.inverse()[pattern.entries], inverse, atol=1e-12)


@pytest.mark.parametrize("name", ["nested", "dense"])
def test_an_indefinite_matrix_is_flagged_and_still_points_uphill(name):
    pattern, entries, matrix, _ = matrix_of(name)
    factored, vector = Factored(pattern, -entries), np.sin(np.arange(len(matrix)))
    assert not factored.is_definite
    assert factored.solve(vector) @ vector > 0


def test_nested_groups_make_no_fill():
    inner = np.arange(20_000)
    pattern = Pattern(22_000, 20_000 + inner // 10, inner)
    assert (pattern.count, len(pattern.core)) == (42_000, 0)
