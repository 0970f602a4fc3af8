"""Models typed as books set them, held against statsmodels, SciPy or a formula."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, optimize, stats

import genstory as gs

ROWS = 120


@pytest.fixture
def rng():
    return np.random.default_rng(8)


def highest(log_likelihood, start):
    options = {"xatol": 1e-7, "fatol": 1e-9, "maxfev": 5000}
    end = optimize.minimize(
        lambda x: -log_likelihood(*x), start, method="Nelder-Mead", options=options
    )
    return end.x, -end.fun


def test_baseline_logits_are_those_of_statsmodels(rng):
    x, y = rng.normal(size=ROWS), rng.integers(0, 3, ROWS)
    story = gs.Story("ln[P(y = g | x)/P(y = 0 | x)] = α_g + β_g x, g = 1, 2")
    found, wanted = story.mle({"x": x, "y": y}), sm.MNLogit(y, sm.add_constant(x)).fit(disp=0)
    estimates = [[found["α_1"], found["α_2"]], [found["β_1"], found["β_2"]]]
    assert np.allclose(estimates, wanted.params, atol=1e-5)


def test_a_just_identified_system_gives_the_instrument_s_ratio(rng):
    z, v, e = rng.normal(size=(3, ROWS))
    x = 1 + z + v
    y = 2 - x + 0.7 * v + e
    story = gs.Story("y_i = α + β x_i + u_i; x_i = π₀ + π₁z_i + v_i; (u_i, v_i)' ~ N(0, Σ)")
    found = story.mle({"x": x, "y": y, "z": z})
    assert np.isclose(found["β"], np.cov(y, z)[0, 1] / np.cov(x, z)[0, 1])


def test_selection_has_heckman_s_likelihood(rng):
    z, v, e = rng.normal(size=(3, ROWS))
    s = 0.3 + z + v > 0
    y = np.where(s, 1 + 0.6 * v + 0.8 * e, np.nan)

    def log_likelihood(mu, gamma, sigma, rho):
        given = (gamma * z + rho * (y - mu) / sigma) / np.sqrt(1 - rho**2)
        seen = stats.norm.logpdf(y, mu, sigma) + stats.norm.logcdf(given)
        return np.where(s, seen, stats.norm.logcdf(-gamma * z)).sum()

    text = "y = μ + u, observed if s = 1; s = 1[γ z + v > 0]; (u, v) ~ N(0, [σ², ρσ; ρσ, 1])"
    found = gs.Story(text).mle({"y": y, "s": s, "z": z})
    at = log_likelihood(*(found[name] for name in "μγσρ"))
    assert np.isclose(found.log_likelihood, at, atol=1e-3)
    rival = highest(lambda *x: log_likelihood(*x[:3], np.tanh(x[3])), [1, 1, 1, 0.3])
    assert at > rival[1] - 1e-3


def test_a_lag_polynomial_is_fitted_by_conditional_least_squares(rng):
    y = np.convolve(rng.normal(size=ROWS), [1, 0.9, 0.4, 0.2], "valid")

    def minus_squares(phi, theta):
        errors = [0.0]
        for now, before in zip(y[1:], y, strict=False):
            errors.append(now - phi * before - theta * errors[-1])
        return -np.sum(np.square(errors))

    story = gs.Story("(1 - φB) y_t = (1 + θB) w_t, w_t ~ iid N(0, σ²)")
    found = story.mle({"y": y})
    assert np.allclose([found["φ"], found["θ"]], highest(minus_squares, [0.5, 0.3])[0], atol=1e-4)
    assert "w[1] = 0" in str(story.explain({"y": y}))


def test_a_covariance_over_the_rows_gives_generalised_least_squares(rng):
    x, y = rng.normal(size=(2, 30))
    shared = 0.6 ** np.abs(np.subtract.outer(*[np.arange(30)] * 2))
    found = gs.Story("y = a + b x + e; e ~ N(0, σ² C)").mle({"x": x, "y": y, "C": shared})
    wanted = sm.GLS(y, sm.add_constant(x), sigma=shared).fit()
    assert np.allclose([found["a"], found["b"], found.log_likelihood], [*wanted.params, wanted.llf])


def test_correlated_errors_have_the_joint_density_of_each_unit(rng):
    y = rng.normal(size=(20, 4)).cumsum(axis=1)
    units, times = np.indices(y.shape).reshape(2, -1)
    story = gs.Story("y_ij = μ + ε_ij; Cov(ε_ij, ε_ik) = σ² ρ^|j - k|")
    found = story.mle({"y": y.ravel(), "i": units, "j": times})
    matrix = found["σ"] ** 2 * found["ρ"] ** np.abs(np.subtract.outer(*[np.arange(4)] * 2))
    wanted = stats.multivariate_normal.logpdf(y, np.full(4, found["μ"]), matrix).sum()
    assert np.isclose(found.log_likelihood, wanted)


def test_factors_give_tipping_and_bishop_s_noise(rng):
    x = rng.normal(size=(ROWS, 1)) * [2, 1, -1] + rng.normal(size=(ROWS, 3))
    found = gs.Story("x = W z + μ + ε; z ~ N(0, I), z ∈ ℝ¹; ε ~ N(0, σ² I)").mle({"x": x})
    assert np.isclose(found["σ"] ** 2, np.linalg.eigvalsh(np.cov(x.T, bias=True))[:2].mean())


def test_capture_histories_have_the_likelihood_of_cormack_jolly_and_seber(rng):
    alive = np.cumprod(rng.random((60, 2)) < 0.7, axis=1)
    y = np.column_stack([np.ones(60), alive * (rng.random((60, 2)) < 0.6)])

    def log_likelihood(phi, p):
        chances = {
            (1, 1): (phi * p) ** 2,
            (0, 1): phi**2 * (1 - p) * p,
            (1, 0): phi * p * (1 - phi * p),
            (0, 0): 1 - phi + phi * (1 - p) * (1 - phi * p),
        }
        return sum(np.log(chances[tuple(row[1:])]) for row in y)

    units, times = np.indices(y.shape).reshape(2, -1) + 1
    found = gs.Story("""
        z_i1 = 1
        z_it | z_i,t-1 ~ Bernoulli(φ z_i,t-1), t = 2, …, 3
        y_it | z_it ~ Bernoulli(p z_it), t = 2, …, 3
    """).mle({"y": y.ravel(), "i": units, "t": times})
    assert np.allclose([found["φ"], found["p"]], highest(log_likelihood, [0.7, 0.6])[0], atol=1e-4)


def test_a_count_of_zero_may_make_a_detection_impossible(rng):
    y = rng.binomial(5, 1 - 0.7 ** rng.poisson(1.5, ROWS))
    sizes = np.arange(80)[:, None]

    def log_likelihood(rate, r):
        joint = stats.poisson.pmf(sizes, rate) * stats.binom.pmf(y, 5, 1 - (1 - r) ** sizes)
        return np.log(joint.sum(axis=0)).sum()

    found = gs.Story("N_i ~ Poisson(λ); y_i ~ Binomial(5, 1 - (1 - r)^N_i)").mle({"y": y})
    assert np.allclose([found["λ"], found["r"]], highest(log_likelihood, [1.5, 0.3])[0], atol=1e-4)


def test_a_mass_in_two_pieces_is_the_zero_inflated_poisson(rng):
    y = rng.poisson(3, ROWS) * (rng.random(ROWS) < 0.7)
    found = gs.Story("""
        P(y = 0) = p + (1 - p) e^(-λ)
        P(y = k) = (1 - p) e^(-λ) λᵏ/k!, k = 1, 2, …
    """).mle({"y": y})
    rate = optimize.brentq(lambda x: x / -np.expm1(-x) - y[y > 0].mean(), 0.1, 10)
    assert np.allclose([found["λ"], found["p"]], [rate, 1 - y.mean() / rate], atol=1e-5)


def test_a_stock_is_found_whose_size_is_far_from_its_rate(rng):
    catch = np.r_[np.linspace(40, 330, 20), np.full(20, 120.0)]

    def stock(r, capacity):
        sizes = [capacity]
        for taken in catch[:-1]:
            sizes.append(sizes[-1] + r * sizes[-1] * (1 - sizes[-1] / capacity) - taken)
        return np.array(sizes)

    index = 5e-4 * stock(0.4, 2800) * rng.lognormal(0, 0.05, 40)
    found = gs.Story("""
        B_{t+1} = B_t + rB_t(1 - B_t/K) - C_t;  B_1 = K
        I_t = qB_t e^{ε_t}, ε_t ~ N(0, σ²)
    """).mle({"I": index, "C": catch})
    wanted = highest(lambda r, size: -np.var(np.log(index / stock(r, size))), [0.4, 2800])[0]
    assert np.allclose([found["r"], found["K"]], wanted, rtol=1e-3)


def test_coefficients_that_are_all_switched_off_have_a_table(rng):
    x, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    story = gs.Story("y ~ Normal(b·x, s); b[j] = on[j]*d[j]; on[j] ~ Bernoulli(0.01) once")
    found = story.map({"x": x, "y": y})
    assert np.array_equal(found["b"], [0, 0]) and "b[1]" in found.summary().index


@pytest.mark.parametrize(
    "text",
    [
        "y_s = b x_s + ε_s; ε_s ~ N(0, σ²); cor(ε_s, ε_t) = ρ^|t − s|",
        "y ~ N(b x, σ² C); C_ij = ρ^|i − j|",
    ],
)
def test_serial_errors_of_one_series_have_the_exact_likelihood(rng, text):
    x, y = rng.normal(size=(2, 30))
    story = gs.Story(text)
    shared = 4 * 0.6 ** np.abs(np.subtract.outer(*[np.arange(30)] * 2))
    found = story.log_likelihood({"x": x, "y": y}, {"b": 0.5, "σ": 2, "ρ": 0.6})
    assert np.isclose(found, stats.multivariate_normal.logpdf(y, 0.5 * x, shared))


def test_a_censored_hazard_has_its_own_survival_function(rng):
    t, d = rng.gamma(3, size=30), np.arange(30) % 3 > 0
    story = gs.Story("h(t) = a exp(b t); t is right-censored if d = 0")
    wanted = d * np.log(0.2 * np.exp(0.5 * t)) - 0.2 / 0.5 * np.expm1(0.5 * t)
    assert np.isclose(story.log_likelihood({"t": t, "d": d}, {"a": 0.2, "b": 0.5}), wanted.sum())


def test_a_prior_s_constant_is_no_vector_of_its_parameter(rng):
    data = {"y": rng.normal(size=30), "ν_0": 2, "σ_0": 3}
    found = gs.Story("1/σ² ~ gamma(ν₀/2, ν₀σ₀²/2); y_i ~ N(0, σ²)").exact(data)
    assert np.isclose(found["1/σ²"].mean(), (2 + 30) / (2 * 9 + data["y"] @ data["y"]))


def test_a_transition_matrix_that_is_turned_round_says_so(rng):
    story = gs.Story("P(z_t = k | z_{t-1} = j) = A_kj")
    assert "the other way round" in str(story.explain({"z": rng.integers(1, 4, 30)}))


def test_lowered_digits_find_columns_with_underscores(rng):
    a, b, y = rng.normal(size=(3, 30))
    found = gs.Story("y ~ N(β₁x₁ + β₂x₂, σ²)").mle({"x_1": a, "x_2": b, "y": y})
    assert np.allclose([found["β₁"], found["β₂"]], np.linalg.lstsq(np.c_[a, b], y)[0])


def test_a_range_that_two_cases_share_is_no_change_point(rng):
    y = rng.integers(0, 2, (30, 3))
    lines = [f"Y_it | d_i = {d} ~ Bernoulli({p}_t), t = 1, …, 3" for d, p in enumerate("pq")]
    found = gs.Story("\n".join(lines)).mle({"Y": y, "d": np.arange(30) % 2})
    assert np.allclose([found["p"], found["q"]], [y[::2].mean(0), y[1::2].mean(0)])


def test_a_saved_fit_keeps_the_sizes_that_were_in_its_data(rng, tmp_path):
    story = gs.Story("y_i ~ N(Σ_{k=1}^{K} b_k x_i^k, 1); b_k ~ N(0, 1)")
    fit = story.fit({"x": rng.normal(size=30), "y": rng.normal(size=30), "K": 2}, 1, draws=100)
    fit.save(tmp_path / "fit.nc")
    assert np.array_equal(gs.load(tmp_path / "fit.nc").mle["b"], fit.mle["b"])


def test_a_cauchy_formula_keeps_its_wide_scales(rng):
    x = 3 * rng.standard_cauchy(60)
    wanted = highest(lambda a, b: stats.cauchy.logpdf(x, a, b).sum(), [0, 3])[0]
    for text in ("p(x | a, b) = b/(π (b² + (x − a)²))", "p(x | a, b) ∝ 1/(b² + (x − a)²); b > 0"):
        found = gs.Story(text).mle({"x": x})
        assert np.allclose([found["a"], found["b"]], wanted, atol=1e-4)


def test_a_bounded_arch_coefficient_is_not_left_on_its_bound(rng):
    y = [0.0]
    for shock in rng.normal(size=150):
        y.append(shock * np.sqrt(1 + 0.5 * y[-1] ** 2))
    y = np.array(y)

    def log_likelihood(a, b):
        return stats.norm.logpdf(y[1:], 0, np.sqrt(np.abs(a + b * y[:-1] ** 2))).sum()

    found = gs.Story("y_t ~ N(0, a + b y²_{t−1}); a > 0; 0 < b < 1").mle({"y": y})
    assert np.allclose([found["a"], found["b"]], highest(log_likelihood, [1, 0.5])[0], atol=1e-4)


def test_a_mixture_of_vectors_says_that_it_has_no_working(rng):
    story = gs.Story("p(x) = Σ_{k=1}^{2} π_k N(x | μ_k, Σ)")
    assert "whole vector" in str(story.derive({"x": rng.normal(size=(20, 2))}))


def test_a_table_with_zero_margins_has_the_interactions_of_anova(rng):
    i, j = np.arange(48) % 3, np.arange(48) // 12
    data = {"i": i, "j": j, "y": rng.normal(size=48)}
    story = gs.Story("""
        y_ijk ~ N(μ + α_i + β_j + γ_ij, σ²)
        Σ_i α_i = Σ_j β_j = 0,  Σ_i γ_ij = 0 for all j,  Σ_j γ_ij = 0 for all i
    """)
    cells = np.array([[data["y"][(i == a) & (j == b)].mean() for b in range(4)] for a in range(3)])
    wanted = cells - cells.mean(0) - cells.mean(1, keepdims=True) + cells.mean()
    found = story.mle(data)
    assert np.allclose(found["γ"], wanted)
    assert np.allclose(found.se["γ"], found["σ"] * np.sqrt(2 * 3 / 48))
    values = {name: found[name] for name in "μαβγσ"}
    assert np.isclose(story.log_likelihood(data, values), found.log_likelihood)


def test_a_kernel_with_a_negative_power_has_a_slope(rng):
    x = rng.beta(1, 2.5, 80)

    def log_likelihood(s, b):
        def seen(u):
            return -np.expm1(-((u / s) ** -b))

        return np.log(seen(x) / integrate.quad(seen, 0, 1)[0]).sum()

    found = gs.Story("p(x) ∝ 1 - exp(-(x/s)^(-b)), 0 < x < 1").mle({"x": x})
    assert np.allclose([found["s"], found["b"]], highest(log_likelihood, [0.4, 3])[0], rtol=1e-3)
