"""Forward draws. Each test of a distribution has a false-alarm rate of 1 in 10,000."""

import numpy as np
import pytest
from scipy import stats

import genstory as gs

ALARM = 1e-4
HEADLINE = """
mu ~ Normal(0, I); w ~ Normal(0, I); b ~ Normal(0, 10)
x ~ Normal(mu, I); y ~ Bernoulli(sigmoid(w·x + b))
"""


@pytest.mark.parametrize(
    ("text", "values", "distribution"),
    [
        ("log(y) ~ Normal(m, 0.5)", {"m": 1}, stats.lognorm(0.5, scale=np.e)),
        ("y ~ Normal(m, 1) truncated(3, inf)", {"m": 0}, stats.truncnorm(3, np.inf)),
        ("σ² ~ InverseGamma(2, 1); y ~ Normal(0, σ)", {"sigma^2": 4}, stats.norm(0, 2)),
        ("u[i] ~ Normal(m, 3) latent; y ~ Normal(u[i], 4)", {"m": 1}, stats.norm(1, 5)),
    ],
)
def test_rows_follow_their_distribution(text, values, distribution):
    rows = gs.Story(text).simulate(2000, values, seed=1)
    assert list(rows) == ["y"]
    assert stats.kstest(rows["y"], distribution.cdf).pvalue > ALARM


@pytest.mark.parametrize(
    ("text", "values", "columns"),
    [
        (HEADLINE, {"mu": [0, 1], "w": [1, -2], "b": 0.5}, ["x1", "x2", "y"]),
        (
            "y ~ Bernoulli(f); x[j] ~ Bernoulli(p[y, j])",
            {"f": 0.4, "p": [[0.1, 0.5], [0.8, 0.3]]},
            ["y", "x1", "x2"],
        ),
        (
            "y ~ Categorical(p); x ~ Normal(m[y], 1)",
            {"p": {"a": 0.3, "b": 0.7}, "m": {"a": 0, "b": 4}},
            ["y", "x"],
        ),
        ("x = [u, v]; x ~ MvNormal(m, S)", {"m": [1, 9], "S": [[1, 0.5], [0.5, 2]]}, ["u", "v"]),
        ("y[t] ~ Normal(c + phi*y[t-1], 1)", {"c": 1, "phi": 0.5}, ["y"]),
        ("y[t] - y[t-1] ~ Normal(c, 1)", {"c": 1}, ["y"]),
        ("x ~ Normal(5, 3); y ~ Normal(b*standardize(x), 0.001)", {"b": 1}, ["x", "y"]),
        ("y ~ Normal(m, 1) censored(0, inf)", {"m": -0.5}, ["y"]),
    ],
)
def test_output_fits_again_and_gives_back_the_values(text, values, columns):
    story = gs.Story(text)
    rows = story.simulate(400, values, seed=2)
    assert list(rows) == columns
    mle = story.mle(rows)
    for name, value in values.items():
        truth = list(value.values()) if isinstance(value, dict) else value
        assert np.all(np.abs(np.asarray(mle[name]) - truth) < 4.5 * np.asarray(mle.se[name]))


def test_the_values_drawn_from_the_priors_are_kept_and_repeat():
    story = gs.Story("m ~ Normal(0, 9); a[g] ~ Normal(m, 9); y ~ Normal(a[g], 1e-6)")
    rows = story.simulate(data={"g": list("bab")}, seed=3)
    np.testing.assert_allclose(rows["y"], rows["g"].map(rows.attrs["values"]["a"]), atol=1e-4)
    assert story.simulate(data={"g": list("bab")}, seed=rows.attrs["seed"]).equals(rows)
    again = story.simulate(values=rows.attrs["values"], data={"g": list("bab")})
    np.testing.assert_allclose(again["y"], rows["y"], atol=1e-4)


def test_a_series_starts_from_the_rows_given():
    story = gs.Story("y[t] ~ Normal(phi*y[t-1], 1e-9)")
    np.testing.assert_allclose(story.simulate(3, {"phi": 0.5}, {"y": [8]})["y"], [8, 4, 2], 1e-6)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (HEADLINE, {"n": 3}, "may be a column"),
        ("k ~ Binomial(m, 0.5)", {"data": {"m": [3, 2.5]}}, "column m, row 2"),
        ("s ~ HalfNormal(1); y ~ Normal(m, s)", {"n": 3, "values": {"m": 0}}, "s may be a column"),
        ("y ~ Normal(b*x, 1)", {"n": 3, "values": {"b": 1}}, "x has no value"),
        ("y ~ Normal(0, s)", {"n": 3, "values": {"s": -1}}, "outside its support"),
        ("y ~ Normal(mean, 1)", {"n": 3, "values": {"maen": 1}}, "Did you mean mean"),
        ("y ~ Normal(m, 1)", {"values": {"m": 1}}, "how many rows"),
        ("y ~ Normal(m, 1)", {"n": 0, "values": {"m": 1}}, "n is 0"),
        ("y ~ Normal(b*x, 1)", {"n": 3, "values": {"b": 1}, "data": {"x": [1, 2]}}, "2 rows"),
        ("y ~ Normal(m, 1)", {"n": 3, "values": {"m": 1}, "columns": ["z"]}, "does not draw"),
        (
            "y ~ Poisson(a + b*x)",
            {"values": {"a": 1, "b": 1}, "data": {"x": [-5, 1]}},
            "out of range",
        ),
        (
            "y ~ Exponential(r) censored(right_if=c)",
            {"values": {"r": 1}, "data": {"c": [0, 1]}},
            "censored",
        ),
    ],
)
def test_what_cannot_be_simulated_is_refused(text, options, words):
    with pytest.raises(gs.GenstoryError, match=words):
        gs.Story(text).simulate(**options)
