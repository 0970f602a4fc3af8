"""Draws of one block's unknowns, by NUTS or from a Normal approximation."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, shape_of, size_of
from genstory.algebra.expression import Expression, postorder
from genstory.errors import Notice, counted, listed
from genstory.inference.optimize.newton import maximize
from genstory.inference.posterior import whitening
from genstory.inference.posterior.multimodal.coverage import with_missed_modes
from genstory.inference.posterior.multimodal.modes import (
    MOST_MODES,
    Mode,
    Weighed,
    across_modes,
    described,
)
from genstory.inference.posterior.multimodal.switches import Conditional, across_states
from genstory.inference.posterior.nuts import Chains, Job, Tuning
from genstory.plan.density.matching import values_at
from genstory.plan.density.objective import ExpressionObjective, Objective
from genstory.plan.discrete.recovery import Responsibility
from genstory.plan.modes import Intractable, Values
from genstory.plan.partitioned import SummedObjective
from genstory.plan.sampling import SamplingPlan
from genstory.progress import Advance, progress
from genstory.results import SEVERAL_MODES, Evaluation

type Runner = Callable[[Job, Advance], Chains]

SHORT, USUAL, CAREFUL = Tuning(100, 0.85), Tuning(600, 0.85), Tuning(1000, 0.97, 11)
MOST_LAPLACE = 5000  # coordinates, for a dense covariance
MOST_PARETO_K = 0.7
ADVI_STEPS = 10_000  # PyMC's default
_COSTLY = 500  # numbers in one array of a density
_EVALUATED = 3  # draws, for the check against PyMC
_USE_NUTS = 'Use sampler="nutpie".'
_NORMALS = {"laplace": "the Normal approximation at the mode", "advi": "ADVI by pm.fit"}
_SETTLED = 0.99  # the share of a run by its own mode, below which r_hat says little of that mode
_SHOWN_SHARE = 0.001
_SLOW = 1.05  # an r_hat below this is that of slow chains, not of chains in different places
_FALSE_ALARMS = 1e-3  # the share of sound runs whose worst r_hat may pass the limit by chance
_AT_MODE = 1e-4  # nats; a Newton decrement below this is a step of about 0.01 standard deviations
_EQUAL_RATIOS = 1e-6  # log ratios closer than this differ by rounding, and have no tail


@dataclass(frozen=True)
class Evidence:
    """The log probability of one block's data."""

    value: float
    variance: float  # of the value, from the spread between chains
    by_importance: float  # a second estimate, to check the first; NaN if there is none


@dataclass(frozen=True)
class Control:
    """What was asked of NUTS, as `pm.sample` names it. None leaves the choice open."""

    tune: int | None = None
    target_accept: float | None = None
    cores: int | None = None
    retry: bool = True


@dataclass(frozen=True, eq=False)
class Drawn:
    values: Values  # each unknown's symbol to a constant over the batch axes and its own
    statistics: Mapping[str, Array] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    methods: tuple[str, ...] = ()
    responsibilities: tuple[Responsibility, ...] = ()
    pareto_k: float | None = None
    evidence: Evidence | None = None
    evaluations: tuple[Evaluation, ...] = ()
    mode_error: float | None = None  # of the modes' shares; 1 if some have no draws


def recovered(
    plan: SamplingPlan, chains: Chains, batch: Axes, rng: np.random.Generator, *notices: Notice
) -> Drawn:
    """From the points to every unknown, the summed-out ones too."""
    values, more, shares = plan.recover(chains.points, batch, rng)
    methods = (*plan.methods, *chains.methods)
    drawn = Drawn(values, chains.statistics, (*chains.notices, *notices, *more), methods, shares)
    if missed := tuple(unknown.name for unknown in with_missed_modes(plan, chains.points)):
        message = (
            f"The posterior of {listed(missed)} has modes that the draws never reach, so do not "
            "rely on these draws. A constraint, or a prior on one side, picks one mode."
        )
        notice = Notice(SEVERAL_MODES, message, missed)
        drawn = replace(drawn, notices=(*drawn.notices, notice), mode_error=1.0)
    return replace(drawn, evaluations=tuple(_evaluations(plan, chains.points, values, batch)))


