"""The posterior of a story whose unknowns are all discrete, in the form of the other laws."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.algebra.axes import Array, shape_of
from genstory.algebra.expression import constant
from genstory.exact.layout import Values
from genstory.exact.marginals import Batch
from genstory.model.bound import BoundModel, Unknown

if TYPE_CHECKING:
    from genstory.exact.finite import Finite


@dataclass(frozen=True, eq=False)
class Masses:
    """A frozen discrete distribution for each element of a name."""

    laws: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.laws.shape)

    def element(self, index: Any) -> "Masses":
        return Masses(self.laws[(*index, ...)])

    def frozen(self) -> Any:
        if not self.shape:
            return self.laws.item()
        return Batch(self.element((k,)).frozen() for k in range(len(self.laws)))

    def __str__(self) -> str:
        return "a probability table"


def enumerated(model: BoundModel) -> "Finite | None":
    if not model.unknowns or not all(unknown.is_discrete for unknown in model.unknowns):
        return None
    from genstory.exact.finite import finite_posterior  # it imports scipy.stats

    return finite_posterior(model)


def _element_names(model: BoundModel, unknown: Unknown) -> list[str]:
    cells = product(*map(model.coordinate, unknown.axes))
    return [f"{unknown.name}[{', '.join(map(str, c))}]" if c else unknown.name for c in cells]


def masses(model: BoundModel, finite: "Finite") -> dict[str, Masses]:
    def of(unknown: Unknown) -> Masses:
        laws = (finite.marginals[name] for name in _element_names(model, unknown))
        return Masses(np.fromiter(laws, dtype=object).reshape(shape_of(unknown.axes)))

    return {unknown.name: of(unknown) for unknown in model.unknowns}


def best_state(model: BoundModel, finite: "Finite", kind: str) -> Values:
    """The MLE or the MAP as the model holds it, with a label as its position."""
    best, values = getattr(finite, kind), {}
    for unknown in model.unknowns if best else ():
        found, labels = [best[name] for name in _element_names(model, unknown)], unknown.labels
        if labels and not any(isinstance(label, str) for label in labels):
            found = list(map(labels.index, found))
        values[unknown.symbol] = constant(np.reshape(found, shape_of(unknown.axes)), unknown.axes)
    return values
