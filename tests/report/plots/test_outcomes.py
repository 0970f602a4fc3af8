"""The predictive, curve and boundary plots, held against formulas."""

import numpy as np
import pytest
from plot_contents import axes_of, bars, drawn, labelled, words
from scipy import optimize, special, stats

pytestmark = pytest.mark.filterwarnings("error")


def test_the_fitted_line(line):
    x, y = drawn(axes_of(line.fit.plot("curve"))[0], "MLE")
    np.testing.assert_allclose(y, np.polyval(np.polyfit(line.x, line.y, 1), x), atol=1e-6)


def test_a_transformed_outcome_is_drawn_as_its_own_mean(fit_of):
    x = np.linspace(10, 20, 15)
    y = np.exp(0.1 * x + np.sin(7 * x) / 2)
    fit = fit_of("log(y) ~ Normal(a + b*standardize(x), 0.5)", {"x": x, "y": y}).fit
    grid, curve = drawn(axes_of(fit.plot("curve"))[0], "MLE")
    expected = np.exp(np.polyval(np.polyfit(x, np.log(y), 1), grid) + 0.5**2 / 2)
    np.testing.assert_allclose(curve, expected, rtol=1e-5)


def test_a_missing_value_is_not_drawn_as_data(fit_of):
    data = {"x": [0.0, np.nan, 2.0, 3.0, 4.0], "y": [0.5, 9.0, np.nan, 2.5, 4.5]}
    fit = fit_of("x ~ Normal(2, 2); y ~ Normal(b*x, 1)", data).fit
    dots = drawn(axes_of(fit.plot("curve"))[0], "data").T
    assert dots.tolist() == [[0.0, 0.5], [3.0, 2.5], [4.0, 4.5]]


def test_a_covariate_of_the_group_is_held_at_the_groups_value(fit_of):
    x, noise = np.random.default_rng(4).normal(size=(2, 24))
    rows = {"site": np.repeat(list("ABC"), 8), "depth": np.repeat([0.0, 3, 30], 8), "x": x}
    rows["rain"] = np.tile([-2.0, 0, 1, 2], 6) + np.repeat([0, 0.3, -0.3], 8)
    rows["y"] = rows["depth"] + rows["rain"] + 2 * x + noise / 10
    fit = fit_of("y ~ Normal(u[site]*x + c*depth + d*rain, 1)", rows).fit
    design = np.c_[np.eye(3).repeat(8, axis=0) * x[:, None], rows["depth"], rows["rain"]]
    *slopes, c, d = np.linalg.lstsq(design, rows["y"])[0]
    plot = fit.plot("curve", x="x", by="site")
    for axes, slope, depth in zip(axes_of(plot), slopes, [0, 3, 30], strict=True):
        grid, curve = drawn(axes, "MLE")
        # Every site spans the mean rain, so that stays common to them.
        expected = slope * grid + c * depth + d * rows["rain"].mean()
        np.testing.assert_allclose(curve, expected, atol=1e-6)
    assert "each panel's mean or commonest value: depth." in words(plot)


@pytest.fixture(scope="module")
def classes():
    rng = np.random.default_rng(3)
    y = rng.random(60) < 0.35
    return {"x": rng.normal(size=(60, 2)) + y[:, None] * [1.5, 0.7], "y": np.where(y, "yes", "no")}


def mle_boundary(fit):
    return fit.plot("boundary").get_viz("mle").get_paths()[0].vertices


def test_a_discriminative_boundary(fit_of, classes):
    fit = fit_of("w, b ~ Normal(0, 1); y ~ Bernoulli(sigmoid(w·x + b))", classes).fit
    x, y = np.c_[classes["x"], np.ones(60)], classes["y"] == "yes"
    root = optimize.root(lambda w: (y - special.expit(x @ w)) @ x, np.zeros(3)).x
    np.testing.assert_allclose(mle_boundary(fit) @ root[:2] + root[2], 0, atol=1e-4)
    assert "calibration" in words(fit.plot("predictive"))


def test_a_generative_boundary(fit_of, classes):
    fit = fit_of("y ~ Bernoulli(p); x ~ Normal(mu[y], I)", classes).fit
    points, x, y = mle_boundary(fit), classes["x"], classes["y"]
    no, yes = (
        np.mean(y == label) * stats.multivariate_normal(x[y == label].mean(axis=0)).pdf(points)
        for label in ("no", "yes")
    )
    np.testing.assert_allclose(no, yes, rtol=1e-4)


def test_the_predictive_check_of_labels(fit_of):
    fit = fit_of("y ~ Categorical(p)", {"y": [10] * 60 + [20] * 10 + [50] * 30}).fit
    (axes,) = axes_of(fit.plot("predictive"))
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["10", "20", "50"]
    assert [bar.get_height() for bar in axes.patches] == [60, 10, 30]
    np.testing.assert_allclose(drawn(axes, "told")[1], [60, 10, 30], atol=3)


def test_censored_rows_get_kaplan_meier(fit_of):
    data = {"time": [1.0, 2.0, 3.0, 4.0], "alive": [0, 1, 0, 0]}
    fit = fit_of("r ~ Gamma(2, 2); time ~ Exponential(r) censored(right_if=alive)", data).fit
    (axes,) = axes_of(fit.plot("predictive"))
    np.testing.assert_allclose(drawn(axes, "data")[1], [3 / 4, 3 / 4, 3 / 8, 0])
    (replicates,) = labelled(axes, "told")
    assert len(replicates.get_segments()) == 40


@pytest.mark.parametrize("name", ["row", "draw", "outcome"])
def test_an_outcome_may_have_the_name_of_a_dimension(fit_of, name):
    fit = fit_of(f"r ~ Gamma(1, 1); {name} ~ Poisson(r)", {name: [0, 1, 1, 2]}).fit
    (axes,) = axes_of(fit.plot("predictive"))
    assert axes.get_xlabel() == name
    assert [bar.get_height() for bar in axes.patches[:3]] == [1, 2, 1]
    assert labelled(axes, "told")


def test_the_predictive_check_counts_weights(fit_of):
    rows = {"k": [0, 1, 2], "n": [500, 300, 200]}
    fit = fit_of("r ~ Gamma(1, 1); k ~ Poisson(r) weighted(n)", rows).fit
    (axes,) = axes_of(fit.plot("predictive"))
    assert [bar.get_height() for bar in axes.patches[:3]] == rows["n"]
    # The median of 1,000 replicates, each with an sd near 20, has an sd under 1.
    expected = 1000 * stats.nbinom(701, 1001 / 1002).pmf([0, 1, 2])
    np.testing.assert_allclose(drawn(axes, "told")[1][:3], expected, atol=5)


def test_calibration_pools_the_rows_that_tie(fit_of):
    rows = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 5, 15]}
    fit = fit_of("a, b ~ Normal(0, 3); y ~ Bernoulli(sigmoid(a + b*x)) weighted(n)", rows).fit
    assert drawn(axes_of(fit.plot("predictive"))[0], "data")[1] == pytest.approx([1 / 4, 3 / 4])


def test_the_predictive_check_of_one_value(fit_of):
    fit = fit_of("p ~ Beta(2, 2); k ~ Binomial(20, p)", {"k": 14}).fit
    (axes,) = axes_of(fit.plot("predictive"))
    assert drawn(axes, "data")[0][0] == 14
    places, shares = bars(*labelled(axes, "told"))
    assert shares.sum() > 0.98
    # A share of 1,000 draws has an sd of at most 0.011.
    np.testing.assert_allclose(shares, stats.betabinom(20, 16, 8).pmf(places), atol=0.05)
