"""The log likelihood at given values of the parameters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from genstory.algebra.expression import ZERO
from genstory.errors import GenstoryError, listed
from genstory.inference.point.solution import relevant_part
from genstory.model.blocks import blocks, involved
from genstory.model.bound import BoundModel, Unknown
from genstory.model.density import total_density
from genstory.model.labelling import read_values
from genstory.model.solving import SolverWatch
from genstory.model.zero_sum import FREE
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.modes import Intractable, mode_plan


def fixed_part(model: BoundModel) -> float:
    """The log density of a filled model's observed lines that have no unknown."""
    fixed = tuple(variable for variable in model.observed if not involved(model, variable))
    if fixed and model.partitions:
        lines = replace(model, unknowns=(), variables=fixed, penalty=ZERO)
        return mode_plan(lines).objective(ZERO).value(np.zeros(0))
    return sum(float(total_density(variable, {}).detail) for variable in fixed)


def _shown(unknown: Unknown) -> str:
    return unknown.name.removesuffix(FREE) if unknown.is_hidden else unknown.name


def log_likelihood(model: BoundModel, values: Mapping[str, Any]) -> float:
    watch = SolverWatch(model)
    part = relevant_part(with_missing_latents(model).filled, "mle")
    given = read_values(model, values, "values")
    lacking = [_shown(unknown) for unknown in part.parameters if unknown.symbol not in given]
    if lacking:
        raise GenstoryError(
            f"values lacks {listed(lacking)}.", fix="Give every parameter of the likelihood."
        )
    given = {u.symbol: given[u.symbol] for u in part.parameters}
    known = replace(part.substituted(given), unknowns=part.latents)
    try:
        parts = [mode_plan(block).objective(ZERO).value(np.zeros(0)) for block in blocks(known)]
    except Intractable as reason:
        raise GenstoryError(
            f"the likelihood cannot be worked out: {reason}", fix="Use the posterior."
        ) from None
    total = fixed_part(known) + sum(parts)
    if not np.isfinite(total):
        watch.refuse_failures()
    return -np.inf if np.isnan(total) else total
