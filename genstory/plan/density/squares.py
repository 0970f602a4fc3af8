"""A sum of squares of linear residuals, reduced by QR to a size that the rows do not set."""

from collections.abc import Sequence

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Array, Axes, Axis, shape_of, size_of, without
from genstory.algebra.expression import Expression, constant, postorder, symbol
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op
from genstory.numerics.linalg import qr_factor
from genstory.plan.density.groups import Groups, groups_of

_MOST_COLUMNS, _MOST_GROUP_COLUMNS = 1000, 8
# Below this share of the outcome, residuals are mostly rounding, which a rotation would change.
_EXACT_FIT = 1e-10
_DEPENDENT = 1e-29  # a column with less of its sum of squares left is only rounding


def reduced_squares(
    residual: Expression, weight: Expression, row: Axis
) -> tuple[Expression, str] | None:
    """Σ weight × residual² over the rows, and the method in words; None if it is no shorter.

    The residual must be linear in parts that are the same for all rows, or for all in a group.
    """
    if residual.axes != (row,) or set(weight.axes) - {row} or (weight.detail < 0).any():
        return None
    takes = (x for x in postorder([residual]) if x.operation == Op.TAKE)
    indexes = [i for x in takes for i in x.arguments[1:] if i.is_constant and row in i.axes]
    groups = groups_of(list(dict.fromkeys(indexes)), row, row.size // 3)
    if groups is None:
        return None
    nodes = postorder([residual], stop=groups.holds)
    parts = [x for x in nodes if not x.is_constant and groups.holds(x)]
    parts.sort(key=lambda x: row not in x.axes)
    stand_ins = [symbol(f" part {k}", without(x.axes, (row,))) for k, x in enumerate(parts)]
    sizes = [size_of(x.axes) for x in stand_ins]
    local = sum(size for size, x in zip(sizes, parts, strict=True) if row in x.axes)
    if local > _MOST_GROUP_COLUMNS or sum(sizes) > _MOST_COLUMNS:
        return None
    if 2 * (local * len(groups.members) + sum(sizes)) > row.size:
        return None
    form = affine(op.substitute(residual, dict(zip(parts, stand_ins, strict=True))), stand_ins)
    if form is None or not (form.has_constant_design and form.offset.is_constant):
        return None
    columns = np.empty((row.size, sum(sizes) + 1), order="F")
    columns[:, :-1], columns[:, -1] = form.dense((row,), stand_ins), form.offset.array((row,))
    if not weight.equals(1):
        columns *= np.sqrt(weight.array((row,)))[:, None]
    if not np.isfinite(columns).all():
        return None
    outcome = np.linalg.norm(columns[:, -1])
    between = _project_out(columns, local, groups)
    within = qr_factor(columns[:, local:])
    if not abs(within[-1, -1]) > _EXACT_FIT * outcome:
        return None
    values = [groups.value(x) for x in parts]
    shared = sum(row in x.axes for x in parts)
    line = Axis(STATE, " triangle", len(within))
    total = _squares(within, (line,), values[shared:], stand_ins[shared:])
    if not local:
        return total, "reduced by QR"
    axes = (Axis(STATE, " within", local), groups.axis)
    return total + _squares(between, axes, values, stand_ins), "reduced by QR within each group"


def _project_out(columns: Array, local: int, groups: Groups) -> Array:
    """Gram–Schmidt of the first columns in all groups at once. It leaves the rest orthogonal.

    The result is over the first columns, the groups and all the columns.
    """
    count, codes = len(groups.members), groups.codes
    factor = np.zeros((local, count, columns.shape[1]))
    before = [np.bincount(codes, columns[:, k] ** 2, count) for k in range(local)]
    for k in range(local):
        square = np.bincount(codes, columns[:, k] ** 2, count)
        usable = square > _DEPENDENT * before[k]  # a group may have too few rows for a slope
        factor[k, :, k] = np.sqrt(square) * usable
        unit = columns[:, k] * (usable / np.sqrt(np.where(usable, square, 1.0)))[codes]
        for later in range(k + 1, columns.shape[1]):
            for _ in range(2):  # the second pass takes out the rounding of the first
                share = np.bincount(codes, unit * columns[:, later], count)
                columns[:, later] -= unit * share[codes]
                factor[k, :, later] += share
    return factor


def _squares(
    matrix: Array, axes: Axes, values: Sequence[Expression], like: Sequence[Expression]
) -> Expression:
    """The sum of squares of matrix @ [*values, 1]."""
    residual, start = constant(matrix[..., -1], axes), 0
    for value, stand_in in zip(values, like, strict=True):
        inner, end = stand_in.axes, start + size_of(stand_in.axes)
        block = matrix[..., start:end].reshape(shape_of((*axes, *inner)))
        residual, start = (
            residual + op.contract(constant(block, (*axes, *inner)), value, inner),
            end,
        )
    return op.total(op.square(residual), axes)
