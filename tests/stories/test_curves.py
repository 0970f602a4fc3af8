"""Gaussian processes, splines and spatial effects, against dense linear algebra in NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pymc_density import at_a_point, run_code
from scipy import optimize, stats
from scipy.interpolate import CubicSpline
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

import genstory as gs
from genstory.inference.point.solution import problem_of, relevant_blocks
from genstory.notation.curves import curve_family
from genstory.plan.curves.rows import with_fewer_rows
from genstory.syntax.tree import Call

RANDOM = np.random.default_rng(7)
N = 40
X, Z = RANDOM.uniform(0, 10, N).round(1), RANDOM.normal(size=N)
DATA = pd.DataFrame({"x": X, "z": Z, "y": np.sin(X) + 0.3 * RANDOM.normal(size=N)})
DATA["n"], DATA["site"] = RANDOM.poisson(np.exp(1 + np.sin(X))), RANDOM.choice(list("abcd"), N)
Y, COLUMN = DATA["y"].to_numpy(), X[:, None]
NEW = {"x": [X[0], 3.33, 12.0]}
PROCESS = "f ~ GP(0, alpha^2*RBF(rho))\n"
VALUES = {"alpha": 0.9, "rho": 1.4, "sigma": 0.35}
K = 0.81 * RBF(1.4)(COLUMN)
NOISE = 0.35**2 * np.eye(N)
SAME_SITE = np.equal.outer(DATA["site"].to_numpy(), DATA["site"].to_numpy())
NEIGHBOURS = [("a", "b"), ("b", "c"), ("c", "d"), ("d", "e")]


def normal(y, mean, cov):
    return stats.multivariate_normal(np.broadcast_to(mean, len(y)), cov).logpdf(y)


@pytest.mark.parametrize(
    ("text", "more", "mean", "cov"),
    [
        ("y ~ Normal(f(x), sigma)", {}, 0, K + NOISE),
        ("y ~ Normal(b*z + f(x/2), sigma)", {"b": 0.2}, 0.2 * Z, 0.81 * RBF(2.8)(COLUMN) + NOISE),
        ("y ~ Normal(z*f(x), sigma)", {}, 0, np.outer(Z, Z) * K + NOISE),
        ("y ~ Normal(b*f(x), sigma)", {"b": 2}, 0, 4 * K + NOISE),
        ("y ~ Normal(f(x), sigma*exp(z))", {}, 0, K + NOISE * np.exp(2 * Z)),
        (
            "h ~ GP(1, Matern32(2)); y ~ Normal(f(x) - h(z), sigma)",
            {},
            -1,
            K + Matern(2)(Z[:, None]) + NOISE,
        ),
        (
            "u[site] ~ Normal(0, tau); y ~ Normal(f(x) + u[site], sigma)",
            {"tau": 0.5},
            0,
            K + 0.25 * SAME_SITE + NOISE,
        ),
    ],
)
def test_the_marginal_likelihood(text, more, mean, cov):
    ours = gs.Story(PROCESS + text).log_likelihood(DATA, VALUES | more)
    assert ours == pytest.approx(normal(Y, mean, cov), abs=1e-6)


def test_missing_outcomes_and_frequencies():
    rows = DATA.assign(y=DATA["y"].mask(X[3] == X), w=1 + np.arange(N) % 3)
    long = rows.loc[rows.index.repeat(rows["w"])].dropna()
    cov = 0.81 * RBF(1.4)(long[["x"]].to_numpy()) + 0.35**2 * np.eye(len(long))
    ours = gs.Story(PROCESS + "y ~ Normal(f(x), sigma) weighted(w)").log_likelihood(rows, VALUES)
    assert ours == pytest.approx(normal(long["y"], 0, cov), abs=1e-6)


def test_many_rows_are_rotated_onto_a_few():
    rows = DATA.assign(y=np.exp(DATA["y"]).mask(X[3] == X), w=np.arange(N) % 3)
    story = gs.Story("g ~ Spline(knots=5); log(y) ~ Normal(a + z/9 + g(x), s) weighted(w)")
    quick, plain = (story.mle(rows, fast=fast) for fast in (True, False))
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-8)
    assert dict(quick.se) == pytest.approx(dict(plain.se), rel=1e-4)
    (block,) = relevant_blocks(story._bind(rows), "mle")
    assert [x.axes[0].size for x in with_fewer_rows(block).observed if x.axes] == [6]


def test_a_length_scale_for_each_input():
    story = gs.Story("f ~ GP(Matern52([r, s])); y ~ Normal(f(x, z), 0.35)")
    cov = Matern([2, 3], nu=2.5)(np.column_stack([X, Z])) + NOISE
    assert story.log_likelihood(DATA, {"r": 2, "s": 3}) == pytest.approx(normal(Y, 0, cov))


def test_laplaces_method_for_counts():
    counts, factor = DATA["n"].to_numpy(), np.linalg.cholesky(K + 1e-9 * np.eye(N))

    def loss(z):
        rate = np.exp(1 + factor @ z)
        return z @ z / 2 - stats.poisson.logpmf(counts, rate).sum(), z - (counts - rate) @ factor

    best = optimize.minimize(loss, np.zeros(N), jac=True, options={"gtol": 1e-9})
    information = np.eye(N) + (factor.T * np.exp(1 + factor @ best.x)) @ factor
    expected = -best.fun - np.linalg.slogdet(information)[1] / 2
    story = gs.Story(PROCESS + "n ~ Poisson(exp(1 + f(x)))")
    assert story.log_likelihood(DATA, {"alpha": 0.9, "rho": 1.4}) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text",
    [
        PROCESS + "n ~ NegativeBinomial(exp(a + f(x)), k)",
        "g, h ~ Spline(knots=6); y ~ Normal(a + g(x), exp(b + h(z)))",
        "f ~ GP(m, v*Periodic(p, rho), terms=6); u[site] ~ Normal(0, s)\n"
        "y ~ StudentT(9, f(x) + u[site], 1)",
    ],
)
def test_the_gradient_of_laplaces_method(text):
    (block,) = relevant_blocks(gs.Story(text)._bind(DATA), "mle")
    objective = problem_of(block, {}, "mle", True).objective
    point = np.linspace(-0.4, 0.3, objective.coordinates.size)
    steps = 1e-5 * np.eye(len(point))
    differences = [(objective.value(point + h) - objective.value(point - h)) / 2e-5 for h in steps]
    assert objective.value_and_gradient(point)[1] == pytest.approx(differences, rel=1e-4, abs=1e-5)


@pytest.fixture(scope="module")
def reference():
    kernel = ConstantKernel() * RBF() + WhiteKernel(0.1)
    return GaussianProcessRegressor(kernel, alpha=0).fit(COLUMN, Y)


@pytest.mark.parametrize(("options", "fast"), [("", True), ("", False), (", terms=60", True)])
def test_the_mle_is_scikit_learns(reference, options, fast):
    story = gs.Story(f"f ~ GP(0, alpha^2*RBF(rho){options}); y ~ Normal(f(x), sigma)")
    mle = story.mle(DATA, fast=fast)
    ours = [mle["alpha"] ** 2, mle["rho"], mle["sigma"] ** 2]
    assert ours == pytest.approx(np.exp(reference.kernel_.theta), rel=1e-3)
    assert mle["f"].values == pytest.approx(reference.predict(np.unique(X)[:, None]), abs=1e-3)
    assert not mle.notices


KNOWN = "f ~ GP(0, 0.81*RBF(1.4)); y ~ Normal(f(x), 0.35)"
KRIGING = GaussianProcessRegressor(0.81 * RBF(1.4), alpha=0.35**2, optimizer=None).fit(COLUMN, Y)


def test_an_estimates_curve_has_its_conditional_error():
    table = gs.Story(KNOWN).mle(DATA).evaluate("f(x)", NEW)
    mean, sd = KRIGING.predict(np.array(NEW["x"])[:, None], return_std=True)
    assert pytest.approx(np.array([mean, sd]), abs=1e-5) == table[["estimate", "se"]].to_numpy().T


def test_draws_at_old_and_new_inputs(tmp_path):
    """Five standard errors on each of six numbers: a false alarm once in 100,000."""
    fit = gs.Story(KNOWN).fit(DATA, seed=1)
    assert [check for check in fit.checks if not check.passed] == []
    assert fit.idata.posterior["f"]["f_input"].values.tolist() == np.unique(X).tolist()
    table, draws = fit.evaluate("f(x)", NEW), 4000
    mean, sd = KRIGING.predict(np.array(NEW["x"])[:, None], return_std=True)
    assert np.abs(table["estimate"] - mean).max() < 5 * sd.max() / draws**0.5
    assert table["se"].to_numpy() == pytest.approx(sd, rel=5 / draws**0.5)
    fit.save(tmp_path / "fit.nc")
    for again in (gs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert again.predict(NEW).summary().equals(fit.predict(NEW).summary())
    with pytest.raises(gs.GenstoryError, match="fitted inputs alone"):
        fit.effects("x")
    with pytest.raises(gs.GenstoryError, match="repeats rows"):
        fit.bootstrap(10)


def test_a_splines_mode_is_the_smoothing_spline():
    """The natural cubic spline on the same knots that minimises squares plus a penalty."""
    mle = gs.Story("g ~ Spline(knots=8); y ~ Normal(a + g(x), sigma)").mle(DATA)
    basis = CubicSpline(
        np.quantile(np.unique(X), np.linspace(0, 1, 8)), np.eye(8), bc_type="natural"
    )
    fine = np.linspace(X.min(), X.max(), 20001)
    penalty, design = basis(fine, 2).T @ basis(fine, 2) * (fine[1] - fine[0]), basis(X)
    # g_sd is the prior's root mean square departure from a straight line.
    line = np.linalg.qr(np.vander(X, 2))[0]
    wiggles = design - line @ line.T @ design
    size = np.trace(wiggles @ np.linalg.pinv(penalty, 1e-10) @ wiggles.T) / N
    strength = size * (mle["sigma"] / mle["g_sd"]) ** 2
    expected = design @ np.linalg.solve(design.T @ design + strength * penalty, design.T @ Y)
    assert mle.fitted().to_numpy() == pytest.approx(expected, abs=1e-4)
    assert mle.evaluate("g(x)")["estimate"].sum() == pytest.approx(0, abs=1e-9)
    beyond = mle.evaluate("g(x)", {"x": [11, 12, 13]})["estimate"]
    assert np.diff(beyond, 2) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "neighbours",
    [NEIGHBOURS, {"b": ["a", "c"], "d": {"c", "e"}}, pd.DataFrame(NEIGHBOURS), "matrix"],
)
def test_an_icar_with_an_area_that_has_no_rows(neighbours):
    links = np.eye(5, k=1) + np.eye(5, k=-1)
    if isinstance(neighbours, str):
        neighbours = pd.DataFrame(links, list("abcde"), list("abcde"))
    story = gs.Story("u[site] ~ ICAR(W, tau); y ~ Normal(u[site], 0.35)", {"W": neighbours})
    picks = np.equal.outer(DATA["site"].to_numpy(), np.array(list("abcde"), object))
    cov = 0.25 * picks @ np.linalg.pinv(np.diag(links.sum(axis=1)) - links) @ picks.T + NOISE
    assert story.log_likelihood(DATA, {"tau": 0.5}) == pytest.approx(normal(Y, 0, cov))


def test_the_program_is_non_centred():
    made = run_code(gs.Story(PROCESS + "y ~ Normal(f(x), sigma)").to_code(DATA))
    logp, at = at_a_point(made)
    points, codes = np.unique(X, return_inverse=True)
    cov = at["alpha"] ** 2 * (RBF(at["rho"])(points[:, None]) + 1e-10 * np.eye(len(points)))
    assert at["f"] == pytest.approx(np.linalg.cholesky(cov) @ at["f_raw"], abs=1e-6)
    rows = stats.norm.logpdf(Y, at["f"][codes], at["sigma"]).sum()
    assert logp == pytest.approx(rows + stats.norm.logpdf(at["f_raw"]).sum())


@pytest.mark.parametrize("curve", [PROCESS, "f ~ Spline(knots=5);"])
def test_pymcs_marginal_model(curve):
    story = gs.Story(curve + "y ~ Normal(f(x), sigma)")
    logp, at = at_a_point(story.to_pymc(DATA, marginalize=True))
    assert logp == pytest.approx(story.log_likelihood(DATA, at))


def test_a_simulated_process_has_its_covariance():
    """Independent copies, far apart; 5 standard errors, so a false alarm once in a million."""
    x = (np.arange(400)[:, None] * 100 + [0, 1]).ravel()
    story = gs.Story("f ~ GP(3, 4*RBF(1)); y ~ Normal(f(x), 0.01)")
    pairs = story.simulate(data={"x": x}, seed=1)["y"].to_numpy().reshape(-1, 2) - 3
    assert np.mean(pairs[:, 0] * pairs[:, 1]) == pytest.approx(4 * np.exp(-0.5), abs=5 * 4.7 / 20)
    assert np.var(pairs[:, 0] - pairs[:, 1]) == pytest.approx(8 - 8 * np.exp(-0.5), rel=0.36)


def test_many_inputs_are_approximated_with_a_notice():
    many = {"x": np.arange(2001.0), "y": np.zeros(2001)}
    reading = gs.Story(PROCESS + "y ~ Normal(f(x), sigma)").explain(many)
    assert "Hilbert-space approximation, with terms=120" in str(reading)


@pytest.mark.parametrize(
    ("options", "fix"),
    [("terms=6", "terms=24, boundary=3"), ("terms=40, boundary=1.1", "terms=80, boundary=2.2")],
)
def test_a_coarse_approximation_says_what_mends_it(options, fix):
    def notices(given):
        story = gs.Story(f"f ~ GP(0, v*RBF(1.4), {given}); y ~ Normal(f(x), sigma)")
        return [str(notice) for notice in story.mle(DATA).notices if notice.kind == "approximation"]

    assert fix in notices(options)[0]
    assert notices(fix) == []


def test_an_approximation_is_not_carried_past_its_boundary():
    mle = gs.Story("f ~ GP(0, v*RBF(1.4), terms=40, boundary=2); y ~ Normal(f(x), s)").mle(DATA)
    assert not mle.predict({"x": [5]}).notices
    assert "too coarse" in str(mle.predict({"x": [14]}).notices[0])
    with pytest.raises(gs.StoryError, match="outside the range"):
        mle.predict({"x": [16]})


def test_a_spline_with_too_few_knots_says_so():
    def notices(knots):
        mle = gs.Story(f"g ~ Spline(knots={knots}); y ~ Normal(a + g(x), s)").mle(DATA)
        return " ".join(map(str, mle.notices))

    assert "Compare with knots=10" in notices(5)
    assert not notices(20)


def test_new_rows_must_have_the_input():
    with pytest.raises(gs.DataError, match="Add a column x "):
        gs.Story(KNOWN).mle(DATA).predict({"other": [1]})


def test_reml_is_mgcvs():
    """gam(volume ~ s(year, bs="cr", k=20), method="REML") of mgcv 1.9-4, on the gallery's data."""
    rows = gs.example("smooth").data
    mle = gs.Story("g ~ Spline(); volume ~ Normal(a + g(year), s)").mle(rows, reml=True)
    table = mle.evaluate("a + g(year)", {"year": [1880, 1900, 1960]})
    assert mle["s"] == pytest.approx(137.766272, rel=1e-5)
    assert table["estimate"].tolist() == pytest.approx(
        [1092.724254, 950.456705, 872.427895], rel=1e-5
    )
    assert (table["high"] - table["low"]).to_numpy() == pytest.approx(3.92 * table["se"], rel=1e-3)


