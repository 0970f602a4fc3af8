"""Lag operators and differences."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("(1 - φB) y_t = c + e_t; e_t ~ N(0, σ²)", "y[t] ~ N(φ*y[t - 1] + c, σ^2)"),
    ("(1 - a L - b L^2) y_t = e_t; e_t ~ N(0, σ²)", "y[t] ~ N(a*y[t - 1] + b*y[t - 2], σ^2)"),
    ("Δ_4 y_t = a + e_t; e_t ~ N(0, σ²)", "y[t] ~ N(y[t - 4] + a, σ^2)"),
    ("∇y_t = a + e_t; e_t ~ N(0, σ²)", "y[t] ~ N(y[t - 1] + a, σ^2)"),
    ("(1 - B)^2 y_t = e_t; e_t ~ N(0, σ²)", "y[t] ~ N(2*y[t - 1] - y[t - 2], σ^2)"),
    (
        "Δy_t = c + γ₁Δy_{t-1} + e_t; e_t ~ N(0, σ²)",
        "y[t] ~ N(y[t - 1] + (c + γ₁*(y[t - 1] - y[t - 2])), σ^2)",
    ),
    (
        r"\Delta \ln \text{wait}_t = c + e_t \\ e_t \sim N(0, \sigma^2)",
        "ln(wait[t]) ~ N(ln(wait[t - 1]) + c, σ^2)",
    ),
    ("y_t = α + Δ x_t + e_t; e_t ~ N(0, σ²)", "y ~ N(α + Δ*x, σ^2)"),
    (
        "y_t = b I_{t-1} + e_t; I_{t-1} = 1 if x_{t-1} < 0, 0 otherwise; e_t ~ N(0, σ²)",
        "y[t] ~ N(b*(x[t - 1] < 0), σ^2)",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
