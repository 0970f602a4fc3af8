"""Data that can be read in two ways are refused or told of, and sound data raise no alarm."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import optimize, stats

import genstory as gs

LAG = "y[t] ~ Normal(phi*y[t-1], 1)"
GROUPS = "y ~ Normal(m[g], 1)"
ORDINAL = "g ~ OrderedLogistic(b*x, cuts)"
DOUBLING = [1.0, 2, 4, 8, 16, 32]
RANKS = [0, 0, 1, 0, 1, 2, 1, 2, 2, 1]
POLR_SLOPE = 0.6725  # MASS::polr of RANKS on 0, 1, …, 9


def told(story, data, **options):
    return {x.kind: x.message for x in gs.Story(story, **options)._bind(data).notices}


@pytest.mark.parametrize("index", [[2, 0, 1], [1, 2, 5]])
def test_series_that_meet_must_share_their_index(index):
    rows = {"x": pd.Series([1.0, 2, 3]), "y": pd.Series([1.0, 2, 3], index=index)}
    with pytest.raises(gs.DataError, match="index differs"):
        told("y ~ Normal(b*x, 1)", rows)
    assert not told("x ~ Normal(a, 1); y ~ Normal(b, 1)", rows)


def graded(labels):
    return {"g": pd.Categorical([labels[k] for k in RANKS]), "x": np.arange(10.0)}


@pytest.mark.parametrize("labels", [("poor", "fair", "good"), ("5-9", "10-14", "15+"), "SML"])
def test_categories_sorted_by_the_alphabet_are_not_ranks(labels):
    with pytest.raises(gs.StoryError, match="alphabet"):
        told(ORDINAL, graded(labels))
    estimate = gs.Story(ORDINAL, labels={"g": list(labels)}).mle(graded(labels))
    assert estimate["b"] == approx(POLR_SLOPE, abs=1e-4) and not estimate.notices


@pytest.mark.parametrize(
    "labels", ["ABC", ("Stage I", "Stage II", "Stage III"), ("Q1", "Q2", "Q4")]
)
def test_categories_that_carry_their_ranks_are_ranked(labels):
    estimate = gs.Story(ORDINAL).mle(graded(labels))
    assert estimate["b"] == approx(POLR_SLOPE, abs=1e-4)
    assert " < ".join(labels) in estimate.notices[0].message


@pytest.mark.parametrize(
    "g",
    [
        pd.Categorical(list("aacc"), list("abc")),
        pl.Series(list("aacc"), dtype=pl.Enum(list("abc"))),
    ],
    ids=["pandas", "polars"],
)
def test_a_category_with_no_rows_is_left_out_unless_it_has_a_prior(g):
    rows = {"g": g, "y": [1.0, 2, 5, 7]}
    assert gs.Story(GROUPS).mle(rows)["m"].to_series().to_dict() == approx({"a": 1.5, "c": 6})
    assert "'b'" in told(GROUPS, rows)["empty_category"]
    assert gs.Story(f"m ~ Normal(0, 9); {GROUPS}").map(rows)["m"].size == 3


def test_a_masked_constant_is_refused():
    with pytest.raises(gs.GenstoryError, match="masked"):
        gs.Story("y ~ Normal(k[j], s)", constants={"k": np.ma.masked_less([1.0, -9], 0)})


@pytest.mark.parametrize("flag", ["1 - event > 0", "event != 0", "not event"])
def test_a_status_of_1_and_2_is_told(flag):
    story = f"days ~ Weibull(k, s) censored(right_if={flag})"
    rows = {"days": [2.0, 3, 5, 7], "event": [2, 1, 2, 2]}
    assert "1 and 2" in told(story, rows)["same_in_all_rows"]
    assert not told(story, rows | {"event": [1, 0, 1, 1]})


def test_a_bernoulli_says_which_label_it_counts_unless_that_is_plain():
    assert "'stayed' counts as 1" in told("y ~ Bernoulli(p)", {"y": ["left", "stayed"]})["coding"]
    assert not told("y ~ Bernoulli(p)", {"y": ["yes", "no"]})
    assert not told("y ~ Bernoulli(p)", {"y": ["left"]}, labels={"y": ["stayed", "left"]})


def test_infinity_in_a_column_of_bounds_is_no_bound():
    y, floor = np.array([1, 2.5, 3, 0.5]), np.array([-np.inf, 2, 1, -np.inf])
    best = optimize.minimize_scalar(
        lambda m: np.sum(stats.norm.logsf(floor, m) - stats.norm.logpdf(y, m))
    )
    estimate = gs.Story("y ~ Normal(m, 1) truncated(floor, inf)").mle({"y": y, "floor": floor})
    assert estimate["m"] == approx(best.x, abs=1e-5)


@pytest.mark.parametrize("family", ["Beta(a, b)", "Gamma(a, b)", "LogNormal(a, b)"])
def test_an_outcome_where_the_density_is_0_or_infinite_is_pointed_out(family):
    with pytest.raises(gs.DataError) as caught:
        told(f"y ~ {family}", {"y": [0.3, 0, 0.6]})
    assert (caught.value.column, caught.value.row) == ("y", 2)


@pytest.mark.parametrize("family", ["Exponential(a)", "HalfNormal(a)", "Beta(1, a)"])
def test_an_edge_with_a_finite_density_is_an_outcome(family):
    assert not told(f"y ~ {family}", {"y": [0.3, 0, 0.6]})


@pytest.mark.parametrize(
    "time",
    [
        {"when": [f"2024-0{k}-01" for k in range(1, 7)]},
        {"FiscalYear": range(2015, 2021)},
        {"quarter": ["2023Q3", "2023Q4", "2024Q1", "2024Q2", "2024Q3", "2024Q4"]},
    ],
)
def test_rows_that_run_backwards_under_a_lag_are_told(time):
    rows = pd.DataFrame({**time, "y": DOUBLING})
    assert "backwards" in told(LAG, rows[::-1])["row_order"]
    assert "row_order" not in told(LAG, rows)


def test_a_month_that_comes_round_again_is_in_order():
    assert "row_order" not in told(LAG, {"month": [10, 11, 12, 1, 2, 3], "y": DOUBLING})


@pytest.mark.parametrize(
    "unit",
    [
        {"country": list("AAABBB")},
        {"SubjectID": [7, 7, 7, 9, 9, 9]},
        {"chick": [1, 1, 1, 2, 2, 2], "day": [0, 2, 4] * 2},
    ],
)
def test_a_lag_that_crosses_units_is_told(unit):
    assert "row 4" in told(LAG, {**unit, "y": DOUBLING})["lag_across_groups"]


@pytest.mark.parametrize("stray", ["Sao Paulo", "São-Paulo", "São Paulo,", "São Pаulo"])
def test_labels_that_look_alike_are_told(stray):
    assert "lookalike_labels" in told(GROUPS, {"g": ["São Paulo", stray], "y": [1.0, 2]})


@pytest.mark.parametrize("labels", [["A+", "A-"], ["1.5 mg", "15 mg"], ["x", "x'"]])
def test_labels_that_differ_in_earnest_are_not(labels):
    assert not told(GROUPS, {"g": labels, "y": [1.0, 2]})


@pytest.mark.parametrize(
    "story",
    [
        "y ~ Normal(m, 1) censored(limit, inf)",
        'y ~ Normal(a + b*(limit == "high"), 1)',
        "y ~ Normal(a + b*center(limit), 1)",
    ],
)
def test_an_absent_column_is_named_beside_those_present(story):
    with pytest.raises(gs.StoryError, match=r"(?s)no column limit.*y and girth"):
        told(story, {"y": [1.0, 2], "girth": [3, 4]})
