"""The three answers for each of many data sets: together where that is safe, else one by one."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from scipy import special

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, shape_of, size_of
from genstory.algebra.expression import postorder, symbols_in
from genstory.binder.resolve.script import Script
from genstory.exact.solve import solve
from genstory.inference.point.estimate import estimate
from genstory.inference.point.solution import Kind
from genstory.inference.posterior.run import Settings, posterior
from genstory.model.bound import BoundModel, Quantity
from genstory.model.labelling import element_names
from genstory.results import HAS_A_VALUE
from genstory.workflow.forward.ancestral import has_prior
from genstory.workflow.forward.conditioned import is_ordered
from genstory.workflow.forward.values import Values, batch_axis, row_axis
from genstory.workflow.studies.batched import Batch, is_batchable

_ELEMENTS = 1_000_000
_MOST_TOGETHER, _MOST_APART = 250, 20
_DRAWS, _CHAINS = 500, 2
_MOST_DIVERGENT = 0.01  # the share of draws above which a data set's status is "divergent"


@dataclass(frozen=True, eq=False)
class Answers:
    """Over (data set, element). A value is NaN unless its status is one that has a value."""

    numbers: Array  # the value and the two ends of its interval, along a first axis
    statuses: Array

    @classmethod
    def empty(cls, count: int, width: int, status: str = "failed") -> "Answers":
        return cls(
            np.full((3, count, width), np.nan), np.full((count, width), status, dtype=object)
        )

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        numbers = np.concatenate([part.numbers for part in parts], axis=1)
        return cls(numbers, np.concatenate([part.statuses for part in parts]))


@dataclass(frozen=True, eq=False)
class DataSets:
    """Data sets of one schema. `rows` has them all, over a batch axis, if they share one model."""

    script: Script
    model: BoundModel
    count: int
    rows: Values | None
    rebound: Callable[[int], BoundModel] | None = None

    def rows_at(self, place: int) -> Values:
        assert self.rows is not None
        return {x: op.take(y, {batch_axis(self.count): place}) for x, y in self.rows.items()}

    def model_at(self, place: int) -> BoundModel:
        return (
            self.rebound(place) if self.rebound else replace(self.model, rows=self.rows_at(place))
        )

    def key(self, place: int) -> Hashable:
        """The same for data sets that differ only in the order of their rows, as a coin's do."""
        model = self.model
        roots = [x for variable in model.variables for x in (*variable.inputs(), variable.weight)]
        fixed = any(x.is_constant and row_axis(x.axes) for x in postorder(roots))
        if self.rows is None or fixed or is_ordered(model):
            return place
        rows = list(self.rows_at(place).values())
        axes = {row_axis(x.axes) for x in model.rows}
        if len(axes) != 1 or (axis := axes.pop()) is None:
            return place
        table = np.vstack([np.reshape(x.detail, (-1, axis.size)) for x in rows])
        return table[:, np.lexsort(table)].tobytes()


def estimands(model: BoundModel) -> list[Quantity]:
    """The parameters, and what is defined from them alone."""
    latents = {unknown.symbol for unknown in model.latents}
    return [
        quantity
        for quantity in model.reported
        if not row_axis(quantity.axes) and not latents & set(symbols_in(quantity.value))
    ]


def estimand_names(model: BoundModel, wanted: Sequence[Quantity]) -> list[str]:
    return [name for q in wanted for name in element_names(model, q.name, q.axes)]


