"""Every pair of the table, against SciPy's own densities of the rows."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import genstory as gs
from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Axis
from genstory.algebra.expression import constant
from genstory.exact.conjugate.pairs import PAIRS, markdown_table
from genstory.exact.forms import layout

every_pair = pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.example)


def rows_for(pair, seed=0, count=12):
    rng = np.random.default_rng(seed)
    makers = {
        "Bernoulli": lambda: rng.permutation(np.arange(count) % 3 == 0) * 1,
        "Categorical": lambda: rng.permutation(np.arange(count) % 5 % 3),
        "Multinomial": lambda: rng.multinomial(10, [0.2, 0.3, 0.5], count),
        "MvNormal": lambda: rng.normal(size=(count, 2)) @ [[1, 0.5], [0, 2]],
    }
    for family in ("Binomial", "Geometric", "NegativeBinomial", "Poisson"):
        makers[family] = lambda: rng.integers(1, 8, count)
    y = makers.get(pair.likelihood.family.name, lambda: rng.uniform(0.2, 4, count))()
    return {"x": rng.uniform(0.5, 2, count), "y": y}


def by_scipy(draw, values):
    """The log density of a line, row by row."""
    distribution, axes = draw.distribution, draw.axes
    given = {name: op.substitute(x, values) for name, x in distribution.arguments.items()}
    value = op.substitute(draw.value, values).array((*axes, *distribution.event_axes))
    total = 0.0
    for row in np.ndindex(*(axis.size for axis in axes)):
        arguments = {
            a.name: given[a.name].array(
                (*axes, *(distribution.axis.twin(k) for k in range(a.rank)))
            )[row]
            for a in distribution.family.arguments
        }
        frozen = distribution.family.scipy(stats, **arguments)
        total += (frozen.logpmf if distribution.is_discrete else frozen.logpdf)(value[row])
    return total


def joint(story, data, point, observed_only=False):
    model = story._bind(data).filled
    values = {u.symbol: constant(np.asarray(point[u.name]), u.axes) for u in model.unknowns}
    draws = model.observed if observed_only else model.variables
    return sum(by_scipy(draw, values) for draw in draws), values


def points(exact, count, seed=1):
    drawn = exact.sample(count, seed=seed)
    return [{name: x.values[k] for name, x in drawn.items()} for k in range(count)]


def test_there_are_at_least_32_distinct_pairs():
    assert len({(p.prior, p.likelihood.family, p.unknown) for p in PAIRS}) == len(PAIRS) >= 32


def test_the_manual_has_the_table():
    page = Path(__file__).parents[3] / "docs" / "closed-forms.md"
    assert markdown_table() + "\n\n" in page.read_text(encoding="utf-8")


@every_pair
def test_prior_times_likelihood_over_evidence_is_the_posterior(pair):
    story, data = gs.Story(pair.example), rows_for(pair, count=6)
    exact = story.exact(data)
    (solution,) = (finding.solution for finding in exact._findings)
    for point in points(exact, 3):
        top, values = joint(story, data, point)
        assert top - exact.log_evidence == pytest.approx(solution.log_density(values), abs=1e-9)
        if len(point) == 1 and "[[2, 1]" not in pair.example:  # whose elements are correlated
            ((name, value),) = point.items()
            assert top - exact.log_evidence == pytest.approx(np.sum(exact[name].logpdf(value)))


@every_pair
def test_the_modes_are_maxima(pair):
    story, data = gs.Story(pair.example), rows_for(pair, count=6)
    exact = story.exact(data)
    for best, observed_only in ((exact.mle, True), (exact.map, False)):
        top = joint(story, data, best, observed_only)[0]
        for point in points(exact, 2):
            near = {name: 0.999 * np.asarray(best[name]) + 0.001 * x for name, x in point.items()}
            assert joint(story, data, near, observed_only)[0] < top


@every_pair
def test_joint_draws_have_the_marginals(pair):
    """About 70 tests at 1e-6 each: a false alarm once in 10,000 seeds."""
    exact = gs.Story(pair.example).exact(rows_for(pair))
    for name, drawn in exact.sample(4000, seed=2).items():
        for index in np.ndindex(drawn.shape[1:]):
            if distribution := exact.marginal(name, index):
                assert (
                    stats.kstest(drawn.values[(slice(None), *index)], distribution.cdf).pvalue
                    > 1e-6
                )


def batches(pair):
    first, second = rows_for(pair), rows_for(pair, seed=5, count=6)
    return first, second, {name: np.concatenate([first[name], second[name]]) for name in first}


@every_pair
def test_the_posterior_serves_as_the_next_prior(pair):
    story, (first, second, both) = gs.Story(pair.example), batches(pair)
    early, whole = story.exact(first), story.exact(both)
    as_prior = early.story.exact(second)
    assert early.log_evidence + as_prior.log_evidence == pytest.approx(whole.log_evidence)
    for later in (early.update(second), as_prior):
        for name in whole:
            np.testing.assert_allclose(later[name].mean(), whole[name].mean())
            np.testing.assert_allclose(later[name].var(), whole[name].var())


@every_pair
def test_the_predictive_is_a_ratio_of_evidences(pair):
    exact = gs.Story(pair.example).exact(rows_for(pair))
    new = {name: column[:1] for name, column in rows_for(pair, seed=7).items()}
    distribution, wanted = (
        exact.predictive(new)["y"],
        exact.update(new).log_evidence - exact.log_evidence,
    )
    if pair.likelihood.family.is_elliptical:  # elementwise: 2 tests at 1e-6
        model, drawn = gs.Story(pair.example)._bind(new).filled, exact.sample(3000, seed=3)
        batch = (Axis(BATCH, "draw", 3000),)
        values = {u.symbol: constant(drawn[u.name], (*batch, *u.axes)) for u in model.unknowns}
        normal = model.observed[0].distribution
        mu, cov = (op.substitute(x, values) for x in normal.arguments.values())
        sd = np.sqrt(np.diagonal(cov.array((*batch, normal.axis, normal.axis.twin())), 0, 1, 2))
        shares = distribution.cdf(
            np.random.default_rng(4).normal(mu.array((*batch, normal.axis)), sd)
        )
        assert np.all(stats.kstest(shares, "uniform").pvalue > 1e-6)
        return
    distribution = distribution[0] if isinstance(distribution, tuple) else distribution
    is_continuous = isinstance(getattr(distribution, "dist", None), stats.rv_continuous)
    assert np.sum(
        (distribution.logpdf if is_continuous else distribution.logpmf)(new["y"])
    ) == pytest.approx(wanted)
    if is_continuous:
        q, step = np.array([0.03, 0.4, 0.97]), 1e-6
        x = distribution.ppf(q)
        np.testing.assert_allclose(distribution.cdf(x), q)
        slope = (distribution.cdf(x * (1 + step)) - distribution.cdf(x * (1 - step))) / (
            2 * step * x
        )
        np.testing.assert_allclose(slope, distribution.pdf(x), rtol=1e-5)


@every_pair
def test_slices_of_rows_change_nothing(pair, monkeypatch):
    story, data = gs.Story(pair.example), rows_for(pair, count=20)
    whole = story.exact(data)
    monkeypatch.setattr(layout, "SLICE", 9)
    sliced = story.exact(data)
    assert sliced.log_evidence == pytest.approx(whole.log_evidence)
    for name in whole:
        np.testing.assert_allclose(sliced[name].var(), whole[name].var())
        np.testing.assert_allclose(sliced.mle[name], whole.mle[name])
