"""Every family through the same tests against SciPy.

Each random test has a false-alarm rate of about 1 in 100,000.
"""

from math import inf

import numpy as np
import pytest
from scipy import integrate, stats

from genstory.algebra.axes import LABEL, ROW, Axis
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import constant, symbol
from genstory.algebra.operations import substitute
from genstory.errors import GenstoryError
from genstory.library.families.family import Distribution, pair_of
from genstory.library.families.registry import FAMILIES, find_family
from genstory.library.families.sampling import draw

ALARM = 1e-5
AXIS = Axis(LABEL, "k", 3)
MEAN, SHARES = [1.0, -2.0, 0.5], [0.2, 0.5, 0.3]
MATRIX = [[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.8]]


class Folded:
    """The absolute value of a distribution that is symmetric about zero."""

    def __init__(self, whole):
        self.whole = whole

    def logpdf(self, x):
        return np.where(np.asarray(x) < 0, -inf, self.whole.logpdf(x) + np.log(2))

    def cdf(self, x):
        return np.maximum(2 * self.whole.cdf(x) - 1, 0)

    def sf(self, x):
        return np.minimum(2 * self.whole.sf(x), 1)

    def ppf(self, q):
        return self.whole.ppf((1 + np.asarray(q)) / 2)

    def support(self):
        return 0, inf


def table(probabilities, first=0):
    return stats.rv_discrete(values=(first + np.arange(len(probabilities)), probabilities))


# Arguments in the story's order, and the same distribution as SciPy spells it.
SCALARS = {
    "Normal": ((1.5, 2), stats.norm(1.5, 2)),
    "HalfNormal": ((2,), stats.halfnorm(0, 2)),
    "LogNormal": ((0.3, 0.7), stats.lognorm(0.7, 0, np.exp(0.3))),
    "StudentT": ((4.5, 1, 2), stats.t(4.5, 1, 2)),
    "HalfStudentT": ((3.5, 2), Folded(stats.t(3.5, 0, 2))),
    "Cauchy": ((1, 2), stats.cauchy(1, 2)),
    "HalfCauchy": ((2,), stats.halfcauchy(0, 2)),
    "Laplace": ((1, 2), stats.laplace(1, 2)),
    "Logistic": ((1, 2), stats.logistic(1, 2)),
    "Gumbel": ((1, 2), stats.gumbel_r(1, 2)),
    "SkewNormal": ((1, 2, 3), stats.skewnorm(3, 1, 2)),
    "Uniform": ((-1, 3), stats.uniform(-1, 4)),
    "Beta": ((2.5, 4), stats.beta(2.5, 4)),
    "Gamma": ((2.5, 4), stats.gamma(2.5, 0, 1 / 4)),
    "InverseGamma": ((2.5, 4), stats.invgamma(2.5, 0, 4)),
    "Exponential": ((4,), stats.expon(0, 1 / 4)),
    "ChiSquared": ((3.5,), stats.chi2(3.5)),
    "Weibull": ((1.5, 4), stats.weibull_min(1.5, 0, 4)),
    "Pareto": ((2.5, 4), stats.pareto(2.5, 0, 4)),
    "Bernoulli": ((0.3,), stats.bernoulli(0.3)),
    "Binomial": ((12, 0.3), stats.binom(12, 0.3)),
    "BetaBinomial": ((12, 2.5, 4), stats.betabinom(12, 2.5, 4)),
    "Poisson": ((4.5,), stats.poisson(4.5)),
    "NegativeBinomial": ((6, 2), stats.nbinom(2, 0.25)),
    "Geometric": ((0.3,), stats.geom(0.3)),
    "DiscreteUniform": ((-2, 5), stats.randint(-2, 6)),
    # As a table, since the CDF of SciPy's own is NaN between whole numbers.
    "Hypergeometric": ((20, 14, 9), table(stats.hypergeom(20, 14, 9).pmf(range(3, 10)), 3)),
    "Categorical": ((SHARES,), table(SHARES)),
    "OrderedLogistic": (
        (0.4, [-1, 0.5, 2]),
        table(np.diff(stats.logistic(0.4).cdf([-inf, -1, 0.5, 2, inf]))),
    ),
}
ARRAYS = {
    "MvNormal": ((MEAN, MATRIX), stats.multivariate_normal(MEAN, MATRIX)),
    "MvStudentT": ((4.5, MEAN, MATRIX), stats.multivariate_t(MEAN, MATRIX, 4.5)),
    "Dirichlet": (([0.7, 2, 3],), stats.dirichlet([0.7, 2, 3])),
    "Multinomial": ((9, SHARES), stats.multinomial(9, SHARES)),
    "Wishart": ((4.5, MATRIX), stats.wishart(4.5, MATRIX)),
    "InverseWishart": ((4.5, MATRIX), stats.invwishart(4.5, MATRIX)),
}
CASES = SCALARS | ARRAYS
WITH_TAILS = [name for name in SCALARS if not find_family(name).labelled]


