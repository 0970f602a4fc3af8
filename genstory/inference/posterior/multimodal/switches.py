"""Moves between the states of a few switches, such as which predictors are in a regression.

A parameter that one state holds tightly is left to its prior in another. With the switches summed
out no one step size suits both, so NUTS misjudges their shares, and may do so in every chain. Each
of its draws therefore takes some independence Metropolis steps (Tierney 1994), proposed from a
mixture with a part for each state. Such steps keep the posterior, however poor the proposal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from genstory.algebra.axes import BATCH, ROW, Array, Axis, size_of
from genstory.errors import DataError
from genstory.inference.optimize.discrete_search import State, state_values, with_element
from genstory.inference.posterior.multimodal.modes import Normal
from genstory.inference.posterior.nuts import Chains
from genstory.inference.posterior.whitening import choose_preconditioner
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.coordinates import Coordinates, within_reach
from genstory.plan.density.matching import values_at
from genstory.plan.density.objective import ExpressionObjective, Objective
from genstory.plan.discrete.states import states_of
from genstory.plan.modes import Intractable, Values
from genstory.plan.sampling import SamplingPlan, sampling_plan

_MOST_SWITCHES, _MOST_VALUES = 12, 8  # elements in all; values of each
_MOST_COORDINATES = 40  # among more, a proposal from afar is next to never accepted
_MOST_FITTED = 128  # states
_NEGLIGIBLE = 8.0  # nats of mass below the heaviest state
_REACHES, _DROP = np.geomspace(1 / 8, 64, 19), 2.0  # steps; nats, lost at two standard deviations
_CARRIED = Axis(BATCH, "carried", 1000)  # draws that take a Normal into other coordinates
_FREEDOM = 7  # of the proposal's Student t
_UNMOVED, _MOST_STEPS = 0.01, 12  # the share of draws that may stay as they were
_LEAST_ACCEPTED = 0.02


@dataclass(frozen=True, eq=False)
class Conditional:
    """Roughly, the posterior of the continuous unknowns in one state of the switches."""

    coordinates: Coordinates
    near: Normal
    log_mass: float

    def carried(self, target: Coordinates) -> Normal | None:
        rows = self.near.draws(_CARRIED.size, np.random.default_rng(0))
        rows = target.point_of(values_at(self.coordinates, rows, (_CARRIED,)), (_CARRIED,))
        rows = rows[np.isfinite(rows).all(axis=1)]
        is_usable = 2 * len(rows) > _CARRIED.size and np.all(rows.std(axis=0) > 0)
        return Normal.fitted(rows) if is_usable else None


@np.errstate(all="ignore")
def conditionals(
    block: BoundModel, plan: SamplingPlan, guess: Values, fast: bool
) -> list[Conditional]:
    """For the states that carry weight, found from the heaviest so far by one change at a time."""
    switches = _switches(block) if plan.coordinates.size <= _MOST_COORDINATES else {}
    options = [values for u, values in switches.items() for _ in range(size_of(u.axes))]
    if not 0 < len(options) <= _MOST_SWITCHES:
        return []
    fitted: dict[State, Conditional | None] = {}
    expanded, fresh = set[State](), [tuple(x[end] for x in options) for end in (0, -1)]
    while True:
        for state in (x for x in fresh if x not in fitted and len(fitted) < _MOST_FITTED):
            fitted[state] = _conditional(block.given(state_values(switches, state)), guess, fast)
        found = {state: x for state, x in fitted.items() if x}
        least = max((x.log_mass for x in found.values()), default=0.0) - _NEGLIGIBLE
        weighty = {state: x for state, x in found.items() if x.log_mass > least}
        if not (left := [state for state in weighty or fitted if state not in expanded]):
            return [*weighty.values()] if len(weighty) > 1 else []
        best = max(left, key=lambda state: weighty[state].log_mass) if weighty else left[0]
        expanded.add(best)
        fresh = [*_neighbours(best, options)]


def _switches(block: BoundModel) -> dict[Unknown, list[float]]:
    few = [u for u in block.unknowns if u.is_discrete and all(x.kind != ROW for x in u.axes)]
    reached = within_reach(block) if few else block
    states = {u: states_of(reached, u).astype(float).tolist() for u in few}
    return {u: values for u, values in states.items() if len(values) <= _MOST_VALUES}


def _neighbours(state: State, options: list[list[float]]) -> Iterator[State]:
    for place, values in enumerate(options):
        yield from (with_element(state, place, value) for value in values)


def _conditional(fixed: BoundModel, guess: Values, fast: bool) -> Conditional | None:
    """Its widths come from where the density has fallen, as a kink's curvature says nothing."""
    try:
        plan = sampling_plan(fixed, guess, fast)
    except (DataError, Intractable):  # this state cannot produce the data, though others may
        return None
    objective = ExpressionObjective(plan.coordinates, plan.density)
    if not np.isfinite(objective.value(plan.start)):
        return None
    frame = choose_preconditioner(objective, plan.start, whiten=True)
    peak, axes = frame.centre, frame.points(np.eye(frame.centre.size)) - frame.centre
    top = objective.value(peak)
    ahead, behind = (np.array([_reach(objective, peak, top, k * x) for x in axes]) for k in (1, -1))
    near = Normal(peak + (ahead - behind) / 4 @ axes, axes.T * (ahead + behind) / 4)
    log_mass = top + near.log_volume
    return Conditional(plan.coordinates, near, log_mass) if np.isfinite(log_mass) else None


