"""The marginal model's value and slope, against the story's own likelihood and against SciPy."""

import numpy as np
import pymc as pm
import pytest
from pymc_density import UNCOMPILED, at_a_point
from scipy import stats

import genstory as gs
from genstory.library.foreign.interpreter import without_compiler

RANDOM = np.random.default_rng(4)
DATA = {
    "y": RANDOM.normal(size=12),
    "x": RANDOM.normal(size=12),
    "gap": np.where(np.arange(12) % 5 == 2, np.nan, RANDOM.normal(size=12)),
    "n": RANDOM.poisson(3, 12),
    "w": np.arange(12) % 3 + 1,
    "g": list("aaaaabbbccdd"),
    "h": list("uvw") * 4,
}
QUICK = [
    "u[g] ~ Normal(m, t); v[h] ~ Normal(0, r); y ~ Normal(u[g] + v[h], s)",
    "z ~ Bernoulli(p); y ~ Normal(m*z, s) weighted(w)",
]
SLOW = [
    "u[g] ~ Normal(m, t); n ~ Poisson(exp(u[g]))",
    "u[g] ~ Normal(m, t); y ~ Normal(u[g], s); x ~ Normal(m, 1)",
    "u[g] ~ Normal(m, t); v[h] ~ Normal(0, r); n ~ Poisson(exp(u[g] + v[h]))",
    "[a[g], b[g]] ~ MvNormal(0, S); n ~ Poisson(exp(m + a[g] + b[g]*x))",
    "u[g] ~ Gamma(k, k); n ~ Poisson(m*u[g]); m > 0",
    "u[i] ~ Normal(0, t); n ~ Poisson(exp(m + u)) weighted(w)",
    "u[g] ~ Normal(0, t); u['a'] = 0; y ~ StudentT(4, m + u[g], s)",
    "level[t] ~ Normal(level[t-1], q); y ~ Normal(level, s)",
    "gap ~ Normal(m, s); y ~ Normal(b*gap, 1)",
    "z[t] ~ Categorical(P[z[t-1]]); y ~ Normal(m[z], 1); m[k] ~ Flat() for k in 1..2",
]


@pytest.mark.parametrize("text", [*QUICK, *(pytest.param(x, marks=pytest.mark.slow) for x in SLOW)])
@without_compiler()
def test_the_density_is_the_likelihood_and_its_gradient_is_its_slope(text):
    story = gs.Story(text)
    model = story.to_pymc(DATA, marginalize=True)
    logp, values = at_a_point(model)
    parameters = story._bind(DATA).parameters
    assert {rv.name for rv in model.free_RVs} == {unknown.name for unknown in parameters}
    given = {unknown.name: values[unknown.name] for unknown in parameters}
    assert logp == pytest.approx(story.log_likelihood(DATA, given), abs=1e-7)

    function = pm.compile(model.value_vars, [model.logp(), model.dlogp()], mode=UNCOMPILED)
    start = model.initial_point()
    point = [start[x.name] + 0.1 for x in model.value_vars]
    way = [np.random.default_rng(0).normal(size=np.shape(x)) for x in point]
    with np.errstate(all="ignore"):
        ahead, behind, here = (
            function(*(x + step * d for x, d in zip(point, way, strict=True)))
            for step in (1e-5, -1e-5, 0)
        )
    slope = here[1] @ np.concatenate([np.ravel(d) for d in way])
    assert slope == pytest.approx((ahead[0] - behind[0]) / 2e-5, rel=1e-5, abs=1e-6)


def test_gamma_effects_give_the_negative_binomial():
    story = gs.Story("k ~ Exponential(0.2); u[i] ~ Gamma(k, 1); n ~ Poisson(u)")
    logp, values = at_a_point(story.to_pymc(DATA, marginalize=True))
    k = values["k"]
    right = stats.expon.logpdf(k, scale=5) + stats.nbinom.logpmf(DATA["n"], k, 0.5).sum()
    assert logp == pytest.approx(right, abs=1e-6)


def test_latents_that_cannot_be_integrated_out_are_refused_by_name():
    with pytest.raises(gs.GenstoryError, match=r"u cannot be marginalized.*kink"):
        gs.Story("u[g] ~ Normal(0, t); y ~ Laplace(u[g], 1)").to_pymc(DATA, marginalize=True)
