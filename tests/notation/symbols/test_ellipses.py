"""What three dots stand for."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("wait_1, …, wait_n iid Exp(λ)", "wait ~ Exp(λ)"),
    ("y_1, …, y_n ~ iid N(μ, 1)", "y ~ N(μ, 1)"),
    ("Let y_1, y_2, ..., y_12 be iid N(μ, 1).", "y ~ N(μ, 1)"),
    ("y_i ~ N(β_0 + β_1 X_{i1} + … + β_p X_{ip}, 1)", "y ~ N(β_0 + sum(β[k]*X[k]), 1)"),
    ("y ~ N(b_0 + b_1 x + … + b_3 x^3, 1)", "y ~ N(b_0 + sum(b[k]*x^k), 1) for k in 1..3"),
    ("X^{(1)}, …, X^{(m)} ~ N(μ, Σ)", "X ~ N(μ, Σ)"),
]
REFUSED = [
    ("y_1, …, y_5 ~ N(μ, 1)", "5 values, but there are 12 rows"),
    ("y ~ N(a + … + b x, 1)", "not clear what comes before"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
