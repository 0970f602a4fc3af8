"""Links that are drawn together."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "hit_i ~ Bern(p_j); count_i ~ Bin(20, q_j); (logit p_j, logit q_j) ~ N(μ, Σ)",
        "hit ~ Bern(p[j]); count ~ Bin(20, q[j]); [logit_p[j], logit_q[j]] ~ N(μ, Σ); "
        "logit(p[j]) = logit_p[j]; logit(q[j]) = logit_q[j]",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
