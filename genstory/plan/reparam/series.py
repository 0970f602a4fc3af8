"""A latent series whose steps may have no spread.

As written, its curvature loses all its digits when the steps are tiny beside the noise. As a
fixed path plus scaled departures, it loses them when the noise is tiny beside the steps. The two
integrals are equal, so each point takes the form that is sound there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axis
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ONE, ZERO, Expression, symbol, symbols_in
from genstory.library.families.continuous import NORMAL
from genstory.library.families.family import Distribution
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.factors import references
from genstory.plan.density.objective import Objective
from genstory.plan.reparam.noncentered import Standard


@dataclass(frozen=True, eq=False)
class Series:
    """x[t] ~ Normal(drift + slope*x[t-1], spread), with a first value that is flat."""

    unknown: Unknown
    variable: RandomVariable
    rows: Axis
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
    ):
        return None
    (rows,), arguments = x.axes, variable.distribution.arguments
    mean, spread = arguments["mu"], arguments["sigma"]
    step, lags, before = op.positions(rows), references(mean, [x]), symbol("before", x.axes)
    if len(lags) != 1 or np.any((variable.weight - (step > 0)).detail):
        return None
    line = op.substitute(mean, {lags[0]: before})
    slope, drift = gradients(line, [before])[0], op.substitute(line, {before: ZERO})
    is_last = not np.any((op.substitute(lags[0], {x: step}) - op.maximum(step - 1, 0)).detail)
    if not is_last or {before, x} & set(symbols_in(slope, spread)):
        return None
    return Series(unknown, variable, rows, drift, slope, spread)


def departures_form(model: BoundModel, unknown: Unknown) -> Standard | None:
    """For a series with a steady slope and spread: the first value, then the departures."""
    series, x = series_of(model, unknown), unknown.symbol
    if series is None or series.drift.axes or series.slope.axes or series.spread.axes:
        return None
    variable, rows, drift, slope = series.variable, series.rows, series.drift, series.slope
    step = op.positions(rows)
    earlier = op.maximum(step - 1, 0)
    source = symbol(f"{unknown.name} (departures)", x.axes)
    path = slope**step * op.take(source, {rows: 0})
    path = path + drift * op.cumulative((step > 0) * slope**earlier, rows)
    distribution = Distribution(
        NORMAL, {"mu": slope * ((step > 1) * op.take(source, {rows: earlier})), "sigma": ONE}
    )
    departures = replace(variable, symbol=source, value=source, distribution=distribution)
    return Standard(
        replace(unknown, name=source.detail, symbol=source),
        departures,
        path,
        series.spread * (step > 0),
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
