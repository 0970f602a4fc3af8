"""Every fast path gives the plain density and gradient, and PyMC's, near and far."""

from functools import cache

import numpy as np
import pytest
from pymc_density import UNCOMPILED
from scipy import stats

import genstory as gs
from genstory.algebra import operations as op
from genstory.algebra.axes import size_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import constant, postorder
from genstory.backend.native.listing import Listing
from genstory.backend.native.machine import Machine
from genstory.inference.posterior.whitening import Preconditioner
from genstory.library.foreign.interpreter import without_compiler
from genstory.numerics.linalg import qr_factor
from genstory.plan.density.coordinates import coordinates_of
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.density.sufficient_statistics import fast_paths, summed_density

ROWS = 2500  # more than two tiles, and part of a third
rng = np.random.default_rng(0)
X, G, T = rng.normal(size=(ROWS, 3)), rng.integers(40, size=ROWS), rng.normal(size=ROWS)
G[G == 0], G[0] = 1, 0  # one group has a single row, too few for a slope
REAL, POSITIVE = X @ [1, -2, 0.5] + rng.normal(size=ROWS), rng.gamma(2.0, size=ROWS)
COUNT, BIT = rng.poisson(3, ROWS), rng.integers(2, size=ROWS)
GAPPY = np.where(rng.random(ROWS) < 0.1, np.nan, REAL)
COLUMNS = {"x": X, "g": G, "t": T, "d": G % 2, "n": COUNT + 1, "se": POSITIVE + 0.1}
QR, WITHIN, ALL, EACH = "by QR", "within each group", "statistics", "statistics of 40 groups"

# story, outcome, and how the method's words end
CASES = [
    ("y ~ Normal(w·x + b, s)", REAL, QR),
    ("y ~ Normal(w·x + b, s)", GAPPY, QR),
    ("y ~ Normal(w·x + b, s) weighted(n)", REAL, QR),
    ("y ~ Normal(w·x + b, se)", REAL, QR),
    ("y ~ Normal(a*t + c*(2*t) + b, s)", REAL, QR),
    ("y ~ Normal(exp(a) + b*c*t, s)", REAL, QR),
    ("y ~ LogNormal(w·x, s)", POSITIVE, QR),
    ("y ~ Normal(a[g] + w·x, s)", REAL, WITHIN),
    ("y ~ Normal(m + u*a[g] + b[g]*t + w·x, s)", REAL, WITHIN),
    ("y ~ Normal(m, s)", 1e6 + REAL, ALL),
    ("y ~ Normal(m[g], s[g])", REAL, EACH),
    ("y ~ Poisson(r)", COUNT, ALL),
    ("y ~ Poisson(exp(a[g]))", COUNT, EACH),
    ("y ~ Gamma(a, r[g])", POSITIVE, EACH),
    ("y ~ Beta(a, b)", POSITIVE / (1 + POSITIVE), ALL),
    ("y ~ Exponential(r) weighted(n)", POSITIVE, ALL),
    ("y ~ Binomial(n, p[g])", COUNT, EACH),
    ("y[j] ~ Normal(m[j], s)", X, ALL),
    ("y ~ MvNormal(m, s^2 * I)", X, ""),
    ("y ~ Bernoulli(sigmoid(a + b*d))", BIT, "4 distinct rows"),
    ("y ~ NegativeBinomial(m, a)", COUNT, "distinct rows"),
    ("y ~ Bernoulli(sigmoid(w·x + b))", BIT, None),
    ("y ~ Poisson(exp(w·x + a[g]))", COUNT, None),
    ("y ~ Normal(w·x, exp(b*t))", REAL, None),
    ("y ~ Normal(sin(b*t), s)", REAL, None),
    ("y ~ StudentT(4, w·x, s)", REAL, None),
]
every_case = pytest.mark.parametrize("case", range(len(CASES)), ids=[x[0] for x in CASES])


@cache
def bound(case):
    text, outcome, _ = CASES[case]
    return gs.Story(text)._bind({**COLUMNS, "y": outcome})


def likelihood(model, fast):
    return op.add_all(summed_density(x, model.filled, fast)[0] for x in model.filled.observed)


