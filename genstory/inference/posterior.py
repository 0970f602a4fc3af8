"""Draws from the posterior, block by block."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import xarray as xr

from genstory.algebra.axes import BATCH, Axes, Axis, size_of
from genstory.algebra.expression import Expression
from genstory.errors import GenstoryError, Notice, listed, suggestion
from genstory.inference import samplers, trace
from genstory.inference.estimate import block_guess
from genstory.inference.nuts import run_nutpie

try:
    from genstory.inference.propriety import why_improper
except ModuleNotFoundError:
    why_improper = lambda block, fast: None  # noqa: E731
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel
from genstory.plan.modes import Values
from genstory.plan.sampling import sampling_plan

type Drawer = Callable[[BoundModel, Axes, np.random.Generator], Values]

SAMPLERS = ("nutpie", "numpyro", "laplace", "exact")
MEMORY_VARIABLE, MEMORY_GB = "GENSTORY_DRAWS_GB", 2.0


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
    """An improper block is reported and left out. `drawer` serves `sampler="exact"`."""
    check_memory(model, settings)
    reasons = {block: why_improper(block, settings.fast) for block in blocks(model.filled)}
    return _sampled(model, reasons, settings, drawer)


def required_posterior(
    model: BoundModel, settings: Settings, drawer: Drawer | None = None
) -> xr.DataTree:
    """The draws alone, with their notices in `attrs`; an error if any block is improper."""
    check_memory(model, settings)
    reasons = {block: why_improper(block, settings.fast) for block in blocks(model.filled)}
    if improper := [reason.message for reason in reasons.values() if reason]:
        raise GenstoryError(" ".join(improper))
    found = _sampled(model, reasons, settings, drawer)
    if found.notices:
        found.idata.attrs["notices"] = "\n".join(map(str, found.notices))
    return found.idata


def check_memory(model: BoundModel, settings: Settings) -> None:
    """Refuses draws that would take more than the limit, before any is made."""
    given = os.environ.get(MEMORY_VARIABLE, MEMORY_GB)
    try:
        limit = float(given)
    except ValueError:
        fix = "Set it to a number of gigabytes."
        raise GenstoryError(f"{MEMORY_VARIABLE} is {given!r}.", fix=fix) from None
    sizes = {quantity.name: size_of(quantity.axes) for quantity in model.reported}
    needed = 8e-9 * settings.chains * settings.draws * sum(sizes.values())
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
    model: BoundModel,
    reasons: dict[BoundModel, Notice | None],
    settings: Settings,
    drawer: Drawer | None,
) -> Posterior:
    batch = (Axis(BATCH, "chain", settings.chains), Axis(BATCH, "draw", settings.draws))
    streams = np.random.default_rng(settings.seed).spawn(len(reasons))
    parts = [
        _block_draws(block, batch, rng, settings, drawer)
        for (block, reason), rng in zip(reasons.items(), streams, strict=True)
        if reason is None
    ]
    values: dict[Expression, Expression] = {}
    for part in parts:
        values.update(part.values)
    statistics = trace.statistics_group([part.statistics for part in parts], batch)
    statistics.attrs["sampler"] = settings.sampler
    if shapes := [part.pareto_k for part in parts if part.pareto_k is not None]:
        statistics.attrs["pareto_k"] = float(np.max(shapes))
    groups = {
        "posterior": trace.posterior_group(model, values, batch),
        "sample_stats": statistics,
        **trace.data_groups(model),
    }
    notices = (*filter(None, reasons.values()), *(x for part in parts for x in part.notices))
    methods = dict.fromkeys(method for part in parts for method in part.methods)
    return Posterior(xr.DataTree.from_dict(groups), notices, tuple(methods))


def _block_draws(
    block: BoundModel,
    batch: Axes,
    rng: np.random.Generator,
    settings: Settings,
    drawer: Drawer | None,
) -> samplers.Drawn:
    if settings.sampler == "exact":
        assert drawer is not None, "closed forms are in a later layer, which passes its drawer"
        return samplers.Drawn(drawer(block, batch, rng), methods=("drawn from the closed form",))
    plan = sampling_plan(block, block_guess(block, settings.fast), settings.fast)
    if not plan.coordinates.size:
        values, notices = plan.recover(np.zeros((settings.chains, settings.draws, 0)), batch, rng)
        return samplers.Drawn(values, notices=notices, methods=plan.methods)
    if settings.sampler == "laplace":
        return samplers.laplace(plan, batch, rng)
    return samplers.nuts(plan, batch, rng, run_nutpie, settings.fast, settings.progress)
