"""Shocks that are dated by the start of their step."""

import pytest
from notation_cases import as_text, plain_form

SEEN = "; y_k ~ N(s_k, R)"
PLAIN = "s[t] ~ N(a*s[t - 1], Q); y[t] ~ N(s[t], R)"


@pytest.mark.parametrize("shock", ["q_{k-1}", "q_k"])
def test_plain_form(shock):
    typed = f"s_k = a s_{{k-1}} + q_{{k-1}}; {shock} ~ N(0, Q)" + SEEN
    assert plain_form(typed) == as_text(PLAIN)
