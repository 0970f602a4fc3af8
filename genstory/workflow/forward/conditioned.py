"""A model with values for what is known, and its lines cut down to a window of rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis, ordered, size_of, without
from genstory.algebra.expression import (
    ONE,
    ZERO,
    Expression,
    constant,
    postorder,
    symbol,
    symbols_in,
)
from genstory.algebra.operation import Op, inverted
from genstory.errors import DataError, GenstoryError, StoryError
from genstory.model.bound import BoundModel, RandomVariable
from genstory.workflow.forward.values import Values, row_axis

_KEPT_STATES = 20_000_000  # numbers, over all the samples and rows of a recursion
_SOLVABLE = {Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.NEGATIVE}
_SOLVABLE |= {Op.LOG, Op.LOG1P, Op.EXP, Op.SQRT}


def is_lag(x: Expression) -> bool:
    return x.operation == Op.TAKE and row_axis(x.detail) is not None


def looks_back(x: Expression) -> bool:
    return is_lag(x) or x.operation == Op.RECURSION


def one_step(roots: Sequence[Expression]) -> Values:
    """For each recursion that is used in the present row, the same from its earlier rows."""
    steps: Values = {}
    for x in postorder(roots, stop=is_lag):
        if x.operation == Op.RECURSION:
            record = x.detail[-1]
            given = record.given(x) | dict(
                zip(record.inputs, stepped(x.arguments, steps), strict=True)
            )
            steps[x] = op.stack(record.slots, op.substitute_all(record.bodies, given))
    return steps


def stepped(roots: Sequence[Expression], steps: Values) -> list[Expression]:
    """With those forms in place of the recursions, except under a lag."""
    lags = {x: x for x in postorder(roots, stop=is_lag) if is_lag(x)}
    return op.substitute_all(roots, {**steps, **lags}) if steps else list(roots)


def _lags(model: BoundModel) -> list[Expression]:
    formulas = [x.formula for x in model.data_inputs if x.formula is not None]
    roots = [*formulas, *(x for variable in model.variables for x in variable.inputs())]
    return [x for x in postorder(roots) if looks_back(x)]


def lagged_symbols(model: BoundModel) -> set[Expression]:
    """The symbols whose earlier rows some line uses."""
    return {source for source in symbols_in(*_lags(model)) if row_axis(source.axes)}


def is_ordered(model: BoundModel) -> bool:
    """Whether the rows' order matters. A recursion may use no column, and still count the rows."""
    return bool(_lags(model))


def refuse_circular(model: BoundModel, variable: RandomVariable) -> None:
    """`x ~ Multinomial(sum(x), p)` says nothing about the total of a row that lacks x."""
    inputs = variable.inputs()
    parts = (x.formula for x in model.data_inputs if x.symbol is variable.symbol)
    vectors = (x for x in parts if x is not None and x.operation in (Op.STACK, Op.RENAME))
    itself = {variable.symbol, *symbols_in(*vectors)}  # [yes, no] is made of yes and no
    if itself.intersection(postorder(stepped(inputs, one_step(inputs)), stop=is_lag)):
        raise StoryError(
            f"{variable.name} cannot be drawn for a row that lacks it: "
            "its line uses its own value.",
            variable.span,
            fix="Put the total in a column of its own, and use that.",
        )


def solved(formula: Expression, value: Expression, wanted: Collection[Expression]) -> Values:
    """The wanted symbols at the present row, from the formula's value, where it can be solved."""
    if formula in wanted:
        return {formula: value}
    if formula.operation == Op.STACK:
        parts = enumerate(formula.arguments)
        solutions = (solved(x, op.take(value, {formula.detail: k}), wanted) for k, x in parts)
        return {source: x for part in solutions for source, x in part.items()}
    if formula.operation == Op.RENAME:
        back = {new: old for old, new in formula.detail}
        return solved(formula.arguments[0], op.rename(value, back), wanted)
    holds = [any(y in wanted for y in postorder([x], stop=is_lag)) for x in formula.arguments]
    if formula.operation not in _SOLVABLE or sum(holds) != 1:
        return {}
    place = holds.index(True)
    others = (x for k, x in enumerate(formula.arguments) if k != place)
    undone = inverted(formula.operation, value, *others, position=place)
    return solved(formula.arguments[place], undone, wanted)


