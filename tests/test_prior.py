"""A story with no data. Monte Carlo checks allow 4.5 standard errors: 1 false alarm in 100,000."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import genstory as gs

SPRINKLER = """
    rain ~ Bernoulli(0.2)
    sprinkler ~ Bernoulli(where(rain, 0.01, 0.4))
    wet ~ Bernoulli(1 - (1 - 0.8*rain)*(1 - 0.9*sprinkler))
"""


def summary(text, **options):
    return gs.Story(text, **options).fit(seed=1).summary()


def assert_mean(row, expected):
    assert row["source"] == "draws"
    assert abs(row["mean"] - expected) < 4.5 * row["mcse"]


def test_a_plain_prior_is_exact_and_its_prediction_is_drawn():
    table = summary("r ~ Gamma(3, 2); k ~ Poisson(r)")
    law = stats.gamma(3, scale=0.5)
    wanted = [law.mean(), law.std(), law.median(), *law.interval(0.95)]
    assert list(table.loc["r", "mean":"high"]) == pytest.approx(wanted)
    assert list(table["role"]) == ["prior", "predicted"]
    assert_mean(table.loc["k"], 1.5)


def test_a_network_has_its_exact_table():
    table = gs.Story(SPRINKLER).fit().table
    both = 0.2 * (0.01 * 0.98 + 0.99 * 0.8)
    assert table.probability(wet=1) == pytest.approx(both + 0.8 * 0.4 * 0.9)
    assert table.probability(rain=1, wet=1) == pytest.approx(both)


def test_a_network_keeps_labels_cuts_and_definitions():
    labels = {"sky": ["sun", "fog"]}
    text = 'sky ~ Categorical([0.7, 0.3]); late ~ Bernoulli(where(sky == "fog", 0.5, 0.1))'
    table = summary(text, labels=labels)
    assert list(table["mean"]) == pytest.approx([0.7, 0.3, 0.22])
    assert list(table.index) == ["P(sky = sun)", "P(sky = fog)", "late"]
    dice = summary("a, b ~ DiscreteUniform(1, 6); half = (a + b)/2")
    assert list(dice.loc["half", ["mean", "sd"]]) == pytest.approx([3.5, (35 / 24) ** 0.5])
    assert summary("k ~ Binomial(2, 0.5) truncated(1, 2)").loc["k", "mean"] == pytest.approx(4 / 3)


def test_constraints_and_use_cut_the_prior():
    table = summary("s ~ Normal(0, 2); y ~ Normal(a*x, s)")
    assert_mean(table.loc["s"], stats.halfnorm(scale=2).mean())
    assert_mean(summary("a, b ~ Normal(0, 1); a < b; y ~ Normal(b - a, 1)").loc["b"], np.pi**-0.5)


def test_what_cannot_be_drawn_is_left_out_with_the_reason():
    prior = gs.Story("b ~ Normal(0, 1); y ~ Normal(b*x, 1)").fit()
    assert list(prior.draws) == ["b"]
    assert "for x, so there is nothing to draw y from" in str(prior)
    series = gs.Story("phi ~ Uniform(-1, 1); y[t] ~ Normal(phi*y[t-1], 1)").fit()
    assert (list(series.draws), "story.simulate" in str(series)) == (["phi"], True)
    with pytest.raises(gs.GenstoryError, match="no proper prior for p"):
        gs.Story("x ~ Bernoulli(p)").fit()
    with pytest.raises(gs.GenstoryError, match="there are no data"):
        gs.Story("x ~ Bernoulli(0.5)").fit(penalty="x")


def test_inputs_and_groups():
    rows = gs.Story("b ~ Normal(1, 1); y ~ Normal(b*x, 1)").prior({"x": [0, 10]}, seed=1).summary()
    assert_mean(rows.loc["y[1]"], 10)
    assert_mean(summary("m ~ Normal(3, 1); a[g] ~ Normal(m, 1); y ~ Normal(a[g], 1)").loc["y"], 3)


def test_heavy_tails_get_no_mean():
    table = summary("m ~ Cauchy(0, 1); y ~ Normal(m, 1)")
    assert table[["mean", "sd"]].isna().all(axis=None)
    assert table["median"].notna().all()


def test_it_repeats_pickles_plots_and_keeps_labels_as_text():
    story = gs.Story("p ~ Dirichlet([1, 2]); c ~ Categorical(p)", labels={"c": ["<b>$", "$x"]})
    prior = story.fit(draws=50)
    assert prior.summary().equals(story.fit(seed=prior.seed, draws=50).summary())
    assert pickle.loads(pickle.dumps(prior)).draws["c"].equals(prior.draws["c"])
    assert "<b>$" not in prior._repr_html_()
    figure = prior.plot().get_viz("figure")
    figure.canvas.draw()
    assert len(figure.axes) == 3
    plt.close(figure)
