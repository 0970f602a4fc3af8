"""One draw of a Multinomial."""

import pytest
from notation_cases import as_text, plain_form, refusal

COUNTS = {"y": [125, 18, 20, 34]}
BEFORE_AND_AFTER = [
    (
        "(y_1, y_2, y_3, y_4) ~ Multinomial(197; 1/2 + θ/4, (1 - θ)/4, (1 - θ)/4, θ/4)",
        "y ~ Multinomial(197, [1/2 + θ/4, (1 - θ)/4, (1 - θ)/4, θ/4])",
    ),
    ("y ~ Multinomial(197, p)", "y ~ Multinomial(197, p)"),
]
REFUSED = [
    ("y ~ Multinomial(200, p)", "one number a row"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed, COUNTS) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed, COUNTS).message
