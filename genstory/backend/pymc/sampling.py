"""Calls of PyMC's samplers: on a plan's graph, and its compound step on the plain model."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import MappingProxyType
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
from genstory.backend.pymc.graph import (
    Input,
    Inputs,
    Overrides,
    Tensor,
    density_tensor,
    graph_model,
    to_tensors,
)
from genstory.backend.pymc.plain import to_pymc
from genstory.backend.pymc.solution import Solve
from genstory.model.bound import BoundModel

POINT = "point"  # the name of the one variable that is sampled
_LEARNING_RATE, _WINDOW = 0.02, 50  # in whitened units; a short window biases the sds upward
# JAX's versions of these underflow or cancel in the tails, so the algebra's kernels are called.
_TAILS = (Op.LOG_GAMMA_BELOW, Op.LOG_GAMMA_ABOVE, Op.LOG_BETA_BELOW, Op.LOG_SKEW_NORMAL_BELOW)


def sample_plain(model: BoundModel, **options: Any) -> Any:
    """PyMC's trace, by Gibbs or Metropolis steps beside NUTS."""
    return _sample(to_pymc(model), **{"tune": 1000, **options})


def sample_default(point: Expression, density: Expression, **options: Any) -> Any:
    """The trace of `pm.sample`, which chooses its sampler and its back end."""
    return _sample(graph_model({POINT: point}, density, _with_symbolic_gradient), **options)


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
            cores=1,
            initvals=[{POINT: start} for start in starts],
            **options,
        )


def fit_advi(
    point: Expression, density: Expression, steps: int, seed: int, shown: bool
) -> tuple[Array, Array]:
    """The means and sds of `pm.fit`'s Normal, from a standard one.

    They are averaged over the later steps, which takes out the noise of the stochastic gradient.
    """
    size = point.axes[0].size
    total, first = np.zeros((2, size)), steps // 2

    def add(approximation: Any, _: Any, step: int) -> None:
        if step > first:
            total[:] += [approximation.shared_params[x].get_value() for x in ("mu", "rho")]

    if not steps:
        return np.zeros(size), np.ones(size)
    with _quiet():
        approximation = pm.fit(
            steps,
            model=graph_model({POINT: point}, density, _with_symbolic_gradient),
            random_seed=seed,
            start_sigma={POINT: np.ones(size)},
            obj_optimizer=pm.adagrad_window(learning_rate=_LEARNING_RATE, n_win=_WINDOW),
            callbacks=[add],
            progressbar=shown,
        )
    if len(approximation.hist) < steps:
        raise KeyboardInterrupt  # PyMC swallows it
    means, rho = total / (steps - first)
    return means, np.logaddexp(0, rho)


def sample_smc(
    point: Expression, density: Expression, start: tuple[float, Array, Array], **options: Any
) -> tuple[Array, Array]:
    """Each chain's particles, and its log of the density's integral.

    The particles are tempered from Student t's, whose nu, mu and sigma are the `start`.
    """
    nu, mu, sigma = start
    with pm.Model(model=None) as model:
        particle = pm.StudentT(POINT, nu=nu, mu=mu, sigma=sigma)
        value = density_tensor(density, {point: Input(particle, point.axes)})
        first = pm.logp(pm.StudentT.dist(nu=nu, mu=mu, sigma=sigma), particle).sum()
        pm.Potential("ratio", pt.switch(value < np.inf, value - first, -np.inf))
    with _quiet():
        trace = pm.sample_smc(model=model, compute_convergence_checks=False, **options)
    stages = trace["sample_stats"]["log_marginal_likelihood"].values
    integrals = [np.ravel(chain)[-1] for chain in stages.reshape(options["chains"], -1)[:, -1]]
    return np.asarray(trace["posterior"][POINT]), np.array(integrals, dtype=float)


@contextmanager
def _quiet() -> Iterator[None]:
    """The fit's checks report any trouble."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _sample(model: Any, **options: Any) -> Any:
    with _quiet():
        trace = pm.sample(model=model, compute_convergence_checks=False, **options)
    sizes = trace["posterior"].sizes
    if sizes["chain"] * sizes["draw"] < options["chains"] * options["draws"]:
        raise KeyboardInterrupt  # PyMC swallows it, and hands back part of a trace
    return trace


def jax_model(point: Expression, density: Expression) -> Any:
    """The graph's model, for JAX to differentiate once."""
    from jax.lax import stop_gradient

    overrides = {operation: partial(_kernel_tensor, operation) for operation in _TAILS}
    overrides[Op.SOLUTION] = partial(_solved_tensor)
    hold = pytensor.wrap_jax(stop_gradient)
    translate = partial(_with_symbolic_gradient, hold=hold, overrides=overrides)
    return graph_model({POINT: point}, density, translate)


def _with_symbolic_gradient(
    density: Expression,
    inputs: Inputs,
    hold: Callable[[Tensor], Tensor] = lambda x: x,
    overrides: Overrides = MappingProxyType({}),
) -> Tensor:
    """f(c) + ∇f(c)·(x − c), where c is x held constant: f's value, and the algebra's gradient.

    PyTensor's gradient and JAX's are NaN wherever a branch that is not taken has no finite slope,
    and JAX has none for the incomplete beta function in its shapes.
    """
    ((point, given),) = inputs.items()
    constant = disconnected_grad(hold(given.tensor))
    outputs = [density, *gradients(density, [point])]
    value, gradient = to_tensors(outputs, {point: Input(constant, given.axes)}, overrides)
    linear = pt.sum(disconnected_grad(gradient) * (given.tensor - constant))
    return disconnected_grad(value) + linear


def _kernel_tensor(operation: Op, *arguments: Any) -> Tensor:
    """An elementwise operation that JAX hands back to the algebra's kernel."""
    from pytensor.link.jax.ops import JAXOp

    tensors = pt.broadcast_arrays(*(pt.cast(pt.as_tensor(x), "float64") for x in arguments))
    types = [tensor.type for tensor in tensors]
    return JAXOp(types, types[:1], partial(_callback, ELEMENTWISE[operation].kernel, None))(
        *tensors
    )


def _solved_tensor(solve: Solve, *arguments: Tensor) -> Tensor:
    """The same for a solution. Each chain of a vectorized sampler has its own."""
    from pytensor.link.jax.ops import JAXOp

    node = solve.make_node(*arguments)
    result = node.outputs[0].type
    on_the_host = partial(_callback, lambda *arrays: solve.arrays(*arrays)[0], result.shape)
    return JAXOp([x.type for x in node.inputs], [result], on_the_host)(*node.inputs)


def _callback(
    kernel: Callable[..., Array], sizes: tuple[int, ...] | None, *arguments: Any
) -> tuple[Any]:
    """JAX may call from a thread in which it has single precision, so doubles travel as bits."""
    import jax

    def on_the_host(*words: Any) -> Array:
        with np.errstate(all="ignore"):
            values = kernel(*(np.array(pairs).view(float)[..., 0] for pairs in words))
        return np.array(values, dtype=float, order="C")[..., None].view(np.uint32)

    bits = [jax.lax.bitcast_convert_type(array, np.uint32) for array in arguments]
    shape = jax.ShapeDtypeStruct(bits[0].shape if sizes is None else (*sizes, 2), np.uint32)
    batching = "broadcast_all" if sizes is None else "sequential"
    result = jax.pure_callback(on_the_host, shape, *bits, vmap_method=batching)
    return (jax.lax.bitcast_convert_type(result, np.float64),)
