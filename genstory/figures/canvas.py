"""What every figure shares: its style, its panels, what is drawn on them, and its legend."""

import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from arviz_base import rc_context
from arviz_plots import PlotCollection, visuals

from genstory.algebra.axes import Array
from genstory.figures.colours import COLOURS, LINES, MARKERS, TITLES
from genstory.figures.text import literal, with_fonts

type Curve = Sequence[Array | Sequence[float]]  # its x and its y

VALUE = "value"  # the name of the variable, where there is only one
MOST_PANELS = 12  # unless the user names more
NOTE_COLOUR = "#444444"
# Those of our predictive checks, and those that ArviZ adds to them.
_DIMENSIONS = frozenset(
    {"chain", "draw", "sample", "row", "time", "outcome", "plot_axis", "ci_bound", "hist_dim"}
)
_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.titlesize": 10,
    "font.size": 9.5,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "text.parse_math": True,  # so that an escaped dollar is shown as a dollar
    "text.usetex": False,
}


@contextmanager
def drawing() -> Iterator[None]:
    """The style, for the length of one plot. A plot that is refused leaves no figure open."""
    before = set(plt.get_fignums())
    settings = {"plot.max_subplots": None, "plot.backend": "matplotlib"}
    # Not Matplotlib's rc_context: it would also undo what a notebook sets at its first figure.
    usual = {key: plt.rcParams[key] for key in _STYLE}
    plt.rcParams.update(_STYLE)
    try:
        with rc_context(settings), np.errstate(all="ignore"), warnings.catch_warnings():
            # ArviZ guesses an outcome's kind from its values; here the story has said it.
            warnings.filterwarnings("ignore", "Variables .* look", UserWarning)
            # It takes a table of counts, by value and statistic, for one by chain and draw.
            warnings.filterwarnings("ignore", "Found chain dimension", UserWarning)
            warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
            yield
    except BaseException:
        for opened in set(plt.get_fignums()) - before:
            plt.close(opened)
        raise
    finally:
        plt.rcParams.update(usual)


def grid_size(count: int, size: tuple[float, float] = (3.3, 2.5)) -> dict[str, Any]:
    """Options for ArviZ that lay out so many panels."""
    across = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    width, height = (6.8, 3.8) if count == 1 else (size[0] * across, size[1] * ceil(count / across))
    return {
        "col_wrap": across,
        "figure_kwargs": {"figsize": (max(width, 8 * (count > 1)), height + 0.5)},
    }


def panels(
    labels: Sequence[str], dimension: str = "parameter", across: int | None = None, **figure: Any
) -> tuple[Any, list[Any]]:
    """A PlotCollection with one panel for each label, and the panels' Matplotlib axes."""
    layout = grid_size(len(labels))
    layout["col_wrap"] = across or layout["col_wrap"]
    layout["figure_kwargs"] |= figure
    data = xr.Dataset({"value": (dimension, np.zeros(len(labels)))}, {dimension: list(labels)})
    collection = PlotCollection.wrap(data, cols=[dimension], backend="matplotlib", **layout)
    return collection, list(np.ravel(collection.viz["plot"].values))


def by_panel(
    panel_labels: xr.DataArray, curves: Mapping[str, Curve], parts: Sequence[str] = ("x", "y")
) -> xr.DataArray:
    """Each panel's arrays as ArviZ lays them out, padded with NaN, which is not drawn."""
    longest = max((len(curve[0]) for curve in curves.values()), default=1)
    values = np.full((panel_labels.size, len(parts), longest), np.nan)
    for place, label in enumerate(panel_labels.values):
        if label in curves:
            values[place, :, : len(curves[label][0])] = curves[label]
    coordinates = {panel_labels.name: panel_labels.values, "plot_axis": list(parts)}
    return xr.DataArray(values, coordinates, [*coordinates, "point"], name="value")


