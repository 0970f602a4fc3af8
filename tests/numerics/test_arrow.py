"""The arrow's factor, against NumPy's dense algebra."""

import numpy as np
from scipy import sparse

from genstory.numerics.quadratic.arrow import factored, layout_of
from genstory.numerics.quadratic.gram import DenseMap, Gram, Product

RNG = np.random.default_rng(0)
GROUPS = [np.arange(150), np.arange(150, 300), np.arange(300, 410)]


def problem(each):
    """An intercept and a slope for each of 150 labels, and 110 shared weights."""
    labels = np.repeat(np.eye(150), each, axis=0)
    count = len(labels)
    own = np.hstack([labels, labels * RNG.normal(size=(count, 1)), np.zeros((count, 110))])
    shared = DenseMap(RNG.normal(size=(110, count)), sparse.eye_array(410, format="csr")[300:])
    design = {None: sparse.csr_array(own), shared: sparse.eye_array(count, format="csr")}
    weights, whole = RNG.uniform(1, 2, count), np.hstack([own[:, :300], shared.data.T])
    return Gram(410, (Product(design, weights, design),)), whole.T * weights @ whole


def test_the_root_is_that_of_the_inverse():
    gram, whole = problem(4)
    layout = layout_of(gram.entries(), GROUPS)
    assert len(layout.border) == 110
    factor, inverse = factored(gram.entries(), layout), np.linalg.inv(whole)
    np.testing.assert_allclose(factor.toarray() @ factor.toarray().T, inverse, atol=1e-9)
    np.testing.assert_allclose(factor.variances(np.eye(410)), np.diag(inverse))
    np.testing.assert_allclose(gram.times(factor.solve(whole[0])), whole[0], atol=1e-9)


def test_directions_with_no_curvature_are_set_apart():
    gram, whole = problem(np.where(np.arange(150) < 5, 1, np.where(np.arange(150) < 100, 3, 2)))
    factor = factored(gram.entries(), layout_of(gram.entries(), GROUPS))
    assert factor.flat.shape[1] == 410 - np.linalg.matrix_rank(whole) == 20
    np.testing.assert_allclose(whole @ factor.flat.toarray(), 0, atol=1e-8)


def test_an_indefinite_matrix_has_no_factor():
    gram, _ = problem(4)
    ends = [{None: sparse.eye_array(410, format="csr")[[k]]} for k in (0, 409)]
    entries = Gram(410, (*gram.products, Product(ends[0], np.array([1e3]), ends[1]))).entries()
    assert factored(entries, layout_of(entries, GROUPS)) is None
