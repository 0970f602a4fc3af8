"""The figures of predictions, comparisons, sweeps and studies."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genstory.algebra.axes import Array
from genstory.errors import printable
from genstory.figures.colours import COLOURS, LINES, MARKERS, TITLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 12
_OTHERS = ("#CC79A7", "#E69F00", "#56B4E9", "#555555", "#0072B2", "#D55E00", "#009E73")


def _text(label: object) -> str:
    """As it was written: a dollar starts no formula, and an underscore hides no legend entry."""
    shown = printable(str(label)).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def _panels(count: int, columns: int = 3, width: float = 3.6) -> tuple["Figure", list[Any]]:
    import matplotlib.pyplot as plt

    columns = min(count, columns)
    rows = ceil(count / columns)
    size = (max(width * columns, 7.0), max(2.7 * rows, 3.6))
    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)
    for spare in grid.flat[count:]:
        spare.remove()
    for panel in grid.flat[:count]:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, list(grid.flat[:count])


def _style(answer: str, place: int = 0) -> dict[str, Any]:
    if answer in ("mle", "map", "posterior"):
        looks = {"color": COLOURS[answer], "marker": MARKERS[answer], "linestyle": LINES[answer]}
        return looks | {"label": TITLES[answer], "markersize": 4}
    colour = _OTHERS[place % len(_OTHERS)]
    return {
        "color": colour,
        "marker": "^",
        "linestyle": ":",
        "label": _text(answer),
        "markersize": 4,
    }


def _legend(figure: "Figure", panel: Any) -> None:
    handles, labels = panel.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)


def prediction(
    table: pd.DataFrame, name: str, x_name: str, x: Array | None, using: str, prob: float
) -> "Figure":
    figure, (panel,) = _panels(1)
    along = table.index.to_numpy() if x is None else x
    order = np.argsort(along, kind="stable")
    table, along, colour = table.iloc[order], along[order], COLOURS[using]
    shares = [column for column in table if column.startswith("p(")]
    level = f"{100 * prob:g}%"
    if len(shares) > 2:
        for place, column in enumerate(shares):
            panel.plot(
                along, table[column], **_style(column, place) | {"marker": "os^Dv"[place % 5]}
            )
    else:
        bands = [("low", "high", "a new value", 0.15), ("mean_low", "mean_high", "the mean", 0.4)]
        for low, high, what, alpha in bands[bool(shares) :]:
            looks = {"color": colour, "alpha": alpha, "label": f"{level} interval for {what}"}
            if len(table) < 8 or len(set(along)) < len(along):
                panel.vlines(along, table[low], table[high], linewidth=6, **looks)
            else:
                panel.fill_between(along, table[low], table[high], linewidth=0, **looks)
        joined = len(table) >= 8 and len(set(along)) == len(along)
        panel.plot(along, table["mean"], "-" if joined else "o", color=colour, label="mean")
    ordinate = f"probability of {name} = {shares[1][2:-1]}" if len(shares) == 2 else name
    ordinate = f"probability of each {name}" if len(shares) > 2 else ordinate
    panel.set(
        xlabel=_text(x_name), ylabel=_text(ordinate), title=f"Predicted from the {TITLES[using]}"
    )
    if x is None:
        panel.locator_params(axis="x", integer=True)
    _legend(figure, panel)
    return figure


def comparison(table: pd.DataFrame) -> "Figure":
    figure, (panel,) = _panels(1)
    places = np.arange(len(table))[::-1]
    panel.errorbar(
        table["elpd_difference"],
        places,
        xerr=table["difference_se"],
        fmt="o",
        color=COLOURS["posterior"],
    )
    panel.axvline(0, color=COLOURS["data"], linewidth=0.8, linestyle=":")
    panel.set_yticks(places, [_text(name) for name in table.index])
    panel.set(
        xlabel="expected log predictive density (PSIS-LOO) less the best, ± 1 se",
        ylim=(-0.5, len(table) - 0.5),
    )
    return figure


def sweep(table: pd.DataFrame, constant: str) -> "Figure":
    names = list(table.index.unique("name"))[:MOST_PANELS]
    figure, panels = _panels(len(names))
    for panel, name in zip(panels, names, strict=True):
        own = table.loc[name].sort_index()
        along = own.index.to_numpy(dtype=float)
        if "posterior" in own:
            looks = {"color": COLOURS["posterior"], "alpha": 0.15, "linewidth": 0}
            label = f"{100 * table.attrs['prob']:g}% interval"
            panel.fill_between(along, own["low"], own["high"], label=label, **looks)
        for answer in [answer for answer in ("mle", "map", "posterior") if answer in own]:
            panel.plot(along, own[answer], **_style(answer))
        if along.min() > 0 and along.max() / along.min() >= 30:
            panel.set_xscale("log")
        panel.set(xlabel=_text(constant), title=_text(name))
    _legend(figure, panels[0])
    return figure


def study(table: pd.DataFrame, names: Sequence[str], prob: float) -> "Figure":
    measures = {
        "bias": "bias",
        "mse": "mean squared error",
        "coverage": f"coverage of {100 * prob:g}% intervals",
    }
    figure, panels = _panels(3 * len(names))
    for row, name in enumerate(names):
        own = table.loc[name]
        sizes = sorted(own.index.unique("n"))
        for panel, (measure, title) in zip(panels[3 * row :], measures.items(), strict=False):
            for place, estimator in enumerate(own.index.unique("estimator")):
                part = own.xs(estimator, level="estimator")
                errors = 2 * part[f"{measure}_se"]
                panel.errorbar(part.index, part[measure], errors, **_style(estimator, place))
            if measure == "mse" and (own["mse"] > 0).all():
                panel.set_yscale("log")
            elif measure != "mse":
                level = prob if measure == "coverage" else 0
                panel.axhline(level, color=COLOURS["data"], linewidth=0.8, zorder=0)
            panel.set_xscale("log")
            panel.set_xticks(sizes, [str(size) for size in sizes])
            panel.set_xticks([], minor=True)
            panel.set(xlabel="rows", title=f"{_text(name)}: {title}")
    figure.suptitle("Bars are ± 2 Monte Carlo standard errors", fontsize="medium")
    _legend(figure, panels[0])
    return figure


def bootstrap(estimates: pd.DataFrame, originals: pd.Series) -> "Figure":
    names = list(estimates.columns.unique("name"))[:MOST_PANELS]
    figure, panels = _panels(len(names))
    for panel, name in zip(panels, names, strict=True):
        own = estimates[name].to_numpy()
        edges = np.histogram_bin_edges(own[np.isfinite(own)], 30)
        for answer, values in estimates[name].items():
            looks = {"color": COLOURS[answer], "linestyle": LINES[answer]}
            panel.hist(values.dropna(), edges, histtype="step", label=TITLES[answer], **looks)
            panel.axvline(originals[name, answer], linewidth=1, **looks)
        panel.set(title=_text(name), ylabel="resamples")
    _legend(figure, panels[0])
    return figure


def calibration(ranks: pd.DataFrame, band: float) -> "Figure":
    names = list(ranks)[:MOST_PANELS]
    figure, panels = _panels(len(names))
    grid = np.linspace(0, 1, 201)
    for panel, name in zip(panels, names, strict=True):
        own = np.sort(ranks[name].dropna().to_numpy())
        excess = np.searchsorted(own, grid, side="right") / max(len(own), 1) - grid
        panel.axhspan(-band, band, color=COLOURS["data"], alpha=0.12, linewidth=0, label="allowed")
        panel.plot(grid, excess, color=COLOURS["posterior"], label="found")
        panel.set(title=_text(name), xlabel="rank of the truth", ylabel="ECDF less uniform")
    _legend(figure, panels[0])
    return figure
