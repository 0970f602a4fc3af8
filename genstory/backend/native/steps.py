"""From formulas over named axes to calls of loops: one at a time, in blocks, or fused."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from genstory.algebra.axes import Axes, Axis, size_of, without
from genstory.backend.native.loops import BYTES, MOST_FACTORS, NUMBERS, TOTALS, Loop, Write
from genstory.codegen.engine import registers

MOST_LANES = 16
_SIDE_BY_SIDE = 2  # vectors: each step of a formula waits on the last, and another fills the wait
_WIDEST = 8  # outer steps of a sum that are taken at once
_INDEPENDENT = 3  # statements that keep the processor busy with one vector each


@dataclass(frozen=True)
class Operand:
    address: int
    strides: Mapping[Axis, int]  # in bytes
    advance: int = 0  # from one tile to the next
    itemsize: int = BYTES
    is_stored: bool = True  # or else it lives only in the registers of a fused loop

    def sliced(self, places: Mapping[Axis, int]) -> "Operand":
        offset = sum(place * self.strides.get(axis, 0) for axis, place in places.items())
        strides = {axis: step for axis, step in self.strides.items() if axis not in places}
        return replace(self, address=self.address + offset, strides=strides)


@dataclass(frozen=True)
class Step:
    """One formula over some axes. The first operand is the target.

    `mode` is "set", "add", "maximum" or "sum_of_log1p" into the target; or "gather" or "scatter",
    whose last operand holds positions in the table.
    """

    formula: str
    mode: str
    axes: Axes
    operands: tuple[Operand, ...]


class Call(NamedTuple):
    """A row of the table, and what moving on by one tile adds to it."""

    code: Loop | int  # or a function's address
    words: Sequence[int]
    moves: Sequence[int]


class _Place(NamedTuple):
    """An operand as a loop sees it."""

    address: int
    across: int
    along: int
    advance: int
    is_stored: bool


class _Dimension(NamedTuple):
    size: int
    strides: list[int]


type _Statement = tuple[Step, Sequence[_Place]]


class _Assembler:
    """Statements as one loop's body, in which each value is read or worked out once."""

    def __init__(self, lanes: int, count: int) -> None:
        self.lanes, self.count = lanes, count
        self.operands: dict[_Place, int] = {}
        self.values: dict[tuple[str, tuple[int, ...]], int] = {}
        self.held: dict[_Place, int] = {}
        self.sums: dict[_Place, int] = {}
        self.writes: list[Write] = []

    def _numbers(self, *places: _Place) -> tuple[int, ...]:
        return tuple(self.operands.setdefault(place, len(self.operands)) for place in places)

    def _value(self, name: str, *given: int) -> int:
        if name == "copy":
            return given[0]
        return self.values.setdefault((name, given), len(self.values))

    def _read(self, place: _Place) -> int:
        return (
            self.held[place] if place in self.held else self._value("load", *self._numbers(place))
        )

    def _joined(self, formula: str, old: int | None, value: int) -> int:
        is_first = old is None or old in (self.values.get((name, ())) for name in NUMBERS)
        return value if is_first or old is None else self._value(formula, old, value)

    def add(self, step: Step, places: Sequence[_Place]) -> None:
        (target, *given), mode = places, step.mode
        if mode == "gather":
            self.held[target] = self._value(mode, *self._numbers(*given))
            return
        if mode == "scatter":
            self.writes.append(Write(mode, self._read(given[0]), self._numbers(target, given[1])))
            return
        value = self._value(step.formula, *map(self._read, given))
        is_total = mode != "maximum" and not target.along
        if mode == "sum_of_log1p":
            if is_total and self.count <= MOST_FACTORS * self.lanes:
                self.writes.append(Write(mode, value, self._numbers(target)))
                return
            mode, value = "add", self._value("log1p_of_fraction", value)
        if mode == "set":
            self.held[target] = value
        elif is_total:
            self.sums[target] = self._joined(mode, self.sums.get(target), value)
        else:
            self.held[target] = self._joined(mode, self._read(target), value)

    def call(self, outer: int) -> Call:
        writes = [Write(TOTALS[0], value, self._numbers(x)) for x, value in self.sums.items()]
        for place, value in self.held.items():
            if place.is_stored:
                target = self._numbers(place)
                writes.append(
                    Write("update" if ("load", target) in self.values else "set", value, target)
                )
        strides = tuple(place.along if self.lanes > 1 else None for place in self.operands)
        loop = Loop(strides, tuple(self.values), (*writes, *self.writes), self.lanes)
        words = [word for x in self.operands for word in (x.address, x.across, x.along)]
        moves = [word for x in self.operands for word in (x.advance, 0, 0)]
        return Call(loop, [outer, self.count, *words], [0, 0, *moves])


