"""Bring back the discrete unknowns that were summed out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, STATE, Array, Axes, Axis, shape_of, size_of
from genstory.algebra.expression import ZERO, Expression, constant, postorder
from genstory.errors import Notice
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.factors import Values
from genstory.plan.discrete.forward_backward import Pick, chosen_paths, summed_paths
from genstory.plan.discrete.variable_elimination import Step, Variable, first_row_density, with_pins

_CHUNK_CELLS = 2_000_000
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
    count, length = size_of(batch), max(_CHUNK_CELLS // cells, 1)
    flat = {
        x: v.array((*batch, *x.axes)).reshape(count, *shape_of(x.axes)) for x, v in values.items()
    }
    for start in range(0, count, length):
        axis = Axis(BATCH, "chunk", min(length, count - start))
        yield (
            axis,
            {x: constant(a[start : start + length], (axis, *x.axes)) for x, a in flat.items()},
        )


def _choose(step: Step, weights: Expression, chunk: Axis, pick: Pick) -> tuple[Expression, Array]:
    """A state for each draw and element; and the log weights, over (draw, *plate, state)."""
    variable = step.variable
    if timeline := variable.lagged:
        table = weights.array((timeline.rows, chunk, variable.axis.twin(), variable.axis))
        path, smoothed = (x[timeline.places] for x in chosen_paths(table[timeline.order], pick))
        return constant(path, (timeline.rows, chunk)), smoothed.swapaxes(0, 1)
    table = weights.array((chunk, *variable.plate, variable.axis))
    return constant(pick(table), (chunk, *variable.plate)), table


def recovered(
    steps: Sequence[Step], values: Values, batch: Axes, generator: np.random.Generator | None
) -> tuple[dict[Expression, Expression], tuple[Responsibility, ...]]:
    """The discrete unknowns at values of the others over `batch`, and their mean probabilities.

    They are drawn from their conditional distribution; with no generator, the likeliest is taken.
    """

    def pick(weights: Array) -> Array:
        noise = 0.0 if generator is None else generator.gumbel(size=weights.shape)
        return np.asarray(np.argmax(weights + noise, axis=-1))

    if not steps:
        return {}, ()
    parts: dict[Variable, list[Array]] = {step.variable: [] for step in steps}
    sums: dict[Variable, Array] = {step.variable: np.zeros(()) for step in steps}
    for chunk, chunk_values in _chunks(steps, values, batch):
        tables = op.substitute_all([step.weights for step in steps], chunk_values)
        choices: Choices = {}
        for step, table in zip(reversed(steps), reversed(tables), strict=True):
            variable = step.variable
            with np.errstate(all="ignore"):
                choices[variable], weights = _choose(
                    step, _given(step, table, choices), chunk, pick
                )
                sums[variable] = sums[variable] + softmax(weights, axis=-1).sum(axis=0)
            value = _value(variable, choices[variable])
            parts[variable].append(value.array((chunk, *variable.unknown.symbol.axes)))
    drawn = {
        v.unknown.symbol: constant(np.concatenate(arrays).reshape(shape_of(axes)), axes)
        for v, arrays in parts.items()
        for axes in [(*batch, *v.unknown.symbol.axes)]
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
