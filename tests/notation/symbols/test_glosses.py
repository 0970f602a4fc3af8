"""What a book says a symbol is."""

import pytest
from notation_cases import as_text, plain_form, refusal

import genstory as gs

_LINE = "y_i ~ N(a + b hit_i, σ²)"
_IDLE = (
    "where a is the intercept and b the slope",
    "where a and b are regression coefficients",
    "where hit_i is the treatment of patient i, i = 1, …, n",
    "where hit_i = 1 if treated and 0 otherwise",
    "where hit_i = 1 if the patient is treated and 0 otherwise",
    "hit_i = 1 for males, 0 for females",
    "with σ² unknown",
    "hit_i known",
    "i = 1, …, n, hit_i known",
)
_CENSORED = "wait ~ Exponential(r) censored(right_if=hit == 0)"
BEFORE_AND_AFTER = [
    *((f"{_LINE}, {gloss}", "y ~ N(a + b*hit, σ^2)") for gloss in _IDLE),
    ("hit ~ Bern(F(b x)), where F(·) is the logistic function", "hit ~ Bern(sigmoid(b*x))"),
    ("hit ~ Bern(G(b x)), where G is the standard normal cdf", "hit ~ Bern(Phi(b*x))"),
    ("wait ~ Exponential(r); wait is the survival time, censored if hit = 0", _CENSORED),
    ("wait ~ Exponential(r); wait is a death time if hit = 1 and is censored otherwise", _CENSORED),
    ("y ~ N(b d, 1); d = 1 if hit, 0 otherwise", "y ~ N(b*d, 1); d = hit"),
]
REFUSED = [
    ("y_ij ~ N(u_j, 1), where u_j is a random effect", "words about u_j may change"),
    ("y_i ~ N(b z, 1), where z is the reciprocal of x", "words about z may change"),
    ("y_i ~ N(b x_i, 1), where b is a positive constant", "words about b may change"),
    ("wait ~ Exponential(r), where hit = 1 if death is seen, 0 otherwise", "words about hit"),
    ("hit ~ Bern(F(b x)), where F is a distribution function", "words about F may change"),
    ("y_i ~ N(μ, σ²), with σ² known", "σ is said to be known, and has no value"),
]


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_plain_form(typed, plain):
    assert plain_form(typed) == as_text(plain)


@pytest.mark.parametrize(("typed", "words"), REFUSED)
def test_refusal(typed, words):
    assert words in refusal(typed).message


@pytest.mark.parametrize(("typed", "plain"), BEFORE_AND_AFTER)
def test_the_printed_words_read_back(typed, plain):
    printed = gs.Story(typed)._repr_latex_()
    assert "mathtt" not in printed
    assert plain_form(printed) == as_text(plain)
