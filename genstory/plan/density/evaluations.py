"""A plan's density at one point, as the joint density of the story's own unknowns."""

import numpy as np

from genstory.algebra.axes import ROW
from genstory.model.bound import BoundModel
from genstory.plan.density.factors import Values, has_frequencies
from genstory.results import Evaluation, Place

_IMPOSSIBLE = -1e20  # a log density below this stands for minus infinity


def has_repeated_latents(model: BoundModel) -> bool:
    """Whether a weighted row stands for many with a latent each, which no joint density has."""
    return any(
        unknown.is_latent and any(axis.kind == ROW for axis in unknown.axes)
        for variable in filter(has_frequencies, model.observed)
        for unknown in model.unknowns_in([variable.value, *variable.inputs()])
    )


def evaluations(
    block: BoundModel, place: Place, values: Values, log_density: float
) -> tuple[Evaluation, ...]:
    """None, if the block has no joint density at these values."""
    arrays = {str(x.detail): np.array(value.array(x.axes)) for x, value in values.items()}
    is_finite = all(np.isfinite(array).all() for array in arrays.values())
    if has_repeated_latents(block) or not (is_finite and _IMPOSSIBLE < log_density < np.inf):
        return ()
    lines = frozenset({*arrays, *(str(variable.symbol.detail) for variable in block.variables)})
    return (Evaluation(place, arrays, lines, log_density),)
