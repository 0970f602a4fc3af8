"""What π is."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y_i ~ N(k π wait_i², 1)", "y ~ N(k*3.141592653589793*wait^2, 1)"),
    (
        "hit_i ~ Bern(q_i); q_i = π + (1 - π) Φ(b x_i)",
        "hit ~ Bern(q); q = π + (1 - π)*Φ(b*x); π ~ Flat(); 0 < π and π < 1",
    ),
    ("y_i ~ N(exp(-x_i²/t), σ²)", "y ~ N(exp(-x^2/t), σ^2); t ~ Flat()"),
]
REFUSED = [
    ("y_i ~ N(a + π x_i, 1)", "no line and no data"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
