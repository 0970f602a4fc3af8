"""Damped Newton's method for a maximum (Boyd and Vandenberghe 2004, §9.5.2).

The loop and its stopping rule are here. A step solver brings the linear algebra, be it dense,
sparse or batched, and the damping that suits it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from genstory.algebra.axes import Array
from genstory.progress import checkpoint

_SHRINK = 4.0  # what backtracking divides a step's length by


class NewtonStep(Protocol):
    """The solution of Newton's equations at one iterate."""

    @property
    def decrement(self) -> float:
        """The rise that the whole step promises: half of gᵀ(-H)⁻¹g."""

    @property
    def resolution(self) -> float:
        """A rise smaller than this may be hidden by the objective's rounding."""


class StepSolver[Iterate, Step: NewtonStep](Protocol):
    """An iterate is a point, with whatever the solver would not compute twice."""

    def newton_step(self, iterate: Iterate) -> Step | None:
        """None where the objective or its derivatives are not finite."""

    def damped(self, iterate: Iterate, step: Step) -> Iterate | None:
        """The next iterate, by as much of the step as is safe; None if none of it is."""


@dataclass(frozen=True)
class StoppingRule:
    most_steps: int
    tolerance: float  # on the decrement
    stall_ratio: float = 1.0  # near a maximum, the decrement shrinks by more than this factor

    def is_met(self, step: NewtonStep, previous: float) -> bool:
        """Whether the decrement is small enough, or as small as rounding will let it get."""
        has_stalled = self.stall_ratio * previous < step.decrement < step.resolution
        return step.decrement < self.tolerance or has_stalled


@dataclass(frozen=True, eq=False)
class Termination[Iterate, Step]:
    iterate: Iterate
    step: Step | None  # the last one solved for; after convergence, the one at `iterate`
    has_converged: bool = False


@np.errstate(all="ignore")
def damped_newton[Iterate, Step: NewtonStep](
    solver: StepSolver[Iterate, Step],
    start: Iterate,
    rule: StoppingRule,
    has_diverged: Callable[[Iterate], bool] = lambda _: False,
) -> Termination[Iterate, Step]:
    """Solve for the step, stop if it promises nothing, else take a damped one; and repeat."""
    iterate, step, previous = start, None, np.inf
    for _ in range(rule.most_steps):
        checkpoint(1)
        step = solver.newton_step(iterate)
        if step is None:
            break
        if rule.is_met(step, previous):
            return Termination(iterate, step, has_converged=True)
        following = solver.damped(iterate, step)
        if following is None:
            break
        iterate, previous = following, step.decrement
        if has_diverged(iterate):
            break
    return Termination(iterate, step)


@dataclass(frozen=True, eq=False)
class LineSearch[Trial]:
    lengths: Array  # for each block, the share of its step to take; zero if none would do
    last_trial: Trial  # made at `lengths`, if none is zero
    trials: int


def backtrack[Trial](
    attempt: Callable[[Array], tuple[Trial, Array]], blocks: int, most_trials: int
) -> LineSearch[Trial]:
    """Backtracking line search, with a step length for each independent block of the objective.

    `attempt` takes the lengths, and gives what it computed and which blocks rose too little.
    It is called at least once.
    """
    lengths, trials = np.ones(blocks), 0
    while True:
        trial, fell_short = attempt(lengths)
        trials += 1
        if not fell_short.any() or trials >= most_trials:
            return LineSearch(np.where(fell_short, 0.0, lengths), trial, trials)
        lengths = np.where(fell_short, lengths / _SHRINK, lengths)
