"""A Gaussian integral over small groups of latents, written out as one expression.

That gives exact second derivatives, and lets the rows be reduced to sufficient statistics.
"""

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axis
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, constant, symbol
from genstory.library.families.formulas import LOG_ROOT_TWO_PI
from genstory.plan.density.factors import Values

_WIDEST = 4  # latents in one group


def has_small_equal_groups(groups: Array) -> bool:
    sizes = np.bincount(groups)
    return bool(sizes.min() == sizes.max() <= _WIDEST)


def gaussian_integral(density: Expression, places: Values, groups: Array) -> Expression:
    """The log integral of a quadratic in some symbols. `places` numbers their elements, and
    `groups` says which numbers meet: there is no term in two groups."""
    axis = Axis(LABEL, " latent group", int(groups.max()) + 1)
    slots = Axis(LABEL, " latent slot", len(groups) // axis.size)
    members = [symbol(f"member {k}", (axis,)) for k in range(slots.size)]
    ranks = np.argsort(np.argsort(groups, kind="stable"))
    change = {}
    for source, numbers in places.items():
        group, slot = np.divmod(ranks[numbers.array().astype(np.intp)], slots.size)
        is_one = slot.min() == slot.max()
        table = members[int(slot.min())] if is_one else op.stack(slots, members)
        indexes = {axis: constant(group, numbers.axes), slots: constant(slot, numbers.axes)}
        change[source] = op.take(table, indexes)
    density, origin = op.substitute(density, change), dict.fromkeys(members, ZERO)
    slopes = gradients(density, members)
    rows = [op.substitute_all(gradients(-op.total(g, (axis,)), members), origin) for g in slopes]
    mode, pivots = _solved(rows, op.substitute_all(slopes, origin))
    volume = op.add_all(op.total(LOG_ROOT_TWO_PI - 0.5 * op.log(p), (axis,)) for p in pivots)
    return op.substitute(density, dict(zip(members, mode, strict=True))) + volume


def _solved(
    matrix: list[list[Expression]], vector: list[Expression]
) -> tuple[list[Expression], list[Expression]]:
    """The solution and the pivots of a positive definite system, by Gaussian elimination."""
    if not vector:
        return [], []
    (pivot, *top_row), first = matrix[0], vector[0]
    ratios = [above / pivot for above in top_row]
    rest = [
        [entry - ratio * above for entry, above in zip(row[1:], top_row, strict=True)]
        for row, ratio in zip(matrix[1:], ratios, strict=True)
    ]
    later, pivots = _solved(rest, [x - r * first for x, r in zip(vector[1:], ratios, strict=True)])
    leading = first / pivot - op.add_all(r * x for r, x in zip(ratios, later, strict=True))
    return [leading, *later], [pivot, *pivots]
