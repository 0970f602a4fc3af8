"""A lowered expression with the axes that make it a vector or a matrix, and arithmetic on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, Axis
from genstory.algebra.expression import ZERO, Expression
from genstory.algebra.pushing import Renamings, push_rename
from genstory.binder.shapes.unification import distinct
from genstory.data.columns.table import Label

type Groups = tuple[tuple[str, Axis], ...]  # the columns whose labels stand in for the rows

FIRST_INDEX_COPY = 10  # each index of each line has its own copy of an axis, from here on


@dataclass(frozen=True, eq=False)
class Value:
    """The expression's other axes are the row and the line's indexes."""

    expression: Expression
    shape: Axes = ()
    labels: tuple[Label, ...] | None = None  # if the expression is a position among labels
    absent: Expression = ZERO  # the rows for which it has no value, such as the first of a lag
    column: str | None = None  # behind the labels

    @property
    def is_square_matrix(self) -> bool:
        return len(self.shape) == 2 and self.shape[0].name == self.shape[1].name

    def over(self, shape: Axes, memory: Renamings | None = None) -> "Value":
        """The same over the last of these axes."""
        names = dict(zip(reversed(self.shape), reversed(shape), strict=False))
        trailing = shape[len(shape) - len(self.shape) :]
        return replace(self, expression=push_rename(self.expression, names, memory), shape=trailing)

    def tidied(self) -> "Value":
        return self.over(distinct(self.shape))


def absent_from(values: Sequence[Value]) -> Expression:
    return op.add_all(value.absent for value in values)


def combined(function: Callable[..., Expression], values: Sequence[Value]) -> Value:
    """An elementwise function of values."""
    shape = max((value.shape for value in values), key=len)
    result = function(*(value.over(shape).expression for value in values))
    return Value(result, shape, absent=absent_from(values))


def dot(left: Value, right: Value) -> Value:
    inner = left.shape[-1].twin(op.SPARE_COPY)
    shape = distinct((*left.shape[:-1], *right.shape[1:]))
    split = len(left.shape) - 1
    if not shape:  # the usual case, kept free of renamings
        inner = left.shape[0]
    one, two = left.over((*shape[:split], inner)), right.over((inner, *shape[split:]))
    product = op.contract(one.expression, two.expression, (inner,))
    return Value(product, shape, absent=absent_from((left, right)))
