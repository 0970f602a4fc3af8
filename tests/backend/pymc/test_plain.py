import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc_density import UNCOMPILED, assert_same_density, at_a_point, run_code
from scipy import stats

import genstory as gs
from genstory.backend.pymc.correlation import CorrelationTransform
from genstory.library.foreign.interpreter import without_compiler

RANDOM = np.random.default_rng(1)
DATA = {
    "y": [0.3, 1.2, 2.5, 0.7, 3.0, 1.9],
    "x": [-1.0, 0.5, 2.0, 0.1, 1.5, -0.4],
    "gap": [0.3, None, 2.5, 0.7, None, 1.9],
    "count": [0, 3, 1, 0, 5, 2],
    "flag": [1, 0, 0, 1, 1, 0],
    "share": [0.1, 0.5, 0.3, 0.9, 0.6, 0.2],
    "spent": [0, 1.5, 0, 2.5, 0.2, 0],
    "far": [41.0, 42.0, 40.5, 43.0, 40.1, 45.0],
    "g": list("abcabc"),
    "h": list("uuuvvv"),
    "v": RANDOM.normal(size=(6, 3)),
    "tally": RANDOM.multinomial(5, [0.2, 0.3, 0.5], size=6),
}
STORIES = [
    "p ~ Beta(2, 2); flag ~ Bernoulli(p)",
    "mu ~ Normal(0, I); w ~ Normal(0, I); b ~ Normal(0, 10); v ~ Normal(mu, I)\n"
    "flag ~ Bernoulli(sigmoid(w·v + b))",
    "m = a + b*standardize(x) + c*(g == 'a') + c*((x > 0) + (far > 41)); y ~ Normal(m, s); r = b/s",
    "sigma^2 ~ InverseGamma(2, 1); y ~ Normal(0, sigma^2)",
    "a[g] ~ Normal(m, t); t ~ HalfCauchy(1); y ~ StudentT(4, a[g] + c[g, h]*x, s)",
    "[a[g], b[g]] ~ MvNormal(m, S); S ~ InverseWishart(4, I); y ~ Normal(a[g] + b[g]*x, 1)",
    "S ~ Wishart(4, I); v ~ MvNormal(m, precision=S)",
    "S ~ Wishart(4.5, I); v ~ MvStudentT(5, m, S)",
    "R ~ LKJ(2); s ~ HalfNormal(1); v ~ MvNormal(0, diag(s)·R·diag(s))",
    "v ~ MvNormal(m, S)",
    "a[g] ~ Normal(0, 1); a['b'] = 0.5; y ~ Normal(a[g], 1)",
    "y ~ Normal(w·v, 1); w[1] > 0",
    "y ~ Normal(a[g], 1); a['a'] > 0; -1 < a['b'] < 3",
    "a[g] ~ Normal(0, 1); y ~ Normal(a[g], 1); a['a'] > 0",
    "a['a'] = 0; count ~ Poisson(exp(m + a[g]))",
    "p ~ Dirichlet(1); g ~ Categorical(p); y ~ Normal(m[g], 1)",
    "g ~ Categorical(softmax(W·v + b))",
    "tally ~ Multinomial(5, p)",
    "c ~ Normal(0, 5); count ~ OrderedLogistic(b*x, c)",
    "w ~ Dirichlet([1, 1]); m ~ Normal(0, 5); ordered(m); z ~ Categorical(w); y ~ Normal(m[z], 1)",
    "y ~ Mixture([w, 1 - w], [Normal(a, 1), Gamma(2, b)])",
    "count ~ Mixture([w, 1 - w], [Point(0), Poisson(r)])",
    "spent ~ Mixture([w, 1 - w], [Point(0), Exponential(r)])",
    "a ~ Mixture([0.5, 0.5], [Normal(0, 1), Normal(0, 5)]); y ~ Laplace(a, 1)",
    "s ~ Normal(0, 2); y ~ Normal(0, s) truncated(0, 5)",
    "s ~ Gamma(2, 1); s < 3; t ~ HalfStudentT(3, 1); t > 0.5; y ~ Weibull(s, t)",
    "far ~ Gamma(2, r) truncated(40, inf)",
    "far ~ Gamma(2, r) censored(right_if=flag)",
    "y ~ Weibull(k, s) censored(right_if=flag)",
    "far*100 ~ Exponential(r) censored(right_if=flag)",
    "y ~ Normal(m, s) censored(left_if=flag)",
    "spent ~ Normal(m, s) censored(0, inf)",
    "count ~ Poisson(r) censored(right_if=flag)",
    "count ~ BetaBinomial(6, a, b) censored(0, 5)",
    "count + 1 ~ Poisson(r) truncated(1, inf)",
    "y ~ SkewNormal(m, s, a) truncated(0, 4)",
    "y ~ Normal(m, s) weighted(count)",
    "gap ~ Normal(m + b*x, s)",
    "y ~ Normal(m + b*gap, s)",
    "y[t] ~ Normal(a + b*y[t-1] + c*y[t-2], s); 0 < b < 1",
    "level[t] ~ Normal(level[t-1], q); y ~ Normal(level, s)",
    "u[t] ~ Normal(u[t-1] + w[t-1], 1); w[t] ~ Normal(w[t-1] - u[t-1], q); y ~ Normal(u, 1)",
    "u[t] ~ Normal(y[t-1], 1); y[t] ~ Normal(u[t], s)",
    "P[k] ~ Dirichlet([2, 1]); z[t] ~ Categorical(P[z[t-1]]); y ~ Normal(m[z], 1)",
    "log(y) ~ Normal(a + b*x, s)",
    "logit(share) ~ Logistic(a, s) weighted(count)",
    "log(y) ~ Normal(a, s) censored(right_if=flag)",
    "a ~ Normal(0, 1); b ~ Normal(1, 1); a < b; y ~ Uniform(a - 5, b + 5)",
    "n ~ Poisson(8); n >= 5; count ~ Binomial(n, 0.3)",
    "k ~ DiscreteUniform(0, 4); y ~ Exponential(where(count > k, a, b))",
    "flag ~ Bernoulli(Phi(a + b*x)); count ~ NegativeBinomial(m, k); share ~ Beta(c, d)",
    "y ~ LogNormal(m, s); x ~ Gumbel(m, s); far ~ Pareto(k, 1); share ~ ChiSquared(k)",
    "lambda, np, data ~ Cauchy(0, 1); y ~ Normal(lambda + np*x + data, 1)",
]


