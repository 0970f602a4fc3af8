"""Draws from the posterior, block by block."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from genstory.algebra.axes import BATCH, Axes, Axis, shape_of, size_of
from genstory.errors import GenstoryError, Notice, listed, suggestion
from genstory.inference.posterior import compound_step, samplers, smc, trace
from genstory.inference.posterior.moments import moment_notices
from genstory.inference.posterior.multimodal.switches import conditionals
from genstory.inference.posterior.nuts import Chains, run_numpyro, run_nutpie, run_pymc
from genstory.inference.posterior.propriety import (
    block_density,
    block_guess,
    block_modes,
    remote_tails,
    why_improper,
)
from genstory.model.blocks import blocks, involved
from genstory.model.bound import BoundModel
from genstory.model.density import total_density
from genstory.model.solving import SolverWatch
from genstory.numerics.memory import gigabytes_from
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.modes import Intractable, Values
from genstory.plan.partitioned import SummedObjective
from genstory.plan.sampling import sampling_plan
from genstory.progress import is_shown, searching
from genstory.results import Evaluation

type Drawer = Callable[[BoundModel, Axes, np.random.Generator], Values]

_TUNING = ("tune", "target_accept")
# Each sampler, and which of those settings it takes.
SAMPLERS = {
    "nutpie": _TUNING,
    "pymc": _TUNING,
    "numpyro": _TUNING,
    "advi": ("tune",),
    "smc": (),
    "laplace": (),
    "exact": (),
}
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
    tune: int | None = None
    target_accept: float | None = None
    cores: int | None = None

    def __post_init__(self) -> None:
        optional = (pair for pair in (("tune", 0), ("cores", 1)) if vars(self)[pair[0]] is not None)
        for name, least in (("draws", 1), ("chains", 1), ("seed", 0), *optional):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
                fix = f"Give a whole number, {least} or more."
                raise GenstoryError(f"{name} is {value!r}.", fix=fix)
            object.__setattr__(self, name, int(value))
        if (target := self.target_accept) is not None:
            if not (isinstance(target, Real | float) and 0 < float(target) < 1):
                fix = "Give a number between 0 and 1, such as 0.95."
                raise GenstoryError(f"target_accept is {target!r}.", fix=fix)
            object.__setattr__(self, "target_accept", float(target))
        if not isinstance(self.sampler, str) or self.sampler not in SAMPLERS:
            choices = f"Choose {listed(SAMPLERS, joint='or')}."
            fix = suggestion(str(self.sampler), SAMPLERS, choices)
            raise GenstoryError(f"There is no sampler {self.sampler!r}.", fix=fix)
        for name, allowed in (("fast", (True, False)), ("progress", (True, False, None))):
            if getattr(self, name) not in allowed:
                fix = f"Give {listed(allowed, joint='or')}."
                raise GenstoryError(f"{name} is {getattr(self, name)!r}.", fix=fix)

    @property
    def tuning(self) -> dict[str, float]:
        """`tune` and `target_accept`, as far as they were given."""
        return {name: getattr(self, name) for name in _TUNING if getattr(self, name) is not None}


@dataclass(frozen=True, eq=False)
class Posterior:
    idata: xr.DataTree  # the names of an improper block are left out, with a notice
    notices: tuple[Notice, ...] = ()
    methods: tuple[str, ...] = ()
    evaluations: tuple[Evaluation, ...] = ()  # for the check against PyMC
    values: Values = field(default_factory=dict)  # the same draws, by symbol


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


def check_settings(model: BoundModel, settings: Settings) -> None:
    """Refuses what the sampler cannot do for this model, before any work is done."""
    if model.partitions and settings.sampler != "laplace":
        raise GenstoryError(
            f'sampler="{settings.sampler}" needs the rows in memory, or a story with sufficient '
            "statistics, and these rows stay in their partitions.",
            fix='Use sampler="laplace": a Normal approximation, with an importance check of how '
            "good it is. Or use mle or map.",
        )
    check_memory(model, settings)
    if settings.sampler == "smc":
        smc.refuse_flat_priors(model.filled)


def check_memory(model: BoundModel, settings: Settings) -> None:
    """Refuses draws that would take more than the limit, before any is made."""
    limit = gigabytes_from(MEMORY_VARIABLE, MEMORY_GB)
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
    check_settings(whole, settings)
    watch = SolverWatch(model)
    with searching("the posterior's mode", settings.progress):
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
    if unused := [name for name in settings.tuning if name not in SAMPLERS[settings.sampler]]:
        message = f'sampler="{settings.sampler}" makes no use of {listed(unused)}.'
        notices.append(Notice("unused_setting", message))
    values = {source: value for part in parts for source, value in part.values.items()}
    statistics = trace.statistics_group([part.statistics for part in parts], batch)
    # A point with no solution ends a trajectory as a divergence, so NUTS with none met none.
    if "diverging" not in statistics or statistics["diverging"].any():
        notices += watch.notices("The draws leave such values out, whatever their density.")
    statistics.attrs["sampler"] = settings.sampler
    if shapes := [part.pareto_k for part in parts if part.pareto_k is not None]:
        statistics.attrs["pareto_k"] = float(np.max(shapes))
    if errors := [part.mode_error for part in parts if part.mode_error is not None]:
        statistics.attrs["mode_error"] = max(errors)
    draws = trace.posterior_group(whole, values, batch)
    notices += moment_notices(whole, list(reasons), draws, settings.fast)
    groups = {
        "posterior": draws,
        "sample_stats": statistics,
        **({} if model.partitions else trace.data_groups(model)),
        **trace.responsibility_groups(whole, [x for part in parts for x in part.responsibilities]),
    }
    methods = dict.fromkeys(method for part in parts for method in part.methods)
    idata = xr.DataTree.from_dict(groups)
    if settings.sampler == "smc" and len(parts) == len(reasons):
        idata.attrs |= _log_evidence(whole.filled, [p.evidence for p in parts if p.evidence])
    evaluations = tuple(x for part in parts for x in part.evaluations)
    return Posterior(idata, tuple(notices), (*methods, *watch.methods()), evaluations, values)


def _log_evidence(model: BoundModel, parts: list[samplers.Evidence]) -> dict[str, float]:
    """Over all the blocks, and the lines that hold no unknown."""
    fixed = (variable for variable in model.variables if not involved(model, variable))
    rest = sum(float(total_density(variable, {}).detail) for variable in fixed)
    return {
        "log_evidence": rest + sum(part.value for part in parts),
        "log_evidence_se": float(np.sqrt(sum(part.variance for part in parts))),
        "log_evidence_by_importance": rest + sum(part.by_importance for part in parts),
    }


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
    if block.partitions:
        density = block_density(block, settings.fast)
        assert isinstance(density, SummedObjective)
        if not density.coordinates.size:  # only latents for each row, which are not reported
            return samplers.Drawn({})
        drawn = samplers.summed_laplace(density, block_guess(block, settings.fast), batch, rng)
        return samplers.of_one_mode(drawn, block_modes(block, settings.fast))
    try:
        plan = sampling_plan(block, block_guess(block, settings.fast), settings.fast)
    except Intractable as why:
        if settings.sampler not in ("nutpie", "pymc") or not compound_step.suits(block):
            raise
        options = {
            "random_seed": int(rng.integers(2**31)),
            "progressbar": bool(settings.progress),
            "cores": settings.cores or 1,  # more are processes, for which a script needs a guard
        }
        return compound_step.sample(model, block, batch, options | settings.tuning, why)
    if settings.sampler == "smc":
        return smc.sample(block, plan, batch, rng, settings.cores or 1, is_shown(settings.progress))
    if not plan.coordinates.size:
        return samplers.recovered(plan, Chains(np.zeros((*shape_of(batch), 0)), {}), batch, rng)
    modes = block_modes(block, settings.fast)
    if settings.sampler == "laplace":
        return samplers.of_one_mode(samplers.laplace(plan, batch, rng), modes)
    if settings.sampler == "advi":
        shown = is_shown(settings.progress)
        drawn = samplers.advi(plan, batch, rng, settings.tune, settings.fast, shown)
        return samplers.of_one_mode(drawn, modes)
    retry = settings.sampler != "pymc" and not settings.tuning
    control = samplers.Control(settings.tune, settings.target_accept, settings.cores, retry)
    states = conditionals(block, plan, block_guess(block, settings.fast), settings.fast)
    if settings.sampler == "nutpie":
        return samplers.nuts(
            plan, batch, rng, run_nutpie, settings.fast, settings.progress, control, modes, states
        )
    run = partial(run_pymc, given=settings.tuning) if settings.sampler == "pymc" else run_numpyro
    with_its_bar = partial(run, shown=is_shown(settings.progress))
    return samplers.nuts(
        plan, batch, rng, with_its_bar, settings.fast, False, control, modes, states
    )
