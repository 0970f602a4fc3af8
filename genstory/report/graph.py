"""The plate diagram, drawn with Matplotlib alone."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Patch

from genstory.figures.figure import ShownFigure
from genstory.figures.text import with_fonts
from genstory.model.bound import BoundModel
from genstory.report.plates import (
    HEIGHT,
    Role,
    Vertex,
    in_the_way,
    placed,
    plate_boxes,
    plate_label,
    vertices,
)

_INK, _FAINT = "#222222", "#777777"
_KEY_WIDTH, _BORDER = 1.25, 0.3
_LOOKS: dict[Role, dict[str, Any]] = {
    "parameter": {"facecolor": "white", "edgecolor": _INK},
    "latent": {"facecolor": "white", "edgecolor": _INK, "linestyle": "--"},
    "defined": {"facecolor": "white", "edgecolor": _FAINT, "linestyle": ":"},
    "observed": {"facecolor": "#C4C4C4", "edgecolor": _INK},
    "input": {"facecolor": "#E6E6E6", "edgecolor": "none"},
}


def plate_diagram(model: BoundModel) -> Figure:
    """Random variables are round, inputs and definitions square. A plate repeats what it holds."""
    layout = placed(vertices(model))
    boxes = plate_boxes(layout)
    outlines = [vertex.box for vertex in layout]
    lefts, bottoms, rights, tops = zip(*outlines, *boxes.values(), strict=True)
    left, right = min(lefts) - _BORDER, max(rights) + _BORDER + _KEY_WIDTH
    bottom, top = min(bottoms) - _BORDER, max(tops) + _BORDER
    figure = ShownFigure(figsize=(right - left, top - bottom))
    panel = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    panel.set_axis_off()
    for axis, (x, y, far, high) in boxes.items():
        style = "round,pad=0,rounding_size=0.08"
        panel.add_patch(FancyBboxPatch((x, y), far - x, high - y, style, fill=False, ec=_FAINT))
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        _write(panel, far - 0.06, y + 0.12, plate_label(axis), ha="right", size=8, bbox=backing)
    shapes = {vertex.name: _shape(panel, vertex) for vertex in layout}
    by_name = {vertex.name: vertex for vertex in layout}
    for end in layout:
        for start in map(by_name.__getitem__, end.parents):
            _edge(panel, start, end, shapes, in_the_way(layout, start, end))
    roles = [role for role in _LOOKS if any(vertex.role == role for vertex in layout)]
    key = [Patch(label=role, **_LOOKS[role]) for role in roles]
    panel.legend(handles=key, loc="center right", frameon=False, fontsize=8)
    return with_fonts(figure)


def _write(panel: Axes, x: float, y: float, text: str, **style: Any) -> None:
    panel.text(x, y, text, va="center", color=_INK, parse_math=False, zorder=4, **style)


def _shape(panel: Axes, vertex: Vertex) -> Patch:
    rounding = 0.03 if vertex.role in ("input", "defined") else HEIGHT / 2
    corner = (vertex.x - vertex.width / 2, vertex.y - HEIGHT / 2)
    style = f"round,pad=0,rounding_size={rounding}"
    shape = FancyBboxPatch(corner, vertex.width, HEIGHT, style, zorder=3, **_LOOKS[vertex.role])
    _write(panel, vertex.x, vertex.y, vertex.label, ha="center", size=10)
    return panel.add_patch(shape)


def _edge(
    panel: Axes, start: Vertex, end: Vertex, shapes: dict[str, Patch], blocked: list[Vertex]
) -> None:
    style: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 11, "color": _INK, "lw": 0.9}
    if start is end:  # a lag
        side = start.x + start.width / 2 - 0.03
        ends = ((side, start.y + 0.12), (side, start.y - 0.12))
        panel.add_patch(FancyArrowPatch(*ends, connectionstyle="arc3,rad=-2", shrinkA=0, **style))
        return
    bend = 0.25 if start.y <= end.y else 0.0
    if blocked:
        bend = 0.45 if blocked[0].x >= (start.x + end.x) / 2 else -0.45
    style |= {"patchA": shapes[start.name], "patchB": shapes[end.name], "zorder": 2}
    ends = ((start.x, start.y), (end.x, end.y))
    panel.add_patch(FancyArrowPatch(*ends, connectionstyle=f"arc3,rad={bend}", **style))
