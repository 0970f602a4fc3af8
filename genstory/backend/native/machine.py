"""A table of loops over fixed arrays, which works out a density and its gradient."""

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, Axis, ordered, shape_of, size_of, without
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, constant, postorder
from genstory.algebra.linear import flat_positions
from genstory.algebra.operation import Op, kernel
from genstory.backend.native import loops
from genstory.backend.native.loops import BYTES, ROW_LENGTH, Loop
from genstory.backend.native.lowering import TILE, has_loop, is_slice, long_axis, lowered, stages

_VECTORISED_FROM, _WIDEST = 16, 6
_TERMS = {"sum": "copy", "sum_of_log1p": "log1p", "contract": "multiply"}
_SHARING = 8  # terms that share one logarithm
_LOWEST = constant(-np.inf)
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_DENSITY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)


@dataclass(frozen=True)
class Operand:
    address: int
    strides: Mapping[Axis, int]  # in bytes
    is_tile: bool = False  # whether it holds only the rows in hand


@dataclass(frozen=True)
class Step:
    """One formula over some axes. The first operand is the target."""

    formula: str
    mode: str
    axes: Axes
    operands: tuple[Operand, ...]


class Routine(NamedTuple):
    """A function that is called whole, with a word of its own."""

    address: int
    word: int = 0


def _operand(array: Array, axes: Axes, is_tile: bool = False) -> Operand:
    return Operand(array.ctypes.data, dict(zip(axes, array.strides, strict=True)), is_tile)


def _aligned(shape: Sequence[int]) -> Array:
    """Zeros that begin on a cache line."""
    size = int(np.prod(shape))
    room = np.zeros(size + 8)
    start = -room.ctypes.data % 64 // BYTES
    return room[start : start + size].reshape(shape)


class Listing:
    """What the machines of all chains share: the lowered density and gradient of a vector.

    `nudge` is added to every element of the gradient.
    """

    def __init__(self, point: Expression, density: Expression, nudge: float = 0.0) -> None:
        (slope,) = gradients(density, [point])
        # Zero times the gradient makes the value NaN wherever the gradient is not finite.
        nothing = constant(np.zeros(size_of(slope.axes)).reshape(shape_of(slope.axes)), slope.axes)
        checked = density + (op.contract(slope, nothing, slope.axes) if slope.axes else ZERO)
        whole = slope + constant(np.full(shape_of(point.axes), nudge), point.axes)
        self.point, (self.value, self.gradient) = point, lowered([checked, whole])
        every = list(postorder([self.value, self.gradient]))
        self.nodes = [x for x in every if x.arguments]
        self.long = long_axis(every)
        self.stage = stages(self.nodes, self.long)
        self.constants = {x: np.asarray(x.detail) for x in (*every, ZERO, _LOWEST) if x.is_constant}
        self.positions = {
            x: _positions(x)
            for x in self.nodes
            if x.operation in (Op.TAKE, Op.SCATTER) and has_loop(x) and not is_slice(x)
        }
        kept = {a for x in self.nodes for a in x.arguments if self.stage.get(a) != self.stage[x]}
        kept |= {self.value, self.gradient}
        self.tiles = {
            x for x in self.nodes if self.stage[x] % 2 and self.long in x.axes and x not in kept
        }

    @property
    def needs_python(self) -> bool:
        return not all(map(has_loop, self.nodes))


def _positions(x: Expression) -> tuple[Array, Axes]:
    """The flat place in the table of each element that is taken or scattered."""
    table, picked = (x.arguments[0], x.detail) if x.operation == Op.TAKE else (x, x.detail[0])
    offsets = op.take(flat_positions(table), dict(zip(picked, x.arguments[1:], strict=True)))
    return np.array(offsets.detail, dtype=np.int64), offsets.axes


