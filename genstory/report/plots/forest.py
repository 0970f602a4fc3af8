"""The three answers for many parameters, one row each, on ArviZ's `plot_forest`."""

from math import ceil, isfinite
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from scipy.special import ndtri

from genstory.figures.canvas import (
    NOTE_COLOUR,
    VALUE,
    add_curves,
    finished,
    panels,
    point_style,
    segments,
)
from genstory.figures.colours import COLOURS, TITLES
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.report.plots.data.densities import Densities
from genstory.report.plots.data.selection import Names, default_elements, draws_tree, first_few
from genstory.report.tables.elements import Element, draws_of, estimated, why_no_draws
from genstory.report.tables.words import number, percent
from genstory.results import HAS_A_VALUE
from genstory.workflow.options import tails_of
from genstory.workflow.quantities.intervals import Scale

_MOST_ROWS = 240
_ROWS_IN_A_COLUMN = 50
_LINE_WIDTH = 1.2
_OFFSETS = {"mle": -0.27, "map": 0.0, "posterior": 0.27}


def forest(fitted: Fitted, names: Names = None, prob: float = 0.95) -> Any:
    tails_of(prob)
    elements, note = first_few(default_elements(fitted, names, whole=True), names, _MOST_ROWS)
    across = min(ceil(len(elements) / _ROWS_IN_A_COLUMN), 5)
    rows = ceil(len(elements) / across)
    width = 7 if across == 1 else 3.6 * across + 1
    height = 1.5 + rows * (0.36 if rows <= 20 else 0.22)
    columns = [elements[start : start + rows] for start in range(0, len(elements), rows)]
    bounds = dict(zip(elements, map(Densities(fitted).limits, elements), strict=True))
    table = {element: _intervals(fitted, element, prob, bounds[element]) for element in elements}
    by_column = {column[0].label: [table[element] for element in column] for column in columns}
    layout, axes = panels(
        list(by_column), across=len(columns), figsize=(width, height), sharex=True
    )
    size = 5 if rows <= 20 else 3
    _add_estimates(layout, by_column, prob, size)
    tree = draws_tree(fitted, elements)
    collection = _by_row(layout, tree, columns)
    _plot_posteriors(collection, tree, list(table.values()), prob, size)
    limits = _limits(list(table.values()))
    for column, panel in zip(columns, axes, strict=True):
        _label_rows(panel, {e.label: _absent(fitted, e, table[e], limits) for e in column})
        panel.set(xlim=limits, ylim=(rows - 0.5, -0.5), xlabel="value")
    latent = any(estimated(fitted.mle, element)[2] == "latent" for element in elements)
    modes = "A latent's MLE and MAP marks are its modes, given those estimates."
    bounded = any(
        np.ptp(row.get("mle", 0)) and np.isfinite(bounds[e]).any() for e, row in table.items()
    )
    scales = "A bounded quantity's ± is on the log or the logit scale."
    return finished(collection, note, modes * latent, scales * bounded)


def plot_intervals(
    collection: Any, tree: xr.DataTree, ends: xr.DataArray, points: xr.DataArray, **styles: Any
) -> None:
    """`plot_forest` on panels that are labelled by ticks: its column of labels cuts long ones."""
    arviz_plots.plot_forest(
        tree,
        sample_dims=["chain", "draw"],
        combined=True,
        labels=[],
        plot_collection=collection,
        stats={"twig": ends.to_dataset(), "point_estimate": points.to_dataset()},
        visuals={"trunk": False, "ticklabels": False, "remove_axis": False, **styles},
    )


type Intervals = dict[str, tuple[float, float, float]]  # by answer: the point, and the two ends


def _intervals(
    fitted: Fitted, element: Element, prob: float, bounds: tuple[float, float]
) -> Intervals:
    intervals: Intervals = {}
    for answer in ("mle", "map"):
        value, se, status = estimated(getattr(fitted, answer), element)
        if status in (*HAS_A_VALUE, "latent") and isfinite(value):
            reach = ndtri((1 + prob) / 2) * se if answer == "mle" and isfinite(se) else 0.0
            low, high = Scale(*bounds).interval(np.array([value]), np.array([reach]))
            intervals[answer] = (value, float(low[0]), float(high[0]))
    if (draws := draws_of(fitted, element)) is not None:
        median, lower, upper = np.quantile(draws, [0.5, *tails_of(prob)])
        intervals["posterior"] = (median, lower, upper)
    return intervals


