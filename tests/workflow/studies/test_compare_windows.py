"""PSIS-LOO a few rows at a time."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import genstory as gs
from genstory.workflow.studies import compare


@pytest.mark.parametrize(
    "text",
    [
        "y ~ Normal(a[g] + b*x, s) weighted(w)",
        "c[i] ~ Bernoulli(0.4); y ~ Normal(a + 3*c, 1)",
        "y[t] ~ Normal(b*y[t-1], 1)",
        "m[t] = 0.5*m[t-1] + b*x[t]; m[0] = 0; y[t] ~ Normal(m[t], 1)",
        "v[j] ~ Normal(m[j], 1); y ~ Normal(b*x, 1)",
    ],
)
def test_the_size_of_the_windows_makes_no_difference(text, monkeypatch):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=30), "y": rng.normal(size=30), "v": rng.normal(size=(30, 2))}
    data |= {"g": np.arange(30) % 3, "w": np.arange(30) % 4}
    fit = gs.Story(text).fit(data, 1, sampler="laplace", draws=100)
    whole = gs.compare({"a": fit, "b": fit}).summary()
    monkeypatch.setattr(compare, "MOST_TERMS", 400 * 7)
    pd.testing.assert_frame_equal(gs.compare({"a": fit, "b": fit}).summary(), whole)
    assert np.isfinite(whole["elpd_loo"]).all()


def test_no_array_of_draws_by_rows_is_held(monkeypatch):
    rows, draws = 5000, 400
    y = np.random.default_rng(0).normal(size=rows)
    fit = gs.Story("y ~ Normal(m, 1)").fit({"y": y}, 1, sampler="exact", draws=draws // 4)
    monkeypatch.setattr(compare, "MOST_TERMS", 50_000)
    tracemalloc.start()
    gs.compare({"a": fit, "b": fit})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * rows * draws
