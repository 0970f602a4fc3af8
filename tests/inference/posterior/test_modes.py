"""Posteriors with several modes, against quadrature.

A share is held to 0.04, which is five standard errors of 4,000 independent draws.
"""

import numpy as np
import pytest
from scipy import special, stats

import genstory as gs

Y = np.array([4.1, 3.5, 4.6, 3.9, 4.4, 3.7])
GRID = np.linspace(-14, 14, 28_001)


def failed(fit):
    return [check.name for check in fit.checks if not check.passed]


def kinds(fit):
    return {notice.kind for notice in fit.notices}


def normal(x, mean, sd):
    return stats.norm.logpdf(np.asarray(x)[..., None], mean, sd).reshape(-1, len(GRID)).sum(axis=0)


def _unknown_noise():
    s = np.exp(np.linspace(-4, 5, 400))[:, None]
    rows = sum(stats.norm.logpdf(y + 2, GRID, s) for y in Y)
    return special.logsumexp(rows + stats.norm.logpdf(np.log(s), 0, 2), axis=0) + normal(0, GRID, 1)


@pytest.mark.parametrize(
    ("text", "log_density", "between"),
    [
        ("a ~ Normal(0, 3); y ~ Normal(a^2, 1)", normal(0, GRID, 3) + normal(Y, GRID**2, 1), 0),
        ("a ~ Normal(1, 2); y ~ Normal(a^2, 1)", normal(1, GRID, 2) + normal(Y, GRID**2, 1), 0),
        (
            "on ~ Bernoulli(0.5) once; a ~ Normal(0, 3); y ~ Normal(a + 8*on, where(on, 0.3, 1))",
            normal(0, GRID, 3) + np.logaddexp(normal(Y, GRID, 1), normal(Y, GRID + 8, 0.3)),
            0,
        ),
        (
            "a ~ Mixture([0.9, 0.1], [Normal(2, 0.05), Normal(5, 0.2)]); y ~ Normal(a, 3)",
            np.logaddexp(np.log(9) + normal(2, GRID, 0.05), normal(5, GRID, 0.2))
            + normal(Y, GRID, 3),
            3,
        ),
        ("a ~ Normal(0, 1); s ~ LogNormal(0, 2); y ~ Normal(a - 2, s)", _unknown_noise(), 4),
    ],
    ids=["a mirror", "a tilted mirror", "an indicator", "a mixed prior", "a prior in conflict"],
)
def test_each_mode_has_its_share(text, log_density, between):
    a = gs.Story(text).posterior({"y": Y}, seed=1).posterior["a"].values
    wanted = special.softmax(log_density)[between < GRID].sum()
    assert 0.05 < wanted < 0.95
    assert np.mean(a > between) == pytest.approx(wanted, abs=0.04)


@pytest.mark.slow
def test_rates_that_can_swap_are_found_though_the_amplitude_must_change():
    time = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24])
    c = 8 * (np.exp(-0.2 * time) - np.exp(-1.5 * time))
    text = "ka, ke ~ LogNormal(-0.5, 1); A ~ LogNormal(3.3, 1.5)"
    text += "; c ~ Normal(A*ka*(exp(-ke*time) - exp(-ka*time))/(ka - ke), 0.15)"
    fit = gs.Story(text).fit({"time": time, "c": c}, seed=1)
    # A swap scales A by ka/ke, and so changes nothing but A's prior, on the log scale.
    heights = stats.norm.pdf(np.log(8 * 1.3 / np.array([1.5, 0.2])), 3.3, 1.5)
    drawn = fit.idata.posterior
    assert np.mean(drawn["ka"] > drawn["ke"]) == pytest.approx(heights[0] / sum(heights), abs=0.04)
    assert "several_modes" in kinds(fit) and not failed(fit)


def test_an_approximation_at_one_mode_fails_a_check():
    fit = gs.Story("a ~ Normal(0, 3); y ~ Normal(a^2, 1)").fit({"y": Y}, seed=1, sampler="laplace")
    assert "modes" in failed(fit)


@pytest.mark.slow
def test_too_many_modes_fail_a_check():
    story = gs.Story("a[g] ~ Normal(0, 3); y ~ Normal(a[g]^2, 0.3)")
    assert "modes" in failed(story.fit({"y": Y, "g": [0, 0, 1, 2, 3, 4]}, seed=1, draws=100))


def test_the_three_answers_number_the_clusters_alike():
    random, centres = np.random.default_rng(4), np.array([[0, 8], [0.1, 0], [5, 4]])
    x = np.repeat(centres, [40, 25, 15], axis=0) + random.normal(size=(80, 2))
    text = "z ~ Categorical(pi); mu[k, j] ~ Normal(0, 10) for k in 1..3; x ~ MvNormal(mu[z], I)"
    fit = gs.Story(text).fit({"x": x}, seed=1, draws=200)
    mean = fit.idata.posterior["mu"].mean(("chain", "draw")).values
    assert np.abs([fit.mle["mu"] - mean, fit.map["mu"] - mean]).max() < 0.2
    assert "several_modes" not in kinds(fit)
