"""The data beside data told forward from the posterior, in the form that suits the outcome."""

from dataclasses import replace
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator
from scipy import optimize, stats

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis, shape_of, size_of, without
from genstory.algebra.expression import Expression, constant, postorder
from genstory.errors import GenstoryError
from genstory.figures.colours import COLOURS
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, RandomVariable
from genstory.report.plots.canvas import (
    MOST_PANELS,
    figure_of,
    finished,
    grid_size,
    line_style,
    literal,
    panels,
    point_style,
)
from genstory.report.plots.data import inputs as data
from genstory.report.plots.data.values import thinned, with_fewer_draws
from genstory.report.tables.words import element_label, percent
from genstory.workflow.forward.ancestral import at_values, needs, sample
from genstory.workflow.forward.groups import completed, fitted_scene, needed
from genstory.workflow.forward.means import expectation
from genstory.workflow.forward.options import tails_of
from genstory.workflow.forward.values import row_axis

_CURVES = 40
_MOST_BARS = 40
_MOST_NUMBERS = 4_000_000
_MOST_OBSERVATIONS = 100_000
_FEW_ROWS = 12
_REPLICATED = "told forward from the posterior"

type Columns = dict[str, tuple[Array, Array]]  # by label: the rows, and each replicate's


def predictive(fitted: Fitted, y: str | None = None, prob: float = 0.95) -> Any:
    tails_of(prob)
    model = fitted.model
    draw = data.outcomes(model, y, with_rows=False)[0]
    picks, is_thinned = _observations(model, draw)
    columns, total = _columns(fitted, draw, picks)
    notes = [f"The first {len(columns)} of {total:,} elements."] * (total > len(columns))
    notes += [f"An even share of the data: {len(picks):,} observations."] * is_thinned
    others = [other.name for other in model.observed if other is not draw]
    notes += [f'See y="{others[-1]}" too.'] if others and y is None else []
    return finished(_suited(model, draw, picks, columns, prob), *notes)


def _suited(
    model: BoundModel, variable: RandomVariable, picks: Array, columns: Columns, prob: float
) -> Any:
    if variable.censoring and variable.censoring.limits is None:
        return _survival(model, variable, picks, columns)
    if _is_classifier(model, variable, picks):
        return _calibration(model, variable, *columns[variable.name], prob)
    if variable.distribution.family.is_binary or variable.distribution.family.labelled:
        return _frequencies(model, variable, columns, prob)
    if len(picks) == 1:
        return _single(variable, columns)
    if _varies_by_row(variable) and len(set(picks)) == len(picks) <= _FEW_ROWS:
        return _row_by_row(model, variable, picks, columns, prob)
    if (
        variable.distribution.is_discrete
        and max(np.ptp(own) for own, _ in columns.values()) < _MOST_BARS
    ):
        return _frequencies(model, variable, columns, prob)
    return _distributions(columns)


def _varies_by_row(variable: RandomVariable) -> bool:
    return any(axis.kind == ROW for x in variable.distribution.expressions() for axis in x.axes)


def _is_classifier(model: BoundModel, variable: RandomVariable, picks: Array) -> bool:
    """Whether it is one 0 or 1 a row, with inputs, and enough of both for a calibration curve."""
    if (
        not variable.distribution.family.is_binary
        or len(variable.symbol.axes) != 1
        or len(picks) < 30
    ):
        return False
    return _varies_by_row(variable) and bool(np.ptp(model.rows[variable.symbol].detail[picks]))


def _observations(model: BoundModel, variable: RandomVariable) -> tuple[Array, bool]:
    """The row of each observation, so a weighted row many times; and whether that is a share."""
    rows = row_axis(variable.axes)
    if rows is None:
        return np.zeros(1, dtype=int), False
    weights = data.row_weights(model, variable)
    if not weights.any():
        fix = 'Use kind="comparison".'
        raise GenstoryError(f"no row has the whole of {variable.name}.", fix=fix)
    total = max(round(weights.sum()), np.count_nonzero(weights))
    count = min(total, _MOST_OBSERVATIONS)
    places = (np.arange(count) + 0.5) * weights.sum() / count
    return np.searchsorted(weights.cumsum(), places), bool(count < total)