def points(coordinates, spreads):
    return [
        np.random.default_rng(k).uniform(-x, x, coordinates.size) for k, x in enumerate(spreads)
    ]


def assert_same(actual, expected):
    assert np.isfinite(expected[0])
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-10)
    floor = 1e-11 * np.abs(expected[1]).max()
    np.testing.assert_allclose(actual[1], expected[1], rtol=1e-9, atol=floor)


@every_case
def test_the_path_is_named(case):
    paths, ending = fast_paths(bound(case)), CASES[case][2]
    assert paths == () if ending is None else paths[0].endswith(ending)
    if paths:
        nodes = postorder([likelihood(bound(case), True)])
        assert max(size_of(x.axes) for x in nodes) < ROWS / 4


@every_case
def test_reduced_and_compiled_equal_plain(case):
    model = bound(case)
    coordinates = coordinates_of(model.filled.unknowns)
    fast, plain = (
        ExpressionObjective(coordinates, op.substitute(likelihood(model, x), coordinates.values))
        for x in (True, False)
    )
    frame = Preconditioner(np.zeros(coordinates.size), np.ones(coordinates.size))
    machine = Machine(Listing(*frame.applied(fast)), [])
    for point in points(coordinates, (0.3, 2, 15)):
        assert_same(fast.value_and_gradient(point), plain.value_and_gradient(point))
        assert_same(machine(point), plain.value_and_gradient(point))


@every_case
@without_compiler()
def test_equal_to_pymc(case):
    import pymc as pm
    from pymc.model.transform.conditioning import remove_value_transforms

    text, outcome, _ = CASES[case]
    model = bound(case)
    made = gs.Story(text).to_pymc({**COLUMNS, "y": outcome})
    made.rvs_to_initial_values.update(dict.fromkeys(made.free_RVs))  # PyMC cannot copy them
    made = remove_value_transforms(made)
    inputs = [made.rvs_to_values[made[unknown.name]] for unknown in model.unknowns]
    logp = made.logp()
    theirs = pm.compile(inputs, [logp, *pm.math.pt.grad(logp, inputs)], mode=UNCOMPILED)
    coordinates, reduced = coordinates_of(model.filled.unknowns), likelihood(model, True)
    slopes = gradients(reduced, [unknown.symbol for unknown in model.unknowns])
    for point in points(coordinates, (0.3, 4)):
        values = {x: op.substitute(v, coordinates.at(point)) for x, v in coordinates.values.items()}
        value, *parts = op.substitute_all([reduced, *slopes], values)
        pairs = zip(parts, model.unknowns, strict=True)
        gradient = np.concatenate([part.array(unknown.axes).ravel() for part, unknown in pairs])
        expected, *rest = theirs(*(values[u.symbol].array(u.axes) for u in model.unknowns))
        assert_same((value.detail, gradient), (expected, np.concatenate([x.ravel() for x in rest])))


def test_a_full_covariance_is_reduced_to_moments():
    model = gs.Story("y ~ MvNormal(m, S)")._bind({"y": X + 3})
    assert fast_paths(model) == ("y: 2,500 rows reduced to their mean and covariance",)
    given = {"m": [2.0, 3.0, 40.0], "S": np.eye(3) + 0.5}
    values = {u.symbol: constant(given[u.name], u.axes) for u in model.unknowns}
    expected = stats.multivariate_normal(given["m"], given["S"]).logpdf(X + 3).sum()
    assert op.substitute(likelihood(model, True), values).detail == pytest.approx(expected, 1e-12)


def test_an_exact_fit_is_not_rotated():
    assert fast_paths(gs.Story("y ~ Normal(b*t, s)")._bind({"t": T, "y": 2 * T})) == ()


def test_one_option_turns_the_paths_off():
    model = bound(0).filled
    assert summed_density(model.observed[0], model, False)[1] == ()


def test_triangles_of_parts_merge():
    merged = qr_factor(np.vstack([qr_factor(X[:100]), qr_factor(X[100:])]))
    np.testing.assert_allclose(merged.T @ merged, X.T @ X, rtol=1e-10)
