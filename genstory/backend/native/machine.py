"""A table of loops over fixed arrays, which works out a density and its gradient."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from genstory.algebra.axes import Array, Axes, shape_of, without
from genstory.algebra.expression import Expression
from genstory.algebra.operation import Op, kernel
from genstory.backend.native import loops
from genstory.backend.native.listing import Listing, Run, aligned, step_axes
from genstory.backend.native.loops import Loop
from genstory.backend.native.lowering import has_loop, is_slice
from genstory.backend.native.steps import Call, Operand, Step, calls, fused

# A reduction's formula, its mode, and the number from which it starts
_REDUCTIONS = {
    "sum": ("copy", "add", "zero"),
    "sum_of_log1p": ("copy", "sum_of_log1p", "zero"),
    "contract": ("multiply", "add", "zero"),
    "largest": ("copy", "maximum", "lowest"),
}
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_DENSITY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)

type _Part = tuple[Sequence[Call], range]  # calls, and the tiles for which they are made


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
            sizes = [listing.tile if a == long and x in listing.tiles else a.size for a in x.axes]
            self._arrays[x] = aligned(sizes)
        # The driver runs at least one row, even when halted.
        nothing = Step("zero", "set", (), (self._operand(self._spare, ()),))
        parts: list[_Part] = [(list(calls(nothing, None, 0)), range(1))]
        for number, runs in enumerate(listing.stages):
            parts += self._tiled(runs) if number % 2 else [(self._whole(runs), range(1))]
        self._table = _table(parts)
        ends = (self._arrays[x] for x in (listing.point, listing.gradient, listing.value))
        rows = sum(len(made) * len(tiles) for made, tiles in parts)
        self.header = np.array([rows, *(x.ctypes.data for x in (self._table, *ends))], np.int64)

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

    def _whole(self, runs: Sequence[Run]) -> list[Call]:
        made = []
        for x in (x for run in runs for x in run.nodes):
            if not has_loop(x):
                made.append(Call(self._callback(x), [], []))
            elif x.operation == Op.RECURSION:
                frame = x.detail[-1].frame([y.axes for y in (x, *x.arguments)])
                kept = frame.at([self._arrays[y] for y in (x, *x.arguments)])
                self._callbacks.append(kept)
                made.append(Call(x.detail[-1].address, [kept[0].ctypes.data], [0]))
            else:
                made += [call for step in self._steps(x) for call in calls(step, None, 0)]
        return made

    def _tiled(self, runs: Sequence[Run]) -> list[_Part]:
        long, tile = self.listing.long, self.listing.tile
        assert long is not None
        steps = [[step for x in run.nodes for step in self._steps(x)] for run in runs]

        def each(rows: int) -> Iterator[Call]:
            for run, own in zip(runs, steps, strict=True):
                by_row = [step for step in own if long in step.axes]
                if run.is_fused:
                    yield fused(by_row, long, rows)
                else:
                    yield from (call for step in by_row for call in calls(step, long, rows))

        once = (step for own in steps for step in own if long not in step.axes)
        whole, rest = divmod(long.size, tile)
        return [
            ([call for step in once for call in calls(step, None, 0)], range(1)),
            (list(each(tile)), range(whole)),
            (list(each(rest)) if rest else [], range(whole, whole + 1)),
        ]

    def _operand(self, array: Array, axes: Axes) -> Operand:
        strides, long = dict(zip(axes, array.strides, strict=True)), self.listing.long
        advance = self.listing.tile * strides.get(long, 0) if long else 0
        return Operand(array.ctypes.data, strides, advance, array.itemsize)

    def _at(self, x: Expression, is_tiled: bool) -> Operand:
        if is_tiled and x in self.listing.packed:
            tiles = self.listing.packed[x]
            return replace(self._operand(tiles[0], x.axes), advance=tiles.strides[0])
        whole = self._operand(self._arrays[x], x.axes)
        if x in self.listing.tiles:
            return replace(whole, advance=0, is_stored=x not in self.listing.unstored)
        return whole

    def _steps(self, x: Expression) -> list[Step]:
        target, *given = (self._at(y, x in self.listing.tiled) for y in (x, *x.arguments))
        first, axes = given[0], step_axes(x)
        match x.operation:
            case reduction if reduction in _REDUCTIONS:
                formula, mode, start = _REDUCTIONS[reduction]
                filled = Step(start, "set", x.axes, (target,))
                return [filled, Step(formula, mode, axes, (target, *given))]
            case Op.RENAME:
                strides = {dict(x.detail).get(a, a): step for a, step in first.strides.items()}
                return [Step("copy", "set", axes, (target, replace(first, strides=strides)))]
            case Op.STACK:
                rest = without(axes, (x.detail,))
                return [
                    Step("copy", "set", rest, (target.sliced({x.detail: place}), part))
                    for place, part in enumerate(given)
                ]
            case Op.TAKE if is_slice(x):
                pairs = zip(x.detail, x.arguments[1:], strict=True)
                places = {axis: range(axis.size)[int(index.detail)] for axis, index in pairs}
                return [Step("copy", "set", axes, (target, first.sliced(places)))]
            case Op.TAKE:
                operands = (target, Operand(first.address, {}), self._places(x))
                return [Step("copy", "gather", axes, operands)]
            case Op.SCATTER:
                operands = (Operand(target.address, {}), first, self._places(x))
                return [
                    Step("zero", "set", x.axes, (target,)),
                    Step("copy", "scatter", axes, operands),
                ]
        return [Step(x.operation, "set", axes, (target, *given))]

    def _places(self, x: Expression) -> Operand:
        return self._operand(*self.listing.positions[x])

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


def _table(parts: Sequence[_Part]) -> Array:
    codes = (call.code for made, _ in parts for call in made)
    compiled, pieces = loops.addresses(code for code in codes if isinstance(code, Loop)), []
    for made, tiles in parts:
        words, moves = list[int](), list[int]()
        for code, own, move in made:
            words += [1 + len(own), compiled[code] if isinstance(code, Loop) else code, *own]
            moves += [0, 0, *move]
        rows = np.outer(np.array(tiles, np.int64), np.array(moves, np.int64))
        pieces.append((rows + np.array(words, np.int64)).ravel())
    return np.concatenate(pieces)
