import numpy as np
import pandas as pd
import pytest
from latent_plans import by_symbol, checked_likelihood, filled
from scipy import integrate, optimize, special, stats

import genstory as gs
from genstory.algebra.expression import ZERO
from genstory.plan.modes import Intractable, mode_plan

RANDOM = np.random.default_rng(4)
G, H = np.repeat(np.arange(8), 6), np.tile(np.arange(3), 16)
X = RANDOM.normal(size=48)
Y = 1 + X + 1.5 * RANDOM.normal(size=8)[G] + RANDOM.normal(size=3)[H] + RANDOM.normal(size=48)
COUNTS, HITS = RANDOM.poisson(np.exp(0.5 * Y)), (Y > 1).astype(int)
DATA = {"g": G, "h": H, "top": G // 3, "x": X, "y": Y, "count": COUNTS, "hit": HITS}
SAME_G, SAME_H, SAME_TOP = (1.0 * np.equal.outer(k, k) for k in (G, H, G // 3))
SIGMA = np.array([[2.0, 0.3], [0.3, 0.5]])
DESIGN = np.column_stack([np.ones(48), X])
INTERCEPTS = "a[g] ~ Normal(mu, tau)\ny ~ Normal(a[g] + b*x, s)"

GAUSSIAN = {
    "intercepts": (INTERCEPTS, {"mu": 1, "tau": 2, "b": 0.5}, 1 + 0.5 * X, 4 * SAME_G),
    "no spread": (INTERCEPTS, {"mu": 1, "tau": 1e-30, "b": 0.5}, 1 + 0.5 * X, 0),
    "crossed": (
        "u[g] ~ Normal(0, tu)\nv[h] ~ Normal(0, tv)\ny ~ Normal(mu + u[g] + v[h], s)",
        {"mu": 1, "tu": 2, "tv": 0.5},
        np.ones(48),
        4 * SAME_G + 0.25 * SAME_H,
    ),
    "nested": (
        "c[top] ~ Normal(mu, tc)\na[g] ~ Normal(c[top[g]], ta)\ny ~ Normal(a[g], s)",
        {"mu": 1, "tc": 2, "ta": 0.5},
        np.ones(48),
        4 * SAME_TOP + 0.25 * SAME_G,
    ),
    "interaction": (
        "u[g, h] ~ Normal(0, tau)\ny ~ Normal(mu + u[g, h], s)",
        {"mu": 1, "tau": 2},
        np.ones(48),
        4 * SAME_G * SAME_H,
    ),
    "slopes": (
        "[a[g], b[g]] ~ MvNormal(m, Sigma)\ny ~ Normal(a[g] + b[g]*x, s)",
        {"m": [1, 0.5], "Sigma": SIGMA},
        1 + 0.5 * X,
        SAME_G * (DESIGN @ SIGMA @ DESIGN.T),
    ),
    "vector": (
        "v = [1, x]\nw[g] ~ MvNormal(m, Sigma)\ny ~ Normal(w[g]·v, s)",
        {"m": [1, 0.5], "Sigma": SIGMA},
        1 + 0.5 * X,
        SAME_G * (DESIGN @ SIGMA @ DESIGN.T),
    ),
    "pinned": (
        "u[g] ~ Normal(0, tau)\nu[2] = 1\ny ~ Normal(u[g], s)",
        {"tau": 2},
        1.0 * (G == 2),
        4 * SAME_G * (G != 2),
    ),
}


@pytest.mark.parametrize("name", GAUSSIAN)
@pytest.mark.parametrize("fast", [True, False])
def test_a_gaussian_linear_integral_is_exact(name, fast):
    text, values, mean, shared = GAUSSIAN[name]
    log_likelihood, plan = checked_likelihood(text, DATA, fast, s=1.2, **values)
    expected = stats.multivariate_normal(mean, shared + 1.44 * np.eye(48)).logpdf(Y)
    assert log_likelihood == pytest.approx(expected, rel=1e-11)
    assert "exactly" in plan.methods[0]


def by_grid(law, likelihood):
    def group(k):
        u = np.linspace(-50, 50, 4001)
        return integrate.simpson(law.pdf(u) * np.exp(likelihood(u[:, None])[:, k == G].sum(1)), x=u)

    return sum(np.log(group(k)) for k in range(8))


@pytest.mark.parametrize(
    ("text", "values", "law", "likelihood"),
    [
        (
            "u[g] ~ Normal(0, tau)\nhit ~ Bernoulli(sigmoid(u[g] + b*x))",
            {"tau": 5, "b": 1},
            stats.norm(0, 5),
            lambda u: special.log_expit((2 * HITS - 1) * (u + X)),
        ),
        (
            "u[g] ~ StudentT(3, 0, tau)\ny ~ Normal(u[g], s)",
            {"tau": 1, "s": 2},
            stats.t(3),
            lambda u: -0.125 * (Y - u) ** 2 - np.log(2 * np.sqrt(2 * np.pi)),
        ),
    ],
)
def test_quadrature_agrees_with_scipy(text, values, law, likelihood):
    log_likelihood, plan = checked_likelihood(text, DATA, **values)
    assert log_likelihood == pytest.approx(by_grid(law, likelihood), abs=1e-6)
    assert "quadrature" in plan.methods[0]


@pytest.mark.parametrize("shape", [0.2, 3.0, 500.0])
def test_gamma_rates_give_the_negative_binomial(shape):
    text = "rate[i] ~ Gamma(a, b)\ncount ~ Poisson(rate[i])"
    expected = stats.nbinom(shape, shape / (shape + 2)).logpmf(COUNTS).sum()
    assert checked_likelihood(text, DATA, a=shape, b=shape / 2)[0] == pytest.approx(expected)


def test_beta_chances_give_the_beta_binomial():
    text, data = "p[i] ~ Beta(a, b)\nk ~ Binomial(10, p[i])", {"k": [0, 3, 10, 5]}
    expected = stats.betabinom(10, 0.7, 1.5).logpmf(data["k"]).sum()
    assert checked_likelihood(text, data, a=0.7, b=1.5)[0] == pytest.approx(expected)


def test_laplace_agrees_with_a_dense_version():
    text = "u[g] ~ Normal(0, tu)\nv[h] ~ Normal(0, tv)\ncount ~ Poisson(exp(mu + u[g] + v[h]))"
    design = np.hstack([0.8 * np.eye(8)[G], 0.5 * np.eye(3)[H]])

    def slope(z):
        return design.T @ (COUNTS - np.exp(0.3 + design @ z)) - z

    z = optimize.root(slope, np.zeros(11), tol=1e-13).x
    rates = np.exp(0.3 + design @ z)
    volume = np.linalg.slogdet(np.eye(11) + design.T * rates @ design)[1]
    expected = stats.poisson(rates).logpmf(COUNTS).sum() - z @ z / 2 - volume / 2
    log_likelihood, plan = checked_likelihood(text, DATA, mu=0.3, tu=0.8, tv=0.5)
    assert log_likelihood == pytest.approx(expected, rel=1e-10)
    assert "Laplace" in plan.methods[0]


def test_the_value_does_not_depend_on_earlier_calls():
    model = filled("u[g] ~ Normal(0, tau)\ncount ~ Poisson(exp(mu + u[g]))", DATA)
    objective = mode_plan(model).objective(ZERO)
    first = objective.value(np.zeros(2))
    for far in ([8.0, -6.0], [-30.0, 3.0], [800.0, 800.0]):
        objective.value(np.array(far))
        assert objective.value(np.zeros(2)) == pytest.approx(first, abs=1e-11)


@pytest.mark.parametrize("fast", [True, False])
def test_the_curvature_matches_the_formula_on_any_scale(fast):
    for unit in (1e-4, 1.0, 1e5):
        model = filled(INTERCEPTS, {**DATA, "y": unit * Y})
        plan = mode_plan(model, fast)
        values = by_symbol(model, {"mu": unit, "tau": 2 * unit, "b": unit, "s": unit})
        names = [unknown.name for unknown in plan.coordinates.unknowns]
        frame = np.eye(4)[:, [names.index("mu"), names.index("b")]]
        curvature = plan.objective(ZERO).curvature(plan.coordinates.point_of(values), frame)
        expected = DESIGN.T @ np.linalg.solve(4 * SAME_G + np.eye(48), DESIGN) / unit**2
        np.testing.assert_allclose(curvature, expected, rtol=1e-7)


def test_the_mle_and_the_modes_agree_with_statsmodels():
    from statsmodels.formula.api import mixedlm

    peer = mixedlm("y ~ x", pd.DataFrame(DATA), groups="g").fit(reml=False, gtol=1e-9)
    mle = gs.Story(INTERCEPTS).mle(DATA)
    assert mle.log_likelihood == pytest.approx(peer.llf, abs=1e-7)
    assert mle["tau"] ** 2 == pytest.approx(peer.cov_re.iloc[0, 0], rel=1e-4)
    effects = [peer.params["Intercept"] + peer.random_effects[k].iloc[0] for k in range(8)]
    np.testing.assert_allclose(mle.latents["a"], effects, atol=1e-4)


def test_groups_that_are_alike_have_a_spread_of_zero():
    y = np.tile([1.0, 2.0, 4.0], 4) + np.repeat([0, 0.1, 0, -0.1], 3)
    story = gs.Story("a[g] ~ Normal(mu, tau)\ny ~ Normal(a[g], s)")
    mle = story.mle({"g": np.repeat(range(4), 3), "y": y})
    assert (mle["tau"], mle.status["tau"]) == (0, "boundary")
    assert (mle["mu"], mle["s"]) == pytest.approx((y.mean(), y.std()))


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_singular_correlation_is_on_the_edge_as_its_covariance_is(seed):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(10), 8)
    x = rng.normal(size=80)
    data = {"g": g, "x": x, "y": 0.7 * rng.normal(size=10)[g] + x + rng.normal(size=80)}
    story = "[a[g], b[g]] ~ MvNormal(m, {}); y ~ Normal(a[g] + b[g]*x, 1)".format
    whole = gs.Story(story("S")).mle(data)
    parts = gs.Story("R ~ LKJ(2); " + story("diag(s)·R·diag(s)")).mle(data)
    assert (parts.status["R"], abs(parts["R"].values[0, 1])) == ("boundary", 1)
    spreads = parts["s"].values
    np.testing.assert_allclose(np.outer(spreads, spreads) * parts["R"], whole["S"], atol=1e-6)
    with pytest.raises(gs.GenstoryError, match="latent"):
        parts.interval("a")


@pytest.mark.parametrize("seed", range(4))
def test_a_correlation_of_vanished_effects_leaves_the_noise_its_value(seed):
    rng, x = np.random.default_rng(seed), np.tile(np.arange(6.0), 9)
    y = np.tile(rng.normal(size=6), 9) + 0.05 * rng.normal(size=54)
    story = gs.Story(
        "R ~ LKJ(1); [a[g], b[g]] ~ MvNormal(m, diag(w)·R·diag(w)); y ~ Normal(a[g] + b[g]*x, s)"
    )
    mle = story.mle({"g": np.repeat(range(9), 6), "x": x, "y": y})
    assert dict(mle.status) == {"R": "not_unique", "m": "ok", "w": "boundary", "s": "ok"}
    assert mle["s"] == pytest.approx(np.std(y - np.polyval(np.polyfit(x, y, 1), x)))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("u[g] ~ Laplace(0, tau)\ny ~ Normal(u[g], s)", "kink"),
        ("u[g] ~ Normal(0, tau)\ny ~ Normal(abs(u[g]), s)", "kink"),
        ("u[i], v[g] ~ Normal(0, s)\ny ~ Normal(u[i] + v[g], 1) weighted(count)", "Repeat"),
    ],
)
def test_what_cannot_be_integrated_says_why(text, reason):
    with pytest.raises(Intractable, match=reason):
        mode_plan(filled(text, DATA))


