"""Closed forms are found by meaning, and never where there is none."""

import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, stats

import genstory as gs

RNG = np.random.default_rng(0)
SMALL = {
    "k": [2, 0, 5],
    "n": [4, 3, 9],
    "y": [1.2, 0.4, 3.1],
    "x": [0.5, 1.5, 2.5],
    "z": [1, 0, 1],
    "g": ["a", "b", "a"],
}
X, GROUP = RNG.normal(size=(30, 2)), np.arange(30) % 3
Y = X @ [1, -2] + GROUP + RNG.normal(size=30)
ROWS = {"x": X, "u": X[:, 0], "y": Y, "g": np.array(list("abc"))[GROUP]}


def exact(text, data=SMALL, **options):
    return gs.Story(text, **options).exact(data)


@pytest.mark.parametrize(
    ("text", "name", "label"),
    [
        ("p ~ Uniform(0, 1); z ~ Bernoulli(p)", "p", "Beta(3, 2)"),
        ("p ~ Beta(2, 5); q = 1 - p; z ~ Bernoulli(q)", "p", "Beta(3, 7)"),
        ("p ~ Beta(2, 5); q = 1 - p; z ~ Bernoulli(q)", "q", "Beta(7, 3)"),
        ("p ~ Beta(1, 1); z ~ Bernoulli(p) weighted(n)", "p", "Beta(14, 4)"),
        ("p ~ Beta(1, 1); z ~ Bernoulli(p); k ~ Binomial(n, 1 - p)", "p", "Beta(12, 9)"),
        ('z ~ Bernoulli(where(g == "a", p, 1 - p))', "p", "Beta(4, 1)"),
        ('z ~ Bernoulli(where(g == "a", p, q))', "q", "Beta(1, 2)"),
        ("g ~ Categorical([p, 1 - p])", "p", "Beta(3, 2)"),
        ("p ~ Beta(2, 2) truncated(0, 1); z ~ Bernoulli(p)", "p", "Beta(4, 3)"),
        ("r ~ Exponential(2); k ~ Poisson(r)", "r", "Gamma(8, 5)"),
        ("r ~ ChiSquared(4); k ~ Poisson(r*x/2)", "r", "Gamma(9, 2.75)"),
        ("r ~ Gamma(2, scale=4); r > 0; y ~ Exponential(scale=1/r)", "r", "Gamma(5, 4.95)"),
        ("r ~ Gamma(2, 1); y ~ Exponential(r) censored(right_if=z)", "r", "Gamma(3, 5.7)"),
        ("r ~ Gamma(2, 1); y ~ Exponential(r) censored(0, 3.1)", "r", "Gamma(4, 5.7)"),
        ("r ~ Gamma(2, 1); y ~ Normal(0, 1/sqrt(r))", "r", "Gamma(3.5, 6.605)"),
        ("s^2 ~ InverseGamma(2, 1); y ~ Normal(0, s)", "s", "√InverseGamma(3.5, 6.605)"),
        ("k ~ Poisson(r)", "r", "Gamma(8, 3)"),
        (
            "v ~ InverseGamma(2, 1); y ~ Normal(0, sd=z*sqrt(v) + (1 - z))",
            "v",
            "InverseGamma(3, 6.525)",
        ),
        ("y ~ Uniform(0, end)", "end", "Pareto(2, 3.1)"),
        ("end ~ Pareto(2, 4); y ~ Uniform(0, 2*end)", "end", "Pareto(5, 4)"),
        ("log(y) ~ Normal(m, 1)", "m", "Normal(0.1325, 0.5774)"),
        (
            "m ~ Normal(0, 1); z ~ Bernoulli(sigmoid(w*y)); y ~ Normal(m, 1)",
            "m",
            "Normal(1.175, 0.5)",
        ),
    ],
)
def test_solved_however_it_is_spelled(text, name, label):
    assert exact(text).labels[name] == label


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("m ~ Gamma(2, 1); y ~ Normal(m, precision=m)", "mean"),
        ("m ~ Normal(1, 1); y ~ Normal(m, abs(m))", "also in the spread"),
        ("m ~ Gamma(2, 1); k ~ Poisson(m + 1)", "not conjugate"),
        ("m ~ Gamma(2, 1); k ~ Poisson(m^2)", "not of one family"),
        ("m ~ Gamma(2, 1); y ~ Normal(0, m)", "not of one family"),
        ("m ~ Gamma(2, 1); y ~ Exponential(scale=m)", "not of one family"),
        ("m ~ Gamma(2, 1); y ~ Gamma(m, m)", "argument alpha"),
        ("m ~ Gamma(2, 1); y ~ Exponential(m) truncated(0, 5)", "truncated"),
        ("m ~ Gamma(2, 1); y ~ Exponential(m) censored(0.4, inf)", "censored"),
        ("m ~ Normal(0, 1); y ~ Normal(m, 1) censored(right_if=z)", "censored"),
        ("m ~ Gamma(2, 1) truncated(1, inf); k ~ Poisson(m)", "cut short"),
        ("m ~ Gamma(2, 1); z ~ Bernoulli(m)", "not of one family"),
        ("m ~ Beta(2, 2); k ~ Poisson(m)", "not of one family"),
        ("m ~ Uniform(0, 1); k ~ Poisson(m)", "cut short"),
        ("m ~ Pareto(2, 1); k ~ Poisson(m)", "cut short"),
        ("m ~ Beta(2, 2); z ~ Bernoulli(m/2)", "not conjugate"),
        ("m ~ Beta(2, 2); z ~ Bernoulli(m^2)", "not conjugate"),
        ("m ~ Beta(2, 2); m > 0.2; z ~ Bernoulli(m)", "cut short"),
        ("m, q ~ Beta(2, 2); z ~ Bernoulli(m*q)", "not conjugate"),
        ("m ~ Uniform(0, 0.9); z ~ Bernoulli(m)", "cut short"),
        ("m ~ Gamma(2, 1); k ~ NegativeBinomial(m, 3)", "not conjugate"),
        ("m ~ Normal(0, 1); k ~ Poisson(m)", "Normal is not conjugate"),
        ("m ~ Normal(0, 1); m > 0; y ~ Normal(m, 1)", "cut short"),
        ("m ~ Normal(0, 1); y ~ Normal(exp(m), 1)", "not linear"),
        ("m, b ~ Normal(0, 1); y ~ Normal(m*b, 1)", "not linear"),
        ("m, b ~ Normal(0, 1); m < b; y ~ Normal(m + b*x, 1)", "bounded by"),
        ("m ~ Normal(0, 1); v ~ InverseGamma(2, 1); y ~ N(m, v)", "alike"),
        ("m ~ InverseGamma(2, 1); y ~ Normal(0, var=m + x)", "multiple"),
        ("m ~ Laplace(0, 1); y ~ Normal(m, 1)", "Laplace prior"),
        ("m ~ LogNormal(0, 1); k ~ Poisson(m)", "LogNormal prior"),
        ("m ~ Normal(0, 1); y ~ StudentT(4, m, 1)", "StudentT"),
        ("m ~ Pareto(2, 1); y ~ Uniform(-m, m)", "argument lower"),
        ("m[g] ~ Gamma(2, b); k ~ Poisson(m[g])", "the unknown b"),
        ("y ~ Normal(m + b, 1)", "improper"),
        ("y ~ Normal(m + b*x, s)", "improper"),
    ],
)
def test_no_false_match(text, why):
    solution = exact(text)
    assert "m" not in solution
    assert solution.log_evidence is None
    assert why in solution.reasons["m"]
    with pytest.raises(KeyError, match="no closed form"):
        solution["m"]


