"""Simulation-based calibration: a truth from the prior must look like any draw of its posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from genstory.algebra.axes import Array, shape_of, size_of
from genstory.binder.resolve.script import Script
from genstory.errors import GenstoryError, Notice, counted, listed
from genstory.figures import results as figures
from genstory.inference.posterior.run import Settings, posterior
from genstory.model.bound import Quantity
from genstory.names import Named
from genstory.workflow.forward.options import count_of, one_of, seed_of
from genstory.workflow.forward.record import Record
from genstory.workflow.predict.simulate import simulator
from genstory.workflow.studies.parallel import Executor, run_tasks, shares
from genstory.workflow.studies.replicate import estimand_names, estimands
from genstory.workflow.studies.study import Source, first_rows, truths

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Sampler = Callable[[pd.DataFrame, int], Mapping[str, Any]]

FALSE_ALARMS = 0.01  # over all names together
_TASK = 5


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Record):
    """`ranks` holds the share of draws below the truth, for each replication and name.

    >>> import genstory as gs
    >>> coin = gs.Story("p ~ Beta(2, 2); x ~ Bernoulli(p)")
    >>> gs.calibrate(coin, 10, 20, seed=1).ranks.shape
    (20, 1)
    """

    ranks: pd.DataFrame
    seed: int
    notices: tuple[Notice, ...]

    @property
    def passed(self) -> bool:
        """A right sampler fails at most once in a hundred calibrations."""
        return bool(self.summary()["passed"].all())

    @property
    def _level(self) -> float:
        return FALSE_ALARMS / (2 * len(self.ranks.columns))

    def summary(self) -> pd.DataFrame:
        """Tests that ranks are uniform: `p_shift` finds a bias, and `p_spread` a wrong width."""
        found = {}
        for name, column in self.ranks.items():
            own = column.dropna().to_numpy()
            shift, spread = (_p_value(x) for x in (own, np.abs(2 * own - 1)))
            found[name] = {
                "mean_rank": column.mean(),
                "in_central_90": ((column - 0.5).abs() <= 0.45)[column.notna()].mean(),
                "p_shift": shift,
                "p_spread": spread,
                "no_posterior": len(column) - len(own),
                "passed": min(shift, spread) >= self._level and len(own) == len(column),
            }
        return pd.DataFrame.from_dict(found, orient="index").rename_axis("name")

    def plot(self) -> "Figure":
        """How far the ranks' distribution strays from the uniform, and how far it may."""
        return figures.calibration(self.ranks, float(stats.kstwo(len(self.ranks)).isf(self._level)))

    def _title(self) -> str:
        verdict = (
            "✓ No sign of miscalibration" if self.passed else "✗ The posterior is not calibrated"
        )
        return f"{verdict} in {counted(len(self.ranks), 'replication')}."


def _p_value(ranks: Array) -> float:
    return float(stats.kstest(ranks, "uniform").pvalue) if len(ranks) else np.nan


def _draws(found: Mapping[str, Any], quantity: Quantity) -> Array:
    own, shape = np.asarray(found[quantity.name], dtype=float), shape_of(quantity.axes)
    if own.ndim <= len(shape) or own.shape[own.ndim - len(shape) :] != shape:
        fix = f"Return an array of shape {('draws', *shape)} for it."
        raise GenstoryError(
            f"the sampler's draws of {quantity.name} have shape {own.shape}.", fix=fix
        )
    return own.reshape(-1, size_of(quantity.axes))


def _ranks(
    source: Source, count: int, seed: Sequence[int], sampler: Sampler | None, settings: Settings
) -> Array:
    sets, values, frame = source.draw(count, seed)
    wanted, rng = estimands(sets.model), np.random.default_rng([*seed, 1, 1])
    true = truths(wanted, values, count)
    ranks = np.full(true.shape, np.nan)
    for place in range(count):
        own = int(rng.integers(2**31))
        found: Mapping[Any, Any]
        if sampler:
            found = sampler(frame(place), own)
        else:
            found = (
                posterior(sets.model_at(place), replace(settings, seed=own))
                .idata["posterior"]
                .data_vars
            )
        found, start = Named((str(name), own) for name, own in found.items()), 0
        for quantity in wanted:
            part = slice(start, start := start + size_of(quantity.axes))
            if quantity.name in found:
                draws = _draws(found, quantity)
                below, tied = (
                    (draws < true[place, part]).sum(0),
                    (draws == true[place, part]).sum(0),
                )
                # Ties are broken at random, so that a discrete parameter's ranks are uniform too.
                ranks[place, part] = (below + rng.random(len(below)) * (tied + 1)) / (
                    len(draws) + 1
                )
    return ranks


def calibrate(
    script: Script,
    n: int | None,
    replications: int,
    data: object,
    columns: Sequence[str] | None,
    sampler: str | Sampler,
    draws: int,
    seed: int | None,
    executor: Executor | None,
    progress: bool | None,
) -> Calibration:
    total, seed = count_of("replications", replications, 2), seed_of(seed)
    own = sampler if callable(sampler) else None
    name = "nutpie" if own else one_of("sampler", sampler, ("nutpie", "numpyro", "laplace"))
    settings = Settings(draws, 1, seed, name, progress=False)
    if n is not None or data is None or callable(data):
        n = 20 if n is None else count_of("n", n)
        data = first_rows(script, data, n)
    source = Source.of(simulator(script, n, {}, data, columns), seed)
    model = source.teller.model
    names = estimand_names(model, estimands(model))
    if not names:
        raise GenstoryError("the story has no parameter to calibrate.", fix="Give a name a prior.")
    tasks = [
        (partial(_ranks, source, count, [seed, place], own, settings), count)
        for place, count in enumerate(shares(total, _TASK))
    ]
    ranks = pd.DataFrame(
        np.vstack(run_tasks("Calibrating", tasks, executor, progress)), columns=names
    )
    notices = source.notices
    if lacking := [name for name in names if ranks[name].isna().any()]:
        message = (
            f"Some replications gave no draws of {listed(lacking)}, which counts as a failure."
        )
        notices.append(Notice("replications", message, tuple(lacking)))
    return Calibration(ranks, seed, tuple(notices))
