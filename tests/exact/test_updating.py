"""The posterior as the next prior, and as a source of predictions and draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genstory as gs
from genstory.algebra.axes import BATCH, Axis
from genstory.exact.sampling import draw_exact

RNG = np.random.default_rng(0)
X = RNG.normal(size=(36, 2))
ROWS = {
    "x": X,
    "u": X[:, 0] + 5,
    "v": RNG.normal(size=(36, 5)),
    "y": X @ [1, -2] + RNG.normal(size=36),
    "z": RNG.integers(0, 2, (36, 2)),
    "k": RNG.poisson(3, 36),
    "g": np.array(list("cab") * 8 + list("cb") * 6),
}
FIRST, SECOND = ({name: x[part] for name, x in ROWS.items()} for part in (slice(24), slice(24, 36)))


def test_new_labels_get_their_prior():
    story = gs.Story("r[g] ~ Gamma(2, 1); k ~ Poisson(r[g])")
    solution = story.exact({"g": ["b", "c"], "k": [1, 2]}).update({"g": ["a", "b"], "k": [7, 3]})
    assert solution.map["r"].to_series().to_dict() == pytest.approx({"a": 4, "b": 5 / 3, "c": 1.5})


def test_codings_stay():
    early = gs.Story("x ~ Bernoulli(p)").exact({"x": ["cat", "dog"]})
    assert early.update({"x": ["cat"]}).labels["p"] == "Beta(2, 3)"
    assert early.labels["p"] == "Beta(2, 2)"
    with pytest.raises(gs.DataError, match="row 2"):
        early.update({"x": ["cat", "eel"]})


def test_an_order_of_categories_stays():
    first = pd.DataFrame({"g": pd.Categorical(["z", "a"], ["z", "a"]), "k": [1, 2]})
    solution = gs.Story("k ~ Poisson(r[g])").exact(first).update({"g": ["m"], "k": [5]})
    assert list(solution.mle["r"].to_series().items()) == [("z", 1), ("a", 2), ("m", 5)]


def test_standardising_constants_stay():
    early = gs.Story("y ~ Normal(a + b*standardize(u), 1)").exact(FIRST)
    slope = np.polyfit(ROWS["u"] / FIRST["u"].std(ddof=1), ROWS["y"], 1)[0]
    assert early.update(SECOND)["b"].mean() == pytest.approx(slope)
    assert early.story.exact(SECOND)["b"].mean() == pytest.approx(slope)


def test_single_values_and_separate_arms():
    coin = gs.Story("k ~ Binomial(n, p)")
    assert coin.exact({"k": 3, "n": 10}).update({"k": 3, "n": 5}).labels["p"] == "Beta(7, 10)"
    assert coin.exact({"k": [3, 1], "n": 5}).update({"k": [2]}).labels["p"] == "Beta(7, 10)"
    arms = gs.Story("a ~ Bernoulli(p); b ~ Bernoulli(q)").exact({"a": [1], "b": [0, 0]})
    assert dict(arms.update({"a": [1, 0]}).labels) == {"p": "Beta(3, 2)", "q": "Beta(1, 3)"}


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ({"other": [1]}, "none of the story's columns"),
        ({"k": [1]}, "column u"),
        ({"k": [1, 1.5], "u": [1, 1]}, "row 2"),
        ({"k": [1], "u": [[1, 2]]}, "shape"),
        ({"k": [1, 2], "u": [1]}, "rows"),
    ],
)
def test_a_bad_batch_is_refused(batch, words):
    with pytest.raises(gs.DataError, match=words):
        gs.Story("k ~ Poisson(r*u)").exact(FIRST).update(batch)


@pytest.mark.parametrize(
    "text",
    [
        "r[g] ~ Gamma(2, 1); k ~ Poisson(r[g])",
        "p[g, j] ~ Beta(2, 1); g ~ Categorical(q); z[j] ~ Bernoulli(p[g, j])",
        "w ~ Normal(0, I); b ~ Normal(0, 10); y ~ Normal(w·x + b, 0.5)",
        "y ~ Normal(b + w·x + c·v, s)",
        "σ² ~ InverseGamma(3, 2); μ ~ N(0, σ²/2); y ~ N(μ, σ²)",
        "y ~ Normal(m[g], s[g])",
        "a[g] ~ Normal(0, 2); y ~ Normal(a[g] + b*u, 1)",
        "m ~ Normal(0, 3); a[g] ~ Normal(m, 2); y ~ Normal(a[g], 1)",
        "[a, b] ~ MvNormal([0, 0], [[1, 0.5], [0.5, 1]]); y ~ Normal(a + b*u, 1)",
        'a["a"] = 1; y ~ Normal(a[g], 1)',
        "x ~ Normal(m, I)",
        'a["a"] = 0; y ~ Normal(c + a[g] + b*u, s)',
        "x[j] ~ Normal(m[g, j], s[g, j])",
        "x[j] ~ Normal(m[j, g], s[g])",
        "y ~ Normal(W[g]·x + b[g], s[g])",
        "[a[g], b[g]] ~ MvNormal([0, 0], [[2, 1], [1, 2]]); y ~ Normal(a[g] + b[g]*u + c, 1)",
        "1/noise ~ Gamma(2, 1); y ~ N(m, noise)",
        "x ~ MvNormal(m[g], S)",
        "S[g] ~ InverseWishart(6, I); x ~ MvNormal(m[g], S[g])",
        "S[g] ~ InverseWishart(4, I); x ~ MvNormal([0, 0], S[g])",
    ],
)
def test_the_story_carries_on_as_one_fit(text):
    story = gs.Story(text)
    whole, later = story.exact(ROWS), story.exact(FIRST).story.exact(SECOND)
    for name in whole:
        np.testing.assert_allclose(later[name].mean(), whole[name].mean())
        np.testing.assert_allclose(later[name].var(), whole[name].var())


def test_no_story_or_draws_without_a_closed_form():
    story = gs.Story("r ~ Gamma(2, 1); k ~ Poisson(r + 1)")
    for ask in (
        lambda: story.exact(FIRST).story,
        lambda: story.exact(FIRST).sample(),
        lambda: draw_exact(story._bind(FIRST).filled, (Axis(BATCH, "draw", 2),), RNG),
    ):
        with pytest.raises(
            gs.GenstoryError, match="no closed form for r: the Poisson of k depends"
        ):
            ask()


def test_joint_draws_keep_the_correlation():
    """The allowance is six standard errors."""
    drawn = gs.Story("y ~ Normal(a + b*u, 1)").exact(ROWS).sample(4000, seed=1)
    wanted = -ROWS["u"].mean() / np.sqrt(np.mean(ROWS["u"] ** 2))
    allowed = 6 * (1 - wanted**2) / np.sqrt(4000)
    assert np.corrcoef(drawn["a"], drawn["b"])[0, 1] == pytest.approx(wanted, abs=allowed)


def test_the_predictive_for_old_and_new_labels():
    solution = gs.Story("r[g] ~ Gamma(2, 1); k ~ Poisson(r[g]*u)").exact(
        {"g": ["b"], "k": [4], "u": [2]}
    )
    distribution = solution.predictive({"g": ["b", "a"], "u": [3, 1]})["k"]
    np.testing.assert_allclose(distribution.pmf(2), stats.nbinom([6, 2], [0.5, 0.5]).pmf(2))
    with pytest.raises(gs.GenstoryError, match="Pass new rows with g, u"):
        solution.predictive()


def test_a_line_is_predicted_only_when_its_inputs_are_given():
    solution = gs.Story("u ~ Normal(m, 1); y ~ Normal(b*u, 1)").exact(ROWS)
    assert list(solution.predictive()) == ["u"]
    distributions = solution.predictive({"u": [100.0]})
    assert distributions["u"].mean() == pytest.approx([ROWS["u"].mean()])
    assert distributions["y"].var() == pytest.approx([1 + 1e4 / np.sum(ROWS["u"] ** 2)])


def test_rows_that_were_reduced_to_sums_carry_on_with_plain_ones(tmp_path):
    pd.DataFrame({"k": [2, 0, 5, 1] * 5}).to_parquet(tmp_path / "part.parquet")
    first = gs.Story("r ~ Gamma(2, 1); k ~ Poisson(r)").exact(tmp_path)
    assert first.update({"k": [1, 2]}).update({"k": [4]}).labels["r"] == "Gamma(49, 24)"
    assert first.story.exact({"k": [1, 2, 4]}).labels["r"] == "Gamma(49, 24)"
