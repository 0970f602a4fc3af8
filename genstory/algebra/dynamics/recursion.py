"""States that follow, row by row, from their own past."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Array, Axes, Axis, ordered, shape_of, size_of, without
from genstory.algebra.derivative import gradients
from genstory.algebra.dynamics.bodies import numbered, separated, steps_of
from genstory.algebra.dynamics.timeline import Timeline
from genstory.algebra.expression import Expression, node, symbols_in
from genstory.algebra.kernels import Kernel
from genstory.algebra.operation import Op

type Lag = tuple[int, int]  # a state, and how many rows back

_BYTES = 8
_ROW = ctypes.c_int64 * 2


def recursion(
    timeline: Timeline, states: Sequence[Expression], past: Mapping[Expression, Lag]
) -> list[Expression]:
    """Each state in every row. The symbols in `past` are its earlier values: zero, at first.

    >>> from genstory.algebra.dynamics.timeline import one_series
    >>> (last,) = numbered("last", 1)
    >>> recursion(one_series(Axis(3, "row", 4)), [2 * last + 1], {last: (0, 1)})[0].array()
    array([ 1.,  3.,  7., 15.])
    """
    used = [x for x in symbols_in(*states) if x in past]
    if not used:
        return list(states)
    bodies, inputs = separated(states, dict(zip(used, numbered("past", len(used)), strict=True)))
    if not inputs:  # a node with no arguments would never be worked out
        inputs = [timeline.depths]
    record = Recurrence(timeline, bodies, tuple(past[x] for x in used), len(inputs))
    whole = record.applied(inputs)
    return [op.take(whole, {record.slots: k}) for k in range(len(states))]


@dataclass(frozen=True)
class Recurrence:
    timeline: Timeline
    bodies: tuple[Expression, ...]  # of each state, in the symbols `past` and `inputs`
    lags: tuple[Lag, ...]  # that each of `past` stands for
    arity: int

    @cached_property
    def slots(self) -> Axis:
        return Axis(STATE, " recurring", len(self.bodies))

    @cached_property
    def past(self) -> list[Expression]:
        return numbered("past", len(self.lags))

    @cached_property
    def inputs(self) -> list[Expression]:
        return numbered("input", self.arity)

    def applied(self, arguments: Sequence[Expression]) -> Expression:
        worked = (self.slots, self.timeline.rows)
        axes = ordered(worked, *(x.axes for x in arguments))
        return node(Op.RECURSION, tuple(arguments), (*worked, self), axes)

    def given(self, out: Expression) -> dict[Expression, Expression]:
        """What each symbol of the bodies is in every row, once the states are known."""
        lags = (self.timeline.lagged(op.take(out, {self.slots: k}), n) for k, n in self.lags)
        return dict(zip((*self.past, *self.inputs), (*lags, *out.arguments), strict=True))

    @cached_property
    def _pulled_back(self) -> tuple[list[Expression], list[Expression]]:
        """Weights of the states, and the gradient of their weighted sum by past and inputs."""
        weights = numbered("weight", len(self.bodies))
        total = op.add_all(w * body for w, body in zip(weights, self.bodies, strict=True))
        return weights, gradients(total, [*self.past, *self.inputs])

    def share(self, g: Expression, out: Expression, position: int) -> Expression:
        """The adjoints run backwards: each row hands on what it owes to the rows before it."""
        (weights, slopes), count = self._pulled_back, len(self.bodies)
        owed = numbered("owed", len(self.lags))
        adjoints = [op.take(g, {self.slots: k}) for k in range(count)]
        for x, (state, _) in zip(owed, self.lags, strict=True):
            adjoints[state] = adjoints[state] + x
        given = self.given(out)
        handed = op.substitute_all(
            slopes[: len(owed)], given | dict(zip(weights, adjoints, strict=True))
        )
        lags = {x: (count + k, self.lags[k][1]) for k, x in enumerate(owed)}
        totals = recursion(self.timeline.reversed, [*adjoints, *handed], lags)[:count]
        given |= dict(zip(weights, totals, strict=True))
        share = op.substitute(slopes[len(owed) + position], given)
        return op.total(share, without(out.axes, (self.slots, *out.arguments[position].axes)))

    @cached_property
    def _tables(self) -> dict[int, Array]:
        return {steps: self.timeline.before(steps).astype(np.int64) for _, steps in self.lags}

    @cached_property
    def address(self) -> int:
        """Of the machine code, which takes a pointer to any word and then a frame's header."""
        from genstory.codegen.routines import Tape, recursion_loop

        tape = Tape(*steps_of([*self.past, *self.inputs], self.bodies))
        return recursion_loop(tape, tuple((k, [*self._tables].index(n)) for k, n in self.lags))

    def frame(self, layouts: Sequence[Axes]) -> "Frame":
        """For contiguous arrays with these layouts: the states', and then the arguments'."""
        rows, rest = self.timeline.rows, without(layouts[0], (self.slots, self.timeline.rows))
        strides = [
            {axis: _BYTES * size_of(axes[k + 1 :]) for k, axis in enumerate(axes)}
            for axes in layouts
        ]
        offsets = np.zeros(len(layouts), np.int64)
        for axis in rest:
            steps = np.outer(np.arange(axis.size), [each.get(axis, 0) for each in strides])
            offsets = offsets[..., None, :] + steps
        order = self.timeline.order.astype(np.int64)
        words = [rows.size, size_of(rest), order.ctypes.data, 0]
        words += [strides[0][self.slots], *(each.get(rows, 0) for each in strides)]
        words += [table.ctypes.data for table in self._tables.values()]
        return Frame(np.array(words, np.int64), offsets, (order, *self._tables.values()))

    def kernel(self, given: Sequence[Axes], axes: Axes) -> Kernel:
        from genstory.codegen.routines import ROUTINE

        routine, frame, shape = ROUTINE(self.address), self.frame([axes, *given]), shape_of(axes)

        def run(*arguments: Any) -> Array:
            arrays = [np.empty(shape), *(np.ascontiguousarray(x, float) for x in arguments)]
            if arrays[0].size:
                kept = frame.at(arrays)
                routine(_ROW(0, kept[0].ctypes.data))
            return arrays[0]

        return run

    def __getstate__(self) -> dict[str, Any]:
        """An address means nothing to another process."""
        return {name: getattr(self, name) for name in self.__match_args__}


class Frame(NamedTuple):
    """All that a recursion's machine code reads, but for where its operands lie."""

    header: Array
    offsets: Array  # of each series in each operand
    tables: tuple[Array, ...]  # that the header points to

    def at(self, arrays: Sequence[Array]) -> tuple[Array, ...]:
        """The header for these operands, and what must be kept for as long as it is used."""
        header, addresses = self.header.copy(), self.offsets + [x.ctypes.data for x in arrays]
        header[3] = addresses.ctypes.data
        return header, addresses, *self.tables