def test_a_users_poly_keeps_its_meaning():
    story = gs.Story("y ~ Normal(b*poly(x, 2), 1)", functions={"poly": lambda x, k: x**k})
    assert story.mle(DATA)["b"] == pytest.approx(X**2 @ Y / np.sum(X**4))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PROCESS + "y ~ Normal(f(x) + f, sigma)", r"as in f\(x\)"),
        (PROCESS + "y ~ Normal(f(age), sigma)", "no column age"),
        (PROCESS + "y ~ Normal(f(x) + f(x, z), sigma)", "1 input elsewhere"),
        (PROCESS + "y ~ Normal(mu, sigma)", "has no inputs"),
        (PROCESS + "x ~ Normal(0, 9); y ~ Normal(f(x), sigma)", "x is drawn"),
        (PROCESS + "y ~ Normal(f(log(z)), sigma)", "not finite"),
        ("f ~ GP(a + b*x, RBF(1)); y ~ Normal(f(x), 1)", "cannot vary by row"),
        ("f ~ GP(0, RBF(1) - White()); y ~ Normal(f(x), 1)", "is not a kernel"),
        ("f ~ GP(0, Matern(1)); y ~ Normal(f(x), 1)", "Matern is not a kernel"),
        ("f ~ GP(0, RBF(-1)); y ~ Normal(f(x), 1)", "rho"),
        ("f ~ GP(0, RBF([1, 2])); y ~ Normal(f(x), 1)", "wrong size"),
        ("f ~ GP(0, RBF(1)*Linear(), terms=9); y ~ Normal(f(x), 1)", "no Hilbert-space"),
        ("f ~ GP(0, RBF(1), terms=1e9); y ~ Normal(f(x), 1)", "terms= cannot be"),
        ("f[site] ~ GP(0, RBF(1)); y ~ Normal(f[site], 1)", "cannot be drawn from GP"),
        ("y ~ GP(0, RBF(1))", "a curve is latent"),
        ("g ~ Spline(); sum(g) = 0; y ~ Normal(g(x), 1)", "takes no constraint"),
        ("g ~ Spline(x); y ~ Normal(g(x), 1)", "takes no column"),
        ("g ~ Spline(knots=90); y ~ Normal(g(x), 1)", "needs 90 distinct values"),
        ("g ~ Spline(); y ~ Normal(g(x, z), 1)", "takes one input"),
        ("y ~ Normal(w·bs(x, 2), 1)", "cannot have 2 functions"),
        ("u[site] ~ ICAR(W, tau); y ~ Normal(u[site], 1)", "W is not a constant"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(gs.StoryError, match=words):
        gs.Story(text).explain(DATA)


def test_a_class_in_families_keeps_its_name():
    class Spline:
        """Stands for a distribution of PyMC's, which is a class too."""

    assert curve_family(Call("Spline"), [Spline]) is None
    assert curve_family(Call("GP"), [Spline]).name == "GP"
