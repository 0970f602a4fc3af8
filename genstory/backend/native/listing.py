"""The order in which a density's nodes are worked out, and which of them share a loop."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, Axis, ordered, shape_of, size_of, without
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, constant, postorder
from genstory.algebra.linear import flat_positions
from genstory.algebra.operation import ELEMENTWISE, Op
from genstory.algebra.pushing import working_axes
from genstory.backend.native.loops import BYTES
from genstory.backend.native.lowering import REDUCTIONS, has_loop, is_slice, lowered, prepared
from genstory.backend.native.steps import MOST_LANES
from genstory.plan.density.groups import with_shared_constants

_LONG_FROM = 2048
# Rows worked through at a time, so that their data are still in the cache for the gradient.
_LEAST_TILE, _MOST_TILE, _TILE_BYTES = 128, 512, 2**18
_TILE_IN_PLACE = 1024  # longer runs of each column, for data that are not copied
_MOST_PACKED = 2**26  # bytes of data that are copied into the order in which they are read
# A fused loop spells out the short axes, and takes time to compile in proportion.
_MOST_SPELLED, _MOST_STATEMENTS = 16, 600
_MOST_COLUMNS = 3  # of a design; a wider one is read faster by a loop of its own


class Run(NamedTuple):
    """Nodes that follow one another, in one loop if they are fused."""

    nodes: Sequence[Expression]
    is_fused: bool


class Listing:
    """What the machines of all chains share: the lowered density and gradient of a vector.

    `nudge` is added to every element of the gradient.
    """

    def __init__(self, point: Expression, density: Expression, nudge: float = 0.0) -> None:
        density = prepared(density)
        density, slope = with_shared_constants([density, *gradients(density, [point])])
        # Zero times the gradient makes the value NaN wherever the gradient is not finite.
        nothing = constant(np.zeros(shape_of(slope.axes)), slope.axes)
        checked = density + (op.contract(slope, nothing, slope.axes) if slope.axes else ZERO)
        whole = slope + constant(np.full(shape_of(point.axes), nudge), point.axes)
        self.point, (self.value, self.gradient) = point, lowered([checked, whole])
        every = list(postorder([self.value, self.gradient]))
        self.nodes = [x for x in every if x.arguments]
        self.long = long = _long_axis(every)
        self.constants = {x: np.asarray(x.detail) for x in every if x.is_constant}
        self.positions = _all_positions(self.nodes)
        stage = _stages(self.nodes, long)
        self.stages = [
            _runs(nodes, long) if long and number % 2 else [Run(nodes, False)]
            for number, nodes in enumerate(_by_number(stage))
        ]
        self.tiled = {x for x in self.nodes if stage[x] % 2}
        run = {x: id(run) for runs in self.stages for run in runs for x in run.nodes}
        fused = {x for runs in self.stages for run in runs if run.is_fused for x in run.nodes}
        self.tiles = {x for x in self.tiled if long in x.axes} - self._crossing(stage)
        self.unstored = (self.tiles & fused) - self._crossing(run)
        read = (x.arguments[:1] if x in self.positions else x.arguments for x in self.tiled)
        data = {a for given in read for a in given if a.is_constant and long in a.axes}
        self.tile, self.packed = _packed(data, long) if long else (0, {})

    def _crossing(self, part: Mapping[Expression, int]) -> set[Expression]:
        """The nodes that are needed outside their own part."""
        used = {a for x in self.nodes for a in x.arguments if part.get(a) != part[x]}
        return used | {self.value, self.gradient}

    @property
    def needs_python(self) -> bool:
        return not all(map(has_loop, self.nodes))


def aligned(shape: Sequence[int]) -> Array:
    """Zeros that begin on a cache line."""
    size = int(np.prod(shape))
    room = np.zeros(size + 8)
    start = -room.ctypes.data % 64 // BYTES
    return room[start : start + size].reshape(shape)


def _all_positions(nodes: Sequence[Expression]) -> dict[Expression, tuple[Array, Axes]]:
    """The flat place in the table of each element that is taken or scattered."""
    known: dict[tuple[object, ...], tuple[Array, Axes]] = {}
    found = {}
    for x in nodes:
        if x.operation in (Op.TAKE, Op.SCATTER) and has_loop(x) and not is_slice(x):
            is_take = x.operation == Op.TAKE
            table, picked = (x.arguments[0], x.detail) if is_take else (x, x.detail[0])
            if (key := (table.axes, picked, x.arguments[1:])) not in known:
                indexes = dict(zip(picked, x.arguments[1:], strict=True))
                offsets = op.take(flat_positions(table), indexes)
                known[key] = np.array(offsets.detail, dtype=np.int32), offsets.axes
            found[x] = known[key]
    return found


def _long_axis(nodes: Sequence[Expression]) -> Axis | None:
    rows = {axis for x in nodes for axis in x.axes if axis.kind == ROW and axis.size > _LONG_FROM}
    return max(rows, key=lambda axis: (axis.size, axis), default=None)


def _is_tiled(x: Expression, long: Axis | None) -> bool:
    if not any(long in part.axes for part in (x, *x.arguments)) or not has_loop(x):
        return False
    if x.operation in ELEMENTWISE or x.operation in REDUCTIONS:
        return True
    if x.operation == Op.TAKE and not is_slice(x):
        return long not in x.arguments[0].axes
    return long not in (x.axes if x.operation == Op.SCATTER else working_axes(x))


def _stages(nodes: Sequence[Expression], long: Axis | None) -> dict[Expression, int]:
    """The earliest stage of each node. An odd stage goes through the long axis tile by tile."""
    stage: dict[Expression, int] = {}
    for x in nodes:
        # A sum over the rows is whole only when its stage has ended.
        made = (stage[a] + (stage[a] % 2 and long not in a.axes) for a in x.arguments if a in stage)
        ready = max(made, default=0)
        stage[x] = ready + (ready % 2 != _is_tiled(x, long))
    return stage


def _by_number(numbers: Mapping[Expression, int]) -> list[list[Expression]]:
    parts: list[list[Expression]] = [[] for _ in range(max(numbers.values(), default=0) + 1)]
    for x, number in numbers.items():
        parts[number].append(x)
    return parts


def step_axes(x: Expression) -> Axes:
    """The axes over which a node's work runs."""
    if x.operation == Op.SCATTER:
        return ordered(without(x.axes, x.detail[0]), x.detail[1])
    return ordered(x.axes, x.detail) if x.operation in REDUCTIONS else x.axes


