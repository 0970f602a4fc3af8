"""Sample the level of an autoregressive series in units of its conditional spread.

As the slope nears 1 the series can stand in for the level, whose spread then widens into a funnel.
The series' filter gives that spread as a function of the slope and of the size of the steps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, symbol, symbols_in
from genstory.model.bound import Unknown
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.factors import Values
from genstory.plan.density.transforms import Transform
from genstory.plan.reparam.smoothing import Filter

_MOST_LEVELS = 2  # each costs a pass through the rows
_FUNNEL = 0.7  # the share of a precision that is left once the slope is half way to 1
_LEAST_SHARE = 1e-4  # of the precision at the reference, so that the spread stays finite


@dataclass(frozen=True, eq=False)
class Level:
    """The unknown's coordinate is `centre` plus `width` times the distance of a new one from it."""

    unknown: Unknown
    centre: Expression
    width: Expression  # in the symbols of unknowns that are no levels; 1 at the reference


def levels_of(
    filtered: Filter, density: Expression, plain: Mapping[Unknown, Transform], at: Values
) -> list[Level]:
    """Among the `plain` unknowns. `density` lacks the series' own line."""
    series = filtered.series
    spreading = set(symbols_in(filtered.information, series.slope, series.spread))
    is_concave = np.all(op.substitute(filtered.information, at).detail >= 0)
    alone = {u: t for u, t in plain.items() if set(symbols_in(t.value)) == {t.free}}
    if series.slope.is_constant or not is_concave or spreading - {u.symbol for u in alone}:
        return []
    nearer, levels = {**at, series.slope: (1 + op.substitute(series.slope, at)) / 2}, []
    used = set(symbols_in(filtered.pull, filtered.drift)) - spreading
    held = {x: value for x, value in at.items() if x not in spreading}
    for unknown, transform in alone.items():
        if unknown.symbol.axes or unknown.symbol not in used:
            continue
        centre = op.substitute(transform.inverse, at)
        precision = _precision(filtered, density, unknown, transform, held, at)
        here, there = (float(op.substitute(precision, x).detail) for x in (at, nearer))
        if 0 < there < _FUNNEL * here:
            width = 1 / op.sqrt(op.maximum(precision / here, 0) + _LEAST_SHARE)
            levels.append(Level(unknown, centre, width))
    return levels[:_MOST_LEVELS]


def _precision(
    filtered: Filter,
    density: Expression,
    unknown: Unknown,
    transform: Transform,
    held: Values,
    at: Values,
) -> Expression:
    """Of the unknown's coordinate with the series integrated out, in what is not `held`."""
    free, axes = transform.free, filtered.series.unknown.symbol.axes
    moving = {**held, unknown.symbol: transform.value}
    centre, weight = {free: op.substitute(transform.inverse, at)}, symbol(" weight", axes)

    def rate(x: Expression) -> Expression:
        along = gradients(op.contract(op.substitute(x, moving), weight, axes), [free])[0]
        return op.substitute(gradients(along, [weight])[0], centre)

    whole = op.substitute(density, {**at, **moving} if filtered.is_frozen else moving)
    slope = gradients(whole + transform.log_jacobian, [free])[0]
    own = -op.substitute(gradients(slope, [free])[0], centre)
    drift = rate(filtered.drift)
    pulled = filtered.pulled(rate(filtered.pull), drift)
    taken = filtered.variance * op.square(pulled) + drift * (
        2 * pulled - filtered.precision * drift
    )
    return own - op.total(filtered.share * taken, axes)


def rescaled(
    coordinates: Coordinates, density: Expression, levels: Sequence[Level]
) -> tuple[Coordinates, Expression]:
    """The coordinates and the density, with the Jacobian, after the change."""
    for level in levels:
        place, centre = coordinates.unknowns.index(level.unknown), level.centre
        free, width = coordinates.symbols[place], op.substitute(level.width, coordinates.values)
        change = {free: centre + width * (free - centre)}
        transforms = [
            replace(old, value=value, log_jacobian=slope)
            for old in coordinates.transforms
            for value, slope in [op.substitute_all([old.value, old.log_jacobian], change)]
        ]
        own = transforms[place]
        transforms[place] = replace(
            own,
            log_jacobian=own.log_jacobian + op.log(width),
            inverse=centre + (own.inverse - centre) / level.width,
        )
        coordinates = Coordinates(coordinates.unknowns, tuple(transforms))
        density = op.substitute(density, change) + op.log(width)
    return coordinates, density
