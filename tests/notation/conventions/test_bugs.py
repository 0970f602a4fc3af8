"""The laws of BUGS, against the densities that its manual gives them."""

import numpy as np
import pytest
from notation_cases import DATA, as_text, plain_form, refusal
from scipy import stats

import genstory as gs

A, B = 0.6, 3.0
LAWS = [
    ("y", "dnorm(a, b)", lambda x: stats.norm.logpdf(x, A, B**-0.5)),
    ("wait", "dlnorm(a, b)", lambda x: stats.lognorm.logpdf(x, B**-0.5, scale=np.exp(A))),
    ("y", "dt(a, b, 5)", lambda x: stats.t.logpdf(x, 5, A, B**-0.5)),
    ("y", "ddexp(a, b)", lambda x: np.log(B / 2) - B * abs(x - A)),
    ("y", "dlogis(a, b)", lambda x: stats.logistic.logpdf(x, A, 1 / B)),
    ("wait", "dweib(a, b)", lambda x: np.log(A * B * x ** (A - 1)) - B * x**A),
    ("wait", "dgamma(a, b)", lambda x: stats.gamma.logpdf(x, A, scale=1 / B)),
    ("count", "dnegbin(a, b)", lambda x: stats.nbinom.logpmf(x, B, A)),
    ("count", "dbin(a/b, 20)", lambda x: stats.binom.logpmf(x, 20, A / B)),
]


@pytest.mark.parametrize(("column", "law", "log_density"), LAWS)
def test_density(column, law, log_density):
    found = gs.Story(f"{column}[i] ~ {law}").log_likelihood(DATA, {"a": A, "b": B})
    assert np.isclose(found, log_density(DATA[column]).sum())


def test_a_whole_model():
    typed = "model {\nfor (i in 1:N) {\ny[i] ~ dnorm(m[i], 4)\nm[i] <- pow(x[i], 2)*b\n}\n}"
    assert plain_form(typed) == as_text("y[i] ~ Normal(m[i], precision=4); m[i] = x[i]^2*b")


def test_with_no_index_the_spread_may_be_that_of_r():
    assert "dnorm is not a distribution" in refusal("y ~ dnorm(m, s)").message


def test_a_loop_over_the_rows_holds_for_new_rows():
    typed = "for (i in 1:n) {\ny[i] ~ dnorm(b*x[i], 4)\n}"
    assert plain_form(typed, DATA | {"n": 12}) == as_text("y[i] ~ Normal(b*x[i], precision=4)")
    assert "12 rows" in refusal(typed, DATA | {"n": 11}).message


def test_a_step_holds_at_zero():
    typed = "y[i] ~ dnorm(b*step(x[i]), 4)"
    assert plain_form(typed) == as_text("y[i] ~ Normal(b*(x[i] >= 0), precision=4)")
