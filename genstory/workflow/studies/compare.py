"""Several fits of the same data in one table."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from math import log10, nan
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from genstory.algebra.axes import Array
from genstory.errors import GenstoryError, Notice, counted, listed
from genstory.fitted import Fitted
from genstory.names import canonical
from genstory.progress import progress as progress_bar
from genstory.results import PointEstimate
from genstory.workflow.forward.groups import unweighted_likelihood, variable_name, weights_of
from genstory.workflow.forward.partitions import is_reduced
from genstory.workflow.forward.record import Record
from genstory.workflow.forward.values import row_axis, sample_shape
from genstory.workflow.quantities.criteria import (
    Estimates,
    refuse_incomparable,
    refuse_mixed_reml,
    refuse_unlike,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Record):
    """Fits side by side, the best by PSIS-LOO first; or estimates, the best by AIC first.

    >>> import genstory as gs
    >>> data = {"x": [1, 1, 1, 0, 1, 1]}
    >>> fits = {k: gs.Story(f"p ~ Beta({k}, {k}); x ~ Bernoulli(p)").fit(data, 1) for k in (1, 50)}
    >>> gs.compare(fits).summary()["bayes_factor"].round(2).to_dict()
    {'1': 1.0, '50': 0.69}
    """

    notices: tuple[Notice, ...]
    _table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """Differences are from the best `elpd_loo`, and Bayes factors from the best evidence."""
        return self._table.copy()

    def plot(self) -> "Figure":
        """Each fit's distance from the best, with its standard error."""
        from genstory.figures import results as figures

        if "elpd_loo" not in self._table:
            message = "estimates have no errors for their criteria, so there is nothing to draw."
            raise GenstoryError(message, fix="Read summary(), or compare whole fits.")
        return figures.comparison(self._table)

    def _title(self) -> str:
        if "elpd_loo" not in self._table:
            return "Lower is better for aic and bic"
        return "Higher is better for elpd_loo and log_evidence, and lower for aic and bic"


def _by_row(fitted: Fitted) -> tuple[Array, Array]:
    """The log likelihood of each row, over all its lines, and how many times the row counts."""
    group = unweighted_likelihood(fitted, np.random.default_rng(fitted.settings.seed))
    parts: dict[object, list[tuple[Array, Array]]] = {}
    for variable in sorted(fitted.model.observed, key=lambda variable: canonical(variable.name)):
        array, axes = group[variable_name(variable)]
        weights, axis = weights_of(fitted.model, variable, axes), row_axis(axes)
        shape = (axis.size if axis else weights.size, -1)
        terms = (np.where(weights > 0, array, 0) * weights).reshape(len(array), *shape)
        parts.setdefault(axis or variable, []).append(
            (terms.sum(axis=-1), weights.reshape(shape).max(axis=-1))
        )
    totals = np.hstack([sum(terms for terms, _ in lines) for lines in parts.values()])
    counts = np.hstack(
        [np.max([weights for _, weights in lines], axis=0) for lines in parts.values()]
    )
    return totals[:, counts > 0] / counts[counts > 0], counts[counts > 0]


def _loo(fitted: Fitted) -> tuple[Array, Array, dict[str, float]]:
    """PSIS-LOO (Vehtari, Gelman and Gabry 2017): each row's elpd and count, and their summary."""
    from arviz_stats import loo

    terms, counts = _by_row(fitted)
    log_count = np.log(len(terms))
    pointwise, shapes = log_count - special.logsumexp(-terms, axis=0), np.zeros(len(counts))
    # Where many draws share the largest weight, as with a discrete parameter, there is no tail.
    has_tail = (terms == terms.min(axis=0)).sum(axis=0) < min(len(terms) / 5, 3 * len(terms) ** 0.5)
    if has_tail.any():
        by_chain = terms[:, has_tail].reshape(*sample_shape(fitted), -1)
        groups = {
            "posterior": xr.Dataset({"total": (("chain", "draw"), by_chain.sum(axis=-1))}),
            "log_likelihood": xr.Dataset({"rows": (("chain", "draw", "row"), by_chain)}),
        }
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of Pareto k, which becomes a notice
            psis = loo(xr.DataTree.from_dict(groups), pointwise=True, reff=_efficiency(by_chain))
        pointwise[has_tail], shapes[has_tail] = psis.elpd_i.values, psis.pareto_k.values
    effective = float(counts @ (special.logsumexp(terms, axis=0) - log_count - pointwise))
    limit = min(1 - 1 / log10(max(len(terms), 11)), 0.7)
    summary = {
        "elpd_loo": float(counts @ pointwise),
        "se": _standard_error(pointwise, counts),
        "p_loo": effective,
    }
    return pointwise, counts, summary | {"high_k": int(np.sum(shapes > limit))}


