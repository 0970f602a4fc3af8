import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from applied_data import close, mle, rows
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import genstory as gs
from genstory.workflow.quantities.intervals import Scale

PROBIT = 'p = Phi(a + c[g] + b*x + h*d); hit ~ Bernoulli(p); c["a"] = 0'
NEW = pd.DataFrame({"x": [-1.0, 2.5], "d": [1, 0], "g": ["c", "a"]}, index=["one", "two"])
FOUR = ["estimate", "se", "low", "high"]


@pytest.mark.parametrize(
    ("value", "bounds", "expected"),
    [
        (0.5, (0, 1), special.expit([-4, 4])),  # the logit's slope at a half is 4
        (-2, (-np.inf, 0), -2 * np.exp([0.5, -0.5])),
        (3, (1, np.inf), 1 + 2 * np.exp([-0.5, 0.5])),
        (0, (0, np.inf), [0, 1]),
    ],
)
def test_a_wald_interval_stays_within_the_bounds(value, bounds, expected):
    close(Scale(*map(float, bounds)).interval(np.array([value]), np.ones(1)), expected)


@pytest.mark.parametrize(
    ("mean", "link"),
    [("Phi({})", sm.families.links.Probit), ("1 - exp(-exp({}))", sm.families.links.CLogLog)],
)
def test_an_interval_is_the_inverse_link_of_the_predictors(mean, link):
    estimate = mle(f"p = {mean.format('a + b*x')}; hit ~ Bernoulli(p)")
    peer = smf.glm("hit ~ x", rows(), family=sm.families.Binomial(link())).fit(method="newton")
    expected = peer.get_prediction(NEW).summary_frame()
    table = estimate.evaluate("p", data=NEW)
    close(table[FOUR], expected, 1e-4)
    assert list(table.index) == ["one", "two"]
    ends = estimate.predict(NEW, draws=2).summary()[["mean_low", "mean_high"]]
    close(ends, expected.iloc[:, 2:], 1e-4)


def test_effects_are_statsmodels():
    peer = smf.probit("hit ~ g + x + d", rows()).fit(disp=False).get_margeff(dummy=True)
    expected = peer.summary_frame().iloc[:, [0, 1, 4, 5]]
    for name in "xd":
        close(mle(PROBIT).effects(name)[FOUR], expected.loc[name], 1e-4)


def test_means_average_the_rows_of_each_group():
    peer = smf.probit("hit ~ g + x + d", rows()).fit(disp=False)
    expected = [peer.predict(rows().assign(g=g, x=1)).groupby(rows()["d"]).mean() for g in "abc"]
    table = mle(PROBIT).means("g", at={"x": 1}, by="d")
    assert table.index.names == ["d", "g"]
    close(table["estimate"], np.transpose(expected))
    assert list(mle(PROBIT).effects("g").index) == ["b - a", "c - a"]


def test_a_groups_covariate_acts_through_its_effect():
    estimate = mle("u[school] ~ Normal(a + c*z, tau); y ~ Normal(u[school] + b*x, s)")
    close(estimate.effects("z")[["estimate", "se"]], [estimate["c"], estimate.se["c"]], 1e-4)
    table = estimate.evaluate("u[school]", data={"school": [0, 99], "z": [rows()["z"].iloc[0], 2]})
    close(table["estimate"], [estimate["u"][0], estimate["a"] + 2 * estimate["c"]])
    assert list(table["status"]) == ["latent"] * 2
    assert estimate.means("school")["se"].isna().all()


def test_a_limit_at_infinity_has_the_residuals_of_its_limit():
    estimate = mle("d ~ StudentT(nu, m, s)")
    assert estimate["nu"] == np.inf
    close(estimate.residuals("quantile"), stats.zscore(rows()["d"]), 1e-4)


def test_a_hidden_class_is_summed_out_of_the_mean():
    estimate = mle("k ~ Bernoulli(sigmoid(a + b*x)); n ~ Poisson(k*rate)")
    share = special.expit(estimate["a"] + estimate["b"] * rows()["x"])
    close(estimate.fitted(), share * estimate["rate"])
    slope = np.mean(share * (1 - share)) * estimate["b"] * estimate["rate"]
    close(estimate.effects("x")["estimate"], slope)


