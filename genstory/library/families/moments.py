"""The mean of a distribution that has no formula for it, from its density."""

import numpy as np
from scipy import special

from genstory.algebra.axes import BATCH, Array, Axes, Axis, ordered
from genstory.algebra.expression import Expression, constant, symbol
from genstory.algebra.program import Program
from genstory.library.families.family import Distribution
from genstory.library.families.sampling import draw

_PILOTS = Axis(BATCH, "pilot", 16)  # draws, which only say where the mass is
_STEPS, _STEP = np.linspace(-5, 5, 161, retstep=True)  # in asinh of the pilots' sds
_MOST_COUNTS = 5000
_UNSUMMED, _LOST = 1e-10, 1e-5  # shares of the mass: left out of a sum, and missed by an integral


@np.errstate(all="ignore")
def numerical_mean(distribution: Distribution) -> Expression:
    """NaN where the mass that is found is not all of it, or a tail still adds to the mean."""
    axes = ordered(*(x.axes for x in distribution.arguments.values()))
    x = symbol("a value", axes)
    program = Program([x], [distribution.log_density(x, {})])
    lower, upper = (np.array(end.array(axes)) for end in distribution.bounds())

    def density(values: Array) -> Array:
        return np.nan_to_num(np.exp(program(values)[0]), posinf=0.0)

    total, mass, last = (np.zeros(lower.shape) for _ in range(3))
    if distribution.is_discrete:
        for count in range(_MOST_COUNTS if np.isfinite(lower).all() else 0):
            weight = density(lower + count)
            total, mass = total + weight * (lower + count), mass + weight
            if np.all(mass > 1 - _UNSUMMED):
                break
        return constant(np.where(mass > 1 - _UNSUMMED, total, np.nan), axes)
    centre, spread = _bulk(distribution, axes, lower, upper)
    for step in _STEPS:
        values, slopes = _from_line(centre + spread * np.sinh(step), lower, upper)
        inside = (lower < values) & (values < upper)
        weight = np.where(inside, density(values) * slopes * spread * np.cosh(step) * _STEP, 0)
        term = np.where(weight > 0, weight * values, 0)
        total, mass = total + term, mass + weight
        last = np.maximum(last, abs(term)) if abs(step) == _STEPS[-1] else last
    # A hurdle's mass at zero adds nothing to the mean.
    has_all = (abs(mass - 1) < _LOST) | ((lower == 0) & (abs(mass + density(lower) - 1) < _LOST))
    return constant(
        np.where(has_all & (last <= _LOST * (abs(total) + spread)), total, np.nan), axes
    )


def _bulk(
    distribution: Distribution, axes: Axes, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """The centre and the spread on the whole line."""
    every = (_PILOTS, *axes)
    pilots = draw(distribution, every, np.random.default_rng(0)).array(every)
    above, below = np.log(pilots - lower), np.log(upper - pilots)
    on_line = np.where(lower > -np.inf, above, 0) - np.where(upper < np.inf, below, 0)
    on_line = np.ma.masked_invalid(np.where(np.isinf(lower) & np.isinf(upper), pilots, on_line))
    spread = np.ma.filled(on_line.std(axis=0), 0.0)
    return np.ma.filled(on_line.mean(axis=0), 0.0), np.where(spread > 0, spread, 1.0)


def _from_line(z: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The values in the support, and their slopes."""
    share, width = special.expit(z), upper - lower
    cases = [np.isfinite(width), np.isfinite(lower), np.isfinite(upper)]
    values = np.select(cases, [lower + width * share, lower + np.exp(z), upper - np.exp(-z)], z)
    return values, np.select(cases, [width * share * special.expit(-z), np.exp(z), np.exp(-z)], 1.0)
