"""What a curve's line adds to the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from genstory.algebra.axes import LABEL, Array, Axis
from genstory.algebra.expression import ZERO, Expression, symbol
from genstory.binder.lower.context import StoryContext
from genstory.binder.lower.curves.inputs import point_labels
from genstory.binder.lower.values import Value
from genstory.binder.resolve.lines import Line
from genstory.data.columns.table import Label
from genstory.errors import Notice, StoryError
from genstory.library.families.continuous import NORMAL
from genstory.library.families.family import Argument, Distribution
from genstory.model.bound import Quantity, RandomVariable
from genstory.model.curves import Curve
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Applied

type Limits = tuple[tuple[Argument, Expression], ...]

MOST_REPORTED = 5_000  # distinct inputs; at more, only a curve's weights are kept


@dataclass(frozen=True, eq=False)
class LoweredCurve:
    curve: Curve
    variables: tuple[RandomVariable, ...]
    at: Callable[[Sequence[Value], Applied], Expression] | None  # an ICAR has no inputs
    definitions: tuple[Quantity, ...] = ()
    labels: Mapping[str, tuple[Label, ...]] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()


def line_text(line: Line) -> str:
    assert line.distribution is not None
    return f"{to_text(line.target)} ~ {to_text(line.distribution.call)}"


def unused_name(story: StoryContext, line: Line, suffix: str) -> str:
    name = f"{line.name}_{suffix}"
    if name in story.scope.places or name in story.scope.definitions or name in story.shapes.labels:
        message = f"{name} is needed for a part of {line.name}."
        raise StoryError(message, line.target.span, fix=f"Give your {name} another name.")
    return name


def weights(name: str, line: Line, axis: Axis, sd: Expression, limits: Limits) -> RandomVariable:
    source = symbol(name, (axis,))
    return RandomVariable(
        name,
        source,
        source,
        Distribution(NORMAL, {"mu": ZERO, "sigma": sd}),
        (axis,),
        is_observed=False,
        text=f"{name}, the weights of {line.name}",
        span=line.target.span,
        converted=limits,
    )


def point_data(story: StoryContext, line: Line, points: Array, axis: Axis) -> list[Expression]:
    """As data, so that a PyMC program works out the matrices and need not list them."""
    return [story.data_inputs.fixed(f"{line.name}_points", x, axis) for x in points.T]


def reported(
    story: StoryContext, line: Line, points: Array, at: Callable[[list[Expression]], Expression]
) -> tuple[tuple[Quantity, ...], dict[str, tuple[Label, ...]]]:
    """A sum of weighted functions at its distinct inputs, and their labels."""
    if len(points) > MOST_REPORTED:
        return (), {}
    axis = Axis(LABEL, unused_name(story, line, "input"), len(points))
    quantity = Quantity(
        line.name, at(point_data(story, line, points, axis)), (axis,), text=line_text(line)
    )
    return (quantity,), {axis.name: point_labels(points)}