def law_of(name, *given, axis=AXIS):
    family = find_family(name)
    pairs = zip(family.arguments, given or CASES[name][0], strict=True)
    arguments = {a.name: constant(value, pair_of(axis)[: a.rank]) for a, value in pairs}
    return Distribution(family, arguments, axis if family.has_axis else None)


def column(values, event=()):
    return constant(values, (Axis(ROW, "row", len(values)), *event))


def sample(law, size, truncation=None):
    rows = Axis(ROW, "row", size)
    bounds = truncation and tuple(map(constant, truncation))
    return draw(law, (rows,), np.random.default_rng(0), bounds).array((rows, *law.event_axes))


def points(name):
    reference = CASES[name][1]
    if name in ARRAYS:
        return reference.rvs(size=5, random_state=1).astype(float)
    return reference.ppf([1e-6, 0.01, 0.3, 0.55, 0.9, 1 - 1e-6])


def log_density(reference, x):
    return (reference.logpmf if hasattr(reference, "logpmf") else reference.logpdf)(x)


def assert_follows(values, cdf, discrete):
    if discrete:  # spreading each count over its step makes the ranks uniform
        share = np.random.default_rng(1).random(len(values))
        ranks = share * cdf(values) + (1 - share) * cdf(values - 1)
    assert stats.kstest(ranks if discrete else cdf(values), "uniform").pvalue > ALARM


def test_every_family_has_a_case():
    apart = {"Flat", "HalfFlat", "Point", "Mixture", "LKJ"}
    assert {family.name for family in FAMILIES} == {*CASES, *apart}


@pytest.mark.parametrize("name", CASES)
def test_density_and_scipy_twin(name):
    law, (given, reference), x = law_of(name), CASES[name], points(name)
    expected = [float(log_density(reference, one)) for one in x]
    found = law.log_density(column(x, law.event_axes), {}).array()
    assert np.broadcast_to(found, len(x)) == pytest.approx(expected, rel=1e-9, abs=1e-11)
    twin = law.family.scipy(stats, **dict(zip(law.arguments, given, strict=True)))
    assert [float(log_density(twin, one)) for one in x] == pytest.approx(expected)


@pytest.mark.parametrize("name", WITH_TAILS)
def test_support_and_tails(name):
    law, reference = law_of(name), CASES[name][1]
    lower, upper = reference.support()
    assert [float(end.array()) for end in law.bounds()] == [lower, upper]
    outside = [end for end in (lower - 1, upper + 1) if abs(end) < inf]
    for x in outside:
        assert law.log_density(constant(x), {}).equals(-inf)
    x = np.array([*points(name), *(points(name) + 0.5), *outside, lower, upper, 0.0])
    assert np.exp(law.log_cdf(column(x)).array()) == pytest.approx(reference.cdf(x), 1e-7, 1e-15)
    assert np.exp(law.log_sf(column(x)).array()) == pytest.approx(reference.sf(x), 1e-7, 1e-15)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("name", WITH_TAILS)
def test_far_tails_against_the_summed_density(name, side):
    law, reference = law_of(name), CASES[name][1]
    end = reference.support()[side > 0]
    x = 2000.0 * side if abs(end) == inf else end if law.is_discrete else end - side * 2.0**-30
    # Nearer, where SciPy's own density would underflow.
    x = 1400.0 * side if name == "Laplace" else x
    x = {("Gumbel", -1): -10.0, ("InverseGamma", -1): 0.002}.get((name, side), x)
    top = log_density(reference, x)
    if law.is_discrete:
        mass = np.exp(log_density(reference, x + side * np.arange(300)) - top).sum()
    else:
        nudge = 1e-4 * min(abs(end - x), 1)
        width = min(nudge / abs(log_density(reference, x + side * nudge) - top + 1e-300), 1e3)
        width = min(width, abs(end - x))
        mass, _ = integrate.quad(
            lambda u: width * np.exp(log_density(reference, x + side * width * u) - top),
            0,
            abs(end - x) / width,
            epsabs=0,
        )
    bounds = (x, inf) if side > 0 else (-inf, x)
    found = law.log_between(*map(constant, bounds)).array()
    assert found == pytest.approx(top + np.log(mass), rel=1e-7)


@pytest.mark.parametrize("name", [*CASES, "LKJ"])
def test_gradients(name):
    law = law_of(name, 2.5) if name == "LKJ" else law_of(name)
    values = sample(law, 4) if name == "LKJ" else points(name)[1:5]
    fixed = {symbol("x", column(values, law.event_axes).axes): column(values, law.event_axes)}
    x = next(iter(fixed))
    symbols = {key: symbol(key, value.axes) for key, value in law.arguments.items()}
    whole = {a.name for a in law.family.arguments if a.domain.kind == "integer"}
    free = Distribution(law.family, symbols | {key: law.arguments[key] for key in whole}, law.axis)
    fixed |= {symbols[key]: value for key, value in law.arguments.items()}
    moving = [symbols[key] for key in symbols if key not in whole] + [x] * (not law.is_discrete)
    tails = [free.log_cdf(x), free.log_sf(x)] if law.has_tails else []
    tails = tails[:1] if name == "Bernoulli" else tails  # nothing lies above a 1
    for result in (free.log_density(x, {}), *tails):
        for source, slope in zip(moving, gradients(result, moving), strict=True):
            step = np.random.default_rng(2).normal(size=fixed[source].array().shape) * 1e-6
            if len(set(source.axes) & set(pair_of(AXIS))) == 2:
                step = step + step.swapaxes(0, 1)
            up, down = (
                substitute(result, fixed | {source: fixed[source] + constant(s, source.axes)})
                for s in (step, -step)
            )
            found = np.sum(substitute(slope, fixed).array(source.axes) * step)
            assert found == pytest.approx(np.sum((up - down).array()) / 2, rel=1e-5, abs=1e-13)


