"""Each status is given when it is true, and the other parameters keep their right values."""

from math import inf, log, nan, sqrt

import numpy as np
import pytest

import genstory as gs

LINE = np.arange(1.0, 9.0)
NOISY = LINE + np.array([0.3, -0.2, 0.1, 0.4, -0.5, 0.2, -0.1, -0.3])
SLOPE = LINE @ NOISY / (LINE @ LINE)
LEFT = sqrt(np.mean((NOISY - SLOPE * LINE) ** 2))

# story, data, and for each name its status and value
CASES = {
    "complete separation": (
        "y ~ Bernoulli(sigmoid(a + b*x))",
        {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]},
        {"a": ("diverges", -inf), "b": ("diverges", inf)},
    ),
    "separation that leaves the intercept open": (
        "y ~ Bernoulli(Phi(a + b*x))",
        {"x": [-3e6, -1e6, 1e6, 2e6], "y": [1, 1, 0, 0]},
        {"a": ("not_unique", nan), "b": ("diverges", -inf)},
    ),
    "quasi-separation keeps a contrast": (
        "k ~ Binomial(n, sigmoid(a + b*x)); both = a + b; p = sigmoid(a)",
        {"x": [0, 1], "k": [5, 1], "n": [5, 4]},
        {
            "a": ("diverges", inf),
            "b": ("diverges", -inf),
            "both": ("ok", log(1 / 3)),
            "p": ("boundary", 1),
        },
    ),
    "a group with no counts": (
        "y ~ Poisson(t*exp(a[g]))",
        {"g": list("aabb"), "y": [0, 0, 2, 4], "t": [1, 2, 1, 1]},
        {"a": ("diverges", [-inf, log(3)])},
    ),
    "a class that one feature separates": (
        'y ~ Categorical(softmax(w[k]*x + b[k])); w["a"] = 0; b["a"] = 0',
        {"x": [0, 0, 0, 1, 1, 1, 0], "y": list("aababbc")},
        {"w": ("diverges", [0, log(4), -inf]), "b": ("ok", [0, log(0.5), log(0.5)])},
    ),
    "separation under a link with no linear programme": (
        "y ~ Bernoulli(1 - exp(-exp(a + b*x)))",
        {"x": [0, 0, 1, 1], "y": [0, 1, 0, 0]},
        {"a": ("ok", log(log(2))), "b": ("diverges", -inf)},
    ),
    "a group that is always censored": (
        "t ~ Exponential(exp(a + b*x)) censored(right_if=alive)",
        {"t": [1, 3, 2, 2], "x": [0, 0, 1, 1], "alive": [0, 0, 1, 1]},
        {"a": ("ok", log(0.5)), "b": ("diverges", -inf)},
    ),
    "the dummy trap": (
        'y ~ Normal(c + a[g] + b*x, 1); gap = a["b"] - a["a"]',
        {"g": list("aabb"), "x": [0, 1, 0, 1], "y": [1, 3, 4, 6]},
        {"c": ("not_unique", nan), "b": ("ok", 2), "gap": ("ok", 3)},
    ),
    "a curved ridge": (
        "y ~ Normal(a*b*x, s); slope = a*b",
        {"x": LINE, "y": NOISY},
        {"a": ("not_unique", nan), "slope": ("ok", SLOPE), "s": ("ok", LEFT)},
    ),
    "a ridge inside an exponent": (
        "y ~ Normal(a*exp(c)*x, s)",
        {"x": LINE, "y": NOISY},
        {"a": ("not_unique", nan), "c": ("not_unique", nan), "s": ("ok", LEFT)},
    ),
    "two variances in one sum": (
        "y ~ Normal(m, var=u^2 + v^2)",
        {"y": [1, 2, 6]},
        {"u": ("not_unique", nan), "v": ("not_unique", nan), "m": ("ok", 3)},
    ),
    "a product of two probabilities": (
        "y ~ Bernoulli(p*q); 0 < p < 1; 0 < q < 1",
        {"y": [1, 0, 0, 0]},
        {"p": ("not_unique", nan), "q": ("not_unique", nan)},
    ),
    "no counts at all": ("y ~ Poisson(rate)", {"y": [0, 0]}, {"rate": ("boundary", 0)}),
    "an unseen label": (
        "p ~ Dirichlet([1, 1, 1, 1]); y ~ Categorical(p)",
        {"y": [0, 0, 0, 2]},
        {"p": ("boundary", [0.75, 0, 0.25, 0])},
    ),
    "a constraint that binds": (
        "y ~ Normal(a + b*x, 1); b > 0",
        {"x": [0, 1, 2], "y": [3, 2, 1]},
        {"a": ("ok", 2), "b": ("boundary", 0)},
    ),
    "one parameter bounds another": (
        "x ~ Normal(a, 1); y ~ Normal(b, 1); a < b",
        {"x": [3], "y": [1]},
        {"a": ("boundary", 2), "b": ("ok", 2)},
    ),
    "both ends of a Uniform": (
        "y ~ Uniform(a, b)",
        {"y": [-3, 4, 1e3]},
        {"a": ("boundary", -3), "b": ("boundary", 1e3)},
    ),
    "a Pareto's minimum": (
        "y ~ Pareto(a, m)",
        {"y": [2, 4, 8]},
        {"m": ("boundary", 2), "a": ("ok", 1 / log(2))},
    ),
    "identical values": (
        "y ~ Normal(m, s)",
        {"y": [0.1, 0.1, 0.1]},
        {"m": ("ok", 0.1), "s": ("boundary", 0)},
    ),
    "a perfect line": (
        "y ~ Normal(a + b*x, s)",
        {"x": LINE, "y": 0.7 + 0.3 * LINE},
        {"a": ("ok", 0.7), "b": ("ok", 0.3), "s": ("boundary", 0)},
    ),
    "no excess variance": (
        "y ~ Normal(m, var=1 + tau^2)",
        {"y": [0.1, 0.2, 0.6]},
        {"m": ("ok", 0.3), "tau": ("boundary", 0)},
    ),
    "points on a line": (
        "x ~ MvNormal(m, S)",
        {"x": [[1, 2], [2, 4], [3, 6]]},
        {"m": ("ok", [2, 4]), "S": ("boundary", np.array([[1, 2], [2, 4]]) * 2 / 3)},
    ),
    "a median": (
        "y ~ Laplace(m, b)",
        {"y": [1, 2, 7]},
        {"m": ("boundary", 2), "b": ("ok", 2)},
    ),
    "the median of an even count": (
        "y ~ Laplace(m, b)",
        {"y": [1, 2, 3, 10]},
        {"m": ("not_unique", nan), "b": ("ok", 2.5)},
    ),
    "tails lighter than any Student t": (
        "y ~ StudentT(nu, m, s)",
        {"y": [-1.5, -0.5, 0.5, 1.5, -1, 1]},
        {"nu": ("diverges", inf), "m": ("ok", 0), "s": ("ok", sqrt(7 / 6))},
    ),
    "shares that spread too little": (
        "k ~ BetaBinomial(10, a, b); share = a/(a + b)",
        {"k": [3, 3, 4, 2]},
        {"a": ("diverges", inf), "b": ("diverges", inf), "share": ("ok", 0.3)},
    ),
    "a saturating curve that never saturates": (
        "y ~ Normal(top*x/(half + x), 0.1)",
        {
            "x": LINE,
            "y": LINE + 0.01 * LINE**2,
        },
        {"top": ("ok", None)},
    ),
    "the same, with a positive constant": (
        "y ~ Normal(top*x/(half + x), 0.1); half > 0",
        {"x": LINE, "y": LINE + 0.01 * LINE**2},
        {"top": ("diverges", inf), "half": ("diverges", inf)},
    ),
    "an unknown number of trials": (
        "k ~ Binomial(n, 0.4)",
        {"k": [7]},
        {"n": ("boundary", 17)},
    ),
    "counts too spread for any number of trials": (
        "k ~ Binomial(n, p)",
        {"k": [1, 8, 2, 9]},
        {"n": ("diverges", inf), "p": ("boundary", 0)},
    ),
    "separated ordered outcomes": (
        "y ~ OrderedLogistic(b*x, c)",
        {"x": [1, 2, 3, 4, 5, 6], "y": [1, 1, 2, 2, 3, 3]},
        {"b": ("diverges", inf)},
    ),
    "a shape with no spread to bound it": (
        "y ~ Gamma(a, b)",
        {"y": [2, 2]},
        {"a": ("diverges", inf), "b": ("diverges", inf)},
    ),
    "a mean of exactly zero, in large units": (
        "y ~ Normal(m, s)",
        {"y": [-1e6, 1e6]},
        {"m": ("ok", 0), "s": ("ok", 1e6)},
    ),
    "a threshold between two rows": (
        "tau ~ Uniform(0, 7); y ~ Poisson(where(year < tau, early, late))",
        {"year": [1, 2, 3, 4, 5, 6], "y": [9, 8, 7, 1, 0, 2]},
        {"tau": ("not_unique", nan), "early": ("ok", 8), "late": ("ok", 1)},
    ),
    "a bound that is only in the prior": (
        "top ~ Gamma(2, 1); m ~ Uniform(0, top) once; y ~ Normal(m, 1)",
        {"y": [40, 42]},
        {"top": ("undefined", nan), "m": ("ok", 41)},
    ),
    "an identity link that must stay positive": (
        "y ~ Poisson(a + b*x)",
        {"x": [0, 0, 10, 10], "y": [1, 0, 30, 50]},
        {"a": ("ok", 0.5), "b": ("ok", 3.95)},
    ),
    "data that the story cannot produce": (
        "y ~ Uniform(m - 1, m + sin(m)); z ~ Normal(c, 1)",
        {"y": [0, 5], "z": [1, 3]},
        {"m": ("failed", nan), "c": ("ok", 2)},
    ),
}


