"""The public functions that take stories and results: compare, test, study and export them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from genstory.binder.resolve.script import Script
from genstory.errors import GenstoryError
from genstory.estimate import Estimate
from genstory.fit import Fit
from genstory.story import Story

if TYPE_CHECKING:
    from genstory.workflow.quantities.hypotheses import Test
    from genstory.workflow.studies.calibrate import Calibration, Sampler
    from genstory.workflow.studies.compare import Comparison
    from genstory.workflow.studies.parallel import Executor
    from genstory.workflow.studies.study import Statistic, Study


def _script(story: Story | str) -> Script:
    return (story if isinstance(story, Story) else Story(story))._script


def compare(
    fits: Mapping[Any, Fit] | Mapping[Any, Estimate], *, progress: bool | None = None
) -> "Comparison":
    """PSIS-LOO, AIC, BIC and, where exact, the evidence of fits to the same rows.

    Given MLEs in place of fits, it compares their log likelihoods, AIC and BIC.

    >>> data = {"x": [1, 1, 1, 0, 1, 1]}
    >>> fits = {k: Story(f"p ~ Beta({k}, {k}); x ~ Bernoulli(p)").fit(data, 1) for k in (1, 50)}
    >>> compare(fits).summary()["aic"].round(2).tolist()
    [7.41, 7.41]
    """
    from genstory.workflow.studies import compare as comparing

    named = {str(name): each for name, each in fits.items()} if isinstance(fits, Mapping) else {}
    whole = {name: each._fitted for name, each in named.items() if isinstance(each, Fit)}
    points = {name: each for name, each in named.items() if isinstance(each, Estimate)}
    if not isinstance(fits, Mapping) or len(named) not in (len(whole), len(points)):
        fix = (
            'Write gs.compare({"a": story.fit(data), "b": other.fit(data)}), or the same with mle.'
        )
        raise GenstoryError("compare takes a dict of fits by name, or one of estimates.", fix=fix)
    if len(named) < 2:
        fix = 'Write gs.compare({"a": fit, "b": other}).'
        raise GenstoryError("there are fewer than two fits.", fix=fix)
    if points:
        return comparing.compare_estimates({n: (x._answer().story, x) for n, x in points.items()})
    return comparing.compare(whole, progress)


def likelihood_ratio(small: Estimate, large: Estimate) -> "Test":
    """Test a story against a larger one that holds it as a special case, on the same rows.

    >>> data = {"x": [0, 0, 1, 1], "y": [0, 1, 2, 3]}
    >>> small, large = (Story(f"y ~ Normal({mu}, 1)").mle(data) for mu in ("a", "a + b*x"))
    >>> round(likelihood_ratio(small, large).statistic, 3)
    4.0
    """
    from genstory.workflow.quantities import criteria

    if not (isinstance(small, Estimate) and isinstance(large, Estimate)):
        fix = "Pass story.mle(data), or fit.mle, for each."
        raise GenstoryError("likelihood_ratio takes two estimates.", fix=fix)
    pair = {"the smaller story": small, "the larger": large}
    return criteria.likelihood_ratio({name: (x._answer().story, x) for name, x in pair.items()})


def study(
    story: Story | str,
    truth: Mapping[str, Any],
    sizes: int | Sequence[int] = (10, 30, 100),
    replications: int = 500,
    *,
    answers: str | Sequence[str] = ("mle", "map", "posterior"),
    statistics: "Mapping[str, Statistic] | None" = None,
    data: object = None,
    columns: Sequence[str] | None = None,
    prob: float = 0.95,
    seed: int | None = None,
    fast: bool = True,
    executor: "Executor | None" = None,
    progress: bool | None = None,
) -> "Study":
    """Bias, variance, error and coverage of each answer, over data sets drawn from the truth.

    `statistics` are your own estimators, functions of a data frame. `data` holds the inputs: a
    table, whose first rows are used, or a function of the number of rows.

    >>> coin = Story("p ~ Beta(2, 2); x ~ Bernoulli(p)")
    >>> mse = study(coin, {"p": 0.5}, [10], seed=1).summary()["mse"]
    >>> bool(mse["p", 10, "posterior"] < mse["p", 10, "map"] < mse["p", 10, "mle"])
    True
    """
    from genstory.workflow.studies.study import study as studied

    design = (sizes, replications, answers, dict(statistics or {}), data, columns, prob)
    return studied(_script(story), truth, *design, seed, fast, executor, progress)


def calibrate(
    story: Story | str,
    n: int | None = None,
    replications: int = 100,
    *,
    data: object = None,
    columns: Sequence[str] | None = None,
    sampler: "str | Sampler" = "nutpie",
    draws: int = 500,
    seed: int | None = None,
    executor: "Executor | None" = None,
    progress: bool | None = None,
) -> "Calibration":
    """Simulation-based calibration, on data sets of n rows: by default those of `data`, or 20.

    `sampler` may be your own function from (rows, seed) to draws by name.

    >>> import numpy as np
    >>> def too_sure(rows, seed):
    ...     return {"mu": np.random.default_rng(seed).normal(rows["x"].mean(), 0.01, 200)}
    >>> calibrate("mu ~ Normal(0, 5); x ~ Normal(mu, 1)", sampler=too_sure, seed=1).passed
    False
    """
    from genstory.workflow.studies.calibrate import calibrate as calibrated

    design = (n, replications, data, columns, sampler, draws)
    return calibrated(_script(story), *design, seed, executor, progress)


def export(table: Any, form: Literal["csv", "markdown", "latex", "json"]) -> str:
    """A table, or the summary of a result, as text in which every label stays text.

    >>> mle = Story("y ~ Poisson(rate)").mle({"y": [1, 3]})
    >>> print(export(mle.evaluate("rate"), "markdown"), end="")
    | quantity | estimate | se | low | high |
    | :--- | ---: | ---: | ---: | ---: |
    | rate | 2 | 1 | 0.751 | 5.33 |
    """
    import pandas as pd

    from genstory.report.tables.exports import export_table
    from genstory.workflow.record import Record

    if isinstance(table, Fit):
        return table.export(form)
    if not isinstance(table, pd.DataFrame | pd.Series | Estimate | Record):
        fix = "Pass a data frame, or a result such as an estimate or a test."
        raise GenstoryError(f"a {type(table).__name__} is not a table.", fix=fix)
    return export_table(
        pd.DataFrame(table.summary() if isinstance(table, Estimate | Record) else table), form
    )