def test_ordered_labels_have_a_probability_each():
    estimate = mle("grade ~ OrderedLogistic(b*x, cuts)")
    peer = OrderedModel(rows()["grade"], rows()[["x"]], distr="logit").fit(method="newton", disp=0)
    close(estimate.fitted(), peer.predict(), 1e-4)
    slopes = (peer.predict(rows()[["x"]] + 1e-5) - peer.predict(rows()[["x"]] - 1e-5)) / 2e-5
    close(estimate.effects("x")["estimate"], slopes.mean(), 1e-3)


def test_a_transformed_outcome_is_answered_on_the_datas_scale():
    estimate = mle("log(wait) ~ Normal(a + b*x, s)")
    law = stats.lognorm(estimate["s"], scale=np.exp(estimate["a"] + estimate["b"] * rows()["x"]))
    close(estimate.fitted(), law.mean())
    close(estimate.residuals("pearson"), (rows()["wait"] - law.mean()) / law.std())
    close(estimate.residuals("quantile"), stats.norm.ppf(law.cdf(rows()["wait"])))
    table = estimate.survival(rows()[:2], [-1, 0.5, 3])
    close(table["estimate"], law.sf([[-1], [0.5], [3]]).T[:2])
    falling = mle("1/wait ~ Gamma(k, r)")
    expected = stats.invgamma(falling["k"], scale=falling["r"])
    close(falling.survival(1, [2])["estimate"], expected.sf(2))
    close(falling.residuals("quantile"), stats.norm.ppf(expected.cdf(rows()["wait"])))


def test_residuals_are_statsmodels_over_the_dispersion():
    estimate = mle("wait ~ Gamma(k, k/exp(a + b*x))")
    peer = smf.glm("wait ~ x", rows(), family=sm.families.Gamma(sm.families.links.Log())).fit(
        tol=1e-13
    )
    close(estimate.residuals("deviance"), peer.resid_deviance * estimate["k"] ** 0.5, 1e-4, 1e-5)
    close(estimate.residuals("pearson"), peer.resid_pearson * estimate["k"] ** 0.5, 1e-4, 1e-5)
    pd.testing.assert_index_equal(estimate.residuals().index, rows().index)


def test_a_censored_or_truncated_row_has_a_quantile_residual_in_its_range():
    estimate = mle("wait ~ Exponential(r) truncated(0.01, inf) censored(right_if=d)")
    law, cut = stats.expon(0.01, 1 / estimate["r"]), rows()["d"] == 1
    levels, least = stats.norm.cdf(estimate.residuals("quantile")), law.cdf(rows()["wait"])
    close(levels[~cut], least[~cut])
    assert np.all(levels[cut] > least[cut])
    assert estimate.residuals().isna().equals(cut)


def test_rows_that_lack_an_input_have_no_value_and_count_in_no_average():
    data = rows()
    data.loc[1003, "x"] = data.loc[1005, "y"] = np.nan
    estimate = gs.Story("x ~ Normal(m, w); mu = a + b*x^2; y ~ Normal(mu, s)").mle(data)
    assert list(data.index[estimate.fitted().isna()]) == [1003]
    assert list(data.index[estimate.evaluate("mu")["estimate"].isna()]) == [1003]
    assert list(data.index[estimate.residuals().isna()]) == [1003, 1005]
    close(estimate.effects("x")["estimate"], 2 * estimate["b"] * data["x"].mean())


def test_a_series_has_no_fitted_value_before_its_lags_and_no_interval_beyond_one_step():
    estimate = mle("y[t] ~ Normal(a + b*y[t-2], s)")
    assert list(estimate.fitted().isna()[:4]) == [True, True, False, False]
    table = estimate.predict(3, draws=10).summary()
    assert list(table["mean_low"].isna()) == [False, False, True]


