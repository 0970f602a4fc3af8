"""What cannot fit in memory is refused before it is tried."""

import tracemalloc

import numpy as np
import pytest

import genstory as gs
from genstory.numerics.memory import MEMORY_VARIABLE


def groups(count):
    return {"g": np.arange(2 * count) // 2, "y": np.random.default_rng(0).normal(size=2 * count)}


@pytest.mark.parametrize("kind", ["mle", "map"])
def test_too_many_parameters_are_refused_with_the_size(kind, monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, "6")
    story, data = gs.Story("y ~ StudentT(4, a[g], s)"), groups(20_000)
    with pytest.raises(gs.GenstoryError, match=r"20,001 × 20,001 .* 38.4 GB, .* is a") as refusal:
        getattr(story, kind)(data)
    assert "About 7,905 numbers fit" in refusal.value.fix


def test_latents_do_not_count(monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, "0.001")
    assert gs.Story("a[g] ~ Normal(m, t); y ~ Normal(a[g], s)").mle(groups(300)).status["m"] == "ok"


def test_a_fit_says_so_and_goes_on_to_the_posterior(monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, "0.001")
    data = groups(150)
    fit = gs.Story("y ~ Normal(a[g], 1)").fit(data, 1, sampler="exact", draws=100, fast=False)
    assert fit.mle.status["a"] == fit.map.status["a"] == "failed"
    assert "dense matrices of 150 × 150" in " ".join(repr(fit).split())
    assert any("too many parameters to check" in notice.message for notice in fit.notices)
    # Six standard errors of 400 draws: a false alarm has a chance below 1e-6.
    means = data["y"].reshape(-1, 2).mean(axis=1)
    np.testing.assert_allclose(fit.summary()["mean"], means, atol=6 * np.sqrt(0.5 / 400))


@pytest.mark.slow
def test_a_search_takes_no_less_than_a_refusal_says():
    story, data = gs.Story("y ~ Normal(a[g], s)"), groups(600)
    story.mle(groups(3))
    tracemalloc.start()
    story.mle(data, fast=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak > 10 * 8 * 600**2  # LAPACK's two matrices of work space are not traced


def test_a_setting_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, "plenty")
    with pytest.raises(gs.GenstoryError, match="number of gigabytes"):
        gs.Story("y ~ Normal(a[g], 1)").mle(groups(150))
