"""Newton's method with a line search. A step is by a factor, by conjugate gradients, or, under a
lasso's penalty, the proximal one (Lee, Sun and Saunders 2014) on a working set."""

from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra.axes import Array
from genstory.inference.optimize.newton import (
    CONVERGED,
    LONG_SLOPE,
    LONGEST_LOG_STEP,
    STALL_RATIO,
    divergence,
)
from genstory.inference.structured.problem import FACTOR_COPIES, Structured
from genstory.numerics.memory import fits
from genstory.numerics.newton import StoppingRule, damped_newton
from genstory.numerics.quadratic.arrow import LEAST_CURVATURE, Arrow
from genstory.numerics.quadratic.gram import Entries, Gram
from genstory.numerics.quadratic.iterative import (
    MOST_ITERATIONS,
    Linear,
    conjugate_gradients,
    damping_of,
)
from genstory.numerics.quadratic.lasso import lasso_step, violations
from genstory.numerics.tolerances import TINY, rounding
from genstory.plan.curvature.products import Unstructured

_MOST_STEPS = 100
_COSTLY = 1e9  # multiplications; about what a solve by conjugate gradients takes in time
_WORTH_REUSING, _MOST_WITH_A_FACTOR = 1e7, 25  # multiplications; iterations
_ROUGHEST_SOLVE = 0.1  # of the residual
_MOST_HALVINGS = 60
_FIRST_ENTRANTS = 50  # of a lasso's zeros; later, as many as are not zero


@dataclass(frozen=True, eq=False)
class Iterate:
    point: Array
    value: float
    gradient: Array


@dataclass(frozen=True, eq=False)
class Step:
    move: Array
    decrement: float
    resolution: float
    gram: Gram  # over the free coordinates, at the iterate
    factor: Arrow | None = None  # of that very matrix


@dataclass(frozen=True, eq=False)
class Peak:
    iterate: Iterate
    step: Step
    free: Array  # the places of the coordinates that were not held


def iterate_at(wide: Structured, point: Array) -> Iterate:
    return Iterate(point, *wide.problem.objective.value_and_gradient(point))


def climb(wide: Structured, start: Array, free: Array, enough: float = CONVERGED) -> Peak | None:
    """Where the decrement is small enough; None if that is not reached. Nothing is verified."""
    has_diverged = divergence(wide.problem.objective, start)
    rule = StoppingRule(_MOST_STEPS, enough, STALL_RATIO)
    end = damped_newton(_Solver(wide, free), iterate_at(wide, start), rule, has_diverged)
    return Peak(end.iterate, end.step, free) if end.has_converged and end.step else None


def is_iterative(gram: Gram) -> bool:
    return gram.dense_work > _COSTLY or not fits(gram.widest, FACTOR_COPIES)


def preconditioner(gram: Gram) -> Array | None:
    """The diagonal, if conjugate gradients are both quicker than a factor and sure to serve."""
    if not is_iterative(gram):
        return None
    diagonal = gram.rough_diagonal()
    return diagonal if np.all(diagonal > 0) and damping_of(gram, diagonal) else None


def factor_near(wide: Structured, gram: Gram, free: Array) -> tuple[Arrow | None, bool]:
    """A factor of the matrix, or else of a semidefinite one near it; and whether of the first."""
    if factor := wide.factor(wide.entries(gram), free):
        return factor, True
    return wide.factor(wide.entries(gram.semidefinite()), free), False


