"""The tolerances that several modules share. One that a single module needs lives there."""

import numpy as np

EPSILON = float(np.finfo(float).eps)  # the relative spacing of doubles
TINY = 1e-300  # stands in for zero in a divisor or a log; its reciprocal is still finite
ROOT_TINY = 1e-150  # the same, for a number that will be squared

# On a log or logit scale, this far out is more than double precision can tell from the boundary.
LOG_SCALE_LIMIT = 45.0
# On such a scale, a curvature below this (a standard error above 4) may be that of a plateau.
PLATEAU_CURVATURE = 0.05


def rounding(value: float) -> float:
    """The least change in an objective of this size that means anything."""
    return 64 * EPSILON * max(abs(value), 1.0)
