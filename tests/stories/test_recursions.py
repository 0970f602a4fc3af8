"""Recursions, starts and panels, against plain loops, SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from statsmodels.tsa.statespace.structural import UnobservedComponents

import genstory as gs
from genstory.backend.pymc.evaluation import log_densities
from genstory.library.foreign.interpreter import without_compiler
from genstory.results import Evaluation

rng = np.random.default_rng(0)
Y, X = rng.normal(size=(2, 30))
COUNTS = rng.poisson(3, 30)
PANEL = pd.DataFrame(
    {"firm": np.repeat(list("ABC"), [12, 8, 10]), "t": [*range(12), *range(3, 11), *range(10)]}
).assign(y=Y, x=X, pick=COUNTS % 2)
SHUFFLED = PANEL.sample(frac=1, random_state=1).reset_index(drop=True)
normal = stats.norm.logpdf
GARCH = "v[1] = 0.5; v[t] = w + a*y[t-1]^2 + b*v[t-1]; y[t] ~ Normal(0, var=v[t])"


def variances(y, w, a, b):
    v = [0.5]
    for value in y:
        v.append(w + a * value**2 + b * v[-1])
    return np.array(v)


def egarch(w, a, b):
    v = [1.0]
    for value in Y[:-1]:
        v.append(np.exp(w + a * abs(value) / np.sqrt(v[-1]) + b * np.log(v[-1])))
    return normal(Y, 0, np.sqrt(v)).sum()


def arma(phi, a, b):
    errors = [0.3, -0.2]
    for last, value in zip([phi, *Y], Y, strict=False):
        errors.append(value - phi * last - a * errors[-1] - b * errors[-2])
    return normal(errors[2:]).sum()


def holt(a, b):
    level, slope, total = Y[0], 0, 0
    for value in Y[1:]:
        total += normal(value, level + slope)
        new = a * value + (1 - a) * (level + slope)
        level, slope = new, b * (new - level) + (1 - b) * slope
    return total


def turning(a):
    state, total = np.array([1.0, 0.0]), 0
    for value, x in zip(Y, X, strict=True):
        state = np.tanh(a * np.array([[1, -0.4], [0.3, 0.9]]) @ state) + x
        total += normal(value, state[0])
    return total


def learning(rate):
    total = 0
    for _, rows in PANEL.groupby("firm"):
        worth = np.zeros(2)
        for pick, reward in zip(rows["pick"], rows["x"], strict=True):
            total += special.log_softmax(worth)[pick]
            worth[pick] += rate * (reward - worth[pick])
    return total


def switching(p, gap):
    total, step = 0, np.array([[1 - p, p], [0.4, 0.6]])
    for _, rows in PANEL.groupby("firm"):
        belief = np.array([0.8, 0.2])
        for value in rows["y"]:
            belief = belief * stats.norm.pdf(value, [0, gap])
            total, belief = total + np.log(belief.sum()), belief / belief.sum() @ step
    return total


def walk(values, first, q):
    """Of a random walk from a first variance, seen through standard noise."""
    steps = np.arange(len(values))
    cov = first + q**2 * np.minimum.outer(steps, steps) + np.eye(len(values))
    return stats.multivariate_normal.logpdf(values, cov=cov)


SERIES = {"y": Y, "x": X, "n": COUNTS}
CASES = {
    "GARCH": (
        GARCH,
        {"w": 0.2, "a": 0.3, "b": 0.5},
        lambda **p: normal(Y, 0, np.sqrt(variances(Y, **p)[:-1])).sum(),
    ),
    "not linear, through a link": (
        "log(v[t]) = w + a*abs(y[t-1])/sqrt(v[t-1]) + b*log(v[t-1]); log(v[1]) = 0;"
        "y[t] ~ Normal(0, var=v[t])",
        {"w": -0.1, "a": 0.2, "b": 0.6},
        egarch,
    ),
    "two lags, and starts before the first row": (
        "m[t] = phi*y[t-1] + a*e[t-1] + b*e[t-2]; e[t] = y[t] - m[t]; y[t] ~ Normal(m[t], 1);"
        "e[0] = -0.2; e[-1] = 0.3; y[0] = phi",
        {"phi": 0.4, "a": 0.3, "b": -0.2},
        arma,
    ),
    "as a book has it": (
        "y_t = phi y_{t-1} + ε_t + a ε_{t-1} + b ε_{t-2}; ε_t ~ N(0, 1);"
        "ε_0 = -0.2; ε_{-1} = 0.3; y_0 = phi",
        {"phi": 0.4, "a": 0.3, "b": -0.2},
        arma,
    ),
    "GARCH of the innovations": (
        "y[t] = m + e[t]; e[t] ~ Normal(0, var=v[t]); v[1] = 0.5;v[t] = w + a*e[t-1]^2 + b*v[t-1]",
        {"m": 0.1, "w": 0.2, "a": 0.3, "b": 0.5},
        lambda m, **p: normal(Y, m, np.sqrt(variances(Y - m, **p)[:-1])).sum(),
    ),
    "two definitions that use one another": (
        "level[1] = y[1]; slope[1] = 0; level[t] = a*y[t] + (1 - a)*(level[t-1] + slope[t-1]);"
        "slope[t] = b*(level[t] - level[t-1]) + (1 - b)*slope[t-1];"
        "y[t] ~ Normal(level[t-1] + slope[t-1], 1)",
        {"a": 0.4, "b": 0.2},
        holt,
    ),
    "a vector": (
        "s[0] = [1, 0]; s[t] = tanh(a*([[1, -0.4], [0.3, 0.9]]·s[t-1])) + x;y ~ Normal(s[t, 0], 1)",
        {"a": 0.7},
        turning,
    ),
    "a lagged definition": (
        "m = b*x; y[t] ~ Normal(m[t] + phi*(y[t-1] - m[t-1]), 1)",
        {"b": 0.5, "phi": 0.3},
        lambda b, phi: normal((Y - b * X)[1:], phi * (Y - b * X)[:-1]).sum(),
    ),
    "cumsum": (
        "y ~ Normal(cumsum(x^2*b), 1)",
        {"b": 0.1},
        lambda b: normal(Y, b * np.cumsum(X**2)).sum(),
    ),
    "a first row of another family": (
        "n[1] ~ NegativeBinomial(m, 2); n[t] ~ Poisson(1 + a*n[t-1])",
        {"m": 3.0, "a": 0.5},
        lambda m, a: (
            stats.nbinom.logpmf(COUNTS[0], 2, 2 / (2 + m))
            + stats.poisson.logpmf(COUNTS[1:], 1 + a * COUNTS[:-1]).sum()
        ),
    ),
    "panel: learning": (
        "Q[firm, 1] = [0, 0]; pick[firm, t] ~ Categorical(softmax(Q[firm, t]));"
        "Q[firm, t, k] = Q[firm, t-1, k] + rate*(pick[firm, t-1] == k)*"
        "(x[firm, t-1] - Q[firm, t-1, pick[firm, t-1]]) for k in 0..1",
        {"rate": 0.3},
        learning,
    ),
    "panel: cumsum": (
        "y ~ Normal(b*cumsum(x[firm, t]), 1)",
        {"b": 0.3},
        lambda b: normal(Y, b * PANEL.groupby("firm")["x"].cumsum()).sum(),
    ),
}
LATENT = {
    "a fixed first state": (
        "z[1] = 0; z[t] ~ Normal(z[t-1], q); y ~ Normal(z[t], 1)",
        {"q": 0.4},
        lambda q: walk(Y, 0, q),
    ),
    "a drawn state before the first row": (
        "z[0] ~ Normal(0, 2); z[t] ~ Normal(z[t-1], q); y ~ Normal(z[t], 1)",
        {"q": 0.4},
        lambda q: walk(Y, 4 + q**2, q),
    ),
    "a recursion of shocks": (
        "z[1] ~ Normal(0, 2); z[t] = z[t-1] + q*u[t]; u[t] ~ Normal(0, 1); y ~ Normal(z[t], 1)",
        {"q": 0.4},
        lambda q: walk(Y, 4, q),
    ),
    "a sum of shocks": (
        "u[t] ~ Normal(0, 1); y ~ Normal(q*cumsum(u[t]), 1)",
        {"q": 0.4},
        lambda q: walk(Y, q**2, q),
    ),
    "panel: a level": (
        "z[firm, 1] ~ Normal(0, 2); z[firm, t] ~ Normal(z[firm, t-1], q); y ~ N(z[firm, t], 1)",
        {"q": 0.4},
        lambda q: sum(walk(rows["y"], 4, q) for _, rows in PANEL.groupby("firm")),
    ),
    "panel: a hidden Markov chain": (
        "z[firm, 1] ~ Bernoulli(0.2); z[firm, t] ~ Bernoulli(where(z[firm, t-1], 0.6, p));"
        "y ~ Normal(gap*z[firm, t], 1)",
        {"p": 0.3, "gap": 1.5},
        switching,
    ),
}


def data_for(name):
    return SHUFFLED if name.startswith("panel") else SERIES


@pytest.mark.parametrize("name", CASES | LATENT)
def test_the_likelihood_is_a_loops(name):
    text, values, expected = (CASES | LATENT)[name]
    ours = gs.Story(text).log_likelihood(data_for(name), values)
    assert ours == pytest.approx(expected(**values), rel=1e-10)


@pytest.mark.parametrize("name", CASES)
@without_compiler()
def test_the_pymc_model_has_that_likelihood(name):
    text, values, expected = CASES[name]
    model = gs.Story(text)._bind(data_for(name))
    lines = frozenset(variable.symbol.detail for variable in model.observed)
    ((theirs, _),) = log_densities(model, [Evaluation("map", values, lines, 0.0)])
    assert theirs == pytest.approx(expected(**values), rel=1e-7)


def test_errors_are_the_curvature_of_a_loop():
    y = gs.Story(GARCH).simulate(400, {"w": 0.2, "a": 0.3, "b": 0.5}, seed=1)["y"].to_numpy()
    mle = gs.Story(GARCH).mle({"y": y})
    point, steps = np.array([mle[name] for name in "wab"]), 1e-4 * np.eye(3)

    def f(p):
        return normal(y, 0, np.sqrt(variances(y, *p)[:-1])).sum()

    hessian = [
        [f(point + i + j) - f(point + i - j) - f(point - i + j) + f(point - i - j) for i in steps]
        for j in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(-np.array(hessian) / 4e-8)))
    assert [mle.se[name] for name in "wab"] == pytest.approx(errors, rel=1e-4)


def test_a_gap_in_a_moving_average():
    story = gs.Story("e[0] = 0; e[t] = y[t] - a*e[t-1]; y[t] ~ Normal(a*e[t-1], 1)")
    root, seen = np.eye(30) + 0.8 * np.eye(30, k=-1), np.arange(30) != 7
    y, cov = root @ Y, (root @ root.T)[seen][:, seen]
    gapped = {"y": np.where(seen, y, np.nan)}
    expected = stats.multivariate_normal.logpdf(y[seen], cov=cov)
    assert story.log_likelihood(gapped, {"a": 0.8}) == pytest.approx(expected)
    with pytest.raises(gs.DataError, match="fitted row 8 has no value"):
        story.mle(gapped).predict(1)
    # A gap at the end is drawn first. Five standard errors of an sd from 4,000 draws.
    mle = story.mle({"y": [*y, np.nan]})
    assert mle["a"] > 0.5
    assert mle.predict(1).summary()["sd"].item() == pytest.approx(np.hypot(1, mle["a"]), rel=0.056)


def test_a_simulation_follows_the_recursion_in_each_series():
    story = gs.Story(
        "s[firm, 0] = 1; s[firm, t] = 0.5*s[firm, t-1] + y[firm, t];"
        "y[firm, t] ~ Normal(x + cos(s[firm, t-1]), 1e-9)"
    )
    drawn = story.simulate(data=SHUFFLED[["firm", "t", "x"]], seed=0)
    for _, rows in drawn.sort_values("t").groupby("firm"):
        state = 1
        for x, y in zip(rows["x"], rows["y"], strict=True):
            assert y == pytest.approx(x + np.cos(state), abs=1e-7)
            state = 0.5 * state + y


def test_a_simulated_series_keeps_its_fixed_first_state():
    drawn = gs.Story("z[1] = 7; z[t] ~ Normal(z[t-1], 1); y ~ Normal(z[t], 1)").simulate(4, seed=0)
    assert drawn["z"][0] == 7 != drawn["z"][1]


def test_a_level_that_does_not_move_is_on_the_boundary():
    story = gs.Story("z[1] ~ Normal(0, 2); z[t] ~ Normal(z[t-1], q); y ~ Normal(z[t], 1)")
    y = np.tile([1.0, -1.0], 20)
    mle = story.mle({"y": y})
    assert (mle["q"], mle.status["q"]) == (0, "boundary")
    assert mle.log_likelihood == pytest.approx(walk(y, 4, 0))


@pytest.fixture(scope="module")
def panel_fit():
    story = gs.Story(
        "a ~ Normal(0, 1); s[firm, 0] = 0; s[firm, t] = 0.5*s[firm, t-1] + y[firm, t];"
        "y[firm, t] ~ Normal(a*s[firm, t-1], 1)"
    )
    return story.fit(SHUFFLED, seed=1, draws=500)


def test_each_series_is_forecast_from_its_own_end(panel_fit, tmp_path):
    assert all(check.passed for check in panel_fit.checks)
    panel_fit.save(tmp_path / "fit.nc")
    a, ends = panel_fit.mle["a"], {}
    for firm, rows in PANEL.groupby("firm"):
        ends[firm] = rows["y"] @ 0.5 ** np.arange(len(rows))[::-1]
    expected = [a * ends["C"], a * ends["A"], a * (0.5 + a) * ends["C"], 0]
    for fit in (panel_fit, gs.load(tmp_path / "fit.nc")):
        means = fit.predict({"firm": list("CACD")}, using="mle").summary().loc["y", "mean"]
        # The third is a mean of a × 2,000 standard Normals, held to five standard errors.
        assert means.tolist() == pytest.approx(expected, abs=5 * abs(a) / 2000**0.5)
        assert means[[0, 1]].tolist() == pytest.approx(expected[:2])


@pytest.mark.parametrize(
    ("new", "words"),
    [(3, "belongs to no series"), ({"firm": ["B"], "t": [2]}, "before the fitted rows")],
)
def test_new_rows_must_continue_a_series(panel_fit, new, words):
    with pytest.raises(gs.DataError, match=words):
        panel_fit.predict(new)


@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        ("e[t] = y - a*e[t-1]; y ~ Normal(e[t-1], 1)", SERIES, r"needs e\[0\]"),
        ("v[0] = 1; v[t] = y[t-1] + a*v[t-1]; y ~ Normal(v[t], 1)", SERIES, r"needs y\[0\]"),
        ("v[1] = 1; v[t] = a*v[t-2]; y ~ Normal(v[t], 1)", SERIES, r"v\[0\]"),
        ("u[0] = 0; u[t] = u[t-1] + v[t]; v[t] = a*u[t]; y ~ N(v[t], 1)", SERIES, "u → v → u"),
        ("y[1] = 0; y[t] ~ Normal(a*y[t-1], 1)", SERIES, "only if it has no data"),
        ("x[0] = 0; y[t] ~ Normal(a*y[t-1] + x[t], 1)", SERIES, "no line looks back at x"),
        ("y[t] ~ Normal(a*y[frim, t-1], 1)", PANEL, "Did you mean firm"),
        ("y[firm, t] ~ Normal(a*y[firm, t-1] + x[t-1], 1)", PANEL, r"Write x\[firm, t - 1\]"),
        ("y[firm, t] ~ Normal(g[t] + y[firm, t-1], 1)", PANEL, "one for each time"),
        ("y[firm, t] ~ Normal(a*y[firm, t-1], 1)", PANEL.drop(3), "for firm 'A' by the usual step"),
        ("y[firm, t] ~ Normal(a*y[firm, t-1], 1)", PANEL.assign(t=1), "comes twice"),
        (
            "s[0] = 0; s[t] = a*s[t-1] + x; y ~ Normal(s[t], 1)",
            {"y": [1, 2, 3], "x": [1, None, 3]},
            "needs one in every row",
        ),
    ],
)
def test_faults_are_named(text, data, words):
    with pytest.raises(gs.GenstoryError, match=words):
        gs.Story(text).explain(data)


@pytest.mark.slow
def test_a_long_trend_has_the_kalman_smoothers_posterior():
    """Two latent series, past 5,000 rows. Five standard errors: a false alarm in 100,000 runs."""
    rng = np.random.default_rng(1)
    y = np.cumsum(np.cumsum(rng.normal(0, 0.1, 5200)) + rng.normal(0, 0.5, 5200))
    y += rng.normal(size=5200)
    story = gs.Story(
        "level[t] ~ Normal(level[t-1] + slope[t-1], 0.5); slope[t] ~ Normal(slope[t-1], 0.1);"
        "y[t] ~ Normal(level[t], 1)"
    )
    draws = story.posterior({"y": y}, draws=300, chains=2, seed=1).posterior
    model = UnobservedComponents(y, "lltrend", use_exact_diffuse=True)
    smoothed = model.smooth([1, 0.25, 0.01])
    for k, name in enumerate(("level", "slope")):
        ours, sd = draws[name].values[..., ::1000], smoothed.smoothed_state_cov[k, k, ::1000] ** 0.5
        assert np.all(np.abs(ours.mean((0, 1)) - smoothed.smoothed_state[k, ::1000]) < 0.5 * sd)
        assert ours.std((0, 1)) == pytest.approx(sd, rel=0.35)


def sandwich_errors(rows, mle, names):
    point, steps = np.array([mle[name] for name in names]), 1e-4 * np.eye(len(names))

    def scores(at):
        return np.array([(rows(*at + step) - rows(*at - step)) / 2e-4 for step in steps])

    curvature = [(scores(point + step) - scores(point - step)).sum(1) / 2e-4 for step in steps]
    return np.linalg.norm(np.linalg.solve(curvature, scores(point)), axis=1)


def test_robust_errors_count_what_a_parameter_did_in_earlier_rows():
    y = gs.example("volatility").data["growth"].to_numpy() - 0.8
    mle = gs.Story(f"w, a, b ~ HalfNormal(1); {GARCH}").mle({"y": y}, errors="robust")
    expected = sandwich_errors(lambda *p: normal(y, 0, variances(y[:-1], *p) ** 0.5), mle, "wab")
    assert [mle.se[name] for name in "wab"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("text", "mean"),
    [
        ("y ~ Normal(cumsum(exp(k*x))/9, 1)", lambda k: np.cumsum(np.exp(k * X)) / 9),
        ("du/dt = k*u; u(0) = 1; y ~ Normal(u(x^2), 1)", lambda k: np.exp(k * X**2)),
    ],
)
def test_robust_errors_of_sums_and_equations(text, mean):
    y = mean(-0.5) + 0.3 * Y
    mle = gs.Story(text).mle({"x": X, "y": y}, errors="robust")
    expected = sandwich_errors(lambda k: normal(y, mean(k)), mle, "k")
    assert mle.se["k"] == pytest.approx(expected[0], rel=1e-3)


def test_a_recursion_that_uses_no_column_still_orders_the_rows():
    story = gs.Story("k ~ Normal(0, 1); v[1] = 1; v[t] = v[t-1] + exp(k); y[t] ~ Normal(v[t], 1)")
    fit = story.fit({"y": np.arange(30) + Y}, draws=50, tune=100, chains=2, seed=1)
    with pytest.raises(gs.GenstoryError, match="needs independent rows"):
        fit.bootstrap(10)
