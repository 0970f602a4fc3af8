"""Independent draws from a closed form, for `sampler="exact"`."""

import numpy as np

from genstory.algebra.axes import Axes
from genstory.errors import GenstoryError, listed
from genstory.exact.conjugate.match import parts_of, solution_of
from genstory.exact.forms.layout import NoClosedForm, Values
from genstory.exact.grid.enumerated import enumerated
from genstory.model.bound import BoundModel


def no_closed_form(block: BoundModel, reason: str, fix: str) -> GenstoryError:
    names = listed(unknown.name for unknown in block.unknowns)
    return GenstoryError(f"there is no closed form for {names}: {reason}.", fix=fix)


def draw_exact(block: BoundModel, batch: Axes, rng: np.random.Generator) -> Values:
    """Joint draws of a filled block's unknowns, over the batch axes.

    Missing values that other lines use must already have been made latents.
    """
    if finite := enumerated(block):
        return finite.draw(batch, rng)
    try:
        solution = solution_of(block, parts_of(block))
    except NoClosedForm as why:
        raise no_closed_form(block, str(why), 'Leave out sampler="exact".') from None
    with np.errstate(all="ignore"):
        return solution.draw(batch, rng)
