"""Several equals signs on one line."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("hit ~ Bern(p); L = log(p/(1 - p)) = b x", "hit ~ Bern(p); log(p/(1 - p)) = b*x"),
    ("logit(p) = log(p/(1 - p)) = b x; hit ~ Bernoulli(p)", "logit(p) = b*x; hit ~ Bernoulli(p)"),
    ("E(y) = μ = b x; y ~ N(μ, 1)", "μ = b*x; y ~ N(μ, 1)"),
    ("P(hit = 1) = p = σ(b x)", "hit ~ Bernoulli(p); p = σ(b*x)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
