"""The posterior as the rows arrive, in the order of the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from arviz_plots import visuals
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.errors import GenstoryError, listed
from genstory.exact.solve import solve
from genstory.figures.canvas import add_curves, by_panel, finished, line_style, panels
from genstory.figures.colours import COLOURS, MARKERS
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.inference.point.estimate import estimate
from genstory.inference.posterior.run import posterior
from genstory.model.bound import BoundModel
from genstory.report.plots.data.selection import Names, default_elements, first_few
from genstory.report.tables.elements import Element, draws_of, estimated, exact_of
from genstory.report.tables.summary import summary_of
from genstory.report.tables.words import percent
from genstory.workflow.forward.values import row_axis
from genstory.workflow.options import count_of, tails_of

_MOST_PANELS = 6
_EXACT_STEPS, _SAMPLED_STEPS = 25, 6
_WORST_R_HAT = 1.05


@dataclass(frozen=True)
class _Stage:
    bands: Array  # for each element: lower, centre, upper; NaN where there is none
    mles: Array


def arrival(
    fitted: Fitted, names: Names = None, steps: int | None = None, prob: float = 0.95
) -> Any:
    tails_of(prob)
    elements, note = first_few(default_elements(fitted, names), names, _MOST_PANELS)
    rows = max((axis.size for d in fitted.model.observed if (axis := row_axis(d.axes))), default=0)
    if rows < 2:
        raise GenstoryError("there are no rows to arrive one by one.", fix='Use kind="comparison".')
    closed = all(exact_of(fitted, element) is not None for element in elements)
    usual = _EXACT_STEPS if closed else _SAMPLED_STEPS
    counts = _counts(rows, usual if steps is None else count_of("steps", steps, 2), closed)
    stages = [_stage(fitted, elements, count, rows, closed, prob) for count in counts]
    collection, axes = panels([element.label for element in elements])
    bands = np.stack([stage.bands for stage in stages], axis=-1)  # by element, level and stage
    _add_answers(collection, counts, bands, np.column_stack([s.mles for s in stages]), prob)
    for element, band, panel in zip(elements, bands, axes, strict=True):
        _format_axes(panel, element, counts, band)
    skipped = [n for n, stage in zip(counts, stages, strict=True) if np.isnan(stage.bands).any()]
    lacking = f"No proper, well-sampled posterior at {listed(skipped)} rows." if skipped else ""
    how = "From the closed form." if closed else "Sampled afresh at each point."
    return finished(collection, how, lacking, note)


def _counts(rows: int, steps: int, closed: bool) -> Array:
    if rows <= steps:
        return np.arange(1, rows + 1)
    first = 1 if closed else min(max(rows // 32, 5), rows // 2)
    return np.unique(np.geomspace(first, rows, steps).round().astype(int))


def first_rows(model: BoundModel, count: int) -> BoundModel:
    """The same schema, with the later rows given no weight."""
    variables = (
        replace(variable, weight=variable.weight * (op.positions(axis) < count))
        if variable.is_observed and (axis := row_axis(variable.axes))
        else variable
        for variable in model.variables
    )
    return replace(model, variables=tuple(variables))


def _stage(
    fitted: Fitted, elements: list[Element], count: int, rows: int, closed: bool, prob: float
) -> _Stage:
    early = fitted
    if count < rows:
        model, settings = first_rows(fitted.model, count), fitted.settings
        early = replace(fitted, model=model, mle=estimate(model, "mle", None, settings.fast))
        if closed:
            early = replace(early, exact=solve(fitted.script, model, fitted.exact._make_story))
        else:
            short = replace(settings, draws=500, chains=2, sampler="nutpie", progress=False)
            early = replace(early, idata=posterior(model, short).idata)
    levels = sorted([0.5, *tails_of(prob)])
    if closed:
        marginals = (exact_of(early, element) for element in elements)
        bands = np.array([exact.ppf(levels) if exact else [np.nan] * 3 for exact in marginals])
    else:
        mixed = ~(summary_of(early, elements, prob)["r_hat"].to_numpy() > _WORST_R_HAT)
        chains = (draws_of(early, element) for element in elements)
        bands = np.array(
            [[np.nan] * 3 if draws is None else np.quantile(draws, levels) for draws in chains]
        )
        bands[~mixed] = np.nan
    return _Stage(bands, np.array([estimated(early.mle, element)[0] for element in elements]))


def _add_answers(collection: Any, counts: Array, bands: Array, mles: Array, prob: float) -> None:
    labels = collection.viz["parameter"]
    intervals, medians, estimates = {}, {}, {}
    for label, (lower, median, upper), mle in zip(labels.values, bands, mles, strict=True):
        intervals[label] = (counts, lower, upper)
        medians[label], estimates[label] = (counts, median), (counts, mle)
    collection.map(
        visuals.fill_between_y,
        "credible_interval",
        data=by_panel(labels, intervals, ("x", "y_bottom", "y_top")).rename(plot_axis="kwarg"),
        color=COLOURS["posterior"],
        alpha=0.2,
        label=f"{percent(prob)} equal-tailed interval",
    )
    for answer, curves, title in (
        ("posterior", medians, "posterior median"),
        ("mle", estimates, "MLE, where it exists"),
    ):
        style = line_style(answer, title) | {"marker": MARKERS[answer], "markersize": 3}
        add_curves(collection, answer, curves, **style)


def _format_axes(axes: Any, element: Element, counts: Array, bands: Array) -> None:
    axes.set(xlabel="rows so far", ylabel=literal(element.label))
    if counts[-1] > 30:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if counts[-1] < 100 * counts[0] else (1,))
        )
        axes.xaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
        axes.xaxis.set_minor_formatter("")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if np.isfinite(bands).any():  # a wild early MLE must not squeeze the band
        low, high = bands[np.isfinite(bands)].min(), bands[np.isfinite(bands)].max()
        margin = 0.15 * (high - low) or 1.0
        axes.set_ylim(low - margin, high + margin)
