"""Draws against closed forms. A comparison allows five Monte Carlo errors: 1e-6 false alarms."""

import _thread
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from scipy import stats

import genstory as gs
from genstory.inference.posterior import nuts, samplers, whitening
from genstory.inference.posterior.propriety import block_guess
from genstory.inference.posterior.run import Settings, posterior
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.sampling import sampling_plan
from genstory.progress import progress

COIN, FLIPS = "p ~ Beta(2, 2); x ~ Bernoulli(p)", {"x": list("HHTHT")}
TWO_BLOCKS = f"{COIN}; r[g] ~ Gamma(2, 1); k ~ Poisson(r[g]); both = p * r['a']".replace("'", '"')
COUNTS = {**FLIPS, "g": list("abbab"), "k": [1, 4, 5, None, 3]}


def drawn(text, data, **settings):
    return posterior(gs.Story(text)._bind(data), Settings(**{"seed": 1, **settings}))


def assert_follows(draws, distribution):
    from arviz_stats.base import array_stats

    white = stats.norm.ppf(distribution.cdf(np.asarray(draws)))
    for values, mean, sd in ((white, 0, 1), (white**2, 1, 2**0.5)):
        effective = array_stats.ess(values, method="mean")
        assert effective > values.size / 10
        assert abs(values.mean() - mean) < 5 * sd / effective**0.5


@pytest.fixture(scope="module")
def two_blocks():
    return drawn(TWO_BLOCKS, COUNTS).idata


def test_blocks_follow_their_closed_forms_independently(two_blocks):
    draws = two_blocks.posterior
    assert_follows(draws["p"], stats.beta(5, 4))
    assert_follows(draws["r"].sel(g="b"), stats.gamma(14, scale=1 / 4))
    np.testing.assert_allclose(draws["both"], draws["p"] * draws["r"].sel(g="a"))
    assert abs(np.corrcoef(np.ravel(draws["p"]), np.ravel(draws["r"].sel(g="a")))[0, 1]) < 0.13


def test_only_the_storys_names(two_blocks):
    assert set(two_blocks.posterior.data_vars) == {"p", "r", "both"}
    assert two_blocks.sample_stats["diverging"].shape == (4, 1000)
    np.testing.assert_array_equal(two_blocks.observed_data["k"], [1, 4, 5, np.nan, 3])
    assert set(two_blocks.constant_data.data_vars) == {"g"}


@pytest.mark.parametrize(
    "settings", [{"fast": False}, pytest.param({"sampler": "numpyro"}, marks=pytest.mark.slow)]
)
def test_other_ways_give_the_same_distribution(settings):
    sampled = drawn(COIN, FLIPS, chains=2, **settings)
    assert_follows(sampled.idata.posterior["p"], stats.beta(5, 4))
    assert not any("machine code" in method for method in sampled.methods)


@pytest.mark.slow
def test_numpyro_samples_a_shape_under_censoring():
    """JAX has no gradient of its own for the incomplete beta function in its shapes."""
    share, hidden = np.array([0.2, 0.5, 0.7, 0.4, 0.9]), np.array([1, 0, 1, 0, 0])
    text = "a ~ Gamma(3, 1); share ~ Beta(a, 2) censored(right_if=hidden)"
    data = {"share": share, "hidden": hidden}
    idata = drawn(text, data, chains=2, draws=500, sampler="numpyro").idata

    def log_density(a):
        beta = stats.beta(a[..., None], 2)
        rows = np.where(hidden, beta.logsf(share), beta.logpdf(share))
        return rows.sum(axis=-1) + stats.gamma(3).logpdf(a)

    grid, a = np.linspace(0, 25, 5001), idata.posterior["a"].values
    heights = np.exp(log_density((grid[1:] + grid[:-1]) / 2))
    assert_follows(a, stats.rv_histogram((heights, grid), density=True))
    np.testing.assert_allclose(idata.sample_stats["lp"], log_density(a) + np.log(a), atol=1e-9)


def test_the_seed_alone_decides(monkeypatch):
    def run(cores, seed):
        monkeypatch.setattr(nuts, "cores", lambda: cores)
        return drawn(COIN, FLIPS, draws=50, seed=seed).idata.posterior["p"].values

    first = run(1, 7)
    np.testing.assert_array_equal(first, run(3, 7))
    assert not np.array_equal(first, run(1, 8))
    assert not np.array_equal(first[0], first[1])


