"""Each group's estimate from its own rows alone, and how far the story pulls it in."""

from dataclasses import replace
from typing import Any

import numpy as np

from genstory.algebra.axes import LABEL, Array, Axis
from genstory.algebra.expression import ZERO
from genstory.errors import GenstoryError, counted, listed
from genstory.figures.colours import COLOURS
from genstory.fitted import Fitted
from genstory.inference.point.estimate import estimate
from genstory.model.bound import BoundModel, Quantity, Unknown
from genstory.report.plots.canvas import Names, finished, literal, panels, point_style
from genstory.report.plots.data.values import typical_values
from genstory.report.tables.elements import all_draws, chosen
from genstory.report.tables.words import percent
from genstory.results import PointEstimate
from genstory.workflow.forward.options import tails_of

_MOST_LABELS = 60
_MOST_GROUPS = 2000


def shrinkage(fitted: Fitted, names: Names = None, prob: float = 0.95) -> Any:
    tails_of(prob)
    shown = _grouped(fitted, names)
    size = max(quantity.axes[0].size for quantity in shown)
    figsize = (min(max(7, 0.2 * size), 13), 1 + 3.6 * len(shown))
    collection, axes = panels([quantity.name for quantity in shown], across=1, figsize=figsize)
    alone: dict[Unknown, PointEstimate] = {}
    notes = ["A group's own MLE has no prior, and holds everything else at its posterior mean."]
    for quantity, own in zip(shown, axes, strict=True):
        (unknown,) = fitted.model.unknowns_in([quantity.value])
        if unknown not in alone:
            alone[unknown] = _unpooled(fitted, unknown, shown)
        notes += _panel(own, fitted, quantity, alone[unknown], prob)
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
    (own,) = (other for other in fixed.unknowns if other.symbol is unknown.symbol)
    variables = tuple(
        variable for variable in fixed.observed if own in fixed.unknowns_in(variable.inputs())
    )
    if len(fixed.unknowns_in([x for variable in variables for x in variable.inputs()])) > 1:
        fix = 'Use kind="forest".'
        raise GenstoryError(
            f"{unknown.name} shares its rows with unknowns that have no mean.", fix=fix
        )
    names = {q.name for q in shown if fitted.model.unknowns_in([q.value]) == (unknown,)}
    alone = replace(
        fixed,
        unknowns=(replace(own, is_latent=False),),
        variables=variables,
        definitions=tuple(quantity for quantity in fixed.definitions if quantity.name in names),
        penalty=ZERO,
    )
    return estimate(alone, "mle", None, fitted.settings.fast)


def _panel(
    axes: Any, fitted: Fitted, quantity: Quantity, alone: PointEstimate, prob: float
) -> list[str]:
    (axis,) = quantity.axes
    draws = np.asarray(all_draws(fitted, quantity.name)).reshape(-1, axis.size)
    own, errors = np.asarray(alone[quantity.name]), np.asarray(alone.se[quantity.name])
    lower, upper = np.quantile(draws, tails_of(prob), axis=0)
    order = np.argsort(-np.where(np.isnan(errors), np.inf, errors), kind="stable")
    places, pooled = np.argsort(order), draws.mean(axis=0)
    size, colour = (5 if axis.size <= _MOST_LABELS else 3), COLOURS["posterior"]
    axes.axhline(pooled.mean(), color=COLOURS["data"], linewidth=0.8, label="mean of the groups")
    axes.vlines(places, lower, upper, color=colour, alpha=0.25, linewidth=size * 0.8)
    label = f"posterior mean, {percent(prob)} equal-tailed interval"
    axes.plot(places, pooled, **point_style("posterior", label), markersize=size, zorder=4)
    finite = np.isfinite(own)
    beside = places - 0.35
    pulls = [beside[finite], places[finite]], [own[finite], pooled[finite]]
    axes.plot(*pulls, color=COLOURS["mle"], linewidth=0.7)
    style = point_style("mle", "MLE from the group's own rows")
    axes.plot(beside[finite], own[finite], **style, markersize=size)
    axes.set_xticks([])
    _infinite(axes, beside, own)
    if axis.size <= _MOST_LABELS:
        labels = [literal(fitted.model.coordinate(axis)[k], 18) for k in order]
        upright = sum(map(len, labels)) < 60
        axes.set_xticks(range(axis.size), labels, rotation=0 if upright else 90, size=8)
    title = f"{axis.name}, from the least precisely measured to the most"
    axes.set(xlabel=literal(title, 90), ylabel=literal(quantity.name))
    lacking = int(np.isnan(own).sum())
    note = f"{quantity.name} has no MLE of its own in {counted(lacking, 'group')}."
    return [note] if lacking else []


def _infinite(axes: Any, places: Array, own: Array) -> None:
    for end, marker, height in ((np.inf, "^", 1), (-np.inf, "v", 0)):
        if len(at := places[own == end]):
            style = point_style("mle", f"own MLE at {'+' if height else '−'}∞") | {"marker": marker}
            where = axes.get_xaxis_transform()
            axes.plot(at, np.full(len(at), height), **style, transform=where, clip_on=False)
