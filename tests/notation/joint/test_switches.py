"""Outcomes that are taken from one of several draws."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "y_i = a + u_i if x_i < 0; y_i = b + v_i if x_i ≥ 0; u_i ~ N(0, σ²); v_i ~ N(0, τ²)",
        "y ~ N(where(x < 0, a, b), where(x < 0, σ, τ)^2)",
    ),
    (
        "y = (1 - Δ) Y₁ + Δ Y₂; Y₁ ~ N(a, 1); Y₂ ~ N(b, 1); Δ ~ Bernoulli(p)",
        "y ~ Mixture([1 - p, p], [N(a, 1), N(b, 1)])",
    ),
]
REFUSED = [
    ("y_i = a + u_i if x_i < 0, 0 otherwise; u_i ~ N(0, 1)", "no shift and scale"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
