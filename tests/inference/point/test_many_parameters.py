"""The search by structure, against the dense search and against other libraries."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import genstory as gs
from genstory.inference.point import size, solution
from genstory.inference.structured import newton
from genstory.inference.structured.problem import structured
from genstory.inference.structured.verification import stays_at_bounds
from genstory.numerics.memory import MEMORY_VARIABLE


def rows(groups=45, each=8, width=42):
    rng, count = np.random.default_rng(0), groups * each
    g, t = np.repeat(np.arange(groups), each), np.tile(np.arange(each), groups)
    x, z = rng.normal(size=(count, width)), rng.normal(size=count)
    mean = 0.7 * rng.normal(size=groups)[g] + 0.4 * z
    linear = x[:, :4] @ [1, -1, 0.5, 0.3]
    return {
        "g": g,
        "t": t,
        "x": x,
        "z": z,
        "year": 2000.0 + t,
        "twice": np.column_stack([x, 2 * x[:, 0]]),
        "alike": x + 5 * z[:, None],
        "few": x[:, :14],
        "some": x[:, :20],
        "y": mean + linear + rng.normal(size=count),
        "far": 1e5 + mean + linear,
        "n": rng.poisson(np.exp(2 + mean)),
        "rare": rng.poisson(np.exp(mean - 1.5)),
        "hit": rng.binomial(1, expit(2 * mean + linear / 2)),
        "apart": 1 * (linear > 0),
        "c": (x[:, :4] + rng.gumbel(size=(count, 4))).argmax(axis=1),
        "word": rng.binomial(1, rng.uniform(0.002, 0.05, 12), size=(count, 12)),
        "bag": rng.multinomial(2, rng.dirichlet(np.full(14, 0.7)), size=count),
    }


DATA = rows()
STORIES = {
    "fixed effects": ("mle", "y ~ Normal(a[g] + b*z, s); gap = a[1] - a[0]"),
    "two ways, a ridge": ("mle", "y ~ Normal(a[g] + d[t] + b*z, s); gap = a[1] - a[0]"),
    "a ridge, far out": ("mle", "far ~ Normal(a[g] + d[t] + b*z, s)"),
    "slopes on years": ("mle", "n ~ Poisson(exp(a[g] + b[g]*year))"),
    "a spread each": ("mle", "y ~ Normal(a[g] + b*z, s[g])"),
    "groups with no count": ("mle", "rare ~ Poisson(exp(a[g] + b*z)); r = exp(a)"),
    "those on a ridge": ("mle", "rare ~ Poisson(exp(a[g] + d[t] + b*z))"),
    "groups all alike": ("mle", "hit ~ Bernoulli(sigmoid(a[g] + b*z))"),
    "effects kept positive": ("map", "a ~ HalfNormal(1); y ~ Normal(a[g] + b*z, s)"),
    "rates of zero": ("mle", "rare ~ Poisson(r[g])"),
    "labels and columns": (
        "map",
        "a, w ~ Normal(0, 2); k ~ Gamma(2, 1); n ~ NegBinomial(exp(a[g] + w·x), k)",
    ),
    "collinear": ("mle", "y ~ Normal(w·twice + b, s)"),
    "logistic": ("mle", "hit ~ Bernoulli(sigmoid(w·x + b))"),
    "ridge": ("map", "w ~ Normal(0, 0.3); y ~ Normal(w·alike + b, s)"),
    "ridge, separated": ("map", "w ~ Normal(0, 3); apart ~ Bernoulli(sigmoid(w·x + b))"),
    "lasso": ("map", "w ~ Laplace(0, 0.03); y ~ Normal(w·alike + b, s)"),
    "logistic lasso": ("map", "w ~ Laplace(0, 0.1); hit ~ Bernoulli(sigmoid(w·x + b))"),
    "lasso of labels": ("map", "a ~ Laplace(0, 0.2); y ~ Normal(a[g] + b*z, 1)"),
    "softmax": ("map", "W ~ Normal(0, 1); c ~ Categorical(softmax(W·few))"),
    "softmax, a ridge": ("mle", "hit ~ Categorical(softmax(W·some))"),
    "words never seen": ("mle", "word[j] ~ Bernoulli(theta[c, j])"),
    "bags of words": ("map", "theta ~ Dirichlet(2); bag ~ Multinomial(2, theta[c])"),
    "bags with zeros": ("mle", "bag ~ Multinomial(2, theta[c])"),
}


def by_structure(monkeypatch, kind, text, data=DATA):
    with monkeypatch.context() as patch:
        patch.setattr(solution, "StateSearch", None)  # with which the dense search begins
        return getattr(gs.Story(text), kind)(data)


def densely(monkeypatch, kind, text, data=DATA):
    with monkeypatch.context() as patch:
        patch.setattr(size, "_WIDE", 10**9)
        return getattr(gs.Story(text), kind)(data)


def assert_same(got, wanted):
    for name in wanted:
        np.testing.assert_array_equal(got.element_status[name], wanted.element_status[name])
        np.testing.assert_allclose(got[name], wanted[name], rtol=1e-6, atol=1e-8)
        np.testing.assert_allclose(got.se[name], wanted.se[name], rtol=1e-6)
    np.testing.assert_allclose(got.covariance, wanted.covariance, rtol=1e-5, atol=1e-8)
    assert got.log_likelihood == pytest.approx(wanted.log_likelihood, abs=1e-6)
    assert got.parameter_count == wanted.parameter_count
    assert got.notices == wanted.notices


@pytest.mark.parametrize("name", STORIES)
def test_the_answer_is_that_of_the_dense_search(name, monkeypatch):
    assert_same(by_structure(monkeypatch, *STORIES[name]), densely(monkeypatch, *STORIES[name]))


@pytest.mark.parametrize("name", ["ridge", "ridge, separated", "softmax", "labels and columns"])
def test_so_it_is_by_conjugate_gradients(name, monkeypatch):
    monkeypatch.setattr(newton, "_COSTLY", 0)
    assert_same(by_structure(monkeypatch, *STORIES[name]), densely(monkeypatch, *STORIES[name]))


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("mle", "apart ~ Bernoulli(sigmoid(w·x + b))"),
        ("map", "w ~ Laplace(0, 0.05); y ~ Normal(w·same, 1)"),
        ("mle", "rare ~ Poisson(exp(w[g] + d*only))"),
    ],
)
def test_what_is_in_doubt_goes_to_the_dense_search(kind, text, monkeypatch):
    data = {**DATA, "same": np.column_stack([DATA["x"], DATA["x"][:, 0]])}
    data["only"] = DATA["z"] * (np.bincount(DATA["g"], DATA["rare"]) == 0)[DATA["g"]]
    got = getattr(gs.Story(text), kind)(data)
    assert got.status["w"] in ("diverges", "not_unique")
    assert_same(got, densely(monkeypatch, kind, text, data))


def test_more_groups_than_dense_matrices_have_room_for(monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, "0.1")
    data = rows(groups=5000, each=3, width=4)
    mle = gs.Story("y ~ Normal(a[g] + b*z, s)").mle(data)
    table = pd.DataFrame({name: data[name] for name in "zy"})
    means = table.groupby(data["g"]).mean()
    z, y = (table - means.loc[data["g"]].to_numpy()).to_numpy().T
    b = z @ y / (z @ z)
    s = np.sqrt(np.mean((y - b * z) ** 2))
    np.testing.assert_allclose([mle["b"], mle["s"], mle.se["b"]], [b, s, s / np.sqrt(z @ z)])
    np.testing.assert_allclose(mle["a"], means.y - b * means.z, atol=1e-9)
    np.testing.assert_allclose(mle.se["a"], s * np.sqrt(1 / 3 + means.z**2 / (z @ z)))
    assert "a[0]" in repr(mle)
    assert "no intervals" in mle.predict({"g": [1], "z": [0.0]}).notices[-1].message
    copy = pickle.loads(pickle.dumps(mle))
    np.testing.assert_array_equal(copy.se["a"], mle.se["a"])
    for too_much in (lambda: mle.covariance, lambda: copy.covariance, lambda: mle.interval("b")):
        with pytest.raises(gs.GenstoryError, match="5,002 × 5,002"):
            too_much()


@pytest.mark.parametrize("alpha", [0.3, 0.003])
def test_a_lasso_with_more_columns_than_rows(alpha, monkeypatch):
    from sklearn.linear_model import LassoLars

    data = rows(groups=10, each=6, width=300)
    text = f"w ~ Laplace(0, {1 / (60 * alpha)!r}); y ~ Normal(w·alike + b, 1)"
    mode = by_structure(monkeypatch, "map", text, data)
    peer = LassoLars(alpha, max_iter=5000).fit(data["alike"], data["y"])
    np.testing.assert_allclose(mode["w"], peer.coef_, atol=1e-8)
    np.testing.assert_array_equal(mode.element_status["w"] == "boundary", abs(peer.coef_) < 1e-12)


def test_errors_of_a_ridge_with_more_columns_than_rows(monkeypatch):
    monkeypatch.setattr(newton, "_COSTLY", 0)
    data = rows(groups=10, each=4, width=120)
    text = "w ~ Normal(0, 0.5); hit ~ Bernoulli(sigmoid(w·x + b))"
    mode = by_structure(monkeypatch, "map", text, data)
    design = np.column_stack([data["x"], np.ones(40)])
    p = expit(design @ np.append(mode["w"], mode["b"]))
    covariance = np.linalg.inv(design.T * p * (1 - p) @ design + np.diag([4.0] * 120 + [0]))
    np.testing.assert_allclose(
        np.append(mode.se["w"], mode.se["b"]) ** 2, np.diag(covariance), 1e-6
    )
    np.testing.assert_allclose(mode.covariance, covariance, atol=1e-7)


def test_with_no_room_for_errors_there_is_an_estimate_and_a_notice(monkeypatch):
    text = "W ~ Normal(0, 1); c ~ Categorical(softmax(W·x))"
    wanted = gs.Story(text).map(DATA)
    monkeypatch.setenv(MEMORY_VARIABLE, "0.001")
    mode = gs.Story(text).map(DATA)
    np.testing.assert_allclose(mode["W"], wanted["W"], atol=1e-8)
    assert (
        np.isnan(mode.se["W"]).all() and "no standard errors: they need" in mode.notices[0].message
    )


@pytest.mark.parametrize("kind", ["mle", "map"])
def test_errors_of_a_long_simplex(kind):
    rng, c = np.random.default_rng(0), np.arange(120) % 2
    x = rng.multinomial(100, rng.dirichlet(np.ones(3000)), size=120)
    story = gs.Story("theta ~ Dirichlet(2); x ~ Multinomial(100, theta[c])")
    found = getattr(story, kind)({"c": c, "x": x})
    counts = np.array([x[c == k].sum(axis=0) for k in (0, 1)]) + (kind == "map")
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / totals
    errors = np.where(counts, np.sqrt(shares * (1 - shares) / totals), np.nan)
    np.testing.assert_allclose(found["theta"], shares, rtol=1e-7)
    np.testing.assert_allclose(found.se["theta"], errors, rtol=1e-6)


def test_columns_that_are_nearly_alike_are_no_ridge():
    x, z = DATA["x"], DATA["z"]
    data = {"x": 1e-6 * np.column_stack([x, x[:, 0] + 1e-7 * z]), "y": DATA["y"]}
    mle = gs.Story("y ~ Normal(w·x, 1)").mle(data)
    assert mle.status["w"] == "ok"
    slope = np.linalg.lstsq(np.column_stack([x, z]), data["y"])[0][-1]
    assert float(mle["w"][-1]) * 1e-13 == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "start", "side", "holds"),
    [
        ("a ~ Uniform(0, 9); y ~ Normal(a + 1, 1)", -30, -1, True),
        ("a ~ Uniform(0, 9); y ~ Normal(a, 1)", -30, -1, False),  # no pull, as on a ridge
        ("a ~ Uniform(0, 9); y ~ Normal(a - 4, 1)", 30, -1, False),  # beside the other bound
    ],
)
def test_a_bound_holds_only_what_pulls_against_it(text, start, side, holds, monkeypatch):
    seen = []
    monkeypatch.setattr(size, "_WIDE", 1)
    monkeypatch.setattr(solution, "search_wide", lambda problem, *_: seen.append(problem))
    gs.Story(text).map({"y": [-1.0, 1.0]})
    assert (
        stays_at_bounds(structured(seen[0]), np.array([1.0 * start]), np.array([1.0 * side]))
        == holds
    )