def test_effects_that_come_from_a_mixture():
    text = """
        z[g] ~ Bernoulli(p)
        a[g] ~ Normal(2*z[g], tau)
        y ~ Normal(a[g], s)
    """
    cov = 0.64 + 1.44 * np.eye(6)
    each = [stats.multivariate_normal(np.full(6, m), cov).pdf(Y.reshape(8, 6)) for m in (0, 2)]
    expected = np.log(np.dot([0.3, 0.7], each)).sum()
    assert checked_likelihood(text, DATA, p=0.7, tau=0.8, s=1.2)[0] == pytest.approx(expected)


def test_rough_quadrature_is_reported():
    plan = mode_plan(filled("u[i] ~ Normal(0, tau)\nhit ~ Bernoulli(sigmoid(u[i] + b))", DATA))
    for tau, count in ((2, 0), (300, 1)):
        point = plan.coordinates.point_of(by_symbol(plan.model, {"tau": tau, "b": 1}))
        assert len(plan.cautions(point)) == count


@pytest.mark.parametrize(("sign", "count"), [("*", 1), ("+", 0)])
def test_latents_that_multiply_are_reported(sign, count):
    text = f"u[g], v[h] ~ Normal(1, tau)\nhit ~ Bernoulli(sigmoid(u[g] {sign} v[h]))"
    plan = mode_plan(filled(text, DATA))
    assert len(plan.cautions(plan.coordinates.point_of(by_symbol(plan.model, {"tau": 1})))) == count


