"""Every way to type a name or its subscript is one name."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("yᵢ ~ N(a + b xᵢ, σ²)", "y ~ N(a + b*x, σ^2)"),
    ("y_i ~ N(b x_i^+, 1)", "y ~ N(b*max(x, 0), 1)"),
    ("μ_k ~ N(0, 1); y_i ~ N(mu_{school[i]}, 1)", "μ[school] ~ N(0, 1); y ~ N(μ[school], 1)"),
    ("yₜ ~ N(φ yₜ₋₁, 1)", "y[t] ~ N(φ*y[t-1], 1)"),
    ("y_t ~ N(φ y_(t-1), σ²_u)", "y[t] ~ N(φ*y[t-1], σ_u^2)"),
    ("y_ij ~ N(α_j, σ²); α_j ~ N(0, ς²)", "y ~ N(α[j], σ^2); α[j] ~ N(0, varsigma^2)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
