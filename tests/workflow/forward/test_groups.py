"""ArviZ's groups, comparisons and power scaling, against formulas.

Monte Carlo comparisons allow 4.5 standard errors, or a test level of 1 in 10,000.
"""

import numpy as np
import pytest
from scipy import special, stats

import genstory as gs

X = np.array([0.3, -1.2, 2.2, 0.8, 1.1, -0.4, 1.9, 0.1])
GROUPS = ("prior", "prior_predictive", "posterior_predictive", "log_likelihood")


def normal(sd, data=None, **options):
    story = gs.Story(f"mu ~ Normal(0, {sd}); x ~ Normal(mu, 1)")
    return story.fit(data or {"x": X}, seed=1, sampler="exact", **options)


@pytest.fixture(scope="module")
def wide():
    return normal(2, include=GROUPS)


def test_each_group_has_its_distribution(wide):
    idata, variance = wide.idata, 1 / (8 + 1 / 4)
    distributions = {
        "prior": (idata.prior["mu"], stats.norm(0, 2)),
        "prior predictive": (idata.prior_predictive["x"][..., 0], stats.norm(0, 5**0.5)),
        "its noise": (idata.prior_predictive["x"][..., 0] - idata.prior["mu"], stats.norm()),
        "posterior predictive": (
            idata.posterior_predictive["x"][..., 3],
            stats.norm(X.sum() * variance, (1 + variance) ** 0.5),
        ),
    }
    for name, (draws, distribution) in distributions.items():
        assert stats.kstest(draws.values.ravel(), distribution.cdf).pvalue > 1e-4, name
    wanted = stats.norm.logpdf(X, idata.posterior["mu"].values[..., None])
    np.testing.assert_allclose(idata.log_likelihood["x"], wanted)


def test_the_log_likelihood_sums_out_a_missing_class():
    story = gs.Story("p ~ Beta(2, 2); y ~ Bernoulli(p); x ~ Normal(2*y, 1)")
    data = {"y": [0, 1, None], "x": [0.1, 2.5, 1.2]}
    idata = story.fit(data, seed=1, sampler="laplace", include=GROUPS).idata
    p = idata.posterior["p"].values
    mixed = p * stats.norm.pdf(1.2, 2) + (1 - p) * stats.norm.pdf(1.2)
    np.testing.assert_allclose(idata.log_likelihood["x"][..., 2], np.log(mixed))
    np.testing.assert_allclose(idata.log_likelihood["y"], np.log(np.stack([1 - p, p], -1)))


def test_prior_draws_keep_the_constraints():
    story = gs.Story("a ~ Normal(0, 1); b ~ Normal(0, 1); a < b; x ~ Normal(a + b, 1)")
    prior = story.fit({"x": X}, seed=1, sampler="laplace", include=["prior"]).idata.prior
    assert stats.kstest(prior["b"].values.ravel(), lambda x: special.ndtr(x) ** 2).pvalue > 1e-4


def exact_loo(sd):
    variance = 1 / (7 + sd**-2)
    return stats.norm.logpdf(X, (X.sum() - X) * variance, (1 + variance) ** 0.5).sum()


def test_comparison_agrees_with_leaving_each_row_out(wide):
    comparison = gs.compare({"narrow": normal(0.1), "wide": wide})
    table = comparison.summary()
    evidence = {}
    for name, sd in (("wide", 2), ("narrow", 0.1)):
        # The sum of the rows' log densities has a posterior sd near 1, so 4,000 draws give 0.02.
        assert table.loc[name, "elpd_loo"] == pytest.approx(exact_loo(sd), abs=0.1)
        evidence[name] = stats.multivariate_normal(cov=np.eye(8) + sd**2).logpdf(X)
    assert table["log_evidence"].to_dict() == pytest.approx(evidence)
    assert table["bayes_factor"].min() == pytest.approx(np.exp(-np.ptp(list(evidence.values()))))
    np.testing.assert_allclose(table["bic"], np.log(8) - 2 * stats.norm.logpdf(X, X.mean()).sum())
    assert table["elpd_loo"].is_monotonic_decreasing
    comparison.plot().canvas.draw()


@pytest.mark.parametrize(
    ("rows", "words"),
    [(X[:-1], "different rows"), (X[::-1], "different data"), ([*X[:-1], None], "different rows")],
)
def test_fits_of_other_rows_are_refused(wide, rows, words):
    with pytest.raises(gs.DataError, match=words):
        gs.compare({"a": wide, "b": normal(2, {"x": rows}, draws=50)})


def test_a_count_is_not_compared_with_a_density():
    data = {"x": [1, 2, 4]}
    counts = gs.Story("r ~ Gamma(2, 1); x ~ Poisson(r)").fit(data, 1, sampler="exact", draws=50)
    with pytest.raises(gs.GenstoryError, match="density"):
        gs.compare({"counts": counts, "normal": normal(2, data, draws=50)})


def test_a_discrete_parameter_can_be_compared_and_scaled():
    story = gs.Story("ill ~ Bernoulli(0.3) once; test ~ Bernoulli(0.2 + 0.6*ill)")
    fit = story.fit({"test": [1, 1]}, seed=1)
    one_left_out = (0.3 * 0.64 + 0.7 * 0.04) / (0.3 * 0.8 + 0.7 * 0.2)
    elpd = gs.compare({"a": fit, "b": fit}).summary()["elpd_loo"]
    np.testing.assert_allclose(elpd, 2 * np.log(one_left_out), atol=4.5 * 2 * 0.72 / 4000**0.5)
    assert fit.sensitivity().loc["ill", "likelihood"] > 0


def test_power_scaling_finds_a_prior_in_conflict(wide):
    assert wide.sensitivity().loc["mu", "diagnosis"] == "✓"
    assert "conflict" in normal(0.3, {"x": X + 5}).sensitivity().loc["mu", "diagnosis"]
