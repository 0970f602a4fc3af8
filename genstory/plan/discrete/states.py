"""The values that a discrete unknown can take."""

from math import inf

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.expression import constant
from genstory.algebra.ranges import value_range
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.factors import Intractable

MOST_STATES = 200_000
_TAIL = 1e-12  # of a known prior, outside the window
_WIDEST_WINDOW = 20_000


def _ends(model: BoundModel, unknown: Unknown) -> tuple[float, float]:
    support = unknown.support
    lower = value_range(support.lower, model.ranges)[0]
    upper = value_range(support.upper, model.ranges)[1]
    return float(np.ceil(lower)), float(np.floor(upper))


def is_windowed(model: BoundModel, unknown: Unknown) -> bool:
    """Whether `states_of` leaves out some values, since they have no end."""
    return not np.isfinite(_ends(model, unknown)).all()


def _prior_reach(model: BoundModel, unknown: Unknown) -> float:
    """The far quantile of a prior that has no unknown in it; else zero."""
    variable = model.variable_of(unknown)
    if (
        variable is None
        or not variable.distribution.has_tails
        or model.unknowns_in(variable.inputs())
    ):
        return 0.0
    for end in np.unique(np.geomspace(8, _WIDEST_WINDOW, 36).round()):
        if value_range(variable.distribution.log_sf(constant(end)))[1] < np.log(_TAIL):
            return float(end)
    return _WIDEST_WINDOW


def _largest_count(model: BoundModel) -> float:
    counts = (d.value for d in model.observed if d.distribution.is_discrete and d.value.is_constant)
    return max((value_range(count)[1] for count in counts), default=0.0)


def states_of(model: BoundModel, unknown: Unknown) -> Array:
    """The whole numbers in the support, rising. Takes a filled model.

    An endless support is cut to a window that holds a known prior's mass, and that goes at least
    100 beyond five times the largest count in the data.
    """
    lower, upper = _ends(model, unknown)
    width = min(5 * _largest_count(model) + 100, _WIDEST_WINDOW)
    if lower == -inf:
        lower = min(upper, 0) - width
    if upper == inf:
        upper = max(max(lower, 0) + width, _prior_reach(model, unknown))
    if upper - lower >= MOST_STATES:
        raise Intractable(
            f"{unknown.name} has {upper - lower + 1:,.0f} values, and at most {MOST_STATES:,} "
            "can be gone through. Narrow its prior, or give it a continuous one."
        )
    return np.arange(int(lower), int(upper) + 1)
