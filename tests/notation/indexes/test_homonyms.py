"""One letter for two things."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("y_ij ~ N(μ_j, 1); μ_j ~ N(μ, τ²)", "y ~ N(μ_j[j], 1); μ_j[j] ~ N(μ, τ^2)"),
    (
        "y_i ~ N(b_j + b_hit, 1); b_j ~ N(0, 1); b_hit ~ N(0, 4)",
        "y ~ N(b_j[j] + b_hit[hit], 1); b_j[j] ~ N(0, 1); b_hit[hit] ~ N(0, 4)",
    ),
    ("y_i ~ N(w·X_i, 1); w_k ~ N(0, 1)", "y ~ N(w·X, 1); w[k] ~ N(0, 1)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
