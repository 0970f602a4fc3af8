"""Whether a posterior has a mass, a mean and an sd, where the answer is known by reasoning."""

import numpy as np
import pytest
from scipy.special import expit

import genstory as gs
from genstory.inference.posterior.propriety import block_guess, tail_indexes, why_improper
from genstory.model.blocks import blocks

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-2, 2, 60)
DOSE = np.tile([0.5, 1, 2, 4, 8, 16], 10)
DATA = {
    "x": X,
    "dose": DOSE,
    "v": 8 * DOSE / (3 + DOSE) + 1.5 * RANDOM.normal(size=60),
    "precise": 8 * DOSE / (3 + DOSE) + 0.05 * RANDOM.normal(size=60),
    "hit": RANDOM.random(60) < 0.25 + 0.75 * expit(1.5 * X),
    "count": RANDOM.poisson(3, 60) * (RANDOM.random(60) < 0.8),
}


def block_of(text, data):
    (block,) = blocks(gs.Story(text)._bind(data).filled)
    return block


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("v ~ Normal(top*dose/(K + dose), s)", {"top", "K"}),
        ("hit ~ Bernoulli(0.25 + 0.75*sigmoid(a + b*x))", {"a", "b"}),
        ("p = sigmoid(c); count ~ Mixture([p, 1 - p], [Point(0), Poisson(r)])", {"c"}),
        ("count ~ NegativeBinomial(m, exp(k))", {"k"}),
        ("a < b; b ~ Normal(0, 5); x ~ Normal(a*tanh(b*v), 1)", {"a"}),
        ("precise ~ Normal(top*dose/(K + dose), s)", set()),  # its plateau is out of all reach
        ("K ~ LogNormal(1, 1); v ~ Normal(top*dose/(K + dose), s)", set()),
        ("hit ~ Bernoulli(sigmoid(a + b*x))", set()),
        ("v ~ StudentT(3, a + b*x, s)", set()),
    ],
)
def test_a_plateau_under_a_flat_prior_is_improper(text, names):
    notice = why_improper(block_of(text, DATA))
    assert set(notice.names if notice else ()) == names


def test_the_priors_that_are_offered_make_it_proper():
    text = "v ~ Normal(top*dose/(K + dose), s)"
    priors = str(why_improper(block_of(text, DATA))).partition("such as ")[2].rstrip(".")
    assert why_improper(block_of(f"{priors}; {text}", DATA)) is None


@pytest.mark.parametrize("rows", [3, 4, 5])
def test_the_tails_of_a_normal_sample_are_those_of_student(rows):
    block = block_of("y ~ Normal(m, s)", {"y": X[:rows]})
    assert block_guess(block)
    for unknown in block.unknowns:
        assert tail_indexes(block, unknown, [0], True) == pytest.approx([rows - 2], abs=0.02)


@pytest.mark.parametrize(("rows", "finite"), [(3, []), (4, ["mean"]), (7, ["mean", "sd"])])
def test_a_moment_that_does_not_exist_is_left_out(rows, finite):
    fit = gs.Story("y ~ Normal(m, s)").fit({"y": X[:rows]}, seed=1, sampler="exact")
    assert list(fit.summary().loc["m", ["mean", "sd"]].dropna().index) == finite


def test_a_ratio_is_remarked_on():
    story = gs.Story("a, b ~ Normal(0, 1); ratio = a/b; sum = a + b; y ~ Normal(a + b*x, 9)")
    fit = story.fit({"x": X, "y": X}, seed=1, sampler="exact")
    assert [n.names for n in fit.notices if n.kind == "heavy_tails"] == [("ratio",)]
