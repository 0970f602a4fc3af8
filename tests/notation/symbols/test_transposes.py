"""A raised T."""

import pytest
from notation_cases import DATA, as_text, plain_form

BEFORE_AND_AFTER = [
    ("y ~ Normal(w^TX, 1)", "y ~ Normal(wᵀ·X, 1)"),
    ("y ~ Normal(w^T*X + b, 1)", "y ~ Normal(wᵀ·X + b, 1)"),
    ("y_i ~ N(w^TX_i + b, 1)", "y ~ N(wᵀ·X + b, 1)"),
    (r"y_i \sim N(\theta^TX_{i}, 1)", "y ~ N(θᵀ·X, 1)"),
    ("y ~ Normal(X^Tw + 2*X*v^T, 1)", "y ~ Normal(Xᵀ·w + 2*X·vᵀ, 1)"),
    ("y^(i) ~ N(w^TX^(i), 1)", "y ~ N(wᵀ·X, 1)"),
    ("y_i ~ N(w^{T}X_i, 1)", "y ~ N(wᵀ·X, 1)"),
    ("y_i ~ N(w^Tφ(x_i), 1); φ(x) = (1, x, x²)", "y ~ N(wᵀ·[1, x, x^2], 1)"),
    ("y ~ Normal(wX + b, 1)", "y ~ Normal(w·X + b, 1)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


def test_a_column_called_t_is_a_power():
    data = DATA | {"T": DATA["wait"]}
    assert plain_form("y_i ~ N(a^T*x_i, 1)", data) == as_text("y ~ N(a^T*x, 1)")
