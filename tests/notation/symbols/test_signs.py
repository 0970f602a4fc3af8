"""The small signs of mathematics."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("y_i ~ N(β^t X_i + (x_i)₊ + ReLU[b x_i], 1)", "y ~ N(βᵀ·X + max(x, 0) + max(b*x, 0), 1)"),
    ("y ~ N(A e^(-k x), 1)", "y ~ N(A*exp(-k*x), 1)"),
    ("y ~ N(b ‖X‖² + c |x| + √wait, 1)", "y ~ N(b*sum(X^2) + c*abs(x) + sqrt(wait), 1)"),
    ("y ~ N(a 1[x > 0] + b 𝟙(j = 2), 1)", "y ~ N(a*(x > 0) + b*(j == 2), 1)"),
    ("y ~ N(½ b (x - x̄) + c (x - 1)₊, 1).", "y ~ N(0.5*b*(x - mean(x)) + c*max(x - 1, 0), 1)"),
    ("X ~ N(μ, σ² I_3)", "X ~ N(μ, σ^2*I)"),
    ("log m = a + b log wait; y ~ N(m, 1)", "log(m) = a + b*log(wait); y ~ N(m, 1)"),
    ("hit ~ Bernoulli(inverse logit(β₁log(wait)))", "hit ~ Bernoulli(invlogit(β₁*log(wait)))"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
