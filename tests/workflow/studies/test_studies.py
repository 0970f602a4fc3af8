"""Studies, sweeps, bootstraps and calibration.

Monte Carlo comparisons allow 4.5 standard errors. A calibration has a false-alarm rate of 1%.
"""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn.linear_model import Lasso

import genstory as gs

COIN = gs.Story("p ~ Beta(2, 2); x ~ Bernoulli(p)")
LOGISTIC = gs.Story("a, b ~ Normal(0, 2); x ~ Normal(0, 1); y ~ Bernoulli(sigmoid(a + b*x))")
TRUTH = {"a": 0.3, "b": 1.0}


def test_the_coin_has_its_exact_bias_error_and_coverage():
    study = gs.study(COIN, {"p": 0.4}, [5, 40], 1000, seed=1)
    table = study.summary().loc["p"]
    for n in (5, 40):
        k = np.arange(n + 1)
        mass, half = stats.binom.pmf(k, n, 0.4), 1.959964 * np.sqrt(k / n * (1 - k / n) / n)
        estimates = {"mle": k / n, "map": (k + 1) / (n + 2), "posterior": (k + 2) / (n + 4)}
        exact = {
            (kind, measure): mass @ (values - 0.4) ** power
            for kind, values in estimates.items()
            for measure, power in (("bias", 1), ("mse", 2))
        }
        exact["mle", "coverage"] = mass @ (abs(k / n - 0.4) <= half)
        exact["posterior", "coverage"] = mass @ (
            abs(stats.beta.cdf(0.4, k + 2, n - k + 2) - 0.5) <= 0.475
        )
        for (kind, measure), value in exact.items():
            row = table.loc[n, kind]
            assert abs(row[measure] - value) < 4.5 * row[f"{measure}_se"], (n, kind, measure)
    assert table.loc[(5, "mle"), "bias_se"] == pytest.approx((0.24 / 5 / 1000) ** 0.5, rel=0.1)
    study.plot().canvas.draw()


def test_each_replication_is_that_of_statsmodels_or_is_counted_as_having_none():
    frames = []

    def keep(rows):
        frames.append(rows)
        return {"b": 0.0}

    study = gs.study(LOGISTIC, TRUTH, 8, 30, answers="mle", statistics={"zero": keep}, seed=1)
    slopes = study.estimates.query("name == 'b' and estimator == 'mle'")
    separated = 0
    for rows, row in zip(frames, slopes.itertuples(), strict=True):
        zeros, ones = rows.x[rows.y == 0], rows.x[rows.y == 1]
        if zeros.max() > ones.min() and ones.max() > zeros.min():
            theirs = sm.Logit(rows.y, sm.add_constant(rows.x)).fit(disp=0)
            wanted = [theirs.params["x"], *theirs.conf_int().loc["x"]]
            np.testing.assert_allclose([row.estimate, row.low, row.high], wanted, 1e-5, 1e-7)
        else:
            separated += 1
            assert np.isnan(row.estimate)
    assert study.summary().loc[("b", 8, "mle"), "no_estimate"] == separated > 0
    assert "diverges" in str(study)


def test_a_posterior_with_no_closed_form_agrees_with_quadrature():
    story, x = gs.Story("b ~ Normal(0, 2); y ~ Bernoulli(sigmoid(b*x))"), np.linspace(-2, 2, 12)
    grid = np.linspace(-12, 12, 4001)

    def by_grid(rows):
        signed = (2 * rows.y.to_numpy() - 1) * x
        logs = special.log_expit(grid[:, None] * signed).sum(axis=1) - grid**2 / 8
        return special.softmax(logs) @ grid

    options = {"answers": "posterior", "statistics": {"grid": by_grid}, "data": {"x": x}, "seed": 1}
    estimates = gs.study(story, {"b": 1}, 12, 40, **options).estimates
    ours, theirs = (
        estimates[estimates.estimator == kind].reset_index() for kind in ("posterior", "grid")
    )
    sd = (ours.high - ours.low) / 3.92
    assert np.all(np.abs(ours.estimate - theirs.estimate) < 4.5 * sd / 300**0.5)


