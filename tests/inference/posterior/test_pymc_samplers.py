"""PyMC's samplers, and the settings that `pm.sample` has, against closed forms."""

import numpy as np
import pytest
import xarray as xr
from scipy import integrate, special, stats

import genstory as gs
from genstory.checks.evidence import check_evidence
from genstory.inference.posterior import nuts
from genstory.library.foreign.interpreter import without_compiler

RATE = gs.Story("rate ~ Gamma(3, 2); y ~ Poisson(rate)")
COUNTS = {"y": [2, 4, 1, 3, 5]}
POSTERIOR = stats.gamma(18, scale=1 / 7)
SHORT = {"seed": 1, "draws": 100, "chains": 2}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tune", -1),
        ("tune", 2.5),
        ("cores", 0),
        ("cores", True),
        ("target_accept", 1),
        ("target_accept", "high"),
        ("target_accept", np.nan),
    ],
)
def test_an_impossible_setting_is_named(name, value):
    with pytest.raises(gs.GenstoryError, match=f"{name} is"):
        RATE.fit(COUNTS, **{name: value})


def test_given_settings_reach_the_sampler_and_are_not_overruled(monkeypatch):
    jobs = []

    def diverging(job, advance):
        jobs.append(job)
        chains = nuts.run_nutpie(job, advance)
        chains.statistics["diverging"][0, 0] = True
        return chains

    monkeypatch.setattr("genstory.inference.posterior.run.run_nutpie", diverging)
    RATE.posterior(COUNTS, **SHORT, tune=0, target_accept=0.6, cores=1)
    assert [(job.tuning, job.cores) for job in jobs] == [(nuts.Tuning(0, 0.6), 1)]


def test_settings_are_saved_and_an_unused_one_is_told(tmp_path):
    RATE.fit(COUNTS, **SHORT, sampler="laplace", tune=50).save(tmp_path / "fit.nc")
    fit = gs.load(tmp_path / "fit.nc")
    assert fit._fitted.settings.tuning == {"tune": 50}
    assert "makes no use of tune" in str(fit)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("y ~ Poisson(rate)", "rate"),
        ("rate ~ HalfFlat(); y ~ Poisson(rate)", "rate"),
        ("u[t] ~ Normal(u[t-1], 1); y[t] ~ Poisson(exp(u[t]))", "u"),
    ],
)
def test_smc_refuses_a_flat_prior(text, name):
    with pytest.raises(gs.GenstoryError, match=f"prior of {name} is flat"):
        gs.Story(text).fit(COUNTS, sampler="smc")


def test_the_evidence_of_discrete_unknowns_is_their_sum():
    story = gs.Story("k ~ DiscreteUniform(1, 4) once; y ~ Poisson(k); z ~ Normal(0, 1)")
    fit = story.fit(COUNTS | {"z": np.ones(5)}, **SHORT, sampler="smc")
    each = [stats.poisson.logpmf(COUNTS["y"], k).sum() for k in range(1, 5)]
    right = special.logsumexp(each) - np.log(4) + 5 * stats.norm.logpdf(1)
    assert fit.idata.attrs["log_evidence"] == pytest.approx(right)


@pytest.mark.parametrize(("shift", "passed"), [(0.1, True), (0.7, False), (np.nan, False)])
def test_the_check_of_the_evidence_can_fail(shift, passed):
    no_closed_form = gs.Story("m ~ Cauchy(0, 1); y ~ Cauchy(m, 1)").exact(COUNTS)
    idata = xr.DataTree()
    idata.attrs = {"log_evidence": -9, "log_evidence_se": 0.0}
    idata.attrs["log_evidence_by_importance"] = -9 + shift
    assert [check.passed for check in check_evidence(idata, no_closed_form)] == [passed]


@pytest.mark.slow
def test_pm_sample_draws_the_posterior():
    """A sound fit fails its check against the closed form once in a thousand."""
    fit = RATE.fit(COUNTS, seed=1, sampler="pymc")
    assert {check.name: check.passed for check in fit.checks}["draws"]
    assert fit.idata["sample_stats"]["step_size"].shape == (4, 1000)


@pytest.mark.slow
@without_compiler()
def test_pm_sample_may_choose_its_own_nuts():
    idata = RATE.posterior(COUNTS, draws=50, chains=1, tune=50, seed=1, sampler="pymc")
    assert idata["sample_stats"]["lp"].shape == (1, 50)


@pytest.mark.slow
def test_advi_finds_the_normal_that_is_closest():
    """For a Gamma(a, b), that of the log has variance 1/a and gives the same mean."""
    fit = RATE.fit(COUNTS, seed=1, sampler="advi", draws=5000)
    rate = fit.idata["posterior"]["rate"].values
    assert rate.mean() == pytest.approx(POSTERIOR.mean(), rel=0.015)
    assert np.log(rate).std() == pytest.approx(18**-0.5, rel=0.04)
    assert "ADVI approximation" in str(fit)


@pytest.mark.slow
def test_smc_finds_both_modes_and_scales_a_cut_prior():
    """The tolerances are five times the spread over seeds, or more."""
    story = gs.Story(
        "m ~ Normal(1, 3); y ~ Normal(m^2, 1); a, b ~ Normal(0, 1); a < b; z ~ Normal(b, 1)"
    )
    idata = story.posterior({"y": [9.0], "z": [0.5]}, seed=1, sampler="smc")

    def of_m(m):
        return stats.norm.pdf(m, 1, 3) * stats.norm.pdf(9, m * m)

    left, right = (integrate.quad(of_m, *ends)[0] for ends in ((-5, -1), (1, 5)))
    of_b = 2 * stats.norm.expect(lambda b: stats.norm.cdf(b) * stats.norm.pdf(0.5, b))
    assert idata.attrs["log_evidence"] == pytest.approx(np.log((left + right) * of_b), abs=0.2)
    assert float((idata["posterior"]["m"] > 0).mean()) == pytest.approx(
        right / (left + right), abs=0.07
    )
