"""Letters that touch."""

import pytest
from notation_cases import as_text, plain_form, refusal

import genstory as gs

BEFORE_AND_AFTER = [
    ("y_t ~ N(a₁y_{t-1} + ρx_{t-1}, 1)", "y[t] ~ N(a₁*y[t-1] + ρ*x[t-1], 1)"),
    ("countᵢ ~ Poisson(waitᵢθ)", "count ~ Poisson(wait*θ)"),
    ("y_i ~ N(exp(-(λx_i)^β), 1)", "y ~ N(exp(-(λ*x)^β), 1)"),
    ("y_i ~ N(a exp(-kx), 1)", "y ~ N(a*exp(-(k*x)), 1)"),
    ("y_i ~ N(axᵇ + (1 - p)ⁿ⁻¹, 1)", "y ~ N(a*x^b + (1 - p)^(n - 1), 1)"),
    ("y | w ~ N(Xw, 1); w_k ~ Laplace(0, 1)", "y ~ N(X·w, 1); w[k] ~ Laplace(0, 1)"),
    ("y ~ N(Xβ, 1)", "y ~ N(X·β, 1)"),
    ("y ~ N(β₀ + β₁x², 1)", "y ~ N(β₀ + β₁*x^2, 1)"),
    ("y_i ~ N(a + bx_i, σy²)", "y ~ N(a + b*x, σy^2)"),
    ("Δy_t ~ N(c, 1)", "y[t] - y[t-1] ~ N(c, 1)"),
    ("share ~ Beta(pθ, (1 - p)θ); 0 < p < 1", "share ~ Beta(p*θ, (1 - p)*θ); 0 < p < 1"),
    ("y_i ~ N(ρσ_Xσ_Y, σ_X² + σ_Y²)", "y ~ N(ρ*σ_X*σ_Y, σ_X^2 + σ_Y^2)"),
    (
        "du/dt = -βuv; dv/dt = βuv - γv; u(0) = 9; v(0) = 1; y ~ N(v(wait), 1)",
        "du/dt = -(β*u*v); dv/dt = β*u*v - γ*v; u(0) = 9; v(0) = 1; y ~ N(v(wait), 1)",
    ),
    ("dA/dt = -kA*A; A(0) = 1; y_i ~ N(A(1), 1)", "dA/dt = -kA*A; A(0) = 1; y ~ N(A(1), 1)"),
    ("dN/dt = k N; N(0) = 1; y ~ N(log N(2), 1)", "dN/dt = k*N; N(0) = 1; y ~ N(log(N(2)), 1)"),
    ("share_i ~ Beta(2pq, p + q)", "share ~ Beta(2*(p*q), p + q)"),
    ("y_i ~ N(β₁h(x_i), 1); h(x) = (x − 1)³₊", "y ~ N(β₁*max(x - 1, 0)^3, 1)"),
    (
        "y_t ~ N(∑_{i=0}^{2} β_i x_{t-i}, 1); β_i = a₀ + a₁i",
        "y[t] ~ N(sum(β[k]*x[t - k]), 1) for k in 0..2; β[k] = a₀ + a₁*k",
    ),
    ("wait_i ~ Gamma(ν₀, ν₀σ₀²)", "wait ~ Gamma(ν₀, ν₀*σ₀^2)"),
    (
        "y ~ N(α_j + β_grade + (αβ)_{j,grade}, 1)",
        "y ~ N(α[j] + β[grade] + αβ[j, grade], 1)",
    ),
    ("y \\sim N((\\alpha\\beta)_{j,grade}, 1)", "y ~ N(αβ[j, grade], 1)"),
    ("y_i ~ N(βXᵢ₁Xᵢ₂, 1)", "y ~ N(β*X[0]*X[1], 1)"),
]
REFUSED = [
    ("y ~ N(a + bx, 1)", "would be fitted as a parameter"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message


def test_an_interaction_keeps_its_brackets_in_latex():
    printed = gs.Story("y ~ N(α_j + β_grade + (αβ)_{j,grade}, 1)")._repr_latex_()
    assert plain_form(printed) == as_text("y ~ N(α[j] + β[grade] + αβ[j, grade], 1)")
