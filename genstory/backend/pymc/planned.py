"""A plan's objective as a PyMC model, so that `pm.find_MAP` can search it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from genstory.algebra.axes import Array

type Density = Callable[[Array], tuple[float, Array]]

# Of L-BFGS. Where a unit is about a standard error, these leave Newton's method one step.
_SEARCH = {"maxiter": 500, "maxcor": 30, "gtol": 1e-4, "ftol": 1e-12}


class _DensityOp(Op):  # type: ignore[misc]
    """A log density and its gradient, both worked out by the plan."""

    def __init__(self, density: Density) -> None:
        self.density = density

    def make_node(self, point: Any) -> Any:
        return Apply(self, [point], [pt.dscalar(), point.type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        value, gradient = self.density(inputs[0])
        outputs[0][0], outputs[1][0] = np.asarray(value), gradient

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * outputs[1]]


def planned_model(density: Density, size: int) -> Any:
    with pm.Model(model=None) as model:
        point = pm.Flat("point", shape=size)
        pm.Potential("density", _DensityOp(density)(point)[0])
    return model


def find_map(density: Density, size: int) -> Array:
    """Where `pm.find_MAP` ends, from the origin of whitened coordinates. The density is finite."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its status is not used: the caller verifies the point
        optimum = pm.find_MAP(
            model=planned_model(density, size),
            jitter=False,
            return_inferencedata=True,
            progressbar=False,
            random_seed=0,
            compile_kwargs={"mode": Mode(linker="py", optimizer=None)},
            **_SEARCH,
        )
    return np.asarray(optimum["posterior"]["point"][0, 0])
