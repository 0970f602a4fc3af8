"""The tables of `fit.score` and `fit.sensitivity`, drawn."""

from typing import Any

import arviz_plots
import numpy as np
import pandas as pd
import xarray as xr
from arviz_plots import PlotCollection

from genstory.errors import GenstoryError
from genstory.figures.canvas import (
    NOTE_COLOUR,
    add_curves,
    figure_of,
    finished,
    panels,
    point_style,
)
from genstory.figures.colours import COLOURS, TITLES
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.workflow.predict.score import score as score_table
from genstory.workflow.studies.sensitivity import (
    COMPONENTS,
    THRESHOLD,
    scaling_groups,
    sensitivity_table,
    with_elements,
)

_MOST_SCALED = 3  # elements whose scaled posteriors are drawn
_BULK = (0.001, 0.999)  # the quantiles in view
_KDE_BINS = 2048  # four times ArviZ's default, for draws with long tails
_POWERS = {0.8: ("#56B4E9", "--"), 1: (COLOURS["posterior"], "-"), 1.25: ("#332288", ":")}
_MOST_ROWS = 40
_MEASURES = {
    "log_loss": "log loss (lower is better)",
    "accuracy": "accuracy (higher is better)",
    "rmse": "RMSE (lower is better)",
}


def score(fitted: Fitted, held_out: object = None, y: str | None = None) -> Any:
    if held_out is None:
        raise GenstoryError("a score needs rows that were not fitted.", fix="Pass held_out=.")
    table = score_table(fitted, held_out, y)
    measures = [name for name in _MEASURES if name in table]
    collection, every_axes = panels(measures, "measure")
    for place, answer in enumerate(table.index):
        marks = {name: ([place], [table[name][answer]]) for name in measures}
        add_curves(collection, answer, marks, **point_style(answer), markersize=8)
    for name, axes in zip(measures, every_axes, strict=True):
        axes.set_xticks(range(len(table)), [TITLES[answer] for answer in table.index])
        axes.set(xlim=(-0.5, len(table) - 0.5), ylabel=_MEASURES[name])
    lacking = [TITLES[answer] for answer in table.index[~np.isfinite(table["log_loss"])]]
    return finished(collection, *(f"The {title} has no finite log loss." for title in lacking))


def sensitivity(fitted: Fitted) -> Any:
    """The table as bars, over ArviZ's `plot_psense_dist` of what the prior moves most."""
    groups = scaling_groups(fitted)
    whole = sensitivity_table(groups)
    table = whole if len(whole) <= _MOST_ROWS else whole.nlargest(_MOST_ROWS, "prior")
    moved = whole[whole[list(COMPONENTS)].any(axis=1)].nlargest(_MOST_SCALED, "prior")
    heights = [0.6 + 0.35 * len(table), *[1.2] * len(moved)]
    collection, (axes,) = panels(["sensitivity"], figsize=(6.8, 1 + sum(heights) + len(moved) / 2))
    _plot_bars(axes, table)
    notes = ["Both bars past the line suggest that prior and data conflict."]
    if len(whole) > _MOST_ROWS:
        notes.append(f"Showing the {_MOST_ROWS} that the prior moves most.")
    if len(moved):
        _add_scaled(
            collection, with_elements(groups, whole.index.get_indexer(moved.index)), heights
        )
        notes.append("Below them: the posterior with the prior, or the likelihood, to a power.")
    return finished(collection, *notes)


def _plot_bars(axes: Any, table: pd.DataFrame) -> None:
    places = np.arange(len(table))
    for part, shift in zip(COMPONENTS, (-0.2, 0.2), strict=True):
        axes.barh(places + shift, table[part], 0.38, color=COLOURS[part], label=part)
    axes.axvline(THRESHOLD, color=NOTE_COLOUR, linestyle=":", label="threshold")
    axes.set_yticks(places, [literal(name) for name in table.index])
    axes.set(ylim=(len(table) - 0.5, -0.5), xlabel="how far power scaling moves the posterior")


def _add_scaled(collection: Any, groups: xr.DataTree, heights: list[float]) -> None:
    """A row of two panels for each element, under the bars."""
    figure, draws = figure_of(collection), groups["posterior"].dataset["value"]
    cells = figure.add_gridspec(len(heights), 2, height_ratios=heights)
    collection.get_viz("plot").set_subplotspec(cells[0, :])
    grid = [[figure.add_subplot(cells[row, k]) for k in (0, 1)] for row in range(1, len(heights))]
    coordinates = {"name": draws["name"].values, "component_group": list(COMPONENTS)}
    targets = xr.DataArray(np.array(grid), coordinates, list(coordinates))
    scaled = PlotCollection(
        draws.expand_dims(alpha=list(_POWERS)).to_dataset(),
        xr.DataTree(
            xr.Dataset({"plot": targets, "figure": collection.viz["figure"].squeeze(drop=True)})
        ),
        backend="matplotlib",
        aes=dict.fromkeys(("color", "linestyle", "label"), ("alpha",)),
        color=[colour for colour, _ in _POWERS.values()],
        linestyle=[line for _, line in _POWERS.values()],
        label=[f"power {power}" for power in _POWERS],
    )
    is_discrete = bool((draws == draws.round()).all(["chain", "draw"]).any())
    hidden = ("credible_interval", "point_estimate", "title", "remove_axis")
    groups["posterior"]["spare"] = draws  # ArviZ fails on a posterior of one variable
    arviz_plots.plot_psense_dist(
        groups,
        var_names=["value"],
        sample_dims=["chain", "draw"],
        alphas=(min(_POWERS), max(_POWERS)),
        kind="ecdf" if is_discrete else "kde",
        stats={"dist": {} if is_discrete else {"grid_len": _KDE_BINS}},
        plot_collection=scaled,
        visuals=dict.fromkeys(hidden, False),
    )
    figure.legends.clear()  # ArviZ fails if told to draw none, and the bars share ours
    collection.viz["dist"] = scaled.viz["dist"].copy()
    for name, (left, right) in zip(draws["name"].values, grid, strict=True):
        right.sharey(left)
        low, high = np.quantile(draws.sel(name=name), _BULK)
        margin = 0.05 * (high - low) or 1.0
        for axes in (left, right):
            axes.set(xlabel=literal(name), xlim=(low - margin, high + margin))
        left.set_ylabel("ECDF" if is_discrete else "density")
    for axes, component in zip(grid[0], COMPONENTS, strict=True):
        axes.set_title(f"{component} scaled")
