"""For each parameter: prior, likelihood, posterior and exact curve, with the MLE and the MAP.

ArviZ's `plot_dist` draws the posterior, and the rest is mapped over its panels.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from arviz_plots import visuals
from matplotlib.ticker import MaxNLocator

from genstory.algebra.axes import Array, size_of
from genstory.figures.canvas import (
    MOST_PANELS,
    NOTE_COLOUR,
    Curve,
    add_curves,
    by_panel,
    finished,
    grid_size,
    line_style,
    point_style,
)
from genstory.figures.colours import COLOURS, TITLES
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.report.plots.data.densities import Densities, smoothed
from genstory.report.plots.data.selection import Names, default_elements, draws_tree, first_few
from genstory.report.tables.elements import Element, draws_of, estimated, exact_of
from genstory.report.tables.words import number
from genstory.results import HAS_A_VALUE
from genstory.workflow.forward.values import text_labels

_GRID = 241
_BULK = (0.001, 0.25, 0.75, 0.999)  # quantiles: the ends of the view, and the quartiles
_MOST_WORK = 500_000  # observations × panels, beyond which profiles are drawn only if asked for
_MOST_PARAMETERS = 250  # likewise
_LATENT_COST = 20  # how many times dearer a row is, with latents to integrate out
_MOST_DOTS = 40  # a mass function with more values is a plain line
_MARK_HEIGHTS = {"mle": 0.03, "map": 0.09}  # of the panel; so that one never hides the other
_CURVE_STYLES = {
    "prior": line_style("prior"),
    "likelihood": line_style("likelihood", "likelihood (scaled)"),
    "exact": line_style("exact", "exact posterior") | {"linewidth": 2, "zorder": 4},
    "quadrature": line_style("exact", "posterior by quadrature") | {"linewidth": 2, "zorder": 4},
}


@dataclass(frozen=True)
class _Panel:
    element: Element
    is_discrete: bool
    notes: list[str]  # on what could not be drawn
    grid: Array = field(default_factory=lambda: np.empty(0))
    curves: Mapping[str, Array] = field(default_factory=dict)  # over the grid, by name
    marks: Mapping[str, float] = field(default_factory=dict)  # by answer


def comparison(fitted: Fitted, names: Names = None, likelihood: bool | None = None) -> Any:
    elements, note = first_few(default_elements(fitted, names), names, MOST_PANELS)
    if likelihood is None:
        likelihood = _is_quick_to_profile(fitted, len(elements))
        note += " The likelihood is slow to profile; likelihood=True draws it." * (not likelihood)
    densities = Densities(fitted)
    panels = {element.label: _panel(densities, element, likelihood) for element in elements}
    collection = _plot_posteriors(draws_tree(fitted, elements), panels)
    for name, style in _CURVE_STYLES.items():
        add_curves(collection, name, _curves_named(name, panels), **style)
    _dot_mass_functions(collection, panels)
    for answer in _MARK_HEIGHTS:
        _add_marks(collection, answer, panels)
    for label, panel in panels.items():
        _format_axes(collection.get_viz("plot", parameter=label), fitted, panel)
    return finished(collection, note.strip())


def _is_quick_to_profile(fitted: Fitted, panel_count: int) -> bool:
    model = fitted.model
    rows = sum(size_of(variable.axes) for variable in model.observed)
    work = rows * panel_count * (_LATENT_COST if model.latents else 1)
    parameters = sum(size_of(unknown.axes) for unknown in model.parameters)
    return work <= _MOST_WORK and parameters <= _MOST_PARAMETERS and not fitted.mle._is_unfinished


def _panel(densities: Densities, element: Element, likelihood: bool) -> _Panel:
    fitted, discrete = densities.fitted, densities.is_discrete(element)
    chains = draws_of(fitted, element)
    draws = None if chains is None else chains[np.isfinite(chains)]
    if draws is not None and (not draws.size or (not discrete and np.ptp(draws) == 0)):
        note = f"every draw is {number(draws[0])}" if draws.size else "no draw is finite"
        return _Panel(element, discrete, [note])
    grid = _grid(densities, element, draws)
    curves, notes = _curves(densities, element, draws, grid, likelihood) if grid.size else ({}, [])
    marks, remarks = _marks(fitted, element, grid, discrete)
    improper = ["posterior: improper"] * (draws is None)
    return _Panel(element, discrete, [*improper, *notes, *remarks], grid, curves, marks)


def _grid(densities: Densities, element: Element, draws: Array | None) -> Array:
    """Over the bulk of the posterior, and the estimates unless they are far from it."""
    estimates = [estimated(e, element) for e in (densities.fitted.mle, densities.fitted.map)]
    points = [(value, se) for value, se, _ in estimates if isfinite(value)]
    if draws is not None and draws.size:
        low, first, third, high = np.quantile(draws, _BULK)
        fence = 6 * (third - first) or high - low  # a long tail must not squeeze the rest
        low, high = max(low, first - fence), min(high, third + fence)
    elif points:
        value, se = points[0]
        reach = 4 * se if se > 0 else abs(value) or 1.0
        low, high = value - reach, value + reach
    else:
        return np.empty(0)
    width = high - low
    near = [value for value, _ in points if low - 2 * width <= value <= high + 2 * width]
    low, high = min([low, *near]), max([high, *near])
    lower, upper = densities.limits(element)
    if densities.is_discrete(element):
        whole = draws is None or bool(np.all(draws == np.round(draws)))
        if draws is not None and (not whole or high - low > 2000):
            return np.unique(draws)
        return np.arange(max(np.floor(low) - 2, lower), min(np.ceil(high) + 2, upper) + 1)
    if high - low > 0.4 * (upper - lower):
        low, high = lower, upper
    margin = 0.12 * (high - low) or 0.1 * abs(high) or 1.0
    return np.linspace(max(low - margin, lower), min(high + margin, upper), _GRID)


def _curves(
    densities: Densities, element: Element, draws: Array | None, grid: Array, likelihood: bool
) -> tuple[dict[str, Array], list[str]]:
    """The curves that exist, and notes on those that do not."""
    discrete, exact = densities.is_discrete(element), exact_of(densities.fitted, element)
    curves, notes = {}, []
    if (prior := densities.prior(element, grid)) is not None:
        curves["prior"] = prior
    elif densities.has_flat_prior(element):
        notes.append("prior: flat")
    if draws is not None and discrete:
        curves["posterior"] = (draws[:, None] == grid).mean(axis=0)
    elif draws is not None and (kde := smoothed(draws, grid, densities.reach(element))) is not None:
        curves["posterior"] = kde
    name, numerical = "exact", densities.fitted.exact.quadrature
    if exact is None and not discrete and element.name in numerical:
        name, exact = "quadrature", numerical[element.name].marginal(element.index)
    if exact is not None:
        curves[name] = exact.pmf(grid) if hasattr(exact, "pmf") else exact.pdf(grid)
    if likelihood and densities.block_of(densities.expression(element)):
        profile = densities.log_likelihood(element, grid)
        if profile is not None and np.isfinite(profile).any():
            top = profile[np.isfinite(profile)].max()
            curves["likelihood"] = _peak(curves) * np.exp(profile - top)
        elif not discrete:
            notes.append("likelihood: no profile found")
    return curves, notes


def _peak(curves: Mapping[str, Array]) -> float:
    """The top of the posterior; failing that, of the prior."""
    heights = [_height(curves[name]) for name in ("exact", "quadrature") if name in curves]
    if "posterior" in curves:
        heights.append(curves["posterior"].max())
    return max(heights, default=_height(curves.get("prior", np.empty(0)))) or 1.0


def _height(curve: Array) -> float:
    """The top of a curve, short of a pole at either end."""
    inner = curve[2:-2] if len(curve) == _GRID else curve
    return float(np.max(inner, initial=0.0, where=np.isfinite(inner)))


def _marks(
    fitted: Fitted, element: Element, grid: Array, discrete: bool
) -> tuple[dict[str, float], list[str]]:
    """The estimates in view, and notes on any that is absent or unusual."""
    marks, notes = {}, []
    for answer in _MARK_HEIGHTS:
        value, _, status = estimated(getattr(fitted, answer), element)
        if discrete and status == "boundary":  # as every discrete value is
            status = "ok"
        title, word = TITLES[answer], status.replace("_", " ")
        if status not in (*HAS_A_VALUE, "latent") or not isfinite(value):
            notes.append(f"no {title}: {word}")
        elif not (grid.size and grid[0] <= value <= grid[-1]):
            notes.append(f"{title}: {number(value)}, off the scale")
        else:
            marks[answer] = value
            notes += [f"{title}: {word}"] * (status != "ok")
    return marks, notes


def _curves_named(name: str, panels: Mapping[str, _Panel]) -> dict[str, Curve]:
    return {label: (p.grid, p.curves[name]) for label, p in panels.items() if name in p.curves}


def _plot_posteriors(tree: xr.DataTree, panels: Mapping[str, _Panel]) -> Any:
    """ArviZ is handed the densities, since its grid would end at the draws and not at the view."""
    labels, curves = tree["posterior"].dataset["parameter"], _curves_named("posterior", panels)
    bars = {label: _bars(*curves.pop(label)) for label in list(curves) if panels[label].is_discrete}
    parts = []
    if bars:
        histogram = by_panel(labels, bars, ("histogram", "left_edges", "right_edges"))
        parts.append(histogram.rename("mass").assign_attrs(kind="hist"))
    if curves or not bars:
        parts.append(by_panel(labels, curves).assign_attrs(kind="kde"))
    numbered = [part.assign_coords(point=np.arange(part.sizes["point"])) for part in parts]
    hidden = ("credible_interval", "point_estimate", "point_estimate_text", "title", "remove_axis")
    return arviz_plots.plot_dist(
        tree,
        sample_dims=["chain", "draw"],
        cols=["parameter"],
        stats={"dist": xr.merge(numbered, join="outer", compat="override")},
        visuals={
            "dist": line_style("posterior"),
            "face": {"color": COLOURS["posterior"], "alpha": 0.15},
            **dict.fromkeys(hidden, False),
        },
        **grid_size(len(panels)),
    )


def _bars(values: Any, shares: Any) -> Curve:
    """Heights, left edges and right edges of a histogram with an empty bin after each value."""
    half = 0.4 * np.diff(values).min(initial=1.0)
    edges = np.column_stack([values - half, values + half]).ravel()
    heights = np.column_stack([shares, np.zeros(len(shares))]).ravel()
    return np.r_[0, heights], np.r_[edges[0], edges], np.r_[edges, edges[-1]]


def _dot_mass_functions(collection: Any, panels: Mapping[str, _Panel]) -> None:
    for label, panel in panels.items():
        if panel.is_discrete and len(panel.grid) < _MOST_DOTS:
            for name in panel.curves.keys() & _CURVE_STYLES:
                collection.get_viz(name, parameter=label).set(marker=".", linewidth=0.8)


def _add_marks(collection: Any, answer: str, panels: Mapping[str, _Panel]) -> None:
    values = [panel.marks.get(answer, np.nan) for panel in panels.values()]
    data = xr.DataArray(values, {"parameter": list(panels)}, name="value")
    style = {"color": COLOURS[answer], "width": 1, "ymax": 0.82, "zorder": 2}
    collection.map(visuals.vline, f"{answer}_line", data=data, **style)
    collection.map(_mark, answer, data=data, height=_MARK_HEIGHTS[answer], **point_style(answer))


def _mark(value: xr.DataArray, target: Any, height: float, **style: Any) -> Any:
    """An ArviZ visual: a marker at a fixed share of the panel's height."""
    where = target.get_xaxis_transform()
    return visuals.line_x(value, target, height, transform=where, clip_on=False, zorder=5, **style)


def _format_axes(axes: Any, fitted: Fitted, panel: _Panel) -> None:
    grid, notes, discrete = panel.grid, panel.notes, panel.is_discrete
    axes.set_xlabel(literal(panel.element.label))
    lines = ["; ".join(notes[start : start + 2]) for start in range(0, len(notes), 2)]
    axes.text(
        0.02, 1, "\n".join(lines), transform=axes.transAxes, va="top", size=8, color=NOTE_COLOUR
    )
    if not grid.size:
        axes.set(xticks=[], yticks=[])
        return
    peak = _peak(panel.curves)
    top = np.clip(_height(panel.curves.get("prior", np.empty(0))), peak, 2 * peak)
    margin = 0.6 if discrete else 0.01 * (grid[-1] - grid[0])
    axes.set(xlim=(grid[0] - margin, grid[-1] + margin), ylim=(0, 1.25 * top))
    axes.set_ylabel("probability" if discrete else "density")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=discrete))
    if labels := text_labels(fitted.model, panel.element.name):
        texts = [literal(labels[int(place)], 16) for place in grid]
        axes.set_xticks(grid, texts, rotation=90 * (sum(map(len, texts)) > 30))
