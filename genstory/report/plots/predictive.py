"""Posterior predictive checks, each in the form that suits the outcome."""

from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from arviz_plots import visuals
from matplotlib.ticker import MaxNLocator
from scipy import optimize, stats

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis, without
from genstory.errors import GenstoryError
from genstory.figures.canvas import (
    MOST_PANELS,
    VALUE,
    add_band,
    add_visual,
    each_panel,
    finished,
    grid_size,
    line_style,
    panels,
    variable_name,
)
from genstory.figures.colours import COLOURS
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, RandomVariable
from genstory.report.plots.data import inputs as data
from genstory.report.plots.data.replicates import (
    FEWEST_REPLICATES,
    Replicates,
    observations,
    replicates_of,
)
from genstory.report.plots.data.values import thinned
from genstory.report.tables.words import percent
from genstory.workflow.forward.values import row_axis
from genstory.workflow.options import tails_of

_CURVES = FEWEST_REPLICATES
_MOST_BARS = 40
_FEW_ROWS = 12
_FEWEST_CALIBRATED = 30  # rows; of fewer, a calibration curve is all noise
_HISTOGRAM_RANGE = (0.005, 0.995)  # quantiles, so that one wild replicate does not set the scale
_BARS_RANGE = (0.002, 0.998)  # likewise; wider, as there is a replicate for every row
_LONGEST_TICKS = 50  # characters in all, beyond which they are turned upright
_REPLICATED = "told forward from the posterior"
_DATA_LINE = {"color": "#000000", "width": 1.8}
_SAMPLE_DIMS = ["chain", "draw"]
_NO_LABELS = dict.fromkeys(("xlabel", "ylabel", "title"), False)


def predictive(fitted: Fitted, y: str | None = None, prob: float = 0.95) -> Any:
    tails_of(prob)
    model = fitted.model
    variable = data.outcomes(model, y, with_rows=False)[0]
    picks, is_thinned = observations(model, variable)
    # A calibration curve takes the chances themselves: shares of draws would blur it.
    means = _is_classifier(model, variable, picks)
    replicates, total = replicates_of(fitted, variable, picks, MOST_PANELS, means)
    notes = [f"The first {len(replicates)} of {total:,} elements."] * (total > len(replicates))
    notes += [f"An even share of the data: {len(picks):,} observations."] * is_thinned
    others = [other.name for other in model.observed if other is not variable]
    notes += [f'See y="{others[-1]}" too.'] if others and y is None else []
    return finished(_suited(model, variable, picks, replicates, prob), *notes)


def _suited(
    model: BoundModel, variable: RandomVariable, picks: Array, replicates: Replicates, prob: float
) -> Any:
    family = variable.distribution.family
    if variable.censoring and variable.censoring.limits is None:
        return _survival(model, variable, picks, replicates)
    if _is_classifier(model, variable, picks):
        return _calibration(model, variable, *replicates[variable.name], prob)
    if family.is_binary or family.labelled:
        return _rootogram(model, variable, replicates, prob)
    if len(picks) == 1:
        return _single(variable, replicates)
    if _varies_by_row(variable) and len(set(picks)) == len(picks) <= _FEW_ROWS:
        return _row_by_row(model, variable, picks, replicates, prob)
    if variable.distribution.is_discrete and all(_fits_bars(x) for x, _ in replicates.values()):
        return _rootogram(model, variable, replicates, prob)
    return _ecdfs(replicates)


def _varies_by_row(variable: RandomVariable) -> bool:
    return any(axis.kind == ROW for x in variable.distribution.expressions() for axis in x.axes)


def _fits_bars(observed: Array) -> bool:
    return bool(np.ptp(observed) < _MOST_BARS and np.all(observed == observed.round()))


def _is_classifier(model: BoundModel, variable: RandomVariable, picks: Array) -> bool:
    """Whether it is one 0 or 1 a row, with inputs, and enough of both for a calibration curve."""
    is_one_bit = variable.distribution.family.is_binary and len(variable.symbol.axes) == 1
    if not is_one_bit or len(picks) < _FEWEST_CALIBRATED:
        return False
    return _varies_by_row(variable) and bool(np.ptp(model.rows[variable.symbol].detail[picks]))


def _tree(label: str, observed: Array, replicated: Array, **coordinates: list[str]) -> xr.DataTree:
    """Arrays over the coordinates and the rows, as ArviZ takes them. Replicates are one chain."""
    name, dims = variable_name(label), (*coordinates, "row")
    drawn = {**coordinates, "chain": [0], "draw": np.arange(len(replicated))}
    predicted = {name: (("chain", "draw", *dims), replicated[None])}
    groups = {
        "observed_data": xr.Dataset({name: (dims, observed)}, coordinates),
        "posterior_predictive": xr.Dataset(predicted, drawn),
    }
    return xr.DataTree.from_dict(groups)


def _set_ticks(axes: Any, texts: list[str]) -> None:
    axes.set_xticks(range(len(texts)), texts, rotation=90 * (sum(map(len, texts)) > _LONGEST_TICKS))