def test_a_support_that_moves_with_the_data_is_fitted_one_by_one():
    options = {"answers": "mle", "statistics": {"top": lambda rows: rows.x.max()}, "seed": 1}
    estimates = gs.study("x ~ Uniform(0, theta)", {"theta": 3}, 6, 5, **options).estimates
    np.testing.assert_allclose(estimates.estimate[:5], estimates.estimate[5:])


def test_standardising_constants_come_from_each_replication():
    story = "x ~ Normal(5, 3); y ~ Normal(b*standardize(x), 1)"
    slope = {"slope": lambda rows: stats.zscore(rows.x, ddof=1) @ rows.y / 5}
    estimates = gs.study(story, {"b": 1}, 6, 3, answers="mle", statistics=slope, seed=1).estimates
    np.testing.assert_allclose(estimates.estimate[:3], estimates.estimate[3:])


def small_study(executor=None):
    return gs.study(LOGISTIC, TRUTH, [60, 80], 300, answers="map", seed=1, executor=executor)


def test_threads_give_the_same_result():
    with ThreadPoolExecutor(3) as threads:
        assert small_study(threads).estimates.equals(small_study().estimates)
        story, data = gs.Story("k = 2; p ~ Beta(k, k); x ~ Bernoulli(p)"), {"x": list("HT") * 15}
        sweeps = [
            story.sweep(data, "k", [1, 5], executor=executor).summary()
            for executor in (threads, None)
        ]
        fit = story.fit(data, seed=1, sampler="exact", draws=50)
        resamples = [
            fit.bootstrap(300, seed=1, executor=executor).estimates for executor in (threads, None)
        ]
    assert sweeps[0].equals(sweeps[1]) and resamples[0].equals(resamples[1])


@pytest.mark.slow
def test_processes_give_the_same_result():
    with ProcessPoolExecutor(2, get_context("spawn")) as processes:
        assert small_study(processes).estimates.equals(small_study().estimates)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sizes": [0]}, "a size is 0"),
        ({"replications": 1}, "replications is 1"),
        ({"answers": "mel"}, "Did you mean mle"),
        ({"executor": 4}, "no submit"),
        ({"statistics": {"own": lambda rows: {"q": 1}}}, "what it estimates"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(gs.GenstoryError, match=words):
        gs.study(COIN, {"p": 0.5}, **{"sizes": 30, "replications": 2, "answers": "mle"} | options)


def test_a_sweep_follows_the_strength_of_a_prior():
    k = np.array([1.0, 4, 100])
    sweep = gs.Story("k = 2; p ~ Beta(k, k); x ~ Bernoulli(p)").sweep({"x": [1, 1, 0]}, "k", k)
    wanted = [np.full(3, 2 / 3), (k + 1) / (2 * k + 1), (k + 2) / (2 * k + 3)]
    np.testing.assert_allclose(sweep.summary()[["mle", "map", "posterior"]].T, wanted)
    sweep.plot().canvas.draw()
    with pytest.raises(gs.GenstoryError, match="not a constant"):
        COIN.sweep({"x": [1]}, "p", [0.5])


def test_a_sweep_of_a_penalty_is_the_lasso_path():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 3))
    y, strengths = x @ [2, 0.3, 0] + rng.normal(size=30), [1, 20]
    options = {"answers": "mle", "penalty": "lam*sum(abs(w))"}
    sweep = gs.Story("y ~ Normal(w·x, 1)").sweep({"x": x, "y": y}, "lam", strengths, **options)
    wanted = [Lasso(a / 30, fit_intercept=False, tol=1e-12).fit(x, y).coef_ for a in strengths]
    np.testing.assert_allclose(sweep.summary()["mle"].unstack().T, wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("modifier", "data"),
    [("", {"x": [1, 1, 1, 2, 8, 8]}), (" weighted(n)", {"x": [1, 2, 8], "n": [3, 1, 2]})],
)
def test_the_bootstrap_of_a_mean(modifier, data):
    fit = gs.Story(f"x ~ Normal(mu, 1){modifier}").fit(data, seed=1, sampler="exact", draws=50)
    bootstrap, error = fit.bootstrap(2000, seed=1), np.std([1, 1, 1, 2, 8, 8]) / 6**0.5
    row = bootstrap.summary().loc["mu", "mle"]
    assert abs(row["bias"]) < 4.5 * error / 2000**0.5
    assert abs(row["bootstrap_se"] - error) < 4.5 * error / 4000**0.5
    bootstrap.plot().canvas.draw()


