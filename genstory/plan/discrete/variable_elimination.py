"""Sum discrete unknowns out, one at a time and element by element."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, log

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, STATE, Array, Axes, Axis, ordered, shape_of, size_of, without
from genstory.algebra.dynamics.timeline import Timeline
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbols_in
from genstory.errors import listed
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.factors import Factor, Intractable, localised
from genstory.plan.discrete.forward_backward import NEVER, summed_paths
from genstory.plan.discrete.impossible import with_fixed_poles
from genstory.plan.discrete.states import MOST_STATES, is_windowed, states_of

MOST_CELLS = 20_000_000  # states × rows in one table
_MOST_SWITCHES = 3  # 0/1 unknowns in one factor that are written out state by state

type Places = Mapping[Axis, Expression]


@dataclass(frozen=True, eq=False)
class Variable:
    """A discrete unknown. Its elements along `plate` are summed apart, the others jointly."""

    unknown: Unknown
    states: Array
    plate: Axes
    lagged: Timeline | None = None  # if each row's state depends on the one before
    is_windowed: bool = False

    @cached_property
    def joint(self) -> Axes:
        return without(self.unknown.symbol.axes, self.plate)

    @cached_property
    def axis(self) -> Axis:
        count = len(self.states) ** min(size_of(self.joint), 64)
        if count > MOST_STATES:
            raise Intractable(
                f"the {size_of(self.joint):,} elements of {self.unknown.name} depend on one "
                f"another, and have more than {MOST_STATES:,} joint states to sum over."
            )
        return Axis(STATE, f"{self.unknown.name} state", count)

    @cached_property
    def values(self) -> Expression:
        """The unknown in each state."""
        shape = (len(self.states),) * size_of(self.joint)
        digits = np.stack(np.unravel_index(np.arange(self.axis.size), shape), axis=-1)
        axes = (self.axis, *self.joint)
        return constant(self.states[digits].reshape(shape_of(axes)), axes)


@dataclass(frozen=True, eq=False)
class Table:
    """A factor over the states of some variables, and which of their elements it meets."""

    factor: Factor
    places: Mapping[Variable, Places]


@dataclass(frozen=True, eq=False)
class Step:
    """A variable's log weights, given the variables that are summed after it, at `others`."""

    variable: Variable
    weights: Expression
    others: Mapping[Variable, Places]
    paths: Expression | None = None  # of a chain, the log of their sum


@dataclass(frozen=True, eq=False)
class Summation:
    factors: tuple[Factor, ...]  # which hold no discrete unknown
    steps: tuple[Step, ...] = ()

    @property
    def methods(self) -> tuple[str, ...]:
        return tuple(_method(step.variable) for step in self.steps)


def _method(variable: Variable) -> str:
    name, states = variable.unknown.name, variable.states
    if variable.is_windowed:
        return f"{name} is summed out from {states[0]} to {states[-1]}"
    how = " along the rows, as a Markov chain" if variable.lagged else ""
    return f"{name} is summed out exactly{how}"


class _Entangled(Exception):
    """The elements of a variable cannot be summed apart after all."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable


def sum_out(model: BoundModel, unknowns: Sequence[Unknown], factors: Sequence[Factor]) -> Summation:
    """The factors with the unknowns summed out, and the tables that bring them back."""
    if not unknowns:
        return Summation(tuple(factors))
    sources = {unknown.symbol for unknown in unknowns}
    states = {unknown: states_of(model, unknown) for unknown in unknowns}
    pinned = {u.symbol: with_pins(u, u.symbol) for u in unknowns}
    every = [factor.substituted(pinned) for factor in factors]
    every += [_admissible(model, unknown, states[unknown]) for unknown in unknowns]
    local = [
        localised(f, sources) if sources & set(symbols_in(f.density)) else (f, []) for f in every
    ]
    variables = [
        Variable(u, states[u], *_plate(model, u, local), is_windowed(model, u)) for u in unknowns
    ]
    while True:
        try:
            tables = [_table(factor, references, variables) for factor, references in local]
            return _eliminated(variables, tables)
        except _Entangled as entangled:
            whole = replace(entangled.variable, plate=(), lagged=None)
            variables = [whole if v is entangled.variable else v for v in variables]


def with_pins(unknown: Unknown, value: Expression) -> Expression:
    if unknown.pins is None:
        return value
    axes = unknown.symbol.axes
    is_free = constant(np.isnan(unknown.pins), axes)
    return op.where(is_free, value, constant(np.nan_to_num(unknown.pins), axes))


def _admissible(model: BoundModel, unknown: Unknown, states: Array) -> Factor:
    """Rules out states beyond an element's own bounds, and counts a pinned element once."""
    x, allowed = unknown.symbol, ONE
    for bound, inside in (
        (unknown.support.lower, unknown.support.lower <= x),
        (unknown.support.upper, x <= unknown.support.upper),
    ):
        allowed = allowed * inside if bound.axes or not bound.is_constant else allowed
    if unknown.pins is not None:
        is_free = constant(np.isnan(unknown.pins), x.axes)
        allowed = op.where(is_free, allowed, op.equal(x, float(states[0])))
    return Factor(op.barrier(allowed) + first_row_density(model, unknown, states), x.axes)


