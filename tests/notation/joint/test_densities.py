"""Joint densities as products."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "p(λ | count) ∝ ∏_i Poisson(count_i | λ) Gamma(λ | 2, 1)",
        "count ~ Poisson(λ); λ ~ Gamma(2, 1)",
    ),
    (
        "p(y, hit) = p(hit) p(y | hit); p(hit) = Bern(hit | φ); p(y | hit) = N(y | b hit, 1)",
        "hit ~ Bern(φ); y ~ N(b*hit, 1)",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
