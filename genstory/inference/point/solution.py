"""The maximum of one block, over its discrete parameters as well as its continuous ones."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, cast

import numpy as np
from threadpoolctl import threadpool_limits

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO, Expression, constant
from genstory.algebra.ranges import value_range
from genstory.errors import DataError, Notice
from genstory.inference.diagnosis.maximum import Diagnosis, Problem, verify
from genstory.inference.initial.strategies import FEW_ROWS, is_costly
from genstory.inference.optimize.discrete_search import RISING, TIED, StateSearch
from genstory.inference.optimize.newton import NewtonResult
from genstory.inference.point.map_search import by_own_search, search_map, search_wide
from genstory.inference.point.search import (
    has_one_peak,
    local_maxima,
    maximise,
    start_points,
)
from genstory.inference.point.size import is_wide, refuse_dense
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel, Support, Unknown
from genstory.plan.density.evaluations import evaluations
from genstory.plan.density.matching import values_at
from genstory.plan.discrete.label_switching import exchanges
from genstory.plan.discrete.mixtures import mixings
from genstory.plan.modes import Marginal, ModePlan, Values, mode_plan
from genstory.results import Evaluation

type Kind = Literal["mle", "map"]

_THREADED_CORE = 2000  # latents in a dense factor, from which threads repay their cost
_STATE_DECREMENT = 1e-10  # nats; the maxima at neighbouring states may be very close
_SAME_HEIGHT = 1e-6  # nats
_VANISHED = -15.0  # the log of a scale
_STILL_MOVING = 1e-3  # a coordinate that changes by more as a state doubles has not converged


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    diagnosis: Diagnosis
    unbounded_elsewhere: Notice | None
    steps: Values  # the discrete parameters
    step_statuses: dict[Expression, Array]
    tried: tuple[tuple[float, Values], ...]  # the maximum at each of their states that was tried
    methods: tuple[str, ...]  # the plan's, and for a MAP which search found it

    @property
    def symbols(self) -> set[Expression]:
        return {*self.steps, *(unknown.symbol for unknown in self.problem.plan.model.unknowns)}

    @cached_property
    def values(self) -> Values:
        """Every unknown at the maximum, with the latents at their conditional modes."""
        return self._values_at(self.diagnosis.point)

    def _values_at(self, point: Array) -> Values:
        plan = self.problem.plan
        symbolic = {**plan.coordinates.values, **plan.latent_values}
        latents = plan.likelihood.modes(point) if isinstance(plan.likelihood, Marginal) else {}
        here = op.substitute_all(list(symbolic.values()), {**plan.coordinates.at(point), **latents})
        return {**self.steps, **dict(zip(symbolic, here, strict=True)), **latents}

    @np.errstate(all="ignore")
    def evaluated(self) -> tuple[Evaluation, ...]:
        """The MAP's joint density; at the start, if the MAP lies where digits are lost."""
        problem, diagnosis, plan = self.problem, self.diagnosis, self.problem.plan
        if diagnosis.has_failed or plan.summed:  # no PyMC model holds all the partitions
            return ()
        is_remote = diagnosis.active or diagnosis.divergent_path or diagnosis.is_unbounded
        point = start_points(problem, {}, False)[0] if is_remote else diagnosis.point
        values = self._values_at(point) if is_remote else self.values
        prior = float(op.substitute(problem.term, plan.coordinates.at(point)).detail)
        joint = plan.joint(point, values, problem.objective.value(point) - prior) + prior
        return evaluations(plan.model, "start" if is_remote else "map", values, joint)