def _assembled(statements: Iterable[_Statement], lanes: int, outer: int, inner: int) -> Call:
    assembler = _Assembler(lanes, inner)
    for step, places in statements:
        assembler.add(step, places)
    return assembler.call(outer)


def fused(steps: Sequence[Step], long: Axis, rows: int) -> Call:
    """Steps over the rows as one loop, with their other axes spelled out."""
    statements = []
    for step in steps:
        short = without(step.axes, (long,))
        for index in product(*(range(axis.size) for axis in short)):
            given = (x.sliced(dict(zip(short, index, strict=True))) for x in step.operands)
            places = [
                _Place(x.address, 0, x.strides.get(long, 0), x.advance, x.is_stored) for x in given
            ]
            statements.append((step, places))
    return _assembled(statements, registers().lanes * _SIDE_BY_SIDE, 1, rows)


def _is_contiguous(step: Step, dimension: _Dimension) -> bool:
    pairs = zip(dimension.strides, step.operands, strict=True)
    is_pointwise = step.mode != "maximum" or dimension.strides[0] != 0
    has_positions = step.mode not in ("gather", "scatter") or dimension.strides[-1] != 0
    is_long = dimension.size >= MOST_LANES
    return (
        is_long and is_pointwise and has_positions and all(s in (0, x.itemsize) for s, x in pairs)
    )


def _dimensions(step: Step, long: Axis | None, rows: int) -> list[_Dimension]:
    """At least three, with neighbours merged where they run on; the inner loop's last."""
    merged: list[_Dimension] = []
    for axis in step.axes:
        size = rows if axis == long else axis.size
        strides = [operand.strides.get(axis, 0) for operand in step.operands]
        runs_on = merged and merged[-1].strides == [size * stride for stride in strides]
        if runs_on and step.mode != "sum_of_log1p":  # whose product must stay finite
            size *= merged.pop().size
        if size != 1:
            merged.append(_Dimension(size, strides))
    merged.sort(key=lambda x: x.size)
    inner = max(merged[::-1], key=lambda x: _is_contiguous(step, x), default=None)
    single = _Dimension(1, [0] * len(step.operands))
    return [single, single, *(x for x in merged if x is not inner), inner or single]


def _runs(size: int, most: int) -> list[tuple[int, int, int]]:
    """(first, blocks, width) for the whole blocks and for the rest, which needs a second loop."""
    exact = max(width for width in range(1, most + 1) if size % width == 0)
    width = exact if 2 * exact >= min(most, size) else -(-size // -(-size // most))
    whole, rest = divmod(size, width)
    return [(0, whole, width), *([(whole * width, 1, rest)] if rest else [])]


def calls(step: Step, long: Axis | None, rows: int) -> Iterator[Call]:
    """A sum is taken in blocks of its two outer dimensions, which share what they read."""
    if not size_of(step.axes):
        return
    *spelled, middle, outer, inner = _dimensions(step, long, rows)
    is_vector, (lanes, number) = _is_contiguous(step, inner), registers()
    room = number * 2 // 3 if is_vector and step.mode == "add" else 1
    middle_runs = _runs(middle.size, min(max(room // 4, 1), _WIDEST))
    outer_runs = _runs(outer.size, min(room // middle_runs[0][2], _WIDEST))
    blocks = [
        (first + k * width, width) for first, count, width in middle_runs for k in range(count)
    ]
    indexes = product(*(range(dimension.size) for dimension in spelled))
    for index, (top, height), (left, count, width) in product(indexes, blocks, outer_runs):
        statements = []
        for at in product(range(top, top + height), range(left, left + width)):
            pairs = list(zip((*index, *at), (*spelled, middle, outer), strict=True))
            places = [
                _Place(
                    x.address + sum(i * dimension.strides[k] for i, dimension in pairs),
                    outer.strides[k] * width,
                    inner.strides[k],
                    x.advance,
                    is_stored=True,
                )
                for k, x in enumerate(step.operands)
            ]
            statements.append((step, places))
        is_paired = step.mode not in ("gather", "scatter") and len(statements) < _INDEPENDENT
        taken = lanes * _SIDE_BY_SIDE if is_paired else lanes
        yield _assembled(statements, taken if is_vector else 1, count, inner.size)
