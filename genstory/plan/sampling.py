"""The plan for the posterior of one block."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes
from genstory.algebra.expression import Expression
from genstory.errors import Notice
from genstory.model.bound import BoundModel
from genstory.model.density import total_density
from genstory.plan.coordinates import Coordinates, coordinates_of, within_reach
from genstory.plan.modes import Values


@dataclass(frozen=True, eq=False)
class SamplingPlan:
    """A smooth log density over unconstrained coordinates, and the way back to the story."""

    coordinates: Coordinates
    density: Expression  # with the Jacobian; it may hold no coordinate at all
    start: Array
    # From points over the batch axes to draws of every unknown, the summed-out ones included.
    recover: Callable[[Array, Axes, np.random.Generator], tuple[Values, tuple[Notice, ...]]]
    methods: tuple[str, ...] = ()


def sampling_plan(block: BoundModel, guess: Values, fast: bool = True) -> SamplingPlan:
    """Takes a filled block, and values of its parameters near the mode, inside their supports."""
    model = within_reach(block)
    coordinates = coordinates_of(model.unknowns)
    joint = op.add_all(total_density(draw, model.ranges) for draw in model.draws)
    density = op.substitute(joint, coordinates.values) + coordinates.log_jacobian

    def recover(
        points: Array, batch: Axes, _: np.random.Generator
    ) -> tuple[Values, tuple[Notice, ...]]:
        found = op.substitute_all(list(coordinates.values.values()), coordinates.at(points, batch))
        return dict(zip(coordinates.values, found, strict=True)), ()

    return SamplingPlan(coordinates, density, coordinates.point_of(guess), recover)
