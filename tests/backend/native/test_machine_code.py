"""The compiled loops against NumPy and SciPy."""

import math

import mpmath
import numpy as np
import pytest
from scipy import special

import genstory as gs
from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Axis, size_of
from genstory.algebra.expression import apply, constant, symbol
from genstory.algebra.operation import ELEMENTWISE
from genstory.backend.native.listing import Listing
from genstory.backend.native.lowering import lowered
from genstory.backend.native.machine import Machine
from genstory.codegen import engine
from genstory.inference.posterior.whitening import Preconditioner
from genstory.model.density import total_density
from genstory.plan.density.coordinates import coordinates_of
from genstory.plan.density.objective import ExpressionObjective

rng = np.random.default_rng(0)
SPECIAL = [0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 5e-324, 1e308, 709.7, 709.8, -745.0, -746.0]
SIZES = np.concatenate(
    [np.logspace(-310, 308, 700), rng.uniform(0, 3, 700), np.arange(0, 760, 0.7)]
)
VALUES = np.concatenate([SIZES, -SIZES, SPECIAL])
UNARY = {
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    "log_sigmoid": special.log_expit,
    **{
        name: ELEMENTWISE[name].kernel
        for name in "exp log log1p expm1 sqrt abs sign floor ceil tanh arctan ndtri "
        "log_one_minus_exp barrier".split()
    },
}
BINARY = "minimum maximum logaddexp scale power hypot less less_equal equal not_equal".split()


def compiled(name, first, *rest):
    """The operation's values, read from the machine's own array for them."""
    axis = Axis(LABEL, "k", len(first))
    x = symbol("x", (axis,))
    result = apply(name, x, *(constant(other, (axis,)) for other in rest))
    listing = Listing(x, op.largest(apply("sign", result), (axis,)) + op.total(x, (axis,)))
    machine = Machine(listing, [])
    machine(first)
    return machine._arrays[lowered([result])[0]]


@pytest.mark.parametrize("name", UNARY)
def test_full_precision_in_the_tails_too(name):
    with np.errstate(all="ignore"):
        expected = UNARY[name](VALUES)
    np.testing.assert_allclose(compiled(name, VALUES), expected, rtol=1e-15, atol=1e-323)


@pytest.mark.parametrize(
    ("name", "floor"),
    [("gammaln", 5e-16), ("digamma", 2e-15), ("ndtr", 1e-300), ("log_ndtr", 1e-300)],
)
def test_special_functions_agree_with_scipy_everywhere(name, floor):
    """SciPy's Normal tails lose digits far out, and its log Γ does near the roots.

    Near its root our ψ is a difference of two numbers about 2.4, and as exact as they are.
    """
    with np.errstate(all="ignore"):
        expected = ELEMENTWISE[name].kernel(VALUES)
    tolerance = 5e-13 if "ndtr" in name else 1e-15
    np.testing.assert_allclose(compiled(name, VALUES), expected, rtol=tolerance, atol=floor)


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("ndtr", mpmath.ncdf),
        (
            "log_ndtr",
            lambda x: mpmath.log1p(-mpmath.ncdf(-x)) if x > 0 else mpmath.log(mpmath.ncdf(x)),
        ),
    ],
)
def test_normal_tails_keep_every_digit(name, exact):
    x = np.concatenate([np.linspace(-37, 37, 301), np.linspace(-3, 3, 301)])
    with mpmath.workdps(30):
        expected = [float(exact(mpmath.mpf(one))) for one in x]
    np.testing.assert_allclose(compiled(name, x), expected, rtol=1e-15)


def test_log_gamma_keeps_its_digits_near_its_roots():
    steps = np.outer([-1, 1], np.logspace(-15, -1, 30)).ravel()
    x = np.concatenate([1 + steps, 2 + steps])
    with mpmath.workdps(40):
        expected = [float(mpmath.loggamma(one)) for one in x]
    np.testing.assert_allclose(compiled("gammaln", x), expected, rtol=1e-15)


def test_a_power_keeps_its_digits_up_to_overflow():
    own = np.random.default_rng(2)
    base = np.exp(own.normal(size=4000) * 10.0 ** own.integers(-8, 3, 4000))
    exponent = own.uniform(-760, 720, 4000) / np.log(base) * own.choice([1, 0.01], 4000)
    with np.errstate(all="ignore"):
        expected = base**exponent
    np.testing.assert_allclose(compiled("power", base, exponent), expected, rtol=4e-15, atol=1e-323)


@pytest.mark.parametrize("name", [*BINARY, "logical_and", "logical_or"])
def test_pairs_of_awkward_numbers(name):
    first, second = (x.ravel() for x in np.meshgrid(SPECIAL, SPECIAL))
    with np.errstate(all="ignore"):
        expected = ELEMENTWISE[name].kernel(first, second)
    np.testing.assert_allclose(compiled(name, first, second), expected, rtol=1e-15, atol=1e-323)


@pytest.mark.parametrize("shape", [(5,), (64,), (2056,), (3001,), (3000, 3), (2100, 24)])
@pytest.mark.parametrize("centre", [0, 2, 50, 700, -700, np.inf, -np.inf, np.nan])
def test_a_total_of_log_sigmoids_shares_its_logarithms_and_keeps_its_digits(shape, centre):
    axes = (Axis(ROW, "row", shape[0]), *(Axis(LABEL, "k", size) for size in shape[1:]))
    scores = centre + np.random.default_rng(1).normal(size=shape) * bool(centre)
    x = symbol("x", (Axis(LABEL, "one", 1),))
    shifted = constant(scores, axes) + op.total(x, x.axes)
    listing = Listing(x, op.total(apply("log_sigmoid", shifted), axes))
    assert "sum_of_log1p" in {node.operation for node in listing.nodes}
    expected = math.fsum(special.log_expit(scores).ravel())
    np.testing.assert_allclose(Machine(listing, [])(np.zeros(1))[0], expected, rtol=1e-14)


