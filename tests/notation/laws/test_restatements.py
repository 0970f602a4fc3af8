"""What a book says twice."""

import pytest
from notation_cases import DATA, as_text, plain_form

BEFORE_AND_AFTER = [
    ("wait ~ Exp(m); S(wait) = exp(-wait/m)", "wait ~ density_of_wait(m)"),
    (
        "f(y) = p φ(y; a, 1) + (1 - p) φ(y; b, 1)",
        "y ~ Mixture([p, 1 - p], [Normal(a, 1), Normal(b, 1)])",
    ),
    ("logit P(hit = 1 | X = x) = βᵀx", "logit(p) = βᵀ·X; hit ~ Bernoulli(p)"),
    ("logit(q) = b wait, where q = P(hit = 1)", "logit(q) = b*wait; hit ~ Bernoulli(q)"),
    ("count ~ Poisson(μ); log E(count | X) = X β", "count ~ Poisson(μ); log(μ) = X·β"),
    ("wait ~ f(wait; λ); f(wait; λ) ∝ exp(-λ wait), wait > 0", "wait ~ Exponential(λ)"),
    (
        "y_i ~ N(p + q wait_i + r funding_i, 1); p + q + r = 1",
        "y ~ N(p + q*wait + r*funding, 1); r = 1 - (p + q); 0 < p < 1; 0 < q < 1; p + q < 1",
    ),
    (
        "hit ~ Bern(p); odds = p/(1 - p); log(odds) = b wait",
        "hit ~ Bern(p); log(p/(1 - p)) = b*wait",
    ),
    ("π_k = P(grade = k); log(π_k/π_K) = a_k", "grade ~ Categorical(softmax([a_1, a_2, 0]))"),
    ("y = u; wait = v; u ~ N(0, 1); v ~ N(0, s²); cov(u, v) = 0", "y ~ N(0, 1); wait ~ N(0, s^2)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    without_x = {name: values for name, values in DATA.items() if name != "x"}
    assert plain_form(typed, without_x) == as_text(plain)