class Machine:
    """A listing with arrays of its own, for one thread.

    Machine code cannot pass on what NumPy raises inside it, so that is added to `failures`.
    """

    def __init__(self, listing: Listing, failures: list[BaseException]) -> None:
        self.listing, long = listing, listing.long
        self.failures = failures
        self._callbacks: list[Any] = []
        self._spare = np.zeros(())
        self._arrays = dict(listing.constants)
        for x in (listing.point, *listing.nodes):
            sizes = [TILE if a == long and x in listing.tiles else a.size for a in x.axes]
            self._arrays[x] = _aligned(sizes)
        self._loops: dict[Loop | int, int] = {}  # a loop, or a callback's address, to its number
        count = max(listing.stage.values(), default=0) + 1
        table = np.concatenate([self._stage(number) for number in range(count)])
        compiled = loops.addresses(loop for loop in self._loops if isinstance(loop, Loop))
        addresses = [compiled[x] if isinstance(x, Loop) else x for x in self._loops]
        table[:, 0] = np.array(addresses)[table[:, 0]]
        self._table = table
        ends = (self._arrays[x] for x in (listing.point, listing.gradient, listing.value))
        self.header = np.array([len(table), *(x.ctypes.data for x in (table, *ends))], np.int64)

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The value is NaN where the gradient is not finite."""
        point = np.array(
            np.broadcast_to(point, shape_of(self.listing.point.axes)), float, order="C"
        )
        gradient, value = np.empty_like(point), np.empty(())
        places = (array.ctypes.data for array in (point, gradient, value, self.header))
        _DENSITY(loops.entries()[0])(point.size, *places)
        if self.failures:
            raise self.failures[0]
        return float(value), gradient

    def halt(self) -> None:
        """From now on a call does next to nothing, and its result is meaningless."""
        self.header[0] = 1

    def _stage(self, number: int) -> Array:
        long = self.listing.long
        nodes = [x for x in self.listing.nodes if self.listing.stage[x] == number]
        steps = [step for x in nodes for step in self._steps(x)]
        if number % 2 == 0 or long is None:
            # The driver runs at least one row.
            nothing = Step("copy", "set", (), (_operand(self._spare, ()), self._at(ZERO)))
            return self._rows(steps or [nothing], 0)[:, 0]
        once = [step for step in steps if isinstance(step, Step) and long not in step.axes]
        each = [step for step in steps if isinstance(step, Step) and long in step.axes]
        whole, rest = divmod(long.size, TILE)
        rows = self._rows(each, TILE)
        parts = [self._rows(once, 0)[:, 0]]
        parts.append(rows[:, 0] + np.arange(whole)[:, None, None] * rows[:, 1])
        if rest:
            rows = self._rows(each, rest)
            parts.append(rows[:, 0] + whole * rows[:, 1])
        return np.concatenate([part.reshape(-1, ROW_LENGTH) for part in parts])

    def _at(self, x: Expression) -> Operand:
        return _operand(self._arrays[x], x.axes, x in self.listing.tiles)

    def _steps(self, x: Expression) -> Sequence[Step | Routine]:
        if not has_loop(x):
            return [Routine(self._callback(x))]
        if x.operation == Op.RECURSION:
            frame = x.detail[-1].frame([y.axes for y in (x, *x.arguments)])
            kept = frame.at([self._arrays[y] for y in (x, *x.arguments)])
            self._callbacks.append(kept)
            return [Routine(x.detail[-1].address, kept[0].ctypes.data)]
        target, given = self._at(x), [self._at(argument) for argument in x.arguments]
        first, every = given[0], ordered(x.axes, *(argument.axes for argument in x.arguments))

        def filled(number: Expression) -> Step:
            return Step("copy", "set", x.axes, (target, self._at(number)))

        match x.operation:
            case summed if summed in _TERMS:
                return [filled(ZERO), Step(_TERMS[summed], "add", every, (target, *given))]
            case Op.LARGEST:
                return [filled(_LOWEST), Step("copy", "maximum", every, (target, first))]
            case Op.RENAME:
                strides = {dict(x.detail).get(a, a): step for a, step in first.strides.items()}
                renamed = Operand(first.address, strides, first.is_tile)
                return [Step("copy", "set", x.axes, (target, renamed))]
            case Op.STACK:
                rest = without(x.axes, (x.detail,))
                return [
                    Step("copy", "set", rest, (_sliced(target, {x.detail: place}), part))
                    for place, part in enumerate(given)
                ]
            case Op.TAKE if is_slice(x):
                pairs = zip(x.detail, x.arguments[1:], strict=True)
                places = {axis: range(axis.size)[int(index.detail)] for axis, index in pairs}
                return [Step("copy", "set", x.axes, (target, _sliced(first, places)))]
            case Op.TAKE:
                operands = (target, Operand(first.address, {}), self._places(x))
                return [Step("copy", "gather", x.axes, operands)]
            case Op.SCATTER:
                source = ordered(without(x.axes, x.detail[0]), x.detail[1])
                operands = (Operand(target.address, {}), first, self._places(x))
                return [filled(ZERO), Step("copy", "scatter", source, operands)]
        return [Step(x.operation, "set", x.axes, (target, *given))]

    def _places(self, x: Expression) -> Operand:
        return _operand(*self.listing.positions[x])

    def _callback(self, x: Expression) -> int:
        run = kernel(x.operation, x.detail, [argument.axes for argument in x.arguments], x.axes)
        target, given = self._arrays[x], [self._arrays[argument] for argument in x.arguments]
        failures = self.failures

        def call(_: int) -> None:
            try:
                with np.errstate(all="ignore"):
                    target[...] = run(*given)
            except BaseException as error:
                target[...], failures[:] = np.nan, [error]

        self._callbacks.append(_CALLBACK(call))
        return ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0

    def _number(self, loop: Loop | int) -> int:
        return self._loops.setdefault(loop, len(self._loops))

    def _rows(self, steps: Sequence[Step | Routine], tile: int) -> Array:
        """Each row of the table, with what moving on by one tile adds to it."""
        long = self.listing.long if tile else None
        rows = [
            row
            for step in steps
            for row in (
                _rows_of(step, long, tile, self._number)
                if isinstance(step, Step)
                else [([self._number(step.address), step.word], [0, 0])]
            )
        ]
        table = np.zeros((len(rows), 2, ROW_LENGTH), dtype=np.int64)
        for place, (row, move) in enumerate(rows):
            table[place, :, : len(row)] = row, move
        return table


def _sliced(operand: Operand, places: Mapping[Axis, int]) -> Operand:
    offset = sum(place * operand.strides[axis] for axis, place in places.items())
    strides = {axis: step for axis, step in operand.strides.items() if axis not in places}
    return Operand(operand.address + offset, strides, operand.is_tile)


def _dimensions(step: Step, long: Axis | None, tile: int) -> list[tuple[int, list[int]]]:
    """Counts and strides, with neighbours merged where they run on; the inner loop's last."""
    merged: list[tuple[int, list[int]]] = []
    for axis in step.axes:
        count = tile if axis == long else axis.size
        strides = [operand.strides.get(axis, 0) for operand in step.operands]
        if merged and merged[-1][1] == [count * stride for stride in strides]:
            count *= merged.pop()[0]
        if count != 1:
            merged.append((count, strides))

    def merit(dimension: tuple[int, list[int]]) -> tuple[bool, int]:
        count, strides = dimension
        return count >= _VECTORISED_FROM and set(strides) <= {0, BYTES}, count

    return [(1, [0] * len(step.operands))] * 2 + sorted(merged, key=merit)


