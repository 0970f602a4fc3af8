"""Cases are one line."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("X | hit = 0 ~ N(μ_0, Σ); X | hit = 1 ~ N(μ_1, Σ)", "X ~ N(μ[hit], Σ)"),
    (
        "y ~ Normal(a, s²) if x > 0; y ~ Normal(b, r²) otherwise",
        "y ~ Normal(where(x > 0, a, b), where(x > 0, s, r)^2)",
    ),
    (
        "m = a if x < 0, b if x < 1, c otherwise; y ~ N(m, 1)",
        "m = where(x < 0, a, where(x < 1, b, c)); y ~ N(m, 1)",
    ),
    (
        "wait | hit = 1 ~ Exp(λ); wait | hit = 0 ~ Gamma(a, b)",
        "wait ~ Mixture([hit == 1, 1 - (hit == 1)], [Exp(λ), Gamma(a, b)])",
    ),
    (
        "count = 0 with probability p\ncount ~ Poisson(λ) with probability 1 - p",
        "count ~ Mixture([p, 1 - p], [Point(0), Poisson(λ)])",
    ),
    (
        "z_i ~ Bern(p); count_i | z_i = 0 ~ δ_0; count_i | z_i = 1 ~ Po(λ)",
        "count ~ Mixture([1 - p, p], [Point(0), Po(λ)])",
    ),
]
REFUSED = [
    ("y | j = 1 ~ N(a, 1); y | j = 2 ~ N(b, 1)", "no case for 3"),
    ("y ~ N(a, 1) if x < c", "no case but"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
