"""One pass over partitions gives the answers of all the rows; and Dask runs the studies."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import genstory as gs
from genstory.workflow.forward.partitions import reduce_partitions

REGRESSION = "y ~ Normal(a[g] + b*x + c*log(z), s)"


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    n = 3000
    table = pd.DataFrame({"g": np.sort(rng.choice(list("abc"), n)), "x": rng.normal(1e4, 1, n)})
    table["z"], table["k"] = rng.gamma(2, size=n), rng.poisson(3, n)
    table["y"] = 2 * table.x + np.log(table.z) + (table.g == "c") + rng.normal(size=n)
    table.loc[::100, "x"] = np.nan
    return table


@pytest.fixture(scope="module")
def folder(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("parts")
    for start in range(0, len(rows), 700):
        rows[start : start + 700].to_parquet(path / f"{start:05}.parquet")
    return path


def assert_least_squares(mle, rows):
    theirs = smf.ols("y ~ 0 + g + x + np.log(z)", rows).fit()
    np.testing.assert_allclose([*mle["a"].values, mle["b"], mle["c"]], theirs.params, rtol=1e-6)
    assert mle.log_likelihood == pytest.approx(theirs.llf, rel=1e-9)
    assert mle.observation_count == pytest.approx(theirs.nobs)


def test_a_folder_gives_least_squares_from_a_few_rows(rows, folder):
    story = gs.Story(REGRESSION)
    assert len(reduce_partitions(story._script, folder)[1]["y"].values) <= 3 * 10
    assert_least_squares(story.mle(folder), rows)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k ~ Poisson(r*z)", {"r": 2}),
        ("z ~ Gamma(a, b)", {"a": 3, "b": 0.5}),
        ('k ~ Poisson(exp(a + b*(g == "c")))', {"a": 1, "b": 0.2}),
        ("g ~ Categorical(p); z ~ LogNormal(m[g], 2)", {"p": [0.2, 0.3, 0.5], "m": [0, 1, 2]}),
        ("v = [z, k]; v ~ MvNormal(m, S)", {"m": [1, 2], "S": [[2, 1], [1, 3]]}),
    ],
)
def test_the_likelihood_is_the_same_away_from_its_maximum(rows, folder, text, values):
    story = gs.Story(text)
    wanted = story.log_likelihood(rows, values)
    assert story.log_likelihood(folder, values) == pytest.approx(wanted, rel=1e-10)


@pytest.mark.parametrize(
    "text",
    [
        "k ~ Poisson(exp(b*z))",
        "z ~ Uniform(0, top)",
        "y ~ Normal(b*standardize(z), 1)",
        "z ~ Cauchy(m, 1)",
    ],
)
def test_a_story_with_no_sufficient_statistics_has_no_closed_form(folder, text):
    with pytest.raises(gs.GenstoryError, match="does not reduce to sufficient statistics"):
        gs.Story(text).exact(folder)


def test_a_later_file_may_have_a_wider_type(tmp_path):
    pd.DataFrame({"y": [1, 2]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"y": [0.5, 4.25]}).to_parquet(tmp_path / "b.parquet")
    assert gs.Story("y ~ Normal(m, 1)").mle(tmp_path)["m"] == pytest.approx(7.75 / 4)


def test_a_whole_fit_predicts_and_refuses_what_needs_the_rows(rows, folder):
    fit = gs.Story("r ~ Gamma(2, 1); k ~ Poisson(r)").fit(folder, seed=1, sampler="exact")
    assert fit.exact["r"].mean() == pytest.approx((2 + rows.k.sum()) / 3001)
    assert fit.predict(1, using="mle").summary()["mean"].item() == pytest.approx(rows.k.mean())
    with pytest.raises(gs.GenstoryError, match="needs the rows"):
        fit.bootstrap()


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_though_a_worker_is_lost(rows, tmp_path):
    from dask import dataframe
    from distributed import Client, LocalCluster

    marker = tmp_path / "lost"

    def mean(table):
        return table.x.mean()

    def fatal(table):
        """The first worker to come here ends at once, with its tasks unfinished."""
        import os

        with suppress(FileExistsError):
            marker.touch(exist_ok=False)
            os._exit(1)
        return table.x.mean()

    def run(statistic, executor=None):
        options = {"statistics": {"mean": statistic}, "seed": 1, "executor": executor}
        return gs.study(
            "x ~ Poisson(r)", {"r": 3}, [10, 20], 300, answers="mle", **options
        ).estimates

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        assert run(fatal, client).equals(run(mean))
        assert marker.exists()
        assert_least_squares(gs.Story(REGRESSION).mle(dataframe.from_pandas(rows, 4)), rows)


def test_the_reduced_rows_are_not_plotted_as_the_data(folder):
    fit = gs.Story("k ~ Poisson(r)").fit(folder, 1, draws=20, chains=1)
    with pytest.raises(gs.GenstoryError, match="needs the rows"):
        fit.plot("predictive")
