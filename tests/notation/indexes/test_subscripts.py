"""Which subscripts are indexes."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("y^(i) ~ N(wᵀX^(i) + b x^(i), 1)", "y ~ N(wᵀ·X + b*x, 1)"),
    ("y^{(n)} ~ N(a x^{(n)}, 1)", "y ~ N(a*x, 1)"),
    ("W_k^(i) ~ Bernoulli(π_k)", "W[k] ~ Bernoulli(π[k])"),
    ("hit ~ Bernoulli(p); x ~ N(μ_hit, 1)", "hit ~ Bernoulli(p); x ~ N(μ[hit], 1)"),
    ("y_i ~ N(β_{0j} + β_{AM} x_i, σ_y²)", "y ~ N(β_0[j] + β_AM*x, σ_y^2)"),
    ("y_i ~ N(β_hit hit_i, 1)", "y ~ N(β_hit*hit, 1)"),
    (
        "y_i ~ N(a_{school}, 1); a_{school} ~ N(0, σ_{school}²)",
        "y ~ N(a[school], 1); a[school] ~ N(0, σ_school^2)",
    ),
    ("y_i ~ N(μ_t if hit_i = 1 else μ_c, 1)", "y ~ N(where(hit == 1, μ_t, μ_c), 1)"),
    (
        "theta_i ~ Gamma(2, 2); count ~ Poisson(theta_i)",
        "theta[i] ~ Gamma(2, 2); count ~ Poisson(theta)",
    ),
    ("y ~ Normal(b_0 + b_x*x, sigma_j)", "y ~ Normal(b_0 + b_x*x, sigma_j)"),
    ("y_t ~ N(a (x_t - x_n), 1)", "y ~ N(a*(x - x_n), 1)"),
    ("y_i ~ N(a_{school[i]}, 1); a_u ~ N(0, 1)", "y ~ N(a[school], 1); a[school] ~ N(0, 1)"),
    ("y_i ~ N(b_school[i], 1); b_k ~ N(0, 1)", "y ~ N(b[school], 1); b[school] ~ N(0, 1)"),
    ("y_ij ~ N(τ_grade[i,j], 1)", "y ~ N(τ[grade], 1)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
