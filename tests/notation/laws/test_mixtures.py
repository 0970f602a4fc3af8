"""Sums of laws."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y ~ π N(a, 1) + (1 - π) N(b, 1)", "y ~ Mixture([π, 1 - π], [N(a, 1), N(b, 1)])"),
    ("count ~ p δ_0 + (1 - p) Poisson(λ)", "count ~ Mixture([p, 1 - p], [Point(0), Poisson(λ)])"),
    ("y ~ w_1 N(a, 1) + w_2 N(b, 1)", "y ~ Mixture(w, [N(a, 1), N(b, 1)])"),
    ("y ~ Σ_{k=1}^{2} π_k N(μ_k, 1)", "y ~ Mixture(π[k], [N(μ[1], 1), N(μ[2], 1)]) for k in 1..2"),
]
REFUSED = [
    ("y ~ N(a, 1) + N(b, 1)", "nor a weighted sum"),
    ("y ~ Σ_k π_k N(μ_k, 1)", "how many components"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
