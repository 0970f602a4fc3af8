"""A latent series whose steps may have no spread.

As written, its curvature loses all its digits when the steps are tiny beside the noise. As a
fixed path plus scaled departures, it loses them when the noise is tiny beside the steps. The two
integrals are equal, so each point takes the form that is sound there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array
from genstory.algebra.derivative import gradients
from genstory.algebra.dynamics.recursion import recursion
from genstory.algebra.dynamics.timeline import Timeline
from genstory.algebra.expression import (
    ONE,
    ZERO,
    Expression,
    constant,
    dependents,
    postorder,
    symbol,
    symbols_in,
)
from genstory.algebra.operation import ELEMENTWISE, Op
from genstory.library.families.continuous import NORMAL
from genstory.library.families.family import Distribution
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.factors import references
from genstory.plan.density.objective import Objective
from genstory.plan.reparam.noncentered import Standard


@dataclass(frozen=True, eq=False)
class Series:
    """x[t] ~ Normal(drift + slope*x[t-1], spread). A first value is flat, or has no slope."""

    unknown: Unknown
    variable: RandomVariable
    timeline: Timeline
    drift: Expression
    slope: Expression
    spread: Expression


def series_of(model: BoundModel, unknown: Unknown) -> Series | None:
    variable, x = model.variable_of(unknown), unknown.symbol
    is_plain = unknown.pins is None and model.ranges[x] == (-np.inf, np.inf) and len(x.axes) == 1
    if (
        variable is None
        or variable.distribution.family is not NORMAL
        or variable.value is not x
        or not is_plain
        or x.axes[0].kind != ROW
    ):
        return None
    timeline, arguments = model.timeline(x.axes[0]), variable.distribution.arguments
    mean, spread = arguments["mu"], arguments["sigma"]
    lags, before, later = references(mean, [x]), symbol("before", x.axes), timeline.depths > 0
    if not lags or np.any((variable.weight < later).detail):
        return None
    line = op.substitute(mean, dict.fromkeys(lags, before))
    slope, drift = gradients(line, [before])[0], op.substitute(line, {before: ZERO})
    places = op.substitute_all(lags, {x: op.positions(timeline.rows)})
    is_last = not any(np.any((place - timeline.earlier(1)).detail) for place in places)
    is_elementwise = all(
        y.operation in ELEMENTWISE for y in dependents([line], [before]) - {before}
    )
    if not (is_last and is_elementwise) or {before, x} & set(symbols_in(slope, spread)):
        return None
    return Series(unknown, variable, timeline, drift, slope, spread)


def _after_the_first(x: Expression, timeline: Timeline) -> Expression:
    """Without the first rows' own law."""
    for part in postorder([x]):
        test = part.arguments[0] if part.operation == Op.WHERE else x
        is_by_row = test.is_constant and test.axes == (timeline.rows,)
        if part is not test and is_by_row and np.array_equal(test.detail, timeline.depth == 0):
            return _after_the_first(op.substitute(x, {part: part.arguments[2]}), timeline)
    return x


def departures_form(model: BoundModel, unknown: Unknown) -> Standard | None:
    """For a series with a steady slope and spread: the first value, then the departures."""
    series, x = series_of(model, unknown), unknown.symbol
    if series is None:
        return None
    variable, timeline, rows = series.variable, series.timeline, series.timeline.rows
    parts = (series.drift, series.slope, series.spread)
    drift, slope, spread = (_after_the_first(part, timeline) for part in parts)
    if drift.axes or slope.axes or spread.axes:
        return None
    step, last = timeline.depths, symbol(" drifted")
    source = symbol(f"{unknown.name} (departures)", x.axes)
    path = slope**step * op.take(source, {rows: constant(timeline.first, (rows,))})
    path = path + drift * recursion(timeline, [(step > 0) * (slope * last + 1)], {last: (0, 1)})[0]
    mean = slope * ((step > 1) * op.take(source, {rows: timeline.earlier(1)}))
    has_a_law = variable.weight * (step < 1)
    arguments = {
        "mu": op.where(has_a_law, series.drift, mean),
        "sigma": op.where(has_a_law, series.spread, ONE),
    }
    distribution = Distribution(NORMAL, arguments)
    departures = replace(variable, symbol=source, value=source, distribution=distribution)
    return Standard(
        replace(unknown, name=source.detail, symbol=source), departures, path, spread * (step > 0)
    )


@dataclass(frozen=True, eq=False)
class EitherObjective:
    """Two forms of one objective; `choose` gives the place of the one to use at a point."""

    forms: tuple[Objective, ...]
    choose: Callable[[Array], int]

    @property
    def coordinates(self) -> Coordinates:
        return self.forms[0].coordinates

    @property
    def precision(self) -> float:
        return max(form.precision for form in self.forms)

    def value(self, point: Array) -> float:
        return self.forms[self.choose(point)].value(point)

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        return self.forms[self.choose(point)].value_and_gradient(point)

    def curvature(self, point: Array, basis: Array) -> Array:
        return self.forms[self.choose(point)].curvature(point, basis)
