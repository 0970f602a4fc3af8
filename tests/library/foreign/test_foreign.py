"""PyMC's distributions and PyTensor's functions in a story, against SciPy."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc_density import assert_same_density, run_code
from scipy import special, stats

import genstory as gs
from genstory.algebra.axes import ROW, Axis
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import constant, symbol
from genstory.algebra.operations import substitute
from genstory.library.families.family import COUNT, POSITIVE, REAL, SIMPLEX, UNIT, Distribution
from genstory.library.families.moments import numerical_mean
from genstory.library.families.registry import find_family
from genstory.library.families.sampling import draw
from genstory.library.foreign.families import foreign_family, pymc_classes
from genstory.library.hints import family_advice
from genstory.library.tracing import traced

POSITIVES, SHARES, COUNTS = (
    np.array([0.3, 1.2, 2.5]),
    np.array([0.1, 0.5, 0.8]),
    np.array([0, 1, 4]),
)


def inflated(law):
    return lambda y: np.log(0.3 * (y == 0) + 0.7 * law.pmf(y))


def hurdle(log_density):
    return lambda y: np.where(y == 0, np.log(0.3), np.log(0.7) + log_density(y + (y == 0)))


def above_zero(law):
    return lambda y: law.logpmf(y) - law.logsf(0)


# Each call, some values, and their log density.
CALLS = {
    "AsymmetricLaplace(2, 1, 4)": (POSITIVES, stats.laplace_asymmetric(2, 1, 0.25).logpdf),
    "DiscreteWeibull(0.8, 2)": (COUNTS, lambda y: np.log(0.8**y**2 - 0.8 ** (y + 1) ** 2)),
    "ExGaussian(1, 2, 3)": (POSITIVES, stats.exponnorm(1.5, 1, 2).logpdf),
    "HurdleGamma(0.7, 2, 4)": (COUNTS, hurdle(stats.gamma(2, scale=0.25).logpdf)),
    "HurdleLogNormal(0.7, 0, 2)": (COUNTS, hurdle(stats.lognorm(2).logpdf)),
    "HurdleNegativeBinomial(0.7, 3, 2)": (COUNTS, hurdle(above_zero(stats.nbinom(2, 0.4)))),
    "HurdlePoisson(0.7, 3)": (COUNTS, hurdle(above_zero(stats.poisson(3)))),
    "Kumaraswamy(2, 3)": (SHARES, lambda y: np.log(6 * y * (1 - y**2) ** 2)),
    "LogitNormal(1, tau=4)": (SHARES, stats.johnsonsb(-2, 2).logpdf),
    "Moyal(1, 2)": (POSITIVES, stats.moyal(1, 2).logpdf),
    "NormalMixture([0.3, 0.7], [0, 2], 1)": (
        POSITIVES,
        lambda y: np.log(0.3 * stats.norm.pdf(y) + 0.7 * stats.norm.pdf(y, 2)),
    ),
    "OrderedProbit(1, [0, 2])": (
        np.arange(3),
        lambda y: np.log(np.diff(special.ndtr([-np.inf, -1, 1, np.inf]))),
    ),
    "Rice(3, 2)": (POSITIVES, stats.rice(1.5, scale=2).logpdf),
    "SkewStudentT(2, 3, mu=1, sigma=2)": (POSITIVES, stats.jf_skew_t(2, 3, 1, 2).logpdf),
    "Triangular(0, 4, 1)": (POSITIVES, stats.triang(0.25, 0, 4).logpdf),
    "TruncatedNormal(1, 2, lower=0)": (POSITIVES, stats.truncnorm(-0.5, np.inf, 1, 2).logpdf),
    "VonMises(1, 2)": (POSITIVES, stats.vonmises(2, 1).logpdf),
    "Wald(2, 4)": (POSITIVES, stats.invgauss(0.5, scale=4).logpdf),
    "ZeroInflatedBinomial(0.7, 5, 0.4)": (COUNTS, inflated(stats.binom(5, 0.4))),
    "ZeroInflatedNegativeBinomial(0.7, 3, 2)": (COUNTS, inflated(stats.nbinom(2, 0.4))),
    "ZeroInflatedPoisson(0.7, 3)": (COUNTS, inflated(stats.poisson(3))),
    "DirichletMultinomial(5, [1, 2, 3])": (
        np.array([[0, 1, 4], [2, 2, 1]]),
        stats.dirichlet_multinomial([1, 2, 3], 5).logpmf,
    ),
}
QUICK = ("Rice", "Wald", "ZeroInflatedPoisson", "DirichletMultinomial")


@pytest.mark.parametrize(
    "call", [x if x.startswith(QUICK) else pytest.param(x, marks=pytest.mark.slow) for x in CALLS]
)
def test_the_log_density_is_scipys(call):
    y, log_density = CALLS[call]
    found = gs.Story(f"y ~ {call}").log_likelihood({"y": y}, {})
    assert found == pytest.approx(log_density(y).sum(), rel=1e-9)


def test_every_distribution_of_pymc_is_tested_or_has_advice():
    tested = {call.partition("(")[0] for call in CALLS}
    rest = {x for x in pymc_classes() if not (find_family(x) or family_advice(x) or x in tested)}
    assert rest == {"CAR", "PolyaGamma"}


def test_ranges_are_inferred():
    family = foreign_family(pm.ZeroInflatedPoisson, ("psi", "mu"))
    assert (family.support, family.arguments[0].domain) == (COUNT, UNIT)
    family = foreign_family(pm.NormalMixture, ("w", "mu", "sigma"))
    assert [(a.domain, a.rank) for a in family.arguments] == [
        (SIMPLEX, 1),
        (REAL, 1),
        (POSITIVE, 1),
    ]


def test_the_mle_and_its_errors_where_pytensor_has_no_second_derivative():
    y = stats.vonmises.rvs(3, size=100, random_state=1)
    mle = gs.Story("y ~ VonMises(0, kappa)").mle({"y": y})
    ratio = special.i1(mle["kappa"]) / special.i0(mle["kappa"])
    assert ratio == pytest.approx(np.cos(y).mean(), rel=1e-8)
    assert mle.se["kappa"] ** -2 == pytest.approx(100 * (1 - ratio / mle["kappa"] - ratio**2))


def test_a_skewed_laplace_gives_the_quantile():
    y = np.random.default_rng(1).normal(size=25)
    mle = gs.Story("y ~ AsymmetricLaplace(mu=m, b=1, q=0.9)").mle({"y": y})
    assert mle["m"] == pytest.approx(np.sort(y)[22])


def test_a_check_of_the_weights_is_no_kink():
    y = np.array([-2.1, -1.5, 2.2, 1.7, 2.5])
    assert gs.Story("y ~ NormalMixture(w, [-2, 2], 1)").mle({"y": y}).status["w"] == "ok"


@pytest.mark.parametrize(
    ("distribution", "arguments", "mean", "variance"),
    [
        (pm.LogitNormal, {"mu": 1, "sigma": 0.5}, *stats.johnsonsb(-2, 2).stats("mv")),
        (pm.HurdlePoisson, {"psi": 0.5, "mu": 1}, 0.5 / (1 - np.exp(-1)), 1),
    ],
)
def test_draws_and_the_mean(distribution, arguments, mean, variance):
    given = {name: constant(x) for name, x in arguments.items()}
    law = Distribution(foreign_family(distribution, tuple(arguments)), given)
    assert float(numerical_mean(law).detail) == pytest.approx(mean, rel=1e-6)
    drawn = draw(law, (Axis(ROW, "row", 10_000),), np.random.default_rng(1)).detail
    assert abs(drawn.mean() - mean) < 4 * np.sqrt(variance) / 100  # false alarms: under 1 in 10,000


def test_a_mean_that_does_not_exist_is_not_given():
    cauchy = find_family("Cauchy")
    given = {argument.name: constant(1) for argument in cauchy.arguments}
    assert np.isnan(numerical_mean(Distribution(cauchy, given)).detail)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Wald(m, lamda=1)", "Did you mean lam"),
        ("Wald(m, -1)", "-1 is not allowed as lam"),
        ("Rice(nu=1, sigma=1, b=1)", "either nu or b"),
        ("Kumaraswamy(a, b)", "1.2 is not allowed as an outcome"),
    ],
)
def test_a_bad_call_is_refused(call, message):
    with pytest.raises(gs.GenstoryError, match=message):
        gs.Story(f"y ~ {call}").explain({"y": POSITIVES})


FUNCTIONS = {
    "one operation": (lambda v: pt.erfcx(v), special.erfcx),
    "a small array": (
        lambda v: pt.exp(-v * pt.as_tensor([1.0, 2.0])).sum(),
        lambda v: np.exp(-v) + np.exp(-2 * v),
    ),
    "a matrix": (
        lambda v: pt.linalg.solve(pt.stack([[v + 2, 1.0], [1.0, 3.0]]), pt.ones(2))[0],
        lambda v: 2 / (3 * v + 5),
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_and_two_of_its_derivatives(name):
    ours, theirs = FUNCTIONS[name]
    rows, h = (Axis(ROW, "row", 3),), 1e-4
    x = symbol("x", rows)
    value = pickle.loads(pickle.dumps(traced(ours, x)))
    slope = gradients(value, [x])[0]
    found = [
        substitute(e, {x: constant(POSITIVES, rows)}).detail
        for e in (value, slope, *gradients(slope, [x]))
    ]
    below, at, above = (theirs(POSITIVES + k * h) for k in (-1, 0, 1))
    wanted = [at, (above - below) / (2 * h), (above - 2 * at + below) / h**2]
    np.testing.assert_allclose(found, wanted, rtol=1e-5)


def test_the_source_names_pymcs_distribution_and_pytensors_function():
    story = gs.Story("y ~ Wald(f(m), 2)", functions={"f": FUNCTIONS["one operation"][0]})
    source = story.to_code({"y": POSITIVES})
    assert 'pm.Wald("y", mu=pt.erfcx(m), lam=2' in source
    assert_same_density(story._bind({"y": POSITIVES}), run_code(source))
