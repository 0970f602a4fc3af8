"""The peaks of a posterior that carry weight, and draws that hold each in its share.

NUTS does not cross a deep valley, and chains that start at one peak agree whatever they have
missed. So space is divided among the peaks, each part is sampled from its own peak, and bridge
sampling (Meng and Wong 1996) weighs the parts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from scipy.special import chdtri, expit, logsumexp, softmax

from genstory.algebra.axes import BATCH, Array, Axis
from genstory.inference.diagnosis.maximum import Problem
from genstory.inference.initial import jumps
from genstory.inference.optimize.newton import NewtonResult
from genstory.inference.point.peaks import climbed, is_past_a_valley
from genstory.inference.point.search import ROUGH
from genstory.inference.posterior.nuts import Chains
from genstory.model.bound import Unknown
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.matching import values_at
from genstory.plan.density.objective import ExpressionObjective, Objective
from genstory.plan.discrete.label_switching import exchanges
from genstory.plan.discrete.mixtures import mixings
from genstory.plan.modes import Values
from genstory.plan.sampling import SamplingPlan

# Runs all chains of a plan, given the share of a run that stays by its mode.
type Sampler = Callable[[SamplingPlan, Callable[[Chains], float]], Chains]

MOST_MODES = 8
_NEGLIGIBLE = 9.0  # nats of mass below the heaviest mode: about one draw in 8,000
_SAME_HEIGHT, _SAME_MASS = 1e-4, 0.1  # nats; modes that agree so well are images of one another
_APART = 2.0  # standard errors, within which two peaks are one
_DEEP = 2.0  # nats; such a valley parts them even so, as a level top has too wide an error
_DEFINITE = 1e-10  # a curvature above this is more than rounding
_MIXING = 0.04  # arrivals at each mode for each draw, past which the shares are left to NUTS
_CROSSINGS, _ENOUGH_DRAWS = 5, 200  # arrivals in each chain; effective draws of each part
_LEAST_STAY = 0.02  # the share of its draws that a run keeps by a peak that is a mode of its own
_MOST_SHOWN = 3
_BRIDGE_DRAWS, _BRIDGE_ROUNDS = 2000, 50
_MOST_MEASURED = 100  # coordinates, for their effective number of draws
_ROWS_PER_NUMBER = 10  # fewer draws for each coordinate give a proposal no correlations


@dataclass(frozen=True, eq=False)
class Normal:
    centre: Array
    root: Array  # times its transpose, the covariance

    @classmethod
    def fitted(cls, rows: Array) -> "Normal":
        spread, size = rows.std(axis=0), rows.shape[1]
        is_rich = len(rows) > _ROWS_PER_NUMBER * size
        shape = np.corrcoef(rows.T).reshape(size, size) if is_rich else np.eye(size)
        root = np.linalg.cholesky(shape + _DEFINITE * np.eye(size))
        return cls(rows.mean(axis=0), spread[:, None] * root)

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    def squares(self, rows: Array) -> Array:
        """Mahalanobis distances, squared."""
        white = np.linalg.solve(self.root, (rows - self.centre).T)
        return np.asarray(np.nan_to_num(np.square(white).sum(axis=0), nan=np.inf))

    def log_density(self, rows: Array) -> Array:
        """Less the constant that all of this size share."""
        return np.asarray(-0.5 * self.squares(rows) - self.log_volume)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return np.asarray(self.centre + rng.normal(size=(count, self.centre.size)) @ self.root.T)


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak of the parameters' posterior, with latents integrated out."""

    coordinates: Coordinates
    near: Normal  # Laplace's approximation
    height: float
    objective: Objective

    @property
    def log_mass(self) -> float:
        return self.height + self.near.log_volume

    @property
    def values(self) -> Values:
        return values_at(self.coordinates, self.near.centre)

    def mirrors(self, other: "Mode") -> bool:
        is_as_high = abs(self.height - other.height) < _SAME_HEIGHT
        return is_as_high and abs(self.log_mass - other.log_mass) < _SAME_MASS


