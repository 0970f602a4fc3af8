"""Solve differential equations no more finely than a sampler can tell."""

from collections.abc import Sequence

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.dynamics.equations import has_solutions, with_effort
from genstory.algebra.expression import Expression
from genstory.algebra.program import Program

_TOLERANCES = (1e-6, 1e-7, 1e-8, 1e-9, 1e-10)
_HARMLESS = 2e-3  # nats of error in the log density


def loosened(point: Expression, density: Expression, trials: Sequence[Array]) -> Expression:
    """The density at the loosest tolerance that leaves it as it is at the trial points."""
    if not has_solutions(density):
        return density

    def values(x: Expression) -> Array:
        program = Program([point], [x])
        return np.array([program(trial)[0] for trial in trials])

    exact = values(density)
    options = (with_effort(density, tolerance) for tolerance in _TOLERANCES)
    return next((x for x in options if np.all(np.abs(values(x) - exact) < _HARMLESS)), density)