def _evaluations(
    plan: SamplingPlan, points: Array, values: Values, batch: Axes
) -> Iterator[Evaluation]:
    """At a few draws, from the first of the first chain to the last of the last."""
    for flat in np.unique(np.linspace(0, size_of(batch) - 1, _EVALUATED).astype(int)):
        index = np.unravel_index(flat, shape_of(batch))
        places = {axis: float(at) for axis, at in zip(batch, index, strict=True)}
        yield from plan.evaluated(points[index], {x: op.take(v, places) for x, v in values.items()})


def _names(plan: SamplingPlan) -> tuple[str, ...]:
    return tuple(unknown.name for unknown in plan.coordinates.unknowns)


def nuts(
    plan: SamplingPlan,
    batch: Axes,
    rng: np.random.Generator,
    run: Runner,
    fast: bool,
    shown: bool | None,
    control: Control,
    modes: Sequence[Mode] = (),
    states: Sequence[Conditional] = (),
) -> Drawn:
    """A run in trouble is made once more, with more care, if the control allows."""
    (count, draws), names, notices = shape_of(batch), _names(plan), list[Notice]()

    def attempt(
        objective: ExpressionObjective,
        preconditioner: whitening.Preconditioner,
        tuning: Tuning,
        label: str,
    ) -> Chains:
        candidates = (whitening.dispersed(objective, preconditioner, rng) for _ in range(count))
        starts = [start for start in candidates if start is not None]
        if len(starts) < count:
            raise Intractable(
                "no values were found at which it has a density and a slope. Check that the "
                "priors allow values under which the data are possible"
            )
        seeds = rng.integers(2**62, size=count).tolist()
        steps = count * (draws + tuning.warm_up)
        with progress(f"{label} {listed(names, 4)}", steps, shown) as advance:
            job = Job(objective, preconditioner, starts, seeds, draws, tuning, fast, control.cores)
            return across_states(objective, states, run(job, advance), rng)

    def sample(plan: SamplingPlan, stay: Callable[[Chains], float] = lambda _: 1.0) -> Chains:
        objective = ExpressionObjective(plan.coordinates, plan.density)
        preconditioner = whitening.choose_preconditioner(objective, plan.start, fast)
        tuning = SHORT if preconditioner.misfit < whitening.TRUSTED else USUAL
        warm_up = tuning.warm_up if control.tune is None else control.tune
        splits = tuning is SHORT and control.target_accept is None and _is_costly(plan.density)
        tuning = Tuning(warm_up, control.target_accept or tuning.acceptance, is_near_normal=splits)
        chains = attempt(objective, preconditioner, tuning, "Sampling")
        first = trouble(chains) if control.retry else ""
        if first and stay(chains) > _SETTLED:
            preconditioner = whitening.learned_preconditioner(chains.points, fast, preconditioner)
            chains = attempt(objective, preconditioner, CAREFUL, "Sampling again")
            notices[:] = [_retried(names, first, chains)]  # of several modes, one is enough
        elif first and chains.statistics["diverging"].any():  # they disagree only about the modes
            chains = attempt(objective, preconditioner, CAREFUL, "Sampling again")
        return replace(chains, methods=(*preconditioner.method, *chains.methods))

    if not 1 < len(modes) <= MOST_MODES:
        chains = sample(plan)
        return of_one_mode(recovered(plan, chains, batch, rng, *notices), modes)
    weighed = across_modes(plan, modes, sample, rng, can_jump=bool(states))
    drawn = recovered(plan, weighed.chains, batch, rng, *notices)
    if drawn.mode_error:  # there are more than were weighed
        return drawn
    if not weighed.modes:
        return replace(drawn, mode_error=weighed.error or None)
    return replace(drawn, notices=(*drawn.notices, _shares(weighed)), mode_error=weighed.error)


def _is_costly(density: Expression) -> bool:
    """If not, time is no object, and short steps give a skewed posterior more effective draws."""
    return any(size_of(x.axes) >= _COSTLY for x in postorder([density]))


