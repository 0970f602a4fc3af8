"""A range is checked, and then kept or dropped."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "y_i ~ N(a_j, 1); a_1 = 0; a_j ~ N(0, 4), j = 2, 3",
        "y ~ N(a[j], 1); a[1] = 0; a[j] ~ N(0, 4)",
    ),
    ("y_i ~ N(μ, 1), i = 1, …, n", "y ~ N(μ, 1)"),
    ("y_i ~ N(μ, 1)   (i = 1, …, 12)", "y ~ N(μ, 1)"),
    ("w_k ~ N(0, 1), k = 1, …, d; y ~ N(w·X, 1)", "w[k] ~ N(0, 1); y ~ N(w·X, 1)"),
    (
        "K = 2; μ_k ~ N(0, 9), k = 1, …, K; z_i ~ Cat(π); y_i ~ N(μ_{z_i}, 1)",
        "K = 2; μ[k] ~ N(0, 9) for k in 1..2; z[i] ~ Cat(π); y ~ N(μ[z], 1)",
    ),
    (
        "y_t ~ N(Σ_{k=1}^{2} a_k y_{t-k} + Σ_{k=0}^{1} b_k x_{t-k}, 1)",
        "y[t] ~ N(sum(a[k]*y[t - k]) + sum(b[l]*x[t - l]), 1) for k in 1..2 for l in 0..1",
    ),
]
REFUSED = [
    ("y_i ~ N(μ, 1), i = 1, …, 10", "10 values, but there are 12 rows"),
    ("y ~ N(Σ_{k=1}^{2} w_k X_k, 1)", "X has 3 elements"),
    ("y ~ N(Σ_{i=1}^{n} b x_i, 1)", "no elements"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
