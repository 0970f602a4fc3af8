"""The starts that books leave unsaid."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "y_t = μ + e_t + θ e_{t-1}; e_t ~ N(0, σ²)",
        "y[t] ~ N(μ + θ*e[t - 1], σ^2); e[t] = y[t] - (μ + θ*e[t - 1]); e[0] = 0",
    ),
    (
        "y_t = φ y_{t-1} + e_t + θ e_{t-1}; e_t ~ N(0, σ²)",
        "y[t] ~ N(φ*y[t - 1] + θ*e[t - 1], σ^2); e[t] = y[t] - (φ*y[t - 1] + θ*e[t - 1]); e[1] = 0",
    ),
    (
        "y_t ~ N(0, h_t); h_t = ω + α y_{t-1}² + β h_{t-1}",
        "y[t] ~ N(0, h[t]); h[t] = ω + α*y[t - 1]^2 + β*h[t - 1]; h[1] = sd(y)^2",
    ),
    (
        "y_t ~ N(0, h_t); h_t = ω + α y_{t-1}² + β h_{t-1}; h_1 = 2",
        "y[t] ~ N(0, h[t]); h[t] = ω + α*y[t - 1]^2 + β*h[t - 1]; h[1] = 2",
    ),
    (
        "z_1 = 1; z_t ~ Bern(φ z_{t-1}); y_t ~ N(z_t, 1)",
        "z[1] ~ Bernoulli(1); z[t] ~ Bern(φ*z[t - 1]); y[t] ~ N(z[t], 1)",
    ),
]
REFUSED = [
    ("v[t] = w + b*v[t-1]; y[t] ~ Normal(0, var=v[t])", "no start"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
