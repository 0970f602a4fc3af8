"""The multivariate Normal's formula."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("p(X) = 1/((2π)^(3/2) |Σ|^(1/2)) exp(-½ (X - μ)ᵀ Σ⁻¹ (X - μ))", "X ~ MvNormal(μ, Σ)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
