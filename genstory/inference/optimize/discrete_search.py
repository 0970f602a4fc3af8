"""Parameters along which the likelihood moves in steps: whole numbers, labels and thresholds."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from math import prod

import numpy as np

from genstory.algebra.axes import Array, shape_of, size_of
from genstory.algebra.expression import constant, postorder
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.coordinates import within_reach
from genstory.plan.discrete.states import states_of
from genstory.plan.modes import Values

type State = tuple[float, ...]  # a value for each element of each such parameter
type Profile = Callable[[State], float]

ON_A_STEP, TIED, RISING, FALLING = range(4)
_EVERY_STATE_UP_TO = 300
_GRID = 48  # states tried along a line that is too long to try them all
_WIDER = 30  # how many times wider an endless support's window is made
_TIE = 1e-7  # nats; each value is a maximum over the other parameters, and no more exact
_LEADERS = 4  # states that get a search from many starts
_OTHER_PEAK = 1e-3  # nats by which such a search must gain, to have left the first peak
_NUDGE = 1e-9  # of a stretch between data: inside it, and the same when printed


def _thresholds(block: BoundModel, unknown: Unknown) -> Array | None:
    """For a number that is only compared with data: both ends of each stretch between them."""
    roots = [x for variable in block.variables for x in variable.inputs()]
    uses = [x for x in postorder([*roots, block.penalty]) if unknown.symbol in x.arguments]
    compared = all(
        x.operation in (Op.LESS, Op.LESS_EQUAL) and any(p.is_constant for p in x.arguments)
        for x in uses
    )
    if unknown.axes or not uses or not compared or unknown.symbol in roots:
        return None
    data = np.concatenate([np.ravel(p.detail) for x in uses for p in x.arguments if p.is_constant])
    low, high = block.ranges[unknown.symbol]
    knots = np.unique(
        np.clip([*data, *(end for end in (low, high) if np.isfinite(end))], low, high)
    )
    nudge = _NUDGE * np.diff(knots)
    inner = np.sort(np.concatenate([knots[:-1] + nudge, knots[1:] - nudge]))
    return inner if inner.size else None


def stepping(block: BoundModel) -> dict[Unknown, Array]:
    """The parameters along which the likelihood moves in steps, with the values to try."""
    reached = within_reach(block)
    candidates = {
        u: states_of(reached, u) if u.is_discrete else _thresholds(block, u)
        for u in reached.parameters
    }
    return {
        unknown: np.asarray(states, dtype=float)
        for unknown, states in candidates.items()
        if states is not None
    }


def state_values(unknowns: Iterable[Unknown], state: State) -> Values:
    symbols = [unknown.symbol for unknown in unknowns]
    parts = np.split(np.array(state), np.cumsum([size_of(x.axes) for x in symbols]))
    pairs = zip(symbols, parts, strict=False)
    return {x: constant(part.reshape(shape_of(x.axes)), x.axes) for x, part in pairs}


class StateSearch:
    """The best state, by enumeration or coordinate ascent on the profile likelihood.

    `profile_at` gives the maximum over the other parameters; `heights` keeps each one.
    """

    def __init__(self, block: BoundModel, profile_at: Callable[[Values], float]) -> None:
        self._options, self._profile_at = stepping(block), profile_at
        self._owners = [u for u in self._options for _ in range(size_of(u.axes))]
        self._candidates = [self._options[unknown] for unknown in self._owners]
        self.heights: dict[State, float] = {}

    def values(self, state: State) -> Values:
        return state_values(self._options, state)

    def _profile(self, state: State) -> float:
        if state not in self.heights:
            self.heights[state] = self._profile_at(self.values(state))
        return self.heights[state]

    def best(self) -> State:
        state = _best_state(self._candidates, self._profile) if self._candidates else ()
        for place, (unknown, states) in enumerate(zip(self._owners, self._candidates, strict=True)):
            # The states of an endless support are a window: widen it before giving up.
            if state[place] == states[-1] and _is_endless(unknown)[1]:
                self._candidates[place] = np.arange(states[0], states[0] + _WIDER * len(states))
                state = _coordinate_ascent(self._candidates, state, self._profile)
        return state

    def best_of_the_leaders(self, profile_at: Callable[[Values], float]) -> State:
        """After a more thorough profile of the highest states, where a first climb may end low,
        or on a spike."""
        leaders = sorted(self.heights, key=self.heights.__getitem__, reverse=True)[:_LEADERS]
        for state in leaders:
            if abs((height := profile_at(self.values(state))) - self.heights[state]) > _OTHER_PEAK:
                self.heights[state] = height
        return max(leaders, key=self.heights.__getitem__)

    def ties(self, state: State) -> list[State]:
        """A few other states that are as good, from both ends of their range."""
        level = self._profile(state) - _TIE
        tied = sorted(x for x, value in self.heights.items() if value >= level and x != state)
        return list(dict.fromkeys([*tied[:2], *tied[-2:]]))

    def statuses(self, state: State) -> Iterator[int]:
        """Of each element of the best state, against its neighbours."""
        for place, (unknown, states) in enumerate(zip(self._owners, self._candidates, strict=True)):
            at = int(np.searchsorted(states, state[place]))
            for value in states[max(at - 1, 0) : at + 2].tolist():
                self._profile(with_element(state, place, value))
            level = self._profile(state) - _TIE
            best = {other[place] for other, value in self.heights.items() if value >= level}
            below, above = _is_endless(unknown)
            if above and states[-1] in best and states[0] not in best:
                yield RISING
            elif below and states[0] in best and states[-1] not in best:
                yield FALLING
            else:
                yield TIED if len(best) > 1 else ON_A_STEP


def _is_endless(unknown: Unknown) -> tuple[bool, bool]:
    """Whether its whole numbers go on for ever, below and above."""
    low, high = value_range(unknown.support.lower)[0], value_range(unknown.support.upper)[1]
    return unknown.is_discrete and low == -np.inf, unknown.is_discrete and high == np.inf


def with_element(state: State, place: int, value: float) -> State:
    return (*state[:place], value, *state[place + 1 :])


def _best_state(candidates: list[Array], profile: Profile) -> State:
    if prod(map(len, candidates)) <= _EVERY_STATE_UP_TO:
        every: Iterable[State] = product(*(states.tolist() for states in candidates))
        return max(every, key=profile)
    shares = (np.arange(len(candidates)) + 1) / (len(candidates) + 1)
    starts = [
        tuple(float(s[int(share * len(s))]) for s, share in zip(candidates, way, strict=True))
        for way in (shares, shares[::-1])
    ]
    return max(
        (_coordinate_ascent(candidates, start, profile) for start in dict.fromkeys(starts)),
        key=profile,
    )


def _coordinate_ascent(candidates: list[Array], state: State, profile: Profile) -> State:
    """Improve one element at a time, until none can be."""
    before: State | None = None
    while before != state:
        before = state
        for place, states in enumerate(candidates):
            line = [with_element(state, place, value) for value in states.tolist()]
            state = max((state, _best_on_line(line, profile)), key=profile)
    return state


def _best_on_line(line: list[State], profile: Profile, keep: int = 3) -> State:
    """Every state if they are few; else a grid, closed in on around its best points."""
    if len(line) <= (_EVERY_STATE_UP_TO if keep > 1 else _GRID // 3):
        return max(line, key=profile)
    grid = np.linspace(0, len(line) - 1, _GRID if keep > 1 else _GRID // 4).astype(int)
    best = sorted(range(len(grid)), key=lambda k: -profile(line[grid[k]]))[:keep]
    around = (line[grid[max(k - 1, 0)] : grid[min(k + 1, len(grid) - 1)] + 1] for k in best)
    return max((_best_on_line(part, profile, 1) for part in around), key=profile)
