"""A climb by gradients saves evaluations, and changes no answer."""

import numpy as np
import pytest
from latent_plans import filled
from scipy.special import expit

import genstory as gs
from genstory.inference.initial.moments import guess
from genstory.inference.point import search
from genstory.plan.laplace import integral

RANDOM = np.random.default_rng(11)
G, H = RANDOM.geometric(0.06, 400) % 30, RANDOM.integers(12, size=400)
X, U, V = RANDOM.normal(size=400), RANDOM.normal(size=30), RANDOM.normal(size=12)
LINE = 0.5 * X + 0.8 * U[G] + 0.6 * V[H]
DATA = {
    "g": G,
    "h": H,
    "x": X,
    "twice": 2 * X,
    "year": 2000 + 3 * X,
    "rare": 1.0 * ((X > 1) & (LINE > 1)),
    "y": 1e5 * RANDOM.normal(LINE),
    "hit": np.maximum(RANDOM.binomial(1, expit(LINE)), (X > 1) & (LINE > 1)),
    "count": RANDOM.poisson(np.exp(LINE + 0.3 * X * RANDOM.normal(size=30)[G])),
    "even": np.arange(400) % 10,
    "alike": np.arange(400) // 10 % 3,
}
CROSSED = "u[g] ~ Normal(0, s); v[h] ~ Normal(0, r)\n"
STORIES = {
    "large units": CROSSED + "y ~ Normal(a + b*x + u[g] + v[h], sigma)",
    "calendar years": CROSSED + "count ~ Poisson(exp(a + b*year + u[g] + v[h]))",
    "collinear": CROSSED + "hit ~ Bernoulli(sigmoid(a + b*x + c*twice + u[g] + v[h]))",
    "quadrature": "u[g] ~ Normal(a, s); hit ~ Bernoulli(sigmoid(u[g] + b*x))",
    "separated": "u[g] ~ Normal(a, s); hit ~ Bernoulli(sigmoid(u[g] + b*x + c*rare))",
    "no spread": "u[even] ~ Normal(a, s); alike ~ Poisson(exp(u[even]))",
    "slopes": """R ~ LKJ(2); [a[g], b[g]] ~ MvNormal(m, diag(tau)·R·diag(tau))
        tau ~ HalfNormal(1); count ~ Poisson(exp(a[g] + b[g]*x))""",
}


def by_newton_alone(monkeypatch):
    monkeypatch.setattr(search, "approached", lambda objective, climb, starts, basis: starts)
    monkeypatch.setattr(integral._Curvature, "at", lambda *_: None)


@pytest.mark.parametrize("name", STORIES)
def test_the_answer_is_that_of_newtons_method_alone(name, monkeypatch):
    quick = gs.Story(STORIES[name]).mle(DATA)
    by_newton_alone(monkeypatch)
    plain = gs.Story(STORIES[name]).mle(DATA)
    assert dict(quick.status) == dict(plain.status)
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-8)
    for key in plain.se:
        np.testing.assert_allclose(quick[key], plain[key], rtol=1e-6, atol=1e-9)
        np.testing.assert_allclose(quick.se[key], plain.se[key], rtol=1e-5)


def test_a_latent_in_a_scale_starts_with_some_spread():
    text = "h[t] ~ Normal(phi*h[t-1], q); y[t] ~ Normal(0, exp((m + h[t])/2))"
    for scale in (0.3, 1.0, 7.0):
        values = guess(filled(text, {"y": scale * X}), {}).values
        assert 0.1 < next(float(x.detail) for key, x in values.items() if key.detail == "q") < 10


def test_it_takes_far_fewer_gradients(monkeypatch):
    calls, slope = [], integral.Integral._new_laplace_slope
    monkeypatch.setattr(
        integral.Integral, "_new_laplace_slope", lambda *given: calls.append(1) or slope(*given)
    )
    gs.Story(STORIES["large units"]).mle(DATA)
    quick = len(calls)
    by_newton_alone(monkeypatch)
    gs.Story(STORIES["large units"]).mle(DATA)
    assert 2 * quick < len(calls) - quick
