from itertools import product
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import genstory as gs
from genstory.theory import (
    Between,
    DecisionTrees,
    FiniteClass,
    HalfLines,
    Halfspaces,
    Intervals,
    Rectangles,
    plot_growth,
    plot_labellings,
    sauer,
)

EXACT = [HalfLines(), Intervals(), *map(Halfspaces, (1, 2, 3)), DecisionTrees(2, 1)]
BOUNDED = [Rectangles(2), DecisionTrees(1, 2), DecisionTrees(2, 2)]
SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1]]


def scattered(seed, m, hypotheses):
    return np.random.default_rng(seed).normal(size=(m, hypotheses.dim))


@pytest.mark.parametrize("hypotheses", EXACT, ids=repr)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), m=st.integers(1, 6), scale=st.sampled_from([1e-9, 1, 1e9]))
def test_counts_on_random_points_follow_the_growth_formula(hypotheses, seed, m, scale):
    points = scale * scattered(seed, m, hypotheses)
    witnesses = hypotheses.labellings(points)
    assert hypotheses.count(points) == len(witnesses) == hypotheses.growth(m)
    assert len(witnesses) <= sauer(m, hypotheses.vc_dimension)
    assert all(tuple(witness(points)) == labels for labels, witness in witnesses.items())
    assert hypotheses.shatters(points) == (m <= hypotheses.vc_dimension)


@pytest.mark.parametrize("hypotheses", BOUNDED, ids=repr)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), m=st.integers(1, 7))
def test_counts_stay_under_the_stated_bounds(hypotheses, seed, m):
    most = hypotheses.growth(m)
    assert hypotheses.count(scattered(seed, m, hypotheses)) <= getattr(most, "upper", most)


def test_rectangles_agree_with_trying_every_box():
    points = np.random.default_rng(3).integers(0, 4, size=(7, 2))
    ends = product(range(5), repeat=4)
    boxes = {tuple(((points >= e[:2]) & (points < e[2:])).all(axis=1)) for e in ends}
    assert set(Rectangles(2).labellings(points)) == boxes


def test_the_worked_figures():
    classes = (HalfLines(), Intervals(), Rectangles(3), Halfspaces(3), DecisionTrees())
    assert [c.vc_dimension for c in classes] == [1, 2, 6, 4, inf]
    assert [Halfspaces(2).growth(m) for m in range(1, 6)] == [2, 4, 8, 14, 22]
    assert Halfspaces(2).count([[0.1, 0.3], [0.2, 0.6], [0.3, 0.9]]) == 6
    assert Halfspaces(2).count([[0, 0], [1, 1 + 1e-7], [2, 2]]) == 8
    assert Halfspaces(2).counterexample(SQUARE) in [(0, 1, 1, 0), (1, 0, 0, 1)]
    assert Halfspaces(2).witness(SQUARE, [0, 1, 1, 0]) is None


def test_a_rule_prints_enough_digits_and_a_count_few_enough():
    witness = Intervals().witness([1e7, 1e7 + 1, 1e7 + 2], [0, 1, 0])
    assert repr(witness) == "10000000.5 ≤ x ≤ 10000001.5"
    assert str(Between(1, 2**20000)).startswith("between 1 and 10^6021")


def test_trees():
    assert DecisionTrees(2).shatters(SQUARE)
    assert not DecisionTrees(1).shatters(SQUARE)
    assert DecisionTrees().shatters(scattered(0, 8, DecisionTrees()))
    assert DecisionTrees().count([[1, 1], [1, 1], [0, 2]]) == 4
    assert "only bounds" in str(DecisionTrees(3).vc_dimension)
    assert DecisionTrees(1, 3).vc_dimension == 4
    assert DecisionTrees(1, 3).shatters([[0, 0, 0], [1, 2, 3], [2, 3, 1], [3, 1, 2]])


def test_a_finite_class_matches_the_class_that_it_copies():
    rules = [lambda x, a=a, b=b: a <= x < b for a in range(6) for b in range(a, 7)]
    finite = FiniteClass(rules, domain=range(6))
    assert finite.vc_dimension == 2
    assert [finite.growth(m) for m in range(1, 7)] == [Intervals().growth(m) for m in range(1, 7)]
    assert finite.counterexample([1, 2, 3]) == (1, 0, 1)
    assert FiniteClass(rules).vc_dimension == Between(0, 4)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda: Intervals().count(range(21)), "too many"),
        (lambda: Halfspaces(2).count([1, 2, 3]), "in 2 dimensions"),
        (lambda: HalfLines().count([1, np.nan]), "finite"),
        (lambda: HalfLines().witness([1, 2], [1, -1]), "labels"),
        (lambda: Halfspaces(0), "dim is 0"),
        (lambda: FiniteClass([lambda x: 2]).count([1]), "gave 2"),
        (lambda: plot_labellings(Intervals(), range(7)), "cannot be drawn"),
    ],
)
def test_bad_input_is_named(ask, cause):
    with pytest.raises(gs.GenstoryError, match=cause):
        ask()


def test_too_many_labellings_are_refused(monkeypatch):
    monkeypatch.setattr("genstory.theory.classes.MOST_LABELLINGS", 16)
    assert Intervals().count(range(5)) == 16
    with pytest.raises(gs.GenstoryError, match="more than 16"):
        Intervals().count(range(6))


def test_the_pictures_show_the_counts():
    panels = plot_labellings(Halfspaces(2), SQUARE).axes
    assert [place for place, panel in enumerate(panels) if panel.texts] == [0b0110, 0b1001]
    curves = [line.get_ydata()[-1] for line in plot_growth(Halfspaces(2), 5).axes[0].lines]
    assert curves == [32, 26, 22]