def _shares(weighed: Weighed) -> Notice:
    names, places = described(weighed.modes)
    shares = (
        f"{share:.1%}" if share >= _SHOWN_SHARE else f"under {_SHOWN_SHARE:.1%}"
        for share in weighed.shares
    )
    parts = "; ".join(f"{share} near {place}" for share, place in zip(shares, places, strict=True))
    message = (
        f"The posterior of {listed(names)} has {len(places)} separate modes: {parts}. The draws "
        "hold each in its share, so a mean may lie between them. A constraint or a prior picks one."
    )
    return Notice(SEVERAL_MODES, message, names)


def of_one_mode(drawn: Drawn, modes: Sequence[Mode]) -> Drawn:
    """Draws from around the first of the modes, marked as that if there are others."""
    if not modes:
        return drawn
    others = tuple(notice for notice in drawn.notices if notice.kind != SEVERAL_MODES)
    names, places = described(modes)
    count = f"more than {MOST_MODES}" if len(modes) > MOST_MODES else len(modes)
    fix = "" if len(modes) > MOST_MODES else ' sampler="nutpie" draws from them all.'
    message = (
        f"The posterior of {listed(names)} has {count} modes, and the draws are from around the "
        f"one near {places[0]}. A constraint or a prior picks one.{fix}"
    )
    notices = (*others, Notice(SEVERAL_MODES, message, names))
    return replace(drawn, notices=notices, mode_error=1.0)


def _retried(names: tuple[str, ...], first: str, second: Chains) -> Notice:
    said = (
        f"The first run of the sampler for {listed(names)} had {first}, so it was run again with "
        "a longer warm-up and smaller steps."
    )
    if not (left := trouble(second)):
        return Notice(
            "retried", f"{said} The draws are from the second run, which had none.", names
        )
    if second.statistics["diverging"].any() or split_r_hat(second.points) > _SLOW:
        advice = "do not rely on these draws. Firmer priors, or fewer parameters, may mend it."
    else:
        advice = "the chains move slowly, and need to be longer. Raise draws=."
    return Notice("sampler", f"{said} The second run had {left}: {advice}", names)


def trouble(chains: Chains) -> str:
    """What went wrong, in words; empty if nothing did."""
    divergences, r_hat = int(chains.statistics["diverging"].sum()), split_r_hat(chains.points)
    count, draws, size = chains.points.shape
    # Short chains differ by chance alone, and the more so in the worst of many coordinates.
    chance = 3 * chdtri(2 * count - 1, _FALSE_ALARMS / size) / (2 * count - 1) / draws
    limit = max(1.01, float(np.sqrt(1 + chance)))
    faults = [counted(divergences, "divergence")] if divergences else []
    return listed([*faults, *([f"an r_hat of {r_hat:.3f}"] if r_hat > limit else [])])


def split_r_hat(points: Array) -> float:
    """The largest split R-hat of the coordinates; 1 where the chains are too short to judge."""
    from arviz_stats.base import array_stats

    half, method = points.shape[1] // 2, "split"
    if half < 10:
        return 1.0
    if len(points) == 1:  # ArviZ wants two chains before it splits them
        points, method = np.concatenate([points[:, :half], points[:, -half:]]), "identity"
    with np.errstate(all="ignore"):
        r_hats = array_stats.rhat(points, chain_axis=0, draw_axis=1, method=method)
    return float(np.where(np.isnan(r_hats), np.inf, r_hats).max())  # NaN if no chain moved


def laplace(plan: SamplingPlan, batch: Axes, rng: np.random.Generator) -> Drawn:
    """Laplace's approximation at the mode of the unconstrained density, which has the Jacobian."""
    objective = ExpressionObjective(plan.coordinates, plan.density)
    return _from_normal(plan, _at_the_mode(objective, plan.start), batch, rng, "laplace")


def summed_laplace(
    objective: SummedObjective, guess: Values, batch: Axes, rng: np.random.Generator
) -> Drawn:
    """The same over partitions, with the importance ratios of all the draws from one pass."""
    coordinates = objective.coordinates
    white = rng.standard_normal((*shape_of(batch), coordinates.size))
    points = _at_the_mode(objective, coordinates.point_of(guess))(white)
    heights = objective.values(points.reshape(size_of(batch), -1)).reshape(shape_of(batch))
    names = tuple(unknown.name for unknown in coordinates.unknowns)
    notice, shape = _judged(heights, white, names, "laplace")
    values = values_at(coordinates, points, batch)
    return Drawn(values, {"lp": heights}, (notice,), (_NORMALS["laplace"],), pareto_k=shape)


