"""A PyTensor graph as one operation of the algebra, where it cannot be written in the others."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.utils import MethodNotDefined

from genstory.algebra.axes import Array
from genstory.library.foreign.interpreter import Interpreter, Tensor

_STEP = 1e-3  # relative, and no less than its square; five points then keep about ten digits


class External:
    """A function of arrays in double precision. `name` is PyTensor's for it, if it has one."""

    def __init__(self, inputs: Sequence[Tensor], output: Tensor, name: str = "") -> None:
        self.inputs, self.output, self.name = tuple(inputs), pt.cast(output, "float64"), name
        self._interpreters: dict[tuple[bool, ...], Interpreter] = {}
        self._derivatives: dict[int, External] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return External, (self.inputs, self.output, self.name)

    def __call__(self, *tensors: Any) -> Tensor:
        """The graph, on tensors that may have more leading dimensions."""
        given = (pt.cast(pt.as_tensor(x), "float64") for x in tensors)
        return vectorize_graph(self.output, dict(zip(self.inputs, given, strict=True)))

    def evaluate(self, batch: tuple[int, ...], *arrays: Array) -> Array:
        """Each array has the batch's dimensions and then its input's, or else its input's alone."""
        pairs = list(zip(self.inputs, arrays, strict=True))
        are_many = tuple(np.ndim(array) > x.ndim for x, array in pairs)
        if are_many not in self._interpreters:
            tensors = [
                pt.tensor(shape=(None,) * many + x.type.shape)
                for x, many in zip(self.inputs, are_many, strict=True)
            ]
            self._interpreters[are_many] = Interpreter(tensors, [self(*tensors)])
        flat = (
            np.reshape(array, (prod(batch), *array.shape[len(batch) :])) if many else array
            for array, many in zip(arrays, are_many, strict=True)
        )
        result = np.asarray(self._interpreters[are_many](*flat)[0])
        core = result.shape[result.ndim - self.output.ndim :]
        return np.broadcast_to(result, (prod(batch), *core)).reshape((*batch, *core))

    def derivative(self, position: int) -> "External":
        """The gradient by one input. An output that is an array is first summed against another,
        which becomes the last input."""
        if position not in self._derivatives:
            weights = [self.output.type()] if self.output.ndim else []
            total = (self.output * weights[0]).sum() if weights else self.output
            slope = _gradient(total, self.inputs[position])
            self._derivatives[position] = External([*self.inputs, *weights], slope)
        return self._derivatives[position]


def _gradient(total: Tensor, by: Tensor) -> Tensor:
    try:
        return pt.grad(total, by, disconnected_inputs="ignore")
    except (NotImplementedError, MethodNotDefined, NullTypeGradError):
        pass
    shape, slopes = by.type.shape, []
    for unit in np.eye(prod(shape)).reshape(prod(shape), *shape):
        step = _STEP * pt.maximum(abs(by * unit).sum(), _STEP)
        at = {k: graph_replace(total, {by: by + k * step * unit}) for k in (-2, -1, 1, 2)}
        slopes.append((8 * (at[1] - at[-1]) - (at[2] - at[-2])) / (12 * step))
    return pt.stack(slopes).reshape(shape) if shape else slopes[0]