def first_row_density(model: BoundModel, unknown: Unknown, states: Array) -> Expression:
    """A chain's first row has no distribution: all states are as likely."""
    variable = model.variable_of(unknown)
    if variable is None or unknown.pins is not None:
        return ZERO
    return op.equal(variable.weight, 0) * -log(len(states))


def _indexes(source: Expression, axis: Axis, references: Sequence[Expression]) -> list[Expression]:
    """Where along the axis each reference to the source points."""
    of_source = (reference for reference in references if source in symbols_in(reference))
    return [op.substitute(reference, {source: op.positions(axis)}) for reference in of_source]


def _same(first: Expression, second: Expression) -> bool:
    return first is second or not np.any((first - second).detail)


def _is_lag(index: Expression, timeline: Timeline) -> bool:
    return index.axes == (timeline.rows,) and _same(index, timeline.earlier(1))


def _plate(
    model: BoundModel, unknown: Unknown, local: Sequence[tuple[Factor, list[Expression]]]
) -> tuple[Axes, Timeline | None]:
    plate = []
    for axis in unknown.symbol.axes:
        uses = [
            (factor, _indexes(unknown.symbol, axis, references)) for factor, references in local
        ]
        indexes = [index for _, used in uses for index in used]
        if any(without(index.axes, factor.axes) for factor, used in uses for index in used):
            continue
        if all(_same(index, used[0]) for _, used in uses for index in used):
            plate.append(axis)
        elif axis.kind == ROW:
            timeline = model.timeline(axis)
            if all(_is_lag(i, timeline) or _is_position(i, axis) for i in indexes):
                return (axis,), timeline
    return tuple(plate), None


def _is_position(index: Expression, axis: Axis) -> bool:
    return index.axes == (axis,) and _same(index, op.positions(axis))


def _table(
    factor: Factor, references: Sequence[Expression], variables: Sequence[Variable]
) -> Table:
    present = set(symbols_in(*references))
    involved = [variable for variable in variables if variable.unknown.symbol in present]
    _refuse_large(involved, (*factor.axes, *(variable.axis for variable in involved)))
    places: dict[Variable, Places] = {}
    change: dict[Expression, Expression] = {}
    switches = [v for v in involved if v.states.tolist() == [0, 1] and not v.joint and not v.lagged]
    switches = switches if len(switches) <= _MOST_SWITCHES else []
    for variable in involved:
        source, timeline = variable.unknown.symbol, variable.lagged
        places[variable] = {axis: _indexes(source, axis, references)[0] for axis in variable.plate}
        if timeline:
            rows = timeline.rows
            places[variable] = {rows: op.positions(rows)}
            earlier = op.rename(variable.values, {variable.axis: variable.axis.twin()})
            for reference in references:
                if any(_is_lag(index, timeline) for index in _indexes(source, rows, [reference])):
                    change[reference] = op.substitute(reference, {source: earlier})
        if variable not in switches:
            change[source] = variable.values
    density = op.substitute(factor.density, change)
    density = _written_out(with_fixed_poles(density) if change else density, switches)
    return Table(replace(factor, density=density), places)


