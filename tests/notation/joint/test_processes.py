"""Kernels as formulas."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "f ~ GP(0, k); k(x, x') = σ_f² exp(-(x - x')²/(2ℓ²)); y ~ N(f(x), σ²)",
        "f ~ GP(0, σ_f^2*RBF(ℓ)); y ~ N(f(x), σ^2); σ_f > 0; ℓ > 0",
    ),
    (
        "y_i = θ_i + e_i; e_i ~ N(0, τ²); θ ~ N(0, Σ); Σ_ij = σ² exp(-|x_i - x_j|/φ)",
        "y ~ N(θ(x), τ^2); θ ~ GP(0, σ^2*Matern12(φ)); σ > 0; φ > 0",
    ),
    (
        "f ~ GP(0, k); k(x, x') = σ² (1 + √3|x - x'|/ℓ) exp(-√3|x - x'|/ℓ); y ~ N(f(x), τ²)",
        "f ~ GP(0, σ^2*Matern32(ℓ)); y ~ N(f(x), τ^2); σ > 0; ℓ > 0",
    ),
    (
        "y_i ~ N(S_i, τ²); S ~ N(0, Σ); Σ_ij = exp(-‖X_i - X_j‖/φ)",
        "y ~ N(S(X[0], X[1], X[2]), τ^2); S ~ GP(0, Matern12(φ)); φ > 0",
    ),
]
REFUSED = [
    ("f ~ GP(0, k); k(x, x') = 1/(1 + (x - x')²); y ~ N(f(x), 1)", "covariance is not known"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
