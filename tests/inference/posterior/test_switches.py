"""Stories that choose among models, against the models' evidences in closed form.

A probability is held to 4.5 standard errors of 3,000 independent draws, so a sound sampler fails
one of these by chance in fewer than 1 of 5,000 runs.
"""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import genstory as gs


def evidence(y, columns, sd):
    return stats.multivariate_normal(cov=np.eye(len(y)) + sd**2 * columns @ columns.T).logpdf(y)


def assert_shares(fit, wanted):
    shares = fit.idata["posterior"]["on"].values.mean(axis=(0, 1))
    assert np.all(np.abs(shares - wanted) < 4.5 * np.sqrt(wanted * (1 - wanted) / 3000))
    assert [check.name for check in fit.checks if not check.passed] == []


def test_each_of_two_models_has_its_share_though_each_leaves_a_parameter_loose():
    x, w, y = np.random.default_rng(0).normal(size=(3, 400))
    priors = "a ~ Normal(0, 1); b ~ Normal(0, 1); on ~ Bernoulli(0.3) once"
    story = gs.Story(f"{priors}; y ~ Normal(where(on, a*w, b*x), 1)")
    odds = np.log(0.3 / 0.7) + evidence(y, w[:, None], 1) - evidence(y, x[:, None], 1)
    assert_shares(story.fit({"x": x, "w": w, "y": y}, seed=0), special.expit(odds))


@pytest.mark.slow
def test_a_fair_coin_is_weighed_against_any_other():
    priors = "p ~ Beta(1, 1); on ~ Bernoulli(0.5) once"
    fit = gs.Story(f"{priors}; k ~ Binomial(2000, where(on, 0.5, p))").fit({"k": 1055}, seed=0)
    assert_shares(fit, 1 / (1 + 1 / 2001 / stats.binom.pmf(1055, 2000, 0.5)))


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_each_predictor_has_its_probability_of_inclusion(sampler):
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 3))
    y = 0.3 * x[:, 0] + random.normal(size=100)
    story = gs.Story("b[j] ~ Normal(0, 3); on[j] ~ Bernoulli(0.5); y ~ Normal((on*b)·x, 1)")
    states = np.array([*product((0, 1), repeat=3)])
    wanted = special.softmax([evidence(y, x * state, 3) for state in states]) @ states
    assert_shares(story.fit({"x": x, "y": y}, seed=0, sampler=sampler), wanted)


@pytest.mark.slow
def test_a_state_that_cannot_produce_the_data_is_never_proposed():
    priors = "a ~ Normal(0, 1); on ~ DiscreteUniform(1, 4) once"
    fit = gs.Story(f"{priors}; k ~ Binomial(on, sigmoid(a))").fit({"k": 3}, seed=0)
    a = np.linspace(-8, 8, 801)
    three, four = (stats.binom.pmf(3, n, special.expit(a)) @ stats.norm.pdf(a) for n in (3, 4))
    drawn = fit.idata["posterior"]["on"].values
    assert drawn.min() == 3
    assert np.mean(drawn == 4) == pytest.approx(four / (three + four), abs=0.041)


@pytest.mark.slow
def test_modes_that_the_steps_move_between_are_still_reported():
    y = np.array([2.1, 1.9, 2.05, 1.95])
    story = gs.Story("a ~ Normal(0, 2); on ~ Bernoulli(0.3) once; y ~ Normal(a + 2*on, 0.1)")
    fit, ones = story.fit({"y": y}, seed=0), np.ones((4, 1))
    on, off = (evidence((y - shift) / 0.1, ones, 20) for shift in (2, 0))
    assert_shares(fit, special.expit(np.log(0.3 / 0.7) + on - off))
    assert any("2 separate modes" in notice.message for notice in fit.notices)
