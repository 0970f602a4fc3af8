"""Means and variances beside a law."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("E(count | x) = exp(a + b x); count | x ~ Poisson", "μ = exp(a + b*x); count ~ Poisson(μ)"),
    (
        "count_i ~ NB(μ, k); E(count_i) = μ; var(count_i) = μ + μ²/k",
        "count ~ NegativeBinomial(μ, k)",
    ),
    ("count_i ~ NB(μ, α); var(count_i) = μ (1 + α μ)", "count ~ NegativeBinomial(μ, 1/α)"),
    ("wait_i ~ Gamma(a, b); E(wait_i) = a b", "wait ~ Gamma(a, scale=b)"),
    ("y ~ N(E[y | x], σ²); E[y | x] = a + b x", "y ~ N(μ, σ^2); μ = a + b*x"),
    (
        "count ~ ZIP(μ, p); E(count) = (1 - p) μ",
        "count ~ Mixture([p, 1 - p], [Point(0), Poisson(μ)])",
    ),
]
REFUSED = [
    ("count_i ~ Poisson(μ); var(count_i) = φ μ", "not known to agree"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
