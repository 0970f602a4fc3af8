"""The letters of classes."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("P(grade = i | X) ∝ exp(w_iᵀX)", "grade ~ Categorical(softmax(w[k]ᵀ·X))"),
    ("z_i ~ Cat(π); y_i ~ N(μ_{z_i}, 1); K = 2", "z[i] ~ Cat(π); y ~ N(μ[z], 1); K = 2"),
    (
        "P(s_1 = i) = 1/2; P(s_t = j | s_{t-1} = i) = A_ij; y_t | s_t = i ~ N(μ_i, 1)",
        "s[t] ~ Categorical(A[s[t - 1]]); y[t] ~ N(μ[s[t]], 1)",
    ),
    ("W_ni | hit_n = c ~ Bernoulli(θ_ic)", "W[k] ~ Bernoulli(θ[k, hit])"),
    (
        "p(grade = c) = π_c; p(X | grade = c) = N(X | μ_c, Σ)",
        "grade ~ Categorical(π); X ~ N(μ[grade], Σ)",
    ),
    (
        "grade ~ Multinomial(φ_1, …, φ_c); φ_i = exp(a_i x)/Σ_l exp(a_l x), i = 1, …, c",
        "grade ~ Categorical(φ); φ[k] = exp(a[k]*x)/sum(exp(a[l]*x))",
    ),
    (
        "y_t ~ N(μ_{s_t}, 1); P(s_t = k | s_{t−1} = l) = p_lk; P(s₁ = 1) = P(s₁ = 2) = 1/2",
        "y[t] ~ N(μ[s[t]], 1); s[t] ~ Categorical(p[s[t - 1]])",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
