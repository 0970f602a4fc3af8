"""Slopes on calendar years, against the same slopes on centred years."""

import numpy as np
import pytest

import genstory as gs
from genstory.inference.optimize import newton

RNG = np.random.default_rng(0)
GROUP, TIME = np.repeat(np.arange(30), 12), np.tile(np.arange(12.0) - 5.5, 30)
COUNTS = RNG.poisson(np.exp(RNG.normal(1.5, 0.4, 30)[GROUP] + RNG.normal(0, 0.1, 30)[GROUP] * TIME))
EFFECTS = "[a[g], b[g]] ~ MvNormal(m, S); "


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("y ~ Poisson(exp(a[g] + b[g]*x))", {}),
        ("y ~ Normal(a[g] + b[g]*x, s)", {"reml": True}),
        ("y ~ Normal(a[g] + b[g]*x, s)", {"errors": "robust"}),
    ],
)
def test_the_origin_changes_neither_the_answer_nor_much_the_work(line, options, monkeypatch):
    steps, solve = [], newton.quadratic
    monkeypatch.setattr(newton, "quadratic", lambda *given: steps.append(1) or solve(*given))
    story = gs.Story(EFFECTS + line)
    centred = story.mle({"g": GROUP, "x": TIME, "y": COUNTS}, **options)
    usual = len(steps)
    years = story.mle({"g": GROUP, "x": TIME + 2010, "y": COUNTS}, **options)
    assert len(steps) - usual < 2 * usual
    move = np.array([[1, 2010], [0, 1]])
    np.testing.assert_allclose(move @ years["m"].values, centred["m"], rtol=1e-6)
    np.testing.assert_allclose(move @ years["S"].values @ move.T, centred["S"], rtol=1e-5)
    np.testing.assert_allclose(years.se["m"][1], centred.se["m"][1], rtol=1e-5)
    np.testing.assert_allclose(years.se["S"][1, 1], centred.se["S"][1, 1], rtol=1e-4)
