"""Each group's estimate from its own rows alone, and how far the story pulls it in.

ArviZ's `plot_forest` draws the posteriors, and the unpooled estimates are mapped over it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection, visuals

from genstory.algebra.axes import LABEL, Array, Axis
from genstory.algebra.expression import ZERO
from genstory.errors import GenstoryError, counted, listed
from genstory.figures.canvas import add_curves, finished, panels, point_style, segments
from genstory.figures.colours import COLOURS
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.inference.point.estimate import estimate
from genstory.model.bound import BoundModel, Quantity, Unknown
from genstory.report.plots.data.selection import Names
from genstory.report.plots.data.values import typical_values
from genstory.report.plots.forest import plot_intervals
from genstory.report.tables.elements import all_draws, chosen
from genstory.report.tables.words import percent
from genstory.results import PointEstimate
from genstory.workflow.options import tails_of

_MOST_LABELS = 60
_MOST_GROUPS = 2000
_BESIDE = 0.35  # rows between a group's MLE and its posterior


@dataclass(frozen=True)
class _Groups:
    """One quantity's groups, from the least precisely measured to the most."""

    axis: Axis
    labels: list[object]
    draws: Array  # over chain, draw and group
    mles: Array

    @property
    def means(self) -> Array:
        return np.asarray(self.draws.mean(axis=(0, 1)))

    @property
    def mle_rows(self) -> Array:
        return np.arange(self.axis.size) - _BESIDE


def shrinkage(fitted: Fitted, names: Names = None, prob: float = 0.95) -> Any:
    tails_of(prob)
    shown = _grouped(fitted, names)
    unpooled: dict[Unknown, PointEstimate] = {}
    tables = {}
    for quantity in shown:
        (unknown,) = fitted.model.unknowns_in([quantity.value])
        if unknown not in unpooled:
            unpooled[unknown] = _unpooled(fitted, unknown, shown)
        tables[quantity.name] = _sorted_groups(fitted, quantity, unpooled[unknown])
    most = max(groups.axis.size for groups in tables.values())
    size = 5 if most <= _MOST_LABELS else 3
    height = float(np.clip(2 + 0.15 * most, 4.6, 11)) if most <= _MOST_LABELS else 8
    collection, _ = panels(list(tables), across=3, figsize=(max(7, 4.4 * len(tables)), height))
    if most <= _MOST_LABELS:
        collection = _plot_posteriors(collection, tables, prob, size)
    else:
        _add_many_posteriors(collection, tables, prob, size)
    _add_centres(collection, tables)
    _add_unpooled(collection, tables, size)
    notes = ["A group's own MLE has no prior, and holds everything else at its posterior mean."]
    for name, groups in tables.items():
        _format_axes(collection.get_viz("plot", parameter=name), name, groups)
        if lacking := int(np.isnan(groups.mles).sum()):
            notes.append(f"{name} has no MLE of its own in {counted(lacking, 'group')}.")
    return finished(collection, *notes)


def _grouped(fitted: Fitted, names: Names) -> list[Quantity]:
    model = fitted.model
    able = [
        q for q in model.reported if _is_grouped(model, q) and all_draws(fitted, q.name) is not None
    ]
    if names is None:
        latent = [q for q in able if model.unknowns_in([q.value])[0].is_latent]
        indexed = [q for q in able if _is_indexed(model, q.axes[0])]
        shown = (latent or indexed)[:3]
    else:
        wanted = dict.fromkeys(element.name for element in chosen(model, names))
        shown = [quantity for quantity in able if quantity.name in wanted]
        shown = shown if len(shown) == len(wanted) else []
    if not shown:
        others = f"Choose among {listed(q.name for q in able)}, or use" if able else "Use"
        raise GenstoryError(
            f"shrinkage needs one continuous value with a ~ line for each of at most "
            f"{_MOST_GROUPS:,} groups, as in a[county] ~ Normal(m, tau).",
            fix=f'{others} kind="forest".',
        )
    return shown


def _is_indexed(model: BoundModel, axis: Axis) -> bool:
    return any(data_input.labels == model.coordinate(axis) for data_input in model.data_inputs)


def _is_grouped(model: BoundModel, quantity: Quantity) -> bool:
    sources = model.unknowns_in([quantity.value])
    if len(quantity.axes) != 1 or len(sources) != 1 or quantity.axes[0].size > _MOST_GROUPS:
        return False
    (unknown,) = sources
    variable = model.variable_of(unknown)
    used = any(unknown in model.unknowns_in(other.inputs()) for other in model.observed)
    plain = (
        unknown.support.kind == "real"
        and variable is not None
        and variable.distribution.family.proper
    )
    series = variable is not None and unknown in model.unknowns_in(variable.inputs())
    return plain and used and not series and (unknown.is_latent or quantity.axes[0].kind == LABEL)


