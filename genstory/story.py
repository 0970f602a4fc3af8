"""The story, and everything that can be asked of it. Each stage is imported when first needed."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from genstory.errors import GenstoryError
from genstory.workflow.threads import keeping_warning_filters

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from genstory.binder.resolve.script import Script
    from genstory.data.columns.table import Table
    from genstory.estimate import Estimate
    from genstory.exact.result import Exact
    from genstory.fit import Fit
    from genstory.inference.posterior.run import Settings
    from genstory.library.families.family import Family
    from genstory.model.bound import BoundModel
    from genstory.prior import Prior
    from genstory.report.tables.reading import Reading
    from genstory.report.working.working import Working
    from genstory.workflow.studies.sweep import Sweep


@keeping_warning_filters
class Story:
    """A generative story, as it would stand on a whiteboard.

    `constants` are fixed numbers or arrays, `labels` fix the labels of a column and their order,
    and `functions` and `families` add your own. `data` is a dict, a data frame or a path.

    >>> story = Story("theta ~ Beta(2, 2); x ~ Bernoulli(theta)")
    >>> round(story.map({"x": list("HHTHT")})["theta"], 4)
    0.5714
    """

    def __init__(
        self,
        text: str,
        constants: Mapping[str, Any] | None = None,
        labels: Mapping[str, Sequence[Any]] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        families: Sequence["Family | type"] = (),
    ) -> None:
        from genstory.binder.resolve.script import read_script

        if not isinstance(text, str):
            fix = "Pass the story as a string, or a path to Story.from_file."
            raise GenstoryError(f"a story is text, not a {type(text).__name__}.", fix=fix)
        self._script = read_script(text, constants, labels, functions, families)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """The story in a file; the options are those of `Story`.

        >>> story = Story.from_file("models/coin.story")  # doctest: +SKIP
        """
        from genstory.data.files.text import read_text

        return cls(read_text(path), **options)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: object,
        family: str = "gaussian",
        link: str | None = None,
        priors: Literal["weak"] | None = None,
        **options: Any,
    ) -> Self:
        """The story of a formula of R or Bambi, with treatment coding. Edit its `text` from there.

        `family` is "gaussian", "binomial", "poisson", "negative_binomial", "gamma", "beta" or
        "ordinal". The other options are those of `Story`.

        >>> rows = {"y": [2, 0, 5, 1], "x": [1, 2, 3, 4]}
        >>> print(Story.from_formula("y ~ x", rows, family="poisson").text, end="")
        # y ~ x  (poisson, log link)
        <BLANKLINE>
        log(mu) = intercept + b_x*x
        y ~ Poisson(mu)
        """
        from genstory.binder.bind import bind
        from genstory.data.read import as_table
        from genstory.formula.writing import story_text

        table, given = as_table(data), cls("y ~ Flat()", **options)._script
        story = cls(story_text(formula, table, given, family, link, priors), **options)
        bind(story._script, table)  # so that data which do not suit the family are refused now
        return story

    @property
    def text(self) -> str:
        return self._script.text

    def __repr__(self) -> str:
        return f"Story({self.text!r})"

    def __str__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        from genstory.report.tables.latex import story_latex

        return story_latex(self._script)

    def _read(self, data: object, summed: bool = True) -> tuple["Script", "Table"]:
        """A Dask DataFrame or a Parquet folder becomes a few weighted rows, in one pass; or else,
        if the caller can use a likelihood that is `summed` over the partitions, a sample."""
        if hasattr(data, "npartitions") or (
            isinstance(data, str | os.PathLike) and os.path.isdir(data)
        ):
            from genstory.workflow.forward.partitions import reduce_partitions
            from genstory.workflow.partitioned.source import read_partitions

            return (read_partitions if summed else reduce_partitions)(self._script, data)
        from genstory.binder.bind import settled
        from genstory.data.read import as_table

        table = as_table(data)
        return settled(self._script, table), table

    def _bind(self, data: object, penalty: str | None = None, summed: bool = True) -> "BoundModel":
        from genstory.binder.bind import bind

        return bind(*self._read(data, summed), penalty)

    def explain(self, data: object, *, fast: bool = True) -> "Reading":
        """How the story is read with these data. Nothing is fitted.

        >>> "parameter in (0, 1)" in str(Story("x ~ Bernoulli(p)").explain({"x": [0, 1]}))
        True
        """
        from genstory.report.tables.reading import reading

        return reading(self._bind(data), fast)

    def log_likelihood(self, data: object, values: Mapping[str, Any]) -> float:
        """The log likelihood at the parameters' values, with latents summed or integrated out.

        >>> round(Story("x ~ Bernoulli(p)").log_likelihood({"x": [0, 1]}, {"p": 0.5}), 4)
        -1.3863
        """
        from genstory.inference.point.likelihood import log_likelihood

        return log_likelihood(self._bind(data), values)

    def mle(
        self,
        data: object,
        start: Mapping[str, Any] | None = None,
        penalty: str | None = None,
        *,
        fast: bool = True,
        reml: bool = False,
        errors: str = "model",
        cluster: str | None = None,
    ) -> "Estimate":
        """The maximum of the likelihood, less `penalty`, a story expression, if there is one.

        `reml` is for Gaussian linear stories. `errors` may be "robust", or "cluster" with a column.

        >>> round(Story("x ~ Exponential(λ)").mle({"x": [1, 2, 3]})["lambda"], 6)
        0.5
        """
        return _estimate(*self._read(data), penalty, "mle", start, fast, reml, errors, cluster)

    def map(
        self, data: object, start: Mapping[str, Any] | None = None, *, fast: bool = True
    ) -> "Estimate":
        """The maximum of likelihood × prior, by `pm.find_MAP` and then verified.

        >>> round(Story("r ~ Gamma(2, 4); x ~ Exponential(r)").map({"x": [1, 2, 3]})["r"], 6)
        0.4
        """
        return _estimate(*self._read(data), None, "map", start, fast)

    def posterior(
        self,
        data: object,
        draws: int = 1000,
        chains: int = 4,
        seed: int | None = None,
        sampler: str = "nutpie",
        *,
        fast: bool = True,
        progress: bool | None = None,
        tune: int | None = None,
        target_accept: float | None = None,
        cores: int | None = None,
    ) -> "xr.DataTree":
        """Draws of every parameter and latent, in the form that ArviZ takes.

        `sampler` is "nutpie", "pymc", "numpyro", "advi", "smc", "laplace" or "exact". `tune`,
        `target_accept` and `cores` are as in `pm.sample`.

        >>> idata = Story("x ~ Bernoulli(p)").posterior({"x": [0, 1]}, draws=200, seed=1)
        >>> idata.posterior["p"].shape
        (4, 200)
        """
        model = self._bind(data)
        from genstory.exact.sampling import draw_exact
        from genstory.inference.posterior.run import required_posterior

        tuning = (tune, target_accept, cores)
        settings = _settings(draws, chains, seed, sampler, fast, progress, *tuning)
        return required_posterior(model, settings, draw_exact)

    def exact(self, data: object) -> "Exact":
        """The closed-form posterior of each parameter that has one.

        >>> exact = Story("p ~ Beta(2, 2); x ~ Bernoulli(p)").exact({"x": list("HHTHT")})
        >>> round(float(exact["p"].mean()), 4)
        0.5556
        """
        from genstory.binder.bind import bind
        from genstory.exact.solve import solve

        script, table = self._read(data, summed=False)
        return solve(script, bind(script, table), Story, table)

    def derive(self, data: object) -> "Working":
        """The working of a lecture: from the likelihood to the MLE, the posterior and the MAP.

        >>> print(Story("x ~ Poisson(λ)").derive({"x": [2, 0, 4]}).steps[3].text)
        λ_MLE = (Σᵢ xᵢ)/n = 6/3 = 2
        """
        from genstory.binder.bind import bind
        from genstory.exact.solve import solve
        from genstory.report.working.working import working

        script, table = self._read(data, summed=False)
        model = bind(script, table)
        exact = solve(script, model, Story, table)
        return working(model, exact, lambda kind: _estimate(script, table, None, kind, None, True))

    def prior(self, inputs: object = None, draws: int = 4000, seed: int | None = None) -> "Prior":
        """The prior, and what it predicts for one row, or for each row of `inputs`.

        >>> story = Story("b ~ Normal(0, 1); y ~ Normal(b*x, 1)")
        >>> story.prior({"x": [1, 10]}, seed=1).draws["y"].shape
        (4000, 2)
        """
        from genstory.prior import Prior
        from genstory.workflow.options import count_of, seed_of
        from genstory.workflow.predict.prior import draw_prior

        return Prior(draw_prior(self._script, inputs, count_of("draws", draws), seed_of(seed)))

    @overload
    def fit(
        self, data: None = None, seed: int | None = None, *, draws: int = ..., chains: int = ...
    ) -> "Prior": ...

    @overload
    def fit(self, data: object, seed: int | None = None, **options: Any) -> "Fit": ...

    def fit(  # type: ignore[misc]  # its keywords are spelled out once, here
        self,
        data: object = None,
        seed: int | None = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        sampler: str = "nutpie",
        start: Mapping[str, Any] | None = None,
        penalty: str | None = None,
        include: Sequence[str] = (),
        fast: bool = True,
        progress: bool | None = None,
        tune: int | None = None,
        target_accept: float | None = None,
        cores: int | None = None,
        reml: bool = False,
        errors: str = "model",
        cluster: str | None = None,
        search_seconds: float | None = None,
    ) -> "Fit | Prior":
        """The MLE, the MAP and the posterior, checked against the closed form where there is one.

        `include` adds groups to `fit.idata`: "prior", "prior_predictive", "posterior_predictive",
        "log_likelihood" and "log_prior". `fast=False` turns every fast path off. `reml`, `errors`
        and `cluster` are as in `mle`. With no data there is only the `prior`, and what it predicts.
        The MLE and the MAP each get `search_seconds`: by default 60, or the posterior's, if more.

        >>> fit = Story("p ~ Beta(2, 2); x ~ Bernoulli(p)").fit({"x": list("HHTHT")}, seed=1)
        >>> all(check.passed for check in fit.checks)
        True
        """
        from genstory.binder.bind import bind

        if data is None:
            asked = {"start": start, "penalty": penalty, "reml": reml, "cluster": cluster}
            asked |= {"errors": errors != "model"}
            for name in (name for name, given in asked.items() if given):
                fix = f"Give the data, or leave {name} out to see the prior."
                raise GenstoryError(f"{name} is for an estimate, and there are no data.", fix=fix)
            from genstory.workflow.options import count_of

            return self.prior(None, count_of("draws", draws) * count_of("chains", chains), seed)
        script, table = self._read(data)
        model = bind(script, table, penalty)
        from genstory.fit import run
        from genstory.inference.adjusted.method import Method

        tuning = (tune, target_accept, cores)
        settings = _settings(draws, chains, seed, sampler, fast, progress, *tuning)
        method = Method(reml, errors, cluster)
        return run(
            script, table, model, settings, start, penalty, include, Story, method, search_seconds
        )

    def to_pymc(self, data: object, *, marginalize: bool = False) -> Any:
        """A plain `pm.Model`, with the story's names, dims and `pm.Data`.

        With `marginalize` it has the parameters alone: the latents are summed or integrated out.

        >>> [rv.name for rv in Story("x ~ Normal(mu, 1)").to_pymc({"x": [0, 1]}).free_RVs]
        ['mu']
        """
        model = self._bind(data, summed=False)
        from genstory.backend.pymc.marginal import marginal_model
        from genstory.backend.pymc.plain import to_pymc

        return marginal_model(model) if marginalize else to_pymc(model)

    def to_code(self, data: object) -> str:
        """The source of a PyMC program for the same model.

        >>> "pm.Normal" in Story("x ~ Normal(mu, 1)").to_code({"x": [0, 1]})
        True
        """
        from genstory.backend.pymc.source.code import to_code

        return to_code(self._bind(data, summed=False))

    def graph(self, data: object) -> "Figure":
        """The plate diagram, as a Matplotlib figure.

        >>> figure = Story("x ~ Normal(mu, 1)").graph({"x": [0, 1]})
        """
        from genstory.report.graph import plate_diagram

        return plate_diagram(self._bind(data, summed=False))

    def simulate(
        self,
        n: int | None = None,
        values: Mapping[str, Any] | None = None,
        data: object = None,
        columns: Sequence[str] | None = None,
        seed: int | None = None,
    ) -> "pd.DataFrame":
        """Tell the story forward for n rows; parameters not in `values` come from their priors.

        >>> Story("x ~ Bernoulli(p)").simulate(3, {"p": 1.0})["x"].tolist()
        [1, 1, 1]
        """
        from genstory.workflow.predict.simulate import simulate

        return simulate(self._script, n, values, data, columns, seed)

    def sweep(self, data: object, name: str, values: Sequence[float], **options: Any) -> "Sweep":
        """The three answers as the constant `name` takes each of the values.

        >>> story = Story("p ~ Beta(k, k); x ~ Bernoulli(p)", constants={"k": 1})
        >>> sweep = story.sweep({"x": [1, 1, 0]}, "k", [1, 10], seed=1)
        """
        from genstory.workflow.studies.sweep import sweep

        return sweep(self._script, data, name, values, **options)


def load(path: str | os.PathLike[str], **options: Any) -> "Fit":
    """A saved fit. Pass `functions=` or `families=` again if the story used its own.

    >>> fit = load("coin.nc")  # doctest: +SKIP
    """
    from genstory.fit import Fit
    from genstory.report.saved.saving import load_fit

    return Fit(load_fit(path, Story, **options))


def _estimate(
    script: "Script",
    table: "Table",
    penalty: str | None,
    kind: Literal["mle", "map"],
    start: Mapping[str, Any] | None,
    fast: bool,
    *method: Any,
) -> "Estimate":
    from genstory.binder.bind import bind

    model = bind(script, table, penalty)
    from genstory.estimate import Estimate
    from genstory.fitted import BoundStory
    from genstory.inference.adjusted.method import Method, Search
    from genstory.model.labelling import read_values

    given = read_values(model, start or {}, "start")
    search = Search(model, table, kind, given, fast, Method(*method), through_pymc=True)
    return Estimate._from(search.estimate(), BoundStory(script, table, model), search)


def _settings(draws: int, chains: int, seed: int | None, *options: Any) -> "Settings":
    from genstory.inference.posterior.run import Settings

    chosen = secrets.randbelow(2**31) if seed is None else seed
    return Settings(draws, chains, chosen, *options)
