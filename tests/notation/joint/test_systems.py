"""Equations that are solved for their outcome."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y_t + a y_{t-1} = e_t; e_t ~ N(0, σ²)", "y[t] ~ N(-(a*y[t - 1]), σ^2)"),
    (
        "y_t = a + b wait_t + e_t; wait_t = y_t + x_t; e_t ~ N(0, σ²)",
        "y ~ Normal((a + b*x)/(1 - b), var=(1/(1 - b))^2*σ^2)",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


def test_a_joint_draw_whose_outcomes_move_each_other_is_refused():
    assert "move one another" in refusal("[y, x] ~ MvNormal([a*x, b*y], S)").message