def _median_style(prob: float) -> dict[str, Any]:
    label = f"{_REPLICATED}: median, {percent(prob)} equal-tailed interval"
    return {"color": COLOURS["posterior"], "marker": "o", "size": 20, "label": label}


def _single(variable: RandomVariable, replicates: Replicates) -> Any:
    """One observation, against the histogram of its replicates."""
    collection, _ = panels(list(replicates), "outcome")
    for axes, label in zip(each_panel(collection), replicates, strict=True):
        observed, replicated = replicates[label]
        low, high = np.nanquantile(replicated, _HISTOGRAM_RANGE, method="nearest")
        edges = np.histogram_bin_edges([low, high], 30)
        if variable.distribution.is_discrete:
            step = (high - low) // _MOST_BARS + 1
            edges = np.arange(low - 0.5, high + step, step)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        shares = xr.DataArray(np.full(len(replicated), 1 / len(replicated)), dims="sample")
        arviz_plots.plot_ppc_tstat(
            _tree(label, observed, replicated),
            t_stat="mean",  # of one value
            sample_dims=_SAMPLE_DIMS,
            kind="hist",
            plot_collection=collection,
            stats={"dist": {"bins": edges, "weights": shares, "density": False}},
            visuals={"dist": line_style("posterior", _REPLICATED)}
            | dict.fromkeys(("observed_tstat", "title", "remove_axis"), False),
        )
        name = variable_name(label)
        outline = collection.get_viz("dist", name).get_path().vertices
        face = {"x": outline[:, 0], "y_bottom": 0.0, "y_top": outline[:, 1], "alpha": 0.4}
        add_visual(
            collection, visuals.fill_between_y, "face", name, color=COLOURS["posterior"], **face
        )
        style = {**_DATA_LINE, "label": "data", "zorder": 3}
        add_visual(collection, visuals.vline, "observed_tstat", name, observed[0], **style)
        axes.set(xlabel=literal(label), ylabel="probability", ylim=(0, None))
    return collection


def _row_by_row(
    model: BoundModel, variable: RandomVariable, picks: Array, replicates: Replicates, prob: float
) -> Any:
    x_name, ticks = _row_names(model, variable, picks)
    collection, _ = panels(list(replicates), "outcome")
    for axes, label in zip(each_panel(collection), replicates, strict=True):
        arviz_plots.plot_ppc_interval(
            _tree(label, *replicates[label]),
            sample_dims=_SAMPLE_DIMS,
            point_estimate="median",
            ci_kind="eti",
            ci_probs=(prob, prob),
            plot_collection=collection,
            visuals={
                "trunk": {"color": COLOURS["posterior"], "solid_capstyle": "butt"},
                "twig": False,
                "prediction_markers": _median_style(prob),
                "observed_markers": {"color": "#000000", "marker": "x", "label": "data"},
                **_NO_LABELS,
            },
        )
        axes.set(xlabel=literal(x_name), ylabel=literal(label), xlim=(-0.5, len(picks) - 0.5))
        _set_ticks(axes, ticks)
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


def _ecdfs(replicates: Replicates) -> Any:
    observed = np.array([values for values, _ in replicates.values()])
    replicated = np.stack([_curves(values) for _, values in replicates.values()], axis=1)
    lows, highs = observed.min(axis=1, keepdims=True), observed.max(axis=1, keepdims=True)
    reach = np.where(highs > lows, highs - lows, 1.0)
    # A wild replicate is held just out of view, where it still counts in the ECDF.
    replicated = np.clip(replicated, lows - reach, highs + reach)
    collection = arviz_plots.plot_ppc_dist(
        _tree(VALUE, observed, replicated, outcome=list(replicates)),
        sample_dims=_SAMPLE_DIMS,
        kind="ecdf",
        num_samples=len(replicated),
        cols=["outcome"],
        visuals={
            "predictive_dist": {
                **line_style("posterior", _REPLICATED),
                "alpha": 0.25,
                "width": 0.8,
            },
            "observed_dist": {**_DATA_LINE, "label": "data"},
            "title": False,
            "remove_axis": False,
        },
        **grid_size(len(replicates)),
    )
    views = np.hstack([lows - reach / 4, highs + reach / 4])
    for axes, label, view in zip(each_panel(collection), replicates, views, strict=True):
        axes.set(xlabel=literal(label), ylabel="share of rows at or below", xlim=view)
    return collection


def _curves(replicated: Array) -> Array:
    """The replicates that each get a line."""
    return thinned(replicated[None], min(_CURVES, len(replicated)))


