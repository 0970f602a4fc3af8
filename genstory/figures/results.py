"""The figures of predictions, comparisons, sweeps, studies, bootstraps and calibrations."""

from collections.abc import Sequence
from typing import Any

import arviz_plots
import numpy as np
import pandas as pd
import xarray as xr
from arviz_plots import visuals
from matplotlib.figure import Figure

from genstory.algebra.axes import Array
from genstory.figures.canvas import (
    MOST_PANELS,
    VALUE,
    add_band,
    add_intervals,
    add_visual,
    drawing,
    each_panel,
    figure_of,
    finished,
    grid_size,
    panels,
)
from genstory.figures.colours import COLOURS, LINES, MARKERS, TITLES
from genstory.figures.text import literal

_ANSWERS = ("mle", "map", "posterior")
_OTHER_COLOURS = ("#CC79A7", "#E69F00", "#56B4E9", "#555555", "#0072B2", "#D55E00", "#009E73")
_CLASS_MARKERS = "os^Dv"
_FEWEST_JOINED = 8  # rows; a line through fewer would suggest a shape that they do not show
_LOG_SCALE_RATIO = 30  # of a sweep's greatest value to its least
_BINS = 30
_LONGEST_NAME = 60  # characters


def _finished(collection: Any, *notes: str) -> Figure:
    figure: Figure = figure_of(finished(collection, *notes))
    for axes in figure.axes:
        if not axes.axison:  # a spare panel
            axes.remove()
    return figure


def _style(estimator: str, place: int = 0) -> dict[str, Any]:
    """An answer's usual look; for anything else, one chosen by its place."""
    if estimator in _ANSWERS:
        colour, marker, line = COLOURS[estimator], MARKERS[estimator], LINES[estimator]
        label = TITLES[estimator]
    else:
        colour, marker, line = _OTHER_COLOURS[place % len(_OTHER_COLOURS)], "^", ":"
        label = " " * estimator.startswith("_") + literal(estimator)  # or the legend hides it
    return {"color": colour, "marker": marker, "linestyle": line, "label": label, "markersize": 4}


@drawing()
def prediction(
    table: pd.DataFrame, name: str, x_name: str, x: Array | None, using: str, prob: float
) -> Figure:
    """The visuals of `plot_lm`, from the summary: a large prediction does not hold its draws."""
    collection, (axes,) = panels([name])
    along = table.index.to_numpy() if x is None else x
    order = np.argsort(along, kind="stable")
    table, along = table.iloc[order], along[order]
    shares = [column for column in table if column.startswith("p(")]
    if len(shares) > 2:
        for place, column in enumerate(shares):
            style = _style(column, place) | {"marker": _CLASS_MARKERS[place % len(_CLASS_MARKERS)]}
            add_visual(collection, visuals.line_xy, "pe_line", x=along, y=table[column], **style)
        y_name = f"probability of each {name}"
    else:
        _add_means(collection, table, along, COLOURS[using], prob, is_class=bool(shares))
        y_name = f"probability of {name} = {shares[1][2:-1]}" if len(shares) == 2 else name
    title = f"Predicted from the {TITLES[using]}"
    axes.set(xlabel=literal(x_name), ylabel=literal(y_name, _LONGEST_NAME), title=title)
    if x is None:
        axes.locator_params(axis="x", integer=True)
    return _finished(collection)


def _add_means(
    collection: Any, table: pd.DataFrame, x: Array, colour: str, prob: float, is_class: bool
) -> None:
    """The mean, with its interval and, unless it is a class's, that of a new value."""
    joined = len(table) >= _FEWEST_JOINED and len(set(x)) == len(x)
    intervals = [("low", "high", "a new value", 0.15), ("mean_low", "mean_high", "the mean", 0.4)]
    for low, high, what, alpha in intervals[is_class:]:
        style = {"color": colour, "alpha": alpha, "label": f"{100 * prob:g}% interval for {what}"}
        lower, upper = table[low].to_numpy(), table[high].to_numpy()
        if joined:
            add_band(collection, x, lower, upper, **style)
        else:
            add_intervals(collection, x, lower, upper, width=6, **style)
    visual = visuals.line_xy if joined else visuals.scatter_xy
    add_visual(collection, visual, "pe_line", x=x, y=table["mean"], color=colour, label="mean")


@drawing()
def comparison(table: pd.DataFrame) -> Figure:
    differences = table.rename(
        index=lambda name: literal(name, _LONGEST_NAME),
        columns={"elpd_difference": "elpd_diff", "difference_se": "dse"},
    )
    collection = arviz_plots.plot_compare(
        differences,
        backend="matplotlib",
        visuals={
            "point_estimate": {"color": COLOURS["posterior"]},
            "error_bar": {"color": COLOURS["posterior"]},
            "ref_line": {"color": COLOURS["data"], "width": 0.8, "linestyle": ":"},
            "title": False,
        },
        figure_kwargs=grid_size(1)["figure_kwargs"],
    )
    collection.get_viz("plot").set(
        xlabel="expected log predictive density (PSIS-LOO) less the best, ± 1 se",
        ylim=(0.5, len(table) + 0.5),
    )
    collection.get_viz("plot").use_sticky_edges = False  # or a bar would touch the frame
    return _finished(collection)


