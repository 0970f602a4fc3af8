"""Drawing on one panel of an ArviZ `PlotCollection` at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import visuals

from genstory.algebra.axes import Array

VALUE = "value"  # the name of the variable, where there is only one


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
    """The label as a DataTree takes it: there, a slash would part a path."""
    return str(label).replace("/", "\N{DIVISION SLASH}")


def add_visual(
    collection: Any,
    visual: Callable[..., Any],
    key: str,
    name: str = VALUE,
    at: float = 0.0,
    **options: Any,
) -> None:
    """Draws a visual on the present panel, and keeps it for `get_viz(key, name)`.

    `at` places a vertical or a horizontal line; other visuals take `x` and `y`.
    """
    collection.map(visual, key, data=xr.Dataset({name: at}), **options)


def add_intervals(collection: Any, x: Array, lower: Array, upper: Array, **style: Any) -> None:
    """Upright intervals as one broken line. ArviZ's `ci_line_y` makes an artist for each."""
    ends = np.column_stack([lower, upper, np.full(len(x), np.nan)]).ravel()
    style = {"solid_capstyle": "butt", **style}
    add_visual(collection, visuals.line_xy, "intervals", x=np.repeat(x, 3), y=ends, **style)
