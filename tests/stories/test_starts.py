"""Stories whose first starting point leads nowhere. A check fails by chance in under 1 of 1,000."""

import numpy as np
import pytest
from scipy import stats

import genstory as gs

pytestmark = pytest.mark.slow


def test_a_flat_spread_has_one_sign():
    """The posterior mean of τ, with μ integrated out by hand, on a grid."""
    rng = np.random.default_rng(0)
    s = rng.uniform(1, 2, 30)
    y = rng.normal(5, np.hypot(s, 4))
    story = gs.Story("y_j ~ N(θ_j, s_j²); θ_j ~ N(μ, τ²); p(μ, τ) ∝ 1")
    fit = story.fit({"y": y, "s": s}, seed=1, cores=1)
    tau = np.linspace(0, 20, 2001)
    weights = 1 / (s**2 + tau[:, None] ** 2)
    centre = weights @ y / weights.sum(axis=1)
    rows = stats.norm.pdf(y, centre[:, None], weights**-0.5)
    expected = np.average(tau, weights=rows.prod(axis=1) / np.sqrt(weights.sum(axis=1)))
    assert all(check.passed for check in fit.checks)
    assert abs(fit.idata["posterior"]["τ"].mean() - expected) < 0.08  # five standard errors


@pytest.mark.parametrize("seed", range(3))
def test_a_kink_that_is_rounded_off_makes_no_mode(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 150)
    y = 3 + 0.8 * np.minimum(x - 4, 0) - 0.5 * np.maximum(x - 4, 0) + rng.normal(0, 0.3, 150)
    story = gs.Story("y ~ Normal(a*min(x - c, 0) + b*max(x - c, 0) + m, s)")
    fit = story.fit({"x": x, "y": y}, seed=1, cores=1)
    assert abs(fit.idata["posterior"]["c"].mean() - fit.mle["c"]) < 0.2


def test_a_population_starts_at_its_counts():
    """At zero its steps have no spread."""
    rng = np.random.default_rng(0)
    size = 100 * np.cumprod(rng.normal(1.02, 0.06, 45))
    story = gs.Story(
        "N[t] ~ Normal(r*N[t-1], sd=q*N[t-1]); y ~ Normal(N, s); N[1] ~ Uniform(0, 500)"
    )
    found = story.mle({"y": size + rng.normal(0, 8, 45)})
    assert abs(found["r"] - np.mean(size[1:] / size[:-1])) < 3 * found.se["r"] < 0.05
