"""A function of a flat vector of coordinates, with its first and second derivatives."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis, arrange, ordered, size_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, postorder, symbol
from genstory.algebra.program import Program
from genstory.numerics.linalg import product
from genstory.plan.density.coordinates import Coordinates

_BATCH_ELEMENTS = 4_000_000  # the largest array that a batch of directions may make


class Objective(Protocol):
    """A function to maximise. Outside its domain the value is -inf."""

    @property
    def coordinates(self) -> Coordinates: ...

    @property
    def precision(self) -> float:
        """The relative error of `curvature`."""

    def value(self, point: Array) -> float: ...

    def value_and_gradient(self, point: Array) -> tuple[float, Array]: ...

    def curvature(self, point: Array, basis: Array) -> Array:
        """Minus the Hessian along the basis's columns: -Bᵀ H B."""


def clean(value: float | Array) -> float:
    return -np.inf if np.isnan(value) else float(value)


class Derivatives:
    """Some expressions of the coordinates, and their rates of change along given directions."""

    def __init__(self, coordinates: Coordinates, outputs: Sequence[Expression]) -> None:
        self.coordinates, self.outputs = coordinates, outputs
        self._programs: dict[int, tuple[Axis, list[Expression], Program]] = {}

    @cached_property
    def _weights(self) -> list[Expression]:
        return [symbol(f"weight {k}", output.axes) for k, output in enumerate(self.outputs)]

    @cached_property
    def _pulled_back(self) -> list[Expression]:
        pairs = zip(self.outputs, self._weights, strict=True)
        weighted = op.add_all(op.contract(x, weight, x.axes) for x, weight in pairs)
        return gradients(weighted, self.coordinates.symbols)

    @cached_property
    def _batch_size(self) -> int:
        moving = (x for x in postorder(self._pulled_back) if not x.is_constant)
        return max(_BATCH_ELEMENTS // max((size_of(x.axes) for x in moving), default=1), 1)

    def pull_back(self, point: Array, weights: Sequence[Array]) -> Array:
        """For each leading index of the weights, the gradient of Σ weight × output."""
        count, parts = len(weights[0]), []
        for start in range(0, count, self._batch_size):
            chunk = [weight[start : start + self._batch_size] for weight in weights]
            batch, results, program = self._program(len(chunk[0]))
            arrays = program(*self.coordinates.split(point), *chunk)
            parts.append(self.coordinates.flat(results, arrays, batch))
        return np.concatenate([np.zeros((0, self.coordinates.size)), *parts])

    def _program(self, size: int) -> tuple[Axis, list[Expression], Program]:
        if size not in self._programs:
            batch = Axis(BATCH, " direction", size)
            many = {w: symbol(w.detail, ordered(w.axes, (batch,))) for w in self._weights}
            results = op.substitute_all(self._pulled_back, many)
            inputs = [*self.coordinates.symbols, *many.values()]
            self._programs[size] = (batch, results, Program(inputs, results))
        return self._programs[size]


class ExpressionObjective:
    """An objective that is one expression."""

    precision = 1e-15  # the derivatives are exact, up to rounding

    def __init__(self, coordinates: Coordinates, expression: Expression) -> None:
        self.coordinates, self.expression = coordinates, expression

    @cached_property
    def gradient(self) -> list[Expression]:
        return gradients(self.expression, self.coordinates.symbols)

    @cached_property
    def _value(self) -> Program:
        return Program(self.coordinates.symbols, [self.expression])

    @cached_property
    def _both(self) -> Program:
        return Program(self.coordinates.symbols, [self.expression, *self.gradient])

    @cached_property
    def _second(self) -> Derivatives:
        return Derivatives(self.coordinates, self.gradient)

    def value(self, point: Array) -> float:
        return clean(self._value(*self.coordinates.split(point))[0])

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        value, *parts = self._both(*self.coordinates.split(point))
        return clean(value), self.coordinates.flat(self.gradient, parts)

    @np.errstate(all="ignore")
    def curvature(self, point: Array, basis: Array) -> Array:
        if not basis.size:
            return np.zeros((basis.shape[1],) * 2)
        batch = Axis(BATCH, " direction", basis.shape[1])
        directions = self.coordinates.at(basis.T, (batch,))
        # A part of the gradient that is constant along an axis meets the direction's sum over it.
        weights = [
            arrange(summed.detail, summed.axes, (batch, *part.axes))
            for part, free in zip(self.gradient, self.coordinates.symbols, strict=True)
            for summed in [op.total(directions[free], set(free.axes) - set(part.axes))]
        ]
        used = basis.any(axis=1)  # a coordinate held at a bound may have no finite derivative
        hessian = product(self._second.pull_back(point, weights)[:, used], basis[used])
        return np.asarray(-0.5 * (hessian + hessian.T))
