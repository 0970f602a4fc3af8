"""A choice between two utilities."""

import pytest
from notation_cases import as_text, plain_form

BEFORE_AND_AFTER = [
    (
        "U = a x + e; V = b + v; e, v ~ iid extreme value; hit = 1 if U > V, 0 otherwise",
        "hit ~ Bernoulli(sigmoid(a*x - b))",
    ),
    (
        "U_k = b X_k + e_ik, k = 1, 2, 3; e_ik ~ Gumbel(0, 1); grade = argmax_k U_k",
        "grade ~ Categorical(softmax(b*X[k])) for k in 1..3",
    ),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)
