"""Chains and long mixtures give the same on the fast path as on the slow one."""

import numpy as np
import pytest
from latent_plans import filled
from scipy import stats

import genstory as gs
from genstory.algebra.expression import ZERO
from genstory.plan.fused import discrete
from genstory.plan.modes import mode_plan

CHAIN = "z[t] ~ Categorical(A[z[t-1]]) for k in 1..3; "
CLASS = "z ~ Categorical(pi) for k in 1..3; "


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(discrete, "_LEAST_ROWS", 0)
    monkeypatch.setattr(discrete, "_LEAST_TERMS", 0)


def rows(count):
    rng = np.random.default_rng(0)
    z = np.cumsum(rng.random(count) < 0.15) % 3
    y, n = rng.normal(2.5 * z), rng.poisson(4.0**z)
    gaps = np.where(rng.random(count) < 0.2, np.nan, y)
    order = {"firm": np.arange(count) % 4, "x": rng.normal(size=count)}
    return {"y": y, "n": n, "gaps": gaps, "high": y > 4, "w": 1 + n % 3, **order}


STORIES = [
    CHAIN + "y[t] ~ Normal(mu[z[t]], s[z[t]])",
    CHAIN + "z[1] ~ Categorical(pi); n[t] ~ Poisson(rate[z[t]])",
    CHAIN + "gaps[t] ~ StudentT(4, a[z[t]] + b*x[t], s)",
    "z[firm, t] ~ Categorical(A[z[firm, t-1]]) for k in 1..3; y ~ Normal(mu[z], s)",
    "z[t] ~ Bernoulli(sigmoid(a + b*z[t-1] + c*w[t])); y[t] ~ Normal(m*z[t], s)",
    "z[t] ~ Bernoulli(where(z[t-1], 1, p)); y[t] ~ Normal(m*z[t], s)",
    CLASS + "y ~ Normal(mu[z], s[z])",
    CLASS + "gaps ~ StudentT(nu, mu[z], s)",
    CLASS + "n ~ NegativeBinomial(m[z], alpha) weighted(w)",
    CLASS + "y ~ Normal(mu[z] + b[z]*x, s) censored(right_if=high)",
]


@pytest.mark.parametrize("text", STORIES)
def test_the_derivatives_are_those_of_the_written_sum(text):
    model = filled(text, rows(60))
    plans = [mode_plan(model, fast) for fast in (True, False)]
    assert plans[0].fused and not plans[1].fused
    size = plans[0].coordinates.size
    point = np.random.default_rng(1).normal(0.5, 0.5, size)
    quick, plain = (
        (*objective.value_and_gradient(point), objective.curvature(point, np.eye(size)))
        for objective in (plan.objective(ZERO) for plan in plans)
    )
    for ours, theirs in zip(quick, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9 * np.abs(theirs).max())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mle", "map"])
@pytest.mark.parametrize(
    "lines",
    [
        "y[t] ~ Normal(mu[z[t]], s); ordered(mu)",
        "A ~ Dirichlet([2, 2, 2]); n[t] ~ Poisson(rate[z[t]]); ordered(rate)",
        "gaps[t] ~ StudentT(4, a[z[t]] + b*x[t], s); ordered(a)",
    ],
)
def test_em_leads_to_the_same_answers(lines, kind):
    quick, plain = (
        getattr(gs.Story(CHAIN + lines), kind)(rows(150), fast=f) for f in (True, False)
    )
    for name in plain:
        np.testing.assert_array_equal(quick.element_status[name], plain.element_status[name])
        np.testing.assert_allclose(quick[name], plain[name], rtol=1e-6)
        np.testing.assert_allclose(quick.se[name], plain.se[name], rtol=1e-5)


def baum_welch(y, moves, rates):
    for _ in range(60):
        emitted, forward, backward = stats.poisson.pmf(y[:, None], rates), [], [np.ones(len(rates))]
        for row in emitted:
            joint = (forward[-1] @ moves if forward else 1.0) * row
            forward.append(joint / joint.sum())
        for row in emitted[:0:-1]:
            backward.insert(0, (later := moves @ (row * backward[0])) / later.sum())
        pairs = np.array(forward)[:-1, :, None] * moves * (emitted * backward)[1:, None]
        counts = (pairs / pairs.sum(axis=(1, 2), keepdims=True)).sum(axis=0)
        shares = np.multiply(forward, backward)
        shares /= shares.sum(axis=1, keepdims=True)
        moves, rates = counts / counts.sum(axis=1, keepdims=True), y @ shares / shares.sum(axis=0)
    return moves, rates


@pytest.mark.slow
def test_transitions_that_never_happen_are_boundaries():
    rng, rates = np.random.default_rng(0), np.array([2.0, 20, 60, 130, 230])
    y = rng.poisson(rates[np.cumsum(rng.random(400) < 0.15) % 5])
    story = "z[t] ~ Categorical(A[z[t-1]]) for k in 1..5; y[t] ~ Poisson(r[z[t]]); ordered(r)"
    mle = gs.Story(story).mle({"y": y})
    moves, rates = baum_welch(y, np.full((5, 5), 0.2), rates)
    np.testing.assert_allclose(mle["r"], rates, rtol=1e-7)
    np.testing.assert_allclose(mle["A"], moves, atol=1e-8)
    np.testing.assert_array_equal(mle.element_status["A"], np.where(moves < 1e-8, "boundary", "ok"))