@pytest.mark.parametrize(
    "text",
    [
        "m ~ Gamma(2, 1); n ~ Poisson(m*z)",
        "m ~ HalfCauchy(1); y ~ Normal(0, m*z)",
        "m ~ Beta(2, 2); y ~ Uniform(0, 2*m*x)",
        "y ~ Uniform(0, where(z, m, 0.3))",
    ],
)
def test_impossible_data_have_no_estimate(text):
    solution = exact(text)
    assert not solution
    assert not solution.mle
    assert not solution.map


def test_a_missing_value_drops_out_unless_another_line_uses_it():
    data = {"x": [1.0, None, 3.0], "y": [1.0, 9.0, 2.0]}
    assert exact("x ~ Normal(m, 1)", data).labels["m"] == "Normal(2, 0.7071)"
    for text in ("x ~ Normal(m, 1); y ~ Normal(x, 1)", "x ~ Normal(m, 1); y ~ Normal(b*x, 1)"):
        solution = exact(text, data)
        assert not solution
        assert not solution.mle
        assert not solution.quadrature
        assert "missing values of x" in solution.reasons["m"]
    assert not exact("x ~ MvNormal(m, [[2, 1], [1, 2]])", {"x": [[1, 2], [np.nan, 3], [0, 1]]})


@pytest.mark.parametrize(
    ("text", "data", "mle", "mode"),
    [
        ("p ~ Beta(0.5, 0.5); x ~ Bernoulli(p)", [1, 1, 1], 1, 1),
        ("p ~ Beta(0.5, 0.5); x ~ Bernoulli(p)", [0, 0], 0, 0),
        ("p ~ Beta(2, 2); x ~ Bernoulli(p)", [1, 1, 1], 1, 0.8),
        ("p ~ Uniform(0, 0.7); x ~ Bernoulli(p)", [1, 1, 1, 0], 0.7, 0.7),
        ("p ~ Gamma(0.5, 1); x ~ Poisson(p)", [0, 0], 0, 0),
        ("p ~ Gamma(2, 1); x ~ Exponential(p)", [0, 0], np.inf, 3),
        ("p ~ Pareto(2, 1); x ~ Uniform(0, p)", [0.5, 3], 3, 3),
        ("p ~ Pareto(2, 5); x ~ Uniform(0, p)", [0.5, 3], 5, 5),
        ("x ~ Normal(m, p)", [2, 2, 2], 0, 0),
    ],
)
def test_modes_at_the_edges(text, data, mle, mode):
    solution = exact(text, {"x": data})
    assert (solution.mle["p"], solution.map["p"]) == pytest.approx((mle, mode))


