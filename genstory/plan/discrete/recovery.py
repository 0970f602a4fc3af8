"""Bring back the discrete unknowns that were summed out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy.special import softmax

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, STATE, Array, Axes, Axis, shape_of, size_of
from genstory.algebra.expression import ZERO, Expression, constant, postorder
from genstory.errors import Notice
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.factors import Values
from genstory.plan.discrete.forward_backward import chosen_paths, summed_paths
from genstory.plan.discrete.variable_elimination import Step, Variable, first_row_density, with_pins

# Small chunks stay in the cache. A chain goes row by row in Python, and wants large ones.
_CHUNK_CELLS, _CHAIN_CHUNK_CELLS = 200_000, 2_000_000
_LAST_STATE_MASS = 1e-8  # more than this on a window's last state, and the window is too short

type Choices = dict[Variable, Expression]  # the position of each element's state


@dataclass(frozen=True, eq=False)
class Responsibility:
    """The probability of each state of each element, over (*unknown.axes, state)."""

    unknown: Unknown
    states: Array
    probabilities: Array


def _given(step: Step, weights: Expression, choices: Choices) -> Expression:
    """The step's weights where the variables summed after it are as chosen."""
    indexes = {}
    for other, places in step.others.items():
        indexes[other.axis] = op.take(choices[other], places)
        if other.lagged:
            rows = other.lagged.rows
            earlier = op.take(other.lagged.earlier(1), {rows: places[rows]})
            indexes[other.axis.twin()] = op.take(choices[other], {rows: earlier})
    return op.take(weights, indexes)


def _value(variable: Variable, choice: Expression) -> Expression:
    return with_pins(variable.unknown, op.take(variable.values, {variable.axis: choice}))


def likeliest(steps: Sequence[Step]) -> dict[Expression, Expression]:
    """Each unknown's most probable value given those summed after it. Takes no chain."""
    choices: Choices = {}
    for step in reversed(steps):
        weights, axis = _given(step, step.weights, choices), step.variable.axis
        best = op.equal(weights, op.largest(weights, (axis,)))
        choices[step.variable] = -op.largest(
            op.where(best, -op.positions(axis), 1 - axis.size), (axis,)
        )
    return {v.unknown.symbol: _value(v, choice) for v, choice in choices.items()}


def to_joint(model: BoundModel, steps: Sequence[Step], values: Values) -> float:
    """What the joint log density at the values has beyond the one with the steps summed out.

    It is the log of the discrete unknowns' conditional probability.
    """
    choices: Choices = {}
    total = ZERO
    for step in reversed(steps):
        variable, unknown, axis = step.variable, step.variable.unknown, step.variable.axis
        differs = abs(with_pins(unknown, variable.values) - values[unknown.symbol])
        matches = op.equal(op.total(differs, variable.joint), 0)
        choice = -op.largest(op.where(matches, -op.positions(axis), 1 - axis.size), (axis,))
        weights = _given(step, op.substitute(step.weights, values), choices)
        choices[variable], indexes = choice, {axis: choice}
        if timeline := variable.lagged:
            indexes[axis.twin()] = op.take(choice, {timeline.rows: timeline.earlier(1)})
            total -= summed_paths(weights, axis.twin(), axis, timeline)
        else:
            total -= op.total(op.logsumexp(weights, (axis,)), variable.plate)
        total += op.total(op.take(weights, indexes), variable.plate)
        total -= op.total(first_row_density(model, unknown, variable.states), unknown.axes)
    return float(total.detail)


