"""Letters that touch."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y ~ N(Xβ, 1)", "y ~ N(X·β, 1)"),
    ("y ~ N(β₀ + β₁x², 1)", "y ~ N(β₀ + β₁*x^2, 1)"),
    ("y_i ~ N(a + bx_i, σy²)", "y ~ N(a + b*x, σy^2)"),
    ("Δy_t ~ N(c, 1)", "y[t] - y[t-1] ~ N(c, 1)"),
    ("share ~ Beta(pθ, (1 - p)θ); 0 < p < 1", "share ~ Beta(p*θ, (1 - p)*θ); 0 < p < 1"),
]
REFUSED = [
    ("y ~ N(a + bx, 1)", "would be fitted as a parameter"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
