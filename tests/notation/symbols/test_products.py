"""A product side by side, by its shapes."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y_i ~ N(K[x_i - x_0], 1)", "y ~ N(K*(x - x_0), 1)"),
    ("y[i] ~ N(b*mean(x[]), 1)", "y[i] ~ N(b*mean(x), 1)"),
    ("y ~ N(a + b x, 1)", "y ~ N(a + b*x, 1)"),
    ("y ~ N(X β, 1)", "y ~ N(X·β, 1)"),
    ("y ~ N(a 2^x + 2[b + x²], 1)", "y ~ N(a*2^x + 2*(b + x^2), 1)"),
    ("y ~ N(a (x - b)², 1)", "y ~ N(a*(x - b)^2, 1)"),
    ("y ~ N(X'β, 1)", "y ~ N(Xᵀ·β, 1)"),
    ("X ~ N(μ, c Σ); c = 2", "X ~ MvNormal(μ, c*Σ); c = 2"),
]
REFUSED = [
    ("y ~ N(A e^-k x, 1)", "two ways"),
    ("y ~ N(a/b x, 1)", "two ways"),
    ("y ~ N(sigmod(a + x), 1)", "not a function"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
