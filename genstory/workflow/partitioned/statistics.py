"""mean(x), sd(x) and their kin over all the partitions, in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axes, Axis
from genstory.algebra.expression import Expression
from genstory.library.functions import OF_A_COLUMN
from genstory.model.bound import BoundModel, Summand
from genstory.workflow.partitioned.independence import rows_of


class Point(NamedTuple):
    """One that stands for many rows."""

    value: Expression
    weight: Expression  # the sum of theirs
    rows: Expression  # how many of them have any


type Points = list[Point]


def condensed(sample_rows: int, model: BoundModel) -> dict[str, Points]:
    """For each statistic, one or two points that have it in common with a partition's own rows."""
    rows = rows_of(model)
    is_own = op.positions(rows) >= sample_rows
    return {
        key: _points(x.kind, op.substitute(x.value, model.rows), (rows,), x.counts * is_own)
        for key, x in model.summands.items()
    }


def _points(kind: str, values: Expression, rows: Axes, counts: Expression) -> Points:
    weight, present = op.total(counts, rows), op.total(counts > 0, rows)
    centre = op.where(
        weight, OF_A_COLUMN["mean" if kind == "sd" else kind](values, rows, counts), 0
    )
    if kind != "sd":
        return [Point(centre, weight, present)]
    variance = OF_A_COLUMN["mean"](op.square(values - centre), rows, counts)
    spread = op.where(weight, op.sqrt(variance), 0)
    return [Point(centre + way * spread, weight / 2, present / 2) for way in (1, -1)]


def gathered(parts: Sequence[dict[str, Points]]) -> dict[str, Points]:
    return {key: [point for part in parts for point in part[key]] for key in parts[0]}


def statistic_of(summand: Summand, points: Points) -> Expression:
    axis = Axis(ROW, " point", len(points))
    values, weights, rows = (op.stack(axis, column) for column in zip(*points, strict=True))
    if summand.kind == "crossprod":
        return op.total(values, (axis,))
    if summand.kind == "sd":
        return OF_A_COLUMN["sd"](values, (axis,), weights, rows)
    return OF_A_COLUMN[summand.kind](values, (axis,), weights)