def relevant_part(model: BoundModel, kind: Kind) -> BoundModel:
    """The filled model without what is not in this answer's objective."""
    latents = {latent.symbol for latent in model.latents}
    variables = tuple(
        d for d in model.variables if kind == "map" or d.is_observed or d.symbol in latents
    )
    penalty = model.penalty if kind == "mle" else ZERO
    proper = (variable for variable in variables if variable.distribution.family.proper)
    used = model.unknowns_in([penalty, *(x for d in proper for x in (d.value, *d.inputs()))])

    def freed(unknown: Unknown) -> Unknown:
        """A bound that rests on a parameter outside the objective is as wide as that allows."""
        ends = [
            end
            if set(model.unknowns_in([end])) <= set(used)
            else constant(value_range(end, model.ranges)[side])
            for side, end in enumerate((unknown.support.lower, unknown.support.upper))
        ]
        return replace(unknown, support=Support(unknown.support.kind, *ends))

    kept = {unknown.symbol for unknown in used}
    variables = tuple(
        variable for variable in variables if variable.is_observed or variable.symbol in kept
    )
    return replace(model, unknowns=tuple(map(freed, used)), variables=variables, penalty=penalty)


def relevant_blocks(model: BoundModel, kind: Kind) -> list[BoundModel]:
    return blocks(relevant_part(model.filled, kind))


def problem_of(block: BoundModel, steps: Values, kind: Kind, fast: bool) -> Problem:
    """For the dense search. Raises `TooLarge`."""
    refuse_dense([u for u in block.parameters if u.symbol not in steps])
    return _problem(block, steps, kind, fast)


def _problem(block: BoundModel, steps: Values, kind: Kind, fast: bool) -> Problem:
    plan = mode_plan(block.given(steps), fast, sheared=not block.partitions)
    outside = op.add_all(
        op.total(op.barrier((u.support.lower <= u.symbol) * (u.symbol <= u.support.upper)), u.axes)
        for u in block.unknowns
        if u.symbol in steps
    )
    term = plan.prior if kind == "map" else -plan.penalty
    return Problem(plan, term + op.substitute(outside, {**steps, **plan.coordinates.values}))


def _threads_for(plan: ModePlan) -> AbstractContextManager[object]:
    """An integral makes many short calls on two copies of BLAS, whose idle threads spin."""
    integral = plan.likelihood.integral if isinstance(plan.likelihood, Marginal) else None
    if integral and is_costly(plan, FEW_ROWS) and len(integral.joint.pattern.core) < _THREADED_CORE:
        return cast(AbstractContextManager[object], threadpool_limits(1))
    return nullcontext()


