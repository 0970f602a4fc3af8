"""States that the outcome's own shock moves."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "y_t = l_{t-1} + e_t; l_t = l_{t-1} + α e_t; e_t ~ N(0, σ²)",
        "y[t] ~ N(l[t-1], σ^2); l[t] = l[t-1] + α*e[t]; e[t] = y[t] - l[t-1]; l[0] ~ Flat()",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
