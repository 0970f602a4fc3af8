"""The PyMC model of the parameters alone, with the latents summed or integrated out."""

from dataclasses import replace
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from genstory.algebra import operations as op
from genstory.algebra.expression import ZERO, symbols_in
from genstory.backend.pymc.graph import Input, Inputs, Tensor, to_tensors
from genstory.backend.pymc.integral import integral_tensor
from genstory.backend.pymc.plain import built
from genstory.backend.pymc.source.translate import translate
from genstory.backend.pymc.source.variables import position_of
from genstory.errors import GenstoryError, listed
from genstory.model.blocks import blocks, involved
from genstory.model.bound import BoundModel, Support
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.modes import Intractable, Marginal, mode_plan


def marginal_model(model: BoundModel) -> Any:
    """Lines that hold no latent are as in the plain model. The others become Potentials."""
    whole = with_missing_latents(model)
    latents, parameters = {u.symbol for u in whole.latents}, {u.symbol for u in whole.parameters}
    removed = [line for line in whole.variables if any(u.is_latent for u in involved(whole, line))]
    ends = [end for u in whole.parameters for end in (u.support.lower, u.support.upper)]
    priors = [x for line in removed if line.symbol in parameters for x in line.inputs()]
    if used := [u.name for u in whole.unknowns_in([*ends, *priors]) if u.is_latent]:
        message = f"a prior or a constraint uses {listed(used)}, which would be integrated out."
        raise GenstoryError(message, fix="End its line with parameter, or use the plain model.")
    program = translate(
        replace(
            whole,
            unknowns=whole.parameters,
            variables=tuple(line for line in whole.variables if line not in removed),
            definitions=tuple(
                q for q in whole.definitions if latents.isdisjoint(symbols_in(q.value))
            ),
        )
    )
    made = built(program.listing)
    inputs = {u.symbol: Input(made[program.names[u.name]], u.axes) for u in whole.parameters}
    # The model's own transforms keep the parameters in range, so the plan takes them as they are.
    free = (
        u if u.is_latent else replace(u, support=Support(), pins=None)
        for u in whole.filled.unknowns
    )
    rest = replace(whole, variables=tuple(removed), penalty=ZERO).filled
    positions = {u.symbol: position_of(u) for u in whole.parameters}
    for block in blocks(replace(rest, unknowns=tuple(free)).substituted(positions)):
        names = [u.name for u in block.latents]
        try:
            density = _log_likelihood(block, inputs) if names else None
        except Intractable as reason:
            message = f"{listed(names)} cannot be marginalized: {str(reason).rstrip('.')}."
            raise GenstoryError(message, fix="Use the plain model.") from None
        if density is not None:
            name = "_".join(line.name for line in block.observed) or names[0]
            pm.Potential(program.listing.fresh(f"{name}_marginal"), density, model=made)
    return made


def _log_likelihood(block: BoundModel, inputs: Inputs) -> Tensor:
    plan = mode_plan(block, dense=False)
    coordinates, likelihood = plan.coordinates, plan.likelihood
    written = likelihood.written if isinstance(likelihood, Marginal) else likelihood
    inverses = {transform.free: transform.inverse for transform in coordinates.transforms}
    (total,) = to_tensors([op.substitute(written, inverses)], inputs)
    if not isinstance(likelihood, Marginal) or likelihood.integral is None:
        return total
    tensors = zip(inverses.items(), to_tensors(list(inverses.values()), inputs), strict=True)
    free = {x: Input(pt.as_tensor(tensor), value.axes) for (x, value), tensor in tensors}
    return total + integral_tensor(likelihood.integral, free)