def test_a_regression_with_no_priors_is_least_squares():
    solution, ols = exact("y ~ Normal(w·x + b, s)", ROWS), sm.OLS(Y, np.c_[X, np.ones(30)]).fit()
    np.testing.assert_allclose([*solution.mle["w"].values, solution.mle["b"]], ols.params)
    assert solution.mle["s"] == pytest.approx(np.sqrt(ols.ssr / 30))
    # Flat in s, not in log s, costs one degree of freedom.
    wanted = stats.t(26, ols.params[:2], ols.bse[:2] * np.sqrt(27 / 26))
    np.testing.assert_allclose(solution["w"].ppf(0.9), wanted.ppf(0.9))
    assert solution["s"].ppf(0.9) ** 2 == pytest.approx(
        stats.invgamma(13, scale=ols.ssr / 2).ppf(0.9)
    )
    assert solution.log_evidence is None


def test_the_mle_is_closed_whatever_the_priors():
    solution = exact("w ~ Laplace(0, 1); s ~ HalfCauchy(1); y ~ Normal(w·x, s)", ROWS)
    assert not solution
    assert not solution.map
    np.testing.assert_allclose(solution.mle["w"], np.linalg.lstsq(X, Y)[0])


def test_badly_scaled_columns_keep_their_digits():
    steps = np.arange(30.0)
    solution = exact("y ~ Normal(a + b*x, s)", {"x": 1.7e9 + steps, "y": Y})
    assert solution.mle["b"] == pytest.approx(np.polyfit(steps, Y, 1)[0], rel=1e-6)


def test_a_ridge_leaves_the_other_coefficients():
    solution = exact("y ~ Normal(a[g] + c + b*u, 1)", ROWS)
    assert list(solution.mle) == ["b"]
    assert solution.mle["b"] == pytest.approx(
        np.linalg.lstsq(np.c_[X[:, 0], np.eye(3)[GROUP]], Y)[0][0]
    )


def test_pins_and_contrasts():
    solution = exact('a["a"] = 0; d = a["c"] - a["b"]; y ~ Normal(c + a[g], 1)', ROWS)
    means = [Y[k == GROUP].mean() for k in range(3)]
    np.testing.assert_allclose(solution["a"].mean(), np.subtract(means, means[0]))
    assert (solution["d"].mean(), solution["d"].var()) == pytest.approx((means[2] - means[1], 0.2))
    assert solution.marginal("a", 0) is None


@pytest.mark.parametrize("shared", ["", " + c"])
def test_many_labels_by_the_sparse_route(shared):
    rng, group = np.random.default_rng(1), np.arange(400) % 40
    x, y = rng.normal(size=(2, 400))
    text = f"a[g], b[g] ~ Normal(0, 2); y ~ Normal(a[g] + b[g]*x{shared}, 1)"
    solution, design = exact(text, {"g": group, "x": x, "y": y}), np.eye(40)[group]
    design = np.c_[design, design * x[:, None], np.ones((400, 1 if shared else 0))]
    covariance = np.linalg.inv(design.T @ design + np.diag(np.arange(design.shape[1]) < 80) / 4)
    np.testing.assert_allclose(solution["b"].mean(), (covariance @ design.T @ y)[40:80])
    np.testing.assert_allclose(solution["a"].var(), np.diag(covariance)[:40])