def _statements(x: Expression, long: Axis) -> int:
    return size_of(step_axes(x)) // long.size


def _can_fuse(x: Expression, long: Axis) -> bool:
    if any(long in part.axes[:-1] for part in (x, *x.arguments)):
        return False
    if x.operation in (Op.TAKE, Op.SCATTER) and not is_slice(x):
        is_by_row = any(long in index.axes for index in x.arguments[1:])
        if not is_by_row or step_axes(x)[-1] != long:
            return False
    widths = (size_of(part.axes) // long.size for part in x.arguments if part.is_constant)
    if x.operation == Op.CONTRACT and max(widths, default=0) > _MOST_COLUMNS:
        return False
    is_extreme = x.operation == Op.LARGEST and long not in x.axes
    return not is_extreme and 0 < _statements(x, long) <= _MOST_SPELLED


def _runs(nodes: Sequence[Expression], long: Axis) -> list[Run]:
    """As few fused runs as the other nodes between them allow."""
    level: dict[Expression, int] = {}
    for x in nodes:
        ready = max((level[a] for a in x.arguments if a in level), default=0)
        level[x] = ready + (ready % 2 != _can_fuse(x, long))
    return [
        Run(part, bool(k % 2) and sum(_statements(x, long) for x in part) <= _MOST_STATEMENTS)
        for k, part in enumerate(_by_number(level))
        if part
    ]


def _tile(rows: int, wanted: int) -> int:
    """Rows in a tile, such that the last has enough for any vector."""
    sizes = count(wanted - wanted % MOST_LANES, MOST_LANES)
    return next(size for size in sizes if not 0 < rows % size < MOST_LANES)


def _packed(data: set[Expression], long: Axis) -> tuple[int, dict[Expression, Array]]:
    """The size of a tile, and copies of the data with a first dimension for the tiles."""
    varied = [x for x in data if x.axes[-1] == long]
    width = sum(size_of(x.axes[:-1]) for x in varied)
    if BYTES * width * long.size > _MOST_PACKED:
        return _tile(long.size, _TILE_IN_PLACE), {}
    fitting = _TILE_BYTES // (BYTES * max(width, 1))
    tile = _tile(long.size, min(max(fitting, _LEAST_TILE), _MOST_TILE))
    packed = {x: aligned((-(-long.size // tile), *shape_of(x.axes[:-1]), tile)) for x in varied}
    for x, tiles in packed.items():
        if _is_uniform(x.detail):
            packed[x] = np.broadcast_to(x.detail.flat[0], tiles.shape)
            continue
        for number, part in enumerate(_cut(x.detail, tile)):
            tiles[number, ..., : part.shape[-1]] = part
    return tile, packed


def _is_uniform(array: Array) -> bool:
    return bool(array.size and array.flat[0] == array.flat[-1] and (array == array.flat[0]).all())


def _cut(array: Array, tile: int) -> Iterator[Array]:
    return (array[..., start : start + tile] for start in range(0, array.shape[-1], tile))
