"""Arguments that books order or scale in several ways."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("count_i ~ Binomial(p, 20)", "count ~ Binomial(20, p)"),
    ("count ~ B(20, p)", "count ~ Binomial(20, p)"),
    ("share ~ B(a, b)", "share ~ Beta(a, b)"),
    (
        "count_i ~ BetaBinomial(20, p, θ)",
        "count ~ BetaBinomial(20, p*θ, (1 - p)*θ); 0 < p and p < 1; θ > 0",
    ),
    ("count_i ~ ZIP(λ, π)", "count ~ Mixture([π, 1 - π], [Point(0), Poisson(λ)])"),
    ("wait_i ~ G(μ, ν)", "wait ~ Gamma(ν, ν/μ)"),
    ("count_i ~ NB(5, p)", "count ~ NegativeBinomial(n=5, p=p)"),
    ("count ~ NegBin(μ = exp(b x), k)", "count ~ NegBin(μ=exp(b*x), k=k)"),
    ("count ~ ZINB(μ, p, k)", "count ~ Mixture([p, 1 - p], [Point(0), NegativeBinomial(μ, k)])"),
]
REFUSED = [
    ("count_i ~ ZIP(ψ, λ)", "not a distribution"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
