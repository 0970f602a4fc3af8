"""A covariance matrix over the rows."""

import pytest
from notation_cases import SQUARE, as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "y = a + b x + e; e ~ N(0, Σ); Σ_ij = σ² exp(-d_ij/ρ) + τ² I(i = j)",
        "y ~ N(a*diag(I) + b*x, Σ); Σ = σ^2*exp(-d/ρ) + τ^2*I",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed, SQUARE) == as_text(plain)