def weighty_modes(problem: Problem, peaks: Sequence[NewtonResult]) -> tuple[Mode, ...]:
    """Among the peaks and their images, heaviest first; one too many, if there are too many."""
    objective, coordinates, modes = problem.objective, problem.plan.coordinates, list[Mode]()

    model, symbols = problem.plan.model, coordinates.values.keys()
    has_labels = problem.plan.starts and any(exchanges(model, x, symbols) for x in mixings(model))

    def is_new(point: Array, height: float) -> bool:
        def is_apart(mode: Mode) -> bool:
            depth = 0.0 if mode.near.squares(point) > _APART**2 else _DEEP
            rim = min(height, mode.height) - depth
            return is_past_a_valley(objective, mode.near.centre, point, rim)

        return all(map(is_apart, modes))

    def add(peak: NewtonResult) -> None:
        local = peak.local
        if local is None or peak.decrement > ROUGH or np.any(local.curvatures < _DEFINITE):
            return
        root = local.directions / np.sqrt(local.curvatures)
        if root.shape[0] != root.shape[1]:
            return
        mode = Mode(coordinates, Normal(peak.point, root), peak.value, objective)
        is_relabelled = has_labels and any(map(mode.mirrors, modes))
        if not is_relabelled and is_new(peak.point, peak.value):
            least = max(other.log_mass for other in (mode, *modes)) - _NEGLIGIBLE
            modes[:] = [other for other in (*modes, mode) if other.log_mass > least]

    for peak in peaks:
        add(peak)
    seen = list[Mode]()  # the search has tried the images of the best, but not theirs in turn
    while 1 < len(modes) <= MOST_MODES and not has_labels:
        if (mode := next((mode for mode in modes if mode not in seen), None)) is None:
            break
        seen.append(mode)
        centre = mode.near.centre
        for image in (*jumps.swaps(coordinates, centre), *jumps.images(coordinates, centre)):
            height = objective.value(image)
            if height > mode.height - _NEGLIGIBLE and is_new(image, height):
                add(climbed(objective, image, problem.basis.directions, ROUGH))
    return tuple(sorted(modes, key=lambda mode: -round(mode.log_mass, 2)))


def described(modes: Sequence[Mode]) -> tuple[tuple[str, ...], list[str]]:
    """The names in which the modes differ most, and where each mode is in the first few."""
    coordinates = modes[0].coordinates
    errors = np.max([np.linalg.norm(mode.near.root, axis=1) for mode in modes], axis=0)
    gaps = np.ptp([mode.near.centre for mode in modes], axis=0) / errors
    unknowns = list(dict.fromkeys(np.array(coordinates.owners)[gaps >= min(_APART, gaps.max())]))

    def place(mode: Mode, unknown: Unknown) -> str:
        numbers = [f"{x:.3g}" for x in mode.values[unknown.symbol].array(unknown.axes).flat]
        shown = ", ".join(numbers[:_MOST_SHOWN] + ["…"] * (len(numbers) > _MOST_SHOWN))
        return f"{unknown.name} = " + (f"[{shown}]" if unknown.axes else shown)

    places = [", ".join(place(mode, u) for u in unknowns[:_MOST_SHOWN]) for mode in modes]
    return tuple(unknown.name for unknown in unknowns), places


@dataclass(frozen=True, eq=False)
class Weighed:
    chains: Chains
    modes: tuple[Mode, ...] = ()  # none, if one run has covered them all
    shares: tuple[float, ...] = ()
    error: float = 0.0  # the largest standard error of a probability, or a share with no draws


