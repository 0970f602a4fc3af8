"""Modes of the latents that an integral around one mode leaves out."""

import numpy as np

from genstory.algebra.axes import Array
from genstory.plan.laplace.conditional_mode import ROUGHLY, Mode, newton_mode
from genstory.plan.laplace.integral import Integral

_SHIFTS = (-3.0, -1.0, 1.0, 3.0)  # of the starts; a standardised latent has a spread of one
# In standard deviations: past these, Laplace's method and a rule's nodes see nothing of a mode.
_APART, _BEYOND_THE_NODES = 3.0, 12.0


@np.errstate(all="ignore")
def missed_mass(integral: Integral, point: Array) -> float:
    """What each group's heaviest other mode would add to the log integral, by Laplace's method."""
    joint, own = integral.joint, integral.mode(point)
    if own is None:
        return 0.0

    def by_group(values: Array) -> Array:
        return np.bincount(joint.groups, values, joint.count)

    def log_masses(mode: Mode) -> Array:
        return np.asarray(mode.values[:-1] - by_group(np.log(mode.factored.pivots)) / 2)

    gaps, reach = np.full(joint.count, -np.inf), _BEYOND_THE_NODES if integral.rule else _APART
    for start in (-own.latents, *(integral.starts + shift for shift in _SHIFTS)):
        if other := newton_mode(joint, point, start, ROUGHLY):
            squares = by_group((other.latents - own.latents) ** 2 * own.factored.pivots)
            gap = np.where(squares > reach**2, log_masses(other) - log_masses(own), -np.inf)
            gaps = np.fmax(gaps, gap)
    return float(joint.copies[:-1] @ np.logaddexp(0, gaps))
