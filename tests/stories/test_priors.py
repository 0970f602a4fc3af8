"""Priors of unusual kinds, pins and weights, each against a formula or a plainer story."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import genstory as gs

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(15, 2))
Y = X @ [1.0, -1.0] + RANDOM.normal(size=15)
COUNTED = {"x": [1.0, 2, 3, 4, 5], "y": [1.2, 1.9, 3.4, 3.9, 5.3], "n": [1, 5, 0, 1, 9]}


def test_the_map_of_a_whole_number_uses_its_prior():
    sizes = np.arange(60, 400)
    best = sizes[np.argmax(stats.poisson.logpmf(sizes, 100) - 4 * np.log(sizes))]
    story = gs.Story("N ~ Poisson(100); x ~ DiscreteUniform(1, N)")
    data = {"x": [19, 40, 42, 60]}
    assert (story.mle(data)["N"], story.map(data)["N"]) == (60, best)


@pytest.mark.parametrize(
    ("prior", "plain"),
    [
        ("1/s^2 ~ Gamma(2, 1)", "tau ~ Gamma(2, 1); s = 1/sqrt(tau)"),
        ("1/s ~ Gamma(2, 1)", "r ~ Gamma(2, 1); s = 1/r"),
        ("sqrt(s) ~ Normal(1, 1)", "r ~ Normal(1, 1); r > 0; s = r^2"),
        ("s/(1 - s) ~ Gamma(2, 1)", "r ~ Gamma(2, 1); s = r/(1 + r)"),
        ("m^3 ~ Normal(-1, 0.1)", "m ~ Flat(); r = m^3; zero ~ Normal(r + 1, 0.1)"),
        ("s ~ HalfNormal(2); m/s ~ Normal(0, 1)", "s ~ HalfNormal(2); d ~ Normal(0, 1); m = d*s"),
    ],
)
def test_a_prior_on_an_expression_is_one_on_a_parameter_of_that_name(prior, plain):
    data = {"y": Y, "zero": 0}
    got, wanted = (gs.Story(f"{x}; y ~ Normal(m, sd=s)").map(data) for x in (prior, plain))
    assert (got["m"], got["s"]) == pytest.approx((wanted["m"], wanted["s"]), rel=1e-5)


@pytest.mark.parametrize("gram", ["XᵀX", "X^T X", "crossprod(X)"])
def test_the_g_prior_shrinks_least_squares(gram):
    story = gs.Story(f"beta ~ N(0, 4*({gram})^-1); y ~ Normal(X·beta, 1)")
    wanted = 0.8 * np.linalg.lstsq(X, Y)[0]
    assert story.map({"X": X, "y": Y})["beta"].values == pytest.approx(wanted)


def test_elsewhere_a_square_of_a_design_is_that_of_one_row():
    estimate = gs.Story("y ~ Normal(b*XᵀX, 1)").mle({"X": X, "y": Y})
    lengths = (X**2).sum(axis=1)
    assert estimate["b"] == pytest.approx(lengths @ Y / (lengths @ lengths))


@pytest.mark.parametrize("input", ["x - mean(x)", "standardize(x)", "x/max(x)", "x*sd(x)"])
def test_a_statistic_counts_weighted_rows_as_repeated(input):
    text = f"y ~ Normal(a + b*({input}), s)"
    repeated = {name: np.repeat(COUNTED[name], COUNTED["n"]) for name in "xy"}
    got, wanted = gs.Story(f"{text} weighted(n)").mle(COUNTED), gs.Story(text).mle(repeated)
    assert dict(got) == pytest.approx(dict(wanted))


def test_a_fit_that_was_saved_under_older_rules_keeps_them(tmp_path):
    story = gs.Story("y ~ Normal(a + b*(x - mean(x)), 1) weighted(n)")
    story._script = replace(story._script, edition=1)
    fit = story.fit(COUNTED, seed=1, sampler="laplace")
    fit.save(tmp_path / "old.nc")
    at_plain_mean = gs.load(tmp_path / "old.nc").predict({"x": [3.0], "n": [1]}, using="mle")
    assert at_plain_mean.summary()["mean"].item() == pytest.approx(fit.mle["a"], abs=0.1)


def test_pins_may_overlap_where_they_agree():
    text = "y ~ Normal(m + W[r, c], 1); W[0, j] = 0; W[k, 0] = {}"
    data = {"r": [0, 0, 1, 1], "c": [0, 1, 0, 1], "y": [1, 2, 3, 7]}
    assert gs.Story(text.format(0)).mle(data)["W"].values[1, 1] == pytest.approx(5)
    with pytest.raises(gs.StoryError, match="another value"):
        gs.Story(text.format(1)).mle(data)


def test_diag_of_a_matrix_is_its_diagonal():
    estimate = gs.Story("X ~ MvNormal(m, Sigma); spread = sqrt(diag(Sigma))").mle({"X": X})
    assert estimate["spread"].values == pytest.approx(X.std(axis=0))


def test_a_point_mass_in_a_prior_keeps_its_probability():
    """Within 4 standard errors of a mean, at an effective size of 1,000."""
    text = "theta ~ Mixture([0.5, 0.5], [Point(0.5), Beta(1, 1)]); k ~ Binomial(20, theta)"
    theta = gs.Story(text).posterior({"k": 13}, seed=1).posterior["theta"].values
    odds = stats.binom.pmf(13, 20, 0.5) * 21
    assert np.mean(theta == 0.5) == pytest.approx(odds / (1 + odds), abs=0.06)


def test_a_point_mass_for_each_row_is_summed_out():
    story = gs.Story("u[i] ~ Mixture([p, 1 - p], [Point(0), Normal(0, 3)]); y ~ Normal(u, 1)")
    mixed = 0.3 * stats.norm.pdf(Y) + 0.7 * stats.norm.pdf(Y, 0, 10**0.5)
    assert story.log_likelihood({"y": Y}, {"p": 0.3}) == pytest.approx(np.log(mixed).sum(), 1e-4)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("w ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 1)]); y ~ Normal(w·X, 1)", r"w\[j\]"),
        ("u ~ Mixture([0.5, 0.5], [Point(0), Normal(X[0], 1)]); y ~ Normal(u, 1)", r"u\[i\]"),
    ],
)
def test_one_indicator_is_not_shared_in_silence(text, fix):
    with pytest.raises(gs.StoryError, match=fix):
        gs.Story(text).explain({"X": X, "y": Y})


@pytest.mark.parametrize("effect", ["tau*u[g]", "u[g]*tau", "u[g]/(1/tau)"])
def test_an_effect_with_its_scale_outside_is_integrated_out(effect):
    data = {"g": np.repeat([0, 1, 2, 3, 4], 3), "y": np.sort(Y)}
    got = gs.Story(f"tau > 0; u[g] ~ Normal(0, 1); y ~ Normal(m + {effect}, s)").mle(data)
    wanted = gs.Story("u[g] ~ Normal(0, tau); y ~ Normal(m + u[g], s)").mle(data)
    assert dict(got) == pytest.approx(dict(wanted), rel=1e-5)


def test_a_threshold_on_a_latent_is_a_probit():
    data = {"x": X[:, 0], "y": Y > 0}
    got = gs.Story("z ~ Normal(a + b*x, 1); y ~ Bernoulli(z > 0)").mle(data)
    wanted = gs.Story("y ~ Bernoulli(Phi(a + b*x))").mle(data)
    assert dict(got) == pytest.approx(dict(wanted), rel=1e-4)
