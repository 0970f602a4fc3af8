"""The maximum of one block, over its discrete parameters as well as its continuous ones."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Literal

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, shape_of, size_of
from genstory.algebra.expression import ZERO, Expression, constant, postorder
from genstory.algebra.ranges import value_range
from genstory.errors import DataError, Notice
from genstory.inference.search import maximise, rough_summits
from genstory.inference.verdict import Problem, Verdict
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel, Support, Unknown
from genstory.plan.coordinates import within_reach
from genstory.plan.modes import ModePlan, Values, mode_plan
from genstory.plan.states import states_of

type Kind = Literal["mle", "map"]
type State = tuple[float, ...]

EVERY_STATE_UP_TO = 300
_GRID = 48
_WIDER = 30
_TIE = 1e-7


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    verdict: Verdict
    unbounded_elsewhere: Notice | None = None
    steps: Values = field(default_factory=dict)  # the parameters that move in steps
    step_statuses: dict[Expression, Array] = field(default_factory=dict)
    rivals: tuple[tuple[float, Values], ...] = ()  # the maximum at each state that was tried


def relevant_part(model: BoundModel, kind: Kind) -> BoundModel:
    """The filled model without what is not in this answer's objective."""
    latents = {latent.symbol for latent in model.latents}
    draws = tuple(d for d in model.draws if kind == "map" or d.is_observed or d.symbol in latents)
    penalty = model.penalty if kind == "mle" else ZERO
    proper = (draw for draw in draws if draw.law.family.proper)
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
    draws = tuple(draw for draw in draws if draw.is_observed or draw.symbol in kept)
    return replace(model, unknowns=tuple(map(freed, used)), draws=draws, penalty=penalty)


def relevant_blocks(model: BoundModel, kind: Kind) -> list[BoundModel]:
    return blocks(relevant_part(model.filled, kind))


def problem_of(block: BoundModel, steps: Values, kind: Kind, fast: bool) -> Problem:
    fixed = block.substituted(steps) if steps else block
    fixed = replace(fixed, unknowns=tuple(u for u in fixed.unknowns if u.symbol not in steps))
    plan = mode_plan(fixed, fast)
    outside = op.add_all(
        op.total(op.barrier((u.support.lower <= u.symbol) * (u.symbol <= u.support.upper)), u.axes)
        for u in block.unknowns
        if u.symbol in steps
    )
    term = plan.prior if kind == "map" else -plan.penalty
    return Problem(plan, term + op.substitute(outside, {**steps, **plan.coordinates.values}))


def _thresholds(block: BoundModel, unknown: Unknown) -> Array | None:
    """For a number that is only compared with data: both ends of each stretch between them."""
    roots = [x for draw in block.draws for x in draw.inputs()]
    uses = [x for x in postorder([*roots, block.penalty]) if unknown.symbol in x.arguments]
    compared = all(
        x.operation in ("less", "less_equal") and any(p.is_constant for p in x.arguments)
        for x in uses
    )
    if unknown.axes or not uses or not compared or unknown.symbol in roots:
        return None
    data = np.concatenate([np.ravel(p.detail) for x in uses for p in x.arguments if p.is_constant])
    low, high = block.ranges[unknown.symbol]
    knots = np.unique(
        np.clip([*data, *(end for end in (low, high) if np.isfinite(end))], low, high)
    )
    nudge = 1e-9 * np.diff(knots)
    return (
        np.sort(np.concatenate([knots[:-1] + nudge, knots[1:] - nudge])) if len(knots) > 1 else None
    )


def stepping(block: BoundModel) -> dict[Unknown, Array]:
    """The parameters along which the likelihood moves in steps, with the values to try."""
    reached = within_reach(block)
    found = {
        u: states_of(reached, u) if u.is_discrete else _thresholds(block, u)
        for u in reached.parameters
    }
    return {
        unknown: np.asarray(states, dtype=float)
        for unknown, states in found.items()
        if states is not None
    }


