"""Densities that are put together."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "P(count = 0) = p + (1 - p) Poisson(0 | λ); P(count) = (1 - p) Poisson(count | λ), "
        "count > 0",
        "count ~ Mixture([p, 1 - p], [Point(0), Poisson(λ)])",
    ),
    ("f(wait) = g(wait)/∫_0^∞ g(u) du; g(u) = u exp(-b u)", "wait ~ Gamma(2, b)"),
]
REFUSED = [
    ("P(count = 0) = p; P(count = k) = e^(-λ) λ^k/k!, k = 1, 2, …", "mass"),
    ("f(y) = ∫ exp(u) du", "both limits"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
