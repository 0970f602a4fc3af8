"""A row or a column of a table, pinned."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "y ~ N(γ_{j,grade}, 1); γ_{1,grade} = γ_{j,1} = 0",
        "y ~ N(γ[j, grade], 1); γ[1, k] = 0; γ[k, 1] = 0",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
