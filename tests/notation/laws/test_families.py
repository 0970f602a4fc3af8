"""Families as books write them."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y ~ N(m; s²)", "y ~ N(m, s^2)"),
    ("y ~ StudentT(4; m, s)", "y ~ StudentT(4, m, s)"),
    ("y ~ t_4(μ, σ²); σ ~ Half-Cauchy(0, 5)", "y ~ StudentT(4, μ, σ); σ ~ HalfCauchy(5)"),
    ("y ~ N(0, σ²); σ² ~ Inv-χ²(4, 3)", "y ~ N(0, σ^2); σ^2 ~ InverseGamma(2, 6)"),
    ("wait ~ χ²_ν", "wait ~ χ2(ν)"),
    ("y ~ N(μ, 1); μ ~ N(0, 1) I(μ > 0)", "y ~ N(μ, 1); μ ~ N(0, 1) truncated(0, inf)"),
    (
        "X ~ N_3(μ, Σ); (μ, Σ) ~ NIW(0, 2, I, 5)",
        "X ~ N(μ, Σ); Σ ~ InverseWishart(5, I); μ ~ MvNormal(0, Σ/2)",
    ),
    ("wait ~ LogNormal(μ, σ²)", "wait ~ LogNormal(μ, var=σ^2)"),
    ("p(y | x) = T(y | b x, σ², 4)", "y ~ StudentT(4, b*x, σ)"),
    ("wait ~ N(μ, 1), truncated below at 0", "wait ~ N(μ, 1) truncated(lower=0)"),
    ("wait ~ N(μ, 1) truncated to [0, ∞)", "wait ~ N(μ, 1) truncated(0, inf)"),
    ("y ~ N(μ, σ² = 4)", "y ~ N(μ, var=4)"),
    ("hit ~ bernoulli_logit(a + b*x)", "hit ~ Bernoulli(sigmoid(a + b*x))"),
    ("count ~ binomial_logit(20, a + b*x)", "count ~ Binomial(20, sigmoid(a + b*x))"),
    ("count ~ poisson_log(a + b*x)", "count ~ Poisson(exp(a + b*x))"),
    ("count ~ neg_binomial_2(m, phi)", "count ~ NegativeBinomial(m, phi)"),
    ("count ~ neg_binomial_2_log(b*x, phi)", "count ~ NegativeBinomial(exp(b*x), phi)"),
    ("grade ~ categorical_logit([0, a, b])", "grade ~ Categorical(softmax([0, a, b]))"),
    ("wait ~ log normal(μ, 1)", "wait ~ `log-normal`(μ, 1)"),
    ("wait ~ Exp(λ), right-censored if hit = 0", "wait ~ Exp(λ) censored(right_if=hit == 0)"),
    ("wait ~ Exp(λ), left censored if hit = 1", "wait ~ Exp(λ) censored(left_if=hit == 1)"),
]
REFUSED = [
    ("count ~ Poisson_0(m)", "Poisson_0"),
    ("hit ~ Bernoulli_probit(a + b*x)", "Bernoulli_probit"),
    ("y ~ Normal_prec(m, t)", "Normal_prec"),
    ("wait ~ Gamma_inv(a, b)", "Gamma_inv"),
    ("y ~ t_4(μ, s)", "a scale or its square"),
    ("y ~ N(θ, 1); θ ~ B(2, 3)", "two families"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