@np.errstate(all="ignore")
def solve_block(
    block: BoundModel, kind: Kind, given: Values, fast: bool, through_pymc: bool
) -> Solution:
    options = stepping(block)
    lists = [options[unknown] for unknown in _owners(options)]
    heights: dict[State, float] = {}

    def height(state: State) -> float:
        if state not in heights:
            try:
                problem = problem_of(block, _as_values(options, state), kind, fast)
            except DataError:  # this state cannot produce the data, though others may
                return heights.setdefault(state, -np.inf)
            heights[state] = rough_summits(problem, given, many=False, enough=1e-10)[0].value
        return heights[state]

    state = _best_state(lists, height) if options else ()
    for place, unknown in enumerate(_owners(options)):
        states = lists[place]  # of an endless support, a window: widen it before giving up
        if (
            state[place] == states[-1]
            and unknown.is_discrete
            and block.ranges[unknown.symbol][1] == np.inf
        ):
            lists[place] = np.arange(states[0], states[0] + _WIDER * len(states))
            state = _sweeps(lists, state, height)
    steps = _as_values(options, state)
    problem = problem_of(block, steps, kind, fast)
    verdict = maximise(problem, given, through_pymc)
    codes = tuple(_step_statuses(options, lists, state, height, heights))
    statuses = _as_values(options, codes)
    if (
        RISING in codes and not verdict.has_failed
    ):  # the others move with it, to limits of their own
        nearer = [
            tuple(s // by if c == RISING else s for s, c in zip(state, codes, strict=True))
            for by in (4, 2)
        ]
        problems = (problem_of(block, _as_values(options, own), kind, fast) for own in nearer)
        road = (*(maximise(own, given).point for own in problems), verdict.point)
        step = np.where(np.abs(road[2] - road[1]) > 1e-3, road[2] - road[1], 0.0)
        verdict = replace(verdict, road=road, open=np.column_stack([verdict.open, step]))
    return Solution(
        problem,
        verdict,
        _elsewhere(problem.plan, kind, verdict),
        steps,
        {x: np.asarray(codes.detail) for x, codes in statuses.items()},
        tuple((value, _as_values(options, other)) for other, value in heights.items()),
    )


def _elsewhere(plan: ModePlan, kind: Kind, verdict: Verdict) -> Notice | None:
    if verdict.is_unbounded or verdict.has_failed:
        return None
    known = plan.collapse(kind == "map") if plan.collapse else None
    message = (
        f"The {kind.upper()} is the best interior maximum: the objective grows without bound at an "
        "edge of the support. A prior that keeps away from that edge removes this."
    )
    return known or (
        Notice("local", message, tuple(u.name for u in plan.model.parameters))
        if verdict.is_unbounded_elsewhere
        else None
    )


def _owners(options: dict[Unknown, Array]) -> list[Unknown]:
    """The parameter behind each element of a state."""
    return [unknown for unknown in options for _ in range(size_of(unknown.axes))]


def _as_values(options: dict[Unknown, Array], state: State) -> Values:
    ends = np.cumsum([0, *(size_of(unknown.axes) for unknown in options)])
    parts = zip(options, ends, ends[1:], strict=False)
    return {
        u.symbol: constant(np.reshape(state[a:b], shape_of(u.symbol.axes)), u.symbol.axes)
        for u, a, b in parts
    }


def _best_state(lists: list[Array], height: Callable[[State], float]) -> State:
    if prod(map(len, lists)) <= EVERY_STATE_UP_TO:
        every: Iterable[State] = product(*(states.tolist() for states in lists))
        return max(every, key=height)
    shares = (np.arange(len(lists)) + 1) / (len(lists) + 1)
    starts = [
        tuple(float(s[int(share * len(s))]) for s, share in zip(lists, way, strict=True))
        for way in (shares, shares[::-1])
    ]
    return max((_sweeps(lists, start, height) for start in dict.fromkeys(starts)), key=height)


def _sweeps(lists: list[Array], state: State, height: Callable[[State], float]) -> State:
    """Improve one element at a time, until none can be."""
    before: State | None = None
    while before != state:
        before = state
        for place, states in enumerate(lists):
            line: list[State] = [
                (*state[:place], value, *state[place + 1 :]) for value in states.tolist()
            ]
            state = max((state, _best_on_line(line, height)), key=height)
    return state


def _best_on_line(line: list[State], height: Callable[[State], float], keep: int = 3) -> State:
    """Every state if they are few; else a grid, closed in on around its best points."""
    if len(line) <= (EVERY_STATE_UP_TO if keep > 1 else _GRID // 3):
        return max(line, key=height)
    grid = np.linspace(0, len(line) - 1, _GRID if keep > 1 else _GRID // 4).astype(int)
    best = sorted(range(len(grid)), key=lambda k: -height(line[grid[k]]))[:keep]
    around = (line[grid[max(k - 1, 0)] : grid[min(k + 1, len(grid) - 1)] + 1] for k in best)
    return max((_best_on_line(part, height, 1) for part in around), key=height)


ON_A_STEP, TIED, RISING, FALLING = range(4)


def _step_statuses(
    options: dict[Unknown, Array],
    lists: list[Array],
    state: State,
    height: Callable[[State], float],
    heights: dict[State, float],
) -> Iterator[float]:
    for place, (unknown, states) in enumerate(zip(_owners(options), lists, strict=True)):
        at = int(np.searchsorted(states, state[place]))
        for value in states[max(at - 1, 0) : at + 2].tolist():
            height((*state[:place], value, *state[place + 1 :]))
        best = {other[place] for other, value in heights.items() if value >= height(state) - _TIE}
        low, high = value_range(unknown.support.lower)[0], value_range(unknown.support.upper)[1]
        if unknown.is_discrete and high == np.inf and states[-1] in best and states[0] not in best:
            yield RISING
        elif (
            unknown.is_discrete and low == -np.inf and states[0] in best and states[-1] not in best
        ):
            yield FALLING
        else:
            yield TIED if len(best) > 1 else ON_A_STEP
