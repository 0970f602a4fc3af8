"""Estimates against statsmodels, scikit-learn and SciPy, and their invariances."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import linear_model

import genstory as gs

SEEDS = st.integers(0, 2**31)
GLMS = {
    "y ~ Bernoulli(sigmoid(b + w·x))": (
        sm.Logit,
        lambda r, e: r.random(len(e)) < stats.logistic.cdf(e),
    ),
    "y ~ Bernoulli(Phi(b + w·x))": (sm.Probit, lambda r, e: r.random(len(e)) < stats.norm.cdf(e)),
    "y ~ Poisson(exp(b + w·x))": (sm.Poisson, lambda r, e: r.poisson(np.exp(e))),
}


def glm_data(text, seed, width):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, width))
    return x, 1.0 * GLMS[text][1](rng, 0.2 + x @ rng.uniform(-0.5, 0.5, width))


@settings(max_examples=20)
@given(st.sampled_from(list(GLMS)), SEEDS, st.integers(2, 5))
def test_random_glms_match_statsmodels(text, seed, width):
    x, y = glm_data(text, seed, width)
    peer = GLMS[text][0](y, sm.add_constant(x)).fit(disp=0, tol=1e-12)
    mle = gs.Story(text).mle({"x": x, "y": y})
    np.testing.assert_allclose([mle["b"], *mle["w"].values], peer.params, atol=1e-8)
    np.testing.assert_allclose(mle.covariance, peer.cov_params(), atol=1e-8)
    assert (mle.log_likelihood, mle.aic, mle.bic) == pytest.approx((peer.llf, peer.aic, peer.bic))


@settings(max_examples=20)
@given(st.sampled_from(list(GLMS)), SEEDS, st.lists(st.integers(-8, 9), min_size=3, max_size=3))
def test_units_origin_and_row_order_change_nothing(text, seed, powers):
    x, y = glm_data(text, seed, 3)
    units, order = 10.0 ** np.array(powers), np.random.default_rng(seed).permutation(len(y))
    plain = gs.Story(text).mle({"x": x, "y": y})
    other = gs.Story(text).mle({"x": ((x + np.array([2e3, 0, 1e6])) * units)[order], "y": y[order]})
    np.testing.assert_allclose(other["w"] * units, plain["w"], atol=1e-6)
    np.testing.assert_allclose(other.se["w"] * units, plain.se["w"], rtol=1e-5)


def test_a_cubic_in_uncentred_years_is_no_ridge():
    years = np.arange(1990.0, 2020.0)
    y = np.sin(years / 7)
    mle = gs.Story("x = [1, t, t^2, t^3]; y ~ Normal(w·x, s)").mle({"t": years, "y": y})
    assert mle.status["w"] == "ok"
    assert float(mle["w"][3]) == pytest.approx(np.polyfit(years - 2005, y, 3)[0], rel=1e-6)


def sparse_problem(rows, width):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, width))
    return x, 1 + 2 * x[:, 0] - x[:, 1] + 0.5 * rng.normal(size=rows)


@pytest.mark.parametrize(("rows", "width"), [(60, 8), (25, 70)])
@pytest.mark.parametrize("prior", ["Laplace", "Normal"])
def test_linear_regularisation_matches_scikit_learn(rows, width, prior):
    x, y = sparse_problem(rows, width)
    lasso = linear_model.Lasso(4 / rows, tol=1e-13, max_iter=10**6)
    peer = (lasso if prior == "Laplace" else linear_model.Ridge(16)).fit(x, y)
    mode = gs.Story(f"w ~ {prior}(0, 0.25); y ~ Normal(b + w·x, 1)").map({"x": x, "y": y})
    np.testing.assert_allclose(mode["w"], peer.coef_, atol=1e-8)
    np.testing.assert_array_equal(mode["w"] == 0, peer.coef_ == 0)
    np.testing.assert_array_equal(mode.element_status["w"] == "boundary", peer.coef_ == 0)
    assert any(f"alpha={peer.alpha:.4g}" in notice.message for notice in mode.notices)


@pytest.mark.parametrize(("rows", "width"), [(80, 6), (30, 50)])
@pytest.mark.parametrize(
    ("prior", "l1_ratio", "strength"), [("Laplace", 1, 0.5), ("Normal", 0, 0.25)]
)
@pytest.mark.filterwarnings("ignore:.C. was deprecated")
def test_logistic_regularisation_matches_scikit_learn(rows, width, prior, l1_ratio, strength):
    x, y = sparse_problem(rows, width)
    options = {"solver": "saga", "tol": 1e-12, "max_iter": 10**5, "random_state": 0}
    if linear_model.LogisticRegression().get_params().get("penalty") == "l2":  # before 1.8
        options["penalty"] = "elasticnet"
    peer = linear_model.LogisticRegression(C=strength, l1_ratio=l1_ratio, **options).fit(x, y > 1)
    story = gs.Story(f"w ~ {prior}(0, 0.5); y ~ Bernoulli(sigmoid(b + w·x))")
    mode = story.map({"x": x, "y": y > 1})
    np.testing.assert_allclose(mode["w"], peer.coef_[0], atol=1e-6)
    np.testing.assert_array_equal(mode["w"] == 0, peer.coef_[0] == 0)
    assert any(f"C={strength}" in notice.message for notice in mode.notices)


def test_a_penalty_that_is_no_prior_gives_the_elastic_net():
    x, y = sparse_problem(40, 10)
    peer = linear_model.ElasticNet(0.3, l1_ratio=0.5, tol=1e-13).fit(x, y)
    story = gs.Story("y ~ Normal(b + w·x, 1)")
    mle = story.mle({"x": x, "y": y}, penalty="6*sum(abs(w)) + 3*sum(w^2)")
    np.testing.assert_allclose(mle["w"], peer.coef_, atol=1e-8)
    plain = story.log_likelihood({"x": x, "y": y}, mle)
    assert mle.log_likelihood == pytest.approx(plain)


def test_a_group_lasso_shrinks_each_norm_and_zeroes_a_whole_group():
    """In an orthonormal design each group's norm falls by the penalty's weight, or to zero."""
    design = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 4)))[0]
    data = {"u": design[:, :2], "v": design[:, 2:], "y": design @ [3, 4, 0.3, -0.2]}
    mle = gs.Story("y ~ Normal(a·u + b·v, 1)").mle(data, penalty="sqrt(sum(a^2)) + sqrt(b·b)")
    np.testing.assert_allclose(mle["a"], [2.4, 3.2], rtol=1e-8)
    assert (mle["b"].values.tolist(), mle.status["b"]) == ([0, 0], "boundary")


@pytest.mark.parametrize("frequency", [0.07, 0.9, 2.6])
def test_a_wave_of_any_frequency_is_fitted_with_no_start(frequency):
    def wave(t, c, a, w, p):
        return c + a * np.sin(w * t + p)

    t, truth = np.arange(120.0), (1, 2, frequency, 0.4)
    y = wave(t, *truth) + np.random.default_rng(0).normal(size=120)
    peer = optimize.curve_fit(wave, t, y, truth, xtol=1e-14, ftol=1e-14)[0]
    mle = gs.Story("y ~ Normal(c + a*sin(w*t + p), s)").mle({"t": t, "y": y})
    np.testing.assert_allclose(np.abs([mle[name] for name in "caw"]), peer[:3], rtol=1e-5)


@pytest.mark.parametrize("rows", [41, 50, 63, 80])
def test_least_absolute_deviations_match_a_linear_programme(rows):
    x, y = sparse_problem(rows, 2)
    peer = linear_model.QuantileRegressor(alpha=0).fit(x, y)
    mle = gs.Story("y ~ Laplace(b + w·x, s)").mle({"x": x, "y": y})
    assert dict(mle.status) == {"b": "boundary", "w": "boundary", "s": "ok"}
    np.testing.assert_allclose(
        [mle["b"], *mle["w"].values], [peer.intercept_, *peer.coef_], atol=1e-9
    )


@pytest.mark.parametrize(
    ("mean", "function", "truth"),
    [
        ("a*(1 - exp(-b*x))", lambda x, a, b: a * (1 - np.exp(-b * x)), (300, 4e-4)),
        (
            "a/(1 + exp(-b*(x - c)))",
            lambda x, a, b, c: a / (1 + np.exp(b * (c - x))),
            (50, 4e-3, 2200),
        ),
        (
            "a*exp(-((x - b)/c)^2)",
            lambda x, a, b, c: a * np.exp(-(((x - b) / c) ** 2)),
            (40, 3100, 200),
        ),
        ("a + b*max(x - c, 0)", lambda x, a, b, c: a + b * np.maximum(x - c, 0), (5, 0.02, 1730)),
    ],
)
def test_curves_are_fitted_with_no_start(mean, function, truth):
    x = np.linspace(0, 5000, 80)
    y = function(x, *truth) + np.random.default_rng(1).normal(size=80)
    peer = optimize.curve_fit(function, x, y, truth, xtol=1e-14, ftol=1e-14)[0]
    mle = gs.Story(f"y ~ Normal({mean}, s)").mle({"x": x, "y": y})
    np.testing.assert_allclose(np.abs([mle[name] for name in "abc"[: len(peer)]]), peer, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize(
    ("law", "peer", "fixed", "names"),
    [
        ("Weibull(k, s)", stats.weibull_min(1.7), {"floc": 0}, "k_s"),
        ("Gamma(k, scale=s)", stats.gamma(3), {"floc": 0}, "k_s"),
        ("Gumbel(m, s)", stats.gumbel_r(5), {}, "ms"),
        ("Cauchy(m, s)", stats.cauchy(5), {}, "ms"),
        ("StudentT(k, m, s)", stats.t(3, 5), {}, "kms"),
        ("SkewNormal(m, s, k)", stats.skewnorm(3, 5), {}, "kms"),
    ],
)
def test_families_match_scipy_in_any_units(law, peer, fixed, names, scale):
    y = peer.rvs(200, random_state=3)

    def tight(function, start, args, disp):
        return optimize.fmin(function, start, args, 1e-9, 1e-12, 10**4, 10**4, disp=disp)

    wanted = dict(zip(names, peer.dist.fit(y, optimizer=tight, **fixed), strict=True))
    mle = gs.Story(f"y ~ {law}").mle({"y": y * scale})
    for name in mle:
        assert mle[name] / (1 if name == "k" else scale) == pytest.approx(wanted[name], rel=1e-5)
