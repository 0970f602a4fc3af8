"""What a solved block is made of."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from genstory.algebra.axes import Axes
from genstory.algebra.expression import Expression
from genstory.exact.forms.derivation import Step
from genstory.exact.forms.layout import Values
from genstory.exact.forms.marginals import Marginal
from genstory.model.bound import Unknown


class ConditionalPosterior(ABC):
    """The posterior of some unknowns, given those of the parts before it."""

    @abstractmethod
    def mode(self) -> Values:
        """Where the density is greatest; NaN for an element with no one such place."""

    @abstractmethod
    def is_proper(self) -> bool:
        """Whether the density has a finite integral. What follows needs that it has."""

    @abstractmethod
    def marginals(self) -> dict[Unknown, Marginal]: ...

    @abstractmethod
    def draw(self, batch: Axes, rng: np.random.Generator, given: Values) -> Values: ...

    @abstractmethod
    def probe(self, step: float) -> Values:
        """A point well inside the bulk, which moves as `step` goes from 0 to 1."""

    @abstractmethod
    def log_density(self, values: Values) -> float: ...

    @abstractmethod
    def steps(self) -> list[Step]: ...

    def bounds(self) -> tuple[Expression | float, Expression | float]:
        """The support of the family, which the story must not have cut."""
        return -np.inf, np.inf

    def marginal_of(self, x: Expression, axes: Axes) -> Marginal | None:
        """The posterior of a function of this part's unknowns, where it has a closed form."""
        return None


@dataclass(frozen=True, eq=False)
class Solution:
    """The joint posterior of a block."""

    parts: tuple[ConditionalPosterior, ...]
    log_integral: float = np.nan  # of prior × likelihood

    def draw(self, batch: Axes, rng: np.random.Generator) -> Values:
        values: Values = {}
        for part in self.parts:
            values |= part.draw(batch, rng, values)
        return values

    def probe(self, step: float) -> Values:
        return {x: value for part in self.parts for x, value in part.probe(step).items()}

    def log_density(self, values: Values) -> float:
        return sum(part.log_density(values) for part in self.parts)
