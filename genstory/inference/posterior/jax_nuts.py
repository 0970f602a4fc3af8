"""Chains of NUTS by NumPyro, on whatever device JAX has."""

from typing import Any

import numpy as np

from genstory.errors import GenstoryError
from genstory.inference.posterior.nuts import Chains, Job
from genstory.progress import Advance

_STRETCH = 25  # steps between returns to Python, where Ctrl-C is heard and the bar moves


def run_numpyro(job: Job, advance: Advance) -> Chains:
    try:
        import jax
        from numpyro.infer import NUTS
    except ImportError:
        raise GenstoryError(
            'sampler="numpyro" needs NumPyro, which is not installed.',
            fix="Run pip install numpyro.",
        ) from None
    from genstory.backend.pymc.jaxed import jax_density

    density, tuning = jax_density(*job.frame.applied(job.objective)), job.tuning
    kernel = NUTS(
        potential_fn=lambda white: -density(white),
        target_accept_prob=tuning.acceptance,
        max_tree_depth=tuning.depth,
    )

    def step(state: Any, _: None) -> tuple[Any, dict[str, Any]]:
        state = kernel.sample(state, (), {})
        return state, {
            "white": state.z,
            "diverging": state.diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "n_steps": state.num_steps,
            "step_size": state.adapt_state.step_size,
            "acceptance_rate": state.accept_prob,
        }

    stretch = jax.jit(lambda state: jax.lax.scan(step, state, length=_STRETCH))
    steps, chains = tuning.warm_up + job.draws, []
    with jax.enable_x64(True):
        for start, seed in zip(job.starts, job.seeds, strict=True):
            key = jax.random.PRNGKey(seed)
            state, parts = kernel.init(key, tuning.warm_up, jax.numpy.asarray(start), (), {}), []
            for done in range(0, steps, _STRETCH):
                state, part = stretch(state)
                parts.append(jax.device_get(part))
                advance(min(_STRETCH, steps - done))
            kept = slice(tuning.warm_up, steps)
            chains.append({x: np.concatenate([part[x] for part in parts])[kept] for x in parts[0]})
    found = {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}
    points = job.frame.points(found.pop("white"))
    found["tree_depth"] = np.ceil(np.log2(found["n_steps"] + 1)).astype(int)
    found["reached_max_treedepth"] = found["tree_depth"] >= tuning.depth
    return Chains(points, found, ("sampled by NumPyro, through JAX",))
