"""Contours of the likelihood and of the prior over two parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis, shape_of, size_of
from genstory.algebra.expression import Expression, constant
from genstory.figures.canvas import line_style
from genstory.figures.colours import COLOURS, LINES
from genstory.fitted import Fitted
from genstory.model.blocks import involved
from genstory.model.bound import BoundModel
from genstory.model.density import total_density
from genstory.report.plots.data.densities import Densities
from genstory.report.plots.data.values import estimate_values, evaluated, typical_values
from genstory.report.tables.elements import Element
from genstory.workflow.forward.values import Values

_FALLS = -np.log1p(-np.array([0.99, 0.9, 0.5]))  # nats, bounding likelihood-ratio regions
_FLAT = 1e-9  # relative; a log density that varies less shows only rounding


def add_contours(axes: Any, fitted: Fitted, pair: Sequence[Element]) -> list[str]:
    """Draws what can be drawn, and returns notes on it."""
    densities = Densities(fitted)
    model = densities.model
    unknowns = [u for u in map(densities.unknown, pair) if u in model.parameters and u]
    if len(unknowns) < 2 or any(u.support.kind not in ("real", "ordered") for u in unknowns):
        return ["Contours are drawn only for two continuous parameters that can move freely."]
    held = typical_values(fitted) | estimate_values(model, fitted.mle)
    rows = sum(size_of(variable.axes) for variable in model.observed)
    count = 15 if model.latents else 21 if rows > 20_000 else 61
    grids = [np.linspace(low, high, count) for low, high in (axes.get_xlim(), axes.get_ylim())]
    along = Axis(BATCH, "grid", count)
    lines = [
        _moved(densities, held, pair, (constant(grids[0], (along,)), constant(y))) for y in grids[1]
    ]
    likelihood = np.array([_likelihood(densities, values, unknowns, along) for values in lines])
    symbols = {unknown.symbol for unknown in unknowns}
    priors = [
        variable
        for variable in model.variables
        if not variable.is_observed and variable.symbol in symbols
    ]
    total = op.add_all(total_density(variable, {}) for variable in priors)
    prior = np.array([_along(total, values, along) for values in lines])
    notes = []
    if _varies(likelihood):
        top = likelihood[np.isfinite(likelihood)].max()
        _contour(axes, grids, likelihood, top - _FALLS, "likelihood")
        notes.append(
            "The likelihood contours are at 50%, 10% and 1% of its greatest value in view."
        )
    if _varies(prior):
        levels = np.quantile(prior[np.isfinite(prior)], [0.2, 0.5, 0.75, 0.93])
        _contour(axes, grids, prior, np.unique(levels), "prior")
    if sum(size_of(u.axes) for u in densities.model.parameters) > 2:
        notes.append(
            "Other parameters are held at their MLE, or failing that their posterior mean."
        )
    return notes


def _moved(
    densities: Densities, held: Values, pair: Sequence[Element], places: Sequence[Expression]
) -> Values:
    values = dict(held)
    for element, place in zip(pair, places, strict=True):
        unknown = densities.unknown(element)
        assert unknown is not None
        mask = np.zeros(shape_of(unknown.axes))
        mask[element.index] = 1
        chosen = constant(mask, unknown.axes)
        values[unknown.symbol] = chosen * place + (1 - chosen) * values[unknown.symbol]
    return values


def _along(x: Expression, values: Values, along: Axis) -> Array:
    array = evaluated(x, values, (along,))
    return np.full(along.size, np.nan) if array is None else array


def _likelihood(
    densities: Densities, values: Values, unknowns: Sequence[Any], along: Axis
) -> Array:
    parts: dict[BoundModel | None, None] = {densities.block_of(u.symbol): None for u in unknowns}
    total = np.zeros(along.size)
    for block in filter(None, parts):
        if not block.latents and all(variable.missing.equals(0) for variable in block.observed):
            used = (variable for variable in block.observed if involved(block, variable))
            total += _along(
                op.add_all(total_density(variable, {}) for variable in used), values, along
            )
        elif surface := densities.surface(block):
            objective = surface.objective
            for place in range(along.size):
                one = {symbol: op.take(x, {along: place}) for symbol, x in values.items()}
                point = objective.coordinates.point_of(one)
                total[place] += objective.value(point) if np.isfinite(point).all() else np.nan
        else:
            total += np.nan
    return total


def _varies(surface: Array) -> bool:
    finite = surface[np.isfinite(surface)]
    return finite.size > 0 and bool(np.ptp(finite) > _FLAT * (1 + np.abs(finite).max()))


def _contour(axes: Any, grids: Sequence[Array], surface: Array, levels: Array, name: str) -> None:
    style = {"colors": COLOURS[name], "linestyles": LINES[name], "linewidths": 1.4}
    axes.contour(*grids, np.ma.masked_invalid(surface), levels, **style)
    axes.plot([], [], **line_style(name))