def _written_out(density: Expression, switches: Sequence[Variable]) -> Expression:
    """With plain 0 and 1 put in, a term such as z*rate is gone where z is 0, and has no slope."""
    if not switches:
        return density
    source = switches[0].unknown.symbol
    cases = (op.substitute(density, {source: state}) for state in (ZERO, ONE))
    return op.stack(switches[0].axis, [_written_out(case, switches[1:]) for case in cases])


def _refuse_large(variables: Sequence[Variable], axes: Axes) -> None:
    if variables and size_of(axes) > MOST_CELLS:
        raise Intractable(
            f"summing over {listed(v.unknown.name for v in variables)} takes "
            f"{size_of(axes):,} terms, and the limit is {MOST_CELLS:,}."
        )


def _eliminated(variables: Sequence[Variable], tables: list[Table]) -> Summation:
    def urgency(variable: Variable) -> tuple[int, bool, int]:
        met = {other for table in tables if variable in table.places for other in table.places}
        return -size_of(variable.plate), bool(variable.lagged), size_of(v.axis for v in met)

    left, steps = list(variables), []
    while left:
        variable = min(left, key=urgency)
        left.remove(variable)
        step, result = _summed(variable, [table for table in tables if variable in table.places])
        tables = [*(table for table in tables if variable not in table.places), result]
        steps.append(step)
    return Summation(tuple(table.factor for table in tables), tuple(steps))


def _repeats(variable: Variable, tables: Sequence[Table]) -> Expression | None:
    """The frequencies that apply after the sum; None if they apply inside it."""
    given = [table.factor.repeats for table in tables if table.factor.repeats is not None]
    rows = [axis for axis in variable.unknown.axes if axis.kind == ROW]
    if not rows or all(x is ONE for x in given):
        return None
    if variable.lagged or rows[0] in variable.joint or not all(_same(x, given[0]) for x in given):
        raise Intractable(
            f"the lines that depend on {variable.unknown.name} are not weighted alike, row by "
            "row. Give them all the same weights, or repeat the rows."
        )
    return None if without(given[0].axes, variable.plate) else given[0]


def _summed(variable: Variable, tables: Sequence[Table]) -> tuple[Step, Table]:
    repeats, weights = _repeats(variable, tables), ZERO
    for table in tables:
        factor, places = table.factor, table.places[variable]
        density = factor.weighted if repeats is None else factor.density
        if all(_is_position(index, axis) for axis, index in places.items()):
            weights = weights + op.total(density, without(factor.axes, variable.plate))
        else:
            weights = weights + op.scatter(density, places, factor.axes)
    others = _other_places(variable, tables)
    _refuse_large([variable, *others], weights.axes)
    step = Step(variable, weights, others)
    if variable.lagged:
        for other in others:
            if other.plate:
                raise _Entangled(other)
        paths = summed_paths(weights, variable.axis.twin(), variable.axis, variable.lagged)
        return replace(step, paths=paths), Table(Factor(paths, (), ONE), others)
    if repeats is None and any(table.factor.repeats is not None for table in tables):
        repeats = ONE
    summed = op.logsumexp(weights, (variable.axis,))
    if others:  # a state of the others that is impossible must not spoil the slope
        summed = op.logsumexp(op.where(weights > -inf, weights, NEVER), (variable.axis,))
    return step, Table(Factor(summed, variable.plate, repeats), others)


def _other_places(variable: Variable, tables: Sequence[Table]) -> dict[Variable, Places]:
    """The one element of each other variable that each element of this one meets."""
    partners: dict[Variable, dict[Axis, Array]] = {}
    for table in tables:
        axes, flat = table.factor.axes, ZERO
        for axis in variable.plate:
            flat = flat * axis.size + table.places[variable][axis]
        elements = flat.array(axes).astype(np.intp).ravel()
        for other, places in table.places.items():
            if other is variable:
                continue
            known = partners.setdefault(other, {})
            for axis, index in places.items():
                met = known.setdefault(axis, np.full(size_of(variable.plate), -1.0))
                given = index.array(axes).ravel()
                met[elements] = np.where(met[elements] < 0, given, met[elements])
                if np.any(met[elements] != given):
                    raise _Entangled(other)
    plate = ordered(variable.plate)
    return {
        other: {
            axis: constant(np.maximum(met, 0).reshape(shape_of(plate)), plate)
            for axis, met in places.items()
        }
        for other, places in partners.items()
    }
