import pickle
import subprocess
import sys
from math import comb, e, inf, log, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import genstory as gs
from genstory import theory
from genstory.theory import agnostic_bound, realizable_bound, sample_complexity, sauer, vc_bound

FRACTIONS = st.floats(0.001, 0.5)


def test_the_worked_figures():
    assert realizable_bound(100, 1000, 0.05) == pytest.approx(0.099035, abs=5e-7)
    assert agnostic_bound(0.1, 100, 1000, 0.05) == pytest.approx(0.330181, abs=5e-7)
    assert sauer(5, 3) == 26
    assert sample_complexity(0.05, 0.05, hypotheses=1000, realizable=True) == 199
    assert sample_complexity(0.05, 0.05, hypotheses=1000, realizable=False) == 2120


def test_counts_may_be_huge():
    assert realizable_bound(10**5, 3**1000, 0.05) == pytest.approx((1000 * log(3) + log(20)) / 1e5)
    assert sauer(2000, 700) == sum(comb(2000, i) for i in range(701))


def test_the_vc_bound_has_its_stated_constants():
    gap = sqrt(8 / 5000 * log(4 * (2 * e * 5000 / 3) ** 3 / 0.05))
    assert vc_bound(0.1, 5000, 3, 0.05) == pytest.approx(0.1 + gap)
    assert vc_bound(0.1, 5000, theory.Between(1, 3), 0.05) == pytest.approx(0.1 + gap)


@given(FRACTIONS, FRACTIONS, st.integers(1, 500))
def test_the_sample_complexity_is_the_smallest(epsilon, delta, size):
    m = sample_complexity(epsilon, delta, vc=size)
    assert vc_bound(0, m, size, delta) <= epsilon < vc_bound(0, m - 1, size, delta)
    m = sample_complexity(epsilon, delta, vc=size, realizable=True)
    failures = [size * log(2 * e * n / size) + (1 - epsilon * n / 2) * log(2) for n in (m, m - 1)]
    assert failures[0] <= log(delta) < failures[1]


def test_the_held_out_bound_is_the_exact_binomial_one():
    expected = stats.binomtest(7, 80, alternative="less").proportion_ci(0.95).high
    assert theory.binomial_bound(7, 80, 0.05) == pytest.approx(expected)
    assert theory.binomial_bound(5, 5, 0.05).is_vacuous


def test_the_pac_bayes_bound_spends_its_whole_budget():
    risk = theory.pac_bayes_bound(0.1, 400, 6.0, 0.05)
    assert risk > 0.1
    assert stats.entropy([0.1, 0.9], [risk, 1 - risk]) == pytest.approx((6 + log(40 / 0.05)) / 400)


@pytest.mark.parametrize("m", [1, 2, 7, 8, 100, 10_000])
def test_the_pac_bayes_constant_is_above_the_moment_that_it_stands_for(m):
    """E exp(m kl(k/m ‖ R)) is this sum for every R."""
    k = np.arange(m + 1)
    moment = stats.binom.pmf(k, m, k / m).sum()
    spent = -m * np.log1p(-theory.pac_bayes_bound(0, m, 0, 0.5))
    assert log(moment / 0.5) <= spent + 1e-12 < log(2 * moment / 0.5)


def test_a_bound_that_says_nothing_says_so():
    assert "vacuous" in pickle.loads(pickle.dumps(vc_bound(0.1, 20, 3, 0.05))).text
    unbounded = theory.DecisionTrees().vc_dimension
    assert "not PAC learnable" in vc_bound(0, 10**9, unbounded, 0.05).text
    with pytest.raises(gs.GenstoryError, match="not PAC learnable"):
        sample_complexity(0.1, 0.1, vc=unbounded)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda: realizable_bound(0, 10, 0.05), "m is 0"),
        (lambda: realizable_bound(2.5, 10, 0.05), "m is 2.5"),
        (lambda: realizable_bound(10, 0, 0.05), "hypotheses is 0"),
        (lambda: realizable_bound(10, 10, 1), "delta is 1"),
        (lambda: realizable_bound(10, 10, float("nan")), "delta is nan"),
        (lambda: agnostic_bound(10, 10, 10, 0.05), "train_error is 10"),
        (lambda: vc_bound(0, 10, -inf, 0.05), "vc is -inf"),
        (lambda: sample_complexity(0, 0.05, vc=3), "epsilon is 0"),
        (lambda: sample_complexity(0.1, 0.05), "not said"),
        (lambda: sample_complexity(0.1, 0.05, 10, 3), "not said"),
    ],
)
def test_bad_input_is_named(ask, cause):
    with pytest.raises(gs.GenstoryError, match=cause):
        ask()


def test_the_bounds_for_finite_classes_fail_rarely():
    """Thresholds on a uniform x, whose true errors are known. Any one that fails counts."""
    random, m, delta, runs = np.random.default_rng(0), 100, 0.1, 500
    cuts = np.linspace(0, 1, 101)
    risks, failures = np.abs(cuts - 0.5), np.zeros(2)
    for _ in range(runs):
        x = random.random((m, 1))
        wrong, flipped = (x >= cuts) != (x >= 0.5), random.random((m, 1)) < 0.2
        failures[0] += risks[~wrong.any(axis=0)].max() > realizable_bound(m, len(cuts), delta)
        gaps = 0.2 + 0.6 * risks - (wrong != flipped).mean(axis=0)
        failures[1] += gaps.max() > agnostic_bound(0, m, len(cuts), delta)
    assert failures.max() <= delta * runs  # both fail far less often; a false alarm is below 1e-9


def test_pymc_is_not_imported():
    program = "import sys, genstory.theory; sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
