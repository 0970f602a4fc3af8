import numpy as np
import pytest
import statsmodels.formula.api as smf
from applied_data import close, mle, rows
from scipy import stats

import genstory as gs

LOGIT = 'hit ~ Bernoulli(sigmoid(a + c[g] + b*x + h*d)); c["a"] = 0'
MIXED = "u[school] ~ Normal(0, tau); n ~ Poisson(exp(a + b*x + u[school]))"


def logit(terms, offset=0.0):
    return smf.logit(f"hit ~ {terms}", rows(), offset=offset * rows()["x"]).fit(disp=False)


def test_the_table_is_statsmodels():
    peer, table = logit("g + x + d"), mle(LOGIT).summary(prob=0.9)
    expected = np.c_[peer.params, peer.bse, peer.conf_int(0.1), peer.tvalues, peer.pvalues]
    shown = table.loc[["a", "c[b]", "c[c]", "b", "h"]]
    close(shown[["estimate", "se", "low", "high", "statistic", "p"]], expected)
    assert np.isnan(table.loc["c[a]", "p"])


def test_an_estimate_that_does_not_exist_has_no_p():
    estimate = gs.Story("y ~ Bernoulli(sigmoid(b*x))").mle({"x": [-1, 1, 2], "y": [0, 1, 1]})
    assert estimate.summary()[["se", "low", "high", "p"]].isna().all(axis=None)
    with pytest.raises(gs.GenstoryError, match="status is diverges"):
        estimate.test("b = 0", method="wald")
    close(estimate.test("b = 0").statistic, 6 * np.log(2))
    assert estimate.effects("x")["se"].isna().all()


@pytest.mark.parametrize(
    ("null", "terms", "offset", "df"),
    [
        ("c = 0", "x + d", 0, 2),
        ("b = h = 0", "g", 0, 2),
        ("b = 0\nb = 0", "g + d", 0, 1),
        ('c["b"] == c["c"]', "I(g != 'a') + x + d", 0, 1),
        ("exp(b) = 2", "g + d", np.log(2), 1),
        ("b + h = 1", "g + I(d - x)", 1, 1),
        ("b/h = -2; c = 0", "I(d - 2*x)", 0, 3),
    ],
)
def test_the_likelihood_ratio_is_that_of_the_smaller_regression(null, terms, offset, df):
    test, statistic = mle(LOGIT).test(null), 2 * (logit("g + x + d").llf - logit(terms, offset).llf)
    close([test.statistic, test.df, test.p], [statistic, df, stats.chi2.sf(statistic, df)], 1e-4)


def test_walds_is_statsmodels():
    peer = logit("g + x + d").wald_test("g[T.b] = 0, g[T.c] = 0, x = d", scalar=True)
    test = mle(LOGIT).test("c = 0; b = h", method="wald")
    close([test.statistic, test.df, test.p], [peer.statistic, 3, peer.pvalue], 1e-4)


@pytest.mark.parametrize("null", ["tau = 0", "tau^2 = 0"])
def test_a_spread_at_zero_halves_p(null):
    text = "u[school] ~ Normal(0, tau); hit ~ Bernoulli(sigmoid(a + b*x + u[school]))"
    statistic = 2 * (mle(text).log_likelihood - logit("x").llf)
    smaller = mle("hit ~ Bernoulli(sigmoid(a + b*x))")
    for test in (mle(text).test(null), gs.likelihood_ratio(smaller, mle(text))):
        close([test.statistic, test.p], [statistic, stats.chi2.sf(statistic, 1) / 2], 1e-4, 0)
        assert "edge" in str(test)


def test_a_spread_that_is_estimated_at_zero_has_p_one():
    data = {"g": [0, 0, 1, 1, 2, 2], "y": [1, 3, 0, 4, 1.5, 2.6]}
    assert (
        gs.Story("u[g] ~ Normal(m, tau); y ~ Normal(u[g], s)").mle(data).test("tau = 0").p > 0.999
    )


@pytest.mark.parametrize(
    ("text", "null", "cause"),
    [
        (LOGIT, "bb = 0", "Did you mean b"),
        (LOGIT, "b > 0", "not an equation"),
        (LOGIT, "b*x = 0", "parameters alone"),
        (LOGIT, "b = 0; b = 1", "two values"),
        (LOGIT, 'c["a"] = 0', "says so already"),
        (LOGIT, "exp(b) = -1", "does not allow"),
        (MIXED, "u = 0", "latent"),
        ("wait ~ Uniform(0, top)", "top = 99", "extremes"),
        ("y ~ Mixture([p, 1 - p], [Normal(a, s), Normal(b, s)])", "a = b", "drops out"),
        ("k ~ DiscreteUniform(1, 7); y ~ Normal(where(town < k, a, b), s)", "a = b", "drops out"),
        ("wait ~ Normal(c + a*exp(k*x), s)", "a = 0", "drops out"),
    ],
)
def test_a_null_with_no_meaning_is_refused(text, null, cause):
    with pytest.raises(gs.GenstoryError, match=cause):
        mle(text).test(null)


def test_estimates_are_compared_by_their_criteria():
    small = mle("hit ~ Bernoulli(sigmoid(a + b*x))")
    table = gs.compare({"small": small, "large": mle(LOGIT)}).summary().loc[["small", "large"]]
    peers = [logit("x"), logit("g + x + d")]
    close(table[["log_likelihood", "aic", "bic"]], [[x.llf, x.aic, x.bic] for x in peers])
    assert gs.likelihood_ratio(small, mle(LOGIT)).df == 3


def test_unlike_likelihoods_are_not_compared():
    line, flat = "y ~ Normal(a + b*x, s)", "y ~ Normal(a, s)"
    pairs = {
        "different rows": (gs.Story(flat).mle(rows()[1:]), mle(line)),
        "fewer parameters": (mle(line), mle(flat)),
        "different means": (mle(flat, reml=True), mle(line, reml=True)),
        "with a plain one": (mle(flat), mle(line, reml=True)),
        "a prior or a penalty": (mle(flat), mle(line, penalty="b^2")),
        "sandwich": (mle(flat), mle(line, errors="robust")),
        "fits better": (mle(line), mle("y ~ Normal(a + b*d + c*town, s)")),
    }
    for cause, pair in pairs.items():
        with pytest.raises(gs.GenstoryError, match=cause):
            gs.likelihood_ratio(*pair)