def test_naive_bayes_is_in_the_storys_order_of_axes():
    x = (X > 0) * 1
    solution = exact(
        "p[g, j] ~ Beta(2, 3); g ~ Categorical(q); x[j] ~ Bernoulli(p[g, j])", {**ROWS, "x": x}
    )
    ones = np.array([x[k == GROUP].sum(0) for k in range(3)])
    np.testing.assert_allclose(solution["p"].mean(), (ones + 2) / 15)
    np.testing.assert_allclose(solution.mle["p"].sel(g_label="b"), ones[1] / 10)
    assert solution.label("p", (2, 1)) == f"Beta({ones[2, 1] + 2}, {13 - ones[2, 1]})"
    np.testing.assert_allclose(solution["q"].alpha, 11)


def test_a_mean_and_a_spread_for_each_label():
    solution = exact("y ~ Normal(m[g], s[g])", ROWS)
    np.testing.assert_allclose(solution.mle["s"], [Y[k == GROUP].std() for k in range(3)])
    in_group = Y[GROUP == 1]
    assert solution.marginal("m", 1).ppf(0.9) == pytest.approx(
        stats.t(8, in_group.mean(), in_group.std() / np.sqrt(8)).ppf(0.9)
    )


def test_discriminant_analysis_with_one_covariance_or_several():
    parts = [X[k == GROUP] for k in range(3)]
    covariances = np.array([np.cov(part.T, ddof=0) for part in parts])
    pooled, separate = (exact(f"x ~ MvNormal(m[g], {S})", ROWS) for S in ("S", "S[g]"))
    np.testing.assert_allclose(pooled.mle["m"], [part.mean(0) for part in parts])
    np.testing.assert_allclose(pooled.mle["S"], covariances.mean(0))
    np.testing.assert_allclose(separate.mle["S"], covariances)
    np.testing.assert_allclose(separate["S"].mean(), covariances * 10 / (6 - 3))


def test_latents_with_known_spreads_are_integrated_out():
    solution = exact("m ~ Normal(0, 5); u[i] ~ Normal(m, 2); y ~ Normal(u[i], x)")
    y, variance = np.array(SMALL["y"]), 4 + np.array(SMALL["x"]) ** 2
    assert solution.mle["m"] == pytest.approx(np.average(y, weights=1 / variance))
    evidence = stats.multivariate_normal(np.zeros(3), np.diag(variance) + 25).logpdf(y)
    assert solution.log_evidence == pytest.approx(evidence)


def test_a_g_prior():
    V = np.linalg.inv(X.T @ X) * 30
    text = "v ~ InverseGamma(3, 2); w ~ MvNormal(0, v*V); y ~ N(w·x, v)"
    evidence = stats.multivariate_t(np.zeros(30), (np.eye(30) + X @ V @ X.T) * 2 / 3, 6).logpdf(Y)
    assert exact(text, ROWS, constants={"V": V}).log_evidence == pytest.approx(evidence)


def test_hardy_weinberg():
    solution = exact(
        "p ~ Beta(1, 1); k ~ Multinomial(10, [p^2, 2*p*(1 - p), (1 - p)^2])",
        {"k": [[5, 3, 2], [1, 9, 0]]},
    )
    assert solution.labels["p"] == "Beta(25, 17)"


def test_the_evidence_counts_flat_priors_jacobians_and_lines_with_no_unknown():
    assert exact("x ~ Bernoulli(p)", {"x": list("HHTHT")}).log_evidence == pytest.approx(
        -np.log(60)
    )
    assert exact("y ~ Categorical(p)", {"y": list("abc")}).log_evidence == pytest.approx(
        -np.log(60)
    )
    plain = exact("m ~ Normal(0, 1); y ~ LogNormal(m, 1)").log_evidence
    more = exact("m ~ Normal(0, 1); log(y) ~ Normal(m, 1); k ~ Poisson(2)").log_evidence
    assert more == pytest.approx(plain + stats.poisson(2).logpmf(SMALL["k"]).sum())


def test_moments_that_do_not_exist_are_infinite():
    assert exact("y ~ Normal(0, s)", {"y": [1, 2]})["s"].mean() == np.inf


def test_a_finite_story_gets_a_table():
    solution = exact("n ~ DiscreteUniform(1, 3); k ~ Binomial(n, 0.5)", {"k": [2]})
    assert solution["n"].pmf(3) == pytest.approx(0.6)
    assert (solution.map["n"], solution.log_evidence) == pytest.approx((3, np.log(0.625 / 3)))
    assert not solution.reasons


