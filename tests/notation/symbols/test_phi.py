"""φ as the Normal density, against SciPy; and φ as a coefficient."""

import numpy as np
import pytest
from notation_cases import DATA, as_text, plain_form
from scipy.stats import norm

import genstory as gs

X, Y, A, B = DATA["x"], DATA["y"], 0.4, 1.3
DENSITIES = [
    ("y_i ~ N(a φ(b x_i)/Φ(b x_i), 1)", norm.logpdf(Y, A * norm.pdf(B * X) / norm.cdf(B * X))),
    (
        "y_i ~ N(a φ(-b x_i)/(1 - Φ(b x_i)), 1)",
        norm.logpdf(Y, A * norm.pdf(B * X) / norm.sf(B * X)),
    ),
    ("f(y_i) = (1/b) φ((y_i - a)/b)", norm.logpdf(Y, A, B)),
    (
        r"f(y_i) = \frac{\frac{1}{b}\phi\left(\frac{y_i - a}{b}\right)}"
        r"{1 - \Phi\left(\frac{-3 - a}{b}\right)}, y_i > -3",
        norm.logpdf(Y, A, B) - norm.logsf(-3, A, B),
    ),
]


@pytest.mark.parametrize(("typed", "rows"), DENSITIES)
def test_density(typed, rows):
    assert np.isclose(gs.Story(typed).log_likelihood(DATA, {"a": A, "b": B}), rows.sum())


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("y_i ~ N(φ(x_i - m) + Φ(x_i), 1)", "y ~ N(φ*(x - m) + Φ(x), 1)"),
        ("y_i ~ N(φ(x_i - m) + Φ(x_i - m) + φ, 1)", "y ~ N(φ*(x - m) + Φ(x - m) + φ, 1)"),
    ],
)
def test_coefficient(typed, plain):
    assert plain_form(typed) == as_text(plain)
