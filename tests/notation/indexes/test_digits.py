"""When digits are counted."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("y ~ N(β_0 + β_1 x, 1); β_k ~ N(0, 4)", "y ~ N(β_0 + β_1*x, 1); β_0 ~ N(0, 4); β_1 ~ N(0, 4)"),
    ("y ~ N(β_0 + β_1 x, 1); β_k ~ N(0, 4), k = 1, 2", "y ~ N(β_0 + β_1*x, 1); β_1 ~ N(0, 4)"),
    ("y ~ N(β_0 + β_1 x, 1); β ~ N(0, 4 I)", "y ~ N(β[0] + β[1]*x, 1); β ~ N(0, 4*I)"),
    ("y_i ~ N(a X_{i1} + b X_{i3}, 1)", "y ~ N(a*X[0] + b*X[2], 1)"),
    ("y_{ij} ~ N(μ + α_j, 1); α_1 = 0", "y ~ N(μ + α[j], 1); α[1] = 0"),
    ("grade ~ Cat(π_1, π_2, π_3)", "grade ~ Cat(π)"),
    (
        "y_ij ~ N(b_1j + b_2j x_ij, 1); b_kj ~ N(0, ω_k²), k = 1, 2",
        "y ~ N(b_1[j] + b_2[j]*x, 1); b_1[j] ~ N(0, ω_1^2); b_2[j] ~ N(0, ω_2^2)",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
