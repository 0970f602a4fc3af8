"""The data beside data told forward from the posterior, in the form that suits the outcome."""

from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator
from scipy import stats

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, shape_of
from genstory.colours import COLOURS
from genstory.data.table import Label
from genstory.errors import GenstoryError
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, Draw, dimension_name
from genstory.report.plots import inputs as data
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
from genstory.report.plots.values import thinned, with_fewer_draws
from genstory.report.words import element_label, percent
from genstory.workflow.groups import with_groups
from genstory.workflow.options import tails_of
from genstory.workflow.values import row_axis

_CURVES = 40
_MOST_BARS = 40
_MOST_NUMBERS = 4_000_000
_REPLICATED = "told forward from the posterior"

type Columns = dict[str, tuple[Array, Array]]  # by label: the rows, and each replicate's


def predictive(fitted: Fitted, y: str | None = None, prob: float = 0.95) -> Any:
    tails_of(prob)
    model = fitted.model
    draw = data.outcomes(model, y)[0]
    columns, total = _columns(fitted, draw)
    notes = [f"The first {len(columns)} of {total:,} elements."] * (total > len(columns))
    weights = op.substitute(draw.weight, model.rows).array()
    notes += ["Each row counts once, whatever its weight."] * (not np.isin(weights, (0, 1)).all())
    others = [other.name for other in data.outcomes(model, None) if other is not draw]
    notes += [f'See y="{others[0]}" too.'] if others and y is None else []
    if draw.censoring and draw.censoring.limits is None:
        return finished(_survival(model, draw, columns), *notes)
    observed, replicated = next(iter(columns.values()))
    if draw.law.family.name == "Bernoulli" and len(columns) == 1 and _varies_by_row(draw, observed):
        return finished(_calibration(model, draw, observed, replicated, prob), *notes)
    span = max(np.ptp(own) for own, _ in columns.values())
    if draw.law.is_discrete and (span < _MOST_BARS or draw.law.family.labelled):
        return finished(_frequencies(model, draw, columns, prob), *notes)
    return finished(_distributions(columns), *notes)


def _varies_by_row(draw: Draw, observed: Array) -> bool:
    by_row = any(axis.kind == ROW for x in draw.law.expressions() for axis in x.axes)
    return by_row and len(observed) >= 30 and bool(np.ptp(observed))


def _columns(fitted: Fitted, draw: Draw) -> tuple[Columns, int]:
    """The first elements of the outcome, over the rows that count; and how many there are."""
    model = fitted.model
    feed, rows = data.feed_of(model, draw.symbol), row_axis(draw.axes)
    assert rows is not None
    own = tuple(axis for axis in feed.axes if axis != rows)
    counted = data.counted_rows(model, draw)
    observed = model.rows[draw.symbol].array((*own, rows))
    replicated = _replicated(fitted, draw, observed.size)
    replicated = replicated.transpose("chain", "draw", *map(dimension_name, (*own, rows)))
    draws = _codes(replicated.values, feed.labels)
    draws = draws.reshape(-1, *observed.shape)
    columns = {}
    for index in list(np.ndindex(shape_of(own)))[:MOST_PANELS]:
        labels = (model.coordinate(axis)[k] for axis, k in zip(own, index, strict=True))
        pair = (observed[index][counted], draws[:, *index][:, counted])
        columns[element_label(draw.name, labels)] = pair
    return columns, observed.size // rows.size


def _replicated(fitted: Fitted, draw: Draw, size: int) -> xr.DataArray:
    few = with_fewer_draws(fitted, min(max(_MOST_NUMBERS // size, _CURVES), 1000))
    group = with_groups(few, ["posterior_predictive"])["posterior_predictive"]
    return list(group.data_vars.values())[fitted.model.observed.index(draw)]


def _codes(values: Array, labels: tuple[Label, ...] | None) -> Array:
    """Positions among the labels, where the replicates hold labels that are numbers."""
    if labels is None or any(isinstance(label, str | bool) for label in labels):
        return values.astype(float)
    order = np.argsort(labels)
    return np.asarray(order[np.searchsorted(labels, values, sorter=order)], dtype=float)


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
    model: BoundModel, draw: Draw, observed: Array, replicated: Array, prob: float
) -> Any:
    tree = _tree(observed[None], replicated[:, None], [draw.name]).isel(outcome=0, drop=True)
    colour = {"color": COLOURS["posterior"]}
    collection = arviz_plots.plot_ppc_pava(
        tree,
        ci_prob=prob,
        visuals={"lines": colour, "credible_interval": dict(colour), "title": False},
        figure_kwargs={"figsize": (6.8, 5)},
    )
    event = literal(f"{draw.name} = {(data.feed_of(model, draw.symbol).labels or (1,))[-1]}")
    (axes,) = figure_of(collection).axes
    axes.set(xlabel=f"predicted probability of {event}", ylabel=f"share of rows with {event}")
    axes.plot([], [], **line_style("posterior", f"calibration, with a {percent(prob)} band"))
    axes.plot([], [], color="#808080", linestyle="--", label="perfect calibration")
    return collection


def _frequencies(model: BoundModel, draw: Draw, columns: Columns, prob: float) -> Any:
    labels = data.feed_of(model, draw.symbol).labels
    collection, axes = panels(list(columns), "outcome")
    for own, (title, (observed, replicated)) in zip(axes, columns.items(), strict=True):
        low, high = np.nanquantile(replicated, [0.002, 0.998])
        low = min(max(np.floor(low), observed.min() - _MOST_BARS / 2), observed.min())
        high = max(min(np.ceil(high), observed.max() + _MOST_BARS / 2), observed.max())
        values = np.arange(len(labels)) if labels else np.arange(low, high + 1)
        counts = np.array([(replicated == value).sum(axis=1) for value in values])
        lower, middle, upper = np.quantile(counts, sorted([0.5, *tails_of(prob)]), axis=1)
        seen = [(observed == value).sum() for value in values]
        own.bar(values, seen, color=COLOURS["data"], alpha=0.35, label="data")
        own.vlines(values, lower, upper, color=COLOURS["posterior"])
        legend = f"{_REPLICATED}: median, {percent(prob)} equal-tailed interval"
        own.plot(values, middle, **point_style("posterior", legend), markersize=4)
        own.set(xlabel=literal(title), ylabel="rows")
        own.xaxis.set_major_locator(MaxNLocator(integer=True))
        own.yaxis.set_major_locator(MaxNLocator(integer=True))
        if labels and len(labels) <= _MOST_BARS:
            texts = [literal(label, 16) for label in labels]
            own.set_xticks(values, texts, rotation=90 * (sum(map(len, texts)) > 50))
    return collection


def _survival(model: BoundModel, draw: Draw, columns: Columns) -> Any:
    """Kaplan–Meier curves, since some rows hold only a bound."""
    rows, censoring = row_axis(draw.axes), draw.substituted(model.rows).censoring
    assert rows is not None and censoring is not None
    flags = [op.largest(x, set(x.axes) - {rows}) for x in (censoring.left, censoring.right)]
    left, right = (flag.array((rows,))[data.counted_rows(model, draw)] > 0 for flag in flags)
    if left.any() and right.any():
        fix = 'Use kind="curve" or kind="comparison".'
        raise GenstoryError(
            f"{draw.name} is censored on both sides, so it has no Kaplan–Meier curve.", fix=fix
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