def test_the_rule_keeps_labels_as_text():
    (rule,) = exact(
        "`a_%` ~ Beta(2, 2); g ~ Bernoulli(`a_%`)", {"g": ["$x", "\\y}", "\\y}"]}
    ).derivations
    assert "α = 2 + 2 × \\y} = 4" in rule.text
    assert r"\text{a\_\%}" in rule.latex
    assert r"\alpha  &= 2 + 2\text{ × \textbackslash{}y\}} = 4" in rule.latex


def test_the_coin_needs_no_heavy_library():
    code = (
        "import sys, genstory as gs\n"
        "print(gs.Story('p ~ Beta(2, 2); x ~ Bernoulli(p)').exact({'x': list('HHTHT')}))\n"
        "assert not {'pymc', 'pytensor', 'pandas', 'xarray', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-X", "utf8", "-c", code], check=True, capture_output=True)


def test_quadrature_of_one_number_is_kept_apart():
    solution = exact("r ~ Gamma(2, 1); k ~ Poisson(r + 1)")

    def moment(n, upto=np.inf):
        return integrate.quad(lambda r: r ** (n + 1) * (r + 1) ** 7 * np.exp(-4 * r), 0, upto)[0]

    numerical, mean = solution.quadrature["r"], moment(1) / moment(0)
    assert "r" not in solution
    assert numerical.mean == pytest.approx(mean, rel=1e-5)
    assert numerical.sd**2 == pytest.approx(moment(2) / moment(0) - mean**2, rel=1e-4)
    assert numerical.marginal().cdf(1) == pytest.approx(moment(0, 1) / moment(0), abs=1e-5)
    assert numerical.marginal().pdf(1) == pytest.approx(2**7 * np.exp(-4) / moment(0), rel=1e-4)


def test_quadrature_of_two_highly_correlated_numbers():
    data = {"x": 2000 + np.arange(30), "y": Y}
    closed = exact("a, b ~ Normal(0, 1000); y ~ Normal(a + b*x, 2)", data)
    solution = exact("a, b ~ StudentT(1e9, 0, 1000); y ~ Normal(a + b*x, 2)", data).quadrature
    for name in "ab":
        q = np.array([0.01, 0.5, 0.9])
        np.testing.assert_allclose(solution[name].marginal().cdf(closed[name].ppf(q)), q, atol=1e-4)


def test_quadrature_gives_no_number_that_does_not_exist():
    heavy = exact("y ~ StudentT(2, m, 1)", {"y": [1.0]}).quadrature["m"]
    assert heavy.marginal().ppf(0.9) == pytest.approx(stats.t(2, 1).ppf(0.9), rel=1e-3)
    assert np.isnan(heavy.sd)
    assert not exact("z ~ Bernoulli(sigmoid(w*x))", {"z": [0, 1], "x": [-1, 1]}).quadrature
    assert not exact("y ~ Cauchy(0, s)", {"y": [1.0]}).quadrature


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("m ~ Normal(0.5, 3); y ~ Normal(m^2, 0.01)", {"y": [9, 9]}),
        ("m, b ~ Normal(0.5, 3); y ~ Normal(m^2 + b*x, 0.01)", {"y": [9, 9], "x": [0, 1]}),
        ("m ~ Normal(0, 30); y ~ Cauchy(m, 0.05)", {"y": [0, 0.1, -0.1, 40, 40.1, 39.9]}),
    ],
)
def test_quadrature_does_not_pass_one_peak_off_as_the_posterior(text, data):
    assert not exact(text, data).quadrature


def test_quadrature_holds_two_peaks_that_the_grid_resolves():
    m = np.linspace(-6, 6, 4001)
    density = stats.norm.pdf(m, 0.5, 3) * stats.norm.pdf(9, m**2) ** 2
    solution = exact("m ~ Normal(0.5, 3); y ~ Normal(m^2, 1)", {"y": [9, 9]}).quadrature["m"]
    assert solution.mean == pytest.approx(np.average(m, weights=density), abs=1e-3)


def test_a_posterior_that_is_narrow_beside_its_place_is_still_solved():
    times = exact("y ~ Normal(m, s)", {"y": 1.7e12 + Y})
    assert times["m"].mean() - 1.7e12 == pytest.approx(Y.mean(), abs=1e-3)
    counts = 1e10 + 1e3 * np.arange(300)
    rate = exact("r ~ Exponential(1e-10); k ~ Poisson(r)", {"k": counts})["r"]
    assert rate.var() == pytest.approx(counts.sum() / 300**2)
