"""A PyTensor graph as an expression, which the algebra then differentiates and compiles.

Small arrays are followed element by element, as arrays of expressions. A scalar operation that
the algebra lacks is left to PyTensor; so is the whole graph, if it has any other.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from math import inf, prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.type import RandomType

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import Expression, apply, lift
from genstory.algebra.operation import Op
from genstory.library.foreign.external import External
from genstory.library.foreign.interpreter import Tensor, step_of, value_of
from genstory.library.rules import RULES, Rule

MOST_ELEMENTS = 64  # of an array that is followed element by element

_SCALAR_RULES: dict[str, Rule] = {
    **RULES,
    "and": lambda *truths: reduce(Expression.__mul__, truths),
    "second": lambda like, x: x,
    "isnan": lambda x: apply(Op.NOT_EQUAL, x, x),
    "isinf": lambda x: op.equal(abs(x), inf),
    "gammainc": lambda *xs: op.exp(apply(Op.LOG_GAMMA_BELOW, *xs)),
    "gammaincc": lambda *xs: op.exp(apply(Op.LOG_GAMMA_ABOVE, *xs)),
    "betainc": lambda *xs: op.exp(apply(Op.LOG_BETA_BELOW, *xs)),
}
# Operations that only move elements, or ask for a shape: NumPy does them to any objects.
_MOVES = frozenset(
    "DimShuffle Subtensor AdvancedSubtensor Reshape SpecifyShape ExtractDiag Shape Shape_i "
    "ViewOp DeepCopyOp".split()
)


class Unconvertible(Exception):
    """The graph has an operation on arrays that cannot be followed element by element."""


def function_of(
    output: Tensor, inputs: Sequence[Tensor], given: Sequence[Expression]
) -> Expression:
    """The graph's value, where its inputs, which are single numbers, are the expressions."""
    if output.ndim:
        raise TypeError("it must give a single number for single numbers, and gives an array")
    if any(isinstance(x.type, RandomType) for x in ancestors([output])):
        raise TypeError("it draws random numbers; write a line with ~ for them")
    try:
        return converted(output, inputs, [boxed(x) for x in given])
    except Unconvertible:
        return op.external(External(inputs, output), given)


def converted(output: Tensor, inputs: Sequence[Tensor], given: Sequence[Array]) -> Expression:
    """Takes an array of expressions for each input."""
    return lift(_followed([output], inputs, given)[0].item())


def boxed(x: Any) -> Array:
    """As an array, where NumPy would hand a lone expression its own functions to apply."""
    if isinstance(x, np.ndarray):
        return x
    box = np.empty((), object if isinstance(x, Expression) else np.asarray(x).dtype)
    box[()] = x
    return box


def _followed(outputs: Sequence[Tensor], inputs: Sequence[Tensor], given: Sequence[Any]) -> Any:
    values = dict(zip(inputs, given, strict=True))

    def value(x: Tensor) -> Any:
        return values[x] if x in values else value_of(x)

    for node in toposort(outputs, blockers=inputs):
        arrays = [value(x) for x in node.inputs]
        with np.errstate(all="ignore"):
            results = _applied(node, arrays) if any(map(_moves, arrays)) else step_of(node)(*arrays)
        if any(_moves(x) and x.size > MOST_ELEMENTS for x in map(boxed, results)):
            raise Unconvertible
        values.update(zip(node.outputs, map(boxed, results), strict=True))
    return [boxed(value(x)) for x in outputs]


