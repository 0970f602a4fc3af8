"""Every equation of a derivation is evaluated at random points, against the fitted densities."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import genstory as gs
from genstory.algebra import operations as op
from genstory.algebra.axes import shape_of
from genstory.algebra.expression import constant
from genstory.exact.conjugate.pairs import PAIRS
from genstory.library.families.registry import FAMILIES
from genstory.model.blocks import blocks
from genstory.model.density import total_density
from genstory.teaching.densities import DENSITIES
from genstory.teaching.derive import sections
from genstory.teaching.formulas.calculus import base_of
from genstory.teaching.formulas.evaluation import evaluate, sides
from genstory.teaching.problems import likelihood_of, pinned, priors_of
from genstory.teaching.steps import Head, Kind, Law, Value

RNG = np.random.default_rng(7)
N = 12
X = RNG.normal(size=N)
DATA = {
    "x": X,
    "y": 1 + 2 * X + RNG.normal(size=N),
    "F": RNG.normal(size=(N, 2)),
    "B": RNG.integers(0, 2, (N, 2)),
    "g": list("abc") * 4,
    "away": list("bcacab") * 2,
    "h": list("HTHHTHTTHTHH"),
    "k": [1, 2, 3, 1, 0, 2, 4, 0, 1, 5, 2, 2],
    "d": RNG.gamma(2, size=N) + 0.2,
    "e": RNG.uniform(0.5, 2, N),
    "u": RNG.uniform(0.1, 0.9, N),
    "alive": [0, 1, 0] * 4,
    "C": RNG.multinomial(10, [0.2, 0.3, 0.5], N),
    "gaps": np.where(np.arange(N) % 5 == 0, np.nan, X),
}
OUTCOMES = {
    "Bernoulli": "h",
    "Binomial": "k",
    "NegativeBinomial": "k",
    "Poisson": "k",
    "Categorical": "g",
    "Multinomial": "C",
    "MvNormal": "F",
}
CLOSED = [
    "y ~ Normal(mu, sigma)",
    "y ~ Normal(mu, sigma^2); mu ~ Flat(); sigma^2 ~ InverseGamma(2, 1)",
    "y ~ Normal(a + b*x, s)",
    "y ~ Normal(b*x, 2); b ~ Normal(0, 1)",
    "w ~ Normal(0, 0.5); y ~ Normal(w·F, 1.5)",
    "w ~ Normal(0, 0.5); y ~ Normal(w·F + b + x, e)",
    "w ~ MvNormal([1, 0], [[2, 1], [1, 3]]); y ~ Normal(w·F, 1)",
    "v ~ InverseGamma(2, 2); w ~ MvNormal(0, v*[[2, 1], [1, 3]]); y ~ N(w·F, v)",
    'y ~ Normal(m + a[g] + b*(x - mean(x)), s) weighted(k); a["a"] = 0',
    "y[t] ~ Normal(c + phi*y[t-1], s)",
    "log(d) ~ Normal(a + b*x + c*x^2, s)",
    "gaps ~ Normal(m, s)",
    "y ~ Normal(m[g], s)",
    "y ~ Normal(m[g], s[g])",
    "y ~ Normal(m, e); m ~ Normal(0, 5)",
    "g ~ Categorical(pi); B[j] ~ Bernoulli(p[g, j]); p ~ Beta(2, 2)",
    "g[t] ~ Categorical(P[g[t-1]]); P ~ Dirichlet(2)",
    "F ~ MvNormal(mu[g], Sigma)",
    "r ~ Gamma(2, 1); k ~ Poisson(r); d ~ Exponential(2*r)",
    "r ~ Gamma(2, 1); d ~ Exponential(r) censored(right_if=alive)",
    "h ~ Bernoulli(1 - p); p ~ Uniform(0, 1)",
    "r ~ Exponential(2); k ~ Poisson(e*r[g]) weighted(alive + 1)",
]
OPEN = [
    "P(k_i = r) = C(6, r) p^r (1 - p)^(6 - r)/(1 - p^6), r = 0, …, 5",
    "w ~ Normal(0, 1); h ~ Bernoulli(sigmoid(w·F + b))",
    "h ~ Bernoulli(Phi(a + b*x))",
    "k ~ Poisson(exp(a[g] + b*x))",
    "k ~ NegativeBinomial(mu, alpha)",
    "k ~ BetaBinomial(8, a, b)",
    "d ~ Gamma(a, b); a ~ HalfCauchy(1); b ~ HalfStudentT(3, 1)",
    "d ~ Weibull(a, exp(b*x)) censored(right_if=alive); a ~ ChiSquared(3)",
    "u ~ Beta(a, b)",
    "y ~ StudentT(4, a + b*x, s); a ~ Cauchy(0, 2); b ~ Logistic(0, 1)",
    "k ~ OrderedLogistic(b*standardize(x), cuts); cuts ~ Normal(0, 3)",
    "v = [1, center(x), e]; k ~ Poisson(exp(w·v)); w ~ Normal(0, 1)",
    'y ~ Normal(exp(a["a"]*x) + a[g], 1)',
    "y ~ Gumbel(m, s)",
    "d ~ Normal(m, s) truncated(0, inf)",
    "k ~ Poisson(r + 1) truncated(0, 9)",
    "y ~ Normal(a*exp(b*x), s)",
    "w ~ Laplace(0, 1); y ~ Normal(w·F, s)",
    "w ~ Normal(0, 1); y ~ Normal(w·F, s)",
    "h ~ Bernoulli(sigmoid(skill[g] - skill[away])); skill ~ Normal(0, 1)",
    "g ~ Categorical(softmax(W·F)); W ~ Normal(0, 1)",
    "g ~ Categorical([p^2, 2*p*(1 - p), (1 - p)^2]); p ~ Beta(2, 2)",
    "C ~ Multinomial(10, [1/2 + p/4, (1 - p)/2, p/4]); p ~ Beta(1, 1)",
    "k ~ Mixture([p, 1 - p], [Point(0), Poisson(r)])",
    "y ~ Mixture([p, 1 - p], [Normal(m1, 1), Normal(m2, 1)])",
    "a[g] ~ Normal(m, tau); y ~ Normal(a[g], s)",
    "z[i] ~ Bernoulli(p); y ~ Normal(m*z, 1)",
]
LOG_DENSITIES = {
    "Beta": stats.beta.logpdf,
    "Gamma": lambda x, a, b: stats.gamma.logpdf(x, a, scale=1 / b),
    "InverseGamma": lambda x, a, b: stats.invgamma.logpdf(x, a, scale=b),
    "Pareto": lambda x, a, m: stats.pareto.logpdf(x, a, scale=m),
    "Normal": lambda x, m, v: stats.norm.logpdf(x, m, np.sqrt(v)),
    "MvNormal": np.vectorize(stats.multivariate_normal.logpdf, signature="(n),(n),(n,n)->()"),
    "Dirichlet": np.vectorize(stats.dirichlet.logpdf, signature="(n),(n)->()"),
    "Wishart": lambda x, nu, v: stats.wishart.logpdf(x, float(nu), v),
    "InverseWishart": lambda x, nu, psi: stats.invwishart.logpdf(x, float(nu), psi),
}


def pair_data(pair):
    name = pair.likelihood.family.name
    y = np.add(DATA["k"], 1) if name == "Geometric" else DATA[OUTCOMES.get(name, "d")]
    return {"y": y, "x": DATA["e"]}


def random_point(model, rng):
    point = {}
    for unknown in model.unknowns:
        low, high = model.ranges[unknown.symbol]
        values = rng.uniform(0.2, 0.8, shape_of(unknown.axes))
        if unknown.support.kind == "covariance":
            values = values @ values.T + np.eye(len(values))
        elif unknown.support.kind == "simplex":
            values /= values.sum(-1, keepdims=True)
        elif unknown.support.kind == "ordered":
            values = values.cumsum()
        elif unknown.is_discrete:
            values = values.round()
        elif unknown.name == "end":
            values += max(DATA["d"])
        elif np.isfinite(low):
            values = low + values * min(high - low, 3)
        point[unknown.symbol] = pinned(unknown, constant(values, unknown.axes))
    return point


def log_density(model, lines, point):
    terms = (op.substitute(total_density(line, model.ranges), point) for line in lines)
    return float(op.add_all(terms).detail)


def entries(formula, point=None, like=None):
    """The values, laid out by the subscripts of `like`, and then as a vector or a matrix."""
    x = evaluate(formula, point)
    indexes = () if like is None else sp.sympify(like).args[1:]
    return x.array((*(index.axis for index in indexes), *sides(x)))


def no_search(kind):
    raise gs.GenstoryError("no search here.")


class Audit:
    """Holds each equation of one block against the block's densities."""

    def __init__(self, block):
        self.model, rng = block.filled, np.random.default_rng(11)
        self.points = [random_point(self.model, rng) for _ in range(3)]
        self.likelihood, self.prior = likelihood_of(self.model), priors_of(self.model)
        self.laws, self.estimates, self.kinds = [], {}, set()

    def logs(self, lines):
        return np.array([log_density(self.model, lines, point) for point in self.points])

    def values(self, formula):
        return np.array([float(evaluate(formula, point).detail) for point in self.points])

    def check(self, line):
        formulas = [side for _, side in line.rights if isinstance(side, sp.Basic)]
        if not isinstance(line.left, Head):
            return self.result(line, formulas)
        kind = line.left.kind
        self.kinds.add(kind)
        if kind is Kind.GIVEN_DATA:
            return self.laws.append((line.left.of[0], line.rights[0][1]))
        if kind in (Kind.SCORE, Kind.POSTERIOR_SCORE):
            lines = self.likelihood + self.prior * (kind is Kind.POSTERIOR_SCORE)
            return self.slope(line.left.of[0], formulas[0], lines)
        for formula in formulas:
            values = self.values(formula)
            if kind in (Kind.LIKELIHOOD, Kind.LOG_LIKELIHOOD):
                logs = np.log(values) if kind is Kind.LIKELIHOOD else values
                np.testing.assert_allclose(logs, self.logs(self.likelihood), rtol=1e-9)
            else:
                lines = self.prior + self.likelihood * (kind is Kind.POSTERIOR)
                # Where unknowns were integrated out, their laws make up the joint density.
                ratio = np.log(values) + self.log_laws() - self.logs(lines)
                assert np.ptp(ratio) < 1e-8
        return None

    def result(self, line, formulas):
        mark = getattr(base_of(line.left), "mark", "")
        value = line.rights[-1][1]
        if mark and formulas and isinstance(value, Value):
            computed = np.broadcast_to(entries(formulas[0], like=line.left), value.array.shape)
            np.testing.assert_allclose(computed, value.array, rtol=1e-12)
        if mark in ("MLE", "MAP"):
            self.estimates[mark, base_of(line.left).spelling] = value.array

    def slope(self, generic, score, lines):
        """Along a random direction that keeps to the support, against a central difference."""
        start, towards = self.points[:2]
        source = base_of(generic).source
        moving = {u.symbol for u in self.model.unknowns_in([source])}

        def moved(step):
            return {x: v + step * (towards[x] - v) if x in moving else v for x, v in start.items()}

        ends = [log_density(self.model, lines, moved(step)) for step in (1e-5, -1e-5)]
        direction = entries(generic, moved(1), generic) - entries(generic, start, generic)
        derived = np.sum(entries(score, start, generic) * direction)
        assert derived == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-5, abs=1e-7)

    def log_laws(self):
        return np.array([sum(log_law(*law, point) for law in self.laws) for point in self.points])


