import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import genstory as gs
from genstory.theory import Table

XYZ = {"X": [0, 1], "Y": [0, 1], "Z": [0, 1]}
JOINT = Table([[0.1, 0.2], [0.2, 0], [0.1, 0.3], [0.1, 0]], XYZ)
SIZED = {"A": range(2), "B": "u v w".split(), "C": range(4)}


def test_the_worked_figures():
    assert JOINT.probability(Z=1) == pytest.approx(0.5)
    assert JOINT.probability(X=1, given={"Z": 1}) == pytest.approx(0.6)
    assert JOINT.condition(Z=1).marginal("X").values == pytest.approx([0.4, 0.6])
    assert JOINT.expectation("Y") == pytest.approx(0.3)
    assert JOINT.variance("Y") == pytest.approx(0.21)
    assert JOINT.expectation(lambda v: v["X"] * v["Z"]) == pytest.approx(0.3)


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_the_rules_of_probability_on_random_tables(seed):
    numbers = np.random.default_rng(seed).dirichlet(np.ones(24)).reshape(2, 3, 4)
    joint = Table(numbers, SIZED)
    assert joint.marginal("C", "A").values == pytest.approx(numbers.sum(axis=1).T)
    chained = joint.marginal("C", "B") * joint.condition("B", "C")
    assert chained.marginal("A", "B", "C").values == pytest.approx(numbers)
    posterior = joint.condition("B").bayes(joint.marginal("B"), C=[1, 2])
    assert posterior.values == pytest.approx(
        numbers[..., 1:3].sum((0, 2)) / numbers[..., 1:3].sum()
    )
    a, c = (joint.marginal(name, "B").condition("B") for name in "AC")
    fork = joint.marginal("B") * a * c
    assert fork.independent("A", "C", given="B")
    assert not fork.independent("A", "C")


def test_pairwise_independence_is_not_joint_independence():
    parity = Table([0.25, 0, 0, 0.25, 0, 0.25, 0.25, 0], XYZ)
    assert parity.independent("X", "Z")
    assert not parity.independent(["X", "Y"], "Z")
    assert not parity.independent("X", "Y", given="Z")


def test_products_match_labels_and_not_positions():
    prior = Table([0.9, 0.1], {"Sky": ["sun", "rain"]})
    wet = Table([[0, 1], [0.8, 0.2]], {"Sky": ["rain", "sun"], "Wet": [0, 1]}, given="Sky")
    assert (prior * wet).probability(Wet=1) == pytest.approx(0.28)


def test_an_impossible_case_is_undefined_and_does_no_harm():
    conditional = JOINT.condition("Y", "Z")
    assert str(conditional).splitlines()[-1].split() == ["1", "1", "undefined", "undefined"]
    assert (conditional * JOINT.marginal("Y", "Z")).values == pytest.approx(JOINT.values)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (
            lambda: Table([[0.3, 0.7], [0.5, 0.5], [0.1, 0.9], [1, 0]], XYZ, given="Z"),
            r"sums to 1 over Z instead: it is P\(Z \| X, Y\)",
        ),
        (lambda: JOINT.condition(Y=1, Z=1), "probability zero"),
        (lambda: JOINT.probability(X=0, given={"Y": 1, "Z": 1}), "probability zero"),
        (lambda: JOINT.condition("Y", "Z").condition(Y=1, Z=1), "probability zero"),
        (lambda: Table([0.5, 0.6], {"X": [0, 1]}), "sums to 1.1"),
        (lambda: Table([1.5, -0.5], {"X": [0, 1]}), "-0.5 is not"),
        (lambda: Table(np.full((3, 2), 1 / 6), {"A": range(2), "B": range(3)}), "shape"),
        (lambda: Table([0.5, 0.5], {"X": [1, 1]}), "distinct"),
        (lambda: JOINT.marginal("W"), "no variable W"),
        (lambda: JOINT.probability(X=2), "never 2"),
        (lambda: JOINT.condition("Z").probability(X=1), "needs one value of Z"),
        (lambda: JOINT.condition("Z").expectation("X"), "depends on Z"),
        (lambda: JOINT * JOINT, "not a distribution"),
        (lambda: Table([1], {"X": ["a"]}).expectation("X"), "labels have no mean"),
    ],
)
def test_bad_input_is_named(ask, cause):
    with pytest.raises(gs.GenstoryError, match=cause):
        ask()
