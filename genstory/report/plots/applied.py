"""Residuals, marginal effects and survival curves. ArviZ has no plots of these."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from arviz_plots import visuals
from scipy import stats

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO, constant
from genstory.errors import GenstoryError, counted
from genstory.figures.canvas import (
    MOST_PANELS,
    NOTE_COLOUR,
    add_band,
    add_visual,
    each_panel,
    finished,
    line_style,
    panels,
    point_style,
    segments,
)
from genstory.figures.colours import COLOURS, TITLES
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.model.bound import LOWEST
from genstory.report.plots.data.values import with_fewer_draws
from genstory.workflow.forward.ancestral import recorded
from genstory.workflow.quantities import effects as marginal
from genstory.workflow.quantities import residuals as residual
from genstory.workflow.quantities.answer import Answer, answer_of
from genstory.workflow.quantities.intervals import Scale
from genstory.workflow.quantities.outcome import Outcome, outcome_of
from genstory.workflow.quantities.survival import exceeding, kaplan_meier, time_axis

_MOST_NUMBERS = 20_000_000  # draws × rows × times, for one figure
_FEWEST_DRAWS, _MOST_DRAWS = 50, 1000
_MOST_POINTS = 5_000
_ROWS_A_BIN, _MOST_BINS = 25, 15
_TIMES = 50
_BAND = 0.95
_GUIDE = {"color": NOTE_COLOUR, "width": 0.8, "linestyle": ":"}


def _answer(fitted: Fitted, using: str, width: int = 1) -> Answer:
    rows = answer_of(fitted, using).rows
    draws = int(np.clip(_MOST_NUMBERS // (rows * width), _FEWEST_DRAWS, _MOST_DRAWS))
    return answer_of(with_fewer_draws(fitted, draws), using)


def residuals(fitted: Fitted, y: str | None = None, using: str = "posterior") -> Any:
    """Quantile residuals against the fitted values, and their Normal Q–Q plot."""
    answer, outcome = _answer(fitted, using, 10), outcome_of(fitted.model, y)
    scores = np.asarray(residual.residuals(answer, "quantile", y, fitted.settings.seed))
    means, name = np.asarray(residual.fitted(answer, y)), outcome.variable.name
    if outcome.has_classes:
        means, name = means @ np.arange(1, means.shape[1] + 1), f"rank of {name}"
    infinite = int(np.isinf(scores).sum())
    is_shown = np.isfinite(scores.ravel()) & ~np.isnan(means.ravel())
    scores, means = scores.ravel()[is_shown], means.ravel()[is_shown]
    if not len(scores):
        raise GenstoryError("no row has a residual.", fix="See the fit's notices, or set using=.")
    x_label = f"fitted {name}"
    if not np.isfinite(means).all() or np.allclose(means, means[0], atol=0):
        means, x_label = np.arange(len(scores), dtype=float), "row"
    collection, _ = panels(["fitted", "normal"], "panel")
    drawers = (partial(_against, x=means, label=x_label), partial(_quantiles))
    for axes, draw in zip(each_panel(collection), drawers, strict=True):
        draw(collection, axes, scores, using)
    note = "If the story suits the data, the residuals are standard Normal at every fitted value."
    lost = f"Left out, as too far in a tail to draw: {counted(infinite, 'row')}."
    return finished(collection, note, lost * bool(infinite))


def _some(count: int) -> Array:
    return np.unique(np.linspace(0, count - 1, _MOST_POINTS).astype(int))


def _against(collection: Any, axes: Any, scores: Array, using: str, x: Array, label: str) -> None:
    shown, style = _some(len(x)), {"color": COLOURS[using], "alpha": 0.45, "size": 10}
    add_visual(collection, visuals.scatter_xy, "residuals", x=x[shown], y=scores[shown], **style)
    add_visual(collection, visuals.hline, "zero", **_GUIDE)
    count = min(len(x) // _ROWS_A_BIN, _MOST_BINS)
    if count > 2:
        bins = pd.DataFrame({"x": x, "y": scores}).groupby(pd.qcut(x, count, duplicates="drop"))
        ends = bins.mean().dropna()
        trend = {"color": "black", "marker": "o", "markersize": 3, "label": "mean in each bin"}
        add_visual(collection, visuals.line_xy, "trend", x=ends["x"], y=ends["y"], **trend)
    axes.set(xlabel=literal(label), ylabel=f"quantile residual ({TITLES[using]})")


def _quantiles(collection: Any, axes: Any, scores: Array, using: str) -> None:
    ranks = _some(len(scores)) + 1
    order = stats.beta(ranks, len(scores) + 1 - ranks)  # the law of a uniform order statistic
    low, high, expected = stats.norm.ppf([*order.interval(_BAND), order.median()])
    label = f"{_BAND:.0%} range of each point"
    add_band(collection, expected, low, high, color=COLOURS["data"], alpha=0.2, label=label)
    add_visual(collection, visuals.line_xy, "diagonal", x=expected, y=expected, **_GUIDE)
    style = {"color": COLOURS[using], "size": 10}
    add_visual(
        collection, visuals.scatter_xy, "qq", x=expected, y=np.sort(scores)[ranks - 1], **style
    )
    axes.set(xlabel="Normal quantile", ylabel="quantile residual, sorted")


def effects(
    fitted: Fitted,
    x: str | Sequence[str] | None = None,
    y: str | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    prob: float = 0.95,
) -> Any:
    """A panel for each column, with its effect under the MLE and under the posterior."""
    answers = {using: _answer(fitted, using, 4) for using in ("mle", "posterior")}
    outcome, tables = outcome_of(fitted.model, y), dict[str, dict[str, pd.DataFrame]]()
    names = [x] if isinstance(x, str) else x or marginal.columns_of(outcome)
    for name in names:
        faults = []
        for using, answer in answers.items():
            try:
                table = marginal.effects(marginal.averages(answer, y, by, at), name, prob)
                tables.setdefault(name, {})[using] = table
            except GenstoryError as error:
                faults.append(error)
        if name not in tables and (x or (name == names[-1] and not tables)):
            raise faults[0]
    if not tables:
        raise GenstoryError(
            f"{outcome.variable.name} depends on no column.", fix='Use kind="forest".'
        )
    shown = list(tables)[:MOST_PANELS]
    rows = max(len(table) for name in shown for table in tables[name].values())
    collection, every_axes = panels(shown, "column")
    figure = every_axes[0].figure
    figure.set_figheight(figure.get_figheight() * float(np.clip(0.6 + rows / 10, 0.7, 4)))
    for axes, name in zip(each_panel(collection), shown, strict=True):
        _add_effects(collection, axes, tables[name], name, outcome)
    note = f"Averaged over the rows, with {100 * prob:g}% intervals."
    more = f"Showing {MOST_PANELS} of {len(tables)} columns; choose with x=."
    return finished(collection, note, more * (len(tables) > MOST_PANELS))


def _add_effects(
    collection: Any, axes: Any, tables: Mapping[str, pd.DataFrame], name: str, outcome: Outcome
) -> None:
    add_visual(collection, visuals.vline, "zero", **_GUIDE)
    for shift, (using, table) in zip((-0.12, 0.12), tables.items(), strict=False):
        places = np.arange(len(table)) + shift
        ends = {"x": segments(table["low"], table["high"]), "y": np.repeat(places, 3)}
        add_visual(collection, visuals.line_xy, f"{using}_interval", **ends, color=COLOURS[using])
        add_visual(
            collection, visuals.line_xy, using, x=table["estimate"], y=places, **point_style(using)
        )
    keys = table.index.to_frame(index=False).drop(columns="effect", errors="ignore").astype(str)
    labels = [", ".join(row) or "per unit" for row in keys.to_numpy().tolist()]
    axes.set_yticks(range(len(table)), [literal(label) for label in labels])
    what = (
        "probability"
        if outcome.has_classes or outcome.variable.distribution.family.is_binary
        else "mean"
    )
    label = f"change in the {what} of {outcome.variable.name}"
    axes.set(title=literal(name), xlabel=literal(label, 50), ylim=(len(table) - 0.5, -0.5))


def survival(
    fitted: Fitted, y: str | None = None, by: str | None = None, prob: float = 0.95
) -> Any:
    """The story's survival curve, averaged over the rows of each group, over Kaplan and Meier's."""
    of = {
        u: marginal.averages(_answer(fitted, u, _TIMES), y, by, None) for u in ("posterior", "mle")
    }
    outcome, (levels, codes, shares, groups) = of["mle"].outcome, of["mle"].groups
    if outcome.inner or groups.size > MOST_PANELS:
        message = f"a survival plot takes one number a row, in at most {MOST_PANELS} groups."
        raise GenstoryError(message, fix="Choose another y= or by=.")
    times, is_event, entries = _follow_up(outcome)
    axis, grid = time_axis(np.linspace(min(times.min(), 0), times.max(), _TIMES))
    curves = {}
    for using, averages in of.items():
        with suppress(GenstoryError):  # the other answer may still exist
            array = averages.of(
                lambda values: exceeding(outcome, values, constant(grid, (axis,))), (axis,)
            )
            curves[using] = averages.answer.table(
                array.reshape(len(array), -1), prob, Scale(0.0, 1.0)
            )
    if not curves:
        raise GenstoryError(
            f"{outcome.variable.name} has no survival curve.", fix="See fit.survival."
        )
    labels = [f"{by} = {label}" for label in levels[0]] if levels else [outcome.variable.name]
    collection, _ = panels(labels, "group", sharey=True)
    weights = (shares * (1 - outcome.variable.missing)).array((outcome.axis,))
    for place, axes in enumerate(each_panel(collection)):
        for using, table in curves.items():
            part = table[place * _TIMES : (place + 1) * _TIMES]
            if using == "posterior":
                style = {
                    "color": COLOURS[using],
                    "alpha": 0.25,
                    "label": f"{100 * prob:g}% interval",
                }
                add_band(collection, grid, part["low"], part["high"], **style)
            add_visual(
                collection, visuals.line_xy, using, x=grid, y=part["estimate"], **line_style(using)
            )
        if is_event is not None:
            inside = weights * (codes.array((outcome.axis,)) == place)
            at, heights = kaplan_meier(times, is_event, entries, inside)
            style = {
                "color": "black",
                "width": 1,
                "drawstyle": "steps-post",
                "label": "data (Kaplan–Meier)",
            }
            add_visual(
                collection,
                visuals.line_xy,
                "observed_km",
                x=np.r_[grid[0], at],
                y=np.r_[1, heights],
                **style,
            )
        axes.set(xlabel=literal(outcome.variable.name), ylabel="share surviving", ylim=(0, 1.02))
        axes.set_title(literal(labels[place]) * bool(levels))
    lacking = "Rows that are censored on the left or to an interval have no Kaplan–Meier curve."
    return finished(collection, lacking * (is_event is None))


def _follow_up(outcome: Outcome) -> tuple[Array, Array | None, Array]:
    """Each row's time, whether it is an event's (None if some came earlier), and its entry."""
    variable, rows = outcome.variable.substituted(outcome.model.rows), (outcome.axis,)
    left, right = (
        (variable.censoring.left, variable.censoring.right) if variable.censoring else (ZERO, ZERO)
    )
    times = outcome.model.rows[variable.symbol].array(rows)
    entry = (
        op.substitute(recorded(variable, variable.truncation[0]), outcome.model.rows)
        if variable.truncation
        else LOWEST
    )
    entries = entry.array(rows) if entry.is_constant else LOWEST.array(rows)
    return times, None if np.any(left.detail) else right.array(rows) == 0, entries
