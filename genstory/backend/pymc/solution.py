"""The solution of differential equations as a PyTensor operation, with its gradient."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from genstory.algebra import operations as op
from genstory.algebra.axes import arrange, shape_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, symbol
from genstory.algebra.program import Program
from genstory.backend.pymc.source.calls import Listing


class Solve(Op):  # type: ignore[misc]
    """Expressions of some symbols, worked out by the algebra. Each has the axes that are given."""

    def __init__(self, inputs: list[Expression], outputs: list[tuple[Expression, Any]]) -> None:
        self.symbols, self.results = inputs, outputs

    @staticmethod
    def of(solution: Expression) -> "Solve":
        symbols = [symbol(f" given {k}", x.axes) for k, x in enumerate(solution.arguments)]
        return Solve(symbols, [(op.rebuild(solution, symbols), solution.axes)])

    @cached_property
    def _program(self) -> Program:
        return Program(self.symbols, [x for x, _ in self.results])

    def __getstate__(self) -> dict[str, Any]:
        return {"symbols": self.symbols, "results": self.results}

    def make_node(self, *inputs: Any) -> Any:
        outputs = [pt.tensor(dtype="float64", shape=shape_of(axes)) for _, axes in self.results]
        return Apply(self, [pt.cast(x, "float64") for x in inputs], outputs)

    def arrays(self, *inputs: Any) -> list[Any]:
        pairs = zip(self._program(*inputs), self.results, strict=True)
        return [np.array(arrange(array, x.axes, axes)) for array, (x, axes) in pairs]

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        for cell, array in zip(outputs, self.arrays(*inputs), strict=True):
            cell[0] = array

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        count = len(self.symbols)
        weights = [symbol(f" given {count + k}", axes) for k, (_, axes) in enumerate(self.results)]
        pairs = zip(self.results, weights, strict=True)
        total = op.add_all(op.contract(x, weight, axes) for (x, axes), weight in pairs)
        slopes = zip(gradients(total, self.symbols), self.symbols, strict=True)
        backward = Solve([*self.symbols, *weights], [(g, x.axes) for g, x in slopes])
        return list(backward(*inputs, *cotangents, return_list=True))


def dynamic_names(listing: Listing) -> dict[str, Any]:
    """What a program's scans and solutions call."""
    solvers = {name: Solve.of(x) for name, x in listing.solutions.items()}
    return {"pytensor": pytensor, "dict": dict, **solvers}
