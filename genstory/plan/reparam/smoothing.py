"""Sample a latent series in units of its conditional spread.

The data say of each value that log p ≈ pull·x − ½ information·x². A backward filter gathers what
all the later rows say, and then each value is its conditional mean given the one before, plus its
conditional spread times a free number. That is the non-centred form where the steps are small
beside the noise, and the centred one where they are large. The Jacobian is exact however rough
the approximation.
"""

from collections.abc import Callable, Collection

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axis
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, constant, symbol, symbols_in
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.factors import Values
from genstory.plan.density.transforms import Transform
from genstory.plan.reparam.series import Series, series_of

type Map = tuple[Expression, ...]  # the coefficients of a function, for each row

_LONGEST = 5_000  # rows; the filters' work grows as n log n
_BEFORE, _AFTER = -1, 1


def lone_series(model: BoundModel, effects: Collection[Unknown]) -> Series | None:
    """The model's series, if it has just one, and no bound or effect rests on it."""
    candidates = [series for unknown in model.latents if (series := series_of(model, unknown))]
    inputs = [
        x for variable in map(model.variable_of, effects) if variable for x in variable.inputs()
    ]
    ends = [end for u in model.unknowns for end in (u.support.lower, u.support.upper)]
    if len(candidates) != 1 or candidates[0].unknown in model.unknowns_in([*inputs, *ends]):
        return None
    return (
        candidates[0]
        if candidates[0].rows.size <= _LONGEST and not candidates[0].variable.truncation
        else None
    )


def smoothing(series: Series, density: Expression, at: Values) -> Transform | None:
    """Fitted near values of all the unknowns, to a density that lacks the series' own line."""
    x, rows = series.unknown.symbol, series.rows
    information, pull = _evidence(density, x, at)
    if not np.any(op.substitute(information, at).detail):
        return None
    later = op.positions(rows) > 0
    drift, slope = later * series.drift, later * series.slope
    variance = op.square(series.spread)

    # What the rows from each one on say of it.
    next_slope, next_variance = (_shifted(part, rows, _AFTER) for part in (slope, variance))
    step = (information * next_variance + op.square(next_slope), information, next_variance)
    precision = _composed(step, _fractions, rows, _AFTER)
    share = 1 / (later + op.where(later, variance, 1) * precision)
    carried = slope * share
    offset = pull - _shifted(carried * precision * drift, rows, _AFTER)
    pulled = _composed((_shifted(carried, rows, _AFTER), offset), _lines, rows, _AFTER)

    conditional_variance = op.where(later, variance, 1) * share
    centre, width = drift * share + conditional_variance * pulled, op.sqrt(conditional_variance)
    free = symbol(f"{series.unknown.name} (free)", x.axes)
    value = _composed((carried, centre + width * free), _lines, rows, _BEFORE)
    inverse = (x - carried * _shifted(x, rows, _BEFORE) - centre) / width
    return Transform(free, value, op.total(op.log(width), x.axes), inverse, ZERO)


def _evidence(density: Expression, x: Expression, at: Values) -> tuple[Expression, Expression]:
    """The information and the pull. Where the density is quadratic they are exact."""
    slope = gradients(density, [x])[0]
    information = -gradients(op.total(slope, x.axes), [x])[0]
    if x in symbols_in(information):
        at_reference = op.substitute(information, at).array(x.axes)
        information = constant(np.nan_to_num(at_reference, posinf=0.0, neginf=0.0), x.axes)
    information = op.maximum(information, 0)
    return information, op.substitute(slope, {x: at[x]}) + information * at[x]


def _shifted(x: Expression, rows: Axis, by: int) -> Expression:
    """Each row gets the value that many rows on, or zero if there is none."""
    place = op.positions(rows) + by
    inside = (place >= 0) * (place < rows.size)
    return op.where(inside, op.take(x, {rows: place * inside}), 0)


def _composed(maps: Map, join: Callable[[Map, Map], Map], rows: Axis, way: int) -> Expression:
    """Each row's function of its neighbour's result, for all rows at once, by doubling.

    A map's second coefficient is its value at zero, which is the result once no neighbour is left.
    """
    for level in range((rows.size - 1).bit_length()):
        maps = join(maps, tuple(_shifted(part, rows, way << level) for part in maps))
    return maps[1]


def _lines(outer: Map, inner: Map) -> Map:
    """(a, b) stands for a·x + b."""
    return outer[0] * inner[0], outer[0] * inner[1] + outer[1]


def _fractions(outer: Map, inner: Map) -> Map:
    """(a, b, c) stands for (a·x + b) / (c·x + 1)."""
    (a, b, c), (d, e, f) = outer, inner
    under = c * e + 1
    return (a * d + b * f) / under, (a * e + b) / under, (c * d + f) / under
