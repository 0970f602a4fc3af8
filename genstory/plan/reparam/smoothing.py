"""Sample a latent series in units of its conditional spread.

The data say of each value that log p ≈ pull·x − ½ information·x². A backward filter gathers what
all the later rows say, and then each value is its conditional mean given the one before, plus its
conditional spread times a free number. That is the non-centred form where the steps are small
beside the noise, and the centred one where they are large. The Jacobian is exact however rough
the approximation.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes
from genstory.algebra.derivative import gradients
from genstory.algebra.dynamics.recursion import recursion
from genstory.algebra.dynamics.timeline import Timeline
from genstory.algebra.expression import ZERO, Expression, constant, symbol, symbols_in
from genstory.algebra.intervals import Range
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.factors import Values
from genstory.plan.density.transforms import Transform
from genstory.plan.reparam.series import Series, series_of

type Ranges = Mapping[Expression, Range]

_LAST = symbol(" neighbour")


def latent_series(model: BoundModel, effects: Collection[Unknown]) -> list[Series]:
    """Those on which no bound or effect rests, each before the series that its line uses."""
    lines = (variable for variable in map(model.variable_of, effects) if variable)
    ends = [end for u in model.unknowns for end in (u.support.lower, u.support.upper)]
    needed = model.unknowns_in([*(x for variable in lines for x in variable.inputs()), *ends])
    candidates = (series_of(model, unknown) for unknown in model.latents if unknown not in needed)
    left, chosen = [s for s in candidates if s and not s.variable.truncation], list[Series]()

    def uses(series: Series, others: Iterable[Series]) -> bool:
        used = model.unknowns_in(series.variable.inputs())
        return any(other is not series and other.unknown in used for other in others)

    while left:
        series = min(left, key=lambda one: sum(uses(other, [one]) for other in left))
        left.remove(series)
        chosen += [] if uses(series, chosen) else [series]
    return chosen


@dataclass(frozen=True, eq=False)
class Filter:
    """What the rows from each one on say of it, given what each says alone."""

    series: Series
    information: Expression
    pull: Expression
    is_frozen: bool  # whether the information is that at one point, as the density is no quadratic

    @property
    def drift(self) -> Expression:
        return self.series.variable.weight * self.series.drift

    @cached_property
    def slope(self) -> Expression:
        return (self.series.timeline.depths > 0) * self.series.slope

    @cached_property
    def variance(self) -> Expression:
        return op.where(self.series.variable.weight, op.square(self.series.spread), 1)

    @cached_property
    def precision(self) -> Expression:
        back = self.series.timeline.reversed
        kept = op.square(back.lagged(self.slope)) * _LAST / (1 + back.lagged(self.variance) * _LAST)
        return _along(back, op.maximum(self.information, 0) + kept)

    @cached_property
    def share(self) -> Expression:
        return 1 / (self.series.variable.weight + self.variance * self.precision)

    def pulled(self, pull: Expression, drift: Expression) -> Expression:
        """It is linear in both."""
        back, carried = self.series.timeline.reversed, self.slope * self.share
        offset = pull - back.lagged(carried * self.precision * drift)
        return _along(back, back.lagged(carried) * _LAST + offset)

    @cached_property
    def transform(self) -> Transform:
        x, timeline, share = self.series.unknown.symbol, self.series.timeline, self.share
        centre = (self.drift + self.variance * self.pulled(self.pull, self.drift)) * share
        width, carried = op.sqrt(self.variance * share), self.slope * share
        free = symbol(f"{self.series.unknown.name} (free)", x.axes)
        value = _along(timeline, carried * _LAST + (centre + width * free))
        inverse = (x - carried * timeline.lagged(x) - centre) / width
        return Transform(free, value, op.total(op.log(width), x.axes), inverse, ZERO)


def _along(way: Timeline, step: Expression) -> Expression:
    return recursion(way, [step], {_LAST: (0, 1)})[0]


def filter_of(series: Series, density: Expression, at: Values, ranges: Ranges) -> Filter | None:
    """Fitted near values of all the unknowns, to a density that lacks the series' own line.

    Where the density is quadratic, it is exact.
    """
    x = series.unknown.symbol
    slope = gradients(density, [x])[0]
    information = -gradients(op.total(slope, x.axes), [x])[0]
    slope, is_frozen = op.substitute(slope, {x: at[x]}), x in symbols_in(information)
    if is_frozen:
        at_reference = op.substitute(information, at).array(x.axes)
        information = constant(np.nan_to_num(at_reference, posinf=0.0, neginf=0.0), x.axes)
        slope = _linearised(slope, x.axes, at, ranges)
    found = Filter(series, information, slope + op.maximum(information, 0) * at[x], is_frozen)
    is_informed = np.any(op.substitute(information, at).detail > 0)
    return (
        found if is_informed and np.isfinite(op.substitute(found.share, at).detail).all() else None
    )


def _linearised(slope: Expression, axes: Axes, at: Values, ranges: Ranges) -> Expression:
    """In the other unknowns, or in their logs if they are scales.

    An intercept and the series trade a constant at no cost. With the information held still, only
    a pull that is linear in the intercept moves the series back by just as much.
    """
    sources, weight = [x for x in symbols_in(slope) if x in ranges], symbol(" weight", axes)
    rates = op.substitute_all(gradients(op.contract(slope, weight, axes), sources), at)
    scales = {x for x in sources if ranges[x][0] >= 0 and np.all(at[x].detail > 0)}
    moves = (at[x] * op.log(x / at[x]) if x in scales else x - at[x] for x in sources)
    pairs = zip(sources, rates, moves, strict=True)
    change = op.add_all(op.contract(rate, move, x.axes) for x, rate, move in pairs)
    return op.substitute(slope, at) + gradients(change, [weight])[0]
