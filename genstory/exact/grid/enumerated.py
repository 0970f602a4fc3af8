"""The posterior of a story whose unknowns are all discrete, in the form of the other marginals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from genstory.algebra.axes import Array
from genstory.exact.forms.posteriors import Batch
from genstory.model.bound import BoundModel

if TYPE_CHECKING:
    from genstory.exact.grid.finite import Finite


@dataclass(frozen=True, eq=False)
class Masses:
    """A frozen discrete distribution for each element of a name."""

    distributions: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.distributions.shape)

    def element(self, index: Any) -> "Masses":
        return Masses(self.distributions[(*index, ...)])

    def frozen(self) -> Any:
        if not self.shape:
            return self.distributions.item()
        return Batch(self.element((k,)).frozen() for k in range(len(self.distributions)))

    def __str__(self) -> str:
        return "a probability table"


def enumerated(model: BoundModel) -> "Finite | None":
    is_finite = model.unknowns and all(unknown.is_discrete for unknown in model.unknowns)
    if model.partitions or not is_finite:
        return None
    from genstory.exact.grid.finite import finite_posterior  # it imports scipy.stats

    return finite_posterior(model)
