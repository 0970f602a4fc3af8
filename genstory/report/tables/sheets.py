"""Tables of results with every cell in words, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isfinite, isnan, nan, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.algebra.axes import shape_of
from genstory.errors import counted, listed
from genstory.report.tables.elements import (
    Element,
    draws_of,
    elements_of,
    estimated,
    is_latent,
    is_per_row,
    quantities,
    why_no_draws,
)
from genstory.report.tables.exports import rounded_table
from genstory.report.tables.summary import summary_of
from genstory.report.tables.words import element_label, number, percent
from genstory.results import HAS_A_VALUE, PointEstimate
from genstory.workflow.forward.values import text_labels

if TYPE_CHECKING:
    import pandas as pd

    from genstory.fitted import Fitted

MOST_ELEMENTS = 20  # of one name in a printed table
_MOST_LATENTS = 10

STATUS_WORDS = {
    "boundary": "on an edge, a kink or a discrete value, where there is no standard error",
    "local": "the best interior maximum; the objective is unbounded elsewhere",
    "not_unique": "a whole ridge of values fits equally well",
    "diverges": "the fit keeps improving towards infinity",
    "undefined": "it is not in the function that is maximised",
    "failed": "the search ended at no maximum",
    "latent": "summed or integrated out; the value shown is its mode, given the estimates",
    "not_sampled": "a note says why it has no draws",
    "improper": "the posterior cannot be normalised, so it has no draws",
}


@dataclass(frozen=True)
class Sheet:
    """A row of one cell spans the table. The columns in `wordy` hold words, not numbers."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    wordy: frozenset[int]
    key: tuple[str, ...]  # what the headings and the words in the cells mean


def fit_sheet(fitted: "Fitted", most: int = MOST_ELEMENTS, prob: float = 0.95) -> Sheet:
    entries = list(_fit_entries(fitted, most))
    elements = [entry for entry in entries if isinstance(entry, Element)]
    table = summary_of(fitted, elements, prob)
    lacks = {e.name: why_no_draws(fitted, e.name) for e in elements}
    cells = {
        element: _fit_row(row, lacks[element.name], interval)
        for element, row, interval in zip(
            elements, table.itertuples(), _intervals(table), strict=True
        )
    }
    level = f"{percent(prob)} interval"
    header = ("", "MLE", "se", "MAP", "mean", "sd", level, "r_hat", "ess", "exact posterior")
    width = len(header) - (not any(table["exact"]))
    rows = tuple(
        row[:width]
        for entry in entries
        for row in (
            _in_labels(fitted, entry, cells[entry]) if isinstance(entry, Element) else [(entry,)]
        )
    )
    numeric = table.loc[[not text_labels(fitted.model, element.name) for element in elements]]
    words = {*numeric["mle_status"], *numeric["map_status"]}
    words |= {*lacks.values()}
    interval = f"The mean, the sd and the {level} (equal-tailed) are the posterior's."
    key = (*[interval] * ("" in lacks.values()), *_explained(words))
    return Sheet(header[:width], rows, frozenset({0, len(header) - 1}), key)


