"""A story's own functions are written out."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("f(u) = a·u/(b + u); y ~ N(f(wait), 1)", "y ~ N(a·wait/(b + wait), 1)"),
    (
        "g(z) = 1/(1 + e^(-z)); h(u) = g(b u); hit ~ Bernoulli(h(x))",
        "hit ~ Bernoulli(1/(1 + exp(-(b*x))))",
    ),
    ("logit(p(x)) = b x; hit ~ Bernoulli(p(x))", "logit(p) = b*x; hit ~ Bernoulli(p)"),
    ("y ~ N(f(x), 1); f(u) = a + b u and 0 < b < 1", "y ~ N(a + b*x, 1); 0 < b < 1"),
]
REFUSED = [
    ("f(u) = f(u) + 1; y ~ N(f(x), 1)", "calls itself"),
    ("f(u) = u; y ~ N(f(x, 1), 1)", "does not take these"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
