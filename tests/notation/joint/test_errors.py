"""Errors that are drawn together."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "y_i = a + u_i; x_i = b + v_i; (u_i, v_i) ~ N(0, Σ)",
        "[y, x] ~ MvNormal([mean_y, mean_x], Σ); mean_y = a; mean_x = b",
    ),
    (
        "y_i = b x_i + u_i; x_i = c wait_i + v_i; (u_i, v_i) ~ N(0, Σ)",
        "x ~ Normal(c*wait, var=σ_v^2); y ~ Normal(b*x + ρ*σ_u/σ_v*(x - c*wait), var=σ_u^2*(1 "
        "- ρ^2)); σ_v > 0; σ_u > 0; abs(ρ) < 1",
    ),
    (
        "y = a + u, observed if hit = 1; hit = 1[c x + v > 0]; (u, v) ~ N(0, [σ², ρσ; ρσ, 1])",
        "y ~ Normal(a, var=σ^2); hit ~ Bernoulli(Phi((c*x + ρ/σ*(y - a))/sqrt(1 - ρ^2))); σ > "
        "0; abs(ρ) < 1",
    ),
]
REFUSED = [
    ("y = a x + u; x = b y + v; (u, v) ~ N(0, Σ)", "joint law"),
    ("y = a + u; hit = 1[v > 0]; (u, v) ~ N(0, [[1, c], [c, τ²]])", "from its sign"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
