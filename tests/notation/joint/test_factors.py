"""Factors, and the sizes of vectors."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "X = F z + μ + ε; z ~ N(0, I₂); ε ~ N(0, σ² I)",
        "X ~ N(F·z + μ, σ^2*I); z[i, k] ~ N(0, 1) for k in 1..2",
    ),
    (
        "X = Λz + ε; z ~ N(0, I), dim z = 1; ε ~ N(0, Ψ), Ψ diagonal",
        "X ~ N(Λ·z, Ψ); z[i, k] ~ N(0, 1) for k in 1..1; Ψ = diag(ψ)",
    ),
    (
        "y ~ N(p_jᵀq_grade, 1); p_j ~ N(0, I₂); q_grade ~ N(0, I₂)",
        "y ~ N(p[j]ᵀ·q[grade], 1); p[j, k] ~ N(0, 1) for k in 1..2; q[grade, k] ~ N(0, 1) for "
        "k in 1..2",
    ),
    (
        "h = tanh(w x + b), h ∈ ℝ²; y ~ N(vᵀh, 1)",
        "h = tanh(w*x + b); y ~ N(vᵀ·h, 1); b[k] ~ Flat() for k in 1..2; w[k] ~ Flat() for k "
        "in 1..2",
    ),
    (
        "y_i ~ N(v'tanh(A X_i), σ²); A ∈ ℝ^{2×3}",
        "y ~ N(vᵀ·tanh(A·X), σ^2); A[k, l] ~ Flat() for k in 1..2",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