def _limits(table: list[Intervals]) -> tuple[float, float]:
    """Wide enough for every posterior; one wild MLE does not squeeze the rest."""
    every = np.array(
        [x for row in table for interval in row.values() for x in interval if isfinite(x)] or [0]
    )
    core = [x for row in table for x in row.get("posterior", row.get("mle", ())) if isfinite(x)]
    low, high = min(core, default=every.min()), max(core, default=every.max())
    width = high - low or abs(high) or 1.0
    low, high = max(every.min(), low - width), min(every.max(), high + width)
    return low - 0.05 * width, high + 0.05 * width


def _add_estimates(
    layout: Any, columns: dict[str, list[Intervals]], prob: float, size: float
) -> None:
    """One artist for each column: one for each row would double the time of a long forest."""
    titles = {"mle": f"MLE ± {number(ndtri((1 + prob) / 2))} se", "map": "MAP"}
    for answer, title in titles.items():
        marks, bars = {}, {}
        for label, table in columns.items():
            rows = [(k, *row[answer]) for k, row in enumerate(table) if answer in row]
            if rows:
                places, points, lower, upper = np.array(rows).T
                heights = places + _OFFSETS[answer]
                marks[label] = (points, heights)
                bars[label] = (segments(lower, upper), segments(heights, heights))
        if answer == "mle":
            add_curves(layout, "mle_interval", bars, color=COLOURS[answer], linewidth=_LINE_WIDTH)
        add_curves(layout, answer, marks, **point_style(answer, title), markersize=size)


def _by_row(layout: Any, tree: xr.DataTree, columns: list[list[Element]]) -> Any:
    """The same figure, as a collection in which each parameter has a row of its column."""
    posterior = tree["posterior"].to_dataset()
    if len(columns) == 1:
        viz = layout.viz.isel(parameter=0, drop=True)
    else:
        of_row = [place for place, column in enumerate(columns) for _ in column]
        viz = layout.viz.map_over_datasets(
            lambda artists: artists.isel(parameter=of_row).assign_coords(
                parameter=posterior["parameter"]
            )
        )
    heights = [row + _OFFSETS["posterior"] for column in columns for row in range(len(column))]
    return PlotCollection(
        posterior, viz, backend=layout.backend, aes={"y": ["parameter"]}, y=heights
    )


def _plot_posteriors(
    collection: Any, tree: xr.DataTree, table: list[Intervals], prob: float, size: float
) -> None:
    values = [row.get("posterior", (np.nan,) * 3) for row in table]
    data = xr.DataArray(
        values, {"parameter": collection.data["parameter"]}, ("parameter", "ci_bound"), VALUE
    )
    colour, label = COLOURS["posterior"], f"posterior median, {percent(prob)} equal-tailed interval"
    plot_intervals(
        collection,
        tree,
        data.isel(ci_bound=[1, 2]),
        data.isel(ci_bound=0),
        twig={"color": colour, "width": _LINE_WIDTH},
        point_estimate={"color": colour, "facecolor": colour, "size": size**2, "label": label},
    )


def _label_rows(axes: Any, remarks: dict[str, str]) -> None:
    """Each row's label on the left, and on the right a remark on what it lacks."""
    axes.axvline(0, color="#999999", linewidth=0.7, zorder=1)
    where = axes.get_yaxis_transform()
    for row, remark in enumerate(remarks.values()):
        if row % 2 == 0:
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
        if remark:
            axes.text(1.01, row, remark, transform=where, va="center", size=7.5, color=NOTE_COLOUR)
    axes.set_yticks(range(len(remarks)), [literal(label, 28) for label in remarks])
    axes.tick_params(axis="y", length=0, labelsize=9.5 if len(remarks) <= 20 else 8)


def _absent(fitted: Fitted, element: Element, row: Intervals, limits: tuple[float, float]) -> str:
    lacking: dict[str, list[str]] = {}
    for answer in ("mle", "map"):
        value, _, status = estimated(getattr(fitted, answer), element)
        if answer in row and not limits[0] <= value <= limits[1]:
            lacking.setdefault(f"at {number(value)}", []).append(TITLES[answer])
        elif status not in ("ok", "latent"):
            lacking.setdefault(status.replace("_", " "), []).append(TITLES[answer])
    if "posterior" not in row:
        lacking[why_no_draws(fitted, element.name).replace("_", " ")] = ["posterior"]
    return "; ".join(f"{', '.join(answers)} {why}" for why, answers in lacking.items())
