"""One call for the three answers, and everything that can be asked of the result."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

from genstory import progress
from genstory.binder.resolve.script import Script
from genstory.data.columns.table import Table
from genstory.errors import Notice, listed
from genstory.estimate import Estimate
from genstory.fitted import BoundStory, Fitted, refuse_partitioned
from genstory.inference.adjusted.method import Method, Search
from genstory.model.bound import BoundModel
from genstory.results import Check, PointEstimate
from genstory.workflow.methods import Quantities
from genstory.workflow.options import ANSWERS, one_of, seconds_of
from genstory.workflow.threads import keeping_warning_filters

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from genstory.exact.result import Exact
    from genstory.inference.posterior.run import Settings
    from genstory.theory.generalization import Generalization
    from genstory.workflow.predict.prediction import Prediction
    from genstory.workflow.quantities.answer import Answer, PosteriorAnswer
    from genstory.workflow.studies.bootstrap import Bootstrap

_LIBRARIES = ("genstory", "pymc", "nutpie", "arviz", "numpy", "scipy")
_SEARCH_SECONDS = 60.0  # for each estimate, unless the posterior took longer

type Path = str | os.PathLike[str]


def run(
    script: Script,
    table: Table,
    model: BoundModel,
    settings: "Settings",
    start: Mapping[str, Any] | None,
    penalty: str | None,
    include: Sequence[str],
    story_type: Callable[..., Any],
    method: Method,
    search_seconds: float | None = None,
) -> "Fit":
    """Every stage of a fit, in order. `story_type` makes a story of a closed-form posterior."""
    from genstory.checks.pymc import check_pymc
    from genstory.checks.run import run_checks
    from genstory.exact.sampling import draw_exact
    from genstory.exact.solve import solve
    from genstory.inference.point.differences import differences
    from genstory.inference.point.estimate import estimate, unfinished
    from genstory.inference.point.explanations import joint_notices
    from genstory.inference.posterior.run import check_settings, posterior
    from genstory.model.labelling import read_values

    check_settings(model, settings)
    read_values(model, start or {}, "start")  # refused now, and not after the sampling
    seconds, began = seconds_of("search_seconds", search_seconds), progress.clock()
    drawn = posterior(model, settings, draw_exact)
    budget, fast = seconds or max(_SEARCH_SECONDS, progress.clock() - began), settings.fast
    try:
        with progress.searching("the MLE", settings.progress, budget):
            mle = reported = estimate(model, "mle", start, fast, like=drawn.values)
            if method != Method():  # the checks and the explanations are about the plain MLE
                resumed = Search.resumed(model, table, mle, fast)
                reported = replace(resumed, method=method).estimate()
    except progress.OutOfTime:
        mle = unfinished(model, "mle", fast, budget)
        reported = replace(mle, **vars(method))
    try:
        with progress.searching("the MAP", settings.progress, budget):
            mode = estimate(model, "map", start, fast, evaluated=True, like=drawn.values)
    except progress.OutOfTime:
        mode = unfinished(model, "map", fast, budget)
    exact = solve(script, model, story_type, table)
    checks = run_checks(model, mle, mode, drawn.idata, exact)
    checks += tuple(check_pymc(model, (*mode._evaluations, *drawn.evaluations)))
    why = differences(model, mle, mode, drawn.idata, drawn.notices)
    told = (*model.notices, *joint_notices(reported, mode), *drawn.notices, *why)
    notices = tuple(dict.fromkeys(told))
    methods = tuple(dict.fromkeys((*reported.methods, *mode.methods, *drawn.methods)))
    versions = tuple((name, version(name)) for name in _LIBRARIES)
    answers = (reported, mode, drawn.idata, exact, checks, notices, methods, versions)
    fitted = Fitted(script, table, model, settings, penalty, *answers)
    if include:
        from genstory.workflow.forward.groups import with_groups

        fitted = replace(fitted, idata=with_groups(fitted, include))
    return Fit(fitted)


def _unpickled(contents: bytes, code: bytes) -> "Fit":
    from genstory.report.saved.saving import unpickled

    return Fit(unpickled(contents, code))


@keeping_warning_filters
class Fit(Quantities):
    """The three answers side by side, with their checks. Made by `Story.fit` and `load`.

    >>> from genstory import Story
    >>> fit = Story("p ~ Beta(2, 2); x ~ Bernoulli(p)").fit({"x": list("HHTHT")}, seed=1)
    >>> round(fit.mle["p"], 3), round(fit.map["p"], 3)
    (0.6, 0.571)
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the saved file, so it is small and outlasts a release."""
        from genstory.report.saved.saving import pickled

        return _unpickled, pickled(self._fitted)

    @cached_property
    def mle(self) -> Estimate:
        return self._estimate(self._fitted.mle)

    @cached_property
    def map(self) -> Estimate:
        return self._estimate(self._fitted.map)

    def _estimate(self, record: PointEstimate) -> Estimate:
        fitted = self._fitted
        search = Search.resumed(fitted.model, fitted.table, record, fitted.settings.fast)
        return Estimate._from(record, BoundStory(fitted.script, fitted.table, fitted.model), search)

    @cached_property
    def _posterior(self) -> "PosteriorAnswer":
        from genstory.workflow.quantities.answer import PosteriorAnswer

        return PosteriorAnswer(self._fitted)

    def _answer(self, using: str | None) -> "Answer":
        using = one_of("using", using or "posterior", ANSWERS)
        if using == "posterior":
            return self._posterior
        return (self.mle if using == "mle" else self.map)._answer()

    def draws_of(self, expression: str, data: object = None) -> "xr.DataArray":
        """The posterior draws of any expression, on the fitted rows or on those of `data`.

        >>> (fit.draws_of("p/(1 - p)") > 1).mean()  # doctest: +SKIP
        """
        from genstory.workflow.quantities.expressions import draws_of

        return draws_of(self._posterior, expression, data)

    @property
    def idata(self) -> "xr.DataTree":
        return self._fitted.idata

    @cached_property
    def model(self) -> Any:
        """The story's plain `pm.Model` on the fit's data, to use with `idata` in PyMC.

        >>> pm.sample_posterior_predictive(fit.idata, fit.model)  # doctest: +SKIP
        """
        from genstory.backend.pymc.plain import to_pymc

        refuse_partitioned(self._fitted, "a PyMC model")
        model = to_pymc(self._fitted.model)
        drawn = self.idata["posterior"].data_vars if "posterior" in self.idata.children else ()
        if lacking := [rv.name for rv in model.free_RVs if rv.name not in drawn]:
            message = f"idata has no draws of {listed(lacking)}, so PyMC would use the prior."
            warnings.warn(message, stacklevel=3)
        return model

    @property
    def exact(self) -> "Exact":
        return self._fitted.exact

    @property
    def checks(self) -> tuple[Check, ...]:
        return self._fitted.checks

    @property
    def notices(self) -> tuple[Notice, ...]:
        return self._fitted.notices

    @property
    def seed(self) -> int:
        """The seed that was used, which repeats the fit."""
        return self._fitted.settings.seed

    def __repr__(self) -> str:
        from genstory.report.tables.text import fit_text

        return fit_text(self._fitted)

    def _repr_html_(self) -> str:
        from genstory.report.page import fit_html

        return fit_html(self._fitted)

    def summary(self, prob: float = 0.95) -> "pd.DataFrame":
        """One row for each element, with the three answers and an equal-tailed interval.

        >>> fit.summary().loc["p", "mle"]  # doctest: +SKIP
        """
        from genstory.report.tables.summary import summary

        return summary(self._fitted, prob)

    def export(self, form: Literal["csv", "markdown", "latex", "json"]) -> str:
        """The summary as text, in which every label stays text.

        >>> print(fit.export("markdown"))  # doctest: +SKIP
        """
        from genstory.report.tables.exports import export

        return export(self._fitted, form)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """A figure of the three answers, or of another `kind`.

        >>> fit.plot(kind="forest").savefig("forest.png")  # doctest: +SKIP
        """
        from genstory.report.plots import plot

        return plot(self._fitted, kind, **options)

    def report(self, path: Path) -> None:
        """Write one self-contained HTML page.

        >>> fit.report("fit.html")  # doctest: +SKIP
        """
        from genstory.report.page import write_report

        write_report(self._fitted, path)

    def save(self, path: Path) -> None:
        """Write one NetCDF file, which `genstory.load` and ArviZ both open.

        >>> fit.save("coin.nc")  # doctest: +SKIP
        """
        from genstory.report.saved.saving import save_fit

        save_fit(self._fitted, path)

    def predict(self, new: object, using: str = "posterior", **options: Any) -> "Prediction":
        """The per-row variables that `new` lacks, given the columns that it has.

        `new` is a table, or a number of rows. `using` is "posterior", "mle" or "map".

        >>> fit.predict({"x": [4, 5]}).summary()  # doctest: +SKIP
        """
        from genstory.workflow.predict.prediction import predict

        return predict(self._fitted, new, using, **options)

    def score(self, held_out: object, **options: Any) -> "pd.DataFrame":
        """Log loss, and accuracy or RMSE, of the three answers on other rows.

        >>> fit.score(test_rows)  # doctest: +SKIP
        """
        from genstory.workflow.predict.score import score

        return score(self._fitted, held_out, **options)

    def sensitivity(self) -> "pd.DataFrame":
        """How far the prior and the likelihood each move the posterior, by power scaling.

        >>> fit.sensitivity()  # doctest: +SKIP
        """
        from genstory.workflow.studies.sensitivity import sensitivity

        return sensitivity(self._fitted)

    def bootstrap(self, replications: int = 1000, **options: Any) -> "Bootstrap":
        """The estimates' spread over resampled rows; with `by=`, over that column's groups.

        >>> fit.bootstrap(500, seed=1).summary()  # doctest: +SKIP
        """
        from genstory.workflow.studies.bootstrap import bootstrap

        return bootstrap(self._fitted, replications, **options)

    def generalization(self, delta: float = 0.05, held_out: object = None) -> "Generalization":
        """Bounds on a linear classifier's error on new rows.

        >>> print(fit.generalization(0.05, held_out=test_rows))  # doctest: +SKIP
        """
        from genstory.theory.generalization import generalization

        refuse_partitioned(self._fitted, "a bound on the error")
        return generalization(self._fitted, delta, held_out)
