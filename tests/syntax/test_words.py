"""Words and habits that are no part of the grammar."""

import pytest
from notation_cases import PANEL, as_text, plain_form

BEFORE_AND_AFTER = [
    ("b_1,k ~ N(0, 1); y ~ N(b_1 + k*x, sig[i])", "b_1, k ~ N(0, 1); y ~ N(b_1 + k*x, sig[i])"),
    ("y_i,t ~ N(φ y_i,t-1, 1)", "y[i, t] ~ N(φ*y[i, t - 1], 1)"),
    ("y_i ~ N(a_i,1); a_i ~ N(0,1)", "y[r] ~ N(a[i], 1); a[i] ~ N(0, 1)"),
    ("y ~ N(0, σ²(x)); σ²(x) = exp(b x)", "y ~ N(0, sqrt(exp(b*x))^2)"),
    ("y ~ N(0, σ²); τ = 1/σ² ~ Gamma(2, 1)", "y ~ N(0, σ^2); τ = 1/σ^2; 1/σ^2 ~ Gamma(2, 1)"),
    ("y ~ N(0, σ²); p(σ²) propto 1/σ²", "y ~ N(0, σ^2); σ^2 ~ density_of_sigma_2()"),
    ("y ~ N(0, σ²); σ² ~ Γ⁻¹(2, 1)", "y ~ N(0, σ^2); σ^2 ~ InverseGamma(2, 1)"),
    (
        r"\text{count} \sim \mathcal{P}(\lambda x^2) \\ \lambda \sim \mathcal{G}a(2, 1)",
        "count ~ Poisson(λ*x^2); λ ~ Ga(2, 1)",
    ),
    ("y ~ N(L∞(1 - exp(-k t)), 1)", "y ~ N(L_inf*(1 - exp(-k*t)), 1)"),
    (
        "[y | μ] = normal(y | μ, 1); [μ] = normal(μ | 0, 2)",
        "y ~ normal(μ, 1); μ ~ normal(0, 2)",
    ),
    ("y ~ N(w'X, 1); X ∈ ℝᴰ and w ∈ ℝᴰ", "y ~ N(wᵀ·X, 1)"),
    ("y ~ N(b ln² wait + sin^2(x), 1)", "y ~ N(b*ln(wait)^2 + sin(x)^2, 1)"),
    ("Pr(yᵢ) = Norm_{yᵢ}[μ, σ²]", "y[r] ~ Norm(μ, σ^2)"),
    ("f(·) ~ GP(0, RBF(2)); y ~ N(f(x), 1)", "f ~ GP(0, RBF(2)); y ~ N(f(x), 1)"),
    (
        "y \\sim N(X·\\left[\\begin{array}{c} a \\\\ b \\\\ c \\end{array}\\right], 1)",
        "y ~ N(X·[a, b, c], 1)",
    ),
    ("y ~ N(b*|x|, 1)", "y ~ N(b*abs(x), 1)"),
    ("y ~ N(a + b x, 1); 0 < a, b < 1", "y ~ N(a + b*x, 1); 0 < a < 1; b < 1 and 0 < b"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed, PANEL) == as_text(plain)
