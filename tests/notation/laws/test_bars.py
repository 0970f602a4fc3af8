"""The conditioning bar."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y | V = v ~ N(b v, 1); v = 2", "y ~ N(b*v, 1); v = 2"),
    ("y | x, b ~ N(b x, 1)", "y ~ N(b*x, 1)"),
    ("y | x; θ ~ N(b x, 1)", "y ~ N(b*x, 1)"),
    ("y | j = k ~ N(μ_k, σ_k²)", "y ~ N(μ[j], σ[j]^2)"),
]
REFUSED = [
    ("y | z ~ N(μ, 1)", "stands after the bar"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