def _columns(fitted: Fitted, variable: RandomVariable, picks: Array) -> tuple[Columns, int]:
    """The first elements of the outcome, over the observations; and how many there are."""
    model, rows, along = (
        fitted.model,
        row_axis(variable.axes),
        Axis(ROW, " observation", len(picks)),
    )
    inner = tuple(axis for axis in data.feed_of(model, variable.symbol).axes if axis != rows)

    def picked(x: Expression) -> Expression:
        return op.take(x, {rows: constant(picks, (along,))}) if rows else x

    size = size_of(inner) * max(along.size, rows.size if rows else 1)
    scene = fitted_scene(with_fewer_draws(fitted, min(max(_MOST_NUMBERS // size, _CURVES), 1000)))
    rng = np.random.default_rng(fitted.settings.seed)
    line = at_values(variable, needed(completed(scene, rng), needs(variable)))
    roots = [*line.inputs(), *([] if line.inverse is None else [line.inverse])]
    change = {x: picked(x) for x in postorder(roots) if x.is_constant}
    line = replace(
        line.substituted(change),
        axes=tuple(axis for axis in line.axes if axis != rows),
        inverse=None if line.inverse is None else op.substitute(line.inverse, change),
    )
    # A calibration curve takes the chances themselves: shares of draws would blur it.
    exact = _is_classifier(model, variable, picks)
    told = expectation(line) if exact else sample(line, (scene.batch, along), rng)
    replicated = told.array((scene.batch, *inner, along))
    observed = picked(model.rows[variable.symbol]).array((*inner, along))
    columns = {}
    for index in list(np.ndindex(shape_of(inner)))[:MOST_PANELS]:
        labels = (model.coordinate(axis)[k] for axis, k in zip(inner, index, strict=True))
        columns[element_label(variable.name, labels)] = (observed[index], replicated[:, *index])
    return columns, size_of(inner)


def _single(variable: RandomVariable, columns: Columns) -> Any:
    collection, axes = panels(list(columns), "outcome")
    for own, (title, ((observed,), replicated)) in zip(axes, columns.items(), strict=True):
        values = replicated[:, 0]
        low, high = np.nanquantile(values, [0.005, 0.995], method="nearest")
        edges = np.histogram_bin_edges([low, high], 30)
        if variable.distribution.is_discrete:
            step = (high - low) // _MOST_BARS + 1
            edges = np.arange(low - 0.5, high + step, step)
            own.xaxis.set_major_locator(MaxNLocator(integer=True))
        shares = np.full(len(values), 1 / len(values))
        style = {"color": COLOURS["posterior"], "alpha": 0.45, "label": _REPLICATED}
        own.hist(values, edges, weights=shares, **style)
        own.axvline(observed, color="#000000", linewidth=1.8, label="data")
        own.set(xlabel=literal(title), ylabel="probability")
    return collection


def _row_by_row(
    model: BoundModel, variable: RandomVariable, picks: Array, columns: Columns, prob: float
) -> Any:
    name, ticks = _row_names(model, variable, picks)
    collection, axes = panels(list(columns), "outcome")
    for own, (title, (observed, replicated)) in zip(axes, columns.items(), strict=True):
        _intervals(own, picks, replicated, prob)
        own.plot(picks, observed, "x", color="#000000", label="data")
        own.set(xlabel=literal(name), ylabel=literal(title))
        own.set_xticks(picks, ticks, rotation=90 * (sum(map(len, ticks)) > 50))
        own.margins(x=0.5 / len(picks))
    return collection


def _row_names(model: BoundModel, variable: RandomVariable, picks: Array) -> tuple[str, list[str]]:
    """A column whose labels tell the rows apart, or else their numbers."""
    for data_input in model.data_inputs:
        if (
            data_input.column
            and data_input.labels
            and data_input.axes == (row_axis(variable.axes),)
        ):
            codes = model.rows[data_input.symbol].detail[picks].astype(int)
            if len(set(codes)) == len(picks):
                return data_input.column, [literal(data_input.labels[code], 16) for code in codes]
    return "row", [str(row) for row in picks]


def _intervals(axes: Any, places: Array, replicated: Array, prob: float) -> None:
    lower, middle, upper = np.quantile(replicated, sorted([0.5, *tails_of(prob)]), axis=0)
    axes.vlines(places, lower, upper, color=COLOURS["posterior"])
    legend = f"{_REPLICATED}: median, {percent(prob)} equal-tailed interval"
    axes.plot(places, middle, **point_style("posterior", legend), markersize=4)


def _tree(observed: Array, replicated: Array, labels: list[str]) -> xr.DataTree:
    """Arrays over element and row as ArviZ takes them; the replicates have a first axis."""
    axes, coordinates = ("outcome", "row"), {"outcome": labels}
    drawn = {**coordinates, "chain": [0], "draw": np.arange(len(replicated))}
    groups = {
        "observed_data": xr.Dataset({"value": (axes, observed)}, coordinates),
        "posterior_predictive": xr.Dataset(
            {"value": (("chain", "draw", *axes), replicated[None])}, drawn
        ),
    }
    return xr.DataTree.from_dict(groups)


def _distributions(columns: Columns) -> Any:
    observed = np.array([own for own, _ in columns.values()])
    replicated = np.stack(
        [thinned(own[None], min(_CURVES, len(own))) for _, own in columns.values()], 1
    )
    lows, highs = observed.min(axis=1, keepdims=True), observed.max(axis=1, keepdims=True)
    reach = np.where(highs > lows, highs - lows, 1.0)
    collection = arviz_plots.plot_ppc_dist(
        # A wild replicate is held just out of view, where it still counts in the ECDF.
        _tree(observed, np.clip(replicated, lows - reach, highs + reach), list(columns)),
        kind="ecdf",
        num_samples=len(replicated),
        cols=["outcome"],
        visuals={
            "predictive_dist": {"color": COLOURS["posterior"], "alpha": 0.2, "width": 0.8},
            "observed_dist": {"color": "#000000", "width": 1.8},
            "title": False,
            "remove_axis": False,
        },
        **grid_size(len(columns)),
    )
    axes = figure_of(collection).axes
    for label, own, low, high in zip(
        columns, axes, (lows - reach / 4).flat, (highs + reach / 4).flat, strict=False
    ):
        own.set(xlabel=literal(label), ylabel="share of rows at or below", xlim=(low, high))
    axes[0].plot([], [], color="#000000", linewidth=1.8, label="data")
    axes[0].plot([], [], **line_style("posterior", _REPLICATED), alpha=0.5)
    return collection


def _calibration(
    model: BoundModel, variable: RandomVariable, observed: Array, chances: Array, prob: float
) -> Any:
    """Isotonic regression on the predicted chance. ArviZ's own does not pool rows that tie."""
    levels, places, counts = np.unique(
        chances.mean(axis=0).round(4), return_inverse=True, return_counts=True
    )

    def calibrated(outcomes: Array) -> Array:
        shares = np.bincount(places, outcomes) / counts
        return np.asarray(optimize.isotonic_regression(shares, weights=counts).x)

    rng = np.random.default_rng(0)
    replicates = [calibrated(rng.random(len(own)) < own) for own in chances]
    lower, upper = np.quantile(replicates, tails_of(prob), axis=0)
    collection, (axes,) = panels([variable.name], "outcome", figsize=(6.8, 5))
    band = f"{_REPLICATED}: {percent(prob)} band"
    colour = COLOURS["posterior"]
    axes.fill_between(levels, lower, upper, color=colour, alpha=0.2, linewidth=0, label=band)
    axes.plot(levels, levels, color="#808080", linestyle="--", label="perfect calibration")
    dots = {"marker": "o"} if len(levels) <= _FEW_ROWS else {}
    axes.plot(levels, calibrated(observed), color="#000000", label="data", **dots)
    event = literal(
        f"{variable.name} = {(data.feed_of(model, variable.symbol).labels or (1,))[-1]}"
    )
    axes.set(xlabel=f"predicted probability of {event}", ylabel=f"share of rows with {event}")
    return collection


def _frequencies(model: BoundModel, variable: RandomVariable, columns: Columns, prob: float) -> Any:
    labels = data.feed_of(model, variable.symbol).labels
    collection, axes = panels(list(columns), "outcome")
    for own, (title, (observed, replicated)) in zip(axes, columns.items(), strict=True):
        low, high = np.nanquantile(replicated, [0.002, 0.998])
        low = min(max(np.floor(low), observed.min() - _MOST_BARS / 2), observed.min())
        high = max(min(np.ceil(high), observed.max() + _MOST_BARS / 2), observed.max())
        values = np.arange(len(labels)) if labels else np.arange(low, high + 1)
        counts = np.array([(replicated == value).sum(axis=1) for value in values])
        seen = [(observed == value).sum() for value in values]
        own.bar(values, seen, color=COLOURS["data"], alpha=0.35, label="data")
        _intervals(own, values, counts.T, prob)
        own.set(xlabel=literal(title), ylabel="observations")
        own.xaxis.set_major_locator(MaxNLocator(integer=True))
        own.yaxis.set_major_locator(MaxNLocator(integer=True))
        if labels and len(labels) <= _MOST_BARS:
            texts = [literal(label, 16) for label in labels]
            own.set_xticks(values, texts, rotation=90 * (sum(map(len, texts)) > 50))
    return collection


def _survival(model: BoundModel, variable: RandomVariable, picks: Array, columns: Columns) -> Any:
    """Kaplan–Meier curves, since some rows hold only a bound."""
    rows = row_axis(variable.axes) or Axis(ROW, "row", 1)
    censoring = variable.substituted(model.rows).censoring
    assert censoring is not None
    flags = (op.largest(x, without(x.axes, (rows,))) for x in (censoring.left, censoring.right))
    left, right = (flag.array((rows,))[picks] > 0 for flag in flags)
    if left.any() and right.any():
        fix = 'Use kind="curve" or kind="comparison".'
        raise GenstoryError(
            f"{variable.name} is censored on both sides, so it has no Kaplan–Meier curve.", fix=fix
        )
    sign = -1 if left.any() else 1
    collection, axes = panels(list(columns), "outcome")
    for own, (title, (observed, replicated)) in zip(axes, columns.items(), strict=True):
        grid = np.unique(sign * observed)
        for one in thinned(replicated[None], min(_CURVES, len(replicated))):
            beyond = 1 - np.searchsorted(np.sort(sign * one), grid, "right") / len(one)
            style = line_style("posterior", _REPLICATED)
            own.step(sign * grid, beyond, where="post", **style, alpha=0.25, linewidth=0.8)
        sample = stats.CensoredData.right_censored(sign * observed, left | right)
        estimate = stats.ecdf(sample).sf.evaluate(grid)
        own.step(sign * grid, estimate, where="post", color="#000000", label="data (Kaplan–Meier)")
        own.set(xlabel=literal(title), ylabel=f"share of rows {'above' if sign > 0 else 'below'}")
    return collection
