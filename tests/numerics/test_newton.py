"""The Newton loop and the line search, on functions whose maxima are known."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

from genstory.numerics.newton import StoppingRule, backtrack, damped_newton

RULE = StoppingRule(most_steps=50, tolerance=1e-20)


@dataclass(frozen=True)
class Step:
    direction: np.ndarray
    decrement: float
    resolution: float


@dataclass
class Separable:
    """A solver for a sum of functions of one coordinate each."""

    value: Callable
    slope: Callable
    curvature: Callable
    resolution: float = 0.0
    most_trials: int = 20
    visited: list = field(default_factory=list)

    def newton_step(self, x):
        self.visited.append(x)
        if not np.isfinite(self.value(x)).all():
            return None
        direction = self.slope(x) / self.curvature(x)
        return Step(direction, 0.5 * direction @ self.slope(x), self.resolution)

    def damped(self, x, step):
        def attempt(lengths):
            trial = x + lengths * step.direction
            return trial, ~(self.value(trial) >= self.value(x) - 1e-12)

        search = backtrack(attempt, x.size, self.most_trials)
        return search.last_trial if search.lengths.all() else None


def poisson(counts, **options):
    """The log likelihood of each count's rate, which peaks at the count."""
    return Separable(
        lambda x: counts * np.log(x) - x,
        lambda x: counts / x - 1,
        lambda x: counts / x**2,
        **options,
    )


def test_a_quadratic_takes_one_step_and_rises_by_the_decrement():
    solver = Separable(lambda x: -2 * (x - 3) ** 2, lambda x: -4 * (x - 3), lambda _: 4.0)
    first = damped_newton(solver, np.zeros(1), StoppingRule(1, 1e-20))
    assert (first.iterate, first.step.decrement, first.has_converged) == (3, 18, False)
    second = damped_newton(solver, np.zeros(1), StoppingRule(2, 1e-20))
    assert (second.iterate, second.step.decrement, second.has_converged) == (3, 0, True)


def test_damping_reaches_a_maximum_where_whole_steps_would_leave_the_domain():
    counts = np.array([1.0, 7.0, 300.0])
    solver = poisson(counts)
    end = damped_newton(solver, np.full(3, 40.0), RULE)
    assert end.has_converged
    np.testing.assert_allclose(end.iterate, counts, rtol=1e-9)
    assert np.all(np.diff([solver.value(x) for x in solver.visited], axis=0) >= -1e-12)


def test_a_start_outside_the_domain_has_no_step():
    end = damped_newton(poisson(np.ones(1)), -np.ones(1), RULE)
    assert (end.iterate, end.step, end.has_converged) == (-1, None, False)


def test_a_failed_line_search_keeps_the_point():
    end = damped_newton(poisson(np.ones(1), most_trials=1), np.full(1, 40.0), RULE)
    assert (end.iterate, end.has_converged) == (40, False)


def test_a_path_to_infinity_is_cut_short():
    solver = Separable(np.log, lambda x: 1 / x, lambda x: 1 / x**2)  # each step doubles x
    end = damped_newton(solver, np.ones(1), RULE, has_diverged=lambda x: x[0] > 100)
    assert (end.iterate, end.has_converged) == (128, False)


@pytest.mark.parametrize(
    ("decrement", "previous", "is_met"),
    [
        (1e-21, np.inf, True),  # within the tolerance
        (1e-12, 1e-12, True),  # stalled, and hidden by rounding
        (1e-12, 1e-10, False),  # hidden, but still shrinking
        (1e-6, 1e-6, False),  # stalled, but a real rise
        (np.nan, 1.0, False),
    ],
)
def test_the_stopping_rule(decrement, previous, is_met):
    rule = StoppingRule(50, 1e-20, stall_ratio=0.5)
    assert rule.is_met(Step(np.zeros(1), decrement, resolution=1e-9), previous) is is_met


def test_a_noisy_gradient_stops_at_the_floor_that_rounding_sets():
    def noisy(resolution):
        return Separable(
            lambda x: -(x**2) / 2, lambda x: -x - np.copysign(1e-8, x), lambda _: 1.0, resolution
        )

    rule = StoppingRule(50, 1e-20, stall_ratio=0.5)
    assert damped_newton(noisy(1e-12), np.ones(1), rule).has_converged
    assert not damped_newton(noisy(0.0), np.ones(1), rule).has_converged


def test_each_block_backtracks_alone_and_a_hopeless_one_stays():
    longest = np.array([1.0, 0.3, 0.07, -1.0])
    search = backtrack(lambda lengths: (lengths, lengths > longest), 4, most_trials=5)
    assert search.lengths.tolist() == [1, 1 / 4, 1 / 16, 0]
    assert search.trials == 5