@pytest.mark.parametrize("text", STORIES)
def test_the_model_has_the_density_of_the_story(text):
    story = gs.Story(text)
    assert_same_density(story._bind(DATA), story.to_pymc(DATA))


@pytest.mark.slow
@pytest.mark.parametrize("text", STORIES)
def test_the_source_has_the_density_of_the_story(text):
    story = gs.Story(text)
    assert_same_density(story._bind(DATA), run_code(story.to_code(DATA)))


def test_names_dims_and_data_are_those_of_the_story():
    made = gs.Story("a[g] ~ Normal(0, 1); d = 2*s; y ~ Normal(a[g] + b*x, s)").to_pymc(DATA)
    assert {x.name for x in made.free_RVs} == {"a", "b", "s"}
    assert [x.name for x in (*made.observed_RVs, *made.deterministics)] == ["y", "d"]
    assert made.coords[made.named_vars_to_dims["a"][0]] == ("a", "b", "c")
    assert {x.name for x in made.data_vars} == {"x", "g_idx", "y_data"}


@pytest.mark.parametrize("lagged", [False, True])
def test_a_missing_value_that_is_needed_is_a_free_variable(lagged):
    text = "gap[t] ~ Normal(m*gap[t-1], 1)" if lagged else "gap ~ Normal(m, 1); y ~ Normal(gap, 2)"
    logp, values = at_a_point(gs.Story(text).to_pymc(DATA))
    gap, m = values["gap"], values["m"]
    assert values["gap_unobserved"].tolist() == gap[[1, 4]].tolist()
    joint = stats.norm.logpdf(gap, m).sum() + stats.norm.logpdf(DATA["y"], gap, 2).sum()
    assert logp == pytest.approx(
        stats.norm.logpdf(gap[1:], m * gap[:-1]).sum() if lagged else joint
    )


def test_names_and_labels_stay_text_in_the_source():
    name = "a/b\"); raise SystemExit('"
    data = {name: DATA["y"], "g": ['"', "'", "\\", "\n", "{x}", "'\""]}
    story = gs.Story(f"`{name}` ~ Normal(m[g], 1)")
    made = run_code(story.to_code(data))
    assert set(made.coords["g"]) == set(story._bind(data).labels["g"])
    assert_same_density(story._bind(data), made)


def test_the_correlation_transform_has_the_right_jacobian():
    transform, free = CorrelationTransform(3), pt.dvector()
    outputs = [transform.backward(free), transform.log_jac_det(free)]
    function = without_compiler()(pm.compile)([free], outputs, mode=UNCOMPILED)
    point, above = np.array([0.3, -0.8, 1.1]), np.triu_indices(3, 1)
    steps = 1e-6 * np.eye(3)
    slopes = [(function(point + h)[0] - function(point - h)[0])[above] / 2e-6 for h in steps]
    assert function(point)[1] == pytest.approx(np.linalg.slogdet(slopes)[1], rel=1e-6)
