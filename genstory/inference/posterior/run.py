"""Draws from the posterior, block by block."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from genstory.algebra.axes import BATCH, Axes, Axis, shape_of, size_of
from genstory.errors import GenstoryError, Notice, listed, suggestion
from genstory.inference.posterior import compound_step, samplers, trace
from genstory.inference.posterior.nuts import Chains, run_numpyro, run_nutpie
from genstory.inference.posterior.propriety import block_guess, remote_tails, why_improper
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.modes import Intractable, Values
from genstory.plan.sampling import sampling_plan

type Drawer = Callable[[BoundModel, Axes, np.random.Generator], Values]

SAMPLERS = ("nutpie", "numpyro", "laplace", "exact")
MEMORY_VARIABLE, MEMORY_GB = "GENSTORY_DRAWS_GB", 2.0
_GB_PER_NUMBER = 8e-9  # a double takes 8 bytes


@dataclass(frozen=True)
class Settings:
    draws: int = 1000
    chains: int = 4
    seed: int = 0
    sampler: str = "nutpie"
    fast: bool = True
    progress: bool | None = None

    def __post_init__(self) -> None:
        for name, least in (("draws", 1), ("chains", 1), ("seed", 0)):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
                fix = f"Give a whole number, {least} or more."
                raise GenstoryError(f"{name} is {value!r}.", fix=fix)
            object.__setattr__(self, name, int(value))
        if self.sampler not in SAMPLERS:
            choices = f"Choose {listed(SAMPLERS, joint='or')}."
            fix = suggestion(str(self.sampler), SAMPLERS, choices)
            raise GenstoryError(f"There is no sampler {self.sampler!r}.", fix=fix)
        for name, allowed in (("fast", (True, False)), ("progress", (True, False, None))):
            if getattr(self, name) not in allowed:
                fix = f"Give {listed(allowed, joint='or')}."
                raise GenstoryError(f"{name} is {getattr(self, name)!r}.", fix=fix)


@dataclass(frozen=True, eq=False)
class Posterior:
    idata: xr.DataTree  # the names of an improper block are left out, with a notice
    notices: tuple[Notice, ...] = ()
    methods: tuple[str, ...] = ()


def posterior(model: BoundModel, settings: Settings, drawer: Drawer | None = None) -> Posterior:
    """A block that cannot be sampled is reported and left out. `drawer` serves sampler="exact"."""
    with threadpool_limits(1):  # BLAS on several threads would round by their number
        return _sampled(model, settings, drawer, required=False)


def required_posterior(
    model: BoundModel, settings: Settings, drawer: Drawer | None = None
) -> xr.DataTree:
    """The draws alone, with their notices in `attrs`; an error if any block cannot be sampled."""
    with threadpool_limits(1):
        sampled = _sampled(model, settings, drawer, required=True)
    if sampled.notices:
        sampled.idata.attrs["notices"] = "\n".join(map(str, sampled.notices))
    return sampled.idata


def check_memory(model: BoundModel, settings: Settings) -> None:
    """Refuses draws that would take more than the limit, before any is made."""
    given = os.environ.get(MEMORY_VARIABLE, MEMORY_GB)
    try:
        limit = float(given)
    except ValueError:
        fix = "Set it to a number of gigabytes."
        raise GenstoryError(f"{MEMORY_VARIABLE} is {given!r}.", fix=fix) from None
    sizes = {unknown.name: size_of(unknown.axes) for unknown in model.unknowns}
    sizes |= {quantity.name: size_of(quantity.axes) for quantity in model.reported}
    needed = _GB_PER_NUMBER * settings.chains * settings.draws * sum(sizes.values())
    if needed > limit:
        largest = max(sizes, key=sizes.__getitem__)
        fitting = int(settings.draws * limit / needed)
        ways = [f"ask for draws={fitting} or fewer"] if fitting else []
        if any(quantity.name == largest for quantity in model.definitions):
            ways.append(f"write {largest} into the lines that use it, so that it is not kept")
        ways.append("use mle or map, which keep no draws")
        ways.append(f"raise the limit with the environment variable {MEMORY_VARIABLE}")
        raise GenstoryError(
            f"The draws would take {needed:,.3g} GB, and the limit is {limit:g} GB. "
            f"The largest part is {largest}, with {sizes[largest]:,} in each draw.",
            fix=f"Either {'; or '.join(ways)}.",
        )


def _sampled(
    model: BoundModel, settings: Settings, drawer: Drawer | None, required: bool
) -> Posterior:
    whole = with_missing_latents(model)
    check_memory(whole, settings)
    reasons = {block: why_improper(block, settings.fast) for block in blocks(whole.filled)}
    notices = [reason for reason in reasons.values() if reason]
    if required and notices:
        raise GenstoryError(" ".join(map(str, notices)))
    batch = (Axis(BATCH, "chain", settings.chains), Axis(BATCH, "draw", settings.draws))
    parts, streams = [], np.random.default_rng(settings.seed).spawn(len(reasons))
    for (block, reason), rng in zip(reasons.items(), streams, strict=True):
        try:
            parts += [] if reason else [_block_draws(whole, block, batch, rng, settings, drawer)]
        except Intractable as why:
            names = tuple(unknown.name for unknown in block.unknowns if not unknown.is_hidden)
            message = f"The posterior of {listed(names)} is not sampled: {str(why).rstrip('.')}."
            if required:
                raise GenstoryError(message) from None
            notices.append(Notice("not_sampled", message, names))
    notices += [notice for part in parts for notice in part.notices]
    notices += remote_tails(whole, settings.fast)
    values = {source: value for part in parts for source, value in part.values.items()}
    statistics = trace.statistics_group([part.statistics for part in parts], batch)
    statistics.attrs["sampler"] = settings.sampler
    if shapes := [part.pareto_k for part in parts if part.pareto_k is not None]:
        statistics.attrs["pareto_k"] = float(np.max(shapes))
    groups = {
        "posterior": trace.posterior_group(whole, values, batch),
        "sample_stats": statistics,
        **trace.data_groups(model),
        **trace.responsibility_groups(whole, [x for part in parts for x in part.responsibilities]),
    }
    methods = dict.fromkeys(method for part in parts for method in part.methods)
    return Posterior(xr.DataTree.from_dict(groups), tuple(notices), tuple(methods))


def _block_draws(
    model: BoundModel,
    block: BoundModel,
    batch: Axes,
    rng: np.random.Generator,
    settings: Settings,
    drawer: Drawer | None,
) -> samplers.Drawn:
    if settings.sampler == "exact":
        assert drawer is not None, "closed forms are in a later layer, which passes its drawer"
        return samplers.Drawn(drawer(block, batch, rng), methods=("drawn from the closed form",))
    try:
        plan = sampling_plan(block, block_guess(block, settings.fast), settings.fast)
    except Intractable as why:
        if settings.sampler != "nutpie" or not compound_step.suits(block):
            raise
        seed = int(rng.integers(2**31))
        return compound_step.sample(model, block, batch, seed, bool(settings.progress), why)
    if not plan.coordinates.size:
        return samplers.recovered(plan, Chains(np.zeros((*shape_of(batch), 0)), {}), batch, rng)
    if settings.sampler == "laplace":
        return samplers.laplace(plan, batch, rng)
    if settings.sampler == "numpyro":
        run = partial(run_numpyro, shown=settings.progress)
        return samplers.nuts(plan, batch, rng, run, settings.fast, shown=False)
    return samplers.nuts(plan, batch, rng, run_nutpie, settings.fast, settings.progress)