@pytest.mark.parametrize(("text", "data", "wanted"), CASES.values(), ids=CASES)
def test_status_and_value(text, data, wanted):
    mle = gs.Story(text).mle(data)
    assert {name: mle.status[name] for name in wanted} == {n: w[0] for n, w in wanted.items()}
    for name, (status, value) in wanted.items():
        if value is not None:
            np.testing.assert_allclose(mle[name], value, rtol=1e-6, atol=1e-8)
        if status != "ok" and np.ndim(value) == 0:
            assert np.isnan(mle.se[name])


def test_a_notice_names_the_ridge_and_a_remedy():
    mle = gs.Story("y ~ Normal(a*u + b*v + c, 1)").mle({"u": LINE, "v": 1e6 * LINE, "y": NOISY})
    (notice,) = mle.notices
    assert (notice.kind, notice.names) == ("not_unique", ("a", "b"))
    assert "prior" in notice.message
    assert mle.parameter_count == 2


def test_bounds_that_no_value_meets_are_refused():
    with pytest.raises(gs.DataError, match="no value that the story allows for m"):
        gs.Story("y ~ Uniform(m - 1, m + 1)").mle({"y": [0, 5]})


def test_the_map_exists_where_the_mle_does_not():
    story = gs.Story("w ~ Normal(0, 2); y ~ Bernoulli(sigmoid(w*x))")
    data = {"x": [-1, 1], "y": [0, 1]}
    assert "separate" in story.mle(data).notices[0].message
    w = story.map(data)["w"]
    assert 2 / (1 + np.exp(w)) == pytest.approx(w / 4, rel=1e-9)