def test_uncentred_years_cost_nothing():
    year = np.linspace(2000, 2001, 200)
    y = np.random.default_rng(0).normal(3 * year)
    idata = drawn("y ~ Normal(a + b*year, 1)", {"year": year, "y": y}).idata
    slope = stats.norm(np.polyfit(year, y, 1)[0], 1 / (year.std() * 200**0.5))
    assert_follows(idata.posterior["b"], slope)
    assert idata.sample_stats["n_steps"].mean() < 8


def test_a_plateau_is_sampled():
    idata = drawn("m ~ Laplace(0, 1); y ~ Laplace(m, 1)", {"y": [1.2, 0.4, 3.1]}).idata
    grid = np.linspace(-10, 10, 20_001)
    heights = np.exp(-sum(np.abs((grid[1:] + grid[:-1]) / 2 - x) for x in (0, 1.2, 0.4, 3.1)))
    assert_follows(idata.posterior["m"], stats.rv_histogram((heights, grid), density=True))


def test_a_spike_at_the_mode_does_not_trap_the_chains():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(8, 16)), rng.normal(size=8)
    sampled = drawn("w ~ Normal(0, 0.1); s ~ HalfNormal(1); y ~ Normal(w·x, s)", {"x": x, "y": y})
    grid = np.linspace(0, 5, 2001)
    sizes, directions = np.linalg.eigh(0.01 * x @ x.T)
    middles = (grid[1:] + grid[:-1]) / 2
    spreads = np.sqrt(sizes + middles[:, None] ** 2)
    heights = stats.norm(0, spreads).pdf(y @ directions).prod(axis=1) * stats.norm.pdf(middles)
    assert_follows(sampled.idata.posterior["s"], stats.rv_histogram((heights, grid), density=True))


def test_an_arrowhead_whitens_many_groups():
    rng = np.random.default_rng(0)
    g = np.arange(1200) % 300
    data = {"g": g, "x": 50 + rng.normal(size=g.size), "y": rng.normal(size=g.size)}
    block = gs.Story("a[g] ~ Normal(0, 30); y ~ Normal(a[g] + b*x, 1)")._bind(data).filled
    plan = sampling_plan(block, block_guess(block))
    objective = ExpressionObjective(plan.coordinates, plan.density)
    preconditioner = whitening.choose_preconditioner(objective, plan.start, True)
    assert preconditioner.dense.size == 1
    assert preconditioner.misfit < 1e-6  # the posterior is exactly Normal


def test_an_improper_block_leaves_the_others():
    text = f"{COIN}; y ~ Normal(a + b, 1); odds = p / (1 - p); total = a + p"
    data = {**FLIPS, "y": [1.0, 2, 3, 4, 5]}
    sampled = drawn(text, data, draws=100)
    assert set(sampled.idata.posterior.data_vars) == {"p", "odds"}
    assert "improper" in [notice.kind for notice in sampled.notices]
    with pytest.raises(gs.GenstoryError, match="improper"):
        gs.Story(text).posterior(data)


@pytest.mark.parametrize(("bad_runs", "kind"), [(1, "retried"), (2, "sampler")])
def test_trouble_is_retried_once_and_reported(monkeypatch, bad_runs, kind):
    tunings = []

    def diverging(job, advance):
        tunings.append(job.tuning)
        chains = nuts.run_nutpie(job, advance)
        chains.statistics["diverging"][0, :3] = len(tunings) <= bad_runs
        return chains

    monkeypatch.setattr("genstory.inference.posterior.run.run_nutpie", diverging)
    (notice,) = drawn(COIN, FLIPS).notices
    assert notice.kind == kind
    assert "3 divergences" in notice.message
    assert tunings[1:] == [samplers.CAREFUL]


@pytest.mark.parametrize(("shift", "advice"), [(0.5, "Raise draws="), (3.0, "do not rely")])
def test_slow_chains_are_told_from_separate_ones(shift, advice):
    points = np.random.default_rng(0).normal(size=(4, 5000, 1))
    points[0] += shift  # r_hat is √(1 + 3 gap²/14): 1.03 and 1.71
    chains = nuts.Chains(points, {"diverging": np.zeros((4, 5000), dtype=bool)})
    assert advice in samplers._retried(("a",), "trouble", chains).message


