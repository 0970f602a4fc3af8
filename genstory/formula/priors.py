"""The scales of weak priors, which follow the units of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from genstory.algebra.axes import Array
from genstory.formula.families import GAUSSIAN, ORDINAL, Family, Link, Response
from genstory.formula.variables import Frame
from genstory.syntax.tree import Binary, Name, Node

WIDTH = 2.5  # a change of one sd in a predictor may move the outcome by this many of its own
_SHARE_SD = 0.5  # of a column of 0 and 1, at most


def rounded(number: float, digits: int = 2) -> str:
    return f"{float(f'{number:.{digits}g}'):.12g}"


def multiplied(numbers: Sequence[Node]) -> Node:
    return reduce(lambda left, right: Binary("*", left, right), numbers)


def _size(values: Array, about_zero: bool = False) -> float:
    """The sd; or the distance from zero, if it does not vary."""
    length = float(np.sqrt(np.mean(values**2)))
    size = length if about_zero or np.ptp(values) == 0 else float(values.std(ddof=1))
    return size if 0 < size < np.inf else 1.0


@dataclass(frozen=True, eq=False)
class Scales:
    frame: Frame
    response: Response
    family: Family
    link: Link
    offsets: tuple[Node, ...]

    @cached_property
    def outcome(self) -> Array:
        """The outcomes as means: a share of the trials, or one half for labels."""
        value, trials, failures = self.response.value, self.response.trials, self.response.failures
        column = self.frame.columns.get(value.name) if isinstance(value, Name) else None
        if self.family is ORDINAL or (column and not column.is_numeric):
            return np.array([0.5])
        values = self.frame.values(value)
        if trials or failures:
            counts = self.frame.values(trials or Binary("+", value, failures or value))
            return np.asarray((values + 0.5) / (counts + 1))
        is_binary = self.family.mean == "p"
        return 0.25 + 0.5 * (values == values.max()) if is_binary else values

    @cached_property
    def unit(self) -> float:
        """A typical change of the linear predictor."""
        if not self.link.has_units:
            return 1.0
        with np.errstate(all="ignore"):
            linked = self.link.function(self.outcome)
        return _size(linked[np.isfinite(linked)])

    @cached_property
    def centre(self) -> float:
        """The intercept with no predictors."""
        with np.errstate(all="ignore"):
            centre = float(self.link.function(self.outcome.mean(keepdims=True))[0])
        centre -= sum(float(self.frame.values(offset).mean()) for offset in self.offsets)
        return centre if np.isfinite(centre) else 0.0

    def slope(self, numbers: Sequence[Node], has_labels: bool, has_intercept: bool) -> float:
        """A coefficient's sd. With no intercept, it may have to reach the outcome's level too."""
        reach = self.unit if has_intercept else float(np.hypot(self.unit, self.centre))
        size = _size(self.frame.values(multiplied(numbers)), not has_intercept) if numbers else 1
        return WIDTH * reach / size / (_SHARE_SD if has_labels else 1)

    def intercept(self, terms: Sequence[Sequence[Node]]) -> float:
        """Its sd. It lies where every number is 0, which the slopes may take far from the data."""
        columns = (self.frame.values(multiplied(numbers)) for numbers in terms if numbers)
        distances = [values.mean() / _size(values) for values in columns]
        return WIDTH * self.unit * float(np.linalg.norm([1, *distances]))

    def extra(self, terms: Sequence[Sequence[Node]]) -> str:
        """The prior of a spread, a shape or the cutpoints."""
        if self.family is ORDINAL:
            return f"Normal({rounded(0.0 - self.centre)}, {rounded(2 * self.intercept(terms))})"
        if self.family is GAUSSIAN:
            return f"HalfNormal({rounded(WIDTH * _size(self.outcome))})"
        return "HalfCauchy(10)"
