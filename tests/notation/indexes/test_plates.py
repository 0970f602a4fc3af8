"""A block gives its index to what is drawn in it."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "for each i:\n  θ ~ N(μ, τ²)\n  y ~ N(θ, 1)\nμ ~ N(0, 1)",
        "θ[i] ~ N(μ, τ^2); y ~ N(θ, 1); μ ~ N(0, 1)",
    ),
    ("for each school:\n  a ~ N(0, τ²)\ny ~ N(a, 1)", "a[school] ~ N(0, τ^2); y ~ N(a[school], 1)"),
    ("for (i in 1:N) {\n  y[i] ~ N(b*x[i], 1)\n}", "y[i] ~ N(b*x[i], 1)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