def _at_the_mode(objective: Objective, start: Array) -> Callable[[Array], Array]:
    """From standard Normals to draws of the Normal approximation."""
    size = start.size
    if size > MOST_LAPLACE:
        limit = f"the Normal approximation takes at most {MOST_LAPLACE:,} numbers"
        raise Intractable(f"{limit}, and there are {size:,}. {_USE_NUTS}")
    mode = maximize(objective, start, np.eye(size))
    curvature = objective.curvature(mode.point, np.eye(size))
    root = whitening.inverse_root(curvature)
    if (
        root is None
        or mode.decrement > _AT_MODE
        or np.linalg.eigvalsh(root.T @ curvature @ root)[0] < 0.5
    ):
        raise Intractable(f"it has no smooth peak, and so no Normal approximation. {_USE_NUTS}")
    return whitening.dense_preconditioner(mode.point, root).points


def advi(
    plan: SamplingPlan,
    batch: Axes,
    rng: np.random.Generator,
    steps: int | None,
    fast: bool,
    shown: bool,
) -> Drawn:
    """Mean-field ADVI in whitened coordinates, which carry the correlations at the mode."""
    from genstory.backend.pymc.sampling import fit_advi

    objective = ExpressionObjective(plan.coordinates, plan.density)
    near = whitening.choose_preconditioner(objective, plan.start, fast)
    steps, seed = ADVI_STEPS if steps is None else steps, int(rng.integers(2**31))
    try:
        means, sds = fit_advi(*near.applied(objective), steps, seed, shown)
    except FloatingPointError:
        why = "ADVI's Normal reaches values at which the story has no density or no slope"
        raise Intractable(f"{why}. {_USE_NUTS}") from None
    return _from_normal(plan, lambda z: near.points(means + sds * z), batch, rng, "advi")


def _from_normal(
    plan: SamplingPlan,
    linear: Callable[[Array], Array],
    batch: Axes,
    rng: np.random.Generator,
    kind: str,
) -> Drawn:
    """Draws that are a `linear` map of standard Normals, judged by their importance ratios."""
    objective, names = ExpressionObjective(plan.coordinates, plan.density), _names(plan)
    white = rng.standard_normal((*shape_of(batch), plan.coordinates.size))
    points = linear(white)
    log_densities = np.apply_along_axis(objective.value, -1, points)
    notice, shape = _judged(log_densities, white, names, kind)
    chains = Chains(points, {"lp": log_densities}, (_NORMALS[kind],))
    return replace(recovered(plan, chains, batch, rng, notice), pareto_k=shape)


def _judged(
    log_densities: Array, white: Array, names: tuple[str, ...], kind: str
) -> tuple[Notice, float]:
    """What the importance ratios say of a Normal approximation, and their Pareto k."""
    shape = pareto_k((log_densities + 0.5 * (white**2).sum(axis=-1)).ravel())
    outside = float(np.mean(~np.isfinite(log_densities)))
    if outside:
        quality = f"{outside:.1%} of them are impossible under the story. {_USE_NUTS}"
    elif np.isnan(shape):
        quality = "They are too few to judge it by."
    elif shape > MOST_PARETO_K:
        quality = (
            f"Its Pareto k is {shape:.2f}, above {MOST_PARETO_K}: it is a poor one. {_USE_NUTS}"
        )
    else:
        quality = f"Its Pareto k is {shape:.2f}; above {MOST_PARETO_K} it would be a poor one."
    message = f"The draws of {listed(names)} are from a Normal approximation. {quality}"
    return Notice(kind, message, names), shape


def pareto_k(log_ratios: Array) -> float:
    """The shape of the importance ratios' upper tail; -inf where they are all the same.

    It is the diagnostic of Pareto smoothed importance sampling (Vehtari et al. 2024).
    """
    from arviz_stats.base import array_stats

    finite = log_ratios[np.isfinite(log_ratios)]
    if finite.size < 50:
        return np.nan
    if np.ptp(finite) < _EQUAL_RATIOS:
        return -np.inf
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the notice reports a large k
        # ArviZ takes log likelihoods, and negates them.
        shape: Any = array_stats.psislw(-finite)[1]
    return float(shape)
