"""The functions that a story can call, and their inverses."""

import numpy as np
import pytest
from scipy import special, stats

import genstory as gs
from genstory.algebra.operation import ELEMENTWISE, inverted
from genstory.library.functions import FUNCTIONS, inverse_of

X = np.array([0.15, 0.4, 0.85])


@pytest.mark.parametrize("function", [*filter(inverse_of, FUNCTIONS)], ids=lambda f: f.name)
def test_a_functions_inverse_undoes_it(function):
    there_and_back = inverse_of(function).replace("(x", "(u").replace("x^", "u^")
    there_and_back = there_and_back.replace("^x", "^u").replace("*x", "*u")
    story = gs.Story(f"u = {function.name}(x); y ~ Normal({there_and_back}, s)")
    at_the_mean = len(X) * stats.norm.logpdf(0, scale=1e-6)
    assert story.log_likelihood({"x": X, "y": X}, {"s": 1e-6}) == pytest.approx(at_the_mean)


@pytest.mark.parametrize("name", [name for name, record in ELEMENTWISE.items() if record.inverse])
def test_an_operations_inverse_gives_each_argument_back(name):
    arguments = [X, X[::-1] + 1][: len(ELEMENTWISE[name].inverse)]
    for position, argument in enumerate(arguments):
        others = arguments[:position] + arguments[position + 1 :]
        undone = inverted(name, name(*arguments), *others, position=position)
        np.testing.assert_allclose(undone, argument, rtol=1e-12)


def test_erfinv_in_a_story():
    y = np.array([0.2, 0.9, 0.4, 0.7])
    mle = gs.Story("y ~ Normal(erfinv(r), 1); -1 < r < 1").mle({"y": y})
    assert mle["r"] == pytest.approx(special.erf(y.mean()))
    assert mle.se["r"] == pytest.approx(np.exp(-(y.mean() ** 2)) / np.sqrt(np.pi), rel=1e-5)
