"""One convention for a Normal's spread."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("y_i ~ normal(μ, σ²); μ ~ normal(50, 25)", "y ~ normal(μ, σ^2); μ ~ normal(50, var=25)"),
    ("y_i ~ N(μ, σ); μ ~ N(0, 10)", "y ~ N(μ, sd=σ); μ ~ N(0, sd=10)"),
    (
        "y_i ~ Gaussian(μ, λ); σ = 1/√λ; μ ~ Gaussian(0, 0.001)",
        "y ~ Gaussian(μ, precision=λ); σ = 1/sqrt(λ); μ ~ Gaussian(0, precision=0.001)",
    ),
    (
        "y_i ~ normal(μ, σ²); μ ~ normal(0, σ²/κ); κ = 4",
        "y ~ normal(μ, σ^2); μ ~ normal(0, var=σ^2/κ); κ = 4",
    ),
    ("y ~ Normal(mu, s^2); mu ~ Normal(0, 10)", "y ~ Normal(mu, s^2); mu ~ Normal(0, 10)"),
    ("y_i ~ Normal(μ, 1/τ); μ ~ Normal(0, 100)", "y ~ Normal(μ, var=1/τ); μ ~ Normal(0, var=100)"),
    (
        "y_i ~ Normal(μ, τ); μ ~ Normal(0, 0.001)",
        "y ~ Normal(μ, precision=τ); μ ~ Normal(0, precision=0.001)",
    ),
    ("y_i ~ N(μ, τ); τ ~ Gamma(1, 1)", "y ~ N(μ, precision=τ); τ ~ Gamma(1, 1)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
