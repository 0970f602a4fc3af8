"""Follow the three answers as a constant changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genstory.algebra.axes import Array
from genstory.binder.bind import bind, settled
from genstory.binder.resolve.script import Script, written_lines
from genstory.data.columns.table import Column
from genstory.data.read import as_table
from genstory.errors import GenstoryError, Notice, listed, suggestion
from genstory.figures.colours import TITLES
from genstory.inference.posterior.run import Settings
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.workflow.forward.values import table_of, used_columns
from genstory.workflow.options import ANSWERS, seed_of, some_of, tails_of
from genstory.workflow.record import Record
from genstory.workflow.studies.parallel import Executor, run_tasks
from genstory.workflow.studies.replicate import Answers, answer, estimand_names, estimands

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Record):
    """The MLE, the MAP and the posterior mean at each value of `constant`.

    >>> import genstory as gs
    >>> story = gs.Story("p ~ Beta(k, k); x ~ Bernoulli(p)", constants={"k": 1})
    >>> story.sweep({"x": [1, 1, 0]}, "k", [1, 2]).summary().loc["p", "map"].round(3).tolist()
    [0.667, 0.6]
    """

    constant: str
    seed: int
    notices: tuple[Notice, ...]
    _table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """A row for each name and value; `low` and `high` are the posterior's interval."""
        return self._table.copy()

    def plot(self, names: str | Sequence[str] | None = None) -> "Figure":
        """A panel for each name, of the first twelve by default."""
        from genstory.figures import results as figures

        known = list(self._table.index.unique("name"))
        chosen = list(known if names is None else some_of("names", names, known))
        return figures.sweep(self._table.loc[chosen], self.constant)

    def _title(self) -> str:
        level = f"{100 * self._table.attrs['prob']:g}%"
        more = f"; the posterior's mean and {level} equal-tailed interval" * ("low" in self._table)
        return f"The answers as {self.constant} changes{more}"


def _with_constant(script: Script, name: str, value: float) -> Script:
    """A line `name = number` gives way to the constant."""
    kept = tuple(
        line
        for line in script.statements
        if not (isinstance(line, tree.DefinitionStatement) and line.target == tree.Name(name))
    )
    return replace(script, statements=kept, constants={**script.constants, name: value})


def _check_name(script: Script, name: str, penalty: str | None, headers: Sequence[str]) -> None:
    roots = [
        *script.statements,
        *([script.normalised(parse_expression(penalty))] if penalty else []),
    ]
    used = dict.fromkeys(node.name for node in tree.names_in(*roots))
    lines = {line.name: line for line in written_lines(script)}
    line = lines.get(name)
    if name not in used:
        fix = suggestion(name, used, "Put it in the story in place of the number to vary.")
        raise GenstoryError(f"the story does not use {name}.", fix=fix)
    is_column = name in headers and name not in script.constants
    if is_column or (line and (line.value is None or tree.names_in(line.value))):
        fix = "Sweep a fixed number, such as s in w ~ Normal(0, s)."
        raise GenstoryError(
            f"{name} is drawn, defined or a column, so it is not a constant.", fix=fix
        )


def _at_value(
    script: Script,
    columns: dict[str, Column],
    penalty: str | None,
    kinds: Sequence[str],
    tails: tuple[float, float],
    settings: Settings,
    start: Mapping[str, Any] | None,
) -> dict[str, Answers]:
    model = bind(script, table_of(columns), penalty)
    return {kind: answer(script, model, kind, tails, settings, start) for kind in kinds}


def sweep(
    script: Script,
    data: object,
    name: str,
    values: Sequence[float],
    *,
    answers: str | Sequence[str] = ANSWERS,
    penalty: str | None = None,
    start: Mapping[str, Any] | None = None,
    prob: float = 0.95,
    draws: int = 500,
    chains: int = 4,
    seed: int | None = None,
    fast: bool = True,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Sweep:
    """Every value is sampled with the same seed, which keeps the posterior's path smooth."""
    kinds, tails, name = some_of("answers", answers, ANSWERS), tails_of(prob), script.spelled(name)
    settings = Settings(draws, chains, seed_of(seed), fast=fast, progress=False)
    try:
        grid = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        grid = np.zeros(0)
    if grid.ndim != 1 or not grid.size or not np.isfinite(grid).all() or not kinds:
        raise GenstoryError(
            "there are no values or no answers to follow.", fix="Give a list of finite numbers."
        )
    table = as_table(data)
    script = settled(script, table)
    _check_name(script, name, penalty, list(table))
    scripts = [_with_constant(script, name, value) for value in grid.tolist()]
    model = bind(scripts[0], table, penalty)
    columns = used_columns(model, table)
    tasks = [
        (partial(_at_value, variant, columns, penalty, kinds, tails, settings, start), 1)
        for variant in scripts
    ]
    results = run_tasks(f"Sweeping {name}", tasks, executor, progress)
    if len({result[kinds[0]].statuses.shape for result in results}) > 1:
        fix = "Fit the story at each value, and use gs.compare."
        raise GenstoryError(f"{name} changes how many parameters there are.", fix=fix)
    paths, notices = dict[str, Array](), list(model.notices)
    for kind in kinds:
        path = Answers.joined([result[kind] for result in results])
        keys = (kind, "low", "high") if kind == "posterior" else (kind,)
        paths |= {key: x.T.ravel() for key, x in zip(keys, path.numbers, strict=False)}
        for word in sorted(set(path.statuses.ravel()) - {"ok", "boundary"}):
            at = listed(f"{value:g}" for value in grid[(path.statuses == word).any(axis=1)])
            notices.append(Notice("status", f"{TITLES[kind]}: {word} where {name} is {at}."))
    names = estimand_names(model, estimands(model))
    summary = pd.DataFrame(
        paths, pd.MultiIndex.from_product([names, grid], names=["name", "value"])
    )
    summary.attrs["prob"] = prob
    return Sweep(name, settings.seed, tuple(notices), summary)
