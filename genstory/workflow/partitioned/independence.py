"""Whether a story's likelihood is a sum over partitions that Newton's method can climb."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from genstory.algebra.axes import Axis, without
from genstory.algebra.expression import Expression, postorder
from genstory.algebra.operation import Op
from genstory.algebra.pushing import working_axes
from genstory.binder.bind import bind
from genstory.binder.resolve.script import Script
from genstory.data.read import as_table
from genstory.errors import GenstoryError, listed
from genstory.inference.optimize.discrete_search import stepping
from genstory.inference.point.solution import relevant_blocks
from genstory.model.bound import BoundModel
from genstory.model.density import pointwise_density
from genstory.model.partitions import IN_MEMORY
from genstory.workflow.forward.conditioned import is_ordered
from genstory.workflow.forward.values import row_axis
from genstory.workflow.partitioned.sample import joined

_ACROSS_ROWS = "a line uses other rows, or the rows' places"
_ENDS = (Op.MINIMUM, Op.MAXIMUM)  # kinks, where the story wrote them
_ROUNDING = 1e-12  # relative; a product of matrices may round by where a row lies


def refuse_dependent_rows(script: Script, model: BoundModel, sample: pd.DataFrame) -> None:
    for why, fix in _obstacles(script, model, sample):
        message = f"the story cannot be fitted one partition at a time: {why}."
        raise GenstoryError(message, fix=f"{fix} {IN_MEMORY}".strip())


def rows_of(model: BoundModel) -> Axis:
    axis = row_axis(model.observed[0].axes)
    assert axis
    return axis


def _obstacles(
    script: Script, model: BoundModel, sample: pd.DataFrame
) -> Iterator[tuple[str, str]]:
    """Each test assumes that those before it have passed."""
    axes = {row_axis(variable.axes) for variable in model.observed}
    if len(axes) != 1 or None in axes:
        yield "not every observed line is about the rows", ""
    if model.curves or model.statistics.keys() - model.summands.keys():  # as knots are kept
        yield "a process, a spline or a basis is built on all the rows at once", ""
    if is_ordered(model):
        yield "it has lags", ""
    if names := [key for key, summand in model.summands.items() if summand.is_nested]:
        fix = "Work the inner one out first, and give it in constants=. Or:"
        yield f"{listed(names)} is a statistic of another statistic", fix
    if names := [u.name for u in model.latents if not row_axis(u.axes)]:
        fix = "End its line with parameter to estimate it with the others. Or:"
        yield f"many rows share the latent {listed(names)}", fix
    if names := [u.name for u in model.parameters if row_axis(u.axes)]:
        yield f"{listed(names)} is a parameter for each row", ""
    # A missing value's stand-in may depend on the other rows.
    sample = pd.DataFrame({name: _without_gaps(sample[name]) for name in sample})
    rebound = partial(bind, script, statistics=model.statistics, checked=False)
    model = rebound(as_table(sample))
    rows, nodes = rows_of(model), _nodes(model)
    if any(rows in working_axes(x) for x in nodes):
        yield _ACROSS_ROWS, ""
    # Whatever is made from a row's own data alone is the same after other rows are put first.
    longer = rebound(as_table(joined([sample[::-3], sample])))
    others, more = _nodes(longer), rows_of(longer)
    pairs = zip(nodes, others, strict=False)
    if len(nodes) != len(others) or not all(_agree(x, rows, y, more) for x, y in pairs):
        yield _ACROSS_ROWS, ""
    blocks = relevant_blocks(model, "mle")
    if names := [u.name for block in blocks for u in stepping(block) if not u.is_discrete]:
        yield f"{listed(names)} is a threshold, whose candidates are all the rows' values", ""
    filled = model.filled
    written = set(postorder(x for v in filled.observed for x in v.distribution.expressions()))
    kinks = (x for x in nodes if x.operation == Op.ABS or (x.operation in _ENDS and x in written))
    if any(rows in x.axes for x in kinks):
        yield "its likelihood has a kink in every row, as that of a median has", ""


def _without_gaps(column: pd.Series) -> pd.Series:
    column = column.ffill().bfill()
    if np.ndim(column.iloc[0]) != 1:
        return column
    elements = pd.DataFrame(column.tolist()).ffill().bfill()
    return pd.Series(list(elements.to_numpy()), column.index)


def _nodes(model: BoundModel) -> list[Expression]:
    filled = model.filled
    return list(postorder(pointwise_density(v, filled.ranges) for v in filled.variables))


def _agree(x: Expression, rows: Axis, y: Expression, more: Axis) -> bool:
    if not (x.is_constant and y.is_constant):
        return x.operation == y.operation
    rest = without(x.axes, (rows,))
    if rest != without(y.axes, (more,)):
        return False
    if rows not in x.axes and more not in y.axes:
        ours, theirs = x.detail, y.detail
    else:
        ours, theirs = x.array((rows, *rest)), y.array((more, *rest))[-rows.size :]
    return bool(np.allclose(ours, theirs, rtol=_ROUNDING, atol=_ROUNDING, equal_nan=True))