def _moves(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == object


def _each(rule: Rule, *arrays: Any) -> Array:
    lifted = np.frompyfunc(lambda *xs: rule(*map(lift, xs)), len(arrays), 1)
    return boxed(lifted(*map(boxed, arrays)))


def _reduced(rule: Rule, array: Array, axis: Any) -> Array:
    axes = tuple(range(array.ndim)) if axis is None else tuple(np.atleast_1d(axis).astype(int))
    moved = np.moveaxis(array, axes, range(len(axes)))
    layers = moved.reshape(prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
    if not len(layers):
        raise Unconvertible
    return reduce(partial(_each, rule), map(boxed, layers))


def _applied(node: Any, arrays: list[Any]) -> Sequence[Any]:
    operation, name, first = node.op, type(node.op).__name__, arrays[0]
    if isinstance(operation, Elemwise) and len(node.outputs) == 1:
        return [_each(_scalar_rule(node), *arrays)]
    if isinstance(operation, CAReduce):
        return [_reduced(_scalar_rule(node), first, operation.axis)]
    if isinstance(operation, CheckAndRaise):
        outside = -inf if name == "CheckParameterValue" else np.nan
        holds = reduce(partial(_each, _SCALAR_RULES["and"]), arrays[1:])
        return [_each(op.where, holds, first, outside)]
    if name == "LogSumExp":
        return [_reduced(RULES["logaddexp"], first, operation.axis)]
    if isinstance(operation, OpFromGraph):
        return list(_followed(operation.inner_outputs, operation.inner_inputs, arrays))
    is_lookup = name.endswith("Subtensor") and len(arrays) == 2 and _moves(arrays[1])
    if is_lookup and first.ndim == 1 and node.outputs[0].ndim == arrays[1].ndim:
        return [_each(partial(_element, first), arrays[1])]
    if name in _ARRAY_RULES:
        return [_ARRAY_RULES[name](operation, *arrays)]
    if name in _MOVES and not any(map(_moves, arrays[1:])):
        return step_of(node)(*arrays)
    raise Unconvertible


def _element(vector: Array, index: Expression) -> Expression:
    return op.add_all(op.where(op.equal(index, k), x, 0) for k, x in enumerate(vector))


def _alloc(operation: Any, x: Array, *shape: Any) -> Array:
    if any(map(_moves, shape)):
        raise Unconvertible
    return np.broadcast_to(x, tuple(map(int, shape)))


def _dot(operation: Any, left: Array, right: Array) -> Array:
    terms = _each(RULES["mul"], left[..., None] if right.ndim == 2 else left, right)
    return _reduced(RULES["add"], terms, left.ndim - 1)


_ARRAY_RULES: dict[str, Callable[..., Array]] = {
    "ScalarFromTensor": lambda _, *xs: xs[0],
    "TensorFromScalar": lambda _, *xs: xs[0],
    "MakeVector": lambda _, *xs: np.stack([boxed(x).astype(object) for x in xs]),
    "Join": lambda join, *xs: np.concatenate(xs, join.axis, dtype=object),
    "Alloc": _alloc,
    "Dot": _dot,
}


def _scalar_rule(node: Any) -> Rule:
    scalar, dtypes = node.op.scalar_op, tuple(x.dtype for x in node.inputs)
    name = type(scalar).__name__.lower()
    is_rounded = name == "cast" and "float" in dtypes[0] and "float" not in node.outputs[0].dtype
    is_bitwise = name in ("and", "or", "invert") and not isinstance(node.op, CAReduce)
    is_bitwise &= any(dtype not in ("bool", "int8") for dtype in dtypes)
    if name in _SCALAR_RULES and not (is_rounded or is_bitwise):
        return _SCALAR_RULES[name]
    if isinstance(node.op, CAReduce):
        raise Unconvertible
    return lambda *arguments: op.external(_scalar_function(scalar, dtypes), arguments)


@cache
def _scalar_function(scalar: Any, dtypes: tuple[str, ...]) -> External:
    inputs, name = [pt.dscalar() for _ in dtypes], type(scalar).__name__.lower()
    given = (x if "float" in t else x.astype(t) for x, t in zip(inputs, dtypes, strict=True))
    is_named = getattr(getattr(pt, name, None), "scalar_op", None) == scalar
    return External(inputs, Elemwise(scalar)(*given), name if is_named else "")
