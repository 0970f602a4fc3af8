"""The cheapest exact form of an observed line's log density."""

from genstory.algebra.expression import Expression
from genstory.model.bound import BoundModel, Draw
from genstory.model.density import total_density


def summed_density(draw: Draw, model: BoundModel, fast: bool) -> tuple[Expression, tuple[str, ...]]:
    """Equal to `total_density`, in the unknowns' own symbols; and the fast paths taken, in words."""
    return total_density(draw, model.ranges), ()
