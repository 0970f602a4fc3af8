"""Draws from the posterior, as the DataTree that ArviZ takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis
from genstory.errors import Notice
from genstory.inference.estimate import block_guess
from genstory.model.bound import BoundModel
from genstory.model.labelling import labelled
from genstory.plan.objective import ExpressionObjective
from genstory.plan.sampling import sampling_plan


@dataclass(frozen=True)
class Settings:
    draws: int = 1000
    chains: int = 4
    seed: int = 0
    sampler: str = "nutpie"
    fast: bool = True
    progress: bool | None = None


@dataclass(frozen=True, eq=False)
class Posterior:
    idata: xr.DataTree  # the names of an improper block are left out, with a notice
    notices: tuple[Notice, ...] = ()
    methods: tuple[str, ...] = ()


def posterior(model: BoundModel, settings: Settings) -> Posterior:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    filled = model.filled
    plan = sampling_plan(filled, block_guess(filled, settings.fast), settings.fast)
    objective, size = ExpressionObjective(plan.coordinates, plan.density), plan.coordinates.size
    frame = np.linalg.inv(np.linalg.cholesky(objective.curvature(plan.start, np.eye(size)))).T

    def density(white: Array) -> tuple[float, Array]:
        value, gradient = objective.value_and_gradient(plan.start + frame @ white)
        return value, gradient @ frame

    def expander(*_: Any) -> Callable[[Array], dict[str, Array]]:
        return lambda white: {"white": white.copy()}

    compiled = from_pyfunc(size, lambda: density, expander, [np.dtype(float)], [(size,)], ["white"])
    trace = nutpie.sample(
        compiled,
        draws=settings.draws,
        chains=settings.chains,
        seed=settings.seed,
        cores=1,
        progress_bar=False,
    )
    batch = (Axis(BATCH, "chain", settings.chains), Axis(BATCH, "draw", settings.draws))
    points = plan.start + trace.posterior["white"].values @ frame.T
    values, notices = plan.recover(points, batch, np.random.default_rng(settings.seed))
    draws = {
        q.name: labelled(
            model,
            np.array(op.substitute(q.value, values).array((*batch, *q.axes))),
            (*batch, *q.axes),
        )
        for q in filled.reported
    }
    groups = {"posterior": xr.Dataset(draws), "sample_stats": trace.sample_stats.to_dataset()}
    return Posterior(xr.DataTree.from_dict(groups), notices, plan.methods)
