"""Distributions that are said in words."""

import pytest
from notation_cases import as_text, plain_form

_TWO_LEVELS = "y_ij = u_j + e_ij; u_j ~ N(0, τ²); e_ij ~ N(0, σ²)"
_REMARKS = (
    "; u_j and e_ij are independent",
    "; u_j ⊥ e_ij",
    ", independent of u_j",
    ", independently across i and j",
    ", all independent",
)
_ERRORS = (
    "where the e_i are independent N(0, σ²) random variables",
    "where the errors e_i are i.i.d. N(0, σ²)",
    "with e_i independent and identically distributed N(0, σ²)",
    "e_i has a N(0, σ²) distribution",
    "e_i follows a N(0, σ²) distribution",
    "e_i is distributed as N(0, σ²)",
    "e_i is drawn from N(0, σ²)",
)
BEFORE_AND_AFTER = [
    *((_TWO_LEVELS + remark, "y ~ N(u[j], σ^2); u[j] ~ N(0, τ^2)") for remark in _REMARKS),
    *((f"y_i = m + e_i, {law}", "y ~ N(m, σ^2)") for law in _ERRORS),
    (
        "y is normally distributed with mean a + b x and standard deviation s",
        "y ~ Normal(mean=a + b*x, sd=s)",
    ),
    (
        "Let y_1, …, y_n be a random sample from a normal distribution with mean μ and variance v.",
        "y ~ normal(mean=μ, var=v)",
    ),
    (
        "y_i = a + e_i, where e_i is Gaussian noise with zero mean and variance σ²",
        "y ~ Gaussian(mean=a, var=σ^2)",
    ),
    ("count has a Poisson distribution with mean exp(b x)", "count ~ Poisson(mean=exp(b*x))"),
    ("count has a binomial distribution with parameters 20 and p", "count ~ binomial(20, p)"),
    ("wait ~ Gamma with mean m and shape k", "wait ~ Gamma(k, k/m)"),
    (
        "wait is gamma distributed with shape parameter k, scale θ",
        "wait ~ gamma(shape=k, scale=θ)",
    ),
    ("y_i = a + s e_i; e_i has a standard logistic distribution", "y ~ Logistic(mu=a, s=s)"),
    ("y ~ Normal(the + with*x, has); is = the", "y ~ Normal(the + with*x, has); is = the"),
    ("wait has hazard h(wait) = λ", "wait ~ Exponential(λ); λ > 0"),
    ("share ~ uniform on (0, θ)", "share ~ Uniform(0, θ)"),
    ("count is discrete uniform on {0, …, 9}", "count ~ DiscreteUniform(0, 9)"),
    ("y ~ N(b d, 1), where d = 1 if x < 0 and d = 0 otherwise", "y ~ N(b*d, 1); d = x < 0"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