@pytest.mark.parametrize("line", ["y ~ Normal(u[i], 1)", "hit ~ Bernoulli(sigmoid(u[i]))"])
def test_a_frequency_is_as_good_as_repeated_rows(line):
    text = f"u[i] ~ Normal(mu, tau)\n{line}"
    repeated = {name: np.repeat(values, COUNTS) for name, values in DATA.items()}
    log_likelihood = checked_likelihood(f"{text} weighted(count)", DATA, mu=1, tau=2)[0]
    assert log_likelihood == pytest.approx(checked_likelihood(text, repeated, mu=1, tau=2)[0])


@pytest.mark.parametrize("size", [1e13, 1e30])
def test_gamma_and_beta_effects_vanish_smoothly(size):
    text = "rate[i] ~ Gamma(a, a/2)\ncount ~ Poisson(rate[i])"
    expected = stats.poisson(2).logpmf(COUNTS).sum()
    assert checked_likelihood(text, DATA, a=size)[0] == pytest.approx(expected, abs=1e-9)
    text = "p[i] ~ Beta(a, 3*a)\nhit ~ Bernoulli(p[i])"
    expected = stats.bernoulli(0.25).logpmf(HITS).sum()
    assert checked_likelihood(text, DATA, a=size)[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("q", "s"), [(1e-20, 1.0), (1e-3, 1.0), (1.0, 1.0), (1.0, 1e-6)])
