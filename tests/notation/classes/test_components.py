"""Mixtures of formulas."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "p(wait) = Σ_{k=1}^{2} π_k λ_k exp(-λ_k wait), wait > 0",
        "z ~ Categorical(π[k]) for k in 1..2; wait ~ Exponential(λ[z])",
    ),
    (
        "p(y) = Σ_{k=1}^{2} π_k N(y | μ_k, 1); 0 ≤ π_k ≤ 1; Σ_k π_k = 1",
        "y ~ Mixture(π[k], [N(μ[1], 1), N(μ[2], 1)]) for k in 1..2",
    ),
    (
        "z_i ~ Multinomial(φ), φ_k ≥ 0 and Σ_{k=1}^{2} φ_k = 1; y_i | z_i = k ~ N(μ_k, 1)",
        "z[i] ~ Categorical(φ); y ~ N(μ[z], 1)",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
