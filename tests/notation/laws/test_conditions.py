"""Conditions at the end of a line that is rewritten away."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("y_i = e_i; e_i ~ N(0, σ²), σ < 2", "y ~ N(0, σ^2); σ < 2"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
