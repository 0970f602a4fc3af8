"""A hidden draw that is seen through thresholds."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "z_i ~ N(b x_i, 1); grade_i = 3 if z_i > d, 2 if c < z_i ≤ d, 1 if z_i ≤ c",
        "grade ~ Categorical([Phi(c - b*x), Phi(d - b*x) - Phi(c - b*x), 1 - Phi(d - b*x)]); c < d",
    ),
    ("z ~ N(b x, 1); hit = 1[z > 0]", "hit ~ Bernoulli(Phi(b*x))"),
    ("z ~ Normal(b*x, 2); hit ~ Bernoulli(z < 1)", "hit ~ Bernoulli(Phi((1 - b*x)/2))"),
    (
        "T_i ~ Weibull(k, s); hit_i = 1[T_i > wait_i]",
        "hit ~ Bernoulli(1 - Weibull_cdf(wait, k, s))",
    ),
    ("z = b x + ε; ε ~ N(0, σ²); count = max(0, z)", "count ~ N(b*x, σ^2) censored(0, inf)"),
    (
        "T_i ~ Exp(λ); wait_i = min(T_i, C_i); hit_i = I(T_i ≤ C_i)",
        "wait ~ Exp(λ) censored(right_if=hit == 0)",
    ),
    (
        "z ~ N(b x, 1); grade = 1 if z ≤ c, 2 if c < z ≤ d, 3 otherwise",
        "grade ~ Categorical([Phi(c - b*x), Phi(d - b*x) - Phi(c - b*x), 1 - Phi(d - b*x)]); c < d",
    ),
    (
        "log T_i = μ + σ Z_i; Z_i ~ N(0, 1); wait_i = T_i ∧ C_i; hit_i = I(T_i ≤ C_i)",
        "log(wait) ~ Normal(μ, var=σ^2) censored(right_if=hit == 0)",
    ),
    ("count_i = max(0, b x_i + u_i); u_i ~ N(0, σ²)", "count ~ N(b*x, σ^2) censored(0, inf)"),
    (
        "z_i ~ N(μ, σ²); share_i = 0 if z_i ≤ 0, z_i if 0 < z_i < 1, 1 if z_i ≥ 1",
        "share ~ N(μ, σ^2) censored(0, 1)",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
