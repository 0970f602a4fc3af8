"""Equations with an error term."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y = a + b x + ε; ε ~ N(0, σ²); a ~ N(0, 1)", "y ~ N(a + b*x, σ^2); a ~ N(0, 1)"),
    ("y_i = μ + σ z_i; z_i ~ N(0, 1)", "y ~ Normal(μ, var=σ^2)"),
    ("wait = a e^ε; ε ~ N(0, σ²)", "log(wait) ~ N(log(a), σ^2)"),
    (
        "y_t = m_t + v_t; m_t = m_{t-1} + w_t; v_t ~ N(0, r); w_t ~ N(0, q)",
        "y[t] ~ N(m[t], r); m[t] ~ N(m[t-1], q)",
    ),
    ("y_t = a + u_t; u_t = ρ u_{t-1} + e_t; e_t ~ N(0, 1)", "y[t] ~ N(a + ρ*(y[t-1] - a), 1)"),
    (
        "y_t = μ + u_t; u_t = z_t √(a + b u_{t-1}²); z_t ~ N(0, 1)",
        "y[t] ~ Normal(μ, var=sqrt(a + b*(y[t-1] - μ)^2)^2)",
    ),
    ("y - b x ~ N(0, σ²)", "y ~ N(b*x, σ^2)"),
    (
        "y_t = a y_{t-1} + u_t; u_t = σ_t z_t; σ_t² = ω + α u²_{t-1}; z_t ~ N(0, 1)",
        "y[t] ~ Normal(a*y[t-1], var=σ[t]^2); u[t] = y[t] - a*y[t-1]; σ[t]^2 = ω + α*u[t-1]^2",
    ),
]
REFUSED = [
    ("y = a + ε²; ε ~ N(0, 1)", "no shift and scale"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
