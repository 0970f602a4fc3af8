import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from applied_data import close, mle, rows
from scipy import stats

import genstory as gs

MIXED = "u[school] ~ Normal(0, tau); y ~ Normal(a + u[school] + b*x + c*z, s)"


def test_with_no_latents_it_is_least_squares():
    peer = smf.ols("y ~ x + g", rows()).fit()
    estimate = mle('y ~ Normal(a + c[g] + b*x, s); c["a"] = 0', reml=True)
    table = estimate.summary().loc[["a", "c[b]", "c[c]", "b"]]
    close(table[["se", "p", "low", "high"]], np.c_[peer.bse, peer.pvalues, peer.conf_int()])
    close([estimate["s"] ** 2, *table["df"]], [peer.scale, *[peer.df_resid] * 4])
    close(estimate.test("c = 0", method="wald").p, peer.f_test(np.eye(4)[1:3]).pvalue, 1e-4)
    new = pd.DataFrame({"x": [2.0], "g": ["b"]})
    ends = estimate.predict(new, draws=2).summary()[["mean_low", "mean_high"]]
    close(ends, peer.get_prediction(new).conf_int())


@pytest.mark.parametrize(
    "text",
    [
        MIXED,
        "u[school] ~ Normal(a + c*z, tau); y ~ Normal(u[school] + b*x, s)",
        "u[school] ~ Normal(0, 1); tau > 0; y ~ Normal(a + tau*u[school] + b*x + c*z, s)",
    ],
)
def test_every_spelling_of_a_mixed_model_is_statsmodels(text):
    peer = smf.mixedlm("y ~ x + z", rows(), groups="school").fit(method="bfgs", gtol=1e-9)
    estimate = mle(text, reml=True)
    close([estimate[name] for name in "abc"], peer.fe_params)
    close([estimate["tau"] ** 2, estimate["s"] ** 2], [peer.cov_re.iloc[0, 0], peer.scale], 1e-4)
    close(estimate.log_likelihood, peer.llf, 1e-8)


def test_two_spreads_give_welchs_test():
    estimate = mle("y ~ Normal(m[d], s[d])", reml=True)
    peer = stats.ttest_ind(*(part for _, part in rows().groupby("d")["y"]), equal_var=False)
    close(estimate.test("m[0] = m[1]", method="wald").p, peer.pvalue, 1e-4)
    close(estimate.evaluate("m[0] - m[1]")[["low", "high"]], peer.confidence_interval())


def test_a_balanced_design_has_the_df_of_its_anova():
    balanced = rows().assign(school=np.arange(240) // 10)
    estimate = gs.Story("u[school] ~ Normal(m, tau); y ~ Normal(u[school], s)").mle(
        balanced, reml=True
    )
    means = balanced.groupby("school")["y"].mean()
    close(estimate.summary().loc["m", ["df", "se"]], [23, means.sem()], 1e-4)


def test_a_spread_at_zero_leaves_least_squares():
    data = {"g": [0, 0, 1, 1, 2, 2], "y": [1, 3, 0, 4, 1.5, 2.6]}
    estimate = gs.Story("u[g] ~ Normal(m, tau); y ~ Normal(u[g], s)").mle(data, reml=True)
    assert estimate.status["tau"] == "boundary"
    close(estimate.summary().loc["m", ["se", "df"]], [stats.sem(data["y"]), 5], 1e-4)


def test_an_unidentified_design_counts_its_rank():
    estimate, peer = (
        mle("y ~ Normal(a + c[g] + b*x, s)", reml=True),
        smf.ols("y ~ g + x", rows()).fit(),
    )
    assert estimate.status["a"] == "not_unique"
    close([estimate["s"] ** 2, estimate.se["b"]], [peer.scale, peer.bse["x"]])
    close(estimate.evaluate('c["b"] - c["a"]')["se"], peer.bse["g[T.b]"])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("n ~ Poisson(exp(a + b*x))", {}, "plain Normal"),
        ("y ~ Normal(a*exp(b*x), s)", {}, "linear"),
        ("y ~ Normal(a, exp(a))", {}, "a mean and a spread"),
        ("y ~ Normal(a + b*x, s); b > 0", {}, "bounds it"),
        ("y ~ Normal(a + b*x, s)", {"penalty": "b^2"}, "penalised"),
        ("y ~ Normal(a + b*x, s)", {"errors": "robust"}, "not both"),
    ],
)
def test_it_is_refused_where_it_is_not_defined(text, options, cause):
    with pytest.raises(gs.GenstoryError, match=cause):
        mle(text, reml=True, **options)


def test_no_profile_is_given_for_another_likelihood():
    with pytest.raises(gs.GenstoryError, match="would ignore REML"):
        mle(MIXED, reml=True).interval("b")


@pytest.mark.parametrize("options", [{"reml": True}, {"errors": "cluster", "cluster": "town"}])
def test_a_saved_fit_keeps_its_method(options, tmp_path):
    text = "y ~ Normal(a + b*x, s)"
    fit = gs.Story(text).fit(rows(), seed=1, sampler="laplace", draws=50, progress=False, **options)
    fit.save(tmp_path / "fit.nc")
    loaded, alone = gs.load(tmp_path / "fit.nc").mle, mle(text, **options)
    assert {name: getattr(loaded, name) for name in options} == options
    pd.testing.assert_frame_equal(loaded.summary(), alone.summary(), rtol=1e-5)
    pd.testing.assert_frame_equal(loaded.effects("x"), alone.effects("x"), rtol=1e-5)
