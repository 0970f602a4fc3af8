"""A search shows its progress, can be interrupted, and under `fit` has a budget."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import genstory as gs
from genstory import progress
from genstory.backend.pymc import planned

COIN, FLIPS = "p ~ Beta(2, 2); x ~ Bernoulli(p)", {"x": list("HHTHT")}
LINE, ROWS = "y ~ Normal(a + b*x, s)", {"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 7]}
QUICK = {"seed": 1, "sampler": "exact", "draws": 200}


@pytest.fixture
def slow_clock(monkeypatch):
    """A second passes whenever it is read."""
    monkeypatch.setattr(progress, "clock", count().__next__)


def late(answers):
    return [notice for notice in answers.notices if notice.kind == "out_of_time"]


def test_a_fit_goes_on_past_searches_that_run_out(slow_clock, tmp_path):
    fit = gs.Story(COIN).fit(FLIPS, search_seconds=3, **QUICK)
    fit.save(tmp_path / "fit.nc")
    for kept in (fit, gs.load(tmp_path / "fit.nc")):
        for estimate in (kept.mle, kept.map):
            assert estimate.status["p"] == "failed"
            assert np.isnan([estimate["p"], estimate.se["p"], estimate.log_likelihood]).all()
        assert len(late(kept)) == 1 and "budget of 3 s" in " ".join(repr(kept).split())
        assert kept.idata.posterior["p"].shape == (4, 200)
        assert kept.checks and all(check.passed for check in kept.checks)


@pytest.mark.slow
def test_a_report_does_not_take_the_search_up_again(slow_clock, tmp_path, monkeypatch):
    fit = gs.Story(COIN).fit(FLIPS, search_seconds=3, **QUICK)
    monkeypatch.setattr("genstory.numerics.newton.checkpoint", lambda _: pytest.fail("searched"))
    fit.report(tmp_path / "fit.html")
    assert "budget of 3 s" in (tmp_path / "fit.html").read_text(encoding="utf-8")


def test_each_search_has_a_budget_of_its_own(monkeypatch):
    now, find_map = [0.0], planned.find_map

    def delayed(density, size):
        now[0] += 61
        return find_map(density, size)

    monkeypatch.setattr(progress, "clock", lambda: now[0])
    monkeypatch.setattr(planned, "find_map", delayed)
    fit = gs.Story(COIN).fit(FLIPS, **QUICK)
    assert fit.mle["p"] == pytest.approx(0.6) and not late(fit.mle)
    assert np.isnan(fit.map["p"]) and "budget of 60 s" in late(fit)[0].message
    assert gs.Story(COIN).fit(FLIPS, search_seconds=np.inf, **QUICK).map.status["p"] == "ok"


def test_reml_that_runs_out_shows_no_plain_estimate(slow_clock):
    fit = gs.Story(LINE).fit(ROWS, 1, sampler="laplace", draws=100, reml=True, search_seconds=3)
    assert fit.mle.reml and np.isnan(fit.summary()["mle"]).all()


def test_an_estimate_alone_has_no_budget(monkeypatch):
    monkeypatch.setattr(progress, "clock", count(step=1000).__next__)
    assert gs.Story(COIN).mle(FLIPS)["p"] == pytest.approx(0.6)


@pytest.mark.parametrize("seconds", [0, -1, np.nan, "60", True])
def test_a_budget_is_a_positive_number(seconds):
    with pytest.raises(gs.GenstoryError, match="search_seconds is"):
        gs.Story(COIN).fit(FLIPS, search_seconds=seconds)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_slow_search_is_shown_on_a_terminal(terminal, slow_clock, monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("rich.console.Console.is_terminal", terminal)
    gs.Story(LINE).mle(ROWS)
    shown = capsys.readouterr().err
    assert ("Searching for the MLE" in shown and "step" in shown) if terminal else not shown


def test_a_quick_search_is_not_shown(monkeypatch, capsys):
    monkeypatch.setattr(progress, "clock", lambda: 0.0)
    monkeypatch.setattr("rich.console.Console.is_terminal", True)
    gs.Story(LINE).mle(ROWS)
    assert not capsys.readouterr().err


def test_ctrl_c_gets_through_find_map(monkeypatch):
    find_map = planned.find_map

    def interrupt():
        raise KeyboardInterrupt

    def interrupted(density, size):
        monkeypatch.setattr(progress, "clock", interrupt)
        return find_map(density, size)

    monkeypatch.setattr(planned, "find_map", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gs.Story(COIN).map(FLIPS)
    progress.checkpoint()  # no search is left open to read the clock


def test_a_notebook_counts_the_steps_and_clears_the_bar(slow_clock, monkeypatch):
    shown = []
    handle = SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/html"]))
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr("IPython.display.display", lambda *_, **__: handle)
    with progress.searching("the MLE"):
        for _ in range(3):
            progress.checkpoint(1)
    assert "Searching for the MLE" in shown[-2] and shown[-2].endswith("step 3") and not shown[-1]
