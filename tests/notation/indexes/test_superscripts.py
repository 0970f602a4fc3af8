"""A superscript that is no power."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("y^t ~ N(b x^t, 1)", "y ~ N(b*x, 1)"),
    ("count ~ Po(exp(λ_j^A + λ_grade^B))", "count ~ Po(exp(λA[j] + λB[grade]))"),
    ("y_i ~ N(β^0 + β^1 x_i, 1)", "y ~ N(β0 + β1*x, 1)"),
    ("y ~ N(β^{wait} wait + w^{(2)} x, 1)", "y ~ N(βwait*wait + w2*x, 1)"),
    ("y_ij ~ N(λ_j^A, 1); λ_j^A ~ N(0, 1)", "y ~ N(λA[j], 1); λA[j] ~ N(0, 1)"),
    ("y ~ N(a wait^b + c^2 x, 1)", "y ~ N(a*wait^b + c^2*x, 1)"),
    ("y_i ~ N(γ^{x_i}, 1)", "y ~ N(γ^x, 1)"),
    ("yᵗ ~ N(b xᵗ, 1)", "y ~ N(b*x, 1)"),
    (
        "y_i ~ N(b_j^(2) + b_grade^(3), 1); b_j^(2), b_grade^(3) ~ N(0, 1)",
        "y ~ N(b2[j] + b3[grade], 1); b2[j], b3[grade] ~ N(0, 1)",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
