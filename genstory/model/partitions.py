"""Rows that stay in their partitions, while the bound model holds only a sample of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from genstory.algebra.expression import Expression
from genstory.errors import GenstoryError

IN_MEMORY = "Pass the rows in memory, with .compute() or pandas.read_parquet, or a sample of them."


class Source(Protocol):
    @property
    def observation_count(self) -> float: ...

    @property
    def growth(self) -> float:
        """How many times the sample's rows the largest partition's model has."""

    def fold[T](self, function: Callable[[Any], T], combine: Callable[[Sequence[T]], T]) -> T:
        """One pass: the function of each partition's bound model, combined a few at a time."""


@dataclass(frozen=True, eq=False)
class Partitions:
    held: Source | None  # a fit that was saved or pickled has none
    fixed: Mapping[Expression, Expression] = field(default_factory=dict)  # parameters given values

    @property
    def source(self) -> Source:
        if self.held is None:
            message = "this needs the partitions, which a saved or pickled answer does not keep."
            raise GenstoryError(message, fix="Fit the story to them again.")
        return self.held

    def fixing(self, values: Mapping[Expression, Expression]) -> "Partitions":
        return replace(self, fixed={**values, **self.fixed})

    def __reduce__(self) -> tuple[Any, ...]:
        return Partitions, (None,)


def added(parts: Sequence[Any]) -> Any:
    return sum(parts[1:], parts[0])