@pytest.mark.parametrize("phi", [1.0, -0.6])
def test_a_latent_series_is_exact_at_every_ratio_of_spreads(phi, q, s):
    text = "level[t] ~ Normal(c + phi*level[t-1], q)\ny[t] ~ Normal(level[t], s)"
    mean, variance, expected = Y[0], s**2, 0.0
    for y in Y[1:]:
        mean, variance = 0.2 + phi * mean, phi**2 * variance + q**2
        expected += stats.norm(mean, np.sqrt(variance + s**2)).logpdf(y)
        gain = variance / (variance + s**2)
        mean, variance = mean + gain * (y - mean), gain * s**2
    model = filled(text, {"y": Y})
    plan = mode_plan(model)
    point = plan.coordinates.point_of(by_symbol(model, {"c": 0.2, "phi": phi, "q": q, "s": s}))
    assert plan.objective(ZERO).value(point) == pytest.approx(expected, rel=1e-10)


def test_a_level_that_never_moves_has_steps_of_zero():
    y = np.tile([1.0, -1.0, 0.5, -0.5], 6)
    mle = gs.Story("level[t] ~ Normal(level[t-1], q)\ny[t] ~ Normal(level[t], s)").mle({"y": y})
    assert (mle["q"], mle.status["q"]) == (0, "boundary")
    assert mle["s"] == pytest.approx(y.std(ddof=1))
