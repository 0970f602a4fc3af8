import arviz as az
import numpy as np
import pytest
from latent_plans import by_symbol, filled
from scipy import stats

import genstory as gs
from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Axis
from genstory.algebra.expression import constant
from genstory.library.foreign.interpreter import without_compiler
from genstory.plan.density.matching import values_at
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.sampling import sampling_plan

RANDOM = np.random.default_rng(5)
G, X = np.repeat(np.arange(4), [1, 2, 6, 15]), RANDOM.normal(size=(24, 3))
Y = np.array([0.0, 2.0, -1.0, 1.0])[G] + X[:, 0] + RANDOM.normal(size=24)
DATA = {"g": G, "top": G // 2, "h": np.arange(24) % 3, "x": X[:, 0], "v": X, "y": Y}
PRIORS = "mu ~ Normal(0, 3)\ns, tau ~ HalfNormal(2)\n"
STORIES = {
    "scalar": "u[g] ~ Normal(0, tau)\ny ~ Normal(mu + u[g], s)",
    "heavy": "u[g] ~ StudentT(4, mu, tau)\ny ~ Normal(u[g], s)",
    "positive": "u[g] ~ LogNormal(mu, tau)\ny ~ Normal(u[g], s)",
    "gamma": "u[g] ~ Gamma(tau, 2)\ny ~ Normal(mu + u[g], s)",
    "beta": "u[g] ~ Beta(tau, 2)\ny ~ Normal(mu + u[g], s)",
    "crossed": "u[g] ~ Normal(0, tau)\nr[h] ~ Normal(0, tau)\ny ~ Normal(mu + u[g] + r[h], s)",
    "nested": "c[top] ~ Normal(mu, tau)\na[g] ~ Normal(c[top[g]], tau)\ny ~ Normal(a[g], s)",
    "weights": "w ~ Normal(0, tau)\ny ~ Normal(mu + w·v, s)",
    "walk": "l[t] ~ Normal(l[t-1], tau)\nu[g] ~ Normal(0, tau)\ny[t] ~ Normal(l[t] + u[g] + mu, s)",
    "volatility": "l[t] ~ Normal(mu + s*l[t-1]/4, tau)\ny[t] ~ Normal(0, exp(l[t]))",
    "level": "l[t] ~ Normal(sigmoid(s)*l[t-1], tau)\ny[t] ~ Normal(0, exp(mu + l[t]))",
    "scale": "l[t] ~ Normal(sigmoid(mu)*l[t-1], tau)\ny[t] ~ Normal(0, s*exp(l[t]))",
    "slopes": """
        R ~ LKJ(2)
        [a[g], b[g]] ~ MvNormal([mu, 0], tau^2*R)
        y ~ Normal(a[g] + b[g]*x, s)
    """,
}


def free_entries(model, values):
    """One number for each degree of freedom: a correlation has those below its diagonal."""
    arrays = ((u, values[u.symbol].array(u.axes)) for u in model.unknowns)
    return np.concatenate([a[1:, 0] if u.name == "R" else a.ravel() for u, a in arrays])


@pytest.mark.parametrize("name", STORIES)
def test_the_density_is_the_plain_one_times_the_jacobian(name):
    from pymc_density import at_a_point

    text = PRIORS + STORIES[name]
    model = filled(text, DATA)
    with without_compiler():
        expected, named = at_a_point(gs.Story(text).to_pymc(DATA))
    plan = sampling_plan(model, {})
    coordinates = plan.coordinates
    point = coordinates.point_of(
        {u.symbol: constant(named[u.name], u.axes) for u in model.unknowns}
    )

    def entries(at):
        return free_entries(model, values_at(coordinates, at))

    steps = 1e-6 * np.eye(len(point))
    slope = np.linalg.slogdet([(entries(point + s) - entries(point - s)) / 2e-6 for s in steps])[1]
    terms = op.substitute_all([plan.density, coordinates.log_jacobian], coordinates.at(point))
    assert [float(x.detail) for x in terms] == pytest.approx([expected + slope, slope], abs=1e-6)


@pytest.mark.parametrize("tau", [1e-6, 0.3, 50.0])
@pytest.mark.parametrize("name", ["scalar", "slopes"])
def test_gaussian_effects_are_standard_normal_at_every_spread(name, tau):
    model = filled(PRIORS + STORIES[name], DATA)
    plan = sampling_plan(
        model,
        by_symbol(
            model, {"mu": 0.5, "s": 1, "tau": 1} | ({"R": np.eye(2)} if name == "slopes" else {})
        ),
    )
    point, parts = (
        plan.start.copy(),
        dict(zip(plan.coordinates.unknowns, plan.coordinates.slices, strict=True)),
    )
    latent_part = next(part for unknown, part in parts.items() if unknown.is_latent)
    named = {unknown.name: part for unknown, part in parts.items()}
    point[named["tau"]], point[named["mu"]], point[latent_part] = np.log(tau), -2.0, 0.0
    objective, frame = (
        ExpressionObjective(plan.coordinates, plan.density),
        np.eye(len(point))[:, latent_part],
    )
    np.testing.assert_allclose(objective.value_and_gradient(point)[1][latent_part], 0, atol=1e-8)
    np.testing.assert_allclose(objective.curvature(point, frame), np.eye(frame.shape[1]), atol=1e-8)


SERIES = {
    "walk": "l[t] ~ Normal(l[t-1], tau)\ny[t] ~ Normal(l[t] + mu*x, s)",
    "driven": "l[t] ~ Normal(mu*x + 0.7*l[t-1], tau*exp(x/4))\ny[t] ~ Normal(l[t], s)",
    "gaps": "l[t] ~ Normal(mu + l[t-1], tau)\ngappy[t] ~ Normal(l[t], s)",
}
SERIES_DATA = DATA | {"gappy": np.where(np.arange(24) % 5 == 0, np.nan, Y)}


@pytest.mark.parametrize(("tau", "s"), [(1e-4, 1.0), (0.5, 1.0), (1.0, 1e-4)])
@pytest.mark.parametrize("name", SERIES)
def test_a_gaussian_series_is_standard_normal_at_every_spread(name, tau, s):
    model = filled(PRIORS + SERIES[name], SERIES_DATA)
    plan = sampling_plan(model, by_symbol(model, {"mu": 0.5, "s": 1, "tau": 1}))
    names = [unknown.name for unknown in plan.coordinates.unknowns]
    parts, point = dict(zip(names, plan.coordinates.slices, strict=True)), 0 * plan.start
    point[parts["tau"]], point[parts["s"]], point[parts["mu"]] = np.log(tau), np.log(s), -2.0
    objective = ExpressionObjective(plan.coordinates, plan.density)
    curvature = objective.curvature(point, np.eye(len(point))[:, parts["l"]])
    np.testing.assert_allclose(objective.value_and_gradient(point)[1][parts["l"]], 0, atol=1e-8)
    np.testing.assert_allclose(curvature, np.eye(24), atol=1e-8)


@pytest.mark.parametrize("width", [3, 5])
def test_longer_vectors_are_standard_normal_too(width):
    """Short ones are written out entry by entry, and longer ones go through matrices."""
    rows = np.random.default_rng(width).normal(size=(24, width))
    text = PRIORS + "R ~ LKJ(2)\nw[g] ~ MvNormal(m, tau^2*R)\ny ~ Normal(mu + w[g]·v, s)"
    model = filled(text, DATA | {"v": rows})
    known = {"mu": 0.5, "s": 1, "tau": 1, "R": np.eye(width), "m": np.zeros(width)}
    plan = sampling_plan(model, by_symbol(model, known))
    coordinates = plan.coordinates
    parts = {u.name: part for u, part in zip(coordinates.unknowns, coordinates.slices, strict=True)}
    point = np.random.default_rng(0).normal(size=coordinates.size)
    np.testing.assert_allclose(coordinates.point_of(values_at(coordinates, point)), point)
    point[parts["s"]], point[parts["w"]] = 0.0, 0.0
    objective, frame = ExpressionObjective(coordinates, plan.density), np.eye(len(point))
    np.testing.assert_allclose(objective.value_and_gradient(point)[1][parts["w"]], 0, atol=1e-8)
    curvature = objective.curvature(point, frame[:, parts["w"]])
    np.testing.assert_allclose(curvature, np.eye(4 * width), atol=1e-8)


def test_a_series_moves_back_in_step_with_an_intercept():
    text = PRIORS + "l[t] ~ Normal(l[t-1], tau)\ny[t] ~ Normal(0, exp(mu + l[t]))"
    model = filled(text.replace("s, tau", "tau"), DATA)
    plan = sampling_plan(model, by_symbol(model, {"mu": 0.5, "tau": 0.3}))
    named = {unknown.name: unknown for unknown in plan.coordinates.unknowns}
    moved = plan.start + 3.0 * np.array([u is named["mu"] for u in plan.coordinates.owners])
    before, after = (values_at(plan.coordinates, x)[named["l"].symbol] for x in (plan.start, moved))
    np.testing.assert_allclose((after - before).array(), -3.0)


@pytest.mark.parametrize(
    "lines",
    [
        "l[t] ~ Normal(phi*l[t-1], tau)\ny[t] ~ Normal(mu + l[t], s)",
        "l[t] ~ Normal(mu + phi*(l[t-1] - mu), tau)\ny[t] ~ Normal(l[t], s)",
    ],
)
def test_the_level_of_a_series_has_one_spread_at_every_slope(lines):
    model = filled(PRIORS + "phi ~ Uniform(0, 1)\n" + lines, DATA)
    plan = sampling_plan(model, by_symbol(model, {"mu": 0.5, "s": 1, "tau": 0.3, "phi": 0.6}))
    objective, frame = ExpressionObjective(plan.coordinates, plan.density), np.eye(len(plan.start))
    names = [unknown.name for unknown in plan.coordinates.owners]
    slope, step, level = (names.index(name) for name in ("phi", "tau", "mu"))
    moved = (plan.start + by * frame[slope] + 0.2 * by * frame[step] for by in (0, -2, 2, 6))
    curvatures = [objective.curvature(point, frame[:, [level]]).item() for point in moved]
    np.testing.assert_allclose(curvatures, curvatures[0], rtol=0.02)
    np.testing.assert_allclose(
        plan.coordinates.point_of(values_at(plan.coordinates, plan.start + 1)), plan.start + 1
    )


@pytest.mark.parametrize("name", ["slopes", "volatility"])
def test_many_draws_have_the_values_that_each_has_alone(name):
    coordinates = sampling_plan(filled(PRIORS + STORIES[name], DATA), {}).coordinates
    batch = (Axis(BATCH, "chain", 3), Axis(BATCH, "draw", 7001))
    points = np.random.default_rng(0).normal(size=(3, 7001, coordinates.size)) / 2
    together = values_at(coordinates, points, batch)
    for index in [(0, 0), (1, 4321), (2, 7000)]:
        for x, alone in values_at(coordinates, points[index]).items():
            np.testing.assert_allclose(together[x].array((*batch, *x.axes))[index], alone.array())


def test_eight_schools_written_centred():
    """Rubin's (1981) data. The bound is five standard errors: a false alarm under 1e-5."""
    y = np.array([28, 8, -3, 7, -1, 1, 18, 12])
    se = np.array([15, 10, 16, 11, 9, 11, 10, 18])
    text = """
        mu ~ Normal(0, 5)
        tau ~ HalfCauchy(5)
        theta[i] ~ Normal(mu, tau)
        y ~ Normal(theta[i], se)
    """
    drawn = gs.Story(text).posterior({"y": y, "se": se}, seed=1)
    grid = np.linspace(0.02, 80, 2000)
    likelihood = [stats.multivariate_normal(cov=25 + np.diag(se**2 + t**2)).pdf(y) for t in grid]
    weights = stats.halfcauchy(scale=5).pdf(grid) * likelihood
    error = float(az.mcse(drawn, var_names="tau")["tau"])
    assert error < 0.12
    assert float(drawn.posterior["tau"].mean()) == pytest.approx(
        np.average(grid, weights=weights), abs=5 * error
    )
    assert int(drawn.sample_stats["diverging"].sum()) <= 2
