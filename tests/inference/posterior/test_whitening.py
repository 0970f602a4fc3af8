"""Preconditioners for more coordinates than a full matrix is worth."""

import arviz as az
import numpy as np
import pytest
from latent_plans import filled
from scipy import stats
from scipy.special import expit

import genstory as gs
from genstory.algebra import operations as op
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import constant
from genstory.inference.posterior import samplers, whitening
from genstory.inference.posterior.propriety import block_guess
from genstory.numerics.lanczos import ritz_pairs
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.sampling import sampling_plan

RANDOM = np.random.default_rng(3)
ROWS, SIZES = 4000, (150, 90)
P, Q = (RANDOM.permutation(np.arange(ROWS) % size) for size in SIZES)
X = 5 + RANDOM.normal(size=ROWS)
Y = RANDOM.normal(0.3 * X + RANDOM.normal(size=150)[P] + 2 * RANDOM.normal(size=90)[Q])
DATA = {"p": P, "q": Q, "x": X, "y": Y}
CROSSED = """a, b ~ Normal(0, 2); u[p] ~ Normal(0, 1) latent; v[q] ~ Normal(0, 2) latent
    y ~ Normal(a + b*x + u[p] + v[q], 1)"""


def chosen(text, data):
    model = filled(text, data)
    plan = sampling_plan(model, block_guess(model))
    objective = ExpressionObjective(plan.coordinates, plan.density)
    return objective, whitening.choose_preconditioner(objective, plan.start, True)


def white_curvatures(objective, preconditioner):
    centre = preconditioner.centre
    root = (preconditioner.points(np.eye(centre.size)) - centre).T
    return np.linalg.eigvalsh(objective.curvature(centre, root))


def test_lanczos_finds_the_outlying_eigenvalues():
    vectors = np.linalg.qr(RANDOM.normal(size=(300, 300)))[0]
    matrix = vectors * np.r_[0.01, np.linspace(0.8, 1.2, 298), 7.0] @ vectors.T
    values, found = ritz_pairs(matrix.__matmul__, np.ones(300), 20)
    assert values[[0, -1]] == pytest.approx([0.01, 7.0])
    assert abs(found[:, 0] @ vectors[:, 0]) == pytest.approx(1)
    assert ritz_pairs(lambda x: 2 * x, np.ones(5), 20)[0] == pytest.approx([2])
    assert not ritz_pairs(lambda x: np.nan * x, np.ones(5), 20)[0].size


def test_crossed_effects_have_no_long_direction_left():
    curvatures = white_curvatures(*chosen(CROSSED, DATA))
    assert curvatures[0] > 1 / 3
    assert curvatures[-1] < 3


def test_the_expression_has_the_stretches_too():
    objective, preconditioner = chosen(CROSSED, DATA)
    assert preconditioner.growths.size
    white = np.random.default_rng(0).normal(size=preconditioner.centre.size)
    value, gradient = objective.value_and_gradient(preconditioner.points(white))
    source, density = preconditioner.applied(objective)
    at = {source: constant(white, source.axes)}
    height, slope = op.substitute_all([density, *gradients(density, [source])], at)
    assert float(height.detail) == pytest.approx(value)
    np.testing.assert_allclose(slope.array(), preconditioner.slope(gradient), atol=1e-8)


def test_crossed_effects_have_their_closed_form():
    """Five standard errors, for 242 means and as many sds: a false alarm under 1e-3."""
    design = np.column_stack([np.ones(ROWS), X, np.eye(150)[P], np.eye(90)[Q]])
    covariance = np.linalg.inv(
        design.T @ design + np.diag(np.repeat([1 / 4, 1, 1 / 4], [2, *SIZES]))
    )
    drawn = gs.Story(CROSSED).posterior(DATA, seed=1, draws=500)
    assert "notices" not in drawn.attrs
    summary = az.summary(drawn, var_names=["a", "b", "u", "v"], round_to="none")
    assert summary["ess_bulk"].min() > 1000
    assert np.all(abs(summary["mean"] - covariance @ design.T @ Y) < 5 * summary["mcse_mean"])
    assert np.all(abs(summary["sd"] - np.sqrt(np.diag(covariance))) < 5 * summary["mcse_sd"])


@pytest.mark.slow
def test_items_that_multiply_abilities_mix_well():
    random, (p, q) = np.random.default_rng(0), np.divmod(np.arange(300 * 15), 15)
    gap = random.normal(size=300)[p] - random.normal(size=15)[q]
    data = {"p": p, "q": q, "y": random.binomial(1, expit(random.lognormal(0, 0.3, 15)[q] * gap))}
    text = """a[q] ~ LogNormal(0, 0.5); b[q] ~ Normal(0, 2); ability[p] ~ Normal(0, 1) latent
        y ~ Bernoulli(sigmoid(a[q]*(ability[p] - b[q])))"""
    assert az.ess(gs.Story(text).posterior(data, seed=1))["b"].min() > 1500


def test_a_wide_design_gets_a_full_matrix():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 220)) + random.normal(size=(500, 1))
    data = {"x": x, "y": random.binomial(1, 0.5, 500)}
    found = chosen("w ~ Normal(0, 0.2); y ~ Bernoulli(sigmoid(w·x))", data)
    np.testing.assert_allclose(white_curvatures(*found), 1)


@pytest.mark.parametrize("size", [1, 30])
def test_long_steps_keep_a_skewed_posterior(size, monkeypatch):
    """Each rate is Gamma(10, 3). Five standard errors, five times: a false alarm under 1e-5."""
    monkeypatch.setattr(samplers, "_COSTLY", 1)
    text = "rate[g] ~ Gamma(2, 2); y ~ Poisson(rate[g])"
    drawn = gs.Story(text).posterior({"g": np.arange(size), "y": [8] * size}, seed=1, draws=4000)
    assert drawn.sample_stats["step_size"].mean() > 0.6
    levels = stats.gamma(10, scale=1 / 3).cdf(drawn.posterior["rate"].values)
    for share in (0.01, 0.2, 0.5, 0.8, 0.99):
        below = (levels < share).mean(axis=-1)
        assert below.mean() == pytest.approx(share, abs=5 * az.mcse(below))


@pytest.mark.parametrize("draws", [100, 101])
def test_r_hat_is_that_of_arviz(draws):
    points = RANDOM.normal(size=(3, draws, 4)).cumsum(axis=1)
    expected = max(az.rhat(points[..., k], method="split") for k in range(4))
    assert samplers.split_r_hat(points) == pytest.approx(expected)
