"""Logits against a baseline."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    (
        "log(P(grade = k)/P(grade = K)) = α_k + β_k x, k = 1, …, K - 1",
        "grade ~ Categorical(softmax([α_1 + β_1*x, α_2 + β_2*x, 0]))",
    ),
    (
        "ln[P(grade = 2)/P(grade = 1)] = a + b x; ln[P(grade = 3)/P(grade = 1)] = c",
        "grade ~ Categorical(softmax([0, a + b*x, c]))",
    ),
    (
        "log(π_j(x)/π_1(x)) = α_j + β x; π_j(x) = P(grade = j | x)",
        "grade ~ Categorical(softmax([0, α_2 + β*x, α_3 + β*x]))",
    ),
    (
        "P(grade = c) = exp(X'β_c)/(1 + exp(X'β₂) + exp(X'β₃)); β₁ = 0",
        "grade ~ Categorical(softmax([0, Xᵀ·β_2, Xᵀ·β_3]))",
    ),
    (
        "P(grade = k) = e^{a_k x}/(1 + Σ_{l=1}^{K-1} e^{a_l x}), k = 1, …, K-1",
        "grade ~ Categorical(softmax([a_1*x, a_2*x, 0]))",
    ),
    (
        "log(P(grade = k + 1)/P(grade = k)) = a_k",
        "grade ~ Categorical(softmax([0, a_1, a_1 + a_2]))",
    ),
]
REFUSED = [
    ("log(P(grade = 2)/P(grade = 1)) = a + b x", "do not cover the classes"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
