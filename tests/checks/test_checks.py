"""A right answer passes, and a wrong one fails.

Each passing check of random draws has a false-alarm rate of at most 1 in 1,000.
"""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats

import genstory as gs
from genstory.checks.diagnostics import diagnostics
from genstory.checks.draws import Reference, check_draws, fault
from genstory.checks.modes import check_modes
from genstory.checks.run import run_checks
from genstory.names import Named

SHAPE = (4, 1000)
COIN = gs.Story("theta ~ Beta(2, 2); x ~ Bernoulli(theta)"), {"x": list("HHTHT")}


def tree(sample_stats=None, **draws):
    def labelled(x):
        return ("chain", "draw", "first", "second")[: np.ndim(x)], x

    groups = {"posterior": xr.Dataset({name: labelled(x) for name, x in draws.items()})}
    return xr.DataTree.from_dict(
        groups | ({"sample_stats": sample_stats} if sample_stats is not None else {})
    )


def moved(estimate, **values):
    return replace(estimate, point=Named({**estimate.point, **values}))


def chain_of(distribution, rng, shape, memory):
    """Draws of the distribution whose normal scores are an autoregression."""
    noise = rng.standard_normal((shape[0], shape[1] + 100, *shape[2:])) * np.sqrt(1 - memory**2)
    return distribution.ppf(
        stats.norm.cdf(signal.lfilter([1], [1, -memory], noise, axis=1)[:, 100:])
    )


def test_the_coin_passes_every_check(coin_fit):
    assert [check.name for check in coin_fit.checks if check.passed][:5] == [
        "mle", "map", "draws", "r_hat", "ess"
    ]  # fmt: skip


@pytest.mark.parametrize("wrong", [5 / 9, 0.601, np.nan])
def test_a_wrong_mode_fails(coin_fit, wrong):
    estimates = [moved(coin_fit.mle, theta=wrong), moved(coin_fit.map, theta=wrong)]
    first, second = check_modes(estimates, coin_fit.exact)
    assert (first.passed, second.passed) == (False, False)
    assert "not 0.6." in first.message
    assert "not 0.5714." in second.message


def test_a_penalised_mle_and_absent_draws_are_left_out(coin_fit):
    story, data = COIN
    model, mle = story._bind(data, "theta^2"), moved(coin_fit.mle, theta=0.5)
    checks = run_checks(model, mle, coin_fit.map, xr.DataTree(), coin_fit.exact)
    assert [check.name for check in checks] == ["map"]


@pytest.mark.parametrize(
    ("distribution", "passes"),
    [
        (stats.beta(5, 4), True),
        (stats.beta(4, 3), False),  # the prior forgotten
        (stats.beta(5, 5), False),  # a tail too many
        (stats.beta(7, 5.6), False),  # the right mean, too narrow
        (stats.bernoulli(0.5, loc=0.05), False),
    ],
)
def test_draws_of_another_distribution_fail(distribution, passes):
    story, data = COIN
    (check,) = check_draws(tree(theta=distribution.rvs(SHAPE, random_state=1)), story.exact(data))
    assert check.passed is passes


def test_the_right_moments_with_the_wrong_shape_fail():
    exact = gs.Story("k ~ Poisson(r)").exact({"k": [1]})
    (check,) = check_draws(tree(r=stats.norm(2, 2**0.5).rvs(SHAPE, random_state=1)), exact)
    assert not check.passed
    assert "quantile" in check.message


def test_one_wrong_element_among_many_is_named():
    exact = gs.Story("k ~ Poisson(r[g])").exact({"k": np.arange(40), "g": np.arange(40)})
    drawn = exact["r"].rvs((*SHAPE, 40), random_state=1)
    assert next(check_draws(tree(r=drawn), exact)).passed
    drawn[..., 17] += 0.2 * exact["r"].std()[17]
    assert "r[17] the" in next(check_draws(tree(r=drawn), exact)).message


def test_a_wrong_correlation_fails():
    x = np.random.default_rng(0).normal(size=(12, 3))
    for prior, spread in (("InverseWishart", "S"), ("Wishart", "precision=S")):
        exact = gs.Story(f"S ~ {prior}(4, I); x ~ MvNormal([0, 0, 0], {spread})").exact({"x": x})
        drawn = exact["S"].rvs(4000, random_state=1).reshape(*SHAPE, 3, 3)
        assert next(check_draws(tree(S=drawn), exact)).passed
        drawn[..., 0, 1] *= 1.3
        assert "S[0, 1]" in next(check_draws(tree(S=drawn), exact)).message


