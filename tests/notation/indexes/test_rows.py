"""Which index is the row, a group or an element."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y_{ij} ~ N(μ + u_j, 1); u_j ~ N(0, τ²)", "y ~ N(μ + u[j], 1); u[j] ~ N(0, τ^2)"),
    ("y_k ~ N(θ_k, wait_k²); θ_k ~ N(μ, τ²)", "y ~ N(θ, wait^2); θ[i] ~ N(μ, τ^2)"),
    (
        "y_i ~ N(α_{school[i]}, 1); α_k ~ N(γ funding_k, τ²)",
        "y ~ N(α[school], 1); α[school] ~ N(γ*funding[school], τ^2)",
    ),
    (
        "W_{ik} ~ Bernoulli(σ(θ_i - b_k)); θ_i ~ N(0, 1)",
        "W[k] ~ Bernoulli(σ(θ - b[k])); θ[i] ~ N(0, 1)",
    ),
    ("y ~ N(Σ_i w_i X_i, 1)", "y ~ N(sum(w[k]*X[k]), 1)"),
    ("k = school; y_{ik} ~ N(u_k, 1)", "y ~ N(u[school], 1)"),
    ("count_i ~ Po(θ); θ ~ Gamma(2, b); b ~ Exp(1)", "count ~ Po(θ); θ ~ Gamma(2, b); b ~ Exp(1)"),
]
REFUSED = [
    ("y_i ~ N(a + b z_i, 1)", "no line and no column"),
    ("y_{ik} ~ N(u_k, 1)", "no column says which group"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