def task_size(model: BoundModel) -> int:
    """How many data sets one task takes."""
    entries = sum(size_of(x.axes) for x in model.rows)
    numbers = entries * sum(size_of(u.axes) for u in model.parameters)
    most = _MOST_TOGETHER if is_batchable(model) else _MOST_APART
    return int(np.clip(_ELEMENTS // max(numbers, 1), 1, most))


def answers(
    sets: DataSets,
    kind: str,
    start: Values,
    tails: tuple[float, float],
    rng: np.random.Generator,
    fast: bool = True,
) -> Answers:
    """`start` holds values of the parameters near which the maxima are likely to lie."""
    wanted = estimands(sets.model)
    results = Answers.empty(sets.count, sum(size_of(q.axes) for q in wanted))
    left = np.ones(sets.count, dtype=bool)
    is_exact = kind == "posterior" and _exact(sets.script, sets.model_at(0), tails) is not None
    if fast and sets.rows is not None and not is_exact and is_batchable(sets.model):
        left = ~_together(sets, kind, start, tails, rng, results)
    seen: dict[Hashable, Answers] = {}
    named = _by_name(sets.model, start)
    for place in np.flatnonzero(left).tolist():
        key = sets.key(place)
        if key not in seen:
            settings = Settings(
                _DRAWS, _CHAINS, int(rng.integers(2**31)), fast=fast, progress=False
            )
            seen[key] = answer(sets.script, sets.model_at(place), kind, tails, settings, named)
        results.numbers[:, place] = seen[key].numbers[:, 0]
        results.statuses[place] = seen[key].statuses[0]
    return results


def _by_name(model: BoundModel, values: Values) -> dict[str, Array]:
    """The continuous parameters that have a value, in the form of `start=`."""
    free = (u for u in model.parameters if not (u.is_discrete or u.is_hidden))
    arrays = {u.name: values[u.symbol].array(u.axes) for u in free if u.symbol in values}
    return {name: array for name, array in arrays.items() if np.isfinite(array).all()}


def _together(
    sets: DataSets,
    kind: str,
    start: Values,
    tails: tuple[float, float],
    rng: np.random.Generator,
    into: Answers,
) -> Array:
    """Fills in the data sets that can be verified, and says which."""
    model, wanted = sets.model, estimands(sets.model)
    assert sets.rows is not None
    # Without priors it may be improper, which only the full path detects.
    if kind == "posterior" and not all(has_prior(model, u) for u in model.unknowns):
        return np.zeros(sets.count, dtype=bool)
    batch = Batch(model, sets.rows, sets.count, kind)
    given = all(unknown.symbol in start for unknown in model.unknowns)
    peaks = batch.maximize(
        batch.coordinates.point_of(start) if given else np.zeros(batch.coordinates.size)
    )
    if kind == "posterior":
        numbers, done = batch.posterior(wanted, peaks, tails, rng)
    else:
        values = batch.quantities(wanted, peaks.points, (batch.batch,), sets.rows)
        numbers, done = _wald(values, batch.standard_errors(wanted, peaks), tails), peaks.verified
    done = done & np.isfinite(numbers).all(axis=(0, 2))
    into.numbers[:, done], into.statuses[done] = numbers[:, done], "ok"
    return np.asarray(done)


def _wald(values: Array, errors: Array, tails: tuple[float, float]) -> Array:
    with np.errstate(all="ignore"):
        return np.stack([values, *(values + special.ndtri(q) * errors for q in tails)])


def _flat(by_name: Any, wanted: Sequence[Quantity]) -> Array:
    return np.concatenate([np.ravel(by_name[q.name]) for q in wanted])[None]


def answer(
    script: Script,
    model: BoundModel,
    kind: str,
    tails: tuple[float, float],
    settings: Settings,
    start: Mapping[str, Any] | None,
) -> Answers:
    """One data set's answer, by the same code as a fit's."""
    wanted = estimands(model)
    if kind == "posterior":
        return _exact(script, model, tails) or _sampled(model, tails, settings)
    which: Kind = "mle" if kind == "mle" else "map"
    point = estimate(model, which, start, settings.fast, through_pymc=False)
    statuses = _flat(point.element_status, wanted).astype(object)
    values = np.where(np.isin(statuses, HAS_A_VALUE), _flat(point, wanted), np.nan)
    return Answers(_wald(values, _flat(point.se, wanted), tails), statuses)


def _no_story(*_: object) -> NoReturn:
    raise AssertionError("only marginals are read here")


def _exact(script: Script, model: BoundModel, tails: tuple[float, float]) -> Answers | None:
    exact, wanted = solve(script, model, _no_story), estimands(model)
    if not all(quantity.name in exact for quantity in wanted):
        return None
    distributions = [
        exact.marginal(q.name, at) for q in wanted for at in np.ndindex(shape_of(q.axes))
    ]
    if any(distribution is None for distribution in distributions):
        return None
    with np.errstate(all="ignore"):
        rows = [[marginal.mean(), *marginal.ppf(tails)] for marginal in distributions]
    numbers = np.array(rows, dtype=float).T[:, None]
    finite = np.isfinite(numbers[0])
    numbers[0, ~finite] = np.nan
    return Answers(numbers, np.where(finite, "ok", "no_mean").astype(object))


def _sampled(model: BoundModel, tails: tuple[float, float], settings: Settings) -> Answers:
    wanted = estimands(model)
    results = Answers.empty(1, sum(size_of(q.axes) for q in wanted), "improper")
    idata, start = posterior(model, settings).idata, 0
    troubled = float(idata["sample_stats"]["diverging"].mean()) > _MOST_DIVERGENT
    for quantity in wanted:
        columns = slice(start, start := start + size_of(quantity.axes))
        if quantity.name in idata["posterior"]:
            draws = np.asarray(idata["posterior"][quantity.name])
            draws = draws.reshape(-1, size_of(quantity.axes))
            results.numbers[:, 0, columns] = [
                draws.mean(axis=0),
                *np.quantile(draws, tails, axis=0),
            ]
            results.statuses[0, columns] = "divergent" if troubled else "ok"
    return results


def tally(statuses: Array) -> str:
    """`3 diverges, 1 not_unique`: the data sets that have each status other than ok."""
    words = sorted(set(statuses.ravel()) - {"ok"})
    return ", ".join(f"{int((statuses == word).any(axis=1).sum()):,} {word}" for word in words)