def _chunks(steps: Sequence[Step], values: Values, batch: Axes) -> Iterator[tuple[Axis, Values]]:
    cells = max(
        size_of(x.axes)
        for x in postorder(s.weights for s in steps)
        if not x.is_constant or x in [s.weights for s in steps]
    )
    most = _CHAIN_CHUNK_CELLS if any(step.variable.lagged for step in steps) else _CHUNK_CELLS
    count, length = size_of(batch), max(most // cells, 1)
    flat = {
        x: v.array((*batch, *x.axes)).reshape(count, *shape_of(x.axes)) for x, v in values.items()
    }
    for start in range(0, count, length):
        axis = Axis(BATCH, "chunk", min(length, count - start))
        yield (
            axis,
            {x: constant(a[start : start + length], (axis, *x.axes)) for x, a in flat.items()},
        )


def _choose(
    step: Step, weights: Expression, chunk: Axis, generator: np.random.Generator | None
) -> tuple[Expression, Array]:
    """A state for each draw and element; and the draws' summed probabilities, states last."""

    def pick(weights: Array) -> Array:
        noise = 0.0 if generator is None else generator.gumbel(size=weights.shape)
        return np.asarray(np.argmax(weights + noise, axis=-1))

    variable = step.variable
    if timeline := variable.lagged:
        table = weights.array((timeline.rows, chunk, variable.axis.twin(), variable.axis))
        path, smoothed = (x[timeline.places] for x in chosen_paths(table[timeline.order], pick))
        return constant(path, (timeline.rows, chunk)), softmax(smoothed, axis=-1).sum(axis=1)
    table = weights.array((variable.axis, chunk, *variable.plate))
    shares = softmax(table, axis=0)
    chosen = table.argmax(axis=0) if generator is None else _drawn(shares, generator)
    return constant(chosen, (chunk, *variable.plate)), np.moveaxis(shares.sum(axis=1), 0, -1)


def _drawn(shares: Array, generator: np.random.Generator) -> Array:
    """Positions along the first dimension, from one uniform number each."""
    reached = list(accumulate(shares))
    level = generator.random(reached[-1].shape) * reached[-1]
    chosen = np.zeros(level.shape, np.int32)
    for below in reached[:-1]:
        chosen += below <= level
    return chosen


def recovered(
    steps: Sequence[Step], values: Values, batch: Axes, generator: np.random.Generator | None
) -> tuple[dict[Expression, Expression], tuple[Responsibility, ...]]:
    """The discrete unknowns at values of the others over `batch`, and their mean probabilities.

    They are drawn from their conditional distribution; with no generator, the likeliest is taken.
    """
    if not steps:
        return {}, ()
    sources = {step.variable: step.variable.unknown.symbol for step in steps}
    draws = {v: np.empty((size_of(batch), *shape_of(x.axes))) for v, x in sources.items()}
    sums: dict[Variable, Array] = {variable: np.zeros(()) for variable in sources}
    done = 0
    for chunk, chunk_values in _chunks(steps, values, batch):
        tables = op.substitute_all([step.weights for step in steps], chunk_values)
        choices: Choices = {}
        for step, table in zip(reversed(steps), reversed(tables), strict=True):
            variable, weights = step.variable, _given(step, table, choices)
            with np.errstate(all="ignore"):
                choices[variable], shares = _choose(step, weights, chunk, generator)
            sums[variable] = sums[variable] + shares
            value = _value(variable, choices[variable])
            draws[variable][done : done + chunk.size] = value.array(
                (chunk, *sources[variable].axes)
            )
        done += chunk.size
    drawn = {
        x: constant(draws[variable].reshape(shape_of((*batch, *x.axes))), (*batch, *x.axes))
        for variable, x in sources.items()
    }
    return drawn, tuple(_responsibility(v, total / size_of(batch)) for v, total in sums.items())


def _responsibility(variable: Variable, joint: Array) -> Responsibility:
    unknown, states = variable.unknown, Axis(STATE, "value", len(variable.states))
    shares = constant(joint, (*variable.plate, variable.axis))
    if variable.joint:
        matches = op.equal(variable.values, constant(variable.states, (states,)))
        shares = op.contract(shares, matches, (variable.axis,))
    else:
        shares = op.rename(shares, {variable.axis: states})
    if unknown.pins is not None:
        pins = constant(unknown.pins, unknown.symbol.axes)
        shares = op.where(
            op.equal(pins, pins), op.equal(pins, constant(variable.states, (states,))), shares
        )
    return Responsibility(unknown, variable.states, np.array(shares.array((*unknown.axes, states))))


def window_notices(steps: Sequence[Step], shares: Sequence[Responsibility]) -> tuple[Notice, ...]:
    """A notice for each endless unknown whose probability reaches the end of its window."""
    windowed = {step.variable.unknown for step in steps if step.variable.is_windowed}
    return tuple(
        Notice(
            "window",
            f"{share.unknown.name} has no upper bound and is summed only up to {share.states[-1]}, "
            f"where it still has probability {mass:.2g}, so the results are those for "
            f"{share.unknown.name} ≤ {share.states[-1]}. State a larger bound with "
            "truncated(0, …).",
            (share.unknown.name,),
        )
        for share in shares
        if share.unknown in windowed
        and (mass := share.probabilities[..., -1].max()) > _LAST_STATE_MASS
    )