def columns(rows):
    real, g = rng.normal(size=rows), np.arange(rows) % 3
    return {
        "x": rng.normal(size=(rows, 17)),
        "v": rng.normal(size=(rows, 3)),
        "y": real,
        "g": g,
        "h": np.arange(rows) % 4,
        "c": rng.permutation(g),
        "t": np.exp(real),
        "d": (real > 0.5) * 1,
        "n": rng.poisson(3, rows),
        "visits": 1 + np.arange(rows) % 5,
        "o": np.arange(rows) * 7 // rows,
    }


STORIES = [
    "p ~ Dirichlet([1, 2]); y ~ Mixture(p, [Normal(w·x, s), Laplace(m[g, h], u)])",
    "c ~ OrderedLogistic(w·x, cuts)",
    "c ~ Categorical(softmax(W @ v))",
    "d ~ Bernoulli(Phi(w·x))",
    "v ~ MvNormal(m, S)",
    "x ~ MvNormal(m, S)",
    "L ~ Wishart(4, I); m ~ MvNormal(0, precision=L/4); v ~ MvNormal(m, precision=L)",
    "t ~ Gamma(a, exp(w·v)) censored(right_if=d)",
    "z[i] ~ Normal(m, s); y ~ StudentT(nu, z[i], 1)",
    "z[t] ~ Normal(r * z[t-1], 1); y ~ Normal(z[t], s)",
    "c ~ Categorical(softmax(W @ x + b))",
    "t ~ Weibull(k, exp(w·v)) censored(right_if=d)",
    "t ~ Weibull(exp(k[g]), 1 + exp(w·v) + m^4)",
    "t ~ LogNormal(w·v, s) censored(right_if=d)",
    "n ~ NegativeBinomial(exp(a[o] + b[o]*y), alpha[g])",
    "n ~ BetaBinomial(30, exp(w·v), exp(u·v))",
    "p ~ Dirichlet([1, 2]); n ~ Mixture(p, [Point(0), NegativeBinomial(exp(w·v), alpha)])",
]


def preconditioned(text, rows):
    data = {name: x for name, x in columns(rows).items() if name != "t" or "[t]" not in text}
    model = gs.Story(text)._bind(data).filled
    coordinates = coordinates_of(model.unknowns)
    joint = op.add_all(total_density(variable, model.ranges) for variable in model.variables)
    density = op.substitute(joint, coordinates.values) + coordinates.log_jacobian
    objective, size = ExpressionObjective(coordinates, density), coordinates.size
    centre, scale, white = rng.normal(0, 0.3, (3, size))
    preconditioner = Preconditioner(
        centre, scale, np.array([size - 1, 0]), rng.normal(0, 0.3, (size, 2))
    )
    value, gradient = objective.value_and_gradient(preconditioner.points(white))
    assert np.isfinite(value)
    return (
        preconditioner.applied(objective),
        white,
        np.append(preconditioner.slope(gradient), value),
    )


@pytest.mark.parametrize("rows", [13, 2051])
@pytest.mark.parametrize("text", STORIES)
def test_machine_equals_numpy(text, rows):
    density, white, expected = preconditioned(text, rows)
    machine = Machine(Listing(*density), [])
    machine(-white)  # nothing may be left over from another point
    value, gradient = machine(white)
    np.testing.assert_allclose(np.append(gradient, value), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "c ~ OrderedLogistic(w·v, cuts)",
        "y ~ Normal(w·v, s) truncated(-9, 9)",
        "visits ~ Poisson(exp(w·v)) truncated(1, inf)",
        "visits ~ NegativeBinomial(exp(w·v), alpha) truncated(1, inf)",
    ],
)
def test_common_regressions_never_call_python(text):
    assert not Listing(*preconditioned(text, 300)[0]).needs_python


def test_counts_share_their_gamma_functions():
    (point, density), *_ = preconditioned("n ~ NegativeBinomial(exp(w·v), alpha)", 3000)
    gammas = [x for x in Listing(point, density).nodes if x.operation in ("gammaln", "digamma")]
    assert 1 < max(size_of(x.axes) for x in gammas) < 20


def test_data_too_large_to_copy_are_read_in_place(monkeypatch):
    monkeypatch.setattr("genstory.backend.native.listing._MOST_PACKED", 0)
    test_machine_equals_numpy("c ~ Categorical(softmax(W @ x + b))", 2100)


def test_new_data_compile_nothing():
    Machine(Listing(*preconditioned(STORIES[3], 300)[0]), [])
    before = len(engine._ENGINES)
    Machine(Listing(*preconditioned(STORIES[3], 700)[0]), [])
    assert len(engine._ENGINES) == before


def test_a_gradient_that_is_not_finite_spoils_the_value():
    axis = Axis(LABEL, "k", 2)
    x = symbol("x", (axis,))
    machine = Machine(Listing(x, op.total(op.sqrt(x), (axis,))), [])
    assert machine(np.array([4.0, 1.0]))[0] == 3
    assert np.isnan(machine(np.array([4.0, 0.0]))[0])