@dataclass(frozen=True, eq=False)
class _Partition:
    """Each point belongs to the mode under whose Normal it is likeliest, in any labelling."""

    plan: SamplingPlan
    modes: Sequence[Mode]
    normals: Sequence[Normal]

    def aligned(self, points: Array, mode: Mode) -> tuple[Array, Array]:
        """Rows of points in the mode's labelling: in the plan's coordinates, and in the mode's."""
        batch, few = (Axis(BATCH, "draw", len(points)),), (Axis(BATCH, "near", 100),)
        like = values_at(mode.coordinates, mode.near.draws(100, np.random.default_rng(0)), few)
        values = values_at(self.plan.coordinates, points, batch)
        relabelled = self.plan.aligned(values, batch, like)
        if relabelled is not values:
            points = self.plan.coordinates.point_of(relabelled, batch)
        return points, mode.coordinates.point_of(relabelled, batch)

    def owners(self, points: Array) -> Array:
        pairs = zip(self.modes, self.normals, strict=True)
        scores = [near.log_density(self.aligned(points, mode)[1]) for mode, near in pairs]
        return np.asarray(np.argmax(scores, axis=0))

    def arrivals(self, run: Chains) -> Array:
        """For each mode and chain, how often it comes close to the peak after a spell elsewhere."""
        owners, counts = self.owners(_rows(run)), []
        for k, mode in enumerate(self.modes):
            squares = mode.near.squares(self.aligned(_rows(run), mode)[1])
            is_close = (owners == k) & (squares < chdtri(mode.near.centre.size, 0.1))
            marks = np.select([is_close, owners != k], [1, -1]).reshape(run.points.shape[:2])
            counts.append([np.sum(np.diff(chain[chain != 0]) > 0) for chain in marks])
        return np.array(counts)

    def reached(self, runs: Sequence[Chains]) -> Array:
        """For each mode, whether its nearest draw is on its own hill. A broad Normal also covers
        the flank of a narrow peak."""
        rows = np.concatenate([_rows(run) for run in runs])
        owners, found = self.owners(rows), np.zeros(len(self.modes), dtype=bool)
        for k in np.unique(owners):
            mode = self.modes[k]
            points = self.aligned(rows[owners == k], mode)[1]
            nearest = points[np.argmin(mode.near.squares(points))]
            rim = min(mode.objective.value(nearest), mode.height) - _DEEP
            found[k] = not is_past_a_valley(mode.objective, mode.near.centre, nearest, rim)
        return found

    def shares(self, run: Chains) -> tuple[float, ...]:
        """Of the draws, how many belong to each mode."""
        owners = self.owners(_rows(run))
        return tuple(float(np.mean(owners == k)) for k in range(len(self.modes)))

    def stay(self, run: Chains, k: int) -> float:
        return self.shares(run)[k]


def _rows(run: Chains) -> Array:
    return run.points.reshape(-1, run.points.shape[-1])


def _moved(points: Array, source: SamplingPlan, target: SamplingPlan) -> Array:
    """The same draws in another plan's coordinates."""
    batch = tuple(Axis(BATCH, f"draw {k}", size) for k, size in enumerate(points.shape[:-1]))
    if source is target:
        return points
    return target.coordinates.point_of(values_at(source.coordinates, points, batch), batch)


@np.errstate(all="ignore")
def across_modes(
    plan: SamplingPlan,
    modes: Sequence[Mode],
    sample: Sampler,
    rng: np.random.Generator,
    can_jump: bool,
) -> Weighed:
    """The plan is that for the first mode. Modes between which the sampler can jump may be far
    apart, so they are reported even if one run covers them."""
    partition, runs = _Partition(plan, modes, [mode.near for mode in modes]), list[Chains]()
    plans, arrivals = [plan], 0
    for k, mode in enumerate(modes):
        plans += [plan.centred_at(mode.values)] if k else []
        stay = partial(replace(partition, plan=plans[k]).stay, k=k)
        run = sample(plans[k], stay)
        runs.append(replace(run, points=_moved(run.points, plans[k], plan)))
        arrivals = arrivals if k else partition.arrivals(run).min() * partition.reached(runs).all()
        if arrivals > _MIXING * run.points.shape[1]:
            return Weighed(run, tuple(modes), partition.shares(run)) if can_jump else Weighed(run)
    # Chains that leave their peak for good show that it holds little, unless no draw is near it.
    stays = np.array([partition.stay(run, k) for k, run in enumerate(runs)])
    reached, rough = partition.reached(runs), softmax([m.log_mass for m in modes])
    stays, lost = stays * reached, float(rough[~reached].sum())
    is_kept = stays >= min(_LEAST_STAY, stays.max())
    modes, runs = [*compress(modes, is_kept)], [*compress(runs, is_kept)]
    plans = [*compress(plans, is_kept)]
    if len(runs) == 1:
        return Weighed(runs[0], error=lost)
    partition = _refitted(_Partition(plan, modes, [mode.near for mode in modes]), runs)
    inside = [partition.owners(_rows(run)) == k for k, run in enumerate(runs)]
    masses, errors = np.zeros((2, len(modes)))
    worth = np.array([_worth(_rows(run)[is_in]) for run, is_in in zip(runs, inside, strict=True)])
    if arrivals >= _CROSSINGS and is_kept[0] and worth.min() < _ENOUGH_DRAWS:
        return Weighed(runs[0])  # it has been everywhere, and its own diagnostics hide nothing
    for k in range(len(modes)) if not all(map(modes[0].mirrors, modes)) else ():
        draws = _moved(_rows(runs[k])[inside[k]], plan, plans[k])
        masses[k], errors[k] = _log_mass(replace(partition, plan=plans[k]), k, draws, worth[k], rng)
    shares = softmax(masses) if np.isfinite(masses).all() else softmax([m.log_mass for m in modes])
    between = np.square(shares[:, None] * (np.eye(len(modes)) - shares)) @ errors**2
    # Interleaving hides from the pooled draws' own diagnostics how slowly a part has mixed.
    error = np.sqrt(between.max() + np.sum(shares**2 / (4 * worth)))
    chains = _interleaved(runs, inside, shares, rng)
    return Weighed(chains, tuple(modes), tuple(shares), max(np.nan_to_num(error, nan=1.0), lost))