def _in_labels(fitted: "Fitted", element: Element, row: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The row; for an unknown that is a label, with words, and chances in place of a mean."""
    labels, draws = text_labels(fitted.model, element.name), draws_of(fitted, element)
    if labels is None or draws is None:
        return [row]
    values = (estimated(estimate, element)[0] for estimate in (fitted.mle, fitted.map))
    mle, mode = (
        str(labels[int(value)]) if isfinite(value) else cell
        for value, cell in zip(values, (row[1], row[3]), strict=True)
    )
    shares = np.bincount(draws.astype(int).ravel(), minlength=len(labels)) / draws.size
    chances = (f"{labels[k]} {number(shares[k])}" for k in np.argsort(-shares, kind="stable"))
    return [(row[0], mle, row[2], mode, "", "", "", *row[7:]), (f"  posterior: {listed(chances)}",)]


def _spread(row: Any) -> float:
    return min((float(x) for x in (row.sd, row.se) if isfinite(x) and x > 0), default=0.0)


def _intervals(table: Any) -> list[str]:
    """Both ends in one cell, padded so that each lines up down the column."""
    ends = [[number(x, _spread(row)) for x in (row.lower, row.upper)] for row in table.itertuples()]
    width = max((len(upper) for _, upper in ends), default=0)
    return [f"{lower}  {upper:>{width}}".strip() for lower, upper in ends]


def _fit_entries(fitted: "Fitted", most: int) -> Iterator[Element | str]:
    model = fitted.model
    for quantity in quantities(model):
        shape = shape_of(quantity.axes)
        limit = _MOST_LATENTS if is_latent(model, quantity) and most <= MOST_ELEMENTS else most
        if is_per_row(quantity) and prod(shape) > _MOST_LATENTS:
            yield f"{quantity.name}: {counted(prod(shape), 'value')} over the rows, in summary()"
            continue
        for part in _abridged(quantity.name, shape, limit, "in summary()"):
            yield from [part] if isinstance(part, str) else elements_of(model, quantity, part)


def _abridged(
    name: str, shape: tuple[int, ...], most: int, where: str
) -> Iterator[list[tuple[int, ...]] | str]:
    """Runs of indexes, with a line in place of those that are left out."""

    def indexes(places: range) -> list[tuple[int, ...]]:
        return [tuple(map(int, np.unravel_index(place, shape))) for place in places]

    size = prod(shape)
    if size <= most:
        yield indexes(range(size))
        return
    end = max(most // 4, 2)
    yield indexes(range(end))
    yield f"… {size - 2 * end:,} more of {name}, {where}"
    yield indexes(range(size - end, size))


def _fit_row(row: Any, lack: str, interval: str) -> tuple[str, ...]:
    spread = _spread(row)
    if not lack:
        r_hat = "" if isnan(row.r_hat) else f"{row.r_hat:.2f}"
        ess = "" if isnan(row.ess) else str(int(row.ess))
        posterior = (number(row.mean, spread), number(row.sd), interval, r_hat, ess)
    else:
        posterior = (lack.replace("_", " "), "", "", "", "")
    latent = row.mle_status == "latent" and not isnan(row.mle)
    mle = _point(row.mle, row.mle_status, spread)
    mode = _point(row.map, row.map_status, spread)
    return (row.Index, mle, "latent" if latent else number(row.se), mode, *posterior, row.exact)


def _point(value: float, status: str, spread: float) -> str:
    if status in ("ok", "latent") and not isnan(value):
        return number(value, spread)
    word = status.replace("_", " ")
    shown = status in (*HAS_A_VALUE, "diverges") and not isnan(value)
    return f"{number(value, spread)} ({word})" if shown else word


def _explained(statuses: set[str]) -> list[str]:
    used = (status for status in STATUS_WORDS if status in statuses)
    return [f"{status.replace('_', ' ')}: {STATUS_WORDS[status]}." for status in used]


def table_sheet(table: "pd.DataFrame", *key: str) -> Sheet:
    """Any table of results."""
    (header, *rows), is_number = rounded_table(table)
    wordy = frozenset(place for place, right in enumerate(is_number) if not right)
    return Sheet(tuple(header), tuple(map(tuple, rows)), wordy, key)


def estimate_sheet(estimate: PointEstimate) -> Sheet:
    rows: list[tuple[str, ...]] = []
    for name, values in estimate.point.items():
        for part in _abridged(name, np.shape(values), MOST_ELEMENTS, f"in [{name!r}]"):
            if isinstance(part, str):
                rows.append((part,))
            else:
                rows += [_estimate_row(estimate, name, index) for index in part]
    for name, values in estimate.latents.items():
        rows.append((f"{name}: latent, with {counted(np.size(values), 'mode')} in [{name!r}]",))
    used = {
        str(word) for statuses in estimate.element_status.values() for word in np.ravel(statuses)
    }
    header = ("", estimate.kind.upper(), "se", "status")
    return Sheet(header, tuple(rows), frozenset({0, 3}), (*_explained(used), *scores_of(estimate)))


def _estimate_row(estimate: PointEstimate, name: str, index: Sequence[int]) -> tuple[str, ...]:
    values: Any = estimate.point[name]
    pairs = zip(getattr(values, "dims", ()), index, strict=True)
    label = element_label(name, (values[dimension].values[k] for dimension, k in pairs))
    value, se, status = estimated(estimate, Element(name, tuple(index), label))
    shown = value if status in (*HAS_A_VALUE, "diverges") else nan
    return (label, number(shown, se, digits=4), number(se), status.replace("_", " "))


def scores_of(estimate: PointEstimate) -> list[str]:
    scores = {"restricted " * estimate.reml + "log likelihood": estimate.log_likelihood}
    if estimate.kind == "mle":
        scores |= {"AIC": estimate.aic, "BIC": estimate.bic}
    shown = [f"{word} {number(x, 0.1)}" for word, x in scores.items() if not isnan(x)]
    return [", ".join(shown)] if shown else []
