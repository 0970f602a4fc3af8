"""Hurdles, zero inflation, interval censoring and effects that sum to zero."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from applied_data import close, mle, rows
from scipy import stats
from statsmodels.discrete.truncated_model import TruncatedLFPoisson

import genstory as gs

RATE = "exp(a + b*x)"
WAITS = "t ~ Weibull(k, s) censored(between=[left, right])"


def waits():
    """Exact, in an interval, open on the left, and open on the right, in turn."""
    wait, kind = rows()["wait"].to_numpy(), np.arange(240) % 4
    left = np.select([kind == 0, kind == 2], [wait, np.nan], np.floor(wait))
    right = np.select([kind == 0, kind == 3], [wait, np.nan], np.ceil(wait))
    return pd.DataFrame({"left": left, "right": right})


def log_mass(law, ends):
    left, right = ends["left"].fillna(-np.inf), ends["right"].fillna(np.inf)
    exact = left == right
    return (
        law.logpdf(left[exact]).sum() + np.log(law.cdf(right[~exact]) - law.cdf(left[~exact])).sum()
    )


@pytest.mark.parametrize(
    "law",
    [
        f"Hurdle(p, Poisson({RATE}))",
        f"Mixture([1 - p, p], [Point(0), Poisson({RATE}) truncated(1, inf)])",
    ],
)
def test_a_hurdle_is_a_coin_and_a_truncated_count(law):
    estimate, seen = mle(f"n ~ {law}"), rows().query("n > 0")
    peer = TruncatedLFPoisson(seen["n"], sm.add_constant(seen["x"])).fit(method="newton", disp=0)
    close([estimate["p"], estimate["a"], estimate["b"]], [len(seen) / 240, *peer.params])
    rate = np.exp(estimate["a"] + estimate["b"] * rows()["x"])
    mean = estimate["p"] * rate / -np.expm1(-rate)
    close(estimate.fitted(), mean)
    close(estimate.residuals("pearson"), (rows()["n"] - mean) / np.sqrt(mean * (1 + rate - mean)))


def test_zero_inflation_is_statsmodels():
    data = rows().assign(n=lambda x: x["n"] * x["hit"])
    peer = sm.ZeroInflatedPoisson(data["n"], sm.add_constant(data["x"]))
    estimate = gs.Story(f"n ~ ZeroInflated(psi=p, dist=Poisson({RATE}))").mle(data)
    point = [stats.logistic.ppf(1 - estimate["p"]), estimate["a"], estimate["b"]]
    close(estimate.log_likelihood, peer.loglike(np.array(point)))
    close(peer.score(np.array(point)), np.zeros(3), 0, 1e-5)


def test_a_truncated_component_is_drawn_within_its_bounds():
    story = gs.Story("y ~ Hurdle(0.7, Normal(0, 2) truncated(1, 3))")
    drawn = story.simulate(2000, seed=1)["y"]
    law = stats.truncnorm(0.5, 1.5, scale=2)
    # Each fails by chance once in 10,000.
    assert stats.binomtest(int((drawn == 0).sum()), 2000, 0.3).pvalue > 1e-4
    assert stats.kstest(drawn[drawn != 0], law.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("text", "values", "law"),
    [
        (WAITS, {"k": 1.5, "s": 2}, stats.weibull_min(1.5, scale=2)),
        (WAITS.replace("t ~ Weibull", "log(t) ~ Normal"), {"k": 0, "s": 1}, stats.lognorm(1)),
    ],
)
def test_an_interval_has_the_mass_between_its_ends(text, values, law):
    for ends in (waits(), waits().fillna({"left": -np.inf, "right": np.inf}).assign(t=1)):
        close(gs.Story(text).log_likelihood(ends, values), log_mass(law, ends))


def test_the_mle_of_intervals_is_scipys():
    ends = waits().fillna({"left": -np.inf, "right": np.inf})
    shape, _, scale = stats.weibull_min.fit(
        stats.CensoredData.interval_censored(*ends.T.values), floc=0
    )
    estimate = gs.Story(WAITS).mle(
        pd.concat([waits(), pd.DataFrame({"left": [np.nan]})], ignore_index=True)
    )
    close([estimate["k"], estimate["s"]], [shape, scale], 1e-4)
    close(
        estimate.predict(1).summary()["mean"].iloc[0],
        stats.weibull_min(shape, scale=scale).mean(),
        1e-4,
    )


def test_an_interval_of_counts_leaves_out_its_left_end():
    story = gs.Story("k ~ Poisson(r) censored(between=[left, right])")
    expected = np.log(stats.poisson(2).pmf([2, 3]).sum() * stats.poisson(2).pmf(4))
    close(story.log_likelihood({"left": [1, 4], "right": [3, 4]}, {"r": 2}), expected)


def test_effects_that_sum_to_zero_are_sum_contrasts():
    estimate = mle("y ~ Normal(m + c[g] + b*x, s); sum(c) = 0", reml=True)
    peer = smf.ols("y ~ C(g, Sum) + x", rows()).fit()
    last = peer.t_test([0, -1, -1, 0])
    close(estimate["c"], [*peer.params[1:3], *last.effect])
    close(estimate.se["c"], [*peer.bse[1:3], *np.ravel(last.sd)])
    assert estimate.test("c = 0").df == 2
    with pytest.raises(gs.DataError, match="a new label would change the sum over c"):
        estimate.predict({"g": ["z"], "x": [0]})


def test_their_normal_prior_is_the_zero_sum_normal():
    story = gs.Story("c[g] ~ Normal(0, tau); sum(c[g]) = 0; y ~ Normal(m + c[g], 1)")
    design = pd.get_dummies(rows()["g"]).to_numpy(float)
    law = stats.multivariate_normal(
        np.zeros(240), 4 * design @ (np.eye(3) - 1 / 3) @ design.T + np.eye(240)
    )
    close(story.log_likelihood(rows(), {"m": 0, "tau": 2}), law.logpdf(rows()["y"]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n ~ Hurdle(p)", "a probability and a distribution"),
        ("n ~ Hurdle(p, Poisson(r) truncated(d, inf))", "two fixed numbers"),
        ("t ~ Normal(m, s) censored(between=[x, y])", "is above the y of its row"),
        ("t ~ Normal(m, s) censored(between=[x])", "two ends"),
        ("y ~ Normal(m, s) censored(between=[y, y])", "its own bound"),
        ("y ~ Normal(m + c[g], s); sum(c) = 0; c['a'] = 0", "no bound or pin"),
        ("y ~ Normal(c[g, d], s); sum(c) = 0", "one vector"),
        ("c[g] ~ Laplace(0, 1); y ~ Normal(m + c[g], s); sum(c) = 0", "Normal about 0"),
    ],
)
def test_a_misuse_names_its_cause(text, cause):
    with pytest.raises(gs.GenstoryError, match=cause):
        mle(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (f"p ~ Beta(1, 1); n ~ Hurdle(p, Poisson({RATE}))", "n"),
        (WAITS, "t"),
        ("c[g] ~ Normal(0, 1); y ~ Normal(m + c[g], s); sum(c) = 0", "y"),
    ],
)
def test_each_form_is_sampled_saved_and_taken_up_by_pymc(text, outcome, tmp_path):
    import pymc as pm

    data = rows().reset_index(drop=True).join(waits())
    gs.Story(text).fit(data, seed=1, progress=False).save(tmp_path / "fit.nc")
    fit = gs.load(tmp_path / "fit.nc")
    assert all(check.passed for check in fit.checks)
    assert "pymc" in [check.name for check in fit.checks]
    drawn = pm.sample_posterior_predictive(fit.idata, fit.model, random_seed=1, progressbar=False)
    # The mean of a million draws, whose Monte Carlo error is 0.003 or less.
    close(drawn["posterior_predictive"][outcome].mean(), fit.fitted().mean(), 0, 0.02)
    assert np.isfinite(fit.score(data[:20])["log_loss"]).all()
    assert fit.predict(data[["x", "g"]][:2]).names[0] == outcome
    fit.report(tmp_path / "fit.html")


def test_effects_that_sum_to_zero_can_be_given():
    story, data = gs.Story("y ~ Normal(m + c[g], s); sum(c) = 0"), {"g": list("abca")}
    values, y = {"m": 1, "c": {"a": 2, "b": -0.5, "c": -1.5}, "s": 1e-6}, [3, 0.5, -0.5, 3]
    assert np.allclose(story.simulate(data=data, values=values, seed=1)["y"], y, atol=1e-4)
    height = story.log_likelihood(data | {"y": [2, 1, 0, 3]}, values | {"s": 2})
    assert height == pytest.approx(stats.norm.logpdf([2, 1, 0, 3], y, 2).sum())
    with pytest.raises(gs.GenstoryError, match="must sum to zero"):
        story.log_likelihood(data | {"y": y}, values | {"c": [1, 1, 0]})
