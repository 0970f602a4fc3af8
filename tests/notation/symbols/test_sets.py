"""Sets give bounds, values and shapes."""

import pytest
from notation_cases import as_text, plain_form, refusal

BEFORE_AND_AFTER = [
    ("y ~ N(θ, 1); θ ∈ [0, ∞)", "y ~ N(θ, 1); 0 < θ"),
    ("hit ~ Bernoulli(θ); θ ∈ {0.3, 0.5}", "hit ~ Bernoulli(θ); θ ~ Categorical([0.5, 0.5]) once"),
    ("count ~ Poisson(m); m ~ Uniform{1, …, 6}", "count ~ Poisson(m); m ~ DiscreteUniform(1, 6)"),
    ("hit ∈ {0, 1}; hit ~ Bernoulli(p)", "hit ~ Bernoulli(p)"),
]
REFUSED = [
    ("w ∈ ℝ^2; y ~ N(w·X, 1)", "3 elements here, not 2"),
    ("j ∈ {0, 1}; j ~ Poisson(m)", "outside the set"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message
