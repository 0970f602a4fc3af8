"""A Normal line that is linear in all its unknowns, rotated onto a few rows by QR."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axis, shape_of, size_of
from genstory.algebra.expression import ONE, ZERO, constant, symbols_in
from genstory.algebra.linear import affine
from genstory.library.families.continuous import NORMAL
from genstory.model.bound import BoundModel, RandomVariable

_LEAST_GAIN = 4  # rows for each column, below which the rotation saves too little


def with_fewer_rows(model: BoundModel) -> BoundModel:
    """A filled model with the same density."""
    return replace(model, variables=tuple(x for line in model.variables for x in _rotated(line)))


def _rotated(line: RandomVariable) -> Iterator[RandomVariable]:
    law, fixed = line.distribution, (line.value, line.counted, line.log_jacobian)
    is_plain = law.family is NORMAL and not (line.truncation or line.censoring or line.gate_symbols)
    if not (is_plain and line.is_observed and all(x.is_constant for x in fixed)):
        yield line
        return
    mu, sigma = law.arguments["mu"], law.arguments["sigma"]
    sources, weights = symbols_in(mu), line.counted.array(line.axes).ravel()
    ends = np.cumsum([size_of(x.axes) for x in sources], dtype=int)
    is_long = sources and not sigma.axes and weights.sum() > _LEAST_GAIN * (ends[-1] + 1)
    form = affine(mu, sources) if is_long and np.count_nonzero(weights) > ends[-1] else None
    if form is None:
        yield line
        return
    kept = weights > 0
    left = (line.value - form.offset).array(line.axes).ravel()
    table = np.column_stack([form.dense(line.axes, sources), left])[kept]
    triangle = np.linalg.qr(table * np.sqrt(weights[kept, None]), mode="r")
    rows = Axis(ROW, " rotated", len(triangle))
    parts = zip(sources, np.split(triangle[:, :-1], ends[:-1], axis=1), strict=True)
    mean = op.add_all(
        op.contract(constant(part.reshape(-1, *shape_of(x.axes)), (rows, *x.axes)), x, x.axes)
        for x, part in parts
    )
    few = replace(line, axes=(rows,), weight=ONE, missing=ZERO, log_jacobian=ZERO)
    yield replace(
        few,
        value=constant(triangle[:, -1], (rows,)),
        distribution=replace(law, arguments={"mu": mean, "sigma": sigma}),
    )
    # The other rotated rows are zero, and so are their means.
    others = float(weights.sum()) - rows.size
    yield replace(
        few,
        axes=(),
        value=ZERO,
        distribution=replace(law, arguments={"mu": ZERO, "sigma": sigma}),
        weight=constant(others),
        log_jacobian=op.total(op.scale(line.counted, line.log_jacobian), line.axes) / others,
    )
