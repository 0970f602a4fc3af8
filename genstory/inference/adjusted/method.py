"""Which MLE is wanted, and the search that gives it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.expression import symbols_in
from genstory.binder.resolve.columns import named_column
from genstory.data.columns.table import Table
from genstory.errors import GenstoryError, listed, suggestion
from genstory.inference.adjusted.reml import fixed_effects, restricted
from genstory.inference.adjusted.sandwich import with_sandwich
from genstory.inference.point.estimate import described, solve_blocks
from genstory.inference.point.profile import profiler
from genstory.inference.point.solution import Kind
from genstory.inference.point.statuses import JointSolution
from genstory.model.bound import BoundModel
from genstory.model.labelling import read_values
from genstory.plan.modes import Values
from genstory.progress import searching
from genstory.results import PointEstimate

_ERRORS = {
    "model": "",
    "robust": "robust (HC0) errors",
    "cluster": "errors clustered by {}",
}


@dataclass(frozen=True)
class Method:
    reml: bool = False
    errors: str = "model"
    cluster: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.errors, str) or self.errors not in _ERRORS:
            fix = suggestion(str(self.errors), _ERRORS, f"Choose {listed(_ERRORS, joint='or')}.")
            raise GenstoryError(f"errors cannot be {self.errors!r}.", fix=fix)
        if (self.errors == "cluster") != isinstance(self.cluster, str):
            fix = 'Write errors="cluster", cluster="firm", with the name of one column.'
            raise GenstoryError('errors="cluster" and cluster= go together.', fix=fix)
        if self.reml and self.errors != "model":
            raise GenstoryError(
                "REML's errors and df rest on the story's spreads, which the sandwich distrusts.",
                fix="Choose reml=True or errors=, not both.",
            )

    @property
    def words(self) -> tuple[str, ...]:
        said = "REML, with Satterthwaite's df" if self.reml else _ERRORS[self.errors]
        return (said.format(self.cluster),) if said else ()


@dataclass(frozen=True, eq=False)
class Search:
    """The maximum of a bound model, found when it is first needed."""

    model: BoundModel
    table: Table
    kind: Kind
    given: Values = field(default_factory=dict)
    fast: bool = True
    method: Method = Method()
    through_pymc: bool = False

    @classmethod
    def resumed(cls, model: BoundModel, table: Table, estimate: PointEstimate, fast: bool) -> Self:
        """The search that ends at an earlier estimate, which may have needed start=."""
        given = read_values(model, interior_values(model, estimate), "the estimate")
        method = Method(estimate.reml, estimate.errors, estimate.cluster)
        return cls(model, table, estimate.kind, given, fast, method)

    def __getstate__(self) -> dict[str, Any]:
        """Solutions hold compiled code, and can be found again."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def plain(self) -> JointSolution:
        """By maximum likelihood or posterior, with the model's own errors."""
        with searching(f"the {self.kind.upper()}"):
            return solve_blocks(self.model, self.kind, self.given, self.fast, self.through_pymc)

    @cached_property
    def solved(self) -> JointSolution:
        method = self.method
        if method != Method() and symbols_in(self.model.penalty):
            message = "a penalised estimate is biased, so it has no REML form and no sandwich."
            raise GenstoryError(message, fix="Leave the penalty out, or use fit.bootstrap().")
        if method.errors != "model" and self.table.is_reduced:
            message = f"sandwich errors need the rows, and this fit keeps only {self.table.kept}."
            raise GenstoryError(message, fix="Fit rows that are held in memory.")
        if method.reml and self.table.is_partitioned:
            message = f"REML needs the rows, and this fit keeps only {self.table.kept}."
            raise GenstoryError(message, fix="Leave reml out, or fit rows that are held in memory.")
        if method.reml:
            fixed_effects(self.model.filled)  # refuses before the search
            with searching("the REML estimate"):
                return restricted(self.plain, self.fast)
        if method.errors == "model":
            return self.plain
        cluster = (
            (method.cluster, cluster_codes(self.table, method.cluster)) if method.cluster else None
        )
        return with_sandwich(self.model, self.plain, cluster)

    def estimate(self) -> PointEstimate:
        profile = profiler(self.model, self.kind, self.fast, self.given)
        if self.method == Method():
            return described(self.plain, self.kind, profile)
        record = replace(described(self.solved, self.kind, profile), **vars(self.method))
        if self.solved.restricted:
            record = replace(record, log_likelihood=self.solved.restricted.log_likelihood)
        return replace(record, methods=(*self.method.words, *record.methods))


def interior_values(model: BoundModel, estimate: PointEstimate) -> dict[str, Array]:
    """The parameters from which a search can start."""
    names = (unknown.name for unknown in model.parameters if not unknown.is_discrete)
    status = estimate.status
    return {n: np.asarray(estimate[n]) for n in names if status.get(n) in ("ok", "local")}


def cluster_codes(table: Table, name: str) -> Array:
    """Each row's place among the column's labels."""
    column = named_column(table, name)
    codes = np.atleast_1d(column.factorised[1])
    if codes.min() < 0:
        at = np.argwhere(codes < 0)[0]
        raise column.fault(at, "the row has no cluster.", fix="Fill it in, or drop the row.")
    return codes
