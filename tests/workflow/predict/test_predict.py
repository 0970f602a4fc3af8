"""Predictions against formulas and scikit-learn.

Monte Carlo comparisons allow 4.5 standard errors: a false alarm in 150,000 each.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import log_loss
from sklearn.naive_bayes import BernoulliNB, GaussianNB

import genstory as gs
from genstory.workflow.predict import prediction as prediction_module

SAMPLES = 4000


def quick(text, data, sampler="laplace", **options):
    return gs.Story(text, **options).fit(data, seed=1, sampler=sampler)


def assert_mean(draws, mean, sd):
    assert np.all(np.abs(np.asarray(draws) - mean) <= 4.5 * np.asarray(sd) / SAMPLES**0.5)


@pytest.fixture(scope="module")
def line():
    return quick("b ~ Normal(0, 1); y ~ Normal(b*x, 1)", {"x": [1, 2, 3], "y": [2, 4, 6]}, "exact")


@pytest.fixture(scope="module")
def groups():
    return quick("a[g] ~ Normal(0, 2); y ~ Normal(a[g], 1)", {"g": ["C"], "y": [2]}, "exact")


def test_regression_has_the_closed_form_predictive(line):
    x, mean, variance = np.array([4.0, 5.0]), 28 / 15, 1 / 15
    prediction = line.predict({"x": x})
    table, sd = prediction.summary().loc["y"], np.sqrt(1 + x**2 * variance)
    assert prediction.draws["y"].dims == ("chain", "draw", "row")
    assert_mean(table["mean"], mean * x, x * variance**0.5)
    assert_mean(table["sd"], sd, sd / 2**0.5)
    assert_mean(table["high"], mean * x + 1.96 * sd, 2.7 * sd)
    assert_mean(table["mean_low"], (mean - 1.96 * variance**0.5) * x, 2.7 * x * variance**0.5)


def test_a_point_estimate_has_no_interval_for_the_mean(line):
    row = line.predict({"x": 4}, using="map").summary().loc["y"].iloc[0]
    assert row["mean_low"] == row["mean_high"] == pytest.approx(4 * 28 / 15)


def test_draws_that_are_too_many_to_hold_are_the_same_when_made_again(line, monkeypatch):
    new = {"x": np.arange(600.0)}
    held = line.predict(new)
    monkeypatch.setattr(prediction_module, "_KEPT_ELEMENTS", 0)
    assert line.predict(new).draws.identical(held.draws)


def test_an_unseen_label_gets_one_fresh_draw(groups):
    prediction = groups.predict({"g": ["C", "A", "A", "B"]})
    y = prediction.draws["y"].values.reshape(-1, 4)
    assert_mean(y.mean(axis=0), [1.6, 0, 0, 0], np.sqrt([1.8, 5, 5, 5]))
    assert_mean(np.corrcoef(y.T)[1, 2:], [0.8, 0], 1)
    assert "A and B" in str(prediction)


def test_a_label_with_no_line_is_refused():
    fit = quick("y ~ Normal(a[g], 1)", {"g": ["north", "south"], "y": [1, 2]}, "exact")
    with pytest.raises(gs.DataError, match="Did you mean north") as caught:
        fit.predict({"g": ["south", "nort"]})
    assert (caught.value.column, caught.value.row, caught.value.value) == ("g", 2, "nort")


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"z": [1]}, "column x: the rows lack it"),
        ({"x": [1, None]}, "column x, row 2"),
        ({"x": [1, "many"]}, "row 2"),
        ({"x": [1], "y": [1]}, "nothing to predict"),
        ({"x": []}, "no new rows"),
        ({"x": [[1, 2]]}, "2 elements"),
        ({"x": [1, 2], "y": [1]}, "rows"),
    ],
)
def test_bad_rows_are_named(line, new, words):
    with pytest.raises(gs.DataError, match=words):
        line.predict(new)


def test_standardising_constants_and_the_outcome_scale_are_the_fits():
    x, y = np.array([1.0, 2, 4, 7]), np.array([2.0, 3, 9, 20])
    fit = quick("log(y) ~ Normal(a + b*standardize(x), 0.5)", {"x": x, "y": y})
    centre = np.polyval(np.polyfit(x, np.log(y), 1), [10, 11])
    table = fit.predict({"x": [10, 11]}, using="mle").summary()
    np.testing.assert_allclose(table["mean"], np.exp(centre + 0.125), rtol=1e-6)


def test_naive_bayes_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.choice(["ham", "spam", "note"], 90)
    x = (rng.random((90, 4)) < 0.3 + 0.3 * (y == "spam")[:, None]).astype(int)
    text = "y ~ Categorical(pi); p[y, j] ~ Beta(2, 2); x[j] ~ Bernoulli(p[y, j])"
    fit = quick(text, {"x": x[:70], "y": y[:70]}, "exact")
    theirs = BernoulliNB(alpha=1).fit(x[:70], y[:70])
    prediction = fit.predict({"x": x[70:]}, using="map")
    table = prediction.summary().loc["y"]
    shares = theirs.predict_proba(x[70:])
    np.testing.assert_allclose(table[["p(ham)", "p(note)", "p(spam)"]], shares, rtol=1e-6)
    assert table["class"].tolist() == theirs.predict(x[70:]).tolist()
    assert set(prediction.draws["y"].values.flat) == {"ham", "spam", "note"}
    scores = fit.score({"x": x[70:], "y": y[70:]})
    assert scores.loc["map", "log_loss"] == pytest.approx(log_loss(y[70:], shares))
    assert scores.loc["map", "accuracy"] == pytest.approx(theirs.score(x[70:], y[70:]))
    with pytest.raises(gs.DataError, match="'eggs' is not among"):
        fit.predict({"y": ["eggs"]})


def test_gaussian_naive_bayes_with_a_missing_feature():
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=40)
    x = rng.normal(y[:, None], 1 + y[:, None], (40, 2))
    fit = quick("y ~ Bernoulli(phi); x[j] ~ Normal(mu[y, j], s[y, j])", {"x": x, "y": y})
    table = fit.predict({"x": [[0.5, 2.0], [0.5, np.nan]]}, using="mle").summary()
    both = GaussianNB(var_smoothing=0).fit(x, y)
    first = GaussianNB(var_smoothing=0).fit(x[:, :1], y).predict_proba([[0.5]])[0]
    wanted = [both.predict_proba([[0.5, 2.0]])[0, 1], first[1]]
    np.testing.assert_allclose(table.loc["y", "p(1)"], wanted, rtol=1e-6)
    np.testing.assert_allclose(table.loc["x[1]", "mean"], [2, first @ both.theta_[:, 1]], rtol=1e-6)


def test_discriminant_analysis_and_a_conditional_normal():
    rng = np.random.default_rng(2)
    y = np.arange(40) % 2
    x = rng.normal(y[:, None], 1, (40, 2)) @ [[1, 0.6], [0, 1]]
    text = "y ~ Bernoulli(phi); x = [a, b]; x ~ MvNormal(mu[y], Sigma[y])"
    fit = quick(text, {"a": x[:, 0], "b": x[:, 1], "y": y})
    means = [x[y == k].mean(axis=0) for k in (0, 1)]
    covariances = [np.cov(x[y == k].T, bias=True) for k in (0, 1)]
    logs = [
        stats.multivariate_normal(*moments).logpdf([1, 0])
        for moments in zip(means, covariances, strict=True)
    ]
    table = fit.predict({"a": [1], "b": [0]}, using="mle").summary()
    assert table["p(1)"].item() == pytest.approx(special.softmax(logs)[1], rel=1e-5)
    row = fit.predict({"a": [2], "y": [1]}, using="mle").summary().loc["x[b]"].iloc[0]
    (aa, ab), (_, bb) = covariances[1]
    assert row["mean"] == pytest.approx(means[1][1] + ab / aa * (2 - means[1][0]), rel=1e-5)
    assert_mean(row["sd"], (bb - ab**2 / aa) ** 0.5, row["sd"] / 2**0.5)


def test_a_mixture_classifies_by_bayes_rule():
    x = np.random.default_rng(3).normal(np.repeat([0, 5], [40, 20]))
    text = "z ~ Bernoulli(w); x ~ Normal(m + 5*z, 1)"
    fit = quick(text, {"x": x})
    w, m = fit.mle["w"], fit.mle["m"]
    joint = np.array([1 - w, w]) * stats.norm.pdf(2.5, [m, m + 5])
    table = fit.predict({"x": [2.5]}, using="mle").summary()
    assert table.loc["z", "p(1)"].item() == pytest.approx(joint[1] / joint.sum())
    assert fit.predict(2, using="mle").summary().loc["x", "mean"].tolist() == pytest.approx(
        [m + 5 * w] * 2
    )
    assert fit.score({"x": [2.5]}).loc["mle", "log_loss"] == pytest.approx(-np.log(joint.sum()))


def test_a_continuous_cause_is_inferred_from_its_effect():
    fit = quick("x ~ Normal(m, 1); y ~ Normal(x, 0.5)", {"x": [0, 2], "y": [0, 2]}, "exact")
    row = fit.predict({"y": [3]}, using="mle").summary().iloc[0]
    # Weighting is biased by about one part in the effective number of draws, at least 25.
    assert row["mean"] == pytest.approx((1 + 4 * 3) / 5, abs=1 / 25)
    assert row["sd"] == pytest.approx(5**-0.5, abs=1 / 25)


def test_a_series_is_forecast_from_its_end():
    y = [0.0, 1.0, 1.2, 2.1, 1.5, 3.0]
    fit = quick("y[t] ~ Normal(phi*y[t-1], 1)", {"t": range(6), "y": y})
    phi, table = fit.mle["phi"], fit.predict(3, using="mle").summary()
    sd = np.sqrt(np.cumsum(phi ** (2 * np.arange(3))))
    assert table["mean"].iloc[0] == pytest.approx(3 * phi)
    assert_mean(table["mean"], 3 * phi ** np.arange(1, 4), sd)
    assert_mean(table["sd"], sd, sd / 2**0.5)
    errors = np.array([2, 1]) - phi * np.array([3, 2])
    scores = fit.score({"y": [2, 1]}).loc["mle"]
    assert scores["log_loss"] == pytest.approx(-stats.norm.logpdf(errors).mean())
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(
    ("text", "y", "mean"),
    [
        (
            "y ~ Normal(m, 1) censored(0, inf)",
            [0, 0, 1],
            lambda m: m * special.ndtr(m) + stats.norm.pdf(m),
        ),
        (
            "y ~ Normal(m, 1) truncated(0, inf)",
            [0.5, 1, 2],
            lambda m: stats.truncnorm(-m, np.inf, m).mean(),
        ),
        ("y ~ Poisson(m) truncated(1, inf)", [1, 2, 4], lambda m: m / -np.expm1(-m)),
        ("y ~ Exponential(m) censored(0, 2)", [1, 2, 0.5], lambda m: -np.expm1(-2 * m) / m),
        ("y ~ Mixture([0.25, 0.75], [Point(0), Gamma(2, m)])", [0, 2, 1], lambda m: 1.5 / m),
    ],
)
def test_means_follow_the_modifiers(text, y, mean):
    fit = quick(text, {"y": y})
    row = fit.predict(1, using="mle").summary().iloc[0]
    assert row["mean"] == pytest.approx(mean(fit.mle["m"]), rel=1e-6)
    assert_mean(fit.predict(1, using="mle").draws["y"].mean(), row["mean"], row["sd"])


def test_a_value_within_groups_is_remembered_and_needed_for_a_new_group():
    text = "b ~ Normal(0, 5); a[g] ~ Normal(b*u[g], 0.01); y ~ Normal(a[g], 0.1)"
    fit = quick(text, {"g": list("aab"), "u": [1, 1, 2], "y": [2, 2, 4]})
    assert fit.predict({"g": ["b"]}).summary()["mean"].item() == pytest.approx(4, abs=0.05)
    assert fit.predict({"g": ["c"], "u": [3]}).summary()["mean"].item() == pytest.approx(6, abs=0.1)
    with pytest.raises(gs.DataError, match="column u"):
        fit.predict({"g": ["c"]})


def test_an_mle_that_does_not_exist_says_so():
    fit = quick("b ~ Normal(0, 1); y ~ Bernoulli(sigmoid(b*x))", {"x": [-1, 1], "y": ["no", "yes"]})
    with pytest.raises(gs.GenstoryError, match=r"b \(diverges\)"):
        fit.predict({"x": [1]}, using="mle")
    scores = fit.score(pd.DataFrame({"x": [2], "y": ["yes"]}))
    assert np.isnan(scores.loc["mle", "log_loss"]) and "diverges" in scores.loc["mle", "note"]
    chances = special.expit(2 * fit.idata.posterior["b"].values)
    assert scores.loc["posterior", "log_loss"] == pytest.approx(-np.log(chances.mean()))


def test_labels_stay_text_in_the_page_and_the_plot():
    fit = quick("y ~ Categorical(p)", {"y": ["<b>", "$x^$", "\x1b[31m"]}, "exact")
    prediction = fit.predict(2)
    assert "<b>" not in prediction._repr_html_() and "\x1b" not in repr(prediction)
    prediction.plot().canvas.draw()


def test_labels_are_matched_by_their_text_and_a_stray_one_is_refused():
    data = {"sex": list("ffmm"), "shop": [1, 2, 2, 1], "y": [4, 6, 3, 1]}
    fit = quick('y ~ Normal(a[shop] + b*(sex == "f"), 1)', data, "exact")
    prediction = fit.predict({"sex": ["m"], "shop": ["2"]}, using="mle")
    assert prediction.summary()["mean"].item() == pytest.approx(3)
    with pytest.raises(gs.DataError, match="'F' was not seen") as caught:
        fit.predict({"sex": ["m", "F"], "shop": 1})
    assert (caught.value.column, caught.value.row) == ("sex", 2)


def test_a_joint_draw_and_a_series_with_a_gap_at_its_end():
    text = "[a[g], b[g]] ~ MvNormal([0, 10], I); y ~ Normal(a[g] + b[g]*x, 0.01)"
    fit = quick(text, {"g": ["old", "old"], "x": [0, 1], "y": [1, 9]})
    table = fit.predict({"g": ["old", "new"], "x": 2}).summary()
    assert table["mean"].iloc[0] == pytest.approx(17, abs=0.01)
    assert_mean(table["mean"].iloc[1], 20, 5**0.5)
    series = quick("y[t] ~ Normal(phi*y[t-1], 0.1)", {"y": [16, 8, 4, None]})
    assert_mean(series.predict(1, using="mle").summary()["mean"], 1, 0.05)


def test_a_series_of_differences_is_forecast_in_levels_too():
    fit = quick("y[t] - y[t-1] ~ Normal(c, 1)", {"y": [0, 2, 3, 6]})
    assert_mean(fit.predict(2, using="mle").summary().loc["y", "mean"], [8, 10], [1, 2**0.5])


@pytest.mark.parametrize(
    ("line", "mean"),
    [
        ("log(y) ~ Normal(m, 7)", np.exp(7**2 / 2)),
        ("y ~ Cauchy(m, 1) truncated(0, inf)", np.inf),
        ("log(y) ~ StudentT(3, m, 1)", np.inf),
        ("1/y ~ Normal(m, 1)", np.nan),
    ],
)
def test_a_mean_takes_in_the_far_tail(line, mean):
    fit = gs.Story(f"m ~ Normal(0, 1); {line}").fit({"y": [0.5, 2]}, 1, draws=20, chains=1)
    np.testing.assert_allclose(fit.predict(1, "mle").summary()["mean"], mean, rtol=1e-6)


def test_a_cause_is_inferred_from_its_effect_without_bias():
    fit = quick("x ~ Normal(0, 1); y ~ Normal(b*x, 1)", {"x": [1, 2], "y": [2, 4]})
    cause = stats.norm(2 * 4 / 5, 5**-0.5)  # at b = 2, given y = 4
    predicted = fit.predict({"y": [4]}, "mle").summary().loc["x"].iloc[0]
    assert predicted[["mean_low", "mean_high"]].tolist() == pytest.approx(
        [cause.mean()] * 2, abs=0.02
    )
    loss = fit.score({"x": [1], "y": [4]}, target="x").loc["mle", "log_loss"]
    assert loss == pytest.approx(-cause.logpdf(1), abs=1e-3)


def test_a_bound_has_a_log_loss_and_no_error():
    rows = {"t": [1, 2, 5], "alive": [0, 0, 1]}
    scores = quick("r ~ Gamma(2, 1); t ~ Exponential(r) censored(right_if=alive)", rows).score(rows)
    assert scores.loc["mle", "log_loss"] == pytest.approx((2 - 2 * np.log(2 / 8)) / 3)
    assert scores["rmse"].isna().all()


def test_a_class_with_no_one_estimate_is_not_scored():
    data = {"y": [0.1, -0.4, 0.3]}
    fit = quick("m ~ Normal(0, 1); z ~ Bernoulli(0.5) once; y ~ Normal(m[z], 1)", data)
    table = fit.score(data)
    assert np.isnan(table.loc["mle", "log_loss"])
    assert "no value" in table.loc["mle", "note"]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["z", "a"]),
        pd.date_range("2024-01-01", periods=2, name="day"),
        pd.MultiIndex.from_tuples([("b", 1), ("a", 2)], names=["farm", "plot"]),
    ],
)
def test_a_prediction_can_be_joined_to_its_rows(index):
    story = gs.Story("b ~ Normal(0, 1); y ~ Normal(b*x, 1)")
    fit = story.fit({"x": [1, 2], "y": [2, 4]}, 1, draws=20, sampler="exact")
    new = pd.DataFrame({"x": [5.0, 3]}, index=index)
    prediction = fit.predict(new, using="mle")
    assert new.join(prediction.summary().loc["y"])["mean"].tolist() == pytest.approx([10, 6])
    assert prediction.draws["row"].size == 2 and prediction.draws.indexes["row"][0] == index[0]


def test_counts_whose_total_is_their_own_sum_are_not_predicted():
    story = gs.Story("[yes, no] ~ Multinomial(yes + no, [p, 1 - p])")
    with pytest.raises(gs.StoryError, match="uses its own value"):
        story.mle({"yes": [1, 2], "no": [2, 1]}).predict(1)