class _Solver:
    def __init__(self, wide: Structured, free: Array) -> None:
        self._wide, self._free = wide, free
        self._may_iterate = True
        self._earlier: Arrow | None = None

    def newton_step(self, iterate: Iterate) -> Step | None:
        slopes = iterate.gradient[self._free]
        if not (np.isfinite(iterate.value) and np.isfinite(slopes).all()):
            return None
        gram = self._wide.curvature(iterate.point).restricted(self._free)
        if not gram.is_finite:
            return None
        if self._wide.penalties:
            costs = self._wide.penalties.at(iterate.point)[self._free]
            step = self._proximal(gram, slopes, costs, iterate.point[self._free])
        else:
            step = self._by_iteration(gram, slopes) or self._by_factor(gram, slopes)
        if step is None:
            return None
        move = np.zeros(iterate.point.size)
        move[self._free] = step.move
        return replace(step, move=move, resolution=1e3 * rounding(iterate.value))

    def _by_factor(self, gram: Gram, slopes: Array) -> Step | None:
        factor, is_exact = factor_near(self._wide, gram, self._free)
        if factor is None:
            return None
        is_reusable = gram.dense_work > _WORTH_REUSING and not factor.flat.shape[1]
        self._earlier, move = factor if is_reusable else None, factor.solve(slopes)
        return Step(move, 0.5 * float(slopes @ move), 0.0, gram, factor if is_exact else None)

    def _by_iteration(self, gram: Gram, slopes: Array) -> Step | None:
        """Preconditioned by an earlier step's factor, or by the diagonal if a factor costs much."""
        if self._earlier:
            return _iterated(gram, slopes, self._earlier.solve, _MOST_WITH_A_FACTOR)
        if not self._may_iterate or (diagonal := preconditioner(gram)) is None:
            return None
        steps = (_iterated(x, slopes, diagonal.__rtruediv__) for x in (gram, gram.semidefinite()))
        step = next(filter(None, steps), None)
        self._may_iterate = step is not None
        return step and replace(step, gram=gram)

    def _proximal(self, gram: Gram, gradient: Array, costs: Array, point: Array) -> Step | None:
        """The gradient has the penalty's slope in it, but for the zeros."""
        if np.any(costs < 0):
            return None
        slopes, is_zero = gradient + costs * np.sign(point), (costs > 0) & (point == 0)
        missed = np.where(is_zero, violations(slopes, costs, point) / np.maximum(costs, TINY), 0)
        count = max(_FIRST_ENTRANTS, int(np.count_nonzero(costs * point)))
        entrants = np.argsort(-missed)[: min(count, int(np.count_nonzero(missed)))]
        working = np.union1d(np.flatnonzero(~is_zero), entrants)
        part, move = gram.restricted(working), np.zeros(point.size)
        for matrix in (part, part.semidefinite()):
            given = (slopes[working], costs[working], point[working])
            if (found := self._on(self._wide.entries(matrix), working, *given)) is not None:
                move[working] = found
                # By the signs where they stay, since a difference of sizes would lose the digits.
                stays = point * (point + move) > 0
                change = np.where(stays, 0, np.abs(point + move) - np.sign(point) * (point + move))
                return Step(move, 0.5 * float(gradient @ move - costs @ change), 0.0, gram)
        return None

    def _on(
        self, matrix: Entries, working: Array, slopes: Array, costs: Array, point: Array
    ) -> Array | None:
        """The coordinates with no penalty are eliminated, however many they are."""
        own, rest = np.flatnonzero(costs), np.flatnonzero(costs == 0)
        if not fits(len(own), FACTOR_COPIES):
            raise Unstructured
        schur, pulls, move = matrix.part(own).toarray(), slopes[own], np.zeros(len(point))
        floor = LEAST_CURVATURE * np.abs(schur.diagonal()) + TINY
        if len(rest):
            factor = self._wide.factor(matrix.part(rest), self._free[working[rest]])
            if factor is None:
                return None
            coupling = factor.mapped(matrix.between(own, rest))
            white = factor.transposed_times(slopes[rest])
            schur, pulls = schur - coupling @ coupling.T, pulls - coupling @ white
        schur[np.diag_indices_from(schur)] += floor
        try:
            np.linalg.cholesky(schur)
        except np.linalg.LinAlgError:
            return None
        move[own] = lasso_step(schur, pulls, costs[own], point[own])
        if len(rest) and factor:
            move[rest] = factor.times(white - move[own] @ coupling)
        return move

    def damped(self, iterate: Iterate, step: Step) -> Iterate | None:
        objective, point = self._wide.problem.objective, iterate.point
        move = _shortened(step.move, iterate.gradient, objective.coordinates.is_transformed)
        # Where rounding hides the rise, the gradient is the better guide: allow a small fall.
        least = iterate.value - (step.resolution if step.decrement < step.resolution else 0.0)
        for halvings in range(_MOST_HALVINGS):
            reached = iterate_at(self._wide, point + move * 0.5**halvings)
            if least < reached.value < np.inf and np.isfinite(reached.gradient[self._free]).all():
                break
        else:
            return None
        # More rise than promised is the sign of a long slope, as towards a boundary.
        rise = reached.value - iterate.value
        if not halvings and rise > LONG_SLOPE * step.decrement + step.resolution:
            further = iterate_at(self._wide, point + 2 * move)
            if reached.value < further.value < np.inf and np.isfinite(further.gradient).all():
                return further
        return reached


def _iterated(gram: Gram, slopes: Array, near: Linear, most: int = MOST_ITERATIONS) -> Step | None:
    # No finer than Newton's step is itself, nor than convergence needs.
    rise = max(float(slopes @ near(slopes)), TINY)
    tolerance = min(max(rise, 1e-2 * CONVERGED / rise) ** 0.5, _ROUGHEST_SOLVE)
    move, is_solved = conjugate_gradients(gram.times, slopes, near, tolerance, most)
    return Step(move, 0.5 * float(slopes @ move), 0.0, gram) if is_solved else None


def _shortened(move: Array, gradient: Array, is_transformed: Array) -> Array:
    """Each step on a log or logit scale is cut alone, so that one does not hold up thousands."""
    longest = float(np.max(np.abs(move[is_transformed]), initial=0.0))
    if longest <= LONGEST_LOG_STEP:
        return move
    each = np.where(is_transformed, np.clip(move, -LONGEST_LOG_STEP, LONGEST_LOG_STEP), move)
    slopes = np.where(move != 0, gradient, 0.0)
    return max(each, move * (LONGEST_LOG_STEP / longest), key=lambda way: float(slopes @ way))