def _unpooled(fitted: Fitted, unknown: Unknown, shown: list[Quantity]) -> PointEstimate:
    model = fitted.model.filled
    held = {s: x for s, x in typical_values(fitted).items() if s is not unknown.symbol}
    fixed = model.substituted(held)
    (free,) = (other for other in fixed.unknowns if other.symbol is unknown.symbol)
    variables = tuple(
        variable for variable in fixed.observed if free in fixed.unknowns_in(variable.inputs())
    )
    if len(fixed.unknowns_in([x for variable in variables for x in variable.inputs()])) > 1:
        fix = 'Use kind="forest".'
        raise GenstoryError(
            f"{unknown.name} shares its rows with unknowns that have no mean.", fix=fix
        )
    names = {q.name for q in shown if fitted.model.unknowns_in([q.value]) == (unknown,)}
    alone = replace(
        fixed,
        unknowns=(replace(free, is_latent=False),),
        variables=variables,
        definitions=tuple(quantity for quantity in fixed.definitions if quantity.name in names),
        penalty=ZERO,
    )
    return estimate(alone, "mle", None, fitted.settings.fast)


def _sorted_groups(fitted: Fitted, quantity: Quantity, unpooled: PointEstimate) -> _Groups:
    (axis,) = quantity.axes
    errors, labels = np.asarray(unpooled.se[quantity.name]), fitted.model.coordinate(axis)
    order = np.argsort(-np.where(np.isnan(errors), np.inf, errors), kind="stable")
    draws, mles = np.asarray(all_draws(fitted, quantity.name)), np.asarray(unpooled[quantity.name])
    return _Groups(axis, [labels[place] for place in order], draws[..., order], mles[order])


def _posterior_styles(prob: float, size: float) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of an interval and of a mean."""
    colour, label = COLOURS["posterior"], f"posterior mean, {percent(prob)} equal-tailed interval"
    interval = {"color": colour, "alpha": 0.25, "width": 0.8 * size, "solid_capstyle": "butt"}
    return interval, {"color": colour, "zorder": 4, "label": label}


def _plot_posteriors(layout: Any, tables: dict[str, _Groups], prob: float, size: float) -> Any:
    most = max(groups.axis.size for groups in tables.values())
    each = [xr.DataArray(t.draws, dims=["chain", "draw", "row"]) for t in tables.values()]
    padded = [draws.pad(row=(0, most - draws.sizes["row"])) for draws in each]
    draws = xr.concat(padded, "parameter").rename("value")
    draws = draws.assign_coords(parameter=list(tables), row=np.arange(most))
    collection = PlotCollection(
        draws.to_dataset(), layout.viz, backend=layout.backend, aes={"y": ["row"]}, y=range(most)
    )
    interval, mean = _posterior_styles(prob, size)
    plot_intervals(
        collection,
        xr.DataTree.from_dict({"posterior": collection.data}),
        draws.quantile(tails_of(prob), ["chain", "draw"], skipna=False),
        draws.mean(["chain", "draw"], skipna=False),
        twig=interval,
        point_estimate=mean | {"facecolor": mean["color"], "size": size**2},
    )
    return collection


def _add_many_posteriors(
    collection: Any, tables: dict[str, _Groups], prob: float, size: float
) -> None:
    """The same as one artist a panel. `plot_forest` makes two a row, which takes seconds."""
    intervals, means = {}, {}
    for name, groups in tables.items():
        rows = np.arange(groups.axis.size)
        lower, upper = np.quantile(groups.draws, tails_of(prob), axis=(0, 1))
        intervals[name] = (segments(lower, upper), segments(rows, rows))
        means[name] = (groups.means, rows)
    interval, mean = _posterior_styles(prob, size)
    add_curves(collection, "twig", intervals, **interval)
    add_curves(
        collection, "point_estimate", means, **point_style("posterior") | mean, markersize=size
    )


def _add_centres(collection: Any, tables: dict[str, _Groups]) -> None:
    means = [groups.means.mean() for groups in tables.values()]
    centres = xr.DataArray(means, {"parameter": list(tables)}, name="value")
    style = {"color": COLOURS["data"], "width": 0.8, "label": "mean of the groups"}
    collection.map(visuals.vline, "mean", data=centres, ignore_aes="all", **style)


def _add_unpooled(collection: Any, tables: dict[str, _Groups], size: float) -> None:
    marks, pulls = {}, {}
    for name, groups in tables.items():
        finite = np.isfinite(groups.mles)
        mles, rows = groups.mles[finite], groups.mle_rows[finite]
        marks[name] = (mles, rows)
        pulls[name] = (segments(mles, groups.means[finite]), segments(rows, rows + _BESIDE))
    add_curves(collection, "pull", pulls, color=COLOURS["mle"], linewidth=0.7)
    style = point_style("mle", "MLE from the group's own rows")
    add_curves(collection, "mle", marks, **style, markersize=size)


def _format_axes(axes: Any, name: str, groups: _Groups) -> None:
    count = groups.axis.size
    title = f"{literal(groups.axis.name, 20)}, the least precise at the top"
    axes.set(xlabel=literal(name), yticks=[], ylim=(1.01 * count - 0.5, -0.01 * count - 0.8))
    axes.set_ylabel(title)
    if count <= _MOST_LABELS:
        axes.set_yticks(range(count), [literal(label, 18) for label in groups.labels], size=8)
    for end, marker, side in ((np.inf, ">", 1), (-np.inf, "<", 0)):
        if len(rows := groups.mle_rows[groups.mles == end]):
            style = point_style("mle", f"MLE at {'+' if side else '−'}∞") | {"marker": marker}
            where = axes.get_yaxis_transform()
            axes.plot(np.full(len(rows), side), rows, **style, transform=where, clip_on=False)