@pytest.mark.slow
@pytest.mark.parametrize(
    "distribution", [stats.norm(), stats.cauchy(), stats.pareto(0.8), stats.gamma(0.2)]
)
@pytest.mark.parametrize("memory", [0.0, 0.8])
def test_false_alarms_are_rare_with_heavy_tails_and_slow_chains(distribution, memory):
    """At the stated rate, more than 3 alarms in 200 fits has a chance of 6e-5."""
    rng = np.random.default_rng(2)
    reference = Reference(np.zeros(1), lambda q: distribution.ppf(q[:, None]))
    fits = (chain_of(distribution, rng, (*SHAPE, 1), memory) for _ in range(200))
    assert sum(fault(sample, reference, 5) is not None for sample in fits) <= 3


def test_quadrature_checks_a_model_with_no_closed_form():
    story, data = gs.Story("r ~ Gamma(2, 1); k ~ Poisson(r + 1)"), {"k": [2, 0, 5]}
    exact, mle, grid = story.exact(data), story.mle(data), np.linspace(0, 15, 20_001)
    density = grid * (grid + 1) ** 7 * np.exp(-4 * grid)
    drawn = np.random.default_rng(1).choice(grid, SHAPE, p=density / density.sum())
    for factor, passes in ((1, True), (1.1, False)):
        (mode,) = check_modes([moved(mle, r=4 / 3 * factor)], exact)
        (draws,) = check_draws(tree(r=drawn * factor), exact)
        assert mode.passed is draws.passed is passes
        assert "quadrature" in mode.message
        assert "quadrature" in draws.message


def test_draws_are_held_to_a_probability_table():
    exact = gs.Story("n ~ DiscreteUniform(1, 3); k ~ Binomial(n, 0.5)").exact({"k": [2]})
    for chance, passes in ((0.6, True), (0.53, False)):
        drawn = stats.bernoulli(chance, loc=2).rvs(SHAPE, random_state=1)
        assert next(check_draws(tree(n=drawn), exact)).passed is passes


def test_diagnostics_name_what_went_wrong():
    rng = np.random.default_rng(1)
    good, slow = rng.normal(size=SHAPE), chain_of(stats.norm(), rng, SHAPE, 0.98)
    facts = xr.Dataset({"diverging": (("chain", "draw"), good > 3)}, attrs={"pareto_k": 0.9})
    checks = diagnostics(tree(facts, a=good, b=slow, c=good + np.arange(4)[:, None], d=0 * good))
    r_hat, ess, divergences, pareto_k = checks
    assert "disagree about c" in r_hat.message
    assert ess.names == ("b", "c")
    assert divergences.message.startswith(f"{np.sum(good > 3)} of 4,000 draws diverged")
    assert not any(check.passed for check in (r_hat, ess, divergences, pareto_k))


def test_one_stray_element_of_a_long_vector_is_caught():
    draws = np.random.default_rng(1).normal(size=(4, 500, 3000))
    draws[0, :, 1234] += 1
    idata = xr.DataTree.from_dict({"posterior": xr.Dataset({"a": (("chain", "draw", "g"), draws)})})
    r_hat, _ = diagnostics(idata)
    assert not r_hat.passed
    assert "1234" in r_hat.message


def test_one_chain_and_very_short_chains():
    good = np.random.default_rng(1).normal(size=(1, 4000))
    assert [check.passed for check in diagnostics(tree(a=good))] == [True, True]
    assert [check.passed for check in diagnostics(tree(a=good[:, :2]))] == [False]


def test_a_sampler_stuck_in_one_of_two_modes_fails():
    exact = gs.Story("y ~ Cauchy(m, 0.3)").exact({"y": [-5, 5]})
    assert exact.quadrature["m"].marginal().cdf(0) == pytest.approx(0.5, abs=2e-3)
    (check,) = check_draws(tree(m=stats.cauchy(5, 0.3).rvs(SHAPE, random_state=1)), exact)
    assert not check.passed
