"""Ordered classes whose cuts have an index."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("P(grade = j) = Λ(α_j - β x) - Λ(α_{j-1} - β x)", "grade ~ OrderedLogistic(β*x, α)"),
    (
        "z_i = β x_i + u_i; u_i ~ N(0, 1); grade_i = j if α_{j-1} < z_i ≤ α_j, j = 1, …, 3; "
        "α_0 = -∞",
        "grade ~ OrderedProbit(β*x, α)",
    ),
    ("log(P(grade ≤ j)/P(grade > j)) = α_j - β x", "grade ~ OrderedLogistic(β*x, α)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
