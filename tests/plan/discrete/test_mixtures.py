import numpy as np
import pytest
from latent_plans import by_symbol, filled

import genstory as gs
from genstory.algebra.axes import BATCH, Axis
from genstory.plan.modes import mode_plan
from genstory.plan.sampling import sampling_plan

RANDOM = np.random.default_rng(2)
Z = RANDOM.choice(3, 150, p=[0.6, 0.3, 0.1])
Y = 1000 + 50 * (np.array([0.0, 6.0, 14.0])[Z] + RANDOM.normal(size=150))
CLASS = "z ~ Categorical(pi)\nmu[k] ~ Normal(1000, 900) for k in 1..3\n"


@pytest.mark.parametrize("vectors", [False, True])
def test_the_mle_agrees_with_scikit_learn(vectors):
    from sklearn.mixture import GaussianMixture

    y = np.column_stack([Y, Z % 2 + 0.3 * np.sin(np.arange(150))]) if vectors else Y
    table = y.reshape(150, -1)
    peer = GaussianMixture(3, tol=1e-12, reg_covar=0, n_init=3, random_state=0).fit(table)
    line = "y ~ MvNormal(mu[z], S[z])" if vectors else "y ~ Normal(mu[z], s[z])"
    mle = gs.Story(CLASS + line).mle({"y": y})
    assert mle.log_likelihood == pytest.approx(150 * peer.score(table), abs=1e-6)
    assert mle.status["mu"] == "local"


@pytest.mark.parametrize(
    ("lines", "without_prior", "with_prior"),
    [
        ("y ~ Normal(mu[z], s)", False, False),
        ("y ~ Normal(mu[z], s[z])\ns[k] ~ HalfNormal(100) for k in 1..3\nordered(mu)", True, True),
        ("y ~ Normal(mu[z], s[z])\ns[k] ~ LogNormal(4, 1) for k in 1..3", True, False),
        ("y ~ Normal(mu[z], s[z])\ns > 1", False, False),
        ("y ~ Gamma(a[z], a[z]/mu[z])", True, True),
        ("y ~ Normal(mu[z], 1/sqrt(a[z]))", True, True),
    ],
)
def test_a_collapse_is_reported_only_where_there_is_one(lines, without_prior, with_prior):
    plan = mode_plan(filled(CLASS + lines, {"y": Y}))
    assert [plan.collapse(use) is not None for use in (False, True)] == [without_prior, with_prior]


def recovered(text, *draws):
    model = filled(text, {"y": [0.1, -0.3, 4.2, 3.9, 4.4]})
    plan, batch = sampling_plan(model, {}), (Axis(BATCH, "draw", len(draws)),)
    points = np.array([plan.coordinates.point_of(by_symbol(model, draw)) for draw in draws])
    values, notices, _ = plan.recover(points, batch, np.random.default_rng(0))
    return {u.name: values[u.symbol].array((*batch, *u.axes)) for u in model.unknowns}, notices


def test_swapped_components_are_put_in_one_order():
    text = "z ~ Categorical(pi)\nmu[k] ~ Normal(0, 5) for k in 1..2\ny ~ Normal(mu[z], s[z])"
    one = {"pi": [0.4, 0.6], "mu": [0, 4], "s": [0.3, 0.2]}
    relabelled, (notice,) = recovered(text, one, {name: x[::-1] for name, x in one.items()})
    for name, value in one.items():
        np.testing.assert_allclose(relabelled[name], [value, value])
    assert relabelled["z"].tolist() == [[0, 0, 1, 1, 1]] * 2
    assert "rising order of mu" in notice.message


@pytest.mark.parametrize(("prior", "swaps"), [("Beta(2, 2)", True), ("Beta(2, 3)", False)])
def test_only_an_exchangeable_prior_is_reordered(prior, swaps):
    text = (
        f"p ~ {prior}\na, b ~ Normal(0, 5)\ny ~ Mixture([p, 1 - p], [Normal(a, 1), Normal(b, 1)])"
    )
    relabelled, notices = recovered(text, {"p": 0.4, "a": 0, "b": 4}, {"p": 0.6, "a": 4, "b": 0})
    np.testing.assert_allclose(relabelled["p"], [0.4, 0.4 if swaps else 0.6])
    assert len(notices) == swaps


def test_a_transition_matrix_is_reordered_along_both_axes():
    text = """
        z[t] ~ Categorical(A[z[t-1]])
        mu[k] ~ Normal(0, 5) for k in 1..2
        y[t] ~ Normal(mu[z[t]], 1)
    """
    relabelled, _ = recovered(text, {"A": [[0.9, 0.1], [0.3, 0.7]], "mu": [4, 0]})
    np.testing.assert_allclose(relabelled["A"], [[[0.7, 0.3], [0.1, 0.9]]])