def log_law(subject, law: Law, point):
    generic, power = subject.as_base_exp()
    arguments = law.arguments
    if law.family == "Dirichlet":
        x, a = op.substitute(base_of(generic).source, point), base_of(arguments[0])
        return np.sum(LOG_DENSITIES["Dirichlet"](x.array(a.axes), a.source.array(a.axes)))
    x, *given = (entries(part, point, generic) for part in (subject, *arguments))
    jacobian = (power - 1) * np.sum(np.log(entries(generic, point, generic))) if power != 1 else 0
    return float(np.sum(LOG_DENSITIES[law.family](x, *given)) + jacobian)


def audits(text, data):
    model = gs.Story(text)._bind(data)
    for block in blocks(model):
        audit = Audit(block)
        for section in sections(block, no_search, {}):
            if section.title == "The MAP":
                audit.kept, audit.laws = audit.laws, []
            for step in section.steps:
                for line in step.equations:
                    audit.check(line)
        assert {Kind.LIKELIHOOD, Kind.LOG_LIKELIHOOD, Kind.SCORE} <= audit.kinds
        yield audit


def holds_in_closed_form(text, data):
    exact = gs.Story(text).exact(data)
    for audit in audits(text, data):
        audit.laws = audit.kept
        assert np.ptp(audit.log_laws() - audit.logs(audit.prior + audit.likelihood)) < 1e-8
        for unknown in audit.model.unknowns:
            name = unknown.name
            np.testing.assert_allclose(audit.estimates["MLE", name], exact.mle[name], rtol=1e-9)
            mode = audit.estimates.get(("MAP", name), audit.estimates["MLE", name])
            np.testing.assert_allclose(mode, exact.map[name], rtol=1e-9)


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.example)
def test_every_step_of_every_conjugate_pair_holds(pair):
    holds_in_closed_form(pair.example, pair_data(pair))


