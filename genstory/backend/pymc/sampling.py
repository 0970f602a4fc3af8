"""Calls of `pm.sample`: its compound step on the plain model, and NumPyro on a plan's graph."""

import logging
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from genstory.algebra.axes import Array
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression
from genstory.algebra.operation import ELEMENTWISE, Op
from genstory.backend.pymc.graph import Input, Inputs, Tensor, graph_model, to_tensors
from genstory.backend.pymc.plain import to_pymc
from genstory.model.bound import BoundModel

POINT = "point"  # the name of the one variable that NumPyro samples
# JAX's versions of these underflow or cancel in the tails, so the algebra's kernels are called.
_TAILS = (Op.LOG_GAMMA_BELOW, Op.LOG_GAMMA_ABOVE, Op.LOG_BETA_BELOW, Op.LOG_SKEW_NORMAL_BELOW)


def sample_plain(model: BoundModel, draws: int, chains: int, seed: int, shown: bool) -> Any:
    """PyMC's trace, by Gibbs or Metropolis steps beside NUTS."""
    return _sample(
        to_pymc(model), draws=draws, tune=1000, chains=chains, random_seed=seed, progressbar=shown
    )


def sample_numpyro(
    point: Expression, density: Expression, starts: Sequence[Array], depth: int, **options: Any
) -> Any:
    """PyMC's trace, with a chain from each start. The options are those of `pm.sample`.

    The chains are vectorized, since NumPyro would otherwise compile the sampler for each.
    """
    import jax

    with jax.enable_x64(True):
        return _sample(
            jax_model(point, density),
            nuts_sampler="numpyro",
            nuts={"max_tree_depth": depth, "jitter": False, "chain_method": "vectorized"},
            chains=len(starts),
            initvals=[{POINT: start} for start in starts],
            **options,
        )


def _sample(model: Any, **options: Any) -> Any:
    """In this process, so that a script needs no main guard."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # the fit's checks report any trouble
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return pm.sample(model=model, cores=1, compute_convergence_checks=False, **options)
    finally:
        logger.setLevel(level)


def jax_model(point: Expression, density: Expression) -> Any:
    """The graph's model, for JAX to differentiate once."""
    return graph_model({POINT: point}, density, _with_symbolic_gradient)


def _with_symbolic_gradient(density: Expression, inputs: Inputs) -> Tensor:
    """f(c) + ∇f(c)·(x − c), where c is x held constant: f's value, and the algebra's gradient.

    JAX's gradient is NaN wherever a branch that is not taken has no finite slope, and it has
    none for the incomplete beta function in its shapes.
    """
    from jax.lax import stop_gradient

    ((point, given),) = inputs.items()
    constant = disconnected_grad(pytensor.wrap_jax(stop_gradient)(given.tensor))
    overrides = {operation: partial(_kernel_tensor, operation) for operation in _TAILS}
    outputs = [density, *gradients(density, [point])]
    value, gradient = to_tensors(outputs, {point: Input(constant, given.axes)}, overrides)
    return value + pt.sum(gradient * (given.tensor - constant))


def _kernel_tensor(operation: Op, *arguments: Any) -> Tensor:
    """An elementwise operation that JAX hands back to the algebra's kernel."""
    from pytensor.link.jax.ops import JAXOp

    tensors = pt.broadcast_arrays(*(pt.cast(pt.as_tensor(x), "float64") for x in arguments))
    types = [tensor.type for tensor in tensors]
    return JAXOp(types, types[:1], partial(_callback, ELEMENTWISE[operation].kernel))(*tensors)


def _callback(kernel: Callable[..., Array], *arguments: Any) -> tuple[Any]:
    """JAX may call from a thread in which it has single precision, so doubles travel as bits."""
    import jax

    def on_the_host(*words: Any) -> Array:
        with np.errstate(all="ignore"):
            values = kernel(*(np.array(pairs).view(float)[..., 0] for pairs in words))
        return np.array(values, dtype=float, order="C")[..., None].view(np.uint32)

    bits = [jax.lax.bitcast_convert_type(array, np.uint32) for array in arguments]
    shape = jax.ShapeDtypeStruct(bits[0].shape, np.uint32)
    result = jax.pure_callback(on_the_host, shape, *bits, vmap_method="broadcast_all")
    return (jax.lax.bitcast_convert_type(result, np.float64),)
