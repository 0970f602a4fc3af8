"""A model's graph, and where each node and plate of its diagram goes. Lengths are in inches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from itertools import combinations
from typing import Literal

import numpy as np

from genstory.algebra.axes import ROW, Array, Axes, Axis
from genstory.algebra.expression import Expression, postorder
from genstory.figures.text import drawable
from genstory.model.bound import BoundModel

type Role = Literal["parameter", "latent", "observed", "input", "defined"]
type Box = tuple[float, float, float, float]  # left, bottom, right, top

HEIGHT = 0.46
_STEP, _GAP, _MARGIN, _FOOT = 1.15, 0.22, 0.13, 0.17
_LONGEST_NAME = 24
_COLLISION_COST = 1e3  # worse than any long or crossing edge


@dataclass(frozen=True)
class Vertex:
    name: str
    role: Role
    plates: frozenset[Axis]
    parents: tuple[str, ...] = ()
    x: float = 0.0
    y: float = 0.0

    @property
    def label(self) -> str:
        return shortened(self.name)

    @property
    def width(self) -> float:
        return max(HEIGHT, 0.088 * len(self.label) + 0.26)

    @property
    def box(self) -> Box:
        across, up = self.width / 2, HEIGHT / 2
        return self.x - across, self.y - up, self.x + across, self.y + up


def shortened(text: str) -> str:
    shown = drawable(text)
    return shown if len(shown) <= _LONGEST_NAME else shown[: _LONGEST_NAME - 1] + "…"


def vertices(model: BoundModel) -> dict[str, Vertex]:
    """Each name with those that it directly depends on. A lag makes a name its own parent."""
    data_inputs = {data_input.symbol: data_input for data_input in model.data_inputs}
    defined = [q for q in model.definitions if q.value.arguments and model.unknowns_in([q.value])]
    named = {quantity.value: quantity.name for quantity in reversed(defined)}
    named |= {x: data_input.column for x, data_input in data_inputs.items() if data_input.column}
    named |= {variable.symbol: variable.name for variable in model.variables}
    named |= {unknown.symbol: unknown.name for unknown in model.unknowns}

    def parents(roots: Sequence[Expression]) -> Iterator[str]:
        for x in postorder(roots, stop=named.__contains__):
            if x in named:
                yield named[x]
            elif x in data_inputs and (formula := data_inputs[x].formula) is not None:
                yield from parents([formula])

    def vertex(name: str, role: Role, axes: Axes, roots: Sequence[Expression]) -> Vertex:
        return Vertex(name, role, frozenset(axes), tuple(dict.fromkeys(parents(roots))))

    graph = {}
    for unknown in model.unknowns:
        role: Role = "latent" if unknown.is_latent else "parameter"
        variable, rank = model.variable_of(unknown), len(unknown.axes) - len(unknown.event_axes)
        axes, roots = (variable.axes, variable.inputs()) if variable else (unknown.axes[:rank], [])
        graph[unknown.name] = vertex(unknown.name, role, axes, roots)
    for quantity in defined:
        value = quantity.value
        roots = list(value.arguments) if named[value] == quantity.name else [value]
        graph.setdefault(quantity.name, vertex(quantity.name, "defined", quantity.axes, roots))
    for variable in model.observed:
        censored = [variable.censoring.left, variable.censoring.right] if variable.censoring else []
        marks = [x for x in postorder([variable.weight, *censored]) if x in data_inputs]
        roots = [*variable.inputs(), *(x for x in marks if x is not variable.symbol)]
        graph[variable.name] = vertex(variable.name, "observed", variable.axes, roots)
    used = {parent for each in graph.values() for parent in each.parents}
    for data_input in model.data_inputs:
        if data_input.column and data_input.column in used:
            graph.setdefault(
                data_input.column, vertex(data_input.column, "input", data_input.axes, [])
            )
    return graph


def placed(graph: Mapping[str, Vertex]) -> list[Vertex]:
    """Parents above children. Of many seeded orders within the levels, the tidiest is kept."""
    levels = _levels(graph)
    random = np.random.default_rng(0)
    best, least = [], np.inf
    groups = list(dict.fromkeys(vertex.plates for vertex in graph.values()))
    for _ in range(max(1, min(60, 8_000 // len(graph) ** 2))):
        rank = dict(zip(groups, random.permutation(len(groups)), strict=True))
        order = sorted(graph.values(), key=lambda vertex: rank[vertex.plates] + random.random())
        layout = _packed(order, levels)
        if (cost := _layout_cost(layout)) < least:
            best, least = layout, cost
    return best


def _levels(graph: Mapping[str, Vertex]) -> dict[str, int]:
    """How far above the bottom each name lies: just above its highest child."""
    children = {name: set[str]() for name in graph}
    for name, vertex in graph.items():
        for parent in vertex.parents:
            if parent != name and not _reaches(children, name, parent):
                children[parent].add(name)
    levels: dict[str, int] = {}
    for name in TopologicalSorter(children).static_order():
        levels[name] = 1 + max((levels[child] for child in children[name]), default=-1)
    for name in sorted(graph, key=lambda name: -levels[name]):  # a leaf hangs below its parents
        if not children[name] and graph[name].role == "defined":
            levels[name] = min(levels[parent] for parent in graph[name].parents) - 1
    return levels


def _reaches(children: Mapping[str, set[str]], start: str, goal: str) -> bool:
    """Lags can make a cycle, which has no top; the edge that would close it is left out."""
    seen, pending = set[str](), [start]
    while pending:
        fresh = children[pending.pop()] - seen
        seen |= fresh
        pending += fresh
    return goal in seen


def _packed(order: Sequence[Vertex], levels: Mapping[str, int]) -> list[Vertex]:
    """Each vertex as far left as it can go, clear of its neighbour and of others' plates."""
    layout: list[Vertex] = []
    for vertex in order:
        level, left = levels[vertex.name], 0.0
        for other in layout:
            apart = vertex.plates ^ other.plates
            inside = (
                [levels[member.name] for member in order if axis in member.plates] for axis in apart
            )
            shared = any(
                min(plate_levels) <= min(level, levels[other.name])
                and max(level, levels[other.name]) <= max(plate_levels)
                for plate_levels in inside
            )
            if shared or level == levels[other.name]:
                left = max(left, other.x + other.width / 2 + _GAP + 1.5 * _MARGIN * len(apart))
        layout.append(replace(vertex, x=left + vertex.width / 2, y=level * _STEP))
    return _centred(layout)