def test_what_the_data_leave_open_has_no_number_and_the_rest_does():
    estimate, peer = mle("n ~ Poisson(exp(a + c[g]))"), rows().groupby("g")["n"]
    assert estimate.evaluate("exp(a)")["status"].tolist() == ["not_unique"]
    close(
        estimate.means("g")[["estimate", "se"]],
        np.c_[peer.mean(), np.sqrt(peer.mean() / peer.size())],
    )


@pytest.mark.parametrize(
    ("text", "call", "cause"),
    [
        (PROBIT, lambda x: x.evaluate("exp(bb)"), "bb is not in the story"),
        (PROBIT, lambda x: x.evaluate("p", data={"x": [1]}), "the new rows lack"),
        (PROBIT, lambda x: x.effects("y"), "Choose among"),
        (PROBIT, lambda x: x.means("x"), "values="),
        (PROBIT, lambda x: x.means("d", at={"g": "z"}), "a, b and c"),
        (PROBIT, lambda x: x.fitted(using="posterior"), "MLE alone"),
        (PROBIT, lambda x: x.residuals("raw"), "Choose response"),
        ("y ~ Normal(a + b*(x > 0), s)", lambda x: x.effects("x"), "no slope"),
        ("y ~ Normal(a + b*town + c*(town >= 3), s)", lambda x: x.effects("town"), "no slope"),
        ("y ~ Normal(m, s); n ~ Poisson(r)", lambda x: x.fitted(), "outcome="),
    ],
)
def test_a_question_with_no_answer_names_its_cause(text, call, cause):
    with pytest.raises(gs.GenstoryError, match=cause):
        call(mle(text))


@pytest.fixture(scope="module")
def fit():
    text = "u[school] ~ Normal(0, tau); tau ~ HalfNormal(1); y ~ Normal(a + u[school] + b*x, s)"
    return gs.Story(text).fit(rows(), seed=1, draws=200, chains=2, progress=False)


def test_a_fit_answers_from_its_draws(fit):
    draws = fit.idata["posterior"]
    ratio = (draws["tau"] / draws["s"]).values
    close(fit.draws_of("tau/s"), ratio)
    close(
        fit.evaluate("tau/s", prob=0.8)[FOUR],
        [ratio.mean(), ratio.std(ddof=1), *np.quantile(ratio, [0.1, 0.9])],
    )
    close(fit.effects("x")["estimate"], draws["b"].mean())
    mean = draws.mean(("chain", "draw")).to_dataset()
    expected = (
        float(mean["a"]) + mean["u"].values[rows()["school"]] + float(mean["b"]) * rows()["x"]
    )
    close(fit.fitted(), expected)
    assert fit.draws_of("u[school]", data={"school": [0, 99]}).shape == (2, 200, 2)
    assert np.corrcoef(fit.residuals("deviance"), fit.residuals("quantile"))[0, 1] > 0.999


def test_a_group_that_is_resampled_twice_counts_as_two(fit):
    resampled = fit.bootstrap(40, by="school", answers="mle", seed=1, progress=False)
    table = resampled.summary().xs("mle", level=1)
    clustered = mle(
        "u[school] ~ Normal(0, tau); y ~ Normal(a + u[school] + b*x, s)", errors="robust"
    )
    # An sd of 40 values is within half of its target but for a chance of 1e-5.
    close(table.loc[["a", "tau"], "bootstrap_se"], [clustered.se["a"], clustered.se["tau"]], 0.5)
    assert not resampled.notices


def test_a_ratio_with_no_posterior_mean_has_its_interval_alone():
    story = gs.Story("a, b ~ Normal(0, 1); y ~ Normal(a, 1); z ~ Normal(b, 1)")
    fit = story.fit({"y": [0], "z": [0]}, seed=1, sampler="exact", progress=False)
    (row,) = fit.evaluate("a/b", prob=0.5).itertuples()
    assert (row.status, np.isnan(row.estimate), np.isnan(row.se)) == ("heavy_tails", True, True)
    close([row.low, row.high], stats.cauchy.interval(0.5), 0, 0.2)  # 4.6 Monte Carlo errors