def _reach(objective: Objective, peak: Array, top: float, axis: Array) -> float:
    before = (0.0, 0.0)
    for step in _REACHES:
        drop = top - objective.value(peak + step * axis)
        if not drop < _DROP:
            return float(np.interp(_DROP, (before[1], drop), (before[0], step))) or step
        before = (step, drop)
    return float(step)


@dataclass(frozen=True, eq=False)
class _Proposal:
    """A mixture of Student's t, whose tails make up for a Normal that is too narrow."""

    parts: list[Normal]
    shares: Array

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        picked = rng.choice(len(self.parts), count, p=self.shares)
        widths = np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (count, 1)))
        rows = widths * rng.normal(size=(count, self.parts[0].centre.size))
        for k, part in enumerate(self.parts):
            rows[picked == k] = part.centre + rows[picked == k] @ part.root.T
        return np.asarray(rows)

    def log_density(self, rows: Array) -> Array:
        """Less a constant."""
        power = (_FREEDOM + rows.shape[1]) / 2
        logs = [-power * np.log1p(x.squares(rows) / _FREEDOM) - x.log_volume for x in self.parts]
        return np.asarray(logsumexp(logs, axis=0, b=self.shares[:, None]))


@np.errstate(all="ignore")
def across_states(
    objective: Objective, states: Sequence[Conditional], chains: Chains, rng: np.random.Generator
) -> Chains:
    carried = [(x.carried(objective.coordinates), x.log_mass) for x in states]
    parts, masses = [x for x, _ in carried if x], [mass for x, mass in carried if x]
    if not parts:
        return chains
    proposal, shape = _Proposal(parts, softmax(masses)), chains.points.shape
    rows = chains.points.reshape(-1, shape[-1]).copy()
    heights = first = np.apply_along_axis(objective.value, 1, rows)
    ratios, unmoved = heights - proposal.log_density(rows), 1.0
    for step in range(_MOST_STEPS):
        offered = proposal.draws(len(rows), rng)
        theirs = np.apply_along_axis(objective.value, 1, offered)
        offered_ratios = theirs - proposal.log_density(offered)
        moves = (offered_ratios - ratios > -rng.exponential(size=len(rows))) & (theirs < np.inf)
        if not step and moves.mean() < _LEAST_ACCEPTED:
            return chains
        rows[moves], ratios[moves] = offered[moves], offered_ratios[moves]
        heights = np.where(moves, theirs, heights)
        if (unmoved := unmoved * (1 - moves.mean())) < _UNMOVED:
            break
    gains = (heights - first).reshape(shape[:-1])
    statistics = {k: x + gains if k == "lp" else x for k, x in chains.statistics.items()}
    method = "each draw then takes Metropolis steps between the discrete states"
    return Chains(rows.reshape(shape), statistics, (*chains.methods, method), chains.notices)
