"""What is drawn is held against formulas; how it looks is for the eye."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from arviz_plots import PlotCollection
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from plot_contents import axes_of, bars, drawn, labelled, words
from scipy import integrate, stats

import genstory as gs
from genstory.figures.colours import COLOURS, TITLES

pytestmark = pytest.mark.filterwarnings("error")


def test_the_coins_curves(coin_fit):
    (axes,) = axes_of(coin_fit.plot())
    x, exact = drawn(axes, "exact")
    np.testing.assert_allclose(exact, stats.beta(5, 4).pdf(x))
    np.testing.assert_allclose(drawn(axes, "prior")[1], stats.beta(2, 2).pdf(x), atol=1e-12)
    likelihood = drawn(axes, "likelihood")[1]
    expected = x**3 * (1 - x) ** 2
    np.testing.assert_allclose(likelihood / likelihood.max(), expected / expected.max(), atol=1e-9)
    assert integrate.trapezoid(drawn(axes, "posterior")[1], x) == pytest.approx(1, abs=0.01)
    assert drawn(axes, "MLE")[0] == pytest.approx([3 / 5])
    assert drawn(axes, "MAP")[0] == pytest.approx([4 / 7])


def test_the_likelihood_is_the_profile(line):
    b, s = axes_of(line.fit.plot(names=["b", "s"]))
    x, y, n = line.x - line.x.mean(), line.y - line.y.mean(), len(line.x)
    least = y @ y - (x @ y) ** 2 / (x @ x)
    formulas = {
        b: lambda grid: -n / 2 * np.log(((y - grid[:, None] * x) ** 2).sum(axis=1)),
        s: lambda grid: -n * np.log(grid) - least / (2 * grid**2),
    }
    for axes, formula in formulas.items():
        grid, curve = drawn(axes, "likelihood")
        expected = np.exp(formula(grid) - formula(grid).max())
        np.testing.assert_allclose(np.nan_to_num(curve / np.nanmax(curve)), expected, atol=0.005)


def test_a_groups_prior_has_its_parents_integrated_out(groups):
    grid, curve = drawn(axes_of(groups.fit.plot(names="a[a/b]"))[0], "prior")
    taus = stats.halfnorm(scale=2).ppf((np.arange(500) + 0.5) / 500)
    expected = stats.norm.pdf(grid[:, None], 0, np.hypot(5, taus)).mean(axis=1)
    # An average of 2,000 conditional densities, whose standard error is about 7%.
    assert np.median(curve / expected) == pytest.approx(1, abs=0.25)


def test_a_pinned_element_takes_no_panel_but_keeps_its_row_in_the_forest(fit_of):
    data = {"h": list("xxyyzz"), "g": list("ababab"), "y": [1.0, 2, 3, 4, 5, 6]}
    fit = fit_of('c["b", "x"] = 0; y ~ Normal(c[g, h], 1)', data).fit
    panels = [axes.get_xlabel() for axes in axes_of(fit.plot()) if axes.get_xlabel()]
    assert panels == ["c[a, x]", "c[a, y]", "c[a, z]", "c[b, y]", "c[b, z]"]
    assert "c[b, x]" in words(fit.plot("forest"))
    assert "every draw is 0" in words(fit.plot(names="c[b, x]"))


def test_a_discrete_parameter_has_bars(fit_of):
    fit = fit_of("n ~ DiscreteUniform(1, 12); y ~ Binomial(n, 0.5)", {"y": [3, 5]}).fit
    (axes,) = axes_of(fit.plot())
    n, prior = drawn(axes, "prior")
    np.testing.assert_allclose(prior, 1 / 12)
    mass = stats.binom.pmf(3, n, 0.5) * stats.binom.pmf(5, n, 0.5)
    np.testing.assert_allclose(drawn(axes, "exact")[1], mass / mass.sum(), atol=1e-9)
    places, shares = bars(*labelled(axes, "posterior"))
    assert shares.sum() == pytest.approx(1)
    assert places == pytest.approx(np.unique(fit.idata["posterior"]["n"]))


def test_a_missing_answer_has_a_note_and_no_mark(separated, improper):
    plot = separated.fit.plot()
    assert "no MLE: diverges" in words(plot)
    assert "MLE" not in [line.get_label() for line in axes_of(plot)[0].lines]
    assert "posterior: improper" in words(improper.fit.plot())
    assert "posterior improper" in words(improper.fit.plot("forest"))
    assert "no MLE" in words(separated.fit.plot("curve"))


def test_many_parameters_get_a_forest_with_every_one(wide):
    columns = axes_of(wide.fit.plot())
    labels = [tick.get_text() for axes in columns for tick in axes.get_yticklabels()]
    assert labels == [f"w[{k}]" for k in range(200)]
    marks = np.concatenate([drawn(axes, "MLE")[0] for axes in columns])
    np.testing.assert_allclose(marks, np.linalg.lstsq(wide.x, wide.y)[0], atol=1e-6)
    assert "12 of 200" in words(wide.fit.plot("trace"))


def test_an_odds_ratio_has_woolfs_interval(fit_of):
    story = "a, b ~ Normal(0, 2); y ~ Bernoulli(sigmoid(a + b*x)) weighted(n); ratio = exp(b)"
    counts = np.array([5, 3, 2, 6])
    fit = fit_of(story, {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": counts}).fit
    plot = fit.plot("forest", names=["b", "ratio"], prob=0.9)
    expected = np.array(stats.norm(np.log(5), np.sqrt(np.sum(1 / counts))).interval(0.9))
    ends = np.reshape(plot.get_viz("mle_interval").get_xdata(), (2, 3))[:, :2]
    np.testing.assert_allclose(ends, [expected, np.exp(expected)], rtol=1e-5)


def test_power_scaling_draws_the_coins_scaled_posteriors(coin_fit):
    _, prior, likelihood = axes_of(coin_fit.plot("sensitivity"))
    # Beta(2, 2) and 3 heads in 5, with either raised to the power.
    for axes, exponents in ((prior, np.array([1, 1])), (likelihood, np.array([3, 2]))):
        curves = [drawn(axes, f"power {power}") for power in (0.8, 1.25)]
        wide, narrow = (np.sqrt(np.cov(x, aweights=y, ddof=0)) for x, y in curves)
        low, high = (stats.beta(*([5, 4] + (power - 1) * exponents)).std() for power in (0.8, 1.25))
        # The ratios are 1.04 and 1.11; smoothing and resampling move them by about 0.01.
        assert wide / narrow == pytest.approx(low / high, abs=0.035)


def test_the_contours_are_the_likelihoods(line):
    axes = axes_of(line.fit.plot("pairs", names=["a", "b"]))[2]
    contours = next(lines for lines in axes.collections if hasattr(lines, "levels"))
    a, b = contours.get_paths()[-1].vertices.T
    least = np.polyfit(line.x, line.y, 1, full=True)[1][0]
    squares = ((line.y - a[:, None] - b[:, None] * line.x) ** 2).sum(axis=1)
    np.testing.assert_allclose(np.exp(-(squares - least) / (2 * least / 30)), 0.5, atol=0.02)


def test_shrinkage_starts_from_each_groups_own_mean(groups):
    (axes,) = axes_of(groups.fit.plot("shrinkage"))
    smallest_first = dict.fromkeys(groups.g)
    expected = [groups.y[groups.g == label].mean() for label in smallest_first]
    mles, places = drawn(axes, "MLE")
    np.testing.assert_allclose(mles[np.argsort(places)], expected, atol=1e-6)


@pytest.mark.parametrize("count", [4, 70])
def test_shrinkage_ends_at_each_groups_posterior(fit_of, count):
    y = np.linspace(-3, 3, count)
    fit = fit_of("a[g] ~ Normal(0, 1); y ~ Normal(a[g], 1)", {"g": range(count), "y": y}).fit
    (axes,) = axes_of(fit.plot("shrinkage"))
    (mles, _), (means, rows) = drawn(axes, "MLE"), drawn(axes, "posterior")
    np.testing.assert_array_equal(rows, range(count))
    # Each mean of 1,000 draws has an sd near 0.025, so this is 6 of them.
    np.testing.assert_allclose(means, mles / 2, atol=0.15)


def test_the_coins_posterior_as_tosses_arrive(coin_fit):
    (axes,) = axes_of(coin_fit.plot("arrival"))
    heads, tosses = np.cumsum([1, 1, 0, 1, 0]), np.arange(1, 6)
    medians = stats.beta(2 + heads, 2 + tosses - heads).median()
    np.testing.assert_allclose(drawn(axes, "posterior")[1], medians)
    np.testing.assert_allclose(drawn(axes, "MLE")[1], heads / tosses, atol=1e-7)


def test_arrival_without_a_closed_form(line):
    counts, slopes = drawn(axes_of(line.fit.plot("arrival", names="b", steps=3))[0], "MLE")
    expected = [np.polyfit(line.x[:n], line.y[:n], 1)[0] for n in counts.astype(int)]
    np.testing.assert_allclose(slopes, expected, atol=1e-6)


@pytest.mark.parametrize(
    "kind", ["comparison", "forest", "pairs", "trace", "rank", "shrinkage", "predictive"]
)
def test_awkward_labels_are_drawn_as_text(groups, kind):
    names = ["a[$\\bad{$]", "a[\x1b[31m東京]", "a[a/b]"]
    options = {"predictive": {}, "shrinkage": {}}.get(kind, {"names": names})
    before = dict(plt.rcParams)
    plot = groups.fit.plot(kind, **options)
    assert isinstance(plot, PlotCollection)
    plot.get_viz("figure").savefig(io.BytesIO(), dpi=40)  # a formula would raise, a lost glyph warn
    assert "\x1b" not in words(plot)
    assert kind == "predictive" or "\\$\\bad{\\$" in words(plot)
    assert dict(plt.rcParams) == before


def colour_of(artist):
    return to_hex(artist.get_color() if isinstance(artist, Line2D) else artist.get_facecolor())


def test_an_answer_has_one_colour(line):
    for kind in ("comparison", "forest", "pairs", "curve"):
        panels = axes_of(line.fit.plot(kind))
        for answer in ("mle", "map", "posterior"):
            artists = [artist for axes in panels for artist in labelled(axes, TITLES[answer])]
            assert set(map(colour_of, artists)) == {COLOURS[answer].lower()}


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("forrest", {}, "Did you mean forest"),
        ("forest", {"colour": "red"}, "Its options are names and prob"),
        ("forest", {"prob": 95}, "between 0 and 1"),
        (None, {"names": "thetta"}, "Did you mean theta"),
        (None, {"names": []}, "nothing to plot"),
        ("pairs", {}, "two parameters"),
        ("curve", {}, "depends on an input"),
        ("boundary", {}, "two inputs"),
        ("shrinkage", {}, "groups"),
        ("predictive", {"y": "z"}, "not an outcome"),
        ("arrival", {"steps": 0}, "whole number"),
    ],
)
def test_a_plot_that_cannot_be_made_says_why(coin_fit, kind, options, message):
    with pytest.raises(gs.GenstoryError, match=message):
        coin_fit.plot(kind, **options)
    assert plt.get_fignums() == []


def test_the_score_and_the_sensitivity_are_drawn_as_they_are_tabled(coin_fit):
    held_out = {"x": list("HHHT")}
    loss = axes_of(coin_fit.plot("score", held_out=held_out))[0]
    assert drawn(loss, "MLE")[1] == pytest.approx(-(3 * np.log(0.6) + np.log(0.4)) / 4)
    axes, *_ = axes_of(coin_fit.plot("sensitivity"))
    wanted = coin_fit.sensitivity().loc["theta", ["prior", "likelihood"]]
    assert [bar.get_width() for bar in axes.patches] == pytest.approx(list(wanted))
    with pytest.raises(gs.GenstoryError, match="held_out="):
        coin_fit.plot("score")


def test_a_legend_of_long_labels_fits_the_figure(fit_of):
    rows = {"g": list("aabbcc"), "y": [1, 1, 0, 0, 0, 1]}
    fit = fit_of("a[g] ~ Normal(0, 1); y ~ Bernoulli(sigmoid(a[g]))", rows).fit
    figure = fit.plot("shrinkage").get_viz("figure")
    assert figure.legends[0].get_window_extent().width < figure.bbox.width


def test_an_unknown_label_is_shown_by_name():
    story = 'c ~ Categorical([0.5, 0.5]) once; x ~ Bernoulli(where(c == "fair", 0.5, 0.9))'
    fit = gs.Story(story, labels={"c": ["fair", "bent"]}).fit({"x": [1, 1, 1]}, 1, draws=500)
    assert [tick.get_text() for tick in axes_of(fit.plot())[0].get_xticklabels()] == [
        "fair",
        "bent",
    ]
    assert "posterior: bent 0.8" in str(fit)  # 0.854, and the sd of its estimate is 0.008
    assert "| c | bent |" in fit.export("markdown")
    # Mixed chains stay within 0.1 of the uniform (Kolmogorov: all but 1 time in 5,000).
    assert all(np.abs(ecdf.get_ydata()).max() < 0.1 for ecdf in axes_of(fit.plot("rank"))[0].lines)