def add_curves(collection: Any, name: str, curves: Mapping[str, Curve], **style: Any) -> None:
    """One line or set of marks in each panel that has one, which `get_viz(name)` then gives."""
    if curves:
        (dimension,) = collection.facet_dims
        data = by_panel(collection.viz[dimension], curves)
        collection.map(visuals.line_xy, name, data=data, ignore_aes="all", **style)


def each_panel(collection: Any) -> Iterator[Any]:
    """Each panel's Matplotlib axes. Until the next, ArviZ draws on that panel alone."""
    (dimension,) = collection.viz["plot"].dims
    try:
        for label in collection.viz["plot"][dimension].values:
            collection.coords = {dimension: label}
            yield collection.get_viz("plot")
    finally:
        collection.coords = None


def variable_name(label: object) -> str:
    """The label as a DataTree takes it: with no slash, and not the name of a dimension."""
    name = str(label).replace("/", "\N{DIVISION SLASH}")
    return f"{name}_" if name in _DIMENSIONS else name


def add_visual(
    collection: Any,
    visual: Callable[..., Any],
    key: str,
    name: str = VALUE,
    at: float = 0.0,
    /,
    **options: Any,
) -> None:
    """Draws a visual on the present panel, and keeps it for `get_viz(key, name)`.

    `at` places a vertical or a horizontal line; other visuals take `x` and `y`.
    """
    collection.map(visual, key, data=xr.Dataset({name: at}), **options)


def add_band(collection: Any, x: Array, lower: Array, upper: Array, **style: Any) -> None:
    ends = {"y_bottom": lower, "y_top": upper}
    add_visual(collection, visuals.fill_between_y, "ci_band", x=x, **ends, **style)


def add_intervals(collection: Any, x: Array, lower: Array, upper: Array, **style: Any) -> None:
    """Upright intervals as one broken line. ArviZ's `ci_line_y` makes an artist for each."""
    ends = segments(lower, upper)
    style = {"solid_capstyle": "butt", **style}
    add_visual(collection, visuals.line_xy, "intervals", x=np.repeat(x, 3), y=ends, **style)


def segments(starts: Array, ends: Array) -> Array:
    """One coordinate of a line that is broken after each segment."""
    return np.column_stack([starts, ends, np.full(len(starts), np.nan)]).ravel()


def figure_of(collection: Any) -> Any:
    return collection.get_viz("figure")


def finished(collection: Any, *notes: str) -> Any:
    """The collection with one legend above its panels, and notes below them."""
    figure = figure_of(collection)
    _add_legend(figure)
    if note := " ".join(dict.fromkeys(filter(None, notes))):
        wrapped = textwrap.wrap(note, int(figure.get_figwidth() * 13.5))
        text = "\n".join(literal(line, len(line)) for line in wrapped)
        figure.supxlabel(text, fontsize=8.5, color=NOTE_COLOUR)
    with_fonts(figure)
    return collection


def _add_legend(figure: Any) -> None:
    """Each label once, in as few rows as fit the figure's width."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if not entries:
        return
    inches = np.array([0.6 + 0.07 * len(label) for label in entries])
    for across in range(len(entries), 0, -1):
        if sum(column.max() for column in np.array_split(inches, across)) <= figure.get_figwidth():
            break
    across = ceil(len(entries) / ceil(len(entries) / across))  # the same rows, evenly filled
    legend = figure.legend(entries.values(), entries, loc="outside upper center", ncols=across)
    for line in legend.get_lines():
        if line.get_linewidth() < 1:  # one of many faint lines could not be seen alone
            line.set_alpha(None)


def line_style(answer: str, label: str | None = None) -> dict[str, Any]:
    return {"color": COLOURS[answer], "linestyle": LINES[answer], "label": label or TITLES[answer]}


def point_style(answer: str, label: str | None = None) -> dict[str, Any]:
    style = {"color": COLOURS[answer], "marker": MARKERS[answer], "linestyle": ""}
    return {**style, "label": label or TITLES[answer]}
