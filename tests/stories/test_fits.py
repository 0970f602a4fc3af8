"""Whole fits pass their checks: the numerical answers and the closed forms are found apart."""

import pytest
from exact.conjugate.test_pairs import rows_for

import genstory as gs
from genstory.exact.conjugate.pairs import PAIRS

COMPARISONS = ("mle", "map", "draws")


def comparisons(pair, **options):
    fit = gs.Story(pair.example).fit(rows_for(pair, count=30), seed=1, **options)
    return [check for check in fit.checks if check.name in COMPARISONS]


@pytest.mark.slow
@pytest.mark.parametrize("pair", PAIRS[::3], ids=lambda pair: pair.example)
def test_nuts_agrees_with_the_closed_form(pair):
    """Thirteen fits, with a false alarm in at most 1 in 1,000 each."""
    found = comparisons(pair)
    assert [check.passed for check in found] == [True] * 3, found


def test_the_exact_sampler_draws_from_the_closed_form():
    found = comparisons(PAIRS[-2], sampler="exact")
    assert [check.passed for check in found] == [True] * 3, found


def test_what_holds_of_the_mle_and_the_map_is_said_once():
    fit = gs.Story("x ~ Bernoulli(p)").fit({"x": [1, 1]}, seed=1, sampler="exact")
    (notice,) = [notice for notice in fit.notices if notice.kind == "boundary"]
    assert "MLE (and MAP) of p" in notice.message
