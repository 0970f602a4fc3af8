"""From a start to a verified maximum, or else to no answer at all."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO
from genstory.inference.diagnosis.maximum import Diagnosis, Problem
from genstory.inference.initial.moments import point_from, wide_guess
from genstory.inference.structured.newton import Peak, climb, factor_near, preconditioner
from genstory.inference.structured.problem import Structured
from genstory.inference.structured.separation import LoneSeparation, lone_separation
from genstory.inference.structured.verification import (
    active_of,
    off_plateaus,
    stays_at_bounds,
    towards_bounds,
    verified,
)
from genstory.plan.modes import Values

_ROUGH = (
    1e-6  # nats; a decrement at which a coordinate that is bound for an edge is well on its way
)
_SEPARATED = 1e4  # on the scale of a linear predictor: its rows are then fitted to every digit
_MOST_RETURNS = 5
_THREADED_WORK = 3e10  # multiplications for one factor
_SAME = 1e-6  # nats


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates in which a unit is about a standard error."""

    size: int
    move: Callable[[Array], Array]
    pull_back: Callable[[Array], Array]


def quick_start(wide: Structured, given: Values) -> Array:
    """Weights on a dense matrix start at zero, since least squares costs as much as the fit."""
    plan, weights = wide.problem.plan, wide.curvature.designs.weights
    coordinates = plan.coordinates
    parts = zip(coordinates.unknowns, coordinates.symbols, coordinates.slices, strict=True)
    zeros = {
        unknown.symbol: ZERO
        for unknown, free, part in parts
        if free in weights and not coordinates.is_transformed[part].any()
    }
    return point_from(plan, wide_guess(plan.model, {**zeros, **given}, coordinates.size))


def threads_for(wide: Structured, point: Array) -> AbstractContextManager[object]:
    """Short calls alternate between NumPy's BLAS and SciPy's, and the idle one's threads spin."""
    gram = wide.curvature(point)
    if gram.dense_work > _THREADED_WORK and not wide.penalties and preconditioner(gram) is None:
        return nullcontext()
    return cast(AbstractContextManager[object], threadpool_limits(1))


def frame_at(wide: Structured, point: Array) -> Frame | None:
    gram = wide.curvature(point)
    if not gram.is_finite:
        return None
    if (diagonal := preconditioner(gram)) is not None:
        units = np.sqrt(diagonal)
        return Frame(point.size, lambda step: step / units, lambda slopes: slopes / units)
    factor = factor_near(wide, gram, np.arange(point.size))[0]
    if factor is None or not factor.rank:
        return None
    return Frame(factor.rank, factor.times, factor.transposed_times)


def maximum_from(wide: Structured, start: Array) -> Diagnosis | None:
    """None unless the maximum is of a kind that can be verified here."""
    problem = wide.problem
    away = (separation := lone_separation(wide)).steps
    free, sides = np.flatnonzero(away == 0), np.zeros(start.size)
    start = np.where(away == 0, start, _SEPARATED * away)
    peak: Peak | None
    if problem.plan.coordinates.is_transformed.any():
        for _ in range(_MOST_RETURNS):
            if (peak := climb(wide, start, free, _ROUGH)) is None:
                return None
            if (inside := off_plateaus(wide, peak)) is None:
                break
            start = inside
        else:
            return None
        sides, start = towards_bounds(wide, peak)
        free = free[sides[free] == 0]
    if (peak := climb(wide, start, free)) is None or (found := verified(wide, peak, away)) is None:
        return None
    if not stays_at_bounds(wide, found.point, sides):
        return None
    found = replace(found, active=active_of(sides))
    return _separated(problem, found, separation) if away.any() else found


def _separated(problem: Problem, found: Diagnosis, lone: LoneSeparation) -> Diagnosis | None:
    point = lone.nearer(problem.plan.coordinates, found.point)
    path = tuple(point + 10.0**power * lone.steps for power in (4, 6, 8))
    if not all(abs(problem.objective.value(x) - found.value) < _SAME for x in (point, path[1])):
        return None
    ridges, is_away = found.flat.shape[1], lone.steps != 0
    is_forced = lone.is_forced(found.flat @ np.random.default_rng(0).uniform(1, 2, ridges))
    if is_forced is None:
        return None
    columns = sparse.eye_array(is_away.size, format="csc")[:, np.flatnonzero(is_away)]
    return replace(
        found,
        point=point,
        flat=sparse.hstack([found.flat, columns], format="csr"),
        unidentified=found.unidentified | (is_away & ~is_forced),
        divergent_path=path,
        separated_rows=lone.rows,
        ridges=ridges,
    )
