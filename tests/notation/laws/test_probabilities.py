"""A probability or a density on the left."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("P(hit = 1 | x) = σ(b x)", "hit ~ Bernoulli(σ(b*x))"),
    ("P(hit = 0) = q", "hit ~ Bernoulli(1 - q)"),
    ("P(grade = 1) = q", "(grade == 1) ~ Bernoulli(q)"),
    ("logit P(hit = 1) = b x", "logit(p) = b*x; hit ~ Bernoulli(p)"),
    ("P(grade = k | X) ∝ exp(w_k·X)", "grade ~ Categorical(softmax(w[k]·X))"),
    ("logit P(grade ≤ k) = α_k - β x", "grade ~ OrderedLogistic(β*x, α)"),
    ("p(θ) = Beta(θ; 2, 3); p(hit | θ) = ∏_i Bern(hit_i | θ)", "θ ~ Beta(2, 3); hit ~ Bern(θ)"),
]
REFUSED = [
    ("p(θ) = Beta(φ | 2, 3); hit ~ Bernoulli(θ)", "another name"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
