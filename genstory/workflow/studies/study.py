"""How the estimators behave over data sets drawn from a known truth, as the sample grows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import symbols_in
from genstory.binder.bind import bind
from genstory.binder.resolve.script import Script
from genstory.data.read import as_table
from genstory.errors import GenstoryError, Notice, StoryError, counted, listed
from genstory.figures.colours import TITLES
from genstory.model.bound import BoundModel, Quantity, RandomVariable
from genstory.names import Named
from genstory.workflow.forward.values import Values, batch_axis, table_of
from genstory.workflow.options import ANSWERS, count_of, seed_of, some_of, tails_of
from genstory.workflow.predict.simulate import Simulator, read_inputs, simulator
from genstory.workflow.record import Record
from genstory.workflow.studies.parallel import Executor, run_tasks, shares
from genstory.workflow.studies.replicate import (
    Answers,
    DataSets,
    answers,
    estimand_names,
    estimands,
    tally,
    task_size,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Statistic = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Study(Record):
    """`estimates` has every replication, with its truth, interval and status.

    >>> import genstory as gs
    >>> coin = gs.study(gs.Story("x ~ Bernoulli(p)"), {"p": 0.3}, [20], 50, answers="mle", seed=1)
    >>> coin.estimates.shape[0], int(coin.summary().loc[("p", 20, "mle"), "no_estimate"])
    (50, 0)
    """

    estimates: pd.DataFrame
    prob: float
    seed: int
    notices: tuple[Notice, ...]

    def summary(self) -> pd.DataFrame:
        """Bias, variance, mean squared error and coverage, each with its Monte Carlo error.

        The first three are over the replications that have an estimate. Coverage is over all.
        """
        groups = self.estimates.groupby(["name", "n", "estimator"], sort=False)
        table = pd.DataFrame.from_dict(
            {key: _measures(rows) for key, rows in groups}, orient="index"
        )
        return table.rename_axis(["name", "n", "estimator"]).sort_index(
            level=[0, 1], sort_remaining=False
        )

    def plot(self, names: str | Sequence[str] | None = None) -> "Figure":
        """Bias, error and coverage against the size; by default of the first four names."""
        from genstory.figures import results as figures

        known = list(self.estimates["name"].unique())
        chosen = known[:4] if names is None else some_of("names", names, known)
        return figures.study(self.summary(), chosen, self.prob)

    def _title(self) -> str:
        count = counted(self.estimates["replication"].nunique(), "replication")
        level = f"{100 * self.prob:g}%"
        return f"{count} at each size; coverage of {level} intervals; _se is a Monte Carlo error"


def _measures(rows: pd.DataFrame) -> dict[str, float]:
    errors = (rows["estimate"] - rows["truth"]).dropna()
    covered = ((rows["low"] <= rows["truth"]) & (rows["truth"] <= rows["high"])).astype(float)
    has_intervals = rows["low"].notna().any()
    spread = (errors - errors.mean()) ** 2 * len(errors) / max(len(errors) - 1, 1)
    terms = {"bias": errors, "variance": spread, "mse": errors**2}
    measures: dict[str, float] = {}
    for name, values in (terms | {"coverage": covered if has_intervals else covered[:0]}).items():
        measures |= {name: values.mean(), f"{name}_se": values.sem()}
    return measures | {"no_estimate": len(rows) - len(errors)}


@dataclass(frozen=True, eq=False)
class Source:
    """Makes data sets of one size. `is_shared` if one bound model serves them all."""

    simulator: Simulator
    is_shared: bool

    @classmethod
    def of(cls, simulator: Simulator, seed: int) -> "Source":
        for variable in simulator.model.observed:
            if symbols_in(variable.weight) and not _counts_once(simulator.model, variable):
                raise StoryError(
                    "a simulated row is one observation, and this line would count it many times.",
                    variable.span,
                    fix="Leave the weights out of data, and ask for a row for each observation.",
                )
        settled, values = simulator.settled([seed])
        real = bind(simulator.script, table_of(settled.drawn_columns(values, 1, 0)), checked=False)
        pairs = zip(_constants(real), _constants(simulator.model), strict=True)
        return cls(simulator, all(np.array_equal(*pair) for pair in pairs))

    @property
    def notices(self) -> list[Notice]:
        """A class that would be hidden in real data must not pass for a column unnoticed."""
        names = tuple(self.simulator.drawn)
        message = f"The fits see the columns {listed(names)}; columns= chooses others."
        return [Notice("columns", message, names)] if len(names) > 1 else []

    def draw(
        self, count: int, seed: Sequence[int]
    ) -> tuple[DataSets, Values, Callable[[int], pd.DataFrame]]:
        """The data sets, the values of all symbols behind them, and each as a frame."""
        simulator, batch = self.simulator, batch_axis(count)
        if self.is_shared:
            values = simulator.sample_forward(count, np.random.default_rng(seed))
        else:
            each = [simulator.settled([*seed, place])[1] for place in range(count)]
            values = {
                x: op.stack(batch, [op.take(drawn[x], {batch_axis(1): 0}) for drawn in each])
                for x in each[0]
            }

        def rebound(place: int) -> BoundModel:
            return bind(
                simulator.script,
                table_of(simulator.drawn_columns(values, count, place)),
                checked=False,
            )

        def data_frame(place: int) -> pd.DataFrame:
            return simulator.frame(simulator.drawn_columns(values, count, place))

        rows = {x: values[x] for x in simulator.model.rows} if self.is_shared else None
        sets = DataSets(simulator.script, simulator.model, count, rows, None if rows else rebound)
        return sets, values, data_frame


def _counts_once(model: BoundModel, variable: RandomVariable) -> bool:
    weight = op.substitute(variable.weight, model.rows)
    return weight.is_constant and bool(np.isin(weight.detail, (0, 1)).all())


def _constants(model: BoundModel) -> list[Array]:
    """What a binding takes from the values of the data."""
    ends = (end for u in model.unknowns for end in (u.support.lower, u.support.upper))
    return [x.detail if x.is_constant else np.zeros(0) for x in (*model.statistics.values(), *ends)]


def truths(wanted: Sequence[Quantity], values: Values, count: int) -> Array:
    true = op.substitute_all([quantity.value for quantity in wanted], values)
    arrays = (x.array((batch_axis(count), *q.axes)) for x, q in zip(true, wanted, strict=True))
    return np.hstack([array.reshape(count, -1) for array in arrays])


def first_rows(script: Script, data: object, n: int) -> object:
    """The inputs for a sample of n: the first rows of a table, or what a function gives for n."""
    if callable(data):
        return data(n)
    columns = read_inputs(script, as_table({} if data is None else data))
    return table_of(
        {
            name: column if column.is_scalar else column.take(np.arange(min(n, len(column.values))))
            for name, column in columns.items()
        }
    )


def _replications(
    source: Source,
    count: int,
    seed: Sequence[int],
    kinds: Sequence[str],
    statistics: Mapping[str, Statistic],
    tails: tuple[float, float],
    fast: bool,
) -> tuple[Array, dict[str, Answers]]:
    sets, values, data_frame = source.draw(count, seed)
    wanted, by_estimator = estimands(sets.model), {}
    for kind in kinds:
        rng = np.random.default_rng([*seed, 1 + ANSWERS.index(kind), 1])
        by_estimator[kind] = answers(sets, kind, source.simulator.known, tails, rng, fast)
    tables = [data_frame(place) for place in range(count)] if statistics else []
    for name, statistic in statistics.items():
        by_estimator[name] = Answers.joined(
            [_applied(name, statistic(rows.copy()), sets.model) for rows in tables]
        )
    return truths(wanted, values, count), by_estimator


def _applied(name: str, result: Any, model: BoundModel) -> Answers:
    """A statistic's result, placed among the estimands. The others have no status."""
    wanted = estimands(model)
    parameters = [q.name for q in wanted if any(u.name == q.name for u in model.parameters)]
    if not hasattr(result, "items") and len(parameters) == 1:
        result = {parameters[0]: result}
    given = (
        Named((str(k), x) for k, x in result.items()) if hasattr(result, "items") else Named[Any]()
    )
    names = Named((quantity.name, quantity) for quantity in wanted)
    fix = f'Return a dict by parameter, such as {{"{wanted[0].name}": value}}, of {listed(names)}.'
    if not given or any(key not in names for key in given):
        raise GenstoryError(f"the statistic {name} does not say what it estimates.", fix=fix)
    numbers, statuses = list[float](), list[str]()
    for quantity in wanted:
        shape = [axis.size for axis in quantity.axes]
        try:
            value = np.asarray(
                given.get(quantity.name, np.full(shape, np.nan)), dtype=float
            ).reshape(shape)
        except (TypeError, ValueError):
            message = (
                f"the statistic {name} does not give {quantity.name} its shape, {tuple(shape)}."
            )
            raise GenstoryError(message, fix=fix) from None
        numbers += np.where(np.isfinite(value), value, np.nan).ravel().tolist()
        words = np.where(np.isfinite(value), "ok", "not_finite").ravel().tolist()
        statuses += words if quantity.name in given else [""] * value.size
    estimates = Answers.empty(1, len(numbers))
    estimates.numbers[0, 0], estimates.statuses[0] = numbers, statuses
    return estimates


