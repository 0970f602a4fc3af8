"""Standard errors, profile intervals, and posteriors that do not exist."""

import numpy as np
import pytest
from scipy import optimize, stats

import genstory as gs
from genstory.inference.posterior.propriety import remote_tails, why_improper
from genstory.model.blocks import blocks

MARGIN = stats.chi2.ppf(0.95, 1) / 2
AB = gs.Story("a ~ Binomial(40, pa); b ~ Binomial(50, pb); lift = pb - pa")


def crossings(profile, low, middle, high):
    def excess(x):
        return profile(x) - profile(middle) + MARGIN

    return optimize.brentq(excess, low, middle), optimize.brentq(excess, middle, high)


def test_a_definition_gets_its_error_by_the_delta_method():
    mle = AB.mle({"a": 10, "b": 20})
    assert mle.se["lift"] == pytest.approx(np.sqrt(0.25 * 0.75 / 40 + 0.4 * 0.6 / 50))


@pytest.mark.parametrize("heads", [10, 0])
def test_the_profile_interval_of_a_definition(heads):
    def profile(lift):
        def loss(p):
            return -stats.binom.logpmf(heads, 40, p) - stats.binom.logpmf(20, 50, p + lift)

        ends = (max(0, -lift), min(1, 1 - lift))
        return -optimize.minimize_scalar(loss, bounds=ends, options={"xatol": 1e-12}).fun

    wanted = crossings(profile, -0.5, 0.4 - heads / 40, 0.9)
    assert AB.mle({"a": heads, "b": 20}).interval("lift") == pytest.approx(wanted, rel=1e-5)


def test_the_profile_interval_maximises_over_the_rest():
    y = np.array([1.2, 0.4, 3.1, 2.2, 1.9])
    half = y.std() * np.sqrt(np.expm1(stats.chi2.ppf(0.9, 1) / len(y)))
    found = gs.Story("y ~ Normal(m, s)").mle({"y": y}).interval("m", prob=0.9)
    assert found == pytest.approx((y.mean() - half, y.mean() + half))


def test_a_vector_has_an_interval_for_each_element():
    low, high = gs.Story("y ~ Categorical(p)").mle({"y": list("aaabbc")}).interval("p")
    wanted = crossings(lambda p: stats.binom.logpmf(2, 6, p), 1e-6, 1 / 3, 1 - 1e-6)
    assert (float(low.sel(y_label="b")), float(high.sel(y_label="b"))) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("text", "data", "name", "wanted"),
    [
        ("y ~ Poisson(r)", {"y": [0, 0]}, "r", (0, MARGIN / 2)),
        ("y ~ Uniform(0, top)", {"y": [3, 8]}, "top", (8, 8 * np.exp(MARGIN / 2))),
        (
            "y ~ Bernoulli(sigmoid(w*x))",
            {"x": [1, -1], "y": [1, 0]},
            "w",
            (-np.log(np.expm1(MARGIN / 2)), np.inf),
        ),
        ("y ~ Normal(a + b, 1)", {"y": [1, 2]}, "a", (-np.inf, np.inf)),
        ("y ~ Laplace(m, 1)", {"y": [0, 5, 10]}, "m", (5 - MARGIN, 5 + MARGIN)),
        ("k ~ Binomial(n, 0.9)", {"k": [9]}, "n", (9, 12)),
    ],
)
def test_intervals_where_there_is_no_standard_error(text, data, name, wanted):
    assert gs.Story(text).mle(data).interval(name) == pytest.approx(wanted, rel=1e-5)


def test_the_log_likelihood_has_every_constant():
    story, data = gs.Story("m ~ Normal(0, 1); y ~ Normal(m, s)"), {"y": [1.0, 4.0]}
    wanted = stats.norm.logpdf([1, 4], 2, 3).sum()
    assert story.log_likelihood(data, {"m": 2, "s": 3}) == pytest.approx(wanted)
    assert story.log_likelihood(data, {"m": 2, "s": -3}) == -np.inf
    with pytest.raises(gs.GenstoryError, match="lacks s"):
        story.log_likelihood(data, {"m": 2})


def test_a_start_for_no_parameter_is_refused():
    with pytest.raises(gs.GenstoryError, match="Did you mean sigma"):
        gs.Story("y ~ Normal(0, sigma)").mle({"y": [1]}, start={"sigm": 1})


@pytest.mark.parametrize(
    ("text", "data", "names"),
    [
        ("y ~ Bernoulli(sigmoid(w*x))", {"x": [1, -1], "y": [1, 0]}, ("w",)),
        ("y ~ Normal(a + b, 1)", {"y": [1, 2]}, ("a", "b")),
        ("y ~ Normal(m, s)", {"y": [1, 2]}, ("s",)),
        ("y ~ Normal(m, s)", {"y": [1, 1, 1]}, ("s",)),
        ("y ~ NegativeBinomial(m, k)", {"y": [1, 9, 4, 0]}, ("m", "k")),
        ("y ~ Normal(m, s)", {"y": [1, 2, 4]}, None),
        ("y ~ Poisson(r)", {"y": [0, 0]}, None),
        ("y ~ Laplace(m, s)", {"y": [1, 2, 3, 10]}, None),
        ("y ~ Bernoulli(p)", {"y": [1, 1]}, None),
        ("a ~ Normal(0, 1); y ~ Normal(a + b, 1)", {"y": [1, 2]}, None),
    ],
)
def test_an_improper_posterior_is_found(text, data, names):
    (block,) = blocks(gs.Story(text)._bind(data).filled)
    notice = why_improper(block)
    assert (notice is None) == (names is None)
    assert notice is None or set(notice.names) <= set(names)


@pytest.mark.parametrize(("width", "rows"), [(2, 4), (2, 5), (2, 6), (3, 6), (3, 7), (3, 8)])
def test_a_covariance_with_no_prior_needs_more_than_twice_its_width_in_rows(width, rows):
    """Its posterior is an inverse Wishart with rows − width − 2 degrees of freedom."""
    data = {"v": np.random.default_rng(0).normal(size=(rows, width))}
    (block,) = blocks(gs.Story("v ~ MvNormal(m, S)")._bind(data).filled)
    assert (why_improper(block) is None) == (rows - width - 2 > width - 1)


def test_a_tail_that_is_improper_only_far_out_gets_a_notice():
    y = stats.nbinom.rvs(1, 0.05, size=200, random_state=0)
    model = gs.Story("y ~ NegativeBinomial(m, k)")._bind({"y": y})
    assert why_improper(blocks(model.filled)[0]) is None
    assert [notice.names for notice in remote_tails(model)] == [("k",)]


@pytest.mark.parametrize(
    ("prior", "kinds"),
    [("Gamma(1, 0.01)", {"skew"}), ("Gamma(400, 100)", {"prior_pull"}), ("Gamma(50, 100)", set())],
)
def test_a_line_says_why_the_answers_differ(prior, kinds):
    fit = gs.Story(f"r ~ {prior}; y ~ Poisson(r)").fit({"y": [1, 0]}, seed=1, sampler="exact")
    assert {notice.kind for notice in fit.notices} == kinds
