"""A quadratic with a penalty on absolute values, minimised with exact zeros.

A sweep of coordinate descent (Friedman et al. 2007) finds which are zero, and a solve on the rest
does what would take it thousands of sweeps between correlated columns.
"""

import numpy as np
from scipy import linalg

from genstory.algebra.axes import Array

_MOST_ROUNDS = 200
_MOST_SOLVES = 10  # after one sweep
_RIDGE = 1e-11  # beside a unit diagonal; it lets a solve go on among dependent columns
_SETTLED = 0.1  # of the largest violation of optimality at the start
_SHARES = 0.5 ** np.arange(4)


def lasso_step(matrix: Array, slopes: Array, penalties: Array, start: Array) -> Array:
    """The d that maximises slopes·d − dᵀ·matrix·d/2 − penalties·|start + d|.

    The matrix is semidefinite, and has a positive diagonal.
    """
    units = np.sqrt(matrix.diagonal())
    matrix, slopes, penalties = matrix / units / units[:, None], slopes / units, penalties / units
    point = start * units
    enough = _SETTLED * violations(slopes, penalties, point).max(initial=0.0)
    for _ in range(_MOST_ROUNDS):
        missed = violations(slopes, penalties, point)
        if missed.max(initial=0.0) <= max(enough, _RIDGE * 1e-3 * penalties.max(initial=0.0)):
            break
        for k in np.flatnonzero((missed > enough) & (point == 0)).tolist():
            if (excess := abs(slopes[k]) - penalties[k]) > 0:
                point[k] = excess if slopes[k] > 0 else -excess
                slopes -= point[k] * matrix[k]
        for _ in range(_MOST_SOLVES):
            if _on_the_face(matrix, slopes, penalties, point):
                break
        else:
            _sweep(matrix, slopes, penalties, point)
    return np.where(point == 0, -start, point / units - start)


def violations(slopes: Array, penalties: Array, point: Array) -> Array:
    """How far each slope of the smooth part is from what optimality asks."""
    at_zero = np.maximum(np.abs(slopes) - penalties, 0.0)
    return np.asarray(np.where(point == 0, at_zero, np.abs(slopes - penalties * np.sign(point))))


def _sweep(matrix: Array, slopes: Array, penalties: Array, point: Array) -> None:
    for k in np.flatnonzero(point).tolist():
        free = point[k] + slopes[k]
        new = max(abs(free) - penalties[k], 0.0) * (1 if free > 0 else -1)
        slopes -= (new - point[k]) * matrix[k]
        point[k] = new


def _on_the_face(matrix: Array, slopes: Array, penalties: Array, point: Array) -> bool:
    """Moves the point towards the best one with its signs, and says whether it got there."""
    (free,) = point.nonzero()
    here, own = point[free], matrix[np.ix_(free, free)]
    pull = slopes[free] - penalties[free] * np.sign(here)
    ridged = own + _RIDGE * np.eye(len(free))
    try:
        move = linalg.cho_solve(linalg.cho_factor(ridged, check_finite=False), pull)
    except linalg.LinAlgError:
        return False
    crosses = (here + move) * here < 0
    reach = np.where(crosses, -here / np.where(crosses, move, 1.0), np.inf)
    first = min(reach.min(initial=np.inf), 1.0)
    # To the first zero is sure to gain. Further, with those that cross held at zero, may gain more.
    trials = [np.where(reach <= share, -here, share * move) for share in (first, *_SHARES)]
    best = max(trials if crosses.any() else [move], key=lambda d: d @ (pull - 0.5 * (own @ d)))
    point[free] += best
    slopes -= best @ matrix[free]
    return not crosses.any()