@pytest.mark.parametrize("name", SCALARS)
def test_draws(name):
    law = law_of(name)
    assert_follows(sample(law, 5000), CASES[name][1].cdf, law.is_discrete)


@pytest.mark.parametrize("name", ARRAYS)
def test_draws_of_arrays(name):
    ours, theirs = sample(law_of(name), 3000), CASES[name][1].rvs(size=3000, random_state=1)
    for weights in np.random.default_rng(3).normal(size=(3, ours[0].size)):
        one, two = (np.round(x.reshape(3000, -1) @ weights, 9) for x in (ours, theirs))
        assert stats.ks_2samp(one, two).pvalue > ALARM


@pytest.mark.parametrize("name", [name for name in WITH_TAILS if name != "Bernoulli"])
def test_truncated_draws(name):
    law, reference = law_of(name), CASES[name][1]
    lower, upper = reference.ppf([0.8, 0.995])
    values = sample(law, 1000, (lower, upper))
    start, end = reference.cdf([lower - law.is_discrete, upper])
    assert lower <= values.min() and values.max() <= upper
    assert_follows(values, lambda x: (reference.cdf(x) - start) / (end - start), law.is_discrete)


@pytest.mark.parametrize("bounds", [(60, inf), (-inf, -60), (-1e-3, 1e-3)])
def test_draws_truncated_to_little_mass(bounds):
    values = sample(law_of("Normal", 0, 1), 1000, bounds)
    assert_follows(values, stats.truncnorm(*bounds).cdf, discrete=False)


def test_lkj_against_its_known_margins_and_volume():
    values = sample(law_of("LKJ", 2.5), 4000)
    for row, other in ((0, 1), (0, 2), (1, 2)):
        assert_follows(values[:, row, other], stats.beta(3, 3, -1, 2).cdf, discrete=False)
    # The 3 × 3 correlation matrices fill a volume of π²/2.
    flat = law_of("LKJ", 1).log_density(constant(values[0], pair_of(AXIS)), {})
    assert flat.array() == pytest.approx(-np.log(np.pi**2 / 2))
    pair = Axis(LABEL, "k", 2)
    found = law_of("LKJ", 2.5, axis=pair).log_density(
        constant([[1, 0.3], [0.3, 1]], pair_of(pair)), {}
    )
    assert found.array() == pytest.approx(stats.beta(2.5, 2.5, -1, 2).logpdf(0.3))


def hurdle():
    parts = (law_of("Point", 0), law_of("Gamma"), law_of("Exponential"))
    return Distribution(find_family("Mixture"), {"w": constant(SHARES, (AXIS,))}, AXIS, parts)


def test_draws_of_a_mixture():
    values, gamma, exponential = (
        sample(hurdle(), 5000),
        *(CASES[n][1] for n in ("Gamma", "Exponential")),
    )
    assert stats.binomtest(int(np.sum(values == 0)), 5000, 0.2).pvalue > ALARM
    assert_follows(
        values[values > 0], lambda x: (0.5 * gamma.cdf(x) + 0.3 * exponential.cdf(x)) / 0.8, False
    )


def test_a_truncation_keeps_a_point_mass_on_its_bound():
    mass = 0.2 + 0.5 * CASES["Gamma"][1].cdf(0.1) + 0.3 * CASES["Exponential"][1].cdf(0.1)
    assert hurdle().log_between(constant(0), constant(0.1)).array() == pytest.approx(np.log(mass))
    zeros = int(np.sum(sample(hurdle(), 2000, (0, 0.1)) == 0))
    assert stats.binomtest(zeros, 2000, 0.2 / mass).pvalue > ALARM


def test_each_element_is_drawn_with_its_own_arguments():
    means, spreads = constant([0, 100, 200], (AXIS,)), column([1e-6, -1, 1e-6, np.nan])
    law = Distribution(find_family("Normal"), {"mu": means, "sigma": spreads})
    axes = (*spreads.axes, AXIS)
    found = draw(law, axes, np.random.default_rng(0)).array(axes)
    assert found[::2] == pytest.approx(np.array([[0, 100, 200]] * 2), abs=1e-4)
    assert np.isnan(found[1::2]).all()


def test_a_flat_law_has_draws_only_between_bounds():
    flat = Distribution(find_family("HalfFlat"))
    assert_follows(sample(flat, 1000, (-inf, 3)), stats.uniform(0, 3).cdf, discrete=False)
    with pytest.raises(GenstoryError, match="nothing can be drawn from HalfFlat"):
        sample(flat, 1)
