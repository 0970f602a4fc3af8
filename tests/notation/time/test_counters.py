"""The row's letter as a number."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "y_t = α + β t + e_t; e_t ~ N(0, σ²)",
        "y[t] ~ N(α + β*row_number[t], σ^2); row_number[t] = row_number[t - 1] + 1; "
        "row_number[0] = 0",
    ),
    (
        "count_i ~ Po(a), i = 1, …, k; count_i ~ Po(b), i = k + 1, …, n; k ~ Uniform{1, …, n}",
        "count[i] ~ Po(where(row_number[i] <= k, a, b)); k ~ DiscreteUniform(1, 12); "
        "row_number[i] = row_number[i - 1] + 1; row_number[0] = 0",
    ),
]
REFUSED = [
    ("y ~ Normal(a + b*t, s)", "no line and no data"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
