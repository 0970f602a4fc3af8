"""The posterior as the rows arrive, in the order of the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.errors import GenstoryError, listed
from genstory.exact.solve import solve
from genstory.figures.colours import COLOURS
from genstory.fitted import Fitted
from genstory.inference.point.estimate import estimate
from genstory.inference.posterior.run import posterior
from genstory.model.bound import BoundModel
from genstory.report.plots.canvas import (
    Names,
    default_elements,
    finished,
    first_few,
    line_style,
    literal,
    panels,
)
from genstory.report.tables.elements import Element, draws_of, estimated, exact_of
from genstory.report.tables.summary import summary_of
from genstory.report.tables.words import percent
from genstory.workflow.forward.options import count_of, tails_of
from genstory.workflow.forward.values import row_axis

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
    for place, (element, own) in enumerate(zip(elements, axes, strict=True)):
        bands, mles = np.array([s.bands[place] for s in stages]), [s.mles[place] for s in stages]
        _panel(own, counts, bands, np.array(mles), prob)
        own.set(xlabel="rows so far", ylabel=literal(element.label))
    gaps = [n for n, stage in zip(counts, stages, strict=True) if np.isnan(stage.bands).any()]
    lacking = f"No proper, well-sampled posterior at {listed(gaps)} rows." if gaps else ""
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
        bands = np.array([own.ppf(levels) if own else [np.nan] * 3 for own in marginals])
    else:
        mixed = ~(summary_of(early, elements, prob)["r_hat"].to_numpy() > _WORST_R_HAT)
        found = (draws_of(early, element) for element in elements)
        bands = np.array(
            [[np.nan] * 3 if own is None else np.quantile(own, levels) for own in found]
        )
        bands[~mixed] = np.nan
    return _Stage(bands, np.array([estimated(early.mle, element)[0] for element in elements]))


def _panel(axes: Any, counts: Array, bands: Array, mles: Array, prob: float) -> None:
    lower, middle, upper = bands.T
    label, colour = f"{percent(prob)} equal-tailed interval", COLOURS["posterior"]
    axes.fill_between(counts, lower, upper, color=colour, alpha=0.2, linewidth=0, label=label)
    axes.plot(
        counts, middle, **line_style("posterior", "posterior median"), marker="o", markersize=3
    )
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
    axes.plot(counts, mles, **line_style("mle", "MLE, where it exists"), marker="s", markersize=3)
