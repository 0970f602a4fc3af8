"""Ranges that pick rows."""

import pytest
from notation_cases import PANEL, as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "count_it ~ Poisson(a), t = 1, …, 2; count_it ~ Poisson(b), t = 3, …, 4",
        "count[n] ~ Poisson(where(t >= 1 and t <= 2, a, b))",
    ),
    ("count_it ~ Poisson(a), t = 2, …, 4", "count[n] ~ Poisson(a) weighted(t >= 2)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed, PANEL) == as_text(plain)