def test_chains_that_disagree_are_trouble():
    points = np.random.default_rng(0).normal(size=(4, 500, 3))
    quiet = {"diverging": np.zeros((4, 500), dtype=bool)}
    assert samplers.trouble(nuts.Chains(points, quiet)) == ""
    points[0, :, 1] += 1
    assert "r_hat" in samplers.trouble(nuts.Chains(points, quiet))


@pytest.mark.parametrize("chains", [1, 3])
def test_split_r_hat_is_gelmans(chains):
    points = np.random.default_rng(0).normal(size=(chains, 41, 2))
    halves = np.concatenate([points[:, :20], points[:, 21:]])
    ratios = halves.mean(axis=1).var(axis=0, ddof=1) / halves.var(axis=1, ddof=1).mean(axis=0)
    assert samplers.split_r_hat(points) == pytest.approx(np.sqrt(19 / 20 + ratios.max()))
    points[..., 1] = 0  # a coordinate that never moved
    assert samplers.split_r_hat(points) == np.inf


def test_laplace_has_the_jacobian_and_a_pareto_k():
    sampled = drawn(COIN, FLIPS, sampler="laplace")
    # With the Jacobian the density of the logit is p^5 (1 − p)^4.
    p = sampled.idata.posterior["p"]
    assert_follows(np.log(p / (1 - p)), stats.norm(np.log(5 / 4), (1 / 5 + 1 / 4) ** 0.5))
    assert f"{sampled.idata.sample_stats.attrs['pareto_k']:.2f}" in sampled.notices[0].message


def test_pareto_k_is_the_shape_of_the_upper_tail():
    ratios = stats.genpareto(0.8).ppf((np.arange(20_000) + 0.5) / 20_000)
    assert samplers.pareto_k(np.log(ratios)) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"draws": 0}, "draws is 0"),
        ({"chains": 1.5}, "chains is 1.5"),
        ({"seed": -1}, "seed is -1"),
        ({"sampler": "nutpy"}, "Did you mean nutpie"),
        ({"fast": "no"}, "fast is 'no'"),
        ({"draws": 10**9}, "32 GB, and the limit is 2 GB"),
    ],
)
def test_bad_settings(given, words):
    with pytest.raises(gs.GenstoryError, match=words):
        gs.Story(COIN).posterior(FLIPS, **given)


def test_ctrl_c_stops_every_chain(monkeypatch):
    import nutpie

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    started, stopped, sample = [], [], nutpie.sample

    def watched(*given, **options):
        started.append(sample(*given, **options))
        sampler, cancel = started[-1], started[-1].cancel
        sampler.cancel = lambda: (stopped.append(sampler), cancel())
        if len(started) == 1:
            threading.Timer(0.2, _thread.interrupt_main).start()
        return started[-1]

    monkeypatch.setattr(nutpie, "sample", watched)
    with pytest.raises(KeyboardInterrupt):
        gs.Story(COIN).posterior(FLIPS, draws=5_000_000)
    assert started
    assert stopped[: len(started)] == started


@pytest.mark.slow
def test_a_bare_script_with_no_home(tmp_path):
    script, home = tmp_path / "script.py", tmp_path / "a file"
    home.write_text("")  # nothing can be made under it, even by root
    script.write_text(
        f"import genstory as gs\nprint(gs.Story({COIN!r}).posterior({FLIPS}).posterior.p.shape)"
    )
    kept = {name: x for name, x in os.environ.items() if not name.startswith("XDG_")}
    done = subprocess.run(
        [sys.executable, script], env=kept | {"HOME": str(home)}, capture_output=True, text=True
    )
    assert done.stdout == "(4, 1000)\n", done.stderr


def test_progress_is_silent_off_a_terminal_unless_asked(capsys):
    for shown, expected in ((None, False), (False, False), (True, True)):
        with progress("[bold]theta", 2, shown) as advance:
            advance(2)
        assert ("[bold]theta" in capsys.readouterr().err) == expected