def some_slow(stories):
    """Every third is in the quick suite."""
    return [pytest.param(s, marks=[pytest.mark.slow] * bool(k % 3)) for k, s in enumerate(stories)]


@pytest.mark.parametrize("text", some_slow(CLOSED))
def test_every_step_of_other_closed_forms_holds(text):
    holds_in_closed_form(text, DATA)


@pytest.mark.parametrize("text", some_slow(OPEN))
def test_score_equations_hold_where_there_is_no_closed_form(text):
    (audit,) = audits(text, DATA)
    assert {Kind.PRIOR, Kind.POSTERIOR} <= audit.kinds


def test_those_stories_use_every_textbook_density():
    stories = " ".join([*CLOSED, *OPEN, *(pair.example for pair in PAIRS)])
    assert [family.name for family in DENSITIES if f" {family.name}(" not in stories] == []
    assert set(DENSITIES) <= set(FAMILIES)


def test_a_formula_that_is_not_the_fitted_density_is_never_shown(monkeypatch):
    (gamma,) = (family for family in DENSITIES if family.name == "Gamma")
    monkeypatch.setitem(DENSITIES, gamma, lambda x, alpha, beta: x**alpha * sp.exp(-beta * x))
    working = gs.Story("r ~ Gamma(3, 2); k ~ Poisson(r)").derive(DATA)
    assert "The prior has no formula here" in str(working)
    working = gs.Story("d ~ Gamma(2, r)").derive(DATA)
    assert "No working is shown for r" in str(working)
