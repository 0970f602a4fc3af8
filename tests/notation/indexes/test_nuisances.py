"""A parameter for each row."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("x_i ~ N(μ_i, σ²); y_i ~ N(μ_i, σ²)", "x ~ N(μ, σ^2); y ~ N(μ, σ^2); μ[i] ~ Flat() parameter"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
