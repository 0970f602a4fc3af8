import numpy as np
import pytest
from scipy import optimize, special, stats

import genstory as gs
from genstory.theory import binomial_bound, pac_bayes_bound, vc_bound
from genstory.theory.classifier import (
    dependence,
    features_from_data,
    prior_fault,
    read_classifier,
)
from genstory.theory.generalization import _prior, divergence, randomised_error

TRUTH, NOISE = np.array([0.6, 0.8]), 0.1
LINE = "y ~ Bernoulli(sigmoid(w·x))"


def rows(random, m):
    x = random.normal(size=(m, 2))
    return {"x": x, "y": ((x @ TRUTH > 0) != (random.random(m) < NOISE)).astype(int)}


def true_error(weights):
    """For round features it is set by the angle to the true weights."""
    angle = np.arccos(weights @ TRUTH / np.linalg.norm(weights, axis=-1))
    return NOISE + (1 - 2 * NOISE) * angle / np.pi


@pytest.fixture(scope="module")
def fitted():
    train = rows(np.random.default_rng(0), 400)
    return train, gs.Story(f"w ~ Normal(0, 2); {LINE}").fit(train, seed=1)


def test_every_figure_agrees_with_another_route(fitted):
    (train, fit), random = fitted, np.random.default_rng(1)
    test = rows(random, 200)
    bounds = fit.generalization(0.05, held_out=test)
    x, y = train["x"], train["y"]
    mode = optimize.root(lambda w: x.T @ (y - special.expit(x @ w)) - w / 4, [0, 0]).x
    assert bounds.train_error == pytest.approx(np.mean((x @ mode > 0) != y))
    wrong = int(np.sum((test["x"] @ mode > 0) != test["y"]))
    assert stats.binom.cdf(wrong, 200, bounds.test) == pytest.approx(0.05)
    assert bounds.vc == vc_bound(bounds.train_error, 400, 2, 0.05)
    draws = fit.idata.posterior["w"].values.reshape(-1, 2)
    gaussian = stats.multivariate_normal(draws.mean(axis=0), np.cov(draws.T))
    weights = gaussian.rvs(20_000, random)
    errors = ((weights @ train["x"].T > 0) != train["y"]).mean(axis=1)
    ratios = gaussian.logpdf(weights) - stats.norm.logpdf(weights, 0, 2).sum(axis=1)
    for value, sample in ((bounds.randomised_error, errors), (bounds.kl, ratios)):
        assert abs(value - sample.mean()) < 5 * stats.sem(sample)  # a false alarm in a million
    assert true_error(weights).mean() < bounds.pac_bayes < bounds.vc


def test_rows_that_were_fitted_are_not_held_out(fitted):
    train, fit = fitted
    for again in (train, {name: column[:50] for name, column in train.items()}):
        bounds = fit.generalization(held_out=again)
        assert bounds.test is None
        assert "withheld: most of these rows" in str(bounds)


def test_held_out_rows_must_fit_the_story(fitted):
    _, fit = fitted
    assert fit.generalization(held_out={"x": [[5.0, 5.0]], "y": [1]}).test == pytest.approx(0.95)
    for wrong in ({"x": np.ones((4, 3)), "y": [0, 1, 0, 1]}, {"x": np.ones((4, 2))}):
        with pytest.raises(gs.GenstoryError):
            fit.generalization(held_out=wrong)


def test_held_out_rows_keep_the_fits_labels_and_means():
    train = {"u": [1, 2, 3, 4, 5, 6], "y": ["cat", "cat", "dog", "cat", "dog", "dog"]}
    story = gs.Story("a, b ~ Normal(0, 2); y ~ Bernoulli(sigmoid(a + b*center(u)))")
    bounds = story.fit(train, seed=1).generalization(held_out={"u": [7, 8, 9], "y": ["dog"] * 3})
    assert (bounds.test_error, bounds.vc, bounds.pac_bayes) == (0, None, None)
    assert "center(u)" in bounds.withheld["vc"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"w ~ Normal(0, 1); {LINE}", ""),
        (f"w ~ Normal(0, 1); {LINE}; center(u) ~ Normal(m, 1)", ""),
        (f"w ~ Laplace(0, 1); {LINE}", "no Normal prior"),
        (f"w ~ Normal(0, 1); w > 0; {LINE}", "cut by a constraint"),
        (f"w ~ Normal(0, s); s ~ HalfNormal(1); {LINE}", "depends on s"),
        (f"s = 1/sd(u); w ~ Normal(0, s); {LINE}", "made from the data"),
        ("v = u/max(u); logit(p) = b*v; y ~ Bernoulli(p)", "max(u) makes a feature"),
        ("y[t] ~ Bernoulli(sigmoid(a + b*y[t-1]))", "earlier rows"),
        ("a[g] ~ Normal(0, s); y ~ Bernoulli(sigmoid(a[g]))", "the random a"),
        ("a[g] ~ Normal(0, 1); y ~ Bernoulli(sigmoid(a[g]))", "labels of g"),
        (f"w ~ Normal(0, 1); {LINE} weighted(u)", "not whole numbers"),
    ],
)
def test_a_failed_assumption_is_named(text, reason):
    data = rows(np.random.default_rng(0), 6) | {"u": np.arange(6) + 0.5, "g": list("abcabc")}
    story = gs.Story(text)
    model = story._bind(data)
    given = (story._script, model, read_classifier(model))
    fault = dependence(*given[1:]) or features_from_data(*given) or prior_fault(*given)
    assert reason in fault if reason else fault == ""


def test_a_joint_prior_keeps_its_covariance():
    story = gs.Story(f"w ~ MvNormal([1, 2], [[2, 1], [1, 3]]); {LINE}")
    model = story._bind(rows(np.random.default_rng(0), 6))
    mean, covariance = _prior(model, read_classifier(model))
    assert (mean.tolist(), covariance.tolist()) == ([1, 2], [[2, 1], [1, 3]])


def test_another_kind_of_story_is_refused(coin_fit):
    with pytest.raises(gs.GenstoryError, match="linear score"):
        coin_fit.generalization()


def test_each_bound_fails_in_at_most_delta_of_the_runs():
    """The binomial bound is tight, so the limit allows for chance: a false alarm in 10,000."""
    random, m, delta, runs = np.random.default_rng(2), 300, 0.2, 200
    story, failures = gs.Story(LINE), np.zeros(3)
    for _ in range(runs):
        train, test = rows(random, m), rows(random, 100)
        classifier = read_classifier(story._bind(train))
        mean = 4 * np.linalg.lstsq(train["x"], 2 * train["y"] - 1)[0]
        posterior = (mean, 0.04 * np.eye(2))
        kl = divergence(posterior, (np.zeros(2), 4 * np.eye(2)))
        drawn = true_error(random.multivariate_normal(*posterior, 2000)).mean()
        wrong = int(np.sum((test["x"] @ mean > 0) != test["y"]))
        failures += [
            true_error(mean) > vc_bound(classifier.wrong(mean) / m, m, 2, delta),
            drawn > pac_bayes_bound(randomised_error(classifier, posterior), m, kl, delta),
            true_error(mean) > binomial_bound(wrong, 100, delta),
        ]
    assert failures[:2].max() <= delta * runs
    assert 0 < failures[2] <= stats.binom.isf(1e-4, runs, delta)