def _refitted(partition: _Partition, runs: Sequence[Chains]) -> _Partition:
    """With the draws' spreads in place of the curvatures, which a skewed mode outgrows."""
    normals = list(partition.normals)
    for k, (mode, run) in enumerate(zip(partition.modes, runs, strict=True)):
        rows = partition.aligned(_rows(run), mode)[1][partition.owners(_rows(run)) == k]
        if len(rows) > _ROWS_PER_NUMBER * rows.shape[1] and np.all(rows.std(axis=0) > 0):
            normals[k] = Normal.fitted(rows)
    return replace(partition, normals=normals)


def _worth(draws: Array) -> float:
    """Their least effective number, over some of the coordinates."""
    from arviz_stats.base import array_stats

    if len(draws) < _ROWS_PER_NUMBER:
        return 1.0
    some = draws[None, :, :: 1 + draws.shape[1] // _MOST_MEASURED]
    return float(np.nanmin(array_stats.ess(some, chain_axis=0, draw_axis=1), initial=len(draws)))


def _log_mass(
    partition: _Partition, k: int, draws: Array, worth: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Of one part, from draws of it, and its standard error (Frühwirth-Schnatter 2004)."""
    plan, mode = partition.plan, partition.modes[k]
    if len(draws) < 2 * _ROWS_PER_NUMBER or not np.all(draws[::2].std(axis=0) > 0):
        return np.nan, np.nan
    objective = ExpressionObjective(plan.coordinates, plan.density)
    draws = partition.aligned(draws, mode)[0]
    draws = draws[np.isfinite(draws).all(axis=1)]
    proposal, draws = Normal.fitted(draws[: len(draws) // 2]), draws[len(draws) // 2 :]
    draws = draws[:: 1 + len(draws) // (_BRIDGE_DRAWS + 1)]
    proposed = proposal.draws(len(draws), rng)
    is_in_order = np.isclose(partition.aligned(proposed, mode)[0], proposed).all(axis=1)
    ours, theirs = (
        np.apply_along_axis(objective.value, 1, x) - proposal.log_density(x)
        for x in (draws, proposed)
    )
    theirs[~is_in_order | (partition.owners(proposed) != k)] = -np.inf
    mass = float(logsumexp(theirs) - np.log(len(theirs)))
    for _ in range(_BRIDGE_ROUNDS):
        above, below = expit(theirs - mass), expit(mass - ours)
        mass += np.log(above.mean() / below.mean())
    independent = min(len(draws) / 4, worth / 2)  # half of the draws went into the proposal
    parts = ((above, len(proposed)), (below, independent))
    return mass, float(np.sqrt(sum(x.var() / x.mean() ** 2 / count for x, count in parts)))


def _interleaved(
    runs: Sequence[Chains], inside: Sequence[Array], shares: Array, rng: np.random.Generator
) -> Chains:
    """Each draw picks a mode by its share, and takes that run's draw from as far along."""
    shape = runs[0].points.shape[:2]
    count = int(np.prod(shape))
    picked = rng.choice(len(runs), count, p=shares)
    sources = np.empty(count, dtype=np.intp)
    for k, is_in in enumerate(inside):
        wanted, there = np.flatnonzero(picked == k), np.flatnonzero(is_in)
        there = there if there.size else np.arange(count)
        sources[wanted] = (
            k * count + there[np.arange(wanted.size) * there.size // max(wanted.size, 1)]
        )

    def taken(arrays: Sequence[Array]) -> Array:
        rest = arrays[0].shape[2:]
        return np.concatenate(arrays).reshape(-1, *rest)[sources].reshape(*shape, *rest)

    statistics = {
        name: taken([run.statistics[name] for run in runs]) for name in runs[0].statistics
    }
    methods = (*runs[0].methods, "each mode is sampled alone, and then given its share")
    return Chains(taken([run.points for run in runs]), statistics, methods, runs[0].notices)
