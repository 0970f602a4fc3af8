"""A link of a rate."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    ("log(μ/wait) = a + b x; count ~ Poisson(μ)", "μ = wait*exp(a + b*x); count ~ Poisson(μ)"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
