"""A density written as a formula is a whole family, held here against SciPy."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import genstory as gs

SHARES = np.random.default_rng(3).beta(2, 1.2, size=25)
TILT = "p(x | θ) ∝ exp(θ x), 0 < x < 1"


def tilted(theta):
    return stats.truncexpon(-theta, scale=-1 / theta)


@pytest.mark.parametrize(
    ("story", "values", "law"),
    [
        (TILT, {"θ": -1.5}, tilted(-1.5)),
        ("f(x | s) = x/s² exp(-x²/2s²), x > 0", {"s": 0.7}, stats.rayleigh(scale=0.7)),
        ("f(x | m) = 1/(π (1 + (x - m)²))", {"m": 0.4}, stats.cauchy(0.4)),
        ("p(x | b) ∝ exp(-|x|^b), b > 0", {"b": 3.0}, stats.gennorm(3.0)),
        ("S(x) = exp(-(x/s)^k)", {"s": 0.6, "k": 1.7}, stats.weibull_min(1.7, scale=0.6)),
        ("F(x) = 1 - 1/(1 + x^c), x > 0", {"c": 2.5}, stats.fisk(2.5)),
        ("h(x) = a exp(b x)", {"a": 0.6, "b": 2.0}, stats.gompertz(0.3, scale=0.5)),
        ("h(x) = a k x^(k - 1)", {"a": 4.0, "k": 2.0}, stats.weibull_min(2, scale=0.5)),
        ("P(x = k) ∝ q^k/k, k = 1, 2, …", {"q": 0.6}, stats.logser(0.6)),
    ],
)
def test_the_likelihood_and_the_draws(story, values, law):
    """Each test of the draws has a false-alarm rate of 1e-4 at most."""
    sample = law.rvs(size=25, random_state=1)
    is_count = hasattr(law, "pmf")
    wanted = (law.logpmf if is_count else law.logpdf)(sample).sum()
    assert gs.Story(story).log_likelihood({"x": sample}, values) == pytest.approx(wanted, rel=1e-7)
    drawn = gs.Story(story).simulate(2000, values, seed=2)["x"].to_numpy()
    jitter = np.random.default_rng(0).random(len(drawn))
    ranks = law.cdf(drawn) - (jitter * law.pmf(drawn) if is_count else 0)
    assert stats.kstest(ranks, "uniform").pvalue > 1e-4


def test_a_narrow_density_far_from_zero_is_checked_and_drawn():
    """The logistic, with an sd of 0.018; the false-alarm rate is 1e-4."""
    story = gs.Story("f(x | m) = 100 σ(100 (x - m)) σ(-100 (x - m))")
    drawn = story.simulate(2000, {"m": 3.0}, seed=1)["x"]
    assert stats.kstest(drawn, stats.logistic(3, 0.01).cdf).pvalue > 1e-4


def test_the_three_answers():
    def log_posterior(theta):
        return theta * SHARES.sum() - len(SHARES) * np.log(np.expm1(theta) / theta) - theta**2 / 8

    fit = gs.Story(f"{TILT}; θ ~ N(0, 4)").fit({"x": SHARES}, seed=1)
    peak = optimize.minimize_scalar(lambda t: -log_posterior(t), bounds=(0.1, 9), method="bounded")
    mass, first = (
        integrate.quad(lambda t, k=k: t**k * np.exp(log_posterior(t)), -6, 9, points=[0])[0]
        for k in (0, 1)
    )
    draws = fit.idata.posterior["θ"]
    assert fit.map["θ"] == pytest.approx(peak.x, abs=1e-4)
    assert abs(draws.mean() - first / mass) < 4.5 * draws.std() / np.sqrt(800)
    assert all(check.passed for check in fit.checks)


def test_a_kernel_has_its_closed_form():
    exact = gs.Story("p(θ) ∝ θ^2 (1−θ)^2; x ~ Bernoulli(θ)").exact({"x": [1, 1, 0]})
    assert exact["θ"].mean() == pytest.approx(5 / 9)


def test_a_prior_with_no_arguments_is_drawn_afresh():
    """The false-alarm rate is 1e-4."""
    drawn = gs.Story("f(x) = 12 x² (1 - x) + 0 sin(x), 0 < x < 1").simulate(500, seed=1)["x"]
    assert stats.kstest(drawn, stats.beta(3, 2).cdf).pvalue > 1e-4


def test_an_argument_keeps_the_formula_a_density():
    fit = gs.Story("f(x | a) = (1 + a x)/2, -1 < x < 1").mle({"x": [0.9, 0.8, 0.7]})
    assert fit["a"] == pytest.approx(1) and fit.status["a"] == "boundary"


def test_the_map_is_on_the_scale_of_the_density():
    estimate = gs.Story("x ~ N(0, σ²); p(σ²) ∝ 1/σ²").map({"x": SHARES})
    assert estimate["σ²"] == pytest.approx((SHARES**2).sum() / (len(SHARES) + 2))