@np.errstate(all="ignore")
def solve_block(
    block: BoundModel, kind: Kind, given: Values, fast: bool, through_pymc: bool
) -> Solution:
    if fast and is_wide(block):
        problem = _problem(block, {}, kind, fast)
        if found := search_wide(problem, given, through_pymc):
            elsewhere, methods = _elsewhere(problem.plan, kind, found[0]), problem.plan.methods
            return Solution(problem, found[0], elsewhere, {}, {}, (), (*methods, *found[1]))

    def height(steps: Values, many: bool = False) -> float:
        try:
            problem = problem_of(block, steps, kind, fast)
        except DataError:  # this state cannot produce the data, though others may
            return -np.inf
        peaks = local_maxima(problem, given, many, enough=_STATE_DECREMENT)
        if not many or not problem.plan.coordinates.size:
            return peaks[0].value
        if problem.nonsmooth:  # whose peak was found with its kinks rounded off
            top = peaks[0]
            return max(
                problem.objective.value(top.point), verify(problem, top.point, top.start).value
            )
        reached = next((peak for peak in peaks if not _is_a_spike(problem, peak)), peaks[0])
        spikes.extend([steps] if reached is not peaks[0] else [])
        return reached.value

    spikes: list[Values] = []
    search = StateSearch(block, height)
    state = search.best()
    problem = problem_of(block, search.values(state), kind, fast)
    is_rough = problem.nonsmooth or not has_one_peak(problem.plan.model)
    if state and is_rough and not is_costly(problem.plan):
        leader = search.best_of_the_leaders(partial(height, many=True))
        if search.heights[leader] > search.heights[state]:
            state, problem = leader, problem_of(block, search.values(leader), kind, fast)
    with _threads_for(problem.plan):
        diagnosis, how = (
            search_map(problem, given) if through_pymc else (maximise(problem, given), ())
        )
    if spikes:
        diagnosis = replace(diagnosis, is_unbounded_elsewhere=True)
    if through_pymc and (discrete := tuple(u.name for u in block.parameters if u.is_discrete)):
        how = (by_own_search(discrete, "pm.find_MAP moves no discrete unknown"), *how)
    codes = tuple(search.statuses(state))
    if RISING in codes and not diagnosis.has_failed:  # the others move too, to limits of their own
        rising = np.equal(codes, RISING)
        nearer = (tuple(np.where(rising, np.array(state) // by, state)) for by in (4, 2))
        problems = (problem_of(block, search.values(other), kind, fast) for other in nearer)
        path = (*(maximise(other, given).point for other in problems), diagnosis.point)
        step = np.where(np.abs(path[2] - path[1]) > _STILL_MOVING, path[2] - path[1], 0.0)
        diagnosis = replace(
            diagnosis,
            divergent_path=path,
            flat=np.column_stack([diagnosis.flat_directions, step]),
        )
    if TIED in codes and not diagnosis.has_failed:
        others = (problem_of(block, search.values(x), kind, fast) for x in search.ties(state))
        diagnosis = _with_ties(diagnosis, (maximise(other, given) for other in others))
    return Solution(
        problem,
        diagnosis,
        _elsewhere(problem.plan, kind, diagnosis),
        search.values(state),
        {x: np.asarray(code.detail) for x, code in search.values(codes).items()},
        tuple((value, search.values(other)) for other, value in search.heights.items()),
        (*problem.plan.methods, *how),
    )


def _is_a_spike(problem: Problem, peak: NewtonResult) -> bool:
    """Whether the climb was still steep where a scale had all but vanished. That is no answer, so
    it must not decide between states."""
    logs = peak.point[problem.plan.coordinates.is_transformed]
    return not peak.decrement < 1 and bool(np.any(logs < _VANISHED))


@np.errstate(all="ignore")
def labelled_like(solution: Solution, like: Values) -> Solution:
    """With a mixture's components in the order that is nearest to the draws, if it fits as well."""
    problem, diagnosis = solution.problem, solution.diagnosis
    model, coordinates = problem.plan.model, problem.plan.coordinates
    if diagnosis.has_failed or not like.keys() >= coordinates.values.keys():
        return solution
    for mixing in mixings(model):
        values = values_at(coordinates, diagnosis.point)
        for exchange in exchanges(model, mixing, values):
            point = coordinates.point_of(exchange.aligned(values, (), like))
            is_as_good = abs(problem.objective.value(point) - diagnosis.value) < _SAME_HEIGHT
            if not is_as_good or np.allclose(point, diagnosis.point):
                continue
            if not (other := verify(problem, point, point)).has_failed:
                context = (diagnosis.rival, diagnosis.is_unbounded_elsewhere)
                diagnosis = replace(other, rival=context[0], is_unbounded_elsewhere=context[1])
                break
    return replace(solution, diagnosis=diagnosis)


def _with_ties(diagnosis: Diagnosis, others: Iterable[Diagnosis]) -> Diagnosis:
    """What differs between equally good states is no more unique than they are."""
    errors = np.linalg.norm(diagnosis.covariance_factor, axis=1)
    for other in (other for other in others if not other.has_failed):
        step = other.point - diagnosis.point
        moves = (np.abs(step) > _STILL_MOVING * errors) & (errors > 0)
        if np.any(moves & ~diagnosis.unidentified):
            flat = np.column_stack([diagnosis.flat_directions, step * moves])
            unidentified = diagnosis.unidentified | moves
            diagnosis = replace(diagnosis, flat=flat, unidentified=unidentified)
    return diagnosis


def _elsewhere(plan: ModePlan, kind: Kind, diagnosis: Diagnosis) -> Notice | None:
    """The notice that a maximum is only a local one."""
    if diagnosis.is_unbounded or diagnosis.has_failed:
        return None
    known = plan.collapse(kind == "map") if plan.collapse else None
    if known or not diagnosis.is_unbounded_elsewhere:
        return known
    message = (
        f"The {kind.upper()} is the best interior maximum: the objective grows without bound at an "
        "edge of the support. A prior that keeps away from that edge removes this."
    )
    return Notice("local", message, tuple(unknown.name for unknown in plan.model.parameters))