def _rows_of(
    step: Step, long: Axis | None, tile: int, number: Callable[[Loop], int]
) -> Iterator[tuple[list[int], list[int]]]:
    if not size_of(step.axes):
        return
    *spelled, (outer, across), (inner, along) = _dimensions(step, long, tile)
    vectorised = inner >= _VECTORISED_FROM and set(along) <= {0, BYTES}
    fixed = tuple(along) if vectorised else (None,) * len(along)
    widens = vectorised and step.mode == "add" and 0 in (along[0], across[0])
    if widens and step.formula == "log1p" and outer == 1 and inner % _SHARING == 0:
        # One run is cut into several, taken at once so that their terms share a logarithm.
        outer, width, inner = _SHARING, _SHARING, inner // _SHARING
        across = [stride * inner for stride in along]
    else:
        width = -(-outer // -(-outer // _WIDEST)) if widens else 1
    whole, rest = divmod(outer, width)
    runs = [(0, whole, width), *([(whole * width, 1, rest)] if rest else [])]
    indexes = product(*(range(count) for count, _ in spelled))
    for index, (first, groups, wide) in product(indexes, runs):
        row, move = [number(Loop(step.formula, step.mode, fixed, wide)), groups, inner], [0, 0, 0]
        for k, operand in enumerate(step.operands):
            offset = sum(i * strides[k] for i, (_, strides) in zip(index, spelled, strict=True))
            row += [operand.address + offset + first * across[k], across[k], along[k]]
            stride = operand.strides.get(long, 0) if long and not operand.is_tile else 0
            move += [TILE * stride, 0, 0]
        yield row, move
