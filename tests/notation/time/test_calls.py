"""Time in round brackets."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("y(t) ~ N(a + b y(t-1) + c x(t), σ²)", "y[t] ~ N(a + b*y[t - 1] + c*x[t], σ^2)"),
    (
        "N(t+1) ~ Normal(r N(t), q); y(t) ~ Normal(N(t), s); N(1) = 3",
        "N[t + 1] ~ Normal(r*N[t], q); y[t] ~ Normal(N[t], s); N[1] = 3",
    ),
    ("y(t) ~ N(b y(t-1) + c x(t-1), σ²)", "y[t] ~ N(b*y[t - 1] + c*x[t - 1], σ^2)"),
    ("y(t) = a + c x(t-2) + ε(t); ε(t) ~ N(0, σ²)", "y[t] ~ N(a + c*x[t - 2], σ^2)"),
    ("y(t) ~ N(-x(t-1) + b/x(t-2)^2, σ²)", "y[t] ~ N(-x[t - 1] + b/x[t - 2]^2, σ^2)"),
    ("y(x) = a + b x + ε(x); ε(x) ~ N(0, σ²)", "y ~ N(a + b*x, σ^2)"),
    ("y_i ~ N(α_j(i), 1)", "y ~ N(α[j], 1)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


def test_a_function_of_time_has_a_value_before_the_first_row():
    typed = "y(t) ~ N(F(t) - F(t-1), 1); F(t) = k t²"
    data = {"y": [1.0, 2.0, 4.0], "t": [1, 2, 3]}
    assert plain_form(typed, data) == as_text("y ~ N(k*t^2 - k*(t - 1)^2, 1)")
