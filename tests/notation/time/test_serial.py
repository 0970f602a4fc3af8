"""Errors that are correlated within a unit."""

import pytest
from notation_cases import PANEL, as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "y_it = a + e_it; e_it ~ N(0, σ²); cor(e_it, e_is) = ρ^|t - s|",
        "y[i, t] ~ Normal(a + ρ*(y[i, t - 1] - a), var=σ^2*(1 - ρ^2)); y[i, 1] ~ Normal(a, "
        "var=σ^2); abs(ρ) < 1",
    ),
    (
        "y_it = b x_it + e_it; e_i ~ N(0, Σ); Σ_ts = σ² ρ^|t - s|",
        "y[i, t] ~ Normal(b*x + ρ*(y[i, t - 1] - b*x[i, t - 1]), var=σ^2*(1 - ρ^2)); y[i, 1] "
        "~ Normal(b*x, var=σ^2); abs(ρ) < 1",
    ),
]
REFUSED = [
    ("y_it = a + e_it; e_it ~ N(0, σ²); cor(e_it, e_is) = ρ", "correlation is not known"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed, PANEL) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed, PANEL).message