def test_a_missing_value_is_resampled_with_its_row():
    fit = gs.Story("x ~ Normal(mu, 1)").fit({"x": [0, 12, None]}, 1, sampler="exact", draws=50)
    means = fit.bootstrap(25, answers="mle", seed=1).estimates["mu", "mle"]
    assert set(means.dropna().round(6)) == {0, 4, 6, 8, 12}


def beta_sampler(times, extra):
    def sampler(rows, seed):
        heads, tails = times * rows.x.sum(), times * (1 - rows.x).sum()
        return {"p": np.random.default_rng(seed).beta(2 + heads + extra, 2 + tails, 200)}

    return sampler


@pytest.mark.parametrize(("times", "extra", "passed"), [(1, 0, True), (4, 0, False), (1, 4, False)])
def test_calibration_passes_only_a_right_sampler(times, extra, passed):
    calibration = gs.calibrate(COIN, 20, 200, sampler=beta_sampler(times, extra), seed=1)
    assert calibration.passed is passed
    assert str(calibration).startswith("✓" if passed else "✗")
    calibration.plot().canvas.draw()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "inputs"), [("coin", []), ("strikes", []), ("line", ["income"])])
def test_the_sampler_is_calibrated_on_the_gallery(name, inputs):
    example = gs.example(name)
    data = example.data[inputs] if inputs else None
    assert gs.calibrate(example.story, 15, 50, data=data, draws=200, seed=1).passed


def test_resamples_and_sweeps_stay_on_the_peak_that_needed_a_start():
    x = np.linspace(0, 10, 40)
    rows = {"x": x, "y": np.sin(7.3 * x) + 0.2 * np.random.default_rng(0).normal(size=40)}
    story = gs.Story("y ~ Normal(sin(w*x), s)", constants={"s": 0.2})
    fit = story.fit(rows, 1, start={"w": 7.3}, draws=20, chains=1)
    resampled = fit.bootstrap(6, answers="mle", seed=1).estimates
    swept = story.sweep(rows, "s", [0.2, 1], answers="mle", start={"w": 7.3}).summary()
    for estimates in (resampled, swept):  # the next peak is 0.7 away
        np.testing.assert_allclose(estimates, 7.3, atol=0.1)


def test_an_estimate_that_never_has_an_interval_has_no_coverage():
    table = gs.study("x ~ Uniform(0, top)", {"top": 2}, 5, 3, answers="mle", seed=1).summary()
    assert table["coverage"].isna().all()
    assert (table["bias"] < 0).all()


def test_a_story_of_frequencies_is_simulated_one_observation_a_row():
    story = gs.Story("k ~ Poisson(rate) weighted(n)")
    rows = story.simulate(20, {"rate": 3}, seed=1)
    assert story.mle(rows)["rate"] == pytest.approx(rows["k"].mean())
    means = {"mean": lambda rows: rows["k"].mean()}
    estimates = gs.study(
        story, {"rate": 3}, 20, 5, answers="mle", statistics=means, seed=1
    ).estimates
    np.testing.assert_allclose(*(group["estimate"] for _, group in estimates.groupby("estimator")))
