"""A fit's draws and its model, in PyMC's own functions."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import genstory as gs
from genstory.library.foreign.interpreter import without_compiler

RANDOM = np.random.default_rng(2)
Y, GAP = RANDOM.lognormal(size=12), np.where(np.arange(12) % 5, RANDOM.normal(size=12), np.nan)
DATA = {"y": Y, "w": np.arange(12) % 3, "gap": GAP, "g": list("abc") * 4, "k": [1, 2, 5] * 4}
COUNTS, PRESENT = DATA["w"] > 0, ~np.isnan(GAP)
QUIET = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def fitted(text):
    story = gs.Story(f"m ~ Normal(0, 1); {text}")
    idata = story.posterior(DATA, draws=100, chains=1, seed=1, sampler="laplace")
    return story.to_pymc(DATA), idata, idata["posterior"].to_dataset().isel(chain=0)


def filled(draws):
    gap = np.tile(GAP, (100, 1))
    gap[:, ~PRESENT] = draws["gap_unobserved"]
    return gap


LINES = {
    "y ~ Normal(m, 1) weighted(w)": lambda m, _: (DATA["w"] * stats.norm.logpdf(Y, m))[:, COUNTS],
    "log(y) ~ Normal(m, 1)": lambda m, _: stats.lognorm.logpdf(Y, 1, scale=np.exp(m)),
    "y ~ Gamma(2, exp(m)) censored(right_if=w > 0)": lambda m, _: np.where(
        COUNTS, stats.gamma.logsf(Y, 2, scale=np.exp(-m)), stats.gamma.logpdf(Y, 2, 0, np.exp(-m))
    ),
    "y[t] ~ Normal(m*y[t-1], 1)": lambda m, _: stats.norm.logpdf(Y[1:], m * Y[:-1]),
    "gap ~ Normal(m, 1); y ~ Normal(gap, 1)": lambda m, d: stats.norm.logpdf(Y, filled(d)),
    "u[g] ~ Normal(m, 1); u['a'] = 0; y ~ Normal(u[g], 1)": lambda m, d: stats.norm.logpdf(
        Y, np.tile(d["u"], 4)
    ),
    "[a[g], b[g]] ~ MvNormal(0, I); y ~ Normal(m + a[g] + b[g]*w, 1)": lambda m, d: (
        stats.norm.logpdf(Y, m + np.tile(d["a"], 4) + np.tile(d["b"], 4) * DATA["w"])
    ),
}


@pytest.mark.parametrize("text", LINES)
@without_compiler()
def test_the_log_likelihood_of_pymc_is_each_rows_whole_density(text):
    model, idata, draws = fitted(text)
    terms = pm.compute_log_likelihood(idata, model=model, **QUIET)["log_likelihood"]["y"][0]
    np.testing.assert_allclose(terms, LINES[text](draws["m"].values[:, None], draws), rtol=1e-7)


@without_compiler()
def predicted(text, name):
    model, idata, draws = fitted(text)
    told = pm.sample_posterior_predictive(idata, model, random_seed=1, **QUIET)
    return told["posterior_predictive"][name].values[0], draws


def test_a_transformed_outcome_is_predicted_on_its_own_scale():
    y, draws = predicted("log(y) ~ Normal(m, 1)", "y")
    residuals = np.log(y) - draws["m"].values[:, None]
    assert stats.kstest(residuals.ravel(), "norm").pvalue > 1e-4  # the rate of false alarms


def test_labels_that_are_numbers_are_predicted_as_themselves():
    k, _ = predicted("c ~ Normal(0, 2); k ~ OrderedLogistic(m, c)", "k")
    assert set(k.ravel()) == {1, 2, 5}


@without_compiler()
def test_an_ordered_prior_is_drawn_in_order_or_refused():
    def prior(means):
        story = gs.Story(f"c ~ Normal({means}, 2); k ~ OrderedLogistic(y, c)")
        return pm.sample_prior_predictive(20, model=story.to_pymc(DATA), random_seed=1)["prior"]

    assert np.all(np.diff(prior(0)["c"]) > 0)
    with pytest.raises(NotImplementedError):
        prior([0, 1])


def test_the_log_likelihood_group_has_only_the_rows_that_count():
    story = gs.Story("m ~ Normal(0, 1); gap ~ Normal(m, 1) weighted(w)")
    fit = story.fit(DATA, 1, draws=10, chains=1, sampler="laplace", include=["log_likelihood"])
    rows = fit.idata["log_likelihood"]["gap_row"].values
    assert (
        rows.tolist() == np.flatnonzero(COUNTS & PRESENT).tolist() == [*fit.model.coords["gap_row"]]
    )