def _centred(layout: list[Vertex]) -> list[Vertex]:
    """Move each vertex towards its neighbours in the graph, where that makes things tidier."""
    if len(layout) > 30:
        return layout
    cost = _layout_cost(layout)
    for place in reversed(range(len(layout))):
        vertex = layout[place]
        near = [v.x for v in layout if v.name in vertex.parents or vertex.name in v.parents]
        moved = [*layout[:place], replace(vertex, x=sum(near) / len(near)) if near else vertex]
        moved += layout[place + 1 :]
        if (less := _layout_cost(moved)) < cost:
            layout, cost = moved, less
    return layout


def plate_label(axis: Axis) -> str:
    return f"{axis.size:,} rows" if axis.kind == ROW else f"{shortened(axis.name)} ({axis.size:,})"


def plate_boxes(layout: Sequence[Vertex]) -> dict[Axis, Box]:
    """A plate that shares a vertex with a smaller one is drawn further out."""
    axes = {axis for vertex in layout for axis in vertex.plates if axis.size > 1}
    members = {axis: [vertex for vertex in layout if axis in vertex.plates] for axis in axes}
    boxes: dict[Axis, Box] = {}
    depths: dict[str, int] = {}
    for axis in sorted(axes, key=lambda axis: (axis.kind == ROW, len(members[axis]), axis)):
        sides = []
        for vertex in members[axis]:
            depth = depths[vertex.name] = depths.get(vertex.name, 0) + 1
            across, up = vertex.width / 2 + depth * _MARGIN, HEIGHT / 2 + depth * _MARGIN / 1.5
            low = vertex.y - up - depth * _FOOT
            sides.append((vertex.x - across, low, vertex.x + across, vertex.y + up))
        left, bottom, right, top = zip(*sides, strict=True)
        lacking = max(0.0, 0.07 * len(plate_label(axis)) + 0.1 - max(right) + min(left)) / 2
        boxes[axis] = (min(left) - lacking, min(bottom), max(right) + lacking, max(top))
    return boxes


def in_the_way(layout: Sequence[Vertex], start: Vertex, end: Vertex) -> list[Vertex]:
    """The vertices that a straight edge would run through."""
    between = (v for v in layout if min(start.y, end.y) < v.y < max(start.y, end.y))
    slope = (end.x - start.x) / ((end.y - start.y) or 1.0)
    reach = 0.08 + abs(slope) * HEIGHT / 2
    return [
        v for v in between if abs(start.x + slope * (v.y - start.y) - v.x) < v.width / 2 + reach
    ]


def _layout_cost(layout: Sequence[Vertex]) -> float:
    by_name = {vertex.name: vertex for vertex in layout}
    edges = [(by_name[parent], vertex) for vertex in layout for parent in vertex.parents]
    lengths: Array = np.array([start.x - end.x for start, end in edges])
    cost = float(np.sum(lengths**2)) + 5 * sum(len(in_the_way(layout, *edge)) for edge in edges)
    for one, other in combinations(layout, 2):
        cost += _COLLISION_COST * (
            one.y == other.y and abs(one.x - other.x) < (one.width + other.width) / 2 + 0.2
        )
    boxes = plate_boxes(layout)
    for axis, box in boxes.items():
        for v in layout:
            cost += _COLLISION_COST * (axis not in v.plates and _overlap(box, v.box))
    for first, second in combinations(boxes, 2):
        crossed = any({first, second} <= vertex.plates for vertex in layout)
        cost += 30 * (not crossed and _overlap(boxes[first], boxes[second]))
    return cost


def _overlap(one: Box, other: Box) -> bool:
    return all(one[k] < other[k + 2] + 0.06 and other[k] < one[k + 2] + 0.06 for k in (0, 1))