def _calibration(
    model: BoundModel, variable: RandomVariable, observed: Array, chances: Array, prob: float
) -> Any:
    """Isotonic regression on the predicted chance (Dimitriadis, Gneiting and Jordan 2021).

    `plot_ppc_pava` does not pool rows that tie, and would fit a rise through them.
    """
    levels, places, counts = np.unique(
        chances.mean(axis=0).round(4), return_inverse=True, return_counts=True
    )

    def calibrated(outcomes: Array) -> Array:
        shares = np.bincount(places, outcomes) / counts
        return np.asarray(optimize.isotonic_regression(shares, weights=counts).x)

    rng = np.random.default_rng(0)
    replicated = [calibrated(rng.random(len(chance)) < chance) for chance in chances]
    lower, upper = np.quantile(replicated, tails_of(prob), axis=0)
    collection, (axes,) = panels([variable.name], "outcome", figsize=(6.8, 5))
    band = f"{_REPLICATED}: {percent(prob)} band"
    add_band(collection, levels, lower, upper, color=COLOURS["posterior"], alpha=0.2, label=band)
    ideal = {"color": "#808080", "linestyle": "--", "label": "perfect calibration"}
    add_visual(collection, visuals.line_xy, "reference_line", x=levels, y=levels, **ideal)
    style = {**_DATA_LINE, "label": "data", "marker": "o" * (len(levels) <= _FEW_ROWS)}
    add_visual(collection, visuals.line_xy, "lines", x=levels, y=calibrated(observed), **style)
    labels = data.data_input_of(model, variable.symbol).labels or (1,)
    event = literal(f"{variable.name} = {labels[-1]}")
    axes.set(xlabel=f"predicted probability of {event}", ylabel=f"share of rows with {event}")
    return collection


def _rootogram(
    model: BoundModel, variable: RandomVariable, replicates: Replicates, prob: float
) -> Any:
    """How many observations have each value."""
    labels = data.data_input_of(model, variable.symbol).labels
    collection, _ = panels(list(replicates), "outcome")
    for axes, label in zip(each_panel(collection), replicates, strict=True):
        observed, replicated = replicates[label]
        values = np.arange(len(labels)) if labels else _counts_in_view(observed, replicated)
        # ArviZ draws every value that occurs, so those out of view are gathered at one.
        gathered = np.where(np.isin(replicated, values), replicated, values[-1] + 1)
        # The data are bars: ArviZ has no marker for a value that was never seen.
        heights = [np.sum(observed == value) for value in values]
        add_visual(collection, _bars, "observed_bars", variable_name(label), x=values, y=heights)
        arviz_plots.plot_ppc_rootogram(
            _tree(label, observed.astype(int), gathered.astype(int)),
            sample_dims=_SAMPLE_DIMS,
            ci_prob=prob,
            point_estimate="median",
            yscale="linear",
            plot_collection=collection,
            visuals={
                "predictive_markers": _median_style(prob),
                "credible_interval": {
                    "color": COLOURS["posterior"],
                    "alpha": 0.7,
                    "width": 2,
                    "solid_capstyle": "butt",
                },
                "observed_markers": False,
                "grid": False,
                **_NO_LABELS,
            },
        )
        view = (values[0] - 0.6, values[-1] + 0.6)
        axes.set(xlabel=literal(label), ylabel="observations", xlim=view)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        if labels and len(labels) <= _MOST_BARS:
            _set_ticks(axes, [literal(text, 16) for text in labels])
    return collection


def _counts_in_view(observed: Array, replicated: Array) -> Array:
    """All within the data's range, and as far beyond as the replicates go, up to a limit."""
    low, high = np.nanquantile(replicated, _BARS_RANGE)
    low = np.clip(np.floor(low), observed.min() - _MOST_BARS / 2, observed.min())
    high = np.clip(np.ceil(high), observed.max(), observed.max() + _MOST_BARS / 2)
    return np.arange(low, high + 1)


def _bars(_: xr.DataArray, target: Any, x: Array, y: Array) -> None:
    target.bar(x, y, color=COLOURS["data"], alpha=0.35, label="data")


def _survival(
    model: BoundModel, variable: RandomVariable, picks: Array, replicates: Replicates
) -> Any:
    """Kaplan–Meier curves, since some rows hold only a bound.

    The visuals are those of `plot_ppc_censored`, and the numbers are not: it draws each drop one
    event early, counts tied replicates once, and knows no censoring on the left.
    """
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
    collection, _ = panels(list(replicates), "outcome")
    for axes, label in zip(each_panel(collection), replicates, strict=True):
        observed, replicated = replicates[label]
        name, times = variable_name(label), np.unique(sign * observed)
        ended = [
            np.searchsorted(np.sort(sign * one), times, "right") for one in _curves(replicated)
        ]
        surviving = 1 - np.array(ended) / len(observed)
        collection.map(
            visuals.multiple_lines,
            "predictive",
            data=xr.Dataset({name: (("sample", "time"), surviving.repeat(2, axis=1)[:, :-1])}),
            x_dim="time",
            xvalues=sign * times.repeat(2)[1:],  # each time twice, to make steps
            alpha=0.25,
            width=0.8,
            **line_style("posterior", _REPLICATED),
        )
        censored = stats.CensoredData.right_censored(sign * observed, left | right)
        estimate = {"x": sign * times, "y": stats.ecdf(censored).sf.evaluate(times)}
        style = {**_DATA_LINE, "drawstyle": "steps-post", "label": "data (Kaplan–Meier)"}
        add_visual(collection, visuals.line_xy, "observed_km", name, **estimate, **style)
        axes.set(xlabel=literal(label), ylabel=f"share of rows {'above' if sign > 0 else 'below'}")
    return collection