@pytest.mark.parametrize(
    ("prior", "flips", "status", "value"),
    [
        ("Beta(0.5, 0.5)", [0, 0], "boundary", 0),
        ("Beta(0.2, 0.3)", [1], "boundary", 1),
        ("Beta(0.5, 0.5)", [0, 1, 1], "ok", 0.75),
        ("Uniform(0.2, 0.6)", [1, 1], "boundary", 0.6),
    ],
)
def test_the_map_at_an_edge(prior, flips, status, value):
    found = gs.Story(f"p ~ {prior}; x ~ Bernoulli(p)").map({"x": flips})
    assert (found.status["p"], found["p"]) == (status, pytest.approx(value))


def test_a_prior_that_is_unbounded_at_an_edge_leaves_a_local_maximum():
    found = gs.Story("m ~ Gamma(0.5, 1); y ~ Normal(m, 1)").map({"y": [6.0]})
    assert found.status["m"] == "local"
    assert found["m"] == pytest.approx((5 + sqrt(23)) / 2)


@pytest.mark.parametrize(
    ("seen", "wanted"),
    [
        ((0, 2), [5, 0, 3, 0]),
        ((1, 3), [0, 5, 0, 3]),
        ((0, 1), [5, 3, 0, 0]),
        ((3, 2), [0, 0, 3, 5]),
    ],
)
def test_a_mode_on_a_face_of_the_simplex_ignores_the_labels_order(seen, wanted):
    story = gs.Story(
        "p ~ Dirichlet([0.5, 0.5, 0.5, 0.5]); y ~ Categorical(p)", labels={"y": [0, 1, 2, 3]}
    )
    found = story.map({"y": [seen[0]] * 3 + [seen[1]] * 2})
    np.testing.assert_allclose(found["p"], np.array(wanted) / 8, atol=1e-5)


def test_a_joint_mode_in_a_funnel_is_on_the_edge():
    story = gs.Story("tau ~ HalfNormal(1); w ~ Normal(0, tau); y ~ Normal(b + w·x, 1)")
    found = story.map({"x": [[1, 0], [0, 1], [-1, -1]], "y": [2.1, 1.9, 2.3]})
    assert dict(found.status) == {"tau": "boundary", "w": "boundary", "b": "ok"}
    assert (found["tau"], *found["w"].values, found["b"]) == (0, 0, 0, pytest.approx(2.1))


def test_a_horseshoe_has_no_joint_mode_and_says_why():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 6))
    story = gs.Story(
        "tau, lam[j] ~ HalfCauchy(1); w[j] ~ Normal(0, tau*lam[j]); y ~ Normal(w·x, s)"
    )
    found = story.map({"x": x, "y": 2 * x[:, 0] + rng.normal(size=60)})
    assert found.status["lam"] != "ok"
    assert any("without bound" in notice.message for notice in found.notices)


def test_separation_is_named_with_more_predictors_than_rows():
    x = np.random.default_rng(0).normal(size=(8, 12))
    found = gs.Story("y ~ Bernoulli(sigmoid(w·x))").mle({"x": x, "y": [0, 1] * 4})
    assert any("separate" in notice.message for notice in found.notices)


def test_the_map_comes_through_find_map(monkeypatch):
    import pymc as pm

    calls, real = [], pm.find_MAP
    monkeypatch.setattr(pm, "find_MAP", lambda **options: calls.append(1) or real(**options))
    assert gs.Story("m ~ Normal(0, 1); y ~ Normal(m, 1)").map({"y": [3]})["m"] == pytest.approx(1.5)
    assert calls
