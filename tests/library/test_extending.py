"""Users' own functions and families."""

import math

import numpy as np
import pytest
from language_cases import DATA, bound, log_density
from scipy import special, stats

import genstory as gs
from genstory.algebra.axes import ROW, Axis
from genstory.algebra.expression import constant
from genstory.library.custom import define_family
from genstory.library.families.family import Distribution
from genstory.library.families.sampling import draw

ELEMENTWISE = [
    *(np.sinh, np.cosh, np.arcsinh, np.arcsin, np.arccos, np.arctanh, np.cbrt, np.exp2, np.abs),
    *(np.reciprocal, np.deg2rad, np.ones_like, special.expit, special.erf, special.erfc),
    lambda v: np.log10(v * v) + np.log2(2 + v) + special.logit(0.5 + v),
    lambda v: np.clip(v, None, 0.1) + np.maximum(v, 0) + (7 * v) % 1 + (7 * v) // 1,
    lambda v: np.where((v > 0) & (v <= 0.1) | (v == v), v**2, 0) + (v != v),
    lambda v: np.exp(np.asarray(v)) * 2,
    lambda v: 3,
]


@pytest.mark.parametrize("function", ELEMENTWISE)
def test_a_function_written_with_numpy(function):
    model = bound("y ~ Normal(f(b*x), 1)", functions={"f": function})
    expected = stats.norm.logpdf(DATA["y"], function(0.1 * DATA["x"])).sum()
    assert log_density(model, {"b": 0.1}) == pytest.approx(expected, rel=1e-12)


def test_a_function_written_with_pytensor():
    import pytensor.tensor as pt

    def function(v, k):
        bent = pt.switch(pt.gt(v, 0), pt.softplus(v), pt.sigmoid(v) / 2)
        return bent + pt.maximum(v, 0.1) ** k - pt.clip(v, -1, 1) * pt.erf(v)

    model, v = bound("y ~ Normal(f(x, b), 1)", functions={"f": function}), DATA["x"]
    bent = np.where(v > 0, np.logaddexp(0, v), special.expit(v) / 2)
    mean = bent + np.maximum(v, 0.1) ** 1.5 - v.clip(-1, 1) * special.erf(v)
    expected = stats.norm.logpdf(DATA["y"], mean).sum()
    assert log_density(model, {"b": 1.5}) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda v: v if v == 0 else 1, "numpy.where"),
        (math.exp, "numpy in place of math"),
        (lambda v: v[0], "cannot index"),
        (np.sum, "sum is not among"),
        (lambda v: v * np.ones(3), "single numbers"),
        (lambda v, w: v, "missing 1 required"),
        (lambda v: None, "NoneType"),
    ],
)
def test_a_function_that_cannot_be_followed_says_why(function, words):
    with pytest.raises(gs.StoryError, match=words):
        bound("y ~ Normal(f(b*x), 1)", functions={"f": function})


RAYLEIGH = define_family(
    "Rayleigh",
    lambda x, s: np.log(x / s**2) - x**2 / (2 * s**2),
    {"s": "positive"},
    "positive",
    log_cdf=lambda x, s: np.log(-np.expm1(-(x**2) / (2 * s**2))),
)


def test_a_family_of_ones_own_can_be_censored_and_drawn():
    model = bound("wait ~ rayleigh(s=k) censored(right_if=hit)", families=[RAYLEIGH])
    reference, wait = stats.rayleigh(scale=2), DATA["wait"]
    expected = np.where(DATA["hit"], reference.logsf(wait), reference.logpdf(wait)).sum()
    assert log_density(model, {"k": 2}) == pytest.approx(expected)
    assert model.unknowns[0].support.lower.equals(0)
    law, rows = Distribution(RAYLEIGH, {"s": constant(2)}), (Axis(ROW, "row", 2000),)
    values = draw(law, rows, np.random.default_rng(0)).array()
    assert stats.kstest(values, reference.cdf).pvalue > 1e-5  # the false-alarm rate
    with pytest.raises(gs.DataError, match="outcome of Rayleigh"):
        bound("y ~ Rayleigh(k)", families=[RAYLEIGH])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (("Gaussian", lambda x: x, {}), "cannot name"),
        (("Mine", lambda x, a: x, {"a": "big"}), "not a set of values"),
        (("Mine", lambda x: x, {"a": "real"}), r"function of \(x, a\)"),
        (("Mine", lambda x, b, a: x, {"a": "real", "b": (0, 1)}), "another order"),
    ],
)
def test_a_bad_family_is_refused_at_once(given, words):
    with pytest.raises(gs.GenstoryError, match=words):
        define_family(*given)


@pytest.mark.parametrize(
    "options",
    [
        {"constants": [1]},
        {"constants": {"k": [[1], [1, 2]]}},
        {"constants": {"k": None}},
        {"constants": {"k": []}},
        {"labels": {"c": "abc"}},
        {"labels": {"c": {"a", "b"}}},
        {"labels": {"c": ["a", "a"]}},
        {"functions": {"f": 3}},
        {"functions": {"mean": abs}},
        {"families": [stats.norm]},
    ],
)
def test_bad_options(options):
    with pytest.raises(gs.GenstoryError, match="Fix: "):
        gs.Story("y ~ Normal(m, 1)", **options)
