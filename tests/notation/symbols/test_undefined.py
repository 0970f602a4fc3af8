"""A letter before a bracket: a function that is not defined, or a factor."""

import pytest
from notation_cases import as_text, plain_form, refusal


@pytest.mark.parametrize(
    ("typed", "letter"),
    [
        ("hit_i ~ Bernoulli(θ(w^T X_i))", "θ"),
        ("hit_i ~ Bernoulli(S(a + b x_i)); a, b ~ N(0, 1)", "S"),
        ("count_i ~ Poisson(g^{-1}(a + b x_i))", "g"),
        ("y_i ~ N(a + c K((x_i - m)/h), 1)", "K"),
        (r"y_i \sim N(a + \lambda\left(X_i' \gamma\right), 1)", "λ"),
    ],
)
def test_a_function_is_refused(typed, letter):
    error = refusal(typed)
    assert error.message.startswith(f"{letter} has no line")
    assert not error.rewrites


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("y_i ~ N(a(x_i - b), 1)", "y ~ N(a*(x - b), 1)"),
        ("y_i ~ N(a(1 + b x_i), 1)", "y ~ N(a*(1 + b*x), 1)"),
        ("y_i ~ N(a(θ_j - b), 1); θ_j ~ N(0, 1)", "y ~ N(a*(θ[j] - b), 1); θ[j] ~ N(0, 1)"),
        ("y_i ~ N(exp(-k(x_i - b)), 1)", "y ~ N(exp(-k*(x - b)), 1)"),
        ("y_i ~ N(s (a + b x_i), 1)", "y ~ N(s*(a + b*x), 1)"),
        ("y_i ~ N(s(a + b x_i), s²)", "y ~ N(s*(a + b*x), s^2)"),
        ("y_i ~ N(s(a + b x_i), 1); s ~ Exp(1)", "y ~ N(s*(a + b*x), 1); s ~ Exp(1)"),
    ],
)
def test_a_factor_stays(typed, plain):
    assert plain_form(typed) == as_text(plain)
