"""Evaluate a PyTensor graph with NumPy, in double precision, and with no compiler."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise

from genstory.algebra import special

type Tensor = Any  # PyTensor's Variable, which has no type hints to check against
type Step = Callable[..., Sequence[Any]]

# Scalar operations that name no function of NumPy's, so that PyTensor would loop in Python.
_KERNELS: dict[str, Callable[..., Any]] = {
    "Softplus": partial(np.logaddexp, 0),
    "Log1mexp": special.log_one_minus_exp,
    "Second": lambda like, x: np.broadcast_arrays(like, x)[1],
    "Cast": np.asarray,
    "Identity": np.asarray,
    "Clip": np.clip,
}

_FLAGS = threading.RLock()


class Interpreter:
    """A function from the inputs' arrays to the outputs'. Any variable can be an input."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self._steps = [(node, step_of(node)) for node in toposort(outputs, blockers=inputs)]
        last_use = {x: node for node, _ in self._steps for x in node.inputs}
        self._last_use = {x: node for x, node in last_use.items() if x not in outputs}

    @np.errstate(all="ignore")
    def __call__(self, *arrays: Any) -> list[Any]:
        values = dict(zip(self.inputs, arrays, strict=True))

        def value(x: Tensor) -> Any:
            return values[x] if x in values else value_of(x)

        for node, step in self._steps:
            values.update(zip(node.outputs, step(*map(value, node.inputs)), strict=True))
            for x in node.inputs:
                if self._last_use.get(x) is node:
                    values.pop(x, None)
        return [value(x) for x in self.outputs]


def value_of(leaf: Tensor) -> Any:
    return leaf.get_value(borrow=True) if hasattr(leaf, "get_value") else leaf.data


def step_of(node: Any) -> Step:
    op = node.op
    if type(op).__name__ == "CheckParameterValue":  # as `pm.compile` rewrites it
        return lambda x, *holds: [x if all(holds) else np.full(np.shape(x), -np.inf)]
    if isinstance(op, Elemwise) and len(node.outputs) == 1:
        return _elementwise(node)
    if isinstance(op, CAReduce) and not node.inputs[0].ndim:
        return lambda x: [x]
    if isinstance(op, OpFromGraph):
        return Interpreter(op.inner_inputs, op.inner_outputs)
    if isinstance(op, HasInnerGraph | Blockwise | Elemwise):
        return _uncompiled(node)

    def perform(*arrays: Any) -> list[Any]:
        cells: list[list[Any]] = [[None] for _ in node.outputs]
        op.perform(node, list(arrays), cells)
        return [cell[0] for cell in cells]

    return perform


def _elementwise(node: Any) -> Step:
    scalar, dtype = node.op.scalar_op, node.outputs[0].dtype
    kernel, named = _KERNELS.get(type(scalar).__name__), getattr(scalar, "nfunc_spec", None)
    if kernel is None and named:
        kernel = resolve_name(named[0] if "." in named[0] else f"numpy.{named[0]}")
        if named[1] != len(node.inputs):  # a sum or a product of any length
            kernel = partial(lambda pairwise, *xs: reduce(pairwise, xs), kernel)
    kernel = kernel or np.frompyfunc(scalar.impl, len(node.inputs), 1)
    if not dtype.startswith("float"):
        return lambda *xs: [np.asarray(kernel(*xs), dtype)]
    return lambda *xs: [np.asarray(kernel(*(np.asarray(x, float) for x in xs)), float)]


def _uncompiled(node: Any) -> Step:
    """A loop or a batch of matrices, by PyTensor's own Python code."""
    inputs = [x.type() for x in node.inputs]
    outputs = node.op.make_node(*inputs).outputs
    mode = Mode(linker="py", optimizer=None)
    options = {"mode": mode, "on_unused_input": "ignore", "allow_input_downcast": True}
    with without_compiler():
        step: Step = without_compiler()(pytensor.function(inputs, outputs, **options).__call__)
    return step


@contextmanager
def without_compiler() -> Iterator[None]:
    """The flags are the process's: two chains that changed them at once would leave them so."""
    with _FLAGS, pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield
