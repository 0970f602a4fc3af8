import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from applied_data import close, mle, rows
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import genstory as gs

COUNTS = 'n ~ Poisson(exp(a + c[g] + b*x)); c["a"] = 0'
NAMES = ["a", "c[b]", "c[c]", "b"]
MIXED = "u[school] ~ Normal(0, tau); y ~ Normal(a + u[school] + b*x, s)"


def by_differences(log_likelihoods, point):
    scores = approx_fprime(point, log_likelihoods, centered=True)
    bread = np.linalg.inv(approx_hess(point, lambda x: log_likelihoods(x).sum()))
    return np.sqrt(np.diag(bread @ scores.T @ scores @ bread))


def test_robust_and_clustered_errors_are_statsmodels():
    peer = smf.glm("n ~ g + x", rows(), family=sm.families.Poisson())
    close(mle(COUNTS, errors="robust").summary().loc[NAMES, "se"], peer.fit(cov_type="HC0").bse)
    plain = peer.fit(
        cov_type="cluster", cov_kwds={"groups": rows()["town"], "use_correction": False}
    )
    clustered = mle(COUNTS, errors="cluster", cluster="town")
    close(clustered.summary().loc[NAMES, "se"], plain.bse * np.sqrt(8 / 7))
    assert "only 8 clusters" in str(clustered)
    assert clustered.test("b = 0").method == "wald"


def test_a_frequency_stands_for_its_rows():
    table = rows().groupby(["hit", "d"]).size().rename("count").reset_index()
    text = "hit ~ Bernoulli(Phi(a*d + 0.1))"
    weighted = gs.Story(text + " weighted(count)").mle(table, errors="robust")
    close(weighted.se["a"], mle(text, errors="robust").se["a"])


def test_independent_blocks_of_the_same_rows_are_correlated():
    estimate = mle("y ~ Normal(m, 1); n ~ Poisson(r)", errors="robust")
    close(estimate.covariance.loc["m", "r"], rows()[["y", "n"]].cov(ddof=0).iloc[0, 1] / 240)


def test_the_scores_of_a_mixed_model_are_those_of_its_groups():
    estimate, groups = mle(MIXED, errors="robust"), [part for _, part in rows().groupby("school")]

    def log_likelihoods(point):
        a, b, tau, s = point
        laws = (
            stats.multivariate_normal(a + b * g["x"], tau**2 + s**2 * np.eye(len(g)))
            for g in groups
        )
        return np.array([law.logpdf(g["y"]) for law, g in zip(laws, groups, strict=True)])

    names = ["a", "b", "tau", "s"]
    expected = by_differences(log_likelihoods, np.array([estimate[name] for name in names]))
    close([estimate.se[name] for name in names], expected, 1e-4)
    assert "each school as one unit" in str(estimate)


def test_hidden_classes_and_lags_are_taken_row_by_row():
    y = rows()["y"].to_numpy()
    mixture = mle("k[i] ~ Bernoulli(0.4); y ~ Normal(a + 2*k, 1)", errors="robust")
    density = lambda a: np.log(0.6 * stats.norm.pdf(y, a) + 0.4 * stats.norm.pdf(y, a + 2))  # noqa: E731
    close(mixture.se["a"], by_differences(density, np.array([mixture["a"]])), 1e-4)
    series = mle("y[t] ~ Normal(a + b*y[t-1], s)", errors="robust")
    peer = sm.OLS(y[1:], sm.add_constant(y[:-1])).fit(cov_type="HC0")
    close([series.se["a"], series.se["b"]], peer.bse)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (MIXED, {"errors": "cluster", "cluster": "g"}, "lies in several"),
        (
            MIXED.replace("a +", "a + v[g] +") + "; v[g] ~ Normal(0, w)",
            {"errors": "robust"},
            "crossed",
        ),
        ("m[t] ~ Normal(m[t-1], w); y[t] ~ Normal(m[t], s)", {"errors": "robust"}, "linked"),
        (COUNTS, {"errors": "cluster"}, "go together"),
        (COUNTS, {"cluster": "town"}, "go together"),
        (COUNTS, {"errors": "cluster", "cluster": "twon"}, "Did you mean town"),
        (COUNTS, {"errors": "HC3"}, "Choose model, robust or cluster"),
    ],
)
def test_what_has_no_sandwich_is_refused(text, options, cause):
    with pytest.raises(gs.GenstoryError, match=cause):
        mle(text, **options)
