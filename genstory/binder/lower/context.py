"""What the lowering of indexes and calls may ask of the lowering that calls it."""

from collections.abc import Collection, Iterable
from typing import Protocol

from genstory.algebra.axes import Axes, Axis
from genstory.algebra.dynamics.equations import Record
from genstory.algebra.dynamics.timeline import Timeline
from genstory.algebra.expression import Expression
from genstory.algebra.pushing import Renamings
from genstory.binder.lower.data_inputs import DataInputs
from genstory.binder.lower.values import Groups, Value
from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.scope import Scope
from genstory.binder.shapes.ranks import Ranks
from genstory.binder.shapes.roles import Rows
from genstory.binder.shapes.unification import Shapes
from genstory.data.columns.table import Label
from genstory.model.bound import Summand
from genstory.syntax.tree import Name, Node


class StoryContext(Protocol):
    """What all the lines of a story share. `Lowering` is one."""

    scope: Scope
    ranks: Ranks
    shapes: Shapes
    rows: Rows
    data_inputs: DataInputs
    statistics: dict[str, Expression]
    summands: dict[str, Summand]
    renamings: Renamings
    records: dict[tuple[str, ...], Record]  # of each system of differential equations
    unfolding: Collection[str]  # the recursive definitions that are being lowered

    def timeline(self, rows: Axis) -> Timeline: ...

    def index_axis(self, line: Line | None, name: str) -> Axis | None: ...

    def context(self, line: Line | None, groups: Groups = ()) -> "Context": ...

    def context_by_row(self, line: Line | None) -> "Context": ...


class Context(Protocol):
    """The line in which an expression stands, and the way to lower its operands.

    `LineLowering` is one.
    """

    scope: Scope
    line: Line | None
    groups: Groups

    @property
    def story(self) -> StoryContext: ...

    def index_axes(self, names: Iterable[str]) -> Axes: ...

    def value(self, node: Node) -> Value: ...

    def number(self, node: Node) -> Value: ...

    def label(self, node: Node, labels: tuple[Label, ...], owner: str) -> Value: ...

    def name(self, node: Name, labels: tuple[Label, ...] | None = None) -> Value: ...
