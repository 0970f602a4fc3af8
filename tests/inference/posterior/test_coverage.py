"""Effects that each have modes of their own. A sound story fails by chance in under 1 of 1,000."""

import numpy as np
import pytest
from scipy import special, stats

import genstory as gs

_rng = np.random.default_rng(15)
GROUPS = np.repeat(np.arange(14), 5)
EFFECTS, NOISE = _rng.normal(size=14)[GROUPS], _rng.normal(size=GROUPS.size)
SQUARED = "u[g] ~ Normal(m, sd=t); y ~ Normal(u[g]^2, sd=0.2)"


def modes_check(text, y, **options):
    fit = gs.Story(text).fit({"y": y, "g": GROUPS}, seed=1, cores=1, **options)
    return fit, [check.passed for check in fit.checks if check.name == "modes"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "sampler"),
    [
        (f"m ~ Normal(0.5, 0.1); t = 1; {SQUARED}", "nutpie"),
        (f"m ~ Normal(0.5, 0.1); t = 1; {SQUARED}", "laplace"),
        ("u[g] ~ Normal(0, 2); y ~ Normal(u[g]^2, sd=0.2)", "nutpie"),  # both signs, but together
        ("t ~ HalfNormal(1); u[g] ~ Normal(0.5, sd=t); y ~ Normal(2*abs(u[g]), sd=0.2)", "nutpie"),
    ],
)
def test_signs_that_the_draws_miss_fail_a_check(text, sampler):
    assert modes_check(text, 2 + EFFECTS**2 + NOISE / 5, sampler=sampler)[1] == [False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "y"),
    [
        (f"m ~ Normal(5, 1); t ~ HalfNormal(1); {SQUARED}", (5 + EFFECTS / 2) ** 2 + NOISE / 5),
        ("t, s ~ HalfNormal(1); u[g] ~ Normal(0, sd=t); y ~ Cauchy(u[g], s)", EFFECTS + NOISE**3),
    ],
)
def test_modes_that_hold_nothing_or_are_reached_raise_no_alarm(text, y):
    assert False not in modes_check(text, y)[1]


@pytest.mark.slow
def test_the_mirror_of_a_whole_population_is_sampled():
    """By symmetry m is as likely to be negative; 0.04 is five standard errors."""
    text = f"m ~ Normal(0, 3); t ~ HalfNormal(1); {SQUARED}"
    fit, passed = modes_check(text, (3 + EFFECTS / 5) ** 2 + NOISE / 5)
    assert passed == [True]
    assert abs((fit.idata["posterior"]["m"] > 0).mean() - 0.5) < 0.04


def test_an_integral_says_what_it_leaves_out():
    y, story = 2 + EFFECTS**2 + NOISE / 5, gs.Story(f"m = 0.3; {SQUARED}")
    found = story.mle({"y": y, "g": GROUPS})
    grid, step = np.linspace(-6, 6, 6001, retstep=True)
    rows = stats.norm.logpdf(y[:, None], grid**2, 0.2).reshape(14, 5, -1).sum(axis=1)
    joint = rows + stats.norm.logpdf(grid, 0.3, found["t"]) + np.log(step)
    missed = special.logsumexp(joint, axis=1).sum() - found.log_likelihood
    (said,) = (n.message for n in found.notices if "several modes" in n.message)
    assert float(said.split("would add ")[1].split()[0]) == pytest.approx(missed, rel=0.1)
