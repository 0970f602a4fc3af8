"""The last resort, for discrete unknowns that cannot be summed out: sample them one by one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from genstory.algebra.axes import Axes, shape_of
from genstory.algebra.expression import constant
from genstory.errors import Notice, listed
from genstory.inference.posterior.samplers import Drawn
from genstory.model.bound import BoundModel
from genstory.plan.modes import Intractable


def suits(block: BoundModel) -> bool:
    """Whether the plain model means the same as this filled block, and Gibbs steps could help."""
    # A weight stands for rows that each have latents of their symbols, which the plain model lacks.
    unweighted = all(np.isin(variable.weight.detail, (0, 1)).all() for variable in block.observed)
    # A missing value is a latent with no line of its own.
    have_priors = all(block.variable_of(unknown) for unknown in block.latents)
    return unweighted and have_priors and any(unknown.is_discrete for unknown in block.unknowns)


def sample(
    model: BoundModel, block: BoundModel, batch: Axes, options: Mapping[str, Any], why: Intractable
) -> Drawn:
    """`block` is one of the filled `model`'s. The options are those of `pm.sample`."""
    from genstory.backend.pymc.sampling import sample_plain

    symbols = {part.symbol for parts in (block.unknowns, block.variables) for part in parts}
    unknowns = tuple(unknown for unknown in model.unknowns if unknown.symbol in symbols)
    variables = tuple(variable for variable in model.variables if variable.symbol in symbols)
    chains, length = shape_of(batch)
    by_position = tuple(replace(unknown, labels=None) for unknown in unknowns)
    alone = replace(model, unknowns=by_position, variables=variables, definitions=())
    trace = sample_plain(alone, draws=length, chains=chains, **options)
    posterior, statistics = trace["posterior"], trace["sample_stats"]
    if any(unknown.name not in posterior for unknown in unknowns):
        raise why
    values = {u.symbol: constant(posterior[u.name].values, (*batch, *u.axes)) for u in unknowns}
    divergences = {"diverging": statistics["diverging"].values} if "diverging" in statistics else {}
    names = tuple(unknown.name for unknown in unknowns if unknown.is_discrete)
    message = (
        f"PyMC's Gibbs or Metropolis steps sampled {listed(names)}, which can mix slowly. "
        f"Summing out failed: {str(why).rstrip('.')}."
    )
    return Drawn(values, divergences, (Notice("stepwise", message, names),))
