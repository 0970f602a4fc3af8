"""The pairs that conjugate-models has, given the sums that it asks for."""

import numpy as np
import pytest
from conjugate import distributions, models

import genstory as gs

RNG = np.random.default_rng(0)
K, Y, X = np.array([2, 1, 5]), np.array([1.2, 0.4, 3.1]), RNG.normal(size=(3, 2))
DATA = {"k": K, "y": Y, "x": X, "z": [1, 0, 1], "c": [[1, 2, 3], [0, 5, 1], [6, 0, 0]], "g": K}
BETA, GAMMA, DIRICHLET = (
    distributions.Beta(2, 3),
    distributions.Gamma(2, 3),
    distributions.Dirichlet(np.array([1, 2, 3])),
)
INVERSE, NORMAL = distributions.InverseGamma(2, 3), distributions.Normal(2, 3)
SUMS = {"x_total": Y.sum(), "n": 3}

CASES = {
    "p ~ Beta(2, 3); z ~ Bernoulli(p)": models.binomial_beta(n=3, x=2, prior=BETA),
    "p ~ Beta(2, 3); k ~ Binomial(6, p)": models.binomial_beta(n=18, x=8, prior=BETA),
    "p ~ Beta(2, 3); k ~ Geometric(p)": models.geometric_beta(x_total=8, n=3, prior=BETA),
    "p ~ Beta(2, 3); k ~ NegativeBinomial(n=4, p=p)": models.negative_binomial_beta(
        r=4, n=3, x=8, prior=BETA
    ),
    "p ~ Dirichlet([1, 2, 3]); g ~ Categorical(p)": models.categorical_dirichlet(
        x=np.ones(3), prior=DIRICHLET
    ),
    "p ~ Dirichlet([1, 2, 3]); c ~ Multinomial(6, p)": models.multinomial_dirichlet(
        x=np.array([7, 7, 4]), prior=DIRICHLET
    ),
    "p ~ Gamma(2, 3); k ~ Poisson(p)": models.poisson_gamma(x_total=8, n=3, prior=GAMMA),
    # Its exponential_gamma adds the total to the shape and the count to the rate, as for a
    # Poisson, so the oracle here is its Gamma likelihood with shape 1.
    "p ~ Gamma(2, 3); y ~ Exponential(p)": models.gamma_known_shape(**SUMS, alpha=1, prior=GAMMA),
    "p ~ Gamma(2, 3); y ~ Gamma(4, p)": models.gamma_known_shape(**SUMS, alpha=4, prior=GAMMA),
    "p ~ Gamma(2, 3); y ~ InverseGamma(4, p)": models.inverse_gamma_known_rate(
        reciprocal_x_total=np.sum(1 / Y), n=3, alpha=4, prior=GAMMA
    ),
    "p ~ Gamma(2, 3); y ~ Pareto(p, 0.1)": models.pareto_gamma(
        n=3, ln_x_total=np.log(Y).sum(), x_m=0.1, prior=GAMMA
    ),
    "p ~ Pareto(2, 1); y ~ Uniform(0, p)": models.uniform_pareto(
        x_max=3.1, n=3, prior=distributions.Pareto(x_m=1, alpha=2)
    ),
    "p ~ Normal(2, 3); y ~ N(p, 5)": models.normal_known_variance(**SUMS, var=5, prior=NORMAL),
    "p ~ Normal(2, 3); y ~ Normal(p, precision=5)": models.normal_known_precision(
        **SUMS, precision=5, prior=NORMAL
    ),
    "p ~ InverseGamma(2, 3); y ~ N(1, p)": models.normal_known_mean(
        **SUMS, x2_total=Y @ Y, mu=1, prior=INVERSE
    ),
    "p ~ InverseGamma(2, 3); y ~ Weibull(2, sqrt(p))": models.weibull_inverse_gamma_known_shape(
        n=3, x_beta_total=Y @ Y, prior=INVERSE
    ),
    "p ~ InverseWishart(5, I); x ~ MvNormal([1, 0], p)": models.multivariate_normal_known_mean(
        X=X, mu=np.array([1, 0]), prior=distributions.InverseWishart(5, np.eye(2))
    ),
}


@pytest.mark.parametrize("text", CASES)
def test_one_unknown(text):
    ours, theirs = gs.Story(text).exact(DATA)["p"], CASES[text].dist
    np.testing.assert_allclose(ours.mean(), theirs.mean())
    np.testing.assert_allclose(ours.var(), theirs.var())


@pytest.mark.parametrize(("family", "y"), [("Normal", Y), ("LogNormal", np.log(Y))])
def test_a_mean_and_a_variance(family, y):
    text = f"v ~ InverseGamma(2, 3); m ~ N(1, v/4); y ~ {family}(m, var=v)"
    ours, prior = (
        gs.Story(text).exact(DATA),
        distributions.NormalInverseGamma(mu=1, alpha=2, beta=3, nu=4),
    )
    theirs = models.normal(x_total=y.sum(), x2_total=y @ y, n=3, prior=prior)
    variance = theirs.beta / (theirs.alpha - 1)
    moments = ours["v"].mean(), ours["m"].mean(), ours["m"].var()
    assert moments == pytest.approx((variance, theirs.mu, variance / theirs.nu))


def test_a_regression():
    ours = gs.Story("v ~ InverseGamma(2, 3); w ~ N(1, v*I); y ~ N(w·x, v)").exact(DATA)
    prior = distributions.NormalInverseGamma(
        mu=np.ones(2), alpha=2, beta=3, delta_inverse=np.eye(2)
    )
    theirs = models.linear_regression(X=X, y=Y, prior=prior)
    np.testing.assert_allclose(ours["w"].mean(), theirs.mu)
    np.testing.assert_allclose(ours["w"].var(), np.diag(theirs.delta_inverse) * ours["v"].mean())
    assert ours["v"].mean() == pytest.approx(theirs.beta / (theirs.alpha - 1))


def test_a_mean_vector_with_its_covariance_known_or_not():
    cov = np.array([[2.0, 1], [1, 3]])
    ours = gs.Story("m ~ Normal(1, I); x ~ MvNormal(m, C)", {"C": cov}).exact(DATA)
    prior = distributions.MultivariateNormal(np.ones(2), np.eye(2))
    theirs = models.multivariate_normal_known_covariance(n=3, x_bar=X.mean(0), cov=cov, prior=prior)
    np.testing.assert_allclose(
        [ours["m"].mean(), ours["m"].var()], [theirs.mu, np.diag(theirs.cov)]
    )
    text = "S ~ InverseWishart(5, I); m ~ MvNormal([1, 1], S/2); x ~ MvNormal(m, S)"
    ours, prior = (
        gs.Story(text).exact(DATA),
        distributions.NormalInverseWishart(np.ones(2), 2, 5, np.eye(2)),
    )
    theirs = models.multivariate_normal(X=X, prior=prior)
    np.testing.assert_allclose(ours["S"].mean(), theirs.psi / (theirs.nu - 3))
    np.testing.assert_allclose(ours["m"].mean(), theirs.mu)
    np.testing.assert_allclose(ours["m"].var(), np.diag(ours["S"].mean()) / theirs.kappa)
