"""Differential equations, against their closed forms."""

import numpy as np
import pandas as pd
import pytensor
import pytest
from scipy import linalg, stats

import genstory as gs
from genstory.library.foreign.interpreter import without_compiler

rng = np.random.default_rng(0)
TIMES = np.array([4, 0.5, 1, 2, 8, 2, 12, 0.25, 6, 3])
DOSED = pd.DataFrame({"time": TIMES, "subject": list("ABABABABAB"), "dose": [2.0, 3.0] * 5})
DOSED["y"] = DOSED["dose"] * np.exp(-0.3 * TIMES + rng.normal(0, 0.1, 10))
ORAL = "dgut/dt = -ka*gut; dA/dt = ka*gut - ke*A; gut(0) = dose; A(0) = 0; C = A/V; mu = C(time)"
LAW = "; y ~ Normal(mu, 1)"


def oral(ka, ke, V):
    return DOSED["dose"] * ka / (V * (ka - ke)) * (np.exp(-ke * TIMES) - np.exp(-ka * TIMES))


def infused(k):
    on = np.clip(TIMES - 5, 0, 0.01)
    return 100 / k * -np.expm1(-k * on) * np.exp(-k * np.maximum(TIMES - 5.01, 0))


CASES = {
    "two states, and a definition": (ORAL, {"ka": 1.2, "ke": 0.3, "V": 0.8}, oral),
    "a solution for each label": (
        "dC/dt = -k[subject]*C/dose[subject]; C(0) = dose; mu = C(time)",
        {"k": [0.2, 0.5]},
        lambda k: DOSED["dose"] * np.exp(-np.tile(k, 5) * TIMES / DOSED["dose"]),
    ),
    "the running time, through a definition": (
        "rate = r*exp(-t); du/dt = rate*u; u(0) = 2; mu = u(time)",
        {"r": 0.7},
        lambda r: 2 * np.exp(r * -np.expm1(-TIMES)),
    ),
    "a pulse far shorter than a step": (
        "dC/dt = where(5 < t < 5.01, 100, 0) - k*C; C(0) = 0; mu = C(time)",
        {"k": 0.2},
        infused,
    ),
    "a start at another time, from another start": (
        "dS/dt = -k*S; dR/dt = k*S; R(-1) = 1; S(-1) = 3 - R(-1); mu = R(time)",
        {"k": 0.2},
        lambda k: 3 - 2 * np.exp(-k * (TIMES + 1)),
    ),
    "as a book has it": (
        "N'(t) = r N(1 - N/5); N(0) = 1; mu = N(time)",
        {"r": 0.7},
        lambda r: 5 / (1 + 4 * np.exp(-r * TIMES)),
    ),
    "stiff": (
        "da/dt = -1e6*a + k*b; db/dt = 1e6*a - 2*k*b; a(0) = 1; b(0) = 0; mu = b(time)",
        {"k": 0.2},
        lambda k: [linalg.expm(np.array([[-1e6, k], [1e6, -2 * k]]) * t)[1, 0] for t in TIMES],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_likelihood_is_that_of_the_closed_form(name):
    text, values, mean = CASES[name]
    expected = stats.norm.logpdf(DOSED["y"], mean(**values)).sum()
    assert gs.Story(text + LAW).log_likelihood(DOSED, values) == pytest.approx(expected, rel=1e-8)


def test_estimates_and_errors_are_those_of_a_regression():
    story = gs.Story("dC/dt = -k*C; C(0) = dose*exp(a); y ~ LogNormal(log(C(time)), 0.1)")
    mle, design = story.mle(DOSED), np.c_[np.ones(10), -TIMES]
    expected = np.linalg.lstsq(design, np.log(DOSED["y"] / DOSED["dose"]))[0]
    errors = 0.1 * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    assert [mle["a"], mle["k"]] == pytest.approx(expected, rel=1e-6)
    assert [mle.se["a"], mle.se["k"]] == pytest.approx(errors, rel=1e-6)


@pytest.mark.parametrize("route", ["to_pymc", pytest.param("to_code", marks=pytest.mark.slow)])
@without_compiler()
def test_pymc_has_the_density_and_its_gradient(route):
    story, names = gs.Story(ORAL + LAW), {"__name__": "program"}
    if route == "to_code":
        exec(story.to_code(DOSED), names)
    model = names.get("model") or story.to_pymc(DOSED)
    inputs = [model.rvs_to_values[model[name]] for name in ("ka", "ke", "V")]
    logp, point = model.logp(), np.array([1.2, 0.3, 0.8])
    value, *slopes = pytensor.function(inputs, [logp, *pytensor.grad(logp, inputs)])(*point)

    def exact(p):
        return stats.norm.logpdf(DOSED["y"], oral(*p)).sum()

    differences = [(exact(point + h) - exact(point - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert [value, *slopes] == pytest.approx([exact(point), *differences], rel=1e-5)


@pytest.mark.slow
def test_a_fit_predicts_and_is_saved(tmp_path):
    """The posterior of k is Normal. Five standard errors, of 1,000 effective draws."""
    story = gs.Story("dC/dt = -k*C; C(0) = dose; y ~ LogNormal(log(C(time)), 0.1)")
    fit = story.fit(DOSED, seed=1)
    assert all(check.passed for check in fit.checks)
    k, sd = -TIMES @ np.log(DOSED["y"] / DOSED["dose"]) / (TIMES @ TIMES), 0.1 / linalg.norm(TIMES)
    draws = fit.idata.posterior["k"].values
    assert draws.mean() == pytest.approx(k, abs=5 * sd / 1000**0.5)
    assert draws.std() == pytest.approx(sd, rel=5 / 2000**0.5)
    fit.save(tmp_path / "fit.nc")
    new = gs.load(tmp_path / "fit.nc").predict({"time": [20, 0], "dose": [5, 1]}, using="mle")
    expected = np.array([5 * np.exp(-20 * k), 1]) * np.exp(0.005)
    assert new.summary().loc["y", "mean"].tolist() == pytest.approx(expected, rel=1e-6)


def test_a_simulation_follows_the_solution():
    values = CASES["two states, and a definition"][1]
    drawn = gs.Story(ORAL + "; y ~ Normal(mu, 1e-9)").simulate(
        values=values, data=DOSED[["time", "dose"]]
    )
    assert drawn["y"].tolist() == pytest.approx(oral(**values).tolist(), abs=1e-7)


@pytest.mark.parametrize(
    ("rate", "words"),
    [
        ("k*u^2", "blows up by t = 1"),
        ("log(u - k*t)", "has no value|gives up"),
        ("cos(1e7*k*t)", "gives up"),
    ],
)
def test_a_solvers_failure_is_no_low_density(rate, words):
    story = gs.Story(f"du/dt = {rate}; u(0) = 1; y ~ Normal(u(time), 1)")
    with pytest.raises(gs.GenstoryError, match=words):
        story.log_likelihood(DOSED, {"k": 1})
    with pytest.raises(gs.GenstoryError, match=words):
        story.simulate(values={"k": 1}, data=DOSED[["time"]])


def test_a_search_that_finds_no_solution_says_why():
    mle = gs.Story("du/dt = (1 + k^2)*u^2; u(0) = 1; y ~ Normal(u(time), 1)").mle(DOSED)
    assert mle.status["k"] == "failed"
    assert any("blows up" in str(notice) for notice in mle.notices)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("du/dt = -k*u; mu = u(time)", r"u\(0\) is lacking"),
        ("du/dt = -k*u; u(0) = 1; y ~ Normal(u, 1)", r"Write u\(time\)"),
        ("du/dt = -k*u; u(1) = 1; mu = u(time)", "0.5 comes before the start"),
        ("du/dt = -k*u(t - 1); u(0) = 1; mu = u(time)", "as they are now"),
        ("du/dt = -k*time*u; u(0) = 1; mu = u(time)", "the column time has several values"),
        ("du/dt = -u*(t > k); u(0) = 1; mu = u(time)", "not known beforehand"),
        ("du/dt = v; dv/dt = -k*u; u(0) = 1; v(-1) = 0; mu = u(time)", "different times"),
        ("du/dt = -k*u; u(0) = 1; mu = k", "no line uses u"),
        ("du/dt = -ku; u(0) = 1; mu = u(time)", r"Write k\*u for a product"),
        ("du/dt = ru(1 - u/K); u(0) = 1; mu = u(time)", r"Write r\*u for a product"),
        ("du/dt = -k*u; u(0) = 1; u(0) = 2; mu = u(time)", "already has a start"),
    ],
)
def test_faults_are_named(text, words):
    with pytest.raises(gs.GenstoryError, match=words):
        gs.Story(text + LAW * ("~" not in text)).explain(DOSED)


def test_a_quotient_by_a_step_is_still_a_definition():
    story = gs.Story("dx/dt = v; y ~ Normal(dx, 1)", constants={"dt": 0.5})
    assert story.mle(DOSED)["v"] == pytest.approx(2 * DOSED["y"].mean())
