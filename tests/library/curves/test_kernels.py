import numpy as np
import pytest
from sklearn.gaussian_process import kernels as sk

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Axis
from genstory.algebra.expression import constant
from genstory.library.curves.areas import patterns
from genstory.library.curves.hilbert import Box, covariance_error, waves
from genstory.library.curves.kernels import BaseKernel, Kernel, Term, scaled
from genstory.model.curves import coordinates

POINT = Axis(LABEL, "point", 9)
PAIR = (POINT, POINT.twin())
X = np.random.default_rng(0).uniform(-1, 1, (POINT.size, 2))


def kernel(name, *arguments):
    given = tuple(tuple(map(constant, each)) for each in arguments)
    return Kernel((Term(factors=(BaseKernel(name, given),)),))


def matrix(k, x):
    return k.covariance(coordinates(x, PAIR[0]), coordinates(x, PAIR[1])).array(PAIR)


@pytest.mark.parametrize("lengths", [(0.7, 0.7), (0.4, 1.3)])
@pytest.mark.parametrize(
    ("name", "nu"), [("RBF", np.inf), ("Matern12", 0.5), ("Matern32", 1.5), ("Matern52", 2.5)]
)
def test_stationary_kernels_and_their_waves(name, nu, lengths):
    k = kernel(name, lengths)
    assert matrix(k, X) == pytest.approx(sk.Matern(lengths, nu=nu)(X))
    # The rougher the kernel, the more of its variance lies beyond the last wave.
    error = covariance_error(k, Box((0, 0), (1, 1), 6, 150), coordinates(X, POINT))
    assert error < {0.5: 0.07, 1.5: 2e-3}.get(nu, 2e-4)


def test_sums_and_products():
    x = X[:, :1]
    ours = scaled(2) * kernel("Periodic", [0.8], [0.6]) * kernel("RBF", [2]) + kernel("Linear")
    theirs = 2 * sk.ExpSineSquared(2 * 0.6, 0.8) * sk.RBF(2) + sk.DotProduct(0)
    assert matrix(ours + kernel("White"), x) == pytest.approx((theirs + sk.WhiteKernel())(x))


def test_periodic_linear_and_constant_terms_have_waves():
    k = scaled(2) * kernel("Periodic", [0.8], [0.3]) + kernel("Linear") + scaled(3)
    points = coordinates(X[:, :1], POINT)
    assert covariance_error(k, Box((0,), (1,), 2, 40), points) < 1e-9
    assert covariance_error(k, Box((0,), (1,), 2, 4), points) > 0.05


@pytest.mark.slow
def test_the_waves_are_pymcs():
    import pymc as pm

    x = X[:, :1]
    with pm.Model():
        process = pm.gp.HSGP(m=[12], c=1.7, cov_func=4 * pm.gp.cov.Matern32(1, 0.5))
        values, sds = (part.eval(mode="FAST_COMPILE") for part in process.prior_linearized(x))
    box = Box(((x.max() + x.min()) / 2,), (np.ptp(x) / 2,), 1.7, 12)
    (ours,) = waves(scaled(4) * kernel("Matern32", [0.5]), box, coordinates(x, POINT), "wave")
    weighted = (ours.values * op.sqrt(ours.variances)).array((POINT, ours.axis))
    assert weighted == pytest.approx(values * sds, abs=1e-9)


def test_an_icars_covariance_is_the_laplacians_pseudo_inverse():
    links = np.zeros((8, 8))
    for a, b in [(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6)]:  # a ring, a path and an island
        links[a, b] = links[b, a] = 1
    values, sds = patterns(links)
    expected = np.linalg.pinv(np.diag(links.sum(axis=1)) - links) + np.diag([0] * 7 + [1])
    assert (values * sds**2) @ values.T == pytest.approx(expected, abs=1e-12)
