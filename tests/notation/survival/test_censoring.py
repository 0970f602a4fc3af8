"""Censoring that is said apart from the time's line."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "wait_i ~ Exp(λ); hit_i = 1 if it failed, 0 if it is censored",
        "wait ~ Exp(λ) censored(right_if=hit == 0)",
    ),
    (
        "wait_i ~ Exp(λ); wait_i is right censored if hit_i = 1",
        "wait ~ Exp(λ) censored(right_if=hit == 1)",
    ),
    (
        "h_i(wait) = λ exp(β x_i); L = ∏_i h_i(wait_i)^{hit_i} S_i(wait_i)",
        "wait ~ Exponential(λ*exp(β*x)) censored(right_if=hit == 0); λ > 0",
    ),
    (
        "wait_i ~ N(μ, σ²); wait_i is observed only if wait_i > 0",
        "wait ~ N(μ, σ^2) truncated(lower=0)",
    ),
]
REFUSED = [
    ("wait ~ Exp(λ); y ~ N(0, 1); hit = 0 if censored", "which column is censored"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message


@pytest.mark.parametrize("survival", ["exp(-λ wait_i)", "e^{-wait_i λ}"])
def test_an_exponential_likelihood(survival):
    plain = "wait ~ Exponential(λ) censored(right_if=hit == 0)"
    assert plain_form(f"L(λ) = ∏_{{i=1}}^n λ^{{hit_i}} {survival}") == as_text(plain)