def _efficiency(terms: Array) -> float:
    """Effective draws for each draw, which sets how long a tail ArviZ fits."""
    from arviz_stats import ess

    total = xr.DataArray(terms.sum(axis=-1), dims=("chain", "draw"))
    return float(np.clip(np.nan_to_num(ess(total, method="mean", relative=True), nan=1), 0.01, 1))


def _standard_error(terms: Array, counts: Array) -> float:
    return float(np.sqrt(counts @ (terms - np.average(terms, weights=counts)) ** 2))


def _information_criteria(
    name: str, mle: PointEstimate, is_penalised: bool, notices: list[Notice]
) -> dict[str, float]:
    if is_penalised or not np.isfinite(mle.log_likelihood):
        why = "its MLE is penalised" if is_penalised else "its likelihood has no finite maximum"
        notices.append(Notice("no_aic", f"{name} has no AIC or BIC: {why}."))
        return {"aic": nan, "bic": nan}
    return {"aic": mle.aic, "bic": mle.bic}


def _criteria(name: str, fitted: Fitted, notices: list[Notice]) -> dict[str, float]:
    evidence = fitted.exact.log_evidence
    criteria = _information_criteria(name, fitted.mle, bool(fitted.penalty), notices)
    return criteria | {"log_evidence": nan if evidence is None else evidence}


def compare_estimates(estimates: Estimates) -> Comparison:
    """By AIC and BIC alone, with no sampling."""
    refuse_incomparable(estimates)
    notices, rows = list[Notice](), {}
    for name, (_, mle) in estimates.items():
        size = {"parameters": mle.parameter_count, "log_likelihood": mle.log_likelihood}
        rows[name] = size | _information_criteria(name, mle, False, notices)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")
    table = table.sort_values("aic", kind="stable")
    table.insert(3, "aic_difference", table["aic"] - table["aic"].min())
    return Comparison(tuple(notices), table)


def compare(fits: Mapping[str, Fitted], progress: bool | None = None) -> Comparison:
    if reduced := [name for name, fitted in fits.items() if is_reduced(fitted)]:
        fix = "Compare fit.mle.aic or fit.exact.log_evidence, or fit rows held in memory."
        kept = fits[reduced[0]].table.kept
        raise GenstoryError(f"{reduced[0]} has no rows to compare: it kept only {kept}.", fix=fix)
    refuse_unlike(fits)
    refuse_mixed_reml({name: (fitted, fitted.mle) for name, fitted in fits.items()})
    rows, pointwise, notices = dict[str, dict[str, float]](), dict[str, Array](), list[Notice]()
    with progress_bar("Comparing", len(fits), progress) as advance:
        for name, fitted in fits.items():
            summary = dict.fromkeys(("elpd_loo", "se", "p_loo", "high_k"), nan)
            try:
                pointwise[name], counts, summary = _loo(fitted)
            except GenstoryError as error:
                notices.append(Notice("no_loo", f"{name} has no PSIS-LOO: {error.message}"))
            if summary["high_k"] > 0:
                count = counted(int(summary["high_k"]), "row")
                message = f"PSIS-LOO is not reliable for {name}: {count} with a high Pareto k."
                notices.append(Notice("pareto_k", message))
            if not all(check.passed for check in fitted.checks):
                notices.append(Notice("checks", f"A check of {name} failed; see its own summary."))
            rows[name] = summary | _criteria(name, fitted, notices)
            advance(1)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")
    table = table.sort_values("elpd_loo", ascending=False, kind="stable")
    best = pointwise.get(table.index[0])
    errors = {name: _standard_error(elpd - best, counts) for name, elpd in pointwise.items()}
    table.insert(2, "elpd_difference", table["elpd_loo"] - table["elpd_loo"].max())
    table.insert(3, "difference_se", pd.Series(errors, dtype=float))
    known = table["log_evidence"].dropna()
    table["bayes_factor"] = np.exp(known - known.max()) if len(known) > 1 else nan
    if 0 < len(known) < len(table):
        lacking = listed(name for name in table.index if name not in known)
        notices.append(Notice("no_evidence", f"The evidence of {lacking} has no closed form."))
    return Comparison(tuple(notices), table)
