import numpy as np
import pytest

import genstory as gs
from genstory.checks.pymc import check_pymc
from genstory.inference.point.estimate import estimate
from genstory.inference.posterior.run import Settings, posterior
from genstory.plan.density import terms

RANDOM = np.random.default_rng(3)
GROUP = np.repeat(np.arange(6), 5)
DATA = {
    "y": RANDOM.normal(size=6)[GROUP] + RANDOM.normal(size=30),
    "g": GROUP,
    "n": RANDOM.poisson(2, 30),
    "gap": np.where(np.arange(30) % 7, RANDOM.normal(size=30), np.nan),
    "rating": RANDOM.choice([2, 4, 5], 30),
}
EFFECTS = "t ~ Gamma(4, 4); u[g] ~ Normal(0, t); y ~ Normal(u[g], 1)"


def checked(text):
    model = gs.Story(text)._bind(DATA)
    mode = estimate(model, "map", through_pymc=False, evaluated=True)
    drawn = posterior(model, Settings(10, 1, sampler="laplace"))
    return [
        list(check_pymc(model, evaluations))
        for evaluations in (mode._evaluations, drawn.evaluations)
    ]


@pytest.mark.parametrize(
    "text",
    [
        EFFECTS,
        "t ~ Gamma(4, 4); u[g] ~ Normal(0, t); n ~ Poisson(exp(u[g]))",
        "m ~ Normal(0, 1); y ~ Normal(m, 1) censored(-9, inf); r ~ Gamma(2, 1); n ~ Poisson(r)",
        "m ~ Normal(0, 1); y ~ Normal(m, 1) weighted(n)",
        "b ~ Normal(0, 1); gap[t] ~ Normal(b*gap[t-1], 1)",
        "c ~ Normal(0, 2); rating ~ OrderedLogistic(y, c)",
        "P[k] ~ Dirichlet([4, 4]); m ~ Normal([-1, 1], 0.2); z[t] ~ Categorical(P[z[t-1]])\n"
        "y ~ Normal(m[z], 1)",
    ],
)
def test_a_sound_fit_passes_at_the_map_and_at_draws(text):
    (at_the_map,), (at_draws,) = checked(text)
    assert (at_the_map.passed, at_draws.passed) == (True, True), (at_the_map, at_draws)
    assert "the MAP" in at_the_map.message
    assert "3 draws" in at_draws.message


def test_a_wrong_sufficient_statistic_fails(monkeypatch):
    real = terms.summed_density

    def wrong(*arguments):
        total, methods = real(*arguments)
        return total * 1.0001, methods

    monkeypatch.setattr(terms, "summed_density", wrong)
    for (check,) in checked("m ~ Normal(0, 1); y ~ Normal(m, 1)"):
        assert (check.passed, check.names) == (False, ("m",))


def test_a_wrong_jacobian_of_the_centring_fails(monkeypatch):
    monkeypatch.setattr("genstory.plan.sampling._log_jacobian", lambda effect, value: 0)
    (at_the_map,), (at_draws,) = checked(EFFECTS)
    assert (at_the_map.passed, at_draws.passed) == (True, False)
