"""A formula that is a known family's kernel is that family."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("p(θ) ∝ θ^2 (1 - θ)^2; hit ~ Bernoulli(θ)", "θ ~ Beta(3, 3); hit ~ Bernoulli(θ)"),
    ("p(λ) ∝ λ^3 e^{-2λ}; count ~ Poisson(λ)", "λ ~ Gamma(4, 2); count ~ Poisson(λ)"),
    ("p(σ²) ∝ (σ²)^{-3} exp(-1/σ²); y ~ N(0, σ²)", "σ^2 ~ InverseGamma(2, 1); y ~ N(0, σ^2)"),
    ("p(w) ∝ exp(-2 ‖w‖²); y ~ N(w·X, 1)", "w ~ Normal(0, var=0.25); y ~ N(w·X, 1)"),
    ("p(y | μ, σ) ∝ exp(-(y - μ)²/2σ²)", "y ~ Normal(μ, var=σ^2)"),
    ("p(wait | λ) = λ e^{-λ wait}, wait > 0", "wait ~ Exponential(λ)"),
    ("P(count = k) = e^{-λ} λ^k/k!", "count ~ Poisson(λ)"),
    ("p(hit | μ) = μ^hit (1 - μ)^(1 - hit)", "hit ~ Bernoulli(μ)"),
    ("p(μ) ∝ 1; y ~ N(μ, 1)", "μ ~ Flat(); y ~ N(μ, 1)"),
    ("P(sign | x) = σ(sign b x)", "sign ~ Bernoulli(σ(1*b*x))"),
    ("h(wait | x) = exp(b x)", "wait ~ Exponential(exp(b*x))"),
    ("p(w) ∝ exp(-2 ‖w‖₁); y ~ N(w·X, 1)", "w ~ Laplace(0, 0.5); y ~ N(w·X, 1)"),
    ("p(w) ∝ exp(-½ wᵀw); y ~ N(w·X, 1)", "w ~ Normal(0, var=1); y ~ N(w·X, 1)"),
]
REFUSED = [
    ("p(count | θ) ∝ θ^count (1 - θ)^(20 - count)", "needs the values"),
    ("p(θ) = 3θ(1 - θ), 0 < θ < 1; hit ~ Bernoulli(θ)", "mass 0.5"),
    ("p(share | θ) = share^θ, 0 < share < 1", "at θ = "),
    ("p(y | θ) ∝ 1 + θ y²", "no finite, positive mass"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
