"""A plan's density as an ordinary PyTensor graph, and as a PyMC model.

PyTensor can differentiate the graph, rewrite it and compile it for any of its back ends. Its
incomplete gamma and beta functions underflow below about 1e-308, where the algebra's do not.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from genstory.algebra.axes import Axes, shape_of
from genstory.algebra.expression import Expression, postorder
from genstory.algebra.operation import Op
from genstory.backend.pymc.solution import dynamic_names
from genstory.backend.pymc.source.calls import Listing, call, executed
from genstory.backend.pymc.source.tensors import Tensors, layout
from genstory.backend.pymc.source.terms import Term

type Tensor = Any  # PyTensor's TensorVariable, which has no type hints to check against
type Inputs = Mapping[Expression, Input]
type Overrides = Mapping[Op, Callable[..., Tensor]]


@dataclass(frozen=True, eq=False)
class Input:
    """The tensor that stands for a symbol, such as a PyMC variable, and its dimensions' axes."""

    tensor: Tensor
    axes: Axes


def to_tensors(
    outputs: Sequence[Expression], inputs: Inputs, overrides: Overrides = MappingProxyType({})
) -> list[Tensor]:
    """The expressions in double precision, each laid out over its axes.

    Every symbol needs an input. `overrides` replaces elementwise operations: its functions are
    given tensors that broadcast against each other. That of a solution is given its `Solve` first.
    """
    listing = Listing()
    names: dict[str, Any] = {"np": np, "pm": pm, "pt": pt, "data": listing.data}
    names |= {f"override_{operation}": function for operation, function in overrides.items()}

    def declare(x: Expression, term: Term | None) -> Term:
        name = f"node_{len(tensors.terms)}"
        if term is None:
            names[name] = pt.cast(inputs[x].tensor, "float64")
            return Term(ast.Name(name), inputs[x].axes)
        if x.operation in overrides and x.operation != Op.SOLUTION:
            parts = [tensors.term(argument).number for argument in x.arguments]
            axes = layout(parts)
            term = Term(call(f"override_{x.operation}", *(part.over(axes) for part in parts)), axes)
        return term if x.is_constant else replace(term, code=listing.assign(name, term.code))

    tensors = Tensors(listing, outputs, declare)
    for x in postorder(outputs):  # leaves first, so that a long chain needs no deep recursion
        if not x.is_constant:
            tensors.term(x)
    results = [tensors.term(x).number.over(x.axes) for x in outputs]
    for name, function in dynamic_names(listing).items():
        wrap = overrides.get(Op.SOLUTION) if name in listing.solutions else None
        names[name] = partial(wrap, function) if wrap else function
    return [pt.cast(pt.as_tensor(x), "float64") for x in executed(listing, names, results)]


def density_tensor(density: Expression, inputs: Inputs) -> Tensor:
    return to_tensors([density], inputs)[0]


def graph_model(
    variables: Mapping[str, Expression],
    density: Expression,
    translate: Callable[[Expression, Inputs], Tensor] = density_tensor,
) -> Any:
    """A `pm.Model` with a flat variable for each named symbol, and this log density."""
    with pm.Model(model=None) as model:
        inputs = {
            x: Input(pm.Flat(name, shape=shape_of(x.axes)), x.axes) for name, x in variables.items()
        }
        pm.Potential("density", translate(density, inputs))
    return model
