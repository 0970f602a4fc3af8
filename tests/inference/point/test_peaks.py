"""Maxima that lie past a saddle, a lower peak, a wild row or the reach of rounding."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit
from sklearn.mixture import GaussianMixture

import genstory as gs


@pytest.mark.parametrize("factors", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_probabilistic_pca_has_the_closed_form_of_tipping_and_bishop(factors):
    random = np.random.default_rng(factors)
    x = random.normal(size=(50, 3)) @ random.normal(size=(3, 5)) + random.normal(size=(50, 5))
    text = f"z[i, k] ~ Normal(0, 1) for k in 1..{factors}; x ~ Normal(W·z + m, s^2*I)"
    estimate = gs.Story(text).mle({"x": x})
    left_over = np.linalg.eigvalsh(np.cov(x.T, bias=True))[:-factors]
    assert estimate["s"] == pytest.approx(np.sqrt(left_over.mean()), rel=1e-6)
    assert (estimate.status["W"], estimate.status["s"]) == ("not_unique", "ok")


def test_a_factor_that_is_one_of_the_columns_leaves_it_no_noise():
    random = np.random.default_rng(0)
    first, shared = random.normal(size=(2, 80))
    x = np.column_stack([first, first + shared, first - shared + random.normal(size=80)])
    estimate = gs.Story("z[i] ~ Normal(0, 1); x[j] ~ Normal(m[j] + w[j]*z, s[j])").mle({"x": x})
    residuals = x[:, 1:] - np.vander(first, 2) @ np.polyfit(first, x[:, 1:], 1)
    assert estimate["s"].values == pytest.approx([0, *residuals.std(axis=0)], rel=1e-4)
    assert list(estimate.element_status["s"]) == ["boundary", "ok", "ok"]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_spare_component_is_put_to_use(seed):
    random = np.random.default_rng(seed)
    x = np.repeat([2, 12, 24], [50, 40, 10]) + np.repeat([0.6, 1.2], [90, 10]) * random.normal(
        size=100
    )
    peer = GaussianMixture(
        4, covariance_type="tied", n_init=10, tol=1e-6, max_iter=999, random_state=0
    )
    floor = 100 * peer.fit(x[:, None]).score(x[:, None])
    story = gs.Story("z ~ Categorical(pi) for k in 1..4; x ~ Normal(mu[z], s)")
    assert story.mle({"x": x}).log_likelihood > floor - 1e-3


@pytest.mark.parametrize("wild", [1e5, 1e9, 1e13])
def test_a_wild_row_that_is_fitted_perfectly_changes_nothing(wild):
    random, story = np.random.default_rng(1), gs.Story("y ~ Bernoulli(sigmoid(a + b*x))")
    x = random.normal(size=40)
    y = (random.random(40) < expit(1.5 * x)).astype(int)
    got, wanted = story.mle({"x": [*x, wild], "y": [*y, 1]}), story.mle({"x": x, "y": y})
    assert dict(got) == pytest.approx(dict(wanted))
    assert dict(got.se) == pytest.approx(dict(wanted.se))


def test_a_tie_between_states_is_passed_on_to_what_moves_with_them():
    story = gs.Story("on ~ Bernoulli(0.5) once; y ~ Normal(mu + 2*on, s)")
    assert dict(story.mle({"y": [1.5, 2.5, 2]}).status) == {
        "on": "not_unique",
        "mu": "not_unique",
        "s": "ok",
    }


def test_a_comparison_has_no_standard_error():
    story = gs.Story("j ~ Binomial(50, a); k ~ Binomial(50, b); better = a > b; most = max(a, b)")
    errors = story.mle({"j": 26, "k": 24}).se
    assert np.isnan(errors["better"]) and errors["most"] == pytest.approx(errors["a"])


@pytest.mark.slow
def test_series_that_can_trade_a_constant_are_not_fitted():
    random = np.random.default_rng(5)
    y = np.cumsum(random.normal(size=24)) + np.tile([2, -2], 12) + random.normal(size=24)
    text = "u[t] ~ Normal(u[t-1], q); v[t] ~ Normal(v[t-2], 0.3); y[t] ~ Normal(u[t] + v[t], 1)"
    loose = gs.Story(text).mle({"y": y})
    assert loose.status["q"] == "failed" and "sum to zero" in str(loose.notices)
    assert gs.Story(text.replace("v[t-2]", "-v[t-1]")).mle({"y": y}).status["q"] == "ok"
    with pytest.raises(gs.GenstoryError, match="improper"):
        gs.Story(text).posterior({"y": y})


def test_a_kink_in_a_valley_is_no_maximum():
    y = np.array([1.5, 2.5, 1.7, 2.1])
    estimate = gs.Story("a ~ Normal(0, 5); y ~ Normal(abs(a), 0.7)").mle({"y": y})
    assert abs(estimate["a"]) == pytest.approx(y.mean())


def test_a_peak_on_a_kink_beats_a_smooth_one_that_is_nearly_as_high():
    y = np.repeat([7.723, 18.14, 0.552, 0.444, 0.099, 2.766], [3, 2, 2, 1, 2, 1])

    def loss(a, b):
        off, on = (stats.expon.pdf(y, scale=np.exp(-x)) for x in (a, a + b))
        prior = stats.cauchy.logpdf(a, -2, 0.3) + stats.laplace.logpdf(b)
        return -np.log(0.4 * off + 0.6 * on).sum() - prior

    on_the_kink = optimize.minimize_scalar(loss, (-3, -1), args=(0,))
    assert on_the_kink.fun < optimize.minimize(lambda x: loss(*x), (-2, 2.7)).fun
    priors = "a ~ Cauchy(-2, 0.3); b ~ Laplace(0, 1); z[i] ~ Bernoulli(0.6)"
    estimate = gs.Story(f"{priors}; y ~ Exponential(exp(a + b*z))").map({"y": y})
    assert (estimate["a"], estimate["b"]) == pytest.approx((on_the_kink.x, 0), abs=1e-6)


def test_a_spread_is_not_left_at_zero_if_a_wide_one_fits_better():
    y, g = np.array([2, 4, 0, 3, 3, 2]), np.array([0, 1, 2, 3, 0, 1])
    story = gs.Story("u[g] ~ Normal(0, s); y ~ Binomial(8, p*sigmoid(0.5 + u[g]))")
    estimate = story.mle({"y": y, "g": g})
    at_zero = stats.binom.logpmf(y, 8, y.mean() / 8).sum()
    assert estimate.log_likelihood > at_zero + 0.2
    # The likelihood rises without end in s, so a finite value must come with a warning.
    assert estimate["s"] == np.inf or "quadrature" in {note.kind for note in estimate.notices}
