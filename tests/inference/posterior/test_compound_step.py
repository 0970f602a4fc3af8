"""What cannot be summed out still gets its posterior."""

import arviz as az
import numpy as np
import pytest
from scipy import stats

import genstory as gs


@pytest.mark.slow
def test_too_many_switches_are_sampled_one_by_one():
    """Each of 24 switches has a column of its own, so Bayes' rule gives its probability.

    At 4.5 standard errors, the chance of any false alarm is below 2e-4.
    """
    y = np.linspace(-1, 2, 24)
    story = gs.Story("on[j] ~ Bernoulli(0.3); y ~ Normal(on·x, 1)")
    idata = story.posterior({"x": np.eye(24) + 1e-9, "y": y}, draws=500, chains=2, seed=1)
    assert "Gibbs" in idata.attrs["notices"]
    lit = 0.3 * stats.norm.pdf(y, 1)
    wanted = lit / (lit + 0.7 * stats.norm.pdf(y))
    error = np.sqrt(wanted * (1 - wanted) / np.minimum(az.ess(idata, method="mean")["on"], 1000))
    assert np.all(abs(idata.posterior["on"].mean(("chain", "draw")) - wanted) < 4.5 * error)


@pytest.mark.slow
def test_a_discrete_unknown_that_bounds_a_continuous_one():
    """Vague data leave the prior, whose mean is 1. The false-alarm rate is 1e-5."""
    story = gs.Story("k ~ DiscreteUniform(1, 3); m ~ Uniform(0, k) once; y ~ Normal(m, 1000)")
    idata = story.posterior({"y": [1.0, 1.0]}, draws=1000, chains=2, seed=1)
    m = idata.posterior["m"]
    assert (m <= idata.posterior["k"]).all()
    assert abs(m.mean() - 1) < 4.5 * az.mcse(idata)["m"]