def study(
    script: Script,
    truth: Mapping[str, Any],
    sizes: int | Sequence[int],
    replications: int,
    kinds: str | Sequence[str],
    statistics: Mapping[str, Statistic],
    data: object,
    columns: Sequence[str] | None,
    prob: float,
    seed: int | None,
    fast: bool,
    executor: Executor | None,
    progress: bool | None,
) -> Study:
    tails, seed, kinds = tails_of(prob), seed_of(seed), some_of("answers", kinds, ANSWERS)
    total = count_of("replications", replications, 2)
    sample_sizes = sorted(
        {count_of("a size", n) for n in np.atleast_1d(np.asarray(sizes, dtype=object))}
    )
    if not sample_sizes or not (kinds or statistics):
        raise GenstoryError(
            "there is nothing to study.", fix="Give at least one size and one answer."
        )
    for name, statistic in statistics.items():
        if name in ANSWERS or not callable(statistic):
            fix = 'Write it like statistics={"median": lambda rows: rows["x"].median()}.'
            raise GenstoryError(
                f"the statistic {name} must be a function, with a name of its own.", fix=fix
            )
    sources = {
        n: Source.of(simulator(script, n, truth, first_rows(script, data, n), columns), seed)
        for n in sample_sizes
    }
    if not estimands(sources[sample_sizes[0]].simulator.model):
        raise GenstoryError(
            "the story has no parameter to estimate.", fix="Replace a number by a name."
        )
    plan = [
        (n, place, count)
        for n, source in sources.items()
        for place, count in enumerate(shares(total, task_size(source.simulator.model)))
    ]
    tasks = [
        (
            partial(
                _replications, sources[n], count, [seed, n, place], kinds, statistics, tails, fast
            ),
            count,
        )
        for n, place, count in plan
    ]
    results = run_tasks("Studying", tasks, executor, progress)
    tables, notices = [], sources[sample_sizes[0]].notices
    for n, source in sources.items():
        at_size = [result for (size, _, _), result in zip(plan, results, strict=True) if size == n]
        model, true = source.simulator.model, np.vstack([result[0] for result in at_size])
        for kind in (*kinds, *statistics):
            estimates = Answers.joined([result[1][kind] for result in at_size])
            tables.append(
                _long_table(estimand_names(model, estimands(model)), n, kind, true, estimates)
            )
            if words := tally(np.where(estimates.statuses == "", "ok", estimates.statuses)):
                where = f"{TITLES.get(kind, kind)} with {counted(n, 'row')}"
                message = f"{where}: of {total:,} replications, {words}."
                notices.append(Notice("replications", message))
    first = sources[sample_sizes[0]].simulator
    if drawn := [u.name for u in first.model.parameters if u.symbol not in first.known]:
        message = f"Not in the truth, so drawn from the prior in each replication: {listed(drawn)}."
        notices.append(Notice("drawn", message, tuple(drawn)))
    return Study(pd.concat(tables, ignore_index=True), prob, seed, tuple(notices))


def _long_table(
    names: Sequence[str], n: int, kind: str, true: Array, estimates: Answers
) -> pd.DataFrame:
    count = len(true)
    table = pd.DataFrame(
        {
            "name": np.repeat(names, count),
            "n": n,
            "estimator": kind,
            "replication": np.tile(np.arange(count), len(names)),
            "truth": true.T.ravel(),
            **{
                key: x.T.ravel()
                for key, x in zip(("estimate", "low", "high"), estimates.numbers, strict=True)
            },
            "status": estimates.statuses.T.ravel(),
        }
    )
    return table[table["status"] != ""]