@drawing()
def sweep(table: pd.DataFrame, constant: str) -> Figure:
    names = list(table.index.unique("name"))[:MOST_PANELS]
    collection, _ = panels(names)
    for axes, name in zip(each_panel(collection), names, strict=True):
        path = table.loc[name].sort_index()
        x = path.index.to_numpy(dtype=float)
        if "posterior" in path:
            label = f"{100 * table.attrs['prob']:g}% interval"
            style = {"color": COLOURS["posterior"], "alpha": 0.15, "label": label}
            add_band(collection, x, path["low"].to_numpy(), path["high"].to_numpy(), **style)
        for answer in (answer for answer in _ANSWERS if answer in path):
            add_visual(collection, visuals.line_xy, answer, x=x, y=path[answer], **_style(answer))
        if x.min() > 0 and x.max() / x.min() >= _LOG_SCALE_RATIO:
            axes.set_xscale("log")
        axes.set(xlabel=literal(constant), title=literal(name))
    return _finished(collection)


@drawing()
def study(table: pd.DataFrame, names: Sequence[str], prob: float) -> Figure:
    titles = {
        "bias": "bias",
        "mse": "mean squared error",
        "coverage": f"coverage of {100 * prob:g}% intervals",
    }
    ideals = {"bias": 0.0, "coverage": prob}
    cells = [(name, measure) for name in names for measure in titles]
    collection, _ = panels(
        [f"{name}: {measure}" for name, measure in cells],
        across=len(titles),
        figsize=(10.8, 2.7 * len(names) + 0.9),
    )
    for axes, (name, measure) in zip(each_panel(collection), cells, strict=True):
        measures = table.loc[name]
        _add_estimators(collection, measures, measure)
        if measure in ideals:
            style = {"color": COLOURS["data"], "width": 0.8, "zorder": 0}
            add_visual(collection, visuals.hline, "ref_line", VALUE, ideals[measure], **style)
        elif (measures[measure] > 0).all():
            axes.set_yscale("log")
        sizes = sorted(measures.index.unique("n"))
        axes.set(xscale="log", xlabel="rows", title=f"{literal(name)}: {titles[measure]}")
        axes.set_xticks(sizes, [str(size) for size in sizes])
        axes.set_xticks([], minor=True)
    return _finished(collection, "Bars are ± 2 Monte Carlo standard errors.")


def _add_estimators(collection: Any, measures: pd.DataFrame, measure: str) -> None:
    """One measure against the size, for each estimator, with its Monte Carlo error."""
    for place, estimator in enumerate(measures.index.unique("estimator")):
        rows, style = measures.xs(estimator, level="estimator"), _style(estimator, place)
        x, y = rows.index.to_numpy(), rows[measure].to_numpy()
        margin = 2 * rows[f"{measure}_se"].to_numpy()
        add_visual(collection, visuals.line_xy, "pe_line", x=x, y=y, **style)
        add_intervals(collection, x, y - margin, y + margin, color=style["color"])


def _one_chain(group: str, draws: pd.Series) -> xr.DataTree:
    values = xr.Dataset({VALUE: (("chain", "draw"), draws.to_numpy()[None])})
    return xr.DataTree.from_dict({group: values})


@drawing()
def bootstrap(estimates: pd.DataFrame, originals: pd.Series) -> Figure:
    names = list(estimates.columns.unique("name"))[:MOST_PANELS]
    collection, _ = panels(names)
    hidden = ("credible_interval", "point_estimate", "point_estimate_text", "title", "remove_axis")
    for axes, name in zip(each_panel(collection), names, strict=True):
        pooled = estimates[name].to_numpy()
        edges = np.histogram_bin_edges(pooled[np.isfinite(pooled)], _BINS)
        # An empty bin at each end brings the outline down to the axis.
        edges = np.pad(edges, 1, "reflect", reflect_type="odd")
        edges[-2] = np.nextafter(edges[-2], np.inf)
        for answer, resampled in estimates[name].items():
            style = {"color": COLOURS[answer], "linestyle": LINES[answer], "width": 1.2}
            if resampled.notna().any():
                arviz_plots.plot_dist(
                    _one_chain("bootstrap", resampled.dropna()),
                    group="bootstrap",
                    sample_dims=["chain", "draw"],
                    kind="hist",
                    plot_collection=collection,
                    stats={"dist": {"bins": edges, "density": False}},
                    visuals={"dist": style | {"label": TITLES[answer]}}
                    | dict.fromkeys(hidden, False),
                )
            add_visual(collection, visuals.vline, answer, VALUE, originals[name, answer], **style)
        axes.set(title=literal(name), ylabel="resamples", ylim=(0, None))
    return _finished(collection)


@drawing()
def calibration(ranks: pd.DataFrame, band: float) -> Figure:
    """The band is that of the test in the summary. ArviZ's test is another, so it is not shown."""
    names = list(ranks)[:MOST_PANELS]
    collection, _ = panels(names)
    for axes, name in zip(each_panel(collection), names, strict=True):
        style = {"color": COLOURS["data"], "alpha": 0.12, "label": "allowed"}
        add_band(collection, np.array([0, 1]), np.full(2, -band), np.full(2, band), **style)
        if ranks[name].notna().any():
            arviz_plots.plot_ecdf_pit(
                _one_chain("prior_sbc", ranks[name].dropna()),
                sample_dims=["chain", "draw"],
                plot_collection=collection,
                visuals={"ecdf_lines": {"color": COLOURS["posterior"], "label": "observed"}}
                | dict.fromkeys(("suspicious_points", "p_value_text", "title"), False),
            )
        axes.autoscale(axis="y")
        axes.set(title=literal(name), xlabel="rank of the truth", ylabel="ECDF less uniform")
    return _finished(collection)
