"""Simulation-based calibration (Talts et al. 2018).

A truth drawn from the prior must look like any draw of its posterior.
"""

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
from genstory.inference.posterior.run import Settings, posterior
from genstory.model.bound import Quantity
from genstory.names import Named
from genstory.workflow.options import count_of, one_of, seed_of
from genstory.workflow.predict.simulate import simulator
from genstory.workflow.record import Record
from genstory.workflow.studies.parallel import Executor, run_tasks, shares
from genstory.workflow.studies.replicate import estimand_names, estimands
from genstory.workflow.studies.study import Source, first_rows, truths

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Sampler = Callable[[pd.DataFrame, int], Mapping[str, Any]]

FALSE_ALARMS = 0.01  # over all names together
_REPLICATIONS_A_TASK = 5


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
        tests = {}
        for name, column in self.ranks.items():
            ranks = column.dropna().to_numpy()
            shift, spread = (_p_value(x) for x in (ranks, np.abs(2 * ranks - 1)))
            tests[name] = {
                "mean_rank": column.mean(),
                "in_central_90": ((column - 0.5).abs() <= 0.45)[column.notna()].mean(),
                "p_shift": shift,
                "p_spread": spread,
                "no_posterior": len(column) - len(ranks),
                "passed": min(shift, spread) >= self._level and len(ranks) == len(column),
            }
        return pd.DataFrame.from_dict(tests, orient="index").rename_axis("name")

    def plot(self) -> "Figure":
        """How far the ranks' distribution strays from the uniform, and how far it may."""
        from genstory.figures import results as figures

        return figures.calibration(self.ranks, float(stats.kstwo(len(self.ranks)).isf(self._level)))

    def _title(self) -> str:
        conclusion = (
            "✓ No sign of miscalibration" if self.passed else "✗ The posterior is not calibrated"
        )
        return f"{conclusion} in {counted(len(self.ranks), 'replication')}."


def _p_value(ranks: Array) -> float:
    return float(stats.kstest(ranks, "uniform").pvalue) if len(ranks) else np.nan


def _draws(draws_by_name: Mapping[str, Any], quantity: Quantity) -> Array:
    draws, shape = np.asarray(draws_by_name[quantity.name], dtype=float), shape_of(quantity.axes)
    if draws.ndim <= len(shape) or draws.shape[draws.ndim - len(shape) :] != shape:
        fix = f"Return an array of shape {('draws', *shape)} for it."
        raise GenstoryError(
            f"the sampler's draws of {quantity.name} have shape {draws.shape}.", fix=fix
        )
    return draws.reshape(-1, size_of(quantity.axes))


def _ranks(
    source: Source, count: int, seed: Sequence[int], sampler: Sampler | None, settings: Settings
) -> Array:
    sets, values, data_frame = source.draw(count, seed)
    wanted, rng = estimands(sets.model), np.random.default_rng([*seed, 1, 1])
    true = truths(wanted, values, count)
    ranks = np.full(true.shape, np.nan)
    for place in range(count):
        sampler_seed = int(rng.integers(2**31))
        draws_by_name: Mapping[Any, Any]
        if sampler:
            draws_by_name = sampler(data_frame(place), sampler_seed)
        else:
            draws_by_name = (
                posterior(sets.model_at(place), replace(settings, seed=sampler_seed))
                .idata["posterior"]
                .data_vars
            )
        draws_by_name, start = (
            Named((str(name), values) for name, values in draws_by_name.items()),
            0,
        )
        for quantity in wanted:
            part = slice(start, start := start + size_of(quantity.axes))
            if quantity.name in draws_by_name:
                draws = _draws(draws_by_name, quantity)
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
    function = sampler if callable(sampler) else None
    name = "nutpie" if function else one_of("sampler", sampler, ("nutpie", "numpyro", "laplace"))
    settings = Settings(draws, 1, seed, name, progress=False)
    if n is not None or data is None or callable(data):
        n = 20 if n is None else count_of("n", n)
        data = first_rows(script, data, n)
    source = Source.of(simulator(script, n, {}, data, columns), seed)
    model = source.simulator.model
    names = estimand_names(model, estimands(model))
    if not names:
        raise GenstoryError("the story has no parameter to calibrate.", fix="Give a name a prior.")
    tasks = [
        (partial(_ranks, source, count, [seed, place], function, settings), count)
        for place, count in enumerate(shares(total, _REPLICATIONS_A_TASK))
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