@dataclass(frozen=True, eq=False)
class ConditionedModel:
    """`values` may hold stand-ins, where `masks` is 1. Any value may run over `batch`."""

    model: BoundModel
    batch: Axis
    values: Values
    masks: Values
    first: Mapping[Axis, int] = field(default_factory=dict)  # the row that the user calls 1

    def draws_on(self, axis: Axis) -> list[RandomVariable]:
        return [variable for variable in self.model.variables if axis in variable.symbol.axes]

    @property
    def row_axes(self) -> list[Axis]:
        axes = (row_axis(variable.symbol.axes) for variable in self.model.variables)
        return list(dict.fromkeys(axis for axis in axes if axis))

    @cached_property
    def aliases(self) -> Values:
        """A drawn column of numbers may be an index too: its positions, from the numbers."""
        drawn = {variable.symbol for variable in self.model.observed}
        numbers = {
            f.column: f.symbol for f in self.model.data_inputs if f.symbol in drawn and f.column
        }
        return {
            data_input.symbol: op.add_all(
                place * op.equal(numbers[data_input.column], label)
                for place, label in enumerate(data_input.labels)
            )
            for data_input in self.model.data_inputs
            if data_input.column in numbers and data_input.symbol not in drawn and data_input.labels
        }

    def mask(self, source: Expression) -> Expression:
        if source in self.aliases:
            return op.add_all(map(self.mask, symbols_in(self.aliases[source])))
        return self.masks.get(source, ZERO if source in self.values else ONE)

    def open_rows(self, source: Expression, axis: Axis) -> Array:
        mask = self.mask(source)
        return op.largest(mask, without(mask.axes, (axis,))).array((axis,)) > 0

    @cached_property
    def _memory(self) -> dict[tuple[str, Expression], Any]:
        return {}

    def _once[Result](self, what: str, x: Expression, make: Callable[[], Result]) -> Result:
        if (what, x) not in self._memory:
            self._memory[what, x] = make()
        return cast(Result, self._memory[what, x])

    def step_of(self, recursion: Expression) -> Expression:
        return self._once("step", recursion, lambda: one_step([recursion])[recursion])

    def open_states(self, recursion: Expression) -> Array:
        """The rows of each series from the first that lacks something which the recursion takes."""
        timeline = recursion.detail[-1].timeline

        def make() -> Array:
            lacks = [self.open_rows(x, timeline.rows) for x in symbols_in(recursion)]
            rows, firsts = (
                np.flatnonzero(np.any(lacks, axis=0)),
                np.full(timeline.rows.size, np.inf),
            )
            np.minimum.at(firsts, timeline.first[rows], timeline.depth[rows])
            return np.asarray(timeline.depth >= firsts[timeline.first])

        return self._once("open", recursion, make)

    def known_states(self, recursion: Expression, places: Expression) -> Expression:
        """At some rows that are not open. A large recursion is run for a few samples at a time."""
        every = op.positions(recursion.detail[-1].timeline.rows)
        values = {x: self.values.get(x, ZERO) for x in symbols_in(recursion)}

        def run(samples: Mapping[Axis, Expression]) -> Expression:
            given = {x: _picked(op.take(value, samples), every) for x, value in values.items()}
            return op.substitute(recursion, given)

        step = max(_KEPT_STATES // size_of(recursion.axes), 1)
        if step >= self.batch.size or not any(self.batch in x.axes for x in values.values()):
            return _picked(self._once("states", recursion, lambda: run({})), places)
        axes, parts = (*without(recursion.axes, every.axes), *places.axes), []
        for start in range(0, self.batch.size, step):
            some = self.batch._replace(size=min(step, self.batch.size - start))
            states = _picked(run({self.batch: op.positions(some) + start}), places)
            parts.append(states.array((some, *axes)))
        return constant(np.concatenate(parts), (self.batch, *axes))

    def recovered(self, axis: Axis) -> Values:
        """Lacking columns behind a drawn definition, such as x = [a, b], from what is drawn."""
        drawn = {variable.symbol for variable in self.draws_on(axis)}
        lacking = set(self.masks) - drawn
        columns: Values = {}
        for data_input in self.model.data_inputs:
            if data_input.symbol in drawn and data_input.formula is not None:
                columns |= solved(data_input.formula, data_input.symbol, lacking)
        return columns


class Window:
    """The lines on one row axis, over a few of its rows. Whatever has rows becomes a symbol."""

    def __init__(self, conditioned: ConditionedModel, axis: Axis, size: int) -> None:
        self.conditioned, self.whole, self.axis = conditioned, axis, Axis(ROW, " window", size)
        self.origins: Values = {}
        self._local: Values = {}
        self._change: Values = {}
        recovered = {
            source: self._localised(x) for source, x in conditioned.recovered(axis).items()
        }
        self._change |= {
            source: op.where(self.mask_symbol(source), x, self.local(source))
            for source, x in recovered.items()
        }
        aliases = {x: self._localised(y) for x, y in conditioned.aliases.items() if axis in x.axes}
        self._change |= aliases
        self.recovered = {source: self._change[source] for source in (*recovered, *aliases)}
        self.variables = {
            variable.symbol: self._line(variable) for variable in conditioned.draws_on(axis)
        }

    def local(self, x: Expression) -> Expression:
        if x not in self._local:
            axes = ordered(without(x.axes, (self.whole,)), (self.axis,))
            self._local[x] = symbol(f" local {len(self._local)}", axes)
            self.origins[self._local[x]] = x
        return self._local[x]

    def mask_symbol(self, source: Expression) -> Expression:
        mask = self.conditioned.mask(source)
        return self.local(mask) if self.whole in mask.axes else mask

    def _note(self, roots: list[Expression]) -> None:
        for x in postorder(roots, stop=is_lag):
            if self.whole in x.axes and (is_lag(x) or not x.arguments):
                self._change.setdefault(x, self.local(x))

    def _localised(self, x: Expression) -> Expression:
        (x,) = stepped([x], one_step([x]))
        self._note([x])
        return op.substitute(x, self._change)

    def _line(self, variable: RandomVariable) -> RandomVariable:
        if steps := one_step(variable.inputs()):
            lags = {x: x for x in postorder(variable.inputs(), stop=is_lag) if is_lag(x)}
            variable = variable.substituted({**steps, **lags})
        cut = variable.censoring
        flags = [cut.left, cut.right, cut.below, cut.above] if cut else []
        self._note(
            [*variable.inputs(), variable.symbol, variable.value, variable.log_jacobian, *flags]
        )
        return replace(
            replace(variable, weight=ONE).substituted(self._change),
            symbol=self.local(variable.symbol),
            axes=ordered(without(variable.axes, (self.whole,)), (self.axis,)),
            inverse=None if variable.inverse is None else self._localised(variable.inverse),
            missing=ZERO,
        )


type History = dict[tuple[Expression, int], Expression]  # what was drawn for a symbol at a row


class Reader(dict[Expression, Expression]):
    """The values of a window's symbols at some rows, each read when it is first needed."""

    def __init__(self, window: Window, rows: Array, history: History) -> None:
        self.window, self.conditioned = window, window.conditioned
        self.rows, self.history = rows, history
        self.places = constant(rows, (window.axis,))
        self.is_past_drawn = False

    def __missing__(self, local: Expression) -> Expression:
        origin = self.window.origins.get(local, local)
        is_sampled = origin in self.window.variables or origin in self.window.recovered
        self[local] = self.stored(origin) if is_sampled else self._at(origin, self.places)
        return self[local]

    def evaluate(self, x: Expression) -> Expression:
        return op.substitute(x, {source: self[source] for source in symbols_in(x)})

    def mask(self, source: Expression) -> Expression:
        return _picked(self.conditioned.mask(source), self.places)

    def stored(self, source: Expression) -> Expression:
        return _picked(self.conditioned.values.get(source, ZERO), self.places)

    def _at(self, root: Expression, places: Expression) -> Expression:
        change = {}
        for x in postorder([root], stop=looks_back):
            if x.operation == Op.RECURSION:
                change[x] = self._states(x, places)
            elif is_lag(x):
                positions = (self._at(index, places) for index in x.arguments[1:])
                indexes = dict(zip(x.detail, positions, strict=True))
                earlier = indexes.pop(self.window.whole)
                change[x] = op.take(self._at(x.arguments[0], earlier), indexes)
            elif not x.arguments:
                change[x] = _picked(x, places) if x.is_constant else self._leaf(x, places)
        return op.substitute(root, change)

    def _states(self, x: Expression, places: Expression) -> Expression:
        """A recursion's: at once as far as all that it takes is known, and then step by step."""
        rows, is_open = (
            places.array((self.window.axis,)).astype(int),
            self.conditioned.open_states(x),
        )
        if not is_open[rows].any():
            return self.conditioned.known_states(x, places)
        if len(rows) > 1:
            sources = (s for s in symbols_in(x) if self.window.whole in s.axes)
            gaps = ((s, self.conditioned.open_rows(s, self.window.whole)) for s in sources)
            raise next(self._lacking(s, int(gap.argmax())) for s, gap in gaps if gap.any())
        if rows[0] == self.rows[0]:  # the first row, which has no past
            return ZERO
        timeline, row, pending = x.detail[-1].timeline, int(rows[0]), []
        while (x, row) not in self.history and is_open[row]:
            pending.append(row)
            self.history[x, row] = ZERO  # until it is known: a first row looks back at itself
            row = int(timeline.order[timeline.places[row] - min(timeline.depth[row], 1)])
        for row in reversed(pending):
            step = self.conditioned.step_of(x)
            self.history[x, row] = self._at(step, constant([row], (self.window.axis,)))
        self.is_past_drawn = True
        return self.history[x, int(rows[0])]

    def _leaf(self, source: Expression, places: Expression) -> Expression:
        conditioned, rows = self.conditioned, places.array((self.window.axis,)).astype(int)
        if (source, rows[0]) in self.history and len(rows) == 1:
            self.is_past_drawn = True
            return self.history[source, rows[0]]
        is_sampled = source in self.window.variables or source in self.window.recovered
        if is_sampled and np.array_equal(rows, self.rows):  # the first row, which has no past
            return _picked(conditioned.values.get(source, ZERO), places)
        if source not in conditioned.values:
            raise GenstoryError(
                f"{source.detail} has no value, and this needs one.",
                fix="Give it a proper prior, or a value; a fit's notices say why it has none.",
            )
        mask = _picked(conditioned.mask(source), places)
        if np.any(mask.detail):
            by_row = (self.window.axis,)
            at = op.largest(mask, without(mask.axes, by_row)).array(by_row)
            raise self._lacking(source, int(rows[np.argmax(at)]))
        return _picked(conditioned.values[source], places)

    def _lacking(self, source: Expression, row: int) -> DataError:
        data_input = next(
            (x for x in self.conditioned.model.data_inputs if x.symbol is source), None
        )
        behind = (
            symbols_in(data_input.lookup) if data_input and data_input.lookup is not None else []
        )
        for column in (x for x in behind if np.any(self.conditioned.mask(x).detail)):
            return self._lacking(column, row)
        name = data_input.column if data_input and data_input.column else str(source.detail)
        first = self.conditioned.first.get(self.window.whole, 0)
        if row < first:
            message = f"fitted row {row + 1} has no value, and what comes after it rests on that."
            return DataError(message, column=name, fix="Fill the entry in, and fit again.")
        whole = self.conditioned.open_rows(source, self.window.whole)[first:].all()
        if whole:
            fix = f"Add a column {name} to the rows."
            return DataError("the rows lack it, and the story needs it.", column=name, fix=fix)
        return DataError(
            "it has no value, and the story needs one.",
            column=name,
            row=row - first + 1,
            fix="Fill the entry in, or leave the row out.",
        )


def _picked(x: Expression, places: Expression) -> Expression:
    axis = row_axis(x.axes)
    return x if axis is None else op.take(x, {axis: op.minimum(places, axis.size - 1)})
