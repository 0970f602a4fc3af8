"""A function of one table that brings its own gradient and Hessian-vector products."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes
from genstory.algebra.expression import Expression


class Local(Protocol):
    """A function of a table, at one table."""

    @property
    def value(self) -> float: ...

    @property
    def gradient(self) -> Array: ...

    def hessian_times(self, directions: Array) -> Array: ...


class _Latest:
    """A search asks for the value, the gradient and the curvature at one point in turn."""

    def __init__(self, make: Callable[[Array], Local]) -> None:
        self._make = make
        self._last: tuple[Array, Local] | None = None

    def __call__(self, table: Array) -> Local:
        last = self._last
        if last is None or not np.array_equal(last[0], table):
            table = table.copy()
            last = self._last = (table, self._make(table))
        return last[1]


@dataclass(frozen=True)
class _Derivative:
    at: _Latest
    order: int = 0  # of the derivative; the second takes a direction too

    def derivative(self, position: int) -> "_Derivative":
        assert self.order < 2
        return _Derivative(self.at, self.order + 1)

    def evaluate(self, batch: tuple[int, ...], *arrays: Array) -> Array:
        table, shape = arrays[0], arrays[0].shape[-2:]
        if table.ndim > 2:
            whole = [np.broadcast_to(x, (*batch, *shape)) for x in arrays]
            each = np.array([self.evaluate((), *(x[k] for x in whole)) for k in np.ndindex(batch)])
            return each.reshape(*batch, *each.shape[1:])
        local = self.at(table)
        if self.order < 2:
            return np.asarray(local.gradient if self.order else local.value)
        return local.hessian_times(arrays[1].reshape(-1, *shape)).reshape(*batch, *shape)


def fused(make: Callable[[Array], Local], table: Expression, core: Axes) -> Expression:
    """A number from a table over the two `core` axes, with derivatives up to the second."""
    return op.external(_Derivative(_Latest(make)), [table], [core])
