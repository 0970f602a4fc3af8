"""Lines for each value of j."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "y_{i,1} ~ N(a, 1); y_{i,2} ~ N(b, 1); y_{i,3} ~ N(0, 1)",
        "y ~ N(where(j == 1, a, where(j == 2, b, 0)), 1)",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
