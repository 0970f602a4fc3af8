"""Sample a latent series in units of its conditional spread.

The data say of each value that log p ≈ pull·x − ½ information·x². A backward filter gathers what
all the later rows say, and then each value is its conditional mean given the one before, plus its
conditional spread times a free number. That is the non-centred form where the steps are small
beside the noise, and the centred one where they are large. The Jacobian is exact however rough
the approximation.
"""

from collections.abc import Collection, Iterable, Mapping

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


def smoothing(
    series: Series, density: Expression, at: Values, held: Values, ranges: Ranges
) -> Transform | None:
    """Fitted near values of all the unknowns, to a density that lacks the series' own line.

    `held` are the free numbers of the series before this one, which must play no part in it.
    """
    x, timeline, has_a_law = series.unknown.symbol, series.timeline, series.variable.weight
    information, pull = _evidence(op.substitute(density, held), x, at, ranges)
    drift, slope = has_a_law * series.drift, (timeline.depths > 0) * series.slope
    variance, last = op.where(has_a_law, op.square(series.spread), 1), symbol(" neighbour")
    backwards = timeline.reversed

    def along(way: Timeline, step: Expression) -> Expression:
        return recursion(way, [step], {last: (0, 1)})[0]

    # What the rows from each one on say of it.
    kept = op.square(backwards.lagged(slope)) * last / (1 + backwards.lagged(variance) * last)
    precision = along(backwards, information + kept)
    share = 1 / (has_a_law + variance * precision)
    is_informed = np.any(op.substitute(information, at).detail)
    if not (is_informed and np.isfinite(op.substitute(share, at).detail).all()):
        return None
    carried = slope * share
    offset = pull - backwards.lagged(carried * precision * drift)
    pulled = along(backwards, backwards.lagged(carried) * last + offset)

    centre, width = (drift + variance * pulled) * share, op.sqrt(variance * share)
    free = symbol(f"{series.unknown.name} (free)", x.axes)
    value = along(timeline, carried * last + (centre + width * free))
    inverse = (x - carried * timeline.lagged(x) - centre) / width
    return Transform(free, value, op.total(op.log(width), x.axes), inverse, ZERO)


def _evidence(
    density: Expression, x: Expression, at: Values, ranges: Ranges
) -> tuple[Expression, Expression]:
    """The information and the pull. Where the density is quadratic they are exact."""
    slope = gradients(density, [x])[0]
    information = -gradients(op.total(slope, x.axes), [x])[0]
    slope = op.substitute(slope, {x: at[x]})
    if x in symbols_in(information):
        at_reference = op.substitute(information, at).array(x.axes)
        information = constant(np.nan_to_num(at_reference, posinf=0.0, neginf=0.0), x.axes)
        slope = _linearised(slope, x.axes, at, ranges)
    information = op.maximum(information, 0)
    return information, slope + information * at[x]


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
