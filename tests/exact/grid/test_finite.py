import numpy as np
import pytest
from scipy import stats

import genstory as gs


def solved(text, data, **options):
    return gs.Story(text, **options).exact(data)


def test_a_diagnosis_follows_bayes_rule():
    solution = solved("d ~ Bernoulli(0.01) once; t ~ Bernoulli(where(d, 0.9, 0.2))", {"t": [1, 1]})
    ill, well = 0.01 * 0.9**2, 0.99 * 0.2**2
    assert solution.table.probability(d=1) == pytest.approx(ill / (ill + well))
    assert solution["d"].mean() == pytest.approx(ill / (ill + well))
    assert solution.log_evidence == pytest.approx(np.log(ill + well))
    assert (solution.mle["d"], solution.map["d"]) == (1, 0)


def test_a_constraint_cuts_the_joint_prior():
    solution = solved("a, b ~ DiscreteUniform(1, 4); a <= b; y ~ Poisson(a + b)", {"y": [3, 6]})
    a, b = np.indices((4, 4)) + 1
    joint = (a <= b) / 10 * stats.poisson.pmf(3, a + b) * stats.poisson.pmf(6, a + b)
    assert solution.table.marginal("a", "b").values == pytest.approx(joint / joint.sum())
    assert solution.log_evidence == pytest.approx(np.log(joint.sum()))


def test_a_strict_constraint_leaves_ties_out():
    solution = solved("a, b ~ DiscreteUniform(1, 4); a < b; y ~ Poisson(a + b)", {"y": [3, 6]})
    assert solution.table.expectation(lambda v: v["a"] >= v["b"]) == 0


def test_exact_draws_have_the_joint_chances():
    story = gs.Story("a, b ~ DiscreteUniform(1, 3); a <= b; y ~ Poisson(a + b)")
    a, b = np.triu_indices(3)
    joint = stats.poisson.pmf(4, a + b + 2)
    posterior = story.posterior({"y": [4]}, sampler="exact", seed=1).posterior
    for draws in (story.exact({"y": [4]}).sample(4000, seed=1), posterior):
        counts = [
            np.sum((draws["a"] == j + 1) & (draws["b"] == k + 1)) for j, k in zip(a, b, strict=True)
        ]
        # Each comparison is a false alarm once in 1,000.
        assert stats.chisquare(counts, 4000 * joint / joint.sum()).pvalue > 0.001


def test_each_row_has_a_separate_variable():
    y = np.array([0.2, 1.4, -1.0])
    solution = solved("z[i] ~ Bernoulli(0.3); y ~ Normal(z, 1)", {"y": y})
    one, zero = 0.3 * stats.norm.pdf(y, 1), 0.7 * stats.norm.pdf(y)
    assert [solution.table.expectation(f"z[{k}]") for k in range(3)] == pytest.approx(
        one / (one + zero)
    )
    assert solution.table.independent("z[0]", ["z[1]", "z[2]"])


def test_labels_are_those_of_the_story():
    text = 'urn ~ Categorical([0.5, 0.5]) once; red ~ Bernoulli(where(urn == "left", 0.75, 0.25))'
    solution = solved(text, {"red": [1, 1]}, labels={"urn": ["left", "right"]})
    assert solution.table.probability(urn="left") == pytest.approx(0.9)


@pytest.mark.parametrize(
    "text",
    [
        "y ~ Poisson(rate)",
        "n ~ Poisson(5); y ~ Binomial(n, 0.5)",
        "n ~ DiscreteUniform(1, 1e9); y ~ Binomial(n, 0.5)",
        "k ~ DiscreteUniform(1, 3); gap ~ Poisson(k); y ~ Poisson(1 + gap)",
    ],
)
def test_what_cannot_be_enumerated_has_no_table(text):
    assert solved(text, {"y": [1, 2], "gap": [1, None]}).table is None
