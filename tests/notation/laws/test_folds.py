"""The modulus of a draw."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("y_i ~ N(a - u_i, 1); u_i ~ |N(0, s²)|", "y ~ N(a - u, 1); u[i] ~ HalfNormal(s)"),
    ("y_i ~ N(a - u_i, 1); u_i = |U_i|; U_i ~ N(0, σ²)", "y ~ N(a - u, 1); u[i] ~ HalfNormal(σ)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
