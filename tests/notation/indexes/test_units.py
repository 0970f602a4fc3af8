"""Units with several rows."""

import pytest
from notation_cases import PANEL, as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "y_i = X_i β + b_i + ε_i; b_i ~ N(0, τ²); ε_i ~ N(0, σ² I)",
        "y[r] ~ N(X·β + b[i], σ^2*I); b[i] ~ N(0, τ^2)",
    ),
    (
        "y_itk = μ + B_{t(i)} + ε_itk; B_{t(i)} ~ N(0, τ²); ε_itk ~ N(0, σ²)",
        "y[n] ~ N(μ + B[i, t], σ^2); B[i, t] ~ N(0, τ^2)",
    ),
]
REFUSED = [
    ("y_it ~ N(b (x_it - x_i1), 1)", "is one row of x"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed, PANEL) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed, PANEL).message
