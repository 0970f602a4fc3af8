"""A capital as the spread of a vector."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("X_i ~ N(μ, C)", "X ~ MvNormal(μ, C)"),
    ("y_i ~ N(μ, V)", "y ~ N(μ, V)"),
    (
        "(a_j, b_j)' ~ N(0, D); y_ij ~ N(a_j + b_j x_ij, 1)",
        "[a[j], b[j]] ~ MvNormal(0, D); y ~ N(a[j] + b[j]*x, 1)",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
