"""A likelihood that is summed over partitions gives the answers of all the rows."""

import os
import pickle
import tracemalloc
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import genstory as gs
from genstory.workflow import passes
from genstory.workflow.partitioned import sample
from genstory.workflow.partitioned.source import KEPT_VARIABLE

LOGISTIC = "y ~ Bernoulli(sigmoid(a[g] + b*x))"
PRIORS = "a[g] ~ Normal(0, 3); b ~ Normal(0, 3); "
N = 1500


@pytest.fixture(autouse=True, scope="module")
def small_sample():
    """So that the sample cannot stand in for the rows unnoticed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sample, "SPREAD_ROWS", 30)
        patch.setattr(sample, "MOST_LABELS", 10)
        yield


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    g, x = np.sort(rng.choice(list("abc"), N)), rng.normal(size=N)  # no partition has every label
    table = pd.DataFrame({"g": g, "x": x, "z": rng.gamma(2, size=N), "shop": np.arange(N) // 50})
    table["y"] = rng.binomial(1, special.expit(x + (g == "c")))
    table["k"] = rng.negative_binomial(3, 3 / (3 + np.exp(0.5 + 0.3 * x)))
    table["t"], table["m"] = x + rng.standard_t(4, N), rng.normal(5 * (rng.random(N) < 0.3))
    table["xm"], table["km"] = (table[c].where(rng.random(N) > 0.05) for c in ("x", "k"))
    table["w"], table["word"] = rng.integers(1, 4, N), np.where(table.y, "yes", "no")
    table["apart"], table["all_b"] = (x > 0.2) * 1, np.where(g == "b", 1, table.y)
    # One row that no sample takes is all that keeps this from being separated.
    table["nearly"] = table.apart.where(np.arange(N) != 700 + np.argmax(x[700:] > 1), 0)
    table["u"], table["v"] = (np.arange(N) % 2) * 1.0, (np.arange(N) % 2 == 0) * 1.0
    table.loc[[801, 803, 805, 807], "v"] = 1.0  # u*v is zero in all other rows
    table.loc[[801, 803, 805, 807], "y"] = [0, 1, 1, 0]
    table["pair"] = list(table[["x", "z"]].to_numpy())
    return table


def written(rows, path, size=500):
    for start in range(0, len(rows), size):
        rows[start : start + size].to_parquet(path / f"{start:07}.parquet")
    return path


@pytest.fixture(scope="module")
def folder(rows, tmp_path_factory):
    return written(rows, tmp_path_factory.mktemp("parts"))


@pytest.fixture(scope="module")
def fit(folder):
    return gs.Story(PRIORS + LOGISTIC).fit(folder, 1, sampler="laplace", draws=250)


def assert_logit(mle, rows):
    theirs = smf.logit("y ~ 0 + g + x", rows).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(mle.summary()["estimate"], theirs.params, atol=1e-7)
    np.testing.assert_allclose(mle.summary()["se"], theirs.bse, rtol=1e-6)
    assert (mle.log_likelihood, mle.bic) == pytest.approx((theirs.llf, theirs.bic), rel=1e-10)


def test_logistic_regression_equals_statsmodels(rows, folder):
    assert_logit(gs.Story(LOGISTIC).mle(folder), rows)


def test_each_step_is_one_pass(rows, folder, monkeypatch):
    folds, fold = [], passes.Parts.fold
    monkeypatch.setattr(sample, "SPREAD_ROWS", 300)
    monkeypatch.setattr(passes.Parts, "fold", lambda *given: folds.append(1) or fold(*given))
    assert_logit(gs.Story(LOGISTIC).mle(folder), rows)
    assert len(folds) <= 2 + 6 + 2  # to read the story, for Newton's method, and to verify


@pytest.mark.parametrize("text", ["pair ~ MvNormal(mu, S)", "t ~ Normal(beta·pair, s)"])
def test_vectors_with_missing_elements(rows, tmp_path, text):
    gaps = rows.assign(pair=list(rows[["xm", "km"]].to_numpy()))[["pair", "t"]]
    story = gs.Story(text)
    ours, theirs = story.mle(written(gaps, tmp_path)), story.mle(gaps)
    pd.testing.assert_frame_equal(ours.summary(), theirs.summary(), rtol=1e-6)
    assert ours.bic == pytest.approx(theirs.bic, rel=1e-10)


def test_a_dask_frame_with_an_empty_partition(rows):
    from dask import dataframe

    frame = dataframe.from_pandas(rows.drop(columns="pair"), 5)
    assert_logit(gs.Story(LOGISTIC).mle(frame[frame.shop > 7]), rows[rows.shop > 7])


@pytest.mark.parametrize(
    ("text", "statuses"),
    [
        ("km ~ NegativeBinomial(mu=exp(a + b*xm), alpha=r)", {"ok"}),
        ("t ~ StudentT(nu, a + b*x, s)", {"ok"}),
        ("k ~ Poisson(exp(a[shop] + b*x))", {"ok"}),  # more labels than the first survey takes
        ("word ~ Bernoulli(sigmoid(b*x)) weighted(w)", {"ok"}),
        ("c ~ Bernoulli(p); m ~ Normal(a + 5*c, s)", {"ok"}),
        ("x ~ Normal(0, 1); y ~ Bernoulli(sigmoid(b*x)); k ~ Poisson(r)", {"ok"}),
        ("y ~ Bernoulli(sigmoid(a + b*standardize(xm) + c*z/max(z*w)))", {"ok"}),
        ("y ~ Bernoulli(sigmoid(a + b*u*v))", {"ok"}),
        ("y ~ Bernoulli(sigmoid(beta·pair))", {"ok"}),
        ("z ~ Weibull(shape, exp(a + b*x)) censored(right_if=u)", {"ok"}),
        ("nearly ~ Bernoulli(sigmoid(a + b*x))", {"ok"}),
        ("apart ~ Bernoulli(sigmoid(a + b*x))", {"diverges"}),
        ("all_b ~ Bernoulli(sigmoid(a[g] + b*x))", {"ok", "diverges"}),
        ("y ~ Bernoulli(sigmoid(a + b*x + c*x))", {"ok", "not_unique"}),
        ("z ~ Uniform(0, top)", {"boundary"}),
    ],
)
def test_the_answers_are_those_in_memory(rows, folder, text, statuses):
    ours, theirs = gs.Story(text).mle(folder), gs.Story(text).mle(rows)
    pd.testing.assert_frame_equal(ours.summary(), theirs.summary(), rtol=1e-5, atol=1e-8)
    assert set(ours.summary()["status"]) == statuses
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, rel=1e-9, abs=1e-7)
    assert ours.observation_count == theirs.observation_count
    told, wanted = ({n.message.split(", for")[0] for n in x.notices} for x in (ours, theirs))
    assert {message for message in told if "partitions" not in message} == wanted
    assert not ours.latents


def test_a_column_of_vectors_reduces_too(rows, folder):
    wanted = np.linalg.lstsq(rows[["x", "z"]], rows.t)[0]
    np.testing.assert_allclose(gs.Story("t ~ Normal(beta·pair, s)").mle(folder)["beta"], wanted)


def test_a_lasso_has_its_zeros(rows, folder):
    story = gs.Story(
        "b ~ Laplace(0, 0.02); c ~ Laplace(0, 0.02); y ~ Bernoulli(sigmoid(b*x + c*t))"
    )
    ours = story.map(folder).summary()
    pd.testing.assert_frame_equal(ours, story.map(rows).summary(), rtol=1e-6)


def test_the_log_likelihood_is_scipys(rows, folder):
    value = gs.Story("t ~ Cauchy(b*x, 2)").log_likelihood(folder, {"b": 0.7})
    assert value == pytest.approx(stats.cauchy(0.7 * rows.x, 2).logpdf(rows.t).sum(), rel=1e-12)


def test_profiles_and_tests_use_all_the_rows(rows, folder):
    ours, theirs = gs.Story(LOGISTIC).mle(folder), gs.Story(LOGISTIC).mle(rows)
    assert ours.interval("b") == pytest.approx(theirs.interval("b"), rel=1e-8)
    assert ours.test("b = 1").p == pytest.approx(theirs.test("b = 1").p, rel=1e-6)


def test_the_laplace_posterior_is_that_in_memory(rows, fit):
    theirs = gs.Story(PRIORS + LOGISTIC).posterior(rows, 250, seed=1, sampler="laplace")
    np.testing.assert_allclose(fit.idata.posterior["b"], theirs.posterior["b"], atol=1e-6)
    shape = theirs.sample_stats.attrs["pareto_k"]
    assert fit.idata.sample_stats.attrs["pareto_k"] == pytest.approx(shape, abs=1e-3)
    assert any("Pareto k" in check.message for check in fit.checks)
    assert not fit.exact.quadrature and "observed_data" not in fit.idata.children
    assert "1,500 rows in 3 partitions" in repr(fit)


def test_another_sampler_is_refused_with_the_way_out(folder):
    with pytest.raises(gs.GenstoryError, match='Use sampler="laplace"'):
        gs.Story(LOGISTIC).fit(folder)


@pytest.mark.parametrize(
    "use",
    [
        lambda fit: fit.residuals(),
        lambda fit: fit.mle.fitted(),
        lambda fit: fit.effects("x"),
        lambda fit: fit.evaluate("b*x"),
        lambda fit: fit.mle.evaluate("b*mean(x)"),
        lambda fit: fit.sensitivity(),
        lambda fit: fit.bootstrap(),
        lambda fit: fit.generalization(),
        lambda fit: fit.model,
        lambda fit: fit.plot("predictive"),
    ],
)
def test_what_needs_the_rows_is_refused(fit, use):
    with pytest.raises(gs.GenstoryError, match="needs the rows"):
        use(fit)


def test_sandwich_errors_are_refused(folder):
    with pytest.raises(gs.GenstoryError, match="need the rows"):
        gs.Story(LOGISTIC).mle(folder, errors="robust")


def test_a_saved_fit_predicts_and_never_refits_the_sample(rows, folder):
    story = gs.Story("y ~ Bernoulli(sigmoid(b*standardize(z)))")
    fit = story.fit(folder, 1, sampler="laplace", draws=30)
    loaded = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    wanted = special.expit(fit.mle["b"] * (9 - rows.z.mean()) / rows.z.std())
    assert loaded.predict({"z": [9]}, "mle").summary()["mean"].item() == pytest.approx(wanted)
    assert not loaded.exact.quadrature
    with pytest.raises(gs.GenstoryError, match="needs the partitions"):
        loaded.mle.interval("b")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("t ~ Cauchy(b*t[i-1], 1)", "lags"),
        ("r[g] ~ Normal(0, tau); y ~ Bernoulli(sigmoid(r[g] + b*x))", "share the latent r"),
        ("y ~ Bernoulli(sigmoid(b*(x > c)))", "threshold"),
        ("t ~ Laplace(b*x, 1)", "kink"),
        ("y ~ Bernoulli(sigmoid(beta·bs(x, 4)))", "a basis"),
        ("t ~ Cauchy(b*mean(center(x)^2), 1)", "another statistic"),
    ],
)
def test_a_story_that_is_no_smooth_sum_is_refused(folder, text, why):
    with pytest.raises(gs.GenstoryError, match=f"one partition at a time: .*{why}"):
        gs.Story(text).mle(folder)


def test_a_bad_value_in_a_late_partition_is_refused(rows, tmp_path):
    bad = rows.assign(k=rows.k.where(np.arange(N) != 1400, 2.5))
    with pytest.raises(gs.DataError, match=r"2\.5"):
        gs.Story("k ~ Poisson(exp(b*x))").mle(written(bad, tmp_path))


@pytest.mark.slow
def test_memory_does_not_grow_with_the_partitions(rows, tmp_path, monkeypatch):
    monkeypatch.setenv(KEPT_VARIABLE, "0")
    one, peaks = pd.concat([rows[["x", "y"]]] * 10), []
    for count in (1, 1, 5):  # the first run imports
        (path := tmp_path / str(len(peaks))).mkdir()
        written(pd.concat([one] * count), path, len(one))
        tracemalloc.start()
        gs.Story("y ~ Bernoulli(sigmoid(b*x))").mle(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


@pytest.mark.slow
def test_a_lost_worker_costs_only_time(rows, folder, tmp_path):
    from dask import dataframe
    from distributed import Client, LocalCluster

    calls, marker = tmp_path / "calls", tmp_path / "lost"

    def fatal(part):
        """Some passes into the search, one worker ends at once."""
        with calls.open("a") as log:
            log.write(".")
        if calls.stat().st_size > 14:
            with suppress(FileExistsError):
                marker.touch(exist_ok=False)
                os._exit(1)
        return part

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        frame = dataframe.from_pandas(rows.drop(columns="pair"), 4)
        assert_logit(gs.Story(LOGISTIC).mle(frame.map_partitions(fatal, meta=frame._meta)), rows)
        assert marker.exists()
        assert_logit(gs.Story(LOGISTIC).mle(folder), rows)
