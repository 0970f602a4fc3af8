"""Several fits of the same data in one table."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import log10, nan
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from genstory.algebra.axes import Array, size_of
from genstory.errors import GenstoryError, Notice, counted, listed
from genstory.fitted import Fitted
from genstory.model.bound import RandomVariable
from genstory.names import canonical
from genstory.numerics.psis import leave_one_out, log_sum, tail_length
from genstory.progress import progress as progress_bar
from genstory.results import PointEstimate
from genstory.workflow.forward.groups import (
    conditioned_on_rows,
    line_likelihoods,
    variable_name,
    weights_of,
)
from genstory.workflow.forward.partitions import is_reduced
from genstory.workflow.forward.values import row_axis, sample_shape
from genstory.workflow.quantities.criteria import (
    Estimates,
    refuse_incomparable,
    refuse_mixed_reml,
    refuse_unlike,
)
from genstory.workflow.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TERMS = 1_000_000  # draws × rows that are held at once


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


def _by_row(fitted: Fitted) -> Iterator[tuple[Array, Array]]:
    """A few rows at a time: the log likelihoods over all lines, rows × draws, and the counts."""
    model, rng = fitted.model, np.random.default_rng(fitted.settings.seed)
    conditioned = conditioned_on_rows(fitted)
    samples: dict[object, list[RandomVariable]] = {}
    for variable in sorted(model.observed, key=lambda variable: canonical(variable.name)):
        samples.setdefault(row_axis(variable.axes) or variable, []).append(variable)
    for members in samples.values():
        lines, axis = [v for v in model.observed if v in members], row_axis(members[0].axes)
        windows: Sequence[Array | None] = [None]
        if axis:
            numbers = conditioned.batch.size * max(size_of(line.axes) for line in lines)
            windows = np.array_split(
                np.arange(axis.size), min(-(-numbers // MOST_TERMS), axis.size)
            )
        weights_for = cache(partial(weights_of, model))
        for rows in windows:
            group = line_likelihoods(conditioned, lines, rng, rows)
            parts = []
            for line in lines:
                array, axes = group[variable_name(line)]
                weights = weights_for(line, axes)
                weights = weights.reshape(-1, 1) if rows is None else weights[rows]
                parts.append(_weighted(array, weights.reshape(len(weights), -1)))
            totals, counts = sum(x for x, _ in parts), np.max([x for _, x in parts], axis=0)
            if (counts > 0).any():
                yield (
                    np.asarray(totals).T[counts > 0] / counts[counts > 0, None],
                    counts[counts > 0],
                )


def _weighted(array: Array, weights: Array) -> tuple[Array, Array]:
    """One line's sum over each row's elements, and how many times the row counts."""
    terms = np.where(weights > 0, array.reshape(len(array), *weights.shape), 0) * weights
    return terms.sum(axis=-1), weights.max(axis=-1)


def _has_tail(terms: Array) -> Array:
    """Where many draws share the largest weight, as with a discrete parameter, there is none."""
    draws, ties = terms.shape[1], (terms == terms.min(axis=1, keepdims=True)).sum(axis=1)
    return np.asarray(ties < min(draws / 5, 3 * draws**0.5))


def _loo(fitted: Fitted) -> tuple[Array, Array, dict[str, float]]:
    """PSIS-LOO (Vehtari, Gelman and Gabry 2017): each row's elpd and count, and their summary."""
    shape = sample_shape(fitted)
    draws = shape[0] * shape[1]
    # The length of the tails rests on all the rows, so they are gone through twice.
    total = sum((x[_has_tail(x)].sum(axis=0) for x, _ in _by_row(fitted)), np.zeros(draws))
    length, parts = tail_length(draws, _efficiency(total.reshape(shape))), []
    for terms, counts in _by_row(fitted):
        elpd, shapes, has_tail = np.empty(len(terms)), np.zeros(len(terms)), _has_tail(terms)
        elpd[~has_tail] = np.log(draws) - log_sum(-terms[~has_tail])
        elpd[has_tail], shapes[has_tail] = leave_one_out(terms[has_tail], length)
        parts.append((elpd, shapes, log_sum(terms) - np.log(draws), counts))
    pointwise, shapes, within, counts = map(np.concatenate, zip(*parts, strict=True))
    limit = min(1 - 1 / log10(max(draws, 11)), 0.7)
    summary = {
        "elpd_loo": float(counts @ pointwise),
        "se": _standard_error(pointwise, counts),
        "p_loo": float(counts @ (within - pointwise)),
    }
    return pointwise, counts, summary | {"high_k": int(np.sum(shapes > limit))}


def _efficiency(total: Array) -> float:
    """Effective draws for each draw, which sets how long a tail is fitted."""
    from arviz_stats import ess

    by_chain = xr.DataArray(total, dims=("chain", "draw"))
    with warnings.catch_warnings(action="ignore"):  # of a total that is the same at every draw
        relative = ess(by_chain, method="mean", relative=True)
    return float(np.clip(np.nan_to_num(relative, nan=1), 0.01, 1))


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
