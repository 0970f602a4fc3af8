"""A hurdle's two lines draw one outcome. Each sampled share is held to 4 standard errors."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import genstory as gs

POSITIVE = "y ~ Poisson(rate) truncated(1, inf)"
SPELLINGS = {
    f"(y > 0) ~ Bernoulli(p); {POSITIVE} weighted(y > 0)": 0.4,
    f"{POSITIVE} weighted(y >= 1); (y == 0) ~ Bernoulli(p)": 0.6,
    f"came = y != 0; came ~ Bernoulli(p); {POSITIVE} weighted(came)": 0.4,
    "(y > 0) ~ Bernoulli(p); y ~ Exponential(rate) weighted(y > 0)": 0.4,
}
ROWS = {"y": [0] * 12 + [1, 2, 3, 2, 4, 3, 2, 1]}
FEW = {"seed": 1, "draws": 200, "chains": 2, "progress": False}


@pytest.fixture(scope="module")
def fit():
    story = gs.Story(f"p ~ Beta(6, 4); rate ~ Gamma(2, 1); {next(iter(SPELLINGS))}")
    return story.fit(ROWS, include=["prior_predictive", "posterior_predictive"], **FEW)


@pytest.mark.parametrize(("text", "p"), SPELLINGS.items())
def test_a_simulation_has_the_zeros(text, p):
    y = gs.Story(text).simulate(4000, {"p": p, "rate": 2}, seed=1)["y"]
    assert (y == 0).mean() == approx(0.6, abs=4 * np.sqrt(0.24 / 4000))


def test_the_mean_at_the_mle_is_that_of_the_data(fit):
    prediction = fit.predict(20, using="mle")
    assert prediction.summary().loc["y", "mean"].to_numpy() == approx(0.9, abs=1e-5)
    assert ((prediction.draws["y"] > 0) == prediction.draws["y > 0"]).all()


def test_replicates_draw_their_own_zeros(fit):
    for group, share in (("prior_predictive", 0.4), ("posterior_predictive", 16 / 30)):
        zeros = (fit.idata[group]["y"] == 0).mean(["chain", "draw"]).values
        assert zeros == approx(share, abs=4.5 * np.sqrt(0.25 / 400))  # of 20 rows


def test_a_score_counts_both_lines(fit):
    rate = fit.mle["rate"]
    chance = 0.6 * 0.4 * stats.poisson.pmf(2, rate) / stats.poisson.sf(0, rate)
    scores = fit.score({"y": [0, 2]}).loc["mle"]
    assert scores["log_loss"] == approx(-np.log(chance) / 2)
    assert scores["rmse"] == approx(np.sqrt((0.9**2 + 1.1**2) / 2))


def test_a_line_that_only_leaves_rows_out_says_so():
    fit = gs.Story(f"{POSITIVE} weighted(y > 0)").fit(ROWS, **FEW)
    prediction = fit.predict(1, using="mle")
    assert prediction.summary()["mean"].item() == approx(2.25)
    assert [notice.kind for notice in prediction.notices] == ["selected"]


def test_the_second_line_may_be_of_the_log():
    story = gs.Story("(y > 0) ~ Bernoulli(p); log(y) ~ Normal(m, s) weighted(y > 0)")
    fit, logs = story.fit(ROWS, **FEW), np.log(ROWS["y"][12:])
    assert (fit.mle["m"], fit.mle["s"]) == approx((logs.mean(), logs.std()), abs=1e-6)
    mean = fit.predict(1, using="mle").summary().loc["y", "mean"].item()
    assert mean == approx(0.4 * np.exp(logs.mean() + logs.var() / 2), abs=1e-5)


def test_the_bootstrap_resamples_zeros_with_the_rest(fit):
    spread = fit.bootstrap(100, seed=1).summary().loc[("p", "mle"), "bootstrap_se"]
    assert spread == approx(np.sqrt(0.24 / 20), rel=4 / np.sqrt(200))
